//! Commands that create, index and modify lists.

mod callback_sort;
mod comparison;
mod search;
mod sort;

use std::ops::Range;

use wayfare_engine::meter;

pub(crate) use callback_sort::CallbackSort;

use crate::exception::{Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::{Builtin, UNBOUNDED};
use crate::value::moves::push;
use crate::value::{Form, Index, Repr, Value, list};

/// The maximum list length in tclsh.
const MAX_LENGTH: usize = 536_870_909;

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::pure("concat", "?arg ...?", |args| Ok(list::concat_values(args))),
    Builtin::plain("lappend", "varName ?value ...?", run_lappend),
    Builtin::plain("lassign", "list ?varName ...?", run_lassign),
    Builtin::pure("lindex", "list ?index ...?", |args| get_nested_element(&args[0], &args[1..])),
    Builtin::consuming("linsert", "list index ?element ...?", run_linsert),
    Builtin::pure("list", "?arg ...?", |args| Ok(concat_slices(&[args]))),
    Builtin::pure("llength", "list", |args| Ok(args[0].as_list()?.len().into())),
    Builtin::consuming("lrange", "list first last", run_lrange),
    Builtin::pure("lrepeat", "count ?value ...?", run_lrepeat),
    Builtin::consuming("lreplace", "list first last ?element ...?", run_lreplace),
    Builtin::pure("lreverse", "list", run_lreverse),
    Builtin::pure("lsearch", "?-option value ...? list pattern", search::run_lsearch),
    Builtin::plain("lset", "listVar ?index? ?index ...? value", run_lset).with_arity(2, UNBOUNDED),
    Builtin::control("lsort", "?-option value ...? list", sort::run_lsort),
];

/// Returns the concatenation of `parts` as a list.
#[inline]
fn concat_slices(parts: &[&[Value]]) -> Value {
    let length = parts.iter().map(|part| part.len()).sum();
    meter::reserve(length * size_of::<Value>());
    let mut items = Vec::with_capacity(length);
    parts.iter().for_each(|part| items.extend_from_slice(part));
    items.into()
}

/// Returns the indices in `words`. A single word that is not an index may be a list of indices.
fn to_index_path(words: &[Value]) -> &[Value] {
    match words {
        [word] if word.try_as_index().is_none() => word.as_list().unwrap_or(words),
        _ => words,
    }
}

/// Returns the element of `list` at `indices`, as `lindex` does.
pub(crate) fn get_nested_element(list: &Value, indices: &[Value]) -> Result<Value> {
    let mut indices = to_index_path(indices).iter();
    let mut current = list;
    while let Some(index) = indices.next() {
        meter::work(1);
        let items = current.as_list()?;
        let Some(position) = index.as_index()?.resolve_in_bounds(items.len()) else {
            indices.try_for_each(|unused| unused.as_index().map(drop))?;
            return Ok(Value::EMPTY);
        };
        current = &items[position];
    }
    Ok(current.clone())
}

fn run_lrange(args: &mut [Value]) -> Result<Value> {
    let items = args[0].as_list()?;
    let range = args[1].as_index()?.resolve_range(args[2].as_index()?, items.len());
    if range.len() > items.len() / 2 && args[0].is_unshared(Form::List) {
        meter::work(if range.start == 0 { items.len() - range.end } else { items.len() });
        let items = args[0].list_mut()?;
        items.truncate(range.end);
        items.drain(..range.start);
        return Ok(std::mem::take(&mut args[0]));
    }
    Ok(concat_slices(&[&items[range]]))
}

fn run_linsert(args: &mut [Value]) -> Result<Value> {
    let [list, index, new @ ..] = args else { unreachable!("the arity was checked") };
    let length = list.as_list()?.len();
    // Here `end` is the index after the last element.
    let position = index.as_index()?.resolve(length + 1).clamp(0, length as i64) as usize;
    splice_list(list, position..position, new)
}

fn run_lreplace(args: &mut [Value]) -> Result<Value> {
    let [list, first, last, new @ ..] = args else { unreachable!("the arity was checked") };
    let length = list.as_list()?.len();
    let range = first.as_index()?.resolve_range(last.as_index()?, length);
    splice_list(list, range, new)
}

/// Returns `list` with the elements in `range` replaced by `new`. An unshared list is modified in
/// place, unless `range` covers more than half of it.
fn splice_list(list: &mut Value, range: Range<usize>, new: &[Value]) -> Result<Value> {
    let items = list.as_list()?;
    if !list.is_unshared(Form::List) || range.len() > items.len() / 2 {
        return Ok(concat_slices(&[&items[..range.start], new, &items[range.end..]]));
    }
    meter::work(items.len() - range.start);
    let items = list.list_mut()?;
    reserve_capacity(items, new.len());
    items.splice(range, new.iter().cloned());
    Ok(std::mem::take(list))
}

#[inline]
fn reserve_capacity(list: &mut Vec<Value>, additional: usize) {
    if list.capacity() - list.len() < additional {
        meter::reserve(list.len().max(additional) * size_of::<Value>());
        list.reserve(additional);
    }
}

fn run_lrepeat(args: &[Value]) -> Result<Value> {
    let (count, items) = (args[0].as_i32()?, &args[1..]);
    let Ok(count) = usize::try_from(count) else {
        bail!(
            ["TCL", "OPERATION", "LREPEAT", "NEGARG"],
            "bad count \"{count}\": must be integer >= 0"
        );
    };
    let length = count.saturating_mul(items.len());
    if length > MAX_LENGTH {
        bail!(["TCL", "MEMORY"], "max length of a Tcl list ({MAX_LENGTH} elements) exceeded");
    }
    meter::reserve(length.saturating_mul(size_of::<Value>()));
    let mut repeated = Vec::with_capacity(length);
    while repeated.len() < length {
        meter::work(items.len());
        repeated.extend_from_slice(items);
    }
    Ok(repeated.into())
}

fn run_lreverse(args: &[Value]) -> Result<Value> {
    let items = args[0].as_list()?;
    meter::reserve(size_of_val(items));
    Ok(if items.is_empty() { args[0].clone() } else { Value::list(items.iter().rev()) })
}

fn run_lassign(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (items, names) = (args[0].as_list()?, &args[1..]);
    for (position, name) in names.iter().enumerate() {
        meter::work(1);
        interp.assign_named_var(name, items.get(position).cloned().unwrap_or_default())?;
    }
    Ok(concat_slices(&[items.get(names.len()..).unwrap_or_default()]))
}

fn run_lappend(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let (name, items) = (args[0].text(), &args[1..]);
    if items.is_empty()
        && let Some(list) = interp.get_var_if_set(&name)?
    {
        list.as_list()?;
        return Ok(list);
    }
    interp.update_var(&name, |content| append_elements(content.get_or_insert_default(), items))
}

/// Appends `items` to `list`. On error `list` is unchanged.
#[inline]
pub(crate) fn append_elements(list: &mut Value, items: &[Value]) -> Result<()> {
    if let (Value(Repr::Empty), [_, ..]) = (&*list, items) {
        let mut first = Vec::new();
        reserve_capacity(&mut first, items.len());
        first.extend_from_slice(items);
        list.assign(first.into());
        return Ok(());
    }
    let list = list.list_mut()?;
    reserve_capacity(list, items.len());
    for item in items {
        push(list, item.clone());
    }
    Ok(())
}

fn run_lset(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let [name, indices @ .., new] = args else { unreachable!("the arity was checked") };
    let name = name.text();
    // Unlike the other commands that change a variable, this one does not create it.
    interp.var(&name)?;
    interp.write_var_for_result((&name).into(), false, |content| {
        set_nested_element(content.get_or_insert_default(), indices, new.clone())
    })
}

/// Sets the element of `list` at `indices` to `new`, as `lset` does. On error `list` is unchanged.
pub(crate) fn set_nested_element(list: &mut Value, indices: &[Value], new: Value) -> Result<()> {
    let indices = to_index_path(indices);
    let (mut current, mut is_checked) = (list, false);
    for (depth, index) in indices.iter().enumerate() {
        meter::work(1);
        let length = current.as_list()?.len();
        let position = resolve_settable_index(index.as_index()?, length)?;
        // Borrowing a list mutably is not observable, but converting a string to a list or
        // appending is.
        if !is_checked && (current.form() != Form::List || position == length) {
            check_settable(current, &indices[depth..])?;
            is_checked = true;
        }
        if position == length {
            append_elements(current, &[Value::EMPTY])?;
        }
        current = &mut current.list_mut()?[position];
    }
    *current = new;
    Ok(())
}

fn check_settable(list: &Value, indices: &[Value]) -> Result<()> {
    let mut current = Some(list);
    for index in indices {
        meter::work(1);
        let items = current.map_or(Ok(&[][..]), Value::as_list)?;
        current = items.get(resolve_settable_index(index.as_index()?, items.len())?);
    }
    Ok(())
}

/// Resolves `index` to a position in `0..=length`.
#[inline]
fn resolve_settable_index(index: Index, length: usize) -> Result<usize> {
    match usize::try_from(index.resolve(length)) {
        Ok(position) if position <= length => Ok(position),
        _ => bail!(["TCL", "OPERATION", "LSET", "BADINDEX"], "list index out of range"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_lset_adds_no_element() {
        let mut list = Value::list(["a"]);
        assert!(set_nested_element(&mut list, &["end+1".into(), 1.into()], "x".into()).is_err());
        assert_eq!(list, "a");
    }

    #[test]
    fn an_unshared_list_is_reused() {
        let list = Value::list(["a", "b", "c"]);
        let address = list.get_address();
        let popped = run_lreplace(&mut [list, "end".into(), "end".into()]).unwrap();
        assert_eq!((popped.get_address(), popped), (address, "a b".into()));
    }
}
