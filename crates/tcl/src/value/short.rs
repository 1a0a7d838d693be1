//! Texts stored inline in a value: single characters, and most names and keys.
//!
//! They need no allocation, and compare and hash as one machine word.
//!
//! Borrowing those bytes as a `str` is unsafe. It is sound because every constructor of [`Short`]
//! fills it with ASCII, and its length never exceeds its size. Copying and validating them instead
//! would cost about as much as the allocation that they save.
#![allow(unsafe_code)]

use std::num::NonZeroU64;

use super::{Number, Repr, Value, number};

/// One to eight bytes of ASCII, padded with zeros. It spells no number but `Inf` or `NaN`.
///
/// One that is longer than a character is a plain word. So it is its own only element as a list,
/// and as a script or a pattern it has nothing that would be worth caching.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Short(NonZeroU64);

const IS_PLAIN: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte.is_ascii() {
        table[byte as usize] =
            byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b','..=b':' | b'=');
        byte += 1;
    }
    table
};

/// Returns whether `text` has no character that is special in a list or a script.
#[inline]
pub(super) fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| IS_PLAIN[usize::from(byte)])
}

impl Short {
    pub const MAX_LENGTH: usize = size_of::<Self>();

    #[inline]
    pub fn new(text: &str) -> Option<Self> {
        let bits = NonZeroU64::new(Self::pack_text(text).to_le())?;
        let is_in_no_number = |byte| matches!(byte, b',' | b'/' | b':' | b'=' | b'_');
        let fits = match text.as_bytes() {
            // A possible number needs a heap object, which caches the parse result.
            [b'0'..=b'9', ..] | [b'-' | b'.', b'0'..=b'9' | b'.', ..] => {
                is_plain(text) && text.bytes().any(is_in_no_number)
            }
            [only] => only.is_ascii(),
            _ => is_plain(text),
        };
        fits.then_some(Self(bits))
    }

    #[inline]
    pub fn from_char(character: char) -> Option<Self> {
        let fits = character.is_ascii() && !character.is_ascii_digit();
        NonZeroU64::new(u64::from(character).to_le()).filter(|_| fits).map(Self)
    }

    /// Returns the [`Short::to_bits`] of `text`, or 0 if it has the wrong length or ends in a zero
    /// byte.
    #[inline(always)]
    pub fn pack_text(text: &str) -> u64 {
        let (bytes, length) = (text.as_bytes(), text.len());
        let at = |position: usize| u64::from(bytes[position]) << (8 * position);
        match (bytes.first_chunk(), bytes.last_chunk()) {
            _ if length > Self::MAX_LENGTH || bytes.last().is_none_or(|&last| last == 0) => 0,
            (Some(&head), Some(&tail)) => {
                let (head, tail) = (u32::from_le_bytes(head), u32::from_le_bytes(tail));
                u64::from(head) | u64::from(tail) << (8 * (length - 4))
            }
            _ => at(0) | at(length / 2) | at(length - 1),
        }
    }

    #[inline]
    pub fn to_bits(self) -> u64 {
        u64::from_le(self.0.get())
    }

    #[inline]
    fn len(self) -> usize {
        Self::MAX_LENGTH - self.to_bits().leading_zeros() as usize / 8
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        let length = self.len();
        // SAFETY: see the module's comment.
        unsafe {
            let bytes = std::slice::from_raw_parts(std::ptr::from_ref(&self.0).cast(), length);
            str::from_utf8_unchecked(bytes)
        }
    }

    /// Returns the text as a number, which it is only for spellings of `Inf` and `NaN`.
    #[inline]
    pub fn to_number(self) -> Option<Number> {
        let bits = self.to_bits();
        let unsigned = if bits as u8 == b'-' { bits >> 8 } else { bits };
        let [first, second, third, ..] = (unsigned | 0x20_20_20).to_le_bytes();
        matches!(&[first, second, third], b"inf" | b"nan")
            .then(|| number::parse_number(self.as_str()))?
    }
}

/// Joins short texts and small counts, as in `item$n`, for as long as they fit in one word.
#[derive(Default)]
pub(crate) struct Packer {
    bits: u64,
    length: usize,
    /// Whether a character that is not plain has been added.
    has_special_char: bool,
}

impl Packer {
    /// Appends the text of `value`. Returns `None` if it does not fit.
    #[inline(always)]
    pub fn push(&mut self, value: &Value) -> Option<()> {
        let (bits, length) = match value.0 {
            Repr::Empty => return Some(()),
            Repr::Short(short) => (short.to_bits(), short.len()),
            Repr::Int(count @ 0..100_000_000) => pack_digits(count as u32),
            _ => return None,
        };
        (self.length + length <= Short::MAX_LENGTH).then_some(())?;
        // A text that is longer than a character is plain throughout.
        self.has_special_char |= !IS_PLAIN[usize::from(bits as u8)];
        self.bits |= bits << (8 * self.length);
        self.length += length;
        Some(())
    }

    #[inline(always)]
    pub fn finish(self) -> Value {
        let Some(text) = NonZeroU64::new(self.bits.to_le()).map(Short) else { return Value::EMPTY };
        let may_be_number = matches!(self.bits as u8, b'0'..=b'9' | b'-' | b'.');
        if self.has_special_char || may_be_number {
            text.as_str().into()
        } else {
            Value(Repr::Short(text))
        }
    }
}

/// Returns the at most eight decimal digits of `number`, packed like [`Short::to_bits`], and their
/// count.
#[inline(always)]
fn pack_digits(mut number: u32) -> (u64, usize) {
    let (mut bits, mut count) = (0, 0);
    while count == 0 || number > 0 {
        bits = bits << 8 | u64::from(u32::from(b'0') + number % 10);
        (number, count) = (number / 10, count + 1);
    }
    (bits, count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packing_matches_joining() {
        let parts = ["", "a", "-", ".", " ", ",", "0", "7", "1200", "99999999", "Inf", "x1", "e"];
        let parts = parts.map(Value::from);
        for first in &parts {
            for last in &parts {
                let (mut packer, text) = (Packer::default(), format!("{first}{last}"));
                let packed = packer.push(first).and_then(|()| packer.push(last));
                assert_eq!(packed.is_some(), text.len() <= Short::MAX_LENGTH, "{text}");
                if packed.is_some() {
                    let (packed, joined) = (packer.finish(), Value::from(&*text));
                    let kind = |value: &Value| std::mem::discriminant(&value.0);
                    assert_eq!((kind(&packed), packed), (kind(&joined), joined));
                }
            }
        }
    }

    #[test]
    fn a_text_round_trips_or_is_rejected() {
        for text in ["a", " ", "{", "-", "-nocase", "ab", "abc", "::a/b.c", "3,4", "eight_ch"] {
            assert_eq!(Short::new(text).unwrap().as_str(), text);
        }
        for text in ["", "\0", "a\0", "é", "7", "-1", ".5", "0x1f", "1e5", "a b", "$a", "nine_char"]
        {
            assert!(Short::new(text).is_none(), "{text:?}");
        }
    }
}
