//! The virtual machine. No script ever waits on the Rust stack.
//!
//! Its state is a stack of [`Frame`]s and the next [`Action`]. A script frame either interprets the
//! script's tokens ([`walk`]) or, once the script is hot, runs compiled code. Compiled code handles
//! only common fast paths. For anything else, and before a capture, its frame is converted back
//! into the equivalent token interpreter frames.

mod action;
mod command_cache;
mod deferred;
pub(crate) mod dispatch;
mod frame;
mod source_location;
mod task;
mod unwind;
mod walk;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::AgentReply;
use wayfare_engine::{Answer, Fault, Fuel, Reply, Request, meter};

pub use action::{Action, Body};
pub(crate) use action::{Inlining, Invocation, Origin, Rewrite};
pub(crate) use frame::{Fiber, Frame, ScriptFrame, build_recursion_error};
pub(crate) use source_location::{Anchor, Site};
pub(crate) use task::{Resume, Task};

use crate::compiler::{Compilation, SuspendedCall};
use crate::exception::{Exception, Result};
use crate::interp::Interp;
use crate::interp::scope::Scope;
use crate::value::Value;
use crate::value::moves::{push, truncate};

/// The reason why [`Interp::run`] returned.
#[derive(Debug)]
pub enum Progress<'a> {
    /// The fuel ran out.
    Paused,
    /// Nothing more happens until [`Interp::reply`] answers this.
    Waiting(&'a Request),
    /// The script that was started has ended. Another can be started.
    Finished(Result<Value>),
    /// The script called `exit`.
    Exited(i32),
}

/// The VM's registers. Only those that images store outlast a step.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Machine {
    /// `None` when there is nothing to do.
    pub next: Option<Result<Action>>,
    answer: Option<Answer>,
    /// The agent's last reported host, stored here because a script can overwrite the `agent`
    /// array.
    pub host: Value,
    pub hops: u32,
    /// The result of the last normal completion that was given return options, and those options.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ok_options: Option<[Value; 2]>,
    #[serde(skip)]
    pub fuel: Fuel,
    #[serde(skip)]
    pub compilation: Compilation,
    /// Tasks to run before the next action.
    #[serde(skip)]
    pub deferred: Vec<Task>,
    /// The variable whose value is the result, once the deferred tasks have run.
    #[serde(skip)]
    pub read_back: Option<Value>,
    #[serde(skip)]
    pub retry: deferred::Retry,
    /// The caller's original words for the command being dispatched.
    #[serde(skip)]
    pub rewrite: Option<Rewrite>,
    #[serde(skip)]
    pub extensions: Vec<&'static dyn crate::Extension>,
    /// No interpreter has a lower limit. Set it to 0 after changing one.
    #[serde(skip)]
    pub lowest_recursion_limit: u32,
    #[serde(skip)]
    pub recent_commands: command_cache::CommandCache,
    /// Frameless calls that are about to be given frames, innermost first.
    #[serde(skip)]
    pub unfinished: Vec<SuspendedCall>,
    /// The words of the call that compiled code is building. Otherwise it is empty.
    #[serde(skip)]
    pub scratch: Vec<Value>,
    #[serde(skip)]
    spare_words: Vec<Vec<Value>>,
    #[serde(skip)]
    #[expect(clippy::vec_box, reason = "a call moves a pointer, not a whole scope")]
    pub spare_scopes: Vec<Box<Scope>>,
}

impl Machine {
    /// Clears the state of a command that will never finish.
    pub fn clear_command_state(&mut self) {
        (self.answer, self.read_back, self.rewrite, self.retry) = Default::default();
        self.scratch.clear();
        self.unfinished.clear();
    }

    /// Returns an empty vector for a command's words, from the pool if possible.
    #[inline]
    pub fn take_word_buffer(&mut self) -> Vec<Value> {
        self.spare_words.pop().unwrap_or_default()
    }

    #[inline]
    pub fn take_scratch(&mut self) -> Vec<Value> {
        let spare = self.take_word_buffer();
        std::mem::replace(&mut self.scratch, spare)
    }

    #[inline]
    pub fn set_scratch(&mut self, words: Vec<Value>) {
        let spare = std::mem::replace(&mut self.scratch, words);
        self.recycle_words(spare);
    }

    /// Replaces the first `count` words of `scratch` with `prefix`.
    #[inline]
    pub fn replace_first_words(&mut self, count: usize, prefix: &[Value]) {
        let mut words = self.take_word_buffer();
        for word in prefix {
            push(&mut words, word.clone());
        }
        for word in &mut self.scratch[count..] {
            push(&mut words, std::mem::take(word));
        }
        self.set_scratch(words);
    }

    #[inline]
    pub fn recycle_words(&mut self, mut words: Vec<Value>) {
        const MAX_POOLED: usize = 64;
        if (1..=MAX_POOLED).contains(&words.capacity()) && self.spare_words.len() < MAX_POOLED {
            truncate(&mut words, 0);
            push(&mut self.spare_words, words);
        }
    }
}

impl Interp {
    /// Sets `action` as what an idle interpreter does at the next [`Interp::run`].
    pub fn start(&mut self, action: impl Into<Action>) {
        self.machine.next = Some(Ok(action.into()));
    }

    /// Runs until the script ends, makes a request, or exhausts `fuel`.
    pub fn run(&mut self, fuel: &mut Fuel) -> Progress<'_> {
        // Earlier work on this thread is not charged to this slice.
        meter::take_fuel_owed();
        let _precision = crate::value::precision::override_digits(self.precision);
        self.machine.fuel = *fuel;
        let stopped = self.run_actions();
        *fuel = self.machine.fuel;
        match (stopped, &self.machine.next) {
            (Some(outcome), _) => Progress::Finished(outcome),
            (_, Some(Ok(Action::Request(request)))) => Progress::Waiting(request),
            (_, Some(Ok(Action::Exit(status)))) => Progress::Exited(*status),
            _ => Progress::Paused,
        }
    }

    /// Performs actions until a request, an exit or fuel exhaustion. Returns the outcome if the
    /// script ended.
    fn run_actions(&mut self) -> Option<Result<Value>> {
        let mut next = self.machine.next.take().unwrap_or(Ok(Action::EMPTY));
        loop {
            if !self.machine.deferred.is_empty() {
                next = self.run_deferred(next);
            }
            meter::work(1);
            self.machine.fuel.consume(meter::take_fuel_owed());
            if self.machine.fuel.is_spent() {
                break;
            }
            next = match next {
                Ok(Action::Done(value)) if self.fiber.frames.is_empty() => return Some(Ok(value)),
                Err(exception) if self.fiber.frames.is_empty() => {
                    return Some(self.finish_uncaught_exception(exception));
                }
                Ok(Action::Done(value)) => self.deliver_outcome(Ok(value)),
                Err(exception) => self.deliver_outcome(Err(exception)),
                Ok(Action::Run) => self.run_script(),
                Ok(Action::Eval(body)) if self.watching => match self.check_watch() {
                    Some(check) => self.handle_interruption(check, body.into()),
                    None => self.enter_body(body),
                },
                Ok(Action::Eval(body)) => self.enter_body(body),
                Ok(Action::Invoke(invocation)) => self.dispatch_invocation(*invocation),
                Ok(Action::Request(_) | Action::Exit(_)) => break,
            };
        }
        self.machine.next = Some(next);
        None
    }

    /// Passes `outcome` to the frame that is waiting for it.
    pub(crate) fn deliver_outcome(&mut self, outcome: Result<Value>) -> Result<Action> {
        if let Some(Frame::Script(_)) = self.fiber.frames.last() {
            return match outcome {
                Ok(value) => self.continue_script(value),
                Err(exception) => self.unwind_script(exception),
            };
        }
        match self.fiber.frames.pop() {
            Some(Frame::Task(task)) => return self.resume_task(task, outcome),
            Some(Frame::CloseScope) => self.close_scope(),
            Some(Frame::RestoreScope(scope)) => self.fiber.scope = scope,
            Some(Frame::Script(_)) | None => {}
        }
        outcome.map(Action::Done)
    }

    /// Answers the request that [`Interp::run`] reported. Without one, nothing happens.
    pub fn reply(&mut self, answer: &Answer) {
        if let Some(Ok(Action::Request(_))) = self.machine.next {
            if let Ok(Reply::Agent(AgentReply::Identity(_))) = answer {
                // This may be another host, with another time zone.
                self.zones = Default::default();
            }
            self.machine.answer = Some(answer.clone());
            self.machine.next = Some(Ok(Action::EMPTY));
        }
    }

    /// Returns the answer to the request after which the current task was resumed.
    pub(crate) fn take_answer(&mut self) -> Result<Reply, Fault> {
        let missing = || {
            Err(Fault::agent(wayfare_engine::AgentFault::UnknownOutcome, "the host gave no answer"))
        };
        self.machine.answer.take().unwrap_or_else(missing)
    }

    /// Performs `action`, and then resumes `task` with its outcome.
    #[inline]
    pub(crate) fn run_then_resume(
        &mut self,
        task: impl Into<Task>,
        action: impl Into<Action>,
    ) -> Result<Action> {
        self.push_task(task);
        Ok(action.into())
    }

    /// Pushes `task`, to be resumed with the outcome of the next action.
    #[inline]
    pub(crate) fn push_task(&mut self, task: impl Into<Task>) {
        push(&mut self.fiber.frames, Frame::Task(task.into()));
    }
}

/// Returns the error for a reply that does not match its request, which only a faulty host sends.
pub(crate) fn build_unexpected_reply_error() -> Exception {
    Exception::error("the host's reply does not fit the request")
        .with_code(["AGENT", "UNKNOWN_OUTCOME"])
}
