//! A home directory and the `wayfare serve` process that runs on it.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::paths::find_binary;
use crate::process::read_line;
use crate::{CommandOutput, wait_for_output, wait_until};

/// A temporary home and its host process, which exits with the test process even if that is killed.
pub struct Host {
    /// The value of `WAYFARE_HOME` for this host and its commands.
    pub home: PathBuf,
    /// The `wayfare` binary that this host and its commands run.
    pub binary: PathBuf,
    process: Option<Child>,
    temp_directory: TempDir,
}

impl Host {
    /// Creates a temporary directory whose home is not initialized.
    pub fn new_uninitialized() -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let binary = find_binary();
        Self { home: temp_directory.path().join("home"), binary, process: None, temp_directory }
    }

    /// Runs `wayfare init` with `name` and `options` in a new home. Does not start the host.
    pub fn init(name: &str, options: &[&str]) -> Self {
        let host = Self::new_uninitialized();
        host.assert_success(&[&["init", "--name", name], options].concat());
        host
    }

    /// Joins the network of `inviter` with a new invitation.
    pub fn join(&self, inviter: &Self) {
        self.assert_success(&["join", &inviter.assert_success(&["invite"])]);
    }

    /// Starts `wayfare serve`, and waits until it is ready.
    pub fn start(&mut self) {
        let log =
            File::options().create(true).append(true).open(self.resolve_path("serve.log")).unwrap();
        let mut serve = self.build_command(&["serve", "--until-input-ends"]);
        let mut process = serve.stdin(Stdio::piped()).stderr(log).spawn().unwrap();
        let ready = read_line(&mut BufReader::new(process.stdout.take().unwrap()));
        assert!(ready.starts_with("ready"), "the host did not start: {}", self.read_log());
        self.process = Some(process);
    }

    /// Kills the host with SIGKILL.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Ends the host with SIGTERM.
    pub fn stop(&mut self) {
        kill_process(self.get_pid(), Signal::TERM).unwrap();
        assert!(self.wait_for_exit().success(), "{}", self.read_log());
    }

    /// Waits until the host process exits.
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        let mut process = self.process.take().unwrap();
        // `wait` would close standard input, which would also stop the host.
        let _input = process.stdin.take();
        process.wait().unwrap()
    }

    /// Kills the host with SIGKILL and starts it again.
    pub fn restart(&mut self) {
        self.crash();
        self.start();
    }

    /// Returns the process id of the running host.
    pub fn get_pid(&self) -> Pid {
        Pid::from_child(self.process.as_ref().unwrap())
    }

    /// Returns the standard error of every run of the host.
    pub fn read_log(&self) -> String {
        fs::read_to_string(self.resolve_path("serve.log")).unwrap_or_default()
    }

    /// Returns the path of `name` in the working directory of this host's commands, next to the
    /// home.
    pub fn resolve_path(&self, name: &str) -> PathBuf {
        self.temp_directory.path().join(name)
    }

    /// Writes the file `name` in the working directory, and returns its absolute path.
    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        fs::write(self.resolve_path(name), contents).unwrap();
        self.resolve_path(name).to_str().unwrap().to_owned()
    }

    /// Replaces `policy.toml` with `text`.
    pub fn set_policy(&self, text: &str) {
        fs::write(self.home.join("policy.toml"), text).unwrap();
    }

    /// Appends `settings` to `host.toml`.
    pub fn append_config(&self, settings: &str) {
        let file = self.home.join("host.toml");
        fs::write(&file, fs::read_to_string(&file).unwrap() + "\n" + settings + "\n").unwrap();
    }

    /// Opens the host's SQLite database.
    pub fn open_store(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.home.join("store.db")).unwrap()
    }

    /// Builds a `wayfare` command for this home, with piped output and no input.
    pub fn build_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command
            .env("WAYFARE_HOME", &self.home)
            .current_dir(self.temp_directory.path())
            .args(arguments);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a command with `input` on its standard input.
    pub fn run_with_input(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> CommandOutput {
        let input = File::open(self.write_file("input", input)).unwrap();
        wait_for_output(self.build_command(arguments).stdin(input).spawn().unwrap())
    }

    /// Returns the `wayfare hosts` entry for member `name`, or null.
    pub fn get_member(&self, name: &str) -> Value {
        self.run_json(&["hosts"])
            .into_iter()
            .find(|member| member["name"] == name)
            .unwrap_or_default()
    }

    /// Returns the link status that `wayfare hosts` reports for member `name`.
    pub fn get_link_status(&self, name: &str) -> String {
        self.get_member(name)["link"].as_str().unwrap_or("unknown").to_owned()
    }

    /// Runs `wayfare` with `arguments`, and waits until it exits.
    pub fn run_cli(&self, arguments: &[&str]) -> CommandOutput {
        wait_for_output(self.build_command(arguments).spawn().unwrap())
    }

    /// Asserts that the command succeeds, and returns its standard output without the final
    /// newline.
    #[track_caller]
    pub fn assert_success(&self, arguments: &[&str]) -> String {
        let result = self.run_cli(arguments);
        assert_eq!(result.status, Some(0), "{arguments:?}: {result:?}\n{}", self.read_log());
        result.stdout.strip_suffix('\n').unwrap_or(&result.stdout).to_owned()
    }

    /// Asserts that the command exits with status 1, and returns its standard error.
    #[track_caller]
    pub fn assert_failure(&self, arguments: &[&str]) -> String {
        let result = self.run_cli(arguments);
        assert_eq!(result.status, Some(1), "{arguments:?}: {result:?}");
        result.stderr
    }

    /// Asserts that the command succeeds with `--json`, and parses each line of its output.
    #[track_caller]
    pub fn run_json(&self, arguments: &[&str]) -> Vec<Value> {
        let output = self.assert_success(&[&["--json"], arguments].concat());
        output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Asserts that the Tcl `script` succeeds as an agent, and returns its output.
    #[track_caller]
    pub fn run_script(&self, script: &str) -> String {
        self.assert_success(&["run", "-e", script])
    }

    /// Launches `script` as a detached agent and returns its id.
    #[track_caller]
    pub fn launch_detached(&self, script: &str) -> String {
        self.assert_success(&["run", "--detach", "-e", script])
    }

    /// Waits until agent `id` is in `state` on `host`. Panics if the agent exits first.
    #[track_caller]
    pub fn wait_for_state(&self, id: &str, state: &str, host: &str) {
        wait_until(&format!("{id} is {state} on {host}"), || {
            let status = &self.run_json(&["status", id])[0];
            assert!(status["exit"].is_null(), "{id} has exited: {status}");
            status["state"] == state && status["host"] == host
        });
    }

    /// Waits until agent `id`, launched on this host, has printed `line`.
    #[track_caller]
    pub fn wait_for_line(&self, id: &str, line: &str) {
        wait_until(&format!("{id} prints {line}"), || {
            self.assert_success(&["logs", id]).lines().any(|printed| printed == line)
        });
    }

    /// Returns once the host has committed all earlier changes to disk.
    pub fn sync_store(&self) {
        self.run_script("");
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.crash();
    }
}
