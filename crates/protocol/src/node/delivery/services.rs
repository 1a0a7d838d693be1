//! The aliases that a host reserves for its services.
//!
//! Services start on demand. A local or remote lookup of the alias registers an agent to hold it,
//! so that the following message has a mailbox. The host then supplies the program. If that agent
//! ends, the next lookup creates another.

use crate::node::action::Action;
use crate::node::components::{Delivery, DeliveryMut};
use crate::{AgentId, Launch};

impl<'a> Delivery<'a> {
    /// See [`Node::find_service_name`](crate::Node::find_service_name).
    pub fn find_service_name(self, id: &AgentId) -> Option<&'a str> {
        let names = &self.context.records.local_agents.get(id)?.aliases;
        names.iter().find(|name| self.router.services.contains_key(*name)).map(String::as_str)
    }
}

impl DeliveryMut<'_> {
    /// See [`Node::register_service`](crate::Node::register_service).
    pub fn register_service(&mut self, name: &str, code: &[u8]) {
        let launch = Launch { lifetime: None, ..Launch::new(code) };
        self.router.services.insert(name.to_owned(), launch);
    }

    /// See [`Node::resolve_alias_or_start_service`](crate::Node::resolve_alias_or_start_service).
    pub fn resolve_alias_or_start_service(&mut self, name: &str) -> Option<AgentId> {
        if let Some(holder) = self.router.aliases.get(name) {
            return Some(holder.clone());
        }
        let launch = self.router.services.get(name)?.clone();
        let id = self.agents_mut().launch_agent(launch);
        self.claim_alias(&id, name).ok()?;
        self.context.action_queue.push_immediate(Action::StartService(id.clone()));
        Some(id)
    }
}
