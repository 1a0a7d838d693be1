//! `wayfare recover`: makes a home usable again after its store was lost, rolled back or cloned.

use std::time::{Duration, Instant};

use serde_json::json;
use wayfare_control::{Client, request};
use wayfare_host::{AgentId, Home, HomeError, RecoverySummary, StartError};

use crate::connection::HostEndpoint;
use crate::error::{Error, Result};
use crate::{Context, output};

const RESTART_TIMEOUT: Duration = Duration::from_secs(60);
const RESTART_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How many agent ids one message lists.
const MAX_LISTED_IDS: usize = 20;

#[derive(clap::Args)]
pub struct RecoverArgs {
    /// Run the agents in a refused store again, although another copy may have run them
    #[arg(long)]
    resume: bool,
}

pub async fn recover_home(context: &Context, args: RecoverArgs) -> Result<()> {
    let RecoverArgs { resume } = args;
    let home = context.locate_home()?;
    let (endpoint, mut client) = match HostEndpoint::open(context).await {
        Err(Error::Start(StartError::Home(HomeError::StoreLost(_)))) => {
            return rebuild_store(context, &home);
        }
        connection => connection?,
    };
    let is_serving = matches!(endpoint, HostEndpoint::Served(_));
    let summary = client.send_request(request::RecoverStore { resume }).await;
    endpoint.close().await;
    let RecoverySummary { stored_agents, remote_agents } = summary?;
    if is_serving {
        client.send_request(request::RestartHost).await?;
        wait_for_restart(&home).await?;
    }
    let name = home.load_config()?.name;
    if context.json {
        let to_strings = |ids: &[AgentId]| ids.iter().map(AgentId::to_string).collect::<Vec<_>>();
        let (stored, remote) = (to_strings(&stored_agents), to_strings(&remote_agents));
        let object = json!({"name": name, "stored_agents": stored, "remote_agents": remote});
        return Ok(output::write_line(object)?);
    }
    let next_step = if is_serving { "it is serving" } else { "`wayfare serve` starts it" };
    output::write_diagnostic(format_args!(
        "recovered {name}, and any other copy is now refused; {next_step}"
    ));
    if !stored_agents.is_empty() {
        let action = if resume { "resumed" } else { "ended" };
        output::write_diagnostic(format_args!(
            "{action} the stored agents: {}",
            format_ids(&stored_agents)
        ));
    }
    if !remote_agents.is_empty() {
        output::write_diagnostic(format_args!(
            "the results of these agents on other hosts may be lost: {}. `wayfare settle ID --abandon` ends the wait for one",
            format_ids(&remote_agents)
        ));
    }
    Ok(())
}

fn rebuild_store(context: &Context, home: &Home) -> Result<()> {
    let member_count = home.rebuild_store()?;
    let name = home.load_config()?.name;
    if context.json {
        return Ok(output::write_line(json!({"name": name, "members": member_count}))?);
    }
    output::write_diagnostic(format_args!(
        "recovered {name} with an empty store; `wayfare serve` starts it"
    ));
    if member_count == 1 {
        output::write_diagnostic(format_args!(
            "{name} knows no other member. If it had joined a network, run `wayfare join` with any new token. If it founded one, it rejoins when a member dials it"
        ));
    }
    Ok(())
}

fn format_ids(ids: &[AgentId]) -> String {
    let listed: Vec<_> = ids.iter().take(MAX_LISTED_IDS).map(AgentId::to_string).collect();
    match ids.len() - listed.len() {
        0 => listed.join(", "),
        omitted_count => format!("{} and {omitted_count} more", listed.join(", ")),
    }
}

/// Waits until the host is no longer refused. The old process reports itself as refused until it
/// exits.
async fn wait_for_restart(home: &Home) -> Result<()> {
    let deadline = Instant::now() + RESTART_TIMEOUT;
    let name = home.load_config()?.name;
    while Instant::now() < deadline {
        if let Ok(Some(mut client)) = Client::connect(home, &[]).await
            && let Ok(hosts) = client.send_request(request::ListHosts).await
            && hosts.iter().any(|host| host.name == name.as_str() && !host.is_refused())
        {
            return Ok(());
        }
        tokio::time::sleep(RESTART_POLL_INTERVAL).await;
    }
    Err(Error::RestartTimeout(name))
}
