//! Command traces, and the execution of rename and delete traces.

use serde::{Deserialize, Serialize};

use super::command::{CommandId, CommandKind};
use super::namespace::NamespaceId;
use super::{Interp, is_default};
use crate::exception::Result;
use crate::value::Value;
use crate::vm::{Action, Body, Resume};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Event {
    Rename,
    Delete,
    Enter,
    Leave,
    EnterStep,
    LeaveStep,
}

impl Event {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rename => "rename",
            Self::Delete => "delete",
            Self::Enter => "enter",
            Self::Leave => "leave",
            Self::EnterStep => "enterstep",
            Self::LeaveStep => "leavestep",
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CommandTrace {
    pub events: Vec<Event>,
    pub script: Value,
    /// Identifies the trace among those of its command.
    pub serial: u64,
    /// Set while its script runs, so that it does not trigger itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_running: bool,
}

impl CommandTrace {
    pub(super) fn is_on_execution(&self) -> bool {
        self.events.iter().any(|event| !matches!(event, Event::Rename | Event::Delete))
    }
}

/// Identifies a trace, which may have been removed since.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct TraceId {
    pub command: CommandId,
    serial: u64,
}

/// Returns the script that calls the command `prefix` with `arguments`.
pub(super) fn build_trace_callback(
    prefix: &Value,
    arguments: impl IntoIterator<Item = Value>,
) -> Body {
    Body::script(Value::join(&[prefix.clone(), " ".into(), Value::list(arguments)]))
}

/// Runs the traces for one rename or deletion. The outcomes of their scripts are ignored.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunCommandTraces {
    command: CommandId,
    global: NamespaceId,
    event: Event,
    old_name: Value,
    new_name: Value,
    /// The remaining traces, in reverse order of execution.
    remaining: Vec<TraceId>,
}

impl Resume for RunCommandTraces {
    fn resume(mut self: Box<Self>, interp: &mut Interp, _: Result<Value>) -> Result<Action> {
        while let Some(id) = self.remaining.pop().filter(|_| interp.is_interp_alive(self.global)) {
            let Some(trace) = interp.get_command_trace(id) else { continue };
            let arguments =
                [self.old_name.clone(), self.new_name.clone(), self.event.as_str().into()];
            let (body, global) = (build_trace_callback(&trace.script, arguments), self.global);
            interp.push_task(self);
            if global != interp.global() {
                interp.enter_global(global);
            }
            return Ok(body.into());
        }
        if self.event == Event::Rename {
            interp.remove_former_name(self.command);
        }
        Ok(Action::EMPTY)
    }

    fn abandon(self: Box<Self>, interp: &mut Interp) {
        interp.defer_task(self);
    }
}

impl Interp {
    pub(crate) fn add_command_trace(&mut self, id: CommandId, events: Vec<Event>, script: Value) {
        let command = &mut self.commands[id];
        let serial = command.traces_added;
        command.traces_added = serial.wrapping_add(1);
        command.traces.push(CommandTrace { events, script, serial, is_running: false });
        // Callers check the traces on each call, unless they call a built-in directly.
        if matches!(command.kind, CommandKind::Builtin(_)) {
            self.invalidate_command_caches(id);
        }
    }

    pub(super) fn get_command_trace(&mut self, id: TraceId) -> Option<&mut CommandTrace> {
        let traces = &mut self.commands.get_mut(id.command)?.traces;
        let position = traces.binary_search_by_key(&id.serial, |trace| trace.serial).ok()?;
        traces.get_mut(position)
    }

    /// Returns the traces on `command` for any of `events`, oldest first.
    pub(super) fn list_command_traces(&self, command: CommandId, events: &[Event]) -> Vec<TraceId> {
        let traces = self.commands.get(command).into_iter().flat_map(|command| &command.traces);
        traces
            .filter(|trace| events.iter().any(|event| trace.events.contains(event)))
            .map(|trace| TraceId { command, serial: trace.serial })
            .collect()
    }

    /// Moves command `id` to the unused name `tail` in `namespace`, and runs its rename traces.
    pub(crate) fn rename_command(&mut self, id: CommandId, namespace: NamespaceId, tail: &str) {
        let command = &self.commands[id];
        let (old_namespace, name) = (command.namespace, command.name.clone());
        let skips_traces = command.former.is_some() || command.is_dying;
        let old_name = self.get_full_command_name(id);
        self.move_command(id, namespace, tail);
        if !skips_traces && self.defer_command_traces(id, Event::Rename, old_name) {
            self.namespaces[old_namespace].commands.insert(name.clone(), id);
            self.commands[id].former = Some((old_namespace, name));
        }
    }

    pub(super) fn remove_former_name(&mut self, id: CommandId) {
        let Some(command) = self.commands.get_mut(id) else { return };
        if let Some((old_namespace, name)) = command.former.take() {
            self.remove_command_entry(old_namespace, &name, id);
        }
    }

    pub(super) fn defer_delete_traces(&mut self, id: CommandId) {
        if !self.commands[id].traces.is_empty() {
            self.defer_command_traces(id, Event::Delete, self.get_full_command_name(id));
        }
    }

    /// Defers the traces on `command` for `event`. Returns whether there are any.
    fn defer_command_traces(&mut self, command: CommandId, event: Event, old_name: Value) -> bool {
        let remaining = self.list_command_traces(command, &[event]);
        if remaining.is_empty() {
            return false;
        }
        let new_name =
            if event == Event::Rename { self.get_full_command_name(command) } else { Value::EMPTY };
        let global = self.namespaces[self.commands[command].namespace].global;
        self.defer_task(RunCommandTraces { command, global, event, old_name, new_name, remaining });
        true
    }
}
