//! Proxy agents for programs outside the network.
//!
//! Only agents have mailboxes and names, so a host registers a proxy for each client of its
//! facilitator. A proxy has no image and never migrates. A *guest* proxy's credentials mark it as
//! such, and its mail is unauthenticated. A client with a *token* acts for this host's owner.

use chacha20::rand_core::Rng;

use crate::node::components::{NameService, NameServiceMut};
use crate::wire::codec::compute_digest;
use crate::{AgentId, Launch, Name};

impl NameService<'_> {
    /// See [`Node::find_client_proxy`](crate::Node::find_client_proxy).
    pub fn find_client_proxy(self, name: &Name) -> Option<AgentId> {
        let credentials = self.agents().get_credentials(self.get_cached_name_holder(name)?)?;
        (credentials.is_client() && !credentials.is_guest()).then(|| credentials.id().clone())
    }

    /// See [`Node::has_token`](crate::Node::has_token).
    pub fn has_token(self, name: &Name) -> bool {
        self.names.tables.tokens.contains_key(name)
    }

    /// See [`Node::is_token_for`](crate::Node::is_token_for).
    pub fn is_token_for(self, name: &Name, token: &str) -> bool {
        // KQML's words ignore case, and some clients print them in capitals.
        self.names.tables.tokens.get(name)
            == Some(&compute_digest("token", &token.to_ascii_lowercase()))
    }
}

impl NameServiceMut<'_> {
    /// See [`Node::create_client_proxy`](crate::Node::create_client_proxy).
    pub fn create_client_proxy(&mut self, is_guest: bool) -> AgentId {
        self.agents_mut().launch_agent(Launch::for_client(is_guest))
    }

    /// See [`Node::remove_client_proxy`](crate::Node::remove_client_proxy).
    pub fn remove_client_proxy(&mut self, id: &AgentId) {
        if self.agents().get_credentials(id).is_some_and(|credentials| credentials.is_client()) {
            self.agents_mut().remove_pending_report(id);
            self.migration_mut().remove_local_agent(id, None);
            self.agents.tables.statuses.remove(id);
            self.context.records.names.remove_where(|_, holder| holder.agent == *id);
            self.names.tables.known_names.remove_where(|_, holder| holder.agent == *id);
        }
    }

    /// A guest or a browser lasts only as long as its connection, so none outlives a restart.
    pub fn remove_transient_proxies(&mut self) {
        let guests = self
            .context
            .records
            .local_agents
            .iter()
            .filter(|(_, it)| it.credentials.is_transient());
        for id in guests.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.remove_client_proxy(&id);
        }
    }

    /// See [`Node::issue_token`](crate::Node::issue_token).
    pub fn issue_token(&mut self, name: Name) -> String {
        let mut secret = [0; 20];
        self.context.rng.fill_bytes(&mut secret);
        let token = format!("wft-{}", data_encoding::HEXLOWER.encode(&secret));
        self.names.tables.tokens.insert(name, compute_digest("token", &token));
        token
    }

    /// See [`Node::revoke_token`](crate::Node::revoke_token).
    pub fn revoke_token(&mut self, name: &Name) -> bool {
        self.names.tables.tokens.remove(name).is_some()
    }
}
