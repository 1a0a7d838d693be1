//! `fconfigure`.

use wayfare_engine::os::{Direction, Endpoint, Handle, OsReply, OsRequest};

use crate::channel::reflection::Reflection;
use crate::channel::{Buffering, Channel, DEFAULT_BUFFER_SIZE, Device, LineEnd};
use crate::commands::encoding;
use crate::commands::zlib::Compression;
use crate::exception::{Exception, Result, bail};
use crate::io::get_error_reason;
use crate::io::replay::ReplayContext;
use crate::value::Value;
use crate::vm::build_unexpected_reply_error;

pub(super) const USAGE: &str = "channelId ?-option value ...?";

/// The options that every channel has, each with the length of its shortest abbreviation.
const COMMON_OPTIONS: [(&str, usize); 6] = [
    ("-blocking", 3),
    ("-buffering", 8),
    ("-buffersize", 8),
    ("-encoding", 3),
    ("-eofchar", 3),
    ("-translation", 2),
];
const BUFFERINGS: [(&str, Buffering); 3] =
    [("full", Buffering::Full), ("line", Buffering::Line), ("none", Buffering::None)];
const LINE_ENDS: [(&str, LineEnd); 4] =
    [("auto", LineEnd::Auto), ("cr", LineEnd::Cr), ("crlf", LineEnd::CrLf), ("lf", LineEnd::Lf)];
const MAX_BUFFER_SIZE: i32 = 1 << 20;

pub(super) fn run_fconfigure(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (name, words) = (&args[0], &args[1..]);
    if words.len() > 1 && words.len() % 2 == 1 {
        return Err(Exception::usage(USAGE));
    }
    let channel = replay.interp.get_channel(name)?;
    let device = channel.device.clone();
    let transform_options =
        Compression::find_on_channel(channel).map(|(_, it)| it.list_options()).unwrap_or_default();
    match words {
        [] => {
            let mut all: Vec<_> = COMMON_OPTIONS
                .iter()
                .flat_map(|(option, _)| [Value::from(*option), get_option(channel, option, true)])
                .collect();
            all.extend(
                transform_options.into_iter().flat_map(|(option, value)| [option.into(), value]),
            );
            all.extend(list_device_options(replay, &device)?);
            Ok(all.into())
        }
        [option] => match find_common_option(option) {
            Some(option) => Ok(get_option(channel, option, false)),
            None => match transform_options.iter().find(|(known, _)| option == known) {
                Some((_, value)) => Ok(value.clone()),
                None => {
                    let transform_options: Vec<_> =
                        transform_options.iter().map(|(known, _)| *known).collect();
                    get_device_option(replay, &device, option, &transform_options)
                }
            },
        },
        _ => {
            replay.for_each(words.as_chunks().0, |replay, [option, value]| {
                set_option(replay, name, &device, option, value)
            })?;
            Ok(Value::EMPTY)
        }
    }
}

fn find_common_option(word: &Value) -> Option<&'static str> {
    let word = word.text();
    COMMON_OPTIONS
        .iter()
        .find(|(option, min_length)| word.len() >= *min_length && option.starts_with(&*word))
        .map(|(option, _)| *option)
}

fn find_keyword<T: PartialEq>(words: &[(&'static str, T)], value: T) -> Value {
    words.iter().find(|(_, known)| *known == value).map_or("", |(word, _)| word).into()
}

/// A setting with a value for each direction is a list, except as one item among all the options.
fn get_option(channel: &Channel, option: &str, among_all: bool) -> Value {
    let (input, output) = (channel.input.as_ref(), channel.output.as_ref());
    let sides = |sides: [Option<Value>; 2], neither: &str| match sides {
        [Some(read), Some(write)] => Value::list([read, write]),
        [read, write] if among_all => read.or(write).unwrap_or_else(|| neither.into()),
        [read, write] => Value::list([read.or(write).unwrap_or_else(|| neither.into())]),
    };
    let mark = |mark: Option<u8>| mark.map(|mark| char::from(mark).into()).unwrap_or_default();
    match option {
        "-blocking" => (!channel.is_nonblocking).into(),
        "-buffering" => find_keyword(&BUFFERINGS, channel.buffering),
        "-buffersize" => channel.buffer_size.unwrap_or(DEFAULT_BUFFER_SIZE).into(),
        "-encoding" if channel.is_binary => "binary".into(),
        "-encoding" => channel.get_encoding().name().into(),
        "-eofchar" => sides(
            [input.map(|input| mark(input.end_mark)), output.map(|output| mark(output.end_mark))],
            "",
        ),
        _ => {
            let line_ends =
                [input.map(|input| input.line_end), output.map(|output| output.line_end)];
            sides(
                line_ends
                    .map(|line_end| line_end.map(|line_end| find_keyword(&LINE_ENDS, line_end))),
                "auto",
            )
        }
    }
}

fn set_option(
    replay: &mut ReplayContext,
    name: &Value,
    device: &Device,
    option: &Value,
    value: &Value,
) -> Result<()> {
    let channel = replay.interp.get_any_channel(name)?;
    if !channel.busy.is_empty() {
        bail!("unable to set channel options: background copy in progress");
    }
    let transform_options = Compression::find_on_channel(channel)
        .map(|(_, it)| it.list_settable_options())
        .unwrap_or_default();
    match (find_common_option(option), device) {
        (Some("-blocking"), _) => {
            let blocks = value.as_bool()?;
            if let Some(reflection) = find_handler_with_method(device, "blocking") {
                reflection.invoke_method(replay, "blocking", &[blocks.into()])?;
            }
            replay.interp.get_any_channel(name)?.is_nonblocking = !blocks;
        }
        (Some("-buffering"), _) => match BUFFERINGS
            .iter()
            .find(|(word, _)| !value.is_empty() && word.starts_with(&*value.text()))
        {
            Some((_, buffering)) => channel.buffering = *buffering,
            None => bail!("bad value for -buffering: must be one of full, line, or none"),
        },
        (Some("-buffersize"), _) => {
            channel.buffer_size = Some(value.as_i32()?.clamp(1, MAX_BUFFER_SIZE) as usize)
        }
        (Some("-encoding"), _) if value.is_empty() || value == "binary" => {
            channel.set_encoding(None)
        }
        (Some("-encoding"), _) => channel.set_encoding(Some(encoding::find_encoding(value)?)),
        (Some("-eofchar"), _) => set_end_marks(channel, value.as_list()?)?,
        (Some(_), _) => set_line_ends(channel, value.as_list()?)?,
        (None, _) if transform_options.contains(&&*option.text()) => {
            Compression::configure_channel(replay, name, option, value)?;
        }
        (None, Device::Script(reflection)) if reflection.has_method("configure") => {
            reflection.invoke_method(replay, "configure", &[option.clone(), value.clone()])?;
        }
        (None, _) => return Err(build_bad_option_error(option, transform_options)),
    }
    Ok(())
}

fn find_handler_with_method<'a>(device: &'a Device, method: &str) -> Option<&'a Reflection> {
    match device {
        Device::Script(reflection) if reflection.has_method(method) => Some(reflection),
        _ => None,
    }
}

fn set_end_marks(channel: &mut Channel, words: &[Value]) -> Result<()> {
    let mark = |word: Option<&Value>| match word
        .map(Value::text)
        .as_deref()
        .unwrap_or_default()
        .as_bytes()
    {
        [] => Ok(None),
        [byte @ 1..0x80, ..] => Ok(Some(*byte)),
        _ => bail!("bad value for -eofchar: must be non-NUL ASCII character"),
    };
    if words.len() > 2 {
        bail!("bad value for -eofchar: should be a list of zero, one, or two elements");
    }
    let (read, write) = (mark(words.first())?, mark(words.last())?);
    if let Some(input) = &mut channel.input {
        input.end_mark = read;
        input.reset_scan_state();
    }
    channel.output.iter_mut().for_each(|output| output.end_mark = write);
    Ok(())
}

fn set_line_ends(channel: &mut Channel, words: &[Value]) -> Result<()> {
    let ([read @ write] | [read, write]) = words else {
        bail!("bad value for -translation: must be a one or two element list");
    };
    for (direction, word) in [(Direction::Read, read), (Direction::Write, write)] {
        if !channel.allows_direction(direction) || word.is_empty() {
            continue;
        }
        let is_binary = word == "binary";
        let line_end = match LINE_ENDS.iter().find(|(known, _)| word == known) {
            Some((_, line_end)) => *line_end,
            None if is_binary || word == "platform" => LineEnd::Lf,
            None => bail!(
                "bad value for -translation: must be one of auto, binary, cr, lf, crlf, or platform"
            ),
        };
        if is_binary {
            channel.set_encoding(None);
        }
        let native =
            if matches!(channel.device, Device::Socket(_)) { LineEnd::CrLf } else { LineEnd::Lf };
        match (direction, &mut channel.input, &mut channel.output) {
            (Direction::Read, Some(input), _) => {
                (input.line_end, input.end_mark) =
                    (line_end, input.end_mark.filter(|_| !is_binary));
                input.reset_scan_state();
            }
            (Direction::Write, _, Some(output)) => {
                output.line_end = if line_end == LineEnd::Auto { native } else { line_end };
                output.end_mark = output.end_mark.filter(|_| !is_binary);
            }
            _ => {}
        }
    }
    Ok(())
}

fn build_bad_option_error(option: &Value, extra_options: &[&str]) -> Exception {
    let mut options: Vec<_> = COMMON_OPTIONS
        .iter()
        .map(|(option, _)| *option)
        .chain(extra_options.iter().copied())
        .collect();
    let last = options.pop().unwrap_or_default();
    Exception::error(format!(
        "bad option \"{option}\": should be one of {}, or {last}",
        options.join(", ")
    ))
}

/// The names and values of the options that only this kind of device has.
fn list_device_options(replay: &mut ReplayContext, device: &Device) -> Result<Vec<Value>> {
    if let Some(reflection) = find_handler_with_method(device, "cgetall") {
        let all = reflection.invoke_method(replay, "cgetall", &[])?.as_list()?.to_vec();
        if all.len() % 2 == 1 {
            let plural = if all.len() == 1 { "" } else { "s" };
            bail!(
                "Expected list with even number of elements, got {} element{plural} instead",
                all.len()
            );
        }
        return Ok(all);
    }
    let (Device::Socket(handle) | Device::Listener { handle, .. }) = *device else {
        return Ok(Vec::new());
    };
    let mut all = Vec::new();
    for option in ["-peername", "-sockname"] {
        if let Ok(value) = replay.try_once(|replay| get_socket_option(replay, handle, option))? {
            all.extend([option.into(), value]);
        }
    }
    Ok(all)
}

/// Returns the value of a device-specific `option`. `transform_options` are listed in the error
/// message.
fn get_device_option(
    replay: &mut ReplayContext,
    device: &Device,
    option: &Value,
    transform_options: &[&str],
) -> Result<Value> {
    const SOCKET: [&str; 4] = ["-error", "-connecting", "-peername", "-sockname"];
    if let Some(reflection) = find_handler_with_method(device, "cget") {
        return reflection.invoke_method(replay, "cget", std::slice::from_ref(option));
    }
    let (Device::Socket(handle) | Device::Listener { handle, .. }) = *device else {
        return Err(build_bad_option_error(option, transform_options));
    };
    get_socket_option(
        replay,
        handle,
        option
            .match_keyword("option", &SOCKET)
            .map_err(|_| build_bad_option_error(option, &SOCKET[1..]))?,
    )
}

fn get_socket_option(replay: &mut ReplayContext, handle: Handle, option: &str) -> Result<Value> {
    if let "-error" | "-connecting" = option {
        return Ok(match (option, replay.request_os(OsRequest::SocketError { handle })?) {
            ("-error", state) => {
                state.err().map(|error| get_error_reason(&error).into()).unwrap_or_default()
            }
            (_, state) => (state == Ok(OsReply::NotReady)).into(),
        });
    }
    let error_context = format_args!("can't get {}", &option[1..]);
    let OsReply::Addresses { local, peer } =
        replay.require_os(OsRequest::SocketAddresses { handle }, error_context)?
    else {
        return Err(build_unexpected_reply_error());
    };
    let ends = match (option, peer) {
        ("-sockname", _) => local,
        (_, Some(peer)) => vec![peer],
        _ => bail!(
            ["POSIX", "ENOTCONN", "socket is not connected"],
            "{error_context}: socket is not connected"
        ),
    };
    // A reverse DNS lookup could be slow, and would reveal the peer to the DNS server.
    let describe = |Endpoint { host, port }| {
        let name = if matches!(&*host, "127.0.0.1" | "::1") { "localhost" } else { &host };
        [Value::from(&*host), name.into(), u32::from(port).into()]
    };
    Ok(Value::list(ends.into_iter().flat_map(describe)))
}
