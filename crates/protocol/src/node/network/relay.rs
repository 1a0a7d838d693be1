//! Relaying other hosts' sealed packets.
//!
//! A relay cannot decrypt a packet, and only the destination's own response confirms delivery. A
//! relay that loses, duplicates or delays packets therefore only adds latency.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::crypto::sealed_packet::{DedupKey, SealedPacket, Session};
use crate::node::action::LinkId;
use crate::node::components::{Network, NetworkMut};
use crate::node::records::Counter;
use crate::node::scheduler::TaskKey;
use crate::store::Blob;
use crate::types::limits::RETENTION;
use crate::wire::Frame;
use crate::wire::codec;
use crate::{Name, Time};

/// The limits on unacknowledged packets per destination. One packet is always allowed.
const WINDOW_PACKETS: usize = 256;
const WINDOW_BYTES: usize = 8 << 20;
/// The size charged per packet besides its bytes, so that tiny packets cannot exhaust memory.
const PACKET_OVERHEAD_BYTES: usize = 4096;

/// The metadata of a queued packet whose bytes are on disk.
#[derive(Serialize, Deserialize)]
pub(in crate::node) struct QueuedPacketInfo {
    from: Name,
    dedup_key: DedupKey,
    size: usize,
    queued_at: Time,
}

#[derive(Default)]
pub(in crate::node) struct RelayQueue {
    /// The number of the queued packet, by destination, sender and deduplication key.
    by_dedup_key: BTreeMap<(Name, Name, DedupKey), u64>,
    bytes_from: BTreeMap<Name, usize>,
    deliveries: BTreeMap<Name, RelayDelivery>,
}

/// The delivery progress for one destination on one link. A new link restarts from the first
/// packet.
struct RelayDelivery {
    link: LinkId,
    next: u64,
    unacknowledged: BTreeSet<u64>,
    bytes: usize,
}

impl RelayQueue {
    fn add(&mut self, to: &Name, number: u64, info: &QueuedPacketInfo) {
        self.by_dedup_key.insert((to.clone(), info.from.clone(), info.dedup_key), number);
        let bytes = self.bytes_from.entry(info.from.clone()).or_default();
        *bytes = bytes.saturating_add(info.size);
    }
}

impl Network<'_> {
    pub(super) fn is_watched(self, host: &Name) -> bool {
        self.network.links.all.values().any(|link| link.watched_hosts.contains(host))
    }

    /// Returns the link or broker that forwards packets to `to`.
    fn find_forwarding_link(self, to: &Name) -> Option<LinkId> {
        self.network.links.find_link_to(to).or_else(|| self.find_forwarding_broker(to))
    }
}

impl NetworkMut<'_> {
    pub fn resume_relaying(&mut self) {
        for ((to, number), info) in self.network.tables.relayed_packets.iter() {
            self.network.links.relay_queue.add(to, *number, info);
            self.context.scheduler.schedule_now(TaskKey::Dial(to.clone()));
        }
    }

    pub fn handle_presence_query(&mut self, link: LinkId, host: &Name) {
        if self.context.get_member(host).is_some()
            && let Some(link) = self.network.links.all.get_mut(&link)
        {
            link.watched_hosts.insert(host.clone());
        }
        self.reset_dial_backoff(host);
        self.invalidate_cached_absence(host);
        let linked = self.check_relay_reachability(host);
        if linked == Some(true) || !self.is_first_dial_pending(host) && linked.is_some() {
            self.send_frame_immediately(
                link,
                &Frame::PresenceUpdate { host: host.clone(), linked: linked == Some(true) },
            );
        }
    }

    /// Returns whether a packet would reach `host` now, or `None` if that is not known yet.
    fn check_relay_reachability(&mut self, host: &Name) -> Option<bool> {
        if self.network.links.find_link_to(host).is_some() {
            Some(true)
        } else {
            self.check_cluster_presence(host)
        }
    }

    pub fn resume_deliveries(&mut self) {
        let destinations: BTreeSet<_> =
            self.network.tables.relayed_packets.keys().map(|(to, _)| to.clone()).collect();
        for to in destinations {
            self.deliver_queued_packets(&to);
        }
        let watched =
            self.network.links.all.values().flat_map(|link| link.watched_hosts.iter().cloned());
        for host in watched.collect::<BTreeSet<_>>() {
            self.notify_presence_watchers(&host);
        }
    }

    pub(super) fn notify_presence_watchers(&mut self, host: &Name) {
        let Some(linked) =
            self.view().is_watched(host).then(|| self.check_relay_reachability(host)).flatten()
        else {
            return;
        };
        let update = Frame::PresenceUpdate { host: host.clone(), linked };
        let watchers =
            self.network.links.all.iter().filter(|(_, link)| link.watched_hosts.contains(host));
        for link in watchers.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.send_frame_immediately(link, &update);
        }
    }

    pub fn relay_packet(&mut self, sender: &Name, packet: SealedPacket) {
        let Session { from, to, .. } = packet.session.body.clone();
        if from != *sender
            || to == self.context.name
            || self.context.records.directory.get_active_member(&to).is_none()
        {
            return;
        }
        let Some(dedup_key) = packet.dedup_key else {
            return self.forward_without_storing(&to, packet);
        };
        if let Some(&older) =
            self.network.links.relay_queue.by_dedup_key.get(&(to.clone(), from.clone(), dedup_key))
        {
            self.discard_queued_packet(&to, older);
        }
        let bytes = codec::encode(&packet);
        let size = bytes.len() + PACKET_OVERHEAD_BYTES;
        let stored = self.network.links.relay_queue.bytes_from.get(&from).copied().unwrap_or(0);
        if stored.saturating_add(size) > self.context.limits.relayed_bytes {
            return self.forward_without_storing(&to, packet);
        }
        if let Err(error) = self.context.check_space(bytes.len()) {
            self.context.log_notice(format!(
                "a relayed packet from {from} for {to} is not stored: {error}"
            ));
            return self.forward_without_storing(&to, packet);
        }
        let number = self.context.records.allocate_number(Counter::Serial);
        self.context.charge_space(bytes.len());
        let info = QueuedPacketInfo { from, dedup_key, size, queued_at: self.context.now };
        self.network.links.relay_queue.add(&to, number, &info);
        self.network.tables.relayed_packets.insert((to.clone(), number), info);
        self.context.records.blobs.insert(Blob::SealedPacket(to.clone(), number), bytes);
        self.dial_host(&to);
        self.deliver_queued_packets(&to);
    }

    /// Forwards `packet` without storing it, if its destination is reachable.
    fn forward_without_storing(&mut self, to: &Name, packet: SealedPacket) {
        if let Some(link) = self.network.links.find_link_to(to) {
            self.send_frame_immediately(
                link,
                &Frame::Deliver { number: None, sealed_packet: Box::new(packet) },
            );
        } else if let Some(link) = self.view().find_forwarding_broker(to) {
            self.send_packet_via_broker(link, Box::new(packet), true);
        }
    }

    pub(super) fn deliver_queued_packets(&mut self, to: &Name) {
        while let Some(number) = self.reserve_next_queued_packet(to) {
            self.context.load_blob(&Blob::SealedPacket(to.clone(), number));
        }
    }

    fn reserve_next_queued_packet(&mut self, to: &Name) -> Option<u64> {
        let link = self.view().find_forwarding_link(to)?;
        let fresh = || RelayDelivery { link, next: 0, unacknowledged: BTreeSet::new(), bytes: 0 };
        let delivery =
            self.network.links.relay_queue.deliveries.entry(to.clone()).or_insert_with(fresh);
        if delivery.link != link {
            *delivery = fresh();
        }
        if delivery.unacknowledged.len() >= WINDOW_PACKETS || delivery.bytes >= WINDOW_BYTES {
            return None;
        }
        let mut rest = self.network.tables.relayed_packets.range((to.clone(), delivery.next)..);
        let (&(_, number), info) = rest.next().filter(|(key, _)| key.0 == *to)?;
        delivery.next = number.checked_add(1)?;
        delivery.unacknowledged.insert(number);
        delivery.bytes = delivery.bytes.saturating_add(info.size);
        Some(number)
    }

    pub fn handle_queued_packet_loaded(&mut self, to: Name, number: u64, bytes: Option<Vec<u8>>) {
        let is_queued = self.network.tables.relayed_packets.contains_key(&(to.clone(), number));
        let Some(link) = self.view().find_forwarding_link(&to).filter(|_| is_queued) else {
            return;
        };
        match bytes.as_deref().and_then(codec::decode) {
            Some(packet) if self.view().find_broker_by_link(link).is_some() => {
                self.forward_queued_packet_via_broker(link, number, packet);
            }
            Some(packet) => self
                .send_frame(link, &Frame::Deliver { number: Some(number), sealed_packet: packet }),
            None => {
                self.context.log_notice(format!("a damaged relayed packet for {to} was dropped"));
                self.handle_relay_ack(&to, number);
            }
        }
    }

    pub fn handle_relay_ack(&mut self, to: &Name, number: u64) {
        self.discard_queued_packet(to, number);
        self.deliver_queued_packets(to);
        self.finish_peer_sync(to);
    }

    fn discard_queued_packet(&mut self, to: &Name, number: u64) {
        let Some(info) = self.network.tables.relayed_packets.remove(&(to.clone(), number)) else {
            return;
        };
        self.context.records.blobs.remove(Blob::SealedPacket(to.clone(), number));
        let queue = &mut self.network.links.relay_queue;
        if let Some(bytes) = queue.bytes_from.get_mut(&info.from) {
            *bytes = bytes.saturating_sub(info.size);
        }
        if let Some(delivery) = queue.deliveries.get_mut(to)
            && delivery.unacknowledged.remove(&number)
        {
            delivery.bytes = delivery.bytes.saturating_sub(info.size);
        }
        queue.by_dedup_key.remove(&(to.clone(), info.from, info.dedup_key));
    }

    pub fn drop_stale_queued_packets(&mut self) {
        let stale = self.network.tables.relayed_packets.iter().filter(|((to, _), info)| {
            info.queued_at + RETENTION <= self.context.now
                || self.context.records.directory.get_active_member(to).is_none()
        });
        for (to, number) in stale.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.discard_queued_packet(&to, number);
        }
    }
}
