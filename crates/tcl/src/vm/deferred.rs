//! Scripts that a command triggers implicitly, such as traces and destructors.
//!
//! A command cannot pause to run one, because that would put Tcl on the Rust stack. Scripts that
//! follow a change run after the command returns. Scripts that must precede a read make the command
//! fail, and it is retried after they have run.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Action, Resume, Task};
use crate::exception::Result;
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::interp::name::VarName;
use crate::interp::variable_trace::RunVarTraces;
use crate::value::{Table, Value};

/// The state of the command being retried, if any.
#[derive(Default)]
pub(crate) struct Retry {
    /// The traces that must run before the current command is retried.
    pub after: Option<Box<RunVarTraces>>,
    /// The variables whose traces have run for it.
    traced: Table<()>,
    /// Set while a task runs. A task cannot be retried, so its reads trigger no traces.
    impossible: bool,
}

impl Retry {
    pub fn should_run_traces(&self, name: &Value) -> bool {
        !self.impossible && self.after.is_none() && !self.traced.contains_key(&name.text())
    }
}

/// Runs the deferred tasks, and then the action that they came before.
#[derive(Serialize, Deserialize)]
pub(crate) struct Postponed {
    tasks: VecDeque<Task>,
    action: Result<Action>,
    read_back: Option<Value>,
}

impl Resume for Postponed {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        if let (Err(error), Ok(_)) = (outcome, &self.action) {
            self.action = Err(error);
        }
        if let Some(task) = self.tasks.pop_front() {
            interp.push_task(self);
            return interp.run_then_resume(task, Action::EMPTY);
        }
        match (self.action, self.read_back) {
            (Ok(Action::Done(_)), Some(name)) => {
                Ok(Action::Done(interp.get_var_if_set(&name.text())?.unwrap_or_default()))
            }
            (action, _) => action,
        }
    }

    fn abandon(self: Box<Self>, interp: &mut Interp) {
        self.tasks.into_iter().for_each(|task| task.abandon(interp));
    }
}

/// Calls a built-in again, once the traces that it was missing have run.
#[derive(Serialize, Deserialize)]
pub(crate) struct CallAgain {
    builtin: &'static Builtin,
    words: Vec<Value>,
    skip: usize,
    traced: Table<()>,
}

impl Resume for CallAgain {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        // These commands treat a variable whose read trace failed as unset.
        if !matches!(self.builtin.name, "tcl::info::exists" | "lappend") {
            outcome?;
        }
        interp.machine.retry = Retry { traced: self.traced, ..Retry::default() };
        let skip = self.skip.min(self.words.len());
        let action = interp.call_builtin(self.builtin, self.words, skip);
        interp.machine.retry = Retry::default();
        action
    }
}

/// Returns a variable's value after its read traces have run.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReadAgain {
    name: Value,
}

impl Resume for ReadAgain {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        outcome?;
        interp.var(&self.name.text()).map(Action::Done)
    }
}

impl Interp {
    /// Schedules `task` to be resumed, with an empty result, before the next action. Its error
    /// replaces that action, and its result is discarded.
    pub(crate) fn defer_task(&mut self, task: impl Into<Task>) {
        self.machine.deferred.push(task.into());
    }

    #[cold]
    pub(super) fn run_deferred(&mut self, action: Result<Action>) -> Result<Action> {
        let tasks = std::mem::take(&mut self.machine.deferred).into();
        let read_back = self.machine.read_back.take();
        self.run_then_resume(Postponed { tasks, action, read_back }, Action::EMPTY)
    }

    pub(super) fn resume_task(&mut self, task: Task, outcome: Result<Value>) -> Result<Action> {
        self.machine.fuel.consume(1);
        self.run_without_read_traces(|interp| task.resume(interp, outcome))
    }

    /// Calls `run`, which cannot be retried, with read traces disabled.
    #[inline]
    pub(crate) fn run_without_read_traces<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        self.machine.retry.impossible = true;
        let result = run(self);
        self.machine.retry.impossible = false;
        result
    }

    #[cold]
    pub(super) fn retry_builtin(
        &mut self,
        builtin: &'static Builtin,
        words: Vec<Value>,
        skip: usize,
    ) -> Result<Action> {
        let Retry { after, mut traced, .. } = std::mem::take(&mut self.machine.retry);
        let traces = after.expect("a retry has pending traces");
        traced.insert(traces.format_full_name(), ());
        self.push_task(CallAgain { builtin, words, skip, traced });
        self.run_then_resume(traces, Action::EMPTY)
    }

    /// Returns the action that reads the variable `name` after its read traces. Tasks can use it
    /// too.
    pub(crate) fn substitute_variable(&mut self, name: VarName<'_>) -> Result<Action> {
        let impossible = std::mem::take(&mut self.machine.retry.impossible);
        let value = self.var(name);
        self.machine.retry.impossible = impossible;
        let Some(traces) = self.machine.retry.after.take() else { return value.map(Action::Done) };
        self.push_task(ReadAgain { name: traces.format_full_name() });
        self.run_then_resume(traces, Action::EMPTY)
    }
}
