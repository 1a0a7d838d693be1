//! Array searches, which iterate over the elements one command at a time.
//!
//! Adding or removing an element invalidates an array's searches. To keep writes cheap, a search
//! detects this itself, from the array's size and its newest key.

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::Array;
use crate::exception::{Exception, Result};
use crate::interp::Interp;
use crate::value::Value;

#[derive(Serialize, Deserialize)]
pub(crate) struct Search {
    number: u64,
    /// The next is last.
    remaining: Vec<Value>,
    shape: Shape,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Shape {
    size: usize,
    newest: Option<Value>,
}

impl Array {
    fn compute_shape(&self) -> Shape {
        let elements = self.borrow_elements();
        Shape { size: elements.len(), newest: elements.keys().next_back().cloned() }
    }

    /// Calls `action` with the searches that are still valid, sorted by number.
    fn with_searches<T>(&self, action: impl FnOnce(&mut Vec<Search>) -> T) -> T {
        let (shape, searches) = (self.compute_shape(), &mut self.0.get_mut().searches);
        if searches.last().is_some_and(|search| search.shape != shape) {
            searches.clear();
        }
        action(searches)
    }
}

pub(super) fn run_array_startsearch(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let array = Array::require(interp, &args[0])?;
    let (mut remaining, shape) = (array.list_names(None), array.compute_shape());
    remaining.reverse();
    array.with_searches(|searches| {
        let number = searches.last().map_or(1, |newest| newest.number.saturating_add(1));
        searches.push(Search { number, remaining, shape });
        Ok(format!("s-{number}-{}", args[0]).into())
    })
}

pub(super) fn run_array_anymore(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    with_search(interp, args, |searches, index| (!searches[index].remaining.is_empty()).into())
}

pub(super) fn run_array_nextelement(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    with_search(interp, args, |searches, index| searches[index].remaining.pop().unwrap_or_default())
}

pub(super) fn run_array_donesearch(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    with_search(interp, args, |searches, index| {
        meter::work(searches.len() - index);
        searches.remove(index);
        Value::EMPTY
    })
}

/// Calls `action` with the searches of array `args[0]` and the index of search `args[1]`.
fn with_search(
    interp: &mut Interp,
    args: &[Value],
    action: impl FnOnce(&mut Vec<Search>, usize) -> Value,
) -> Result<Value> {
    let array = Array::require(interp, &args[0])?;
    let (name, id) = (&args[0], args[1].text());
    let build_error =
        |message| Exception::error(message).with_code(["TCL", "LOOKUP", "ARRAYSEARCH", &id]);
    let parts = id.strip_prefix("s-").and_then(|rest| rest.split_once('-'));
    let (number, owner) = parts
        .and_then(|(number, owner)| Some((number.parse::<u64>().ok()?, owner)))
        .ok_or_else(|| build_error(format!("illegal search identifier \"{id}\"")))?;
    if name != owner {
        return Err(build_error(format!(
            "search identifier \"{id}\" isn't for variable \"{name}\""
        )));
    }
    array.with_searches(|searches| {
        match searches.binary_search_by_key(&number, |search| search.number) {
            Ok(position) => Ok(action(searches, position)),
            Err(_) => Err(build_error(format!("couldn't find search \"{id}\""))),
        }
    })
}
