//! Constant-time indexing of text by character.
//!
//! Text is UTF-8. If it is all ASCII, a character's index is its byte offset. Otherwise the object
//! caches the offset of every [`STRIDE`]th character, and the rest are found by a short scan.

use std::ops::Range;

use wayfare_engine::meter;

use super::{Form, Repr, Value};

const STRIDE: usize = 32;

impl Value {
    /// Returns the length in characters.
    #[inline]
    pub fn char_count(&self) -> usize {
        match &self.0 {
            Repr::Heap(object) if object.char_count.get() != 0 => object.char_count.get() as usize,
            _ => self.count_chars(),
        }
    }

    fn count_chars(&self) -> usize {
        let Repr::Heap(object) = &self.0 else { return self.text().len() };
        if object.form() == Form::Bytes {
            return object.bytes().len();
        }
        meter::work(object.text().len() / 8);
        let count = object.text().chars().count();
        object.char_count.set(u32::try_from(count).unwrap_or(0));
        count
    }

    /// Returns the byte offset of character `index`, or the text's length if `index` is out of
    /// range.
    pub fn to_byte_offset(&self, index: usize) -> usize {
        let (text, count) = (self.text(), self.char_count());
        let object = match &self.0 {
            Repr::Heap(object) if count != text.len() && index < count => object,
            _ => return if index < count { index } else { text.len() },
        };
        let advance = |from: usize, chars: usize| {
            let bytes = &text.as_bytes()[from..];
            if bytes.get(..=chars).is_some_and(<[u8]>::is_ascii) {
                return from + chars;
            }
            text[from..].char_indices().nth(chars).map_or(text.len(), |(offset, _)| from + offset)
        };
        if index < STRIDE {
            return advance(0, index);
        }
        let mut checkpoints = object.rare().checkpoints.borrow_mut();
        while checkpoints.len() < index / STRIDE {
            meter::work(STRIDE);
            let next = advance(checkpoints.last().copied().unwrap_or(0), STRIDE);
            checkpoints.push(next);
        }
        advance(checkpoints[index / STRIDE - 1], index % STRIDE)
    }

    /// Returns the index of the character that starts at byte `offset`.
    pub fn to_char_index(&self, offset: usize) -> usize {
        let (text, count) = (self.text(), self.char_count());
        match &self.0 {
            _ if count == text.len() => offset,
            Repr::Heap(object) if count > STRIDE => {
                self.to_byte_offset(count - 1);
                let checkpoints = object.rare().checkpoints.borrow();
                let passed = checkpoints.partition_point(|&checkpoint| checkpoint <= offset);
                let from = passed.checked_sub(1).map_or(0, |last| checkpoints[last]);
                passed * STRIDE + text[from..offset].chars().count()
            }
            _ => text[..offset].chars().count(),
        }
    }

    /// Returns the character at `index`, which must be less than [`Value::char_count`].
    #[inline]
    pub(crate) fn get_char(&self, index: usize) -> Value {
        if let Repr::Heap(object) = &self.0 {
            if object.form() == Form::Bytes {
                return self.substring(index..index + 1);
            }
            let text = object.text().as_bytes();
            if object.char_count.get() as usize == text.len() {
                return char::from(text[index]).into();
            }
        }
        let text = self.text();
        let offset =
            if self.char_count() == text.len() { index } else { self.to_byte_offset(index) };
        text[offset..].chars().next().map(Value::from).unwrap_or_default()
    }

    /// Returns the characters in `range`, which must lie within [`Value::char_count`].
    pub fn substring(&self, range: Range<usize>) -> Value {
        if self.form() == Form::Bytes {
            meter::reserve(range.len());
            return Value::bytes(self.as_bytes()[range].to_vec());
        }
        let text = self.text();
        if self.char_count() == text.len() {
            return text[range].into();
        }
        text[self.to_byte_offset(range.start)..self.to_byte_offset(range.end)].into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_and_indices_match_a_linear_scan_while_the_text_grows() {
        let mut value = Value::EMPTY;
        for _ in 0..30 {
            value.push_str("aé€😀b");
            for (index, (offset, _)) in value.text().char_indices().enumerate() {
                assert_eq!(
                    (value.to_byte_offset(index), value.to_char_index(offset)),
                    (offset, index)
                );
            }
        }
    }
}
