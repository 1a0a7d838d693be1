//! An agent's usage of the budgets that its launch certificate and its host allow.

use wayfare_control::{Budget, Resource, Usage};
use wayfare_protocol::AgentId;

use super::HostState;

impl HostState {
    /// Returns the usage of agent `id`, or `None` if it is not on this host.
    pub fn get_usage(&self, id: &AgentId) -> Option<Usage> {
        let credentials = self.node.get_credentials(id)?;
        let (granted, remaining) = (credentials.children_granted(), credentials.children_left());
        let mut budgets = vec![
            Budget::new(Resource::Hops, credentials.hops(), credentials.hops_granted()),
            Budget::new(Resource::Children, granted.saturating_sub(remaining), granted),
        ];
        budgets
            .extend(self.local_agents.get(id).into_iter().flat_map(|handle| handle.list_budgets()));
        Some(Usage {
            budgets,
            expires: credentials.expires().map(|time| time.as_millis()),
            itinerary: credentials.list_hosts_in_visit_order().map(ToString::to_string).collect(),
        })
    }
}
