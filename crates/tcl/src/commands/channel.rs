//! Reading, writing and closing channels.

mod configure;
mod open;
mod scripted;
mod socket;

use wayfare_engine::os::{Direction, OsRequest, Whence};

use crate::channel::{self, Device, flow, reflection};
use crate::events;
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::{Builtin, UNBOUNDED};
use crate::io::replay::ReplayContext;
use crate::io::{build_os_error, build_posix_error};
use crate::pattern::glob_matches;
use crate::value::Value;

const CLOSE: &str = "channelId ?direction?";
const GETS: &str = "channelId ?varName?";
const PUTS: &str = "?-nonewline? ?channelId? string";
const SEEK: &str = "channelId offset ?origin?";

pub(super) const COMMANDS: &[Builtin] = &[
    Builtin::ensemble("chan", "tcl::chan"),
    Builtin::replaying("close", CLOSE, run_close),
    Builtin::plain("eof", "channelId", run_eof),
    Builtin::plain("fblocked", "channelId", run_fblocked),
    Builtin::replaying("fconfigure", configure::USAGE, configure::run_fconfigure),
    Builtin::replaying("flush", "channelId", run_flush),
    Builtin::replaying("gets", GETS, run_gets),
    Builtin::replaying("open", "fileName ?access? ?permissions?", open::run_open),
    Builtin::replaying("puts", PUTS, run_puts),
    Builtin::replaying("read", "", |replay, args| run_read(replay, args, "read"))
        .with_arity(0, UNBOUNDED),
    Builtin::replaying("seek", SEEK, run_seek),
    Builtin::replaying("socket", "", socket::run_socket).with_arity(0, UNBOUNDED),
    Builtin::replaying("tell", "channelId", run_tell),
    Builtin::plain("tcl::chan::blocked", "channelId", run_fblocked),
    Builtin::replaying("tcl::chan::close", CLOSE, run_close),
    Builtin::replaying("tcl::chan::configure", configure::USAGE, configure::run_fconfigure),
    Builtin::replaying("tcl::chan::create", "mode cmdprefix", scripted::run_chan_create),
    Builtin::plain("tcl::chan::eof", "channelId", run_eof),
    Builtin::replaying("tcl::chan::flush", "channelId", run_flush),
    Builtin::replaying("tcl::chan::gets", GETS, run_gets),
    Builtin::plain("tcl::chan::names", "?pattern?", run_chan_names),
    Builtin::plain("tcl::chan::pending", "mode channelId", run_chan_pending),
    Builtin::replaying("tcl::chan::pipe", "", open::run_chan_pipe),
    Builtin::replaying("tcl::chan::pop", "channel", scripted::run_chan_pop),
    Builtin::replaying("tcl::chan::postevent", "channel eventspec", scripted::run_chan_postevent),
    Builtin::replaying("tcl::chan::push", "channel cmdprefix", scripted::run_chan_push),
    Builtin::replaying("tcl::chan::puts", PUTS, run_puts),
    Builtin::replaying("tcl::chan::read", "", |replay, args| run_read(replay, args, "chan read"))
        .with_arity(0, UNBOUNDED),
    Builtin::replaying("tcl::chan::seek", SEEK, run_seek),
    Builtin::replaying("tcl::chan::tell", "channelId", run_tell),
    Builtin::replaying("tcl::chan::truncate", "channelId ?length?", run_chan_truncate),
    Builtin::plain("tcl::file::channels", "?pattern?", run_chan_names),
    Builtin::replaying("tcl::file::tempfile", "?nameVar? ?template?", open::run_file_tempfile),
];

fn run_puts(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (name, text, newline) = match args {
        [text] => (None, text, true),
        [flag, text] if flag == "-nonewline" => (None, text, false),
        [name, text] => (Some(name), text, true),
        [flag, name, text] if flag == "-nonewline" => (Some(name), text, false),
        [name, text, flag] if flag == "nonewline" => (Some(name), text, false),
        _ => return Err(Exception::usage(PUTS)),
    };
    let name = &name.cloned().unwrap_or_else(|| "stdout".into());
    // Most calls only append to the buffer and need no replay entries.
    let mut is_buffered = false;
    if replay.is_first_run() {
        let channel = replay.interp.get_channel_for_io(name, Direction::Write)?;
        is_buffered = channel.count_unread_bytes() == 0;
        if is_buffered && !channel.write_text(name, text, newline)? {
            return Ok(Value::EMPTY);
        }
    }
    let needs_flush = replay.run_once(|replay| {
        if is_buffered {
            return Ok(true);
        }
        flow::rewind_read_ahead(replay, name)?;
        replay.interp.get_any_channel(name)?.write_text(name, text, newline)
    })?;
    if needs_flush {
        flow::flush_channel(replay, name, "writing")?;
    }
    Ok(Value::EMPTY)
}

fn run_flush(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    replay.interp.get_channel_for_io(&args[0], Direction::Write)?;
    flow::flush_channel(replay, &args[0], "flushing").map(|()| Value::EMPTY)
}

fn run_gets(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let (name, mut line) = (&args[0], None);
    if replay.is_first_run() {
        let input = replay.interp.get_channel_for_io(name, Direction::Read)?.get_input(name)?;
        input.begin_read();
        line = input.take_line();
    }
    if line.is_none() {
        line = flow::read_line(replay, name)?;
    }
    let Some(variable) = args.get(1) else { return Ok(line.unwrap_or_default()) };
    let length = line.as_ref().map_or(-1, |line| line.char_count() as i64);
    replay.interp.assign_named_var(variable, line.unwrap_or_default())?;
    Ok(length.into())
}

fn run_read(replay: &mut ReplayContext, args: &[Value], command: &str) -> Result<Value> {
    let (name, count, trims) = match args {
        [flag, name] if flag == "-nonewline" => (name, None, true),
        [name, flag] if flag == "nonewline" => (name, None, true),
        [name, count @ ..] if name != "-nonewline" && count.len() < 2 => {
            (name, count.first(), false)
        }
        _ => {
            return Err(Exception::wrong_args(format!(
                "wrong # args: should be \"{command} channelId ?numChars?\" or \"{command} ?-nonewline? channelId\""
            )));
        }
    };
    if replay.is_first_run() {
        replay.interp.get_channel_for_io(name, Direction::Read)?.get_input(name)?.begin_read();
    }
    let count = match count.map(|count| (count, count.as_i32())) {
        None => usize::MAX,
        Some((_, Ok(count @ 0..))) => count as usize,
        Some((count, _)) => {
            bail!(["TCL", "VALUE", "NUMBER"], "expected non-negative integer but got \"{count}\"")
        }
    };
    let text = flow::read_text(replay, name, count, false)?;
    let trimmed = trims.then(|| text.text().strip_suffix('\n').map(Value::from)).flatten();
    Ok(trimmed.unwrap_or(text))
}

fn run_eof(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    Ok(interp.get_channel(&args[0])?.input.as_ref().is_some_and(channel::Input::is_at_end).into())
}

fn run_fblocked(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    Ok(interp.get_channel(&args[0])?.get_input(&args[0])?.is_blocked().into())
}

fn run_chan_pending(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let mode = args[0].match_keyword("mode", &["input", "output"])?;
    let channel = interp.get_channel(&args[1])?;
    Ok(match mode {
        "input" if channel.allows_direction(Direction::Read) => channel.count_unread_bytes().into(),
        "output" if channel.allows_direction(Direction::Write) => {
            channel.count_unwritten_bytes().into()
        }
        _ => Value::from(-1),
    })
}

fn run_chan_names(interp: &mut Interp, args: &[Value]) -> Result<Value> {
    let mut names = interp.list_channel_names();
    if let [pattern] = args {
        names.retain(|name| glob_matches(&pattern.text(), &name.text(), false));
    }
    Ok(names.into())
}

fn run_seek(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    replay.interp.get_channel(&args[0])?;
    let offset = args[1].as_int()?;
    let whence = match args
        .get(2)
        .map(|origin| origin.match_keyword("origin", &["start", "current", "end"]))
        .transpose()?
    {
        Some("current") => Whence::Current,
        Some("end") => Whence::End,
        _ => Whence::Start,
    };
    flow::seek_channel(replay, &args[0], offset, whence).map(|()| Value::EMPTY)
}

fn run_tell(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    replay.interp.get_channel(&args[0])?;
    flow::get_position(replay, &args[0]).map(Value::from)
}

fn run_chan_truncate(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let name = &args[0];
    let channel = replay.interp.get_channel(name)?;
    let handle = match channel.device {
        Device::File(handle) if channel.allows_direction(Direction::Write) => Some(handle),
        _ => None,
    };
    let length = match args.get(1) {
        Some(length) => length.as_int()?,
        None => replay.run_once(|replay| flow::get_position(replay, name))?.max(0),
    };
    let Ok(length) = u64::try_from(length) else {
        bail!("cannot truncate to negative length of file")
    };
    let error_context = format_args!("error during truncate on \"{name}\"");
    let handle = handle.ok_or_else(|| {
        build_posix_error(error_context, &build_os_error("EINVAL", "invalid argument"))
    })?;
    flow::seek_channel(replay, name, 0, Whence::Current)?;
    replay.require_os(OsRequest::Truncate { handle, length }, error_context).map(|_| Value::EMPTY)
}

pub(crate) fn parse_direction(word: &Value, description: &str) -> Result<Direction> {
    Ok(if word.match_keyword(description, &["read", "write"])? == "read" {
        Direction::Read
    } else {
        Direction::Write
    })
}

fn run_close(replay: &mut ReplayContext, args: &[Value]) -> Result<Value> {
    let name = &args[0];
    if super::agent::is_meeting_name(name) {
        return super::agent::close_meeting(replay, args);
    }
    if let Some(word) = args.get(1) {
        let is_half = replay.run_once(|replay| {
            let channel = replay.interp.get_channel(name)?;
            let direction = parse_direction(word, "direction")?;
            if !channel.allows_direction(direction) {
                let side = reflection::format_direction(direction);
                bail!("Half-close of {side}-side not possible, side not opened or already closed");
            }
            Ok(channel.input.is_some() && channel.output.is_some())
        })?;
        if is_half {
            return channel::close_half(replay, name, parse_direction(word, "direction")?)
                .map(|()| Value::EMPTY);
        }
    }
    let is_abandoned =
        replay.run_once(|replay| replay.interp.unshare_channel(replay.interp.global(), name))?;
    events::update_interest(replay, name)?;
    if is_abandoned {
        let earlier = replay.try_once(|replay| {
            replay.interp.get_any_channel(name)?.failure.take().map_or(Ok(()), Err)
        })?;
        channel::close_channel(replay, name)?;
        earlier?;
    }
    Ok(Value::EMPTY)
}
