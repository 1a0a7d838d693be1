//! Conversion between strings and lists: `split` and `join`.

use wayfare_engine::meter;

use super::string::append_within_limit;
use crate::exception::Result;
use crate::interp::builtin::Builtin;
use crate::value::{Value, Writer};

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::pure("join", "list ?joinString?", run_join),
    Builtin::pure("split", "string ?splitChars?", run_split),
];

fn run_join(args: &[Value]) -> Result<Value> {
    let separator = args.get(1).map(Value::text);
    let separator = separator.as_deref().unwrap_or(" ");
    let items = args[0].as_list()?;
    if let [only] = items {
        return Ok(only.clone());
    }
    let mut joined = Writer::default();
    for (position, item) in items.iter().enumerate() {
        meter::work(1);
        append_within_limit(&mut joined, if position == 0 { "" } else { separator })?;
        append_within_limit(&mut joined, &item.text())?;
    }
    Ok(joined.finish())
}

fn run_split(args: &[Value]) -> Result<Value> {
    let (text, separators) = (args[0].text(), args.get(1).map(Value::text));
    let separators = separators.as_deref().unwrap_or(" \t\n\r");
    meter::work(separators.len() + text.len() / 4);
    Ok(match separators.as_bytes() {
        _ if text.is_empty() => Value::EMPTY,
        [] => split_characters(&text, args[0].char_count()),
        [only] => {
            let offsets = memchr::memchr_iter(*only, text.as_bytes());
            split_fields(&text, offsets.clone().count(), offsets.map(|offset| (offset, 1)))
        }
        separator_bytes if separator_bytes.is_ascii() => {
            let mut is_separator = [false; 256];
            separator_bytes.iter().for_each(|&byte| is_separator[usize::from(byte)] = true);
            let separator_matches =
                text.bytes().enumerate().filter(|&(_, byte)| is_separator[usize::from(byte)]);
            split_fields(
                &text,
                separator_matches.clone().count(),
                separator_matches.map(|(offset, _)| (offset, 1)),
            )
        }
        _ => {
            let separator_matches = text.match_indices(|character| {
                meter::work(1 + separators.len() / 16);
                separators.contains(character)
            });
            split_fields(
                &text,
                separator_matches.clone().count(),
                separator_matches.map(|(offset, separator)| (offset, separator.len())),
            )
        }
    })
}

/// Returns the fields of `text` between `count` separators, each given as an offset and a length.
fn split_fields(
    text: &str,
    count: usize,
    separator_matches: impl Iterator<Item = (usize, usize)>,
) -> Value {
    meter::reserve((count + 1) * size_of::<Value>());
    let (mut fields, mut start) = (Vec::with_capacity(count + 1), 0);
    for (offset, length) in separator_matches.chain([(text.len(), 0)]) {
        meter::work(1);
        fields.push(Value::from_literal(&text[start..offset]));
        start = offset + length;
    }
    fields.into()
}

fn split_characters(text: &str, count: usize) -> Value {
    meter::reserve(count * size_of::<Value>());
    let mut items = Vec::with_capacity(count);
    items.extend(text.chars().inspect(|_| meter::work(1)).map(Value::from));
    items.into()
}
