//! Compiled patterns. Each is cached in its source value. The interpreter also caches the most
//! recent ones, for scripts that repeatedly build the same pattern.

use std::ops::{Deref, Range};
use std::rc::Rc;

use wayfare_engine::meter;
use wayfare_regex::{Group, Options, Regex};

use crate::exception::{Exception, Result};
use crate::value::Value;

const CACHE_CAPACITY: usize = 30;

pub(crate) struct Pattern {
    regex: Regex,
    source: Box<str>,
    options: Options,
}

/// Compiles `source` for `lsearch -regexp`, `switch -regexp` and similar commands.
pub(crate) fn compile_pattern(source: &Value, nocase: bool) -> Result<Rc<Pattern>> {
    PatternCache::default().compile(source, Options { nocase, ..Options::default() })
}

/// An LRU cache, most recently used first.
#[derive(Default)]
pub(crate) struct PatternCache(Vec<Rc<Pattern>>);

impl PatternCache {
    pub fn compile(&mut self, source: &Value, options: Options) -> Result<Rc<Pattern>> {
        source.get_or_cache(
            |cached: &Pattern| cached.options == options,
            || self.get_or_compile(&source.text(), options),
        )
    }

    pub fn get_or_compile(&mut self, source: &str, options: Options) -> Result<Rc<Pattern>> {
        meter::work(source.len());
        match self
            .0
            .iter()
            .position(|cached| cached.options == options && *cached.source == *source)
        {
            Some(index) => self.0[..=index].rotate_right(1),
            None => {
                let regex = Regex::new(source, options).map_err(|error| {
                    Exception::error(format!(
                        "couldn't compile regular expression pattern: {error}"
                    ))
                    .with_code(["REGEXP", error.code(), &error.to_string()])
                })?;
                self.0.truncate(CACHE_CAPACITY - 1);
                self.0.insert(0, Rc::new(Pattern { regex, source: source.into(), options }));
            }
        }
        Ok(self.0[0].clone())
    }
}

impl Pattern {
    /// Returns the next match at or after `start`. Fills at least `group_count` entries of
    /// `groups`, starting with the whole match.
    pub fn find_next_match(
        &self,
        text: &str,
        start: usize,
        group_count: usize,
        groups: &mut Vec<Group>,
    ) -> Option<Range<usize>> {
        if group_count > 1 {
            self.captures_at(text, start, groups);
        } else {
            groups.clear();
            groups.push(self.find_at(text, start));
        }
        groups[0].clone()
    }
}

impl Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.regex
    }
}
