//! Suspending an agent at any point, and loading it again.
//!
//! To the agent this is a restart of its host: its pending request is repeated when it resumes, and
//! its handles are lost. Its environment stays on this host, since it may hold secrets.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_engine::os_text;
use wayfare_protocol::{AgentId, Image};

use super::journal::Mark;
use super::signals::SignalsExt;
use super::{AgentTask, StopReason};
use crate::runtime::{Host, HostState, Signals};

const BUSY_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The bytes that the name server keeps.
#[derive(Serialize, Deserialize)]
pub(crate) struct SuspendedState {
    #[serde(with = "serde_bytes")]
    pub image: Vec<u8>,
    pub(super) mark: Option<Mark>,
    /// Set for an agent that has never left home, in the form of [`os_text`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) working_directory: Option<String>,
    /// Set for an agent that has never left home.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) process: Option<Box<wayfare_os::ProcessAttributes>>,
}

/// The state of a suspended agent cannot be decoded.
#[derive(Debug, thiserror::Error)]
#[error("its image is damaged: {0}")]
pub(crate) struct DamagedImage(#[source] rmp_serde::decode::Error);

impl SuspendedState {
    pub fn decode(bytes: &[u8]) -> Result<Self, DamagedImage> {
        rmp_serde::from_slice(bytes).map_err(DamagedImage)
    }
}

/// Waits for a suspend request, and then for the end of any program, file change or migration in
/// progress.
async fn wait_until_suspendable(
    host: &Arc<Host>,
    id: &AgentId,
    signals: &Signals,
    is_requested: &mut bool,
) {
    signals.shutdown.notified().await;
    *is_requested = true;
    let is_clear = |core: &mut HostState| {
        core.node.may_suspend_agent(id) && core.local_agents[id].backlog.is_empty()
    };
    while signals.is_in_effect() || !signals.update_state(host, is_clear).unwrap_or(false) {
        tokio::time::sleep(BUSY_POLL_INTERVAL).await;
    }
}

impl AgentTask {
    pub(super) async fn run_until_suspended(&mut self) -> Result<(), StopReason> {
        let (host, id, signals) = (self.host.clone(), self.id.clone(), self.signals.clone());
        self.upgrade_agent()?;
        self.relocate_resumed_agent()?;
        loop {
            let mut is_requested = false;
            let result = tokio::select! {
                biased;
                () = wait_until_suspendable(&host, &id, &signals, &mut is_requested) => None,
                result = self.run_agent() => Some(result),
            };
            if let Some(result) = result {
                // The agent may only be about to hibernate, in which case the request is still
                // pending.
                if is_requested {
                    signals.shutdown.notify_one();
                }
                return result;
            }
            Box::pin(self.suspend_agent()).await?;
        }
    }

    /// Lets an agent that an earlier release stored adopt this release's behaviour. No journal could
    /// replay that change, so the next save must be an image.
    fn upgrade_agent(&mut self) -> Result<(), StopReason> {
        if self.agent.upgrade()? {
            self.journal.require_image();
        }
        Ok(())
    }

    /// Gives a resumed agent its new identity. A crash may occur before that is saved, so this runs
    /// at each start. No journal can replay it, so the next save must be an image.
    fn relocate_resumed_agent(&mut self) -> Result<(), StopReason> {
        let identity = self.update_state(|core, id, _| {
            core.node
                .get_credentials(id)
                .filter(|credentials| credentials.was_suspended())
                .and(core.node.get_identity(id))
        })?;
        if let Some(identity) = identity.filter(|_| self.journal.mark() != Some(Mark::Arrived))
            && self.agent.relocate(&identity)?
        {
            self.journal.require_image();
        }
        Ok(())
    }

    /// Suspends the agent. Returns `Ok` only if the name server rejects it: otherwise the agent is
    /// removed.
    async fn suspend_agent(&mut self) -> Result<(), StopReason> {
        self.agent.forget_host()?;
        let is_at_home = self.update_state(|core, id, _| {
            core.node.get_credentials(id).is_some_and(|credentials| !credentials.has_left_home())
        })?;
        let working_directory = is_at_home
            .then(|| os_text::decode_os_str(&self.system.environment().working_directory));
        let state = SuspendedState {
            image: self.agent.capture_to_leave()?,
            mark: self.journal.mark(),
            working_directory,
            process: self.system.environment().process.clone().filter(|_| is_at_home),
        };
        let image =
            Image { language: self.language.to_owned(), bytes: crate::util::encode(&state) };
        let local_image = self.agent.capture()?;
        self.restart_journal(local_image);
        self.update_state(|core, id, journal| {
            let size = journal.get_unsaved_size();
            if core.node.check_space(size).is_ok() {
                journal.save(id, &mut core.changes);
                core.update_free_space();
            }
            core.node.suspend_agent(id, image);
            if core.node.is_leaving(id) {
                journal.save(id, &mut core.changes);
            }
        })?;
        while self.update_state(|core, id, _| {
            core.node.poll_migration_outcome(id).is_some_and(|it| it.is_pending())
        })? {
            self.wait_for_wake().await;
        }
        Ok(())
    }
}
