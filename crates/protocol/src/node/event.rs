//! The events by which a component reports upward, and their dispatch.

use crate::node::Node;
use crate::node::network::path::Origin;
use crate::wire::channel_packet::CloseReason;
use crate::wire::{LaunchOrder, Packet};
use crate::{AgentId, Name};

/// A notification from a component to those above it in the dependency order.
pub(super) enum NodeEvent {
    /// A requested blob was still in memory.
    BlobLoaded { key: Vec<u8>, bytes: Vec<u8> },
    /// A sealed packet was decrypted and authenticated.
    PacketReceived { origin: Origin, packet: Packet },
    /// This member was reinstalled or recovered, so it may have lost its migration decisions.
    EpochChanged(Name),
    /// The attributes of a member changed, possibly by a revocation.
    MemberAttributesChanged,
    /// Member records or admin records changed.
    DirectoryChanged { previous_name_server: Name },
    /// The home has learned that another host evicted this agent, which may have descendants.
    AgentEvicted(AgentId),
    /// The agent no longer runs on this host: it ended, migrated or was suspended.
    AgentStopped(AgentId, CloseReason),
    /// The agent's record was removed.
    AgentRemoved(AgentId),
    /// The host has answered a search for the agent.
    AgentLocated(AgentId, Name),
    /// A copy of a job was admitted.
    JobCopyAdmitted(AgentId, LaunchOrder),
    /// A queued copy of a job may now be able to start.
    JobQueuesUnblocked,
    /// The image of this suspended agent was removed.
    SuspendedImageDiscarded(AgentId),
}

impl Node {
    /// Runs `call`, then dispatches the events that it emitted.
    pub(super) fn run_and_dispatch<T>(&mut self, call: impl FnOnce(&mut Self) -> T) -> T {
        let result = call(self);
        self.dispatch_events();
        result
    }

    /// Handles the queued events depth first: an event's consequences precede the next event.
    pub(super) fn dispatch_events(&mut self) {
        for event in std::mem::take(&mut self.context.events) {
            self.handle_event(event);
            self.dispatch_events();
        }
    }

    fn handle_event(&mut self, event: NodeEvent) {
        match event {
            NodeEvent::BlobLoaded { key, bytes } => self.handle_blob_loaded(&key, Some(bytes)),
            NodeEvent::PacketReceived { origin, packet } => self.handle_packet(origin, packet),
            NodeEvent::EpochChanged(host) => {
                self.migration_mut().mark_migrations_unresolvable(&host)
            }
            NodeEvent::MemberAttributesChanged => {
                self.supervisor_mut().evict_agents_of_revoked_hosts()
            }
            NodeEvent::DirectoryChanged { previous_name_server } => {
                self.name_service_mut().handle_name_server_change(&previous_name_server)
            }
            // The status exists, so the kill cannot fail.
            NodeEvent::AgentEvicted(id) => _ = self.supervisor_mut().kill_agent(&id),
            NodeEvent::AgentStopped(id, reason) => {
                self.channels_mut().close_all_channels(&id, reason)
            }
            NodeEvent::AgentRemoved(id) => self.job_queue_mut().dequeue_copy(&id),
            NodeEvent::AgentLocated(id, host) => {
                self.channels_mut().redirect_channel_requests(&id, &host)
            }
            NodeEvent::JobCopyAdmitted(id, order) => self.job_queue_mut().enqueue_copy(&id, order),
            NodeEvent::JobQueuesUnblocked => self.job_queue_mut().schedule_job_queues(),
            NodeEvent::SuspendedImageDiscarded(id) => {
                self.name_service_mut().send_export_responses(&id, None)
            }
        }
    }
}
