//! The integer conversions of `format`.

use compact_str::{CompactString, format_compact};
use num_bigint::Sign;

use super::{Field, Size};
use crate::exception::{Result, bail};
use crate::math::digits;
use crate::value::{Value, Writer};

pub(super) fn write_integer(
    mut field: Field,
    conversion: char,
    value: &Value,
    out: &mut Writer,
) -> Result<()> {
    let (radix, prefix) = match conversion {
        'o' => (8, "0"),
        'x' => (16, "0x"),
        'X' => (16, "0X"),
        'b' => (2, "0b"),
        _ => (10, ""),
    };
    let is_signed = matches!(conversion, 'd' | 'i') || field.size == Size::Unlimited;
    let (is_negative, mut digits) = if field.size != Size::Unlimited {
        let (is_negative, magnitude) =
            truncate_to_size(value.as_low_bits()?, field.size, is_signed);
        (is_negative, format_digits(magnitude, radix))
    } else if conversion == 'u' {
        bail!(["TCL", "FORMAT", "BADUNSIGNED"], "unsigned bignum format is invalid")
    } else {
        let big = value.as_big()?;
        (big.sign() == Sign::Minus, digits::format_digits(big.magnitude(), radix).into())
    };
    if conversion == 'X' {
        digits.make_ascii_uppercase();
    }
    let sign = match (is_negative, is_signed) {
        (true, _) => "-",
        (_, true) => field.plus,
        _ => "",
    };
    let zeros = field.precision.map_or(0, |precision| precision.saturating_sub(digits.len()));
    let starts_with_zero = zeros > 0 || digits == "0";
    let prefix = if field.alternate && !(radix == 8 && starts_with_zero) { prefix } else { "" };
    field.zero_padded &= field.precision.is_none();
    field.write_number([sign, prefix], zeros, &digits, out)
}

/// Whether `int` is negative at this size, and its magnitude.
fn truncate_to_size(int: i64, size: Size, is_signed: bool) -> (bool, u64) {
    match (size, is_signed) {
        (Size::Short, true) => ((int as i16) < 0, (int as i16).unsigned_abs().into()),
        (Size::Short, false) => (false, (int as u16).into()),
        (_, true) => (int < 0, int.unsigned_abs()),
        (_, false) => (false, int.cast_unsigned()),
    }
}

fn format_digits(magnitude: u64, radix: u32) -> CompactString {
    match radix {
        2 => format_compact!("{magnitude:b}"),
        8 => format_compact!("{magnitude:o}"),
        16 => format_compact!("{magnitude:x}"),
        _ => itoa::Buffer::new().format(magnitude).into(),
    }
}
