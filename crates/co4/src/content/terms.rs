//! Interns IRIs and literals as 32-bit ids, so that a triple takes twelve bytes.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;

use super::number;

pub(super) type Id = u32;

#[derive(Debug, Default)]
pub(super) struct Terms {
    /// Every term in order of its id, each on a line.
    text: String,
    entries: Vec<Entry>,
    /// Never iterated, so its random seed can't be observed.
    ids: HashTable<Id>,
    hasher: RandomState,
}

#[derive(Debug)]
struct Entry {
    start: usize,
    length: u32,
    /// The id of the canonical term that equals this one. Usually its own id.
    value: Id,
}

fn get_term_text<'a>(text: &'a str, entries: &[Entry], id: Id) -> &'a str {
    let entry = &entries[id as usize];
    &text[entry.start..][..entry.length as usize]
}

impl Terms {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Interning these lines in order gives the same ids again.
    pub fn as_lines(&self) -> &str {
        &self.text
    }

    pub fn get(&self, id: Id) -> &str {
        get_term_text(&self.text, &self.entries, id)
    }

    pub fn get_canonical_id(&self, id: Id) -> Id {
        self.entries[id as usize].value
    }

    pub fn find(&self, term: &str) -> Option<Id> {
        self.ids.find(self.hasher.hash_one(term), |&id| self.get(id) == term).copied()
    }

    pub fn find_value(&self, term: &str) -> Option<Id> {
        self.find(number::canonicalize_literal(term).as_deref().unwrap_or(term))
    }

    pub fn intern(&mut self, term: &str) -> Id {
        self.find(term).unwrap_or_else(|| {
            let value = number::canonicalize_literal(term).filter(|value| value != term);
            let value = value.map(|it| self.find(&it).unwrap_or_else(|| self.push(&it, None)));
            self.push(term, value)
        })
    }

    /// Removes all but the first `count` terms.
    pub fn truncate(&mut self, count: usize) {
        while self.len() > count {
            let id = (self.len() - 1) as Id;
            let hash = self.hasher.hash_one(self.get(id));
            if let Ok(found) = self.ids.find_entry(hash, |&other| other == id) {
                found.remove();
            }
            self.text.truncate(self.entries[id as usize].start);
            self.entries.pop();
        }
    }

    fn push(&mut self, term: &str, value: Option<Id>) -> Id {
        let id = Id::try_from(self.len()).expect("memory runs out long before ids do");
        let length = u32::try_from(term.len()).expect("a term is shorter than a message");
        self.entries.push(Entry { start: self.text.len(), length, value: value.unwrap_or(id) });
        self.text.extend([term, "\n"]);
        let Self { text, entries, ids, hasher } = self;
        ids.insert_unique(hasher.hash_one(term), id, |&id| {
            hasher.hash_one(get_term_text(text, entries, id))
        });
        id
    }
}
