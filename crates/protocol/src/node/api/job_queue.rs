//! The public methods that `Node` routes to `job_queue`.

use crate::AgentId;
use crate::node::Node;

impl Node {
    /// Returns whether `id` is a copy on this host whose turn has not come.
    pub fn is_queued(&self, id: &AgentId) -> bool {
        self.job_queue().is_queued(id)
    }

    /// Returns whether `id` is a running copy that any later job of its owner has to wait for.
    pub fn is_queue_head(&self, id: &AgentId) -> bool {
        self.job_queue().is_queue_head(id)
    }

    /// At home: returns the job that the copy `id` is queued behind, here or on its host.
    pub fn get_blocking_job(&self, id: &AgentId) -> Option<&AgentId> {
        self.job_queue().get_blocking_job(id)
    }

    /// Returns whether agent `id` must not run yet: it is queued, or this host may lack updates
    /// about it.
    pub fn is_execution_deferred(&self, id: &AgentId) -> bool {
        self.job_queue().is_execution_deferred(id)
    }

    /// Returns whether agent `id` may resume after a restart. If not, it is woken when it may.
    pub fn try_resume_agent(&mut self, id: &AgentId) -> bool {
        self.run_and_dispatch(|node| node.job_queue_mut().try_resume_agent(id))
    }
}
