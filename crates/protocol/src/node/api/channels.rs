//! The public methods that `Node` routes to `channels`.

use std::task::Poll;

use wayfare_engine::agent::Address;
use wayfare_engine::agent::meeting::{
    Audience, Call, CallOutcome, Interest, Meeting, MeetingReply, Readiness,
};

use crate::AgentId;
use crate::node::Node;
use crate::node::channels::Polled;

impl Node {
    /// Takes the next message of a meeting.
    pub fn read_meeting(&mut self, id: &AgentId, meeting: &Meeting) -> Polled {
        self.run_and_dispatch(|node| node.channels_mut().read_meeting(id, meeting))
    }

    /// Adds a message to a meeting. It is pending while the other agent is a window behind.
    pub fn write_meeting(&mut self, id: &AgentId, meeting: &Meeting, text: &str) -> Polled {
        self.run_and_dispatch(|node| node.channels_mut().write_meeting(id, meeting, text))
    }

    /// Closes a meeting. What was written still reaches the other agent.
    pub fn close_meeting(&mut self, id: &AgentId, meeting: &Meeting) {
        self.run_and_dispatch(|node| node.channels_mut().close_meeting(id, meeting))
    }

    /// Requests a meeting. It is pending until the other agent accepts or requests one itself.
    pub fn request_meeting(&mut self, id: &AgentId, to: &Address) -> Polled {
        self.run_and_dispatch(|node| node.channels_mut().request_meeting(id, to))
    }

    /// Calls another agent, at most once. It is pending until the call has returned.
    pub fn call(&mut self, id: &AgentId, to: &Address, call: &Call) -> Polled {
        self.run_and_dispatch(|node| node.channels_mut().call(id, to, call))
    }

    /// Kills another agent of the same owner, and its descendants.
    pub fn kill_agent_on_behalf(&mut self, killer: &AgentId, victim: &Address) -> Polled<()> {
        self.run_and_dispatch(|node| node.channels_mut().kill_agent_on_behalf(killer, victim))
    }

    /// Sends `size` bytes to `host`. It is pending until that host acknowledges them.
    pub fn send_echo(&mut self, id: &AgentId, host: &str, size: usize) -> Polled<()> {
        self.run_and_dispatch(|node| node.channels_mut().send_echo(id, host, size))
    }

    /// Cancels the pending meeting, call, kill or echo request of agent `id`. Call it after the
    /// response arrives and when the agent stops waiting.
    pub fn cancel_agent_request(&mut self, id: &AgentId) {
        self.run_and_dispatch(|node| node.channels_mut().cancel_agent_request(id))
    }

    /// Accepts the oldest meeting request, or rejects it if `refuse` is set.
    pub fn accept_meeting(
        &mut self,
        id: &AgentId,
        audience: &Audience,
        refuse: bool,
    ) -> Poll<MeetingReply> {
        self.run_and_dispatch(|node| node.channels_mut().accept_meeting(id, audience, refuse))
    }

    /// Takes the oldest call, if there is one.
    pub fn take_call(&mut self, id: &AgentId, audience: &Audience) -> Option<MeetingReply> {
        self.run_and_dispatch(|node| node.channels_mut().take_call(id, audience))
    }

    /// Answers a call, if its caller is still there.
    pub fn return_from_call(&mut self, id: &AgentId, meeting: &Meeting, outcome: &CallOutcome) {
        self.run_and_dispatch(|node| node.channels_mut().return_from_call(id, meeting, outcome))
    }

    /// Returns which events in `interest` are ready. It is pending if none is.
    pub fn poll_readiness(&mut self, id: &AgentId, interest: &Interest) -> Poll<Readiness> {
        self.run_and_dispatch(|node| node.channels_mut().poll_readiness(id, interest))
    }
}
