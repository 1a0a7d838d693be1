//! The callee's side: accepting meetings, receiving calls and polling readiness.
//!
//! An agent passes its audience with each operation. The choice therefore migrates with the agent,
//! and a caller that arrives just before the agent is ready is not rejected.

use std::task::Poll;

use wayfare_engine::AgentFault;
use wayfare_engine::agent::Security;
use wayfare_engine::agent::meeting::{
    Audience, CallError, CallOutcome, Caller, Interest, Meeting, MeetingReply, Readiness,
};

use super::Stage;
use crate::AgentId;
use crate::node::components::{Channels, ChannelsMut};
use crate::node::scheduler::TaskKey;
use crate::wire::channel_packet::{CloseReason, Purpose};
use crate::wire::codec;

impl Channels<'_> {
    fn get_endpoint_caller(self, number: u64) -> Option<Caller> {
        let endpoint = self.meetings.endpoints.get(&number)?;
        let Stage::Waiting(security) = &endpoint.stage else { return None };
        Some(Caller { id: endpoint.peer.agent.to_string(), security: Security::clone(security) })
    }
}

impl ChannelsMut<'_> {
    /// See [`Node::accept_meeting`](crate::Node::accept_meeting).
    pub fn accept_meeting(
        &mut self,
        id: &AgentId,
        audience: &Audience,
        refuse: bool,
    ) -> Poll<MeetingReply> {
        let number = self.find_first_waiting_endpoint(id, Purpose::Meeting, audience);
        let Some((number, caller)) =
            number.and_then(|it| Some((it, self.view().get_endpoint_caller(it)?)))
        else {
            return self.context.block_agent(id);
        };
        if refuse {
            self.close_endpoint(number, CloseReason::Refused);
        } else {
            self.accept_endpoint(number);
        }
        Poll::Ready(MeetingReply::Accepted(self.view().build_meeting_handle(number), caller))
    }

    /// See [`Node::take_call`](crate::Node::take_call).
    pub fn take_call(&mut self, id: &AgentId, audience: &Audience) -> Option<MeetingReply> {
        let number = self.find_first_waiting_endpoint(id, Purpose::Call, audience)?;
        let caller = self.view().get_endpoint_caller(number)?;
        let message = self.meetings.endpoints.get_mut(&number)?.flow.read();
        let Some(call) = message.as_deref().and_then(codec::decode) else {
            self.close_endpoint(number, CloseReason::Refused);
            return None;
        };
        self.accept_endpoint(number);
        Some(MeetingReply::Called(self.view().build_meeting_handle(number), caller, call))
    }

    /// See [`Node::return_from_call`](crate::Node::return_from_call).
    pub fn return_from_call(&mut self, id: &AgentId, meeting: &Meeting, outcome: &CallOutcome) {
        if self.meetings.find_open_endpoint(id, meeting.number).is_none() {
            return;
        }
        if let Err(fault) = self.write_to_endpoint(meeting.number, codec::encode(outcome)) {
            let code = format!("AGENT {}", AgentFault::Limit.code());
            let message = format!("the call was carried out, but can't be answered: {fault}");
            let outcome: CallOutcome = Err(CallError { message, code });
            self.write_to_endpoint(meeting.number, codec::encode(&outcome)).ok();
        }
        self.close_endpoint(meeting.number, CloseReason::Closed);
    }

    /// See [`Node::poll_readiness`](crate::Node::poll_readiness).
    pub fn poll_readiness(&mut self, id: &AgentId, interest: &Interest) -> Poll<Readiness> {
        let mut is_asked = |purpose, audience: &Option<Audience>| {
            audience
                .as_ref()
                .is_some_and(|it| self.find_first_waiting_endpoint(id, purpose, it).is_some())
        };
        let meeting = is_asked(Purpose::Meeting, &interest.meetings);
        let call = is_asked(Purpose::Call, &interest.calls);
        let mail = interest.mail && self.router.tables.unread.iter_prefix(id).next().is_some();
        // Reading would not wait if it would fail.
        let is_readable = |&number: &u64| {
            let endpoint = self.meetings.find_open_endpoint(id, number);
            endpoint
                .is_none_or(|endpoint| endpoint.flow.has_unread() || endpoint.peer_close.is_some())
        };
        let reads = interest.reads.iter().copied().filter(is_readable).collect();
        let readiness = Readiness { mail, meeting, call, reads, screen: false };
        if readiness == Readiness::default() {
            self.context.block_agent(id)
        } else {
            Poll::Ready(readiness)
        }
    }

    /// Returns the oldest waiting endpoint whose owner `audience` allows. Older ones are denied.
    fn find_first_waiting_endpoint(
        &mut self,
        id: &AgentId,
        purpose: Purpose,
        audience: &Audience,
    ) -> Option<u64> {
        let key = (id.clone(), purpose);
        loop {
            let number = *self.meetings.waiting.get(&key)?.front()?;
            let owner = &self.meetings.endpoints.get(&number)?.account;
            if owner == self.agents().get_credentials(id)?.owner()
                || audience.includes_owner(owner.as_str())
            {
                return Some(number);
            }
            self.close_endpoint(number, CloseReason::Denied);
        }
    }

    /// Opens the waiting endpoint `number`.
    pub(super) fn accept_endpoint(&mut self, number: u64) {
        let Some(endpoint) = self.meetings.endpoints.get_mut(&number) else { return };
        endpoint.stage = Stage::Open;
        // A call needs no acceptance packet before its result.
        endpoint.transport.has_pending_update |= endpoint.purpose == Purpose::Meeting;
        let (id, purpose) = (endpoint.agent.clone(), endpoint.purpose);
        self.meetings.remove_from_accept_queue(&id, purpose, number);
        self.context.scheduler.schedule_now(TaskKey::Meeting(number));
    }
}
