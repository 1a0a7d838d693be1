//! Abnormal completions of a command: an error, `return`, `break`, `continue` or a script-defined
//! code.

use std::fmt::{self, Write};
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use crate::value::{Dict, Value};

/// A result whose default error type is [`Exception`].
pub type Result<T, E = Exception> = std::result::Result<T, E>;

/// The maximum length of a command in a stack trace.
pub(crate) const MAX_TRACE_COMMAND_LENGTH: usize = 150;

/// The maximum length of a procedure name in a stack trace.
pub(crate) const MAX_TRACE_NAME_LENGTH: usize = 60;

/// A completion code, as `catch` returns it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code(pub i32);

impl Code {
    /// Normal completion.
    pub const OK: Self = Self(0);
    /// An error.
    pub const ERROR: Self = Self(1);
    /// Completion by `return`.
    pub const RETURN: Self = Self(2);
    /// Completion by `break`.
    pub const BREAK: Self = Self(3);
    /// Completion by `continue`.
    pub const CONTINUE: Self = Self(4);
}

/// An abnormal completion that is propagating up the stack. It is boxed to keep `Result` small.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exception(Box<Details>);

/// The contents of an [`Exception`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    /// The result, or the error's message.
    pub value: Value,
    /// The code that takes effect after unwinding `level` procedures.
    pub(crate) final_code: Code,
    pub(crate) level: u32,
    pub(crate) error_code: Option<Value>,
    /// The accumulated `errorInfo`, once it has more than the message.
    pub(crate) trace: Option<Value>,
    /// The line of the failing command, relative to the script being unwound.
    pub(crate) line: u32,
    /// Whether `line` came from a rethrown error. It is then not relative to the script being
    /// unwound.
    pub(crate) has_explicit_line: bool,
    /// Whether the command being unwound is already in the trace.
    pub(crate) logged: bool,
    /// The options of `return` that Tcl does not interpret, as a dictionary.
    pub(crate) options: Value,
    /// The `-errorstack` so far, as a list.
    pub(crate) stack: Value,
    /// The location of the innermost failing command whose source location is known.
    #[serde(rename = "place")]
    pub(crate) location: Option<SourceLocation>,
    /// Set while `value` holds only the argument summary of a "wrong # args" error.
    #[serde(skip)]
    pub(crate) is_usage: bool,
}

/// A file and line. `file` is empty for a program given on the command line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SourceLocation {
    pub file: Value,
    pub line: u32,
}

/// The source locations of the most recently caught errors, keyed by trace checksum, oldest first.
/// An error that is rethrown with one of these traces is reported at that location.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct CaughtErrorLocations(Vec<(u32, SourceLocation)>);

impl CaughtErrorLocations {
    /// Cleanup code may catch a few errors of its own before it rethrows.
    const CAPACITY: usize = 4;

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn record_error(&mut self, error: &Exception) {
        let (Some(trace), Some(location)) = (&error.trace, &error.location) else { return };
        let checksum = crc32fast::hash(trace.text().as_bytes());
        self.0.retain(|(other, _)| *other != checksum);
        if self.0.len() >= Self::CAPACITY {
            self.0.remove(0);
        }
        self.0.push((checksum, location.clone()));
    }

    pub fn find_location(&self, trace: &Value) -> Option<SourceLocation> {
        let checksum = crc32fast::hash(trace.text().as_bytes());
        self.0.iter().find(|(other, _)| *other == checksum).map(|(_, location)| location.clone())
    }
}

/// Returns a Tcl error from the enclosing function: `bail!("bad level \"{level}\"")`, or with an
/// error code, `bail!(["TCL", "LOOKUP", "LEVEL"], "bad level")`.
macro_rules! bail {
    ([$($code:expr),+ $(,)?], $($message:tt)+) => {
        return Err($crate::Exception::error(format!($($message)+))
            .with_code([$($crate::Value::from($code)),+]))
    };
    ($($message:tt)+) => {
        return Err($crate::Exception::error(format!($($message)+)))
    };
}
pub(crate) use bail;

impl Exception {
    pub(crate) fn new(final_code: Code, level: u32, value: Value) -> Self {
        Self(Box::new(Details { value, final_code, level, line: 1, ..Details::default() }))
    }

    /// Creates an error with `message`.
    #[cold]
    pub fn error(message: impl Into<Value>) -> Self {
        Self::new(Code::ERROR, 0, message.into())
    }

    /// A "wrong # args" error. The VM puts the command, as it was called, before `arguments`.
    pub fn usage(arguments: &str) -> Self {
        let mut error = Self::wrong_args(arguments);
        error.is_usage = true;
        error
    }

    /// An error about the number of arguments, with a message of its own.
    pub(crate) fn wrong_args(message: impl Into<Value>) -> Self {
        Self::error(message).with_code(["TCL", "WRONGARGS"])
    }

    /// Sets the `errorCode`.
    #[must_use]
    pub fn with_code<T: Into<Value>>(mut self, words: impl IntoIterator<Item = T>) -> Self {
        self.error_code = Some(Value::list(words));
        self
    }

    /// Returns the completion code, as `catch` would.
    pub fn code(&self) -> Code {
        if self.level > 0 { Code::RETURN } else { self.final_code }
    }

    /// Returns whether the completion code is [`Code::ERROR`].
    pub fn is_error(&self) -> bool {
        self.code() == Code::ERROR
    }

    /// Returns the `errorCode`.
    pub fn error_code(&self) -> Value {
        self.error_code.clone().unwrap_or_else(|| "NONE".into())
    }

    /// Returns the `errorInfo`: the message and the stack trace.
    pub fn error_info(&self) -> Value {
        self.trace.clone().unwrap_or_else(|| self.value.clone())
    }

    pub(crate) fn add_to_trace(&mut self, text: fmt::Arguments<'_>) {
        let Details { trace, value, .. } = &mut *self.0;
        TraceWriter(trace.get_or_insert_with(|| value.clone())).write_fmt(text).ok();
    }

    /// Adds `excerpt`, the text of the command being unwound, to the trace.
    pub(crate) fn add_command(&mut self, excerpt: &str) {
        let prefix = if self.trace.is_some() { "invoked from within" } else { "while executing" };
        self.add_to_trace(format_args!("\n    {prefix}\n\"{excerpt}\""));
    }

    /// Adds `command` to an error's trace. It is for commands invoked by a task, which no script
    /// records.
    #[must_use]
    pub(crate) fn with_command_trace(mut self, command: &Value) -> Self {
        if self.is_error() && !std::mem::take(&mut self.logged) {
            self.add_command(&abbreviate_text(&command.text(), MAX_TRACE_COMMAND_LENGTH));
        }
        self
    }

    /// Adds a line such as `(reading value of variable)` to an error's trace.
    #[must_use]
    pub fn with_context(mut self, note: impl fmt::Display) -> Self {
        if self.is_error() {
            self.add_to_trace(format_args!("\n    ({note})"));
        }
        self
    }

    /// Adds a trace line for an error that propagates out of a command's script: `("while" body
    /// line 3)` for `"while" body`. Nothing is added where tclsh would have compiled the command
    /// into its caller.
    #[must_use]
    pub(crate) fn with_script_context(self, script: impl fmt::Display) -> Self {
        let line = self.line;
        if self.logged { self } else { self.with_context(format_args!("{script} line {line}")) }
    }

    /// Decrements `level` as a procedure or file ends, and returns the resulting completion.
    pub(crate) fn unwind_level(mut self) -> Result<Value> {
        if self.level == 0 {
            return Err(self);
        }
        self.level -= 1;
        if self.level == 0 && self.final_code == Code::OK { Ok(self.0.value) } else { Err(self) }
    }

    /// Converts an unhandled completion into an error.
    pub(crate) fn into_error(self) -> Self {
        let message = match self.code() {
            Code::ERROR => return self,
            Code::BREAK => "invoked \"break\" outside of a loop".to_owned(),
            Code::CONTINUE => "invoked \"continue\" outside of a loop".to_owned(),
            Code(other) => format!("command returned bad code: {other}"),
        };
        let mut error = Self::error(message).with_code(["TCL", "RESULT", "UNEXPECTED"]);
        error.line = self.line;
        error
    }
}

/// Returns the result and the code of `outcome`, as `catch` reports them.
pub(crate) fn get_result_and_code(outcome: &Result<Value>) -> (Value, Code) {
    match outcome {
        Ok(value) => (value.clone(), Code::OK),
        Err(exception) => (exception.value.clone(), exception.code()),
    }
}

/// Returns the return options of `outcome`, as `catch` reports them.
pub(crate) fn build_return_options(outcome: &Result<Value>) -> Dict {
    let normal = Details::default();
    let details = outcome.as_ref().err().map_or(&normal, |exception| &exception.0);
    let mut options = details.options.as_dict().cloned().unwrap_or_default();
    let mut put = |key: &str, value: Value| options.insert(key.into(), value);
    put("-code", details.final_code.0.into());
    put("-level", details.level.into());
    if let Err(error) = outcome
        && error.final_code == Code::ERROR
    {
        if error.level == 0 {
            put("-errorstack", error.stack.clone());
        }
        put("-errorcode", error.error_code());
        if error.level == 0 || error.trace.is_some() {
            put("-errorinfo", error.error_info());
            put("-errorline", error.line.into());
        }
    }
    options
}

/// Truncates `text` to `limit` bytes plus an ellipsis, for a stack trace.
pub(crate) fn abbreviate_text(text: &str, limit: usize) -> String {
    match text.floor_char_boundary(limit) {
        end if end == text.len() => text.to_owned(),
        end => format!("{}...", &text[..end]),
    }
}

struct TraceWriter<'a>(&'a mut Value);

impl Write for TraceWriter<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        Ok(())
    }
}

impl Deref for Exception {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Exception {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl fmt::Display for Exception {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(out)
    }
}

impl std::error::Error for Exception {}

impl From<wayfare_engine::Fault> for Exception {
    fn from(fault: wayfare_engine::Fault) -> Self {
        use wayfare_engine::Fault;
        match fault {
            Fault::Agent { kind, message } => {
                Self::error(message).with_code(["AGENT", kind.code()])
            }
            Fault::Os(error) => {
                Self::error(&*error.message).with_code(["POSIX", &error.name, &error.message])
            }
        }
    }
}
