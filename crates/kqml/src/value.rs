//! Values, and how they are printed.

use std::fmt::{self, Display, Formatter, Write};

/// Some peers end a message with this character and others can't read it at all. So it is read as
/// a space, and printed as its visible symbol.
pub(crate) const END_OF_TRANSMISSION: char = '\u{4}';

/// A KQML expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A symbol or a number.
    Word(Word),
    /// A string.
    Text(String),
    /// A quotation mark and the quoted value.
    Quoted(Mark, Box<Value>),
    /// A parenthesized list.
    List(Vec<Value>),
}

/// The character that starts a quotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// An apostrophe.
    Quote,
    /// A backquote.
    Backquote,
    /// A comma, valid only inside a backquote.
    Comma,
}

/// A symbol. It keeps its original spelling, because bars are significant to Lisp peers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    text: String,
    barred: Option<String>,
}

/// Whether `c` ends a word that is not between bars.
pub(crate) fn is_word_delimiter(c: char) -> bool {
    is_space(c) || matches!(c, '(' | ')' | '"' | '\'' | '`' | ',')
}

pub(crate) fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, END_OF_TRANSMISSION | '\u{feff}')
}

impl Word {
    /// Any text can be a word. It is put between bars if it has to be.
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        let plain = !text.is_empty()
            && !text.starts_with('#')
            && !text.contains(|c| is_word_delimiter(c) || c == '|');
        let barred =
            (!plain).then(|| format!("|{}|", text.replace('\\', r"\\").replace('|', r"\|")));
        Self { text, barred }
    }

    pub(crate) fn with_spelling(text: String, spelling: String) -> Self {
        Self { barred: (spelling != text).then_some(spelling), text }
    }

    /// The word without its bars.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Returns whether the word is spelled with bars.
    pub fn is_barred(&self) -> bool {
        self.barred.is_some()
    }
}

impl Value {
    /// Creates a [`Value::Word`].
    pub fn word(text: impl Into<String>) -> Self {
        Self::Word(Word::new(text))
    }

    /// Creates a [`Value::Text`].
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    /// The characters of a word or a string.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Word(word) => Some(word.as_str()),
            Self::Text(text) => Some(text),
            Self::Quoted(..) | Self::List(_) => None,
        }
    }

    /// Returns the items if this is a list.
    pub fn as_list(&self) -> Option<&[Value]> {
        match self {
            Self::List(items) => Some(items),
            _ => None,
        }
    }

    /// Whether this is `word`, in any letter case and without bars.
    pub fn is_word(&self, word: &str) -> bool {
        matches!(self, Self::Word(own) if !own.is_barred() && own.text.eq_ignore_ascii_case(word))
    }

    /// The name in a key such as `:content`.
    pub(crate) fn as_key(&self) -> Option<&str> {
        match self {
            Self::Word(word) => word.text.strip_prefix(':'),
            _ => None,
        }
    }
}

fn write_escaping_eot(text: &str, f: &mut Formatter) -> fmt::Result {
    for (index, chunk) in text.split(END_OF_TRANSMISSION).enumerate() {
        if index > 0 {
            f.write_char('␄')?;
        }
        f.write_str(chunk)?;
    }
    Ok(())
}

impl Display for Word {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_escaping_eot(self.barred.as_ref().unwrap_or(&self.text), f)
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Word(word) => word.fmt(f),
            // Peers disagree about backslashes between quotes, but not in a counted string.
            Self::Text(text) if text.contains('\\') => {
                write!(f, "#{}\"", text.chars().count())?;
                write_escaping_eot(text, f)
            }
            Self::Text(text) => {
                f.write_char('"')?;
                write_escaping_eot(&text.replace('"', "\\\""), f)?;
                f.write_char('"')
            }
            Self::Quoted(Mark::Quote, value) => write!(f, "'{value}"),
            Self::Quoted(Mark::Backquote, value) => write!(f, "`{value}"),
            Self::Quoted(Mark::Comma, value) => write!(f, ",{value}"),
            Self::List(items) => {
                f.write_char('(')?;
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        f.write_char(' ')?;
                    }
                    item.fmt(f)?;
                }
                f.write_char(')')
            }
        }
    }
}
