//! The functions of `expr`, which are the commands in `tcl::mathfunc`.

pub(crate) mod random;

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::{FromPrimitive, Signed};

use crate::exception::{Exception, Result, bail};
use crate::interp::builtin::{Builtin, UNBOUNDED};
use crate::math::{self, UnaryOp, metered};
use crate::value::convert::build_overflow_error;
use crate::value::{Number, Value};

/// Defines a function of fixed arity. It checks the argument count itself, because math functions
/// have their own error message.
macro_rules! function {
    ($name:literal, |$($argument:ident),+| $body:expr) => {
        Builtin::pure(concat!("tcl::mathfunc::", $name), "", |args| {
            let [$($argument),+] = expect_arguments($name, args)?;
            $body
        })
        .with_arity(0, UNBOUNDED)
    };
}

/// Defines a function from doubles to a double.
macro_rules! real {
    ($name:literal, $function:expr) => {
        function!($name, |x| check_domain($function(x.as_double()?)))
    };
    ($name:literal, $function:expr, 2) => {
        function!($name, |x, y| check_domain($function(x.as_double()?, y.as_double()?)))
    };
}

pub(super) const COMMANDS: &[Builtin] = &[
    function!("abs", |x| run_abs(x)),
    function!("bool", |x| x.as_bool().map(Value::from)),
    function!("ceil", |x| round_to_integral_double(x, f64::ceil, Ordering::Greater)),
    function!("double", |x| x.as_double().map(Value::from)),
    function!("entier", |x| round_to_integer(x, f64::trunc).map(Value::from)),
    function!("floor", |x| round_to_integral_double(x, f64::floor, Ordering::Less)),
    function!("int", |x| Ok(round_to_integer(x, f64::trunc)?.to_low_bits().into())),
    function!("isqrt", |x| run_isqrt(x)),
    function!("round", |x| round_to_integer(x, f64::round).map(Value::from)),
    function!("sqrt", |x| run_sqrt(x)),
    function!("wide", |x| Ok(round_to_integer(x, f64::trunc)?.to_low_bits().into())),
    real!("acos", f64::acos),
    real!("asin", f64::asin),
    real!("atan", f64::atan),
    real!("atan2", f64::atan2, 2),
    real!("cos", f64::cos),
    real!("cosh", f64::cosh),
    real!("exp", f64::exp),
    real!("fmod", std::ops::Rem::rem, 2),
    real!("hypot", f64::hypot, 2),
    real!("log", f64::ln),
    real!("log10", f64::log10),
    real!("pow", f64::powf, 2),
    real!("sin", f64::sin),
    real!("sinh", f64::sinh),
    real!("tan", f64::tan),
    real!("tanh", f64::tanh),
    Builtin::pure("tcl::mathfunc::max", "?arg ...?", |args| {
        find_extremum("max", Ordering::Greater, args)
    }),
    Builtin::pure("tcl::mathfunc::min", "?arg ...?", |args| {
        find_extremum("min", Ordering::Less, args)
    }),
    Builtin::control("tcl::mathfunc::rand", "", random::run_rand).with_arity(0, UNBOUNDED),
    Builtin::plain("tcl::mathfunc::srand", "", random::run_srand).with_arity(0, UNBOUNDED),
];

#[inline]
fn expect_arguments<'a, const COUNT: usize>(
    name: &str,
    args: &'a [Value],
) -> Result<&'a [Value; COUNT]> {
    args.try_into().map_err(|_| {
        let amount = if args.len() < COUNT { "not enough" } else { "too many" };
        Exception::wrong_args(format!("{amount} arguments for math function \"{name}\""))
    })
}

#[inline]
fn check_domain(result: f64) -> Result<Value> {
    if result.is_nan() { Err(math::build_domain_error()) } else { Ok(result.into()) }
}

/// As in Tcl, a number without a minus sign keeps its string representation.
fn run_abs(value: &Value) -> Result<Value> {
    let is_negative = match value.as_number()? {
        Number::Double(double) => double.is_sign_negative(),
        Number::Big(big) => big.is_negative(),
        Number::Int(0) => value.text().contains('-'),
        Number::Int(int) => int < 0,
    };
    if is_negative { UnaryOp::Negate.apply(value) } else { Ok(value.clone()) }
}

#[inline]
fn round_to_integer(value: &Value, round: impl Fn(f64) -> f64) -> Result<Number> {
    const INT_LIMIT: f64 = (1u64 << 63) as f64;
    match value.as_number()? {
        Number::Double(double) if double.abs() < INT_LIMIT => Ok(Number::Int(round(double) as i64)),
        Number::Double(double) => {
            BigInt::from_f64(double).map(Number::from).ok_or_else(build_overflow_error)
        }
        integer => Ok(integer),
    }
}

/// Rounds `value` to an integral double in `direction`. For a large integer that may not be the
/// nearest double.
#[inline]
fn round_to_integral_double(
    value: &Value,
    round: impl Fn(f64) -> f64,
    direction: Ordering,
) -> Result<Value> {
    let nearest = value.as_double()?;
    if nearest.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64 {
        return Ok(round(nearest).into());
    }
    let needs_adjustment =
        math::compare_numbers(&value.as_number()?, &Number::Double(nearest)) == Some(direction);
    Ok(match direction {
        _ if !needs_adjustment => nearest,
        Ordering::Less => nearest.next_down(),
        _ => nearest.next_up(),
    }
    .into())
}

fn run_isqrt(value: &Value) -> Result<Value> {
    if value.as_number()?.to_double() < 0.0 {
        let mut error = math::build_domain_error();
        error.value = "square root of negative argument".into();
        return Err(error);
    }
    Ok(match round_to_integer(value, f64::trunc)? {
        Number::Int(int) => int.isqrt().into(),
        long => BigInt::from(metered::compute_square_root(
            long.into_big().unwrap_or_default().magnitude(),
        ))
        .into(),
    })
}

/// The root of a negative number is NaN, which is an error only once it is used.
fn run_sqrt(value: &Value) -> Result<Value> {
    let double = value.as_double()?;
    if double == f64::INFINITY && matches!(value.to_number(), Some(Number::Big(_))) {
        return run_isqrt(value)?.as_double().map(Value::from);
    }
    Ok(if double < 0.0 { -f64::NAN } else { double.sqrt() }.into())
}

/// Returns the first maximum or minimum of `args`, as `direction` selects.
fn find_extremum(name: &str, direction: Ordering, args: &[Value]) -> Result<Value> {
    let mut best: Option<(&Value, Number)> = None;
    for value in args {
        let number = match value.to_number() {
            Some(number @ Number::Int(_)) => number,
            _ => {
                value.as_double().map_err(|error| Exception::error(&error.value))?;
                value.as_number()?
            }
        };
        if best
            .as_ref()
            .is_none_or(|(_, best)| math::compare_numbers(&number, best) == Some(direction))
        {
            best = Some((value, number));
        }
    }
    let Some((best, _)) = best else { bail!("not enough arguments to math function \"{name}\"") };
    Ok(best.clone())
}
