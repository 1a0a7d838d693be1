//! MessagePack samples, stored as JSON Lines.
//!
//! A line transcribes one MessagePack value, with map entries in their encoded order. A binary
//! value is a string of `0x` and hexadecimal digits.

use std::fmt;

use data_encoding::HEXLOWER;
use serde::de::{self, DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// One line of a sample file.
pub struct Sample<T> {
    /// The bytes that the release wrote.
    pub bytes: Vec<u8>,
    /// What they decode to now.
    pub value: T,
}

/// Decodes each sample at `path` as a `T` and encodes it again. Panics unless every key and value
/// of the sample is still there.
#[track_caller]
pub fn check_samples<T: Serialize + DeserializeOwned>(path: &str) -> Vec<Sample<T>> {
    let text = std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"));
    assert!(!text.is_empty(), "{path} is empty");
    let check = |(line, number)| {
        check_sample(line).unwrap_or_else(|error| panic!("{path}:{number}: {error}\n{line}"))
    };
    text.lines().zip(1..).map(check).collect()
}

pub(crate) fn check_sample<T: Serialize + DeserializeOwned>(
    line: &str,
) -> Result<Sample<T>, Box<dyn std::error::Error>> {
    let expected: Tree = serde_json::from_str(line)?;
    let bytes = rmp_serde::to_vec(&expected)?;
    let value: T = rmp_serde::from_slice(&bytes)?;
    let actual: Tree = rmp_serde::from_slice(&rmp_serde::to_vec_named(&value)?)?;
    match expected.find_loss(&actual) {
        Some(path) => Err(format!("re-encoding loses or changes the value at `{path}`").into()),
        None => Ok(Sample { bytes, value }),
    }
}

#[derive(Debug, PartialEq)]
enum Tree {
    Nil,
    Bool(bool),
    Unsigned(u64),
    Negative(i64),
    Float(f64),
    Text(String),
    Binary(Vec<u8>),
    Array(Vec<Tree>),
    Map(Vec<(Tree, Tree)>),
}

impl Tree {
    /// The path of the first part of `self` that `actual` lacks. `actual` may have more map keys.
    fn find_loss(&self, actual: &Self) -> Option<String> {
        match (self, actual) {
            (Self::Map(expected), Self::Map(actual)) => expected.iter().find_map(|(key, value)| {
                let rest = match actual.iter().find(|entry| entry.0 == *key) {
                    Some((_, actual)) => value.find_loss(actual)?,
                    None => String::new(),
                };
                Some(match key {
                    Self::Text(name) => format!(".{name}{rest}"),
                    key => format!(".{key:?}{rest}"),
                })
            }),
            (Self::Array(expected), Self::Array(actual)) if expected.len() == actual.len() => {
                let mut pairs = expected.iter().zip(actual).enumerate();
                pairs.find_map(|(index, (old, new))| {
                    Some(format!("[{index}]{}", old.find_loss(new)?))
                })
            }
            _ => (self != actual).then(String::new),
        }
    }
}

impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nil => serializer.serialize_none(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Unsigned(value) => serializer.serialize_u64(*value),
            Self::Negative(value) => serializer.serialize_i64(*value),
            Self::Float(value) => serializer.serialize_f64(*value),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Binary(bytes) => serializer.serialize_bytes(bytes),
            Self::Array(items) => serializer.collect_seq(items),
            Self::Map(entries) => serializer.collect_map(entries.iter().map(|(k, v)| (k, v))),
        }
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let is_json = deserializer.is_human_readable();
        deserializer.deserialize_any(TreeVisitor { is_json })
    }
}

struct TreeVisitor {
    is_json: bool,
}

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a MessagePack value")
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Nil)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Tree, E> {
        Ok(Tree::Bool(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Tree, E> {
        Ok(Tree::Unsigned(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Tree, E> {
        Ok(u64::try_from(value).map_or(Tree::Negative(value), Tree::Unsigned))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Tree, E> {
        Ok(Tree::Float(value))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Tree, E> {
        match text.strip_prefix("0x").filter(|_| self.is_json) {
            Some(digits) => HEXLOWER.decode(digits.as_bytes()).map(Tree::Binary).map_err(E::custom),
            None => Ok(Tree::Text(text.to_owned())),
        }
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Tree, E> {
        Ok(Tree::Binary(bytes.to_vec()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Tree, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Tree::Array)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Tree, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Tree::Map)
    }
}
