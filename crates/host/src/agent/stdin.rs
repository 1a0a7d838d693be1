//! Standard input that was read at launch, for a job's copies and for detached agents.
//!
//! The input travels inside a copy's image, so it takes every transport and queue that the image
//! takes. On arrival it becomes part of the agent's saved state, and the journal records how much
//! of it has been consumed.

use std::io;

use serde::{Deserialize, Serialize};
use wayfare_control::MAX_STDIN_BYTES;
use wayfare_os::{InputBuffer, Stream};
use wayfare_protocol::Image;

/// Appended to the language of an image that is followed by input and its 4-byte length. A 0.1.0
/// host refuses the unknown language and quotes it, so it never runs the copy without its input.
const LANGUAGE_SUFFIX: &str = " with standard input (needs Wayfare 0.2)";

#[derive(Debug, thiserror::Error)]
pub(crate) enum StdinError {
    #[error("its standard input is truncated or exceeds {MAX_STDIN_BYTES} bytes")]
    InvalidLength,
    #[error("its standard input can't be buffered: {0}")]
    Buffer(#[from] io::Error),
}

/// Returns `image` with `stdin` appended. With empty `stdin` the image is unchanged.
pub(crate) fn attach_stdin(mut image: Image, stdin: &[u8]) -> Image {
    if !stdin.is_empty() {
        image.language.push_str(LANGUAGE_SUFFIX);
        image.bytes.extend_from_slice(stdin);
        image.bytes.extend(u32::try_from(stdin.len()).unwrap_or(u32::MAX).to_le_bytes());
    }
    image
}

/// Reverses [`attach_stdin`].
pub(super) fn detach_stdin(image: &mut Image) -> Result<Option<SavedStdin>, StdinError> {
    let Some(language) = image.language.strip_suffix(LANGUAGE_SUFFIX) else { return Ok(None) };
    let (body, length) = image.bytes.split_last_chunk().ok_or(StdinError::InvalidLength)?;
    let length = u32::from_le_bytes(*length) as usize;
    let start = body.len().checked_sub(length).filter(|_| length <= MAX_STDIN_BYTES);
    let start = start.ok_or(StdinError::InvalidLength)?;
    let stdin = SavedStdin::new(body[start..].to_vec());
    image.language = language.to_owned();
    image.bytes.truncate(start);
    Ok(stdin)
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SavedStdin {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    offset: u64,
}

impl SavedStdin {
    /// Returns `None` if `bytes` is empty.
    pub fn new(bytes: Vec<u8>) -> Option<Self> {
        (!bytes.is_empty()).then_some(Self { bytes, offset: 0 })
    }

    pub(super) fn open(&self) -> Result<OpenStdin, StdinError> {
        let buffer = InputBuffer::new(&self.bytes)?;
        buffer.set_offset(self.offset)?;
        let stream = buffer.open_stream()?;
        Ok((Box::new(BufferedStdin { buffer, recorded_offset: self.offset }), stream))
    }
}

/// The input of a running agent, and the stream for its session.
pub(super) type OpenStdin = (Box<BufferedStdin>, Stream);

pub(super) struct BufferedStdin {
    buffer: InputBuffer,
    /// The offset after the last answered request. A program that is still running may be further.
    recorded_offset: u64,
}

impl BufferedStdin {
    /// Returns the current offset if it has changed since the last call.
    pub fn poll_offset(&mut self) -> Option<u64> {
        let offset = self.buffer.get_offset().expect("a file in memory is seekable");
        (std::mem::replace(&mut self.recorded_offset, offset) != offset).then_some(offset)
    }

    pub fn restore_offset(&mut self, offset: u64) -> io::Result<()> {
        self.recorded_offset = offset;
        self.buffer.set_offset(offset)
    }

    pub fn capture_state(&self) -> SavedStdin {
        let bytes = self.buffer.read_contents().expect("a sealed file in memory is readable");
        SavedStdin { bytes, offset: self.recorded_offset }
    }
}
