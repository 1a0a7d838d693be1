//! Reading and writing descriptors without blocking a thread.
//!
//! A descriptor may be shared with a shell or a child, which would see `O_NONBLOCK` too. So the flag
//! is left off, and a pipe or terminal is used only once `poll` has said that it is ready.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};

use async_io::Async;
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags};
use wayfare_engine::os::Direction;

use crate::error::Result;

/// The maximum number of bytes that one read returns.
const MAX_READ: usize = 1 << 20;

/// The standard streams of an agent and of the programs that it runs.
#[derive(Default)]
pub struct Streams {
    /// Standard input.
    pub input: Stream,
    /// Standard output.
    pub output: Stream,
    /// Standard error.
    pub errors: Stream,
}

type Sink = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// The source or destination of a standard stream.
#[derive(Default)]
pub enum Stream {
    /// Has nothing to read, and drops what is written.
    #[default]
    Null,
    /// A file descriptor.
    Descriptor(OwnedFd),
    /// Is called with what is written, from any thread. It must not block.
    Sink(Sink),
}

/// Anything that bytes are read from or written to.
#[derive(Clone)]
pub(crate) enum Channel {
    Null,
    Descriptor(Arc<Descriptor>),
    Sink(Sink),
}

impl From<Stream> for Channel {
    fn from(stream: Stream) -> Self {
        match stream {
            Stream::Null => Self::Null,
            Stream::Descriptor(fd) => Self::new(fd),
            Stream::Sink(sink) => Self::Sink(sink),
        }
    }
}

impl Channel {
    pub fn new(fd: impl Into<OwnedFd>) -> Self {
        Self::Descriptor(Arc::new(Descriptor::new(fd)))
    }

    pub fn as_descriptor(&self) -> Option<&Descriptor> {
        match self {
            Self::Descriptor(descriptor) => Some(descriptor),
            Self::Null | Self::Sink(_) => None,
        }
    }

    pub fn is_ready(&self, direction: Direction) -> bool {
        self.as_descriptor().is_none_or(|descriptor| descriptor.is_ready(direction))
    }

    pub async fn wait_until_ready(&self, direction: Direction) -> Result<()> {
        match self.as_descriptor() {
            Some(descriptor) => descriptor.wait_until_ready(direction).await,
            None => Ok(()),
        }
    }

    /// Reads up to `limit` bytes without blocking. Returns `None` if no data is available, and no
    /// bytes at EOF.
    pub fn try_read(&self, limit: usize) -> Result<Option<Vec<u8>>> {
        self.as_descriptor().map_or(Ok(Some(Vec::new())), |descriptor| descriptor.try_read(limit))
    }

    pub async fn read(&self, limit: usize) -> Result<Vec<u8>> {
        loop {
            if let Some(bytes) = self.try_read(limit)? {
                return Ok(bytes);
            }
            self.wait_until_ready(Direction::Read).await?;
        }
    }

    /// Writes `bytes` without blocking. Returns the number written.
    pub fn try_write(&self, bytes: &[u8]) -> Result<usize> {
        match self {
            Self::Null => {}
            Self::Sink(sink) => sink(bytes),
            Self::Descriptor(descriptor) => return descriptor.try_write(bytes),
        }
        Ok(bytes.len())
    }

    pub async fn write(&self, mut bytes: &[u8]) -> Result<()> {
        loop {
            bytes = &bytes[self.try_write(bytes)?..];
            if bytes.is_empty() {
                return Ok(());
            }
            self.wait_until_ready(Direction::Write).await?;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A regular file, which is always ready.
    File,
    Socket,
    /// A pipe, a terminal or another device.
    Stream,
}

pub(crate) struct Descriptor {
    pub file: Arc<File>,
    pub kind: Kind,
    /// Made at the first wait, so that a script that never waits never starts the reactor.
    watcher: OnceLock<Async<Arc<File>>>,
}

impl Descriptor {
    pub fn new(fd: impl Into<OwnedFd>) -> Self {
        let file = File::from(fd.into());
        let kind = match rustix::fs::fstat(&file).map(|s| FileType::from_raw_mode(s.st_mode)) {
            Ok(FileType::RegularFile) => Kind::File,
            Ok(FileType::Socket) => Kind::Socket,
            _ => Kind::Stream,
        };
        Self { file: Arc::new(file), kind, watcher: OnceLock::new() }
    }

    pub fn is_ready(&self, direction: Direction) -> bool {
        let interest = match direction {
            Direction::Read => PollFlags::IN,
            Direction::Write => PollFlags::OUT,
        };
        let mut fds = [PollFd::new(&self.file, interest)];
        self.kind == Kind::File
            || retry_on_intr(|| poll(&mut fds, Some(&Timespec::default()))) != Ok(0)
    }

    pub async fn wait_until_ready(&self, direction: Direction) -> Result<()> {
        while !self.is_ready(direction) {
            let watcher = match self.watcher.get() {
                Some(watcher) => watcher,
                None => {
                    let watcher = Async::new_nonblocking(self.file.clone())?;
                    self.watcher.get_or_init(|| watcher)
                }
            };
            match direction {
                Direction::Read => watcher.readable().await?,
                Direction::Write => watcher.writable().await?,
            }
        }
        Ok(())
    }

    fn try_read(&self, limit: usize) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::with_capacity(limit.clamp(1, MAX_READ));
        let result = retry_on_intr(|| match self.kind {
            Kind::Socket => {
                rustix::net::recv(&self.file, spare_capacity(&mut bytes), RecvFlags::DONTWAIT)
                    .map(drop)
            }
            _ if !self.is_ready(Direction::Read) => Err(Errno::AGAIN),
            _ => rustix::io::read(&self.file, spare_capacity(&mut bytes)).map(drop),
        });
        bytes.shrink_to_fit();
        Ok(self.filter_would_block(result)?.map(|()| bytes))
    }

    fn try_write(&self, bytes: &[u8]) -> Result<usize> {
        let mut written = 0;
        while written < bytes.len() {
            let rest = &bytes[written..];
            let result = retry_on_intr(|| match self.kind {
                Kind::File => rustix::io::write(&self.file, rest),
                Kind::Socket => rustix::net::send(&self.file, rest, SendFlags::DONTWAIT),
                Kind::Stream if !self.is_ready(Direction::Write) => Err(Errno::AGAIN),
                // A writable pipe guarantees space for only `PIPE_BUF` bytes.
                Kind::Stream => {
                    rustix::io::write(&self.file, &rest[..rest.len().min(libc::PIPE_BUF)])
                }
            });
            match self.filter_would_block(result)? {
                Some(0) => return Err(Errno::IO.into()),
                Some(count) => written += count,
                None => break,
            }
        }
        Ok(written)
    }

    /// Maps `EAGAIN` to `None`. A regular file can't be polled, so for one, as in `/proc`, it
    /// remains an error.
    fn filter_would_block<T>(&self, result: rustix::io::Result<T>) -> Result<Option<T>> {
        match result {
            Err(Errno::AGAIN) if self.kind != Kind::File => Ok(None),
            result => Ok(Some(result?)),
        }
    }
}
