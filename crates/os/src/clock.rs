//! Timers that count the time for which the machine is suspended.
//!
//! `Instant` and the executors' timers use `CLOCK_MONOTONIC`, which stands still during suspend.
//! `CLOCK_BOOTTIME` goes on counting, and unlike the time of day it is never set. So a deadline is
//! kept in boot time, and awaited with an executor's timer that is armed again after each resume.
//! One thread detects resumes for the whole process, so a long wait costs no periodic wakeup.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_channel::{Receiver, Sender};
use futures_lite::future;
use rustix::time::ClockId;

#[cfg(target_os = "linux")]
const BOOT_CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const BOOT_CLOCK: ClockId = ClockId::Monotonic;

/// The longest that a timer fires late after a resume.
const RESUME_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A smaller gain of boot time on monotonic time may come from reading the two clocks in turn.
const MIN_SUSPEND: Duration = Duration::from_millis(50);

/// Nothing is sent on this channel: it is closed and replaced at each resume. It is `None` until
/// the thread that does so has started.
static RESUME_CHANNEL: Mutex<Option<(Sender<()>, Receiver<()>)>> = Mutex::new(None);

/// Reads `clock` through libc, as `std::time` does, so that a preloaded library such as libfaketime
/// shifts all of the process's clocks alike. rustix would call the vDSO directly.
#[allow(unsafe_code)]
pub(crate) fn read_clock(clock: ClockId) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writes during the call, which keeps no pointer to it.
    let status = unsafe { libc::clock_gettime(clock as libc::clockid_t, &raw mut time) };
    assert_eq!(status, 0, "clock_gettime({clock:?}) failed");
    Duration::new(time.tv_sec.try_into().unwrap_or(0), time.tv_nsec.try_into().unwrap_or(0))
}

/// A point in time on `CLOCK_BOOTTIME`.
#[derive(Clone, Copy, Debug)]
pub struct Deadline(Duration);

impl Deadline {
    /// Creates a deadline that is `timeout` from now.
    pub fn after(timeout: Duration) -> Self {
        Self(read_clock(BOOT_CLOCK).saturating_add(timeout))
    }

    /// The time until the deadline, or zero if it has passed.
    pub fn remaining(self) -> Duration {
        self.0.saturating_sub(read_clock(BOOT_CLOCK))
    }

    /// Waits until the deadline has passed. `start_timer` is the executor's sleep function.
    pub async fn wait<T: Future>(self, start_timer: impl Fn(Duration) -> T) {
        // Most waits end or are cancelled within this first interval, and never subscribe.
        start_timer(self.remaining().min(RESUME_POLL_INTERVAL)).await;
        while !self.remaining().is_zero() {
            let resumes = subscribe_to_resume();
            // It is read after subscribing, so a suspend is either counted here or reported.
            let remaining = self.remaining();
            match resumes {
                Some(resumes) => {
                    let timer = async { drop(start_timer(remaining).await) };
                    future::or(timer, async { resumes.recv().await.unwrap_or(()) }).await;
                }
                None => drop(start_timer(remaining.min(RESUME_POLL_INTERVAL)).await),
            }
        }
    }
}

/// Returns a channel that closes at the next resume, or `None` if no thread can be spawned.
fn subscribe_to_resume() -> Option<Receiver<()>> {
    let mut channel = RESUME_CHANNEL.lock().unwrap_or_else(PoisonError::into_inner);
    if channel.is_none() {
        let baseline = read_both_clocks();
        let thread = std::thread::Builder::new().name("resume-detector".into());
        thread.spawn(move || detect_resumes(baseline)).ok()?;
        *channel = Some(async_channel::bounded(1));
    }
    channel.as_ref().map(|(_, receiver)| receiver.clone())
}

/// Boot time is read first, so a delay between the readings can't hide a later suspend.
fn read_both_clocks() -> (Duration, Instant) {
    (read_clock(BOOT_CLOCK), Instant::now())
}

fn detect_resumes(mut baseline: (Duration, Instant)) {
    loop {
        std::thread::sleep(RESUME_POLL_INTERVAL);
        let now = read_both_clocks();
        if now.0.saturating_sub(baseline.0) >= now.1 - baseline.1 + MIN_SUSPEND {
            baseline = now;
            let mut channel = RESUME_CHANNEL.lock().unwrap_or_else(PoisonError::into_inner);
            *channel = Some(async_channel::bounded(1));
        }
    }
}
