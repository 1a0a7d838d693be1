//! Address resolution.
//!
//! Mail is sequenced by agent id, so an alias must be resolved before sending. The sender blocks
//! for as long as the alias's host is offline. An id needs no lookup, but the first message to one
//! checks it if possible, so that a wrong id is reported as an error.

use std::task::{Poll, ready};
use std::time::Duration;

use chacha20::rand_core::Rng;
use wayfare_engine::agent::Address;

use crate::node::components::{Messaging, MessagingMut};
use crate::node::delivery::aliases::Lookup;
use crate::node::name_service::browsers::NamedAgent;
use crate::node::name_service::request::TimeoutClass;
use crate::node::network::path::Reachability;
use crate::node::scheduler::TaskKey;
use crate::types::limits::MAX_ALIAS;
use crate::wire::codec::sanitize_text;
use crate::wire::envelope::AgentLocation;
use crate::wire::{Packet, Query};
use crate::{AgentId, Error, Name, NameError, NameState, State};

/// How long the first message to an id waits for confirmation that the agent exists.
const ID_CHECK_TIMEOUT: Duration = Duration::from_secs(2);

pub(in crate::node) enum Recipient {
    Id(AgentId),
    Alias(Name, String),
    Global(Name),
}

impl<'a> Messaging<'a> {
    pub(super) fn parse_recipient(self, address: &Address) -> Result<Recipient, Error> {
        match address {
            Address::Word(word) if word.contains('/') => word.parse().map(Recipient::Id),
            Address::Word(word) => {
                let name = word.parse().map_err(|_| Error::BadId(sanitize_text(word)));
                name.map(Recipient::Global)
            }
            Address::At { host, name } => {
                let host = self.context.find_host(host)?;
                Ok(match name.parse() {
                    Ok(number) => Recipient::Id(AgentId { host, number }),
                    Err(_) if name.len() > MAX_ALIAS => return Err(Error::BadAlias),
                    Err(_) => Recipient::Alias(host, name.clone()),
                })
            }
        }
    }

    /// Returns the suggestion to report to `requester` if `alias` is unknown.
    fn find_alias_suggestion(
        self,
        requester: &AgentId,
        host: &Name,
        alias: &str,
    ) -> Option<String> {
        if *host != self.context.name {
            return self.router.lookups.get(requester)?.hint.clone();
        }
        let is_taken = self.router.aliases.contains_key(alias);
        self.delivery().find_nearest_alias(
            self.agents().get_credentials(requester).filter(|_| !is_taken)?.owner(),
            alias,
        )
    }

    /// Returns the suggestion packet to send before a negative lookup response.
    pub fn build_hint_packet(
        self,
        host: &Name,
        requester: &AgentId,
        query: &Query,
    ) -> Option<Packet> {
        let Query::Alias(alias) = query else { return None };
        let nearest =
            self.delivery().find_nearest_alias(self.context.get_member(host)?.owner(), alias)?;
        Some(Packet::Hint { requester: requester.clone(), query: query.clone(), nearest })
    }

    /// Returns the host whose lookup response the local agent `id` awaits.
    pub fn get_awaited_host(self, id: &AgentId) -> Option<&'a Name> {
        let lookup = self.router.lookups.get(id).filter(|it| it.answer.is_none());
        lookup
            .map(|lookup| &lookup.host)
            .or_else(|| self.name_service().get_awaited_name_server(id))
    }
}

impl MessagingMut<'_> {
    /// Returns the agent that `address` denotes for `requester`, and its last known location.
    pub fn resolve_address(
        &mut self,
        requester: &AgentId,
        address: &Address,
    ) -> Poll<Result<(AgentId, AgentLocation), Error>> {
        match self.view().parse_recipient(address)? {
            Recipient::Global(name) => self.name_service_mut().resolve_name(requester, &name),
            Recipient::Alias(host, alias) => {
                let unknown = Error::from_unknown_alias(
                    &host,
                    &alias,
                    self.view().find_alias_suggestion(requester, &host, &alias),
                );
                self.request_lookup(requester, host, Query::Alias(alias))
                    .map(|found| found.ok_or(unknown))
            }
            Recipient::Id(id) => {
                let contact = self.context.records.contacts.get(&(requester.clone(), id.clone()));
                let is_known = contact.is_some()
                    || self.agents().get_credentials(&id).is_some()
                    || self.agents.tables.forwarding_entries.contains_key(&id)
                    || self.agents().get_status(&id).is_some();
                let unknown = Error::UnknownAgent(id.to_string());
                if contact.is_some_and(|contact| contact.ended) {
                    return Poll::Ready(Err(unknown));
                }
                if is_known {
                    let location = contact
                        .map_or_else(|| AgentLocation::from_origin(&id), |it| it.location.clone());
                    let location = self.delivery().find_agent_location(&id, location);
                    return Poll::Ready(location.map(|location| (id, location)).ok_or(unknown));
                }
                self.context.get_member(&id.host).ok_or_else(|| {
                    self.context.records.directory.build_unknown_host_error(id.host.as_str())
                })?;
                self.request_lookup(requester, id.host, Query::Number(id.number))
                    .map(|found| found.ok_or(unknown))
            }
        }
    }

    pub fn handle_alias_hint(
        &mut self,
        host: &Name,
        requester: &AgentId,
        query: &Query,
        nearest: &str,
    ) {
        let lookup = self.router.lookups.get_mut(requester);
        if let Some(lookup) = lookup.filter(|it| it.host == *host && it.query == *query) {
            lookup.hint = Some(sanitize_text(nearest));
        }
    }

    fn request_lookup(
        &mut self,
        requester: &AgentId,
        host: Name,
        query: Query,
    ) -> Poll<Option<(AgentId, AgentLocation)>> {
        if host == self.context.name {
            return Poll::Ready(self.resolve_query_locally(&query));
        }
        let task = TaskKey::Lookup(requester.clone());
        match self.router.lookups.get_mut(requester) {
            Some(lookup) if lookup.host == host && lookup.query == query => {
                if let Some(answer) = lookup.answer.take() {
                    self.router.lookups.remove(requester);
                    return Poll::Ready(answer);
                }
            }
            _ => {
                self.network_mut().reset_reachability(&host);
                let (nonce, started_at) =
                    (self.context.rng.next_u64(), self.context.scheduler.now());
                let lookup = Lookup { host, query, nonce, started_at, answer: None, hint: None };
                self.router.lookups.insert(requester.clone(), lookup);
                self.context.scheduler.schedule_retransmission(task);
                self.agents_mut().schedule_report(requester);
            }
        }
        self.context.block_agent(requester)
    }

    pub fn resolve_query_locally(&mut self, query: &Query) -> Option<(AgentId, AgentLocation)> {
        let id = match query {
            Query::Alias(alias) => self.delivery_mut().resolve_alias_or_start_service(alias)?,
            Query::Number(number) => AgentId { host: self.context.name.clone(), number: *number },
        };
        self.delivery()
            .find_agent_location(&id, AgentLocation::from_origin(&id))
            .map(|location| (id, location))
    }

    pub fn poll_lookup(&mut self, requester: &AgentId) {
        let Some(lookup) = self.router.lookups.get(requester).filter(|it| it.answer.is_none())
        else {
            return;
        };
        let (host, query, nonce) = (lookup.host.clone(), lookup.query.clone(), lookup.nonce);
        let (task, deadline) =
            (TaskKey::Lookup(requester.clone()), lookup.started_at + ID_CHECK_TIMEOUT);
        let reachability = self.network_mut().resolve_path(&task, &host);
        if let Query::Number(number) = query {
            if matches!(reachability, Reachability::Absent { .. })
                || deadline <= self.context.scheduler.now()
            {
                let id = AgentId { host: host.clone(), number };
                let location = AgentLocation::from_origin(&id);
                return self.handle_lookup_response(&host, requester, nonce, Some((id, location)));
            }
            self.context.scheduler.schedule_at(deadline, task.clone());
        } else if self.context.records.directory.get_active_member(&host).is_none() {
            return self.handle_lookup_response(&host, requester, nonce, None);
        }
        if let Some(path) = reachability.into_any_path()
            && self.context.scheduler.try_start_transmission(&task, &path, nonce, 0)
        {
            self.network_mut().send_packet(
                &host,
                &path,
                Packet::Lookup { requester: requester.clone(), nonce, query },
            );
        }
    }

    pub fn handle_lookup_response(
        &mut self,
        host: &Name,
        requester: &AgentId,
        nonce: u64,
        found: Option<(AgentId, AgentLocation)>,
    ) {
        let lookup = self.router.lookups.get_mut(requester);
        if let Some(lookup) = lookup.filter(|it| it.host == *host && it.nonce == nonce) {
            lookup.answer = Some(found);
            self.context.scheduler.remove_task(&TaskKey::Lookup(requester.clone()));
            self.agents_mut().schedule_report(requester);
            self.context.wake_agent(requester);
        }
    }

    /// See [`Node::find_named_agent`](crate::Node::find_named_agent).
    pub fn find_named_agent(
        &mut self,
        requester: &AgentId,
        name: &Name,
    ) -> Poll<Result<NamedAgent, Error>> {
        let global_address = Address::Word(name.to_string());
        let (agent, owner, address) = match ready!(self.name_service_mut().fetch_name_listing(
            requester,
            name,
            TimeoutClass::Optional
        )) {
            Ok(listing) if listing.life == NameState::Active => {
                (listing.agent, listing.owner, global_address)
            }
            Ok(listing) => return Poll::Ready(Err(NameError::ShutDown(listing.agent).into())),
            Err(error) => {
                match self.names.tables.known_names.get(name).filter(|it| !it.is_former) {
                    Some(holder) => (holder.agent.clone(), holder.owner.clone(), global_address),
                    None => {
                        let local_holder = self
                            .delivery()
                            .get_alias_holder(name.as_str())
                            .and_then(|id| self.agents().get_credentials(id));
                        let (agent, owner) =
                            local_holder.map(|it| (it.id(), it.owner())).ok_or(error)?;
                        (agent.clone(), owner.clone(), Address::Word(agent.to_string()))
                    }
                }
            }
        };
        let state = self
            .view()
            .get_agent_state(&agent)
            .or_else(|| self.agents().get_status(&agent).map(|it| it.state));
        Poll::Ready(Ok(NamedAgent {
            is_sleeping: state == Some(State::Sleeping),
            agent,
            owner,
            address,
        }))
    }
}
