//! The public methods that `Node` routes to `replication`.

use crate::node::Node;
use crate::wire::checkpoint::ConflictKind;
use crate::{Name, Time};

impl Node {
    /// Returns the number of batches since the node was opened that changed
    /// [`Node::export_membership`].
    pub fn get_membership_revision(&self) -> u64 {
        self.replication().get_membership_revision()
    }

    /// Skips every number that an earlier store can have used, and publishes an epoch that is later
    /// than both this host's own and `latest_epoch`.
    pub fn start_epoch(&mut self, latest_epoch: Option<Time>) {
        self.run_and_dispatch(|node| node.replication_mut().start_epoch(latest_epoch))
    }

    /// Identifies the files that hold the store, by a value that a copy does not preserve. Call it
    /// once, directly after [`open`](Self::open).
    ///
    /// A changed value may be a move, a rollback or a clone, and no peer may be online to tell
    /// which. So the node skips every id that another copy could have used, and defers its stored
    /// agents and all migrations until its witnesses have answered.
    pub fn set_store_fingerprint(&mut self, fingerprint: u64) {
        self.run_and_dispatch(|node| node.replication_mut().set_store_fingerprint(fingerprint))
    }

    /// Returns the cause and the remedy if this copy of the host is refused.
    pub fn describe_refusal(&self) -> Option<String> {
        self.replication().describe_refusal()
    }

    /// Returns why a copy of `host` is refused, if one is or recently was.
    pub fn get_conflict(&self, host: &Name) -> Option<ConflictKind> {
        self.replication().get_conflict(host)
    }
}
