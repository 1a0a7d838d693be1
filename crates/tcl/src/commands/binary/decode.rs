//! `binary decode`. Each decoder tolerates the same input as Tcl's, and reports the same character
//! in errors.

use wayfare_engine::meter;

use crate::exception::{Exception, Result};
use crate::value::{Text, Value, list};

struct Input<'a> {
    text: Text<'a>,
    is_strict: bool,
}

impl<'a> Input<'a> {
    fn new(args: &'a [Value]) -> Result<Self> {
        let (options, data) = args.split_at(args.len() - 1);
        for option in options {
            option.match_exact_keyword("option", &["-strict"])?;
        }
        let text = data[0].text();
        meter::reserve(text.len());
        Ok(Self { text, is_strict: !options.is_empty() })
    }

    fn iter_bytes(&self) -> impl Iterator<Item = (usize, u8)> {
        self.text.bytes().inspect(|_| meter::work(1)).enumerate()
    }

    fn build_invalid_char_error(&self, description: &str, offset: usize) -> Exception {
        let character = self.text[self.text.floor_char_boundary(offset)..].chars().next();
        let character = character.unwrap_or_default();
        Exception::error(format!("invalid {description} \"{character}\" at position {offset}"))
            .with_code(["TCL", "BINARY", "DECODE", "INVALID"])
    }
}

/// Collects digits of a few bits each into bytes.
#[derive(Default)]
struct Bits {
    bytes: Vec<u8>,
    pending: u32,
    count: u32,
}

impl Bits {
    #[inline]
    fn push(&mut self, digit: u8, width: u32) {
        self.pending = self.pending << width | u32::from(digit);
        self.count += width;
        if self.count >= 8 {
            self.count -= 8;
            self.bytes.push((self.pending >> self.count) as u8);
        }
    }
}

pub(super) fn run_decode_hex(args: &[Value]) -> Result<Value> {
    let (input, mut bits) = (Input::new(args)?, Bits::default());
    for (offset, byte) in input.iter_bytes() {
        match char::from(byte).to_digit(16) {
            Some(digit) => bits.push(digit as u8, 4),
            None if list::is_space(byte) && !input.is_strict => {}
            None => return Err(input.build_invalid_char_error("hexadecimal digit", offset)),
        }
    }
    Ok(Value::bytes(bits.bytes))
}

pub(super) fn run_decode_base64(args: &[Value]) -> Result<Value> {
    let (input, mut bits) = (Input::new(args)?, Bits::default());
    let invalid = |offset| Err(input.build_invalid_char_error("base64 character", offset));
    // Six bits are pending after the first character of a group, and none after the last.
    for (offset, byte) in input.iter_bytes() {
        let digit = match byte {
            b'A'..=b'Z' => byte - b'A',
            b'a'..=b'z' => byte - b'a' + 26,
            b'0'..=b'9' => byte - b'0' + 52,
            b'+' => 62,
            b'/' => 63,
            b'=' if matches!(bits.count, 2 | 4) => {
                let padding = &input.text[offset..];
                if input.is_strict && padding != "=" && (padding != "==" || bits.count == 2) {
                    return invalid(offset | 3);
                }
                break;
            }
            _ if input.is_strict => return invalid(offset),
            _ => continue,
        };
        bits.push(digit, 6);
    }
    if input.is_strict && bits.count == 6 {
        return invalid(input.text.len() - 1);
    }
    Ok(Value::bytes(bits.bytes))
}

pub(super) fn run_decode_uuencode(args: &[Value]) -> Result<Value> {
    let (input, mut bits) = (Input::new(args)?, Bits::default());
    let digit_of = |byte: u8| matches!(byte, b' '..=b'`').then(|| (byte - b' ') & 63);
    let short_data_error =
        || Exception::error("short uuencode data").with_code(["TCL", "BINARY", "DECODE", "SHORT"]);
    // How many bytes there will be once the current line is complete.
    let (mut line_end, mut state) = (0, LineState::LineStart);
    for (offset, byte) in input.iter_bytes() {
        match (digit_of(byte), state) {
            (Some(length), LineState::LineStart | LineState::LineEnd) => {
                line_end = bits.bytes.len() + usize::from(length);
                state = LineState::Data;
            }
            (Some(digit), _) => {
                bits.push(digit, 6);
                if bits.count == 0 && bits.bytes.len() >= line_end {
                    bits.bytes.truncate(line_end);
                    state = LineState::LineEnd;
                }
            }
            // The last group of a line need not be filled up.
            (None, LineState::Data | LineState::LineEnd)
                if byte == b'\n' && bits.bytes.len() >= line_end =>
            {
                bits.bytes.truncate(line_end);
                (bits.count, state) = (0, LineState::LineStart);
            }
            (None, LineState::LineEnd) if !input.is_strict && list::is_space(byte) => {}
            (None, LineState::LineStart | LineState::Data) if !input.is_strict => {}
            (None, LineState::Data) if byte == b'\n' => return Err(short_data_error()),
            (None, LineState::Data) if list::is_space(byte) => {}
            (None, _) => return Err(input.build_invalid_char_error("uuencode character", offset)),
        }
    }
    while bits.count != 0 {
        bits.push(b' ', 6);
    }
    if input.is_strict && bits.bytes.len() < line_end {
        return Err(short_data_error());
    }
    bits.bytes.truncate(line_end);
    Ok(Value::bytes(bits.bytes))
}

#[derive(Clone, Copy)]
enum LineState {
    LineStart,
    Data,
    LineEnd,
}
