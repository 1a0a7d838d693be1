//! Host-local aliases, and the lookups that wait for another host to resolve one.

use crate::node::components::{Delivery, DeliveryMut};
use crate::node::scheduler::{TaskKey, Uptime};
use crate::types::limits::{MAX_ALIAS, MAX_ALIASES};
use crate::wire::Query;
use crate::wire::codec::sanitize_text;
use crate::wire::envelope::AgentLocation;
use crate::{AgentId, Error, Name};

/// A lookup on which a local agent is blocked. After a restart the agent repeats it.
pub(in crate::node) struct Lookup {
    pub host: Name,
    pub query: Query,
    pub nonce: u64,
    pub started_at: Uptime,
    pub answer: Option<Option<(AgentId, AgentLocation)>>,
    pub hint: Option<String>,
}

impl<'a> Delivery<'a> {
    /// Returns the local agent that holds `alias`.
    pub fn get_alias_holder(self, alias: &str) -> Option<&'a AgentId> {
        self.router.aliases.get(alias)
    }

    /// Returns the service name or alias of `owner` closest to the unknown `alias`. Other owners'
    /// aliases are not disclosed.
    pub fn find_nearest_alias(self, owner: &Name, alias: &str) -> Option<String> {
        let has_same_owner = |holder| {
            self.agents()
                .get_credentials(holder)
                .is_some_and(|credentials| credentials.owner() == owner)
        };
        let own_aliases = self.router.aliases.iter().filter(|(_, holder)| has_same_owner(holder));
        let known = own_aliases.map(|(name, _)| name).chain(self.router.services.keys());
        crate::find_closest_name(alias, known).map(|nearest| sanitize_text(nearest))
    }
}

impl DeliveryMut<'_> {
    /// See [`Node::claim_alias`](crate::Node::claim_alias).
    pub fn claim_alias(&mut self, id: &AgentId, name: &str) -> Result<(), Error> {
        let alias_count = self.agents().get_active_agent(id)?.aliases.len();
        if name.is_empty() || name.len() > MAX_ALIAS || name.parse::<u64>().is_ok() {
            return Err(Error::BadAlias);
        }
        // The facilitator's name is kept for it also while its port is closed.
        let credentials = &self.agents().get_active_agent(id)?.credentials;
        let is_reserved = self.router.services.contains_key(name)
            || name == "facilitator" && !credentials.is_client();
        if is_reserved && credentials.has_left_home() {
            return Err(Error::ServiceName(name.to_owned()));
        }
        match self.router.aliases.get(name) {
            Some(holder) if holder == id => return Ok(()),
            Some(holder) => {
                return Err(Error::AliasTaken {
                    name: sanitize_text(name),
                    holder: holder.clone(),
                });
            }
            None if alias_count == MAX_ALIASES => {
                return Err(Error::from_exceeded_limit("the agent's names", MAX_ALIASES));
            }
            None => self.router.aliases.insert(name.to_owned(), id.clone()),
        };
        if let Some(agent_record) = self.context.records.local_agents.get_mut(id) {
            agent_record.aliases.push(name.to_owned());
        }
        Ok(())
    }

    /// See [`Node::release_aliases`](crate::Node::release_aliases).
    pub fn release_aliases(&mut self, id: &AgentId) {
        let Some(agent_record) = self.context.records.local_agents.get_mut(id) else { return };
        for alias in agent_record.aliases.drain(..) {
            self.router.aliases.remove(&alias);
        }
    }

    pub(super) fn cancel_lookup(&mut self, requester: &AgentId) {
        self.router.lookups.remove(requester);
        self.context.scheduler.remove_task(&TaskKey::Lookup(requester.clone()));
    }
}
