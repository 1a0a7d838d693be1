//! `source`, `exit`, and the `info` subcommands about the program and the system.

use serde::{Deserialize, Serialize};
use wayfare_engine::os::{OpenOptions, OsRequest};

use super::encoding;
use super::file::path;
use crate::channel::{Device, flow};
use crate::exception::{Exception, Result, abbreviate_text, bail};
use crate::interp::Interp;
use crate::interp::builtin::{Builtin, UNBOUNDED};
use crate::io::replay::{ReplayContext, reply};
use crate::io::variables::fetch_platform;
use crate::program::decode_script;
use crate::value::Value;
use crate::vm::{Action, Body, Frame, Origin, Resume};

const USAGE: &str = "?-encoding name? fileName";
/// The maximum length of a file name in a stack trace.
const MAX_TRACE_NAME_LENGTH: usize = 150;

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::control("exit", "?returnCode?", run_exit),
    Builtin::pure("load", "?-global? ?-lazy? ?--? fileName ?packageName? ?interp?", run_load),
    Builtin::replaying("source", USAGE, run_source),
    Builtin::pure("unload", "?-switch ...? fileName ?packageName? ?interp?", run_unload)
        .with_arity(1, UNBOUNDED),
    Builtin::replaying("tcl::info::hostname", "", |context, _| {
        Ok(fetch_platform(context)?.host_name.into())
    }),
    Builtin::plain("tcl::info::library", "", |interp, _| {
        match interp.get_var_if_set("::tcl_library")? {
            Some(directory) => Ok(directory),
            None => bail!(
                ["TCL", "LOOKUP", "VARIABLE", "tcl_library"],
                "no library has been specified for Tcl"
            ),
        }
    }),
    Builtin::plain("tcl::info::loaded", "?interp?", |interp, args| {
        super::interp::find_interp_or_current(interp, args).map(|_| Value::EMPTY)
    }),
    Builtin::replaying("tcl::info::nameofexecutable", "", |context, _| {
        Ok(fetch_platform(context)?.executable.into())
    }),
    Builtin::plain("tcl::info::script", "?filename?", run_script),
    Builtin::pure("tcl::info::sharedlibextension", "", |_| Ok(".so".into())),
];

fn run_exit(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    let status = args.first().map_or(Ok(0), Value::as_i32)?;
    interp.defer_final_flush();
    Ok(Action::Exit(status))
}

fn find_file_argument(args: &[Value]) -> Value {
    args.iter().find(|word| !word.text().starts_with('-')).cloned().unwrap_or_default()
}

fn run_load(args: &[Value]) -> Result<Value> {
    let file = find_file_argument(args);
    bail!(
        ["TCL", "OPERATION", "LOAD", "UNSUPPORTED"],
        "couldn't load file \"{file}\": extensions in C can't travel, so use a package written in Tcl"
    )
}

fn run_unload(args: &[Value]) -> Result<Value> {
    bail!(
        ["TCL", "OPERATION", "UNLOAD", "NEVERLOADED"],
        "file \"{}\" has never been loaded",
        find_file_argument(args)
    )
}

fn run_script(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    if let [file] = args {
        interp.get_interp_io().script = Some(file.clone());
    }
    let is_root = interp.global() == interp.root;
    let sourced = interp.get_interp_io().script.clone();
    let program = || {
        let mut frames = interp.fibers_mut().filter(|_| is_root).flat_map(|fiber| &fiber.frames);
        frames.find_map(|frame| match frame {
            Frame::Script(frame) => {
                if let Origin::Program(file) = &frame.origin {
                    Some(file.clone())
                } else {
                    None
                }
            }
            _ => None,
        })
    };
    Ok(sourced.or_else(program).unwrap_or_default())
}

/// Returns the contents of the file at `path`.
pub(crate) fn read_file(context: &mut ReplayContext, path: &str, name: &Value) -> Result<Value> {
    if let Some(bytes) = context.interp.get_bundled_file(path) {
        return Ok(bytes);
    }
    context.run_once(|context| {
        let error_prefix = format!("couldn't read file \"{name}\"");
        let handle = reply!(
            Handle,
            context.require_os(
                OsRequest::Open { path: path.into(), options: OpenOptions::READ },
                &error_prefix
            )?
        );
        let bytes = context.try_once(|context| {
            flow::read_all(context, &Device::File(handle), name).map(Value::bytes)
        })?;
        context.probe_os(OsRequest::Close { handle })?;
        bytes.map_err(|mut error| {
            if let Ok([class, _, reason]) = error.error_code().as_list()
                && class == "POSIX"
            {
                error.value = format!("{error_prefix}: {reason}").into();
            }
            error
        })
    })
}

fn run_source(context: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (encoding, file) = match args {
        [file] => (context.interp.encodings.system, file),
        [option, name, file] => option
            .match_exact_keyword("option", &["-encoding"])
            .and_then(|_| Ok((encoding::find_encoding(name)?, file)))?,
        _ => return Err(Exception::usage(USAGE)),
    };
    let path = path::to_native_path(context, file)?;
    let bytes = read_file(context, &path, file)?;
    context.interp.record_sourced_file(&path);
    let text = decode_script(&bytes.as_bytes(), encoding);
    let outer = context.interp.get_interp_io().script.replace(file.clone());
    context.interp.push_task(Sourcing { file: file.clone(), outer });
    context.finish_with_action(Body {
        origin: Origin::File(file.clone()),
        ..Body::script(text.into())
    })
}

/// A `source` whose file is running.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sourcing {
    file: Value,
    /// The previous value of `info script`.
    outer: Option<Value>,
}

impl Resume for Sourcing {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        interp.get_interp_io().script = self.outer;
        let result = outcome.or_else(|mut exception| {
            exception.logged = false;
            let (file, line) =
                (abbreviate_text(&self.file.text(), MAX_TRACE_NAME_LENGTH), exception.line);
            exception.with_context(format_args!("file \"{file}\" line {line}")).unwind_level()
        });
        result.map(Action::Done)
    }

    fn abandon(self: Box<Self>, interp: &mut Interp) {
        interp.get_interp_io().script = self.outer;
    }
}
