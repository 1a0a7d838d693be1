//! Length-prefixed frames on a byte stream: a four-byte length, then the payload.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// How much of a frame is read between two reports of progress.
const PROGRESS_STEP_BYTES: usize = 64 << 10;

/// Reads one frame of at most `limit` bytes. The buffer grows with the bytes received, not with the
/// declared length.
pub async fn read_frame(
    stream: &mut (impl AsyncRead + Unpin),
    limit: usize,
    mut on_progress: impl FnMut(),
) -> io::Result<Vec<u8>> {
    let length = stream.read_u32().await? as usize;
    if length > limit {
        return Err(build_length_error(length, limit));
    }
    let mut frame = Vec::new();
    while frame.len() < length {
        let start = frame.len();
        if start > 0 {
            on_progress();
        }
        frame.resize(length.min(start + PROGRESS_STEP_BYTES), 0);
        stream.read_exact(&mut frame[start..]).await?;
    }
    Ok(frame)
}

/// Writes one frame, without flushing.
pub async fn write_frame(stream: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> io::Result<()> {
    let length = u32::try_from(frame.len())
        .map_err(|_| build_length_error(frame.len(), u32::MAX as usize))?;
    stream.write_u32(length).await?;
    stream.write_all(frame).await
}

fn build_length_error(length: usize, limit: usize) -> io::Error {
    io::Error::other(format!("a message of {length} bytes is over the limit of {limit}"))
}
