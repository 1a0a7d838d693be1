//! Naming, sharing and closing channels.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use wayfare_engine::meter;
use wayfare_engine::os::{Direction, Handle, OsReply, OsRequest, Watch};

use super::{Buffering, Channel, Device, Programs, build_left_behind_error, flow, transform};
use crate::commands::exec;
use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::namespace::NamespaceId;
use crate::io::replay::{ReplayContext, ReplayJob, reply};
use crate::io::{build_posix_error_with_message, get_error_reason};
use crate::value::Value;

const STREAMS: [(&str, Handle, Buffering); 3] = [
    ("stdin", Handle::STDIN, Buffering::Line),
    ("stdout", Handle::STDOUT, Buffering::Line),
    ("stderr", Handle::STDERR, Buffering::None),
];

impl Interp {
    /// Registers the standard channels with interpreter `interp_id`, unless that was done before or
    /// it is safe.
    pub(super) fn ensure_standard_channels(&mut self, interp_id: NamespaceId) {
        if self.get_interp_io_for(interp_id).has_streams {
            return;
        }
        let (root, encoding) = (self.root, self.encodings.system);
        if !std::mem::replace(&mut self.get_interp_io_for(root).has_streams, true) {
            for (name, handle, buffering) in STREAMS {
                let reads = handle == Handle::STDIN;
                let mut channel = Channel::new(Device::Stream(handle), reads, !reads);
                channel.buffering = buffering;
                channel.set_encoding(Some(encoding));
                channel.holders.push(root);
                self.get_io_state().channels.insert(name.into(), channel);
            }
        }
        if !std::mem::replace(&mut self.get_interp_io_for(interp_id).has_streams, true)
            && !self.is_safe_interp(interp_id)
        {
            for (name, ..) in STREAMS {
                self.get_io_state()
                    .channels
                    .get_mut(name)
                    .into_iter()
                    .for_each(|stream| stream.holders.push(interp_id));
            }
        }
    }

    /// Returns a channel name with `prefix` that has never been used.
    pub(crate) fn generate_channel_name(&mut self, prefix: &str) -> Value {
        let name_counter = &mut self.get_io_state().named;
        *name_counter = name_counter.wrapping_add(1);
        format!("{prefix}{}", name_counter.wrapping_sub(1)).into()
    }

    /// Registers `channel` with the current interpreter and returns its name. Like a file
    /// descriptor, it replaces a closed standard channel, or else takes the lowest free number.
    pub(crate) fn add_channel(&mut self, channel: Channel) -> Value {
        let interp_id = self.global();
        let (root, is_safe) = (self.root, self.is_safe_interp(interp_id));
        let replaces_standard = self.get_interp_io_for(root).has_streams && !is_safe;
        let channels = &self.get_io_state().channels;
        let closed_standard =
            STREAMS.iter().find(|(name, ..)| replaces_standard && !channels.contains_key(name));
        let name = match closed_standard {
            Some((name, ..)) => Value::from(*name),
            None if matches!(channel.device, Device::Socket(_) | Device::Listener { .. }) => {
                self.generate_channel_name("sock")
            }
            None => {
                meter::work(channels.len());
                let mut names = (3u64..).map(|number| format!("file{number}"));
                names.find(|name| !channels.contains_key(name)).unwrap_or_default().into()
            }
        };
        self.add_channel_as(name.clone(), channel, interp_id);
        name
    }

    pub(crate) fn add_channel_as(
        &mut self,
        name: Value,
        mut channel: Channel,
        holder: NamespaceId,
    ) {
        if !channel.is_binary {
            channel.set_encoding(Some(self.encodings.system));
        }
        channel.holders.push(holder);
        self.get_io_state().channels.insert(name, channel);
    }

    /// Lets the interpreter `to` use a channel of the interpreter `from`.
    pub(crate) fn share_channel(
        &mut self,
        from: NamespaceId,
        name: &Value,
        to: NamespaceId,
    ) -> Result<()> {
        self.ensure_standard_channels(to);
        let holders = &mut self.get_interp_channel(from, name)?.holders;
        if !holders.contains(&to) {
            holders.push(to);
        }
        Ok(())
    }

    /// Removes channel `name` from interpreter `from`. Returns whether no holder remains.
    pub(crate) fn unshare_channel(&mut self, from: NamespaceId, name: &Value) -> Result<bool> {
        Ok(self.get_interp_channel(from, name)?.remove_holder(from))
    }

    /// Releases the channels, events and handlers of interpreter `interp_id`, which is being
    /// deleted.
    pub(crate) fn release_child_interp_io(&mut self, interp_id: NamespaceId) {
        let Some(outside) = &mut self.io_state else { return };
        outside.realms.remove(&interp_id);
        outside.events.iter_mut().for_each(|events| events.remove_interp_events(interp_id));
        outside
            .messaging
            .iter_mut()
            .for_each(|messaging| messaging.remove_interp_callbacks(interp_id));
        outside.screen.take_if(|screen| screen.handler.realm == interp_id);
        let mut abandoned = Vec::new();
        for (name, channel) in outside.channels.iter_mut() {
            if channel.holders.contains(&interp_id) && channel.remove_holder(interp_id) {
                abandoned.push(name.clone());
            }
        }
        if !abandoned.is_empty() {
            self.defer_task(ReplayJob::CloseAbandoned.into_task(abandoned));
        }
    }

    /// Schedules the final flush of all channels before the next action, at program exit.
    pub(crate) fn defer_final_flush(&mut self) {
        if self.io_state.as_ref().is_some_and(|outside| !outside.channels.is_empty()) {
            self.defer_task(ReplayJob::WindUp.into_task(Vec::new()));
        }
    }

    /// Records `error` from the final flush. As in tclsh, operating system errors are ignored.
    /// Output that the host dropped, for instance by restarting, is reported as a failure.
    fn record_final_flush_error(&mut self, name: &Value, mut error: Exception) {
        // A jump has flushed the channels that it left behind.
        let holds_script_output = self.get_any_channel(name).is_ok_and(|channel| {
            !channel.is_standard() && !matches!(channel.device, Device::LeftBehind(_))
        });
        if holds_script_output && error.error_code().text().starts_with("AGENT ") {
            error.value =
                format!("buffered output to channel \"{name}\" was lost: {}", error.value).into();
            self.get_io_state().final_flush_error.get_or_insert(error);
        }
    }
}

impl Channel {
    fn remove_holder(&mut self, interp_id: NamespaceId) -> bool {
        self.holders.retain(|&holder| holder != interp_id);
        self.handlers.retain(|(_, handler)| handler.realm != interp_id);
        self.holders.is_empty()
    }

    pub fn is_standard(&self) -> bool {
        matches!(self.device, Device::Stream(handle) if handle <= Handle::STDERR)
    }
}

/// Closes channel `name`, which has no holder. A non-blocking channel stays open until its backlog
/// is written.
pub(crate) fn close_channel(replay: &mut ReplayContext, name: &Value) -> Result<()> {
    replay.interp.cancel_copies(name);
    let flushed = replay.try_once(|replay| {
        finish_output(replay, name)?;
        flow::flush_channel(replay, name, "flushing")
    })?;
    let popped = replay.try_once(|replay| transform::pop_all_transforms(replay, name))?;
    let closed = replay.try_once(|replay| {
        if replay.run_once(|replay| Ok(!replay.interp.get_any_channel(name)?.backlog.is_empty()))? {
            return Ok(());
        }
        let waits =
            replay.run_once(|replay| Ok(!replay.interp.get_any_channel(name)?.is_nonblocking))?;
        let device = replay.run_once(|replay| {
            let device = replay.interp.get_any_channel(name)?.device.clone();
            replay.interp.get_io_state().channels.remove(&name.text());
            Ok(device)
        })?;
        close_device(replay, name, &device, waits)
    })?;
    closed.and(flushed).and(popped)
}

fn finish_output(replay: &mut ReplayContext, name: &Value) -> Result<()> {
    replay.run_once(|replay| {
        replay.interp.get_any_channel(name)?.output.iter_mut().for_each(super::Output::finish);
        Ok(())
    })
}

fn close_device(
    replay: &mut ReplayContext,
    name: &Value,
    device: &Device,
    waits: bool,
) -> Result<()> {
    match device {
        Device::Script(reflection) => reflection.invoke_method(replay, "finalize", &[]).map(drop),
        Device::LeftBehind(host) => Err(build_left_behind_error(name, host)),
        Device::Programs(Programs { job, output, input, .. }) => {
            for pipe in input.iter().chain(output) {
                close_handle(replay, *pipe)?;
            }
            if !waits {
                return close_handle(replay, *job);
            }
            let ended = replay.require_os(
                OsRequest::Wait { handle: *job },
                "error waiting for process to exit",
            )?;
            exec::convert_exec_outcome(replay.interp, &reply!(Outcome, ended), false).map(drop)
        }
        _ => {
            device.get_handle(Direction::Read).map_or(Ok(()), |handle| close_handle(replay, handle))
        }
    }
}

fn close_handle(replay: &mut ReplayContext, handle: Handle) -> Result<()> {
    let closed = replay.request_os(OsRequest::Close { handle })?;
    closed
        .map(drop)
        .map_err(|error| build_posix_error_with_message(get_error_reason(&error).into(), &error))
}

/// Closes one direction of a channel that has both.
pub(crate) fn close_half(
    replay: &mut ReplayContext,
    name: &Value,
    direction: Direction,
) -> Result<()> {
    let channel = replay.interp.get_any_channel(name)?;
    let device = channel.device.clone();
    if !channel.layers.is_empty() {
        bail!("half-close not applicable to stack of transformations");
    }
    let request = match (&device, device.get_handle(direction)) {
        (Device::Socket(_), Some(handle)) => OsRequest::CloseHalf { handle, direction },
        (Device::Programs(_), Some(handle)) => OsRequest::Close { handle },
        (Device::Script(_), _) => bail!("half-close of channels not supported by tclrchannels"),
        _ => bail!("half-close of channels not supported by files"),
    };
    if direction == Direction::Write {
        finish_output(replay, name)?;
        flow::flush_blocking(replay, name, "flushing")?;
    }
    replay.require_os(request, format_args!("error closing \"{name}\""))?;
    let channel = replay.interp.get_any_channel(name)?;
    channel.handlers.retain(|(watched, _)| *watched != direction);
    match direction {
        Direction::Read => channel.input = None,
        Direction::Write => channel.output = None,
    }
    if let Device::Programs(programs) = &mut channel.device {
        *if direction == Direction::Read { &mut programs.output } else { &mut programs.input } =
            None;
    }
    Ok(())
}

/// Closes the channels of a deleted interpreter. Errors are ignored, since there is no caller to
/// report them to.
pub(crate) fn close_abandoned(replay: &mut ReplayContext, names: &[Value]) -> Result<Value> {
    replay.for_each(names, |replay, name| {
        replay.try_once(|replay| close_channel(replay, name)).map(drop)
    })?;
    Ok(Value::EMPTY)
}

/// Writes out all that is buffered, as the program ends. The host closes the handles.
pub(crate) fn flush_all_at_exit(replay: &mut ReplayContext, _: &[Value]) -> Result<Value> {
    // A channel may write to one that is older, so the newest goes first.
    let names = replay
        .run_once(|replay| Ok(Value::list(replay.interp.get_io_state().channels.keys().rev())))?;
    let finish = |replay: &mut ReplayContext, name: &Value| {
        finish_output(replay, name)?;
        flow::flush_channel(replay, name, "flushing")?;
        transform::pop_all_transforms(replay, name)
    };
    replay.for_each(names.as_list()?, |replay, name| {
        if let Err(error) = replay.try_once(|replay| finish(replay, name))? {
            replay.interp.record_final_flush_error(name, error);
        }
        Ok(())
    })?;
    // Those handlers may have written to any channel, and this time no script is called.
    replay.run_loop(|replay| {
        let name = replay.run_once(|replay| {
            let mut channels = replay.interp.get_io_state().channels.iter();
            let needs_flush = |channel: &Channel| {
                channel.count_unwritten_bytes() > 0
                    && channel.layers.is_empty()
                    && !matches!(channel.device, Device::Script(_))
            };
            Ok(channels.find(|(_, channel)| needs_flush(channel)).map(|(name, _)| name.clone()))
        })?;
        let Some(name) = name else { return Ok(Break(Value::EMPTY)) };
        replay.try_once(|replay| drain_at_exit(replay, &name)).map(|_| Continue(()))
    })?;
    replay.interp.get_io_state().final_flush_error.take().map_or(Ok(Value::EMPTY), Err)
}

/// Writes as much of the channel's output as possible and drops the rest. A script that uses
/// non-blocking I/O should not hang at exit, so this waits only while the peer keeps reading.
fn drain_at_exit(replay: &mut ReplayContext, name: &Value) -> Result<()> {
    const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
    replay.run_loop(|replay| {
        let flushed = replay.try_once(|replay| flow::flush_channel(replay, name, "flushing"))?;
        let channel = replay.interp.get_any_channel(name)?;
        let handle = channel
            .device
            .get_handle(Direction::Write)
            .filter(|_| flushed.is_ok() && channel.count_unwritten_bytes() > 0);
        if let Some(handle) = handle {
            let timeout = (!channel.is_standard()).then_some(WRITE_TIMEOUT);
            let watches = vec![Watch { handle, direction: Direction::Write }];
            if replay
                .probe_os(OsRequest::Poll { watches, timeout })?
                .is_some_and(|ready| ready != OsReply::Ready(Vec::new()))
            {
                return Ok(Continue(()));
            }
        }
        replay.interp.get_any_channel(name)?.backlog.clear();
        Ok(Break(()))
    })
}
