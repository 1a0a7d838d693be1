//! `lsearch`.

use std::cmp::Ordering;

use wayfare_engine::meter;

use super::comparison::{self, Kind, extract_key};
use crate::commands::matching::{Matcher, Mode};
use crate::exception::{Exception, Result, bail};
use crate::value::{Index, Value};

#[rustfmt::skip]
const OPTIONS: &[&str] = &[
    "-all", "-ascii", "-bisect", "-decreasing", "-dictionary", "-exact", "-glob", "-increasing",
    "-index", "-inline", "-integer", "-nocase", "-not", "-real", "-regexp", "-sorted", "-start",
    "-subindices",
];

#[derive(Default)]
struct Options<'a> {
    mode: Mode,
    kind: Kind,
    path: Vec<Index>,
    start: Option<&'a Value>,
    all: bool,
    bisect: bool,
    decreasing: bool,
    inline: bool,
    negated: bool,
    nocase: bool,
    sorted: bool,
    subindices: bool,
}

/// The search target.
enum Target<'a> {
    Matching(Matcher<'a>),
    Text(&'a str, fn(&str, &str) -> Ordering),
    Integer(i64),
    Real(f64),
}

pub(super) fn run_lsearch(args: &[Value]) -> Result<Value> {
    let [words @ .., list, pattern] = args else { unreachable!("the arity was checked") };
    let options = Options::parse(words)?;
    let matcher = Matcher::new(pattern, options.mode, options.nocase)?;
    let items = list.as_list()?;
    let start = options.start.map(Value::as_index).transpose()?;
    let start = start.map_or(0, |start| start.resolve(items.len()).max(0) as usize);
    if options.start.is_some() && start >= items.len() {
        return Ok(if options.all || options.inline { Value::EMPTY } else { (-1).into() });
    }
    let (text, is_bisection) = (pattern.text(), options.sorted && !options.all && !options.negated);
    let target = match options.kind {
        _ if options.mode != Mode::Exact => Target::Matching(matcher),
        Kind::Integer => Target::Integer(pattern.as_int()?),
        Kind::Real => Target::Real(pattern.as_double()?),
        Kind::Ascii if !is_bisection => Target::Matching(matcher),
        kind => Target::Text(&text, kind.get_text_comparator(options.nocase)),
    };
    if is_bisection {
        return options.build_single_result(items, options.bisect_items(items, start, &target)?);
    }
    let mut found = Vec::new();
    for (position, item) in items.iter().enumerate().skip(start) {
        if target.compare(extract_key(item, &options.path)?)?.is_eq() == options.negated {
            continue;
        }
        if !options.all {
            return options.build_single_result(items, Some(position));
        }
        found.push(match options.inline {
            true if options.subindices => extract_key(item, &options.path)?.clone(),
            true => item.clone(),
            false => options.build_index_path(item, position)?,
        });
    }
    if options.all { Ok(found.into()) } else { options.build_single_result(items, None) }
}

impl Target<'_> {
    /// Compares the target with `key`. For a pattern only equality is meaningful.
    #[inline]
    fn compare(&self, key: &Value) -> Result<Ordering> {
        Ok(match self {
            Self::Matching(matcher) => matcher.matches(key).cmp(&true),
            Self::Text(text, order) => {
                let key = key.text();
                meter::work((text.len() + key.len()) / 8);
                order(text, &key)
            }
            Self::Integer(integer) => integer.cmp(&key.as_int()?),
            Self::Real(real) => comparison::compare_reals(*real, key.as_double()?),
        })
    }
}

impl<'a> Options<'a> {
    fn parse(words: &'a [Value]) -> Result<Self> {
        let mut options = Self { mode: Mode::Glob, ..Self::default() };
        let mut words = words.iter();
        while let Some(word) = words.next() {
            match word.match_keyword("option", OPTIONS)? {
                "-all" => options.all = true,
                "-decreasing" => options.decreasing = true,
                "-increasing" => options.decreasing = false,
                "-index" => options.path = comparison::parse_path(words.next())?,
                "-inline" => options.inline = true,
                "-nocase" => options.nocase = true,
                "-not" => options.negated = true,
                "-start" if words.len() == 0 => {
                    bail!(["TCL", "ARGUMENT", "MISSING"], "missing starting index")
                }
                "-start" => options.start = words.next(),
                "-subindices" => options.subindices = true,
                option @ ("-bisect" | "-sorted") => {
                    (options.mode, options.sorted) = (Mode::Exact, true);
                    options.bisect |= option == "-bisect";
                }
                option => match Kind::from_option(option) {
                    Some(kind) => options.kind = kind,
                    None => (options.mode, options.sorted) = (Mode::from_option(option), false),
                },
            }
        }
        let conflict = if options.subindices && options.path.is_empty() {
            "-subindices cannot be used without -index option"
        } else if options.bisect && (options.all || options.negated) {
            "-bisect is not compatible with -all or -not"
        } else {
            return Ok(options);
        };
        Err(Exception::error(conflict).with_code(["TCL", "OPERATION", "LSEARCH", "BAD_OPTION_MIX"]))
    }

    /// Returns the index of the first element equal to `target` or, with `-bisect`, of the last
    /// that does not sort after it.
    fn bisect_items(
        &self,
        items: &[Value],
        start: usize,
        target: &Target,
    ) -> Result<Option<usize>> {
        let (mut low, mut high, mut found) = (start, items.len(), None);
        while low < high {
            let middle = (low + high - 1) / 2;
            let is_later = match target.compare(extract_key(&items[middle], &self.path)?)? {
                Ordering::Equal => {
                    found = Some(middle);
                    self.bisect
                }
                order => order.is_gt() != self.decreasing,
            };
            (low, high) = if is_later { (middle + 1, high) } else { (low, middle) };
        }
        Ok(found.or(low.checked_sub(1).filter(|_| self.bisect)))
    }

    fn build_single_result(&self, items: &[Value], found: Option<usize>) -> Result<Value> {
        match found {
            Some(position) if self.inline => Ok(items[position].clone()),
            Some(position) => self.build_index_path(&items[position], position),
            None if self.inline => Ok(Value::EMPTY),
            None if self.subindices => {
                let path = self.path.iter().map(|index| index.resolve(items.len() + 1));
                Ok(Value::list([-1].into_iter().chain(path)))
            }
            None => Ok((-1).into()),
        }
    }

    /// Returns `position`, followed with `-subindices` by the index path to the key of `item`.
    fn build_index_path(&self, item: &Value, position: usize) -> Result<Value> {
        if !self.subindices {
            return Ok(position.into());
        }
        let (mut index_path, mut list) = (vec![Value::from(position)], item);
        for &index in &self.path {
            index_path.push(index.resolve(list.as_list()?.len()).into());
            list = extract_key(list, &[index])?;
        }
        Ok(index_path.into())
    }
}
