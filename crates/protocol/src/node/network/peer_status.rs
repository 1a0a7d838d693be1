//! Per-member status for operators: the last contact and the queued work.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Name;
use crate::node::components::{Network, NetworkMut};

/// How often the time of an ongoing contact is stored, which bounds what a crash loses.
const CONTACT_SAVE_INTERVAL: Duration = Duration::from_secs(3600);

/// The work queued for a member, as known to one host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueuedCounts {
    /// This host's own agents, wherever they wait, and its visitors.
    pub agents: usize,
    /// Undelivered messages.
    pub messages: usize,
    /// Unanswered admin commands.
    pub orders: usize,
    /// The packets that this host stores as a relay.
    #[serde(rename = "parcels")]
    pub relayed_packets: usize,
}

impl<'a> Network<'a> {
    /// See [`Node::hubs`](crate::Node::hubs).
    pub fn hubs(self) -> &'a [Name] {
        &self.network.links.hubs
    }

    /// See [`Node::get_last_contact_age`](crate::Node::get_last_contact_age).
    pub fn get_last_contact_age(self, host: &Name) -> Option<Duration> {
        if *host == self.context.name {
            return Some(Duration::ZERO);
        }
        let last_seen = self.network.links.peers.get(host).and_then(|peer| peer.last_seen);
        let stored = || {
            self.network
                .tables
                .last_contacts
                .get(host)
                .map(|&time| self.context.now.duration_since(time))
        };
        last_seen.map(|last_seen| self.context.scheduler.now() - last_seen).or_else(stored)
    }
}

impl NetworkMut<'_> {
    pub fn record_contact(&mut self, host: &Name) {
        let stored = self.network.tables.last_contacts.get(host);
        if stored.is_none_or(|&time| self.context.now.duration_since(time) >= CONTACT_SAVE_INTERVAL)
        {
            self.network.tables.last_contacts.insert(host.clone(), self.context.now);
        }
    }

    /// Stores the time of a contact that has ended.
    pub(super) fn record_disconnect(&mut self, host: &Name) {
        if let Some(ago) = self.view().get_last_contact_age(host) {
            self.network.tables.last_contacts.insert(host.clone(), self.context.now - ago);
        }
    }
}
