//! At the home: ending the agents that are on a revoked host.
//!
//! A revoked host can never report again, so `wait` and `kill` would otherwise block indefinitely.
//! The home's last report may be outdated in both directions. It therefore queries the last
//! reporting host for the agent's next hop, and withdraws the ending if the agent reports from a
//! later hop.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::node::components::{Agents, AgentsMut};
use crate::node::network::path::Origin;
use crate::node::scheduler::{TaskKey, Uptime};
use crate::wire::Packet;
use crate::wire::envelope::AgentLocation;
use crate::{AgentExit, AgentId, Credentials, Member, Name, Release, State, Status};

/// How long a home waits for a report which shows that an agent had already left the revoked host.
const LATE_REPORT_TIMEOUT: Duration = Duration::from_secs(5);

/// The deadline at which each agent on a revoked host is marked as failed.
pub(in crate::node) type RevocationDeadlines = BTreeMap<AgentId, Uptime>;

impl Agents<'_> {
    fn is_active_elsewhere(self, status: &Status) -> bool {
        !status.state.is_final() && self.get_credentials(&status.id).is_none()
    }
}

impl AgentsMut<'_> {
    /// Schedules a check of each agent that is on another host, if any member has been revoked.
    pub fn poll_revocations(&mut self) {
        if self.context.iter_members().any(Member::is_revoked) {
            let remote = self
                .view()
                .iter_statuses()
                .filter(|status| self.view().is_active_elsewhere(status));
            for id in remote.map(|status| status.id.clone()).collect::<Vec<_>>() {
                self.context.scheduler.schedule_now(TaskKey::RevocationCheck(id));
            }
        }
    }

    /// Fails `id` once it has been on a revoked host for [`LATE_REPORT_TIMEOUT`]. If it was last
    /// reported on another host, asks that host whether it has moved on.
    pub fn poll_revocation_check(&mut self, id: &AgentId) {
        let task = TaskKey::RevocationCheck(id.clone());
        let deadline = self.agents.revocation_deadlines.remove(id);
        let status =
            self.view().get_status(id).filter(|status| self.view().is_active_elsewhere(status));
        let Some((host, hops)) = status.map(|status| (status.host.clone(), status.hops)) else {
            return self.context.scheduler.remove_task(&task);
        };
        if self.context.is_revoked(&host) {
            let now = self.context.scheduler.now();
            let deadline = deadline.unwrap_or(now + LATE_REPORT_TIMEOUT);
            self.context.scheduler.remove_task(&task);
            if deadline <= now {
                // The status exists and is not final, so this cannot fail.
                _ = self.force_final_status(id, AgentExit::for_revoked_host(&host));
            } else {
                self.context.scheduler.schedule_at(deadline, task);
                self.agents.revocation_deadlines.insert(id.clone(), deadline);
            }
        } else if host == self.context.name
            || !self
                .context
                .get_member(&host)
                .is_some_and(|member| member.supports_release(Release::V0_2))
        {
            self.context.scheduler.remove_task(&task);
        } else if let Some(path) = self.network_mut().resolve_path(&task, &host).into_any_path()
            && self.context.scheduler.try_start_transmission(&task, &path, hops.into(), 0)
        {
            self.network_mut().send_packet(&host, &path, Packet::NextHopQuery(id.clone()));
        }
    }

    pub fn handle_next_hop_query(&mut self, origin: &Origin, agent: AgentId) {
        let next_hop = self
            .agents
            .tables
            .forwarding_entries
            .get(&agent)
            .and_then(|forwarding_entry| forwarding_entry.next_location.clone());
        self.network_mut().send_reply(origin, Packet::NextHop { agent, next_hop });
    }

    pub fn handle_next_hop(&mut self, host: &Name, id: AgentId, next_hop: Option<AgentLocation>) {
        let status = self
            .view()
            .get_status(&id)
            .filter(|it| self.view().is_active_elsewhere(it) && it.host == *host);
        let Some(hops) = status.map(|status| status.hops) else { return };
        let next_hop = next_hop
            .filter(|next| next.hops > hops && self.context.get_member(&next.host).is_some());
        if let Some(next_hop) = next_hop
            && let Some(status) = self.agents.tables.statuses.get_mut(&id)
        {
            (status.host, status.hops, status.revision) = (next_hop.host, next_hop.hops, 0);
            (status.state, status.destination) = (State::Running, None);
            self.context.scheduler.schedule_now(TaskKey::RevocationCheck(id));
        } else {
            self.context.scheduler.remove_task(&TaskKey::RevocationCheck(id));
        }
    }

    /// Withdraws the ending of an agent that was marked as failed on a revoked host, if
    /// `credentials` show that it had already left.
    pub(super) fn withdraw_revocation_ending(&mut self, credentials: &Credentials) {
        let is_outdated = |status: &Status| {
            credentials.hops() > status.hops
                && status
                    .ending()
                    .is_some_and(|it| *it == AgentExit::for_revoked_host(&status.host))
        };
        if self.view().get_status(credentials.id()).is_some_and(is_outdated)
            && let Some(status) = self.agents.tables.statuses.get_mut(credentials.id())
        {
            (status.state, status.final_status) = (State::Running, None);
        }
    }
}
