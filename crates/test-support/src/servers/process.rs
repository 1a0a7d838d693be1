//! A server process that a test can stop and restart.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::paths::get_script_path;
use crate::wait_until;

/// A server process. Its log is printed if the test panics.
pub struct Server {
    command: Command,
    process: Option<Child>,
    log: PathBuf,
    /// The TCP port on 127.0.0.1.
    pub port: u16,
}

impl Server {
    /// Runs `arguments` in `directory`. The server is stopped with `signal`.
    pub(super) fn spawn(directory: &Path, port: u16, signal: &str, arguments: &[&str]) -> Self {
        let mut command = Command::new(get_script_path("run-until-eof"));
        command.arg(signal).args(arguments).current_dir(directory).stdin(Stdio::piped());
        let mut server =
            Self { command, process: None, log: directory.join(format!("{port}.log")), port };
        server.start();
        server
    }

    /// Starts the server, and waits until it accepts connections.
    pub fn start(&mut self) {
        let log = File::options().create(true).append(true).open(&self.log).unwrap();
        self.process =
            Some(self.command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        let description = format!("{:?} listens; scripts/test installs it", self.command);
        wait_until(&description, || TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    /// Returns the process id of the latest run of the server, from its log.
    pub fn read_pid(&self) -> u32 {
        let log = fs::read_to_string(&self.log).unwrap();
        log.lines()
            .filter_map(|line| line.strip_prefix("pid "))
            .next_back()
            .unwrap()
            .parse()
            .unwrap()
    }

    /// Closes the standard input of `run-until-eof`, which signals the server, and waits for both.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.wait().ok();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
        if std::thread::panicking() {
            eprintln!("{:?}:\n{}", self.command, fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}
