//! What follows a backslash in an advanced regular expression.

use super::cursor::Cursor;
use crate::Error;
use crate::about::PatternFlag;
use crate::charset::Class;
use crate::constraint::Constraint;

pub enum Escape {
    /// A code point, which may be a surrogate.
    Code(u32),
    Class {
        class: Class,
        negated: bool,
    },
    Constraint(Constraint),
    BackReference(usize),
}

impl Cursor<'_> {
    /// Parses an escape whose backslash has been consumed. `group_count` is the number of groups
    /// opened so far.
    pub fn parse_escape(&mut self, group_count: usize) -> Result<Escape, Error> {
        let from_letter = self.rest;
        let letter = self.next_char().ok_or(Error::Escape)?;
        if !Class::ALNUM.contains(letter) {
            return Ok(Escape::Code(letter.into()));
        }
        self.record_flag(PatternFlag::NotPosix);
        if matches!(letter, 'c' | 'e' | 'x') {
            self.record_flag(PatternFlag::Unportable);
        }
        if "aedDsSwWmMyY".contains(letter) {
            self.record_flag(PatternFlag::Locale);
        }
        let class = |class| Escape::Class { class, negated: letter.is_ascii_uppercase() };
        Ok(match letter {
            'd' | 'D' => class(Class::DIGIT),
            's' | 'S' => class(Class::SPACE),
            'w' | 'W' => class(Class::WORD),
            'A' => Escape::Constraint(Constraint::TextStart),
            'Z' => Escape::Constraint(Constraint::TextEnd),
            'm' => Escape::Constraint(Constraint::WordStart),
            'M' => Escape::Constraint(Constraint::WordEnd),
            'y' => Escape::Constraint(Constraint::WordEdge),
            'Y' => Escape::Constraint(Constraint::NotWordEdge),
            '0'..='9' => {
                self.rest = from_letter;
                self.parse_numeric_escape(group_count)?
            }
            _ => Escape::Code(self.parse_character_entry(letter).ok_or(Error::Escape)?),
        })
    }

    fn parse_character_entry(&mut self, letter: char) -> Option<u32> {
        match letter {
            'a' => Some(0x07),
            'b' => Some(0x08),
            'B' => Some('\\'.into()),
            'c' => self.next_char().map(|c| u32::from(c) & 0x1F),
            'e' => Some(0x1B),
            'f' => Some(0x0C),
            'n' => Some(0x0A),
            'r' => Some(0x0D),
            't' => Some(0x09),
            'v' => Some(0x0B),
            'x' => self.take_number(16, 2, 0xFF),
            'u' => self.take_number(16, 4, 0xFFFF).map(|unit| self.join_surrogates(unit)),
            'U' => self.take_number(16, 8, char::MAX.into()),
            _ => None,
        }
    }

    /// Scripts written for tclsh spell a character past U+FFFF as two `\u` escapes.
    fn join_surrogates(&mut self, high: u32) -> u32 {
        let before = self.rest;
        if (0xD800..0xDC00).contains(&high)
            && self.consume_prefix("\\u")
            && let Some(low @ 0xDC00..0xE000) = self.take_number(16, 4, 0xFFFF)
        {
            return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
        }
        self.rest = before;
        high
    }

    /// One digit is a back-reference; several are one if there are that many groups, or else octal.
    fn parse_numeric_escape(&mut self, group_count: usize) -> Result<Escape, Error> {
        let digits = &self.rest[..self.rest.bytes().take_while(u8::is_ascii_digit).count()];
        let number =
            digits.parse().ok().filter(|&number| digits.len() == 1 || number <= group_count);
        if let Some(number) = number.filter(|_| !digits.starts_with('0')) {
            self.consume_prefix(digits);
            return Ok(Escape::BackReference(number));
        }
        self.record_flag(PatternFlag::Unportable);
        self.take_number(8, 3, 0xFF).map(Escape::Code).ok_or(Error::Escape)
    }
}
