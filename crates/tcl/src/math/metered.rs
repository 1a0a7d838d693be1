//! Multiplication, division and roots of large magnitudes, in steps that the meter can interrupt.
//!
//! The library's routines are not interruptible and take superlinear time. They receive only
//! operands that they finish in about a millisecond, and larger ones are halved until they are that
//! small. Each recursion halves a size, so the depth is logarithmic.

use num_bigint::BigUint;
use num_integer::Integer;
use num_traits::One;
use wayfare_engine::meter;

/// The maximum cost of one step, as the product of the operand lengths in words.
const MAX_MULTIPLY_COST: u64 = 1 << 21;
const MAX_DIVIDE_COST: u64 = 1 << 15;
/// With an operand of this few words, any operation takes linear time.
const SHORT_OPERAND_WORDS: u64 = 4;

/// Reserves memory with the meter for a number of `bits` bits.
pub(crate) fn reserve_bits(bits: u64) {
    meter::reserve(usize::try_from(bits / 8).unwrap_or(usize::MAX));
}

/// Returns whether an operation on `left_bits` and `right_bits` fits in one step. If so, charges
/// its cost.
fn try_charge_single_step(left_bits: u64, right_bits: u64, limit: u64) -> bool {
    let (left, right) = (left_bits.div_ceil(64), right_bits.div_ceil(64));
    let is_small = left.min(right) <= SHORT_OPERAND_WORDS || left.saturating_mul(right) <= limit;
    if is_small {
        meter::work(usize::try_from(left * right / 4).unwrap_or(usize::MAX));
    }
    is_small
}

/// Returns the bits of `number` from `at` upward, and the bits below `at`.
fn split_at_bit(number: &BigUint, at: u64) -> (BigUint, BigUint) {
    reserve_bits(number.bits());
    let high = number >> at;
    let low = number - (&high << at);
    (high, low)
}

/// Multiplies `left` by `right` with Karatsuba's algorithm.
pub(crate) fn multiply_magnitudes(left: &BigUint, right: &BigUint) -> BigUint {
    reserve_bits(left.bits() + right.bits());
    if try_charge_single_step(left.bits(), right.bits(), MAX_MULTIPLY_COST) {
        return left * right;
    }
    let (long, short) = if left.bits() >= right.bits() { (left, right) } else { (right, left) };
    let half = (long.bits() / 2).next_multiple_of(64);
    let (long_high, long_low) = split_at_bit(long, half);
    if short.bits() <= half {
        return (multiply_magnitudes(&long_high, short) << half)
            + multiply_magnitudes(&long_low, short);
    }
    let (short_high, short_low) = split_at_bit(short, half);
    let (high, low) =
        (multiply_magnitudes(&long_high, &short_high), multiply_magnitudes(&long_low, &short_low));
    let middle =
        multiply_magnitudes(&(long_high + long_low), &(short_high + short_low)) - &high - &low;
    (((high << half) + middle) << half) + low
}

/// Returns the quotient and the remainder. `divisor` must not be zero.
pub(crate) fn divide_magnitudes(dividend: &BigUint, divisor: &BigUint) -> (BigUint, BigUint) {
    reserve_bits(dividend.bits());
    let quotient_bits = dividend.bits().saturating_sub(divisor.bits());
    if try_charge_single_step(quotient_bits, divisor.bits(), MAX_DIVIDE_COST) {
        return dividend.div_rem(divisor);
    }
    let surplus = divisor.bits().saturating_sub(quotient_bits + 64);
    if surplus > 0 {
        // The top of a long divisor gives a quotient that is right, or too large by one.
        let (estimate, _) = divide_magnitudes(&(dividend >> surplus), &(divisor >> surplus));
        let product = multiply_magnitudes(&estimate, divisor);
        return if product > *dividend {
            (estimate - 1u8, dividend + divisor - product)
        } else {
            (estimate, dividend - product)
        };
    }
    let half = quotient_bits / 2;
    let (high, low) = split_at_bit(dividend, half);
    let (upper, carried) = divide_magnitudes(&high, divisor);
    let (lower, remainder) = divide_magnitudes(&((carried << half) + low), divisor);
    ((upper << half) + lower, remainder)
}

pub(crate) fn compute_power(base: &BigUint, exponent: u32) -> BigUint {
    // Factors of two only shift the result.
    let twos = base.trailing_zeros().unwrap_or(0);
    let odd = base >> twos;
    let mut result = BigUint::one();
    for bit in (0..u32::BITS - exponent.leading_zeros()).rev() {
        result = multiply_magnitudes(&result, &result);
        if exponent >> bit & 1 == 1 {
            result = multiply_magnitudes(&result, &odd);
        }
    }
    result << (twos * u64::from(exponent))
}

/// Returns the square root of `number`, rounded down, by one Newton step from the root of its upper
/// half.
pub(crate) fn compute_square_root(number: &BigUint) -> BigUint {
    const MAX_DIRECT_BITS: u64 = 4096;
    if number.bits() <= MAX_DIRECT_BITS {
        meter::work(number.bits() as usize);
        return number.sqrt();
    }
    let dropped = number.bits() / 4 - 2;
    let guess = compute_square_root(&(number >> (2 * dropped))) << dropped;
    let root = (divide_magnitudes(number, &guess).0 + guess) >> 1u8;
    if multiply_magnitudes(&root, &root) > *number { root - 1u8 } else { root }
}

#[cfg(test)]
mod tests {
    use wayfare_engine::meter::{Interrupt, Stop};

    use super::*;

    /// Returns numbers with irregular bits, and numbers with runs of ones and zeros that cause
    /// carries.
    fn create_samples() -> Vec<BigUint> {
        let ones = (BigUint::one() << 130_000u32) - 1u8;
        let irregular = |base: u8, exponent| BigUint::from(base).pow(exponent);
        vec![irregular(3, 300), irregular(7, 9000), irregular(3, 100_000), &ones + 1u8, ones]
    }

    #[test]
    fn chunked_arithmetic_matches_the_library() {
        let samples = create_samples();
        for left in &samples {
            for right in &samples {
                let product = left * right;
                assert!(multiply_magnitudes(left, right) == product);
                assert!(divide_magnitudes(&product, right) == (left.clone(), BigUint::ZERO));
                assert!(divide_magnitudes(&(product - 1u8), right) == (left - 1u8, right - 1u8));
            }
            assert!(compute_square_root(&(left * left)) == *left);
            assert!(compute_square_root(&(left * left - 1u8)) == left - 1u8);
        }
        assert_eq!(compute_power(&12u8.into(), 777), BigUint::from(12u8).pow(777));
    }

    #[test]
    fn an_interrupt_ends_a_huge_power() {
        let interrupt = Interrupt::default();
        interrupt.raise();
        let watched =
            meter::watch(usize::MAX, &interrupt, || compute_power(&3u8.into(), 100_000_000).bits());
        assert_eq!(watched.result, Err(Stop::Interrupted));
    }
}
