//! The `string` ensemble.
//!
//! Indices count characters. Common operations process byte strings as bytes, so binary data is not
//! converted to text and back.

mod case;
mod classify;
mod compare;
mod search;

use compact_str::CompactString;
use wayfare_engine::meter;

pub(crate) use classify::Class;

use crate::exception::{Result, bail};
use crate::interp::builtin::Builtin;
use crate::unicode;
use crate::value::{Form, Value, Writer};

/// The maximum size of a Tcl string in bytes.
pub(crate) const MAX_SIZE: usize = i32::MAX as usize;

const RANGE_USAGE: &str = "string ?first? ?last?";
const SEARCH_USAGE: &str = "needleString haystackString ?startIndex?";

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::ensemble("string", "tcl::string"),
    Builtin::pure("tcl::string::bytelength", "string", run_bytelength),
    Builtin::pure("tcl::string::cat", "?string ...?", run_cat),
    Builtin::pure("tcl::string::compare", compare::USAGE, compare::run_compare),
    Builtin::pure("tcl::string::equal", compare::USAGE, compare::run_equal),
    Builtin::pure("tcl::string::first", SEARCH_USAGE, search::run_first),
    Builtin::pure("tcl::string::index", "string charIndex", |args| get_char_at(&args[0], &args[1])),
    Builtin::plain("tcl::string::is", "class ?-strict? ?-failindex var? str", classify::run_is),
    Builtin::pure("tcl::string::last", SEARCH_USAGE, search::run_last),
    Builtin::pure("tcl::string::length", "string", |args| Ok(args[0].char_count().into())),
    Builtin::pure("tcl::string::map", "?-nocase? charMap string", search::run_map),
    Builtin::pure("tcl::string::match", "?-nocase? pattern string", compare::run_match),
    Builtin::pure("tcl::string::range", "string first last", run_range),
    Builtin::pure("tcl::string::repeat", "string count", run_repeat),
    Builtin::pure("tcl::string::replace", "string first last ?string?", run_replace),
    Builtin::pure("tcl::string::reverse", "string", run_reverse),
    Builtin::pure("tcl::string::tolower", RANGE_USAGE, case::run_tolower),
    Builtin::pure("tcl::string::totitle", RANGE_USAGE, case::run_totitle),
    Builtin::pure("tcl::string::toupper", RANGE_USAGE, case::run_toupper),
    Builtin::pure("tcl::string::trim", "string ?chars?", run_trim::<true, true>),
    Builtin::pure("tcl::string::trimleft", "string ?chars?", run_trim::<true, false>),
    Builtin::pure("tcl::string::trimright", "string ?chars?", run_trim::<false, true>),
    Builtin::pure("tcl::string::wordend", "string index", search::run_wordend),
    Builtin::pure("tcl::string::wordstart", "string index", search::run_wordstart),
];

/// Reserves `bytes` with the meter. Fails if that exceeds [`MAX_SIZE`].
pub(crate) fn reserve_result(bytes: usize) -> Result<()> {
    meter::reserve(bytes);
    if bytes > MAX_SIZE {
        bail!(["TCL", "MEMORY"], "result exceeds max size for a Tcl value ({MAX_SIZE} bytes)");
    }
    Ok(())
}

#[inline]
pub(crate) fn append_within_limit(out: &mut Writer, tail: &str) -> Result<()> {
    if out.len() + tail.len() > MAX_SIZE {
        return reserve_result(out.len() + tail.len());
    }
    out.push_str(tail);
    Ok(())
}

/// Splits off the `-nocase` that may come before the last two arguments.
fn parse_nocase_arguments(args: &[Value]) -> Result<(bool, &Value, &Value)> {
    let (options, pair) = args.split_at(args.len() - 2);
    for option in options {
        compare::parse_option(option, &["-nocase"])?;
    }
    Ok((!options.is_empty(), &pair[0], &pair[1]))
}

/// Tcl encodes a NUL as two bytes.
fn run_bytelength(args: &[Value]) -> Result<Value> {
    let text = args[0].text();
    meter::work(text.len() / 8);
    Ok((text.len() + memchr::memchr_iter(0, text.as_bytes()).count()).into())
}

fn run_cat(args: &[Value]) -> Result<Value> {
    Ok(if let [only] = args { only.clone() } else { Value::join(args) })
}

#[inline]
pub(crate) fn get_char_at(string: &Value, index: &Value) -> Result<Value> {
    let position = index.as_index()?.resolve_in_bounds(string.char_count());
    Ok(position.map(|position| string.get_char(position)).unwrap_or_default())
}

fn run_range(args: &[Value]) -> Result<Value> {
    let length = args[0].char_count();
    let range = args[1].as_index()?.resolve_range(args[2].as_index()?, length);
    Ok(if range.len() == length { args[0].clone() } else { args[0].substring(range) })
}

fn run_repeat(args: &[Value]) -> Result<Value> {
    let (unit, count) = (&args[0], usize::try_from(args[1].as_i32()?).unwrap_or(0));
    if unit.form() == Form::Bytes {
        reserve_result(unit.char_count().saturating_mul(count))?;
        return Ok(Value::bytes(unit.as_bytes().repeat(count)));
    }
    reserve_result(unit.text().len().saturating_mul(count))?;
    Ok(unit.text().repeat(count).into())
}

fn run_replace(args: &[Value]) -> Result<Value> {
    let (original, length) = (&args[0], args[0].char_count());
    let (first, last) = (args[1].as_index()?, args[2].as_index()?);
    let (from, to) = (first.resolve(length), last.resolve(length));
    if to < 0 || from >= length as i64 || to < from {
        return Ok(original.clone());
    }
    let removed = first.resolve_range(last, length);
    let inserted = args.get(3).cloned().unwrap_or_default();
    if original.form() == Form::Bytes && (inserted.form() == Form::Bytes || inserted.is_empty()) {
        let (old, new) = (original.as_bytes(), inserted.as_bytes());
        reserve_result(old.len() + new.len())?;
        return Ok(Value::bytes([&old[..removed.start], &new, &old[removed.end..]].concat()));
    }
    let (old, new) = (original.text(), inserted.text());
    reserve_result(old.len() + new.len())?;
    let (start, end) =
        (original.to_byte_offset(removed.start), original.to_byte_offset(removed.end));
    Ok([&old[..start], &new, &old[end..]].concat().into())
}

fn run_reverse(args: &[Value]) -> Result<Value> {
    if args[0].form() == Form::Bytes {
        meter::reserve(args[0].char_count());
        return Ok(Value::bytes(args[0].as_bytes().iter().rev().copied().collect()));
    }
    let text = args[0].text();
    meter::reserve(text.len());
    let mut reversed = CompactString::with_capacity(text.len());
    reversed.extend(text.chars().rev());
    Ok(reversed.into())
}

fn run_trim<const LEFT: bool, const RIGHT: bool>(args: &[Value]) -> Result<Value> {
    let (text, trim_characters) = (args[0].text(), args.get(1).map(Value::text));
    let should_trim = |character| match &trim_characters {
        Some(trim_characters) => {
            meter::work(1 + trim_characters.len() / 16);
            trim_characters.contains(character)
        }
        None => unicode::is_space(character) || character == '\0',
    };
    let trimmed = if LEFT { text.trim_start_matches(should_trim) } else { &text };
    let trimmed = if RIGHT { trimmed.trim_end_matches(should_trim) } else { trimmed };
    meter::work(text.len() - trimmed.len());
    Ok(if trimmed.len() == text.len() { args[0].clone() } else { Value::from_literal(trimmed) })
}
