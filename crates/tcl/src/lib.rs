//! A Tcl 8.6 interpreter that can be captured to bytes at any command, and restored elsewhere.
//!
//! Two rules make that possible. No script ever waits on the Rust stack: a command that calls back
//! into Tcl returns an [`Action`] and keeps its state in a frame of plain data. And the interpreter
//! performs no I/O: every access to a file, socket, clock or host is a
//! [`Request`](wayfare_engine::Request), which the embedder must answer.

mod channel;
mod clock;
mod commands;
mod compiler;
mod coroutine;
mod encoding;
mod engine;
mod events;
mod exception;
mod extension;
mod image;
mod interp;
mod io;
mod math;
mod objects;
mod pattern;
mod program;
mod syntax;
mod unicode;
mod value;
mod vm;
mod zlib;

pub use compiler::Compilation;
pub use engine::Tcl;
pub use exception::{Code, Exception, Result};
pub use extension::{Context, Extension};
pub use interp::Interp;
pub use interp::name::VarName;
pub use syntax::is_complete;
pub use value::{Dict, Index, Number, Table, Text, Value};
pub use vm::{Action, Body, Progress};
