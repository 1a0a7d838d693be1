//! KQML parse errors and their positions.

/// A position in the input. Both numbers start at 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The line number.
    pub line: usize,
    /// The column number.
    pub column: usize,
}

impl Position {
    pub(crate) const START: Self = Self { line: 1, column: 1 };

    pub(crate) fn advance_over(&mut self, text: &str) {
        match text.rsplit_once('\n') {
            Some((before, last)) => {
                self.line += before.matches('\n').count() + 1;
                self.column = last.chars().count() + 1;
            }
            None => self.column += text.chars().count(),
        }
    }

    pub(crate) fn to_error(self, kind: ErrorKind) -> Error {
        Error { position: self, kind }
    }
}

/// A parse error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {}, column {}: {kind}", position.line, position.column)]
pub struct Error {
    /// The position of the error.
    pub position: Position,
    /// The cause of the error.
    pub kind: ErrorKind,
}

/// The cause of a parse error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ErrorKind {
    /// The message exceeds this size limit in bytes.
    #[error("the message is longer than {0} bytes: send it in parts")]
    TooLong(usize),
    /// The message exceeds this nesting limit.
    #[error("the message nests more than {0} deep: flatten it")]
    TooDeep(usize),
    /// The input is not valid UTF-8.
    #[error("this is not UTF-8: send text as UTF-8")]
    NotUtf8,
    /// The input ends inside the named construct.
    #[error("this {0} is never closed")]
    Unclosed(&'static str),
    /// A `)` has no matching `(`.
    #[error("this \")\" closes nothing")]
    StrayClose,
    /// A quotation mark is not followed by a value.
    #[error("a value must follow this quotation mark")]
    EmptyQuotation,
    /// A comma is outside any backquote.
    #[error("a comma belongs inside a backquote: put other text with commas in a string")]
    StrayComma,
    /// The input contains no value.
    #[error("there is nothing here: write a message such as (tell :content hello)")]
    Empty,
    /// A second value follows the first.
    #[error("only one value may be given, and a second starts here")]
    Trailing,
    /// The value is not a list that starts with a verb.
    #[error("a message is a list that starts with a verb, such as (tell :content hello)")]
    NoVerb,
    /// The item at this 1-based index is not a key.
    #[error("item {0} of this message should be a key, such as :content")]
    NotAKey(usize),
    /// This key has no value.
    #[error("the key :{0} of this message has no value")]
    NoValue(String),
    /// This key occurs twice.
    #[error("this message has the key :{0} twice: give it once")]
    RepeatedKey(String),
}
