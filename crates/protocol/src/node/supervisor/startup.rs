//! Delaying agents and migrations until the initial sync and the store verification are complete.

use std::mem::take;

use crate::node::action::Action;
use crate::node::components::{Supervisor, SupervisorMut};
use crate::node::event::NodeEvent;
use crate::node::network::initial_sync::InitialSync;
use crate::node::scheduler::{TaskKey, Uptime};
use crate::{AgentId, Credentials};

impl Supervisor<'_> {
    pub fn is_awaiting_initial_sync(self, id: &AgentId) -> bool {
        self.replication().is_awaiting_store_verification(id)
            || (self.network.links.initial_sync.deadline.is_some()
                || self.admin().is_executing_admin_command())
                && self.agents().get_credentials(id).is_some_and(Credentials::has_left_home)
    }
}

impl SupervisorMut<'_> {
    /// Defers the migration of agent `id` if the store is refused or unverified, and returns
    /// whether it did.
    pub fn defer_outbound_migration(&mut self, id: &AgentId) -> bool {
        if self.replication.verification.is_none() {
            return self.network().is_refused();
        }
        let is_local = self
            .agents()
            .get_outbound_migration(id)
            .is_some_and(|migration| migration.to == self.context.name);
        let is_suspended = self.agents().get_credentials(id).is_some_and(|credentials| {
            credentials
                .list_lineage()
                .any(|id| self.replication().is_awaiting_store_verification(id))
        });
        match &mut self.replication.verification {
            Some(verification) if is_suspended || !(is_local || verification.allows_new_agents) => {
                verification.deferred_outbound.insert(id.clone());
                true
            }
            _ => self.network().is_refused(),
        }
    }

    pub fn poll_initial_sync(&mut self) {
        let InitialSync { deadline, synced_hosts, .. } = &self.network.links.initial_sync;
        let awaited: Vec<_> = self
            .network()
            .hubs()
            .iter()
            .filter(|&it| !synced_hosts.contains(it))
            .cloned()
            .collect();
        let is_behind = !awaited.is_empty() || self.network().is_awaiting_cluster_sync();
        if let Some(deadline) =
            deadline.filter(|&it| self.context.scheduler.now() < it && is_behind)
        {
            for hub in &awaited {
                self.network_mut().get_peer_mut(hub).redial_at = Uptime::ZERO;
                self.network_mut().dial_host(hub);
            }
            return self.context.scheduler.schedule_at(deadline, TaskKey::InitialSync);
        }
        self.network.links.initial_sync.deadline = None;
        if !self.admin().is_executing_admin_command() {
            self.context.emit(NodeEvent::JobQueuesUnblocked);
            for id in take(&mut self.network.links.initial_sync.deferred_starts) {
                self.context.action_queue.push_immediate(Action::Start(id));
            }
            for id in take(&mut self.network.links.initial_sync.deferred_resumes) {
                self.context.action_queue.push_immediate(Action::Wake(id));
            }
        }
    }
}
