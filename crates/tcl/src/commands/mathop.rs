//! The operators of `expr` as commands, in `tcl::mathop`.

use crate::exception::Result;
use crate::interp::builtin::Builtin;
use crate::math::BinaryOp::{self, *};
use crate::math::UnaryOp;
use crate::value::Value;

const VARIADIC_USAGE: &str = "?value ...?";
const NONEMPTY_USAGE: &str = "value ?value ...?";

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::pure("tcl::mathop::!", "boolean", |args| UnaryOp::Not.apply(&args[0])),
    Builtin::pure("tcl::mathop::~", "integer", |args| UnaryOp::Complement.apply(&args[0])),
    Builtin::pure("tcl::mathop::+", VARIADIC_USAGE, |args| fold_with_identity(Add, 0, args)),
    Builtin::pure("tcl::mathop::*", VARIADIC_USAGE, |args| fold_with_identity(Multiply, 1, args)),
    Builtin::pure("tcl::mathop::&", VARIADIC_USAGE, |args| fold_with_identity(BitAnd, -1, args)),
    Builtin::pure("tcl::mathop::|", VARIADIC_USAGE, |args| fold_with_identity(BitOr, 0, args)),
    Builtin::pure("tcl::mathop::^", VARIADIC_USAGE, |args| fold_with_identity(BitXor, 0, args)),
    Builtin::pure("tcl::mathop::**", VARIADIC_USAGE, run_power),
    Builtin::pure("tcl::mathop::-", NONEMPTY_USAGE, |args| match args {
        [only] => UnaryOp::Negate.apply(only),
        _ => fold_left(Subtract, args),
    }),
    Builtin::pure("tcl::mathop::/", NONEMPTY_USAGE, |args| match args {
        [only] => Divide.apply(&1.0.into(), only),
        _ => fold_left(Divide, args),
    }),
    Builtin::pure("tcl::mathop::%", "integer integer", |args| fold_left(Remainder, args)),
    Builtin::pure("tcl::mathop::<<", "integer shift", |args| fold_left(ShiftLeft, args)),
    Builtin::pure("tcl::mathop::>>", "integer shift", |args| fold_left(ShiftRight, args)),
    Builtin::pure("tcl::mathop::<", VARIADIC_USAGE, |args| compare_adjacent(Less, args)),
    Builtin::pure("tcl::mathop::<=", VARIADIC_USAGE, |args| compare_adjacent(LessOrEqual, args)),
    Builtin::pure("tcl::mathop::>", VARIADIC_USAGE, |args| compare_adjacent(Greater, args)),
    Builtin::pure("tcl::mathop::>=", VARIADIC_USAGE, |args| compare_adjacent(GreaterOrEqual, args)),
    Builtin::pure("tcl::mathop::==", VARIADIC_USAGE, |args| compare_adjacent(Equal, args)),
    Builtin::pure("tcl::mathop::eq", VARIADIC_USAGE, |args| compare_adjacent(StringEqual, args)),
    Builtin::pure("tcl::mathop::!=", "value value", |args| compare_adjacent(NotEqual, args)),
    Builtin::pure("tcl::mathop::ne", "value value", |args| compare_adjacent(StringNotEqual, args)),
    Builtin::pure("tcl::mathop::in", "value list", |args| compare_adjacent(In, args)),
    Builtin::pure("tcl::mathop::ni", "value list", |args| compare_adjacent(NotIn, args)),
];

fn fold_with_identity(op: BinaryOp, identity: i64, args: &[Value]) -> Result<Value> {
    match args {
        [] => Ok(identity.into()),
        [only] => op.apply(only, &identity.into()),
        _ => fold_left(op, args),
    }
}

fn fold_left(op: BinaryOp, args: &[Value]) -> Result<Value> {
    args[1..].iter().try_fold(args[0].clone(), |left, right| op.apply(&left, right))
}

fn run_power(args: &[Value]) -> Result<Value> {
    match args {
        [bases @ .., last] if !bases.is_empty() => {
            bases.iter().try_rfold(last.clone(), |exponent, base| Power.apply(base, &exponent))
        }
        _ => fold_with_identity(Power, 1, args),
    }
}

/// Returns whether `op` holds for each pair of adjacent `args`.
fn compare_adjacent(op: BinaryOp, args: &[Value]) -> Result<Value> {
    for pair in args.windows(2) {
        if !op.evaluate_predicate(&pair[0], &pair[1])? {
            return Ok(false.into());
        }
    }
    Ok(true.into())
}
