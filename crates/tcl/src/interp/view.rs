//! Read-only lookups in the interpreter.
//!
//! Compiled code has a [`View`] while it borrows the stack. `None` never means that an item does
//! not exist, only that the lookup needs mutable access to the interpreter.

use std::rc::Rc;

use slotmap::SlotMap;

use super::command::{Command, CommandId, CommandKind};
use super::epochs::{Epochs, hash_name_suffix};
use super::namespace::{Namespace, NamespaceId};
use super::procedure::Proc;
use super::scope::ScopeKind;
use super::storage::{Var, VarStatus};
use super::{Interp, name};
use crate::objects::Objects;
use crate::value::{Key, Value};

#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub commands: &'a SlotMap<CommandId, Command>,
    pub namespaces: &'a SlotMap<NamespaceId, Namespace>,
    pub objects: &'a Objects,
    pub epochs: &'a Epochs,
}

/// The view of an interpreter whose other fields may be borrowed.
macro_rules! view {
    ($interp:expr) => {
        $crate::interp::view::View {
            commands: &$interp.commands,
            namespaces: &$interp.namespaces,
            objects: &$interp.objects,
            epochs: &$interp.epochs,
        }
    };
}
pub(crate) use view;

/// The procedure that a call resolves to without running any script.
pub(crate) struct CallTarget<'a> {
    pub proc: &'a Rc<Proc>,
    pub namespace: NamespaceId,
    pub kind: ScopeKind,
    /// The words that replace an ensemble and its subcommand.
    pub prefix: Option<&'a [Value]>,
    /// The number of leading words that name the procedure.
    pub skip: usize,
}

impl CallTarget<'_> {
    /// Returns the number of words that the procedure receives from a call of `words` words.
    #[inline(always)]
    pub fn count_words(&self, words: usize) -> usize {
        self.prefix.map_or(words, |prefix| words + prefix.len() - 2)
    }

    /// Returns whether a call of `words` words has a valid argument count.
    #[inline(always)]
    pub fn accepts_word_count(&self, words: usize) -> bool {
        self.count_words(words)
            .checked_sub(self.skip)
            .is_some_and(|count| self.proc.accepts_argument_count(count))
    }
}

impl Command {
    #[inline(always)]
    pub fn as_untraced_proc(&self) -> Option<CallTarget<'_>> {
        let (CommandKind::Proc(proc), false) = (&self.kind, self.is_traced()) else { return None };
        let (namespace, kind) = (self.namespace, ScopeKind::Proc);
        Some(CallTarget { proc, namespace, kind, prefix: None, skip: 1 })
    }
}

impl<'a> View<'a> {
    /// Resolves a call of `command` made in a scope of `kind`. `second` returns the word after the
    /// command name.
    #[inline(always)]
    pub fn resolve_call_target(
        &self,
        command: CommandId,
        second: impl FnOnce() -> Option<Value>,
        kind: &'a ScopeKind,
    ) -> Option<CallTarget<'a>> {
        let command = self.commands.get(command).filter(|command| !command.is_traced())?;
        match &command.kind {
            &CommandKind::Object(command) => self.resolve_method_target(command, second, kind),
            CommandKind::Import(source) => self.commands.get(*source)?.as_untraced_proc(),
            CommandKind::Ensemble(ensemble) => {
                let (target, prefix) =
                    ensemble.get_cached_target(self.epochs.command_set, &second()?)?;
                let call_target = self.commands.get(target)?.as_untraced_proc()?;
                Some(CallTarget { prefix: Some(prefix), ..call_target })
            }
            _ => command.as_untraced_proc(),
        }
    }

    /// Returns the namespace with the full name `path`, which may end in `::`, in the interpreter
    /// that contains `from`.
    #[inline]
    pub fn find_namespace(&self, from: NamespaceId, path: &str) -> Option<NamespaceId> {
        let global = self.namespaces.get(from)?.global;
        let name = match path.as_bytes() {
            [b':', b':'] => return Some(global),
            [b':', b':', ..] => path.strip_suffix("::").unwrap_or(path),
            _ => return None,
        };
        let recent = &self.epochs.recent_namespaces;
        let recent = &recent[hash_name_suffix(name) % recent.len()];
        let is_match = |id| {
            let has_name = |it: &Namespace| it.global == global && it.name == name;
            self.namespaces.get(id).is_some_and(has_name) && !name.ends_with(':')
        };
        if !is_match(recent.get()) {
            let child = |parent, tail| self.namespaces.get(parent)?.children.get(tail).copied();
            recent.set(
                name::split_components(path).try_fold(global, child).filter(|&it| is_match(it))?,
            );
        }
        Some(recent.get())
    }

    /// Returns the variable `name` of `home` if it has been linked before and needs no setup for
    /// another link. If `declares` is set, it must be a declared variable.
    #[inline]
    pub fn find_linkable_var(
        &self,
        home: NamespaceId,
        name: Key<'_>,
        declares: bool,
    ) -> Option<&'a Var> {
        let slot = self.namespaces.get(home)?.variables.lookup(name)?;
        let var = slot.as_var()?;
        (var.get().status == VarStatus::Declared || !declares && !slot.is_vacant()).then_some(var)
    }
}

impl Interp {
    #[inline(always)]
    pub(crate) fn as_view(&self) -> View<'_> {
        view!(self)
    }
}
