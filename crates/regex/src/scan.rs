//! Runs a span of the pattern over text, forwards or backwards, and reports where matches end.

use std::cell::RefCell;
use std::ops::ControlFlow;

use wayfare_engine::meter::work;

use crate::constraint::Context;
use crate::dfa::{Columns, Dfa, ScanMode, Symbol, Transition};
use crate::literal::Literal;
use crate::nfa::{Nfa, Span};

/// How many bytes are scanned between two reports to the meter.
const METER_INTERVAL_BYTES: usize = 1 << 14;

/// The text being matched, from where the search starts.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub text: &'a str,
    /// What lies before the text.
    start_context: Context,
}

impl<'a> Subject<'a> {
    pub fn new(text: &'a str, start: usize) -> Self {
        let starts_line = start == 0 || text.as_bytes().get(start - 1) == Some(&b'\n');
        let start_context = if starts_line { Context::TextBoundary } else { Context::MidLineStart };
        Self { text: &text[start.min(text.len())..], start_context }
    }

    /// What a scan in this direction reads at a position.
    #[inline]
    fn read_symbol(self, forward: bool, offset: usize) -> Symbol {
        if forward {
            self.text[offset..]
                .chars()
                .next()
                .map_or(Symbol::End(Context::TextBoundary), Symbol::Char)
        } else {
            self.text[..offset]
                .chars()
                .next_back()
                .map_or(Symbol::End(self.start_context), Symbol::Char)
        }
    }
}

/// The NFA, and the DFAs that are built from it on demand.
pub struct Automata {
    pub nfa: Nfa,
    columns: Columns,
    prefix: Option<Literal>,
    forward: RefCell<Dfa>,
    backward: RefCell<Dfa>,
    /// A lookahead runs in the middle of another scan, so each has an automaton of its own.
    lookaheads: Vec<RefCell<Dfa>>,
}

impl Automata {
    pub fn new(nfa: Nfa, prefix: Option<Literal>) -> Self {
        Self {
            columns: Columns::new(&nfa),
            forward: RefCell::new(Dfa::new(true, prefix.is_some())),
            backward: RefCell::new(Dfa::new(false, false)),
            lookaheads: nfa
                .lookaheads
                .iter()
                .map(|_| RefCell::new(Dfa::new(true, false)))
                .collect(),
            prefix,
            nfa,
        }
    }
}

/// One run over the text, from one position to another that may lie before it.
#[derive(Clone, Copy)]
struct ScanRange {
    span: Span,
    mode: ScanMode,
    from: usize,
    to: usize,
}

#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    pub automata: &'a Automata,
    pub subject: Subject<'a>,
}

impl Scanner<'_> {
    /// Calls `visit` with the end offsets, up to `to`, of the matches of `span` that `mode`
    /// selects, in ascending order.
    pub fn visit_match_ends(
        self,
        span: Span,
        mode: ScanMode,
        from: usize,
        to: usize,
        visit: impl FnMut(usize) -> ControlFlow<()>,
    ) {
        let dfa = &mut self.automata.forward.borrow_mut();
        let _ = self.scan_text::<true>(dfa, ScanRange { span, mode, from, to }, visit);
    }

    /// Calls `visit` with the start offsets, down to `to`, of the matches of `span` that end at
    /// `from`, in descending order.
    pub fn visit_match_starts(
        self,
        span: Span,
        from: usize,
        to: usize,
        visit: impl FnMut(usize) -> ControlFlow<()>,
    ) {
        let dfa = &mut self.automata.backward.borrow_mut();
        let _ = self.scan_text::<false>(
            dfa,
            ScanRange { span, mode: ScanMode::Anchored, from, to },
            visit,
        );
    }

    /// The end of the longest or shortest match of `span` from `from`, among ends in `low..=high`.
    pub fn find_best_end(
        self,
        span: Span,
        shortest: bool,
        from: usize,
        (low, high): (usize, usize),
    ) -> Option<usize> {
        let mut best = None;
        if low <= high {
            self.visit_match_ends(
                span,
                ScanMode::Anchored,
                from,
                self.subject.text.floor_char_boundary(high),
                |end| {
                    best = (end >= low).then_some(end);
                    break_if(shortest && best.is_some())
                },
            );
        }
        best
    }

    fn lookahead_matches(self, index: usize, from: usize) -> bool {
        let (span, to) = (self.automata.nfa.lookaheads[index], self.subject.text.len());
        let dfa = &mut self.automata.lookaheads[index].borrow_mut();
        self.scan_text::<true>(dfa, ScanRange { span, mode: ScanMode::Anchored, from, to }, |_| {
            break_if(true)
        })
        .is_break()
    }

    /// Breaks if `visit` does.
    #[inline]
    fn scan_text<const FORWARD: bool>(
        self,
        dfa: &mut Dfa,
        run: ScanRange,
        mut visit: impl FnMut(usize) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut offset = run.from;
        let mut transition = self.get_start(dfa, FORWARD, run, offset);
        loop {
            if transition.has_flags(Transition::IDLE)
                && let Some(prefix) = &self.automata.prefix
            {
                let Some(found) = prefix.find(self.subject.text, offset) else { break };
                offset = found.start;
                transition = self.get_start(dfa, FORWARD, run, offset);
            }
            let start_offset = offset;
            let flow =
                self.scan_cached::<FORWARD>(dfa, &mut transition, &mut offset, run.to, &mut visit);
            work(4 + start_offset.abs_diff(offset));
            flow?;

            let symbol = self.subject.read_symbol(FORWARD, offset);
            transition = self.follow_symbol(dfa, transition, symbol, offset);
            if transition.has_flags(Transition::MATCHED) {
                visit(offset)?;
            }
            match symbol {
                Symbol::Char(c) if offset != run.to && !transition.has_flags(Transition::DEAD) => {
                    offset = if FORWARD { offset + c.len_utf8() } else { offset - c.len_utf8() };
                }
                _ => break,
            }
        }
        ControlFlow::Continue(())
    }

    /// The inner loop: follows cached transitions until one is missing or leads to a flagged state.
    #[inline]
    fn scan_cached<const FORWARD: bool>(
        self,
        dfa: &Dfa,
        transition: &mut Transition,
        offset: &mut usize,
        to: usize,
        visit: &mut impl FnMut(usize) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let (bytes, columns) =
            (self.subject.text.as_bytes(), &self.automata.columns.byte_to_column);
        let stop = if FORWARD {
            to.min(*offset + METER_INTERVAL_BYTES)
        } else {
            to.max(offset.saturating_sub(METER_INTERVAL_BYTES))
        };
        let mut row = &dfa.table[transition.row_offset()..];
        while *offset != stop {
            let byte = bytes[if FORWARD { *offset } else { *offset - 1 }];
            let next = row[usize::from(columns[usize::from(byte)])];
            // While a state loops to itself, lookups have no data dependency on each other.
            if next != *transition {
                if next.has_flags(Transition::DEAD | Transition::IDLE | Transition::NEEDS_LOOKAHEAD)
                {
                    break;
                }
                *transition = next;
                row = &dfa.table[next.row_offset()..];
            }
            if next.has_flags(Transition::MATCHED) {
                visit(*offset)?;
            }
            *offset = if FORWARD { *offset + 1 } else { *offset - 1 };
        }
        ControlFlow::Continue(())
    }

    #[inline]
    fn get_start(self, dfa: &mut Dfa, forward: bool, run: ScanRange, offset: usize) -> Transition {
        let behind = match self.subject.read_symbol(!forward, offset) {
            Symbol::End(context) => context,
            Symbol::Char(c) if self.automata.nfa.depends_on_adjacent_chars => Context::from_char(c),
            _ => Context::Other,
        };
        dfa.get_start(&self.automata.columns, run.span, run.mode, behind)
    }

    /// Consumes `symbol`, first evaluating any lookaheads that the transition depends on.
    #[inline]
    fn follow_symbol(
        self,
        dfa: &mut Dfa,
        mut transition: Transition,
        symbol: Symbol,
        offset: usize,
    ) -> Transition {
        let Automata { nfa, columns, .. } = self.automata;
        loop {
            transition = dfa.follow_symbol(nfa, columns, transition, symbol);
            if !transition.has_flags(Transition::NEEDS_LOOKAHEAD) {
                return transition;
            }
            let matches = dfa
                .get_pending_lookahead(columns, transition)
                .is_some_and(|i| self.lookahead_matches(i, offset));
            transition =
                dfa.follow_symbol(nfa, columns, transition, Symbol::LookaheadResult(matches));
        }
    }
}

pub fn break_if(done: bool) -> ControlFlow<()> {
    if done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
