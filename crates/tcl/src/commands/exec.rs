//! `exec`, and the pipelines that it shares with `open`.

use wayfare_engine::os::{
    Direction, FailedOperand, Handle, Input, OpenOptions, OsReply, OsRequest, Outcome, Output,
    Pipeline, Stage, Status,
};

use super::file::path;
use crate::channel::{Programs, flow};
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::io::replay::{ReplayContext, reply};
use crate::io::{build_posix_error, variables};
use crate::program::normalize_newlines;
use crate::value::Value;

const USAGE: &str = "?-option ...? arg ?arg ...?";
/// Longer operators come first, since the target may be attached to the operator.
const REDIRECTIONS: [&str; 12] =
    ["<<", "<@", "<", ">>&", ">>", ">&@", ">&", ">@", ">", "2>>", "2>@", "2>"];

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::replaying("exec", USAGE, run_exec),
    Builtin::replaying("pid", "?channelId?", run_pid),
];

/// A parsed pipeline. The command supplies defaults for streams that are not redirected.
#[derive(Default)]
struct ParsedPipeline {
    stages: Vec<Stage>,
    input: Option<Input>,
    output: Option<Output>,
    errors: Option<Output>,
}

fn run_exec(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (mut keeps_newline, mut ignores_errors, mut is_literal, mut words) =
        (false, false, false, args);
    while let [option, rest @ ..] = words
        && option.text().starts_with('-')
    {
        words = rest;
        if option == "-literal" {
            is_literal = true;
            continue;
        }
        match option.match_exact_keyword("option", &["-ignorestderr", "-keepnewline", "--"])? {
            "-ignorestderr" => ignores_errors = true,
            "-keepnewline" => keeps_newline = true,
            _ => break,
        }
    }
    let last = words.last().ok_or_else(|| Exception::usage(USAGE))?;
    let is_background = !is_literal && last == "&";
    let parsed = match is_literal {
        true => ParsedPipeline { stages: vec![build_stage(words)], ..ParsedPipeline::default() },
        false => ParsedPipeline::parse(replay, &words[..words.len() - usize::from(is_background)])?,
    };
    let output = if is_background {
        Output::Handle(prepare_standard_handle(replay, "stdout", Handle::STDOUT)?)
    } else {
        Output::Capture
    };
    let errors = match is_background || ignores_errors {
        true => Output::Handle(prepare_standard_handle(replay, "stderr", Handle::STDERR)?),
        false => Output::Capture,
    };
    let input = Input::Handle(prepare_standard_handle(replay, "stdin", Handle::STDIN)?);
    let pipeline = parsed.into_pipeline(input, output, errors);
    if is_background {
        let spawned = reply!(Spawned, start_pipeline(replay, OsRequest::Spawn(pipeline))?);
        replay.probe_os(OsRequest::Close { handle: spawned.handle })?;
        return Ok(Value::list(spawned.process_ids));
    }
    let outcome = reply!(Outcome, start_pipeline(replay, OsRequest::Run(pipeline))?);
    convert_exec_outcome(replay.interp, &outcome, keeps_newline)
}

/// Starts the pipeline of `open |...`.
pub(super) fn open_pipeline(
    replay: &mut ReplayContext,
    words: &[Value],
    access: OpenOptions,
) -> Result<Programs> {
    let parsed = ParsedPipeline::parse(replay, words)?;
    let code = ["TCL", "OPERATION", "EXEC", "BADREDIRECT"];
    if access.read && parsed.output.is_some() {
        return Err(Exception::error(
            "can't read output from command: standard output was redirected",
        )
        .with_code(code));
    }
    if access.write && parsed.input.is_some() {
        return Err(Exception::error(
            "can't write input to command: standard input was redirected",
        )
        .with_code(code));
    }
    let input = if access.write {
        Input::Pipe
    } else {
        Input::Handle(prepare_standard_handle(replay, "stdin", Handle::STDIN)?)
    };
    let output = if access.read {
        Output::Pipe
    } else {
        Output::Handle(prepare_standard_handle(replay, "stdout", Handle::STDOUT)?)
    };
    let spawned = reply!(
        Spawned,
        start_pipeline(
            replay,
            OsRequest::Spawn(parsed.into_pipeline(input, output, Output::Capture))
        )?
    );
    Ok(Programs {
        job: spawned.handle,
        process_ids: spawned.process_ids,
        output: spawned.output,
        input: spawned.input,
    })
}

fn run_pid(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let [name] = args else { return Ok(variables::fetch_platform(replay)?.process_id.into()) };
    Ok(match &replay.interp.get_channel(name)?.device {
        crate::channel::Device::Programs(programs) => {
            Value::list(programs.process_ids.iter().copied())
        }
        _ => Value::EMPTY,
    })
}

/// Returns the handle of standard channel `name`, after flushing it so that its output precedes the
/// program's.
fn prepare_standard_handle(
    replay: &mut ReplayContext,
    name: &str,
    default_handle: Handle,
) -> Result<Handle> {
    let direction =
        if default_handle == Handle::STDIN { Direction::Read } else { Direction::Write };
    let name = Value::from(name);
    let Ok(channel) = replay.interp.get_any_channel(&name) else { return Ok(default_handle) };
    let handle = channel.device.get_handle(direction).unwrap_or(default_handle);
    replay.try_once(|replay| flow::flush_blocking(replay, &name, "flushing")).map(|_| handle)
}

fn start_pipeline(replay: &mut ReplayContext, request: OsRequest) -> Result<OsReply> {
    replay.request_os(request)?.map_err(|error| match &error.failed_operand {
        Some(FailedOperand::Program(name)) => {
            build_posix_error(format_args!("couldn't execute \"{name}\""), &error)
        }
        Some(FailedOperand::Input(name)) => {
            build_posix_error(format_args!("couldn't read file \"{name}\""), &error)
        }
        Some(FailedOperand::Output(name)) => {
            build_posix_error(format_args!("couldn't write file \"{name}\""), &error)
        }
        None => build_posix_error("couldn't fork child process", &error),
    })
}

fn build_stage(words: &[Value]) -> Stage {
    Stage { words: words.iter().map(Value::to_string).collect(), merge_errors: false }
}

impl ParsedPipeline {
    fn parse(replay: &mut ReplayContext, words: &[Value]) -> Result<Self> {
        let (mut parsed, mut current, mut words) = (Self::default(), Vec::new(), words.iter());
        while let Some(word) = words.next() {
            let text = word.text();
            if let "|" | "|&" = &*text {
                parsed.end_stage(replay, &mut current, word == "|&")?;
            } else if word == "2>@1" {
                if words.len() > 0 {
                    bail!(
                        ["TCL", "OPERATION", "EXEC", "PIPESYNTAX"],
                        "must specify \"{word}\" as last word in command"
                    );
                }
                parsed.errors = Some(Output::SameAsOutput);
            } else if let Some(operator) =
                REDIRECTIONS.iter().find(|operator| text.starts_with(**operator))
            {
                let attached = Some(&text[operator.len()..]).filter(|target| !target.is_empty());
                let Some(target) = attached.map(Value::from).or_else(|| words.next().cloned())
                else {
                    bail!(
                        ["TCL", "OPERATION", "EXEC", "SYNTAX"],
                        "can't specify \"{word}\" as last word in command"
                    );
                };
                parsed.apply_redirection(replay, operator, &target)?;
            } else {
                current.push(word.clone());
            }
        }
        parsed.end_stage(replay, &mut current, false)?;
        Ok(parsed)
    }

    fn end_stage(
        &mut self,
        replay: &mut ReplayContext,
        words: &mut Vec<Value>,
        merge_errors: bool,
    ) -> Result<()> {
        let Some(program) = words.first_mut() else {
            bail!(["TCL", "OPERATION", "EXEC", "PIPESYNTAX"], "illegal use of | or |& in command");
        };
        *program = path::to_native_path(replay, program)?.into();
        self.stages.push(Stage { merge_errors, ..build_stage(&std::mem::take(words)) });
        Ok(())
    }

    fn apply_redirection(
        &mut self,
        replay: &mut ReplayContext,
        operator: &str,
        target: &Value,
    ) -> Result<()> {
        match operator {
            "<<" => {
                self.input =
                    Some(Input::Bytes(replay.interp.encodings.system.encode(&target.text())))
            }
            "<@" => {
                self.input =
                    Some(Input::Handle(prepare_channel_handle(replay, target, Direction::Read)?))
            }
            "<" => self.input = Some(Input::File(path::to_native_path(replay, target)?)),
            _ => {
                let output = match operator.ends_with('@') {
                    true => {
                        Output::Handle(prepare_channel_handle(replay, target, Direction::Write)?)
                    }
                    false => Output::File {
                        path: path::to_native_path(replay, target)?,
                        append: operator.contains(">>"),
                    },
                };
                let is_errors = operator.starts_with('2');
                let old =
                    if is_errors { &mut self.errors } else { &mut self.output }.replace(output);
                if !is_errors && self.errors == Some(Output::SameAsOutput) {
                    self.errors = old;
                }
                if operator.contains('&') {
                    self.errors = Some(Output::SameAsOutput);
                }
            }
        }
        Ok(())
    }

    fn into_pipeline(mut self, input: Input, output: Output, errors: Output) -> Pipeline {
        // In tclsh `2>@stdout` means the program's own output, and scripts use it to capture errors.
        if self.errors == Some(Output::Handle(Handle::STDOUT)) {
            self.errors = Some(Output::SameAsOutput);
        }
        Pipeline {
            stages: self.stages,
            input: self.input.unwrap_or(input),
            output: self.output.unwrap_or(output),
            errors: self.errors.unwrap_or(errors),
        }
    }
}

fn prepare_channel_handle(
    replay: &mut ReplayContext,
    name: &Value,
    direction: Direction,
) -> Result<Handle> {
    let channel = replay.interp.get_channel(name)?;
    let Some(handle) =
        channel.device.get_handle(direction).filter(|_| channel.allows_direction(direction))
    else {
        return Err(crate::channel::build_not_opened_error(name, direction).with_code([
            "TCL",
            "OPERATION",
            "EXEC",
            "BADCHAN",
        ]));
    };
    flow::flush_blocking(replay, name, "flushing").map(|()| handle)
}

/// Returns a pipeline's output. It is an error if a program failed or wrote to standard error.
pub(crate) fn convert_exec_outcome(
    interp: &Interp,
    outcome: &Outcome,
    keeps_newline: bool,
) -> Result<Value> {
    let decode = |bytes| normalize_newlines(interp.encodings.system.decode(bytes));
    let (mut text, mut code, mut has_failed) = (decode(&outcome.output), None, false);
    for exit in &outcome.exits {
        let process = Value::from(exit.process_id);
        match &exit.status {
            Status::Exited(0) => {}
            Status::Exited(status) => {
                code = Some(Value::list(["CHILDSTATUS".into(), process, Value::from(*status)]));
                has_failed = true;
            }
            Status::Killed(signal) => {
                let description = describe_signal(signal);
                code = Some(Value::list([
                    "CHILDKILLED".into(),
                    process,
                    Value::from(&**signal),
                    description.into(),
                ]));
                text.extend(["child killed: ", description, "\n"]);
            }
        }
    }
    if !outcome.errors.is_empty() {
        text.push_str(&decode(&outcome.errors));
    } else if has_failed {
        text.push_str("child process exited abnormally");
    }
    if !keeps_newline && text.ends_with('\n') {
        text.pop();
    }
    if code.is_none() && outcome.errors.is_empty() {
        return Ok(text.into());
    }
    let mut error = Exception::error(text);
    error.error_code = code;
    Err(error)
}

fn describe_signal(signal: &str) -> &'static str {
    match signal {
        "SIGABRT" => "SIGABRT",
        "SIGALRM" => "alarm clock",
        "SIGBUS" => "bus error",
        "SIGFPE" => "floating-point exception",
        "SIGHUP" => "hangup",
        "SIGILL" => "illegal instruction",
        "SIGINT" => "interrupt",
        "SIGKILL" => "kill signal",
        "SIGPIPE" => "write on pipe with no readers",
        "SIGQUIT" => "quit signal",
        "SIGSEGV" => "segmentation violation",
        "SIGSYS" => "bad argument to system call",
        "SIGTERM" => "software termination signal",
        "SIGTRAP" => "trace trap",
        "SIGUSR1" => "user-defined signal 1",
        "SIGUSR2" => "user-defined signal 2",
        "SIGXCPU" => "exceeded CPU time limit",
        "SIGXFSZ" => "exceeded file size limit",
        _ => "unknown signal",
    }
}
