//! `wayfare run --on` and `wayfare retry`, and the output of `wait`, `status` and `logs` for a job.
//!
//! The host runs the job. These commands only monitor it, so the job continues after they exit.

mod labels;
mod table;

use std::convert::Infallible;
use std::num::NonZero;
use std::process::ExitCode;
use std::time::Duration;

use humantime::parse_duration;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;
use wayfare_client::CONFIRMATION_TIMEOUT;
use wayfare_control::{
    AgentView, Client, ControlError, HostView, Log, Outcome, Request, RolloutOptions, TargetResult,
    TargetStatus, request, text,
};
use wayfare_host::AgentId;

use self::labels::LabelledOutput;
pub use self::table::print_target_statuses;
use crate::commands::run;
use crate::commands::run::{RunArgs, attachments};
use crate::connection::{HostEndpoint, listen_for_interrupt};
use crate::error::{Error, Result, UsageError};
use crate::{Context, output};

const PROGRESS_POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args, Clone, Copy, Default, PartialEq, Eq)]
pub struct RolloutArgs {
    /// Run at most this many of the job's copies at once
    #[arg(long, value_name = "N")]
    pub parallel: Option<NonZero<usize>>,
    /// Start no more copies once this many have failed. Alone, it implies --parallel 1
    #[arg(long, value_name = "N")]
    pub max_failures: Option<usize>,
    /// Roll out to this many hosts at a time, and halt after a batch in which one fails
    #[arg(long, value_name = "N")]
    pub batch: Option<NonZero<usize>>,
    /// Wait this long after each batch, before any health check
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub pause: Option<Duration>,
    /// End the job after this long, such as 30s or 2h, and kill the copies that are left
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub deadline: Option<Duration>,
    /// Queue for the job's offline hosts until they are online
    #[arg(long)]
    pub wait: bool,
}

impl From<RolloutArgs> for RolloutOptions {
    fn from(
        RolloutArgs { parallel, max_failures, deadline, wait, batch, pause }: RolloutArgs,
    ) -> Self {
        Self { parallel, max_failures, deadline, wait, batch, pause }
    }
}

pub async fn run_job(context: &Context, mut run: RunArgs) -> Result<ExitCode> {
    let (targets, rollout, detach) = (run.on.clone(), run.rollout.into(), run.detach);
    let check = run.check.take();
    let mut launch = Box::new(run::build_launch(run)?);
    // Reject a program that cannot start here, instead of failing on every host.
    if let Some(engine) = crate::create_engines().iter().find(|it| it.language() == launch.language)
    {
        engine.launch(&launch.program).map_err(UsageError::Program)?;
    }
    wayfare_client::preload_job(&mut launch, check)?;
    let (home, mut client) = connect_to_serving_host(context).await?;
    if !launch.stdin.is_empty() {
        require_same_release(&mut client, home.load_config()?.name.as_str()).await?;
    }
    let endpoint = HostEndpoint::Served(home);
    attachments::import_attachments(&endpoint, &launch).await?;
    start_job(context, endpoint, client, request::LaunchJob { launch, targets, rollout }, detach)
        .await
}

#[derive(clap::Args)]
pub struct RetryArgs {
    /// The job that `run --on` started
    id: AgentId,
    /// Print the new job's id and return at once
    #[arg(short, long)]
    detach: bool,
    #[command(flatten)]
    rollout: RolloutArgs,
}

pub async fn retry_job(context: &Context, args: RetryArgs) -> Result<ExitCode> {
    let RetryArgs { id, detach, rollout } = args;
    let (home, client) = connect_to_serving_host(context).await?;
    start_job(
        context,
        HostEndpoint::Served(home),
        client,
        request::RetryJob { id, rollout: rollout.into() },
        detach,
    )
    .await
}

async fn connect_to_serving_host(context: &Context) -> Result<(wayfare_host::Home, Client)> {
    let home = context.locate_home()?;
    home.check_initialized()?;
    let client = Client::connect(&home, &[]).await?;
    let client = client.ok_or_else(|| Error::JobNeedsHost(home.directory().into()))?;
    Ok((home, client))
}

async fn start_job(
    context: &Context,
    endpoint: HostEndpoint,
    mut client: Client,
    launch: impl Request<Response = String>,
    detach: bool,
) -> Result<ExitCode> {
    let interrupted = listen_for_interrupt()?;
    let id: String = client.send_request(launch).await?;
    if detach {
        output::write_json_or_text(context.json, &json!({"id": id}), &id)?;
        return Ok(ExitCode::SUCCESS);
    }
    let id: AgentId = id.parse().map_err(|_| ControlError::InvalidResponse)?;
    let signal = tokio::select! {
        print_result = with_progress(&endpoint, &id, async |bar| {
            print_log(context, &endpoint, &mut client, &id, true, bar).await
        }) => print_result.map(|()| None)?,
        signal = interrupted => Some(signal),
    };
    let Some(signal) = signal else {
        return print_summary(context, &endpoint, &mut client, &id).await;
    };
    output::write_diagnostic(format_args!(
        "interrupted: {}",
        run::kill_agent(&endpoint, &id).await?
    ));
    // The first connection still has a request in flight.
    let mut client = endpoint.connect().await?.ok_or_else(|| Error::HostGone(id.to_string()))?;
    print_target_statuses(context, &endpoint, &mut client, &id).await?;
    Ok(signal.into())
}

/// Fails if the serving host `host_name` runs another release, which may ignore standard input.
async fn require_same_release(client: &mut Client, host_name: &str) -> Result<()> {
    let members: Vec<HostView> = client.send_request(request::ListHosts).await?;
    let release = env!("CARGO_PKG_VERSION");
    match members.iter().find(|member| member.name == host_name && member.version != release) {
        Some(host) => {
            Err(Error::ReleaseMismatch { host_release: host.version.clone(), cli_release: release })
        }
        None => Ok(()),
    }
}

/// Returns the status of each target of job `id`, or an empty list if `id` is not a job.
pub async fn fetch_target_statuses(
    endpoint: &HostEndpoint,
    client: &mut Client,
    id: &AgentId,
) -> Result<Vec<TargetStatus>> {
    endpoint.request_with_retry(client, id, request::ListTargetStatuses { id: id.clone() }).await
}

pub async fn wait_for_job(
    context: &Context,
    endpoint: &HostEndpoint,
    client: &mut Client,
    id: &AgentId,
) -> Result<ExitCode> {
    let ended = request::GetStatus { id: id.clone(), wait: true };
    with_progress(endpoint, id, async |_| endpoint.request_with_retry(client, id, ended).await)
        .await?;
    print_summary(context, endpoint, client, id).await
}

/// Prints the output of the copies of job `id`, and with `follow` continues until the job ends.
pub async fn print_log(
    context: &Context,
    endpoint: &HostEndpoint,
    client: &mut Client,
    id: &AgentId,
    follow: bool,
    bar: &ProgressBar,
) -> Result<()> {
    let (mut output, mut after) = (LabelledOutput::new(context.json), 0);
    loop {
        let next = request::ReadLog { id: id.clone(), after, wait: follow };
        let Log { chunks, .. } = endpoint.request_with_retry(client, id, next).await?;
        let Some(last) = chunks.last() else { return Ok(bar.suspend(|| output.finish())?) };
        after = last.position;
        if !chunks.iter().all(|chunk| output.has_label(&chunk.agent)) {
            output.add_labels(&fetch_target_statuses(endpoint, client, id).await?);
        }
        bar.suspend(|| chunks.into_iter().try_for_each(|chunk| output.write_chunk(chunk)))?;
    }
}

/// Displays a progress bar on a terminal while `work` runs.
async fn with_progress<T>(
    endpoint: &HostEndpoint,
    id: &AgentId,
    work: impl AsyncFnOnce(&ProgressBar) -> T,
) -> T {
    let style = ProgressStyle::with_template("[{bar:30}] {pos}/{len} {elapsed} {wide_msg}");
    let style = style.expect("the template is valid").progress_chars("=> ");
    let bar = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
    tokio::select! {
        result = work(&bar) => result,
        never = update_progress(endpoint, id, &bar), if !bar.is_hidden() => match never {},
    }
}

async fn update_progress(endpoint: &HostEndpoint, id: &AgentId, bar: &ProgressBar) -> Infallible {
    loop {
        if let Ok(Some(mut client)) = endpoint.connect().await
            && let Ok(rows) =
                client.send_request(request::ListTargetStatuses { id: id.clone() }).await
        {
            bar.set_length(rows.len() as u64);
            bar.set_position(rows.iter().filter(|row| row.result.is_some()).count() as u64);
            bar.set_message(TargetStatus::format_summary(&rows, false));
        }
        tokio::time::sleep(PROGRESS_POLL_INTERVAL).await;
    }
}

/// Prints the result table of the ended job `id`, and on failure the reason and the retry command.
async fn print_summary(
    context: &Context,
    endpoint: &HostEndpoint,
    client: &mut Client,
    id: &AgentId,
) -> Result<ExitCode> {
    if fetch_target_statuses(endpoint, client, id).await?.iter().any(|row| row.result.is_none()) {
        let killed = request::ListLiveDescendants { id: id.clone(), timeout: CONFIRMATION_TIMEOUT };
        endpoint.request_with_retry(client, id, killed).await?;
    }
    let rows = print_target_statuses(context, endpoint, client, id).await?;
    if rows.iter().all(|row| row.result == Some(TargetResult::Done)) {
        return Ok(ExitCode::SUCCESS);
    }
    let job: AgentView = endpoint
        .request_with_retry(client, id, request::GetStatus { id: id.clone(), wait: false })
        .await?;
    let reason = match job.outcome {
        Some(Outcome::Failed(failure)) => failure.message,
        _ => job.state,
    };
    output::write_diagnostic(text::escape_line(&format!(
        "job {id}: {reason}: {}",
        TargetStatus::format_summary(&rows, true)
    )));
    if rows.iter().any(TargetStatus::can_retry) {
        output::write_diagnostic(format_args!(
            "`wayfare retry {id}` runs it again where it did not succeed"
        ));
    }
    Ok(ExitCode::FAILURE)
}
