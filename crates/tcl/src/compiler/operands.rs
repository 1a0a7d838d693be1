//! Reading and writing operands.
//!
//! `None` always means that the instruction bails out without changing anything.

use super::code::{Bank, Operand};
use super::registers::Registers;
use crate::interp::storage::{Content, Slot, Var, Variable};
use crate::value::moves::{push, truncate};
use crate::value::{Repr, Value};

impl Registers<'_> {
    /// Returns the value of `operand`, or `None` if it is a variable stored outside the frame.
    #[inline(always)]
    pub fn peek_operand(&self, operand: Operand) -> Option<&Value> {
        if operand.is(Bank::Local) {
            let Slot::Value(value) = self.locals.get(operand.index())? else { return None };
            Some(value)
        } else if operand.is(Bank::Temporary) {
            self.temporaries.get(operand.index())
        } else if operand.is(Bank::Constant) {
            self.constants.get(operand.index())
        } else {
            None
        }
    }

    /// Like [`Registers::peek_operand`], for an integer. A temporary that holds one needs no
    /// clearing.
    #[inline(always)]
    pub fn peek_int(&self, operand: Operand) -> Option<i64> {
        let Repr::Int(int) = self.peek_operand(operand)?.0 else { return None };
        Some(int)
    }

    #[inline(always)]
    pub fn get(&self, operand: Operand) -> Option<Value> {
        match self.peek_operand(operand) {
            Some(value) => Some(value.clone()),
            None => self.read_shared(operand),
        }
    }

    /// Like [`Registers::get`], but clears a temporary.
    #[inline(always)]
    pub fn take(&mut self, operand: Operand) -> Option<Value> {
        match operand.is(Bank::Temporary) {
            true => Some(std::mem::take(self.temporaries.get_mut(operand.index())?)),
            false => self.get(operand),
        }
    }

    #[inline(never)]
    fn read_shared(&self, variable: Operand) -> Option<Value> {
        self.with_variable(variable, |variable| match &variable.content {
            Content::Scalar(value) => Some(value.clone()),
            _ => None,
        })
    }

    /// Calls `reader` on a `variable` stored outside the frame, unless it has a read trace.
    #[inline(always)]
    pub fn with_variable<T>(
        &self,
        variable: Operand,
        reader: impl FnOnce(&Variable) -> Option<T>,
    ) -> Option<T> {
        self.with_shared_variable(variable, |variable| {
            if variable.has_read_trace() { None } else { reader(variable) }
        })
    }

    /// Calls `change` on a `variable` stored outside the frame, unless it has traces.
    #[inline(always)]
    pub fn with_variable_mut<T>(
        &self,
        variable: Operand,
        change: impl FnOnce(&mut Variable) -> Option<T>,
    ) -> Option<T> {
        self.with_shared_variable(variable, |variable| {
            if variable.traces.is_empty() { change(variable) } else { None }
        })
    }

    #[inline(always)]
    fn with_shared_variable<T>(
        &self,
        variable: Operand,
        callback: impl FnOnce(&mut Variable) -> Option<T>,
    ) -> Option<T> {
        let named;
        let var = if variable.is(Bank::Local) {
            self.locals.get(variable.index())?.as_var()?
        } else {
            named = self.get_namespace_variable(variable.index())?;
            &named
        };
        callback(&mut var.get_mut())
    }

    #[inline]
    fn get_namespace_variable(&self, named: usize) -> Option<Var> {
        // The name of an unset variable may now resolve to another variable.
        let is_set = |var: &Var| !matches!(var.get().content, Content::Unset);
        let var = self.code.named[named].cache.get(self.lookup).filter(is_set);
        if var.is_none() {
            self.stale.set(Some(named));
        }
        var
    }

    /// Returns the storage of `operand` in this frame, for overwriting.
    #[inline(always)]
    fn get_operand_mut(&mut self, operand: Operand) -> Option<&mut Value> {
        if operand.is(Bank::Temporary) {
            self.temporaries.get_mut(operand.index())
        } else if operand.is(Bank::Local)
            && let Some(Slot::Value(value)) = self.locals.get_mut(operand.index())
        {
            Some(value)
        } else {
            None
        }
    }

    #[inline(always)]
    pub fn store_operand(&mut self, to: Operand, value: Value) -> Option<()> {
        match self.get_operand_mut(to) {
            Some(slot) => {
                slot.assign(value);
                Some(())
            }
            None => self.store_slow_path(to, value),
        }
    }

    #[inline(never)]
    fn store_slow_path(&mut self, to: Operand, value: Value) -> Option<()> {
        if to.is(Bank::Local)
            && let Some(slot @ Slot::Unset) = self.locals.get_mut(to.index())
        {
            slot.initialize_value(value);
        } else if to == Operand::NONE {
            value.discard();
        } else {
            return self.store_shared(to, value);
        }
        Some(())
    }

    #[inline(always)]
    pub fn release_operand(&mut self, operand: Operand) {
        if operand.is(Bank::Temporary)
            && let Some(value) = self.temporaries.get_mut(operand.index())
        {
            value.assign(Value::EMPTY);
        }
    }

    /// Stores `result` in `to`, and clears the temporaries in `used`.
    #[inline(always)]
    pub fn finish_instruction(
        &mut self,
        to: Operand,
        result: Value,
        used: &[Operand],
    ) -> Option<()> {
        self.store_operand(to, result)?;
        for &operand in used {
            if operand != to {
                self.release_operand(operand);
            }
        }
        Some(())
    }

    /// Moves or copies operands to the machine's `scratch`.
    #[inline(always)]
    pub fn move_to_scratch(&mut self, operands: &[Operand]) -> Option<()> {
        for &operand in operands {
            let Some(value) = self.take(operand) else {
                self.restore_from_scratch(operands);
                return None;
            };
            push(&mut self.machine.scratch, value);
        }
        Some(())
    }

    /// Stores the result of `function` in `to`, consuming `operands`.
    #[inline(always)]
    pub fn apply_to_operands(
        &mut self,
        to: Operand,
        operands: &[Operand],
        function: impl FnOnce(&[Value]) -> Option<Value>,
    ) -> Option<()> {
        self.move_to_scratch(operands)?;
        let outcome =
            function(&self.machine.scratch).and_then(|result| self.store_operand(to, result));
        self.finish_scratch(operands, outcome)
    }

    /// Ends an instruction that began with [`Registers::move_to_scratch`]. Restores `operands` if
    /// `outcome` is `None`.
    #[inline(always)]
    pub fn finish_scratch<T>(&mut self, operands: &[Operand], outcome: Option<T>) -> Option<T> {
        if outcome.is_some() {
            truncate(&mut self.machine.scratch, 0);
        } else {
            self.restore_from_scratch(operands);
        }
        outcome
    }

    /// Undoes [`Registers::move_to_scratch`].
    #[cold]
    pub fn restore_from_scratch(&mut self, operands: &[Operand]) {
        for (operand, value) in operands.iter().zip(self.machine.scratch.drain(..)) {
            if operand.is(Bank::Temporary) {
                self.temporaries[operand.index()] = value;
            }
        }
    }

    /// Calls `read` on the values of two operands.
    #[inline(always)]
    pub fn read_operands<T>(
        &self,
        [left, right]: [Operand; 2],
        read: impl FnOnce(&Value, &Value) -> Option<T>,
    ) -> Option<T> {
        match (self.peek_operand(left), self.peek_operand(right)) {
            (Some(left), Some(right)) => read(left, right),
            _ => self.read_copies([left, right], read),
        }
    }

    #[inline(never)]
    fn read_copies<T>(
        &self,
        [left, right]: [Operand; 2],
        read: impl FnOnce(&Value, &Value) -> Option<T>,
    ) -> Option<T> {
        read(&self.get(left)?, &self.get(right)?)
    }

    /// Stores the result of `function` in `to`, consuming `left` and `right`.
    #[inline(never)]
    pub fn apply_binary(
        &mut self,
        to: Operand,
        left: Operand,
        right: Operand,
        function: impl FnOnce(&Value, &Value) -> Option<Value>,
    ) -> Option<()> {
        let result = self.read_operands([left, right], function)?;
        self.finish_instruction(to, result, &[left, right])
    }

    /// Returns the result of `test`, consuming `left` and `right`.
    #[inline(never)]
    pub fn consume_operands<T>(
        &mut self,
        left: Operand,
        right: Operand,
        test: impl FnOnce(&Value, &Value) -> Option<T>,
    ) -> Option<T> {
        let result = self.read_operands([left, right], test)?;
        self.release_operand(left);
        self.release_operand(right);
        Some(result)
    }
}
