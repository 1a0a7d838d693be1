//! Broker selection and host presence.
//!
//! The cluster answers presence queries, so like a relay it is either a live path or
//! store-and-forward. E-mail does not, so it is the last resort, and only a response shows that a
//! host is running. A host that is not on a broker is reached through a *gateway*: a hub that is.

use std::time::Duration;

use super::path::{LinkState, NetworkPath};
use crate::node::action::{Action, LinkId};
use crate::node::components::{Network, NetworkMut};
use crate::node::scheduler::{TaskKey, compute_backoff};
use crate::{Broker, Member, Name, TransportCommand};

/// How long non-waiting tasks tolerate a broker outage. A cluster's leader election takes less.
const OUTAGE_GRACE_PERIOD: Duration = Duration::from_secs(20);
/// The intervals between presence queries for a host that is in use.
const INITIAL_RECHECK_INTERVAL: Duration = Duration::from_secs(1);
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);

/// The cached result of a presence query.
#[derive(Default)]
pub(in crate::node) struct PresenceEntry {
    present: Option<bool>,
    /// Whether that answer is being kept up to date.
    is_fresh: bool,
    is_query_pending: bool,
    misses: u32,
}

/// What the brokers offer when there is no live path.
#[derive(Default)]
pub(in crate::node) struct BrokerReachability {
    pub is_searching: bool,
    pub storage_link: Option<LinkId>,
    pub error: Option<String>,
}

fn describe_absence(host: &Name, recipient: &Name) -> String {
    if host == recipient {
        "it is not connected to the cluster".into()
    } else {
        format!("its hub, {recipient}, is not connected to the cluster")
    }
}

impl<'a> Network<'a> {
    /// Returns the member whose mailbox on `broker` receives messages for `host`.
    pub(super) fn find_broker_recipient(self, broker: Broker, host: &Name) -> Option<&'a Member> {
        self.context.get_own_member().transports().supports_broker(broker).then_some(())?;
        let directory = &self.context.records.directory;
        let uses_broker = |member: &&Member| member.transports().supports_broker(broker);
        Some(directory.get_active_member(host)?).filter(uses_broker).or_else(|| {
            self.list_relays_for(host)
                .iter()
                .filter_map(|hub| directory.get_active_member(hub))
                .find(uses_broker)
        })
    }

    /// Returns the recipient, unless it is a gateway and a link to a hub exists, which is
    /// preferred.
    fn find_broker_route(self, broker: Broker, host: &Name) -> Option<&'a Name> {
        let recipient = self.find_broker_recipient(broker, host)?.name();
        let has_hub = || {
            self.list_relays_for(host)
                .iter()
                .any(|hub| self.network.links.find_link_to(hub).is_some())
        };
        (recipient == host || !has_hub()).then_some(recipient)
    }

    pub fn has_broker_route(self, broker: Broker, host: &Name) -> bool {
        self.find_broker_route(broker, host).is_some()
    }

    pub(super) fn find_cluster_path(self, host: &Name) -> Option<NetworkPath> {
        let entry = self
            .network
            .brokers
            .presence_cache
            .get(self.find_broker_route(Broker::Cluster, host)?)?;
        (entry.is_fresh && entry.present?).then_some(())?;
        self.get_open_broker_link(Broker::Cluster).map(NetworkPath::Relayed)
    }

    pub(super) fn find_email_path(self, host: &Name) -> Option<NetworkPath> {
        self.find_broker_route(Broker::Email, host)?;
        self.get_open_broker_link(Broker::Email).map(NetworkPath::Email)
    }

    /// Returns the path back to the sender of a packet that a relay or a broker delivered on
    /// `link`.
    pub fn get_reply_path(self, link: LinkId) -> NetworkPath {
        match self.find_broker_by_link(link) {
            Some(Broker::Email) => NetworkPath::Email(link),
            _ => NetworkPath::Relayed(link),
        }
    }

    /// Returns the broker through which this relay forwards packets to the unlinked host `to`.
    pub(super) fn find_forwarding_broker(self, to: &Name) -> Option<LinkId> {
        let transports = self.context.records.directory.get_active_member(to)?.transports();
        let by = |broker| {
            self.get_open_broker_link(broker).filter(|_| transports.supports_broker(broker))
        };
        by(Broker::Cluster).or(by(Broker::Email).filter(|_| self.is_undialable(to)))
    }

    fn describe_broker_outage(self, broker: Broker) -> String {
        let error = self
            .network
            .brokers
            .connections
            .get(&broker)
            .and_then(|connection| connection.last_error.as_deref());
        format!("this host's {broker} road is down: {}", error.unwrap_or("it has yet to open"))
    }

    /// Returns the link state of a `host` that only a broker can reach now.
    pub(super) fn get_broker_link_state(self, host: &Name) -> Option<LinkState> {
        let recipient = self.find_broker_route(Broker::Cluster, host);
        let present = recipient.and_then(|it| self.network.brokers.presence_cache.get(it)?.present);
        let is_down = |&broker: &Broker| {
            let connection = self.network.brokers.connections.get(&broker);
            self.has_broker_route(broker, host)
                && connection.is_some_and(|connection| connection.last_error.is_some())
        };
        let is_unasked = recipient.is_some() && present.is_none() && !is_down(&Broker::Cluster);
        if present == Some(true) {
            Some(LinkState::Broker(Broker::Cluster))
        } else if self.find_email_path(host).is_some() && self.is_undialable(host) && !is_unasked {
            Some(LinkState::Broker(Broker::Email))
        } else if let Some(broker) = [Broker::Cluster, Broker::Email].into_iter().find(is_down) {
            Some(LinkState::Down(self.describe_broker_outage(broker)))
        } else {
            present
                .and(recipient)
                .map(|recipient| LinkState::Down(describe_absence(host, recipient)))
        }
    }
}

impl NetworkMut<'_> {
    /// Queries the brokers about `host`. `task` is scheduled whenever the result may have changed.
    pub(super) fn probe_brokers(&mut self, task: &TaskKey, host: &Name) -> BrokerReachability {
        let mut reachability = BrokerReachability::default();
        for broker in [Broker::Email, Broker::Cluster] {
            let Some(recipient) = self.view().find_broker_route(broker, host).cloned() else {
                continue;
            };
            let connection = self.network.brokers.connections.entry(broker).or_default();
            if !connection.is_open {
                let deadline = connection.down_since + OUTAGE_GRACE_PERIOD;
                reachability.error = Some(self.view().describe_broker_outage(broker));
                if self.context.scheduler.now() < deadline {
                    reachability.is_searching = true;
                    self.context.scheduler.schedule_at(deadline, task.clone());
                }
            } else if broker == Broker::Cluster {
                reachability.storage_link = connection.link;
                reachability.is_searching |= self.check_cluster_presence(&recipient).is_none();
                reachability.error = Some(describe_absence(host, &recipient));
            }
        }
        reachability
    }

    /// See [`Node::check_cluster_presence`](crate::Node::check_cluster_presence).
    pub fn check_cluster_presence(&mut self, host: &Name) -> Option<bool> {
        let uses_broker =
            self.context.get_member(host).is_some_and(|member| member.transports().cluster);
        if !uses_broker || self.view().get_open_broker_link(Broker::Cluster).is_none() {
            return Some(false);
        }
        match self.network.brokers.presence_cache.get(host) {
            Some(entry) if entry.is_fresh => return entry.present,
            _ => self.send_presence_query(host),
        }
        None
    }

    fn send_presence_query(&mut self, host: &Name) {
        let mailbox = self.context.get_member(host).map(|member| member.compute_mailbox().id);
        let Some((link, mailbox)) = self.view().get_open_broker_link(Broker::Cluster).zip(mailbox)
        else {
            return;
        };
        let entry = self.network.brokers.presence_cache.entry(host.clone()).or_default();
        if !std::mem::replace(&mut entry.is_query_pending, true) {
            let command = TransportCommand::QueryPresence { host: host.clone(), mailbox };
            self.context.action_queue.push_immediate(Action::Transport { link, command });
        }
    }

    pub fn handle_presence_update(&mut self, host: &Name, present: bool) {
        let Some(entry) = self.network.brokers.presence_cache.get_mut(host) else { return };
        let has_changed = !entry.is_fresh || entry.present != Some(present);
        let misses = if present { 0 } else { entry.misses.saturating_add(1) };
        *entry = PresenceEntry {
            present: Some(present),
            is_fresh: true,
            is_query_pending: false,
            misses,
        };
        let delay = if present {
            RECHECK_INTERVAL
        } else {
            compute_backoff(INITIAL_RECHECK_INTERVAL, misses - 1, RECHECK_INTERVAL)
        };
        self.context.scheduler.schedule_after(delay, TaskKey::Presence(host.clone()));
        if present {
            self.record_peer_activity(host);
        }
        if has_changed {
            self.handle_path_change(host);
        }
    }

    /// Refreshes the presence of `host` while it is needed or watched.
    pub fn poll_presence(&mut self, host: &Name) {
        if self.view().is_link_needed(host) || self.view().is_watched(host) {
            self.send_presence_query(host);
        } else if let Some(entry) = self.network.brokers.presence_cache.get_mut(host) {
            entry.is_fresh = false;
        }
    }

    pub(super) fn invalidate_cached_absence(&mut self, host: &Name) {
        let entry = self.network.brokers.presence_cache.get_mut(host);
        if let Some(entry) = entry.filter(|entry| entry.present == Some(false)) {
            entry.is_fresh = false;
        }
    }

    /// A broker message may be days old, so it only triggers a presence query for its sender.
    pub fn record_broker_activity(&mut self, link: LinkId, host: &Name) {
        let is_present =
            self.network.brokers.presence_cache.get(host).and_then(|it| it.present) == Some(true);
        let uses_broker =
            self.context.get_member(host).is_some_and(|member| member.transports().cluster);
        if self.view().find_broker_by_link(link) == Some(Broker::Cluster)
            && uses_broker
            && !is_present
        {
            self.send_presence_query(host);
        }
    }
}
