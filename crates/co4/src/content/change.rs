//! Triples outside a graph: in a message, a proposal or a log.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::number;

/// A set of triples as canonical N-Triples: a line each, sorted, with no blank nodes.
///
/// That is both the form in which they travel and nearly the smallest in which they can be held.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Triples(String);

impl Triples {
    pub(super) fn from_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let mut lines: Vec<_> = lines.collect();
        lines.sort_unstable();
        lines.dedup();
        let size = lines.iter().map(|line| line.len() + 1).sum();
        meter::reserve(size);
        let mut text = String::with_capacity(size);
        text.extend(lines.into_iter().flat_map(|line| [line, "\n"]));
        Self(text)
    }

    /// Returns the N-Triples text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns whether there are no triples.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Iterates over the triples, one line each.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.lines()
    }

    /// Iterates over each triple's subject, predicate and object.
    pub(super) fn iter_terms(&self) -> impl Iterator<Item = [&str; 3]> {
        self.lines().filter_map(split_terms)
    }

    /// Keeps the first `count` triples. Returns the number removed.
    pub(crate) fn truncate(&mut self, count: usize) -> usize {
        let end = self.0.split_inclusive('\n').take(count).map(str::len).sum();
        let dropped = self.0[end..].lines().count();
        self.0.truncate(end);
        self.0.shrink_to_fit();
        dropped
    }
}

/// Splits `line` into subject, predicate and object. Only the object can contain a space.
fn split_terms(line: &str) -> Option<[&str; 3]> {
    let (subject, rest) = line.strip_suffix(" .")?.split_once(' ')?;
    let (predicate, object) = rest.split_once(' ')?;
    Some([subject, predicate, object])
}

/// Returns a key that is equal for all spellings of the triple in `line`.
fn normalize_triple(line: &str) -> Option<(&str, &str, String)> {
    let [subject, predicate, object] = split_terms(line)?;
    Some((
        subject,
        predicate,
        number::canonicalize_literal(object).unwrap_or_else(|| object.to_owned()),
    ))
}

/// Triples to retract, followed by triples to assert.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// The triples to remove.
    pub retract: Triples,
    /// The triples to add.
    pub assert: Triples,
}

impl Change {
    /// Creates a change that only adds the triples in `assert`.
    pub fn from_assertions(assert: Triples) -> Self {
        Self { retract: Triples::default(), assert }
    }

    /// Returns whether the change neither retracts nor asserts a triple.
    pub fn is_empty(&self) -> bool {
        self.retract.is_empty() && self.assert.is_empty()
    }

    /// Returns the single change that is equivalent to `self` followed by `later`.
    #[must_use]
    pub fn compose_with(&self, later: &Self) -> Self {
        let undone: BTreeSet<_> = later.retract.lines().map(normalize_triple).collect();
        let kept = self.assert.lines().filter(|line| !undone.contains(&normalize_triple(line)));
        Self {
            retract: Triples::from_lines(self.retract.lines().chain(later.retract.lines())),
            assert: Triples::from_lines(kept.chain(later.assert.lines())),
        }
    }
}
