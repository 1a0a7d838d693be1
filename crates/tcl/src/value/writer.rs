//! A string builder.

use std::ops::{Deref, DerefMut};

use arrayvec::ArrayString;
use compact_str::CompactString;
use wayfare_engine::meter;

use super::{Repr, Value};

/// A string builder that reports its allocations to the meter. Short text is stored inline.
#[derive(Default)]
pub(crate) struct Writer {
    short: ArrayString<{ Self::INLINE_CAPACITY }>,
    /// Holds the text once its capacity is nonzero.
    long: String,
}

impl Writer {
    pub const INLINE_CAPACITY: usize = 128;

    #[inline]
    fn is_short(&self) -> bool {
        self.long.capacity() == 0
    }

    /// Reserves capacity for `bytes` more bytes.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) {
        if !self.is_short() || bytes > self.short.remaining_capacity() {
            self.reserve_long(bytes);
        }
    }

    fn reserve_long(&mut self, bytes: usize) {
        if self.is_short() {
            meter::reserve(bytes);
            self.long.reserve((self.short.len() + bytes).max(2 * Self::INLINE_CAPACITY));
            self.long.push_str(&self.short);
        } else if bytes > self.long.capacity() - self.long.len() {
            meter::reserve(bytes);
            self.long.reserve(bytes);
        }
    }

    #[inline]
    pub fn push_str(&mut self, tail: &str) {
        if !tail.is_empty() && (!self.is_short() || self.short.try_push_str(tail).is_err()) {
            self.push_long(tail);
        }
    }

    #[inline(never)]
    fn push_long(&mut self, tail: &str) {
        meter::work(1 + tail.len() / 16);
        self.reserve_long(tail.len());
        self.long.push_str(tail);
    }

    #[inline]
    pub fn push(&mut self, character: char) {
        if !self.is_short() || self.short.try_push(character).is_err() {
            self.push_long(character.encode_utf8(&mut [0; 4]));
        }
    }

    pub fn push_value(&mut self, value: &Value) {
        match &value.0 {
            Repr::Heap(object) => self.push_str(object.text()),
            Repr::Int(int) => self.push_str(itoa::Buffer::new().format(*int)),
            _ => self.push_str(&value.text()),
        }
    }

    /// Returns the text and clears the writer. It takes `&mut self`, since a move would copy the
    /// inline buffer.
    #[inline]
    pub fn finish(&mut self) -> Value {
        let text =
            if self.is_short() { self.short.as_str().into() } else { self.finish_text().into() };
        self.short.clear();
        text
    }

    /// Like [`Writer::finish`].
    pub fn finish_text(&mut self) -> CompactString {
        let text = match self.is_short() {
            true => self.short.as_str().into(),
            false => std::mem::take(&mut self.long).into(),
        };
        self.short.clear();
        text
    }
}

impl Deref for Writer {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        if self.is_short() { &self.short } else { &self.long }
    }
}

impl DerefMut for Writer {
    #[inline]
    fn deref_mut(&mut self) -> &mut str {
        if self.is_short() { &mut self.short } else { &mut self.long }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_preserved_when_it_exceeds_the_inline_capacity() {
        for reserved in [0, 1000] {
            let (mut writer, mut plain) = (Writer::default(), String::new());
            writer.push('<');
            writer.reserve(reserved);
            for number in 0..200 {
                writer.push('é');
                writer.push_value(&number.into());
                plain += &format!("é{number}");
                assert_eq!(writer[1..], plain);
            }
            assert_eq!(writer.finish(), *format!("<{plain}"));
        }
    }
}
