//! Channel events: handlers, incoming connections and background writes.

use wayfare_engine::meter;
use wayfare_engine::os::{Direction, OsReply, OsRequest, Watch};

use super::{Event, PollSet, copy, run_handler};
use crate::channel::reflection::format_direction;
use crate::channel::{self, Channel, Device, flow};
use crate::exception::Result;
use crate::io::replay::ReplayContext;
use crate::io::{Callback, IoState};
use crate::value::Value;

const DIRECTIONS: [Direction; 2] = [Direction::Read, Direction::Write];

impl Channel {
    fn iter_handlers(&self, direction: Direction) -> impl Iterator<Item = &Callback> {
        self.handlers
            .iter()
            .filter(move |(watched, _)| *watched == direction)
            .map(|(_, handler)| handler)
    }

    /// Returns whether buffered input can satisfy a read without the device.
    fn has_input(&self) -> bool {
        self.input.as_ref().is_some_and(channel::Input::is_ready)
            || self.layers.iter().any(|layer| !layer.unread.is_empty())
    }
}

/// Returns whether anything is waiting for `channel` to be ready in `direction`.
fn has_interest(io_state: &IoState, name: &Value, channel: &Channel, direction: Direction) -> bool {
    if let Some(copy) =
        copy::find_background_copy(io_state, name).filter(|_| direction == Direction::Read)
    {
        return copy.is_ready_for_input(io_state);
    }
    channel.iter_handlers(direction).next().is_some() && !channel.busy.contains(&direction)
        || direction == Direction::Write && !channel.backlog.is_empty()
        || direction == Direction::Read && matches!(channel.device, Device::Listener { .. })
}

pub(super) fn collect_channel_sources(io_state: &IoState, survey: &mut PollSet) {
    meter::work(8 * io_state.channels.len());
    for (name, channel) in io_state.channels.iter() {
        for direction in DIRECTIONS
            .into_iter()
            .filter(|&direction| has_interest(io_state, name, channel, direction))
        {
            let event = Event::Channel(name.clone(), direction);
            let is_copying = || {
                copy::find_background_copy(io_state, name)
                    .is_some_and(|copy| copy.can_advance_immediately(channel))
            };
            let is_ready = direction == Direction::Read && (channel.has_input() || is_copying());
            match channel.device.get_handle(direction) {
                _ if is_ready => survey.ready.push(event),
                Some(handle) => survey.watches.push((Watch { handle, direction }, event)),
                // A script posts its channel's events itself.
                None => {}
            }
        }
    }
}

/// Notifies the script that implements channel `name` if the set of watched events has changed.
pub(crate) fn update_interest(context: &mut ReplayContext, name: &Value) -> Result<()> {
    let change = context.run_once(|context| {
        let Ok(channel) = context.interp.get_any_channel(name) else { return Ok(None) };
        let has_interest = |&direction: &Direction| {
            channel.iter_handlers(direction).next().is_some()
                || match direction {
                    Direction::Read => channel.busy.contains(&direction),
                    Direction::Write => !channel.backlog.is_empty(),
                }
        };
        let interest: Vec<_> = DIRECTIONS.into_iter().filter(has_interest).collect();
        let Device::Script(reflection) = &mut channel.device else { return Ok(None) };
        let words = Value::list(interest.iter().copied().map(format_direction));
        Ok((std::mem::replace(&mut reflection.interest, interest) != reflection.interest)
            .then_some(words))
    })?;
    let Some(directions) = change else { return Ok(()) };
    let notify = |context: &mut ReplayContext| match context
        .run_once(|context| Ok(context.interp.get_any_channel(name)?.device.clone()))?
    {
        Device::Script(reflection) => {
            reflection.invoke_method(context, "watch", &[directions]).map(drop)
        }
        _ => Ok(()),
    };
    context.try_once(notify).map(drop)
}

pub(crate) fn dispatch_channel_event(
    context: &mut ReplayContext,
    name: &Value,
    direction: Direction,
) -> Result<()> {
    // An earlier handler may have closed it.
    let Ok(device) =
        context.try_once(|context| Ok(context.interp.get_any_channel(name)?.device.clone()))?
    else {
        return Ok(());
    };
    let is_handled = context.run_once(|context| match (&device, direction) {
        (Device::Listener { handle, accept }, _) => {
            accept_connection(context, *handle, accept).map(|()| true)
        }
        (_, Direction::Read) => copy::advance_copy(context, name),
        (_, Direction::Write) => write_backlog(context, name),
    })?;
    if is_handled {
        return Ok(());
    }
    let handlers = context.run_once(|context| {
        let channel = context.interp.get_any_channel(name).into_iter();
        Ok(channel
            .flat_map(|channel| Channel::iter_handlers(channel, direction))
            .cloned()
            .collect::<Vec<_>>())
    })?;
    context.for_each(&handlers, |context, handler| {
        let entry = (direction, handler.clone());
        let is_set = context.run_once(|context| {
            Ok(context
                .interp
                .get_any_channel(name)
                .is_ok_and(|channel| channel.handlers.contains(&entry)))
        })?;
        if is_set && !run_handler(context, handler)? {
            // Remove the failed handler, which would otherwise be called again immediately and
            // forever.
            context.run_once(|context| {
                let should_keep = |(watched, other): &(Direction, Callback)| {
                    (*watched, other.realm) != (direction, handler.realm)
                };
                context
                    .interp
                    .get_any_channel(name)
                    .into_iter()
                    .for_each(|channel| channel.handlers.retain(should_keep));
                Ok(())
            })?;
            update_interest(context, name)?;
        }
        Ok(())
    })
}

/// Writes part of the backlog. Returns whether there was a backlog, in which case handlers are not
/// called.
fn write_backlog(context: &mut ReplayContext, name: &Value) -> Result<bool> {
    if context.run_once(|context| Ok(context.interp.get_any_channel(name)?.backlog.is_empty()))? {
        return Ok(false);
    }
    let written = context.try_once(|context| flow::drain_backlog(context, name, "writing"))?;
    let is_finished = context.run_once(|context| {
        let Ok(channel) = context.interp.get_any_channel(name) else { return Ok(false) };
        channel.failure = written.err();
        Ok(channel.holders.is_empty() && channel.backlog.is_empty())
    })?;
    if is_finished {
        context.try_once(|context| channel::close_channel(context, name))?.ok();
    }
    Ok(true)
}

fn accept_connection(
    context: &mut ReplayContext,
    listener: wayfare_engine::os::Handle,
    accept: &Callback,
) -> Result<()> {
    let call = context.run_once(|context| {
        // A client that has already disconnected is not reported, but a denial by the host is.
        let Ok(OsReply::Accepted { handle, peer }) =
            context.request_os(OsRequest::Accept { handle: listener, wait: false })?
        else {
            return Ok(Value::EMPTY);
        };
        let name = context.interp.generate_channel_name("sock");
        context.interp.add_channel_as(name.clone(), Channel::from_socket(handle), accept.realm);
        Ok(Value::list([name, peer.host.into(), u32::from(peer.port).into()]))
    })?;
    let Some(name) = call.as_list()?.first() else { return Ok(()) };
    let script = format!("{} {call}", accept.script).into();
    if !run_handler(context, &Callback { script, ..*accept })?
        && context
            .try_once(|context| context.interp.unshare_channel(accept.realm, name))?
            .is_ok_and(|is_abandoned| is_abandoned)
    {
        context.try_once(|context| channel::close_channel(context, name))?.ok();
    }
    Ok(())
}
