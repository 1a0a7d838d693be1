//! Text to bytes.

use arrayvec::ArrayVec;
use encoding_rs as web;
use serde::{Deserialize, Serialize};
use wayfare_engine::{meter, os_text};

use super::Encoding;
use super::table::{CONTROLS, Scheme};

/// The bytes of one character.
type Bytes = ArrayVec<u8, 4>;

/// An incremental encoder from text to bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Encoder {
    encoding: Encoding,
    /// Whether an escape sequence has switched to double-byte mode.
    shifted: bool,
}

impl Encoder {
    /// Creates an encoder for `encoding`.
    pub fn new(encoding: Encoding) -> Self {
        Self { encoding, shifted: false }
    }

    /// Returns the encoder's encoding.
    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// Appends the encoded `text` to `bytes`.
    pub fn encode(&mut self, text: &str, bytes: &mut Vec<u8>) {
        meter::reserve(text.len());
        let extends_ascii = self.encoding.is_ascii_compatible();
        if matches!(self.encoding.scheme(), Scheme::Utf8) {
            // A path or an argument that is not UTF-8 is written with its original bytes.
            return bytes.extend_from_slice(&os_text::encode_bytes(text));
        }
        if extends_ascii && text.is_ascii() {
            return bytes.extend_from_slice(text.as_bytes());
        }
        if let Scheme::Single(table) | Scheme::Multiple(table) = self.encoding.scheme() {
            return encode_by_table(table, text, bytes);
        }
        for c in text.chars() {
            if extends_ascii && c.is_ascii() {
                meter::work(1);
                bytes.push(c as u8);
            } else {
                self.encode_char(c, bytes);
            }
        }
    }

    /// Appends the final escape sequence to `bytes`, if one is needed.
    pub fn finish(&mut self, bytes: &mut Vec<u8>) {
        self.set_shift_state(false, bytes);
    }

    fn encode_char(&mut self, c: char, bytes: &mut Vec<u8>) {
        meter::work(4);
        let one = |byte: u8| Bytes::from_iter([byte]);
        let code_point_byte = u8::try_from(c).ok();
        let found = match self.encoding.scheme() {
            Scheme::Utf8 => Some(c.encode_utf8(&mut [0; 4]).bytes().collect()),
            Scheme::Utf16 => Some(
                c.encode_utf16(&mut [0; 2]).iter().flat_map(|unit| unit.to_le_bytes()).collect(),
            ),
            Scheme::Direct(count) => code_point_byte.filter(|_| u32::from(c) < count).map(one),
            Scheme::Iso(table) => (code_point_byte.filter(|byte| CONTROLS.contains(byte)).map(one))
                .or_else(|| look_up_char(table, c).filter(|found| !CONTROLS.contains(&found[0]))),
            Scheme::Single(table) | Scheme::Multiple(table) => look_up_char(table, c),
            Scheme::Dos(table) => {
                table.iter().position(|&each| each == c).map(|index| one(0x80 | index as u8))
            }
            Scheme::Jis0208 => encode_jis0208(c).or_else(|| encode_jis0208('？')),
            Scheme::Iso2022 => {
                let pair = encode_jis0208(c);
                self.set_shift_state(pair.is_some(), bytes);
                pair.or(code_point_byte.filter(u8::is_ascii).map(one))
            }
        };
        bytes.extend(found.unwrap_or_else(|| one(b'?')));
    }

    fn set_shift_state(&mut self, shifted: bool, bytes: &mut Vec<u8>) {
        if std::mem::replace(&mut self.shifted, shifted) != shifted {
            bytes.extend(if shifted { b"\x1B$B" } else { b"\x1B(B" });
        }
    }
}

fn encode_by_table(table: &'static web::Encoding, mut text: &str, bytes: &mut Vec<u8>) {
    let (mut encoder, mut buffer) = (table.new_encoder(), [0; 256]);
    while !text.is_empty() {
        let (result, read, written) =
            encoder.encode_from_utf8_without_replacement(text, &mut buffer, false);
        meter::work(read * get_steps_per_byte(table));
        bytes.extend_from_slice(&buffer[..written]);
        bytes.extend(matches!(result, web::EncoderResult::Unmappable(_)).then_some(b'?'));
        text = &text[read..];
    }
}

/// The tables are ordered for decoding, so encoding has to search them.
fn get_steps_per_byte(table: &'static web::Encoding) -> usize {
    if table.is_single_byte() { 4 } else { 64 }
}

fn encode_jis0208(c: char) -> Option<Bytes> {
    let pair = look_up_char(web::EUC_JP, c).filter(|found| found.len() == 2 && found[0] > 0xA0)?;
    Some(pair.iter().map(|byte| byte & 0x7F).collect())
}

fn look_up_char(table: &'static web::Encoding, c: char) -> Option<Bytes> {
    meter::work(c.len_utf8() * get_steps_per_byte(table));
    let (mut text, mut buffer) = ([0; 4], [0; 4]);
    let text = c.encode_utf8(&mut text);
    let (_, _, length) =
        table.new_encoder().encode_from_utf8_without_replacement(text, &mut buffer, true);
    (length > 0).then(|| buffer[..length].iter().copied().collect())
}
