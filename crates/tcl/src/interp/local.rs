//! Access to variables named by a command's word.
//!
//! Such a word usually names a local that has a slot. The slot is found without parsing the word,
//! since no name in a procedure's layout has a namespace or an index.

use super::Interp;
use super::storage::Slot;
use crate::exception::Result;
use crate::value::Value;

impl Interp {
    #[inline]
    pub(crate) fn find_local_slot(&mut self, name: &Value) -> Option<&mut Slot> {
        let scope = self.scope_mut();
        let slot = scope.proc.as_ref()?.layout.find_slot(name)?;
        scope.ensure_slot_count(slot + 1);
        scope.slots.get_mut(slot)
    }

    /// Reads the variable `name`, like [`Interp::var`].
    pub(crate) fn read_named_var(&mut self, name: &Value) -> Result<Value> {
        match self.find_local_slot(name).and_then(|slot| slot.get_untraced_value()) {
            Some(value) => Ok(value),
            None => self.var(&name.text()),
        }
    }

    /// Returns the value of the scalar `name`, or `None` if it is unset or has a read trace.
    pub(crate) fn get_untraced_scalar(&mut self, name: &Value) -> Option<Value> {
        if let Some(slot) = self.find_local_slot(name) {
            return slot.get_untraced_value();
        }
        let name = name.text();
        self.resolve_var_slot(&name, false)
            .ok()
            .filter(|_| !name.ends_with(')'))?
            .get_untraced_value()
    }

    /// Sets the variable `name` to `value`, like [`Interp::set_var`].
    #[inline]
    pub(crate) fn assign_named_var(&mut self, name: &Value, value: impl Into<Value>) -> Result<()> {
        let value = value.into();
        if self.assign_untraced_local(name, &value) {
            Ok(())
        } else {
            self.set_var(&name.text(), value)
        }
    }

    /// Sets `name` to `value` if it is a local with a slot and no traces. Returns whether it was
    /// set.
    pub(crate) fn assign_untraced_local(&mut self, name: &Value, value: &Value) -> bool {
        let set = |content: &mut Value, _| {
            content.assign(value.clone());
            Some(())
        };
        self.find_local_slot(name).and_then(|slot| slot.update_scalar(set)).is_some()
    }
}
