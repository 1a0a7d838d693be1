//! Path selection and packet transmission.
//!
//! The preferred path is a direct link, then the cluster, a linked relay, and e-mail. If none
//! exists, the cluster and the relays can store a packet until its destination connects.

use std::fmt;
use std::task::Poll;
use std::time::Duration;

use super::links::ConnectError;
use crate::crypto::sealed_packet::SealedPacket;
use crate::node::action::LinkId;
use crate::node::components::{Network, NetworkMut};
use crate::node::event::NodeEvent;
use crate::node::scheduler::TaskKey;
use crate::wire::{self, Frame, Packet};
use crate::{Broker, Error, Name};

/// A host that sent anything within this period is considered running.
const LIVENESS_WINDOW: Duration = Duration::from_secs(2);
/// The same period for e-mail, which is also the probe interval.
const EMAIL_LIVENESS_WINDOW: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::node) enum NetworkPath {
    Direct(LinkId),
    /// Through a hub or the cluster.
    Relayed(LinkId),
    Email(LinkId),
    StoreAndForward(Vec<LinkId>),
}

impl NetworkPath {
    /// Returns whether delivery may be long delayed, so that a packet must be usable while its
    /// sender is offline.
    pub fn is_slow(&self) -> bool {
        matches!(self, Self::Email(_) | Self::StoreAndForward(_))
    }
}

pub(in crate::node) enum Reachability {
    Live(NetworkPath),
    /// A dial or a presence query is pending.
    Searching,
    Absent {
        error: ConnectError,
        storage_path: Option<NetworkPath>,
    },
}

impl Reachability {
    /// Excludes e-mail, for a packet that needs a response within seconds.
    pub fn require_low_latency(self) -> Self {
        let Self::Live(NetworkPath::Email(_)) = self else { return self };
        let error =
            ConnectError::Network("only e-mail reaches it, which is too slow for this".into());
        Self::Absent { error, storage_path: None }
    }

    /// Returns the live path, or else the store-and-forward path.
    pub fn into_any_path(self) -> Option<NetworkPath> {
        match self {
            Self::Live(path) => Some(path),
            Self::Searching => None,
            Self::Absent { storage_path, .. } => storage_path,
        }
    }
}

/// The sender of a packet and the path for replies.
#[derive(Clone, Debug)]
pub(in crate::node) struct Origin {
    pub host: Name,
    path: NetworkPath,
    /// The relay's sequence number for the packet, if it stores a copy.
    relay_number: Option<u64>,
}

impl Origin {
    pub fn get_path(&self) -> &NetworkPath {
        &self.path
    }

    pub fn from_direct_link(host: Name, link: LinkId) -> Self {
        Self { host, path: NetworkPath::Direct(link), relay_number: None }
    }
}

/// The state of the connection to a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkState {
    /// The member is this host.
    Here,
    /// A direct link is open.
    Direct,
    /// A direct link is open over WebSocket.
    WebSocket,
    /// The member is reachable through this relay.
    Relayed(Name),
    /// The member is reachable through this broker.
    Broker(Broker),
    /// The last dial failed, for this reason.
    Down(String),
    /// There has been no need for a link.
    Idle,
}

impl fmt::Display for LinkState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Here => f.pad("this host"),
            Self::Direct => f.pad("direct"),
            Self::WebSocket => f.pad("websocket"),
            Self::Broker(broker) => broker.fmt(f),
            Self::Relayed(relay) => f.pad(&format!("via {relay}")),
            Self::Down(reason) => f.pad(&format!("down: {reason}")),
            Self::Idle => f.pad("idle"),
        }
    }
}

impl Network<'_> {
    /// See [`Node::get_link_state`](crate::Node::get_link_state).
    pub fn get_link_state(self, host: &Name) -> LinkState {
        let connect_error =
            self.network.links.peers.get(host).and_then(|peer| peer.connect_error.clone());
        match (self.find_live_path(host), connect_error) {
            _ if *host == self.context.name => LinkState::Here,
            (Some(NetworkPath::Relayed(link)), _) => {
                let cluster = LinkState::Broker(Broker::Cluster);
                self.get_link_host(link).cloned().map_or(cluster, LinkState::Relayed)
            }
            (Some(NetworkPath::Direct(link)), _) if self.network.links.all[&link].is_websocket => {
                LinkState::WebSocket
            }
            (Some(_), _) => LinkState::Direct,
            _ if let Some(state) = self.get_broker_link_state(host) => state,
            (_, Some(ConnectError::Network(error) | ConnectError::Refused(error))) => {
                LinkState::Down(error)
            }
            (_, Some(ConnectError::Version(theirs))) => {
                LinkState::Down(wire::WireError::Version(theirs).to_string())
            }
            (None, None) => LinkState::Idle,
        }
    }

    /// Returns the members that may have a link to `host`: its published relays and the hubs.
    pub fn list_relays_for(self, host: &Name) -> Vec<Name> {
        let named =
            self.context.get_member(host).map_or(&[][..], |member| &member.endpoints.body.relays);
        let hubs = self.network.links.hubs.iter().filter(|hub| !named.contains(hub));
        named
            .iter()
            .chain(hubs)
            .filter(|&it| it != host && *it != self.context.name)
            .cloned()
            .collect()
    }

    fn find_live_path(self, host: &Name) -> Option<NetworkPath> {
        self.network
            .links
            .find_link_to(host)
            .map(NetworkPath::Direct)
            .or_else(|| self.find_cluster_path(host))
            .or_else(|| {
                let mut links = self
                    .list_relays_for(host)
                    .into_iter()
                    .filter_map(|it| self.network.links.find_link_to(&it));
                let sees = |link: &LinkId| {
                    self.network.links.all[link].presence_cache.get(host) == Some(&Some(true))
                };
                links.find(sees).map(NetworkPath::Relayed)
            })
    }
}

impl NetworkMut<'_> {
    /// Finds a path to `host`. `task` is scheduled whenever the result may have changed.
    pub fn resolve_path(&mut self, task: &TaskKey, host: &Name) -> Reachability {
        self.context.scheduler.set_destination(task, host);
        if let Some(link) = self.network.links.find_link_to(host) {
            return Reachability::Live(NetworkPath::Direct(link));
        }
        if self.context.records.directory.get_active_member(host).is_none() {
            let error = ConnectError::Network("it is not a member of this network".into());
            return Reachability::Absent { error, storage_path: None };
        }
        let broker_result = self.probe_brokers(task, host);
        let mut searching = self.is_first_dial_pending(host) || broker_result.is_searching;
        let mut storage_links = Vec::from_iter(broker_result.storage_link);
        for relay in self.view().list_relays_for(host) {
            match self.network.links.find_link_to(&relay) {
                Some(link) => {
                    searching |= self.query_relay_presence(link, host).is_none();
                    storage_links.push(link);
                }
                None => searching |= self.is_first_dial_pending(&relay),
            }
        }
        match self.view().find_live_path(host) {
            Some(path) => Reachability::Live(path),
            None if searching => Reachability::Searching,
            None if let Some(path) = self.view().find_email_path(host) => Reachability::Live(path),
            None => {
                let dials_out =
                    || ConnectError::Network("it only dials out, and is not online".into());
                let error = broker_result.error.map(ConnectError::Network);
                let error = error
                    .or(self.get_peer_mut(host).connect_error.clone())
                    .unwrap_or_else(dials_out);
                Reachability::Absent {
                    error,
                    storage_path: (!storage_links.is_empty())
                        .then_some(NetworkPath::StoreAndForward(storage_links)),
                }
            }
        }
    }

    /// See [`Node::poll_reachability`](crate::Node::poll_reachability).
    pub fn poll_reachability(&mut self, host: &Name) -> Poll<Result<(), Error>> {
        if *host == self.context.name {
            return Poll::Ready(Ok(()));
        }
        let reachability = self.resolve_path(&TaskKey::PathProbe, host);
        self.context.scheduler.remove_task(&TaskKey::PathProbe);
        match reachability {
            Reachability::Live(_) => Poll::Ready(Ok(())),
            Reachability::Searching => Poll::Pending,
            Reachability::Absent { error, .. } => Poll::Ready(Err(error.into_error(host))),
        }
    }

    /// Dials `host` if the backoff allows. Returns whether it has an address and no dial has failed
    /// yet.
    pub(super) fn is_first_dial_pending(&mut self, host: &Name) -> bool {
        self.dial_host(host);
        self.view().get_dial_address(host).is_some()
            && self.get_peer_mut(host).connect_error.is_none()
    }

    /// Returns whether the relay on `link` can reach `host`, and sends a query if none was sent
    /// yet.
    fn query_relay_presence(&mut self, link: LinkId, host: &Name) -> Option<bool> {
        let presence_cache = &mut self.network.links.all.get_mut(&link)?.presence_cache;
        if let Some(&answer) = presence_cache.get(host) {
            return answer;
        }
        presence_cache.insert(host.clone(), None);
        self.send_frame_immediately(link, &Frame::PresenceQuery(host.clone()));
        None
    }

    pub fn handle_relay_presence(&mut self, link: LinkId, host: &Name, linked: bool) {
        if let Some(answer) =
            self.network.links.all.get_mut(&link).and_then(|it| it.presence_cache.get_mut(host))
            && answer.replace(linked) != Some(linked)
        {
            self.context.scheduler.schedule_tasks_for(host);
        }
    }

    /// See [`Node::reset_reachability`](crate::Node::reset_reachability).
    pub fn reset_reachability(&mut self, host: &Name) {
        if self.view().find_live_path(host).is_some() {
            return;
        }
        self.reset_dial_backoff(host);
        self.invalidate_cached_absence(host);
        for relay in self.view().list_relays_for(host) {
            self.reset_dial_backoff(&relay);
            if let Some(link) = self
                .network
                .links
                .find_link_to(&relay)
                .and_then(|it| self.network.links.all.get_mut(&it))
                && link.presence_cache.get(host) == Some(&Some(false))
            {
                link.presence_cache.remove(host);
            }
        }
    }

    pub fn record_peer_activity(&mut self, host: &Name) {
        self.get_peer_mut(host).last_seen = Some(self.context.scheduler.now());
        self.record_contact(host);
    }

    pub fn handle_probe_response(&mut self, host: &Name) {
        self.record_peer_activity(host);
        self.get_peer_mut(host).last_probe = None;
        self.context.scheduler.schedule_tasks_for(host);
    }

    /// Returns whether `host` was recently active, since a link to a powered-off machine appears
    /// open for a while. If not, sends a probe and schedules `task` again.
    pub fn check_liveness(&mut self, task: &TaskKey, host: &Name, path: &NetworkPath) -> bool {
        let now = self.context.scheduler.now();
        let liveness_window =
            if let NetworkPath::Email(_) = path { EMAIL_LIVENESS_WINDOW } else { LIVENESS_WINDOW };
        let is_recent = |time: Option<_>| time.is_some_and(|time| now < time + liveness_window);
        let peer = self.get_peer_mut(host);
        if is_recent(peer.last_seen) {
            return true;
        }
        if !is_recent(peer.last_probe.as_ref().filter(|(_, by)| by == path).map(|&(at, _)| at)) {
            peer.last_probe = Some((now, path.clone()));
            self.send_packet(host, path, Packet::Probe);
        }
        self.context.scheduler.schedule_after(liveness_window, task.clone());
        false
    }

    pub fn send_packet(&mut self, host: &Name, path: &NetworkPath, packet: Packet) {
        self.send_progress_before(host, path, &packet);
        // Meeting packets do not wait for a commit. Neither does output, if its home is online.
        let skip_commit_wait = matches!(packet, Packet::Probe | Packet::Alive | Packet::Output(_))
            && !path.is_slow()
            || matches!(&packet, Packet::Channel(live) if !live.requires_commit());
        let links = match path {
            NetworkPath::Direct(link) => {
                return self.send_frame_on_link(*link, &Frame::Packet(packet), skip_commit_wait);
            }
            NetworkPath::Relayed(link) | NetworkPath::Email(link) => std::slice::from_ref(link),
            NetworkPath::StoreAndForward(links) => links.as_slice(),
        };
        let Some(sealed_packet) = self.seal_packet(host, packet, skip_commit_wait) else { return };
        for (&link, sealed_packet) in
            links.iter().zip(std::iter::repeat_n(sealed_packet, links.len()))
        {
            match self.view().find_broker_by_link(link) {
                Some(_) => self.send_packet_via_broker(link, sealed_packet, skip_commit_wait),
                None => {
                    self.send_frame_on_link(link, &Frame::Forward(sealed_packet), skip_commit_wait)
                }
            }
        }
    }

    fn send_frame_on_link(&mut self, link: LinkId, frame: &Frame, skip_commit_wait: bool) {
        if skip_commit_wait {
            self.send_frame_immediately(link, frame)
        } else {
            self.send_frame(link, frame)
        }
    }

    fn seal_packet(
        &mut self,
        host: &Name,
        packet: Packet,
        skip_commit_wait: bool,
    ) -> Option<Box<SealedPacket>> {
        let subject = packet.compute_dedup_digest().filter(|_| !skip_commit_wait);
        let dedup_key = subject
            .and_then(|it| self.context.key.derive_secret("slot", &it).first_chunk().copied());
        let (from, to) = (
            (&self.context.name, &self.context.key),
            self.context.records.directory.get_active_member(host)?,
        );
        self.network
            .links
            .sessions
            .seal_packet(&packet, dedup_key, from, to, &mut self.context.rng)
            .map(Box::new)
    }

    /// Sends `packet` if a path exists. Delivery is not guaranteed.
    pub fn send_best_effort(&mut self, host: &Name, packet: Packet) {
        if let Some(path) =
            self.view().find_live_path(host).or_else(|| self.view().find_email_path(host))
        {
            self.send_packet(host, &path, packet);
        }
    }

    pub fn send_reply(&mut self, origin: &Origin, packet: Packet) {
        self.send_packet(&origin.host, &origin.path, packet);
    }

    /// Lets the relay drop its copy of a packet, once the resulting writes are durable.
    pub fn acknowledge_relayed_packet(&mut self, origin: &Origin) {
        let (NetworkPath::Relayed(link) | NetworkPath::Email(link)) = origin.path else { return };
        if self.view().find_broker_by_link(link).is_some() {
            self.acknowledge_broker_message(link, origin.relay_number);
        } else if let Some(number) = origin.relay_number {
            self.send_frame(link, &Frame::RelayAck(number));
        }
    }

    pub fn handle_sealed_packet(
        &mut self,
        link: LinkId,
        relay_number: Option<u64>,
        sealed_packet: &SealedPacket,
    ) {
        let host = sealed_packet.session.body.from.clone();
        let origin = Origin { host, path: self.view().get_reply_path(link), relay_number };
        let bytes = self.network.links.sessions.open_packet(
            sealed_packet,
            &self.context.keys,
            &mut self.context.records.directory,
        );
        let for_me =
            sealed_packet.session.body.to == self.context.name && origin.host != self.context.name;
        match bytes.filter(|_| for_me).map(|bytes| wire::decode(&bytes)) {
            Some(Ok(packet)) => {
                return self.context.emit(NodeEvent::PacketReceived { origin, packet });
            }
            Some(Err(error)) => {
                self.context.log_notice(format!("a relayed packet from {}: {error}", origin.host))
            }
            None => self.context.log_notice(format!(
                "cannot decrypt a relayed packet that claims to be from {}",
                origin.host
            )),
        }
        self.acknowledge_relayed_packet(&origin);
    }
}
