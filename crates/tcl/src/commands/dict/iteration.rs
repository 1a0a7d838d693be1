//! `dict for`, `dict map` and `dict filter ... script`: a script that runs for each entry.

use serde::{Deserialize, Serialize};

use crate::exception::{Code, Exception, Result, bail};
use crate::interp::Interp;
use crate::value::Form;
use crate::value::Value;
use crate::vm::{Action, Body, Inlining, Resume};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum DictLoopKind {
    For,
    Map,
    Filter,
}

/// A loop over a dictionary, whose script is running.
#[derive(Serialize, Deserialize)]
pub(crate) struct DictLoop {
    purpose: DictLoopKind,
    names: [Value; 2],
    dict: Value,
    script: Value,
    /// How many iterations have been started.
    started: usize,
    /// Where the current entry lies in the table. An image does not keep a table's gaps, so after
    /// a restore this is found again by counting.
    #[serde(skip)]
    position: Option<usize>,
    collected: Value,
}

pub(super) fn run_dict_for(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    DictLoop::new(DictLoopKind::For, &args[0], &args[1], &args[2])?.start_next_iteration(interp)
}

pub(super) fn run_dict_map(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    DictLoop::new(DictLoopKind::Map, &args[0], &args[1], &args[2])?.start_next_iteration(interp)
}

pub(super) fn run_dict_filter_script(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let [dict, _, names, script] = args else {
        return Err(Exception::usage("dictionary script {keyVarName valueVarName} filterScript"));
    };
    DictLoop::new(DictLoopKind::Filter, names, dict, script)?.start_next_iteration(interp)
}

impl DictLoopKind {
    /// The subcommand, and what stack traces call its script.
    fn get_labels(self) -> (&'static str, &'static str) {
        match self {
            Self::For => ("for", "\"dict for\" body"),
            Self::Map => ("map", "\"dict map\" body"),
            Self::Filter => ("filter", "\"dict filter\" script"),
        }
    }
}

impl DictLoop {
    fn new(
        purpose: DictLoopKind,
        names: &Value,
        dict: &Value,
        script: &Value,
    ) -> Result<Box<Self>> {
        let [key, value] = names.as_list()? else {
            bail!(
                ["TCL", "SYNTAX", "dict", purpose.get_labels().0],
                "must have exactly two variable names"
            );
        };
        Ok(Box::new(Self {
            purpose,
            names: [key.clone(), value.clone()],
            dict: dict.clone(),
            script: script.clone(),
            started: 0,
            position: None,
            collected: Value::EMPTY,
        }))
    }

    /// Creates a `dict for` over `args` that has begun `started` iterations.
    pub(crate) fn from_progress(args: &[Value], started: usize) -> Result<Self> {
        Ok(Self { started, ..*Self::new(DictLoopKind::For, &args[0], &args[1], &args[2])? })
    }

    /// The position, key and value of the entry that the script ran for.
    fn get_current_entry(&self) -> Result<Option<(usize, &Value, &Value)>> {
        let dict = self.dict.as_dict()?;
        Ok(match self.position {
            Some(position) => dict.iter_from(position).next(),
            None => self.started.checked_sub(1).and_then(|last| dict.iter_from(0).nth(last)),
        })
    }

    fn start_next_iteration(mut self: Box<Self>, interp: &mut Interp) -> Result<Action> {
        // An image stores a value in its original form. Convert it, so that a loop that is restored
        // repeatedly does not reparse a long list each time.
        if self.position.is_none() && self.started > 0 && !matches!(self.dict.form(), Form::Dict) {
            self.dict = self.dict.as_dict()?.clone().into();
        }
        let dict = self.dict.as_dict()?;
        let next = match self.position {
            Some(position) => dict.iter_from(position + 1).next(),
            None => dict.iter_from(0).nth(self.started),
        };
        let Some((position, key, value)) = next else { return Ok(Action::Done(self.collected)) };
        for (name, (role, item)) in self.names.iter().zip([("key", key), ("value", value)]) {
            interp.assign_named_var(name, item).map_err(|error| match self.purpose {
                DictLoopKind::Filter => error
                    .with_context(format_args!("\"dict filter\" filter script {role} variable")),
                _ => error,
            })?;
        }
        (self.position, self.started) = (Some(position), self.started + 1);
        let inlining =
            if self.purpose == DictLoopKind::Filter { Inlining::Never } else { Inlining::InProcs };
        let body = Body::from_argument(std::slice::from_ref(&self.script), 0, inlining);
        interp.run_then_resume(self, body)
    }

    fn collect_result(&mut self, interp: &mut Interp, result: Value) -> Result<()> {
        let entry = match self.purpose {
            DictLoopKind::Map => Some((interp.var(&self.names[0].text())?, result)),
            DictLoopKind::Filter if result.as_bool()? => {
                self.get_current_entry()?.map(|(_, key, value)| (key.clone(), value.clone()))
            }
            _ => None,
        };
        if let Some((key, value)) = entry {
            self.collected.dict_mut()?.insert(key, value);
        }
        Ok(())
    }
}

impl Resume for DictLoop {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        match outcome {
            Ok(result) => self.collect_result(interp, result)?,
            Err(exception) => match exception.code() {
                Code::CONTINUE => {}
                // Outside procedures, tclsh drops what a broken `dict map` has collected.
                Code::BREAK
                    if self.purpose == DictLoopKind::Map && interp.scope().proc.is_none() =>
                {
                    return Ok(Action::EMPTY);
                }
                Code::BREAK => return Ok(Action::Done(self.collected)),
                _ => return Err(exception.with_script_context(self.purpose.get_labels().1)),
            },
        }
        self.start_next_iteration(interp)
    }
}
