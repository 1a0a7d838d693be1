//! Bracket expressions, such as `[^a-z[:digit:]]`.

use super::cursor::{Cursor, Flavor};
use super::escape::Escape;
use super::names::find_character_by_name;
use crate::Error;
use crate::about::PatternFlag;
use crate::charset::{CharSet, Class};

enum Item<'a> {
    Code(u32),
    /// A `-` that is neither first nor last.
    Dash,
    /// `[=x=]`, which is `x` but can't be the end of a range.
    Equivalent(&'a str),
    Named(&'a str),
    Class(Class),
}

impl<'a> Cursor<'a> {
    /// Parses a bracket expression whose `[` has been consumed.
    pub fn parse_bracket(&mut self, group_count: usize) -> Result<CharSet, Error> {
        let negated = self.consume_prefix("^");
        let mut set = CharSet::default();
        let mut item = match self.peek() {
            Some(first @ (']' | '-')) => self.next_char().map(|_| Item::Code(first.into())),
            _ => self.parse_item(group_count)?,
        };
        let nocase = self.options.nocase;
        while let Some(current) = item {
            item = self.parse_item(group_count)?;
            match current {
                Item::Dash => return Err(Error::Range),
                Item::Class(class) => set.add_class(class),
                Item::Named(name) => {
                    set.add_class(Class::from_name(name, nocase).ok_or(Error::Class)?)
                }
                Item::Equivalent(name) => {
                    let code = self.resolve_collating_element(name)?;
                    set.add_range(code..=code, nocase);
                }
                Item::Code(first) if matches!(item, Some(Item::Dash)) => {
                    let last = self.parse_range_end(first, group_count)?;
                    item = self.parse_item(group_count)?;
                    if last < first {
                        return Err(Error::Range);
                    }
                    set.add_range(first..=last, nocase);
                }
                Item::Code(code) => set.add_range(code..=code, nocase),
            }
        }
        Ok(self.finish_set(set, negated))
    }

    pub fn finish_set(&self, mut set: CharSet, negated: bool) -> CharSet {
        if negated && self.options.line_stop {
            set.add_range(0x0A..=0x0A, false);
        }
        set.finish(negated)
    }

    fn parse_range_end(&mut self, first: u32, group_count: usize) -> Result<u32, Error> {
        let last = match self.parse_item(group_count)? {
            Some(Item::Code(last)) => last,
            Some(Item::Dash) => '-'.into(),
            _ => return Err(Error::Range),
        };
        if last != first {
            self.record_flag(PatternFlag::Unportable);
        }
        Ok(last)
    }

    /// The next item, or `None` at the closing bracket.
    fn parse_item(&mut self, group_count: usize) -> Result<Option<Item<'a>>, Error> {
        Ok(Some(match self.next_char().ok_or(Error::Brackets)? {
            ']' => return Ok(None),
            '-' if self.peek() != Some(']') => Item::Dash,
            '\\' => self.parse_backslash_item(group_count)?,
            '[' if self.rest.is_empty() => return Err(Error::Brackets),
            '[' if self.consume_prefix(".") => {
                let name = self.take_until(".]").ok_or(Error::Brackets)?;
                Item::Code(self.resolve_collating_element(name)?)
            }
            '[' if self.consume_prefix("=") => Item::Equivalent(self.parse_locale_name("=]")?),
            '[' if self.consume_prefix(":") => Item::Named(self.parse_locale_name(":]")?),
            c => Item::Code(c.into()),
        }))
    }

    fn parse_locale_name(&mut self, end: &str) -> Result<&'a str, Error> {
        self.record_flag(PatternFlag::Locale);
        self.take_until(end).ok_or(Error::Brackets)
    }

    fn parse_backslash_item(&mut self, group_count: usize) -> Result<Item<'a>, Error> {
        self.record_flag(PatternFlag::BackslashInBrackets);
        if self.flavor != Flavor::Advanced {
            return Ok(Item::Code('\\'.into()));
        }
        self.record_flag(PatternFlag::NotPosix);
        match self.parse_escape(group_count)? {
            Escape::Code(code) => Ok(Item::Code(code)),
            Escape::Class { class, negated: false } => Ok(Item::Class(class)),
            _ => Err(Error::Escape),
        }
    }

    fn resolve_collating_element(&mut self, name: &str) -> Result<u32, Error> {
        if let Ok(c) = name.parse::<char>() {
            return Ok(c.into());
        }
        self.record_flag(PatternFlag::Locale);
        find_character_by_name(name).map(u32::from).ok_or(Error::CollatingElement)
    }
}
