//! The public methods that `Node` routes to `delivery`.

use crate::node::Node;
use crate::types::limits::MailLimit;
use crate::{AgentId, Error};

impl Node {
    /// Registers `name` as an alias of agent `id` on this host, until the agent migrates or ends.
    pub fn claim_alias(&mut self, id: &AgentId, name: &str) -> Result<(), Error> {
        self.run_and_dispatch(|node| node.delivery_mut().claim_alias(id, name))
    }

    /// Removes all aliases of agent `id` on this host.
    pub fn release_aliases(&mut self, id: &AgentId) {
        self.run_and_dispatch(|node| node.delivery_mut().release_aliases(id))
    }

    /// Drops all further mail to the local agent `id`, until the host restarts.
    pub fn discard_mail(&mut self, id: &AgentId) {
        self.run_and_dispatch(|node| node.delivery_mut().discard_mail(id))
    }

    /// Sets how much unread mail a visitor may have.
    pub fn set_mail_limit(&mut self, id: &AgentId, limit: MailLimit) {
        self.run_and_dispatch(|node| node.delivery_mut().set_mail_limit(id, limit))
    }

    /// Reserves `name` for a service whose program is `code`. Call it each time the node is opened.
    pub fn register_service(&mut self, name: &str, code: &[u8]) {
        self.run_and_dispatch(|node| node.delivery_mut().register_service(name, code))
    }

    /// Returns the name of the service that the local agent `id` provides.
    pub fn find_service_name(&self, id: &AgentId) -> Option<&str> {
        self.delivery().find_service_name(id)
    }

    /// Returns the local agent with the alias `name`, and starts it first if it is a service that
    /// is not running.
    pub fn resolve_alias_or_start_service(&mut self, name: &str) -> Option<AgentId> {
        self.run_and_dispatch(|node| node.delivery_mut().resolve_alias_or_start_service(name))
    }
}
