//! `dict with` and `dict update`: entries are bound to variables while a script runs, and are then
//! written back.

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::{find_nested, get_nested, get_nested_mut};
use crate::exception::{Exception, Result};
use crate::interp::Interp;
use crate::value::Value;
use crate::vm::{Action, Body, Inlining, Resume};

pub(super) const UPDATE_USAGE: &str = "dictVarName key varName ?key varName ...? script";

/// Waits for the script, and then for the value of each variable, since reading may run traces.
#[derive(Serialize, Deserialize)]
pub(crate) struct DictBinding {
    is_update: bool,
    dict_name: Value,
    /// The keys that lead to the dictionary whose entries are bound.
    path: Vec<Value>,
    /// Each key with the name of its variable.
    bound: Vec<[Value; 2]>,
    /// How the script ended, once it has.
    outcome: Option<Result<Value>>,
    /// The values read after the script: a placeholder for the dictionary, then the bound
    /// variables.
    read: Vec<Option<Value>>,
}

pub(super) fn run_dict_with(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let path = &args[1..args.len() - 1];
    let outer = interp.read_named_var(&args[0])?;
    let dict = get_nested(&outer, path)?.as_dict()?;
    meter::reserve(dict.len() * size_of::<[Value; 2]>());
    for (key, value) in dict.iter() {
        meter::work(4);
        interp.assign_named_var(key, value)?;
    }
    let bound = dict.keys().map(|key| [key.clone(), key.clone()]).collect();
    DictBinding::start(interp, args, path, bound, false)
}

pub(super) fn run_dict_update(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let (bound, []) = args[1..args.len() - 1].as_chunks() else {
        return Err(Exception::usage(UPDATE_USAGE));
    };
    let dict = interp.read_named_var(&args[0])?;
    let dict = dict.as_dict()?;
    for [key, name] in bound {
        meter::work(4);
        match dict.find(key) {
            Some(value) => interp.assign_named_var(name, value)?,
            None => interp.try_unset_var((&name.text()).into()).unwrap_or_default(),
        }
    }
    DictBinding::start(interp, args, &[], bound.to_vec(), true)
}

impl DictBinding {
    fn start(
        interp: &mut Interp,
        args: &[Value],
        path: &[Value],
        bound: Vec<[Value; 2]>,
        is_update: bool,
    ) -> Result<Action> {
        let (dict_name, path) = (args[0].clone(), path.to_vec());
        let read = Vec::with_capacity(bound.len() + 1);
        let task = Self { is_update, dict_name, path, bound, outcome: None, read };
        interp.run_then_resume(task, Body::from_argument(args, args.len() - 1, Inlining::InProcs))
    }

    fn add_error_context(&self, exception: Exception) -> Exception {
        let subcommand = if self.is_update { "update" } else { "with" };
        match exception.logged {
            true => exception,
            false => exception.with_context(format_args!("body of \"dict {subcommand}\"")),
        }
    }

    /// Returns the next variable to read, or `None` when done or if the dictionary variable has
    /// been unset.
    fn find_next_variable(&self) -> Option<&Value> {
        match &self.read[..] {
            [] => Some(&self.dict_name),
            [None, ..] => None,
            [_, values @ ..] => self.bound.get(values.len()).map(|[_, name]| name),
        }
    }

    fn write_back(&self, interp: &mut Interp) -> Result<()> {
        let name = self.dict_name.text();
        let [Some(_), values @ ..] = &self.read[..] else { return Ok(()) };
        let Some(outer) = interp.get_var_if_set(&name)? else { return Ok(()) };
        let Some(inner) = find_nested(&outer, &self.path)? else { return Ok(()) };
        inner.as_dict()?;
        drop(outer);
        interp.write_var((&name).into(), false, |content| {
            let dict = get_nested_mut(content.get_or_insert_default(), &self.path)?.dict_mut()?;
            for ([key, _], value) in self.bound.iter().zip(values) {
                meter::work(4);
                match value {
                    Some(value) => dict.insert(key.clone(), value.clone()),
                    None => dict.remove(&key.text()),
                };
            }
            Ok(())
        })
    }
}

impl Resume for DictBinding {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        match self.outcome {
            None => {
                self.outcome = Some(outcome.map_err(|exception| self.add_error_context(exception)))
            }
            // Holding the dictionary here would force a copy of it when it is changed.
            Some(_) if self.read.is_empty() => self.read.push(outcome.ok().map(|_| Value::EMPTY)),
            Some(_) => self.read.push(outcome.ok()),
        }
        while let Some(name) = self.find_next_variable().cloned() {
            meter::work(4);
            let Some(value) = interp.get_untraced_scalar(&name) else {
                interp.push_task(self);
                return interp.substitute_variable((&name.text()).into());
            };
            self.read.push(Some(if self.read.is_empty() { Value::EMPTY } else { value }));
        }
        self.write_back(interp)?;
        self.outcome.unwrap_or(Ok(Value::EMPTY)).map(Action::Done)
    }
}
