//! Opening, using and closing files and pipes.

use std::fs::File;
use std::io::IsTerminal;

use rustix::fs::SeekFrom;
use rustix::io::Errno;
use rustix::stdio;
use wayfare_engine::os::{Handle, OpenOptions, OsReply, Whence};

use super::Session;
use crate::channel::Channel;
use crate::error::Result;
use crate::files::{self, PendingOpen};
use crate::handles::{Resource, find_standard_handle, is_standard};
use crate::{Principal, program};

impl Session {
    pub(super) async fn handle_open(
        &mut self,
        path: &str,
        options: OpenOptions,
        principal: Principal<'_>,
    ) -> Result<OsReply> {
        if let Some(handle) = find_standard_handle(path, principal).filter(|_| !self.is_process) {
            let slot = self.handles.reserve(principal)?;
            let channel = Resource::Channel(self.handles.get_channel(handle).await?.clone());
            return Ok(OsReply::Handle(self.handles.insert(slot, channel, Vec::new())));
        }
        let pending_open = self.get_files(principal).prepare_open(path, options)?;
        Ok(OsReply::Handle(self.open_file(&pending_open, options.changes_file(), principal).await?))
    }

    pub(super) async fn handle_open_temporary(
        &mut self,
        pending_open: PendingOpen,
        keep: bool,
        principal: Principal<'_>,
    ) -> Result<OsReply> {
        let handle = self.open_file(&pending_open, keep, principal).await?;
        if !keep {
            pending_open.remove()?;
        }
        Ok(OsReply::Temporary { handle, path: pending_open.get_path() })
    }

    async fn open_file(
        &mut self,
        pending_open: &PendingOpen,
        changes: bool,
        principal: Principal<'_>,
    ) -> Result<Handle> {
        let slot = self.handles.reserve(principal)?.with_changes_file(changes);
        let channel = Channel::new(pending_open.open().await?);
        Ok(self.handles.insert(
            slot,
            Resource::Channel(channel),
            pending_open.required_permissions.clone(),
        ))
    }

    pub(super) fn handle_pipe(&mut self, principal: Principal) -> Result<OsReply> {
        let slots = (self.handles.reserve(principal)?, self.handles.reserve(principal)?);
        let (read, write) = program::create_pipe()?;
        // A visitor's pipe is never passed to a program, but a `Pump` can invalidate the readiness
        // that `poll` reported.
        for end in [&read, &write] {
            rustix::io::ioctl_fionbio(end, matches!(principal, Principal::Visitor(_)))?;
        }
        let mut add =
            |slot, fd| self.handles.insert(slot, Resource::Channel(Channel::new(fd)), Vec::new());
        Ok(OsReply::Pipe { read: add(slots.0, read), write: add(slots.1, write) })
    }

    pub(super) async fn handle_read(
        &mut self,
        handle: Handle,
        limit: usize,
        wait: bool,
    ) -> Result<OsReply> {
        let bytes = match self.handles.get_channel_if_ready(handle, wait).await? {
            Some(channel) if wait => Some(channel.read(limit).await?),
            Some(channel) => channel.try_read(limit)?,
            None => None,
        };
        Ok(bytes.map_or(OsReply::NotReady, OsReply::Bytes))
    }

    pub(super) async fn handle_write_some(
        &mut self,
        handle: Handle,
        bytes: &[u8],
    ) -> Result<OsReply> {
        let channel = self.handles.get_channel_if_ready(handle, false).await?;
        Ok(OsReply::Number(channel.map_or(Ok(0), |channel| channel.try_write(bytes))? as u64))
    }

    pub(super) async fn handle_seek(
        &mut self,
        handle: Handle,
        offset: i64,
        whence: Whence,
    ) -> Result<OsReply> {
        let to = match whence {
            Whence::Start => SeekFrom::Start(offset.try_into().map_err(|_| Errno::INVAL)?),
            Whence::Current => SeekFrom::Current(offset),
            Whence::End => SeekFrom::End(offset),
        };
        Ok(OsReply::Number(rustix::fs::seek(
            &self.handles.get_descriptor(handle, Errno::SPIPE).await?.file,
            to,
        )?))
    }

    pub(super) async fn handle_truncate(&mut self, handle: Handle, length: u64) -> Result<OsReply> {
        self.handles.get_descriptor(handle, Errno::INVAL).await?.file.set_len(length)?;
        Ok(OsReply::Done)
    }

    pub(super) async fn handle_stat(&mut self, handle: Handle) -> Result<OsReply> {
        let descriptor = self.handles.get_descriptor(handle, Errno::BADF).await?;
        Ok(files::build_metadata_reply(&rustix::fs::fstat(&descriptor.file)?))
    }

    pub(super) fn handle_is_terminal(&self, handle: Handle) -> Result<OsReply> {
        let resource = self.handles.get(handle)?;
        Ok(OsReply::Flag(
            matches!(resource, Resource::Channel(Channel::Descriptor(d)) if d.file.is_terminal()),
        ))
    }

    pub(super) fn handle_close(&mut self, handle: Handle) -> Result<OsReply> {
        if let Resource::Job(job) = self.handles.remove(handle)? {
            self.background.push(job);
        }
        // The session held a duplicate, and the peer sees EOF only when both descriptors are
        // closed.
        if self.is_process && is_standard(handle) {
            let null = File::options().read(true).write(true).open("/dev/null")?;
            match handle {
                Handle::STDIN => stdio::dup2_stdin(null)?,
                Handle::STDOUT => stdio::dup2_stdout(null)?,
                _ => stdio::dup2_stderr(null)?,
            }
        }
        Ok(OsReply::Done)
    }
}
