//! Splits a pattern into tokens. The flavors differ only here and share one grammar.

use super::cursor::{Cursor, Flavor};
use super::escape::Escape;
use super::{Bound, Preference};
use crate::Error;
use crate::about::PatternFlag;
use crate::charset::{CharSet, Class};
use crate::constraint::Constraint;

/// The largest number in a bound.
const MAX_COUNT: usize = 255;

pub enum Token {
    End,
    Code(u32),
    Set(CharSet),
    /// A `[`. The parser reads the bracket expression when it reaches this token.
    Bracket,
    Constraint(Constraint),
    BackReference(usize),
    Open(Parenthesis),
    Close,
    Bar,
    Quantifier(Bound, Preference),
    /// The opening brace of a bound.
    Brace,
}

#[derive(Clone, Copy)]
pub enum Parenthesis {
    Capturing,
    Plain,
    Lookahead { is_positive: bool },
}

/// What came before a token. In a basic expression this decides whether `^` and `*` are special.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PreviousToken {
    Opening,
    Caret,
    Other,
}

impl Cursor<'_> {
    pub fn read_token(
        &mut self,
        previous: PreviousToken,
        group_count: usize,
    ) -> Result<Token, Error> {
        self.skip_ignored();
        let Some(c) = self.next_char() else { return Ok(Token::End) };
        Ok(match c {
            _ if self.flavor == Flavor::Literal => Token::Code(c.into()),
            '.' => Token::Set(self.finish_set(CharSet::default(), true)),
            '[' if self.consume_prefix("[:<:]]") => {
                self.create_word_constraint(Constraint::WordStart)
            }
            '[' if self.consume_prefix("[:>:]]") => {
                self.create_word_constraint(Constraint::WordEnd)
            }
            '[' => Token::Bracket,
            _ if self.flavor == Flavor::Basic => self.read_basic_token(c, previous)?,
            _ => self.read_extended_token(c, group_count)?,
        })
    }

    fn create_word_constraint(&mut self, constraint: Constraint) -> Token {
        self.record_flag(PatternFlag::NotPosix);
        self.record_flag(PatternFlag::Locale);
        Token::Constraint(constraint)
    }

    fn create_caret_token(&self) -> Token {
        let lines = self.options.line_anchor;
        Token::Constraint(if lines { Constraint::LineStart } else { Constraint::FirstLineStart })
    }

    fn create_dollar_token(&self) -> Token {
        let lines = self.options.line_anchor;
        Token::Constraint(if lines { Constraint::LineEnd } else { Constraint::TextEnd })
    }

    fn read_extended_token(&mut self, c: char, group_count: usize) -> Result<Token, Error> {
        Ok(match c {
            '|' => Token::Bar,
            '*' => Token::Quantifier(Bound { min: 0, max: None }, self.parse_preference()),
            '+' => Token::Quantifier(Bound { min: 1, max: None }, self.parse_preference()),
            '?' => Token::Quantifier(Bound { min: 0, max: Some(1) }, self.parse_preference()),
            '{' => self.read_brace_token(),
            '(' => Token::Open(self.parse_parenthesis()?),
            ')' => Token::Close,
            '^' => self.create_caret_token(),
            '$' => self.create_dollar_token(),
            '\\' if self.flavor == Flavor::Advanced => match self.parse_escape(group_count)? {
                Escape::Code(code) => Token::Code(code),
                Escape::Constraint(constraint) => Token::Constraint(constraint),
                Escape::BackReference(number) => Token::BackReference(number),
                Escape::Class { class, negated } => {
                    let mut set = CharSet::default();
                    set.add_class(class);
                    Token::Set(self.finish_set(set, negated))
                }
            },
            '\\' => {
                let quoted = self.next_char().ok_or(Error::Escape)?;
                self.create_quoted_token(quoted)
            }
            _ => Token::Code(c.into()),
        })
    }

    fn read_basic_token(&mut self, c: char, previous: PreviousToken) -> Result<Token, Error> {
        Ok(match c {
            '*' if previous == PreviousToken::Other => {
                Token::Quantifier(Bound { min: 0, max: None }, Preference::Longest)
            }
            '^' if previous == PreviousToken::Opening => self.create_caret_token(),
            '$' => {
                self.skip_space();
                if self.rest.starts_with("\\)") {
                    self.record_flag(PatternFlag::Unspecified);
                } else if !self.rest.is_empty() {
                    return Ok(Token::Code(c.into()));
                }
                self.create_dollar_token()
            }
            '\\' => match self.next_char().ok_or(Error::Escape)? {
                '{' => Token::Brace,
                '(' => Token::Open(Parenthesis::Capturing),
                ')' => Token::Close,
                '<' => self.create_word_constraint(Constraint::WordStart),
                '>' => self.create_word_constraint(Constraint::WordEnd),
                digit @ '1'..='9' => Token::BackReference(digit as usize - '0' as usize),
                quoted => self.create_quoted_token(quoted),
            },
            _ => Token::Code(c.into()),
        })
    }

    fn create_quoted_token(&mut self, c: char) -> Token {
        if Class::ALNUM.contains(c) {
            self.record_flag(PatternFlag::BackslashAlnum);
            self.record_flag(PatternFlag::Unspecified);
        }
        Token::Code(c.into())
    }

    fn parse_parenthesis(&mut self) -> Result<Parenthesis, Error> {
        if self.flavor != Flavor::Advanced || !self.consume_prefix("?") {
            return Ok(Parenthesis::Capturing);
        }
        self.record_flag(PatternFlag::NotPosix);
        match self.next_char() {
            Some(':') => Ok(Parenthesis::Plain),
            Some(sign @ ('=' | '!')) => Ok(Parenthesis::Lookahead { is_positive: sign == '=' }),
            _ => Err(Error::Quantifier),
        }
    }

    fn parse_preference(&mut self) -> Preference {
        if self.flavor == Flavor::Advanced && self.consume_prefix("?") {
            self.record_flag(PatternFlag::NotPosix);
            Preference::Shortest
        } else {
            Preference::Longest
        }
    }

    fn read_brace_token(&mut self) -> Token {
        self.skip_space();
        if self.peek().is_some_and(|c| Class::DIGIT.contains(c)) {
            return Token::Brace;
        }
        self.record_flag(PatternFlag::Brace);
        self.record_flag(PatternFlag::Unspecified);
        Token::Code('{'.into())
    }

    /// Parses a bound whose opening brace has been consumed. `{m}` has no preference of its own.
    pub fn parse_bound(&mut self) -> Result<(Bound, Option<Preference>), Error> {
        self.record_flag(PatternFlag::Bounds);
        let min = self.parse_count()?.unwrap_or(0);
        let has_comma = self.consume_prefix(",");
        let max = if has_comma { self.parse_count()? } else { Some(min) };
        let closed = self.consume_prefix(if self.flavor == Flavor::Basic { "\\}" } else { "}" });
        if !closed || max.is_some_and(|max| max < min) {
            return Err(Error::Bound);
        }
        let preference = self.parse_preference();
        Ok((Bound { min, max }, has_comma.then_some(preference)))
    }

    fn parse_count(&mut self) -> Result<Option<usize>, Error> {
        let mut count = None;
        loop {
            self.skip_space();
            let next = self.peek().ok_or(Error::Braces)?;
            if count.is_some_and(|count| count > MAX_COUNT) {
                return Err(Error::Bound);
            }
            let Some(digit) = next.to_digit(10) else { return Ok(count) };
            self.next_char();
            count = Some(count.unwrap_or(0) * 10 + digit as usize);
        }
    }
}
