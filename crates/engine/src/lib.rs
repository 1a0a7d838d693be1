//! The interface between a host and the languages that it runs.
//!
//! An [`Agent`] computes for a slice of [`Fuel`] and then has finished, exhausted its slice, or has
//! a [`Request`] that the host answers with a [`Reply`]. It has no other I/O. So one access check
//! in the host enforces all policy, and an agent is deterministic given its replies.

pub mod agent;
mod envelope;
mod fuel;
pub mod meter;
pub mod os;
pub mod os_text;
pub mod quantity;
mod request;
mod restriction;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use envelope::Envelope;
pub use fuel::Fuel;
pub use request::{AgentFault, Answer, Fault, Reply, Request};
pub use restriction::{Resource, Restriction};

/// A language in which agents are written.
pub trait Engine: Send + Sync {
    /// The name under which this language's images are stored and sent, such as `tcl`.
    fn language(&self) -> &'static str;

    /// Creates an agent that is ready to run `program`.
    fn launch(&self, program: &Program) -> Result<Box<dyn Agent>, LoadError>;

    /// Rebuilds an agent from an `image` that [`Agent::capture`] returned, without running any of
    /// its code.
    fn restore(&self, image: &[u8]) -> Result<Box<dyn Agent>, LoadError>;
}

/// One running program.
///
/// Requests and answers are passed by reference, so that all of an agent's memory is allocated and
/// freed inside these calls, where the [`meter`] counts it.
pub trait Agent: Send {
    /// Runs until `fuel` is exhausted, the agent makes a request, or it ends.
    ///
    /// An unanswered request is reported again by every call, also after a restore.
    fn run(&mut self, fuel: &mut Fuel) -> Step<'_>;

    /// Answers the request that [`Agent::run_pipeline`] reported.
    fn reply(&mut self, answer: &Answer);

    /// Serializes the agent's whole state, including an unanswered request. The agent remains
    /// runnable.
    fn capture(&mut self) -> Vec<u8>;

    /// Drops cached secrets of this host. Called before the agent is stored on another host.
    fn clear_host_secrets(&mut self) {}

    /// Sets the location of a resumed agent, which made no jump request and so gets no reply.
    /// Returns whether its state changed.
    fn relocate(&mut self, _identity: &agent::Identity) -> bool {
        false
    }

    /// Lets an agent that an earlier release stored adopt this release's behaviour. The host calls it
    /// after any replay, and replaces the journal with an image if it returns `true`.
    fn upgrade(&mut self) -> bool {
        false
    }

    /// Like [`Agent::capture`], but omits state that must not leave this host.
    fn capture_for_migration(&mut self) -> Vec<u8> {
        self.capture()
    }

    /// Describes the agent's stack and variables, without running any of its code.
    fn inspect(&mut self) -> Inspection;

    /// Returns the tightest limits that the program has placed on itself. It pauses when they
    /// change.
    fn get_restriction(&self) -> Option<Restriction> {
        None
    }

    /// Reports the CPU time and memory growth of one call to a restricted agent.
    fn charge_usage(&mut self, _cpu: Duration, _growth: isize) {}

    /// Aborts the part of the program that exceeded its restriction, and any unanswered request.
    /// This is the only call that may follow [`meter::Stop::Overrun`].
    fn handle_overrun(&mut self, _: Resource) {}
}

/// A program as its user launched it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    /// The path that the user gave, or `None` for code from the command line.
    pub file: Option<String>,
    /// The source text or module.
    #[serde(with = "serde_bytes")]
    pub code: Vec<u8>,
    /// The command-line arguments.
    pub args: Vec<String>,
}

/// Why [`Agent::run_pipeline`] returned.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// The fuel ran out. A script can't tell that this happened.
    Paused,
    /// The agent is blocked until the host answers this request.
    Request(&'a Request),
    /// The program has ended.
    Finished(&'a Ending),
}

/// How a program ended by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// It completed with this result.
    Returned(String),
    /// It asked to exit with this status.
    Exited(i32),
    /// It raised an uncaught error.
    Failed(Failure),
}

/// An error that nothing caught.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The error message.
    pub message: String,
    /// The error's class for programs, such as `AGENT DENIED`.
    pub code: String,
    /// The message followed by the stack, as the language prints it.
    pub trace: String,
    /// The source file of the innermost command that has a known location.
    pub file: Option<String>,
    /// The line number in `file`.
    pub line: Option<u32>,
}

/// A view of a stopped agent for its owner.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inspection {
    /// The calls in progress, innermost first. The last is the program's top level.
    pub calls: Vec<Call>,
}

/// One stack frame. Long values are truncated.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// The command that was called.
    pub command: String,
    /// The names and values of its variables.
    pub variables: Vec<(String, String)>,
}

/// Why a program or an image could not become an agent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    /// The program is invalid.
    #[error("the program can't be run: {0}")]
    BadProgram(String),
    /// The image is corrupt.
    #[error("the agent's image is damaged: {0}")]
    Damaged(String),
    /// The image has an unsupported format version.
    #[error(
        "the agent's image has format version {found}, and this host reads up to version {supported}: upgrade this host"
    )]
    Version {
        /// The version in the image.
        found: u32,
        /// The version that this build reads.
        supported: u32,
    },
}
