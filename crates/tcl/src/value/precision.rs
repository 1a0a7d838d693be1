//! The number of digits with which a double is formatted, as set by `tcl_precision`.
//!
//! Formatting has no access to the interpreter. So the setting is stored in the interpreter, with
//! which it migrates, and is copied to a thread-local while that interpreter runs.

use std::cell::Cell;
use std::fmt::{self, Write};

use arrayvec::ArrayString;

/// With this many significant digits, every double reads back as itself.
pub(crate) const MAX_DIGITS: u8 = 17;

thread_local! {
    static DIGITS: Cell<u8> = const { Cell::new(0) };
}

/// Returns the current precision. 0 means the shortest text that round-trips.
#[inline]
pub(crate) fn get_digits() -> u8 {
    DIGITS.get()
}

pub(crate) fn set_digits(digits: u8) {
    DIGITS.set(digits.min(MAX_DIGITS));
}

/// Restores the previous precision when dropped.
pub(crate) struct PrecisionGuard(u8);

pub(crate) fn override_digits(digits: u8) -> PrecisionGuard {
    let previous = get_digits();
    set_digits(digits);
    PrecisionGuard(previous)
}

impl Drop for PrecisionGuard {
    fn drop(&mut self) {
        set_digits(self.0);
    }
}

/// Writes the finite `magnitude` with at most `limit` significant digits, or the fewest that
/// round-trip if `limit` is 0.
pub(super) fn write_magnitude(out: &mut impl Write, magnitude: f64, limit: u8) -> fmt::Result {
    const ZEROS: &str = "0000000000000000";
    let mut text = ArrayString::<32>::new();
    if limit > 0 {
        write!(text, "{magnitude:.*e}", usize::from(limit) - 1)?;
    } else {
        // Of two shortest forms that are equally near, this picks the even one, as Tcl does.
        text.push_str(ryu::Buffer::new().format_finite(magnitude));
        if (1e-4..1e15).contains(&magnitude) {
            return out.write_str(&text);
        }
    }
    let (digits, exponent) = extract_significant_digits(&text);
    let (first, rest) = digits.split_at_checked(1).unwrap_or(("0", ""));
    match exponent {
        -4..0 => write!(out, "0.{}{first}{rest}", &ZEROS[..exponent.unsigned_abs() - 1]),
        0..17 => match rest.split_at_checked(exponent.unsigned_abs()) {
            Some((whole, fraction)) if !fraction.is_empty() => {
                write!(out, "{first}{whole}.{fraction}")
            }
            _ => write!(out, "{first}{rest}{}.0", &ZEROS[rest.len()..exponent.unsigned_abs()]),
        },
        _ => {
            let point = if rest.is_empty() { "" } else { "." };
            let width = if limit == 0 { 2 } else { 3 };
            write!(out, "{first}{point}{rest}e{exponent:+0width$}")
        }
    }
}

/// Returns the digits of `decimal` without leading or trailing zeros, and the exponent of the
/// first.
fn extract_significant_digits(decimal: &str) -> (ArrayString<32>, isize) {
    let (mantissa, exponent) = decimal.split_once('e').unwrap_or((decimal, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = ArrayString::new();
    whole.chars().chain(fraction.chars()).skip_while(|&c| c == '0').for_each(|c| digits.push(c));
    let last = exponent.parse().unwrap_or(0) - fraction.len() as isize;
    let first = if digits.is_empty() { 0 } else { last + digits.len() as isize - 1 };
    digits.truncate(digits.trim_end_matches('0').len());
    (digits, first)
}
