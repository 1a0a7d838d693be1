//! Constraints such as `^` and `\y`, which test the characters on both sides of a position.

use crate::charset::Class;

/// The classification of one side of a position, for evaluating constraints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Context {
    /// The text ends here, and so does a line.
    TextBoundary,
    /// The text begins here, in the middle of a line.
    MidLineStart,
    Newline,
    Word,
    Other,
}

impl Context {
    pub const ALL: [Self; 5] =
        [Self::TextBoundary, Self::MidLineStart, Self::Newline, Self::Word, Self::Other];

    pub fn from_char(c: char) -> Self {
        match c {
            '\n' => Self::Newline,
            _ if Class::WORD.contains(c) => Self::Word,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constraint {
    /// `\A`
    TextStart,
    /// `^`
    FirstLineStart,
    /// `^`, when newlines count
    LineStart,
    /// `\Z` or `$`
    TextEnd,
    /// `$`, when newlines count
    LineEnd,
    WordStart,
    WordEnd,
    WordEdge,
    NotWordEdge,
}

impl Constraint {
    pub fn is_satisfied(self, before: Context, after: Context) -> bool {
        let words = (before == Context::Word, after == Context::Word);
        match self {
            Self::TextStart => matches!(before, Context::TextBoundary | Context::MidLineStart),
            Self::FirstLineStart => before == Context::TextBoundary,
            Self::LineStart => matches!(before, Context::TextBoundary | Context::Newline),
            Self::TextEnd => after == Context::TextBoundary,
            Self::LineEnd => matches!(after, Context::TextBoundary | Context::Newline),
            Self::WordStart => words == (false, true),
            Self::WordEnd => words == (true, false),
            Self::WordEdge => words.0 != words.1,
            Self::NotWordEdge => words.0 == words.1,
        }
    }

    /// Returns whether the constraint depends on the adjacent characters, not only on the text
    /// boundaries.
    pub fn depends_on_adjacent_chars(self) -> bool {
        !matches!(self, Self::TextStart | Self::FirstLineStart | Self::TextEnd)
    }
}
