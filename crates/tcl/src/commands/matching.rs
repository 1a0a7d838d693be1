//! The `-exact`, `-glob` and `-regexp` modes of `lsearch`, `switch` and `array names`.

use std::cmp::Ordering;
use std::rc::Rc;

use wayfare_engine::meter;

use super::regexp::{self, Pattern};
use crate::exception::Result;
use crate::pattern::{glob_matches, is_literal};
use crate::unicode::to_lower;
use crate::value::{Text, Value};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Mode {
    #[default]
    Exact,
    Glob,
    Regexp,
}

impl Mode {
    pub fn from_option(option: &str) -> Self {
        match option {
            "-glob" => Self::Glob,
            "-regexp" => Self::Regexp,
            _ => Self::Exact,
        }
    }
}

/// A pattern prepared for matching against many values.
pub(super) enum Matcher<'a> {
    Exact(&'a Value),
    Caseless(Text<'a>),
    Glob { pattern: Text<'a>, nocase: bool },
    Regexp(Rc<Pattern>),
}

impl<'a> Matcher<'a> {
    #[inline]
    pub fn new(pattern: &'a Value, mode: Mode, nocase: bool) -> Result<Self> {
        Ok(match mode {
            Mode::Exact if nocase => Self::Caseless(pattern.text()),
            Mode::Exact => Self::Exact(pattern),
            Mode::Glob if nocase => Self::Glob { pattern: pattern.text(), nocase },
            Mode::Glob => Self::from_glob(pattern),
            Mode::Regexp => Self::Regexp(regexp::compile_pattern(pattern, nocase)?),
        })
    }

    /// A glob pattern without special characters is [`Matcher::Exact`].
    pub fn from_glob(pattern: &'a Value) -> Self {
        let text = pattern.text();
        meter::work(text.len() / 8);
        if is_literal(&text) {
            Self::Exact(pattern)
        } else {
            Self::Glob { pattern: text, nocase: false }
        }
    }

    #[inline]
    pub fn matches(&self, value: &Value) -> bool {
        match self {
            Self::Exact(pattern) => *pattern == value,
            Self::Caseless(pattern) => {
                meter::work(pattern.len() / 8);
                compare_nocase(pattern, &value.text()).is_eq()
            }
            Self::Glob { pattern, nocase } => glob_matches(pattern, &value.text(), *nocase),
            Self::Regexp(pattern) => pattern.is_match(&value.text()),
        }
    }
}

pub(super) fn compare_nocase(left: &str, right: &str) -> Ordering {
    left.chars().map(to_lower).cmp(right.chars().map(to_lower))
}
