//! A repository's content: a set of RDF triples, some of which constrain the others.

mod change;
mod constraints;
mod graph;
mod number;
mod terms;
mod turtle;

use std::fmt;

pub use change::{Change, Triples};
pub use graph::Graph;
pub use turtle::{BlankNodePolicy, PREFIXES, SyntaxError};

/// A consistent knowledge base. This is the only interface to the content that the protocol uses.
pub trait KnowledgeBase: Default {
    /// A compact record of what one change really altered.
    type Receipt;

    /// Evaluates `change` without modifying the knowledge base.
    fn evaluate_change(&mut self, change: &Change) -> Evaluation;

    /// Applies `change`, unless it contradicts the current content.
    fn apply_change(&mut self, change: &Change) -> Result<Self::Receipt, Conflict>;

    /// Returns the change that `receipt` records.
    fn expand_delta(&self, receipt: &Self::Receipt) -> Change;

    /// Returns all triples.
    fn export_triples(&self) -> Triples;
}

/// The result of evaluating a change against a knowledge base.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evaluation {
    /// It would alter nothing.
    Contained,
    /// It can be applied, and would alter the content.
    Admissible,
    /// It would violate a constraint.
    Contradictory(Conflict),
}

impl Evaluation {
    /// Returns the conflict if the change is contradictory.
    pub fn into_conflict(self) -> Option<Conflict> {
        match self {
            Self::Contradictory(clash) => Some(clash),
            Self::Contained | Self::Admissible => None,
        }
    }
}

/// A set of conflicting triples and the constraint that they violate. Each is a line of N-Triples.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// The conflicting triples.
    pub triples: Vec<String>,
    /// The violated constraint.
    pub constraint: String,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "these triples clash:")?;
        self.triples.iter().try_for_each(|triple| writeln!(f, "  {triple}"))?;
        write!(f, "under the constraint:\n  {}", self.constraint)
    }
}
