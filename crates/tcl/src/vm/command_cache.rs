//! A cache of recently resolved command names.
//!
//! A script calls `$object`, or a sort calls its callback, with the same value repeatedly. So
//! entries are keyed by the value's identity, and no text is hashed. The entry holds the value,
//! which prevents its mutation and the reuse of its identity.

use crate::interp::Interp;
use crate::interp::command::CommandId;
use crate::interp::namespace::NamespaceId;
use crate::interp::view::View;
use crate::value::{Form, Value};

/// The table grows from `MIN_ENTRIES` to `MAX_ENTRIES` while names in use evict each other.
const MIN_ENTRIES: usize = 32;
const MAX_ENTRIES: usize = 8192;

#[derive(Default)]
pub(crate) struct CommandCache {
    /// The length is a power of two, or 0.
    entries: Vec<Entry>,
    evictions: usize,
}

#[derive(Clone, Default)]
struct Entry {
    name: Value,
    epoch: u64,
    /// The namespace of the lookup, which is the global one for a fully qualified name.
    from: NamespaceId,
    is_full: bool,
    command: CommandId,
}

impl CommandCache {
    /// Returns the cached command for `name` in namespace `from`.
    #[inline(always)]
    pub fn find(&self, view: &View<'_>, from: NamespaceId, name: &Value) -> Option<CommandId> {
        let identity = name.get_identity()?;
        let entry = self.entries.get(self.compute_index(identity))?;
        let global = || view.namespaces.get(from).map(|namespace| namespace.global);
        let is_valid = entry.name.get_identity() == Some(identity)
            && entry.epoch == view.epochs.commands
            && (entry.from == from || entry.is_full && Some(entry.from) == global())
            && view.commands.contains_key(entry.command);
        is_valid.then_some(entry.command)
    }

    #[inline]
    fn compute_index(&self, identity: u64) -> usize {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = (identity ^ identity >> 29).wrapping_mul(GOLDEN_RATIO) >> 40;
        mixed as usize & self.entries.len().wrapping_sub(1)
    }

    fn insert(&mut self, identity: u64, entry: Entry) -> Entry {
        let count = self.entries.len();
        if self.evictions >= count * 4 && count < MAX_ENTRIES {
            let entries = vec![Entry::default(); MIN_ENTRIES.max(count * 4)];
            *self = Self { entries, evictions: 0 };
        }
        let index = self.compute_index(identity);
        std::mem::replace(&mut self.entries[index], entry)
    }
}

impl Interp {
    /// Resolves the command `name` in the current namespace.
    #[inline]
    pub(crate) fn lookup_command_cached(&mut self, name: &Value) -> Option<CommandId> {
        self.lookup_command_cached_from(self.namespace(), name)
    }

    /// Like [`Interp::find_command_from`], with caching.
    #[inline]
    pub(crate) fn lookup_command_cached_from(
        &mut self,
        from: NamespaceId,
        name: &Value,
    ) -> Option<CommandId> {
        let cached = self.machine.recent_commands.find(&self.as_view(), from, name);
        cached.or_else(|| self.resolve_and_cache_command(from, name))
    }

    #[inline(never)]
    fn resolve_and_cache_command(&mut self, from: NamespaceId, name: &Value) -> Option<CommandId> {
        let text = name.text();
        let command = self.find_command_from(from, &text)?;
        let Some(identity) = name.get_identity() else { return Some(command) };
        let (epoch, is_full) = (self.epochs.commands, text.starts_with("::"));
        let from = if is_full { self.namespaces.get(from)?.global } else { from };
        let recent = &mut self.machine.recent_commands;
        let old =
            recent.insert(identity, Entry { name: name.clone(), epoch, from, is_full, command });
        let is_in_use = old.epoch == epoch
            && old.name.get_identity() != Some(identity)
            && !old.name.is_unshared(Form::Text)
            && self.commands.contains_key(old.command);
        recent.evictions += usize::from(is_in_use);
        Some(command)
    }
}
