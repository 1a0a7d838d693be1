//! The input buffer, and its conversion to lines and text.
//!
//! Data is stored as bytes until a script reads it, so that the encoding can change at any point
//! and `tell` is exact.

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::{Chunk, LineEnd};
use crate::encoding::{Decoder, Encoding};
use crate::interp::is_default;
use crate::value::Value;

#[derive(Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Input {
    #[serde(with = "serde_bytes", skip_serializing_if = "Vec::is_empty")]
    bytes: Vec<u8>,
    /// How many of the bytes have been taken.
    #[serde(skip_serializing_if = "is_default")]
    taken: usize,
    /// How many unread bytes are known to hold no line end, which keeps long lines linear.
    #[serde(skip)]
    searched: usize,
    /// The text so far of a `read` that is waiting for more, and its length in characters.
    #[serde(skip_serializing_if = "is_default")]
    gathered: (String, usize),
    /// The last line ended in a return, so a newline that comes next is part of that end.
    #[serde(skip_serializing_if = "is_default")]
    after_return: bool,
    pub decoder: Decoder,
    pub line_end: LineEnd,
    #[serde(skip_serializing_if = "is_default")]
    pub end_mark: Option<u8>,
    #[serde(skip_serializing_if = "is_default")]
    pub state: ReadState,
    /// The agent migrated before the end of this input, so the remainder is unavailable.
    #[serde(skip_serializing_if = "is_default")]
    pub is_cut: bool,
}

/// The outcome of the latest read attempt.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum ReadState {
    #[default]
    Flowing,
    Blocked,
    /// End of file on the device. A file may still grow, so the next read tries again.
    Ended,
    /// The `-eofchar` was reached. Only a seek clears this state.
    Marked,
}

impl Default for Input {
    fn default() -> Self {
        Self {
            bytes: Vec::new(),
            taken: 0,
            searched: 0,
            gathered: Default::default(),
            after_return: false,
            decoder: Decoder::default(),
            line_end: LineEnd::Auto,
            end_mark: None,
            state: ReadState::Flowing,
            is_cut: false,
        }
    }
}

impl Input {
    #[inline]
    pub fn unread_bytes(&self) -> &[u8] {
        self.bytes.get(self.taken..).unwrap_or_default()
    }

    pub fn is_at_end(&self) -> bool {
        self.state == ReadState::Marked
            || self.state == ReadState::Ended && self.unread_bytes().is_empty()
    }

    /// Returns a copy without the buffered bytes, which may be sent to another host.
    pub fn clone_without_data(&self) -> Self {
        let is_cut = !self.bytes.is_empty() && !self.is_at_end();
        Self { is_cut, state: self.state, ..Self::default() }
    }

    pub fn is_blocked(&self) -> bool {
        self.state == ReadState::Blocked
    }

    /// Returns whether a read would return data or end of file without using the device.
    pub fn is_ready(&self) -> bool {
        self.state == ReadState::Marked || !self.is_blocked() && !self.unread_bytes().is_empty()
    }

    /// Starts a `gets` or a `read`.
    #[inline]
    pub fn begin_read(&mut self) {
        if self.state != ReadState::Marked {
            self.state = ReadState::Flowing;
        }
    }

    /// Clears the search offset and read state, which depend on the channel's settings.
    pub fn reset_scan_state(&mut self) {
        (self.searched, self.state) = (0, ReadState::Flowing);
    }

    /// Removes and returns the unread bytes.
    pub fn take_unread(&mut self) -> Vec<u8> {
        let unread = self.unread_bytes().to_vec();
        (self.bytes, self.taken, self.after_return) = (Vec::new(), 0, false);
        self.reset_scan_state();
        unread
    }

    pub fn append_chunk(&mut self, chunk: Chunk) {
        self.bytes.drain(..self.taken.min(self.bytes.len()));
        self.taken = 0;
        if self.bytes.is_empty() {
            self.bytes = chunk.bytes;
        } else {
            meter::reserve(chunk.bytes.len());
            self.bytes.extend(chunk.bytes);
        }
        if chunk.is_last {
            self.state = ReadState::Ended;
        } else if chunk.is_blocked {
            self.state = ReadState::Blocked;
        }
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        self.taken += count;
        self.searched = 0;
    }

    /// The size of an ASCII character.
    #[inline]
    fn get_ascii_width(&self) -> usize {
        self.decoder.encoding().get_ascii_width()
    }

    /// The ASCII character at an offset of the unread bytes, if a whole one may be there.
    #[inline]
    fn get_ascii_at(&self, offset: usize) -> Option<u8> {
        match self.unread_bytes().get(offset..offset + self.get_ascii_width())? {
            [byte] | [byte, 0] => Some(*byte),
            _ => Some(u8::MAX),
        }
    }

    /// The first of two ASCII characters or the end mark, within a range of the unread bytes.
    #[inline]
    fn find_delimiter(
        &self,
        [first, second]: [u8; 2],
        from: usize,
        to: usize,
    ) -> Option<(usize, u8)> {
        let (bytes, width) = (self.unread_bytes().get(from..to)?, self.get_ascii_width());
        let mut hits = memchr::memchr3_iter(first, second, self.end_mark.unwrap_or(first), bytes);
        let is_whole = |&offset: &usize| {
            width == 1
                || (from + offset).is_multiple_of(2)
                    && self.get_ascii_at(from + offset) == Some(bytes[offset])
        };
        let found = hits.find(is_whole);
        meter::work(found.unwrap_or(bytes.len()) / 16);
        found.map(|offset| (from + offset, bytes[offset]))
    }

    #[inline]
    fn skip_split_newline(&mut self) {
        if self.after_return
            && let Some(next) = self.get_ascii_at(0)
        {
            self.after_return = false;
            if next == b'\n' {
                self.advance(self.get_ascii_width());
            }
        }
    }

    /// Consumes the next carriage return, and the newline after it whenever that arrives.
    fn take_any_line_end(&mut self) {
        self.advance(self.get_ascii_width());
        self.after_return = true;
        self.skip_split_newline();
    }

    /// Removes and returns the next complete line. At end of file, returns the remaining text.
    #[inline]
    pub fn take_line(&mut self) -> Option<Value> {
        self.skip_split_newline();
        let (width, length) = (self.get_ascii_width(), self.unread_bytes().len());
        let delimiters = match self.line_end {
            LineEnd::Auto => *b"\n\r",
            LineEnd::Lf | LineEnd::CrLf => *b"\n\n",
            LineEnd::Cr => *b"\r\r",
        };
        let mut from = self.searched;
        while let Some((offset, found)) = self.find_delimiter(delimiters, from, length) {
            if Some(found) == self.end_mark {
                self.state = ReadState::Marked;
                return (offset > 0).then(|| self.take_bytes_as_text(offset));
            }
            let (start, size) = match self.line_end {
                LineEnd::CrLf
                    if offset >= width && self.get_ascii_at(offset - width) == Some(b'\r') =>
                {
                    (offset - width, 2 * width)
                }
                LineEnd::CrLf => {
                    from = offset + width;
                    continue;
                }
                _ => (offset, width),
            };
            let line = self.take_bytes_as_text(start);
            self.begin_read();
            if found == b'\r' && self.line_end == LineEnd::Auto {
                self.take_any_line_end();
            } else {
                self.advance(size);
            }
            return Some(line);
        }
        self.searched = length.saturating_sub(width - 1);
        (self.state == ReadState::Ended && length > 0).then(|| self.take_bytes_as_text(length))
    }

    #[inline]
    fn take_bytes_as_text(&mut self, count: usize) -> Value {
        let bytes = &self.bytes[self.taken..self.taken + count];
        let text = match str::from_utf8(bytes) {
            Ok(text) if self.decoder.encoding() == Encoding::UTF8 => text.into(),
            _ => {
                let mut text = String::new();
                self.decoder.decode(bytes, &mut text, true);
                text.into()
            }
        };
        self.advance(count);
        text
    }

    /// Returns `count` characters, or fewer at end of file or when blocked. Returns `None` if more
    /// bytes are needed. With `allow_partial`, one character is enough.
    pub fn take_text(&mut self, count: usize, allow_partial: bool) -> Option<Value> {
        self.skip_split_newline();
        let is_verbatim = self.line_end == LineEnd::Lf && self.end_mark.is_none();
        if is_verbatim && self.decoder.encoding() == Encoding::LATIN1 && self.gathered.1 == 0 {
            let available = count.min(self.unread_bytes().len());
            return self.update_read_completion(available, count, allow_partial).then(|| {
                meter::reserve(available);
                let bytes = self.unread_bytes()[..available].to_vec();
                self.advance(available);
                Value::bytes(bytes)
            });
        }
        while self.gathered.1 < count && self.decode_segment(count - self.gathered.1) {}
        self.update_read_completion(self.gathered.1, count, allow_partial)
            .then(|| std::mem::take(&mut self.gathered).0.into())
    }

    /// Updates the read state, and returns whether the read is complete.
    fn update_read_completion(
        &mut self,
        received: usize,
        requested: usize,
        allow_partial: bool,
    ) -> bool {
        if received >= requested && self.state != ReadState::Marked {
            self.state = ReadState::Flowing;
        }
        received >= requested || allow_partial && received > 0 || self.state != ReadState::Flowing
    }

    /// Decodes up to and including the next line ending. Returns whether to continue.
    fn decode_segment(&mut self, max_chars: usize) -> bool {
        /// No character takes more bytes, with the escape sequence before it.
        const MAX_CHAR_BYTES: usize = 8;
        let length = self.unread_bytes().len();
        let window = length.min(max_chars.saturating_mul(MAX_CHAR_BYTES));
        let stop = match (self.line_end, self.end_mark) {
            (LineEnd::Lf, None) => None,
            (LineEnd::Lf, Some(mark)) => self.find_delimiter([mark; 2], 0, window),
            _ => self.find_delimiter(*b"\r\r", 0, window),
        };
        let end = stop.map_or(window, |(offset, _)| offset);
        let is_whole = stop.is_some() || end == length && self.state == ReadState::Ended;
        let (text, count) = &mut self.gathered;
        let (bytes, before) =
            (self.bytes.get(self.taken..self.taken + end).unwrap_or_default(), text.len());
        let used = self.decoder.decode_up_to(bytes, text, is_whole, max_chars);
        let added = text[before..].chars().count();
        *count += added;
        self.advance(used);
        match stop {
            _ if added == max_chars => false,
            Some((_, found)) if Some(found) == self.end_mark => {
                self.state = ReadState::Marked;
                false
            }
            Some(_) => self.translate_carriage_return(),
            None => used > 0,
        }
    }

    fn translate_carriage_return(&mut self) -> bool {
        let width = self.get_ascii_width();
        let (translated, size) = match (self.line_end, self.get_ascii_at(width)) {
            (LineEnd::CrLf, None) if self.state != ReadState::Ended => return false,
            (LineEnd::CrLf, Some(b'\n')) => ('\n', 2 * width),
            (LineEnd::CrLf, _) => ('\r', width),
            _ => ('\n', width),
        };
        if self.line_end == LineEnd::Auto {
            self.take_any_line_end()
        } else {
            self.advance(size)
        }
        self.gathered.0.push(translated);
        self.gathered.1 += 1;
        true
    }
}
