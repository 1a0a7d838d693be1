//! Transfers bytes between a channel's buffers and its device.

use std::ops::ControlFlow::{Break, Continue};

use wayfare_engine::meter;
use wayfare_engine::os::{Direction, Whence};

use super::input::ReadState;
use super::{Chunk, Device, transform};
use crate::commands::zlib::Compression;
use crate::events;
use crate::exception::Result;
use crate::io::replay::ReplayContext;
use crate::value::Value;

/// The maximum number of bytes that one request reads or writes.
const MAX_TRANSFER_BYTES: usize = 1 << 20;

/// Reads once and appends the data to the input buffer. Must be the last operation that can suspend
/// in a loop iteration. `requested` is the total number of characters that the script is reading.
pub(crate) fn fill_input(replay: &mut ReplayContext, name: &Value, requested: usize) -> Result<()> {
    let flush_before_read = |replay: &mut ReplayContext| {
        let channel = replay.interp.get_any_channel(name)?;
        if channel.count_unwritten_bytes() > 0 && channel.device.has_position() {
            flush_channel(replay, name, "reading")
        } else {
            Ok(())
        }
    };
    replay.run_once(flush_before_read)?;
    let channel = replay.interp.get_any_channel(name)?;
    let (device, wait) = (channel.device.clone(), !channel.is_nonblocking);
    let mut limit = channel.get_transfer_size(Direction::Read);
    if matches!(device, Device::File(_)) && channel.buffer_size.is_none() {
        limit = limit.max(requested.min(MAX_TRANSFER_BYTES));
    }
    let read = |replay: &mut ReplayContext, limit| {
        let mut chunk = device.read(replay, name, limit, wait)?;
        // A short read has consumed all available data. Reading again would let a peer keep this
        // loop running.
        chunk.is_blocked |=
            !wait && chunk.bytes.len() < limit && !matches!(device, Device::File(_));
        Ok(chunk)
    };
    let chunk = if channel.layers.is_empty() {
        read(replay, limit)?
    } else {
        transform::read_transformed(replay, name, limit, read)?
    };
    replay.interp.get_any_channel(name)?.get_input(name)?.append_chunk(chunk);
    Ok(())
}

/// Returns the next line, or `None` at end of file or if the line is incomplete.
pub(crate) fn read_line(replay: &mut ReplayContext, name: &Value) -> Result<Option<Value>> {
    replay.run_loop(|replay| {
        let input = replay.interp.get_any_channel(name)?.get_input(name)?;
        match input.take_line() {
            None if input.state == ReadState::Flowing => fill_input(replay, name, 0).map(Continue),
            line => Ok(Break(line)),
        }
    })
}

/// Returns up to `count` characters. With `allow_partial`, waits only for the first one.
pub(crate) fn read_text(
    replay: &mut ReplayContext,
    name: &Value,
    count: usize,
    allow_partial: bool,
) -> Result<Value> {
    replay.run_loop(|replay| {
        match replay.interp.get_any_channel(name)?.get_input(name)?.take_text(count, allow_partial)
        {
            Some(text) => Ok(Break(text)),
            None => fill_input(replay, name, count).map(Continue),
        }
    })
}

/// Flushes the output buffer. `verb` is used in the error message.
pub(crate) fn flush_channel(replay: &mut ReplayContext, name: &Value, verb: &str) -> Result<()> {
    replay.run_once(|replay| {
        let chunk = replay.run_once(|replay| {
            let output = replay.interp.get_any_channel(name)?.output.as_mut();
            Ok(Value::bytes(
                output.map(|output| std::mem::take(&mut output.bytes)).unwrap_or_default(),
            ))
        })?;
        let depth = replay.interp.get_any_channel(name)?.layers.len();
        write_through_layers(replay, name, verb, depth, chunk)
    })
}

/// Writes bytes through the lowest `depth` transforms.
pub(crate) fn write_through_layers(
    replay: &mut ReplayContext,
    name: &Value,
    verb: &str,
    depth: usize,
    mut bytes: Value,
) -> Result<()> {
    for layer in (0..depth).rev() {
        if !bytes.is_empty() {
            bytes = replay
                .run_once(|replay| transform::write_transformed(replay, name, layer, &bytes))?;
        }
    }
    replay.run_once(|replay| {
        let bytes = bytes.as_bytes();
        meter::reserve(bytes.len());
        replay.interp.get_any_channel(name)?.backlog.extend(&*bytes);
        Ok(())
    })?;
    drain_backlog(replay, name, verb)
}

/// Writes the backlog to the device. A non-blocking channel writes only as much as the device
/// accepts.
pub(crate) fn drain_backlog(replay: &mut ReplayContext, name: &Value, verb: &str) -> Result<()> {
    let iteration = |replay: &mut ReplayContext| {
        let channel = replay.interp.get_any_channel(name)?;
        if channel.backlog.is_empty() {
            channel.backlog = Default::default();
            return Ok(Break(()));
        }
        let (device, wait) = (channel.device.clone(), !channel.is_nonblocking);
        let max_length = match device {
            Device::Script(_) => channel.get_transfer_size(Direction::Write),
            _ if wait => MAX_TRANSFER_BYTES,
            _ => super::LARGE_BUFFER_SIZE,
        };
        let front = channel.backlog.as_slices().0;
        let bytes = front[..front.len().min(max_length)].to_vec();
        let written = replay.try_once(|replay| device.write(replay, name, verb, bytes, wait))?;
        let backlog = &mut replay.interp.get_any_channel(name)?.backlog;
        // What can't be written is dropped, or every later use would fail on it again.
        let count = written.inspect_err(|_| backlog.clear())?;
        backlog.drain(..count.min(backlog.len()));
        Ok(if count == 0 { Break(()) } else { Continue(()) })
    };
    replay.run_once(|replay| replay.run_loop(iteration))?;
    events::update_interest(replay, name)
}

/// Flushes, and waits for the device even if the channel is non-blocking.
pub(crate) fn flush_blocking(replay: &mut ReplayContext, name: &Value, verb: &str) -> Result<()> {
    let set = |replay: &mut ReplayContext, mode| {
        replay.run_once(|replay| {
            Ok(std::mem::replace(&mut replay.interp.get_any_channel(name)?.is_nonblocking, mode))
        })
    };
    let mode = set(replay, false)?;
    let flushed = replay.try_once(|replay| flush_channel(replay, name, verb))?;
    set(replay, mode).and(flushed)
}

pub(crate) fn seek_channel(
    replay: &mut ReplayContext,
    name: &Value,
    offset: i64,
    whence: Whence,
) -> Result<()> {
    replay.run_once(|replay| {
        transform::prepare_seek(replay, name)?;
        flush_blocking(replay, name, "during seek on")?;
        let channel = replay.interp.get_any_channel(name)?;
        let ahead = if whence == Whence::Current { channel.count_unread_bytes() as i64 } else { 0 };
        channel.device.clone().seek(replay, name, offset.saturating_sub(ahead), whence)?;
        if let Some(input) = &mut replay.interp.get_any_channel(name)?.input {
            input.take_unread();
        }
        Ok(())
    })
}

/// The position as the script sees it, or -1 if the device has none.
pub(crate) fn get_position(replay: &mut ReplayContext, name: &Value) -> Result<i64> {
    if Compression::find_on_channel(replay.interp.get_any_channel(name)?).is_some() {
        return Ok(-1);
    }
    let device = replay.interp.get_any_channel(name)?.device.clone();
    match replay.try_once(|replay| device.seek(replay, name, 0, Whence::Current))? {
        Ok(position) => {
            let channel = replay.interp.get_any_channel(name)?;
            Ok(position.saturating_add(channel.count_unwritten_bytes() as i64)
                - channel.count_unread_bytes() as i64)
        }
        Err(error) if error.error_code().text().starts_with("POSIX") => Ok(-1),
        Err(error) => Err(error),
    }
}

/// Seeks back over read-ahead data before a write. A non-seekable device, such as a FIFO, does not
/// need this.
pub(crate) fn rewind_read_ahead(replay: &mut ReplayContext, name: &Value) -> Result<()> {
    let rewind = |replay: &mut ReplayContext| {
        let channel = replay.interp.get_any_channel(name)?;
        let is_ahead = channel.count_unread_bytes() > 0 && channel.device.has_position();
        if is_ahead { seek_channel(replay, name, 0, Whence::Current) } else { Ok(()) }
    };
    replay.try_once(rewind).map(drop)
}

/// Reads `device`, which belongs to no channel, until end of file.
pub(crate) fn read_all(
    replay: &mut ReplayContext,
    device: &Device,
    name: &Value,
) -> Result<Vec<u8>> {
    let iteration = |replay: &mut ReplayContext, all: &mut Chunk| {
        let chunk = device.read(replay, name, MAX_TRANSFER_BYTES, true)?;
        meter::reserve(chunk.bytes.len());
        all.bytes.extend(chunk.bytes);
        Ok(if chunk.is_last { Break(()) } else { Continue(()) })
    };
    Ok(replay.run_loop_with_state(|| Ok(Chunk::default()), iteration)?.bytes)
}
