//! Evaluating text: `eval`, `uplevel`, `expr` and `subst`.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::exception::{Code, Exception, Result};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::syntax::{self, Grammar, SubstSegment, Substitutions};
use crate::value::Value;
use crate::vm::{Action, Body, Frame, Invocation, Origin, Resume, Task};

const UPLEVEL_USAGE: &str = "?level? command ?arg ...?";

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::control("eval", "arg ?arg ...?", run_eval),
    Builtin::control("expr", "arg ?arg ...?", run_expr),
    Builtin::control("subst", "?-nobackslashes? ?-nocommands? ?-novariables? string", run_subst)
        .with_arity(1, usize::MAX),
    Builtin::library("tcl::Completions", include_str!("completions.tcl")),
    Builtin::control("uplevel", UPLEVEL_USAGE, run_uplevel),
];

/// Adds a script's description to the trace of an error that propagates out of it. Other outcomes
/// pass through.
#[derive(Serialize, Deserialize)]
pub(crate) struct Annotate {
    /// Such as `"eval" body`.
    pub script: std::borrow::Cow<'static, str>,
}

impl Resume for Annotate {
    fn resume(self: Box<Self>, _: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        outcome.map(Action::Done).map_err(|exception| exception.with_script_context(self.script))
    }
}

/// Adds a command that appears in no script to the trace of an error.
#[derive(Serialize, Deserialize)]
pub(crate) struct Quote {
    command: Value,
}

impl Resume for Quote {
    fn resume(self: Box<Self>, _: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        outcome.map(Action::Done).map_err(|exception| exception.with_command_trace(&self.command))
    }
}

impl Interp {
    /// Runs `invocation`, which stack traces show as if a script had called it. Of consecutive tail
    /// calls only the last is shown, so an unbounded series uses constant memory.
    pub(crate) fn invoke_quoted(&mut self, invocation: Invocation) -> Result<Action> {
        let command = invocation.words.clone().into();
        match self.fiber.frames.last_mut() {
            Some(Frame::Task(Task::Quote(quote))) => quote.command = command,
            _ => self.push_task(Quote { command }),
        }
        Ok(invocation.into())
    }
}

fn run_eval(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    interp.run_then_resume(
        Annotate { script: "\"eval\" body".into() },
        Body::from_concatenation(args),
    )
}

fn run_uplevel(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let (scope, words) = match interp.parse_level(&args[0])? {
        Some(scope) => (scope, &args[1..]),
        None => (interp.get_calling_scope()?, args),
    };
    if words.is_empty() {
        return Err(Exception::usage(UPLEVEL_USAGE));
    }
    interp.enter_scope(scope);
    interp.run_then_resume(
        Annotate { script: "\"uplevel\" body".into() },
        Body::from_concatenation(words),
    )
}

fn run_expr(_: &mut Interp, args: &[Value]) -> Result<Action> {
    Ok(match args {
        [_] => Body::from_expression(args, 0).into(),
        _ => Body { grammar: Grammar::Expression, ..Body::from_concatenation(args) }.into(),
    })
}

/// A `subst` that is waiting for one of its substitutions.
#[derive(Serialize, Deserialize)]
pub(crate) struct Subst {
    template: Value,
    #[serde(rename = "wanted")]
    enabled: Substitutions,
    /// How many pieces of the template have been started.
    started: usize,
    result: Value,
}

fn run_subst(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let (options, template) = args.split_at(args.len() - 1);
    let mut enabled = Substitutions { backslashes: true, commands: true, variables: true };
    for option in options {
        match option.match_keyword("option", &["-nobackslashes", "-nocommands", "-novariables"])? {
            "-nobackslashes" => enabled.backslashes = false,
            "-nocommands" => enabled.commands = false,
            _ => enabled.variables = false,
        }
    }
    Box::new(Subst { template: template[0].clone(), enabled, started: 0, result: Value::EMPTY })
        .substitute_next(interp)
}

impl Subst {
    fn substitute_next(mut self: Box<Self>, interp: &mut Interp) -> Result<Action> {
        let split = || {
            Ok(Rc::new((
                self.enabled,
                syntax::split_substitutions(&self.template.text(), self.enabled),
            )))
        };
        let parsed = self.template.get_or_cache(
            |cached: &(Substitutions, Vec<SubstSegment>)| cached.0 == self.enabled,
            split,
        )?;
        for piece in parsed.1.iter().skip(self.started) {
            self.started += 1;
            match piece {
                SubstSegment::Text(text) => self.result.push_str(&text.text()),
                SubstSegment::Source(source, Grammar::Variable, _)
                    if let Some(value) = try_read_scalar(interp, source) =>
                {
                    self.result.push_str(&value.text())
                }
                SubstSegment::Source(source, grammar, start) => {
                    let origin = Origin::Part { start: *start as u32 };
                    return interp.run_then_resume(
                        self,
                        Body { grammar: *grammar, origin, ..Body::script(source.clone()) },
                    );
                }
                SubstSegment::Malformed(error) => return Err(error.clone()),
            }
        }
        Ok(Action::Done(self.result))
    }
}

/// Returns the value of `$name` if it can be read without running a script.
fn try_read_scalar(interp: &mut Interp, source: &Value) -> Option<Value> {
    let source = source.text();
    interp.get_untraced_scalar(
        &source.strip_prefix('$').filter(|name| !name.starts_with('{'))?.into(),
    )
}

impl Resume for Subst {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        match outcome {
            Ok(value) => self.result.push_str(&value.text()),
            Err(exception) => match exception.code() {
                Code::ERROR => return Err(exception),
                Code::BREAK => return Ok(Action::Done(self.result)),
                Code::CONTINUE => {}
                _ => self.result.push_str(&exception.value.text()),
            },
        }
        self.substitute_next(interp)
    }
}
