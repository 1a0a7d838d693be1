//! Conversion between large magnitudes and digit strings.
//!
//! A power-of-two radix takes linear time. Decimal conversion uses divide and conquer with the
//! metered arithmetic of [`metered`](super::metered), so it is fast and interruptible.

use num_bigint::BigUint;
use wayfare_engine::meter;

use super::metered::{divide_magnitudes, multiply_magnitudes, reserve_bits};

/// How many decimal digits the library converts at once.
const CHUNK_DIGITS: usize = 1024;

/// Returns ten to the power of `CHUNK_DIGITS`, of twice that, and so on, until the exponent is at
/// least half of `digits`.
fn compute_scales(digits: usize) -> Vec<BigUint> {
    let mut scales: Vec<BigUint> = Vec::new();
    while CHUNK_DIGITS << scales.len() < digits {
        let first = || BigUint::from(10u8).pow(CHUNK_DIGITS as u32);
        scales.push(scales.last().map_or_else(first, |last| multiply_magnitudes(last, last)));
    }
    scales
}

pub(crate) fn format_digits(number: &BigUint, radix: u32) -> String {
    reserve_bits(number.bits() * 8 / u64::from(radix.ilog2()));
    if radix != 10 {
        return number.to_str_radix(radix);
    }
    let max_digits = (number.bits() as f64 * std::f64::consts::LOG10_2) as usize + 2;
    let mut text = String::with_capacity(max_digits);
    format_decimal(number, &compute_scales(max_digits), &mut text);
    text
}

/// Appends `number` to `text`. Every chunk after the first is padded with zeros.
fn format_decimal(number: &BigUint, scales: &[BigUint], text: &mut String) {
    let Some((scale, smaller)) = scales.split_last() else {
        let chunk = number.to_str_radix(10);
        meter::work(chunk.len());
        if !text.is_empty() {
            text.extend(std::iter::repeat_n('0', CHUNK_DIGITS - chunk.len()));
        }
        return text.push_str(&chunk);
    };
    let (high, low) = divide_magnitudes(number, scale);
    if high != BigUint::ZERO || !text.is_empty() {
        format_decimal(&high, smaller, text);
    }
    format_decimal(&low, smaller, text);
}

/// Parses `digits`, which must all be valid in `radix`.
pub(crate) fn parse_digits(digits: &[u8], radix: u32) -> Option<BigUint> {
    meter::reserve(digits.len());
    if radix == 10 {
        parse_decimal(digits, &compute_scales(digits.len()))
    } else {
        BigUint::parse_bytes(digits, radix)
    }
}

fn parse_decimal(digits: &[u8], scales: &[BigUint]) -> Option<BigUint> {
    let Some((scale, smaller)) = scales.split_last() else {
        meter::work(digits.len());
        return BigUint::parse_bytes(digits, 10);
    };
    match digits.split_at(digits.len().saturating_sub(CHUNK_DIGITS << smaller.len())) {
        ([], low) => parse_decimal(low, smaller),
        (high, low) => Some(
            multiply_magnitudes(&parse_decimal(high, smaller)?, scale)
                + parse_decimal(low, smaller)?,
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recursive_decimal_conversion_matches_the_library() {
        for length in [
            1,
            CHUNK_DIGITS - 1,
            CHUNK_DIGITS,
            CHUNK_DIGITS + 1,
            2 * CHUNK_DIGITS,
            9 * CHUNK_DIGITS + 5,
        ] {
            let power_of_ten = BigUint::from(10u8).pow(length as u32);
            for number in
                [&power_of_ten - 1u8, &power_of_ten / 7u8, &power_of_ten + 1u8, power_of_ten]
            {
                let text = number.to_string();
                assert_eq!(format_digits(&number, 10), text);
                assert_eq!(parse_digits(text.as_bytes(), 10), Some(number));
            }
        }
    }
}
