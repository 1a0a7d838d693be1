//! Commands that suspend several times, written as straight-line code.
//!
//! `file copy` makes several host requests and `gets` may call a script for its bytes, yet neither
//! may keep a Rust stack while it waits. So such a command keeps a *log* of the results that it has
//! received. When it needs a result that is not in the log, it fails with a marker error, which `?`
//! propagates. Once the result is appended, the function is replayed from the start.
//!
//! The function must follow two rules. It propagates the errors of [`ReplayContext`]'s methods,
//! catching them only with [`ReplayContext::try_once`]. And before its last suspension, it mutates
//! state or branches on mutable state only inside [`ReplayContext::run_once`]. Loops drop the
//! entries of each finished iteration, so long ones take linear time and constant space.

use std::fmt::Display;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::{AgentReply, AgentRequest};
use wayfare_engine::os::{OsError, OsReply, OsRequest};
use wayfare_engine::{Answer, Fault, Reply, meter};

use super::{Callback, build_posix_error, migration, variables};
use crate::channel::{self, Chunk, Device};
use crate::commands::glob::Walk;
use crate::events::{Event, screen};
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::{Builtin, Handler};
use crate::interp::namespace::NamespaceId;
use crate::value::Value;
use crate::vm::{Action, Body, Resume, build_unexpected_reply_error};

pub(crate) type ReplayFn = fn(&mut ReplayContext, &[Value]) -> Result<Value>;

/// Extracts the content of a reply, or fails if it is another variant: `reply!(Text,
/// replay.require_os(..)?)`.
macro_rules! reply {
    ($kind:ident, $reply:expr) => {
        match $reply {
            wayfare_engine::os::OsReply::$kind(content) => content,
            _ => return Err($crate::vm::build_unexpected_reply_error()),
        }
    };
}
pub(crate) use reply;

/// The context of one run of a replayed function.
pub(crate) struct ReplayContext<'a> {
    pub interp: &'a mut Interp,
    log: Vec<ReplayEntry>,
    /// The number of log entries that this run has consumed.
    cursor: usize,
    is_resumed: bool,
    next: Option<Box<Suspension>>,
}

/// The reason why the function returned early.
enum Suspension {
    Request(Action),
    /// Performs the action at the global level of an interpreter.
    Evaluate(NamespaceId, Action),
    /// The function has finished, and this action produces its result.
    TailCall(Action),
}

#[derive(Serialize, Deserialize)]
enum ReplayEntry {
    Answer(Answer),
    Outcome(Result<Value>),
    /// A step in progress. The entries after it belong to that step.
    Begun(Memo),
    Ended(Result<Memo>),
}

/// A type that can be stored in the log as a step's result or a loop's state.
pub(crate) trait Recordable: Clone {
    fn into_memo(self) -> Memo;
    fn from_memo(memo: Memo) -> Result<Self>;
}

macro_rules! memos {
    ($($name:ident($kind:ty),)*) => {
        #[derive(Clone, Serialize, Deserialize)]
        pub(crate) enum Memo {
            $($name($kind),)*
        }

        $(impl Recordable for $kind {
            fn into_memo(self) -> Memo {
                Memo::$name(self)
            }

            fn from_memo(memo: Memo) -> Result<Self> {
                if let Memo::$name(content) = memo { Ok(content) } else { Err(build_replay_mismatch_error()) }
            }
        })*
    };
}

memos! {
    Nothing(()),
    Flag(bool),
    Count(usize),
    Number(i64),
    Value(Value),
    Choice(Option<Value>),
    Callback(Option<Callback>),
    Callbacks(Vec<Callback>),
    Event(Option<Event>),
    Chunk(Chunk),
    Device(Device),
    Walk(Walk),
}

/// Identifies a replayed function in a serializable form.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum ReplayJob {
    Command(&'static Builtin),
    CloseAbandoned,
    Leave,
    LeaveScreen,
    Linger,
    StandardVariable,
    WindUp,
}

impl ReplayJob {
    #[inline]
    fn get_function(self) -> Result<ReplayFn> {
        Ok(match self {
            Self::Command(Builtin { handler: Handler::Replaying(function), .. }) => *function,
            Self::Command(_) => return Err(build_replay_mismatch_error()),
            Self::CloseAbandoned => channel::close_abandoned,
            Self::Leave => migration::prepare_departure,
            Self::LeaveScreen => screen::withdraw_windows,
            Self::Linger => screen::run_window_loop,
            Self::StandardVariable => variables::handle_hidden_trace,
            Self::WindUp => channel::flush_all_at_exit,
        })
    }

    /// Returns a task that runs this job with `args` when it is resumed.
    pub fn into_task(self, args: Vec<Value>) -> SuspendedReplay {
        SuspendedReplay { job: self, args, log: Vec::new(), awaits: Awaited::Start }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SuspendedReplay {
    job: ReplayJob,
    args: Vec<Value>,
    #[serde(rename = "notes")]
    log: Vec<ReplayEntry>,
    awaits: Awaited,
}

#[derive(Serialize, Deserialize)]
enum Awaited {
    Start,
    Answer,
    Outcome,
}

impl Resume for SuspendedReplay {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        let Self { job, args, mut log, awaits } = *self;
        match awaits {
            Awaited::Start => {}
            Awaited::Answer => log.push(ReplayEntry::Answer(interp.take_answer())),
            Awaited::Outcome => log.push(ReplayEntry::Outcome(outcome)),
        }
        if matches!(job, ReplayJob::Command(builtin) if !builtin.accepts_arg_count(args.len())) {
            return Err(build_replay_mismatch_error());
        }
        let mut replay = ReplayContext::new(interp, log);
        let result = job.get_function()?(&mut replay, &args);
        replay.finish_run(job, result, || args)
    }
}

impl Interp {
    #[inline]
    pub(crate) fn start_replay(&mut self, job: ReplayJob, args: &[Value]) -> Result<Action> {
        let mut replay = ReplayContext::new(self, Vec::new());
        let result = job.get_function()?(&mut replay, args);
        replay.finish_run(job, result, || args.to_vec())
    }
}

impl<'a> ReplayContext<'a> {
    #[inline]
    fn new(interp: &'a mut Interp, log: Vec<ReplayEntry>) -> Self {
        Self { interp, is_resumed: !log.is_empty(), log, cursor: 0, next: None }
    }

    #[inline]
    fn finish_run(
        self,
        job: ReplayJob,
        result: Result<Value>,
        args: impl FnOnce() -> Vec<Value>,
    ) -> Result<Action> {
        let Self { interp, log, next, .. } = self;
        let Some(next) = next else { return result.map(Action::Done) };
        let waiting = |awaits| SuspendedReplay { job, args: args(), log, awaits };
        match *next {
            Suspension::Request(request) => {
                interp.run_then_resume(waiting(Awaited::Answer), request)
            }
            Suspension::Evaluate(realm, action) => {
                interp.push_task(waiting(Awaited::Outcome));
                if !interp.is_interp_alive(realm) {
                    bail!(["TCL", "IDELETE"], "attempt to call eval in deleted interpreter");
                }
                interp.enter_global(realm);
                Ok(action)
            }
            Suspension::TailCall(action) => Ok(action),
        }
    }

    /// Returns whether the function is running for the first time.
    pub fn is_first_run(&self) -> bool {
        !self.is_resumed
    }

    /// Returns whether the next result is already in the log, so its request need not be rebuilt.
    pub fn has_answer(&self) -> bool {
        self.cursor < self.log.len()
    }

    fn suspend<T>(&mut self, next: Suspension) -> Result<T> {
        self.next = Some(Box::new(next));
        Err(Exception::error(Value::EMPTY))
    }

    fn next_entry(&mut self) -> Option<&mut ReplayEntry> {
        let entry = self.log.get_mut(self.cursor)?;
        self.cursor += 1;
        Some(entry)
    }

    /// Returns the OS's response to `request`. A denial by the host is the outer error.
    pub fn request_os(&mut self, request: OsRequest) -> Result<Result<OsReply, OsError>> {
        match self.next_entry() {
            None => self.suspend(Suspension::Request(request.into())),
            Some(ReplayEntry::Answer(Ok(Reply::Os(reply)))) => Ok(Ok(reply.clone())),
            Some(ReplayEntry::Answer(Err(Fault::Os(error)))) => Ok(Err(error.clone())),
            Some(ReplayEntry::Answer(Err(fault))) => Err(fault.clone().into()),
            Some(ReplayEntry::Answer(_)) => Err(build_unexpected_reply_error()),
            Some(_) => Err(build_replay_mismatch_error()),
        }
    }

    /// Returns the host's reply to an agent request. `request` is called only if no reply is logged
    /// yet.
    pub fn request_agent(&mut self, request: impl FnOnce() -> AgentRequest) -> Result<AgentReply> {
        match self.next_entry() {
            None => self.suspend(Suspension::Request(request().into())),
            Some(ReplayEntry::Answer(Ok(Reply::Agent(reply)))) => Ok(reply.clone()),
            Some(ReplayEntry::Answer(Err(fault))) => Err(fault.clone().into()),
            Some(ReplayEntry::Answer(_)) => Err(build_unexpected_reply_error()),
            Some(_) => Err(build_replay_mismatch_error()),
        }
    }

    /// Returns the reply to `request`, or the error `OPERATION: REASON`.
    pub fn require_os(&mut self, request: OsRequest, operation: impl Display) -> Result<OsReply> {
        self.request_os(request)?.map_err(|error| build_posix_error(operation, &error))
    }

    /// Returns the reply to `request`, or `None` if it fails or the host denies it.
    pub fn probe_os(&mut self, request: OsRequest) -> Result<Option<OsReply>> {
        match self.request_os(request) {
            Err(marker) if self.next.is_some() => Err(marker),
            answer => Ok(answer.ok().and_then(Result::ok)),
        }
    }

    /// Evaluates `callback` and returns its outcome.
    pub fn evaluate_callback(&mut self, callback: &Callback) -> Result<Result<Value>> {
        self.perform_action(callback.realm, || Body::script(callback.script.clone()).into())
    }

    /// Calls `prefix` with `words` appended and returns its outcome.
    pub fn call_prefix(&mut self, prefix: &Callback, words: &[Value]) -> Result<Result<Value>> {
        let first = prefix.script.as_list()?;
        self.perform_action(prefix.realm, || Body::script([first, words].concat().into()).into())
    }

    fn perform_action(
        &mut self,
        realm: NamespaceId,
        action: impl FnOnce() -> Action,
    ) -> Result<Result<Value>> {
        match self.next_entry() {
            None => self.suspend(Suspension::Evaluate(realm, action())),
            Some(ReplayEntry::Outcome(outcome)) => Ok(outcome.clone()),
            Some(_) => Err(build_replay_mismatch_error()),
        }
    }

    /// Ends the function, with `action` producing its result.
    pub fn finish_with_action(&mut self, action: impl Into<Action>) -> Result<Value> {
        self.suspend(Suspension::TailCall(action.into()))
    }

    /// Runs `step` to completion and records its result. Replays skip it and return that result.
    pub fn run_once<T: Recordable>(
        &mut self,
        step: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.try_once(step)?
    }

    /// Like [`ReplayContext::run_once`], but returns the failure of `step` as the inner error.
    pub fn try_once<T: Recordable>(
        &mut self,
        step: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Result<T>> {
        let start_index = self.cursor;
        match self.next_entry() {
            Some(ReplayEntry::Ended(result)) => return Ok(result.clone().and_then(T::from_memo)),
            Some(ReplayEntry::Begun(_)) => {}
            Some(_) => return Err(build_replay_mismatch_error()),
            None => self.record_at(start_index, ReplayEntry::Begun(Memo::Nothing(()))),
        }
        let result = step(self);
        self.end_step(start_index, result)
    }

    fn end_step<T: Recordable>(
        &mut self,
        start_index: usize,
        result: Result<T>,
    ) -> Result<Result<T>> {
        if self.next.is_some() {
            return result.map(Ok);
        }
        self.record_at(start_index, ReplayEntry::Ended(result.clone().map(T::into_memo)));
        Ok(result)
    }

    fn record_at(&mut self, start_index: usize, entry: ReplayEntry) {
        self.log.truncate(start_index);
        self.log.push(entry);
        self.cursor = self.log.len();
    }

    /// Calls `iteration` until it breaks. An iteration may mutate state after its last suspension.
    /// If anything suspends after the loop, wrap it in [`ReplayContext::run_once`].
    #[inline]
    pub fn run_loop<T>(
        &mut self,
        mut iteration: impl FnMut(&mut Self) -> Result<ControlFlow<T>>,
    ) -> Result<T> {
        let start_index = self.cursor;
        loop {
            if let ControlFlow::Break(result) = iteration(self)? {
                return Ok(result);
            }
            meter::work(16);
            self.log.truncate(start_index);
            self.cursor = start_index;
        }
    }

    /// Like [`ReplayContext::run_loop`], but as one recorded step with a state that `start`
    /// initializes.
    pub fn run_loop_with_state<T: Recordable>(
        &mut self,
        start: impl FnOnce() -> Result<T>,
        mut iteration: impl FnMut(&mut Self, &mut T) -> Result<ControlFlow<()>>,
    ) -> Result<T> {
        let start_index = self.cursor;
        let mut state = match self.next_entry() {
            Some(ReplayEntry::Ended(result)) => return result.clone().and_then(T::from_memo),
            Some(ReplayEntry::Begun(memo)) => {
                T::from_memo(std::mem::replace(memo, Memo::Nothing(())))?
            }
            Some(_) => return Err(build_replay_mismatch_error()),
            None => {
                self.record_at(start_index, ReplayEntry::Begun(Memo::Nothing(())));
                start()?
            }
        };
        match self.run_loop(|replay| iteration(replay, &mut state)) {
            Err(marker) if self.next.is_some() => {
                self.log[start_index] = ReplayEntry::Begun(state.into_memo());
                Err(marker)
            }
            result => self.end_step(start_index, result.map(|()| state))?,
        }
    }

    /// Calls `iteration` for each of `items`.
    pub fn for_each<T>(
        &mut self,
        items: &[T],
        mut iteration: impl FnMut(&mut Self, &T) -> Result<()>,
    ) -> Result<()> {
        let next = |replay: &mut Self, done: &mut usize| {
            let Some(item) = items.get(*done) else { return Ok(ControlFlow::Break(())) };
            iteration(replay, item)?;
            *done += 1;
            Ok(ControlFlow::Continue(()))
        };
        self.run_loop_with_state(|| Ok(0), next).map(drop)
    }
}

/// Returns the error for a log that does not match the function, because a handler changed the
/// object that it was called for.
fn build_replay_mismatch_error() -> Exception {
    Exception::error("the operation was disturbed by a script that it called").with_code([
        "TCL",
        "OPERATION",
        "DISTURBED",
    ])
}
