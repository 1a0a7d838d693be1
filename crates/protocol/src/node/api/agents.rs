//! The public methods that `Node` routes to `agents`.

use std::task::Poll;

use wayfare_engine::agent::Identity;

use crate::node::Node;
use crate::{AgentId, Credentials, Error, Launch, Name, State, Status, Stream};

impl Node {
    /// Registers a new agent whose home is this host. It may run at once.
    pub fn launch_agent(&mut self, launch: Launch) -> AgentId {
        self.run_and_dispatch(|node| node.agents_mut().launch_agent(launch))
    }

    /// Returns every agent whose state the host must keep, including those that are migrating away.
    pub fn list_local_agents(&self) -> impl Iterator<Item = &AgentId> {
        self.agents().list_local_agents()
    }

    /// Returns the credentials of local agent `id`.
    pub fn get_credentials(&self, id: &AgentId) -> Option<&Credentials> {
        self.agents().get_credentials(id)
    }

    /// Returns whether agent `id` has an outbound migration in progress.
    pub fn is_leaving(&self, id: &AgentId) -> bool {
        self.agents().is_leaving(id)
    }

    /// Returns the identity that local agent `id` sees.
    pub fn get_identity(&self, id: &AgentId) -> Option<Identity> {
        self.agents().get_identity(id)
    }

    /// Adds `text` to the agent's chain of results, signed by this host and sealed for its home.
    pub fn append_seal(&mut self, id: &AgentId, text: &str) -> Result<(), Error> {
        self.run_and_dispatch(|node| node.agents_mut().append_seal(id, text))
    }

    /// Checks and reads the sealed results of an agent that has come home or has ended. Those
    /// of a [stored result](Self::get_stored_result) need [`Node::open_stored_seals`].
    pub fn open_seals(&self, id: &AgentId) -> Result<Vec<(Name, String)>, Error> {
        self.agents().open_seals(id)
    }

    /// Returns whether this host stores agent `id` as its name server and does not run it.
    pub fn is_agent_suspended(&self, id: &AgentId) -> bool {
        self.agents().is_agent_suspended(id)
    }

    /// Sets the `state` to report for the local agent `id`. Frequent calls are cheap.
    pub fn set_activity(&mut self, id: &AgentId, state: State) {
        self.run_and_dispatch(|node| node.agents_mut().set_activity(id, state))
    }

    /// Returns the status of agent `id`, if this host is its home.
    pub fn get_status(&self, id: &AgentId) -> Option<&Status> {
        self.agents().get_status(id)
    }

    /// Returns the statuses of all agents whose home is this host, sorted by id.
    pub fn iter_statuses(&self) -> impl Iterator<Item = &Status> {
        self.agents().iter_statuses()
    }

    /// The statuses in order of id, starting after `id` if that is given.
    pub fn list_statuses_after(&self, id: Option<AgentId>) -> impl Iterator<Item = &Status> {
        self.agents().list_statuses_after(id)
    }

    /// Appends `bytes` to the output of agent `id`. Returns `Pending` while the unconfirmed output
    /// is at its limit.
    pub fn write_output(&mut self, id: &AgentId, stream: Stream, bytes: &[u8]) -> Poll<()> {
        self.run_and_dispatch(|node| node.agents_mut().write_output(id, stream, bytes))
    }

    /// Reclaims unused default shares if `parent` can't pay for a child with `share` descendants.
    ///
    /// While it is pending, call it again at short intervals. It is ready once every reachable
    /// host has replied, and the budget may still be too small then.
    pub fn reclaim_shares(&mut self, parent: &AgentId, share: Option<u32>) -> Poll<()> {
        self.run_and_dispatch(|node| node.agents_mut().reclaim_shares(parent, share))
    }

    /// Returns whether agent `id` has begun a jump or a submission and not yet had its outcome.
    pub fn has_migration(&self, id: &AgentId) -> bool {
        self.agents().has_migration(id)
    }
}
