//! `time`. It uses the wall clock, which remains meaningful after a jump.

use serde::{Deserialize, Serialize};
use wayfare_engine::Reply;
use wayfare_engine::os::{OsReply, OsRequest};

use crate::exception::Result;
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::value::Value;
use crate::vm::{Action, Body, Resume, build_unexpected_reply_error};

pub(super) const COMMANDS: &[Builtin] = &[Builtin::control("time", "command ?count?", run_time)];

/// A `time` that is waiting for the clock or for its script.
#[derive(Serialize, Deserialize)]
pub(crate) struct Time {
    script: Value,
    count: u32,
    /// The number of unfinished iterations.
    remaining: u32,
    /// The start time in microseconds.
    start: Option<i64>,
}

fn run_time(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let count = args.get(1).map_or(Ok(1), Value::as_i32)?.max(0).unsigned_abs();
    let task = Time { script: args[0].clone(), count, remaining: count, start: None };
    interp.run_then_resume(task, OsRequest::Now)
}

fn take_time_reply(interp: &mut Interp) -> Result<i64> {
    match interp.take_answer()? {
        Reply::Os(OsReply::Time(microseconds)) => Ok(microseconds),
        _ => Err(build_unexpected_reply_error()),
    }
}

impl Time {
    fn format_result(&self, elapsed: i64) -> Value {
        let per_iteration = match self.count {
            0 => Value::from(0),
            1 => elapsed.into(),
            count => (elapsed as f64 / f64::from(count)).into(),
        };
        Value::list([per_iteration, "microseconds".into(), "per".into(), "iteration".into()])
    }
}

impl Resume for Time {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        outcome?;
        match self.start {
            None => self.start = Some(take_time_reply(interp)?),
            Some(start) if self.remaining == 0 => {
                return Ok(Action::Done(
                    self.format_result(take_time_reply(interp)?.saturating_sub(start).max(0)),
                ));
            }
            Some(_) => self.remaining -= 1,
        }
        if self.remaining == 0 {
            return interp.run_then_resume(self, OsRequest::Now);
        }
        let body = Body::script(self.script.clone());
        interp.run_then_resume(self, body)
    }
}
