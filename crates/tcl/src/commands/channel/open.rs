//! Opening files, pipelines and pipes.

use wayfare_engine::os::{Creation, OpenOptions, OsReply, OsRequest, Whence};

use crate::channel::{Channel, Device};
use crate::commands::exec;
use crate::commands::file::path;
use crate::exception::{Result, bail};
use crate::io::replay::{ReplayContext, reply};
use crate::value::Value;
use crate::vm::build_unexpected_reply_error;

pub(super) fn run_open(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let permissions = args.get(2).map(Value::as_i32).transpose()?;
    let (mut options, is_binary) =
        args.get(1).map_or(Ok((OpenOptions::READ, false)), parse_access)?;
    options.permissions = permissions.map_or(options.permissions, i32::cast_unsigned);
    let device = match args[0].text().strip_prefix('|') {
        Some(command) => {
            Device::Programs(exec::open_pipeline(replay, Value::from(command).as_list()?, options)?)
        }
        None => {
            // `a+` only starts at the end, and can then write anywhere.
            let append = options.append && !(options.read && args[1].text().starts_with('a'));
            let request = OsRequest::Open {
                path: path::to_native_path(replay, &args[0])?,
                options: OpenOptions { append, ..options },
            };
            let handle = reply!(
                Handle,
                replay.require_os(request, format_args!("couldn't open \"{}\"", args[0]))?
            );
            if options.append {
                replay.probe_os(OsRequest::Seek { handle, offset: 0, whence: Whence::End })?;
            }
            Device::File(handle)
        }
    };
    let mut channel = Channel::new(device, options.read, options.write);
    if is_binary {
        channel.set_binary();
    }
    Ok(replay.interp.add_channel(channel))
}

/// Parses an access mode such as `r+` or `{RDWR CREAT}`. Also returns whether the channel is
/// binary.
fn parse_access(access: &Value) -> Result<(OpenOptions, bool)> {
    let text = access.text();
    if !text.starts_with(|first: char| first.is_ascii_lowercase()) {
        let flags = access.as_list().map_err(|error| {
            let mut error = error;
            error.add_to_trace(format_args!(
                "\n    while processing open access modes \"{access}\""
            ));
            error
        });
        return parse_flags(flags?);
    }
    let mut options = match text.split_at(1) {
        (_, rest) if !matches!(rest, "" | "+" | "b" | "+b" | "b+") => {
            bail!("illegal access mode \"{access}\"")
        }
        ("r", _) => OpenOptions::READ,
        ("w", _) => OpenOptions::WRITE,
        ("a", _) => OpenOptions::APPEND,
        _ => bail!("illegal access mode \"{access}\""),
    };
    if text.contains('+') {
        (options.read, options.write) = (true, true);
    }
    Ok((options, text.contains('b')))
}

fn parse_flags(flags: &[Value]) -> Result<(OpenOptions, bool)> {
    let mut options = OpenOptions { read: false, ..OpenOptions::READ };
    let (mut is_binary, mut creates, mut is_exclusive) = (false, false, false);
    for flag in flags {
        match &*flag.text() {
            "RDONLY" => (options.read, options.write) = (true, false),
            "WRONLY" => (options.read, options.write) = (false, true),
            "RDWR" => (options.read, options.write) = (true, true),
            "APPEND" => options.append = true,
            "BINARY" => is_binary = true,
            "CREAT" => creates = true,
            "EXCL" => is_exclusive = true,
            "NOCTTY" => {}
            "NONBLOCK" => options.wait = false,
            "TRUNC" => options.truncate = true,
            _ => bail!(
                "invalid access mode \"{flag}\": must be RDONLY, WRONLY, RDWR, APPEND, BINARY, CREAT, EXCL, NOCTTY, NONBLOCK, or TRUNC"
            ),
        }
    }
    if !options.read && !options.write {
        bail!("access mode must include either RDONLY, WRONLY, or RDWR");
    }
    if creates {
        options.creation = if is_exclusive { Creation::Always } else { Creation::IfMissing };
    }
    Ok((options, is_binary))
}

pub(super) fn run_chan_pipe(replay: &mut ReplayContext, _: &[Value]) -> Result<Value> {
    let OsReply::Pipe { read, write } =
        replay.require_os(OsRequest::Pipe, "pipe creation failed")?
    else {
        return Err(build_unexpected_reply_error());
    };
    let ends = [
        Channel::new(Device::Stream(read), true, false),
        Channel::new(Device::Stream(write), false, true),
    ];
    Ok(Value::list(ends.map(|end| replay.interp.add_channel(end))))
}

pub(super) fn run_file_tempfile(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let template = args.get(1).map(Value::to_string).unwrap_or_default();
    let (directory, name) = template.split_at(template.rfind('/').map_or(0, |slash| slash + 1));
    let (prefix, suffix) = path::split_extension(name);
    let request = OsRequest::OpenTemporary {
        directory: (!directory.is_empty())
            .then(|| path::to_native_path(replay, &path::join_path([directory]).into()))
            .transpose()?,
        prefix: format!("{}_", if prefix.is_empty() { "tcl" } else { prefix }),
        suffix: suffix.into(),
        keep: !args.is_empty(),
    };
    let OsReply::Temporary { handle, path } =
        replay.require_os(request, "can't create temporary file")?
    else {
        return Err(build_unexpected_reply_error());
    };
    if let Some(variable) = args.first() {
        replay.interp.assign_named_var(variable, path)?;
    }
    Ok(replay.interp.add_channel(Channel::new(Device::File(handle), true, true)))
}
