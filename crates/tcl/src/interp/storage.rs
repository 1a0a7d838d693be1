//! Variable storage.
//!
//! A plain scalar is stored directly in a [`Slot`] of its scope, namespace or array. It moves to a
//! shared [`Var`] once it becomes an array, is traced or is linked to. Scripts cannot observe the
//! difference.

use std::cell::{Ref, RefCell, RefMut};
use std::rc::{Rc, Weak};

use serde::{Deserialize, Serialize};

use super::is_default;
use super::variable_trace::{Operation, VarTrace};
use crate::value::moves::overwrite_placeholder;
use crate::value::{Table, Value};

#[derive(Default, Serialize, Deserialize)]
pub(crate) enum Slot {
    #[serde(rename = "=")]
    Value(Value),
    #[default]
    Unset,
    /// A variable owned by this slot.
    Own(Var),
    /// A link to another variable, created by `upvar`, `global` or `variable`.
    Link(Var),
}

#[derive(Clone, Default)]
pub(crate) struct Var(Rc<RefCell<Variable>>);

/// A reference that does not count as a link.
#[derive(Clone, Default)]
pub(crate) struct WeakVar(Weak<RefCell<Variable>>);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Variable {
    pub content: Content,
    /// The variable's traces, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub traces: Vec<VarTrace>,
    /// Set while the variable's traces run, to prevent recursive triggering.
    #[serde(skip_serializing_if = "is_default")]
    pub tracing: bool,
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "standing")]
    pub status: VarStatus,
    /// The searches started by `array startsearch`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub searches: Vec<crate::commands::array::Search>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) enum Content {
    #[default]
    Unset,
    Scalar(Value),
    Array(Box<Table<Slot>>),
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum VarStatus {
    #[default]
    Ordinary,
    /// Made by `variable`, so it belongs to its namespace even while it has no value.
    Declared,
    Element,
    /// Still the target of a link, although its array was deleted.
    ElementOfDeletedArray,
    InDeletedNamespace,
}

impl From<Value> for Slot {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl Slot {
    /// Returns this slot's variable, first moving it into a [`Var`] if necessary.
    #[inline]
    pub fn ensure_shared(&mut self) -> Var {
        let content = match self {
            Self::Own(var) | Self::Link(var) => return var.clone(),
            Self::Value(value) => Content::Scalar(std::mem::take(value)),
            Self::Unset => Content::Unset,
        };
        let var = Var(Rc::new(RefCell::new(Variable { content, ..Variable::default() })));
        *self = Self::Own(var.clone());
        var
    }

    /// Links this slot to `target`. Returns `None` if the slot holds a variable of its own.
    #[inline]
    pub fn set_link(&mut self, target: Var) -> Option<()> {
        match self {
            Self::Unset => overwrite_placeholder(self, Self::Link(target)),
            Self::Link(var) => *var = target,
            Self::Value(_) | Self::Own(_) => return None,
        }
        Some(())
    }

    /// Stores `value` in an unset slot.
    #[inline(always)]
    pub fn initialize_value(&mut self, value: Value) {
        overwrite_placeholder(self, Self::Value(Value::EMPTY));
        match self {
            Self::Value(target) => overwrite_placeholder(target, value),
            _ => value.discard(),
        }
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        match std::mem::take(self) {
            Self::Value(value) => value.discard(),
            Self::Unset => {}
            Self::Own(var) | Self::Link(var) => drop(var),
        }
    }

    /// Updates a scalar in place, unless it has traces. `change` receives the value and whether it
    /// is set, and returns `None` to leave it unchanged.
    #[inline(always)]
    pub fn update_scalar<T>(
        &mut self,
        change: impl FnOnce(&mut Value, bool) -> Option<T>,
    ) -> Option<T> {
        match self {
            Self::Value(value) => change(value, true),
            Self::Unset => {
                let mut value = Value::EMPTY;
                let result = change(&mut value, false)?;
                self.initialize_value(value);
                Some(result)
            }
            Self::Own(var) | Self::Link(var) => var.get_mut().update_scalar(change),
        }
    }

    /// Returns the scalar value, unless it has a read trace.
    #[inline]
    pub fn get_untraced_value(&self) -> Option<Value> {
        match self {
            Self::Value(value) => Some(value.clone()),
            _ => match &*self.as_var()?.get() {
                it @ Variable { content: Content::Scalar(value), .. } if !it.has_read_trace() => {
                    Some(value.clone())
                }
                _ => None,
            },
        }
    }

    /// Like [`Slot::ensure_shared`], for an array element.
    pub fn ensure_shared_element(&mut self) -> Var {
        let var = self.ensure_shared();
        var.get_mut().status = VarStatus::Element;
        var
    }

    #[inline]
    pub fn as_var(&self) -> Option<&Var> {
        match self {
            Self::Own(var) | Self::Link(var) => Some(var),
            _ => None,
        }
    }

    /// Returns the scalar value without running traces.
    pub fn peek_value(&self) -> Option<Value> {
        match self {
            Self::Value(value) => Some(value.clone()),
            _ => match &self.as_var()?.get().content {
                Content::Scalar(value) => Some(value.clone()),
                _ => None,
            },
        }
    }

    /// Returns whether the variable has a value or elements.
    pub fn is_set(&self) -> bool {
        matches!(self, Self::Value(_))
            || self.as_var().is_some_and(|var| !matches!(var.get().content, Content::Unset))
    }

    /// Returns whether a trace or a link could observe the removal of this variable.
    pub fn is_removal_observable(&self) -> bool {
        let Self::Own(var) = self else { return false };
        let variable = var.get();
        let shares_elements = || match &variable.content {
            Content::Array(elements) => {
                wayfare_engine::meter::work(elements.len());
                elements.values().any(|element| element.as_var().is_some())
            }
            _ => false,
        };
        Rc::strong_count(&var.0) > 1 || !variable.traces.is_empty() || shares_elements()
    }

    /// Returns whether the slot can be removed with no observable effect.
    #[inline]
    pub fn is_vacant(&self) -> bool {
        match self {
            Self::Unset => true,
            Self::Own(var) => {
                let variable = var.get();
                let unused = Rc::strong_count(&var.0) == 1 && variable.traces.is_empty();
                unused
                    && matches!(variable.content, Content::Unset)
                    && variable.status != VarStatus::Declared
            }
            Self::Value(_) | Self::Link(_) => false,
        }
    }
}

impl VarStatus {
    pub fn is_settable(self) -> bool {
        matches!(self, Self::Ordinary | Self::Declared | Self::Element)
    }
}

impl Variable {
    /// Updates a scalar in place, like [`Slot::update_scalar`].
    #[inline(always)]
    pub fn update_scalar<T>(
        &mut self,
        change: impl FnOnce(&mut Value, bool) -> Option<T>,
    ) -> Option<T> {
        match &mut self.content {
            _ if !self.traces.is_empty() => None,
            Content::Scalar(value) => change(value, true),
            Content::Unset if self.status.is_settable() => {
                let mut value = Value::EMPTY;
                let result = change(&mut value, false)?;
                self.content = Content::Scalar(value);
                Some(result)
            }
            _ => None,
        }
    }

    /// Returns whether reading the variable may run a script.
    #[inline]
    pub fn has_read_trace(&self) -> bool {
        let is_on_read = |trace: &VarTrace| trace.operations.contains(&Operation::Read);
        !self.traces.is_empty() && self.traces.iter().any(is_on_read)
    }
}

impl Var {
    #[inline]
    pub fn get(&self) -> Ref<'_, Variable> {
        self.0.borrow()
    }

    #[inline]
    pub fn get_mut(&self) -> RefMut<'_, Variable> {
        self.0.borrow_mut()
    }

    /// Returns an identity that is equal for all references to one variable.
    pub fn get_address(&self) -> usize {
        Rc::as_ptr(&self.0).addr()
    }

    /// Whether there is another strong reference to this variable.
    pub fn is_shared(&self) -> bool {
        Rc::strong_count(&self.0) > 1
    }

    pub fn downgrade(&self) -> WeakVar {
        WeakVar(Rc::downgrade(&self.0))
    }
}

impl WeakVar {
    #[inline]
    pub fn upgrade(&self) -> Option<Var> {
        self.0.upgrade().map(Var)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_slot_is_no_bigger_than_a_value() {
        assert_eq!(size_of::<super::Slot>(), size_of::<crate::Value>());
    }
}
