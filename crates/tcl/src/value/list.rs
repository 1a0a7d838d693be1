//! The string representation of a list: parsing it into elements, and quoting elements so that they
//! round-trip.

use std::ops::Range;

use compact_str::CompactString;
use wayfare_engine::meter;

use super::{Form, Value, Writer};
use crate::exception::{Exception, Result};
use crate::syntax::backslash;

/// Returns whether `byte` is whitespace that separates list elements or may surround a number.
pub(crate) const fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

pub(crate) fn trim_space(text: &str) -> &str {
    text.trim_matches(|character| u8::try_from(character).is_ok_and(is_space))
}

pub(super) fn build_missing_dict_value_error() -> Exception {
    Exception::error("missing value to go with key").with_code(["TCL", "VALUE", "DICTIONARY"])
}

/// The range of one element in a list's text, without its braces or quotes.
pub(crate) struct Element {
    pub range: Range<usize>,
    /// Whether backslashes in it must be substituted.
    pub escaped: bool,
}

/// Iterates over the elements in the text of a list.
pub(crate) struct Elements<'a> {
    text: &'a str,
    /// `list` or `dict`, for messages.
    type_name: &'a str,
    /// The current byte offset. After an error, it is the start of the invalid element.
    pub offset: usize,
}

impl<'a> Elements<'a> {
    pub fn new(text: &'a str, type_name: &'a str) -> Self {
        Self { text, type_name, offset: 0 }
    }

    pub fn next_element(&mut self) -> Result<Option<Element>> {
        let bytes = self.text.as_bytes();
        while bytes.get(self.offset).copied().is_some_and(is_space) {
            self.offset += 1;
        }
        let Some(&opener) = bytes.get(self.offset) else { return Ok(None) };
        let start = self.offset + usize::from(matches!(opener, b'{' | b'"'));
        let (mut end, mut depth, mut escaped) = (start, 1, false);
        while let Some(&byte) = bytes.get(end) {
            match (opener, byte) {
                (_, b'\\') => {
                    escaped = opener != b'{';
                    end += backslash::decode_sequence(&self.text[end..]).1 - 1;
                }
                (b'{', b'{') => depth += 1,
                (b'{', b'}') if depth > 1 => depth -= 1,
                (b'{', b'}') | (b'"', b'"') => break,
                (b'{' | b'"', _) => {}
                _ if is_space(byte) => break,
                _ => {}
            }
            end += 1;
        }
        meter::work(end - self.offset);
        self.offset = match opener {
            b'{' => self.skip_closing_delimiter(end, "brace")?,
            b'"' => self.skip_closing_delimiter(end, "quote")?,
            _ => end,
        };
        Ok(Some(Element { range: start..end, escaped }))
    }

    fn skip_closing_delimiter(&self, closer: usize, delimiter: &str) -> Result<usize> {
        let type_name = self.type_name;
        let class = if type_name == "list" { "LIST" } else { "DICTIONARY" };
        let Some(rest) = self.text.get(closer + 1..) else {
            let code = ["TCL", "VALUE", class, &delimiter.to_uppercase()];
            return Err(Exception::error(format!("unmatched open {delimiter} in {type_name}"))
                .with_code(code));
        };
        let junk = rest.bytes().take(20).take_while(|&byte| !is_space(byte)).count();
        if junk == 0 {
            return Ok(closer + 1);
        }
        let junk = &rest[..rest.floor_char_boundary(junk)];
        let message =
            format!("{type_name} element in {delimiter}s followed by \"{junk}\" instead of space");
        Err(Exception::error(message).with_code(["TCL", "VALUE", class, "JUNK"]))
    }
}

pub(super) fn parse_list(text: &str, type_name: &str) -> Result<Vec<Value>> {
    let mut elements = Elements::new(text, type_name);
    let mut items = Vec::new();
    while let Some(Element { range, escaped }) = elements.next_element()? {
        let raw = &text[range];
        items.push(if escaped {
            backslash::decode_all(raw).into()
        } else {
            Value::from_literal(raw)
        });
    }
    Ok(items)
}

pub(super) fn format_list<'a>(items: impl Iterator<Item = &'a Value>) -> CompactString {
    let mut text = Writer::default();
    for item in items {
        let first = text.is_empty();
        if !first {
            text.push(' ');
        }
        push_quoted(&mut text, &item.text(), first);
    }
    text.finish_text()
}

#[derive(PartialEq)]
enum Quoting {
    None,
    Braces,
    /// Backslashes before everything special but the braces, which are balanced.
    SomeBackslashes,
    Backslashes,
}

/// Appends `element` so that it reads back as one element, and as one word of a command.
pub(crate) fn push_quoted(out: &mut Writer, element: &str, first: bool) {
    meter::work(1 + element.len() / 8);
    out.reserve(element.len() + 2);
    let starts_comment = first && element.starts_with('#');
    match choose_quoting(element.as_bytes(), starts_comment) {
        Quoting::None => out.push_str(element),
        Quoting::Braces => {
            out.push('{');
            out.push_str(element);
            out.push('}');
        }
        quoting => {
            if starts_comment {
                out.push('\\');
            }
            for character in element.chars() {
                let escape = match character {
                    '{' | '}' if quoting == Quoting::Backslashes => Some(character),
                    '[' | ']' | '$' | ';' | ' ' | '\\' | '"' => Some(character),
                    '\t'..='\r' => Some(char::from(b"tnvfr"[character as usize - 9])),
                    _ => None,
                };
                if escape.is_some() {
                    out.push('\\');
                }
                out.push(escape.unwrap_or(character));
            }
        }
    }
}

fn choose_quoting(element: &[u8], starts_comment: bool) -> Quoting {
    let mut needs_braces = starts_comment || matches!(element.first(), None | Some(b'{' | b'"'));
    let mut needs_backslashes = false;
    let mut depth = 0usize;
    let mut bytes = element.iter();
    while let Some(&byte) = bytes.next() {
        match byte {
            b'{' => depth += 1,
            b'}' if depth == 0 => return Quoting::Backslashes,
            b'}' => depth -= 1,
            b']' | b'"' => needs_backslashes = true,
            b'[' | b'$' | b';' | b' ' | b'\t'..=b'\r' => needs_braces = true,
            b'\\' if matches!(bytes.next(), None | Some(b'\n')) => return Quoting::Backslashes,
            b'\\' => needs_braces = true,
            _ => {}
        }
    }
    match (depth, needs_braces, needs_backslashes) {
        (1.., ..) => Quoting::Backslashes,
        (_, true, _) => Quoting::Braces,
        (.., true) => Quoting::SomeBackslashes,
        _ => Quoting::None,
    }
}

/// Joins values as the `concat` command does.
pub(crate) fn concat_values(parts: &[Value]) -> Value {
    let count = |part| get_concatenable_elements(part).map(<[Value]>::len);
    if let Some(length) = parts.iter().map(count).sum::<Option<usize>>() {
        meter::reserve(length * size_of::<Value>());
        let mut joined = Vec::with_capacity(length);
        parts
            .iter()
            .filter_map(get_concatenable_elements)
            .for_each(|it| joined.extend_from_slice(it));
        return joined.into();
    }
    let mut joined = Writer::default();
    for part in parts {
        let text = part.text();
        let mut trimmed = trim_space(&text);
        if trimmed.ends_with('\\') {
            // The backslash may be quoting the space that was just trimmed.
            let start = text.bytes().take_while(|&byte| is_space(byte)).count();
            trimmed = text.get(start..=start + trimmed.len()).unwrap_or(trimmed);
        }
        if !trimmed.is_empty() && !joined.is_empty() {
            joined.push(' ');
        }
        joined.push_str(trimmed);
    }
    joined.finish()
}

/// Returns the elements of `part` if its text would be unchanged within a longer list.
fn get_concatenable_elements(part: &Value) -> Option<&[Value]> {
    if part.is_plain_word() {
        return Some(std::slice::from_ref(part));
    }
    let items = (part.form() == Form::List || part.is_empty()).then(|| part.as_list().ok())??;
    let is_comment = |first: &Value| first.form() == Form::Text && first.text().starts_with('#');
    (!items.first().is_some_and(is_comment)).then_some(items)
}
