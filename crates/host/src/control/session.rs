//! One control connection, and the dispatch of its commands to their handlers.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use tokio::sync::{OwnedMutexGuard, watch};
use wayfare_control::{Command, Response};
use wayfare_protocol::{AgentId, Error, Name, Node, Settlement};

use super::error::{CommandError, Result};
use super::handlers::{overview, results};
use super::views::list_host_views;
use crate::runtime::Host;
use crate::store::AuditEvent;

/// One connection to the control socket.
pub(super) struct ControlSession {
    pub host: Arc<Host>,
    pub streams: Vec<OwnedFd>,
    /// How much of the log it has shown.
    pub shown: watch::Sender<i64>,
    /// The agent that this session last located on another device, and that device.
    pub cached_home: Option<(AgentId, Name)>,
    pub admin_command_guard: Option<OwnedMutexGuard<()>>,
}

impl ControlSession {
    pub fn new(host: Arc<Host>, streams: Vec<OwnedFd>) -> Self {
        Self {
            host,
            streams,
            shown: watch::Sender::new(0),
            cached_home: None,
            admin_command_guard: None,
        }
    }

    pub async fn execute_command(&mut self, command: Command) -> Result<Response> {
        let done = |()| Response::Done;
        match command {
            Command::Launch(launch) => self.launch_agent(*launch).await,
            Command::LaunchJob { launch, targets, rollout } => {
                self.launch_job(*launch, &targets, rollout).await
            }
            Command::ImportAttachment(attachment) => {
                self.import_attachment(attachment).await.map(done)
            }
            Command::Restart => {
                self.host.restart.notify_one();
                Ok(Response::Done)
            }
            Command::Retry { id, rollout } => self.retry_job(&id, rollout).await,
            Command::Rows { id } => self.list_target_statuses(&id).map(Response::Rows),
            Command::ListLiveDescendants { id, timeout } => {
                self.wait_for_descendants(&id, timeout).await.map(Response::Agents)
            }
            Command::Trace { id } => self.get_trace(&id).map(Response::Route),
            Command::Inspect { id } => self.inspect_agent(&id).await.map(Response::InspectResult),
            Command::Usage { id } => {
                let usage = self.host.update_state(|core| core.get_usage(&id));
                usage.map(Response::Usage).ok_or_else(|| CommandError::NotOnHost(id.clone()))
            }
            Command::Tail { id, bytes } => self.read_log_tail(id, bytes).await.map(Response::Log),
            Command::Forget { id } => {
                self.host.update_state(|core| core.node.forget_agent(&id));
                Ok(Response::Done)
            }
            Command::Select(selection) => Ok(Response::Selected(
                self.host.update_state(|core| overview::select_agents(&core.node, &selection)),
            )),
            Command::AgentCounts => Ok(Response::AgentCounts(
                self.host.update_state(|core| overview::count_agents(&core.node)),
            )),
            Command::HostMetrics => self.collect_metrics().await.map(Response::HostMetrics),
            Command::ProbeHosts => self.probe_hosts().await.map(Response::Hosts),
            Command::Log { id, after, wait } => {
                self.read_log(id, after, wait).await.map(Response::Log)
            }
            Command::Status { id, wait } => {
                let agent = self.get_agent_status(&id, wait).await?;
                results::complete_view(&self.host, &id, agent).await.map(Response::Agent)
            }
            Command::Agents { ended_too } => {
                let mut agents = results::read_all_agents(&self.host, ended_too).await?;
                agents.extend(self.host.update_state(|core| results::list_visitors(&core.node)));
                Ok(Response::Agents(agents))
            }
            Command::ListAgents { device: None, request } => {
                let mut page = results::read_page(&self.host, &request).await?;
                if page.next.is_none() {
                    page.visitors =
                        self.host.update_state(|core| results::list_visitors(&core.node));
                }
                Ok(Response::AgentPage(page))
            }
            Command::ListAgents { device: Some(device), request } => {
                self.list_agents_of_device(&device, request).await
            }
            Command::ListAgentsOfDevices(request) => {
                Ok(Response::Each(self.list_agents_of_devices(request).await))
            }
            Command::Kill { id } => {
                self.get_agent_status(&id, false).await?;
                self.host.update_state(|core| {
                    if core.node.get_status(&id).is_none() {
                        core.record_audit_event(&id, AuditEvent::Evicted, "by the host's owner");
                    }
                });
                self.apply_change(|node| kill_or_evict(node, &id)).await.map(done)
            }
            Command::Send { id, code, text } => self.send_mail(&id, code, text).await.map(done),
            Command::Settle { id, resume } => {
                let settlement = if resume { Settlement::Resume } else { Settlement::Abandon };
                self.apply_change(|node| node.settle_migration(&id, settlement)).await.map(done)
            }
            Command::Names(command) => {
                self.require_store()?;
                let response =
                    super::handlers::names::execute_name_command(self.host.clone(), command)
                        .await?;
                self.wait_for_commit().await.map(|()| response)
            }
            Command::Hosts => {
                Ok(Response::Hosts(self.host.update_state(|core| list_host_views(&core.node))))
            }
            Command::Network(command) => self.execute_network_command(command).await,
            Command::Revoke { host } => {
                self.apply_change(|node| node.revoke_member(&host)).await.map(done)
            }
            Command::SetTags { host, tags } => {
                self.apply_change(|node| node.set_tags(&host, tags)).await.map(done)
            }
            Command::Policy(query) => self.answer_policy_query(query).await,
            Command::Approvals => self.list_approvals().await,
            Command::Decide { number, approved } => {
                self.decide_approval(number, approved).await.map(done)
            }
            Command::Audit { owner, last } => self.read_audit_log(owner, last).await,
            Command::Unseal { id } => {
                self.get_agent_view(&id)?;
                results::read_seals(&self.host, &id).await.map(Response::Seals)
            }
            Command::NameAdmin { host } => {
                self.apply_change(|node| node.grant_admin(&host)).await.map(done)
            }
        }
    }

    /// Applies `change` to the node, and returns once it is durable.
    pub async fn apply_change<T>(
        &self,
        change: impl FnOnce(&mut Node) -> std::result::Result<T, Error>,
    ) -> Result<T> {
        self.require_store()?;
        let result = self.host.update_state(|core| change(&mut core.node))?;
        self.wait_for_commit().await.map(|()| result)
    }

    pub async fn wait_for_commit(&self) -> Result<()> {
        self.host.wait_until_durable_or_error().await.map_err(CommandError::CommitDeferred)
    }

    pub fn require_identity(&self) -> Result<()> {
        self.host
            .read_state(|core| core.node.describe_refusal())
            .map_or(Ok(()), |reason| Err(CommandError::IdentityRefused(reason)))
    }

    pub fn require_store(&self) -> Result<()> {
        self.require_identity()?;
        self.host.get_commit_error().map_or(Ok(()), |error| Err(CommandError::Commit(error)))
    }
}

fn kill_or_evict(node: &mut Node, id: &AgentId) -> std::result::Result<(), Error> {
    if node.get_status(id).is_some() {
        return node.kill_agent(id);
    }
    let reason = format!("the owner of {} ended it", node.get_own_member().name());
    node.evict_agent(id, &reason)
}
