//! The instructions of expressions.
//!
//! Each has a fast path for plain numbers, inlined into the dispatch loop, and a generic path.

use super::code::{Operand, OrderingSet};
use super::registers::Registers;
use crate::math::{self, BinaryOp};
use crate::value::{Repr, Value};

impl Registers<'_> {
    #[inline(always)]
    pub fn apply_arithmetic(
        &mut self,
        op: BinaryOp,
        to: Operand,
        left: Operand,
        right: Operand,
    ) -> Option<()> {
        if let (Some(Value(one)), Some(Value(other))) =
            (self.peek_operand(left), self.peek_operand(right))
        {
            match (one, other) {
                (&Repr::Int(one), &Repr::Int(other)) => {
                    if let Some(int) = op.apply_to_ints(one, other) {
                        return self.store_operand(to, int.into());
                    }
                }
                (&Repr::Double(one), &Repr::Double(other)) if op != BinaryOp::Power => {
                    if let Some(double) = op.apply_to_doubles(one.get(), other.get()) {
                        return self.store_operand(to, double.into());
                    }
                }
                _ => {}
            }
        }
        self.apply_binary(to, left, right, move |left, right| {
            apply_generic_arithmetic(op, left, right)
        })
    }

    /// Arithmetic whose right operand is a small constant.
    #[inline(always)]
    pub fn apply_arithmetic_immediate(
        &mut self,
        op: BinaryOp,
        to: Operand,
        left: Operand,
        right: i32,
    ) -> Option<()> {
        if let Some(left) = self.peek_int(left)
            && let Some(int) = op.apply_to_ints(left, right.into())
        {
            return self.store_operand(to, int.into());
        }
        self.apply_unary(to, left, move |left| apply_generic_arithmetic(op, left, &right.into()))
    }

    #[inline(always)]
    pub fn canonicalize_operand(&mut self, to: Operand, from: Operand) -> Option<()> {
        match self.peek_int(from) {
            Some(int) => self.store_operand(to, int.into()),
            None => self.apply_unary(to, from, |value| math::canonicalize_value(value).ok()),
        }
    }

    #[inline(always)]
    pub fn test_condition(&mut self, test: Operand) -> Option<bool> {
        match self.peek_int(test) {
            Some(int) => Some(int != 0),
            None => self.consume_operands(test, Operand::NONE, |test, _| test.as_bool().ok()),
        }
    }

    #[inline(always)]
    pub fn compare_operands(
        &mut self,
        orders: OrderingSet,
        left: Operand,
        right: Operand,
    ) -> Option<bool> {
        Some(orders.contains(match (self.peek_operand(left), self.peek_operand(right)) {
            (Some(Value(Repr::Int(left))), Some(Value(Repr::Int(right)))) => Some(left.cmp(right)),
            (Some(Value(Repr::Double(left))), Some(Value(Repr::Double(right)))) => {
                left.get().partial_cmp(&right.get())
            }
            _ => self.consume_operands(left, right, |left, right| {
                Some(math::compare_values(left, right))
            })?,
        }))
    }

    #[inline(always)]
    pub fn compare_immediate(
        &mut self,
        orders: OrderingSet,
        left: Operand,
        right: i32,
    ) -> Option<bool> {
        Some(orders.contains(match self.peek_int(left) {
            Some(left) => Some(left.cmp(&right.into())),
            None => self.consume_operands(left, Operand::NONE, move |left, _| {
                Some(math::compare_values(left, &right.into()))
            })?,
        }))
    }

    #[inline(always)]
    pub fn has_same_text(&mut self, left: Operand, right: Operand) -> Option<bool> {
        if let (Some(left), Some(right)) = (self.peek_operand(left), self.peek_operand(right))
            && let Some(is_equal) = left.try_fast_eq(right)
        {
            return Some(is_equal);
        }
        self.consume_operands(left, right, |left, right| Some(left == right))
    }
}

#[inline(always)]
fn apply_generic_arithmetic(op: BinaryOp, left: &Value, right: &Value) -> Option<Value> {
    op.apply_to_cached_numbers(left, right).or_else(|| op.apply_to_values(left, right).ok())
}
