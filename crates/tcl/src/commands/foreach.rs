//! `foreach` and `lmap`.

use serde::{Deserialize, Serialize};

use super::loops::{Iteration, classify_iteration};
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::value::Value;
use crate::vm::{Action, Body, Inlining, Resume};

const USAGE: &str = "varList list ?varList list ...? command";

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::control("foreach", USAGE, |interp, args| Foreach::start(interp, args, None)),
    Builtin::control("lmap", USAGE, |interp, args| {
        Foreach::start(interp, args, Some(Value::EMPTY))
    }),
];

/// A `foreach` or an `lmap` whose body is running.
#[derive(Serialize, Deserialize)]
pub(crate) struct Foreach {
    pub args: Vec<Value>,
    /// How many iterations have been started.
    pub started: usize,
    /// The results so far, for `lmap` only.
    pub collected: Option<Value>,
}

impl Foreach {
    fn start(interp: &mut Interp, args: &[Value], collected: Option<Value>) -> Result<Action> {
        if args.len().is_multiple_of(2) {
            return Err(Exception::usage(USAGE));
        }
        Box::new(Self { args: args.to_vec(), started: 0, collected }).start_next_iteration(interp)
    }

    fn get_command_name(&self) -> &'static str {
        if self.collected.is_some() { "lmap" } else { "foreach" }
    }

    fn start_next_iteration(mut self: Box<Self>, interp: &mut Interp) -> Result<Action> {
        let (pairs, command) = (self.args.as_chunks().0, self.get_command_name());
        let mut has_more = false;
        for [names, items] in pairs {
            let width = names.as_list()?.len();
            if width == 0 {
                bail!(
                    ["TCL", "OPERATION", command.to_uppercase(), "NEEDVARS"],
                    "{command} varlist is empty"
                );
            }
            has_more |= self.started.saturating_mul(width) < items.as_list()?.len();
        }
        if !has_more {
            return Ok(Action::Done(self.collected.unwrap_or_default()));
        }
        let is_inlined = interp.scope().proc.is_some();
        for [names, items] in pairs {
            let (names, items) = (names.as_list()?, items.as_list()?);
            for (position, name) in (self.started * names.len()..).zip(names) {
                let add_context = |error: Exception| match is_inlined {
                    true => error,
                    false => error
                        .with_context(format_args!("setting {command} loop variable \"{name}\"")),
                };
                interp
                    .assign_named_var(name, items.get(position).cloned().unwrap_or_default())
                    .map_err(add_context)?;
            }
        }
        self.started += 1;
        let body = Body::from_argument(&self.args, self.args.len() - 1, Inlining::InProcs);
        interp.run_then_resume(self, body)
    }
}

impl Resume for Foreach {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        match (classify_iteration(outcome, self.get_command_name())?, &mut self.collected) {
            (Iteration::Broken, _) => return Ok(Action::Done(self.collected.unwrap_or_default())),
            (Iteration::Finished(result), Some(collected)) => collected.list_mut()?.push(result),
            _ => {}
        }
        self.start_next_iteration(interp)
    }
}
