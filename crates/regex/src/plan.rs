//! The plan for dividing a match among the groups.
//!
//! Tcl does not apply each quantifier's preference separately. It splits a branch into pieces: each
//! atom that contains a group, a back-reference or conflicting preferences is a piece, and each run
//! of other atoms is one piece with the preference of its first quantifier. Text is then assigned
//! to the pieces from left to right.

use std::ops::Range;

use crate::Error;
use crate::nfa::{Builder, Label, Span, State};
use crate::syntax::{Bound, Kind, NodeId, NodeProperties, Preference};

pub struct Part {
    pub span: Span,
    pub shape: Shape,
    pub shortest: bool,
    /// The number of characters in every match, if that never varies.
    pub width: Option<usize>,
    /// Whether back-references may reject text that the automaton accepted.
    pub fallible: bool,
    /// The numbers of the groups inside.
    pub groups: Range<usize>,
}

pub enum Shape {
    /// Contains no groups or back-references.
    Opaque,
    Group {
        number: usize,
        inner: Box<Part>,
    },
    BackReference {
        number: usize,
        bound: Bound,
    },
    /// Ends with the last piece that is not opaque.
    Sequence(Vec<Piece>),
    Choice(Vec<Part>),
    Loop {
        body: Box<Part>,
        bound: Bound,
    },
}

pub struct Piece {
    pub part: Part,
    /// The span of everything after this piece in its sequence.
    pub rest: Span,
    pub rest_properties: NodeProperties,
}

impl Shape {
    fn compute_group_range(&self) -> Range<usize> {
        let join = |all: Range<usize>, part: &Part| match &part.groups {
            more if more.is_empty() => all,
            more if all.is_empty() => more.clone(),
            more => all.start..more.end,
        };
        match self {
            Self::Opaque | Self::BackReference { .. } => 0..0,
            Self::Group { number, inner } => join(*number..number + 1, inner),
            Self::Sequence(pieces) => pieces.iter().map(|piece| &piece.part).fold(0..0, join),
            Self::Choice(branches) => branches.iter().fold(0..0, join),
            Self::Loop { body, .. } => body.groups.clone(),
        }
    }
}

impl Builder<'_> {
    /// Builds `node` between two new states, and plans its dissection.
    pub fn plan_detached(&mut self, node: NodeId) -> Result<Part, Error> {
        let (from, to) = (self.add_state(), self.add_state());
        self.plan_node(node, from, to)
    }

    fn plan_node(&mut self, node: NodeId, from: State, to: State) -> Result<Part, Error> {
        let properties = self.tree.get_properties(node);
        let shape = match *self.tree.get_kind(node) {
            Kind::Group { number, inner } => {
                Shape::Group { number, inner: Box::new(self.plan_node(inner, from, to)?) }
            }
            Kind::BackReference { number, .. } => {
                self.build_node(node, from, to)?;
                Shape::BackReference { number, bound: Bound::ONCE }
            }
            Kind::Sequence(ref items) if properties.needs_dissecting() => {
                self.plan_sequence(items, from, to)?
            }
            Kind::Choice(ref branches) if properties.needs_dissecting() => {
                self.plan_choice(branches, from, to)?
            }
            Kind::Repeat { inner, bound, preference } if properties.needs_dissecting() => {
                self.plan_repeat(inner, bound, preference, from, to)?
            }
            _ => self.build_node(node, from, to).map(|()| Shape::Opaque)?,
        };
        Ok(self.create_part(shape, properties, from, to))
    }

    fn create_part(
        &mut self,
        shape: Shape,
        properties: NodeProperties,
        from: State,
        to: State,
    ) -> Part {
        Part {
            span: self.add_span(from, to),
            groups: shape.compute_group_range(),
            shape,
            shortest: properties.prefers_shortest(),
            width: properties.width,
            fallible: properties.has_back_references,
        }
    }

    fn plan_choice(&mut self, branches: &[NodeId], from: State, to: State) -> Result<Shape, Error> {
        let mut parts = Vec::with_capacity(branches.len());
        for &branch in branches {
            let part = self.plan_detached(branch)?;
            self.add_edge(from, Label::Empty, part.span.entry)?;
            self.add_edge(part.span.exit, Label::Empty, to)?;
            parts.push(part);
        }
        Ok(Shape::Choice(parts))
    }

    fn plan_sequence(
        &mut self,
        mut items: &[NodeId],
        mut from: State,
        to: State,
    ) -> Result<Shape, Error> {
        let mut parts = Vec::new();
        let mut after_run = false;
        while let Some(&first) = items.first() {
            // The atom that ended a run is a separate piece, even if it only conflicted with that
            // run's preference.
            let (length, properties) =
                if after_run { (0, NodeProperties::EMPTY) } else { self.measure_opaque_run(items) };
            after_run = length > 0;
            let (run, rest) = items.split_at(length.max(1));
            let next = if rest.is_empty() { to } else { self.add_state() };
            parts.push(if length == 0 {
                (self.plan_piece(first, from, next)?, self.tree.get_properties(first))
            } else {
                self.build_sequence(run, from, next)?;
                (self.create_part(Shape::Opaque, properties, from, next), properties)
            });
            (items, from) = (rest, next);
        }
        Ok(self.assemble_sequence(parts, to))
    }

    /// Returns how many leading `items` form one opaque piece, and that piece's properties.
    fn measure_opaque_run(&self, items: &[NodeId]) -> (usize, NodeProperties) {
        let mut run = NodeProperties::EMPTY;
        for (length, &item) in items.iter().enumerate() {
            let longer = run.concat(self.tree.get_properties(item));
            if longer.mixed || longer.needs_dissecting() {
                return (length, run);
            }
            run = longer;
        }
        (items.len(), run)
    }

    fn plan_piece(&mut self, node: NodeId, from: State, to: State) -> Result<Part, Error> {
        match *self.tree.get_kind(node) {
            // `{1,1}` sets the preference of the branch, but tclsh lets the atom choose its own text.
            Kind::Repeat { inner, bound: Bound::ONCE, .. }
                if !matches!(self.tree.get_kind(inner), Kind::BackReference { .. }) =>
            {
                self.plan_node(inner, from, to)
            }
            _ => self.plan_node(node, from, to),
        }
    }

    fn assemble_sequence(&mut self, parts: Vec<(Part, NodeProperties)>, to: State) -> Shape {
        let mut pieces = Vec::with_capacity(parts.len());
        let mut rest_properties = NodeProperties::EMPTY;
        for (part, properties) in parts.into_iter().rev() {
            if !pieces.is_empty() || !matches!(part.shape, Shape::Opaque) {
                pieces.push(Piece {
                    rest: self.add_span(part.span.exit, to),
                    part,
                    rest_properties,
                });
            }
            rest_properties = properties.concat(rest_properties);
        }
        pieces.reverse();
        Shape::Sequence(pieces)
    }

    fn plan_repeat(
        &mut self,
        inner: NodeId,
        bound: Bound,
        preference: Option<Preference>,
        from: State,
        to: State,
    ) -> Result<Shape, Error> {
        let properties = self.tree.get_properties(inner);
        if bound.min > 0 && !properties.has_back_references {
            // Groups report only the last iteration, so `x{m,n}` is an opaque `x{m-1,n-1}` followed
            // by `x`.
            let middle = self.add_state();
            self.build_repeat(inner, bound.decrement(), from, middle)?;
            let earlier = properties.repeat(bound.decrement(), preference);
            let earlier = (self.create_part(Shape::Opaque, earlier, from, middle), earlier);
            let last = (self.plan_node(inner, middle, to)?, properties);
            return Ok(self.assemble_sequence(vec![earlier, last], to));
        }
        self.build_repeat(inner, bound, from, to)?;
        Ok(match *self.tree.get_kind(inner) {
            Kind::BackReference { number, .. } => Shape::BackReference { number, bound },
            _ => Shape::Loop { body: Box::new(self.plan_detached(inner)?), bound },
        })
    }
}
