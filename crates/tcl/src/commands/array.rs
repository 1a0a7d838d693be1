//! `array`. Elements are listed in tclsh's order, because programs print them unsorted.

mod search;

use std::cell::Ref;

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

pub(crate) use search::Search;

use super::matching::{Matcher, Mode};
use crate::exception::{Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::interp::name::VarName;
use crate::interp::storage::{Content, Slot, Var};
use crate::interp::variable::{LocatedVar, VarError, get_elements_mut};
use crate::interp::variable_trace::Operation;
use crate::value::{Table, Value};
use crate::vm::{Action, Resume};

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::ensemble("array", "tcl::array"),
    Builtin::library("parray", include_str!("array/parray.tcl")),
    Builtin::plain("tcl::array::anymore", "arrayName searchId", search::run_array_anymore),
    Builtin::plain("tcl::array::donesearch", "arrayName searchId", search::run_array_donesearch),
    Builtin::plain("tcl::array::exists", "arrayName", |interp, args| {
        Ok(Array::find(interp, &args[0])?.is_some().into())
    }),
    Builtin::control("tcl::array::get", "arrayName ?pattern?", run_array_get),
    Builtin::plain("tcl::array::names", "arrayName ?mode? ?pattern?", run_array_names),
    Builtin::plain("tcl::array::nextelement", "arrayName searchId", search::run_array_nextelement),
    Builtin::plain("tcl::array::set", "arrayName list", run_array_set),
    Builtin::plain("tcl::array::size", "arrayName", run_array_size),
    Builtin::plain("tcl::array::startsearch", "arrayName", search::run_array_startsearch),
    Builtin::plain("tcl::array::statistics", "arrayName", |interp, args| {
        Ok(Array::require(interp, &args[0])?.borrow_elements().format_tclsh_statistics().into())
    }),
    Builtin::plain("tcl::array::unset", "arrayName ?pattern?", run_array_unset),
];

/// A variable that is an array.
struct Array(Var);

impl Array {
    /// The array of this name, if there is one once its `array` traces have run.
    fn find(interp: &mut Interp, name: &Value) -> Result<Option<Self>> {
        let text = name.text();
        let name = VarName::from(&text);
        let slot = interp.resolve_var_slot(name.name, false).ok().filter(|_| name.index.is_none());
        let Some(var) = slot.and_then(|slot| slot.as_var().cloned()) else { return Ok(None) };
        let located = LocatedVar { array: None, var };
        if !matches!(located.var.get().content, Content::Scalar(_)) {
            interp.require_traces_first(&located, name, Operation::Array)?;
        }
        let is_array = matches!(located.var.get().content, Content::Array(_));
        Ok(is_array.then_some(Self(located.var)))
    }

    fn require(interp: &mut Interp, name: &Value) -> Result<Self> {
        match Self::find(interp, name)? {
            Some(array) => Ok(array),
            None => bail!(["TCL", "LOOKUP", "ARRAY", name], "\"{name}\" isn't an array"),
        }
    }

    fn borrow_elements(&self) -> Ref<'_, Table<Slot>> {
        Ref::map(self.0.get(), |variable| match &variable.content {
            Content::Array(elements) => &**elements,
            _ => unreachable!("no script has run since it was found"),
        })
    }

    /// The names of the elements that are set and match.
    fn list_names(&self, matcher: Option<&Matcher>) -> Vec<Value> {
        select_elements(&self.borrow_elements(), matcher)
            .into_iter()
            .map(|(name, _)| name.clone())
            .collect()
    }
}

fn select_elements<'a>(
    elements: &'a Table<Slot>,
    matcher: Option<&Matcher<'a>>,
) -> Vec<(&'a Value, &'a Slot)> {
    if let Some(Matcher::Exact(name)) = matcher {
        let slot = elements.get(&name.text()).filter(|slot| slot.is_set());
        return slot.map(|slot| (*name, slot)).into_iter().collect();
    }
    elements.filter_in_tclsh_order(|name, slot| {
        slot.is_set() && matcher.is_none_or(|matcher| matcher.matches(name))
    })
}

fn run_array_size(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let Some(array) = Array::find(interp, &args[0])? else { return Ok(0.into()) };
    let elements = array.borrow_elements();
    meter::work(elements.len());
    Ok(elements.values().filter(|slot| slot.is_set()).count().into())
}

fn run_array_names(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let array = Array::find(interp, &args[0])?;
    let mode = match args {
        [_, mode, _] => {
            Mode::from_option(mode.match_keyword("option", &["-exact", "-glob", "-regexp"])?)
        }
        _ => Mode::Glob,
    };
    let Some(array) = array else { return Ok(Value::EMPTY) };
    let matcher = args[1..].last().map(|pattern| Matcher::new(pattern, mode, false)).transpose()?;
    Ok(array.list_names(matcher.as_ref()).into())
}

fn run_array_get(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let Some(array) = Array::find(interp, &args[0])? else { return Ok(Action::EMPTY) };
    let (elements, matcher) = (array.borrow_elements(), args.get(1).map(Matcher::from_glob));
    let selected = select_elements(&elements, matcher.as_ref());
    meter::reserve(selected.len() * size_of::<[Value; 2]>());
    let mut element_vars = selected.iter().filter_map(|(_, slot)| slot.as_var());
    let is_traced = |var: &Var| !var.get().traces.is_empty();
    if !is_traced(&array.0) && !element_vars.any(is_traced) {
        let pairs = selected
            .iter()
            .map(|&(name, slot)| [name.clone(), slot.peek_value().unwrap_or_default()]);
        return Ok(Action::done(pairs.collect::<Vec<_>>().into_flattened()));
    }
    let unread = selected.iter().rev().map(|&(name, _)| name.clone()).collect();
    drop(elements);
    Box::new(ArrayGet { name: args[0].clone(), unread, pairs: Vec::new() }).read_next(interp)
}

/// An `array get` that is reading its elements one by one, because they have traces.
#[derive(Serialize, Deserialize)]
pub(crate) struct ArrayGet {
    name: Value,
    /// The one that is being read is last.
    unread: Vec<Value>,
    pairs: Vec<Value>,
}

impl ArrayGet {
    fn read_next(self: Box<Self>, interp: &mut Interp) -> Result<Action> {
        let Some(index) = self.unread.last().cloned() else { return Ok(Action::done(self.pairs)) };
        let name = self.name.clone();
        interp.push_task(self);
        interp.substitute_variable(VarName::element(&name.text(), &index.text()))
    }
}

impl Resume for ArrayGet {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        let index = self.unread.pop().unwrap_or_default();
        match outcome {
            Ok(value) => self.pairs.extend([index, value]),
            // A trace may remove an element, but not the array.
            Err(error) if Array::find(interp, &self.name)?.is_none() => return Err(error),
            Err(_) => {}
        }
        self.read_next(interp)
    }
}

fn run_array_set(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    Array::find(interp, &args[0])?;
    let text = args[0].text();
    let name = VarName::from(&text);
    let var = interp
        .resolve_var_slot(name.name, true)
        .map_err(|error| error.to_exception("set", name))?
        .ensure_shared();
    if name.index.is_some() {
        return Err(VarError::NotArray
            .to_exception("set", name)
            .with_code(["TCL", "LOOKUP", "VARNAME", &text]));
    }
    let (pairs, []) = args[1].as_list()?.as_chunks() else {
        bail!(["TCL", "ARGUMENT", "FORMAT"], "list must have an even number of elements");
    };
    if pairs.is_empty() {
        get_elements_mut(&mut var.get_mut(), true).map_err(|error| {
            error.to_exception("array set", name).with_code(["TCL", "WRITE", "ARRAY"])
        })?;
    }
    for [index, value] in pairs {
        meter::work(4);
        if !set_untraced(&var, index, value) {
            interp.set_var(VarName::element(&text, &index.text()), value)?;
        }
    }
    Ok(Value::EMPTY)
}

/// Sets element `index` directly if it has no traces or links, and returns whether it did. The key
/// shares its storage with `index`.
fn set_untraced(var: &Var, index: &Value, value: &Value) -> bool {
    let variable = &mut *var.get_mut();
    let (Content::Array(elements), []) = (&mut variable.content, &variable.traces[..]) else {
        return false;
    };
    let slot = elements.entry(index);
    let is_plain = slot.as_var().is_none();
    if is_plain {
        *slot = value.clone().into();
    }
    is_plain
}

fn run_array_unset(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let Some(array) = Array::find(interp, &args[0])? else { return Ok(Value::EMPTY) };
    let name = args[0].text();
    let Some(pattern) = args.get(1) else {
        drop(array);
        return interp.unset_var(&name).map(|()| Value::EMPTY);
    };
    for index in array.list_names(Some(&Matcher::from_glob(pattern))) {
        meter::work(4);
        interp.unset_var(VarName::element(&name, &index.text()))?;
    }
    Ok(Value::EMPTY)
}
