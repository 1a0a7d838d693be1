//! An incremental parser from text to values.
//!
//! The parser keeps the current token and a stack of open lists and quotations. So the input may be
//! split anywhere, no input is scanned twice, and there is no recursion.

use std::mem::take;
use std::str::FromStr;

use crate::value::{is_space, is_word_delimiter};
use crate::{Error, ErrorKind, Mark, Position, Value, Word};

/// The size limits of one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The maximum length in bytes.
    pub bytes: usize,
    /// The maximum nesting of lists and quotations. It also bounds every traversal of a parsed
    /// value.
    pub depth: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { bytes: 1 << 20, depth: 64 }
    }
}

#[derive(Debug)]
enum OpenConstruct {
    List(Vec<Value>),
    Quotation(Mark),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Token {
    None,
    Word,
    Barred { escaped: bool },
    Text { escaped: bool },
    Counted { remaining: usize },
}

#[derive(Debug)]
pub(crate) struct Parser {
    limits: Limits,
    pub(crate) position: Position,
    /// Where the outermost value began, and its bytes so far.
    start: Position,
    length: usize,
    open: Vec<(Position, OpenConstruct)>,
    token: Token,
    token_start: Position,
    text: String,
    spelling: String,
}

type Progress = Result<Option<Value>, Error>;

impl Parser {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            limits,
            position: Position::START,
            start: Position::START,
            length: 0,
            open: Vec::new(),
            token: Token::None,
            token_start: Position::START,
            text: String::new(),
            spelling: String::new(),
        }
    }

    /// Consumes `input` up to the end of the next value, and returns that value with its position.
    pub(crate) fn parse_next(
        &mut self,
        input: &mut &str,
    ) -> Result<Option<(Position, Value)>, Error> {
        while let Some(next) = input.chars().next() {
            if self.token == Token::None && self.open.is_empty() {
                (self.start, self.length) = (self.position, 0);
            }
            if let Some(value) = self.parse_step(next, input)? {
                return Ok(Some((self.start, value)));
            }
        }
        Ok(None)
    }

    /// Signals the end of input, which completes a trailing word.
    pub(crate) fn finish(&mut self) -> Result<Option<(Position, Value)>, Error> {
        let unclosed = |what| Err(self.token_start.to_error(ErrorKind::Unclosed(what)));
        let value = match self.token {
            Token::None => None,
            Token::Word => self.end_word(),
            Token::Barred { .. } => return unclosed("word between bars"),
            Token::Text { .. } | Token::Counted { .. } => return unclosed("string"),
        };
        match self.open.last() {
            Some((position, OpenConstruct::List(_))) => {
                Err(position.to_error(ErrorKind::Unclosed("list")))
            }
            Some((position, OpenConstruct::Quotation(_))) => {
                Err(position.to_error(ErrorKind::EmptyQuotation))
            }
            None => Ok(value.map(|value| (self.start, value))),
        }
    }

    fn parse_step(&mut self, next: char, input: &mut &str) -> Progress {
        match self.token {
            Token::None => self.begin_token(next, input),
            Token::Word => self.continue_word(next, input),
            Token::Barred { escaped } => {
                let chunk = self.consume_bytes(input, next.len_utf8())?;
                self.spelling.push_str(chunk);
                self.token = match next {
                    '|' if !escaped => Token::Word,
                    '\\' if !escaped => Token::Barred { escaped: true },
                    _ => {
                        self.text.push(next);
                        Token::Barred { escaped: false }
                    }
                };
                Ok(None)
            }
            Token::Text { escaped } => self.continue_string(next, escaped, input),
            Token::Counted { remaining } => {
                let end = input.char_indices().nth(remaining).map_or(input.len(), |(end, _)| end);
                let chunk = self.consume_bytes(input, end)?;
                self.text.push_str(chunk);
                Ok(self.expect_characters(remaining - chunk.chars().count()))
            }
        }
    }

    fn begin_token(&mut self, next: char, input: &mut &str) -> Progress {
        self.token_start = self.position;
        if !is_word_delimiter(next) {
            self.token = Token::Word;
            return Ok(None);
        }
        self.consume_bytes(input, next.len_utf8())?;
        match next {
            '(' => self.push_construct(OpenConstruct::List(Vec::new())),
            '\'' => self.push_construct(OpenConstruct::Quotation(Mark::Quote)),
            '`' => self.push_construct(OpenConstruct::Quotation(Mark::Backquote)),
            ',' if self.is_backquoted() => {
                self.push_construct(OpenConstruct::Quotation(Mark::Comma))
            }
            ',' => Err(self.token_start.to_error(ErrorKind::StrayComma)),
            ')' => match self.open.pop() {
                Some((_, OpenConstruct::List(items))) => {
                    Ok(self.complete_value(Value::List(items)))
                }
                Some((position, OpenConstruct::Quotation(_))) => {
                    Err(position.to_error(ErrorKind::EmptyQuotation))
                }
                None => Err(self.token_start.to_error(ErrorKind::StrayClose)),
            },
            '"' => {
                self.token = Token::Text { escaped: false };
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    fn continue_word(&mut self, next: char, input: &mut &str) -> Progress {
        if next == '"'
            && let Some(digits) = self.spelling.strip_prefix('#')
            && !digits.is_empty()
            && digits.bytes().all(|byte| byte.is_ascii_digit())
        {
            let count = digits.parse().ok().filter(|count| *count <= self.limits.bytes);
            let count = count.ok_or_else(|| self.build_length_error())?;
            self.consume_bytes(input, 1)?;
            self.text.clear();
            self.spelling.clear();
            return Ok(self.expect_characters(count));
        }
        if is_word_delimiter(next) {
            return Ok(self.end_word());
        }
        if next == '|' {
            self.consume_bytes(input, 1)?;
            self.spelling.push(next);
            self.token = Token::Barred { escaped: false };
        } else {
            let end = input.find(|c| is_word_delimiter(c) || c == '|').unwrap_or(input.len());
            let chunk = self.consume_bytes(input, end)?;
            self.text.push_str(chunk);
            self.spelling.push_str(chunk);
        }
        Ok(None)
    }

    fn continue_string(&mut self, next: char, escaped: bool, input: &mut &str) -> Progress {
        self.token = Token::Text { escaped: !escaped && next == '\\' };
        let end = match next {
            _ if escaped => next.len_utf8(),
            '"' | '\\' => {
                self.consume_bytes(input, 1)?;
                return Ok(if next == '"' { self.end_text() } else { None });
            }
            _ => input.bytes().position(|b| b == b'"' || b == b'\\').unwrap_or(input.len()),
        };
        let chunk = self.consume_bytes(input, end)?;
        self.text.push_str(chunk);
        Ok(None)
    }

    fn expect_characters(&mut self, remaining: usize) -> Option<Value> {
        self.token = Token::Counted { remaining };
        if remaining == 0 { self.end_text() } else { None }
    }

    fn end_text(&mut self) -> Option<Value> {
        let text = take(&mut self.text);
        self.complete_value(Value::Text(text))
    }

    fn end_word(&mut self) -> Option<Value> {
        let word = Word::with_spelling(take(&mut self.text), take(&mut self.spelling));
        self.complete_value(Value::Word(word))
    }

    /// Adds `value` to the innermost open construct. Returns it if none is open.
    fn complete_value(&mut self, mut value: Value) -> Option<Value> {
        self.token = Token::None;
        loop {
            match self.open.last_mut() {
                None => return Some(value),
                Some((_, OpenConstruct::List(items))) => {
                    items.push(value);
                    return None;
                }
                Some((_, OpenConstruct::Quotation(mark))) => {
                    value = Value::Quoted(*mark, Box::new(value))
                }
            }
            self.open.pop();
        }
    }

    fn push_construct(&mut self, open: OpenConstruct) -> Progress {
        if self.open.len() >= self.limits.depth {
            return Err(self.token_start.to_error(ErrorKind::TooDeep(self.limits.depth)));
        }
        self.open.push((self.token_start, open));
        Ok(None)
    }

    fn is_backquoted(&self) -> bool {
        self.open.iter().any(|(_, open)| matches!(open, OpenConstruct::Quotation(Mark::Backquote)))
    }

    fn consume_bytes<'a>(&mut self, input: &mut &'a str, bytes: usize) -> Result<&'a str, Error> {
        self.length = self.length.saturating_add(bytes);
        if self.length > self.limits.bytes {
            return Err(self.build_length_error());
        }
        let (chunk, rest) = input.split_at(bytes);
        *input = rest;
        self.position.advance_over(chunk);
        Ok(chunk)
    }

    fn build_length_error(&self) -> Error {
        self.start.to_error(ErrorKind::TooLong(self.limits.bytes))
    }
}

pub(crate) fn parse_single_value(text: &str, limits: Limits) -> Result<(Position, Value), Error> {
    let mut input = text.trim_start_matches('\u{feff}');
    let mut parser = Parser::new(limits);
    let found = match parser.parse_next(&mut input)? {
        Some(found) => found,
        None => parser.finish()?.ok_or(parser.position.to_error(ErrorKind::Empty))?,
    };
    let Some(extra) = input.find(|c| !is_space(c)) else { return Ok(found) };
    parser.position.advance_over(&input[..extra]);
    let stray = input[extra..].starts_with(')');
    Err(parser.position.to_error(if stray { ErrorKind::StrayClose } else { ErrorKind::Trailing }))
}

impl FromStr for Value {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse_single_value(text, Limits::default()).map(|(_, value)| value)
    }
}
