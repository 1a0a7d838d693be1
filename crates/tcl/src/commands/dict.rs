//! `dict`: reads dictionaries and modifies the one in a variable.
//!
//! The functions named `*_in_place` modify a value, and leave it unchanged if they fail.

mod binding;
mod iteration;

use wayfare_engine::meter;

pub(crate) use binding::DictBinding;
pub(crate) use iteration::DictLoop;

use super::matching::Matcher;
use super::{lists, variables};
use crate::exception::{Exception, Result};
use crate::interp::Interp;
use crate::interp::builtin::{Builtin, UNBOUNDED};
use crate::value::{Dict, Form, Value};
use crate::vm::Action;

const LOOP_USAGE: &str = "{keyVarName valueVarName} dictionary script";
const CREATE_USAGE: &str = "?key value ...?";
const REPLACE_USAGE: &str = "dictionary ?key value ...?";

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::ensemble("dict", "tcl::dict"),
    Builtin::plain("tcl::dict::append", "dictVarName key ?value ...?", |interp, args| {
        update_dict_var(interp, &args[0], |dict| append_in_place(dict, &args[1], &args[2..]))
    }),
    Builtin::pure("tcl::dict::create", CREATE_USAGE, run_dict_create),
    Builtin::pure("tcl::dict::exists", "dictionary key ?key ...?", run_dict_exists),
    Builtin::control("tcl::dict::filter", "dictionary filterType ?arg ...?", run_dict_filter),
    Builtin::control("tcl::dict::for", LOOP_USAGE, iteration::run_dict_for).with_arity(3, 3),
    Builtin::pure("tcl::dict::get", "dictionary ?key ...?", run_dict_get),
    Builtin::plain("tcl::dict::incr", "dictVarName key ?increment?", |interp, args| {
        update_dict_var(interp, &args[0], |dict| {
            incr_in_place(dict, &args[1], args.get(2).unwrap_or(&1.into()))
        })
    }),
    Builtin::pure("tcl::dict::info", "dictionary", run_dict_info),
    Builtin::pure("tcl::dict::keys", "dictionary ?pattern?", run_dict_keys),
    Builtin::plain("tcl::dict::lappend", "dictVarName key ?value ...?", |interp, args| {
        update_dict_var(interp, &args[0], |dict| lappend_in_place(dict, &args[1], &args[2..]))
    }),
    Builtin::control("tcl::dict::map", LOOP_USAGE, iteration::run_dict_map).with_arity(3, 3),
    Builtin::consuming("tcl::dict::merge", "?dictionary ...?", run_dict_merge),
    Builtin::consuming("tcl::dict::remove", "dictionary ?key ...?", run_dict_remove),
    Builtin::consuming("tcl::dict::replace", REPLACE_USAGE, run_dict_replace),
    Builtin::plain("tcl::dict::set", "dictVarName key ?key ...? value", |interp, args| {
        let last = args.len() - 1;
        update_dict_var(interp, &args[0], |dict| {
            set_in_place(dict, &args[1..last], args[last].clone())
        })
    }),
    Builtin::pure("tcl::dict::size", "dictionary", |args| Ok(args[0].as_dict()?.len().into())),
    Builtin::plain("tcl::dict::unset", "dictVarName key ?key ...?", |interp, args| {
        update_dict_var(interp, &args[0], |dict| unset_in_place(dict, &args[1..]))
    }),
    Builtin::control("tcl::dict::update", binding::UPDATE_USAGE, binding::run_dict_update)
        .with_arity(4, UNBOUNDED),
    Builtin::pure("tcl::dict::values", "dictionary ?pattern?", |args| {
        Ok(filter_by_pattern(args[0].as_dict()?.values(), args.get(1)))
    }),
    Builtin::control("tcl::dict::with", "dictVarName ?key ...? script", binding::run_dict_with),
];

fn run_dict_create(args: &[Value]) -> Result<Value> {
    let (pairs, []) = args.as_chunks() else { return Err(Exception::usage(CREATE_USAGE)) };
    Ok(pairs.iter().map(|[key, value]| (key.clone(), value.clone())).collect::<Dict>().into())
}

fn run_dict_replace(args: &mut [Value]) -> Result<Value> {
    let [dict, changes @ ..] = args else { unreachable!("the arity was checked") };
    let (pairs, []) = changes.as_chunks() else { return Err(Exception::usage(REPLACE_USAGE)) };
    dict.dict_mut()?.extend(pairs.iter().map(|[key, value]| (key.clone(), value.clone())));
    Ok(std::mem::take(dict))
}

fn run_dict_remove(args: &mut [Value]) -> Result<Value> {
    let [dict, keys @ ..] = args else { unreachable!("the arity was checked") };
    let entries = dict.dict_mut()?;
    for key in keys {
        meter::work(4);
        entries.remove(&key.text());
    }
    Ok(std::mem::take(dict))
}

fn run_dict_merge(args: &mut [Value]) -> Result<Value> {
    args.iter().try_for_each(|dict| dict.as_dict().map(drop))?;
    let [merged, others @ ..] = args else { return Ok(Value::EMPTY) };
    for other in others {
        let other = other.as_dict()?;
        if !other.is_empty() {
            merged
                .dict_mut()?
                .extend(other.iter().map(|(key, value)| (key.clone(), value.clone())));
        }
    }
    Ok(std::mem::take(merged))
}

fn run_dict_get(args: &[Value]) -> Result<Value> {
    let [dict] = args else { return get_nested(&args[0], &args[1..]).cloned() };
    let dict = dict.as_dict()?;
    meter::reserve(dict.len() * size_of::<[Value; 2]>());
    Ok(Value::list(dict.iter().flat_map(|(key, value)| [key, value])))
}

/// The value that `keys` lead to through nested dictionaries.
#[inline]
pub(crate) fn get_nested<'a>(dict: &'a Value, keys: &[Value]) -> Result<&'a Value> {
    keys.iter().try_fold(dict, |dict, key| {
        dict.as_dict()?.find(key).ok_or_else(|| build_unknown_key_error(key))
    })
}

/// Like [`get_nested`], but returns `None` for a missing key.
fn find_nested<'a>(mut dict: &'a Value, keys: &[Value]) -> Result<Option<&'a Value>> {
    for key in keys {
        let Some(inner) = dict.as_dict()?.find(key) else { return Ok(None) };
        dict = inner;
    }
    Ok(Some(dict))
}

#[cold]
fn build_unknown_key_error(key: &Value) -> Exception {
    Exception::error(format!("key \"{key}\" not known in dictionary")).with_code([
        "TCL",
        "LOOKUP",
        "DICT",
        &key.text(),
    ])
}

fn run_dict_exists(args: &[Value]) -> Result<Value> {
    Ok(matches!(find_nested(&args[0], &args[1..]), Ok(Some(_))).into())
}

fn run_dict_info(args: &[Value]) -> Result<Value> {
    // Use a new table, because the result must not depend on the value's insertion history.
    let keys = args[0].as_dict()?.keys().map(|key| (key.clone(), ()));
    Ok(keys.collect::<crate::Table<()>>().format_tclsh_statistics().into())
}

fn run_dict_keys(args: &[Value]) -> Result<Value> {
    let dict = args[0].as_dict()?;
    Ok(match args.get(1).map(Matcher::from_glob) {
        Some(Matcher::Exact(key)) => Value::list(dict.contains_key(&key.text()).then_some(key)),
        _ => filter_by_pattern(dict.keys(), args.get(1)),
    })
}

/// The list of the `values` that match the pattern, if there is one.
fn filter_by_pattern<'a>(
    values: impl Iterator<Item = &'a Value>,
    pattern: Option<&Value>,
) -> Value {
    let matcher = pattern.map(Matcher::from_glob);
    Value::list(values.filter(|value| {
        meter::work(2);
        matcher.as_ref().is_none_or(|matcher| matcher.matches(value))
    }))
}

fn run_dict_filter(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let filter_type = args[1].match_keyword("filterType", &["key", "script", "value"])?;
    if filter_type == "script" {
        return iteration::run_dict_filter_script(interp, args);
    }
    let matchers: Vec<_> = args[2..].iter().map(Matcher::from_glob).collect();
    let kept = args[0].as_dict()?.iter().filter(|&(key, value)| {
        meter::work(1 + matchers.len());
        matchers
            .iter()
            .any(|matcher| matcher.matches(if filter_type == "key" { key } else { value }))
    });
    Ok(Action::done(kept.map(|(key, value)| (key.clone(), value.clone())).collect::<Dict>()))
}

/// Changes the dictionary in a variable, which is created unless the change fails.
fn update_dict_var(
    interp: &mut Interp,
    name: &Value,
    change: impl FnOnce(&mut Value) -> Result<()>,
) -> Result<Value> {
    interp.update_var(&name.text(), |content| match content {
        Some(dict) => change(dict),
        None => {
            let mut dict = Value::EMPTY;
            change(&mut dict).map(|()| *content = Some(dict))
        }
    })
}

/// The value of `key`, which is added if need be.
#[inline]
fn get_or_insert_entry<'a>(dict: &'a mut Value, key: &Value) -> Result<&'a mut Value> {
    Ok(dict.dict_mut()?.entry(key))
}

/// Returns a mutable reference to the value at the path `keys`, inserting missing keys.
fn get_nested_mut<'a>(mut dict: &'a mut Value, keys: &[Value]) -> Result<&'a mut Value> {
    let mut is_checked = false;
    for (depth, key) in keys.iter().enumerate() {
        meter::work(4);
        // Making a dictionary mutable is unobservable, but converting a string to one is not, so
        // validate the path first.
        if !is_checked && dict.form() != Form::Dict {
            find_nested(dict, &keys[depth..])?;
            is_checked = true;
        }
        dict = get_or_insert_entry(dict, key)?;
    }
    Ok(dict)
}

pub(crate) fn set_in_place(dict: &mut Value, keys: &[Value], value: Value) -> Result<()> {
    *get_nested_mut(dict, keys)? = value;
    Ok(())
}

pub(crate) fn unset_in_place(dict: &mut Value, keys: &[Value]) -> Result<()> {
    let Some((key, path)) = keys.split_last() else { return Ok(()) };
    get_nested(dict, path)?.as_dict()?;
    get_nested_mut(dict, path)?.dict_mut()?.remove(&key.text());
    Ok(())
}

pub(crate) fn append_in_place(dict: &mut Value, key: &Value, tails: &[Value]) -> Result<()> {
    let text = get_or_insert_entry(dict, key)?;
    tails.iter().for_each(|tail| text.append(tail));
    Ok(())
}

pub(crate) fn lappend_in_place(dict: &mut Value, key: &Value, items: &[Value]) -> Result<()> {
    if items.is_empty() {
        return get_or_insert_entry(dict, key).map(drop);
    }
    if dict.form() != Form::Dict {
        dict.as_dict()?.find(key).map(Value::as_list).transpose()?;
    }
    lists::append_elements(get_or_insert_entry(dict, key)?, items)
}

pub(crate) fn incr_in_place(dict: &mut Value, key: &Value, amount: &Value) -> Result<()> {
    let sum = match dict.as_dict()?.find(key) {
        Some(count) => variables::add_integers(count, amount)?,
        None => variables::add_integers(&0.into(), amount).map(|_| amount.clone())?,
    };
    *get_or_insert_entry(dict, key)? = sum;
    Ok(())
}
