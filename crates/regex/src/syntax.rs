//! A parsed pattern: a tree of nodes, each with the properties that later stages need.

mod bracket;
mod cursor;
mod escape;
mod names;
mod parser;
mod token;

pub use parser::parse_pattern;

use crate::about::PatternFlags;
use crate::charset::{Ascii, CharSet};
use crate::constraint::Constraint;

pub type NodeId = usize;

#[derive(Default)]
pub struct Tree {
    pub nodes: Vec<Node>,
    pub root: NodeId,
    pub sets: Vec<CharSet>,
    /// The node of each group, from group 1 on, once a back-reference may name it.
    pub groups: Vec<Option<NodeId>>,
    /// The pattern inside each lookahead.
    pub lookaheads: Vec<NodeId>,
    pub nocase: bool,
    pub flags: PatternFlags,
}

pub struct Node {
    pub kind: Kind,
    pub properties: NodeProperties,
}

pub enum Kind {
    Char(char),
    Set(usize),
    Constraint(Constraint),
    Lookahead { index: usize, is_positive: bool },
    Group { number: usize, inner: NodeId },
    BackReference { number: usize, group: NodeId },
    Repeat { inner: NodeId, bound: Bound, preference: Option<Preference> },
    Sequence(Vec<NodeId>),
    Choice(Vec<NodeId>),
}

/// How many times something repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bound {
    pub min: usize,
    pub max: Option<usize>,
}

impl Bound {
    pub const ONCE: Self = Self { min: 1, max: Some(1) };

    pub fn contains(self, count: usize) -> bool {
        count >= self.min && self.max.is_none_or(|max| count <= max)
    }

    pub fn decrement(self) -> Self {
        Self { min: self.min - 1, max: self.max.map(|max| max - 1) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preference {
    Longest,
    Shortest,
}

#[derive(Clone, Copy, Debug)]
pub struct NodeProperties {
    /// The preference of the first part that has one.
    pub preference: Option<Preference>,
    /// Some parts prefer the longest match and others the shortest.
    pub mixed: bool,
    pub has_groups: bool,
    pub has_back_references: bool,
    /// The number of characters in every match, if that never varies.
    pub width: Option<usize>,
    pub may_be_empty: bool,
    /// The ASCII characters that a match may start with.
    pub first: Ascii,
}

impl NodeProperties {
    pub const EMPTY: Self = Self {
        preference: None,
        mixed: false,
        has_groups: false,
        has_back_references: false,
        width: Some(0),
        may_be_empty: true,
        first: 0,
    };

    fn from_char_set(first: Ascii) -> Self {
        Self { width: Some(1), may_be_empty: false, first, ..Self::EMPTY }
    }

    fn from_preference(preference: Option<Preference>) -> Self {
        Self { preference, ..Self::EMPTY }
    }

    /// Returns the properties of `self` followed by `next`.
    pub fn concat(self, next: Self) -> Self {
        let has_conflict = self.preference.zip(next.preference).is_some_and(|(a, b)| a != b);
        Self {
            preference: self.preference.or(next.preference),
            mixed: self.mixed || next.mixed || has_conflict,
            has_groups: self.has_groups || next.has_groups,
            has_back_references: self.has_back_references || next.has_back_references,
            width: self.width.zip(next.width).and_then(|(a, b)| a.checked_add(b)),
            may_be_empty: self.may_be_empty && next.may_be_empty,
            first: self.first | if self.may_be_empty { next.first } else { 0 },
        }
    }

    fn union(self, other: Self) -> Self {
        Self {
            width: self.width.filter(|_| self.width == other.width),
            may_be_empty: self.may_be_empty || other.may_be_empty,
            first: self.first | other.first,
            ..self.concat(other)
        }
    }

    pub fn repeat(self, bound: Bound, preference: Option<Preference>) -> Self {
        let exact = self.width.filter(|_| bound.max == Some(bound.min));
        Self {
            width: exact.and_then(|width| width.checked_mul(bound.min)),
            may_be_empty: self.may_be_empty || bound.min == 0,
            ..Self::from_preference(preference).concat(self)
        }
    }

    /// Returns whether this node contains groups or back-references.
    pub fn needs_dissecting(self) -> bool {
        self.has_groups || self.has_back_references
    }

    pub fn prefers_shortest(self) -> bool {
        self.preference == Some(Preference::Shortest)
    }
}

impl Tree {
    pub fn get_kind(&self, node: NodeId) -> &Kind {
        &self.nodes[node].kind
    }

    pub fn get_properties(&self, node: NodeId) -> NodeProperties {
        self.nodes[node].properties
    }

    fn add_node(&mut self, kind: Kind) -> NodeId {
        let properties = self.compute_properties(&kind);
        self.nodes.push(Node { kind, properties });
        self.nodes.len() - 1
    }

    fn add_set(&mut self, set: CharSet) -> NodeId {
        self.sets.push(set);
        self.add_node(Kind::Set(self.sets.len() - 1))
    }

    fn compute_properties(&self, kind: &Kind) -> NodeProperties {
        let properties = |node: &NodeId| self.get_properties(*node);
        match kind {
            Kind::Char(c) => {
                NodeProperties::from_char_set(Ascii::checked_shl(1, *c as u32).unwrap_or(0))
            }
            Kind::Set(set) => NodeProperties::from_char_set(self.sets[*set].to_ascii_mask()),
            Kind::Constraint(_) | Kind::Lookahead { .. } => NodeProperties::EMPTY,
            Kind::Group { inner, .. } => NodeProperties { has_groups: true, ..properties(inner) },
            Kind::BackReference { .. } => NodeProperties {
                has_back_references: true,
                width: None,
                first: Ascii::MAX,
                ..NodeProperties::EMPTY
            },
            Kind::Repeat { inner, bound, preference } => {
                properties(inner).repeat(*bound, *preference)
            }
            Kind::Sequence(items) => {
                items.iter().map(properties).fold(NodeProperties::EMPTY, NodeProperties::concat)
            }
            Kind::Choice(branches) => {
                let any = branches
                    .iter()
                    .map(properties)
                    .reduce(NodeProperties::union)
                    .unwrap_or(NodeProperties::EMPTY);
                NodeProperties::from_preference(Some(Preference::Longest)).concat(any)
            }
        }
    }
}
