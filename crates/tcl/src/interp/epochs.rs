//! Invalidation of cached lookups.
//!
//! Programs create and destroy millions of objects, each with its own commands and variables. To
//! avoid invalidating every cache, an epoch ends only if a name that was *found* may now resolve
//! differently. Code that caches a command or variable checks that it still exists.

use std::cell::Cell;

use super::generate_unique_stamp;
use super::namespace::NamespaceId;

/// Stamps that change whenever a kind of cached look-up may have gone stale.
///
/// Values carry caches and can be handed from one `Interp` to another, so no two interpreters
/// ever have the same `inlining` stamp.
pub(crate) struct Epochs {
    /// Changes when the set of commands changes.
    pub command_set: u64,
    /// Changes when a command name may resolve differently.
    pub commands: u64,
    /// Changes when a namespace variable's name may resolve differently.
    pub variables: u64,
    /// Changes when compiled code's assumptions about the built-ins may be invalid.
    pub inlining: u64,
    /// Names that were not found in the first namespace searched. A new command or variable can
    /// shadow only these.
    pub fallback_commands: NameFilter,
    pub fallback_variables: NameFilter,
    /// Namespaces recently found by full name, indexed by [`hash_name_suffix`] of that name.
    pub recent_namespaces: [Cell<NamespaceId>; 16],
}

impl Default for Epochs {
    fn default() -> Self {
        Self {
            command_set: 1,
            commands: 1,
            variables: 1,
            inlining: generate_unique_stamp(),
            fallback_commands: NameFilter::default(),
            fallback_variables: NameFilter::default(),
            recent_namespaces: Default::default(),
        }
    }
}

impl Epochs {
    /// Records that any command name may resolve differently.
    pub fn invalidate_commands(&mut self) {
        self.command_set += 1;
        self.commands += 1;
    }

    pub fn add_command(&mut self, tail: &str) {
        self.command_set += 1;
        self.commands += u64::from(self.fallback_commands.clear_if_contains(tail));
    }

    /// Records a new variable `tail` in a non-global namespace.
    pub fn add_variable(&mut self, tail: &str) {
        self.variables += u64::from(self.fallback_variables.clear_if_contains(tail));
    }
}

/// A set of unqualified names that may give false positives.
#[derive(Default)]
pub(crate) struct NameFilter([u64; 8]);

impl NameFilter {
    #[inline]
    fn locate_bit(&mut self, tail: &str) -> (&mut u64, u64) {
        let number = hash_name_suffix(tail);
        (&mut self.0[number / 64 % 8], 1 << (number % 64))
    }

    #[inline]
    pub fn add(&mut self, tail: &str) {
        let (word, bit) = self.locate_bit(tail);
        *word |= bit;
    }

    fn clear_if_contains(&mut self, tail: &str) -> bool {
        let (word, bit) = self.locate_bit(tail);
        let is_present = *word & bit != 0;
        if is_present {
            *self = Self::default();
        }
        is_present
    }
}

/// Returns a fast hash of the end of `name`, for uses where a collision costs only a lookup.
#[inline]
pub(super) fn hash_name_suffix(name: &str) -> usize {
    let mix = |sum: usize, byte: u8| sum.wrapping_mul(31).wrapping_add(byte.into());
    name.bytes().rev().take(3).fold(name.len(), mix)
}
