//! The limits that `interp limit` sets on a child interpreter.
//!
//! Scripts control these limits. The host's limits on an agent are enforced outside the
//! interpreter, and cover all of its children together.

use serde::{Deserialize, Serialize};
use wayfare_engine::Reply;
use wayfare_engine::os::{OsReply, OsRequest};

use super::Interp;
use super::namespace::NamespaceId;
use super::watch::Interruption;
use crate::exception::{Exception, Result};
use crate::io::replay::ReplayContext;
use crate::value::Value;
use crate::vm::{Action, Body, Resume, build_unexpected_reply_error};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Resource {
    Commands,
    Time,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Limit {
    /// A number of commands, or microseconds since the Unix epoch.
    pub bound: Option<i64>,
    /// The number of steps between checks.
    pub granularity: u32,
    /// Scripts that may raise it when it is reached, with the interpreters that they run in.
    pub handlers: Vec<(NamespaceId, Value)>,
    /// Once set, every command fails until the limit is changed.
    pub is_exceeded: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub commands: Limit,
    pub time: Limit,
    ticks: u32,
    /// Set when the next step has just been checked.
    is_cleared: bool,
    /// Set when the time limit must be checked regardless of the granularity.
    has_waited: bool,
}

impl Default for Limits {
    fn default() -> Self {
        let with_granularity = |granularity| Limit {
            bound: None,
            granularity,
            handlers: Vec::new(),
            is_exceeded: false,
        };
        Self {
            commands: with_granularity(1),
            time: with_granularity(10),
            ticks: 0,
            is_cleared: false,
            has_waited: false,
        }
    }
}

impl Interp {
    /// Returns the time at which the current interpreter must stop waiting.
    pub(crate) fn get_time_limit_deadline(&self) -> Option<i64> {
        self.current_interp().watch.limits.time.bound.map(|bound| bound.saturating_add(1))
    }
}

/// Fails if the current interpreter's time limit has expired and no handler extends it.
///
/// A waiting command executes no steps, so it calls this at each wakeup.
pub(crate) fn enforce_time_limit(replay: &mut ReplayContext) -> Result<()> {
    replay.run_once(|replay| {
        let is_limited = replay.run_once(|replay| {
            let limits = &mut replay.interp.current_interp_mut().watch.limits;
            limits.has_waited = limits.time.bound.is_some();
            Ok(limits.has_waited)
        })?;
        let step = replay.interp.create_callback(Value::EMPTY);
        if is_limited { replay.evaluate_callback(&step)?.map(drop) } else { Ok(()) }
    })
}

impl Limit {
    fn is_due(&self, ticks: u32) -> bool {
        self.bound.is_some() && ticks.is_multiple_of(self.granularity)
    }

    fn is_exceeded_by(&self, reading: i64) -> bool {
        self.bound.is_some_and(|bound| reading > bound)
    }
}

impl Limits {
    pub fn get_limit_mut(&mut self, resource: Resource) -> &mut Limit {
        match resource {
            Resource::Commands => &mut self.commands,
            Resource::Time => &mut self.time,
        }
    }

    /// Returns the error for an exceeded limit, if any.
    pub fn get_exceeded_error(&self) -> Option<Exception> {
        let (message, code) = match (self.commands.is_exceeded, self.time.is_exceeded) {
            (true, _) => ("command count limit exceeded", "COMMANDS"),
            (_, true) => ("time limit exceeded", "TIME"),
            _ => return None,
        };
        Some(Exception::error(message).with_code(["TCL", "LIMIT", code]))
    }

    fn is_time_due(&self) -> bool {
        self.has_waited || self.time.is_due(self.ticks)
    }

    pub(super) fn count_step(&mut self, command_count: i64) -> Option<Interruption> {
        if let Some(error) = self.get_exceeded_error() {
            return Some(Interruption::Failure(error));
        }
        if std::mem::take(&mut self.is_cleared) {
            return None;
        }
        self.ticks = self.ticks.wrapping_add(1);
        let is_over_limit =
            self.commands.is_due(self.ticks) && self.commands.is_exceeded_by(command_count);
        (is_over_limit || self.is_time_due()).then_some(Interruption::LimitsAreDue)
    }
}

/// Compares the current interpreter's usage with its limits, then continues or raises an error.
#[derive(Serialize, Deserialize)]
pub(crate) struct CheckLimits {
    action: Action,
    stage: Stage,
}

#[derive(Serialize, Deserialize)]
enum Stage {
    Starting,
    AskingTheTime,
    /// Running the handlers of an exceeded limit, from the end of `handlers`.
    Handling {
        resource: Resource,
        reading: i64,
        handlers: Vec<(NamespaceId, Value)>,
    },
}

impl CheckLimits {
    pub(super) fn new(action: Action) -> Self {
        Self { action, stage: Stage::Starting }
    }

    fn check_resource(
        mut self: Box<Self>,
        interp: &mut Interp,
        resource: Resource,
        reading: i64,
    ) -> Result<Action> {
        let limit = interp.current_interp_mut().watch.limits.get_limit_mut(resource);
        if !limit.is_exceeded_by(reading) {
            return self.continue_after_check(interp, resource);
        }
        limit.is_exceeded = true;
        self.stage = Stage::Handling { resource, reading, handlers: limit.handlers.clone() };
        interp.run_then_resume(self, Action::EMPTY)
    }

    /// Continues after the limit on `resource` was found not to be exceeded.
    fn continue_after_check(
        mut self: Box<Self>,
        interp: &mut Interp,
        resource: Resource,
    ) -> Result<Action> {
        let limits = &mut interp.current_interp_mut().watch.limits;
        if resource == Resource::Commands && limits.is_time_due() {
            limits.has_waited = false;
            self.stage = Stage::AskingTheTime;
            return interp.run_then_resume(self, OsRequest::Now);
        }
        limits.is_cleared = true;
        Ok(self.action)
    }
}

impl Resume for CheckLimits {
    fn resume(mut self: Box<Self>, interp: &mut Interp, _: Result<Value>) -> Result<Action> {
        match &mut self.stage {
            Stage::Starting => {
                let is_call = matches!(self.action, Action::Invoke(_));
                let count = interp.current_interp().watch.command_count.unwrap_or(0);
                self.check_resource(
                    interp,
                    Resource::Commands,
                    count.saturating_add(is_call.into()),
                )
            }
            Stage::AskingTheTime => match interp.take_answer()? {
                Reply::Os(OsReply::Time(now)) => self.check_resource(interp, Resource::Time, now),
                _ => Err(build_unexpected_reply_error()),
            },
            Stage::Handling { resource, reading, handlers } => {
                let (resource, reading) = (*resource, *reading);
                if let Some((global, script)) = handlers.pop() {
                    interp.push_task(self);
                    interp.switch_to_interp(global)?;
                    interp.enter_global(global);
                    return Ok(Body::script(script).into());
                }
                let limits = &mut interp.current_interp_mut().watch.limits;
                limits.get_limit_mut(resource).is_exceeded =
                    limits.get_limit_mut(resource).is_exceeded_by(reading);
                limits
                    .get_exceeded_error()
                    .map_or_else(|| self.continue_after_check(interp, resource), Err)
            }
        }
    }
}
