//! `lsort`.
//!
//! Each element's key is computed once and sorted together with its index. The result is built from
//! the indices.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::CallbackSort;
use super::comparison::{self, Kind, build_missing_value_error};
use crate::exception::{Result, bail};
use crate::interp::Interp;
use crate::value::{Index, Value};
use crate::vm::Action;

#[rustfmt::skip]
const OPTIONS: &[&str] = &[
    "-ascii", "-command", "-decreasing", "-dictionary", "-increasing", "-index", "-indices",
    "-integer", "-nocase", "-real", "-stride", "-unique",
];

/// The options that are independent of the comparison type.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct SortSettings {
    pub decreasing: bool,
    /// Of equal elements only the last is kept.
    pub unique: bool,
    /// Whether the result contains indices instead of elements.
    indices: bool,
    /// The number of elements in a group.
    stride: usize,
}

#[derive(Default)]
struct Options<'a> {
    arrangement: SortSettings,
    kind: Kind,
    command: Option<&'a Value>,
    nocase: bool,
    path: Vec<Index>,
}

pub(super) fn run_lsort(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let [words @ .., list] = args else { unreachable!("the arity was checked") };
    let options = Options::parse(words)?;
    let items = list.as_list()?;
    let command = options.command.map(Value::as_list).transpose()?;
    if items.is_empty() {
        return Ok(Action::EMPTY);
    }
    let (keys, arrangement) = (options.extract_keys(items)?, options.arrangement);
    if let Some(command) = command {
        let keys = keys.map(|key| key.cloned()).collect::<Result<_>>()?;
        return CallbackSort::start(interp, list, keys, command, arrangement);
    }
    let order = match options.kind {
        Kind::Integer => arrangement.sort_keys(keys.map(|key| key?.as_int()), |a, b| a.cmp(&b))?,
        Kind::Real => {
            arrangement.sort_keys(keys.map(|key| key?.as_double()), comparison::compare_reals)?
        }
        kind => {
            let order = kind.get_text_comparator(options.nocase);
            let abbreviated = keys
                .map(|key| key.map(|key| (kind.abbreviate_key(options.nocase, &key.text()), key)));
            arrangement.sort_keys(abbreviated, |left, right| {
                left.0.cmp(&right.0).then_with(|| {
                    let (left, right) = (left.1.text(), right.1.text());
                    meter::work((left.len() + right.len()) / 8);
                    order(&left, &right)
                })
            })?
        }
    };
    Ok(Action::Done(arrangement.build_result(items, &order)))
}

impl<'a> Options<'a> {
    fn parse(words: &'a [Value]) -> Result<Self> {
        let mut options = Self::default();
        options.arrangement.stride = 1;
        let mut words = words.iter();
        while let Some(word) = words.next() {
            match word.match_keyword("option", OPTIONS)? {
                "-command" => {
                    let missing = || build_missing_value_error("-command", "comparison command");
                    options.command = Some(words.next().ok_or_else(missing)?);
                }
                "-decreasing" => options.arrangement.decreasing = true,
                "-increasing" => options.arrangement.decreasing = false,
                "-index" => options.path = comparison::parse_path(words.next())?,
                "-indices" => options.arrangement.indices = true,
                "-nocase" => options.nocase = true,
                "-stride" => options.arrangement.stride = parse_stride(words.next())?,
                "-unique" => options.arrangement.unique = true,
                kind => {
                    options.kind = Kind::from_option(kind).unwrap_or_default();
                    options.command = None;
                }
            }
        }
        Ok(options)
    }

    /// Returns the key of each group of `items`.
    fn extract_keys(&self, items: &'a [Value]) -> Result<impl Iterator<Item = Result<&'a Value>>> {
        let stride = self.arrangement.stride;
        if !items.len().is_multiple_of(stride) {
            bail!(
                ["TCL", "OPERATION", "LSORT", "BADSTRIDE"],
                "list size must be a multiple of the stride length"
            );
        }
        let (member, path) = match &self.path[..] {
            [member, path @ ..] if stride > 1 => (member.resolve_in_bounds(stride), path),
            path => (Some(0), path),
        };
        let Some(member) = member else {
            bail!(
                ["TCL", "OPERATION", "LSORT", "BADINDEX"],
                "when used with \"-stride\", the leading \"-index\" value must be within the group"
            );
        };
        meter::reserve(size_of_val(items) * 4 / stride);
        Ok(items.chunks(stride).map(move |group| comparison::extract_key(&group[member], path)))
    }
}

fn parse_stride(word: Option<&Value>) -> Result<usize> {
    match word.ok_or_else(|| build_missing_value_error("-stride", "stride length"))?.as_i32()? {
        stride @ 2.. => Ok(stride as usize),
        _ => bail!(["TCL", "OPERATION", "LSORT", "BADSTRIDE"], "stride length must be at least 2"),
    }
}

impl SortSettings {
    /// Returns the indices of `keys` in sorted order.
    fn sort_keys<K: Copy>(
        self,
        keys: impl Iterator<Item = Result<K>>,
        order: impl Fn(K, K) -> Ordering,
    ) -> Result<Vec<usize>> {
        let numbered = keys.enumerate().map(|(position, key)| Ok((key?, position)));
        let mut keyed = numbered.collect::<Result<Vec<_>>>()?;
        keyed.sort_by(|&(left, _), &(right, _)| {
            meter::work(1);
            if self.decreasing { order(right, left) } else { order(left, right) }
        });
        let equals = keyed.chunk_by(|left, right| self.unique && order(left.0, right.0).is_eq());
        Ok(equals.filter_map(|equals| Some(equals.last()?.1)).collect())
    }

    /// Builds the command's result from `items` and the sorted group indices in `order`.
    pub fn build_result(self, items: &[Value], order: &[usize]) -> Value {
        meter::reserve(size_of_val(items));
        let mut sorted = Vec::with_capacity(items.len());
        for &group in order {
            let start = group.saturating_mul(self.stride);
            let group = items.iter().enumerate().skip(start).take(self.stride);
            meter::work(group.len());
            sorted.extend(
                group.map(|(at, item)| if self.indices { at.into() } else { item.clone() }),
            );
        }
        sorted.into()
    }
}
