//! Copying from one channel to another, synchronously or in the background.

use std::ops::ControlFlow::{Break, Continue};

use serde::{Deserialize, Serialize};
use wayfare_engine::os::Direction;

use super::{run_handler, update_interest};
use crate::channel::{Channel, Device, Input, flow};
use crate::encoding::{Decoder, Encoder, Encoding};
use crate::exception::{Exception, Result};
use crate::interp::Interp;
use crate::io::replay::ReplayContext;
use crate::io::{Callback, IoState};
use crate::value::Value;

#[derive(Serialize, Deserialize)]
pub(crate) struct Copy {
    to: Value,
    copied: usize,
    /// The number of characters that the latest step copied.
    last_step: usize,
    size: usize,
    is_over: bool,
    /// The completion callback of a background copy.
    callback: Option<Callback>,
    /// The encoding and non-blocking flag of the input and the output, to restore afterwards.
    settings: [(Encoding, bool); 2],
}

/// Returns the background copy that reads channel `name`.
pub(super) fn find_background_copy<'a>(io_state: &'a IoState, name: &Value) -> Option<&'a Copy> {
    io_state.events.as_ref()?.copies.get(&name.text()).filter(|copy| copy.callback.is_some())
}

impl Copy {
    /// Returns whether the output's backlog is empty. Reading only then bounds the copy's memory.
    pub(super) fn is_ready_for_input(&self, io_state: &IoState) -> bool {
        io_state.channels.get(&self.to.text()).is_none_or(|output| output.backlog.is_empty())
    }

    pub(super) fn can_advance_immediately(&self, input: &Channel) -> bool {
        // Not every script channel posts events, so it is read until it reports no data.
        let is_drained = input.input.as_ref().is_some_and(Input::is_blocked) && self.last_step == 0;
        match input.device {
            Device::Script(_) => self.is_over || !is_drained,
            Device::LeftBehind(_) => true,
            _ => self.is_over,
        }
    }
}

impl Channel {
    fn set_direction_encoding(&mut self, direction: Direction, encoding: Encoding) {
        match (direction, &mut self.input, &mut self.output) {
            (Direction::Read, Some(input), _) => input.decoder = Decoder::new(encoding),
            (Direction::Write, _, Some(output)) => output.encoder = Encoder::new(encoding),
            _ => {}
        }
    }
}

impl Interp {
    fn begin_copy(
        &mut self,
        from: &Value,
        to: &Value,
        size: usize,
        callback: Option<Callback>,
    ) -> Result<()> {
        let input = self.get_channel_for_io(from, Direction::Read)?;
        input.get_input(from)?.begin_read();
        let source = (input.get_input(from)?.decoder.encoding(), input.is_nonblocking);
        let reads_binary = input.is_binary;
        let output = self.get_channel_for_io(to, Direction::Write)?;
        let target = (output.get_output(to)?.encoder.encoding(), output.is_nonblocking);
        // A binary channel paired with a text channel is treated as UTF-8. If conversion would
        // change nothing, bytes are copied.
        let (read, written) = match (reads_binary, output.is_binary) {
            (true, false) => (Encoding::UTF8, target.0),
            (false, true) => (source.0, Encoding::UTF8),
            _ => (source.0, target.0),
        };
        let is_verbatim = read == written && written.is_ascii_compatible();
        for (name, direction, encoding) in
            [(from, Direction::Read, read), (to, Direction::Write, written)]
        {
            let channel = self.get_any_channel(name)?;
            channel.set_direction_encoding(
                direction,
                if is_verbatim { Encoding::LATIN1 } else { encoding },
            );
            channel.is_nonblocking = callback.is_some();
            channel.busy.push(direction);
        }
        let copy = Copy {
            to: to.clone(),
            copied: 0,
            last_step: 0,
            size,
            is_over: size == 0,
            callback,
            settings: [source, target],
        };
        self.get_events().copies.insert(from.clone(), copy);
        Ok(())
    }

    fn end_copy(&mut self, from: &Value) -> Option<Copy> {
        let copy = self.get_events().copies.remove(&from.text())?;
        let ends = [(from, Direction::Read), (&copy.to, Direction::Write)];
        for ((name, direction), (encoding, is_nonblocking)) in ends.into_iter().zip(copy.settings) {
            let Ok(channel) = self.get_any_channel(name) else { continue };
            channel.set_direction_encoding(direction, encoding);
            channel.busy.retain(|&busy| busy != direction);
            if channel.busy.is_empty() {
                channel.is_nonblocking = is_nonblocking;
            }
        }
        Some(copy)
    }

    /// Cancels the copies that use channel `name`, which is being closed.
    pub(crate) fn cancel_copies(&mut self, name: &Value) {
        if self.get_any_channel(name).is_ok_and(|channel| !channel.busy.is_empty()) {
            let affected_copies = self
                .get_events()
                .copies
                .iter()
                .filter(|(from, copy)| *from == name || copy.to == *name);
            for from in affected_copies.map(|(from, _)| from.clone()).collect::<Vec<_>>() {
                self.end_copy(&from);
            }
        }
    }

    fn get_active_copy(&mut self, from: &Value) -> Result<&mut Copy> {
        self.get_events()
            .copies
            .get_mut(&from.text())
            .ok_or_else(|| Exception::error("a channel was closed during the copy"))
    }
}

/// Copies at most `size` characters. Without a `callback` it blocks and returns the number copied.
pub(crate) fn start_copy(
    context: &mut ReplayContext,
    from: &Value,
    to: &Value,
    size: usize,
    callback: Option<Callback>,
) -> Result<Value> {
    let is_background = callback.is_some();
    context.run_once(|context| context.interp.begin_copy(from, to, size, callback))?;
    if is_background {
        return update_interest(context, from).map(|()| Value::EMPTY);
    }
    let outcome = context.try_once(|context| {
        context.run_loop(|context| {
            Ok(if copy_chunk(context, from)? { Break(()) } else { Continue(()) })
        })
    })?;
    let copied = context.interp.end_copy(from).map_or(0, |copy| copy.copied);
    outcome.map(|()| copied.into())
}

/// Copies the available input. Returns whether the copy had already finished, with all output
/// written.
fn copy_chunk(context: &mut ReplayContext, from: &Value) -> Result<bool> {
    let to = context.run_once(|context| Ok(context.interp.get_active_copy(from)?.to.clone()))?;
    let is_over = context.run_once(|context| {
        let is_over = context.interp.get_active_copy(from)?.is_over;
        context.interp.get_any_channel(&to)?.failure.take().map_or(Ok(is_over), Err)
    })?;
    if is_over {
        return Ok(true);
    }
    flow::rewind_read_ahead(context, &to)?;
    context.run_once(|context| {
        context.interp.get_any_channel(from)?.get_input(from).map(Input::begin_read)
    })?;
    context.run_once(|context| {
        let copy = context.interp.get_active_copy(from)?;
        let remaining = copy.size.saturating_sub(copy.copied);
        let text = flow::read_text(context, from, remaining, true)?;
        let is_at_end = context.interp.get_any_channel(from)?.get_input(from)?.is_at_end();
        context.interp.get_any_channel(&to)?.write_text(&to, &text, false)?;
        let copy = context.interp.get_active_copy(from)?;
        copy.last_step = text.char_count();
        copy.copied = copy.copied.saturating_add(copy.last_step);
        copy.is_over = is_at_end || copy.copied >= copy.size;
        Ok(())
    })?;
    flow::flush_channel(context, &to, "writing").map(|()| false)
}

/// Advances the background copy that reads channel `from`. Returns whether there is one.
pub(super) fn advance_copy(context: &mut ReplayContext, from: &Value) -> Result<bool> {
    if context.run_once(|context| {
        Ok(find_background_copy(context.interp.get_io_state(), from).is_none())
    })? {
        return Ok(false);
    }
    let outcome = context.try_once(|context| copy_chunk(context, from))?;
    if let Ok(false) = outcome {
        return Ok(true);
    }
    let call = context.run_once(|context| {
        let Some(Copy { callback: Some(callback), copied, .. }) = context.interp.end_copy(from)
        else {
            return Ok(None);
        };
        let words = Value::list(
            [copied.into()].into_iter().chain(outcome.err().map(|error| error.value.clone())),
        );
        Ok(Some(Callback { script: format!("{} {words}", callback.script).into(), ..callback }))
    })?;
    update_interest(context, from)?;
    call.map_or(Ok(true), |call| run_handler(context, &call).map(|_| true))
}
