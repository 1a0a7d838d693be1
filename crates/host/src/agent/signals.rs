//! The task's side of an agent's [`Signals`].

use std::sync::Arc;

use wayfare_engine::Failure;
use wayfare_engine::meter::Stop;
use wayfare_protocol::AgentId;

use super::StopReason;
use super::metered::MeteredAgent;
use crate::runtime::{Host, HostState, RemovalReason, Signals};
use crate::store::StateChange;

/// The operations on [`Signals`] that need the types of an agent's task.
pub(super) trait SignalsExt {
    /// Answers the pending inspection requests.
    fn answer_inspections(&self, agent: &mut MeteredAgent);

    /// Applies `change` only if the agent has not been removed. Checking its id is not enough: it
    /// may already have returned with a new task.
    fn update_state<T>(
        &self,
        host: &Arc<Host>,
        change: impl FnOnce(&mut HostState) -> T,
    ) -> Result<T, StopReason>;

    /// Fails agent `id` because of `stop_reason`, and reports the reason to its owner.
    fn fail_agent(&self, host: &Arc<Host>, id: &AgentId, stop_reason: StopReason);
}

impl SignalsExt for Signals {
    fn answer_inspections(&self, agent: &mut MeteredAgent) {
        let inspectors = self.take_inspectors();
        if !inspectors.is_empty()
            && let Some(inspection) = agent.inspect()
        {
            inspectors.into_iter().for_each(|inspector| drop(inspector.send(inspection.clone())));
        }
    }

    fn update_state<T>(
        &self,
        host: &Arc<Host>,
        change: impl FnOnce(&mut HostState) -> T,
    ) -> Result<T, StopReason> {
        host.update_state(|core| match self.removal_reason() {
            None => Ok(change(core)),
            Some(_) => Err(StopReason::Removed),
        })
    }

    fn fail_agent(&self, host: &Arc<Host>, id: &AgentId, stop_reason: StopReason) {
        let (message, code, state) = match stop_reason {
            StopReason::Removed | StopReason::HostStopping | StopReason::Idle(_) => return,
            StopReason::Stopped(Stop::Interrupted) => return,
            StopReason::Stopped(Stop::Limit(limit)) => (
                format!("the agent was ended at a limit: {limit}"),
                "AGENT LIMIT",
                StateChange::Remove,
            ),
            StopReason::Stopped(stop) => {
                let code = if stop == Stop::Memory { "AGENT LIMIT" } else { "" };
                (format!("the agent was ended because {stop}"), code, StateChange::Remove)
            }
            StopReason::NoSpace(error) => (error.to_string(), "AGENT LIMIT", StateChange::Remove),
            StopReason::Damaged(reason) => {
                let message = format!("the agent can't be resumed and was set aside: {reason}");
                (message, "", StateChange::Quarantine { reason })
            }
        };
        tracing::warn!("{id}: {}", wayfare_control::text::escape_line(&message));
        let failure = Failure { message, code: code.to_owned(), ..Failure::default() };
        let end = |core: &mut HostState| {
            core.node.end_agent(id, wayfare_control::encode_failure(failure));
            core.remove_agent(id, RemovalReason::Stopped, state);
        };
        self.update_state(host, end).ok();
    }
}
