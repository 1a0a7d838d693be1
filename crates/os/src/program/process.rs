//! One child process.
//!
//! It is reaped only when this value is dropped. Until then its id can't be reused, so a signal to
//! it or to its group never reaches an unrelated process.

use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_io::Timer;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitIdStatus};
use wayfare_engine::os::{Exit, Status};

use crate::background;
use crate::error::Result;

/// The polling interval for a process's exit where `pidfd` is unavailable.
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(5);

pub(super) struct Process {
    pid: Pid,
    grouped: bool,
    pub confined: bool,
    released: AtomicBool,
}

impl Process {
    pub fn new(child: &Child, grouped: bool, confined: bool) -> Self {
        Self { pid: Pid::from_child(child), grouped, confined, released: AtomicBool::new(false) }
    }

    pub fn id(&self) -> u32 {
        self.pid.as_raw_nonzero().get().unsigned_abs()
    }

    pub async fn wait_for_exit(&self) -> Result<Exit> {
        let ended = wait_for_status(self.pid, WaitIdOptions::NOWAIT).await?;
        let status = match ended.terminating_signal() {
            Some(number) => Status::Killed(get_signal_name(number)),
            None => Status::Exited(ended.exit_status().unwrap_or_default()),
        };
        Ok(Exit { process_id: self.id(), status })
    }

    /// Records that the pipeline ended normally, so that a daemon that it started is not killed.
    pub fn release(&self) {
        self.released.store(true, Ordering::Relaxed);
    }

    pub fn kill(&self) {
        if self.released.load(Ordering::Relaxed) {
            return;
        }
        // These fail only if nothing is left to kill, or if it now runs as another user.
        if self.grouped {
            process::kill_process_group(self.pid, Signal::KILL).ok();
        }
        process::kill_process(self.pid, Signal::KILL).ok();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if let Ok(None) = poll_status(self.pid, WaitIdOptions::empty()) {
            background::spawn_task(wait_for_status(self.pid, WaitIdOptions::empty())).detach();
        }
    }
}

fn poll_status(pid: Pid, options: WaitIdOptions) -> rustix::io::Result<Option<WaitIdStatus>> {
    process::waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOHANG | options)
}

async fn wait_for_status(pid: Pid, options: WaitIdOptions) -> Result<WaitIdStatus> {
    #[cfg(target_os = "linux")]
    if let Ok(fd) = process::pidfd_open(pid, process::PidfdFlags::empty()) {
        crate::channel::Descriptor::new(fd)
            .wait_until_ready(wayfare_engine::os::Direction::Read)
            .await?;
    }
    loop {
        if let Some(status) = poll_status(pid, options)? {
            return Ok(status);
        }
        Timer::after(EXIT_POLL_INTERVAL).await;
    }
}

fn get_signal_name(number: i32) -> String {
    nix::sys::signal::Signal::try_from(number)
        .map_or_else(|_| format!("SIG{number}"), |s| s.to_string())
}
