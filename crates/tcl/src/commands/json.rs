//! `json`: decoding and encoding JSON.
//!
//! Tcl values are untyped: `42` is a string, a list and a number. Decoding therefore discards
//! JSON's types, and encoding takes them as an argument. No type is inferred from a value, so a
//! postal code stays a string.

mod encode;

use json_event_parser::{JsonEvent, SliceJsonParser};
use wayfare_engine::meter;

use crate::exception::{Exception, Result, bail};
use crate::interp::builtin::Builtin;
use crate::value::{Dict, Value};

const DECODE_USAGE: &str = "?-null value? text";
const MAX_DEPTH: usize = 256;

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::ensemble("json", "tcl::json"),
    Builtin::pure("tcl::json::decode", DECODE_USAGE, run_decode).with_arity(1, 3),
    Builtin::pure("tcl::json::encode", "type value", encode::run_encode),
];

/// An array or an object whose end has not been read yet.
enum OpenContainer {
    Array(Vec<Value>),
    Object { members: Dict, key: Value },
}

fn run_decode(args: &[Value]) -> Result<Value> {
    let (null, text) = match args {
        [text] => (Value::EMPTY, text),
        [option, null, text] => {
            option.match_keyword("option", &["-null"]).map(|_| (null.clone(), text))?
        }
        _ => return Err(Exception::usage(DECODE_USAGE)),
    };
    let (mut open, mut document) = (Vec::new(), Value::EMPTY);
    parse_events(&text.text(), 0, |event| {
        let Some(value) = apply_event(event, &mut open, &null) else { return };
        match open.last_mut() {
            Some(OpenContainer::Array(items)) => items.push(value),
            Some(OpenContainer::Object { members, key }) => {
                drop(members.insert(key.clone(), value))
            }
            None => document = value,
        }
    })?;
    Ok(document)
}

/// Applies `event` to the `open` containers and returns the value that it completes, if any.
fn apply_event(event: JsonEvent, open: &mut Vec<OpenContainer>, null: &Value) -> Option<Value> {
    match event {
        // A number keeps its source text, so no digits are lost.
        JsonEvent::String(text) | JsonEvent::Number(text) => return Some((&*text).into()),
        JsonEvent::Boolean(boolean) => return Some(if boolean { "true" } else { "false" }.into()),
        JsonEvent::Null => return Some(null.clone()),
        JsonEvent::StartArray => open.push(OpenContainer::Array(Vec::new())),
        JsonEvent::StartObject => {
            open.push(OpenContainer::Object { members: Dict::new(), key: Value::EMPTY });
        }
        JsonEvent::ObjectKey(name) => {
            if let Some(OpenContainer::Object { key, .. }) = open.last_mut() {
                *key = (&*name).into();
            }
        }
        JsonEvent::EndArray | JsonEvent::EndObject | JsonEvent::Eof => {
            return open.pop().map(|ended| match ended {
                OpenContainer::Array(items) => items.into(),
                OpenContainer::Object { members, .. } => members.into(),
            });
        }
    }
    None
}

/// Calls `on_event` for each event of `text`, a document nested in `depth` arrays and objects.
fn parse_events(text: &str, mut depth: usize, mut on_event: impl FnMut(JsonEvent)) -> Result<()> {
    meter::reserve(text.len());
    let mut parser = SliceJsonParser::new(text.as_bytes());
    loop {
        meter::reserve(4 * size_of::<Value>());
        let event = match parser.parse_next() {
            Ok(JsonEvent::Eof) => return Ok(()),
            Ok(event) => event,
            Err(error) => {
                let at = error.location().start;
                let (line, column, message) = (at.line + 1, at.column + 1, error.message());
                bail!(["JSON", "SYNTAX"], "bad JSON at line {line}, column {column}: {message}")
            }
        };
        match event {
            JsonEvent::StartArray | JsonEvent::StartObject => depth = increment_depth(depth)?,
            JsonEvent::EndArray | JsonEvent::EndObject => depth -= 1,
            _ => {}
        }
        on_event(event);
    }
}

fn increment_depth(depth: usize) -> Result<usize> {
    if depth == MAX_DEPTH {
        bail!(["JSON", "DEPTH"], "JSON may be nested at most {MAX_DEPTH} levels deep")
    }
    Ok(depth + 1)
}
