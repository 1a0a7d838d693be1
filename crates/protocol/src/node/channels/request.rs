//! A request on which a local agent is blocked, sent to the host of the target agent.
//!
//! Unlike mail, it does not wait for an offline host. It follows forwarding entries from host to
//! host and is lost on restart. If the next host is down, a locate request is broadcast.

use std::task::{Poll, ready};
use std::time::Duration;

use chacha20::rand_core::Rng;
use wayfare_engine::Fault;
use wayfare_engine::agent::Address;

use super::error::ChannelError;
use super::{Peer, Polled, Stage};
use crate::node::components::ChannelsMut;
use crate::node::network::path::Reachability;
use crate::node::scheduler::{TaskKey, Uptime};
use crate::types::limits::MAX_ALIAS;
use crate::wire::channel_packet::{ChannelPacket, ChannelQuery, CloseReason, Response, Target};
use crate::wire::codec::sanitize_text;
use crate::wire::envelope::AgentLocation;
use crate::wire::{Frame, Packet};
use crate::{AgentId, Error, Name, NameError};

/// The timeout for a request's final response.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// The delay before retrying a host that could not answer yet.
const RETRY_DELAY: Duration = Duration::from_millis(100);
/// How long to wait for a locate response when the target's last known host is down.
const LOCATE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct PendingRequest {
    host: Name,
    query: ChannelQuery,
    nonce: u64,
    started_at: Uptime,
    not_before: Uptime,
    /// Whether a host has answered `RetryLater` at least once.
    was_deferred: bool,
    /// The deadline of the locate request, set while the host is down.
    locate_deadline: Option<Uptime>,
    outcome: Option<Result<(), Fault>>,
}

impl PendingRequest {
    /// Returns the id of the requester's endpoint, if the request opens a channel.
    fn get_endpoint_id(&self) -> Option<u64> {
        if let ChannelQuery::OpenChannel { from, .. } = self.query { Some(from) } else { None }
    }

    /// Returns the target agent's id, once it is known.
    fn get_target_id(&self) -> Option<&AgentId> {
        match &self.query {
            ChannelQuery::OpenChannel { target: Target::Id(id), .. }
            | ChannelQuery::Kill { target: Target::Id(id), .. } => Some(id),
            _ => None,
        }
    }
}

fn build_unknown_target_error(host: &Name, target: &Target, nearest: Option<String>) -> Error {
    match target {
        Target::Id(id) => Error::UnknownAgent(id.to_string()),
        Target::Alias(name) => Error::from_unknown_alias(host, name, nearest),
    }
}

impl ChannelsMut<'_> {
    /// Sends the query that `build_query` returns, unless one is pending. For `OpenChannel`, the
    /// result is the id of the requester's endpoint.
    pub(super) fn poll_or_start_channel_request(
        &mut self,
        id: &AgentId,
        build_query: impl FnOnce(&mut Self) -> Polled<(Name, ChannelQuery)>,
    ) -> Polled<Option<u64>> {
        if let Some(request) = self.meetings.requests.get(id) {
            let outcome =
                request.outcome.clone().map(|outcome| outcome.map(|()| request.get_endpoint_id()));
            return outcome.map_or_else(|| self.context.block_agent(id), Poll::Ready);
        }
        let (host, query) = ready!(build_query(self))?;
        let started_at = self.context.scheduler.now();
        let (nonce, not_before, was_deferred, locate_deadline, outcome) = Default::default();
        let request = PendingRequest {
            host,
            query,
            nonce,
            started_at,
            not_before,
            was_deferred,
            locate_deadline,
            outcome,
        };
        self.meetings.requests.insert(id.clone(), request);
        self.retry_channel_request(id);
        self.context.block_agent(id)
    }

    /// See [`Node::cancel_agent_request`](crate::Node::cancel_agent_request).
    pub fn cancel_agent_request(&mut self, id: &AgentId) {
        self.name_service_mut().cancel_agent_name_request(id);
        if let Some(number) = self.remove_channel_request(id) {
            self.close_endpoint(number, CloseReason::Closed);
        }
    }

    /// Returns the id of the request's endpoint, if any.
    pub(super) fn remove_channel_request(&mut self, id: &AgentId) -> Option<u64> {
        self.context.scheduler.remove_task(&TaskKey::ChannelRequest(id.clone()));
        self.meetings.requests.remove(id)?.get_endpoint_id()
    }

    /// Returns the first host to query about `address`, and the target to name.
    pub(super) fn resolve_channel_target(
        &mut self,
        requester: &AgentId,
        address: &Address,
    ) -> Polled<(Name, Target)> {
        let id = match address {
            Address::At { host, name } => match (self.context.find_host(host)?, name.parse()) {
                (host, Ok(number)) => AgentId { host, number },
                _ if name.len() > MAX_ALIAS => return Poll::Ready(Err(Error::BadAlias.into())),
                (host, Err(_)) => return Poll::Ready(Ok((host, Target::Alias(name.clone())))),
            },
            Address::Word(word) => match word.parse::<AgentId>() {
                Ok(id) => id,
                Err(_) => {
                    let (id, location) =
                        ready!(self.messaging_mut().resolve_address(requester, address))?;
                    return Poll::Ready(Ok((location.host, Target::Id(id))));
                }
            },
        };
        self.context.get_member(&id.host).ok_or_else(|| {
            self.context.records.directory.build_unknown_host_error(id.host.as_str())
        })?;
        let contact = self.context.records.contacts.get(&(requester.clone(), id.clone()));
        let location = contact
            .map_or_else(|| AgentLocation::from_origin(&id), |contact| contact.location.clone());
        // This host has the best information on an agent that is local or was launched here.
        let is_known =
            self.agents().get_credentials(&id).is_some() || self.agents().get_status(&id).is_some();
        let location = self.delivery().find_agent_location(&id, location).filter(|_| !is_known);
        let host = location.map_or_else(|| self.context.name.clone(), |location| location.host);
        Poll::Ready(Ok((host, Target::Id(id))))
    }

    fn retry_channel_request(&mut self, id: &AgentId) {
        let Some(request) = self.meetings.requests.get_mut(id) else { return };
        (request.nonce, request.locate_deadline) = (self.context.rng.next_u64(), None);
        let host = request.host.clone();
        if host != self.context.name {
            self.network_mut().reset_reachability(&host);
        }
        self.context.scheduler.schedule_retransmission(TaskKey::ChannelRequest(id.clone()));
    }

    pub fn poll_channel_request(&mut self, id: &AgentId) {
        let request = self.meetings.requests.get(id);
        let Some(request) = request.filter(|request| request.outcome.is_none()) else { return };
        let (task, now) = (TaskKey::ChannelRequest(id.clone()), self.context.scheduler.now());
        let (host, nonce) = (request.host.clone(), request.nonce);
        if request.started_at + REQUEST_TIMEOUT <= now {
            let reason = "it gave no answer in time".to_owned();
            return self
                .complete_channel_request(id, Err(Error::Unreachable { host, reason }.into()));
        }
        if now < request.not_before {
            return self.context.scheduler.schedule_at(request.not_before, task);
        }
        self.context.scheduler.schedule_at(request.started_at + REQUEST_TIMEOUT, task.clone());
        let packet =
            ChannelPacket::Request { requester: id.clone(), nonce, query: request.query.clone() };
        if host == self.context.name {
            return self.deliver_channel_packet_locally(packet);
        }
        match self.network_mut().resolve_path(&task, &host).require_low_latency() {
            Reachability::Live(path)
                if self.context.scheduler.try_start_transmission(&task, &path, nonce, 0) =>
            {
                self.network_mut().send_packet(&host, &path, Packet::Channel(Box::new(packet)));
            }
            Reachability::Absent { error, .. } => match self.broadcast_locate_request(id) {
                Some(deadline) if now < deadline => {
                    self.context.scheduler.schedule_at(deadline, task)
                }
                _ => self.complete_channel_request(id, Err(error.into_error(&host).into())),
            },
            Reachability::Live(_) | Reachability::Searching => {}
        }
    }

    /// Broadcasts one locate request for the target of `requester`. Returns its deadline.
    fn broadcast_locate_request(&mut self, requester: &AgentId) -> Option<Uptime> {
        let request = self.meetings.requests.get_mut(requester)?;
        let agent = request.get_target_id()?.clone();
        if request.locate_deadline.is_some() {
            return request.locate_deadline;
        }
        let deadline =
            *request.locate_deadline.insert(self.context.scheduler.now() + LOCATE_TIMEOUT);
        let frame = Frame::Locate { agent, requester: self.context.name.clone() };
        self.network_mut().broadcast_frame(None, &frame);
        Some(deadline)
    }

    /// Redirects to `host` the requests for `agent` that were blocked by a host that is down.
    pub fn redirect_channel_requests(&mut self, agent: &AgentId, host: &Name) {
        let mut requesters = Vec::new();
        for (requester, request) in &mut self.meetings.requests {
            if request.locate_deadline.is_some() && request.get_target_id() == Some(agent) {
                request.host = host.clone();
                requesters.push(requester.clone());
            }
        }
        requesters.iter().for_each(|requester| self.retry_channel_request(requester));
    }

    pub(super) fn handle_channel_response(
        &mut self,
        host: &Name,
        id: &AgentId,
        nonce: u64,
        response: Response,
    ) {
        let is_awaited = |it: &&mut PendingRequest| {
            it.host == *host && it.nonce == nonce && it.outcome.is_none()
        };
        let Some(request) = self.meetings.requests.get_mut(id).filter(is_awaited) else {
            return;
        };
        let outcome = match (response, &mut request.query) {
            (
                Response::Opened(agent, number),
                ChannelQuery::OpenChannel { credentials, from, purpose, .. },
            ) => {
                let (from, purpose, account) = (*from, *purpose, credentials.owner().clone());
                let peer = Peer { agent, host: host.clone(), number };
                self.add_endpoint(from, (id.clone(), account), purpose, peer, Stage::Requesting);
                Ok(())
            }
            (Response::Killed, ChannelQuery::Kill { .. })
            | (Response::Echoed, ChannelQuery::Echo { .. }) => Ok(()),
            // It was in the middle of a jump when it was killed, and has ended since.
            (Response::Unknown | Response::Mistyped(_), ChannelQuery::Kill { .. })
                if request.was_deferred =>
            {
                Ok(())
            }
            (Response::Moved(agent, location), query) => {
                query.target_mut().into_iter().for_each(|it| *it = Target::Id(agent.clone()));
                request.host = location.host;
                return self.retry_channel_request(id);
            }
            (Response::RetryLater, _) => {
                (request.was_deferred, request.not_before) =
                    (true, self.context.scheduler.now() + RETRY_DELAY);
                return self.retry_channel_request(id);
            }
            (
                Response::Unknown,
                ChannelQuery::OpenChannel { target, .. } | ChannelQuery::Kill { target, .. },
            ) => Err(build_unknown_target_error(host, target, None).into()),
            (
                Response::Mistyped(nearest),
                ChannelQuery::OpenChannel { target, .. } | ChannelQuery::Kill { target, .. },
            ) => {
                Err(build_unknown_target_error(host, target, Some(sanitize_text(&nearest))).into())
            }
            (Response::InvalidCredentials, _) => {
                Err(ChannelError::InvalidCredentials(host.clone()).into())
            }
            (Response::Suspended(agent), _) => Err(Error::Name(NameError::ShutDown(agent)).into()),
            (Response::TooManyChannels, _) => Err(ChannelError::TooManyChannels.into()),
            (Response::OtherOwner, _) => Err(ChannelError::OtherOwner.into()),
            (Response::Untrusted, _) => Err(ChannelError::Untrusted.into()),
            _ => return,
        };
        self.complete_channel_request(id, outcome);
    }

    fn complete_channel_request(&mut self, id: &AgentId, outcome: Result<(), Fault>) {
        if let Some(request) = self.meetings.requests.get_mut(id) {
            request.outcome = Some(outcome);
        }
        self.context.scheduler.remove_task(&TaskKey::ChannelRequest(id.clone()));
        self.context.wake_agent(id);
    }
}
