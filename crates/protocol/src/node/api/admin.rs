//! The public methods that `Node` routes to `admin`.

use std::collections::BTreeMap;
use std::task::Poll;

use crate::node::Node;
use crate::node::admin::inspect::ReplyHandle;
use crate::node::network::peer_status::QueuedCounts;
use crate::{AdminOrder, AgentId, Answer, Error, Name};

impl Node {
    /// Queues the command `body` for each of `hosts`, which may include this one. Returns its
    /// number.
    pub fn submit_admin_command(&mut self, hosts: &[Name], body: Vec<u8>) -> Result<u64, Error> {
        self.run_and_dispatch(|node| node.admin_mut().submit_admin_command(hosts, body))
    }

    /// Returns the commands that this host has submitted, oldest first.
    pub fn iter_admin_commands(&self) -> impl Iterator<Item = &AdminOrder> {
        self.admin().iter_admin_commands()
    }

    /// Returns the target hosts of command `number`, each with its response if one has arrived.
    pub fn iter_admin_responses(
        &self,
        number: u64,
    ) -> impl Iterator<Item = (&Name, Option<&Answer>)> {
        self.admin().iter_admin_responses(number)
    }

    /// Answers [`Action::ExecuteAdminCommand`](crate::Action::ExecuteAdminCommand).
    pub fn complete_admin_command(&mut self, answer: Answer) {
        self.run_and_dispatch(|node| node.admin_mut().complete_admin_command(answer))
    }

    /// Asks `host` to inspect `agent`. The response is an
    /// [`Action::Inspected`](crate::Action::Inspected) with the same `number`.
    pub fn request_inspection(
        &mut self,
        host: &Name,
        agent: &AgentId,
        number: u64,
    ) -> Poll<Result<(), Error>> {
        self.run_and_dispatch(|node| node.admin_mut().request_inspection(host, agent, number))
    }

    /// Sends `host` a `query` that is opaque to the node. The response is an
    /// [`Action::Inspected`](crate::Action::Inspected).
    pub fn send_remote_query(
        &mut self,
        host: &Name,
        query: &[u8],
        number: u64,
    ) -> Poll<Result<(), Error>> {
        self.run_and_dispatch(|node| node.admin_mut().send_remote_query(host, query, number))
    }

    /// Fails unless `agent` is active here and `requester` is a host of its owner.
    pub fn authorize_inspection(&self, requester: &Name, agent: &AgentId) -> Result<(), Error> {
        self.admin().authorize_inspection(requester, agent)
    }

    /// Answers [`Action::RemoteQuery`](crate::Action::RemoteQuery) or
    /// [`Action::Inspect`](crate::Action::Inspect). `view` is `None` if there is no result.
    pub fn send_query_response(&mut self, reply_handle: &ReplyHandle, view: Option<Vec<u8>>) {
        self.run_and_dispatch(|node| node.admin_mut().send_query_response(reply_handle, view))
    }

    /// Returns the queued work for each member.
    pub fn count_queued_by_host(&self) -> BTreeMap<Name, QueuedCounts> {
        self.admin().count_queued_by_host()
    }
}
