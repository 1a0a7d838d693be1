//! Pattern compilation errors, with Tcl's messages.

/// The reason why a pattern does not compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The pattern starts with the `***?` director.
    #[error("invalid regexp (reg version 0.8)")]
    Director,
    /// An unknown name in `[.name.]` or `[=name=]`.
    #[error("invalid collating element")]
    CollatingElement,
    /// An unknown name in `[:name:]`.
    #[error("invalid character class")]
    Class,
    /// An invalid or incomplete backslash escape.
    #[error("invalid escape \\ sequence")]
    Escape,
    /// A back-reference to a group that is not available.
    #[error("invalid backreference number")]
    BackReference,
    /// An unterminated bracket expression.
    #[error("brackets [] not balanced")]
    Brackets,
    /// An unmatched parenthesis.
    #[error("parentheses () not balanced")]
    Parentheses,
    /// An unterminated bound.
    #[error("braces {{}} not balanced")]
    Braces,
    /// A malformed or out-of-range bound.
    #[error("invalid repetition count(s)")]
    Bound,
    /// A malformed or reversed character range.
    #[error("invalid character range")]
    Range,
    /// A quantifier without a valid operand.
    #[error("quantifier operand invalid")]
    Quantifier,
    /// An unknown or unterminated `(?x)` option.
    #[error("invalid embedded option")]
    EmbeddedOption,
    /// Past [`crate::MAX_PATTERN_BYTES`], [`crate::MAX_NESTING`] or [`crate::MAX_EDGES`].
    #[error("regular expression is too complex")]
    TooComplex,
}

impl Error {
    /// The second word of Tcl's `errorCode`.
    pub fn code(self) -> &'static str {
        match self {
            Self::Director => "REG_BADPAT",
            Self::CollatingElement => "REG_ECOLLATE",
            Self::Class => "REG_ECTYPE",
            Self::Escape => "REG_EESCAPE",
            Self::BackReference => "REG_ESUBREG",
            Self::Brackets => "REG_EBRACK",
            Self::Parentheses => "REG_EPAREN",
            Self::Braces => "REG_EBRACE",
            Self::Bound => "REG_BADBR",
            Self::Range => "REG_ERANGE",
            Self::Quantifier => "REG_BADRPT",
            Self::EmbeddedOption => "REG_BADOPT",
            Self::TooComplex => "REG_ETOOBIG",
        }
    }
}
