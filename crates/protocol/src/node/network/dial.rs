//! Dial policy and hub selection.
//!
//! There is no full mesh. A host dials the destinations of its tasks and stays linked to a few
//! *hubs*. All hosts rank the hubs identically, so any two share a peer, which replicates member
//! records and relays for hosts that cannot be dialled.

use std::time::Duration;

use super::links::{ConnectError, LinkPurpose, LinkStage};
use super::path::NetworkPath;
use crate::crypto::keys::Statement;
use crate::members::MemberEndpoints;
use crate::node::action::{Action, LinkId};
use crate::node::components::{Network, NetworkMut};
use crate::node::scheduler::{TaskKey, Uptime, compute_backoff};
use crate::wire::Frame;
use crate::{Member, Name};

/// How many hubs a host stays linked to, and how many ranked candidates it tries.
const HUB_COUNT: usize = 3;
const INITIAL_REDIAL_DELAY: Duration = Duration::from_millis(100);
const MAX_REDIAL_DELAY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(in crate::node) struct Peer {
    /// Open links, oldest first.
    pub links: Vec<LinkId>,
    dialling: bool,
    failures: u32,
    pub redial_at: Uptime,
    /// The error of the last dial, unless the backoff has been reset since.
    pub connect_error: Option<ConnectError>,
    /// When it last showed that it was running.
    pub last_seen: Option<Uptime>,
    pub last_probe: Option<(Uptime, NetworkPath)>,
}

impl<'a> Network<'a> {
    pub(super) fn get_dial_address(self, host: &Name) -> Option<&'a str> {
        let may_dial = *host != self.context.name
            && !self.context.get_own_member().is_name_server()
            && !self.is_refused();
        self.context.records.directory.get_active_member(host).filter(|_| may_dial)?.address()
    }

    /// Returns whether `host` has no address or the last dial failed.
    pub fn is_undialable(self, host: &Name) -> bool {
        let has_failed = self.network.links.peers.get(host).is_some_and(|peer| peer.failures > 0);
        has_failed || self.get_dial_address(host).is_none()
    }

    /// Returns whether this host needs a link to `host`.
    pub(super) fn is_link_needed(self, host: &Name) -> bool {
        self.network.links.hubs.contains(host)
            || self.context.scheduler.has_tasks_for(host)
            || self.network.tables.relayed_packets.iter_prefix(host).next().is_some()
            || self.context.iter_members().any(|member| {
                member.endpoints.body.relays.contains(host)
                    && self.context.scheduler.has_tasks_for(member.name())
            })
    }
}

impl NetworkMut<'_> {
    pub fn get_peer_mut(&mut self, host: &Name) -> &mut Peer {
        self.network.links.peers.entry(host.clone()).or_default()
    }

    pub fn redial_host(&mut self, host: &Name) {
        if self.view().is_link_needed(host) {
            self.dial_host(host);
        }
    }

    /// Dials `host` unless a link exists, a dial is in progress or the backoff has not expired.
    pub fn dial_host(&mut self, host: &Name) {
        let Some(address) = self.view().get_dial_address(host).map(str::to_owned) else { return };
        let now = self.context.scheduler.now();
        let peer = self.get_peer_mut(host);
        if peer.dialling || !peer.links.is_empty() {
            return;
        }
        if now < peer.redial_at {
            let due = peer.redial_at;
            return self.context.scheduler.schedule_at(due, TaskKey::Dial(host.clone()));
        }
        peer.dialling = true;
        let link = self.create_link(LinkPurpose::Member(host.clone()), LinkStage::Dialling);
        let websocket =
            self.context.get_member(host).and_then(|member| member.transports().websocket.clone());
        self.context.action_queue.push_immediate(Action::Dial { link, address, websocket });
    }

    /// Clears the dial error and backoff of `host`, which may be online again.
    pub(super) fn reset_dial_backoff(&mut self, host: &Name) {
        if let Some(peer) = self.network.links.peers.get_mut(host) {
            peer.connect_error = None;
            peer.redial_at = Uptime::ZERO;
        }
    }

    /// Dials `host` once, so that it receives the records that a new link synchronizes.
    pub fn dial_host_now(&mut self, host: &Name) {
        self.reset_dial_backoff(host);
        self.dial_host(host);
    }

    pub fn handle_link_opened(&mut self, host: &Name, link: LinkId) {
        let dialled = self.network.links.all.get(&link).map(|link| &link.purpose);
        let dialled = matches!(dialled, Some(LinkPurpose::Member(_)));
        let peer = self.get_peer_mut(host);
        peer.links.push(link);
        peer.dialling &= !dialled;
        peer.failures = 0;
        peer.connect_error = None;
        self.record_peer_activity(host);
        self.handle_path_change(host);
    }

    pub(super) fn handle_link_lost(&mut self, host: &Name, link: LinkId) {
        self.record_disconnect(host);
        let now = self.context.scheduler.now();
        let peer = self.get_peer_mut(host);
        peer.links.retain(|&other| other != link);
        peer.last_seen = None;
        peer.redial_at = now + INITIAL_REDIAL_DELAY;
        self.context.scheduler.schedule_after(INITIAL_REDIAL_DELAY, TaskKey::Dial(host.clone()));
        self.handle_path_change(host);
    }

    pub(super) fn handle_dial_failure(&mut self, host: &Name, error: ConnectError) {
        let now = self.context.scheduler.now();
        let peer = self.get_peer_mut(host);
        let delay = compute_backoff(INITIAL_REDIAL_DELAY, peer.failures, MAX_REDIAL_DELAY);
        peer.dialling = false;
        if !peer.links.is_empty() {
            return;
        }
        peer.failures = peer.failures.saturating_add(1);
        peer.redial_at = now + delay;
        let is_first_failure = peer.connect_error.replace(error).is_none();
        self.context.scheduler.schedule_after(delay, TaskKey::Dial(host.clone()));
        self.handle_sync_complete(host);
        if is_first_failure {
            self.handle_path_change(host);
        }
    }

    pub(super) fn handle_path_change(&mut self, host: &Name) {
        let relays_for = |member: &Member| member.endpoints.body.relays.contains(host);
        if self.network.links.hubs.contains(host) || self.context.iter_members().any(relays_for) {
            self.context.scheduler.schedule_all_senders();
            self.select_hubs();
        } else {
            self.context.scheduler.schedule_tasks_for(host);
        }
        self.notify_presence_watchers(host);
        self.deliver_queued_packets(host);
    }

    /// Selects hubs in rank order until enough are reachable. Unreachable ones are still dialled.
    pub fn select_hubs(&mut self) {
        let ranked = self.context.list_ranked_listeners();
        let is_down =
            |host: &Name| self.network.links.peers.get(host).is_some_and(|it| it.failures > 0);
        let mut reachable_count = 0;
        let needed = ranked.iter().take_while(|host| {
            let needed = reachable_count < HUB_COUNT;
            reachable_count += usize::from(!is_down(host));
            needed
        });
        let hubs: Vec<_> = needed.filter(|&host| *host != self.context.name).cloned().collect();
        let usual_are_down = ranked.iter().take(HUB_COUNT).all(is_down);
        if hubs != self.network.links.hubs {
            self.network.links.hubs.clone_from(&hubs);
            self.context.scheduler.schedule_all_senders();
        }
        for hub in &hubs {
            self.dial_host(hub);
        }
        if usual_are_down {
            self.publish_relays();
        }
    }

    /// Publishes this host's relays, for when it reaches none of the default hubs.
    fn publish_relays(&mut self) {
        let linked = self
            .network
            .links
            .hubs
            .iter()
            .filter(|hub| self.network.links.find_link_to(hub).is_some());
        let relays: Vec<_> = linked.take(HUB_COUNT).cloned().collect();
        let endpoints = &self.context.get_own_member().endpoints.body;
        if !relays.is_empty() && !relays.iter().any(|relay| endpoints.relays.contains(relay)) {
            self.publish_endpoints(
                self.context.get_own_member().clone(),
                MemberEndpoints { relays, ..endpoints.clone() },
            );
        }
    }

    /// Signs and broadcasts new `endpoints` for this host.
    pub fn publish_endpoints(&mut self, mut own_record: Member, endpoints: MemberEndpoints) {
        // The clock keeps the sequence rising even if the store was put back from a backup.
        let sequence = (own_record.endpoints.body.sequence + 1).max(self.context.now.as_millis());
        own_record.endpoints = MemberEndpoints { sequence, ..endpoints }.sign(&self.context.key);
        self.context
            .records
            .directory
            .members
            .insert(self.context.name.clone(), own_record.clone());
        self.broadcast_frame(None, &Frame::Members(vec![own_record]));
    }

    /// For updates that must not wait for an offline hub.
    pub fn dial_all_members(&mut self) {
        for member in
            self.context.iter_members().map(|member| member.name().clone()).collect::<Vec<_>>()
        {
            self.dial_host_now(&member);
        }
    }
}
