//! The pattern as a nondeterministic finite automaton.
//!
//! Each part of the pattern is built between two states, with no edge of its own into the first or
//! out of the second. So any part can be run alone, forwards or backwards, as a [`Span`].

use std::cell::OnceCell;

use wayfare_engine::meter::work;

use crate::charset::{Ascii, CharSet, Class};
use crate::constraint::{Constraint, Context};
use crate::syntax::{Bound, Kind, NodeId, Tree};
use crate::{Error, MAX_EDGES, MAX_NESTING};

pub type State = u32;

/// Each level of parentheses is at most four nodes deep. Back-references can chain further.
const MAX_DEPTH: usize = 4 * (MAX_NESTING + 1);

#[derive(Clone, Copy, Debug)]
pub enum Label {
    Empty,
    Char(char),
    Set(u32),
    Constraint(Constraint),
    Lookahead { index: u32, is_positive: bool },
}

/// A part of the graph that can be run alone. Spans are numbered so that tables can be kept by span.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub number: usize,
    pub entry: State,
    pub exit: State,
}

struct Edge {
    from: State,
    label: Label,
    to: State,
}

pub struct Builder<'a> {
    pub tree: &'a Tree,
    nfa: Nfa,
    spans: usize,
    depth: usize,
}

impl<'a> Builder<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        let nfa = Nfa { edges: Vec::with_capacity(tree.nodes.len() * 2), ..Nfa::default() };
        Self { tree, nfa, spans: 0, depth: 0 }
    }

    pub fn add_state(&mut self) -> State {
        self.nfa.states += 1;
        self.nfa.states - 1
    }

    pub fn add_span(&mut self, entry: State, exit: State) -> Span {
        self.spans += 1;
        Span { number: self.spans - 1, entry, exit }
    }

    pub fn add_edge(&mut self, from: State, label: Label, to: State) -> Result<(), Error> {
        work(8);
        self.nfa.edges.push(Edge { from, label, to });
        if self.nfa.edges.len() > MAX_EDGES { Err(Error::TooComplex) } else { Ok(()) }
    }

    pub fn build_node(&mut self, node: NodeId, from: State, to: State) -> Result<(), Error> {
        work(4);
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::TooComplex);
        }
        match *self.tree.get_kind(node) {
            Kind::Char(c) => self.add_edge(from, Label::Char(c), to),
            Kind::Set(set) => self.add_edge(from, Label::Set(set as u32), to),
            Kind::Constraint(constraint) => self.add_edge(from, Label::Constraint(constraint), to),
            Kind::Lookahead { index, is_positive } => {
                self.add_edge(from, Label::Lookahead { index: index as u32, is_positive }, to)
            }
            // An NFA cannot match a back-reference. This matches a superset, which dissection then
            // checks.
            Kind::Group { inner, .. } | Kind::BackReference { group: inner, .. } => {
                self.build_node(inner, from, to)
            }
            Kind::Repeat { inner, bound, .. } => self.build_repeat(inner, bound, from, to),
            Kind::Sequence(ref items) => self.build_sequence(items, from, to),
            Kind::Choice(ref branches) => {
                branches.iter().try_for_each(|branch| self.build_node(*branch, from, to))
            }
        }?;
        self.depth -= 1;
        Ok(())
    }

    pub fn build_sequence(
        &mut self,
        items: &[NodeId],
        mut from: State,
        to: State,
    ) -> Result<(), Error> {
        let Some((last, others)) = items.split_last() else {
            return self.add_edge(from, Label::Empty, to);
        };
        for item in others {
            from = self.build_from(*item, from)?;
        }
        self.build_node(*last, from, to)
    }

    pub fn build_repeat(
        &mut self,
        inner: NodeId,
        bound: Bound,
        mut from: State,
        to: State,
    ) -> Result<(), Error> {
        let copies = bound.max.unwrap_or(bound.min.max(1));
        for done in 0..copies {
            if done >= bound.min {
                self.add_edge(from, Label::Empty, to)?;
            }
            from = if bound.max.is_none() && done + 1 == copies {
                let loop_start = self.add_state();
                self.add_edge(from, Label::Empty, loop_start)?;
                let after = self.build_from(inner, loop_start)?;
                self.add_edge(after, Label::Empty, loop_start)?;
                after
            } else {
                self.build_from(inner, from)?
            };
        }
        self.add_edge(from, Label::Empty, to)
    }

    fn build_from(&mut self, node: NodeId, from: State) -> Result<State, Error> {
        let to = self.add_state();
        self.build_node(node, from, to).map(|()| to)
    }

    /// Builds the lookaheads as separate subgraphs and returns the NFA. The caller must add the
    /// tree's sets.
    pub fn finish(mut self) -> Result<Nfa, Error> {
        for &node in &self.tree.lookaheads {
            let entry = self.add_state();
            let exit = self.build_from(node, entry)?;
            let span = Span { number: 0, entry, exit };
            self.nfa.lookaheads.push(span);
        }
        self.nfa.depends_on_adjacent_chars = self.tree.nodes.iter().any(
            |node| matches!(node.kind, Kind::Constraint(test) if test.depends_on_adjacent_chars()),
        );
        Ok(self.nfa)
    }
}

#[derive(Default)]
pub struct Nfa {
    pub states: State,
    pub sets: Vec<CharSet>,
    pub lookaheads: Vec<Span>,
    /// Whether any constraint depends on the characters adjacent to a position.
    pub depends_on_adjacent_chars: bool,
    edges: Vec<Edge>,
    /// Backward, then forward.
    graphs: [OnceCell<Graph>; 2],
}

impl Nfa {
    pub fn get_graph(&self, forward: bool) -> &Graph {
        self.graphs[usize::from(forward)].get_or_init(|| Graph::new(self, forward))
    }

    pub fn matches_char(&self, label: Label, c: char) -> bool {
        match label {
            Label::Char(expected) => c == expected,
            Label::Set(set) => self.sets[set as usize].contains(c),
            _ => false,
        }
    }

    /// Returns whether `label` matches any character in `context`.
    pub fn matches_any_char(&self, label: Label, context: Context) -> bool {
        let fits = |c| Context::from_char(c) == context && self.matches_char(label, c);
        match label {
            Label::Char(c) => fits(c),
            Label::Set(set) => {
                ('\0'..='\u{FF}').chain(self.sets[set as usize].iter_range_starts()).any(fits)
            }
            _ => false,
        }
    }

    /// Each set of ASCII characters that some edge treats alike.
    pub fn iter_ascii_sets(&self) -> impl Iterator<Item = Ascii> {
        let chars = self.edges.iter().filter_map(|edge| match edge.label {
            Label::Char(c) => Ascii::checked_shl(1, c.into()),
            _ => None,
        });
        let contexts =
            [Class::WORD.ascii, 1 << b'\n'].into_iter().filter(|_| self.depends_on_adjacent_chars);
        self.sets.iter().map(CharSet::to_ascii_mask).chain(contexts).chain(chars)
    }
}

/// The edges in one direction, grouped by the state that they leave.
pub struct Graph {
    starts: Vec<u32>,
    edges: Vec<(Label, State)>,
}

impl Graph {
    fn new(nfa: &Nfa, forward: bool) -> Self {
        work(nfa.edges.len() * 2);
        let ends = |edge: &Edge| if forward { (edge.from, edge.to) } else { (edge.to, edge.from) };
        let mut starts = vec![0; nfa.states as usize + 1];
        for edge in &nfa.edges {
            starts[ends(edge).0 as usize] += 1;
        }
        for state in 1..starts.len() {
            starts[state] += starts[state - 1];
        }
        let mut edges = vec![(Label::Empty, 0); nfa.edges.len()];
        for edge in &nfa.edges {
            let (from, to) = ends(edge);
            starts[from as usize] -= 1;
            edges[starts[from as usize] as usize] = (edge.label, to);
        }
        Self { starts, edges }
    }

    pub fn get_edges(&self, state: State) -> &[(Label, State)] {
        &self.edges[self.starts[state as usize] as usize..self.starts[state as usize + 1] as usize]
    }
}
