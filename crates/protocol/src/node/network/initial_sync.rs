//! Synchronization with the hubs before visitors run.
//!
//! A host that was offline or partitioned may have agents that were killed meanwhile, and its first
//! peer may be equally stale. So it runs no visitor until each hub has sent its missed records and
//! stored packets or has failed to respond, and until it has executed the admin commands among
//! them.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::node::components::NetworkMut;
use crate::node::scheduler::{TaskKey, Uptime};
use crate::wire::Frame;
use crate::{AgentId, Name};

/// How long to wait for unresponsive hubs.
const INITIAL_SYNC_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(in crate::node) struct InitialSync {
    /// When to stop waiting for the hubs. `None` if no sync is in progress.
    pub deadline: Option<Uptime>,
    pub synced_hosts: BTreeSet<Name>,
    pub deferred_starts: Vec<AgentId>,
    pub deferred_resumes: BTreeSet<AgentId>,
    /// The peers that have not yet acknowledged the packets that this host stored for them.
    syncing_peers: BTreeSet<Name>,
}

impl NetworkMut<'_> {
    /// Starts waiting for the hubs, unless this host still has an open link.
    pub fn start_initial_sync(&mut self) {
        let is_alone = self.network.links.all.values().all(|link| link.host().is_none());
        if is_alone && self.network.links.initial_sync.deadline.is_none() {
            self.network.links.initial_sync.deadline =
                Some(self.context.scheduler.now() + INITIAL_SYNC_TIMEOUT);
            self.network.links.initial_sync.synced_hosts.clear();
            self.context.scheduler.schedule_now(TaskKey::InitialSync);
        }
    }

    /// Call it after the new peer `host` has been sent the records and kills that it lacks.
    pub fn start_peer_sync(&mut self, host: &Name) {
        self.network.links.initial_sync.syncing_peers.insert(host.clone());
        self.finish_peer_sync(host);
    }

    pub(super) fn finish_peer_sync(&mut self, host: &Name) {
        if self.network.tables.relayed_packets.iter_prefix(host).next().is_none()
            && self.network.links.initial_sync.syncing_peers.remove(host)
            && let Some(&link) = self.get_peer_mut(host).links.last()
        {
            self.send_frame(link, &Frame::SyncComplete);
        }
    }

    /// Records that `host` has sent all of its updates or is unreachable.
    pub fn handle_sync_complete(&mut self, host: &Name) {
        if self.network.links.initial_sync.deadline.is_some() {
            self.network.links.initial_sync.synced_hosts.insert(host.clone());
            self.context.scheduler.schedule_now(TaskKey::InitialSync);
        }
    }
}
