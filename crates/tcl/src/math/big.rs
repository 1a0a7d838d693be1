//! Arithmetic on integers of any size.

use num_bigint::{BigInt, Sign};
use num_integer::Integer;
use num_traits::{Signed, ToPrimitive, Zero};

use super::metered::{self, reserve_bits};
use super::{BinaryOp, build_arithmetic_error, build_zero_power_error};
use crate::exception::{Exception, Result, bail};
use crate::value::convert::build_overflow_error;

/// Tcl rejects exponents at or above this limit.
const EXPONENT_LIMIT: u32 = 1 << 28;
/// The maximum size of a product or power, equal to that of the largest shift.
const MAX_BITS: u64 = 1 << 31;

pub(super) fn apply_operator(op: BinaryOp, left: BigInt, right: BigInt) -> Result<BigInt> {
    reserve_bits(left.bits() + right.bits());
    Ok(match op {
        BinaryOp::Divide | BinaryOp::Remainder if right.is_zero() => {
            return Err(build_arithmetic_error("DIVZERO", "divide by zero"));
        }
        BinaryOp::ShiftLeft | BinaryOp::ShiftRight if right.is_negative() => {
            bail!("negative shift argument")
        }
        BinaryOp::Add => left + right,
        BinaryOp::Subtract => left - right,
        BinaryOp::Multiply => {
            check_size(left.bits() + right.bits())?;
            BigInt::from_biguint(
                left.sign() * right.sign(),
                metered::multiply_magnitudes(left.magnitude(), right.magnitude()),
            )
        }
        BinaryOp::Divide => divide_floor(&left, &right).0,
        BinaryOp::Remainder => divide_floor(&left, &right).1,
        BinaryOp::Power => compute_power(left, &right)?,
        BinaryOp::ShiftLeft if left.is_zero() => left,
        BinaryOp::ShiftLeft => {
            let too_large = || Exception::error(&build_overflow_error().value);
            let shift = right.to_i32().ok_or_else(too_large)?.unsigned_abs();
            reserve_bits(shift.into());
            left << shift
        }
        BinaryOp::ShiftRight => {
            let shift = right.to_u64().unwrap_or(u64::MAX).min(left.bits());
            left >> shift
        }
        BinaryOp::BitAnd => left & right,
        BinaryOp::BitOr => left | right,
        BinaryOp::BitXor => left ^ right,
        test => test.accepts_ordering(Some(left.cmp(&right))).into(),
    })
}

fn compute_power(base: BigInt, exponent: &BigInt) -> Result<BigInt> {
    Ok(match base.to_i8() {
        _ if exponent.is_zero() => 1.into(),
        Some(0) if exponent.is_negative() => return Err(build_zero_power_error()),
        Some(-1) if exponent.is_even() => 1.into(),
        Some(-1..=1) => base,
        _ if exponent.is_negative() => 0.into(),
        _ => {
            let Some(exponent) = exponent.to_u32().filter(|&exponent| exponent < EXPONENT_LIMIT)
            else {
                bail!("exponent too large")
            };
            // The last squaring holds its operand, the halves of that, and their products.
            let bits = (base.bits() - 1).saturating_mul(exponent.into());
            reserve_bits(bits.saturating_mul(4));
            check_size(bits)?;
            let sign = if exponent % 2 == 0 { Sign::Plus } else { base.sign() };
            BigInt::from_biguint(sign, metered::compute_power(base.magnitude(), exponent))
        }
    })
}

/// Returns the quotient rounded down, and a remainder with the divisor's sign.
fn divide_floor(left: &BigInt, right: &BigInt) -> (BigInt, BigInt) {
    let (quotient, remainder) = metered::divide_magnitudes(left.magnitude(), right.magnitude());
    let quotient = BigInt::from_biguint(left.sign() * right.sign(), quotient);
    let remainder = BigInt::from_biguint(left.sign(), remainder);
    if remainder.sign() == -right.sign() {
        (quotient - 1, remainder + right)
    } else {
        (quotient, remainder)
    }
}

fn check_size(bits: u64) -> Result<()> {
    if bits > MAX_BITS { Err(build_overflow_error()) } else { Ok(()) }
}
