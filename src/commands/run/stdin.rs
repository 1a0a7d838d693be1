//! Reads standard input in advance, for a job or a detached agent.

use std::io::{self, IsTerminal, Read};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use wayfare_control::MAX_STDIN_BYTES;

use crate::output;

/// How long the input may take to end before the user is told what `run` is waiting for.
const NOTICE_DELAY: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum StdinError {
    #[error(
        "standard input exceeds the limit of {} MiB for a job or a detached agent, so nothing was run: send the data with --file, or pass -n to ignore it",
        MAX_STDIN_BYTES >> 20
    )]
    TooLarge,
    #[error("can't read standard input: {0}. Pass -n to ignore it")]
    Read(#[from] io::Error),
}

/// Returns whether standard input has data or has ended within [`NOTICE_DELAY`]. `--detach` must
/// return at once under ssh or a CI runner, which leave a silent pipe open.
pub fn wait_for_input() -> Result<bool, StdinError> {
    let input = io::stdin();
    if input.is_terminal() {
        return Ok(false);
    }
    let timeout = Timespec { tv_sec: NOTICE_DELAY.as_secs().cast_signed(), tv_nsec: 0 };
    let ready_count =
        poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&timeout)).map_err(io::Error::from)?;
    if ready_count == 0 {
        output::write_diagnostic(
            "the pipe is silent, so the agent gets no standard input; pass -n to skip the wait",
        );
    }
    Ok(ready_count > 0)
}

/// Reads a pipe or a file to its end. A terminal counts as empty.
///
/// There is no timeout: a slow producer cannot be told from an idle pipe, and starting without its
/// data would report a wrong result as a success.
pub fn read_stdin() -> Result<Vec<u8>, StdinError> {
    let mut bytes = Vec::new();
    if io::stdin().is_terminal() {
        return Ok(bytes);
    }
    let (reading, finished) = mpsc::channel::<()>();
    std::thread::Builder::new().spawn(move || {
        if finished.recv_timeout(NOTICE_DELAY) == Err(RecvTimeoutError::Timeout) {
            output::write_diagnostic(
                "waiting for the end of standard input; pass -n to run without it",
            );
        }
    })?;
    io::stdin().take(MAX_STDIN_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    drop(reading);
    if bytes.len() > MAX_STDIN_BYTES { Err(StdinError::TooLarge) } else { Ok(bytes) }
}
