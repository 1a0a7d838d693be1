//! Escapes text from another host for safe display.
//!
//! Control characters can move a terminal's cursor, overwrite its contents or start a new line in a
//! log. They are replaced by escapes such as `\u{1b}`, so nothing is hidden either.

use std::fmt::Write;

/// Escapes every control character in `text`, so that it stays on one line.
pub fn escape_line(text: &str) -> String {
    escape_control_characters(text, |_| false)
}

/// Escapes the control characters in `text` except newlines and tabs, so that it cannot overwrite
/// earlier output.
pub fn escape_multiline(text: &str) -> String {
    escape_control_characters(&text.replace("\r\n", "\n"), |character| {
        matches!(character, '\n' | '\t')
    })
}

fn escape_control_characters(text: &str, is_allowed: impl Fn(char) -> bool) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() || reorders) && !is_allowed(character) {
            write!(safe, "{}", character.escape_default()).ok();
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Decodes UTF-8 that arrives in chunks, which may end within a character.
#[derive(Debug, Default)]
pub struct Utf8Decoder {
    unfinished: Vec<u8>,
}

impl Utf8Decoder {
    /// Returns whether the last chunk ended at a character boundary.
    pub fn is_at_char_boundary(&self) -> bool {
        self.unfinished.is_empty()
    }

    /// Returns the text that `bytes_received` completes. Invalid UTF-8 becomes U+FFFD.
    pub fn decode(&mut self, bytes_received: &[u8]) -> String {
        let mut bytes = std::mem::take(&mut self.unfinished);
        bytes.extend(bytes_received);
        let tail = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        if str::from_utf8(tail).is_err_and(|error| error.error_len().is_none()) {
            self.unfinished = bytes.split_off(bytes.len() - tail.len());
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(escape_multiline("a\x1b[2J\tb\r\nc\rd\u{9b}é"), "a\\u{1b}[2J\tb\nc\\rd\\u{9b}é");
        assert_eq!(escape_line("ok\nINFO forged\u{202e}"), "ok\\nINFO forged\\u{202e}");
    }

    #[test]
    fn a_character_may_be_split_between_chunks() {
        let mut decoder = Utf8Decoder::default();
        let text: String = "aé€😀".bytes().map(|byte| decoder.decode(&[byte])).collect();
        assert_eq!(text, "aé€😀");
        assert_eq!(decoder.decode(b"\xffx"), "\u{fffd}x");
    }
}
