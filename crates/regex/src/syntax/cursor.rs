//! A position in a pattern, with the syntax in effect: the caller's options, as modified by the
//! pattern's director (`***=`) and embedded options (`(?i)`).

use wayfare_engine::meter::work;

use crate::about::{PatternFlag, PatternFlags};
use crate::charset::Class;
use crate::{Error, Options};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    Advanced,
    Extended,
    Basic,
    Literal,
}

pub struct Cursor<'a> {
    pub rest: &'a str,
    pub flavor: Flavor,
    pub options: Options,
    pub flags: PatternFlags,
}

impl<'a> Cursor<'a> {
    /// Starts after any director and embedded options.
    pub fn new(pattern: &'a str, options: Options) -> Result<Self, Error> {
        let mut cursor = Self {
            rest: pattern,
            flavor: Flavor::Advanced,
            options,
            flags: PatternFlags::default(),
        };
        cursor.parse_director()?;
        if cursor.flavor == Flavor::Advanced {
            cursor.parse_embedded_options()?;
        }
        Ok(cursor)
    }

    fn parse_director(&mut self) -> Result<(), Error> {
        if self.rest == "***" || !self.consume_prefix("***") {
            return Ok(());
        }
        self.record_flag(PatternFlag::NotPosix);
        self.flavor = match self.next_char() {
            Some('=') => Flavor::Literal,
            Some(':') => Flavor::Advanced,
            Some('?') => return Err(Error::Director),
            _ => return Err(Error::Quantifier),
        };
        Ok(())
    }

    fn parse_embedded_options(&mut self) -> Result<(), Error> {
        let letters = self.rest.strip_prefix("(?");
        let Some(letters) = letters.filter(|rest| rest.starts_with(char::is_alphabetic)) else {
            return Ok(());
        };
        self.rest = letters;
        self.record_flag(PatternFlag::NotPosix);
        loop {
            let letter = self.next_char().ok_or(Error::EmbeddedOption)?;
            match letter {
                ')' => return Ok(()),
                'b' => self.flavor = Flavor::Basic,
                'e' => self.flavor = Flavor::Extended,
                'q' => self.flavor = Flavor::Literal,
                'c' | 'i' => self.options.nocase = letter == 'i',
                't' | 'x' => self.options.expanded = letter == 'x',
                'm' | 'n' | 'p' | 's' | 'w' => {
                    self.options.line_stop = matches!(letter, 'm' | 'n' | 'p');
                    self.options.line_anchor = matches!(letter, 'm' | 'n' | 'w');
                }
                _ => return Err(Error::EmbeddedOption),
            }
        }
    }

    pub fn record_flag(&mut self, flag: PatternFlag) {
        self.flags.insert(flag);
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub fn next_char(&mut self) -> Option<char> {
        work(16);
        let c = self.peek()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    pub fn consume_prefix(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Takes the text up to `end`, and skips `end`.
    pub fn take_until(&mut self, end: &str) -> Option<&'a str> {
        let (text, rest) = self.rest.split_once(end)?;
        work(text.len());
        self.rest = rest;
        Some(text)
    }

    /// Consumes up to `max_digits` digits, stopping before the value would exceed `limit`.
    pub fn take_number(&mut self, radix: u32, max_digits: usize, limit: u32) -> Option<u32> {
        let mut number = None;
        for _ in 0..max_digits {
            let digit = self.peek().and_then(|c| c.to_digit(radix));
            let longer = digit.map(|digit| number.unwrap_or(0) * radix + digit);
            if longer.is_none_or(|longer| longer > limit) {
                break;
            }
            number = longer;
            self.next_char();
        }
        number
    }

    /// Skips what the expanded syntax ignores.
    pub fn skip_space(&mut self) {
        while self.options.expanded && self.flavor != Flavor::Literal {
            match self.peek() {
                Some('#') => self.skip_past("\n"),
                Some(c) if Class::SPACE.contains(c) => drop(self.next_char()),
                _ => break,
            }
            self.record_flag(PatternFlag::NotPosix);
        }
    }

    /// Skips whitespace and comments between two tokens.
    pub fn skip_ignored(&mut self) {
        self.skip_space();
        while self.flavor == Flavor::Advanced && self.consume_prefix("(?#") {
            self.record_flag(PatternFlag::NotPosix);
            self.skip_past(")");
            self.skip_space();
        }
    }

    fn skip_past(&mut self, end: &str) {
        if self.take_until(end).is_none() {
            self.rest = "";
        }
    }
}
