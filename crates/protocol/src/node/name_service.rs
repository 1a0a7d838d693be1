//! Network-wide names.
//!
//! Only the *name server* assigns names. It is one member, initially the founder, unless there is a
//! cluster. A name resolves only to an id, from which mail is routed as usual. Each host caches
//! responses on disk and uses them while the name server is offline.

pub(super) mod browsers;
mod clients;
pub(super) mod cluster;
mod handover;
pub(super) mod request;
mod server;
mod suspension;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::task::{Poll, ready};

use serde::{Deserialize, Serialize};

use self::request::{PendingRequest, ReplyTarget, Requester, TimeoutClass};
use self::server::DeferredRequest;
use self::tables::NameServiceTables;
use crate::members::Token;
use crate::node::action::Action;
use crate::node::components::{NameService, NameServiceMut};
use crate::node::scheduler::Uptime;
use crate::wire::envelope::AgentLocation;
use crate::wire::naming::NameQuery;
use crate::{AgentId, Error, JoinRole, Listing, Name, NameError, NameRequest, NameResponse};

/// The holder of a name: authoritative at the name server, cached elsewhere.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct NameHolder {
    pub agent: AgentId,
    pub owner: Name,
    location: AgentLocation,
    guests: bool,
    /// The name has been released, but mail from its last holder may still be in transit.
    pub is_former: bool,
}

/// The state of the name service.
#[derive(Default)]
pub(super) struct NameServiceState {
    requests: BTreeMap<Requester, PendingRequest>,
    by_nonce: BTreeMap<u64, Requester>,
    deferred_requests: Vec<DeferredRequest>,
    /// The name server is considered down until this time, because a request timed out.
    unresponsive_until: Uptime,
    /// The callers that wait for a suspended agent's image to be loaded.
    exports: BTreeMap<AgentId, Vec<ReplyTarget>>,
    last_request_id: u64,
    pub tables: NameServiceTables,
}

impl<'a> NameService<'a> {
    fn is_known_name(self, name: &Name) -> bool {
        self.names.tables.known_names.get(name).is_some_and(|holder| !holder.is_former)
    }

    /// Returns the last known holder of `name`.
    pub fn get_cached_name_holder(self, name: &Name) -> Option<&'a AgentId> {
        self.names.tables.known_names.get(name).map(|holder| &holder.agent)
    }
}

impl NameServiceMut<'_> {
    /// See [`Node::claim_global_name`](crate::Node::claim_global_name).
    pub fn claim_global_name(
        &mut self,
        id: &AgentId,
        name: &str,
        guests: bool,
    ) -> Poll<Result<(), Error>> {
        let credentials = Box::new(self.agents().get_active_agent(id)?.credentials.clone());
        let query = NameQuery::Claim { name: name.parse()?, guests, credentials };
        let listing =
            ready!(self.query_name_server(id, query, TimeoutClass::Normal))?.into_listing()?;
        self.cache_name_listing(&listing);
        Poll::Ready(Ok(()))
    }

    /// See [`Node::release_global_names`](crate::Node::release_global_names).
    pub fn release_global_names(&mut self, id: &AgentId) -> Poll<()> {
        let is_named_here =
            self.names.tables.known_names.values().any(|holder| holder.agent == *id);
        if let Some(credentials) =
            self.agents().get_credentials(id).filter(|it| is_named_here || it.has_left_home())
        {
            let query = NameQuery::Release(Box::new(credentials.clone()));
            if ready!(self.query_name_server(id, query, TimeoutClass::Optional)).is_ok() {
                self.names.tables.known_names.remove_where(|_, holder| holder.agent == *id);
            }
        }
        Poll::Ready(())
    }

    /// See [`Node::look_up_name`](crate::Node::look_up_name).
    pub fn look_up_name(
        &mut self,
        requester: &AgentId,
        name: &str,
    ) -> Poll<Result<Listing, Error>> {
        self.fetch_name_listing(requester, &name.parse()?, TimeoutClass::Unbounded)
    }

    pub fn fetch_name_listing(
        &mut self,
        requester: &AgentId,
        name: &Name,
        timeout_class: TimeoutClass,
    ) -> Poll<Result<Listing, Error>> {
        let query = NameQuery::NameRequest(NameRequest::Show(name.clone()));
        let shown = ready!(self.query_name_server(requester, query, timeout_class))
            .and_then(NameResponse::into_listing);
        match &shown {
            Ok(listing) => _ = self.cache_name_listing(listing),
            Err(Error::Name(NameError::Unknown(_) | NameError::Mistyped { .. })) => {
                self.mark_name_as_free(name);
            }
            Err(_) => {}
        }
        Poll::Ready(shown)
    }

    /// Returns the holder of `name`. The name server is queried each time, so that mail goes to a
    /// former holder only if the server is unreachable.
    pub fn resolve_name(
        &mut self,
        requester: &AgentId,
        name: &Name,
    ) -> Poll<Result<(AgentId, AgentLocation), Error>> {
        let is_known = self.view().is_known_name(name);
        let timeout_class = if is_known { TimeoutClass::Optional } else { TimeoutClass::Unbounded };
        let location = match ready!(self.fetch_name_listing(requester, name, timeout_class)) {
            Ok(Listing { host, hops, .. }) => Some(AgentLocation { host, hops }),
            Err(Error::Name(NameError::ServerDown { .. })) => None,
            Err(error) => return Poll::Ready(Err(error)),
        };
        let found = self.names.tables.known_names.get(name).and_then(|holder| {
            let contact =
                self.context.records.contacts.get(&(requester.clone(), holder.agent.clone()));
            contact.is_none_or(|contact| !contact.ended).then_some(())?;
            let location = self
                .delivery()
                .find_agent_location(&holder.agent, location.unwrap_or(holder.location.clone()))?;
            Some((holder.agent.clone(), location))
        });
        Poll::Ready(found.ok_or_else(|| NameError::Unknown(name.clone()).into()))
    }

    /// Cancels the pending name request of agent `id`, so that a later one is sent anew.
    pub fn cancel_agent_name_request(&mut self, id: &AgentId) {
        self.cancel_name_request(&Requester::Agent(id.clone()));
    }

    fn mark_name_as_free(&mut self, name: &Name) {
        if self.view().is_known_name(name)
            && let Some(holder) = self.names.tables.known_names.get_mut(name)
        {
            holder.is_former = true;
        }
    }

    /// Ensures that `get_cached_name_holder` has a result for an
    /// agent that waits for mail from `name`. If that result proves stale, the agent is woken.
    pub fn watch_name_holder(&mut self, id: &AgentId, name: &Name) -> Poll<Result<(), Error>> {
        if self.view().get_cached_name_holder(name).is_none() {
            return self.fetch_name_listing(id, name, TimeoutClass::Unbounded).map_ok(drop);
        }
        let requester = Requester::Listener(id.clone());
        if !self.names.requests.contains_key(&requester) {
            let query = NameQuery::NameRequest(NameRequest::Show(name.clone()));
            self.start_name_request(
                requester,
                self.context.get_name_server().clone(),
                query,
                TimeoutClass::Optional,
            );
        }
        Poll::Ready(Ok(()))
    }

    /// Caches `listing` and returns whether the holder changed. A location change is not stored,
    /// because mail is forwarded.
    fn cache_name_listing(&mut self, listing: &Listing) -> bool {
        let Listing { name, agent, owner, host, hops, guests, .. } = listing.clone();
        let known = self.names.tables.known_names.get(&name);
        let has_changed = known.is_none_or(|it| it.agent != agent || it.is_former);
        if has_changed {
            let holder = NameHolder {
                agent,
                owner,
                location: AgentLocation { host, hops },
                guests,
                is_former: false,
            };
            self.names.tables.known_names.insert(name, holder);
        }
        has_changed
    }

    fn query_name_server(
        &mut self,
        id: &AgentId,
        query: NameQuery,
        timeout_class: TimeoutClass,
    ) -> Poll<Result<NameResponse, Error>> {
        let requester = Requester::Agent(id.clone());
        if !self.names.requests.get(&requester).is_some_and(|it| it.query == query) {
            self.start_name_request(
                requester.clone(),
                self.context.get_name_server().clone(),
                query,
                timeout_class,
            );
        }
        self.take_name_response(&requester)
            .map_or_else(|| self.context.block_agent(id), Poll::Ready)
    }

    /// See [`Node::submit_name_request`](crate::Node::submit_name_request).
    pub fn submit_name_request(&mut self, request: NameRequest) -> u64 {
        let host = match &request {
            NameRequest::ShutDown { host, .. } => host.clone(),
            _ => self.context.get_name_server().clone(),
        };
        if let NameRequest::Wake(agent) = &request {
            self.migrations.expected_resumes.insert(agent.clone());
        }
        let is_large = matches!(request, NameRequest::Export(_));
        let timeout_class =
            if is_large { TimeoutClass::LargeResponse } else { TimeoutClass::Normal };
        self.names.last_request_id += 1;
        let requester = Requester::Owner(self.names.last_request_id);
        self.start_name_request(requester, host, NameQuery::NameRequest(request), timeout_class);
        self.names.last_request_id
    }

    /// See [`Node::take_owner_name_response`](crate::Node::take_owner_name_response).
    pub fn take_owner_name_response(
        &mut self,
        request_id: u64,
    ) -> Option<Result<NameResponse, Error>> {
        self.take_name_response(&Requester::Owner(request_id))
    }

    /// A host that joins a network stops being a name server, so it must have no names to keep.
    fn stop_serving_names(&mut self) -> Result<(), Error> {
        let mut names = self.context.records.names.iter();
        if let Some((name, _)) =
            names.find(|(_, holder)| self.agents().get_credentials(&holder.agent).is_some())
        {
            return Err(NameError::InUse(name.clone()).into());
        }
        self.context.records.names.remove_where(|_, _| true);
        self.names.tables.known_names.remove_where(|_, _| true);
        Ok(())
    }

    /// See [`Node::join_network`](crate::Node::join_network).
    pub fn join_network(&mut self, token: &str, endpoint: Option<String>) -> Result<(), Error> {
        let token: Token = token.parse()?;
        if token.network == self.context.records.directory.compute_network_id() {
            self.context
                .get_active_host_owner(&self.context.name)
                .ok_or_else(|| Error::Revoked(self.context.name.clone()))?;
            self.context.action_queue.push_immediate(Action::Joined(Ok(())));
            return Ok(());
        }
        if self.context.iter_members().count() > 1 {
            return Err(Error::AlreadyMember(self.context.get_founder_name()));
        }
        if let JoinRole::Replacement { host, .. } = &token.claims.body.role
            && *host != self.context.name
        {
            return Err(Error::WrongInvitee {
                host: host.clone(),
                local_host: self.context.name.clone(),
            });
        }
        self.stop_serving_names()?;
        self.membership_mut().start_join(token, endpoint);
        Ok(())
    }
}
