//! A message: a verb, and values under keys. Verbs and keys ignore case, so both are kept in
//! lower case. Keys are named without their colon.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use crate::parser::{self, Limits};
use crate::{Error, ErrorKind, Value, Word};

/// A KQML message: a verb and its keyed values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    verb: String,
    fields: Vec<(String, Value)>,
}

impl Message {
    /// Creates a message with no fields.
    pub fn new(verb: &str) -> Self {
        Self { verb: verb.to_ascii_lowercase(), fields: Vec::new() }
    }

    /// Parses `text`, which must contain exactly one message. [`str::parse`] uses the default
    /// limits.
    pub fn parse_with_limits(text: &str, limits: Limits) -> Result<Self, Error> {
        let (start, value) = parser::parse_single_value(text, limits)?;
        Self::try_from(value).map_err(|kind| start.to_error(kind))
    }

    /// Parses an agent's mail. Text that is not a message becomes the `:content` of a `tell`, and
    /// `sender` is the default for `:sender`.
    pub fn from_mail(text: &str, sender: &str, max_bytes: usize) -> Self {
        let message =
            Self::parse_with_limits(text, Limits { bytes: max_bytes, ..Limits::default() })
                .unwrap_or_else(|_| Self::new("tell").with("content", Value::text(text)));
        if message.get("sender").is_some() {
            message
        } else {
            message.with("sender", Value::word(sender))
        }
    }

    /// Returns the verb in lower case.
    pub fn verb(&self) -> &str {
        &self.verb
    }

    /// Iterates over the keys and values in order.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.fields.iter().map(|(key, value)| (key.as_str(), value))
    }

    /// Returns the value under `key`, ignoring case.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.find_index(key).map(|index| &self.fields[index].1)
    }

    /// The word or string under `key`.
    pub fn get_str(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    /// Adds a value, or replaces the one under the same key.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        match self.find_index(key) {
            Some(index) => self.fields[index].1 = value.into(),
            None => self.fields.push((key.to_ascii_lowercase(), value.into())),
        }
    }

    /// Returns the message with `key` set to `value`.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.set(key, value);
        self
    }

    /// Removes and returns the value under `key`.
    pub fn remove(&mut self, key: &str) -> Option<Value> {
        self.find_index(key).map(|index| self.fields.remove(index).1)
    }

    /// Creates a reply addressed to this message's sender, with its `:reply-with` as
    /// `:in-reply-to`.
    pub fn create_reply(&self, verb: &str) -> Self {
        let mut reply = Self::new(verb);
        for (theirs, ours) in
            [("receiver", "sender"), ("sender", "receiver"), ("reply-with", "in-reply-to")]
        {
            if let Some(value) = self.get(theirs) {
                reply.set(ours, value.clone());
            }
        }
        reply
    }

    /// Returns whether the verb is `error` or `sorry`. Replying to one could cause an infinite
    /// loop.
    pub fn is_error_reply(&self) -> bool {
        matches!(self.verb(), "error" | "sorry")
    }

    fn find_index(&self, key: &str) -> Option<usize> {
        self.fields.iter().position(|(own, _)| own.eq_ignore_ascii_case(key))
    }
}

impl TryFrom<Value> for Message {
    type Error = ErrorKind;

    fn try_from(value: Value) -> Result<Self, ErrorKind> {
        let Value::List(items) = value else { return Err(ErrorKind::NoVerb) };
        let mut items = items.into_iter();
        let mut message = match items.next() {
            Some(Value::Word(verb)) if !verb.as_str().starts_with(':') => Self::new(verb.as_str()),
            _ => return Err(ErrorKind::NoVerb),
        };
        let mut seen = BTreeSet::new();
        while let Some(key) = items.next() {
            let key = key.as_key().ok_or(ErrorKind::NotAKey(2 * message.fields.len() + 2))?;
            let key = key.to_ascii_lowercase();
            // Two readers must never disagree about which :sender counts.
            if !seen.insert(key.clone()) {
                return Err(ErrorKind::RepeatedKey(key));
            }
            let Some(value) = items.next() else { return Err(ErrorKind::NoValue(key)) };
            message.fields.push((key, value));
        }
        Ok(message)
    }
}

impl From<Message> for Value {
    fn from(message: Message) -> Self {
        let fields = message.fields.into_iter();
        let fields = fields.flat_map(|(key, value)| [Self::word(format!(":{key}")), value]);
        Self::List([Self::word(message.verb)].into_iter().chain(fields).collect())
    }
}

impl FromStr for Message {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse_with_limits(text, Limits::default())
    }
}

impl Display for Message {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "({}", Word::new(&self.verb))?;
        for (key, value) in &self.fields {
            write!(f, " {} {value}", Word::new(format!(":{key}")))?;
        }
        f.write_str(")")
    }
}
