//! Detects constraint violations caused by newly added triples.
//!
//! New data is checked against its constraints, and a new constraint against the existing data.
//! Different IRIs denote different resources, so two values of a functional property always
//! conflict.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;
use std::ops::RangeInclusive;

use super::Conflict;
use super::graph::{Graph, Triple};
use super::terms::Id;

const TYPE: &str = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>";
const SUBCLASS: &str = "<http://www.w3.org/2000/01/rdf-schema#subClassOf>";
const DISJOINT: &str = "<http://www.w3.org/2002/07/owl#disjointWith>";
const FUNCTIONAL: &str = "<http://www.w3.org/2002/07/owl#FunctionalProperty>";
const INVERSE_FUNCTIONAL: &str = "<http://www.w3.org/2002/07/owl#InverseFunctionalProperty>";

const ANY: RangeInclusive<Id> = Id::MIN..=Id::MAX;
const SUBJECT: usize = 0;
const OBJECT: usize = 2;

pub(super) fn check_constraints(graph: &Graph, added: &[Triple]) -> Result<(), Conflict> {
    // Every conflict involves an `rdf:type` triple, of a property or of an individual.
    let Some(is_a) = graph.terms.find(TYPE) else { return Ok(()) };
    let checker = Checker { graph, is_a, subclass: graph.terms.find(SUBCLASS) };
    checker.check_uniqueness(added, FUNCTIONAL, SUBJECT)?;
    checker.check_uniqueness(added, INVERSE_FUNCTIONAL, OBJECT)?;
    graph
        .terms
        .find(DISJOINT)
        .map_or(Ok(()), |disjoint| checker.check_disjointness(added, disjoint))
}

struct Checker<'a> {
    graph: &'a Graph,
    is_a: Id,
    subclass: Option<Id>,
}

impl Checker<'_> {
    /// Checks that no two triples of a property of type `kind` share the term at `position`.
    fn check_uniqueness(
        &self,
        added: &[Triple],
        kind: &str,
        position: usize,
    ) -> Result<(), Conflict> {
        let Some(kind) = self.graph.terms.find(kind) else { return Ok(()) };
        let check = |property, range| {
            let pair = match position {
                SUBJECT => {
                    find_first_duplicate(self.graph.find_by_subjects(property, range), position)
                }
                _ => find_first_duplicate(self.graph.find_by_objects(property, range), position),
            };
            pair.map_or(Ok(()), |pair| Err(self.build_conflict(pair, [property, self.is_a, kind])))
        };
        for &triple @ [subject, predicate, object] in added {
            if predicate == self.is_a && object == kind {
                check(subject, ANY)?;
            }
            if self.graph.contains([predicate, self.is_a, kind]) {
                let shared = self.graph.terms.get_canonical_id(triple[position]);
                check(predicate, shared..=shared)?;
            }
        }
        Ok(())
    }

    fn check_disjointness(&self, added: &[Triple], disjoint: Id) -> Result<(), Conflict> {
        let subjects_of = |predicate| {
            added.iter().filter(move |it| Some(it[1]) == predicate).map(|it| it[SUBJECT])
        };
        let changed = subjects_of(self.subclass).chain(subjects_of(Some(disjoint)));
        let instances = self.collect_subclasses(changed.collect()).into_iter().flat_map(|class| {
            self.graph.find_by_objects(self.is_a, class..=class).map(|it| it[SUBJECT])
        });
        let individuals: BTreeSet<_> = subjects_of(Some(self.is_a)).chain(instances).collect();
        // Many individuals have identical types, so each set of types is checked once.
        let mut passed = BTreeSet::new();
        for individual in individuals {
            let types: Vec<_> =
                self.graph.find_by_subjects(self.is_a, individual..=individual).collect();
            if passed.insert(types.iter().map(|it| it[OBJECT]).collect::<Vec<_>>()) {
                self.check_types(types, disjoint)?;
            }
        }
        Ok(())
    }

    fn collect_subclasses(&self, mut worklist: Vec<Id>) -> BTreeSet<Id> {
        let mut found = BTreeSet::new();
        while let Some(class) = worklist.pop() {
            if let (true, Some(subclass)) = (found.insert(class), self.subclass) {
                let below = self.graph.find_by_objects(subclass, class..=class);
                worklist.extend(below.map(|it| it[SUBJECT]));
            }
        }
        found
    }

    fn check_types(&self, mut worklist: Vec<Triple>, disjoint: Id) -> Result<(), Conflict> {
        // Each class that the individual is in, with the triple that put it there.
        let mut classes = BTreeMap::new();
        while let Some(reason @ [_, _, class]) = worklist.pop() {
            if let std::collections::btree_map::Entry::Vacant(entry) = classes.entry(class) {
                entry.insert(reason);
                let above = self.subclass.map(|it| self.graph.find_by_subjects(it, class..=class));
                worklist.extend(above.into_iter().flatten());
            }
        }
        let mut constraints =
            classes.keys().flat_map(|&class| self.graph.find_by_subjects(disjoint, class..=class));
        let Some(violated) = constraints.find(|it| classes.contains_key(&it[OBJECT])) else {
            return Ok(());
        };
        let explain = |class| {
            successors(Some(classes[&class]), |&[below, predicate, _]| {
                (predicate != self.is_a).then(|| classes[&below])
            })
        };
        Err(self
            .build_conflict(explain(violated[SUBJECT]).chain(explain(violated[OBJECT])), violated))
    }

    fn build_conflict(
        &self,
        triples: impl IntoIterator<Item = Triple>,
        constraint: Triple,
    ) -> Conflict {
        let triples: BTreeSet<_> =
            triples.into_iter().map(|it| self.graph.format_stored_triple(it)).collect();
        Conflict {
            triples: triples.into_iter().collect(),
            constraint: self.graph.format_stored_triple(constraint),
        }
    }
}

/// Returns the first two adjacent triples that have the same term at `position`.
fn find_first_duplicate(
    mut triples: impl Iterator<Item = Triple>,
    position: usize,
) -> Option<[Triple; 2]> {
    let mut last = triples.next()?;
    triples.find_map(|next| {
        let previous = std::mem::replace(&mut last, next);
        (previous[position] == next[position]).then_some([previous, next])
    })
}
