//! A set of triples with two indexes, so that a small change to a large graph is cheap.
//!
//! A change is evaluated by applying it, checking the constraints on the added triples, and undoing
//! it if necessary. That is sufficient: the graph was consistent before, and removing triples
//! cannot violate a constraint.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use wayfare_engine::meter;

use super::terms::{Id, Terms};
use super::{Change, Conflict, Evaluation, KnowledgeBase, Triples, constraints};

/// Subject, predicate and object.
pub(super) type Triple = [Id; 3];

/// The work units charged for one index lookup.
const LOOKUP_COST: usize = 32;

/// An in-memory RDF graph that enforces its own constraints.
#[derive(Debug, Default)]
pub struct Graph {
    pub(super) terms: Terms,
    /// Predicate, subject and the object's value, to the object as it was spelled.
    by_subject: BTreeMap<[Id; 3], Id>,
    /// Predicate, the object's value and subject.
    by_object: BTreeSet<[Id; 3]>,
}

/// The triples that a change actually removed and added.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Delta {
    removed: Vec<Triple>,
    added: Vec<Triple>,
}

fn build_key_range(predicate: Id, second: RangeInclusive<Id>) -> RangeInclusive<[Id; 3]> {
    meter::work(LOOKUP_COST);
    [predicate, *second.start(), Id::MIN]..=[predicate, *second.end(), Id::MAX]
}

impl Graph {
    /// The triples with this predicate and one of these subjects, in order of subject.
    pub(super) fn find_by_subjects(
        &self,
        predicate: Id,
        subjects: RangeInclusive<Id>,
    ) -> impl Iterator<Item = Triple> {
        let found = self.by_subject.range(build_key_range(predicate, subjects));
        found.inspect(|_| meter::work(1)).map(|(&[p, s, value], _)| [s, p, value])
    }

    /// The triples with this predicate and one of these objects, in order of object.
    pub(super) fn find_by_objects(
        &self,
        predicate: Id,
        values: RangeInclusive<Id>,
    ) -> impl Iterator<Item = Triple> {
        let found = self.by_object.range(build_key_range(predicate, values));
        found.inspect(|_| meter::work(1)).map(|&[p, value, s]| [s, p, value])
    }

    pub(super) fn contains(&self, [s, p, value]: Triple) -> bool {
        self.by_subject.contains_key(&[p, s, value])
    }

    /// Formats a stored triple with the original spelling of its object.
    pub(super) fn format_stored_triple(&self, [s, p, value]: Triple) -> String {
        self.format_triple([s, p, self.by_subject[&[p, s, value]]])
    }

    fn format_triple(&self, triple: Triple) -> String {
        let [s, p, o] = triple.map(|id| self.terms.get(id));
        meter::reserve(s.len() + p.len() + o.len());
        [s, " ", p, " ", o, " ."].concat()
    }

    fn format_triples(&self, triples: impl Iterator<Item = Triple>) -> Triples {
        let lines: Vec<_> = triples.map(|triple| self.format_triple(triple)).collect();
        Triples::from_lines(lines.iter().map(String::as_str))
    }

    fn iter_triples(&self) -> impl Iterator<Item = Triple> {
        self.by_subject.iter().map(|(&[p, s, _], &o)| [s, p, o])
    }

    fn insert(&mut self, [s, p, o]: Triple) -> bool {
        meter::work(LOOKUP_COST);
        let value = self.terms.get_canonical_id(o);
        self.by_object.insert([p, value, s]) && self.by_subject.insert([p, s, value], o).is_none()
    }

    fn remove(&mut self, [s, p, o]: Triple) -> Option<Triple> {
        meter::work(LOOKUP_COST);
        let value = self.terms.get_canonical_id(o);
        self.by_object.remove(&[p, value, s]);
        self.by_subject.remove(&[p, s, value]).map(|spelled| [s, p, spelled])
    }

    fn find_triple(&self, [s, p, o]: [&str; 3]) -> Option<Triple> {
        Some([self.terms.find(s)?, self.terms.find(p)?, self.terms.find_value(o)?])
    }

    fn apply_unchecked(&mut self, change: &Change) -> Delta {
        let mut removed = BTreeMap::new();
        for terms in change.retract.iter_terms() {
            if let Some(triple) = self.find_triple(terms) {
                removed.extend(self.remove(triple).map(|spelled| (triple, spelled)));
            }
        }
        let mut added = Vec::new();
        for terms in change.assert.iter_terms() {
            let [s, p, o] = terms.map(|term| self.terms.intern(term));
            if let Some(original) = removed.remove(&[s, p, self.terms.get_canonical_id(o)]) {
                self.insert(original);
            } else if self.insert([s, p, o]) {
                added.push([s, p, o]);
            }
        }
        Delta { removed: removed.into_values().collect(), added }
    }

    fn undo_delta(&mut self, delta: Delta, known_terms: usize) {
        for triple in delta.added {
            self.remove(triple);
        }
        for triple in delta.removed {
            self.insert(triple);
        }
        self.terms.truncate(known_terms);
    }

    /// Returns whether `delta`, read from an image, refers only to terms of this graph.
    pub(crate) fn is_valid_delta(&self, delta: &Delta) -> bool {
        self.has_terms_of(&delta.removed) && self.has_terms_of(&delta.added)
    }

    fn has_terms_of(&self, triples: &[Triple]) -> bool {
        triples.as_flattened().iter().all(|&id| (id as usize) < self.terms.len())
    }
}

impl KnowledgeBase for Graph {
    type Receipt = Delta;

    fn evaluate_change(&mut self, change: &Change) -> Evaluation {
        let known_terms = self.terms.len();
        match self.apply_change(change) {
            Ok(delta) => {
                let alters = !(delta.added.is_empty() && delta.removed.is_empty());
                self.undo_delta(delta, known_terms);
                if alters { Evaluation::Admissible } else { Evaluation::Contained }
            }
            Err(conflict) => Evaluation::Contradictory(conflict),
        }
    }

    fn apply_change(&mut self, change: &Change) -> Result<Delta, Conflict> {
        let known_terms = self.terms.len();
        let delta = self.apply_unchecked(change);
        let Err(conflict) = constraints::check_constraints(self, &delta.added) else {
            return Ok(delta);
        };
        self.undo_delta(delta, known_terms);
        Err(conflict)
    }

    fn expand_delta(&self, delta: &Delta) -> Change {
        let spell = |triples: &[Triple]| self.format_triples(triples.iter().copied());
        Change { retract: spell(&delta.removed), assert: spell(&delta.added) }
    }

    fn export_triples(&self) -> Triples {
        self.format_triples(self.iter_triples())
    }
}

/// A graph in an image. The indexes are rebuilt, and so are free to change.
#[derive(Serialize, Deserialize)]
struct StoredGraph<'a> {
    terms: &'a str,
    triples: Vec<Triple>,
}

impl Serialize for Graph {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        StoredGraph { terms: self.terms.as_lines(), triples: self.iter_triples().collect() }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Graph {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (stored, mut graph) = (StoredGraph::deserialize(deserializer)?, Self::default());
        let mut terms = stored.terms.lines().zip(0..);
        let in_order = terms.all(|(term, id)| graph.terms.intern(term) == id);
        if !(in_order && graph.has_terms_of(&stored.triples)) {
            return Err(D::Error::custom("its triples and terms disagree"));
        }
        for triple in stored.triples {
            graph.insert(triple);
        }
        Ok(graph)
    }
}
