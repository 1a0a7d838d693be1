//! `wayfare run`: launches a script on a host and prints the agent's output until it ends.

pub mod attachments;
mod repl;
mod script_arguments;
mod stdin;

use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use humantime::parse_duration;
use rustix::event::{PollFd, PollFlags, poll};
use serde_json::json;
use wayfare_control::{Client, ControlError, Launch, request};
use wayfare_engine::Program;
use wayfare_engine::os_text::encode_os_string;
use wayfare_host::{AgentId, ProcessEnvironment, Service, policy};

pub use self::script_arguments::MisplacedOption;
pub use self::stdin::StdinError;
use crate::commands::job::RolloutArgs;
use crate::commands::shared_args::build_os_text_parser;
use crate::commands::{agents, job};
use crate::connection::{HostEndpoint, listen_for_interrupt};
use crate::error::{Error, Result, UsageError};
use crate::{Context, create_engines, output};

/// The maximum size of a script.
const MAX_SCRIPT_BYTES: u64 = 64 << 20;

#[derive(clap::Args, Default)]
pub struct RunArgs {
    /// Run this script. Put `--` before its arguments if the first starts with `-`
    #[arg(short = 'e', value_name = "SCRIPT", allow_hyphen_values = true)]
    #[arg(value_parser = build_os_text_parser())]
    pub script: Option<String>,
    /// Print the agent's id and return at once
    #[arg(short, long)]
    pub detach: bool,
    /// Do not read standard input, which a job or a detached agent otherwise takes along
    #[arg(short, long)]
    pub no_stdin: bool,
    /// Run a copy on each of these hosts, in parallel, as one job
    #[arg(long, value_name = "HOST,...|tag:TAG|all", value_delimiter = ',')]
    pub on: Vec<String>,
    #[command(flatten)]
    pub rollout: RolloutArgs,
    /// A Tcl script that must succeed on each host of a batch before the next batch starts
    #[arg(long, value_name = "SCRIPT", requires = "on", value_parser = build_os_text_parser())]
    pub check: Option<String>,
    /// Attach a file. `agent_info files` returns its path on each host
    #[arg(long = "file", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// How many jumps it may make [default: 10000]
    #[arg(long, value_name = "N")]
    pub hops: Option<u32>,
    /// How many descendants it may have [default: 1000]
    #[arg(long, value_name = "N")]
    pub children: Option<u32>,
    /// How long it may live, such as 30s or 12h [default: 90d]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub expires: Option<Duration>,
    /// Grant it something for when it is back on this host, such as write:/tmp/report
    #[arg(long = "allow", value_name = "KIND:WHAT", value_parser = build_os_text_parser())]
    pub grants: Vec<String>,
    /// The script's file and then its arguments. With `-` or no file, it is read from standard input.
    /// Put `--` after FILE to pass on arguments that are also options of `run`
    #[arg(value_name = "FILE [ARG]", trailing_var_arg = true, allow_negative_numbers = true)]
    #[arg(value_parser = build_os_text_parser())]
    pub words: Vec<String>,
}

pub async fn run_agent(context: &Context, mut run: RunArgs) -> Result<ExitCode> {
    script_arguments::check_script_arguments(&mut run).map_err(UsageError::MisplacedOption)?;
    if !run.on.is_empty() {
        return job::run_job(context, run).await;
    }
    if run.rollout != RolloutArgs::default() {
        return Err(UsageError::RolloutWithoutJob.into());
    }
    if run.detach {
        return launch_detached(context, build_launch(run)?).await;
    }
    if should_start_repl(&run) {
        return repl::run_repl(context, run).await;
    }
    // Reading the script may wait for standard input, so Ctrl-C is caught only afterwards.
    let ignores_stdin = run.no_stdin;
    let launch = build_launch(run)?;
    if ignores_stdin {
        rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?).map_err(io::Error::from)?;
    }
    run_attached(context, launch, listen_for_interrupt()?).await
}

fn should_start_repl(run: &RunArgs) -> bool {
    run.script.is_none() && run.words.is_empty() && io::stdin().is_terminal()
}

/// Launches an agent and prints its output. If `interrupted` completes first, the agent is killed.
pub async fn run_attached(
    context: &Context,
    launch: Launch,
    interrupted: impl Future<Output = u8>,
) -> Result<ExitCode> {
    // With --json, all output must pass through the log to be wrapped in JSON.
    let (endpoint, mut client) =
        connect_with_streams(context, if context.json { 1 } else { 3 }).await?;
    let status = launch_and_follow(context, &endpoint, &mut client, launch, interrupted).await;
    endpoint.close().await;
    status
}

pub fn build_launch(run: RunArgs) -> Result<Launch> {
    let environment = ProcessEnvironment::from_current_process();
    let grants = run
        .grants
        .iter()
        .map(|grant| policy::resolve_launch_grant(grant, &environment.working_directory));
    let grants = grants.collect::<std::result::Result<_, _>>().map_err(UsageError::Grant)?;
    let program = load_program(run.script, run.words)?;
    let files = attachments::read_attachments(&run.files)?;
    let buffers_stdin =
        !run.no_stdin && (!run.on.is_empty() || run.detach && stdin::wait_for_input()?);
    let stdin = if buffers_stdin { stdin::read_stdin()? } else { Vec::new() };
    Ok(Launch {
        hops: run.hops,
        children: run.children,
        lifetime: run.expires,
        grants,
        files,
        stdin,
        ..Launch::new(detect_language(&program), program, environment)
    })
}

/// Returns the language of `program`. A `.wasm` file counts as WebAssembly even without the magic
/// number, so that it is never run as Tcl.
fn detect_language(program: &Program) -> &'static str {
    let has_wasm_extension = |file: &String| file.to_ascii_lowercase().ends_with(".wasm");
    match program.code.starts_with(wayfare_wasm::MAGIC)
        || program.file.iter().any(has_wasm_extension)
    {
        true => wayfare_wasm::LANGUAGE,
        false => "tcl",
    }
}

fn load_program(script: Option<String>, mut args: Vec<String>) -> Result<Program> {
    if let Some(script) = script {
        return Ok(Program { file: None, code: script.into_bytes(), args });
    }
    if args.is_empty() && io::stdin().is_terminal() {
        return Err(UsageError::MissingScript.into());
    }
    let file = (!args.is_empty()).then(|| args.remove(0)).filter(|file| file != "-");
    let code = match &file {
        Some(path) => std::fs::File::open(encode_os_string(path)).and_then(read_script),
        None => read_script(io::stdin()),
    };
    let path = file.as_deref().unwrap_or("standard input").to_owned();
    Ok(Program { file, code: code.map_err(|cause| Error::Read { path, cause })?, args })
}

fn read_script(source: impl Read) -> io::Result<Vec<u8>> {
    let mut code = Vec::new();
    if source.take(MAX_SCRIPT_BYTES + 1).read_to_end(&mut code)? as u64 > MAX_SCRIPT_BYTES {
        return Err(io::Error::other(format!(
            "a script may have {} MiB at most",
            MAX_SCRIPT_BYTES >> 20
        )));
    }
    Ok(code)
}

async fn launch_detached(context: &Context, launch: Launch) -> Result<ExitCode> {
    let home = context.locate_home()?;
    let client = Client::connect(&home, &[]).await?;
    let mut client = client.ok_or_else(|| Error::NotServing(home.directory().into()))?;
    attachments::import_attachments(&HostEndpoint::Served(home), &launch).await?;
    let id: String = client.send_request(request::LaunchAgent { launch: Box::new(launch) }).await?;
    output::write_json_or_text(context.json, &json!({"id": id}), &id)?;
    Ok(ExitCode::SUCCESS)
}

/// Connects to the home's host, or to an ephemeral host, and passes it the first `count` standard
/// streams.
pub async fn connect_with_streams(
    context: &Context,
    count: usize,
) -> Result<(HostEndpoint, Client)> {
    let (input, output, errors) = (io::stdin(), io::stdout(), io::stderr());
    let streams = [input.as_fd(), output.as_fd(), errors.as_fd()];
    let home = context.locate_home().ok().filter(|home| home.exists());
    if let Some(home) = &home {
        let (pipe_reader, relay) = io::pipe()?;
        let mut streams = streams;
        if input.is_terminal() {
            streams[0] = pipe_reader.as_fd();
        }
        if let Some(client) = Client::connect(home, &streams[..count]).await? {
            if input.is_terminal() && count > 0 {
                std::thread::spawn(move || forward_terminal_input(relay));
            }
            return Ok((HostEndpoint::Served(home.clone()), client));
        }
    }
    let service =
        Service::start_ephemeral(home.as_ref(), create_engines(), crate::services::BUILT_IN)?;
    let client = service.connect(&streams[..count]).await?;
    Ok((HostEndpoint::InProcess(service), client))
}

/// Copies terminal input to `relay`. Job control would suspend a host that read the terminal
/// itself, and also this process if it read while in the background.
fn forward_terminal_input(mut relay: impl Write) -> io::Result<()> {
    let (terminal, mut buffer) = (io::stdin(), [0; 4096]);
    loop {
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&terminal, PollFlags::IN)], None))?;
        if rustix::termios::tcgetpgrp(&terminal)
            .is_ok_and(|group| group != rustix::process::getpgrp())
        {
            std::thread::sleep(Duration::from_millis(200));
            continue;
        }
        match rustix::io::read(&terminal, &mut buffer)? {
            0 => return Ok(()),
            length => relay.write_all(&buffer[..length])?,
        }
    }
}

async fn launch_and_follow(
    context: &Context,
    endpoint: &HostEndpoint,
    client: &mut Client,
    launch: Launch,
    interrupted: impl Future<Output = u8>,
) -> Result<ExitCode> {
    attachments::import_attachments(endpoint, &launch).await?;
    let id: AgentId = client
        .send_request(request::LaunchAgent { launch: Box::new(launch) })
        .await?
        .parse()
        .map_err(|_| ControlError::InvalidResponse)?;
    let ended = tokio::select! {
        ended = agents::print_log(context, endpoint, client, &id, true) => ended,
        status = interrupted => {
            output::write_diagnostic(format_args!("interrupted: {}", kill_agent(endpoint, &id).await?));
            return Ok(status.into());
        }
    };
    match ended {
        Ok(agent) => {
            let status =
                output::report_exit(context.json, &agent.ok_or(ControlError::InvalidResponse)?)?;
            report_live_descendants(endpoint, client, &id).await?;
            Ok(status)
        }
        // As with a closed pipe, the agent is killed if its output cannot be written.
        Err(error @ Error::System(_)) => kill_agent(endpoint, &id).await.and(Err(error)),
        Err(error) => Err(error),
    }
}

/// Prints a diagnostic if agent `id` has live descendants, whose output `run` will not print.
async fn report_live_descendants(
    endpoint: &HostEndpoint,
    client: &mut Client,
    id: &AgentId,
) -> Result<()> {
    let query = request::ListLiveDescendants { id: id.clone(), timeout: Duration::ZERO };
    let count = endpoint.request_with_retry(client, id, query).await?.len();
    match endpoint {
        _ if count == 0 => {}
        HostEndpoint::Served(_) => output::write_diagnostic(format_args!(
            "{id} has ended before {count} of its children; `wayfare logs {id}` shows what they print"
        )),
        HostEndpoint::InProcess(_) => output::write_diagnostic(format_args!(
            "{id} has ended before {count} of its children, which end with it since no host is serving"
        )),
    }
    Ok(())
}

pub async fn kill_agent(endpoint: &HostEndpoint, id: &AgentId) -> Result<String> {
    let mut client = endpoint.connect().await?.ok_or_else(|| Error::HostGone(id.to_string()))?;
    Ok(wayfare_client::kill_and_confirm(&mut client, id).await?.format_message(id))
}
