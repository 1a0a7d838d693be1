//! A table of numbered items that are open and later closed, such as initiatives and calls.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wayfare_kqml::Value;

use crate::RepositoryError;
use crate::motion::Result;

/// The number of closed items of each kind that are retained for listings.
const MAX_CLOSED_ITEMS: usize = 200;

/// An item type with ids such as `n7`.
pub(super) trait Numbered {
    const ID_PREFIX: char;
    const ITEM_NAME: &str;
    /// The command that lists them.
    const LIST_COMMAND: &str;

    fn format_id(number: u64) -> Value {
        Value::word(format!("{}{number}", Self::ID_PREFIX))
    }

    fn parse_id(id: &str) -> Result<u64> {
        let digits = id.strip_prefix([Self::ID_PREFIX, Self::ID_PREFIX.to_ascii_uppercase()]);
        digits
            .and_then(|digits| digits.parse().ok())
            .ok_or_else(|| Self::build_unknown_id_error(id))
    }

    fn build_unknown_id_error(id: &str) -> RepositoryError {
        RepositoryError::UnknownId {
            what: Self::ITEM_NAME,
            id: id.to_owned(),
            list: Self::LIST_COMMAND,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Registry<T> {
    pub last: u64,
    pub open: BTreeMap<u64, T>,
    pub closed: BTreeMap<u64, T>,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self { last: 0, open: BTreeMap::new(), closed: BTreeMap::new() }
    }
}

impl<T> Registry<T> {
    pub fn add(&mut self, item: T) -> u64 {
        self.last += 1;
        self.open.insert(self.last, item);
        self.last
    }

    pub fn insert_closed(&mut self, number: u64, item: T) {
        self.closed.insert(number, item);
        if self.closed.len() > MAX_CLOSED_ITEMS {
            self.closed.pop_first();
        }
    }

    pub fn find(&self, predicate: impl Fn(&T) -> bool) -> Option<u64> {
        self.open.iter().find(|(_, item)| predicate(item)).map(|(number, _)| *number)
    }

    pub fn find_all(&self, predicate: impl Fn(&T) -> bool) -> Vec<u64> {
        self.open.iter().filter(|(_, item)| predicate(item)).map(|(number, _)| *number).collect()
    }

    /// Iterates over the closed items, then the open ones.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.closed.iter().chain(&self.open).map(|(number, item)| (*number, item))
    }
}
