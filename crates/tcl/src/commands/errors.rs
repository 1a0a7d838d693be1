//! Raising and catching: `return`, `error`, `throw` and `catch`.

use serde::{Deserialize, Serialize};

use crate::exception::{self, Code, Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::value::{Dict, Value};
use crate::vm::{Action, Body, Inlining, Resume};

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::control("catch", "script ?resultVarName? ?optionVarName?", run_catch),
    Builtin::plain("error", "message ?errorInfo? ?errorCode?", run_error),
    Builtin::plain("return", "?arg ...?", run_return),
    Builtin::plain("tcl::info::errorstack", "?interp?", run_info_errorstack),
    Builtin::pure("throw", "type message", run_throw),
];

/// A `catch` whose script is running.
#[derive(Serialize, Deserialize)]
pub(crate) struct Catch {
    pub result_var: Option<Value>,
    pub options_var: Option<Value>,
}

fn run_catch(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    if args.len() == 3 {
        interp.machine.ok_options = None;
    }
    let task = Catch { result_var: args.get(1).cloned(), options_var: args.get(2).cloned() };
    interp.run_then_resume(task, get_catch_body(args))
}

/// The script of a `catch` with these arguments.
pub(crate) fn get_catch_body(args: &[Value]) -> Body {
    Body::from_argument(args, 0, if args.len() == 1 { Inlining::Always } else { Inlining::InProcs })
}

impl Resume for Catch {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        if let Err(exception) = &outcome {
            interp.record_caught_error(exception);
        }
        interp.store_outcome(&outcome, self.result_var.as_ref(), self.options_var.as_ref())?;
        Ok(Action::done(outcome.map_or_else(|exception| exception.code().0, |_| Code::OK.0)))
    }
}

impl Interp {
    /// Puts the result and the return options of a completion into variables.
    pub(super) fn store_outcome(
        &mut self,
        outcome: &Result<Value>,
        result_var: Option<&Value>,
        options_var: Option<&Value>,
    ) -> Result<()> {
        if let Some(name) = result_var {
            self.assign_named_var(name, exception::get_result_and_code(outcome).0)?;
        }
        let Some(name) = options_var else { return Ok(()) };
        let options = match (outcome, self.machine.ok_options.take()) {
            (Ok(result), Some([given_with, options])) if *result == given_with => {
                let mut completion = Exception::new(Code::OK, 0, given_with);
                completion.options = options;
                exception::build_return_options(&Err(completion))
            }
            _ => exception::build_return_options(outcome),
        };
        self.assign_named_var(name, options)
    }

    /// Like [`Exception::unwind_level`], keeping the options of what becomes a normal completion.
    pub(crate) fn leave_level(&mut self, exception: Exception) -> Result<Value> {
        let options = exception.options.clone();
        exception.unwind_level().inspect(|result| self.keep_ok_options(result, options))
    }

    /// If `exception` has an explicit trace, treats it as a rethrow of the last caught error: it
    /// inherits that error's line and `-errorstack`, unless those are explicit too. It is reported
    /// at the location where the error with that trace was raised.
    fn inherit_error_state(&self, mut exception: Exception) -> Exception {
        if let Some(trace) = &exception.trace {
            exception.location = self.current_interp().error_locations.find_location(trace);
            exception.has_explicit_line = true;
            let options = exception.options.clone();
            let lacks = |name| options.as_dict().is_ok_and(|options| !options.contains_key(name));
            if lacks("-errorline") {
                exception.line = self.current_interp().error_line.max(1);
            }
            if lacks("-errorstack") && exception.level == 0 {
                exception.stack = self.current_interp().error_stack.clone();
            }
        }
        exception
    }

    /// Stores the `options` of a normal completion for an enclosing `catch`, since the completion
    /// itself is only a value.
    fn keep_ok_options(&mut self, result: &Value, options: Value) {
        if !options.is_empty() {
            self.machine.ok_options = Some([result.clone(), options]);
        }
    }
}

fn run_info_errorstack(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let child_interp = interp.interps.get(&super::interp::find_interp_or_current(interp, args)?);
    Ok(child_interp.map(|child_interp| child_interp.error_stack.clone()).unwrap_or_default())
}

fn run_error(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let given =
        ["-errorinfo", "-errorcode"].into_iter().map(Value::from).zip(args[1..].iter().cloned());
    raise_completion(Code::ERROR, 0, given.collect(), args[0].clone())
        .map_err(|error| interp.inherit_error_state(error))
}

fn run_throw(args: &[Value]) -> Result<Value> {
    if args[0].as_list()?.is_empty() {
        bail!(["TCL", "OPERATION", "THROW", "BADEXCEPTION"], "type must be non-empty list");
    }
    raise_completion(
        Code::ERROR,
        0,
        [("-errorcode".into(), args[0].clone())].into_iter().collect(),
        args[1].clone(),
    )
}

fn run_return(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    if let [option, code, result @ ..] = args
        && result.len() <= 1
        && option == "-code"
        && let code = parse_code(code)?
        && code != Code::RETURN
    {
        return Err(Exception::new(code, 1, result.first().cloned().unwrap_or_default()));
    }
    let (pairs, result) = args.as_chunks();
    let mut options = Dict::new();
    for [key, value] in pairs {
        options.insert(key.clone(), value.clone());
        while let Some(value) = options.remove("-options") {
            let Ok(more) = value.as_dict() else {
                bail!(
                    ["TCL", "RESULT", "ILLEGAL_OPTIONS"],
                    "bad -options value: expected dictionary but got \"{value}\""
                );
            };
            more.iter().for_each(|(key, value)| drop(options.insert(key.clone(), value.clone())));
        }
    }
    let code = options.remove("-code").map_or(Ok(Code::OK), |code| parse_code(&code))?;
    let level = options.remove("-level").map_or(Ok(1), |level| parse_level(&level))?;
    check_error_options(&options)?;
    if let Some(stack) = options.get("-errorstack").filter(|_| code == Code::ERROR) {
        interp.current_interp_mut().error_stack = stack.clone();
    }
    let result = result.first().cloned().unwrap_or_default();
    match code {
        Code::OK if level == 0 => {
            interp.keep_ok_options(&result, options.into());
            Ok(result)
        }
        Code::RETURN => raise_completion(Code::OK, level + 1, options, result),
        _ => raise_completion(code, level, options, result)
            .map_err(|exception| interp.inherit_error_state(exception)),
    }
}

/// Reads `ok`, `error`, `return`, `break`, `continue` or an integer.
pub(crate) fn parse_code(word: &Value) -> Result<Code> {
    let named = ["ok", "error", "return", "break", "continue"]
        .iter()
        .zip(0..)
        .find(|(name, _)| word == *name);
    match named.map(|(_, code)| code).or_else(|| word.as_i32().ok()) {
        Some(code) => Ok(Code(code)),
        None => bail!(
            ["TCL", "RESULT", "ILLEGAL_CODE"],
            "bad completion code \"{word}\": must be ok, error, return, break, continue, or an integer"
        ),
    }
}

fn parse_level(word: &Value) -> Result<u32> {
    match word.as_i32() {
        Ok(level @ 0..) => Ok(level.unsigned_abs()),
        _ => bail!(
            ["TCL", "RESULT", "ILLEGAL_LEVEL"],
            "bad -level value: expected non-negative integer but got \"{word}\""
        ),
    }
}

fn check_error_options(options: &Dict) -> Result<()> {
    if let Some(code) = options.get("-errorcode").filter(|code| code.as_list().is_err()) {
        bail!(
            ["TCL", "RESULT", "ILLEGAL_ERRORCODE"],
            "bad -errorcode value: expected a list but got \"{code}\""
        );
    }
    let Some(stack) = options.get("-errorstack") else { return Ok(()) };
    match stack.as_list() {
        Ok(items) if items.len().is_multiple_of(2) => Ok(()),
        Ok(_) => bail!(
            ["TCL", "RESULT", "ODDSIZEDLIST_ERRORSTACK"],
            "forbidden odd-sized list for -errorstack: \"{stack}\""
        ),
        Err(_) => bail!(
            ["TCL", "RESULT", "NONLIST_ERRORSTACK"],
            "bad -errorstack value: expected a list but got \"{stack}\""
        ),
    }
}

/// Returns the exception that `return` raises for `code`, `level` and `options`.
fn raise_completion(code: Code, level: u32, options: Dict, result: Value) -> Result<Value> {
    let mut exception = Exception::new(code, level, result);
    if code == Code::ERROR {
        exception.error_code = options.get("-errorcode").cloned();
        exception.trace = options.get("-errorinfo").filter(|info| !info.is_empty()).cloned();
        exception.logged = exception.trace.is_some();
        exception.stack = options.get("-errorstack").cloned().unwrap_or_default();
        let line = options.get("-errorline").and_then(|line| line.as_i32().ok());
        exception.line = line.map_or(1, |line| line.max(0).unsigned_abs());
    }
    exception.options = options.into();
    Err(exception)
}
