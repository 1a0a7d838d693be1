//! Tcl's regular expressions: its three syntaxes, its error texts and its rules for which match wins.
//!
//! A Perl-style engine takes the first match that its search order finds. Tcl takes the longest (or,
//! if the pattern prefers it, the shortest) of the matches that start earliest, and then divides that
//! match among the groups by the same rule. So matching has two steps:
//!
//! 1. `search` finds the bounds of the match with a lazily built automaton (`dfa`, `scan`), in time
//!    linear in the text. Literal text is left to `memchr`.
//! 2. `dissect` finds the groups, by running parts of the same automaton over the match. Only
//!    back-references make it backtrack.
//!
//! Compiling only parses (`syntax`) and builds an NFA (`nfa`, `plan`), so a pattern that is used once
//! costs microseconds. All work is reported to [`wayfare_engine::meter`].
//!
//! ```
//! use wayfare_regex::{Options, Regex};
//!
//! let regex = Regex::new("(week|wee)(night|knights)", Options::default())?;
//! let mut groups = Vec::new();
//! assert!(regex.captures_at("weeknights", 0, &mut groups));
//! assert_eq!(groups, [Some(0..10), Some(0..3), Some(3..10)]);
//! # Ok::<(), wayfare_regex::Error>(())
//! ```

mod about;
mod charset;
mod constraint;
mod dfa;
mod dissect;
mod error;
mod literal;
mod nfa;
mod plan;
mod scan;
mod search;
mod syntax;

use std::ops::Range;

pub use about::PatternFlag;
pub use error::Error;

use about::PatternFlags;
use literal::Literal;
use scan::Subject;
use search::Program;

/// The longest pattern, in bytes.
pub const MAX_PATTERN_BYTES: usize = 1 << 20;
/// How deeply parentheses may nest.
pub const MAX_NESTING: usize = 100;
/// The maximum size of the automaton: about one edge per character, after bounds are expanded.
pub const MAX_EDGES: usize = 1 << 18;

/// The bytes that a group matched, if it took part in the match.
pub type Group = Option<Range<usize>>;

/// The switches of `regexp`. A pattern's embedded options override them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// Matching ignores case.
    pub nocase: bool,
    /// White space and `#` comments in the pattern are ignored.
    pub expanded: bool,
    /// `.` and `[^...]` do not match a newline.
    pub line_stop: bool,
    /// `^` and `$` match beside a newline.
    pub line_anchor: bool,
}

/// A compiled pattern. It gets faster with use, as it remembers the states that it has been in.
///
/// The methods that take a `start` treat the text as Tcl's `-start` does: it begins at that byte, so
/// `\A` matches there and no word continues across it, but `^` matches there only after a newline.
/// `start` is a character boundary or lies past the end, where only an empty match is possible.
/// Results are offsets into the whole text.
pub struct Regex {
    matcher: Matcher,
    groups: usize,
    flags: PatternFlags,
}

enum Matcher {
    Literal(Box<Literal>),
    Program(Box<Program>),
}

impl Regex {
    /// Compiles `pattern` with `options`.
    pub fn new(pattern: &str, options: Options) -> Result<Self, Error> {
        let tree = syntax::parse_pattern(pattern, options)?;
        let (groups, flags) = (tree.groups.len(), tree.flags);
        let matcher = match Literal::from_whole_pattern(&tree) {
            Some(literal) => Matcher::Literal(Box::new(literal)),
            None => Matcher::Program(Box::new(Program::new(tree)?)),
        };
        Ok(Self { matcher, groups, flags })
    }

    /// The number of capturing groups.
    pub fn group_count(&self) -> usize {
        self.groups
    }

    /// Returns the flags that `regexp -about` reports, in its order.
    pub fn list_flags(&self) -> Vec<PatternFlag> {
        let mut traits = self.flags;
        if let Matcher::Program(program) = &self.matcher {
            traits.add_automaton_flags(program);
        }
        traits.to_vec()
    }

    /// Returns whether `text` contains a match.
    pub fn is_match(&self, text: &str) -> bool {
        match &self.matcher {
            Matcher::Literal(literal) => literal.find(text, 0).is_some(),
            Matcher::Program(program) => program.is_match(Subject::new(text, 0)),
        }
    }

    /// The first match at or after `start`.
    pub fn find_at(&self, text: &str, start: usize) -> Option<Range<usize>> {
        let subject = Subject::new(text, start);
        let found = match &self.matcher {
            Matcher::Literal(literal) => literal.find(subject.text, 0),
            Matcher::Program(program) => program.find(subject),
        }?;
        Some(start + found.start..start + found.end)
    }

    /// Returns whether there is a match at or after `start`. If so, `groups` holds the whole match
    /// followed by each group.
    pub fn captures_at(&self, text: &str, start: usize, groups: &mut Vec<Group>) -> bool {
        let subject = Subject::new(text, start);
        groups.clear();
        groups.resize(self.groups + 1, None);
        groups[0] = match &self.matcher {
            Matcher::Literal(literal) => literal.find(subject.text, 0),
            Matcher::Program(program) => program.find_captures(subject, groups),
        };
        for range in groups.iter_mut().flatten() {
            *range = start + range.start..start + range.end;
        }
        groups[0].is_some()
    }
}
