//! The public methods that `Node` routes to `messaging`.

use std::task::Poll;

use wayfare_engine::agent::{Address, Message};

use crate::node::Node;
use crate::node::name_service::browsers::NamedAgent;
use crate::{AgentId, Error, Name, State};

impl Node {
    /// Sends a message. It is pending while a name is looked up, or too much mail is undelivered.
    pub fn send_message(
        &mut self,
        from: &AgentId,
        to: &Address,
        code: i64,
        text: &str,
    ) -> Poll<Result<(), Error>> {
        self.run_and_dispatch(|node| node.messaging_mut().send_message(from, to, code, text))
    }

    /// Like [`Node::send_message`], but too much undelivered mail is an error.
    pub fn try_send_message(
        &mut self,
        from: &AgentId,
        to: &Address,
        code: i64,
        text: &str,
    ) -> Poll<Result<(), Error>> {
        self.run_and_dispatch(|node| node.messaging_mut().try_send_message(from, to, code, text))
    }

    /// Removes and returns the oldest message of agent `id`, or its oldest from the sender `from`.
    ///
    /// `trust` rates other hosts from 0 to 100, for the message's confidence.
    pub fn receive_message(
        &mut self,
        id: &AgentId,
        from: Option<&Address>,
        trust: impl Fn(&Name) -> u8,
    ) -> Poll<Result<Message, Error>> {
        self.run_and_dispatch(|node| node.messaging_mut().receive_message(id, from, trust))
    }

    /// Returns the agent with the network-wide `name`, or else with that local alias. The request
    /// is interactive, so it does not wait for an offline name server.
    pub fn find_named_agent(
        &mut self,
        requester: &AgentId,
        name: &Name,
    ) -> Poll<Result<NamedAgent, Error>> {
        self.run_and_dispatch(|node| node.messaging_mut().find_named_agent(requester, name))
    }

    /// Returns the current state of the local agent `id`.
    pub fn get_agent_state(&self, id: &AgentId) -> Option<State> {
        self.messaging().get_agent_state(id)
    }
}
