//! `json encode`: traverses a value and its type in parallel.

use json_event_parser::{JsonEvent, SliceJsonParser, WriterJsonSerializer};
use wayfare_engine::meter;

use super::{increment_depth, parse_events};
use crate::exception::{Result, bail};
use crate::value::{Dict, Value};

/// The outermost layer of a type. Inner types are parsed lazily.
enum Type<'a> {
    String,
    Number,
    Boolean,
    /// Text that is JSON already.
    Json,
    Nullable(&'a Value),
    Array(Option<&'a Value>),
    Object(Option<&'a Dict>),
}

impl<'a> Type<'a> {
    /// Parses a type description. The default is `String`.
    fn parse(words: Option<&'a Value>) -> Result<Self> {
        let Some(words) = words else { return Ok(Self::String) };
        let (name, rest) = words.as_list()?.split_first().unwrap_or((words, &[]));
        Ok(match (&*name.text(), rest) {
            ("string", []) => Self::String,
            ("number", []) => Self::Number,
            ("boolean", []) => Self::Boolean,
            ("json", []) => Self::Json,
            ("nullable", [inner]) => Self::Nullable(inner),
            ("array", [] | [_]) => Self::Array(rest.first()),
            ("object", [] | [_]) => Self::Object(rest.first().map(Value::as_dict).transpose()?),
            _ => bail!(
                ["JSON", "TYPE"],
                "bad type \"{words}\": must be string, number, boolean, json, {{nullable type}}, \
                 {{array ?type?}} or {{object ?{{key type ...}}?}}"
            ),
        })
    }
}

pub(super) fn run_encode(args: &[Value]) -> Result<Value> {
    let mut encoder = Encoder(WriterJsonSerializer::new(Vec::new()));
    encoder.encode_value(Some(&args[0]), &args[1], 0)?;
    let bytes = encoder.0.finish().expect("every array and object has been closed");
    Ok(String::from_utf8(bytes).expect("JSON is UTF-8").into())
}

struct Encoder(WriterJsonSerializer<Vec<u8>>);

impl Encoder {
    fn encode_value(&mut self, kind: Option<&Value>, value: &Value, depth: usize) -> Result<()> {
        match Type::parse(kind)? {
            Type::String => self.emit_event(JsonEvent::String((&*value.text()).into())),
            Type::Number => self.emit_event(JsonEvent::Number(format_number(value)?.into())),
            Type::Boolean => self.emit_event(JsonEvent::Boolean(value.as_bool()?)),
            Type::Json => parse_events(&value.text(), depth, |event| self.emit_event(event))?,
            Type::Nullable(_) if value.is_empty() => self.emit_event(JsonEvent::Null),
            Type::Nullable(inner) => {
                self.encode_value(Some(inner), value, increment_depth(depth)?)?
            }
            Type::Array(kind) => {
                self.encode_array(kind, value.as_list()?, increment_depth(depth)?)?
            }
            Type::Object(kinds) => {
                self.encode_object(kinds, value.as_dict()?, increment_depth(depth)?)?
            }
        }
        Ok(())
    }

    fn encode_array(&mut self, kind: Option<&Value>, items: &[Value], depth: usize) -> Result<()> {
        self.emit_event(JsonEvent::StartArray);
        for item in items {
            self.encode_value(kind, item, depth)?;
        }
        self.emit_event(JsonEvent::EndArray);
        Ok(())
    }

    fn encode_object(&mut self, kinds: Option<&Dict>, members: &Dict, depth: usize) -> Result<()> {
        self.emit_event(JsonEvent::StartObject);
        for (key, member) in members.iter() {
            let key = key.text();
            self.emit_event(JsonEvent::ObjectKey((&*key).into()));
            let kind = kinds.and_then(|kinds| kinds.get(&key).or_else(|| kinds.get("*")));
            self.encode_value(kind, member, depth)?;
        }
        self.emit_event(JsonEvent::EndObject);
        Ok(())
    }

    fn emit_event(&mut self, event: JsonEvent) {
        let size = match &event {
            JsonEvent::String(text) | JsonEvent::ObjectKey(text) | JsonEvent::Number(text) => {
                // A control character takes six bytes.
                text.len() + 5 * text.bytes().filter(u8::is_ascii_control).count()
            }
            _ => 0,
        };
        meter::reserve(size + 64);
        self.0.serialize_event(event).expect("events are emitted in a valid order");
    }
}

/// Returns the text of `value` if it is a valid JSON number, and otherwise formats it as `expr`
/// does.
fn format_number(value: &Value) -> Result<String> {
    let as_json_number = |value: &Value| {
        let text = value.text();
        meter::reserve(text.len());
        match SliceJsonParser::new(text.as_bytes()).parse_next() {
            Ok(JsonEvent::Number(number)) if number == *text => Some(number.into_owned()),
            _ => None,
        }
    };
    match as_json_number(value).or_else(|| as_json_number(&value.to_number()?.into())) {
        Some(numeral) => Ok(numeral),
        None => bail!(["JSON", "NUMBER"], "expected a finite number but got \"{value}\""),
    }
}
