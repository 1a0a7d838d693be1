//! The `binary` ensemble, and the templates that `binary format` and `binary scan` share.

mod decode;
mod encode;
mod pack;
mod unpack;

use super::format::Template;
use super::string::MAX_SIZE;
use crate::exception::{Exception, Result, bail};
use crate::interp::builtin::{Builtin, UNBOUNDED};

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::ensemble("binary", "tcl::binary"),
    Builtin::pure("tcl::binary::format", "formatString ?arg ...?", pack::run_binary_format),
    Builtin::plain(
        "tcl::binary::scan",
        "value formatString ?varName ...?",
        unpack::run_binary_scan,
    ),
    Builtin::ensemble("tcl::binary::encode", "tcl::binary::encode"),
    Builtin::pure("tcl::binary::encode::base64", encode::USAGE, encode::run_encode_base64)
        .with_arity(1, UNBOUNDED),
    Builtin::pure("tcl::binary::encode::hex", "data", encode::run_encode_hex),
    Builtin::pure("tcl::binary::encode::uuencode", encode::USAGE, encode::run_encode_uuencode)
        .with_arity(1, UNBOUNDED),
    Builtin::ensemble("tcl::binary::decode", "tcl::binary::decode"),
    Builtin::pure("tcl::binary::decode::base64", "?options? data", decode::run_decode_base64),
    Builtin::pure("tcl::binary::decode::hex", "?options? data", decode::run_decode_hex),
    Builtin::pure("tcl::binary::decode::uuencode", "?options? data", decode::run_decode_uuencode),
];

#[derive(Clone, Copy)]
enum Kind {
    /// `a` and `A`.
    Bytes {
        padding: u8,
    },
    /// `b`, `B`, `h` and `H`.
    Digits(Digits),
    Number(Layout),
    /// `x`.
    Forward,
    /// `X`.
    Back,
    /// `@`.
    Seek,
}

/// How binary or hexadecimal digits are packed into bytes.
#[derive(Clone, Copy)]
struct Digits {
    bits: usize,
    high_first: bool,
}

impl Digits {
    fn count_per_byte(self) -> usize {
        8 / self.bits
    }

    /// Returns the bit offset, within its byte, of the digit at `index`.
    fn compute_shift(self, index: usize) -> usize {
        let from_low = index % self.count_per_byte() * self.bits;
        if self.high_first { 8 - self.bits - from_low } else { from_low }
    }
}

#[derive(Clone, Copy)]
struct Layout {
    size: usize,
    is_big_endian: bool,
    is_float: bool,
    is_unsigned: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Count {
    Absent,
    All,
    Exactly(usize),
}

impl Count {
    /// Returns the count, using `all` for `*`.
    fn resolve(self, all: usize) -> usize {
        match self {
            Self::Absent => 1,
            Self::All => all,
            Self::Exactly(count) => count,
        }
    }
}

/// Reads the next field of a template.
fn parse_next_field(template: &mut Template<'_>) -> Result<Option<(Kind, Count)>> {
    const NATIVE: bool = cfg!(target_endian = "big");
    let reported_char = template.0.chars().next().unwrap_or_default();
    while template.consume_byte(b' ') {}
    let Some(letter) = template.next_char() else { return Ok(None) };
    let is_unsigned = template.consume_byte(b'u');
    let count = match template.parse_number() {
        Some(count) => Count::Exactly(count.min(MAX_SIZE)),
        None if template.consume_byte(b'*') => Count::All,
        None => Count::Absent,
    };
    let is_upper = letter.is_ascii_uppercase();
    let number = |size, is_big_endian, is_float| {
        Kind::Number(Layout { size, is_big_endian, is_float, is_unsigned })
    };
    let kind = match letter {
        'a' => Kind::Bytes { padding: 0 },
        'A' => Kind::Bytes { padding: b' ' },
        'b' | 'B' => Kind::Digits(Digits { bits: 1, high_first: is_upper }),
        'h' | 'H' => Kind::Digits(Digits { bits: 4, high_first: is_upper }),
        'c' => number(1, false, false),
        's' | 'S' => number(2, is_upper, false),
        't' => number(2, NATIVE, false),
        'i' | 'I' => number(4, is_upper, false),
        'n' => number(4, NATIVE, false),
        'w' | 'W' => number(8, is_upper, false),
        'm' => number(8, NATIVE, false),
        'r' | 'R' => number(4, is_upper, true),
        'f' => number(4, NATIVE, true),
        'q' | 'Q' => number(8, is_upper, true),
        'd' => number(8, NATIVE, true),
        'x' => Kind::Forward,
        'X' => Kind::Back,
        '@' if count == Count::Absent => bail!("missing count for \"@\" field specifier"),
        '@' => Kind::Seek,
        _ => bail!("bad field specifier \"{reported_char}\""),
    };
    Ok(Some((kind, count)))
}

fn build_missing_argument_error() -> Exception {
    Exception::error("not enough arguments for all format specifiers")
}
