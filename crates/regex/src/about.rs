//! The flags that `regexp -about` reports. The parser records most of them, and two come from the
//! automaton.

use foldhash::{HashSet, HashSetExt};
use wayfare_engine::meter::work;

use crate::constraint::Context;
use crate::nfa::{Label, Nfa, Span};
use crate::search::Program;

/// A property of a pattern, as reported by `regexp -about`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatternFlag {
    /// The pattern contains a back-reference.
    BackReference,
    /// The pattern contains a lookahead.
    Lookahead,
    /// The pattern contains a `{m,n}` bound.
    Bounds,
    /// A `{` that starts no bound.
    Brace,
    /// A backslash before a letter or digit, in a syntax without escapes.
    BackslashAlnum,
    /// An unmatched `)` taken as an ordinary character.
    LoneParenthesis,
    /// A backslash inside a bracket expression.
    BackslashInBrackets,
    /// Syntax that POSIX does not define.
    NotPosix,
    /// Syntax whose meaning POSIX leaves unspecified.
    Unspecified,
    /// Syntax whose meaning depends on the character set.
    Unportable,
    /// Syntax whose meaning depends on the locale.
    Locale,
    /// The pattern can match the empty string.
    MatchesEmpty,
    /// The pattern can never match.
    Impossible,
    /// The pattern prefers the shortest match.
    PrefersShortest,
}

const NAMES: [(PatternFlag, &str); 14] = [
    (PatternFlag::BackReference, "REG_UBACKREF"),
    (PatternFlag::Lookahead, "REG_ULOOKAHEAD"),
    (PatternFlag::Bounds, "REG_UBOUNDS"),
    (PatternFlag::Brace, "REG_UBRACES"),
    (PatternFlag::BackslashAlnum, "REG_UBSALNUM"),
    (PatternFlag::LoneParenthesis, "REG_UPBOTCH"),
    (PatternFlag::BackslashInBrackets, "REG_UBBS"),
    (PatternFlag::NotPosix, "REG_UNONPOSIX"),
    (PatternFlag::Unspecified, "REG_UUNSPEC"),
    (PatternFlag::Unportable, "REG_UUNPORT"),
    (PatternFlag::Locale, "REG_ULOCALE"),
    (PatternFlag::MatchesEmpty, "REG_UEMPTYMATCH"),
    (PatternFlag::Impossible, "REG_UIMPOSSIBLE"),
    (PatternFlag::PrefersShortest, "REG_USHORTEST"),
];

impl PatternFlag {
    /// Returns Tcl's name for this flag.
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PatternFlags(u16);

impl PatternFlags {
    pub fn insert(&mut self, flag: PatternFlag) {
        self.0 |= 1 << flag as u16;
    }

    pub fn to_vec(self) -> Vec<PatternFlag> {
        NAMES.iter().map(|row| row.0).filter(|&each| self.0 & (1 << each as u16) != 0).collect()
    }

    pub fn add_automaton_flags(&mut self, program: &Program) {
        let (nfa, span) = (&program.automata.nfa, program.root.span);
        if program.root.shortest {
            self.insert(PatternFlag::PrefersShortest);
        }
        if can_match_span(nfa, span, false) {
            self.insert(PatternFlag::MatchesEmpty);
        } else if !can_match_span(nfa, span, true) {
            self.insert(PatternFlag::Impossible);
        }
    }
}

/// Returns whether any text matches `span`. As in Tcl, a lookahead counts as consuming input.
fn can_match_span(nfa: &Nfa, span: Span, may_read: bool) -> bool {
    let successors = |state, before| Context::ALL.map(|after| (state, before, after));
    let mut pending: Vec<_> =
        Context::ALL.iter().flat_map(|&c| successors(span.entry, c)).collect();
    let mut seen = HashSet::new();
    while let Some(configuration @ (state, before, after)) = pending.pop() {
        work(16);
        if state == span.exit {
            return true;
        }
        if !seen.insert(configuration) {
            continue;
        }
        for &(label, to) in nfa.get_graph(true).get_edges(state) {
            match label {
                Label::Empty => pending.push((to, before, after)),
                Label::Constraint(test) if test.is_satisfied(before, after) => {
                    pending.push((to, before, after));
                }
                Label::Lookahead { .. } if may_read => pending.push((to, before, after)),
                _ if may_read && nfa.matches_any_char(label, after) => {
                    pending.extend(successors(to, after))
                }
                _ => {}
            }
        }
    }
    false
}
