//! Backslash substitution.

use compact_str::CompactString;

/// Returns the character for the backslash sequence at the start of `text`, and the sequence's
/// length in bytes.
pub(crate) fn decode_sequence(text: &str) -> (char, usize) {
    let Some(letter) = text[1..].chars().next() else { return ('\\', 1) };
    let simple = match letter {
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        '\n' => {
            return (
                ' ',
                2 + text[2..].bytes().take_while(|byte| matches!(byte, b' ' | b'\t')).count(),
            );
        }
        'x' | 'u' | 'U' | '0'..='7' => return decode_numeric(text, letter).unwrap_or((letter, 2)),
        other => other,
    };
    (simple, 1 + letter.len_utf8())
}

fn decode_numeric(text: &str, letter: char) -> Option<(char, usize)> {
    let (code, length) = read_code(text, letter)?;
    // Scripts written for 16-bit characters encode the others as surrogate pairs.
    if (0xd800..0xdc00).contains(&code)
        && text[length..].starts_with("\\u")
        && let Some((low @ 0xdc00..0xe000, more)) = read_code(&text[length..], 'u')
    {
        return Some((
            char::from_u32(0x10000 + ((code - 0xd800) << 10) + low - 0xdc00)?,
            length + more,
        ));
    }
    Some((char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), length))
}

/// Reads as many digits as the kind of sequence allows, stopping before the code grows too large.
fn read_code(text: &str, letter: char) -> Option<(u32, usize)> {
    let (start, radix, max_digits, max_code) = match letter {
        'x' => (2, 16, 2, 0xff),
        'u' => (2, 16, 4, 0xffff),
        'U' => (2, 16, 8, 0x10_ffff),
        _ => (1, 8, 3, 0xff),
    };
    let digits = text[start..].chars().take(max_digits).map_while(|digit| digit.to_digit(radix));
    let codes = digits.scan(0, |code, digit| {
        *code = *code * radix + digit;
        (*code <= max_code).then_some(*code)
    });
    codes.zip(start + 1..).last()
}

/// Substitutes every backslash sequence in `text`.
pub(crate) fn decode_all(mut text: &str) -> CompactString {
    let mut decoded = CompactString::with_capacity(text.len());
    while let Some(offset) = text.find('\\') {
        let (character, length) = decode_sequence(&text[offset..]);
        decoded.push_str(&text[..offset]);
        decoded.push(character);
        text = &text[offset + length..];
    }
    decoded.push_str(text);
    decoded
}

/// Replaces each backslash-newline in `text` with a space, the only substitution made between
/// braces.
///
/// `on_join` receives the offset of each such space in the result.
pub(crate) fn join_lines(mut text: &str, mut on_join: impl FnMut(usize)) -> CompactString {
    let mut joined = CompactString::with_capacity(text.len());
    while let Some(offset) = text.find('\\') {
        let length = decode_sequence(&text[offset..]).1;
        if text[offset + 1..].starts_with('\n') {
            joined.push_str(&text[..offset]);
            on_join(joined.len());
            joined.push(' ');
        } else {
            joined.push_str(&text[..offset + length]);
        }
        text = &text[offset + length..];
    }
    joined.push_str(text);
    joined
}
