//! Character encodings: incremental conversion between text and bytes.
//!
//! As in Tcl, conversion never fails. An invalid byte decodes to the code point with the same
//! value, and an unencodable character becomes `?`. Converters are plain data, so a channel can be
//! captured between any two chunks.

mod decoder;
mod encoder;
mod table;

use serde::{Deserialize, Serialize};

pub use decoder::Decoder;
pub use encoder::Encoder;
use table::{ENCODINGS, Scheme};

/// An encoding that Tcl has a name for. Images hold the name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "&'static str", try_from = "String")]
pub struct Encoding(u8);

impl Encoding {
    /// UTF-8, the default encoding.
    pub const UTF8: Self = Self(0);
    /// Each byte is the character with the same number, as on a binary channel.
    pub const LATIN1: Self = Self(1);

    /// Returns the encoding with the Tcl name `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::iter_all().find(|encoding| encoding.name() == name)
    }

    /// Returns all supported encodings.
    pub fn iter_all() -> impl Iterator<Item = Self> {
        (0..ENCODINGS.len() as u8).map(Self)
    }

    /// Returns the encoding's Tcl name.
    pub fn name(self) -> &'static str {
        ENCODINGS[usize::from(self.0)].0
    }

    /// Whether a byte below 128 at the start of a character always means what it does in ASCII.
    pub fn is_ascii_compatible(self) -> bool {
        !matches!(self.scheme(), Scheme::Utf16 | Scheme::Iso2022 | Scheme::Jis0208)
    }

    /// Returns the number of bytes in a line end or other control character.
    #[inline]
    pub fn get_ascii_width(self) -> usize {
        if matches!(self.scheme(), Scheme::Utf16) { 2 } else { 1 }
    }

    fn scheme(self) -> Scheme {
        ENCODINGS[usize::from(self.0)].1
    }

    /// Decodes all of `bytes`.
    pub fn decode(self, bytes: &[u8]) -> String {
        let mut text = String::new();
        Decoder::new(self).decode(bytes, &mut text, true);
        text
    }

    /// Encodes all of `text`.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let (mut encoder, mut bytes) = (Encoder::new(self), Vec::new());
        encoder.encode(text, &mut bytes);
        encoder.finish(&mut bytes);
        bytes
    }
}

impl Default for Encoding {
    fn default() -> Self {
        Self::UTF8
    }
}

impl From<Encoding> for &'static str {
    fn from(encoding: Encoding) -> Self {
        encoding.name()
    }
}

impl TryFrom<String> for Encoding {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::from_name(&name).ok_or_else(|| format!("unknown encoding \"{name}\""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "a\0é€ж乎は😀\n乎";

    #[test]
    fn chunk_boundaries_do_not_affect_the_result() {
        for encoding in Encoding::iter_all() {
            let mut bytes = encoding.encode(SAMPLE);
            let (mut encoder, mut chunked) = (Encoder::new(encoding), Vec::new());
            SAMPLE.chars().for_each(|c| encoder.encode(&c.to_string(), &mut chunked));
            encoder.finish(&mut chunked);
            assert_eq!(chunked, bytes, "{}", encoding.name());

            bytes.extend(b"\xff\xc0\x80\xed\xa0\xbd\xed\xb8\x80\x1b\xe2\x82");
            let (mut decoder, mut text, mut start) = (Decoder::new(encoding), String::new(), 0);
            for end in 0..=bytes.len() {
                start += decoder.decode(&bytes[start..end], &mut text, end == bytes.len());
            }
            assert_eq!(
                (start, text),
                (bytes.len(), encoding.decode(&bytes)),
                "{}",
                encoding.name()
            );
        }
    }

    #[test]
    fn a_limit_stops_after_whole_characters() {
        let (mut decoder, mut text) = (Decoder::new(Encoding::UTF8), String::new());
        assert_eq!(decoder.decode_up_to(SAMPLE.as_bytes(), &mut text, true, 4), 7);
        assert_eq!(text, "a\0é€");
    }
}
