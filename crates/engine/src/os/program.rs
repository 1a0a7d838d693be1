//! Pipelines of programs, and how they ended.

use serde::{Deserialize, Serialize};

use super::Handle;

/// A sequence of programs, each reading the output of the previous one. No shell is involved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pipeline {
    /// The programs in order.
    pub stages: Vec<Stage>,
    /// What the first stage reads.
    pub input: Input,
    /// Where the last stage writes.
    pub output: Output,
    /// Where the stages write their errors.
    pub errors: Output,
}

/// One program of a pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    /// The program and its arguments. A program without a `/` is looked for along `PATH`.
    pub words: Vec<String>,
    /// Sends this stage's errors wherever its output goes.
    pub merge_errors: bool,
}

/// The source of a pipeline's standard input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    /// One of the agent's handles, such as [`Handle::STDIN`].
    Handle(Handle),
    /// The file at this path.
    File(String),
    /// These bytes.
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A new pipe, written through [`Spawned::input`]. In a pipeline that is run, it is empty.
    Pipe,
}

/// The destination of a pipeline's standard output or error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Output {
    /// One of the agent's handles, such as [`Handle::STDOUT`].
    Handle(Handle),
    /// A file.
    File {
        /// The file's path.
        path: String,
        /// Whether to append instead of truncating.
        append: bool,
    },
    /// Collected, and given in the [`Outcome`].
    Capture,
    /// A new pipe, read through [`Spawned::output`]. Only for the output of a spawned pipeline.
    Pipe,
    /// Wherever the pipeline's output goes. Only for errors.
    SameAsOutput,
}

/// A pipeline that has started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spawned {
    /// Wait for it, or close it to leave the pipeline in the background.
    pub handle: Handle,
    /// The process id of each stage.
    pub process_ids: Vec<u32>,
    /// The write end of an [`Input::Pipe`].
    pub input: Option<Handle>,
    /// The read end of an [`Output::Pipe`].
    pub output: Option<Handle>,
}

/// A pipeline that has ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    /// The captured standard output.
    #[serde(with = "serde_bytes")]
    pub output: Vec<u8>,
    /// The captured standard error.
    #[serde(with = "serde_bytes")]
    pub errors: Vec<u8>,
    /// One for each stage, in order.
    pub exits: Vec<Exit>,
}

/// The termination of one stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// The stage's process id.
    pub process_id: u32,
    /// The exit status or signal.
    pub status: Status,
}

/// How a process terminated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// Exited with this status.
    Exited(i32),
    /// Ended by the signal of this name, such as `SIGKILL`.
    Killed(String),
}
