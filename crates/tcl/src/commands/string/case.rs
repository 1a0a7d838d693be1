//! `string tolower`, `string toupper` and `string totitle`.

use wayfare_engine::meter;

use crate::exception::Result;
use crate::unicode::{to_lower, to_title, to_upper};
use crate::value::{Index, Value, Writer};

pub(super) fn run_tolower(args: &[Value]) -> Result<Value> {
    convert_range(args, |part, out| push_mapped(out, part, str::make_ascii_lowercase, to_lower))
}

pub(super) fn run_toupper(args: &[Value]) -> Result<Value> {
    convert_range(args, |part, out| push_mapped(out, part, str::make_ascii_uppercase, to_upper))
}

pub(super) fn run_totitle(args: &[Value]) -> Result<Value> {
    // Georgian capitals are a style for whole words, so title case does not change them.
    let rest = |c| if matches!(c, '\u{1c90}'..='\u{1cbf}') { c } else { to_lower(c) };
    convert_range(args, |part, out| {
        let mut characters = part.chars();
        characters.next().into_iter().for_each(|first| out.push(to_title(first)));
        push_mapped(out, characters.as_str(), str::make_ascii_lowercase, rest);
    })
}

fn push_mapped(out: &mut Writer, part: &str, ascii: fn(&mut str), map_char: fn(char) -> char) {
    if part.is_ascii() {
        let start = out.len();
        out.push_str(part);
        ascii(&mut out[start..]);
    } else {
        for character in part.chars() {
            meter::work(4);
            out.push(map_char(character));
        }
    }
}

/// Applies `converter` to the range of the string that `args` selects.
fn convert_range(args: &[Value], converter: impl FnOnce(&str, &mut Writer)) -> Result<Value> {
    let text = args[0].text();
    let (mut start, mut end) = (0, text.len());
    if let Some(first) = args.get(1) {
        let length = args[0].char_count();
        let first = Index::FromStart(first.as_index()?.resolve(length).max(0));
        let range = first.resolve_range(args.get(2).map_or(Ok(first), Value::as_index)?, length);
        (start, end) = (args[0].to_byte_offset(range.start), args[0].to_byte_offset(range.end));
    }
    let mut out = Writer::default();
    out.reserve(text.len());
    out.push_str(&text[..start]);
    converter(&text[start..end], &mut out);
    out.push_str(&text[end..]);
    Ok(out.finish())
}
