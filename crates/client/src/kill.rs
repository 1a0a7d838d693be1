//! Kills an agent and waits for confirmation.

use std::collections::BTreeSet;
use std::time::Duration;

use wayfare_control::{AgentId, AgentView, Client, ControlError, Outcome, request};

/// How long `kill` waits for confirmation that the agent has ended.
pub const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(3);

/// The result of a kill request.
pub enum KillResult {
    /// The agent and its descendants have ended.
    Confirmed,
    /// These hosts have yet to confirm it.
    Requested(BTreeSet<String>),
    /// The agent had ended before the request.
    AlreadyEnded,
}

impl KillResult {
    /// Returns whether no confirmation is outstanding.
    pub fn is_confirmed(&self) -> bool {
        !matches!(self, Self::Requested(_))
    }

    /// Formats the result for agent `id` as a message to the user.
    pub fn format_message(self, id: &AgentId) -> String {
        match self {
            Self::Confirmed => format!("killed {id}"),
            Self::Requested(hosts) => {
                let hosts = Vec::from_iter(hosts).join(", ");
                format!(
                    "kill of {id} requested, with no word yet from {hosts}; `wayfare ps` lists what is left, \
                     and `wayfare settle ID --abandon` gives up on a host that is gone for good"
                )
            }
            Self::AlreadyEnded => format!("{id} had already ended"),
        }
    }
}

/// Kills agent `id`, and waits up to [`CONFIRMATION_TIMEOUT`] for it and all its descendants to
/// end.
pub async fn kill_and_confirm(
    client: &mut Client,
    id: &AgentId,
) -> Result<KillResult, ControlError> {
    let (status, kill) =
        (request::GetStatus { id: id.clone(), wait: false }, request::KillAgent { id: id.clone() });
    let is_visitor = match client.send_request(status.clone()).await {
        // If its home is another device that is offline, the kill request can still be queued.
        Err(ControlError::Refused(_)) => {
            client.send_request(kill).await?;
            return Ok(KillResult::Requested(BTreeSet::from([id.host.to_string()])));
        }
        agent => agent?.started.is_none(),
    };
    if is_visitor {
        client.send_request(kill).await?;
        return Ok(KillResult::Confirmed);
    }
    let survivors = |timeout| request::ListLiveDescendants { id: id.clone(), timeout };
    let before: Vec<AgentView> = client.send_request(survivors(Duration::ZERO)).await?;
    // Even an agent that has ended may have children that are unknown to its home.
    client.send_request(kill).await?;
    let after: Vec<AgentView> = client.send_request(survivors(CONFIRMATION_TIMEOUT)).await?;
    if !after.is_empty() {
        let awaited = |agent: AgentView| match agent.bound_for {
            Some(destination) if agent.host == id.host.as_str() => destination,
            Some(destination) => format!("{} or {destination}", agent.host),
            None => agent.host,
        };
        return Ok(KillResult::Requested(after.into_iter().map(awaited).collect()));
    }
    let was_stopped =
        matches!(client.send_request(status).await?.outcome, Some(Outcome::Stopped(_)));
    let was_killed = before.iter().any(|agent| was_stopped || agent.id != id.to_string());
    Ok(if was_killed { KillResult::Confirmed } else { KillResult::AlreadyEnded })
}
