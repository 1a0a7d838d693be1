//! What a command asks the VM to do next.

use serde::{Deserialize, Serialize};
use wayfare_engine::Request;
use wayfare_engine::agent::AgentRequest;
use wayfare_engine::os::OsRequest;

use crate::interp::command::CommandId;
use crate::syntax::Grammar;
use crate::value::Value;

/// The next step. Its outcome goes to the frame on top: the task that the command left there, or
/// else the script that invoked the command.
#[derive(Serialize, Deserialize)]
pub enum Action {
    /// Finishes with this result.
    Done(Value),
    /// Evaluates a script or an expression.
    Eval(Body),
    /// Calls a command.
    Invoke(Box<Invocation>),
    /// Sends a request to the host. The resumed task reads the answer with `take_answer`.
    Request(Box<Request>),
    /// Runs the script frame on top, which is at the start of a command.
    Run,
    /// Ends the program with this exit status.
    Exit(i32),
}

impl Action {
    /// Finishes with an empty result.
    pub const EMPTY: Self = Self::Done(Value::EMPTY);

    /// Returns the action that finishes with `result`.
    pub fn done(result: impl Into<Value>) -> Self {
        Self::Done(result.into())
    }

    /// Calls the command that the first word names in the current namespace.
    pub fn invoke(words: Vec<Value>) -> Self {
        Invocation::new(words).into()
    }
}

/// A script or an expression to evaluate in the current scope.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Body {
    pub(crate) source: Value,
    pub(crate) grammar: Grammar,
    pub(crate) origin: Origin,
    pub(crate) inlining: Inlining,
}

/// The source location of a body, for error messages and `info frame`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) enum Origin {
    #[default]
    Unknown,
    /// A word of the command that is running it, or an element of that word. Counting from the
    /// last word makes aliases and ensembles irrelevant.
    Word { from_end: u32, element: Option<u32> },
    /// A word of any command that is running, such as the script that a procedure was given.
    Passed,
    /// A substring of the running command's last word, from byte `start`.
    Part { start: u32 },
    /// The procedure of the scope with this index. The scope closes when the body ends.
    Proc(usize),
    /// A known source location, as for the script of a child agent.
    At(Box<super::Anchor>),
    /// A file that was read by `source`.
    File(Value),
    /// The file that the interpreter was started on. Its name is empty if there was none.
    Program(Value),
}

/// Whether tclsh would compile a body into the script around it.
///
/// That decides what `errorInfo` shows and what counts toward the recursion limit. It is not what
/// our own compiler does, which scripts must never be able to see.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Inlining {
    #[default]
    Never,
    InProcs,
    Always,
}

impl Body {
    /// Returns a body that evaluates `source` as a script.
    pub fn script(source: Value) -> Self {
        Self { source, ..Self::default() }
    }

    /// Returns a body for the whole program `source`, named `file` in error messages.
    pub fn program(source: Value, file: Value) -> Self {
        Self { source, origin: Origin::Program(file), ..Self::default() }
    }

    /// Returns the script in `args[index]`, where `args` are the last words of the current command.
    pub(crate) fn from_argument(args: &[Value], index: usize, inlining: Inlining) -> Self {
        let origin = Origin::Word { from_end: (args.len() - 1 - index) as u32, element: None };
        Self { source: args[index].clone(), grammar: Grammar::Script, origin, inlining }
    }

    /// Returns the expression in `args[index]`.
    pub(crate) fn from_expression(args: &[Value], index: usize) -> Self {
        Self { grammar: Grammar::Expression, ..Self::from_argument(args, index, Inlining::Always) }
    }

    /// Returns the script formed by joining `args` as `concat` does.
    pub(crate) fn from_concatenation(args: &[Value]) -> Self {
        match args {
            [script] => Self { origin: Origin::Passed, ..Self::script(script.clone()) },
            _ => Self::script(crate::value::list::concat_values(args)),
        }
    }
}

/// A call of a command.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Invocation {
    pub(crate) words: Vec<Value>,
    /// The command to call, if it is not the one that the first word names here.
    pub(crate) command: Option<CommandId>,
    pub(crate) rewrite: Option<Rewrite>,
    /// Whether traces and limits have been handled, so that only the call remains.
    #[serde(skip_serializing_if = "crate::interp::is_default")]
    pub(crate) is_cleared: bool,
}

/// How an alias or an ensemble changed a call, so that "wrong # args" can show it as it was typed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Rewrite {
    /// The words removed from the front.
    pub removed: Vec<Value>,
    /// The number of words inserted in their place.
    pub inserted: usize,
    /// How many times this call has been rewritten.
    pub depth: u32,
}

impl Invocation {
    pub(crate) fn new(words: Vec<Value>) -> Self {
        Self { words, ..Self::default() }
    }
}

impl From<Body> for Action {
    fn from(body: Body) -> Self {
        Self::Eval(body)
    }
}

impl From<Invocation> for Action {
    fn from(invocation: Invocation) -> Self {
        Self::Invoke(Box::new(invocation))
    }
}

impl From<OsRequest> for Action {
    fn from(request: OsRequest) -> Self {
        Self::Request(Box::new(Request::Os(request)))
    }
}

impl From<AgentRequest> for Action {
    fn from(request: AgentRequest) -> Self {
        Self::Request(Box::new(Request::Agent(request)))
    }
}
