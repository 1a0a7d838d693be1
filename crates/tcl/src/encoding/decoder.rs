//! Bytes to text.

use encoding_rs::{self as web, DecoderResult};
use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::Encoding;
use super::table::{CONTROLS, Scheme};

/// The number of bytes converted between two reports to the meter.
const METERING_CHUNK_SIZE: usize = 1 << 16;
const ESCAPE: u8 = 0x1B;

/// An incremental decoder from bytes to text.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Decoder {
    encoding: Encoding,
    /// Whether an escape sequence has switched to double-byte mode.
    shifted: bool,
}

/// The result of decoding the start of a byte slice.
enum DecodedUnit {
    Char(char, usize),
    /// An escape sequence of three bytes.
    Shift(bool),
    Incomplete,
    Invalid,
}

impl Decoder {
    /// Creates a decoder for `encoding`.
    pub fn new(encoding: Encoding) -> Self {
        Self { encoding, shifted: false }
    }

    /// Returns the decoder's encoding.
    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// Appends the decoded `bytes` to `text` and returns the number of bytes consumed. Unless
    /// `at_end` is set, a trailing incomplete character is left for the next call.
    pub fn decode(&mut self, bytes: &[u8], text: &mut String, at_end: bool) -> usize {
        self.decode_up_to(bytes, text, at_end, usize::MAX)
    }

    /// Like [`Self::decode`], but stops after `max_chars` characters.
    pub fn decode_up_to(
        &mut self,
        bytes: &[u8],
        text: &mut String,
        at_end: bool,
        mut max_chars: usize,
    ) -> usize {
        let mut rest = bytes;
        meter::reserve(bytes.len().min(max_chars));
        while !rest.is_empty() && max_chars > 0 {
            let (length, count) =
                self.decode_run(&rest[..rest.len().min(max_chars).min(METERING_CHUNK_SIZE)], text);
            meter::work(8 + length / 4);
            if length > 0 {
                (max_chars, rest) = (max_chars - count, &rest[length..]);
                continue;
            }
            let (c, length) = match self.decode_next(rest) {
                DecodedUnit::Char(c, length) => (c, length),
                DecodedUnit::Shift(shifted) => {
                    (self.shifted, rest) = (shifted, &rest[3..]);
                    continue;
                }
                DecodedUnit::Incomplete if !at_end => break,
                DecodedUnit::Incomplete if matches!(self.encoding.scheme(), Scheme::Utf16) => {
                    (char::REPLACEMENT_CHARACTER, rest.len())
                }
                DecodedUnit::Incomplete | DecodedUnit::Invalid => (rest[0].into(), 1),
            };
            text.push(c);
            (max_chars, rest) = (max_chars - 1, &rest[length..]);
        }
        bytes.len() - rest.len()
    }

    /// Decodes the prefix of `bytes` that can be converted in bulk. Returns its byte and character
    /// counts.
    fn decode_run(&self, bytes: &[u8], text: &mut String) -> (usize, usize) {
        let valid = |length| str::from_utf8(&bytes[..length]).unwrap_or_default();
        let plain = match self.encoding.scheme() {
            Scheme::Utf8 => {
                str::from_utf8(bytes).unwrap_or_else(|error| valid(error.valid_up_to()))
            }
            Scheme::Direct(_) => {
                text.push_str(&web::mem::decode_latin1(bytes));
                return (bytes.len(), bytes.len());
            }
            Scheme::Single(table) => {
                let mut buffer = [0; 256];
                let mut decoder = table.new_decoder_without_bom_handling();
                let (.., length) =
                    decoder.decode_to_utf8_without_replacement(bytes, &mut buffer, false);
                let run = str::from_utf8(&buffer[..length]).unwrap_or_default();
                text.push_str(run);
                let count = run.chars().count();
                return (count, count);
            }
            _ if self.encoding.is_ascii_compatible() => {
                valid(web::Encoding::ascii_valid_up_to(bytes))
            }
            _ => "",
        };
        text.push_str(plain);
        (plain.len(), plain.chars().count())
    }

    fn decode_next(&self, bytes: &[u8]) -> DecodedUnit {
        let first = bytes[0];
        match self.encoding.scheme() {
            Scheme::Utf8 => decode_utf8(bytes),
            Scheme::Utf16 => decode_utf16(bytes),
            Scheme::Direct(_) => DecodedUnit::Char(first.into(), 1),
            Scheme::Iso(_) if CONTROLS.contains(&first) => DecodedUnit::Char(first.into(), 1),
            Scheme::Single(table) | Scheme::Iso(table) => decode_with_table(table, &[first]),
            Scheme::Dos(table) => DecodedUnit::Char(table[usize::from(first & 0x7F)], 1),
            Scheme::Multiple(table) => bytes
                .get(..get_sequence_length(table, first))
                .map_or(DecodedUnit::Incomplete, |bytes| decode_with_table(table, bytes)),
            Scheme::Jis0208 => decode_jis0208(bytes),
            Scheme::Iso2022 => match bytes {
                [ESCAPE] | [ESCAPE, b'$' | b'('] => DecodedUnit::Incomplete,
                [ESCAPE, b'$', b'@' | b'B', ..] => DecodedUnit::Shift(true),
                [ESCAPE, b'(', b'B' | b'J', ..] => DecodedUnit::Shift(false),
                _ if self.shifted => decode_jis0208(bytes),
                _ => DecodedUnit::Char(first.into(), 1),
            },
        }
    }
}

/// Also accepts tclsh's variant of UTF-8: NUL as two bytes, and a character as two surrogates.
fn decode_utf8(bytes: &[u8]) -> DecodedUnit {
    let bits = |high: u8, low: u8| u32::from(high & 0x0F) << 6 | u32::from(low & 0x3F);
    match *bytes {
        [0xC0, 0x80, ..] => DecodedUnit::Char('\0', 2),
        [0xED, a @ 0xA0..=0xAF, b @ 0x80..=0xBF, 0xED, c @ 0xB0..=0xBF, d @ 0x80..=0xBF, ..] => {
            let code = 0x10000 + (bits(a, b) << 10 | bits(c, d));
            char::from_u32(code).map_or(DecodedUnit::Invalid, |c| DecodedUnit::Char(c, 6))
        }
        [0xC0]
        | [0xED, 0xA0..=0xAF]
        | [0xED, 0xA0..=0xAF, 0x80..=0xBF]
        | [0xED, 0xA0..=0xAF, 0x80..=0xBF, 0xED]
        | [0xED, 0xA0..=0xAF, 0x80..=0xBF, 0xED, 0xB0..=0xBF] => DecodedUnit::Incomplete,
        _ => {
            let head = &bytes[..bytes.len().min(4)];
            match head.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next()) {
                Some(c) => DecodedUnit::Char(c, c.len_utf8()),
                None if str::from_utf8(head).is_err_and(|error| error.error_len().is_none()) => {
                    DecodedUnit::Incomplete
                }
                None => DecodedUnit::Invalid,
            }
        }
    }
}

fn decode_utf16(bytes: &[u8]) -> DecodedUnit {
    let units = bytes.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair));
    match char::decode_utf16(units).next() {
        Some(Ok(c)) => DecodedUnit::Char(c, 2 * c.len_utf16()),
        Some(Err(lone)) if bytes.len() >= 4 || lone.unpaired_surrogate() >= 0xDC00 => {
            DecodedUnit::Char(char::REPLACEMENT_CHARACTER, 2)
        }
        _ => DecodedUnit::Incomplete,
    }
}

fn decode_jis0208(bytes: &[u8]) -> DecodedUnit {
    match *bytes {
        [0x21..=0x7E] => DecodedUnit::Incomplete,
        [row @ 0x21..=0x7E, cell @ 0x21..=0x7E, ..] => {
            decode_with_table(web::EUC_JP, &[row | 0x80, cell | 0x80])
        }
        _ => DecodedUnit::Invalid,
    }
}

fn get_sequence_length(table: &'static web::Encoding, lead: u8) -> usize {
    match lead {
        0x80 | 0xFF => 1,
        0xA0..=0xDF if table == web::SHIFT_JIS => 1,
        0x8F if table == web::EUC_JP => 3,
        _ => 2,
    }
}

/// Decodes `bytes` as exactly one character of `table`.
fn decode_with_table(table: &'static web::Encoding, bytes: &[u8]) -> DecodedUnit {
    let mut buffer = [0; 16];
    let mut decoder = table.new_decoder_without_bom_handling();
    let (result, _, length) = decoder.decode_to_utf8_without_replacement(bytes, &mut buffer, true);
    let c = str::from_utf8(&buffer[..length]).ok().and_then(|text| text.chars().next());
    let c = c.filter(|_| result == DecoderResult::InputEmpty);
    c.map_or(DecodedUnit::Invalid, |c| DecodedUnit::Char(c, bytes.len()))
}
