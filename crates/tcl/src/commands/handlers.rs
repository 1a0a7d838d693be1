//! `try`: a body, at most one of its handlers, and then the `finally` script.

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::errors::parse_code;
use crate::exception::{self, Code, Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::value::Value;
use crate::vm::{Action, Body, Inlining, Resume};

/// A handler is its type, what it matches, its variables and its script.
const HANDLER_WORDS: usize = 4;

pub(super) const COMMANDS: &[Builtin] =
    &[Builtin::control("try", "body ?handler ...? ?finally script?", run_try)];

/// A `try`, one of whose scripts is running.
#[derive(Serialize, Deserialize)]
pub(crate) struct Try {
    pub args: Vec<Value>,
    pub stage: Stage,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Stage {
    Body,
    /// `during` is how the body ended.
    Handler {
        kind: Value,
        during: Result<Value>,
    },
    /// `pending` is how the command ends, unless this script fails.
    Finally {
        pending: Result<Value>,
    },
}

type Handler = [Value; HANDLER_WORDS];

fn run_try(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    check_clauses(&args[1..])?;
    interp.machine.ok_options = None;
    Box::new(Try { args: args.to_vec(), stage: Stage::Body }).run_script(interp, 0)
}

fn get_script_body(args: &[Value], index: usize) -> Body {
    let has_handlers = args.len() > HANDLER_WORDS;
    Body::from_argument(
        args,
        index,
        if has_handlers { Inlining::InProcs } else { Inlining::Always },
    )
}

/// The body and any `finally` script, if those are all that runs when nothing is raised.
pub(crate) fn get_normal_path(args: &[Value]) -> Option<(Body, Option<Body>)> {
    check_clauses(&args[1..]).ok()?;
    let (handlers, finally) = args[1..].as_chunks();
    let is_skipped = |handler| matches!(matches_outcome(handler, &Ok(Value::EMPTY)), Ok(false));
    let finally = (!finally.is_empty()).then(|| get_script_body(args, args.len() - 1));
    handlers.iter().all(is_skipped).then(|| (get_script_body(args, 0), finally))
}

/// Checks the words after the body.
fn check_clauses(clauses: &[Value]) -> Result<()> {
    let malformed = |kind: &str, form: &str| {
        Exception::error(format!("wrong # args to {kind} clause: must be \"... {kind} {form}\""))
            .with_code(["TCL", "OPERATION", "TRY", &kind.to_uppercase(), "ARGUMENT"])
    };
    let mut falls_through = false;
    for clause in clauses.chunks(HANDLER_WORDS) {
        match (clause[0].match_keyword("handler type", &["finally", "on", "trap"])?, &clause[1..]) {
            ("finally", []) => return Err(malformed("finally", "script")),
            ("finally", [_]) => {}
            ("finally", _) => bail!(
                ["TCL", "OPERATION", "TRY", "FINALLY", "NONTERMINAL"],
                "finally clause must be last"
            ),
            (kind, [pattern, names, script]) => {
                if kind == "on" {
                    parse_code(pattern)?;
                } else if pattern.as_list().is_err() {
                    bail!(
                        ["TCL", "OPERATION", "TRY", "TRAP", "EXNFORMAT"],
                        "bad prefix '{pattern}': must be a list"
                    );
                }
                names.as_list()?;
                falls_through = script == "-";
            }
            ("on", _) => return Err(malformed("on", "code variableList script")),
            _ => return Err(malformed("trap", "pattern variableList script")),
        }
    }
    if falls_through {
        bail!(
            ["TCL", "OPERATION", "TRY", "BADFALLTHROUGH"],
            "last non-finally clause must not have a body of \"-\""
        );
    }
    Ok(())
}

impl Try {
    /// The handlers, and the words of the `finally` clause.
    fn split_clauses(&self) -> (&[Handler], &[Value]) {
        self.args.get(1..).unwrap_or_default().as_chunks()
    }

    /// Runs the script in `args[index]`.
    fn run_script(self: Box<Self>, interp: &mut Interp, index: usize) -> Result<Action> {
        let body = get_script_body(&self.args, index);
        interp.run_then_resume(self, body)
    }

    /// Returns the index of the handler whose script runs for the body's `outcome`.
    fn select_handler(&self, outcome: &Result<Value>) -> Result<Option<usize>> {
        let handlers = self.split_clauses().0;
        for (index, handler) in handlers.iter().enumerate() {
            if matches_outcome(handler, outcome)? {
                return Ok((index..handlers.len()).find(|&index| handlers[index][3] != "-"));
            }
        }
        Ok(None)
    }

    fn handle_outcome(
        mut self: Box<Self>,
        interp: &mut Interp,
        outcome: Result<Value>,
    ) -> Result<Action> {
        let Some(index) = self.select_handler(&outcome)? else {
            return self.run_finally(interp, outcome);
        };
        if let Err(exception) = &outcome {
            interp.record_caught_error(exception);
        }
        let [kind, _, names, _] = &self.split_clauses().0[index];
        let names = names.as_list()?;
        if let Err(error) = interp.store_outcome(&outcome, names.first(), names.get(1)) {
            return self.run_finally(interp, Err(error.with_during_option(&outcome)));
        }
        self.stage = Stage::Handler { kind: kind.clone(), during: outcome };
        self.run_script(interp, (index + 1) * HANDLER_WORDS)
    }

    fn run_finally(
        mut self: Box<Self>,
        interp: &mut Interp,
        pending: Result<Value>,
    ) -> Result<Action> {
        if self.split_clauses().1.is_empty() {
            return pending.map(Action::Done).map_err(Exception::into_rethrown);
        }
        if let Err(exception) = &pending {
            interp.record_caught_error(exception);
        }
        self.stage = Stage::Finally { pending };
        let last = self.args.len() - 1;
        self.run_script(interp, last)
    }
}

fn matches_outcome([kind, pattern, ..]: &Handler, outcome: &Result<Value>) -> Result<bool> {
    meter::work(1);
    match outcome {
        _ if kind.text().starts_with('o') => {
            Ok(parse_code(pattern)? == outcome.as_ref().map_or_else(Exception::code, |_| Code::OK))
        }
        Err(error) if error.is_error() => {
            let (code, prefix) = (error.error_code(), pattern.as_list()?);
            Ok(code.as_list().is_ok_and(|code| code.starts_with(prefix)))
        }
        _ => Ok(false),
    }
}

impl Resume for Try {
    fn resume(mut self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        match (std::mem::replace(&mut self.stage, Stage::Body), outcome) {
            (Stage::Body, outcome) => self.handle_outcome(
                interp,
                outcome.map_err(|exception| exception.with_script_context("\"try\" body")),
            ),
            (Stage::Handler { kind, during }, outcome) => {
                let add_context = |exception: Exception| {
                    exception
                        .with_script_context(format_args!("\"try ... {kind}\" handler"))
                        .with_during_option(&during)
                };
                self.run_finally(interp, outcome.map_err(add_context))
            }
            (Stage::Finally { pending }, Ok(_)) => {
                pending.map(Action::Done).map_err(Exception::into_rethrown)
            }
            (Stage::Finally { pending }, Err(exception)) => Err(exception
                .with_script_context("\"try ... finally\" body")
                .with_during_option(&pending)
                .into_rethrown()),
        }
    }
}

impl Exception {
    /// Records the `replaced` outcome in an error's `-during` option.
    fn with_during_option(mut self, replaced: &Result<Value>) -> Self {
        if self.is_error() {
            self.reserve_standard_options();
            let replaced = exception::build_return_options(replaced).into();
            if let Ok(options) = self.options.dict_mut() {
                options.insert("-during".into(), replaced);
            }
        }
        self
    }

    /// An error propagates from `try` as if by `return -options`, so its trace does not name the
    /// `try`.
    fn into_rethrown(mut self) -> Self {
        if self.is_error() {
            self.reserve_standard_options();
            self.logged = self.trace.is_some();
        }
        self
    }

    /// Makes the standard options of an error come before those that are added later.
    fn reserve_standard_options(&mut self) {
        let Ok(options) = self.options.dict_mut() else { return };
        for name in ["-errorstack", "-errorcode", "-errorinfo", "-errorline"] {
            options.get_or_insert_with(name, || (name.into(), Value::EMPTY));
        }
    }
}
