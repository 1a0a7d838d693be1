//! Serialization.
//!
//! Everything is postcard, which is positional: the order of fields and variants *is* the format.
//! The committed samples fail when it changes without a new version number.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

pub(crate) type Digest = [u8; 32];

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    encode_with_prefix(&[], value)
}

pub(crate) fn encode_with_prefix(prefix: &[u8], value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    bytes.extend_from_slice(prefix);
    postcard::to_io(value, bytes).expect("plain data always encodes")
}

/// Reads one value that fills `bytes` exactly.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Some(value),
        _ => None,
    }
}

/// Hashes `value` so that no digest made for another `purpose` can equal it.
pub(crate) fn compute_digest(purpose: &str, value: &impl Serialize) -> Digest {
    blake3::hash(&encode(&("wayfare", purpose, value))).into()
}

/// Deserializes a list, failing at item `MAX + 1`. Small items use more bytes in memory than in a
/// frame.
pub(crate) fn at_most<'de, const MAX: usize, D, T>(input: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    struct List<const MAX: usize, T>(PhantomData<T>);

    impl<'de, const MAX: usize, T: Deserialize<'de>> Visitor<'de> for List<MAX, T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            write!(f, "at most {MAX} items")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Vec<T>, A::Error> {
            let mut items = Vec::new();
            while let Some(item) = input.next_element()? {
                if items.len() == MAX {
                    return Err(de::Error::invalid_length(MAX + 1, &self));
                }
                items.push(item);
            }
            Ok(items)
        }
    }

    input.deserialize_seq(List::<MAX, T>(PhantomData))
}

/// Truncates a peer's `text` and replaces its control characters, for use in a log line or an
/// error.
pub(crate) fn sanitize_text(text: &str) -> String {
    text.chars().take(1000).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
