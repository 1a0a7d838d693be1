//! The commands that involve other hosts: jobs, and searches for agents and members.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use wayfare_control::{
    AgentView, HopView, HostView, InspectResult, Launch, Response, RolloutOptions, TargetStatus,
};
use wayfare_protocol::{AgentId, Name, Node};

use crate::control::error::{CommandError, Result};
use crate::control::session::ControlSession;
use crate::control::views::{build_agent_view, iter_lineage, list_host_views};
use crate::services::inspect;
use crate::services::jobs::{self, PreparedJob};

/// How long to wait for other hosts to answer.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl ControlSession {
    pub async fn launch_job(
        &self,
        mut launch: Launch,
        words: &[String],
        rollout: RolloutOptions,
    ) -> Result<Response> {
        self.require_store()?;
        let hosts = self.host.update_state(|core| jobs::resolve_hosts(&core.node, words))?;
        jobs::check_child_budget(&launch, hosts.len())?;
        self.drop_unused_environment(&mut launch, hosts.iter());
        let draft = PreparedJob::new(&launch);
        let id = self.host.update_state(|core| {
            draft.check_space(core).map(|()| draft.launch_job(core, hosts, rollout))
        })?;
        self.start_job(id).await
    }

    pub async fn retry_job(&self, earlier: &AgentId, rollout: RolloutOptions) -> Result<Response> {
        self.require_store()?;
        let rows = self.list_target_statuses(earlier)?;
        if rows.is_empty() {
            return Err(jobs::JobError::NotAJob(earlier.clone()).into());
        }
        let mut launch = jobs::load_launch(&self.host, earlier).await?;
        let unfinished =
            rows.iter().filter(|row| row.result != Some(wayfare_control::TargetResult::Done));
        self.drop_unused_environment(&mut launch, unfinished.map(|row| &row.host));
        let draft = PreparedJob::new(&launch);
        let id = self.host.update_state(|core| draft.retry_job(core, earlier, rollout))?;
        self.start_job(id).await
    }

    /// Only a copy on this host uses the launcher's environment, so it is stored only for that.
    fn drop_unused_environment<'a>(
        &self,
        launch: &mut Launch,
        mut targets: impl Iterator<Item = &'a Name>,
    ) {
        let own_name = self.host.read_state(|core| core.node.get_own_member().name().clone());
        if !targets.any(|target| *target == own_name) {
            launch.environment = wayfare_os::ProcessEnvironment::for_visitor();
        }
    }

    async fn start_job(&self, id: AgentId) -> Result<Response> {
        self.host.update_state(|core| core.logs.attach_terminal(&id, self.shown.subscribe()));
        crate::agent::resume_job(&self.host, id.clone());
        self.confirm_launch(&id).await
    }

    pub fn list_target_statuses(&self, id: &AgentId) -> Result<Vec<TargetStatus>> {
        self.get_agent_view(id)?;
        let rows = self
            .host
            .update_state(|core| Some(core.jobs.get(id)?.list_target_statuses(&core.node, id)));
        Ok(rows.unwrap_or_default())
    }

    pub async fn wait_for_descendants(
        &self,
        id: &AgentId,
        max_wait: Duration,
    ) -> Result<Vec<AgentView>> {
        let (_, mut updates) = self.subscribe_to_agent(id)?;
        let live_agents = || self.host.update_state(|core| list_live_descendants(&core.node, id));
        let all_ended = async {
            while !live_agents().is_empty() && self.wait_for_update(id, &mut updates).await.is_ok()
            {
                sleep(POLL_INTERVAL).await;
            }
        };
        timeout(max_wait, all_ended).await.ok();
        let live_agents = live_agents();
        self.host
            .wait_until_durable_or_error()
            .await
            .map(|()| live_agents)
            .map_err(CommandError::CommitUnconfirmed)
    }

    pub fn get_trace(&self, id: &AgentId) -> Result<Vec<HopView>> {
        self.subscribe_to_agent(id)?;
        Ok(self.host.update_state(|core| {
            let hop_records = core.node.get_status(id).into_iter().flat_map(|status| &status.trace);
            hop_records.map(Into::into).collect()
        }))
    }

    pub async fn inspect_agent(&self, id: &AgentId) -> Result<InspectResult> {
        if !self.list_target_statuses(id)?.is_empty() {
            return Err(CommandError::IsJob(id.clone()));
        }
        let inspect_with_retries = async {
            loop {
                match self.try_to_inspect(id).await? {
                    Some(inspection) => return Ok(inspection),
                    // The agent has migrated, and the report of its new host has not arrived yet.
                    None => sleep(POLL_INTERVAL).await,
                }
            }
        };
        timeout(RESPONSE_TIMEOUT, inspect_with_retries).await.unwrap_or_else(|_| {
            let AgentView { state, host, .. } = *self.get_agent_view(id)?;
            Err(CommandError::InspectTimeout { id: id.clone(), state, host })
        })
    }

    async fn try_to_inspect(&self, id: &AgentId) -> Result<Option<InspectResult>> {
        let agent = self.get_agent_view(id)?;
        if agent.outcome.is_some() {
            return Err(CommandError::Ended(id.clone()));
        }
        self.require_serving()?;
        let (me, is_here) = self.host.update_state(|core| {
            (core.node.get_own_member().name().clone(), core.node.get_credentials(id).is_some())
        });
        if is_here {
            self.host.update_state(|core| core.node.authorize_inspection(&me, id))?;
            return Ok(inspect::inspect_local_agent(&self.host, id).await);
        }
        match agent.host.parse::<Name>().ok().filter(|host_name| *host_name != me) {
            Some(host_name) => inspect::inspect_remote_agent(&self.host, &host_name, id)
                .await
                .map_err(CommandError::Protocol),
            None => Ok(None),
        }
    }

    pub async fn probe_hosts(&self) -> Result<Vec<HostView>> {
        self.require_serving()?;
        self.require_store()?;
        self.host.update_state(|core| core.node.check_storage_fault())?;
        let names: Vec<_> = self.host.update_state(|core| {
            let members = core.node.iter_members().filter(|member| !member.is_revoked());
            let names: Vec<_> = members.map(|member| member.name().clone()).collect();
            names.iter().for_each(|name| core.node.reset_reachability(name));
            names
        });
        let unanswered = || {
            self.host.update_state(|core| {
                names.iter().filter(|it| core.node.poll_reachability(it).is_pending()).count()
            })
        };
        let all_answered = async {
            while unanswered() > 0 {
                sleep(POLL_INTERVAL).await;
            }
        };
        timeout(RESPONSE_TIMEOUT, all_answered).await.ok();
        Ok(self.host.update_state(|core| list_host_views(&core.node)))
    }

    pub fn require_serving(&self) -> Result<()> {
        let serving = self.host.get_policy().map(drop);
        serving.ok_or(CommandError::NotServing)
    }
}

fn list_live_descendants(node: &Node, id: &AgentId) -> Vec<AgentView> {
    let unfinished = node.iter_statuses().filter(|status| status.ending().is_none());
    let family = unfinished.filter(|status| iter_lineage(node, status).any(|it| it.id == *id));
    family.map(|status| build_agent_view(node, status)).collect()
}
