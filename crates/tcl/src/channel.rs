//! Channels: buffered text over files, pipes, sockets and scripts.
//!
//! ```text
//! gets, read ◄── Input  ◄── transforms ◄── device
//! puts       ──► Output ──► transforms ──► backlog ──► device
//! ```
//!
//! [`Input`] and [`Output`] buffer bytes and handle encodings and line endings without blocking.
//! Transfers between them and the [`Device`] run in a replay context, in [`flow`].

mod device;
pub(crate) mod flow;
mod input;
mod lifetime;
mod output;
pub(crate) mod reflection;
pub(crate) mod transform;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use wayfare_engine::os::{Direction, Handle};

pub(crate) use device::{Device, Programs};
pub(crate) use input::Input;
pub(crate) use lifetime::{close_abandoned, close_channel, close_half, flush_all_at_exit};
pub(crate) use output::{Buffering, Output};

use crate::encoding::{Decoder, Encoder, Encoding};
use crate::exception::{Exception, Result, bail};
use crate::interp::namespace::NamespaceId;
use crate::interp::{Interp, is_default};
use crate::io::Callback;
use crate::value::Value;
use transform::Layer;

/// The buffer size that Tcl reports until a script sets one.
pub(crate) const DEFAULT_BUFFER_SIZE: usize = 4096;
/// The actual transfer size where scripts cannot observe it. Every transfer is a host request.
const LARGE_BUFFER_SIZE: usize = 1 << 16;

#[derive(Serialize, Deserialize)]
pub(crate) struct Channel {
    pub device: Device,
    /// The interpreters that may use it. With none, it is waiting to be closed.
    pub holders: Vec<NamespaceId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Input>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Output>,
    /// From the device upward.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<Layer>,
    /// Bytes that have not been written to the device yet.
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    pub backlog: VecDeque<u8>,
    /// Whether the encoding is `binary`, which is Latin-1 by another name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_binary: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_nonblocking: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub buffering: Buffering,
    #[serde(default, skip_serializing_if = "is_default")]
    pub buffer_size: Option<usize>,
    /// The scripts of `fileevent`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handlers: Vec<(Direction, Callback)>,
    /// The directions that an `fcopy` is using.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub busy: Vec<Direction>,
    /// The failure of a write in the background, which the next use reports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Exception>,
}

/// The line ending on the device.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum LineEnd {
    /// Any of the others. Only for input.
    Auto,
    #[default]
    Lf,
    Cr,
    CrLf,
}

/// The result of one read from a device or a transform.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Chunk {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// Nothing follows these bytes.
    pub is_last: bool,
    /// No more data is available without blocking.
    pub is_blocked: bool,
}

impl Chunk {
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { bytes, ..Self::default() }
    }

    /// Creates a chunk from a device read, in which empty `bytes` mean end of file.
    pub fn from_device_read(bytes: Vec<u8>) -> Self {
        Self { is_last: bytes.is_empty(), ..Self::from_bytes(bytes) }
    }

    pub fn blocked() -> Self {
        Self { is_blocked: true, ..Self::default() }
    }
}

impl Channel {
    pub fn new(device: Device, reads: bool, writes: bool) -> Self {
        Self {
            device,
            holders: Vec::new(),
            input: reads.then(Input::default),
            output: writes.then(Output::default),
            layers: Vec::new(),
            backlog: VecDeque::new(),
            is_binary: false,
            is_nonblocking: false,
            buffering: Buffering::Full,
            buffer_size: None,
            handlers: Vec::new(),
            busy: Vec::new(),
            failure: None,
        }
    }

    pub fn from_socket(handle: Handle) -> Self {
        let output = Output { line_end: LineEnd::CrLf, ..Output::default() };
        Self { output: Some(output), ..Self::new(Device::Socket(handle), true, true) }
    }

    pub fn allows_direction(&self, direction: Direction) -> bool {
        match direction {
            Direction::Read => self.input.is_some(),
            Direction::Write => self.output.is_some(),
        }
    }

    pub fn get_encoding(&self) -> Encoding {
        let of_input = self.input.as_ref().map(|input| input.decoder.encoding());
        of_input
            .or(self.output.as_ref().map(|output| output.encoder.encoding()))
            .unwrap_or_default()
    }

    /// `None` is `binary`.
    pub fn set_encoding(&mut self, encoding: Option<Encoding>) {
        self.is_binary = encoding.is_none();
        let encoding = encoding.unwrap_or(Encoding::LATIN1);
        if let Some(input) = &mut self.input {
            input.decoder = Decoder::new(encoding);
            input.reset_scan_state();
        }
        if let Some(output) = &mut self.output {
            output.encoder.finish(&mut output.bytes);
            output.encoder = Encoder::new(encoding);
        }
    }

    pub fn set_binary(&mut self) {
        self.set_encoding(None);
        if let Some(input) = &mut self.input {
            input.line_end = LineEnd::Lf;
        }
    }

    /// Returns the number of bytes per transfer in `direction`.
    #[inline]
    pub fn get_transfer_size(&self, direction: Direction) -> usize {
        let is_unobservable = match self.device {
            Device::File(_) => true,
            Device::Script(_) => false,
            _ => direction == Direction::Read,
        };
        let default_size = if is_unobservable && self.layers.is_empty() {
            LARGE_BUFFER_SIZE
        } else {
            DEFAULT_BUFFER_SIZE
        };
        self.buffer_size.unwrap_or(default_size).max(1)
    }

    /// Appends `text` to the output buffer. Returns whether the buffering mode requires a flush.
    #[inline]
    pub fn write_text(&mut self, name: &Value, text: &Value, newline: bool) -> Result<bool> {
        let (transfer_size, is_binary) = (self.get_transfer_size(Direction::Write), self.is_binary);
        let output = self.get_output(name)?;
        output.append_value(text, is_binary);
        if newline {
            output.append_str("\n");
        }
        Ok(output.bytes.len() >= transfer_size
            || match self.buffering {
                Buffering::Full => false,
                Buffering::Line => newline || text.text().contains('\n'),
                Buffering::None => true,
            })
    }

    pub fn count_unread_bytes(&self) -> usize {
        self.input.as_ref().map_or(0, |input| input.unread_bytes().len())
    }

    pub fn count_unwritten_bytes(&self) -> usize {
        self.output.as_ref().map_or(0, |output| output.bytes.len()) + self.backlog.len()
    }

    #[inline]
    pub fn get_input(&mut self, name: &Value) -> Result<&mut Input> {
        self.input.as_mut().ok_or_else(|| build_not_opened_error(name, Direction::Read))
    }

    #[inline]
    pub fn get_output(&mut self, name: &Value) -> Result<&mut Output> {
        self.output.as_mut().ok_or_else(|| build_not_opened_error(name, Direction::Write))
    }
}

impl Interp {
    /// A channel that the current interpreter may use.
    #[inline]
    pub(crate) fn get_channel(&mut self, name: &Value) -> Result<&mut Channel> {
        let channel = self.get_interp_channel(self.global(), name)?;
        match &channel.device {
            Device::LeftBehind(host) => Err(build_left_behind_error(name, host)),
            _ => Ok(channel),
        }
    }

    /// A channel that the current interpreter may read or write now.
    #[inline]
    pub(crate) fn get_channel_for_io(
        &mut self,
        name: &Value,
        direction: Direction,
    ) -> Result<&mut Channel> {
        let channel = self.get_channel(name)?;
        if !channel.allows_direction(direction) {
            return Err(build_not_opened_error(name, direction));
        }
        if channel.busy.contains(&direction) {
            bail!(["POSIX", "EBUSY", "file busy"], "channel \"{name}\" is busy");
        }
        channel.failure.take().map_or(Ok(channel), Err)
    }

    /// Returns channel `name` of interpreter `interp_id`, even if a jump has closed it.
    #[inline]
    pub(crate) fn get_interp_channel(
        &mut self,
        interp_id: NamespaceId,
        name: &Value,
    ) -> Result<&mut Channel> {
        if name.text().starts_with("std") {
            self.ensure_standard_channels(interp_id);
        }
        let channel = self.get_any_channel(name)?;
        if channel.holders.contains(&interp_id) {
            Ok(channel)
        } else {
            Err(build_unknown_channel_error(name))
        }
    }

    /// Returns channel `name`, regardless of which interpreter holds it.
    #[inline]
    pub(crate) fn get_any_channel(&mut self, name: &Value) -> Result<&mut Channel> {
        self.get_io_state()
            .channels
            .get_mut(&name.text())
            .ok_or_else(|| build_unknown_channel_error(name))
    }

    /// The channels that the current interpreter may use.
    pub(crate) fn list_channel_names(&mut self) -> Vec<Value> {
        let interp_id = self.global();
        self.ensure_standard_channels(interp_id);
        let is_usable = |channel: &Channel| {
            channel.holders.contains(&interp_id) && !matches!(channel.device, Device::LeftBehind(_))
        };
        let usable = self.get_io_state().channels.iter().filter(|(_, channel)| is_usable(channel));
        usable.map(|(name, _)| name.clone()).collect()
    }
}

#[cold]
fn build_unknown_channel_error(name: &Value) -> Exception {
    Exception::error(format!("can not find channel named \"{name}\"")).with_code([
        "TCL",
        "LOOKUP",
        "CHANNEL",
        &name.text(),
    ])
}

#[cold]
pub(crate) fn build_not_opened_error(name: &Value, direction: Direction) -> Exception {
    let purpose = if direction == Direction::Read { "reading" } else { "writing" };
    Exception::error(format!("channel \"{name}\" wasn't opened for {purpose}"))
}

#[cold]
fn build_left_behind_error(name: &Value, host: &Value) -> Exception {
    let message = format!(
        "channel \"{name}\" was left behind on host \"{host}\": a jump closes files, pipes and sockets, so open it again"
    );
    Exception::error(message).with_code(["AGENT", "LEFT_BEHIND"])
}
