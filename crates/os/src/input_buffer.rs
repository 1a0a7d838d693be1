//! Standard input that was read in advance, for an agent that no `wayfare run` is attached to.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, Mode, SealFlags, fchmod, fcntl_add_seals, memfd_create};

use crate::Stream;

/// An immutable file in memory. The agent and its programs share one offset in it, as a shell
/// script and its commands do under `< FILE`.
pub struct InputBuffer {
    file: File,
    length: usize,
}

impl InputBuffer {
    /// Creates a sealed in-memory file that contains `bytes`.
    pub fn new(bytes: &[u8]) -> io::Result<Self> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let mut file = File::from(memfd_create("stdin", flags)?);
        file.write_all(bytes)?;
        file.rewind()?;
        // A visitor must not execute the file, or use it for storage that no limit counts.
        fchmod(&file, Mode::RUSR)?;
        let seals = SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL;
        fcntl_add_seals(&file, seals)?;
        Ok(Self { file, length: bytes.len() })
    }

    /// Returns a stream that shares this buffer's offset.
    pub fn open_stream(&self) -> io::Result<Stream> {
        Ok(Stream::Descriptor(self.file.try_clone()?.into()))
    }

    /// Returns the current read offset.
    pub fn get_offset(&self) -> io::Result<u64> {
        (&self.file).stream_position()
    }

    /// Sets the read offset.
    pub fn set_offset(&self, offset: u64) -> io::Result<()> {
        (&self.file).seek(SeekFrom::Start(offset)).map(drop)
    }

    /// Returns the whole contents, whatever the offset.
    pub fn read_contents(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.length];
        self.file.read_exact_at(&mut bytes, 0).map(|()| bytes)
    }
}
