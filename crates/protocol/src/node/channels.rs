//! Meetings: direct channels between two agents, and the calls made over them.
//!
//! A meeting is two [`ChannelEndpoint`]s, each with a random id chosen by its host. They are in
//! memory only, so a restarted host answers data for an endpoint with a disconnect. A call is a
//! meeting with one message each way. Local endpoints use the same protocol as remote ones.
//!
//! The caller's host first requests an endpoint (`request`) and then sends data to it (`transfer`).
//! Only then is the callee notified. A request duplicated by its sender or a relay therefore
//! creates an unused endpoint and never repeats a call.

mod calling;
mod error;
mod flow;
mod queries;
mod request;
mod serving;
#[cfg(test)]
mod tests;
mod transfer;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::task::Poll;

use wayfare_engine::Fault;
use wayfare_engine::agent::Security;
use wayfare_engine::agent::meeting::{Meeting, MeetingReply};

use self::error::ChannelError;
use self::flow::FlowControl;
use self::request::PendingRequest;
use crate::node::components::{Channels, ChannelsMut};
use crate::node::network::path::NetworkPath;
use crate::node::scheduler::{TaskKey, Uptime};
use crate::types::limits::{MAX_MEETING_BYTES, MAX_MEETINGS, MAX_TEXT};
use crate::wire::channel_packet::{ChannelPacket, CloseReason, Purpose};
use crate::{AgentId, Error, Name};

/// An agent's total buffered bytes are checked each time one meeting grows by this much.
const USAGE_CHECK_INTERVAL_BYTES: usize = 16 << 10;

/// Pending means that the same call is to be made again when the agent is woken.
pub(super) type Polled<T = MeetingReply> = Poll<Result<T, Fault>>;

#[derive(Default)]
pub(super) struct Meetings {
    endpoints: BTreeMap<u64, ChannelEndpoint>,
    /// The endpoints of each local agent, by requesting owner. Limits are per owner, so one owner
    /// cannot block the agent's other meetings.
    accounts: BTreeMap<AgentId, BTreeMap<Name, BTreeSet<u64>>>,
    /// The endpoints that a local agent has not accepted yet, oldest first.
    waiting: BTreeMap<(AgentId, Purpose), VecDeque<u64>>,
    requests: BTreeMap<AgentId, PendingRequest>,
}

struct ChannelEndpoint {
    agent: AgentId,
    account: Name,
    purpose: Purpose,
    peer: Peer,
    stage: Stage,
    flow: FlowControl,
    /// Set when this side closes. The endpoint is kept until the peer has received its last
    /// messages.
    close_reason: Option<CloseReason>,
    /// Set when the peer closes. The endpoint is kept until the agent has read the last messages.
    peer_close: Option<PeerClose>,
    transport: TransportState,
}

pub(super) struct Peer {
    agent: AgentId,
    host: Name,
    number: u64,
}

enum Stage {
    /// The caller's endpoint, until the other agent accepts.
    Requesting,
    /// The callee's endpoint, until the caller has sent data to it.
    Offered(Security),
    Waiting(Security),
    Open,
}

enum PeerClose {
    Closed(CloseReason),
    Disconnected(String),
}

/// The path and the times of an endpoint's last packets.
#[derive(Default)]
struct TransportState {
    path: Option<NetworkPath>,
    last_received: Uptime,
    last_sent: Uptime,
    /// Whether the endpoint has a state change to send to its peer.
    has_pending_update: bool,
}

impl ChannelEndpoint {
    /// Returns the error for the agent once the peer has closed.
    fn get_peer_error(&self) -> Option<ChannelError> {
        let peer = self.peer.agent.clone();
        Some(match self.peer_close.as_ref()? {
            PeerClose::Closed(CloseReason::Closed | CloseReason::Died) => ChannelError::Ended(peer),
            PeerClose::Closed(CloseReason::Refused) => ChannelError::Refused(peer),
            PeerClose::Closed(CloseReason::Denied) => ChannelError::Denied(peer),
            PeerClose::Closed(CloseReason::Jumped) => {
                ChannelError::Jumped(peer, self.peer.host.clone())
            }
            PeerClose::Closed(CloseReason::Overflowed) => ChannelError::Overflow(peer),
            PeerClose::Disconnected(reason) => ChannelError::Disconnected(peer, reason.clone()),
        })
    }

    fn get_final_reply(&self) -> Option<Result<MeetingReply, Fault>> {
        match self.peer_close {
            Some(PeerClose::Closed(CloseReason::Closed)) => {
                Some(Ok(MeetingReply::Closed(self.peer.agent.to_string())))
            }
            _ => self.get_peer_error().map(|error| Err(error.into())),
        }
    }
}

impl Meetings {
    fn find_account(&self, id: &AgentId, owner: &Name) -> Option<&BTreeSet<u64>> {
        self.accounts.get(id)?.get(owner)
    }

    fn has_too_many_channels(&self, id: &AgentId, owner: &Name) -> bool {
        self.find_account(id, owner).is_some_and(|endpoints| endpoints.len() >= MAX_MEETINGS)
    }

    /// Returns whether growing `endpoint` from `from` to `to` bytes exceeds its account's limit.
    fn exceeds_byte_limit(&self, endpoint: &ChannelEndpoint, from: usize, to: usize) -> bool {
        let endpoints = self.find_account(&endpoint.agent, &endpoint.account).into_iter().flatten();
        let sizes = endpoints
            .filter_map(|number| self.endpoints.get(number))
            .map(|it| it.flow.charged_bytes());
        to / USAGE_CHECK_INTERVAL_BYTES > from / USAGE_CHECK_INTERVAL_BYTES
            && sizes.sum::<usize>() - endpoint.flow.charged_bytes() + to > MAX_MEETING_BYTES
    }

    /// Returns the endpoint `number` if agent `id` has it open.
    fn find_open_endpoint(&mut self, id: &AgentId, number: u64) -> Option<&mut ChannelEndpoint> {
        let is_held = |endpoint: &&mut ChannelEndpoint| {
            endpoint.agent == *id && matches!(endpoint.stage, Stage::Open)
        };
        self.endpoints
            .get_mut(&number)
            .filter(is_held)
            .filter(|endpoint| endpoint.close_reason.is_none())
    }

    fn require_open_endpoint(
        &mut self,
        id: &AgentId,
        meeting: &Meeting,
    ) -> Result<&mut ChannelEndpoint, ChannelError> {
        self.find_open_endpoint(id, meeting.number)
            .ok_or_else(|| ChannelError::LeftBehind(meeting.host.clone()))
    }

    fn remove_from_accept_queue(&mut self, id: &AgentId, purpose: Purpose, number: u64) {
        let key = (id.clone(), purpose);
        let Some(queue) = self.waiting.get_mut(&key) else { return };
        if let Some(position) = queue.iter().position(|&it| it == number) {
            queue.remove(position);
        }
        if queue.is_empty() {
            self.waiting.remove(&key);
        }
    }
}

impl Channels<'_> {
    fn build_meeting_handle(self, number: u64) -> Meeting {
        Meeting { host: self.context.name.to_string(), number }
    }
}

impl ChannelsMut<'_> {
    /// See [`Node::read_meeting`](crate::Node::read_meeting).
    pub fn read_meeting(&mut self, id: &AgentId, meeting: &Meeting) -> Polled {
        let endpoint = self.meetings.require_open_endpoint(id, meeting)?;
        let Some(message) = endpoint.flow.read() else {
            return endpoint
                .get_final_reply()
                .map_or_else(|| self.context.block_agent(id), Poll::Ready);
        };
        if endpoint.flow.has_pending_segment() {
            self.context.scheduler.schedule_now(TaskKey::Meeting(meeting.number));
        }
        Poll::Ready(Ok(MeetingReply::Text(String::from_utf8_lossy(&message).into_owned())))
    }

    /// See [`Node::write_meeting`](crate::Node::write_meeting).
    pub fn write_meeting(&mut self, id: &AgentId, meeting: &Meeting, text: &str) -> Polled {
        let endpoint = self.meetings.require_open_endpoint(id, meeting)?;
        if let Some(final_reply) = endpoint.get_final_reply() {
            return Poll::Ready(final_reply);
        }
        if !endpoint.flow.has_capacity() {
            return self.context.block_agent(id);
        }
        Poll::Ready(
            self.write_to_endpoint(meeting.number, text.into()).map(|()| MeetingReply::Nothing),
        )
    }

    fn write_to_endpoint(&mut self, number: u64, message: Vec<u8>) -> Result<(), Fault> {
        if message.len() > MAX_TEXT {
            return Err(Error::from_exceeded_limit("the bytes of the message", MAX_TEXT).into());
        }
        if let Some(endpoint) = self.meetings.endpoints.get(&number)
            && let charged_bytes = endpoint.flow.charged_bytes()
            && self.meetings.exceeds_byte_limit(
                endpoint,
                charged_bytes,
                charged_bytes + message.len(),
            )
        {
            return Err(ChannelError::Overflow(endpoint.agent.clone()).into());
        }
        if let Some(endpoint) = self.meetings.endpoints.get_mut(&number) {
            endpoint.flow.write(message);
            self.context.scheduler.schedule_now(TaskKey::Meeting(number));
        }
        Ok(())
    }

    /// See [`Node::close_meeting`](crate::Node::close_meeting).
    pub fn close_meeting(&mut self, id: &AgentId, meeting: &Meeting) {
        if self.meetings.find_open_endpoint(id, meeting.number).is_some() {
            self.close_endpoint(meeting.number, CloseReason::Closed);
        }
    }

    /// Closes every meeting of an agent that has ended or migrated.
    pub fn close_all_channels(&mut self, id: &AgentId, reason: CloseReason) {
        self.cancel_agent_request(id);
        for number in self.meetings.accounts.remove(id).into_iter().flatten().flat_map(|it| it.1) {
            self.close_endpoint(number, reason);
        }
    }

    fn add_endpoint(
        &mut self,
        number: u64,
        (agent, account): (AgentId, Name),
        purpose: Purpose,
        peer: Peer,
        stage: Stage,
    ) {
        let accounts = self.meetings.accounts.entry(agent.clone()).or_default();
        accounts.entry(account.clone()).or_default().insert(number);
        // A call's first packet carries the call itself.
        let has_pending_update = matches!(stage, Stage::Requesting) && purpose == Purpose::Meeting;
        let now = self.context.scheduler.now();
        let transport =
            TransportState { path: None, last_received: now, last_sent: now, has_pending_update };
        let (flow, close_reason, peer_close) = Default::default();
        let endpoint = ChannelEndpoint {
            agent,
            account,
            purpose,
            peer,
            stage,
            flow,
            close_reason,
            peer_close,
            transport,
        };
        self.meetings.endpoints.insert(number, endpoint);
        self.context.scheduler.schedule_now(TaskKey::Meeting(number));
    }

    /// Closes the endpoint `number` and sends `reason` to its peer.
    fn close_endpoint(&mut self, number: u64, reason: CloseReason) {
        let Some(endpoint) = self.meetings.endpoints.get_mut(&number) else { return };
        if endpoint.peer_close.is_some() {
            return self.remove_endpoint(number);
        }
        endpoint.close_reason.get_or_insert(reason);
        endpoint.transport.has_pending_update = true;
        endpoint.flow.drop_unread();
        if let Stage::Waiting(_) = endpoint.stage {
            let (id, purpose) = (endpoint.agent.clone(), endpoint.purpose);
            self.meetings.remove_from_accept_queue(&id, purpose, number);
        }
        self.context.scheduler.schedule_now(TaskKey::Meeting(number));
    }

    /// Records that the peer of endpoint `number` has closed.
    fn handle_peer_close(&mut self, number: u64, peer_close: PeerClose) {
        let Some(endpoint) = self.meetings.endpoints.get_mut(&number) else { return };
        if endpoint.close_reason.is_some()
            || matches!(endpoint.stage, Stage::Offered(_) | Stage::Waiting(_))
        {
            return self.remove_endpoint(number);
        }
        endpoint.peer_close.get_or_insert(peer_close);
        endpoint.flow.drop_written();
        let id = endpoint.agent.clone();
        self.context.scheduler.remove_task(&TaskKey::Meeting(number));
        self.context.wake_agent(&id);
    }

    fn remove_endpoint(&mut self, number: u64) {
        let Some(endpoint) = self.meetings.endpoints.remove(&number) else { return };
        self.context.scheduler.remove_task(&TaskKey::Meeting(number));
        if let Stage::Waiting(_) = endpoint.stage {
            self.meetings.remove_from_accept_queue(&endpoint.agent, endpoint.purpose, number);
        }
        let accounts = self.meetings.accounts.get_mut(&endpoint.agent);
        if let Some(endpoints) = accounts.and_then(|accounts| accounts.get_mut(&endpoint.account)) {
            endpoints.remove(&number);
        }
    }

    /// Handles `packet` from `host`, which may be this host. Returns the reply, if any.
    pub fn handle_channel_packet(
        &mut self,
        host: &Name,
        packet: ChannelPacket,
    ) -> Option<ChannelPacket> {
        match packet {
            ChannelPacket::Request { requester, nonce, query } => {
                return Some(ChannelPacket::Response {
                    requester,
                    nonce,
                    response: self.handle_channel_query(host, query),
                });
            }
            ChannelPacket::ChannelData(data) => return self.handle_channel_data(host, data),
            ChannelPacket::Response { requester, nonce, response } => {
                self.handle_channel_response(host, &requester, nonce, response);
            }
            ChannelPacket::Disconnect { to, from } => {
                self.handle_channel_disconnect(host, to, from)
            }
        }
        None
    }

    /// Delivers `packet` to this host, and then each resulting reply.
    fn deliver_channel_packet_locally(&mut self, packet: ChannelPacket) {
        let (local_host, mut next) = (self.context.name.clone(), Some(packet));
        while let Some(packet) = next {
            next = self.handle_channel_packet(&local_host, packet);
        }
    }
}
