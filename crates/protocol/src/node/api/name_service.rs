//! The public methods that `Node` routes to `name_service`.

use std::task::Poll;

use crate::node::Node;
use crate::node::name_service::cluster::NameServerKeys;
use crate::{AgentId, Error, Image, Listing, Name, NameRequest, NameResponse, Write};

impl Node {
    /// Starts joining with `token`, at the address `endpoint` if one is given. The result is an
    /// [`Action::Joined`](crate::Action::Joined), immediately if this host is already a member of
    /// that network.
    pub fn join_network(&mut self, token: &str, endpoint: Option<String>) -> Result<(), Error> {
        self.run_and_dispatch(|node| node.name_service_mut().join_network(token, endpoint))
    }

    /// Registers the network-wide `name` for agent `id`, which keeps it across migrations until it
    /// ends.
    pub fn claim_global_name(
        &mut self,
        id: &AgentId,
        name: &str,
        guests: bool,
    ) -> Poll<Result<(), Error>> {
        self.run_and_dispatch(|node| node.name_service_mut().claim_global_name(id, name, guests))
    }

    /// Releases the network-wide names of agent `id`, if the name server is reachable.
    pub fn release_global_names(&mut self, id: &AgentId) -> Poll<()> {
        self.run_and_dispatch(|node| node.name_service_mut().release_global_names(id))
    }

    /// Returns the name server's current listing of `name`. `requester` blocks while the server is
    /// offline.
    pub fn look_up_name(
        &mut self,
        requester: &AgentId,
        name: &str,
    ) -> Poll<Result<Listing, Error>> {
        self.run_and_dispatch(|node| node.name_service_mut().look_up_name(requester, name))
    }

    /// Starts a request for this host's owner. Returns the id for
    /// [`take_owner_name_response`](Self::take_owner_name_response).
    pub fn submit_name_request(&mut self, request: NameRequest) -> u64 {
        self.run_and_dispatch(|node| node.name_service_mut().submit_name_request(request))
    }

    /// Returns the response to `request_id`, once. Every request eventually gets one.
    pub fn take_owner_name_response(
        &mut self,
        request_id: u64,
    ) -> Option<Result<NameResponse, Error>> {
        self.run_and_dispatch(|node| node.name_service_mut().take_owner_name_response(request_id))
    }

    /// Creates a proxy agent for one request. [`Node::remove_client_proxy`] ends it.
    pub fn create_browser_proxy(&mut self) -> AgentId {
        self.run_and_dispatch(|node| node.name_service_mut().create_browser_proxy())
    }

    /// Creates a proxy agent for a facilitator client and returns its id.
    pub fn create_client_proxy(&mut self, is_guest: bool) -> AgentId {
        self.run_and_dispatch(|node| node.name_service_mut().create_client_proxy(is_guest))
    }

    /// Ends the proxy `id` and leaves no record, so that transient clients use no disk space.
    pub fn remove_client_proxy(&mut self, id: &AgentId) {
        self.run_and_dispatch(|node| node.name_service_mut().remove_client_proxy(id))
    }

    /// Returns the proxy that has kept `name` and its mail since the token's client last connected.
    pub fn find_client_proxy(&self, name: &Name) -> Option<AgentId> {
        self.name_service().find_client_proxy(name)
    }

    /// Creates the token for `name`, replacing any earlier one. Only its hash is stored.
    pub fn issue_token(&mut self, name: Name) -> String {
        self.run_and_dispatch(|node| node.name_service_mut().issue_token(name))
    }

    /// Revokes the token for `name`. Returns whether one existed.
    pub fn revoke_token(&mut self, name: &Name) -> bool {
        self.run_and_dispatch(|node| node.name_service_mut().revoke_token(name))
    }

    /// Returns whether a token exists for `name`.
    pub fn has_token(&self, name: &Name) -> bool {
        self.name_service().has_token(name)
    }

    /// Returns whether `token` is the current token for `name`.
    pub fn is_token_for(&self, name: &Name, token: &str) -> bool {
        self.name_service().is_token_for(name, token)
    }

    /// Returns the keys for running the cluster's name server, if this host is an admin that has
    /// them.
    pub fn get_name_server_keys(&self) -> Option<NameServerKeys> {
        self.name_service().get_name_server_keys()
    }

    /// The records with which the name server starts in an empty cluster. Only the founder has
    /// them.
    pub fn build_initial_name_server_records(&self) -> Option<Vec<Write>> {
        self.name_service().build_initial_name_server_records()
    }

    /// Migrates the founder's suspended agents and drops its names. Call it once the cluster has
    /// the name server's records.
    pub fn finish_name_server_handover(&mut self) {
        self.run_and_dispatch(|node| node.name_service_mut().finish_name_server_handover())
    }

    /// Makes `host` the name server. With `immediately` it does not wait for the old server's
    /// table.
    pub fn appoint_name_server(&mut self, host: &str, immediately: bool) -> Result<(), Error> {
        self.run_and_dispatch(|node| node.name_service_mut().appoint_name_server(host, immediately))
    }

    /// Returns whether the local agent `id` has no pending migration, so that
    /// [`suspend_agent`](Self::suspend_agent) can begin.
    pub fn may_suspend_agent(&self, id: &AgentId) -> bool {
        self.name_service().may_suspend_agent(id)
    }

    /// Answers [`Action::Suspend`](crate::Action::Suspend). It ends in
    /// [`Action::Migrated`](crate::Action::Migrated), or else the agent continues as soon as it has
    /// no [outcome](Self::poll_migration_outcome) pending.
    pub fn suspend_agent(&mut self, id: &AgentId, image: Image) {
        self.run_and_dispatch(|node| node.name_service_mut().suspend_agent(id, image))
    }
}
