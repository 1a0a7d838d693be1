//! Queries to another host, such as the inspection of one of its agents.
//!
//! Nothing here is stored or retransmitted: queries are interactive, and the user retries them.

use std::task::Poll;

use crate::node::action::Action;
use crate::node::components::{Admin, AdminMut};
use crate::node::network::path::Origin;
use crate::wire::Packet;
use crate::{AgentId, Error, Name, NameError};

/// The reply path and number of a query from another host.
#[derive(Clone, Debug)]
pub struct ReplyHandle {
    origin: Origin,
    number: u64,
}

impl Admin<'_> {
    /// See [`Node::authorize_inspection`](crate::Node::authorize_inspection).
    pub fn authorize_inspection(self, requester: &Name, agent: &AgentId) -> Result<(), Error> {
        let owner = self
            .agents()
            .get_credentials(agent)
            .ok_or_else(|| Error::NotHere(agent.clone()))?
            .owner();
        if self.agents().is_agent_suspended(agent) {
            Err(NameError::ShutDown(agent.clone()).into())
        } else if self.context.records.directory.is_owned_by(requester, owner) {
            Ok(())
        } else {
            Err(Error::NotOwner { agent: agent.clone(), owner: owner.clone() })
        }
    }
}

impl AdminMut<'_> {
    /// See [`Node::request_inspection`](crate::Node::request_inspection).
    pub fn request_inspection(
        &mut self,
        host: &Name,
        agent: &AgentId,
        number: u64,
    ) -> Poll<Result<(), Error>> {
        let reached = self.network_mut().poll_reachability(host);
        if reached == Poll::Ready(Ok(())) {
            self.network_mut()
                .send_best_effort(host, Packet::Inspect { agent: agent.clone(), number });
        }
        reached
    }

    /// See [`Node::send_remote_query`](crate::Node::send_remote_query).
    pub fn send_remote_query(
        &mut self,
        host: &Name,
        query: &[u8],
        number: u64,
    ) -> Poll<Result<(), Error>> {
        let reached = self.network_mut().poll_reachability(host);
        if reached == Poll::Ready(Ok(())) {
            self.network_mut()
                .send_best_effort(host, Packet::RemoteQuery { number, query: query.to_vec() });
        }
        reached
    }

    pub fn handle_remote_query(&mut self, origin: &Origin, number: u64, query: Vec<u8>) {
        let (from, reply_handle) =
            (origin.host.clone(), ReplyHandle { origin: origin.clone(), number });
        self.context.action_queue.push_immediate(Action::RemoteQuery { from, query, reply_handle });
    }

    pub fn handle_inspect_request(&mut self, origin: &Origin, agent: AgentId, number: u64) {
        let reply_handle = ReplyHandle { origin: origin.clone(), number };
        match self.view().authorize_inspection(&origin.host, &agent) {
            Ok(()) => {
                self.context.action_queue.push_immediate(Action::Inspect { agent, reply_handle })
            }
            Err(_) => self.send_query_response(&reply_handle, None),
        }
    }

    /// See [`Node::send_query_response`](crate::Node::send_query_response).
    pub fn send_query_response(&mut self, reply_handle: &ReplyHandle, view: Option<Vec<u8>>) {
        self.network_mut().send_reply(
            &reply_handle.origin,
            Packet::Inspected { number: reply_handle.number, view },
        );
    }
}
