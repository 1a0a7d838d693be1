//! `string compare`, `string equal` and `string match`.

use std::cmp::Ordering;

use wayfare_engine::meter;

use crate::exception::{Exception, Result};
use crate::pattern::glob_matches;
use crate::unicode::to_lower;
use crate::value::{Form, Value};

pub(super) const USAGE: &str = "?-nocase? ?-length int? string1 string2";

pub(super) fn run_compare(args: &[Value]) -> Result<Value> {
    Ok((compare_arguments(args)? as i64).into())
}

pub(super) fn run_equal(args: &[Value]) -> Result<Value> {
    Ok(match args {
        [left, right] if left.form() != Form::Bytes => left == right,
        _ => compare_arguments(args)?.is_eq(),
    }
    .into())
}

pub(super) fn run_match(args: &[Value]) -> Result<Value> {
    let (nocase, pattern, text) = super::parse_nocase_arguments(args)?;
    Ok(glob_matches(&pattern.text(), &text.text(), nocase).into())
}

/// Like [`Value::match_keyword`], but a single `-` is not an abbreviation.
pub(super) fn parse_option(word: &Value, names: &[&'static str]) -> Result<&'static str> {
    if word.text().len() > 1 {
        word.match_keyword("option", names)
    } else {
        word.match_exact_keyword("option", names)
    }
}

fn compare_arguments(args: &[Value]) -> Result<Ordering> {
    let (options, pair) = args.split_at(args.len() - 2);
    let (mut nocase, mut limit) = (false, None);
    let mut options = options.iter();
    while let Some(word) = options.next() {
        if parse_option(word, &["-nocase", "-length"])? == "-nocase" {
            nocase = true;
        } else {
            let length = options.next().ok_or_else(|| Exception::usage(USAGE))?;
            limit = usize::try_from(length.as_i32()?).ok();
        }
    }
    if !nocase && limit.is_none() && pair.iter().all(|side| side.form() == Form::Bytes) {
        meter::work(pair[0].char_count() / 16);
        return Ok(pair[0].as_bytes().cmp(&pair[1].as_bytes()));
    }
    let texts = [pair[0].text(), pair[1].text()];
    let [left, right] = [0, 1].map(|side| match limit {
        Some(limit) => &texts[side][..pair[side].to_byte_offset(limit)],
        None => &texts[side],
    });
    if nocase {
        let left = left.chars().inspect(|_| meter::work(1));
        return Ok(left.map(to_lower).cmp(right.chars().map(to_lower)));
    }
    meter::work(left.len().min(right.len()) / 16);
    Ok(left.cmp(right))
}
