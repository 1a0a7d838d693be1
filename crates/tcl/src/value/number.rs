//! Parsing and formatting of numbers.

use std::fmt::Write;

use arrayvec::ArrayString;
use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};
use wayfare_engine::meter;

use super::{Value, list, precision};
use crate::math::digits;

/// A value seen as a number. `Big` holds only what does not fit in `Int`.
#[derive(Clone, Debug, PartialEq)]
// With its tag in a byte of the `BigInt`, it would be moved in odd pieces, which stalls the processor.
#[repr(u64)]
pub enum Number {
    /// A 64-bit integer.
    Int(i64),
    /// A floating-point number.
    Double(f64),
    /// An integer that does not fit in 64 bits.
    Big(BigInt),
}

/// A number that fits in a word.
#[derive(Clone, Copy)]
pub(crate) enum WordNumber {
    Int(i64),
    Double(f64),
}

impl WordNumber {
    #[inline(always)]
    pub fn to_double(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Double(double) => double,
        }
    }
}

impl Number {
    /// Returns the nearest double.
    pub fn to_double(&self) -> f64 {
        match self {
            Self::Int(int) => *int as f64,
            Self::Double(double) => *double,
            Self::Big(big) => big.to_f64().unwrap_or(f64::NAN),
        }
    }

    /// Returns the low 64 bits of an integer, in two's complement.
    #[inline]
    pub fn to_low_bits(&self) -> i64 {
        match self {
            Self::Int(int) => *int,
            Self::Double(double) => *double as i64,
            Self::Big(big) => {
                let low = big.iter_u64_digits().next().unwrap_or(0).cast_signed();
                if big.is_negative() { low.wrapping_neg() } else { low }
            }
        }
    }

    /// Returns the integer, or `None` for a double.
    pub fn into_big(self) -> Option<BigInt> {
        match self {
            Self::Int(int) => Some(int.into()),
            Self::Double(_) => None,
            Self::Big(big) => Some(big),
        }
    }
}

impl From<BigInt> for Number {
    fn from(big: BigInt) -> Self {
        big.to_i64().map_or(Self::Big(big), Self::Int)
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        match number {
            Number::Int(int) => int.into(),
            Number::Double(double) => double.into(),
            Number::Big(big) => big.into(),
        }
    }
}

/// Returns the integer whose canonical text is exactly `text`.
#[inline]
pub(crate) fn parse_canonical_int(text: &str) -> Option<i64> {
    match text.as_bytes() {
        [digit @ b'0'..=b'9'] => Some((digit - b'0').into()),
        [b'1'..=b'9', .., b'0'..=b'9'] | [b'-', b'1'..=b'9', ..] => text.parse().ok(),
        _ => None,
    }
}

/// Reads all of `text` as a number, with optional white space around it.
pub(crate) fn parse_number(text: &str) -> Option<Number> {
    if let Some(int) = parse_canonical_int(text) {
        return Some(Number::Int(int));
    }
    let text = list::trim_space(text);
    parse_prefix(text).filter(|&(_, length)| length == text.len()).map(|(number, _)| number)
}

/// A number parsed from the start of a text, and its length in bytes.
type Prefix = Option<(Number, usize)>;

/// Reads the longest number at the start of `text`.
pub(crate) fn parse_prefix(text: &str) -> Prefix {
    parse_signed(text, |unsigned| {
        parse_radix_prefixed(unsigned).or_else(|| parse_decimal(unsigned, 8))
    })
}

/// Reads the longest integer at the start of `text`.
pub(crate) fn parse_integer_prefix(text: &str) -> Prefix {
    parse_signed(text, |unsigned| {
        let radix = if unsigned.starts_with('0') { 8 } else { 10 };
        parse_radix_prefixed(unsigned).or_else(|| parse_digits_from(unsigned, 0, radix))
    })
}

/// Parses an optional sign, and calls `unsigned` to parse the rest.
pub(crate) fn parse_signed(text: &str, unsigned: impl FnOnce(&str) -> Prefix) -> Prefix {
    let sign = usize::from(text.starts_with(['+', '-']));
    let (number, length) = unsigned(&text[sign..])?;
    let number = match number {
        _ if !text.starts_with('-') => number,
        Number::Int(int) => Number::Int(-int),
        Number::Double(double) => Number::Double(-double),
        Number::Big(big) => (-big).into(),
    };
    Some((number, sign + length))
}

/// Reads an integer that starts with `0x`, `0o` or `0b`.
fn parse_radix_prefixed(text: &str) -> Prefix {
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => parse_digits_from(text, 2, 16),
        [b'0', b'o' | b'O', ..] => parse_digits_from(text, 2, 8),
        [b'0', b'b' | b'B', ..] => parse_digits_from(text, 2, 2),
        _ => None,
    }
}

/// Reads a double, or a bare integer. One with a leading zero is in the radix `after_zero`.
pub(crate) fn parse_decimal(text: &str, after_zero: u32) -> Prefix {
    let bytes = text.as_bytes();
    if !matches!(bytes, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) {
        return parse_special(text);
    }
    let digits = |from| find_digits_end(text, from, 10);
    let whole = digits(0);
    let mut end = if bytes.get(whole) == Some(&b'.') { digits(whole + 1) } else { whole };
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        let exponent = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        end = Some(digits(exponent)).filter(|&after| after > exponent).unwrap_or(end);
    }
    if end == whole {
        return parse_digits_from(text, 0, if bytes[0] == b'0' { after_zero } else { 10 });
    }
    Some((Number::Double(text[..end].parse().ok()?), end))
}

/// Reads the digits that start at `from` as an integer of any size.
pub(crate) fn parse_digits_from(text: &str, from: usize, radix: u32) -> Prefix {
    let end = find_digits_end(text, from, radix);
    let run = text.get(from..end).filter(|run| !run.is_empty())?;
    let number = match i64::from_str_radix(run, radix) {
        Ok(int) => Number::Int(int),
        Err(_) => Number::Big(digits::parse_digits(run.as_bytes(), radix)?.into()),
    };
    Some((number, end))
}

fn find_digits_end(text: &str, from: usize, radix: u32) -> usize {
    let count =
        text.bytes().skip(from).take_while(|&byte| char::from(byte).is_digit(radix)).count();
    meter::work(count);
    from + count
}

/// Reads `Inf`, `Infinity`, `NaN` or `NaN(hex digits)`, in any case.
fn parse_special(text: &str) -> Prefix {
    let starts =
        |word: &&str| text.get(..word.len()).is_some_and(|head| head.eq_ignore_ascii_case(word));
    let word = ["infinity", "inf", "nan"].into_iter().find(starts)?;
    if word != "nan" {
        return Some((Number::Double(f64::INFINITY), word.len()));
    }
    let payload = text[3..].strip_prefix('(').and_then(|rest| {
        let (inside, _) = rest.split_once(')')?;
        let hex: String = inside.split_ascii_whitespace().collect();
        let valid = hex.len() <= 13 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        Some((u64::from_str_radix(&hex, 16).ok().filter(|_| valid)?, inside.len() + 2))
    });
    let (payload, length) = payload.unwrap_or((0, 0));
    Some((Number::Double(f64::from_bits(f64::NAN.to_bits() | payload)), 3 + length))
}

pub(super) fn format_int(int: i64) -> ArrayString<32> {
    let mut text = ArrayString::new();
    text.push_str(itoa::Buffer::new().format(int));
    text
}

pub(super) fn format_big(big: &BigInt) -> String {
    let mut text = digits::format_digits(big.magnitude(), 10);
    if big.is_negative() {
        text.insert(0, '-');
    }
    text
}

/// Formats `double` so that it never parses as an integer.
pub(super) fn format_double(double: f64) -> ArrayString<32> {
    let mut text = ArrayString::new();
    let sign = if double.is_sign_negative() { "-" } else { "" };
    let written = if double.is_nan() {
        match double.to_bits() & ((1 << 51) - 1) {
            0 => write!(text, "{sign}NaN"),
            payload => write!(text, "{sign}NaN({payload:x})"),
        }
    } else if double.is_infinite() {
        write!(text, "{sign}Inf")
    } else {
        text.push_str(sign);
        precision::write_magnitude(&mut text, double.abs(), precision::get_digits())
    };
    written.expect("a double prints in 32 bytes");
    text
}
