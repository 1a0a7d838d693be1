//! A lazily built deterministic automaton.
//!
//! A DFA state is the set of NFA states that the text so far can reach. Computing a transition is
//! slow (`step`), so it is cached in a table and then costs one lookup. The table is discarded when
//! it exceeds the memory budget.
//!
//! Constraints depend on the character after a position, so a match is reported one character late:
//! the [`Transition`] for a character records whether a match ended just before it.

mod step;

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use wayfare_engine::meter::work;

use crate::charset::Ascii;
use crate::constraint::Context;
use crate::nfa::{Nfa, Span};
pub use step::ScanMode;
use step::{DfaState, Stepper};

/// The approximate cache size limit of one automaton, in bytes.
const MEMORY_BUDGET: usize = 1 << 20;

/// What an automaton reads at a position.
#[derive(Clone, Copy)]
pub enum Symbol {
    Char(char),
    /// A boundary of the text: [`Context::TextBoundary`] or [`Context::MidLineStart`].
    End(Context),
    /// Whether the state's pending lookahead matches at this position.
    LookaheadResult(bool),
}

/// Maps ASCII characters that the pattern does not distinguish to the same table column.
pub struct Columns {
    pub byte_to_column: [u8; 256],
    count: usize,
}

impl Columns {
    /// Column 0 is for non-ASCII bytes. It is never filled, so that a scan stops to decode them.
    /// The next two are for text boundaries or lookahead results.
    const RESERVED: usize = 3;

    pub fn new(nfa: &Nfa) -> Self {
        let mut classes = vec![Ascii::MAX];
        for set in nfa.iter_ascii_sets() {
            work(classes.len());
            for index in 0..classes.len() {
                let (inside, outside) = (classes[index] & set, classes[index] & !set);
                if inside != 0 && outside != 0 {
                    classes[index] = outside;
                    classes.push(inside);
                }
            }
        }
        let mut byte_to_column = [0; 256];
        for (index, mut class) in classes.iter().copied().enumerate() {
            while class != 0 {
                byte_to_column[class.trailing_zeros() as usize] = (Self::RESERVED + index) as u8;
                class &= class - 1;
            }
        }
        Self { byte_to_column, count: Self::RESERVED + classes.len() }
    }

    /// Returns the column of `symbol`, or the character as an error if it is not ASCII.
    fn get_column(&self, symbol: Symbol) -> Result<usize, char> {
        match symbol {
            Symbol::Char(c) if c.is_ascii() => Ok(self.byte_to_column[c as usize].into()),
            Symbol::Char(c) => Err(c),
            Symbol::End(Context::TextBoundary) | Symbol::LookaheadResult(true) => Ok(1),
            Symbol::End(_) | Symbol::LookaheadResult(false) => Ok(2),
        }
    }
}

/// A table entry: the offset of the next state's row, with flags in the high bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Transition(u32);

impl Transition {
    /// A match ended before the symbol that led here.
    pub const MATCHED: u32 = 1 << 28;
    /// No further match is possible.
    pub const DEAD: u32 = 1 << 29;
    /// No match is under way, and the search could skip to the pattern's literal prefix.
    pub const IDLE: u32 = 1 << 30;
    /// The symbol was not consumed: the state first needs a [`Symbol::LookaheadResult`].
    pub const NEEDS_LOOKAHEAD: u32 = 1 << 31;
    const UNKNOWN: Self = Self(u32::MAX);

    #[inline]
    pub fn row_offset(self) -> usize {
        (self.0 & (Self::MATCHED - 1)) as usize
    }

    #[inline]
    pub fn has_flags(self, flags: u32) -> bool {
        self.0 & flags != 0
    }
}

pub struct Dfa {
    forward: bool,
    /// Whether to flag [`Transition::IDLE`].
    can_skip_to_prefix: bool,
    /// One row per state, with one transition per column.
    pub table: Vec<Transition>,
    /// The transitions for non-ASCII characters, by row.
    non_ascii_transitions: HashMap<(u32, char), Transition>,
    /// The initial transition of a scan, by span, mode and context.
    starts: Vec<Transition>,
    states: Vec<DfaState>,
    index: HashTable<usize>,
    hasher: RandomState,
    memory: usize,
    stepper: Stepper,
}

impl Dfa {
    pub fn new(forward: bool, can_skip_to_prefix: bool) -> Self {
        Self {
            forward,
            can_skip_to_prefix,
            table: Vec::new(),
            non_ascii_transitions: HashMap::default(),
            starts: Vec::new(),
            states: Vec::new(),
            index: HashTable::new(),
            hasher: RandomState::default(),
            memory: 0,
            stepper: Stepper::default(),
        }
    }

    #[inline]
    pub fn get_start(
        &mut self,
        columns: &Columns,
        span: Span,
        mode: ScanMode,
        behind: Context,
    ) -> Transition {
        // Only the whole pattern is searched for, and always in the same mode.
        let kind = if mode == ScanMode::Anchored { span.number + 1 } else { 0 };
        let slot = kind * Context::ALL.len() + behind as usize;
        match self.starts.get(slot) {
            Some(&transition) if transition != Transition::UNKNOWN => transition,
            _ => self.add_start(columns, slot, DfaState::new(span, self.forward, mode, behind)),
        }
    }

    #[cold]
    fn add_start(&mut self, columns: &Columns, slot: usize, dfa_state: DfaState) -> Transition {
        if self.starts.len() <= slot {
            work(slot / 8);
            self.starts.resize(slot + 1, Transition::UNKNOWN);
        }
        self.starts[slot] = self.intern_state(columns, dfa_state);
        self.starts[slot]
    }

    /// Returns the transition on `symbol` from state `from`. May invalidate previously returned
    /// transitions.
    #[inline]
    pub fn follow_symbol(
        &mut self,
        nfa: &Nfa,
        columns: &Columns,
        from: Transition,
        symbol: Symbol,
    ) -> Transition {
        let cached = match columns.get_column(symbol) {
            Ok(column) => self.table[from.row_offset() + column],
            Err(c) => self
                .non_ascii_transitions
                .get(&(from.row_offset() as u32, c))
                .copied()
                .unwrap_or(Transition::UNKNOWN),
        };
        if cached == Transition::UNKNOWN {
            self.add_transition(nfa, columns, from, symbol)
        } else {
            cached
        }
    }

    #[cold]
    fn add_transition(
        &mut self,
        nfa: &Nfa,
        columns: &Columns,
        mut from: Transition,
        symbol: Symbol,
    ) -> Transition {
        if self.memory > MEMORY_BUDGET {
            let current = self.states.swap_remove(from.row_offset() / columns.count);
            *self = Self::new(self.forward, self.can_skip_to_prefix);
            from = self.intern_state(columns, current);
        }
        let current = &self.states[from.row_offset() / columns.count];
        let (next, matched) = self.stepper.compute_transition(nfa, self.forward, current, symbol);
        let transition = Transition(
            self.intern_state(columns, next).0 | if matched { Transition::MATCHED } else { 0 },
        );
        match columns.get_column(symbol) {
            Ok(column) => self.table[from.row_offset() + column] = transition,
            Err(c) => {
                self.memory += 2 * size_of::<(u32, char, Transition)>();
                self.non_ascii_transitions.insert((from.row_offset() as u32, c), transition);
            }
        }
        transition
    }

    /// Returns the index of the lookahead that a state flagged [`Transition::NEEDS_LOOKAHEAD`]
    /// depends on.
    pub fn get_pending_lookahead(
        &self,
        columns: &Columns,
        transition: Transition,
    ) -> Option<usize> {
        self.states[transition.row_offset() / columns.count].pending_lookahead
    }

    fn intern_state(&mut self, columns: &Columns, dfa_state: DfaState) -> Transition {
        let flags = match dfa_state.compute_flags() {
            Transition::IDLE if !self.can_skip_to_prefix => 0,
            flags => flags,
        };
        let hash = self.hasher.hash_one(&dfa_state);
        let cached = self.index.find(hash, |&state| self.states[state] == dfa_state).copied();
        let state = cached.unwrap_or_else(|| {
            work(columns.count);
            self.memory += dfa_state.estimate_memory() + columns.count * size_of::<Transition>();
            self.table.resize(self.table.len() + columns.count, Transition::UNKNOWN);
            self.states.push(dfa_state);
            let state = self.states.len() - 1;
            self.index.insert_unique(hash, state, |&at| self.hasher.hash_one(&self.states[at]));
            state
        });
        Transition((state * columns.count) as u32 | flags)
    }
}
