//! Changes to the tables of local agents and links.

use wayfare_protocol::{AgentId, LinkId, TransportCommand};

use super::{HostState, RemovalReason};
use crate::store::StateChange;

impl HostState {
    pub fn send_transport_command(&self, link: LinkId, order: TransportCommand) {
        if let Some(handle) = self.links.get(&link) {
            handle.send(order);
        }
    }

    pub fn start_agent(&mut self, id: &AgentId) {
        if let Some(agent) = self.local_agents.get_mut(id) {
            agent.may_start = true;
        }
        // An agent that is already migrating again is woken by that migration's outcome.
        if !self.node.is_leaving(id) {
            self.wake_agent(id);
        }
    }

    pub fn wake_agent(&mut self, id: &AgentId) {
        self.print_backlog(id);
        if let Some(agent) = self.local_agents.get(id) {
            agent.signals.wake();
        }
    }

    /// Removes agent `id` from this host.
    pub fn remove_agent(&mut self, id: &AgentId, reason: RemovalReason, state: StateChange) {
        if let Some(agent) = self.local_agents.remove(id) {
            agent.signals.signal_removal(reason);
        }
        self.withdraw_approval(id);
        self.changes.record_state_change(id, state);
    }
}
