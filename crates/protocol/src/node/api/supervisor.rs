//! The public methods that `Node` routes to `supervisor`.

use crate::node::Node;
use crate::node::migration::Settlement;
use crate::node::supervisor::RecoverySummary;
use crate::{AgentId, Error};

impl Node {
    /// Makes a refused store the only valid copy, from when the node is next opened. Returns `None`
    /// if the store is not refused.
    ///
    /// The stored agents may have moved on or ended in the lost part of the history, so they fail
    /// unless `resume_agents` is set.
    pub fn recover_store(&mut self, resume_agents: bool) -> Option<RecoverySummary> {
        self.run_and_dispatch(|node| node.supervisor_mut().recover_store(resume_agents))
    }

    /// Kills an agent of this host's owner, and its descendants.
    pub fn kill_agent(&mut self, id: &AgentId) -> Result<(), Error> {
        self.run_and_dispatch(|node| node.supervisor_mut().kill_agent(id))
    }

    /// Ends the local agent `id` and its local descendants. Its home then kills the remote ones.
    pub fn evict_agent(&mut self, id: &AgentId, reason: &str) -> Result<(), Error> {
        self.run_and_dispatch(|node| node.supervisor_mut().evict_agent(id, reason))
    }

    /// Resolves an in-doubt migration by the owner's `settlement`, which may be wrong.
    ///
    /// At its home, an agent that was last reported on a lost host can be abandoned too.
    pub fn settle_migration(&mut self, id: &AgentId, settlement: Settlement) -> Result<(), Error> {
        self.run_and_dispatch(|node| node.supervisor_mut().settle_migration(id, settlement))
    }
}
