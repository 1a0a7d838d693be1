//! The device underlying a channel.

use serde::{Deserialize, Serialize};
use wayfare_engine::os::{Direction, Handle, OsReply, OsRequest, Whence};

use super::reflection::Reflection;
use super::{Chunk, build_left_behind_error};
use crate::exception::Result;
use crate::io::replay::{ReplayContext, reply};
use crate::io::{Callback, build_os_error, build_posix_error};
use crate::value::Value;
use crate::vm::build_unexpected_reply_error;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Device {
    File(Handle),
    /// A pipe or a standard stream.
    Stream(Handle),
    Socket(Handle),
    Listener {
        handle: Handle,
        accept: Callback,
    },
    Programs(Programs),
    Script(Reflection),
    /// It was closed by a jump from this host.
    LeftBehind(Value),
}

/// A pipeline that `open` started.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Programs {
    pub job: Handle,
    pub process_ids: Vec<u32>,
    /// The pipe from the pipeline's standard output.
    pub output: Option<Handle>,
    pub input: Option<Handle>,
}

impl Device {
    pub fn get_handle(&self, direction: Direction) -> Option<Handle> {
        match self {
            Self::File(handle)
            | Self::Stream(handle)
            | Self::Socket(handle)
            | Self::Listener { handle, .. } => Some(*handle),
            Self::Programs(programs) if direction == Direction::Read => programs.output,
            Self::Programs(programs) => programs.input,
            Self::Script(_) | Self::LeftBehind(_) => None,
        }
    }

    /// Whether reading and writing share one position.
    #[inline]
    pub fn has_position(&self) -> bool {
        match self {
            Self::File(_) => true,
            Self::Script(reflection) => reflection.has_method("seek"),
            _ => false,
        }
    }

    fn require_handle(&self, name: &Value, direction: Direction) -> Result<Handle> {
        match self {
            Self::LeftBehind(host) => Err(build_left_behind_error(name, host)),
            _ => self
                .get_handle(direction)
                .ok_or_else(|| super::build_not_opened_error(name, direction)),
        }
    }

    pub(super) fn read(
        &self,
        replay: &mut ReplayContext,
        name: &Value,
        limit: usize,
        wait: bool,
    ) -> Result<Chunk> {
        if let Self::Script(reflection) = self {
            return reflection.read(replay, limit);
        }
        let handle = self.require_handle(name, Direction::Read)?;
        let request = OsRequest::Read { handle, limit: limit.try_into().unwrap_or(u32::MAX), wait };
        match replay.require_os(request, format_args!("error reading \"{name}\""))? {
            OsReply::Bytes(bytes) => Ok(Chunk::from_device_read(bytes)),
            OsReply::NotReady => Ok(Chunk::blocked()),
            _ => Err(build_unexpected_reply_error()),
        }
    }

    /// Writes `bytes` and returns the number written. `verb` is used in the error message.
    pub(super) fn write(
        &self,
        replay: &mut ReplayContext,
        name: &Value,
        verb: &str,
        bytes: Vec<u8>,
        wait: bool,
    ) -> Result<usize> {
        if let Self::Script(reflection) = self {
            return reflection.write(replay, bytes);
        }
        let (handle, count) = (self.require_handle(name, Direction::Write)?, bytes.len());
        let error_context = format_args!("error {verb} \"{name}\"");
        if wait {
            return replay
                .require_os(OsRequest::Write { handle, bytes }, error_context)
                .map(|_| count);
        }
        Ok(count.min(reply!(
            Number,
            replay.require_os(OsRequest::WriteSome { handle, bytes }, error_context)?
        ) as usize))
    }

    /// Seeks and returns the new position.
    pub(super) fn seek(
        &self,
        replay: &mut ReplayContext,
        name: &Value,
        offset: i64,
        whence: Whence,
    ) -> Result<i64> {
        let error_context = format_args!("error during seek on \"{name}\"");
        match self {
            Self::Script(reflection) if reflection.has_method("seek") => {
                reflection.seek(replay, offset, whence)
            }
            Self::File(handle) | Self::Stream(handle) => {
                let request = OsRequest::Seek { handle: *handle, offset, whence };
                Ok(reply!(Number, replay.require_os(request, error_context)?).cast_signed())
            }
            _ => {
                Err(build_posix_error(error_context, &build_os_error("EINVAL", "invalid argument")))
            }
        }
    }
}
