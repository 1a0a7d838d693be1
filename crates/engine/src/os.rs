//! Requests for files, programs, sockets and the time.
//!
//! They have about the granularity of system calls and are language-neutral. Buffering, encodings,
//! pattern matching and pipeline syntax are left to the language.
//!
//! A path is absolute, or relative to the agent's working directory. `~` is not expanded: a
//! language that expands it uses [`OsRequest::UserDirectory`] first. A request whose comment names
//! no reply is answered with [`OsReply::Done`].

mod file;
mod machine;
mod program;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use file::{AccessMode, Attributes, Creation, Entry, FileKind, Metadata, OpenOptions, Whence};
pub use machine::{Endpoint, Platform};
pub use program::{Exit, Input, Outcome, Output, Pipeline, Spawned, Stage, Status};

/// An open file, pipe, socket or running pipeline on the current host.
///
/// Numbers are not reused, on any host. Using a handle that was closed, or opened on another host or
/// before a restart, fails with `LEFT_BEHIND`. The three standard handles work everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Handle(pub u64);

impl Handle {
    /// Standard input.
    pub const STDIN: Self = Self(0);
    /// Standard output.
    pub const STDOUT: Self = Self(1);
    /// Standard error.
    pub const STDERR: Self = Self(2);

    /// The bit that is set in the handle of a file that is open for writing.
    pub const CHANGES_FILE: u64 = 1 << 62;
}

/// A request to the operating system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OsRequest {
    /// The time of day, answered with [`OsReply::Time`].
    Now,
    /// Microseconds since the machine started, answered with [`OsReply::Number`]. It never steps,
    /// but readings from different hosts or boots can't be compared.
    Monotonic,
    /// Unpredictable bits, answered with [`OsReply::Number`].
    Entropy,
    /// The rules of a zone such as `Europe/Paris`, or of the host's own zone. Answered with
    /// [`OsReply::Bytes`] in the TZif format, or `ENOENT`. The agent's `TZ` variable is not consulted.
    TimeZone {
        /// The zone name, or `None` for the host's zone.
        name: Option<String>,
    },
    /// Answered with [`OsReply::Platform`].
    Platform,
    /// The system directories in which `language` searches for libraries, answered with
    /// [`OsReply::Texts`]. For `tcl` they are the initial `auto_path`, without `TCLLIBPATH`.
    #[serde(rename = "LibraryFolders")]
    LibraryDirectories {
        /// The language name, such as `tcl`.
        language: String,
    },

    /// The agent's environment, answered with [`OsReply::Variables`].
    Environment,
    /// Sets a variable of the agent's environment, or with no value removes it.
    SetVariable {
        /// The variable name.
        name: String,
        /// The new value, or `None` to remove the variable.
        value: Option<String>,
    },
    /// Answered with [`OsReply::Text`].
    #[serde(rename = "WorkingFolder")]
    WorkingDirectory,
    /// Changes the working directory. Answered with the new one as [`OsReply::Text`].
    #[serde(rename = "ChangeFolder")]
    ChangeDirectory {
        /// The new working directory.
        path: String,
    },
    /// The home directory of `user`, or the value of `HOME` if it is `None`. Answered with
    /// [`OsReply::Text`], or `ENOENT`.
    #[serde(rename = "UserFolder")]
    UserDirectory {
        /// The user name.
        user: Option<String>,
    },

    /// Answered with [`OsReply::Handle`].
    Open {
        /// The file to open.
        path: String,
        /// The access mode and creation options.
        options: OpenOptions,
    },
    /// Makes a file with an unused name and opens it to read and write. Unless `keep` is set the
    /// name is removed at once. Answered with [`OsReply::Temporary`].
    OpenTemporary {
        /// The parent directory, or `None` for the default.
        #[serde(rename = "folder")]
        directory: Option<String>,
        /// The start of the file name.
        prefix: String,
        /// The end of the file name.
        suffix: String,
        /// Whether the file keeps its name.
        keep: bool,
    },
    /// Answered with [`OsReply::Pipe`].
    Pipe,
    /// Reads at least one byte and at most `limit`. Answered with [`OsReply::Bytes`], which are
    /// empty only at the end, or with [`OsReply::NotReady`] if `wait` is off and nothing has come.
    Read {
        /// The handle to read from.
        handle: Handle,
        /// The maximum number of bytes.
        limit: u32,
        /// Whether to block.
        wait: bool,
    },
    /// Writes all of `bytes`.
    Write {
        /// The handle to write to.
        handle: Handle,
        /// The data to write.
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// Writes what fits without waiting. Answered with the count, maybe 0, as [`OsReply::Number`].
    WriteSome {
        /// The handle to write to.
        handle: Handle,
        /// The data to write.
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// Answered with the new position as [`OsReply::Number`], or `ESPIPE`.
    Seek {
        /// The open file.
        handle: Handle,
        /// The offset in bytes.
        offset: i64,
        /// The origin of `offset`.
        whence: Whence,
    },
    /// Sets the length of an open file.
    Truncate {
        /// The open file.
        handle: Handle,
        /// The new length in bytes.
        length: u64,
    },
    /// Answered with [`OsReply::Metadata`].
    StatHandle {
        /// The handle to describe.
        handle: Handle,
    },
    /// Answered with [`OsReply::Flag`].
    IsTerminal {
        /// The handle to test.
        handle: Handle,
    },
    /// Closes a handle. A pipeline whose handle is closed runs on in the background.
    Close {
        /// The handle to close.
        handle: Handle,
    },
    /// Closes one direction of a socket.
    CloseHalf {
        /// The socket.
        handle: Handle,
        /// The direction to shut down.
        direction: Direction,
    },
    /// Waits until one of `watches` is ready, at most for `timeout`. Answered with
    /// [`OsReply::Ready`], empty if the time ran out. A handle is also ready when using it would
    /// fail or meet the end. A listener is ready to read when a client is waiting, a connecting
    /// socket is ready once the attempt has ended, and a pipeline once it has finished.
    Poll {
        /// The handles and directions to wait for.
        watches: Vec<Watch>,
        /// The maximum time to block, or `None` for no limit.
        timeout: Option<Duration>,
    },

    /// Answered with [`OsReply::Metadata`]. With `follow` off, a link is described itself.
    Stat {
        /// The file to describe.
        path: String,
        /// Whether to follow a final symbolic link.
        follow: bool,
    },
    /// Succeeds if the file exists and, where one is given, allows `permission`.
    Access {
        /// The file to test.
        path: String,
        /// The access mode to test for.
        permission: Option<AccessMode>,
    },
    /// Lists a directory's entries without `.` and `..`, sorted by name. Answered with
    /// [`OsReply::Entries`].
    List {
        /// The directory to list.
        path: String,
    },
    /// Answered with [`OsReply::Text`].
    ReadLink {
        /// The symbolic link to read.
        path: String,
    },
    /// The absolute path of an existing file with every link resolved, as [`OsReply::Text`].
    RealPath {
        /// The path to resolve.
        path: String,
    },
    /// Makes `path` a link to `target`. A symbolic link's target is stored as written.
    MakeLink {
        /// The link to create.
        path: String,
        /// The link's target.
        target: String,
        /// Whether the link is symbolic or hard.
        symbolic: bool,
    },
    /// Creates a directory. With `parents`, also creates its ancestors and accepts an existing
    /// directory.
    #[serde(rename = "MakeFolder")]
    MakeDirectory {
        /// The directory to create.
        path: String,
        /// Whether to create missing ancestors.
        parents: bool,
    },
    /// Removes a file, a link or a directory. A non-empty directory requires `recursive`.
    Remove {
        /// The path to remove.
        path: String,
        /// Whether to remove a directory's contents.
        recursive: bool,
    },
    /// Moves a file or directory to exactly `to`, also across file systems. Without `replace`, an
    /// existing `to` fails with `EEXIST`.
    Rename {
        /// The source path.
        from: String,
        /// The destination path.
        to: String,
        /// Whether to overwrite `to`.
        replace: bool,
    },
    /// Copies a file, a link or a directory tree to exactly `to`, with its permissions and times.
    /// Without `replace`, an existing `to` fails with `EEXIST`.
    Copy {
        /// The source path.
        from: String,
        /// The destination path.
        to: String,
        /// Whether to overwrite `to`.
        replace: bool,
    },
    /// The names of a file's user and group, or their numbers where they have none. Answered with
    /// two [`OsReply::Texts`].
    Owners {
        /// The file to describe.
        path: String,
    },
    /// Changes a file's permissions, ownership or times.
    SetAttributes {
        /// The file to change.
        path: String,
        /// The changes to apply.
        attributes: Attributes,
    },

    /// Runs a pipeline to its end. Answered with [`OsReply::Outcome`].
    Run(Pipeline),
    /// Starts a pipeline. Answered with [`OsReply::Spawned`].
    Spawn(Pipeline),
    /// Waits for a spawned pipeline and closes its handle. Answered with [`OsReply::Outcome`].
    Wait {
        /// The pipeline's handle.
        handle: Handle,
    },

    /// Opens a TCP connection, answered with [`OsReply::Handle`]. With `wait` off the answer comes
    /// at once, and [`OsRequest::SocketError`] tells the result when the handle is ready.
    Connect {
        /// The remote endpoint.
        to: Endpoint,
        /// The local endpoint to bind, if any.
        from: Option<Endpoint>,
        /// Whether to block until connected.
        wait: bool,
    },
    /// Listens for TCP connections, answered with [`OsReply::Handle`]. An empty host means every
    /// address, and port 0 any free port.
    Listen {
        /// The local endpoint to bind.
        on: Endpoint,
    },
    /// Answered with [`OsReply::Accepted`], or with [`OsReply::NotReady`] if `wait` is off and no
    /// client is waiting.
    Accept {
        /// The listening socket.
        handle: Handle,
        /// Whether to block.
        wait: bool,
    },
    /// Answered with [`OsReply::Addresses`].
    SocketAddresses {
        /// The socket.
        handle: Handle,
    },
    /// Fails with the error that ended a connection attempt, or is answered with
    /// [`OsReply::NotReady`] while the attempt goes on.
    SocketError {
        /// The connecting socket.
        handle: Handle,
    },
}

impl OsRequest {
    /// Returns whether this request may run only once the agent state that issued it is durable.
    ///
    /// Opening a file for writing is an effect, and so is closing it. The writes in between are
    /// not: a crash invalidates their handle, so they can't be repeated.
    pub fn is_effect(&self) -> bool {
        match self {
            Self::Open { options, .. } => options.changes_file(),
            Self::Close { handle } => handle.0 & Handle::CHANGES_FILE != 0,
            Self::OpenTemporary { keep, .. } => *keep,
            Self::MakeLink { .. }
            | Self::MakeDirectory { .. }
            | Self::Remove { .. }
            | Self::Rename { .. }
            | Self::Copy { .. }
            | Self::SetAttributes { .. }
            | Self::Run(_)
            | Self::Spawn(_) => true,
            _ => false,
        }
    }

    /// Returns whether the request may block on a program, a peer, a user or a long disk operation.
    pub fn may_block(&self) -> bool {
        match self {
            Self::Read { wait, .. } | Self::Accept { wait, .. } | Self::Connect { wait, .. } => {
                *wait
            }
            Self::Poll { timeout, .. } => *timeout != Some(Duration::ZERO),
            Self::Remove { recursive, .. } => *recursive,
            Self::Open { .. }
            | Self::Write { .. }
            | Self::Rename { .. }
            | Self::Copy { .. }
            | Self::Run(_)
            | Self::Spawn(_)
            | Self::Wait { .. }
            | Self::Listen { .. } => true,
            _ => false,
        }
    }
}

/// The direction of an I/O operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    /// Input.
    Read,
    /// Output.
    Write,
}

/// A handle, and what it should become ready for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watch {
    /// The handle to watch.
    pub handle: Handle,
    /// The direction to wait for.
    pub direction: Direction,
}

/// The result of an [`OsRequest`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OsReply {
    /// The request succeeded and has no result.
    Done,
    /// The request was non-blocking, and would have blocked.
    NotReady,
    /// Microseconds since the Unix epoch.
    Time(i64),
    /// An unsigned integer.
    Number(u64),
    /// A boolean.
    Flag(bool),
    /// A string.
    Text(String),
    /// A list of strings.
    Texts(Vec<String>),
    /// A byte string.
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Names and values, sorted by name.
    Variables(Vec<(String, String)>),
    /// Information about the machine.
    Platform(Box<Platform>),
    /// A newly opened handle.
    Handle(Handle),
    /// A new temporary file.
    Temporary {
        /// The open file.
        handle: Handle,
        /// The file's path.
        path: String,
    },
    /// A new pipe.
    Pipe {
        /// The read end.
        read: Handle,
        /// The write end.
        write: Handle,
    },
    /// The watches that are ready, in the order in which they were given.
    Ready(Vec<Watch>),
    /// A file's metadata.
    Metadata(Box<Metadata>),
    /// A directory's entries.
    Entries(Vec<Entry>),
    /// The result of a finished pipeline.
    Outcome(Outcome),
    /// A started pipeline.
    Spawned(Spawned),
    /// An accepted connection.
    Accepted {
        /// The connected socket.
        handle: Handle,
        /// The client's address.
        peer: Endpoint,
    },
    /// Numeric addresses. A listener has no peer, and may have several addresses of its own.
    Addresses {
        /// The local addresses.
        local: Vec<Endpoint>,
        /// The remote address.
        peer: Option<Endpoint>,
    },
}

/// An error from the operating system, in a form that means the same on every host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct OsError {
    /// The POSIX name, such as `ENOENT`.
    pub name: String,
    /// The reason alone, in lower case, such as `no such file or directory`.
    pub message: String,
    /// Which part of the request failed, where it has several.
    #[serde(default)]
    #[serde(rename = "culprit")]
    pub failed_operand: Option<FailedOperand>,
}

/// The part of a request that an [`OsError`] is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailedOperand {
    /// A program that could not be started, as the request named it.
    Program(String),
    /// A file that a pipeline could not read, as the request named it.
    Input(String),
    /// A file that a pipeline could not write, as the request named it.
    Output(String),
}
