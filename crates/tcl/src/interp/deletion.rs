//! Deleting commands and namespaces.
//!
//! Either can trigger scripts at any step: traces, destructors, the end of a coroutine. Those may
//! delete or create anything, including the item being deleted. So a deletion is a task that
//! re-examines the remaining state before each step. It runs synchronously until a step defers a
//! task, and then continues after that task.

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::command::{Command, CommandId, CommandKind};
use super::namespace::{Lifecycle, NamespaceId};
use super::storage::{Content, Slot, VarStatus};
use super::variable::LocatedVar;
use super::{Interp, name};
use crate::exception::Result;
use crate::value::Value;
use crate::vm::{Action, Resume};

#[derive(Serialize, Deserialize)]
pub(crate) struct DeleteCommand {
    /// The remaining steps, in reverse order.
    steps: Vec<(CommandStep, CommandId)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum CommandStep {
    Begin,
    #[serde(rename = "Farewell")]
    Finalize,
    Remove,
    /// Assigns the deleted command's name to its replacement.
    #[serde(rename = "Succeed")]
    TransferName,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DeleteNamespaces {
    /// The remaining steps, in reverse order.
    steps: Vec<(NamespaceStep, NamespaceId)>,
}

#[derive(Serialize, Deserialize)]
enum NamespaceStep {
    Dependents,
    Variables,
    Variable(Value),
    Commands,
    Command(CommandId),
    Children,
    Remove,
}

/// Calls `step` until it returns `None` or defers a task. Returns whether all steps are done.
fn run_steps(interp: &mut Interp, mut step: impl FnMut(&mut Interp) -> Option<()>) -> bool {
    let deferred = interp.machine.deferred.len();
    while interp.machine.deferred.len() == deferred {
        meter::work(8);
        if step(interp).is_none() {
            return true;
        }
    }
    false
}

macro_rules! stepwise {
    ($($task:ty),*) => {$(
        impl $task {
            pub(super) fn start(mut self, interp: &mut Interp) {
                if !run_steps(interp, |interp| self.step(interp)) {
                    interp.defer_task(self);
                }
            }
        }

        impl Resume for $task {
            fn resume(mut self: Box<Self>, interp: &mut Interp, _: Result<Value>) -> Result<Action> {
                if !run_steps(interp, |interp| self.step(interp)) {
                    interp.push_task(self);
                }
                Ok(Action::EMPTY)
            }

            fn abandon(self: Box<Self>, interp: &mut Interp) {
                interp.defer_task(self);
            }
        }
    )*};
}
stepwise!(DeleteCommand, DeleteNamespaces);

impl DeleteCommand {
    fn step(&mut self, interp: &mut Interp) -> Option<()> {
        let (step, id) = self.steps.pop()?;
        let Some(command) = interp.commands.get_mut(id) else { return Some(()) };
        match step {
            CommandStep::Begin if command.is_dying => interp.detach_command(id),
            CommandStep::Begin => {
                command.is_dying = true;
                self.steps.extend([(CommandStep::Remove, id), (CommandStep::Finalize, id)]);
                interp.defer_delete_traces(id);
            }
            CommandStep::Finalize => {
                command.traces.clear();
                interp.finalize_command(id);
            }
            CommandStep::Remove if !command.importers.is_empty() => {
                self.steps.push((step, id));
                let importers = command.importers.drain(..);
                self.steps.extend(importers.map(|import| (CommandStep::Begin, import)));
            }
            CommandStep::Remove => interp.remove_command(id),
            CommandStep::TransferName => {
                let (namespace, name) = (command.namespace, command.name.clone());
                // A script may have taken the name in the meantime. Clear that command's traces, so
                // that this cannot repeat.
                if let Some(conflicting) = interp.find_command_in(namespace, &name.text()) {
                    interp.commands[conflicting].traces.clear();
                    interp.remove_command_entry(namespace, &name, conflicting);
                    self.steps.push((CommandStep::Begin, conflicting));
                }
                let dependents = &mut interp.namespaces[namespace].dependents;
                if let Some(position) = dependents.iter().rposition(|&other| other == id) {
                    dependents.remove(position);
                }
                interp.register_command_name(id);
            }
        }
        Some(())
    }
}

impl DeleteNamespaces {
    pub(super) fn from_ids(namespaces: &[NamespaceId]) -> Self {
        Self { steps: namespaces.iter().rev().map(|&id| (NamespaceStep::Dependents, id)).collect() }
    }

    fn step(&mut self, interp: &mut Interp) -> Option<()> {
        let (step, id) = self.steps.pop()?;
        let Some(namespace) = interp.namespaces.get_mut(id) else { return Some(()) };
        let mut push_step = |step| self.steps.push((step, id));
        match step {
            NamespaceStep::Dependents => match namespace.dependents.pop() {
                Some(command) => {
                    push_step(NamespaceStep::Dependents);
                    interp.delete_command(command);
                }
                None if interp.mark_namespace_deleted(id) => push_step(NamespaceStep::Variables),
                None => {}
            },
            NamespaceStep::Variables => {
                push_step(NamespaceStep::Commands);
                let shared = namespace.variables.iter().filter(|(_, slot)| slot.as_var().is_some());
                shared.rev().for_each(|(name, _)| push_step(NamespaceStep::Variable(name.clone())));
            }
            NamespaceStep::Variable(name) => interp.destroy_namespace_variable(id, &name.text()),
            NamespaceStep::Command(command) => interp.delete_command(command),
            NamespaceStep::Commands => {
                let commands = interp.list_commands_to_delete(id);
                push_step(if commands.is_empty() { NamespaceStep::Children } else { step });
                commands.into_iter().rev().map(NamespaceStep::Command).for_each(push_step);
            }
            NamespaceStep::Children => {
                let children: Vec<_> = namespace.children.values().copied().collect();
                interp.unlink_namespace(id);
                push_step(NamespaceStep::Remove);
                self.steps.append(&mut Self::from_ids(&children).steps);
            }
            NamespaceStep::Remove => {
                let children: Vec<_> = namespace.children.values().copied().collect();
                let is_alive = |&child: &NamespaceId| interp.is_namespace_alive(child);
                if children.iter().any(is_alive) || !interp.list_commands_to_delete(id).is_empty() {
                    push_step(NamespaceStep::Commands);
                } else {
                    children.into_iter().for_each(|child| interp.unlink_namespace(child));
                    interp.remove_namespace(id);
                }
            }
        }
        Some(())
    }
}

impl Interp {
    /// Deletes `command` and its imports. If scripts must run first, it exists until they finish.
    pub(crate) fn delete_command(&mut self, command: CommandId) {
        let is_untraced = |it: &&mut Command| !it.is_dying && it.traces.is_empty();
        let Some(untraced) = self.commands.get_mut(command).filter(is_untraced) else {
            return DeleteCommand { steps: vec![(CommandStep::Begin, command)] }.start(self);
        };
        // Fast path: objects are deleted in large numbers, and rarely need a list of steps.
        untraced.is_dying = true;
        let deferred = self.machine.deferred.len();
        self.finalize_command(command);
        let rest = || DeleteCommand { steps: vec![(CommandStep::Remove, command)] };
        match self.commands.get(command) {
            _ if self.machine.deferred.len() > deferred => self.defer_task(rest()),
            Some(Command { importers, .. }) if importers.is_empty() => self.remove_command(command),
            _ => rest().start(self),
        }
    }

    fn remove_command(&mut self, id: CommandId) {
        // The epoch can stay unchanged, because a cached id of a removed command no longer
        // resolves.
        let epoch = self.epochs.commands;
        self.detach_command(id);
        self.commands.remove(id);
        self.epochs.commands = epoch;
    }

    /// Deletes `old`, then assigns its name to the replacement `new`.
    pub(super) fn replace_command(&mut self, old: CommandId, new: CommandId) {
        // Until `new` has the name, only this binding ties it to its namespace.
        self.bind_command(self.commands[new].namespace, new);
        let steps = vec![(CommandStep::TransferName, new), (CommandStep::Begin, old)];
        DeleteCommand { steps }.start(self);
    }

    /// Releases the import, alias, interpreter, coroutine or object of command `id`.
    ///
    /// This is called once, after the delete traces. The command keeps its name until any task
    /// deferred here has ended.
    fn finalize_command(&mut self, id: CommandId) {
        match &self.commands[id].kind {
            CommandKind::Import(source) => {
                if let Some(source) = self.commands.get_mut(*source) {
                    meter::work(source.importers.len() / 8);
                    source.importers.retain(|&importer| importer != id);
                }
            }
            CommandKind::Alias(alias) => {
                if let Some(interp_state) = self.interps.get_mut(&alias.source)
                    && interp_state.aliases.get(&alias.name.text()) == Some(&id)
                {
                    interp_state.aliases.remove(&alias.name.text());
                }
            }
            CommandKind::Child(child) => self.delete_child_interp(*child),
            CommandKind::Coroutine(coroutine) => self.handle_coroutine_deletion(*coroutine),
            CommandKind::Object(command) => self.handle_object_command_deletion(*command),
            _ => {}
        }
    }

    /// Removes the names of command `id`, and moves it to the root namespace, because it may
    /// outlive its own.
    fn detach_command(&mut self, id: CommandId) {
        self.unregister_command_name(id);
        self.remove_former_name(id);
        self.commands[id].namespace = self.root;
    }

    /// Deletes `namespace` and its contents, after any calls running in it have ended.
    pub(crate) fn delete_namespace(&mut self, namespace: NamespaceId) {
        if self.is_namespace_trivially_deletable(namespace) {
            // The epochs can stay unchanged: it has no commands, and cached references to its
            // variables expire.
            let epochs = (self.epochs.commands, self.epochs.variables);
            self.unlink_namespace(namespace);
            self.remove_namespace(namespace);
            (self.epochs.commands, self.epochs.variables) = epochs;
        } else {
            self.delete_namespaces(&[namespace]);
        }
    }

    /// Returns whether namespace `id` is unused and holds only untraced scalars, as most object
    /// namespaces do.
    fn is_namespace_trivially_deletable(&self, id: NamespaceId) -> bool {
        let Some(namespace) = self.namespaces.get(id) else { return false };
        let is_being_deleted =
            |&command: &CommandId| self.commands.get(command).is_none_or(|it| it.is_dying);
        let is_plain = |slot: &Slot| match slot {
            Slot::Own(var) => {
                var.get().traces.is_empty() && !matches!(var.get().content, Content::Array(_))
            }
            Slot::Link(_) => false,
            Slot::Value(_) | Slot::Unset => true,
        };
        meter::work(namespace.variables.len());
        (namespace.life, namespace.open_scopes) == (Lifecycle::Alive, 0)
            && namespace.global != id
            && namespace.commands.is_empty()
            && namespace.children.is_empty()
            && namespace.dependents.iter().all(is_being_deleted)
            && namespace.variables.values().all(is_plain)
    }

    pub(crate) fn delete_namespaces(&mut self, namespaces: &[NamespaceId]) {
        DeleteNamespaces::from_ids(namespaces).start(self);
    }

    /// Finishes deleting the namespaces that have no running calls left.
    #[cold]
    pub(crate) fn reap_namespaces(&mut self) {
        let (kept, unused): (Vec<_>, Vec<_>) = std::mem::take(&mut self.deleted_namespaces)
            .into_iter()
            .partition(|&id| self.is_namespace_in_use(id));
        self.deleted_namespaces = kept;
        self.delete_namespaces(&unused);
    }

    /// Returns whether a call is running in namespace `id`. Level 0 of a live interpreter does not
    /// count: its namespace is emptied, never removed.
    fn is_namespace_in_use(&mut self, id: NamespaceId) -> bool {
        if let Some(namespace) = self.namespaces.get(id).filter(|namespace| namespace.global != id)
        {
            return namespace.open_scopes > 0;
        }
        let min_level = usize::from(self.is_interp_alive(id));
        self.fibers_mut().any(|fiber| {
            meter::work(fiber.scopes.len());
            fiber.scopes.iter().any(|scope| scope.namespace == id && scope.level >= min_level)
        })
    }

    /// Marks namespace `id` as deleted, and returns whether to empty it now.
    fn mark_namespace_deleted(&mut self, id: NamespaceId) -> bool {
        if self.namespaces[id].life == Lifecycle::Deleting {
            return false;
        }
        self.epochs.invalidate_commands();
        self.namespaces[id].unknown = None;
        let is_deleted_interp =
            self.interps.get(&id).is_some_and(|interp_state| interp_state.watch.is_deleted);
        if !is_deleted_interp && self.is_namespace_in_use(id) {
            self.defer_namespace_deletion(id);
            return false;
        }
        self.namespaces[id].life = Lifecycle::Deleting;
        true
    }

    fn defer_namespace_deletion(&mut self, id: NamespaceId) {
        self.namespaces[id].life = Lifecycle::PendingDeletion;
        self.unlink_namespace(id);
        if !self.deleted_namespaces.contains(&id) {
            self.deleted_namespaces.push(id);
        }
    }

    /// Removes namespace `id` from the namespace tree.
    fn unlink_namespace(&mut self, id: NamespaceId) {
        let namespace = &mut self.namespaces[id];
        let (name, parent) = (namespace.name.clone(), namespace.parent.take());
        let is_standard = namespace.builtin_table.is_some();
        self.epochs.recent_namespaces = Default::default();
        let Some(parent) = parent.and_then(|parent| self.namespaces.get_mut(parent)) else {
            return;
        };
        let name = name.text();
        let prefix = parent.name.text().trim_end_matches("::").len() + 2;
        let tail = name.get(prefix..).unwrap_or_else(|| name::split_tail(&name).1);
        parent.children.remove(tail);
        self.epochs.invalidate_commands();
        self.epochs.variables += 1;
        if is_standard {
            parent.removed_builtins.insert(format!("::{tail}").into(), ());
            self.invalidate_compiled_code();
        }
    }

    /// Unsets the variable `tail` of namespace `id`, which is being deleted, and runs its traces.
    fn destroy_namespace_variable(&mut self, id: NamespaceId, tail: &str) {
        let namespace = &self.namespaces[id];
        let Some(Slot::Own(var)) = namespace.variables.get(tail) else { return };
        let (name, located) =
            (namespace.qualify_name(tail), LocatedVar { array: None, var: var.clone() });
        let (deferred, runs_traces) =
            (self.machine.deferred.len(), self.is_interp_alive(namespace.global));
        self.destroy_var(&located, name::VarName { name: &name.text(), index: None });
        if !runs_traces {
            self.machine.deferred.truncate(deferred);
        }
    }

    /// Returns the commands of namespace `id`, except built-ins without dependents, which the other
    /// commands' traces may need.
    fn list_commands_to_delete(&self, id: NamespaceId) -> Vec<CommandId> {
        let namespace = &self.namespaces[id];
        let interp_state =
            self.interps.get(&id).filter(|interp_state| interp_state.watch.is_deleted);
        let hidden = interp_state.into_iter().flat_map(|interp_state| interp_state.hidden.values());
        let needs_deletion = |&id: &CommandId| {
            self.commands.get(id).is_some_and(|command| {
                self.get_untraced_builtin(id).is_none() || !command.importers.is_empty()
            })
        };
        let named = namespace.commands.values().chain(hidden).copied().filter(needs_deletion);
        let bound = namespace.dependents.iter().copied();
        let is_pending = |&id: &CommandId| self.commands.get(id).is_some_and(|it| !it.is_dying);
        named.chain(bound.filter(is_pending)).collect()
    }

    /// The last step, which runs no script.
    fn remove_namespace(&mut self, id: NamespaceId) {
        let namespace = &mut self.namespaces[id];
        for (_, slot) in std::mem::take(&mut namespace.variables) {
            if let Slot::Own(var) = slot {
                *var.get_mut() = Default::default();
                var.get_mut().status = VarStatus::InDeletedNamespace;
            }
        }
        let (global, builtins) = (namespace.global, std::mem::take(&mut namespace.commands));
        let had_builtins = namespace.builtin_table.take().is_some() || !builtins.is_empty();
        (namespace.exports, namespace.path, namespace.life) = (None, Vec::new(), Lifecycle::Alive);
        builtins.values().for_each(|&builtin| drop(self.commands.remove(builtin)));
        self.epochs.invalidate_commands();
        self.epochs.variables += 1;
        if had_builtins {
            self.invalidate_compiled_code();
        }
        if self.is_namespace_in_use(id) {
            return self.defer_namespace_deletion(id);
        }
        if id != global {
            self.namespaces.remove(id);
        }
        self.remove_interp_if_empty(global);
    }

    /// Removes a deleted interpreter once none of its namespaces remain.
    fn remove_interp_if_empty(&mut self, global: NamespaceId) {
        let is_emptied =
            self.is_namespace_alive(global) && self.namespaces[global].builtin_table.is_none();
        if self.is_interp_alive(global) || !is_emptied || self.is_namespace_in_use(global) {
            return;
        }
        meter::work(self.namespaces.len());
        if self.namespaces.iter().all(|(id, namespace)| id == global || namespace.global != global)
        {
            self.commands.retain(|_, command| command.namespace != global);
            self.namespaces.remove(global);
            self.interps.remove(&global);
            self.update_watching();
        }
    }
}
