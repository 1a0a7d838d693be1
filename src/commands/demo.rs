//! `wayfare demo`: a network of three hosts in a temporary directory, set up with the ordinary
//! subcommands.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::commands::run::RunArgs;
use crate::commands::shared_args::build_os_text_parser;
use crate::commands::{console, run};
use crate::error::{Error, Result};
use crate::{Context, output};

const TOUR_SCRIPT: &str = include_str!("../../examples/who.tcl");
const HOSTS: [&str; 3] = ["alpha", "beta", "gamma"];
/// A member that is never started, so that the tour script finds it unreachable.
const OFFLINE_HOST: &str = "delta";
const WHO_PATH: &str = "/usr/bin/who";

#[derive(clap::Args)]
pub struct DemoArgs {
    /// A script to run from alpha, in place of the tour
    #[arg(value_parser = build_os_text_parser())]
    pub file: Option<String>,
    /// Leave the hosts running, and print how to reach them
    #[arg(long)]
    pub keep: bool,
}

pub async fn run_demo(context: &Context, demo: DemoArgs) -> Result<ExitCode> {
    let build_launch =
        |arguments| run::build_launch(RunArgs { words: arguments, ..RunArgs::default() });
    let own_script = demo.file.map(|file| build_launch(vec![file])).transpose()?;
    // Handling Ctrl-C from the start ensures that the directory is always removed.
    let interrupted = crate::connection::listen_for_interrupt()?;
    let mut temp_directory = tempfile::Builder::new().prefix("wayfare-demo-").tempdir()?;
    let mut network =
        Network { directory: temp_directory.path().to_owned(), keep: demo.keep, hosts: Vec::new() };
    network.start_hosts()?;
    let launch = match own_script {
        Some(launch) => launch,
        None => build_launch(network.prepare_tour()?)?,
    };
    let alpha = Context { home: Some(network.directory.join(HOSTS[0])), json: context.json };
    let status = run::run_attached(&alpha, launch, interrupted).await;
    if demo.keep {
        temp_directory.disable_cleanup(true);
        network.leave_running();
        let link = console::create_login_link(&alpha.locate_home()?).await?;
        output::write_diagnostic(format_args!("alpha's console: {link}"));
    }
    status
}

struct Network {
    directory: PathBuf,
    keep: bool,
    hosts: Vec<Child>,
}

impl Network {
    fn start_hosts(&mut self) -> Result<()> {
        for host in HOSTS {
            self.enrol_host(host)?;
            let mut grant = vec!["allow", HOSTS[0], "exec", WHO_PATH];
            grant.extend(HOSTS.iter().flat_map(|host| ["--via", host]));
            self.run_cli(host, &grant)?;
            self.start_host(host)?;
        }
        Ok(())
    }

    /// Enrols the offline host, writes the tour script and returns the arguments that run it.
    fn prepare_tour(&self) -> Result<Vec<String>> {
        self.enrol_host(OFFLINE_HOST)?;
        let tour = self.directory.join("who.tcl");
        fs::write(&tour, TOUR_SCRIPT)?;
        output::write_diagnostic(format_args!(
            "{OFFLINE_HOST} is a member too, but it is switched off"
        ));
        let host_names = HOSTS.into_iter().chain([OFFLINE_HOST]).map(str::to_owned);
        Ok(std::iter::once(wayfare_engine::os_text::decode_os_str(tour))
            .chain(host_names)
            .collect())
    }

    fn enrol_host(&self, host: &str) -> Result<()> {
        self.run_cli(host, &["init", "--name", host])?;
        if host != HOSTS[0] {
            let token = self.run_cli(HOSTS[0], &["invite"])?;
            self.run_cli(host, &["join", &token])?;
        }
        Ok(())
    }

    fn start_host(&mut self, host: &str) -> Result<()> {
        let log = self.directory.join(format!("{host}.log"));
        let mut command = build_command(&self.directory.join(host), &["serve"])?;
        // A separate process group shields the hosts from Ctrl-C. A closed stdin pipe stops them
        // even if the demo is killed.
        command.process_group(0).stdout(Stdio::piped()).stderr(File::create(&log)?);
        if !self.keep {
            command.arg("--until-input-ends").stdin(Stdio::piped());
        }
        let mut process = command.spawn()?;
        let ready = process.stdout.take().and_then(|output| BufReader::new(output).lines().next());
        let id = process.id();
        self.hosts.push(process);
        let Some(ready) = ready else {
            return Err(Error::Demo {
                step: "serve".to_owned(),
                stderr_text: fs::read_to_string(log)?,
            });
        };
        output::write_diagnostic(format_args!("{} (process {id})", ready?));
        Ok(())
    }

    /// Runs `wayfare` with `arguments` on the home of `host`, and returns its standard output.
    fn run_cli(&self, host: &str, arguments: &[&str]) -> Result<String> {
        let output = build_command(&self.directory.join(host), arguments)?.output()?;
        if !output.status.success() {
            let stderr_text = String::from_utf8_lossy(&output.stderr).trim().to_owned();
            return Err(Error::Demo { step: arguments[0].to_owned(), stderr_text });
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    fn leave_running(&mut self) {
        let ids: Vec<_> = self.hosts.drain(..).map(|host| host.id().to_string()).collect();
        let (directory, ids) = (self.directory.display(), ids.join(" "));
        output::write_diagnostic(format_args!(
            "the hosts are still running, with their homes in {directory}\n\
             to use alpha:   export WAYFARE_HOME={directory}/alpha\n\
             for instance:   wayfare run -e 'agent_jump beta; puts [exec who]'\n\
             to clean up:    kill {ids}; rm -r {directory}"
        ));
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for host in &mut self.hosts {
            kill_process(Pid::from_child(host), Signal::TERM).ok();
        }
        for host in &mut self.hosts {
            host.wait().ok();
        }
    }
}

fn build_command(home: &Path, arguments: &[&str]) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--home").arg(home).args(arguments).stdin(Stdio::null());
    Ok(command)
}
