//! The output of child processes.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Output};
use std::sync::mpsc;

use rustix::process::{Pid, Signal, kill_process};

use crate::assertions::TEST_TIMEOUT;

/// The result of a process that has exited.
#[derive(Debug)]
pub struct CommandOutput {
    /// The exit code, or `None` if a signal terminated the process.
    pub status: Option<i32>,
    /// The standard output, with invalid UTF-8 replaced.
    pub stdout: String,
    /// The standard error, with invalid UTF-8 replaced.
    pub stderr: String,
}

/// Waits for `process` and returns its output. Kills it after `TEST_TIMEOUT`.
pub fn wait_for_output(process: Child) -> CommandOutput {
    let pid = Pid::from_child(&process);
    let (sender, finished) = mpsc::channel();
    std::thread::spawn(move || sender.send(process.wait_with_output().unwrap()));
    let Output { status, stdout, stderr } =
        finished.recv_timeout(TEST_TIMEOUT).unwrap_or_else(|_| {
            kill_process(pid, Signal::KILL).ok();
            finished.recv().unwrap()
        });
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    CommandOutput { status: status.code(), stdout: text(&stdout), stderr: text(&stderr) }
}

/// A running command whose output is read incrementally.
pub struct RunningCommand {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl RunningCommand {
    /// Spawns `command`, whose standard output must be piped.
    pub fn start(mut command: Command) -> Self {
        let mut process = command.spawn().unwrap();
        Self { output: BufReader::new(process.stdout.take().unwrap()), process }
    }

    /// Returns the next line of standard output, or an empty string at end of file.
    pub fn read_line(&mut self) -> String {
        read_line(&mut self.output)
    }

    /// Sends `signal` to the process.
    pub fn send_signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Waits for the command to exit, and returns its unread output.
    pub fn finish(self) -> CommandOutput {
        let result = wait_for_output(self.process);
        CommandOutput { stdout: std::io::read_to_string(self.output).unwrap(), ..result }
    }
}

/// Returns the next line of `output`, or an empty string at end of file.
pub(crate) fn read_line(output: &mut impl BufRead) -> String {
    output.lines().next().transpose().unwrap().unwrap_or_default()
}
