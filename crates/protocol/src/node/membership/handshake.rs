//! The first frames on a link: members authenticate, and new hosts request to join.

use crate::members::JoinRequest;
use crate::node::action::{Action, LinkId};
use crate::node::components::{Membership, MembershipMut};
use crate::node::network::bootstrap::JoinAttempt;
use crate::node::network::links::{ConnectError, LinkPurpose, LinkStage, REFUSED_COPY};
use crate::node::scheduler::TaskKey;
use crate::types::limits::MAX_ADMINS;
use crate::wire::{Frame, Hello};
use crate::{Name, PublicKey};

impl Membership<'_> {
    fn verify_peer_key(
        self,
        host: &Name,
        key: PublicKey,
        expected: Option<&Name>,
    ) -> Result<(), String> {
        if let Some(expected) = expected.filter(|&expected| expected != host) {
            return Err(format!("host {host} answers at the address of {expected}"));
        }
        match (
            self.context.get_member(host),
            self.context.records.directory.get_active_member(host),
        ) {
            _ if *host == self.context.name => Err(format!("host {host} has dialled itself")),
            (_, Some(member)) if member.key() == key && !member.is_name_server() => Ok(()),
            (Some(member), None) if member.key() == key => {
                Err(format!("host {host} has been revoked from this network"))
            }
            _ => Err(format!(
                "the key that {host} showed is not a member's: a host enrols with `wayfare join`"
            )),
        }
    }
}

impl MembershipMut<'_> {
    /// See [`Node::handle_connected`](crate::Node::handle_connected).
    pub fn handle_connected(&mut self, id: LinkId, key: PublicKey) {
        let Some(link) = self.network.links.all.get_mut(&id) else {
            return self.context.action_queue.push_immediate(Action::Close { link: id });
        };
        link.stage = LinkStage::Handshake(key);
        match &link.purpose {
            LinkPurpose::Joining(attempt) => {
                let token = attempt.token.clone();
                // Wait for the commit: if this host's key were lost in a crash, its name would be
                // permanently taken.
                let frame = Frame::Apply(Box::new(self.view().build_join_request(&token)));
                self.network_mut().send_frame(id, &frame);
            }
            _ => self.send_hello(id),
        }
    }

    fn send_hello(&mut self, link: LinkId) {
        let needed = self
            .context
            .iter_members()
            .filter(|it| it.attributes.body.admin && *it.name() != self.context.name);
        let hello = Hello {
            name: self.context.name.clone(),
            run: self.network.links.run,
            credentials: needed
                .take(MAX_ADMINS)
                .chain([self.context.get_own_member()])
                .cloned()
                .collect(),
            members: self.context.records.directory.compute_digest(),
            kills: self.network().compute_kills_digest(),
        };
        self.network_mut().send_frame_immediately(link, &Frame::Hello(hello));
    }

    pub fn handle_handshake_frame(&mut self, id: LinkId, frame: Frame) {
        let Some(link) = self.network.links.all.get(&id) else { return };
        let LinkStage::Handshake(key) = link.stage else { return };
        match (frame, &link.purpose) {
            _ if self.network().is_refused() => {
                self.network_mut().close_link_with_reason(id, REFUSED_COPY)
            }
            (Frame::Hello(hello), LinkPurpose::Accepted) => self.handle_hello(id, key, hello, None),
            (Frame::Hello(hello), LinkPurpose::Member(expected)) => {
                self.handle_hello(id, key, hello, Some(expected.clone()));
            }
            (Frame::Apply(request), LinkPurpose::Accepted) => {
                self.handle_join_request(id, key, *request)
            }
            (Frame::Welcome(members), LinkPurpose::Joining(attempt)) => {
                let attempt = JoinAttempt::clone(attempt);
                self.close_join_link(id);
                self.handle_join_response(attempt, key, members);
            }
            _ => self
                .network_mut()
                .close_link_with_reason(id, "a link must start with a handshake frame"),
        }
    }

    fn handle_hello(&mut self, link: LinkId, key: PublicKey, hello: Hello, expected: Option<Name>) {
        let Hello { name: host, run, credentials, members, kills } = hello;
        self.replication_mut().adopt_own_network(&credentials);
        self.handle_handshake_records(credentials);
        if self.network().is_refused() {
            return;
        }
        if let Err(reason) = self.view().verify_peer_key(&host, key, expected.as_ref()) {
            // Many hosts may list the same loopback address, so a connection to this host itself is
            // not logged.
            if key != self.context.key.public_key() {
                self.context.log_notice(format!("a link was refused: {reason}"));
            }
            return self.network_mut().close_link_with_reason(link, &reason);
        }
        if expected.is_none() {
            self.send_hello(link);
        }
        let is_dead =
            |stage: &LinkStage| matches!(stage, LinkStage::Open { run: old, .. } if *old != run);
        let older =
            self.network.links.peers.get(&host).map(|peer| peer.links.clone()).unwrap_or_default();
        for old in older {
            if self.network.links.all.get(&old).is_some_and(|link| is_dead(&link.stage)) {
                self.network_mut()
                    .close_link(old, ConnectError::Network("it has restarted".into()));
            }
        }
        self.network_mut().start_initial_sync();
        let Some(state) = self.network.links.all.get_mut(&link) else { return };
        state.stage = LinkStage::Open { host: host.clone(), key, run };
        state.last_received = self.context.scheduler.now();
        self.context.scheduler.schedule_now(TaskKey::Link(link));
        self.replication_mut().exchange_checkpoints(&host, link);
        if members != self.context.records.directory.compute_digest() {
            let frame = Frame::Members(self.context.list_member_records());
            self.network_mut().send_frame(link, &frame);
            let frame = Frame::AdminRecords(self.context.list_admin_records());
            self.network_mut().send_frame(link, &frame);
        }
        if kills != self.network().compute_kills_digest() {
            let frame = Frame::Kills(self.context.records.kills.values().cloned().collect());
            self.network_mut().send_frame(link, &frame);
        }
        self.network_mut().handle_link_opened(&host, link);
        self.network_mut().start_peer_sync(&host);
    }

    fn handle_join_request(&mut self, link: LinkId, key: PublicKey, request: JoinRequest) {
        let response = self.process_join_request(key, request);
        self.network_mut().send_frame(link, &response);
        self.close_join_link(link);
    }

    /// Enrols the joining host. Returns the join response or the rejection frame.
    pub(super) fn process_join_request(&mut self, key: PublicKey, request: JoinRequest) -> Frame {
        let name = request.name().clone();
        match self.enrol_member(key, request) {
            Ok(members) => Frame::Welcome(members),
            Err(reason) => {
                self.context
                    .log_notice(format!("an invitation shown by {name} was refused: {reason}"));
                Frame::Close(reason)
            }
        }
    }

    /// Closes a link whose join exchange is complete.
    fn close_join_link(&mut self, link: LinkId) {
        self.network.links.all.remove(&link);
        self.context.scheduler.remove_task(&TaskKey::Link(link));
        self.context.action_queue.push_after_commit(Action::Close { link });
    }
}
