//! Clocks that a test moves, for hosts that run with `scripts/clock_shim.c` preloaded.

use std::fs::File;
use std::os::unix::fs::{FileExt, symlink};
use std::process::Command;
use std::time::SystemTime;

use tempfile::TempDir;

use crate::Host;
use crate::paths::{find_binary, get_script_path};

/// The simulated clocks of one machine. They keep running between shifts.
pub struct ShiftedClock {
    directory: TempDir,
    offsets_file: File,
    realtime_offset: i64,
    boottime_offset: i64,
}

impl ShiftedClock {
    /// Compiles the shim, and creates clocks whose offsets are zero.
    pub fn create() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = |name| directory.path().join(name);
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", &get_script_path("clock_shim.c"), "-o"]);
        assert!(compiler.arg(path("clock_shim.so")).status().unwrap().success());
        symlink(find_binary(), path("wayfare")).unwrap();
        symlink(get_script_path("shifted-clock"), path("launcher")).unwrap();
        let offsets_file = File::create(path("offsets")).unwrap();
        let clock = Self { directory, offsets_file, realtime_offset: 0, boottime_offset: 0 };
        clock.write_offsets();
        clock
    }

    /// Makes the processes that `host` starts from now on use these clocks.
    pub fn attach(&self, host: &mut Host) {
        host.binary = self.directory.path().join("launcher");
    }

    /// Simulates a suspend of `seconds`: real time and boot time advance, and monotonic time does
    /// not.
    pub fn suspend(&mut self, seconds: i64) {
        self.boottime_offset += seconds;
        self.step_time_of_day(seconds);
    }

    /// Adds `seconds` to real time only.
    pub fn step_time_of_day(&mut self, seconds: i64) {
        self.realtime_offset += seconds;
        self.write_offsets();
    }

    /// Sets real time to `unix_seconds`.
    pub fn set_time_of_day(&mut self, unix_seconds: i64) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().cast_signed();
        self.realtime_offset = unix_seconds - now;
        self.write_offsets();
    }

    fn write_offsets(&self) {
        let offsets = [self.realtime_offset, self.boottime_offset].map(i64::to_ne_bytes);
        self.offsets_file.write_all_at(offsets.as_flattened(), 0).unwrap();
    }
}
