//! Proxy agents for browsers, which request pages from named agents.
//!
//! A proxy lasts for one request and acts for this host's owner. It has no status, so agent lists
//! omit it.

use wayfare_engine::agent::Address;

use crate::node::components::NameServiceMut;
use crate::{AgentId, Credentials, Launch, Name};

/// The agent that holds a name.
#[derive(Clone, Debug)]
pub struct NamedAgent {
    /// The agent's id.
    pub agent: AgentId,
    /// The agent's owner.
    pub owner: Name,
    /// The address at which to call it.
    pub address: Address,
    /// Whether its last known state was sleeping.
    pub is_sleeping: bool,
}

impl NameServiceMut<'_> {
    /// See [`Node::create_browser_proxy`](crate::Node::create_browser_proxy).
    pub fn create_browser_proxy(&mut self) -> AgentId {
        let (id, owner) =
            (self.agents_mut().allocate_agent_id(), self.context.get_own_member().owner().clone());
        let credentials = Credentials::issue(
            id.clone(),
            owner,
            Launch::for_browser(),
            self.context.now,
            &self.context.key,
        );
        self.agents_mut().add_local_agent(credentials);
        id
    }
}
