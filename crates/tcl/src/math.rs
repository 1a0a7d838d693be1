//! The operators of `expr`: on 64-bit integers where they suffice, and else on doubles or on
//! integers of any size.

mod big;
pub(crate) mod digits;
pub(crate) mod metered;

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::FromPrimitive;

use crate::exception::{Exception, Result};
use crate::value::convert::parse_boolean_word;
use crate::value::{Number, Value, WordNumber};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UnaryOp {
    Negate,
    Plus,
    Complement,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitOr,
    BitXor,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    StringEqual,
    StringNotEqual,
    In,
    NotIn,
}

impl UnaryOp {
    pub fn apply(self, operand: &Value) -> Result<Value> {
        match self {
            Self::Plus => Ok(parse_numeric_operand(operand, "+")?.into()),
            Self::Negate => Ok(match parse_numeric_operand(operand, "-")? {
                Number::Int(int) => {
                    int.checked_neg().map_or_else(|| (-BigInt::from(int)).into(), Value::from)
                }
                Number::Double(double) => (-double).into(),
                Number::Big(big) => (-big).into(),
            }),
            Self::Complement => Ok(match parse_numeric_operand(operand, "~")? {
                Number::Int(int) => (!int).into(),
                Number::Double(_) => return Err(build_operand_error(operand, "~")),
                Number::Big(big) => (!big).into(),
            }),
            Self::Not => {
                let truth =
                    parse_numeric_operand(operand, "!").map(|number| number.to_double() != 0.0);
                Ok((!truth.or_else(|error| parse_boolean_word(&operand.text()).ok_or(error))?)
                    .into())
            }
        }
    }
}

impl BinaryOp {
    #[inline]
    pub fn apply(self, left: &Value, right: &Value) -> Result<Value> {
        self.apply_to_cached_numbers(left, right)
            .map_or_else(|| self.apply_to_values(left, right), Ok)
    }

    /// Returns the result if both operands already have numeric representations and no error or
    /// overflow occurs.
    #[inline(always)]
    pub fn apply_to_cached_numbers(self, left: &Value, right: &Value) -> Option<Value> {
        match (left.get_cached_number()?, right.get_cached_number()?) {
            (WordNumber::Int(left), WordNumber::Int(right)) => {
                self.apply_to_ints(left, right).map(Value::from)
            }
            // Some powers are errors even though their results are not NaN.
            _ if self == Self::Power => None,
            (left, right) => {
                self.apply_to_doubles(left.to_double(), right.to_double()).map(Value::from)
            }
        }
    }

    #[inline(never)]
    pub fn apply_to_values(self, left: &Value, right: &Value) -> Result<Value> {
        let Some(symbol) = self.get_arithmetic_symbol() else {
            return self.evaluate_predicate(left, right).map(Value::from);
        };
        let takes_doubles = matches!(
            self,
            Self::Add | Self::Subtract | Self::Multiply | Self::Divide | Self::Power
        );
        let operand = |value| match parse_numeric_operand(value, symbol)? {
            Number::Double(_) if !takes_doubles => Err(build_operand_error(value, symbol)),
            number => Ok(number),
        };
        let (left, right) = (operand(left)?, operand(right)?);
        if let (Number::Int(left), Number::Int(right)) = (&left, &right)
            && let Some(int) = self.apply_to_ints(*left, *right)
        {
            return Ok(int.into());
        }
        if !matches!(left, Number::Double(_)) && !matches!(right, Number::Double(_)) {
            let [left, right] = [left, right].map(|number| number.into_big().unwrap_or_default());
            return big::apply_operator(self, left, right).map(Value::from);
        }
        let (left, right) = (left.to_double(), right.to_double());
        if self == Self::Power && left == 0.0 && right < 0.0 {
            return Err(build_zero_power_error());
        }
        self.apply_to_doubles(left, right).map(Value::from).ok_or_else(build_domain_error)
    }

    fn get_arithmetic_symbol(self) -> Option<&'static str> {
        Some(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
            Self::Power => "**",
            Self::ShiftLeft => "<<",
            Self::ShiftRight => ">>",
            Self::BitAnd => "&",
            Self::BitOr => "|",
            Self::BitXor => "^",
            _ => return None,
        })
    }

    /// Returns whether the operator yields a boolean.
    pub fn is_predicate(self) -> bool {
        self.get_arithmetic_symbol().is_none()
    }

    /// Returns the result for integer operands, or `None` on error or 64-bit overflow.
    #[inline(always)]
    pub fn apply_to_ints(self, left: i64, right: i64) -> Option<i64> {
        let rounds_down = |remainder: i64| remainder != 0 && (remainder < 0) != (right < 0);
        match self {
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => Some(left.checked_div(right)? - i64::from(rounds_down(left % right))),
            Self::Remainder => left
                .checked_rem(right)
                .map(|rest| if rounds_down(rest) { rest + right } else { rest }),
            Self::Power => left.checked_pow(u32::try_from(right).ok()?),
            Self::ShiftLeft => left
                .checked_shl(u32::try_from(right).ok()?)
                .filter(|shifted| shifted >> right == left),
            Self::ShiftRight => (right >= 0).then(|| left >> right.min(63)),
            Self::BitAnd => Some(left & right),
            Self::BitOr => Some(left | right),
            Self::BitXor => Some(left ^ right),
            Self::StringEqual | Self::StringNotEqual | Self::In | Self::NotIn => None,
            _ => Some(self.accepts_ordering(Some(left.cmp(&right))).into()),
        }
    }

    /// Returns the arithmetic result for floating-point operands, or `None` if it is NaN.
    #[inline(always)]
    pub fn apply_to_doubles(self, left: f64, right: f64) -> Option<f64> {
        let result = match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Power => left.powf(right),
            _ => return None,
        };
        (!result.is_nan()).then_some(result)
    }

    /// Returns the result of a comparison or membership test.
    pub fn evaluate_predicate(self, left: &Value, right: &Value) -> Result<bool> {
        Ok(match self {
            Self::StringEqual => left == right,
            Self::StringNotEqual => left != right,
            Self::In | Self::NotIn => {
                let items = right.as_list()?;
                wayfare_engine::meter::work(items.len());
                items.contains(left) == (self == Self::In)
            }
            _ => self.accepts_ordering(compare_values(left, right)),
        })
    }

    /// Returns whether the comparison is true for `order`, which is `None` if an operand is NaN.
    #[inline(always)]
    pub fn accepts_ordering(self, order: Option<Ordering>) -> bool {
        match order {
            Some(Ordering::Less) => matches!(self, Self::Less | Self::LessOrEqual | Self::NotEqual),
            Some(Ordering::Equal) => {
                matches!(self, Self::Equal | Self::LessOrEqual | Self::GreaterOrEqual)
            }
            Some(Ordering::Greater) => {
                matches!(self, Self::Greater | Self::GreaterOrEqual | Self::NotEqual)
            }
            None => self == Self::NotEqual,
        }
    }
}

/// Compares `left` and `right` numerically if both are numbers, and otherwise as strings.
pub(crate) fn compare_values(left: &Value, right: &Value) -> Option<Ordering> {
    match (left.get_cached_number(), right.get_cached_number()) {
        (Some(WordNumber::Int(left)), Some(WordNumber::Int(right))) => {
            return Some(left.cmp(&right));
        }
        (Some(WordNumber::Double(left)), Some(WordNumber::Double(right))) => {
            return left.partial_cmp(&right);
        }
        _ => {}
    }
    match left.to_number().and_then(|left| Some((left, right.to_number()?))) {
        Some((left, right)) => compare_numbers(&left, &right),
        None => Some(left.text().cmp(&right.text())),
    }
}

/// Compares two numbers exactly, even if an integer is not representable as a double.
pub(crate) fn compare_numbers(left: &Number, right: &Number) -> Option<Ordering> {
    match (left, right) {
        (Number::Int(left), Number::Int(right)) => Some(left.cmp(right)),
        (Number::Double(left), Number::Double(right)) => left.partial_cmp(right),
        (Number::Double(_), _) => compare_numbers(right, left).map(Ordering::reverse),
        (Number::Int(int), Number::Double(double)) if int.unsigned_abs() <= 1 << 53 => {
            (*int as f64).partial_cmp(double)
        }
        (_, Number::Double(double)) => match BigInt::from_f64(*double) {
            Some(whole) => Some(left.clone().into_big()?.cmp(&whole)),
            None => 0.0.partial_cmp(double),
        },
        (Number::Big(left), Number::Big(right)) => Some(left.cmp(right)),
        (Number::Big(big), Number::Int(_)) => Some(big.cmp(&BigInt::ZERO)),
        (Number::Int(_), Number::Big(big)) => Some(BigInt::ZERO.cmp(big)),
    }
}

/// Returns the result of an expression with no final operator: numbers get their canonical string.
pub(crate) fn canonicalize_value(value: &Value) -> Result<Value> {
    match value.to_number() {
        Some(Number::Double(double)) if double.is_nan() => Err(build_domain_error()),
        Some(number) => Ok(number.into()),
        None => Ok(value.clone()),
    }
}

fn parse_numeric_operand(operand: &Value, symbol: &str) -> Result<Number> {
    let is_nan = |number: &Number| matches!(number, Number::Double(double) if double.is_nan());
    operand
        .to_number()
        .filter(|number| !is_nan(number))
        .ok_or_else(|| build_operand_error(operand, symbol))
}

fn build_operand_error(operand: &Value, symbol: &str) -> Exception {
    let description = match operand.to_number() {
        Some(number) if number.to_double().is_nan() => "non-numeric floating-point value",
        Some(_) => "floating-point value",
        None if operand.is_empty() => "empty string",
        None if operand.looks_like_bad_octal() => "invalid octal number",
        None => "non-numeric string",
    };
    Exception::error(format!("can't use {description} as operand of \"{symbol}\"")).with_code([
        "ARITH",
        "DOMAIN",
        description,
    ])
}

pub(crate) fn build_arithmetic_error(class: &str, message: &str) -> Exception {
    Exception::error(message).with_code(["ARITH", class, message])
}

pub(crate) fn build_domain_error() -> Exception {
    build_arithmetic_error("DOMAIN", "domain error: argument not in valid range")
}

fn build_zero_power_error() -> Exception {
    build_arithmetic_error("DOMAIN", "exponentiation of zero by negative power")
}
