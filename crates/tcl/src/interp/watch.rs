//! Conditions that require a check before every command.
//!
//! Step traces, `info cmdcount`, limits, cancellation and deletion are all rare, so they share one
//! flag that each call tests. While any of them is active, the interpreter's scripts are not
//! compiled and every command passes through this module.

use serde::{Deserialize, Serialize};

use super::command::CommandId;
use super::command_trace::TraceId;
use super::limit::{CheckLimits, Limits};
use super::namespace::NamespaceId;
use super::{Interp, child_interp};
use crate::exception::{Exception, Result};
use crate::value::Value;
use crate::vm::{Action, Invocation};

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Watch {
    /// The step traces of the commands that are running, oldest first.
    pub steps: Vec<TraceId>,
    /// Whether the script of an execution trace is running.
    pub is_in_trace: bool,
    /// The number of commands run since counting was enabled.
    pub command_count: Option<i64>,
    pub limits: Limits,
    pub cancellation: Option<Cancellation>,
    pub is_deleted: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Cancellation {
    pub message: Option<Value>,
    /// Whether the cancellation bypasses every `catch` until control leaves the interpreter.
    pub unwinds: bool,
}

/// The reason why the next command or script cannot start immediately.
pub(crate) enum Interruption {
    Failure(Exception),
    LimitsAreDue,
}

impl Watch {
    fn is_active(&self) -> bool {
        !self.steps.is_empty()
            || self.command_count.is_some()
            || self.cancellation.is_some()
            || self.is_deleted
    }

    /// Returns the error for a pending cancellation, and clears the cancellation unless it unwinds.
    pub fn take_cancellation_error(&mut self) -> Option<Exception> {
        let Cancellation { message, unwinds } = self.cancellation.as_ref()?;
        let (code, default_message) =
            if *unwinds { ("IUNWIND", "eval unwound") } else { ("ICANCEL", "eval canceled") };
        let message = message.clone().unwrap_or_else(|| default_message.into());
        self.cancellation.take_if(|cancellation| !cancellation.unwinds);
        Some(Exception::error(&message).with_code(["TCL", "CANCEL", code, &message.text()]))
    }
}

impl Interp {
    /// Returns whether the current interpreter requires a check before each command.
    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        self.watching && self.current_interp().watch.is_active()
    }

    pub(crate) fn change_watch<T>(
        &mut self,
        global: NamespaceId,
        change: impl FnOnce(&mut Watch) -> T,
    ) -> T {
        let watch = &mut self.interps.entry(global).or_default().watch;
        let was_active = watch.is_active();
        let result = change(watch);
        match (was_active, watch.is_active()) {
            (false, true) => {
                self.watching = true;
                self.invalidate_compiled_code();
            }
            (true, false) => self.update_watching(),
            _ => {}
        }
        result
    }

    pub(super) fn update_watching(&mut self) {
        wayfare_engine::meter::work(self.interps.len());
        self.watching = self.interps.values().any(|realm| realm.watch.is_active());
    }

    #[cold]
    pub(crate) fn call_watched(&mut self, command: CommandId, words: Vec<Value>) -> Result<Action> {
        if let Some(count) = &mut self.current_interp_mut().watch.command_count {
            *count = count.saturating_add(1);
        }
        let Some(interruption) = self.check_watch() else {
            return self.call_traced(command, words);
        };
        if let Some(count) = &mut self.current_interp_mut().watch.command_count {
            // The call is counted when it is made again.
            *count -= i64::from(matches!(interruption, Interruption::LimitsAreDue));
        }
        let invocation: Invocation = self.create_invocation(command, words);
        self.handle_interruption(interruption, invocation.into())
    }

    /// Called before each command and each script, so that an empty loop is noticed too.
    #[cold]
    pub(crate) fn check_watch(&mut self) -> Option<Interruption> {
        let watch = &mut self.current_interp_mut().watch;
        if watch.is_deleted {
            return Some(Interruption::Failure(child_interp::build_deleted_interp_error()));
        }
        let count = watch.command_count.unwrap_or(0);
        watch
            .take_cancellation_error()
            .map(Interruption::Failure)
            .or_else(|| watch.limits.count_step(count))
    }

    /// Handles `interruption`, then performs `action` if execution may continue.
    #[cold]
    pub(crate) fn handle_interruption(
        &mut self,
        interruption: Interruption,
        action: Action,
    ) -> Result<Action> {
        match interruption {
            Interruption::Failure(error) => Err(error),
            Interruption::LimitsAreDue => {
                self.run_then_resume(CheckLimits::new(action), Action::EMPTY)
            }
        }
    }
}
