//! Computes the transition from one DFA state on one symbol.
//!
//! A search starts a new attempt at every position. Attempts are ordered oldest first, and if two
//! reach the same NFA state, only the older one keeps it. When an attempt matches, all newer ones
//! are dropped. So the last match that a search reports is the one that Tcl's rules select.

use wayfare_engine::meter::{reserve, work};

use super::{Symbol, Transition};
use crate::constraint::Context;
use crate::nfa::{Label, Nfa, Span, State};

/// Terminates the NFA states of one attempt in [`DfaState::nfa_states`].
const END_OF_ATTEMPT: State = State::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ScanMode {
    /// Report every match that starts where the scan does.
    Anchored,
    /// Search for the longest of the matches that start first.
    Longest,
    /// Search for the shortest of the matches that start first.
    Shortest,
}

/// A state of the DFA.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DfaState {
    nfa_states: Vec<State>,
    /// The NFA state in which new attempts start, until one has matched.
    restart_state: Option<State>,
    accept_state: State,
    mode: ScanMode,
    behind: Context,
    /// The lookaheads tried at this position, in the order of their indexes.
    lookahead_results: Vec<(usize, bool)>,
    pub pending_lookahead: Option<usize>,
}

impl DfaState {
    pub fn new(span: Span, forward: bool, mode: ScanMode, behind: Context) -> Self {
        let (start, accept_state) =
            if forward { (span.entry, span.exit) } else { (span.exit, span.entry) };
        let (nfa_states, restart_state) = match mode {
            ScanMode::Anchored => (vec![start, END_OF_ATTEMPT], None),
            _ => (Vec::new(), Some(start)),
        };
        Self {
            nfa_states,
            restart_state,
            accept_state,
            mode,
            behind,
            lookahead_results: Vec::new(),
            pending_lookahead: None,
        }
    }

    pub fn compute_flags(&self) -> u32 {
        match self.restart_state {
            _ if self.pending_lookahead.is_some() => Transition::NEEDS_LOOKAHEAD,
            _ if !self.nfa_states.is_empty() || !self.lookahead_results.is_empty() => 0,
            Some(_) => Transition::IDLE,
            None => Transition::DEAD,
        }
    }

    pub fn estimate_memory(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&self.nfa_states[..])
            + size_of_val(&self.lookahead_results[..])
    }

    fn find_lookahead_result(&self, lookahead: usize) -> Result<bool, usize> {
        let found = self.lookahead_results.binary_search_by_key(&lookahead, |answer| answer.0);
        found.map(|index| self.lookahead_results[index].1)
    }

    fn with_lookahead_result(&self, matches: bool) -> Self {
        let mut next = self.clone();
        if let Some(lookahead) = next.pending_lookahead.take()
            && let Err(index) = next.find_lookahead_result(lookahead)
        {
            next.lookahead_results.insert(index, (lookahead, matches));
        }
        next
    }
}

/// Scratch space, kept from one step to the next.
#[derive(Default)]
pub struct Stepper {
    /// For each NFA state, the last step that visited it and the last step that arrived at it.
    marks: Vec<(u32, u32)>,
    steps: u32,
    pending: Vec<State>,
    arrived: Vec<State>,
}

/// What stays the same during one step.
struct StepContext<'a> {
    nfa: &'a Nfa,
    forward: bool,
    from: &'a DfaState,
    c: Option<char>,
    ahead: Context,
}

impl Stepper {
    /// Returns the next state, and whether a match ends before `symbol`.
    pub fn compute_transition(
        &mut self,
        nfa: &Nfa,
        forward: bool,
        from: &DfaState,
        symbol: Symbol,
    ) -> (DfaState, bool) {
        work(64 + from.estimate_memory());
        let (c, ahead) = match symbol {
            Symbol::LookaheadResult(matches) => {
                return (from.with_lookahead_result(matches), false);
            }
            Symbol::End(context) => (None, context),
            Symbol::Char(c) if nfa.depends_on_adjacent_chars => (Some(c), Context::from_char(c)),
            Symbol::Char(c) => (Some(c), Context::Other),
        };
        // The memory budget renews the stepper long before this count could wrap.
        self.steps += 1;
        if self.marks.is_empty() {
            reserve(nfa.states as usize * size_of::<(u32, u32)>());
            self.marks = vec![(0, 0); nfa.states as usize];
        }
        self.arrived.clear();
        match self.advance_all_attempts(&StepContext { nfa, forward, from, c, ahead }) {
            Err(lookahead) => {
                (DfaState { pending_lookahead: Some(lookahead), ..from.clone() }, false)
            }
            Ok(matched) => {
                let (nfa_states, restart_state) =
                    (self.arrived.clone(), from.restart_state.filter(|_| !matched));
                (
                    DfaState {
                        nfa_states,
                        restart_state,
                        behind: ahead,
                        lookahead_results: Vec::new(),
                        ..*from
                    },
                    matched,
                )
            }
        }
    }

    fn advance_all_attempts(&mut self, context: &StepContext) -> Result<bool, usize> {
        let from = context.from;
        let attempts = from.nfa_states.split(|&nfa_state| nfa_state == END_OF_ATTEMPT);
        for attempt in attempts.chain([from.restart_state.as_slice()]) {
            let start = self.arrived.len();
            let matched = self.advance_attempt(context, attempt)?;
            if matched && from.mode == ScanMode::Shortest {
                self.arrived.truncate(start);
            }
            if self.arrived.len() > start {
                self.arrived[start..].sort_unstable();
                self.arrived.push(END_OF_ATTEMPT);
            }
            if matched {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Advances `attempt` over the symbol. Returns whether it reached the accept state before the
    /// symbol, or fails with the index of a lookahead that must be evaluated.
    fn advance_attempt(&mut self, context: &StepContext, attempt: &[State]) -> Result<bool, usize> {
        let mut matched = false;
        self.pending.clear();
        self.pending.extend(attempt);
        while let Some(nfa_state) = self.pending.pop() {
            if std::mem::replace(&mut self.marks[nfa_state as usize].0, self.steps) == self.steps {
                continue;
            }
            if nfa_state == context.from.accept_state {
                matched = true;
                continue;
            }
            let edges = context.nfa.get_graph(context.forward).get_edges(nfa_state);
            work(4 * edges.len());
            for &(label, to) in edges {
                if context.is_passable(label)? {
                    self.pending.push(to);
                } else if context.c.is_some_and(|c| context.nfa.matches_char(label, c))
                    && std::mem::replace(&mut self.marks[to as usize].1, self.steps) != self.steps
                {
                    self.arrived.push(to);
                }
            }
        }
        Ok(matched)
    }
}

impl StepContext<'_> {
    /// Returns whether an edge with `label` can be followed without consuming input.
    fn is_passable(&self, label: Label) -> Result<bool, usize> {
        Ok(match label {
            Label::Empty => true,
            Label::Char(_) | Label::Set(_) => false,
            Label::Constraint(test) if self.forward => {
                test.is_satisfied(self.from.behind, self.ahead)
            }
            Label::Constraint(test) => test.is_satisfied(self.ahead, self.from.behind),
            Label::Lookahead { index, is_positive } => {
                self.from.find_lookahead_result(index as usize).map_err(|_| index as usize)?
                    == is_positive
            }
        })
    }
}
