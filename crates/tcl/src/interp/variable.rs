//! Reading, writing and unsetting variables by name.
//!
//! Commands need not know about traces. Write and unset traces are deferred until the command
//! returns. A read that has traces fails instead, and the VM runs them and then the whole command
//! again. So a command must read what it needs before it changes anything.

use super::Interp;
use super::name::{self, VarName};
use super::namespace::NamespaceId;
use super::storage::{Content, Slot, Var, VarStatus, Variable};
use super::variable_trace::Operation;
use crate::exception::{Exception, Result};
use crate::value::{Table, Value};

/// The reason why a variable cannot be accessed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum VarError {
    NoSuchVariable,
    NoValue,
    NoSuchElement,
    IsArray,
    NotArray,
    NoNamespace,
    ArrayDeleted,
    NamespaceDeleted,
}

impl VarError {
    /// Returns the error for a failed operation `verb` on the variable `name`.
    #[cold]
    pub fn to_exception(self, verb: &str, name: VarName<'_>) -> Exception {
        let reason = match self {
            Self::NoSuchVariable | Self::NoValue => "no such variable",
            Self::NoSuchElement => "no such element in array",
            Self::IsArray => "variable is array",
            Self::NotArray => "variable isn't array",
            Self::NoNamespace => "parent namespace doesn't exist",
            Self::ArrayDeleted => "upvar refers to element in deleted array",
            Self::NamespaceDeleted => "upvar refers to variable in deleted namespace",
        };
        let error = Exception::error(format!("can't {verb} \"{name}\": {reason}"));
        match (self, verb) {
            (Self::NoSuchVariable | Self::NotArray | Self::NoNamespace, _) => {
                error.with_code(["TCL", "LOOKUP", "VARNAME", name.name])
            }
            (Self::NoSuchElement, "unset") => {
                error.with_code(["TCL", "LOOKUP", "ELEMENT", name.index.unwrap_or("")])
            }
            (Self::ArrayDeleted, _) => error.with_code(["TCL", "LOOKUP", "ELEMENT"]),
            (_, "read") => error.with_code(["TCL", "READ", "VARNAME"]),
            (_, "unset") => error.with_code(["TCL", "UNSET", "VARNAME"]),
            _ => error.with_code(["TCL", "WRITE", "VARNAME"]),
        }
    }
}

/// A variable that has been found, with the array that it was found in.
pub(crate) struct LocatedVar {
    pub array: Option<Var>,
    pub var: Var,
}

impl Interp {
    /// Returns the value of the variable `name`.
    pub fn var<'a>(&mut self, name: impl Into<VarName<'a>>) -> Result<Value> {
        let name = name.into();
        self.read_var(name)?.map_err(|var_error| {
            let is_known = var_error == VarError::NoSuchVariable
                && name.index.is_none()
                && self.is_local_var(name.name);
            if is_known { VarError::NoValue } else { var_error }.to_exception("read", name)
        })
    }

    /// Returns the value of the variable `name`, or `None` if it is unset.
    pub fn get_var_if_set<'a>(&mut self, name: impl Into<VarName<'a>>) -> Result<Option<Value>> {
        Ok(self.read_var(name.into())?.ok())
    }

    /// Returns whether the scalar, array or element `name` exists.
    pub fn var_exists<'a>(&mut self, name: impl Into<VarName<'a>>) -> Result<bool> {
        Ok(matches!(self.read_var(name.into())?, Ok(_) | Err(VarError::IsArray)))
    }

    fn read_var(&mut self, name: VarName<'_>) -> Result<Result<Value, VarError>> {
        match (self.resolve_var_slot(name.name, false), name.index) {
            (Err(var_error), _) => return Ok(Err(var_error)),
            (Ok(Slot::Value(value)), None) => return Ok(Ok(value.clone())),
            (Ok(Slot::Own(var) | Slot::Link(var)), Some(index)) => {
                if let (Content::Array(elements), []) = (&var.get().content, &var.get().traces[..])
                {
                    match elements.get(index) {
                        Some(Slot::Value(value)) => return Ok(Ok(value.clone())),
                        None => return Ok(Err(VarError::NoSuchElement)),
                        Some(_) => {}
                    }
                }
            }
            (Ok(Slot::Own(var) | Slot::Link(var)), None) => {
                if let (Content::Scalar(value), []) = (&var.get().content, &var.get().traces[..]) {
                    return Ok(Ok(value.clone()));
                }
            }
            _ => {}
        }
        let located = match self.locate_var(name, false) {
            Ok(located) => located,
            Err(var_error) => return Ok(Err(var_error)),
        };
        self.trace_read(&located, name)?;
        let read = match &located.var.get().content {
            Content::Scalar(value) => Ok(value.clone()),
            Content::Array(_) => Err(VarError::IsArray),
            Content::Unset if name.index.is_some() => Err(VarError::NoSuchElement),
            Content::Unset => Err(VarError::NoValue),
        };
        Ok(read)
    }

    /// Sets the variable `name` to `value`.
    pub fn set_var<'a>(
        &mut self,
        name: impl Into<VarName<'a>>,
        value: impl Into<Value>,
    ) -> Result<()> {
        let value = value.into();
        self.write_var(name.into(), false, |content| {
            *content = Some(value);
            Ok(())
        })
    }

    /// Fails as [`Interp::set_var`] would for an array, or for an element of a scalar.
    pub(crate) fn check_settable(&mut self, name: VarName<'_>) -> Result<()> {
        match self.locate_var(name, false) {
            Ok(located) if matches!(located.var.get().content, Content::Array(_)) => {
                Err(VarError::IsArray.to_exception("set", name))
            }
            Err(VarError::NotArray) => Err(VarError::NotArray.to_exception("set", name)),
            _ => Ok(()),
        }
    }

    /// Changes a variable in place. `change` gets `None` if it has no value, and must not fail
    /// after it has changed anything.
    ///
    /// The new value is meant to be the command's result, as for `incr`: if a write trace changes
    /// the variable again, the VM reads it back.
    pub fn update_var<'a>(
        &mut self,
        name: impl Into<VarName<'a>>,
        change: impl FnOnce(&mut Option<Value>) -> Result<()>,
    ) -> Result<Value> {
        self.write_var_for_result(name.into(), true, change)
    }

    /// Like [`Interp::update_var`], but runs read traces only if `reads` is set.
    pub(crate) fn write_var_for_result(
        &mut self,
        name: VarName<'_>,
        reads: bool,
        change: impl FnOnce(&mut Option<Value>) -> Result<()>,
    ) -> Result<Value> {
        let deferred = self.machine.deferred.len();
        let value =
            self.write_var(name, reads, |content| change(content).map(|()| content.clone()))?;
        if self.machine.deferred.len() > deferred {
            self.machine.read_back = Some(name.to_string().into());
        }
        Ok(value.unwrap_or_default())
    }

    pub(crate) fn write_var<T>(
        &mut self,
        name: VarName<'_>,
        reads: bool,
        change: impl FnOnce(&mut Option<Value>) -> Result<T>,
    ) -> Result<T> {
        let to_exception = |var_error: VarError| var_error.to_exception("set", name);
        let slot = self.resolve_var_slot(name.name, true).map_err(to_exception)?;
        if matches!((&*slot, name.index), (Slot::Unset, Some(_))) {
            slot.ensure_shared();
        }
        match (slot, name.index) {
            (slot @ (Slot::Value(_) | Slot::Unset), None) => {
                return update_plain_slot(slot, change);
            }
            (Slot::Own(var) | Slot::Link(var), Some(index)) => {
                let mut array = var.get_mut();
                if array.traces.is_empty()
                    && let Ok(elements) = get_elements_mut(&mut array, true)
                    && let slot @ (Slot::Value(_) | Slot::Unset) = elements
                        .get_or_insert_with(index, || (Value::from_literal(index), Slot::Unset))
                {
                    return update_plain_slot(slot, change);
                }
            }
            _ => {}
        }
        let located = self.locate_var(name, true).map_err(to_exception)?;
        if reads {
            self.trace_read(&located, name)?;
        }
        let mut variable = located.var.get_mut();
        let mut content = match (variable.status, &mut variable.content) {
            (VarStatus::ElementOfDeletedArray, _) => {
                return Err(to_exception(VarError::ArrayDeleted));
            }
            (VarStatus::InDeletedNamespace, _) => {
                return Err(to_exception(VarError::NamespaceDeleted));
            }
            (_, Content::Array(_)) => return Err(to_exception(VarError::IsArray)),
            (_, Content::Scalar(value)) => Some(std::mem::take(value)),
            (_, Content::Unset) => None,
        };
        let result = change(&mut content);
        variable.content = content.map_or(Content::Unset, Content::Scalar);
        drop(variable);
        if result.is_ok() {
            self.defer_traces(&located, name, Operation::Write);
        }
        result
    }

    /// Removes a variable, a whole array or an element.
    pub fn unset_var<'a>(&mut self, name: impl Into<VarName<'a>>) -> Result<()> {
        let name = name.into();
        self.try_unset_var(name).map_err(|var_error| var_error.to_exception("unset", name))
    }

    pub(crate) fn try_unset_var(&mut self, name: VarName<'_>) -> Result<(), VarError> {
        if self.unset_plain_var(name).is_some() {
            return Ok(());
        }
        let located = self.locate_var(name, false)?;
        let is_absent =
            |it: &Variable| matches!(it.content, Content::Unset) && it.traces.is_empty();
        let is_missing_element = name.index.is_some() && is_absent(&located.var.get());
        let was_set = !is_missing_element && self.destroy_var(&located, name);
        let LocatedVar { array, var } = located;
        drop(var);
        match (array, name.index) {
            (Some(array), Some(index)) => {
                if let Content::Array(elements) = &mut array.get_mut().content
                    && elements.get(index).is_some_and(Slot::is_vacant)
                {
                    elements.remove(index);
                }
            }
            _ => self.remove_var_if_vacant(name.name),
        }
        let var_error =
            if name.index.is_some() { VarError::NoSuchElement } else { VarError::NoValue };
        if was_set { Ok(()) } else { Err(var_error) }
    }

    /// Removes the scalar or element `name` if no link or trace can observe it.
    fn unset_plain_var(&mut self, name: VarName<'_>) -> Option<()> {
        match (self.resolve_var_slot(name.name, false).ok()?, name.index) {
            (slot @ Slot::Value(_), None) => *slot = Slot::Unset,
            (slot, Some(index)) => {
                let array = &mut *slot.as_var()?.get_mut();
                let (Content::Array(elements), []) = (&mut array.content, &array.traces[..]) else {
                    return None;
                };
                let is_plain = matches!(elements.get(index)?, Slot::Value(_));
                return is_plain.then(|| drop(elements.remove(index)));
            }
            _ => return None,
        }
        self.remove_var_if_vacant(name.name);
        Some(())
    }

    /// Clears a variable, defers its unset traces and removes them. Returns whether it was set.
    pub(crate) fn destroy_var(&mut self, located: &LocatedVar, name: VarName<'_>) -> bool {
        self.defer_traces(located, name, Operation::Unset);
        let mut variable = located.var.get_mut();
        variable.traces.clear();
        variable.searches.clear();
        if variable.status == VarStatus::Declared {
            variable.status = VarStatus::Ordinary;
        }
        let content = std::mem::take(&mut variable.content);
        drop(variable);
        if let Content::Array(elements) = &content {
            wayfare_engine::meter::work(elements.len());
            for (index, var) in
                elements.iter().filter_map(|(index, slot)| Some((index, slot.as_var()?.clone())))
            {
                let element = LocatedVar { array: None, var };
                self.destroy_var(&element, VarName::element(name.name, &index.text()));
                element.var.get_mut().status = VarStatus::ElementOfDeletedArray;
            }
        }
        !matches!(content, Content::Unset)
    }

    fn remove_var_if_vacant(&mut self, name: &str) {
        if self.is_local_var(name) {
            let scope = self.scope_mut();
            if let Some(slot) = scope.get_local_mut(name, false).filter(|slot| slot.is_vacant()) {
                *slot = Slot::Unset;
                scope.overflow.as_mut().and_then(|overflow| overflow.remove(name));
            }
            return;
        }
        let (path, tail) = name::split_tail(name);
        for start in [self.namespace(), self.global()] {
            if let Some(namespace) = self.find_namespace(start, path)
                && self.namespaces[namespace].variables.get(tail).is_some_and(Slot::is_vacant)
            {
                self.namespaces[namespace].variables.remove(tail);
            }
        }
    }

    /// Finds a variable or an element as a [`Var`], which may have no value.
    pub(crate) fn locate_var(
        &mut self,
        name: VarName<'_>,
        create: bool,
    ) -> Result<LocatedVar, VarError> {
        let var = self.resolve_var_slot(name.name, create)?.ensure_shared();
        locate_element(var, name.index, create)
    }

    fn is_local_var(&self, name: &str) -> bool {
        self.scope().proc.is_some() && !name::is_qualified(name)
    }

    /// Returns the slot of `name`, which has no index, in the current scope.
    #[inline]
    pub(crate) fn resolve_var_slot(
        &mut self,
        name: &str,
        create: bool,
    ) -> Result<&mut Slot, VarError> {
        if self.is_local_var(name) {
            let slot = self.scope_mut().get_local_mut(name, create);
            return slot
                .filter(|slot| create || !matches!(slot, Slot::Unset))
                .ok_or(VarError::NoSuchVariable);
        }
        self.resolve_nonlocal_slot(name, create)
    }

    #[inline(never)]
    fn resolve_nonlocal_slot(&mut self, name: &str, create: bool) -> Result<&mut Slot, VarError> {
        let (current, global) = (self.namespace(), self.global());
        let falls_back = current != global
            && !name.starts_with("::")
            && self.find_variable_namespace(current, name).is_none()
            && self.find_variable_namespace(global, name).is_some();
        if falls_back {
            self.epochs.fallback_variables.add(name::split_tail(name).1);
        }
        self.resolve_namespace_slot(if falls_back { global } else { current }, name, create)
    }

    /// Returns the namespace that contains the variable `name`, resolved from `from` only.
    pub(crate) fn find_variable_namespace(
        &mut self,
        from: NamespaceId,
        name: &str,
    ) -> Option<NamespaceId> {
        let (path, tail) = name::split_tail(name);
        let home = self.find_namespace(from, path)?;
        self.ensure_precision_variable(home, tail);
        self.init_standard_var_by_name(home, tail);
        self.namespaces[home]
            .variables
            .get(tail)
            .is_some_and(|slot| !slot.is_vacant())
            .then_some(home)
    }

    /// Returns the slot of `name`, resolved from `from` only.
    pub(crate) fn resolve_namespace_slot(
        &mut self,
        from: NamespaceId,
        name: &str,
        create: bool,
    ) -> Result<&mut Slot, VarError> {
        let (path, tail) = name::split_tail(name);
        let missing = if create { VarError::NoNamespace } else { VarError::NoSuchVariable };
        let home = self.find_namespace(from, path).ok_or(missing)?;
        self.ensure_precision_variable(home, tail);
        self.init_standard_var_by_name(home, tail);
        let namespace = &mut self.namespaces[home];
        if !create {
            return namespace
                .variables
                .get_mut(tail)
                .filter(|slot| !slot.is_vacant())
                .ok_or(missing);
        }
        let slot = namespace.variables.get_or_insert_with(tail, || (tail.into(), Slot::Unset));
        if namespace.global != home && slot.is_vacant() {
            self.epochs.add_variable(tail);
        }
        Ok(slot)
    }

    /// Sets a global variable, or an element of one, that the interpreter itself maintains.
    pub(crate) fn set_global(&mut self, name: &str, value: impl Into<Value>) {
        // Ignore the error if a script has made the variable an array.
        self.set_var(&*format!("::{name}"), value).ok();
    }
}

/// Returns the element `index` of `var`, or `var` itself if `index` is `None`.
pub(crate) fn locate_element(
    var: Var,
    index: Option<&str>,
    create: bool,
) -> Result<LocatedVar, VarError> {
    let Some(index) = index else { return Ok(LocatedVar { array: None, var }) };
    let mut array = var.get_mut();
    let elements = get_elements_mut(&mut array, create)?;
    let element = match create {
        true => elements
            .get_or_insert_with(index, || (Value::from_literal(index), Slot::Unset))
            .ensure_shared_element(),
        // A missing element still triggers the array's traces.
        false => elements.get_mut(index).map(Slot::ensure_shared_element).unwrap_or_default(),
    };
    drop(array);
    Ok(LocatedVar { array: Some(var), var: element })
}

/// Returns the elements of `array`. An unset variable becomes an array if `create` is set.
pub(crate) fn get_elements_mut(
    array: &mut Variable,
    create: bool,
) -> Result<&mut Table<Slot>, VarError> {
    if matches!(array.content, Content::Unset) {
        match array.status {
            VarStatus::Element | VarStatus::ElementOfDeletedArray => {
                return Err(VarError::NotArray);
            }
            _ if !create => return Err(VarError::NoSuchVariable),
            VarStatus::InDeletedNamespace => return Err(VarError::NamespaceDeleted),
            VarStatus::Ordinary | VarStatus::Declared => {
                array.content = Content::Array(Box::default())
            }
        }
    }
    let Content::Array(elements) = &mut array.content else { return Err(VarError::NotArray) };
    Ok(elements)
}

#[inline]
fn update_plain_slot<T>(
    slot: &mut Slot,
    change: impl FnOnce(&mut Option<Value>) -> Result<T>,
) -> Result<T> {
    let mut content =
        if let Slot::Value(value) = std::mem::take(slot) { Some(value) } else { None };
    let result = change(&mut content);
    *slot = content.map_or(Slot::Unset, Slot::Value);
    result
}
