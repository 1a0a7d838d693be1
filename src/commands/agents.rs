//! The subcommands that monitor and control launched agents.

mod list;

use std::process::ExitCode;

use indicatif::ProgressBar;
use serde_json::json;
use wayfare_client::kill_and_confirm;
use wayfare_control::{AgentView, Client, Log, Outcome, request, text};
use wayfare_host::{AgentId, Name};

pub use self::list::{PsArgs, list_agents};
use crate::commands::job;
use crate::connection::{HostEndpoint, listen_for_interrupt, send_request, with_host};
use crate::error::Result;
use crate::{Context, output};

#[derive(clap::Args)]
pub struct WaitArgs {
    id: AgentId,
}

pub async fn wait_for_agent(context: &Context, args: WaitArgs) -> Result<ExitCode> {
    let WaitArgs { id } = args;
    let waiting = with_host(context, async |endpoint, client| {
        if !job::fetch_target_statuses(endpoint, client, &id).await?.is_empty() {
            return job::wait_for_job(context, endpoint, client, &id).await;
        }
        let ended = request::GetStatus { id: id.clone(), wait: true };
        let agent: AgentView = endpoint.request_with_retry(client, &id, ended).await?;
        if !context.json {
            output::write_result(&agent)?;
        }
        Ok(output::report_exit(context.json, &agent)?)
    });
    run_until_interrupted(&id, waiting).await
}

#[derive(clap::Args)]
pub struct LogsArgs {
    /// Go on printing until the agent ends
    #[arg(short, long)]
    follow: bool,
    id: AgentId,
}

pub async fn print_logs(context: &Context, args: LogsArgs) -> Result<ExitCode> {
    let LogsArgs { follow, id } = args;
    let printing = with_host(context, async |endpoint, client| {
        if job::fetch_target_statuses(endpoint, client, &id).await?.is_empty() {
            print_log(context, endpoint, client, &id, follow).await?;
        } else {
            job::print_log(context, endpoint, client, &id, follow, &ProgressBar::hidden()).await?;
        }
        Ok(ExitCode::SUCCESS)
    });
    run_until_interrupted(&id, printing).await
}

/// Runs the read-only `command`. Ctrl-C stops the command and does not kill agent `id`.
async fn run_until_interrupted(
    id: &AgentId,
    command: impl Future<Output = Result<ExitCode>>,
) -> Result<ExitCode> {
    let interrupted = listen_for_interrupt()?;
    tokio::select! {
        status = command => status,
        status = interrupted => {
            output::write_diagnostic(format_args!("stopped watching; {id} goes on. `wayfare kill {id}` ends it"));
            Ok(status.into())
        }
    }
}

/// Prints the log of agent `id`, and with `follow` continues until the agent ends. Returns the
/// agent if it has ended.
pub async fn print_log(
    context: &Context,
    endpoint: &HostEndpoint,
    client: &mut Client,
    id: &AgentId,
    follow: bool,
) -> Result<Option<AgentView>> {
    let (mut output, mut after) = (output::AgentOutput::new(context.json), 0);
    loop {
        let next = request::ReadLog { id: id.clone(), after, wait: follow };
        let Log { chunks, ended } = endpoint.request_with_retry(client, id, next).await?;
        let Some(last) = chunks.last() else { return Ok(ended.map(|agent| *agent)) };
        after = last.position;
        chunks.iter().try_for_each(|piece| output.write_chunk(piece))?;
    }
}

#[derive(clap::Args)]
pub struct StatusArgs {
    id: AgentId,
}

pub async fn print_status(context: &Context, args: StatusArgs) -> Result<()> {
    let StatusArgs { id } = args;
    with_host(context, async |endpoint, client| {
        print_agent(
            context,
            client.send_request(request::GetStatus { id: id.clone(), wait: false }).await?,
        )?;
        if !job::fetch_target_statuses(endpoint, client, &id).await?.is_empty() {
            job::print_target_statuses(context, endpoint, client, &id).await?;
        }
        Ok(())
    })
    .await
}

fn print_agent(context: &Context, agent: AgentView) -> Result<()> {
    if context.json {
        return Ok(output::write_line(output::agent_json(&agent))?);
    }
    let outcome = agent.outcome.map(|outcome| match outcome {
        Outcome::Returned(result) => ("result", result),
        Outcome::Exited(status) => ("exit", status.to_string()),
        Outcome::Failed(failure) => ("error", failure.message),
        Outcome::Stopped(reason) => ("reason", reason),
    });
    let fields = [
        Some(("id", agent.id)),
        Some(("state", agent.state)),
        agent.kill_requested.then(|| ("kill", "requested, and not yet confirmed".to_owned())),
        Some(("host", agent.host)),
        agent.bound_for.map(|host| ("bound for", host)),
        Some(("owner", agent.owner)),
        agent.parent.map(|parent| ("parent", parent)),
        Some(("hops", agent.hops.to_string())),
        agent.started.map(|started| ("started", output::format_time(started))),
        outcome,
    ];
    for (name, value) in fields.into_iter().flatten() {
        output::write_line(format_args!("{name}: {}", text::escape_line(&value)))?;
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct SendArgs {
    id: AgentId,
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// The message's code
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    code: i64,
}

pub async fn send_message(context: &Context, args: SendArgs) -> Result<()> {
    let SendArgs { id, text, code } = args;
    send_request(context, request::SendMessage { id, code, text }).await
}

#[derive(clap::Args)]
pub struct UnsealArgs {
    id: AgentId,
}

pub async fn print_seals(context: &Context, args: UnsealArgs) -> Result<()> {
    let UnsealArgs { id } = args;
    let seals: Vec<(Name, String)> = send_request(context, request::UnsealResults { id }).await?;
    for (host, sealed) in seals {
        let text_line = format!("{host}: {}", text::escape_line(&sealed));
        output::write_json_or_text(
            context.json,
            &json!({"host": host, "text": sealed}),
            text_line,
        )?;
    }
    Ok(())
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("decision").required(true))]
pub struct SettleArgs {
    id: AgentId,
    /// Resume here, as if the jump had failed. If the agent did arrive, there are now two
    #[arg(long, group = "decision")]
    resume: bool,
    /// Abandon the agent
    #[arg(long, group = "decision")]
    abandon: bool,
}

pub async fn settle_jump(context: &Context, args: SettleArgs) -> Result<()> {
    let SettleArgs { id, resume, .. } = args;
    send_request(context, request::SettleMigration { id: id.clone(), resume }).await?;
    let description =
        if resume { "carries on here, with an error from its jump" } else { "is given up" };
    output::write_diagnostic(format_args!("{id} {description}"));
    Ok(())
}

#[derive(clap::Args)]
pub struct KillArgs {
    id: AgentId,
}

pub async fn kill_agent(context: &Context, args: KillArgs) -> Result<()> {
    let KillArgs { id } = args;
    let kill =
        with_host(context, async |_, client| Ok(kill_and_confirm(client, &id).await?)).await?;
    let json_line = json!({"id": id.to_string(), "confirmed": kill.is_confirmed()});
    Ok(output::write_json_or_text(context.json, &json_line, kill.format_message(&id))?)
}
