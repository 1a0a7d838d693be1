//! Requests from one agent to another: a meeting, a call or a kill. Each must be followed by
//! [`Node::cancel_agent_request`](crate::Node::cancel_agent_request).

use std::task::{Poll, ready};

use chacha20::rand_core::Rng;
use wayfare_engine::agent::Address;
use wayfare_engine::agent::meeting::{Call, MeetingReply};

use super::error::ChannelError;
use super::{ChannelEndpoint, PeerClose, Polled, Stage};
use crate::AgentId;
use crate::node::components::{Channels, ChannelsMut};
use crate::wire::channel_packet::{ChannelQuery, CloseReason, Purpose};
use crate::wire::codec;

impl ChannelEndpoint {
    /// Returns whether the peer migrated before accepting, which makes a retry safe.
    fn was_missed(&self) -> bool {
        matches!(
            (&self.stage, &self.peer_close),
            (Stage::Requesting, Some(PeerClose::Closed(CloseReason::Jumped)))
        )
    }
}

impl Channels<'_> {
    /// When two agents request each other, the one with the higher id cancels its request and
    /// accepts.
    fn find_simultaneous_request(self, id: &AgentId, other: &AgentId) -> Option<u64> {
        let queue = self.meetings.waiting.get(&(id.clone(), Purpose::Meeting))?;
        let is_theirs = |number: &u64| self.meetings.endpoints[number].peer.agent == *other;
        queue.iter().copied().find(is_theirs).filter(|_| other < id)
    }
}

impl ChannelsMut<'_> {
    /// See [`Node::request_meeting`](crate::Node::request_meeting).
    pub fn request_meeting(&mut self, id: &AgentId, to: &Address) -> Polled {
        let (number, endpoint) = ready!(self.open_channel(id, to, Purpose::Meeting))?;
        if let Stage::Open = endpoint.stage {
            self.remove_channel_request(id);
            return Poll::Ready(Ok(MeetingReply::Met(self.view().build_meeting_handle(number))));
        }
        if let Some(error) = endpoint.get_peer_error() {
            return Poll::Ready(Err(error.into()));
        }
        let other = endpoint.peer.agent.clone();
        let Some(theirs) = self.view().find_simultaneous_request(id, &other) else {
            return self.context.block_agent(id);
        };
        self.cancel_agent_request(id);
        // The peer must receive the close first, or it could accept a cancelled request.
        self.poll_meeting(number);
        self.accept_endpoint(theirs);
        Poll::Ready(Ok(MeetingReply::Met(self.view().build_meeting_handle(theirs))))
    }

    /// See [`Node::call`](crate::Node::call).
    pub fn call(&mut self, id: &AgentId, to: &Address, call: &Call) -> Polled {
        let (number, endpoint) = ready!(self.open_channel(id, to, Purpose::Call))?;
        if let Some(message) = endpoint.flow.read() {
            let decode_error = || {
                ChannelError::Disconnected(
                    endpoint.peer.agent.clone(),
                    "its answer is damaged".into(),
                )
            };
            let outcome = codec::decode(&message)
                .ok_or_else(|| ChannelError::UnknownCallOutcome(decode_error().into()))?;
            return Poll::Ready(Ok(MeetingReply::Returned(outcome)));
        }
        if let Some(error) = endpoint.get_peer_error() {
            let may_have_run = endpoint.flow.has_written()
                && (matches!(endpoint.stage, Stage::Open)
                    || matches!(error, ChannelError::Disconnected(..)));
            let error =
                if may_have_run { ChannelError::UnknownCallOutcome(error.into()) } else { error };
            return Poll::Ready(Err(error.into()));
        }
        if !endpoint.flow.has_written() {
            self.write_to_endpoint(number, codec::encode(call))?;
        }
        self.context.block_agent(id)
    }

    /// Returns the requester's endpoint, once the peer's host has created its own.
    fn open_channel(
        &mut self,
        id: &AgentId,
        to: &Address,
        purpose: Purpose,
    ) -> Polled<(u64, &mut ChannelEndpoint)> {
        let build_query = |node: &mut Self| {
            let credentials = Box::new(node.agents().get_active_agent(id)?.credentials.clone());
            if node.meetings.has_too_many_channels(id, credentials.owner()) {
                return Poll::Ready(Err(ChannelError::TooManyChannels.into()));
            }
            let (host, target) = ready!(node.resolve_channel_target(id, to))?;
            let from = node.context.rng.next_u64();
            Poll::Ready(Ok((
                host,
                ChannelQuery::OpenChannel { credentials, target, from, purpose },
            )))
        };
        let mut number = ready!(self.poll_or_start_channel_request(id, build_query))?;
        if number
            .and_then(|number| self.meetings.endpoints.get(&number))
            .is_some_and(ChannelEndpoint::was_missed)
        {
            self.cancel_agent_request(id);
            number = ready!(self.poll_or_start_channel_request(id, build_query))?;
        }
        let endpoint =
            number.and_then(|number| Some((number, self.meetings.endpoints.get_mut(&number)?)));
        Poll::Ready(match endpoint {
            Some((_, endpoint)) if endpoint.peer.agent == *id => {
                Err(ChannelError::SelfTarget.into())
            }
            Some(found) => Ok(found),
            None => Err(ChannelError::LeftBehind(self.context.name.to_string()).into()),
        })
    }

    /// See [`Node::kill_agent_on_behalf`](crate::Node::kill_agent_on_behalf).
    pub fn kill_agent_on_behalf(&mut self, killer: &AgentId, victim: &Address) -> Polled<()> {
        let build_query = |node: &mut Self| {
            let credentials = Box::new(node.agents().get_active_agent(killer)?.credentials.clone());
            let (host, target) = ready!(node.resolve_channel_target(killer, victim))?;
            Poll::Ready(Ok((host, ChannelQuery::Kill { credentials, target })))
        };
        self.poll_or_start_channel_request(killer, build_query).map_ok(drop)
    }

    /// See [`Node::send_echo`](crate::Node::send_echo).
    pub fn send_echo(&mut self, id: &AgentId, host: &str, size: usize) -> Polled<()> {
        let build_query = |node: &mut Self| {
            let query = ChannelQuery::Echo { padding: vec![0; size].into() };
            Poll::Ready(Ok((node.context.find_host(host)?, query)))
        };
        self.poll_or_start_channel_request(id, build_query).map_ok(drop)
    }
}
