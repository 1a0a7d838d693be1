//! Lossless conversion between the operating system's byte strings and the text that agents see.
//!
//! Paths, arguments and environment variables are arbitrary bytes, while requests and images hold
//! UTF-8. A byte that is not valid UTF-8 is therefore represented by an *escape character*: the
//! private-use code point U+10FE00 plus the byte's value. Only bytes from 0x80 are escaped, so an
//! escape character never stands for `/`, `.`, `=` or NUL.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

const ESCAPE_BASE: u32 = 0x10_FE00;
/// The first byte of every escape character in UTF-8.
const ESCAPE_LEAD_BYTE: u8 = 0xF4;

/// Converts `bytes` to text from which [`encode_bytes`] recovers them exactly.
pub fn decode_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if unescape_byte(character).is_some() {
                text.extend(character.encode_utf8(&mut [0; 4]).bytes().map(escape_byte));
            } else {
                text.push(character);
            }
        }
        text.extend(chunk.invalid().iter().copied().map(escape_byte));
    }
    text
}

/// Converts `text` to UTF-8, with each escape character replaced by the byte that it represents.
pub fn encode_bytes(text: &str) -> Cow<'_, [u8]> {
    if !text.as_bytes().contains(&ESCAPE_LEAD_BYTE) {
        return Cow::Borrowed(text.as_bytes());
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match unescape_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    Cow::Owned(bytes)
}

/// [`decode_bytes`] for a path, an argument or an environment variable.
pub fn decode_os_str(value: impl AsRef<OsStr>) -> String {
    decode_bytes(value.as_ref().as_bytes())
}

/// [`encode_bytes`] for a path, an argument or an environment variable.
pub fn encode_os_string(text: &str) -> OsString {
    OsString::from_vec(encode_bytes(text).into_owned())
}

fn escape_byte(byte: u8) -> char {
    char::from_u32(ESCAPE_BASE + u32::from(byte)).expect("plane 16 has no surrogates")
}

fn unescape_byte(character: char) -> Option<u8> {
    let byte = u8::try_from(u32::from(character).checked_sub(ESCAPE_BASE)?).ok()?;
    (!byte.is_ascii()).then_some(byte)
}

/// For `#[serde(with)]` on a `PathBuf`, whose own serializer fails on a path that is not UTF-8.
pub mod serde_path {
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    /// Serializes `path` as escaped text.
    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&super::decode_os_str(path))
    }

    /// Deserializes a path from escaped text.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(super::encode_os_string(&String::deserialize(deserializer)?).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_survive_a_round_trip() {
        let literal_escape = "\u{10FEE9}".as_bytes();
        for bytes in [b"caf\xe9", literal_escape, b"\xf4\x8f\xbb", b"\xed\xa0\x80", b"\xc3/\xa9"] {
            assert_eq!(encode_bytes(&decode_bytes(bytes)), bytes);
        }
    }

    #[test]
    fn valid_text_is_unchanged() {
        let text = "café 😀 \u{10FE2F} \u{10FFFF}";
        assert_eq!(decode_bytes(text.as_bytes()), text);
        assert_eq!(encode_bytes(text), text.as_bytes());
    }
}
