//! Execution traces around a call.
//!
//! Enter and leave traces belong to the called command. Step traces belong to a command further
//! down the stack, and are registered with its interpreter while that command runs.

use serde::{Deserialize, Serialize};

use super::Interp;
use super::command::CommandId;
use super::command_trace::{Event, TraceId, build_trace_callback};
use super::namespace::NamespaceId;
use crate::exception::{self, Result, abbreviate_text};
use crate::value::Value;
use crate::vm::{Action, Invocation, Resume};

/// A call that has traces before or after it.
#[derive(Serialize, Deserialize)]
pub(crate) struct TracedCall {
    command: CommandId,
    /// The namespace from which to resolve the command again if a trace deletes it.
    found_from: NamespaceId,
    words: Value,
    stage: Stage,
    /// Pending traces, in reverse order of execution.
    remaining: Vec<(TraceId, Event)>,
    /// The trace whose script is running, and whether it is nested in another trace's script.
    running: Option<(TraceId, bool)>,
}

#[derive(Serialize, Deserialize)]
enum Stage {
    Entering(Invocation),
    /// Holds the step traces that this call enabled.
    Calling(Vec<TraceId>),
    Leaving(Result<Value>),
}

impl Interp {
    /// Calls `command` with its traces, after the limit checks have passed.
    pub(super) fn call_traced(&mut self, command: CommandId, words: Vec<Value>) -> Result<Action> {
        let steps = self.list_step_traces(Event::EnterStep);
        if !self.commands[command].is_traced() && self.current_interp().watch.steps.is_empty() {
            return self.call_untraced(command, words);
        }
        let command_traces = self.list_command_traces(command, &[Event::Enter]);
        let remaining =
            command_traces.into_iter().map(|id| (id, Event::Enter)).chain(steps).collect();
        let is_visible = self.find_command(&words[0].text()) == Some(command);
        let found_from =
            if is_visible { self.namespace() } else { self.commands[command].namespace };
        let traced_words = words.clone().into();
        let stage = Stage::Entering(Invocation {
            is_cleared: true,
            ..self.create_invocation(command, words)
        });
        let call = TracedCall {
            command,
            found_from,
            words: traced_words,
            stage,
            remaining,
            running: None,
        };
        self.run_then_resume(call, Action::EMPTY)
    }

    /// Returns the active step traces, oldest first, or none while a trace script runs.
    fn list_step_traces(&self, event: Event) -> Vec<(TraceId, Event)> {
        let watch = &self.current_interp().watch;
        watch.steps.iter().filter(|_| !watch.is_in_trace).map(|&id| (id, event)).collect()
    }

    /// Enables the step traces of `command` that are not yet enabled, and returns them.
    fn enable_step_traces(&mut self, command: CommandId) -> Vec<TraceId> {
        let mut steps = self.list_command_traces(command, &[Event::EnterStep, Event::LeaveStep]);
        steps.retain(|&id| {
            !self.current_interp().watch.steps.contains(&id)
                && self.get_command_trace(id).is_some_and(|trace| !trace.is_running)
        });
        if !steps.is_empty() {
            self.change_watch(self.global(), |watch| watch.steps.extend(&steps));
        }
        steps
    }
}

impl TracedCall {
    fn finish_callback(&mut self, interp: &mut Interp, outcome: Result<Value>) -> Result<()> {
        if let Some((id, was_in_trace)) = self.running.take() {
            interp.current_interp_mut().watch.is_in_trace = was_in_trace;
            if let Some(trace) = interp.get_command_trace(id) {
                trace.is_running = false;
            }
        }
        outcome.map(drop).map_err(|mut exception| {
            let phase = if matches!(self.stage, Stage::Leaving(_)) { "leave" } else { "enter" };
            let command = abbreviate_text(&self.words.text(), 55);
            exception.logged = exception.is_error();
            exception.with_context(format_args!("{phase} trace on \"{command}\""))
        })
    }

    fn finish_call(&mut self, interp: &mut Interp, started: &[TraceId], outcome: Result<Value>) {
        if !started.is_empty() {
            let global = interp.global();
            interp.change_watch(global, |watch| watch.steps.retain(|id| !started.contains(id)));
        }
        let command_traces = interp.list_command_traces(self.command, &[Event::Leave]);
        let command_traces = command_traces.into_iter().rev().map(|id| (id, Event::Leave));
        self.remaining = interp
            .list_step_traces(Event::LeaveStep)
            .into_iter()
            .rev()
            .chain(command_traces)
            .collect();
        self.stage = Stage::Leaving(outcome);
    }

    fn run_next_stage(mut self: Box<Self>, interp: &mut Interp) -> Result<Action> {
        while let Some((id, event)) = self.remaining.pop() {
            let trace = interp.get_command_trace(id);
            let Some(trace) = trace.filter(|it| !it.is_running && it.events.contains(&event))
            else {
                continue;
            };
            let mut arguments = vec![self.words.clone()];
            if let Stage::Leaving(outcome) = &self.stage {
                let (result, code) = exception::get_result_and_code(outcome);
                arguments.extend([code.0.into(), result]);
            }
            arguments.push(event.as_str().into());
            trace.is_running = true;
            let body = build_trace_callback(&trace.script, arguments);
            let was_in_trace =
                std::mem::replace(&mut interp.current_interp_mut().watch.is_in_trace, true);
            self.running = Some((id, was_in_trace));
            return interp.run_then_resume(self, body);
        }
        match std::mem::replace(&mut self.stage, Stage::Calling(Vec::new())) {
            Stage::Entering(mut invocation) => {
                if !interp.commands.contains_key(self.command) {
                    invocation = interp.resolve_invocation(self.found_from, invocation)?;
                }
                self.stage = Stage::Calling(interp.enable_step_traces(self.command));
                interp.run_then_resume(self, invocation)
            }
            Stage::Leaving(outcome) => outcome.map(Action::Done),
            Stage::Calling(_) => Ok(Action::EMPTY),
        }
    }
}

impl Resume for TracedCall {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        match &mut self.stage {
            Stage::Calling(started) => {
                let started = std::mem::take(started);
                self.finish_call(interp, &started, outcome);
            }
            _ => self.finish_callback(interp, outcome)?,
        }
        self.run_next_stage(interp)
    }

    fn abandon(mut self: Box<Self>, interp: &mut Interp) {
        self.finish_callback(interp, Ok(Value::EMPTY)).ok();
        if let Stage::Calling(started) = &self.stage {
            self.finish_call(interp, &started.clone(), Ok(Value::EMPTY));
        }
    }
}
