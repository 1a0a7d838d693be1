//! Connections to other hosts.
//!
//! The host's TLS authenticates the peer's key, and the node authorizes it. The dialler sends its
//! hello first. The listener sends nothing until it has found the key in its directory. After that
//! the link is symmetric.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::bootstrap::JoinAttempt;
use super::dial::Peer;
use super::initial_sync::InitialSync;
use super::relay::RelayQueue;
use crate::crypto::sealed_packet::Sessions;
use crate::node::action::{Action, LinkId};
use crate::node::components::{Network, NetworkMut};
use crate::node::scheduler::{TaskKey, Uptime};
use crate::types::limits::{MAX_FRAME, MAX_HANDSHAKE_FRAME};
use crate::wire::codec::sanitize_text;
use crate::wire::{self, Frame, WIRE_VERSION};
use crate::{Error, Name, PublicKey};

pub(in crate::node) const REFUSED_COPY: &str =
    "its home was rolled back or cloned, and this copy is refused";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
const RECEIVE_TIMEOUT: Duration = Duration::from_secs(45);
/// A link that was dialled for a task is closed this long after its last use.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

pub(in crate::node) struct Links {
    /// Distinguishes this run of the host from earlier ones.
    pub run: u64,
    last_id: u64,
    pub all: BTreeMap<LinkId, Link>,
    pub peers: BTreeMap<Name, Peer>,
    /// The members that this host stays linked to, best first.
    pub hubs: Vec<Name>,
    pub sessions: Sessions,
    pub relay_queue: RelayQueue,
    pub initial_sync: InitialSync,
}

pub(in crate::node) struct Link {
    pub purpose: LinkPurpose,
    pub stage: LinkStage,
    pub is_websocket: bool,
    pub last_received: Uptime,
    last_sent: Uptime,
    pub last_used: Uptime,
    /// The hosts whose presence this host has queried from the peer, with the responses so far.
    pub presence_cache: BTreeMap<Name, Option<bool>>,
    /// The hosts whose presence the peer has queried.
    pub watched_hosts: BTreeSet<Name>,
}

pub(in crate::node) enum LinkPurpose {
    Accepted,
    Member(Name),
    Joining(Box<JoinAttempt>),
}

pub(in crate::node) enum LinkStage {
    Dialling,
    Handshake(PublicKey),
    Open { host: Name, key: PublicKey, run: u64 },
}

impl Link {
    pub fn host(&self) -> Option<&Name> {
        match &self.stage {
            LinkStage::Open { host, .. } => Some(host),
            _ => None,
        }
    }
}

/// Why a link closed or could not be made.
#[derive(Clone, Debug)]
pub(in crate::node) enum ConnectError {
    Network(String),
    /// The peer rejected the link with this reason.
    Refused(String),
    Version(u16),
}

impl ConnectError {
    pub fn into_error(self, host: &Name) -> Error {
        match self {
            Self::Network(reason) | Self::Refused(reason) => {
                Error::Unreachable { host: host.clone(), reason }
            }
            Self::Version(theirs) => {
                Error::Version { host: host.to_string(), theirs, ours: WIRE_VERSION }
            }
        }
    }
}

impl Links {
    pub fn new(run: u64) -> Self {
        Self {
            run,
            last_id: 0,
            all: BTreeMap::new(),
            peers: BTreeMap::new(),
            hubs: Vec::new(),
            sessions: Sessions::default(),
            relay_queue: RelayQueue::default(),
            initial_sync: InitialSync::default(),
        }
    }

    pub fn run_id(&self) -> u64 {
        self.run
    }

    pub fn allocate_id(&mut self) -> LinkId {
        self.last_id += 1;
        LinkId(self.last_id)
    }

    /// Returns the oldest link to `host`. There are two if both hosts dial at once.
    pub fn find_link_to(&self, host: &Name) -> Option<LinkId> {
        self.peers.get(host)?.links.first().copied()
    }
}

impl<'a> Network<'a> {
    /// See [`Node::get_frame_limit`](crate::Node::get_frame_limit).
    pub fn get_frame_limit(self, link: LinkId) -> usize {
        let is_known = self.get_link_host(link).is_some();
        if is_known || self.find_broker_by_link(link).is_some() {
            MAX_FRAME
        } else {
            MAX_HANDSHAKE_FRAME
        }
    }

    pub fn get_link_host(self, link: LinkId) -> Option<&'a Name> {
        self.network.links.all.get(&link)?.host()
    }

    pub(super) fn list_linked_hosts(self) -> impl Iterator<Item = &'a Name> {
        self.network.links.all.values().filter_map(Link::host)
    }

    fn list_links_of_run(self, host: &Name, run_id: u64) -> Vec<LinkId> {
        let links = self.network.links.peers.get(host).into_iter().flat_map(|peer| &peer.links);
        let is_of_run = |id: &LinkId| {
            let stage = self.network.links.all.get(id).map(|link| &link.stage);
            matches!(stage, Some(LinkStage::Open { run, .. }) if *run == run_id)
        };
        links.copied().filter(is_of_run).collect()
    }

    pub fn has_link_to_run(self, host: &Name, run_id: u64) -> bool {
        !self.list_links_of_run(host, run_id).is_empty()
    }
}

impl NetworkMut<'_> {
    /// See [`Node::handle_accepted`](crate::Node::handle_accepted).
    pub fn handle_accepted(&mut self, key: PublicKey) -> LinkId {
        self.create_link(LinkPurpose::Accepted, LinkStage::Handshake(key))
    }

    pub(super) fn create_link(&mut self, purpose: LinkPurpose, stage: LinkStage) -> LinkId {
        let (id, now) = (self.network.links.allocate_id(), self.context.scheduler.now());
        let (presence_cache, watched_hosts, is_websocket) = Default::default();
        let (last_received, last_sent, last_used) = (now, now, now);
        let link = Link {
            purpose,
            stage,
            is_websocket,
            last_received,
            last_sent,
            last_used,
            presence_cache,
            watched_hosts,
        };
        self.network.links.all.insert(id, link);
        self.context.scheduler.schedule_after(HANDSHAKE_TIMEOUT, TaskKey::Link(id));
        id
    }

    /// See [`Node::mark_link_as_websocket`](crate::Node::mark_link_as_websocket).
    pub fn mark_link_as_websocket(&mut self, link: LinkId) {
        if let Some(link) = self.network.links.all.get_mut(&link) {
            link.is_websocket = true;
        }
    }

    /// See [`Node::handle_receive_progress`](crate::Node::handle_receive_progress).
    pub fn handle_receive_progress(&mut self, link: LinkId) {
        if let Some(link) =
            self.network.links.all.get_mut(&link).filter(|link| link.host().is_some())
        {
            link.last_received = self.context.scheduler.now();
        }
    }

    /// See [`Node::handle_closed`](crate::Node::handle_closed).
    pub fn handle_closed(&mut self, link: LinkId, reason: &str) {
        match self.view().find_broker_by_link(link) {
            Some(broker) => self.handle_broker_lost(broker, Some(reason)),
            None => self.remove_link(link, ConnectError::Network(sanitize_text(reason))),
        }
    }

    pub fn close_link(&mut self, link: LinkId, error: ConnectError) {
        if self.network.links.all.contains_key(&link) {
            self.context.action_queue.push_after_commit(Action::Close { link });
            self.remove_link(link, error);
        }
    }

    /// Sends no `Close`, which would overtake the frames that wait for a commit.
    pub fn close_links_of_run(&mut self, host: &Name, run_id: u64) {
        for link in self.view().list_links_of_run(host, run_id) {
            self.close_link(link, ConnectError::Network(REFUSED_COPY.into()));
        }
    }

    pub fn close_all_links(&mut self) {
        for link in self.network.links.all.keys().copied().collect::<Vec<_>>() {
            self.close_link(link, ConnectError::Network(REFUSED_COPY.into()));
        }
    }

    /// Sends `reason` to the peer and closes `link`.
    pub fn close_link_with_reason(&mut self, link: LinkId, reason: &str) {
        self.send_frame_immediately(link, &Frame::Close(reason.to_owned()));
        self.close_link(link, ConnectError::Network(reason.to_owned()));
    }

    fn remove_link(&mut self, id: LinkId, error: ConnectError) {
        let Some(link) = self.network.links.all.remove(&id) else { return };
        self.context.scheduler.remove_task(&TaskKey::Link(id));
        match (link.stage, link.purpose) {
            (LinkStage::Open { host, .. }, _) => self.handle_link_lost(&host, id),
            (_, LinkPurpose::Member(host)) => self.handle_dial_failure(&host, error),
            (_, LinkPurpose::Joining(attempt)) => self.handle_join_failure(*attempt, error),
            (_, LinkPurpose::Accepted) => {}
        }
    }

    /// Keeps a link alive, or closes it if it is dead or no longer needed.
    pub fn poll_link(&mut self, id: LinkId) {
        let Some(link) = self.network.links.all.get(&id) else { return };
        let now = self.context.scheduler.now();
        let Some(host) = link.host() else {
            return self.close_link(id, ConnectError::Network("it did not answer in time".into()));
        };
        let is_outbound = matches!(link.purpose, LinkPurpose::Member(_));
        let dead_at = link.last_received + RECEIVE_TIMEOUT;
        if dead_at <= now
            || is_outbound
                && link.last_used + IDLE_TIMEOUT <= now
                && !self.view().is_link_needed(host)
        {
            return self.close_link(id, ConnectError::Network("the link fell silent".into()));
        }
        let mut keep_alive_at = link.last_sent + KEEP_ALIVE_INTERVAL;
        if keep_alive_at <= now {
            self.send_frame_immediately(id, &Frame::KeepAlive);
            keep_alive_at = now + KEEP_ALIVE_INTERVAL;
        }
        self.context.scheduler.schedule_at(keep_alive_at.min(dead_at), TaskKey::Link(id));
    }

    /// Closes the links of members that have been revoked or have changed keys, and tries the new
    /// addresses of those that have moved.
    pub fn drop_stale_links(&mut self, changed: &BTreeSet<Name>) {
        let is_stale = |link: &Link| match &link.stage {
            LinkStage::Open { host, key, .. } => self
                .context
                .records
                .directory
                .get_active_member(host)
                .is_none_or(|member| member.key() != *key),
            _ => false,
        };
        let stale = self.network.links.all.iter().filter(|(_, link)| is_stale(link));
        for link in stale.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.close_link_with_reason(link, "the key on this link has been revoked or replaced");
        }
        for host in changed {
            self.reset_dial_backoff(host);
            self.context.scheduler.schedule_tasks_for(host);
        }
        if changed.contains(self.context.get_name_server()) {
            self.context.scheduler.schedule_all_senders();
        }
        self.select_hubs();
    }

    /// Sends `frame` without waiting for a commit. It must not depend on uncommitted writes.
    pub fn send_frame_immediately(&mut self, link: LinkId, frame: &Frame) {
        let action = self.build_send_action(link, wire::encode(frame));
        self.context.action_queue.push_immediate(action);
    }

    /// Sends a frame once all that has been written so far is durable.
    pub fn send_frame(&mut self, link: LinkId, frame: &Frame) {
        let action = self.build_send_action(link, wire::encode(frame));
        self.context.action_queue.push_after_commit(action);
    }

    fn build_send_action(&mut self, id: LinkId, frame: Vec<u8>) -> Action {
        if let Some(link) = self.network.links.all.get_mut(&id) {
            link.last_sent = self.context.scheduler.now();
        }
        Action::Send { link: id, frame }
    }

    /// Sends `frame` to every peer except `source`.
    pub fn broadcast_frame(&mut self, source: Option<LinkId>, frame: &Frame) {
        self.broadcast_via_brokers(source, frame);
        let open = self.network.links.all.iter().filter(|(_, link)| link.host().is_some());
        let links: Vec<_> = open.map(|(&id, _)| id).filter(|&id| Some(id) != source).collect();
        let frame = wire::encode(frame);
        for link in links {
            let action = self.build_send_action(link, frame.clone());
            self.context.action_queue.push_after_commit(action);
        }
    }

    /// Postpones the idle timeout of `link`.
    pub fn record_link_use(&mut self, link: LinkId) {
        if let Some(link) = self.network.links.all.get_mut(&link) {
            link.last_used = self.context.scheduler.now();
        }
    }
}
