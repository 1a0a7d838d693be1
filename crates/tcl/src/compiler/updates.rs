//! Instructions that read array elements, or modify variables in place.

use super::code::{Bank, Operand, UpdateKind, UpdateSite};
use super::registers::Registers;
use crate::commands::{dict, lists, variables};
use crate::interp::storage::{Content, Slot, VarStatus, Variable};
use crate::value::moves::overwrite_placeholder;
use crate::value::{Repr, Value};

impl Registers<'_> {
    #[inline(never)]
    pub fn load_element(&mut self, to: Operand, array: Operand, index: Operand) -> Option<()> {
        let element = self.read_operands([index, Operand::NONE], |key, _| {
            self.with_variable(array, |array| read_array_element(array, key)?)
        })?;
        self.finish_instruction(to, element, &[index])
    }

    #[inline(never)]
    pub fn check_exists(&mut self, to: Operand, variable: Operand, index: Operand) -> Option<()> {
        let is_missing = match variable.is(Bank::Local) {
            true => matches!(self.locals[variable.index()], Slot::Unset),
            false => self.code.named[variable.index()].is_missing.take(),
        };
        let key = self.get(index)?;
        let exists = match self.peek_operand(variable) {
            _ if is_missing => false,
            Some(_) => index == Operand::NONE,
            None => self.with_variable(variable, |variable| match variable.content {
                Content::Unset => Some(false),
                _ if index == Operand::NONE => Some(true),
                _ => read_array_element(variable, &key).map(|element| element.is_some()),
            })?,
        };
        self.finish_instruction(to, exists.into(), &[index])
    }

    #[inline(never)]
    pub fn store_shared(&mut self, variable: Operand, value: Value) -> Option<()> {
        self.change_scalar(variable, |content, _| {
            content.assign(value.clone());
            Some(())
        })
    }

    #[inline(always)]
    fn change_scalar<T>(
        &mut self,
        variable: Operand,
        change: impl FnOnce(&mut Value, bool) -> Option<T>,
    ) -> Option<T> {
        match variable.is(Bank::Local) {
            true => self.locals[variable.index()].update_scalar(change),
            false => self.with_variable_mut(variable, |variable| variable.update_scalar(change)),
        }
    }

    #[inline(never)]
    pub fn set_list_element(
        &mut self,
        variable: Operand,
        index: Operand,
        item: Operand,
    ) -> Option<()> {
        let (Some(at), Some(new)) = (self.peek_int(index), self.peek_operand(item)) else {
            return self.set_list_element_generic(variable, index, item);
        };
        let new = new.clone();
        if variable.is(Bank::Local)
            && let Some(Slot::Value(list)) = self.locals.get_mut(variable.index())
            && let Some(items) = list.get_unshared_elements_mut()
            && let Some(slot) = items.get_mut(at as usize)
        {
            slot.assign(new);
            self.release_operand(item);
            return Some(());
        }
        new.discard();
        self.set_list_element_generic(variable, index, item)
    }

    #[inline(never)]
    fn set_list_element_generic(
        &mut self,
        variable: Operand,
        index: Operand,
        item: Operand,
    ) -> Option<()> {
        let (at, new) = (self.get(index)?, self.get(item)?);
        self.change_scalar(variable, |list, is_set| {
            if let Repr::Int(at) = at.0
                && let Some(slot) =
                    list.get_unshared_elements_mut().and_then(|items| items.get_mut(at as usize))
            {
                slot.assign(new.clone());
                return Some(());
            }
            is_set.then(|| lists::set_nested_element(list, &[at], new).ok())?
        })?;
        self.finish_instruction(Operand::NONE, Value::EMPTY, &[index, item])
    }

    #[inline(always)]
    pub fn increment_variable(&mut self, variable: Operand, amount: Operand) -> Option<()> {
        if let Some(amount) = self.peek_int(amount)
            && variable.is(Bank::Local)
            && let Some(Slot::Value(Value(Repr::Int(int)))) = self.locals.get_mut(variable.index())
            && let Some(sum) = int.checked_add(amount)
        {
            *int = sum;
            return Some(());
        }
        self.increment_generic(variable, amount)
    }

    #[inline(never)]
    fn increment_generic(&mut self, variable: Operand, amount: Operand) -> Option<()> {
        let by = self.get(amount)?;
        self.change_scalar(variable, |content, is_set| increment_value(content, is_set, &by))?;
        self.release_operand(amount);
        Some(())
    }

    #[inline(never)]
    pub fn update_variable(&mut self, to: Operand, site: u32) -> Option<()> {
        let UpdateSite { change, variable, index, args } = self.code.updates[site as usize];
        let args = self.code.get_operands(args);
        if let [argument] = *args {
            return self.update_with_argument(change, [variable, index], argument, to);
        }
        self.move_to_scratch(args)?;
        let values = std::mem::take(&mut self.machine.scratch);
        let result = self.change_variable(variable, index, |content, is_set| {
            change.apply(content, is_set, &values)?;
            Some(if to == Operand::NONE { Value::EMPTY } else { content.clone() })
        });
        overwrite_placeholder(&mut self.machine.scratch, values);
        let result = self.finish_scratch(args, result)?;
        self.finish_instruction(to, result, &[index])
    }

    #[inline(never)]
    pub fn update_with_argument(
        &mut self,
        change: UpdateKind,
        [variable, index]: [Operand; 2],
        argument: Operand,
        to: Operand,
    ) -> Option<()> {
        let args = [self.get(argument)?];
        let result = self.change_variable(variable, index, |content, is_set| {
            change.apply(content, is_set, &args)?;
            Some(if to == Operand::NONE { Value::EMPTY } else { content.clone() })
        })?;
        self.finish_instruction(to, result, &[index, argument])
    }

    /// Changes a scalar, or an element if there is an `index`.
    #[inline(always)]
    fn change_variable<T>(
        &mut self,
        variable: Operand,
        index: Operand,
        change: impl FnOnce(&mut Value, bool) -> Option<T>,
    ) -> Option<T> {
        if index == Operand::NONE {
            return self.change_scalar(variable, change);
        }
        let key = self.get(index)?;
        if variable.is(Bank::Local) && matches!(self.locals[variable.index()], Slot::Unset) {
            self.locals[variable.index()].ensure_shared();
        }
        self.with_variable_mut(variable, |array| change_element(array, &key, change))
    }

    /// In `set l [lreplace $l ...]` the variable releases its list, which then needs no copying.
    #[inline(never)]
    pub fn call_consuming(&mut self, to: Operand, site: u32) -> Option<()> {
        let (function, operands) = self.code.consuming_calls[site as usize];
        let operands = self.code.get_operands(operands);
        // A reused argument cannot be restored, so storing the result must not fail.
        if to.is_variable() && !self.is_settable(to) {
            return None;
        }
        self.move_to_scratch(operands)?;
        let mut args = std::mem::take(&mut self.machine.scratch);
        let result = if to.is_variable() && operands.first() == Some(&to) {
            self.change_scalar(to, |variable_value, _| {
                *variable_value = Value::EMPTY;
                let guard = RestoreGuard { variable_value, args: &mut args };
                function(guard.args).ok()
            })
        } else {
            function(&mut args).ok()
        };
        overwrite_placeholder(&mut self.machine.scratch, args);
        let result = self.finish_scratch(operands, result)?;
        self.store_operand(to, result)
    }

    fn is_settable(&self, variable: Operand) -> bool {
        let is_scalar = |variable: &mut Variable| match (&variable.content, variable.status) {
            (Content::Unset, standing) => Some(standing.is_settable()),
            (content, _) => Some(matches!(content, Content::Scalar(_))),
        };
        variable.is(Bank::Local) && self.locals[variable.index()].as_var().is_none()
            || self.with_variable_mut(variable, is_scalar) == Some(true)
    }
}

/// Moves the first argument back into the variable when the call ends, even if it exceeds a limit.
struct RestoreGuard<'a> {
    variable_value: &'a mut Value,
    args: &'a mut [Value],
}

impl Drop for RestoreGuard<'_> {
    fn drop(&mut self) {
        *self.variable_value = std::mem::take(&mut self.args[0]);
    }
}

impl UpdateKind {
    /// `content` is empty if the variable is not set.
    #[inline(never)]
    fn apply(self, content: &mut Value, is_set: bool, args: &[Value]) -> Option<()> {
        const ONE: &Value = &Value(Repr::Int(1));
        match (self, args) {
            (Self::Set, [.., new]) => content.assign(new.clone()),
            (Self::Increment, _) => increment_value(content, is_set, args.first().unwrap_or(ONE))?,
            (Self::Append, _) => args.iter().for_each(|tail| content.append(tail)),
            (Self::ListAppend, _) => lists::append_elements(content, args).ok()?,
            (Self::ListSet, [indices @ .., new]) if is_set => {
                lists::set_nested_element(content, indices, new.clone()).ok()?
            }
            (Self::DictSet, [keys @ .., new]) => {
                dict::set_in_place(content, keys, new.clone()).ok()?
            }
            (Self::DictUnset, keys) => dict::unset_in_place(content, keys).ok()?,
            (Self::DictIncrement, [key, amount @ ..]) => {
                dict::incr_in_place(content, key, amount.first().unwrap_or(ONE)).ok()?
            }
            (Self::DictAppend, [key, tails @ ..]) => {
                dict::append_in_place(content, key, tails).ok()?
            }
            (Self::DictListAppend, [key, items @ ..]) => {
                dict::lappend_in_place(content, key, items).ok()?
            }
            _ => return None,
        }
        Some(())
    }
}

#[inline]
fn increment_value(content: &mut Value, is_set: bool, amount: &Value) -> Option<()> {
    const ZERO: &Value = &Value(Repr::Int(0));
    if let (Repr::Int(int), Repr::Int(amount)) = (&mut content.0, &amount.0)
        && let Some(sum) = int.checked_add(*amount)
    {
        *int = sum;
    } else {
        *content = variables::add_integers(if is_set { content } else { ZERO }, amount).ok()?;
    }
    Some(())
}

/// Returns the element `key` of `array`, `Some(None)` if it does not exist, or `None` if reading it
/// would run a trace.
#[inline]
fn read_array_element(array: &Variable, key: &Value) -> Option<Option<Value>> {
    let Content::Array(elements) = &array.content else { return None };
    match elements.find(key) {
        Some(Slot::Value(value)) => Some(Some(value.clone())),
        Some(slot) => {
            slot.as_var().is_none_or(|var| !var.get().has_read_trace()).then(|| slot.peek_value())
        }
        None => Some(None),
    }
}

#[inline(always)]
fn change_element<T>(
    array: &mut Variable,
    key: &Value,
    change: impl FnOnce(&mut Value, bool) -> Option<T>,
) -> Option<T> {
    if matches!(
        (&array.content, array.status),
        (Content::Unset, VarStatus::Ordinary | VarStatus::Declared)
    ) {
        array.content = Content::Array(Box::default());
    }
    let Content::Array(elements) = &mut array.content else { return None };
    elements.entry(key).update_scalar(change)
}
