//! `while`, `for`, `break` and `continue`.

use serde::{Deserialize, Serialize};

use crate::exception::{Code, Exception, Result};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::value::Value;
use crate::vm::{Action, Body, Inlining, Resume};

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::pure("break", "", |_| Err(Exception::new(Code::BREAK, 0, Value::EMPTY))),
    Builtin::pure("continue", "", |_| Err(Exception::new(Code::CONTINUE, 0, Value::EMPTY))),
    Builtin::control("for", "start test next command", |interp, args| {
        Loop::start(interp, args, Phase::Start)
    }),
    Builtin::control("while", "test command", |interp, args| {
        Loop::start(interp, args, Phase::Test)
    }),
];

/// A `while` or a `for`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Loop {
    /// Two for `while`, four for `for`.
    pub args: Vec<Value>,
    pub phase: Phase,
}

/// The part of a loop that is running.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Phase {
    Start,
    Test,
    Body,
    Next,
}

impl Phase {
    /// Returns the script or expression of this phase from the loop's `args`.
    pub fn select_body(self, args: &[Value]) -> Body {
        let script = |index| Body::from_argument(args, index, Inlining::Always);
        match self {
            Self::Start => script(0),
            Self::Test => Body::from_expression(args, args.len() / 4),
            Self::Body => script(args.len() - 1),
            Self::Next => script(args.len() / 2),
        }
    }
}

impl Loop {
    fn start(interp: &mut Interp, args: &[Value], phase: Phase) -> Result<Action> {
        Box::new(Self { args: args.to_vec(), phase }).run_phase(interp, phase)
    }

    fn run_phase(mut self: Box<Self>, interp: &mut Interp, phase: Phase) -> Result<Action> {
        if phase == Phase::Test && interp.enter_compiled_loop(&self.args) {
            return Ok(Action::Run);
        }
        self.phase = phase;
        let body = phase.select_body(&self.args);
        interp.run_then_resume(self, body)
    }
}

impl Resume for Loop {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        let is_for = self.args.len() == 4;
        let next = match (self.phase, outcome) {
            (Phase::Test, outcome) => match outcome?.as_bool()? {
                true => Phase::Body,
                false => return Ok(Action::EMPTY),
            },
            (Phase::Body, outcome) => {
                match classify_iteration(outcome, if is_for { "for" } else { "while" })? {
                    Iteration::Broken => return Ok(Action::EMPTY),
                    _ if is_for => Phase::Next,
                    _ => Phase::Test,
                }
            }
            (_, Ok(_)) => Phase::Test,
            (Phase::Next, Err(exception)) if exception.code() == Code::BREAK => {
                return Ok(Action::EMPTY);
            }
            (_, Err(exception)) if exception.logged => return Err(exception),
            (Phase::Start, Err(exception)) => {
                return Err(exception.with_context("\"for\" initial command"));
            }
            (Phase::Next, Err(exception)) => {
                return Err(exception.with_context("\"for\" loop-end command"));
            }
        };
        self.run_phase(interp, next)
    }
}

/// The outcome of a loop body that does not propagate to the loop's caller.
pub(crate) enum Iteration {
    Finished(Value),
    Continued,
    Broken,
}

/// Classifies the `outcome` of the body of the loop `command`.
pub(crate) fn classify_iteration(outcome: Result<Value>, command: &str) -> Result<Iteration> {
    outcome.map(Iteration::Finished).or_else(|exception| match exception.code() {
        Code::BREAK => Ok(Iteration::Broken),
        Code::CONTINUE => Ok(Iteration::Continued),
        _ => Err(exception.with_script_context(format_args!("\"{command}\" body"))),
    })
}
