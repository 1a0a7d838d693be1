//! Switching between interpreters.
//!
//! All interpreters share the VM and its stack. An [`InterpSwitch`] frame marks where control
//! passed from one to another, and converts the outcome for the calling interpreter.

use serde::{Deserialize, Serialize};

use super::Interp;
use super::command::{CommandId, CommandKind};
use super::deletion::DeleteNamespaces;
use super::namespace::NamespaceId;
use crate::exception::{Code, Exception, Result, bail};
use crate::value::Value;
use crate::vm::{Action, Frame, Resume, Task};

/// A command that calls another with prefix arguments.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Alias {
    /// Its key among the aliases of `source`, which a rename does not change.
    pub name: Value,
    pub source: NamespaceId,
    pub target: NamespaceId,
    /// The target command and its prefix arguments, as a list.
    pub words: Value,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct InterpSwitch {
    from: NamespaceId,
    /// The scope that was current in `from`.
    scope: usize,
    to: NamespaceId,
    /// Whether nothing else was running in the interpreter that was entered.
    is_outermost: bool,
    /// Whether a `return` ends here, as it does at the top of a script.
    ends_return: bool,
}

impl Resume for InterpSwitch {
    fn resume(self: Box<Self>, interp: &mut Interp, mut outcome: Result<Value>) -> Result<Action> {
        if self.ends_return {
            outcome = outcome.or_else(Exception::unwind_level);
        }
        if let Some(child_interp) = interp.interps.get_mut(&self.to) {
            // These can't be caught, not even by a `catch` that is the last command.
            if outcome.is_ok() {
                let forced_error = child_interp
                    .watch
                    .take_cancellation_error()
                    .or_else(|| child_interp.watch.limits.get_exceeded_error());
                outcome = forced_error.map_or(outcome, Err);
            }
            if self.is_outermost && child_interp.watch.cancellation.is_some() {
                interp.change_watch(self.to, |watch| watch.cancellation = None);
            }
        }
        if let Err(exception) = &mut outcome
            && exception.code() == Code::ERROR
        {
            interp.record_caught_error(exception);
            exception.trace = Some(exception.error_info());
            exception.logged = false;
        }
        outcome.map(Action::Done)
    }
}

impl Interp {
    pub(crate) fn is_interp_alive(&self, global: NamespaceId) -> bool {
        self.interps.get(&global).is_some_and(|child_interp| !child_interp.watch.is_deleted)
    }

    /// Runs the next action in interpreter `to`, at the level from which it last called out.
    pub(crate) fn switch_to_interp(&mut self, to: NamespaceId) -> Result<()> {
        self.push_interp_switch(to, true)
    }

    /// Like [`Interp::switch_to_interp`], but propagates a `return` unchanged.
    pub(crate) fn switch_to_interp_preserving_return(&mut self, to: NamespaceId) -> Result<()> {
        self.push_interp_switch(to, false)
    }

    fn push_interp_switch(&mut self, to: NamespaceId, ends_return: bool) -> Result<()> {
        if !self.is_interp_alive(to) {
            return Err(build_deleted_interp_error());
        }
        self.check_depth()?;
        let (from, scope, depth) = (self.global(), self.fiber.scope, self.fiber.depth);
        let suspended_scope = if from == to { Some(scope) } else { self.find_suspended_scope(to) };
        match suspended_scope {
            Some(scope) => self.enter_scope(scope),
            None => self.enter_global(to),
        }
        let is_outermost = suspended_scope.is_none() && to != self.root;
        if is_outermost {
            let child_interp = self.current_interp_mut();
            let limit = child_interp.recursion_limit.saturating_sub(child_interp.entry_depth);
            (child_interp.recursion_limit, child_interp.entry_depth) =
                (limit.saturating_add(depth), depth);
        }
        let ends_return = ends_return && is_outermost;
        self.push_task(InterpSwitch { from, scope, to, is_outermost, ends_return });
        Ok(())
    }

    /// Returns the scope from which interpreter `global` last called out, if that call is still
    /// active.
    fn find_suspended_scope(&self, global: NamespaceId) -> Option<usize> {
        let left = self.fiber.frames.iter().rev().find_map(|frame| {
            wayfare_engine::meter::work(1);
            let Frame::Task(Task::Crossing(crossing)) = frame else { return None };
            (crossing.from == global).then_some(crossing.scope)
        });
        left.filter(|&scope| scope < self.fiber.scopes.len())
    }

    pub(crate) fn call_alias(&mut self, id: CommandId, words: Vec<Value>) -> Result<Action> {
        let CommandKind::Alias(alias) = &self.commands[id].kind else { return Ok(Action::EMPTY) };
        let (target, prefix) = (alias.target, alias.words.clone());
        let prefix = prefix.as_list()?;
        if target == self.global() {
            let command =
                prefix.first().and_then(|name| self.lookup_command_cached_from(target, name));
            return self.call_with_prefix(target, command, words, 1, prefix);
        }
        let invocation = self.rewrite_invocation(words, 1, prefix)?;
        self.switch_to_interp(target)?;
        self.resolve_invocation(target, invocation).map(Action::from)
    }

    /// Fails if naming `command` as `tail` in `home` would create an alias loop.
    pub(crate) fn check_alias_loop(
        &mut self,
        command: CommandId,
        home: NamespaceId,
        tail: &str,
    ) -> Result<()> {
        let mut link = command;
        for _ in 0..self.commands.len() {
            wayfare_engine::meter::work(8);
            let Some(CommandKind::Alias(alias)) = self.commands.get(link).map(|it| &it.kind) else {
                break;
            };
            let name = alias.words.as_list()?.first().cloned().unwrap_or_default();
            let target = alias.target;
            let name = name.text();
            let (path, next_tail) = super::name::split_tail(&name);
            let Some(next_home) = self.find_namespace(target, path) else { break };
            if (next_home, next_tail) == (home, tail) {
                bail!(
                    ["TCL", "OPERATION", "INTERP", "ALIASLOOP"],
                    "cannot define or rename alias \"{tail}\": would create a loop"
                );
            }
            let next = self.find_command_in(next_home, next_tail).filter(|&next| next != command);
            let Some(next) = next else { break };
            link = next;
        }
        Ok(())
    }

    /// Deletes a child interpreter with its own children. No more of their commands run.
    pub(crate) fn delete_child_interp(&mut self, global: NamespaceId) {
        if !self.is_interp_alive(global) || global == self.root {
            return;
        }
        let child_interp = self.interps.entry(global).or_default();
        let (parent, handle) = (child_interp.parent, child_interp.handle.take());
        let mut to_delete = vec![global];
        let mut next_index = 0;
        while let Some(&next) = to_delete.get(next_index) {
            next_index += 1;
            self.change_watch(next, |watch| watch.is_deleted = true);
            let children = std::mem::take(&mut self.interps.entry(next).or_default().children);
            to_delete.extend(children.values().filter(|&&child| self.is_interp_alive(child)));
        }
        to_delete.iter().for_each(|&child_interp| self.release_child_interp_io(child_interp));
        if let Some((name, command)) = handle {
            if let Some(parent) = parent.and_then(|parent| self.interps.get_mut(&parent)) {
                parent.children.remove(&name.text());
            }
            if self.commands.get(command).is_some_and(|command| !command.is_dying) {
                self.delete_command(command);
            }
        }
        DeleteNamespaces::from_ids(&to_delete).start(self);
    }
}

pub(crate) fn build_deleted_interp_error() -> Exception {
    let message = "attempt to call eval in deleted interpreter";
    Exception::error(message).with_code(["TCL", "IDELETE", message])
}
