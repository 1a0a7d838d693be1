//! Messaging through brokers: the cluster and e-mail.
//!
//! To the rest of the node a broker is a relay: it has a [`LinkId`] and stores sealed packets until
//! they are acknowledged. Each reconnection has a new id, so every task sees a new path and
//! retransmits what may have been lost.

use std::collections::BTreeMap;

use super::bootstrap::PendingJoin;
use super::broker_route::PresenceEntry;
use super::cluster_kv::{ClusterKv, KvKey};
use crate::crypto::sealed_packet::SealedPacket;
use crate::members::MemberEndpoints;
use crate::node::action::{Action, LinkId};
use crate::node::components::{Network, NetworkMut};
use crate::node::scheduler::{TaskKey, Uptime};
use crate::wire::broker_message::{BrokerMessage, BrokerPayload, NetworkCipher};
use crate::wire::codec::{Digest, compute_digest, sanitize_text};
use crate::wire::{self, Frame, WireError};
use crate::{
    Broker, BrokerAddress, Name, OpaqueId, OpenError, SecretKey, TransportAddresses,
    TransportCommand,
};

#[derive(Default)]
pub(in crate::node) struct BrokerState {
    pub connections: BTreeMap<Broker, BrokerConnection>,
    cipher: Option<NetworkCipher>,
    pub presence_cache: BTreeMap<Name, PresenceEntry>,
    /// The destinations of the packets that this host has forwarded as a relay, by sequence number.
    pub unconfirmed: BTreeMap<u64, Name>,
    pub cluster_kv: ClusterKv,
    /// For each member: the last state digest sent to it, and the local digest when it was last
    /// answered.
    pub sent_digests: BTreeMap<Name, Digest>,
    pub answered_digests: BTreeMap<Name, Digest>,
    pub pending_join: Option<PendingJoin>,
    /// An admin's copy of the secret of the cluster's name server.
    pub name_server_key: Option<SecretKey>,
}

/// The state of the connection to one broker.
#[derive(Default)]
pub(in crate::node) struct BrokerConnection {
    pub link: Option<LinkId>,
    pub is_open: bool,
    pub is_caught_up: bool,
    pub down_since: Uptime,
    pub last_error: Option<String>,
}

impl Network<'_> {
    pub fn find_broker_by_link(self, link: LinkId) -> Option<Broker> {
        let mut connections = self.network.brokers.connections.iter();
        connections.find(|(_, connection)| connection.link == Some(link)).map(|(&broker, _)| broker)
    }

    pub fn get_open_broker_link(self, broker: Broker) -> Option<LinkId> {
        self.network.brokers.connections.get(&broker).filter(|connection| connection.is_open)?.link
    }

    /// Returns whether the cluster may hold updates that this host is about to receive.
    pub fn is_awaiting_cluster_sync(self) -> bool {
        let connection = self.network.brokers.connections.get(&Broker::Cluster);
        self.context.get_own_member().transports().cluster
            && connection.is_none_or(|connection| {
                !connection.is_caught_up && connection.last_error.is_none()
            })
    }

    /// See [`Node::is_identity_invalid`](crate::Node::is_identity_invalid).
    pub fn is_identity_invalid(self) -> bool {
        self.is_refused()
            || self.context.get_own_member().is_revoked()
            || self.context.get_own_member().key() != self.context.key.public_key()
    }

    /// See [`Node::is_refused`](crate::Node::is_refused).
    pub fn is_refused(self) -> bool {
        self.network.identity.refusal.is_some()
    }
}

impl NetworkMut<'_> {
    /// See [`Node::set_transports`](crate::Node::set_transports).
    pub fn set_transports(&mut self, transports: TransportAddresses) -> Result<(), OpenError> {
        let endpoints =
            MemberEndpoints { transports, ..self.context.get_own_member().endpoints.body.clone() };
        if !endpoints.is_well_formed() {
            return Err(OpenError::BadAddress);
        }
        if endpoints != self.context.get_own_member().endpoints.body {
            self.publish_endpoints(self.context.get_own_member().clone(), endpoints);
        }
        Ok(())
    }

    /// See [`Node::attach_broker`](crate::Node::attach_broker).
    pub fn attach_broker(&mut self, broker: Broker) -> (LinkId, BrokerAddress) {
        self.detach_broker(broker);
        let link = self.network.links.allocate_id();
        self.network.brokers.connections.entry(broker).or_default().link = Some(link);
        (
            link,
            BrokerAddress {
                mailbox: self.context.get_own_member().compute_mailbox().id,
                network: self.get_network_cipher().derive_id(&()),
            },
        )
    }

    /// Closes `broker` so that it is reattached, as required after a change of network.
    fn detach_broker(&mut self, broker: Broker) {
        if let Some(link) =
            self.network.brokers.connections.get(&broker).and_then(|connection| connection.link)
        {
            self.context.action_queue.push_after_commit(Action::Close { link });
            self.handle_broker_lost(broker, None);
        }
    }

    /// Detaches all brokers after this host's membership identity has changed.
    pub fn reset_brokers(&mut self) {
        self.detach_broker(Broker::Cluster);
        self.detach_broker(Broker::Email);
        (self.network.brokers.cipher, self.network.brokers.name_server_key) = (None, None);
    }

    /// Returns the network cipher. Its key derives from the founder's signed enrolment, which
    /// members know and which never changes.
    pub fn get_network_cipher(&mut self) -> NetworkCipher {
        let directory = &self.context.records.directory;
        let secret = || {
            compute_digest("network", &directory.find_founder().map(|founder| &founder.enrolment))
        };
        self.network.brokers.cipher.get_or_insert_with(|| NetworkCipher::new(secret())).clone()
    }

    pub(super) fn handle_broker_lost(&mut self, broker: Broker, reason: Option<&str>) {
        let connection = self.network.brokers.connections.entry(broker).or_default();
        connection.link = None;
        if std::mem::take(&mut connection.is_open) {
            connection.down_since = self.context.scheduler.now();
        }
        let last_error = reason.map(sanitize_text);
        if let Some(reason) =
            last_error.filter(|reason| connection.last_error.as_ref() != Some(reason))
        {
            connection.last_error = Some(reason.clone());
            self.context
                .log_notice(format!("the {broker} road is down, so its work waits: {reason}"));
        }
        if broker == Broker::Cluster {
            self.network.brokers.presence_cache.clear();
        }
        self.context.scheduler.schedule_all_senders();
    }

    pub fn decrypt_broker_message(
        &mut self,
        ciphertext: &[u8],
        bulk: Vec<u8>,
    ) -> Result<BrokerPayload, WireError> {
        let mut item = wire::decode(
            &self.get_network_cipher().decrypt(ciphertext).ok_or(WireError::Damaged)?,
        )?;
        if let BrokerPayload::SealedPacket(_, packet) = &mut item {
            packet.sealed = bulk;
        }
        Ok(item)
    }

    pub fn encrypt_broker_message(&mut self, mut item: BrokerPayload) -> Vec<u8> {
        let bulk = match &mut item {
            BrokerPayload::SealedPacket(_, packet) => std::mem::take(&mut packet.sealed),
            _ => Vec::new(),
        };
        wire::encode(&BrokerMessage::Encrypted(
            self.get_network_cipher().encrypt(&wire::encode(&item)),
            bulk,
        ))
    }

    pub fn acknowledge_broker_message(&mut self, link: LinkId, number: Option<u64>) {
        if let Some(number) = number {
            self.send_broker_command(link, TransportCommand::Acknowledge(number));
        }
    }

    /// Sends a command to a broker once all earlier writes are durable.
    pub fn send_broker_command(&mut self, link: LinkId, command: TransportCommand) {
        self.context.action_queue.push_after_commit(Action::Transport { link, command });
    }

    /// Sends `packet` to its destination's mailbox, or to that of a hub that forwards it.
    pub(super) fn send_packet_via_broker(
        &mut self,
        link: LinkId,
        packet: Box<SealedPacket>,
        skip_commit_wait: bool,
    ) {
        let Some(broker) = self.view().find_broker_by_link(link) else { return };
        let (session, dedup_key) = (&packet.session.body, packet.dedup_key.map(OpaqueId));
        let addressee = self.view().find_broker_recipient(broker, &session.to);
        let Some((addressee, sender)) = addressee.zip(self.context.get_member(&session.from))
        else {
            return;
        };
        let (name, to, sender) =
            (addressee.name().clone(), addressee.compute_mailbox(), sender.clone());
        if broker == Broker::Email {
            self.send_state_digest(&name);
        }
        let command = TransportCommand::Message {
            to,
            dedup_key,
            bytes: self.encrypt_broker_message(BrokerPayload::SealedPacket(sender.into(), packet)),
        };
        if skip_commit_wait {
            self.context.action_queue.push_immediate(Action::Transport { link, command });
        } else {
            self.send_broker_command(link, command);
        }
    }

    /// Forwards a packet from this host's relay queue, and keeps it until the broker confirms it.
    pub(super) fn forward_queued_packet_via_broker(
        &mut self,
        link: LinkId,
        number: u64,
        packet: Box<SealedPacket>,
    ) {
        self.network.brokers.unconfirmed.insert(number, packet.session.body.to.clone());
        self.send_packet_via_broker(link, packet, false);
        self.send_broker_command(link, TransportCommand::Confirm(number));
    }

    /// Broadcasts `frame` to the members that only a broker reaches.
    pub(super) fn broadcast_via_brokers(&mut self, source: Option<LinkId>, frame: &Frame) {
        if let Some(link) = self.view().get_open_broker_link(Broker::Cluster) {
            let is_from_cluster = source == Some(link);
            match frame {
                Frame::Members(records) => {
                    let topics = records.iter().map(|member| KvKey::Member(member.name().clone()));
                    self.schedule_kv_reconciliation(topics, is_from_cluster);
                }
                Frame::AdminRecords(admin_records) => self.schedule_kv_reconciliation(
                    admin_records.iter().map(|it| KvKey::AdminRecord(it.get_key())),
                    is_from_cluster,
                ),
                Frame::Kills(orders) => self.schedule_kv_reconciliation(
                    orders.iter().map(KvKey::from_kill_request),
                    is_from_cluster,
                ),
                Frame::Locate { agent, requester } if !is_from_cluster => {
                    let bytes = self.encrypt_broker_message(BrokerPayload::Locate {
                        agent: agent.clone(),
                        requester: requester.clone(),
                    });
                    self.send_broker_command(link, TransportCommand::Broadcast(bytes));
                }
                _ => {}
            }
        }
        if source.is_none() || self.context.get_own_member().is_admin() {
            self.broadcast_by_email(frame);
        }
    }

    pub fn mark_broker_as_open(&mut self, broker: Broker) {
        let connection = self.network.brokers.connections.entry(broker).or_default();
        (connection.is_open, connection.is_caught_up) = (true, false);
        if connection.last_error.take().is_some() {
            self.context.log_notice(format!("the {broker} road is open again"));
        }
    }

    /// Records that `broker` has delivered every message that it had stored for this host.
    pub fn handle_broker_caught_up(&mut self, broker: Broker) {
        self.network.brokers.connections.entry(broker).or_default().is_caught_up = true;
        self.context.scheduler.schedule_now(TaskKey::InitialSync);
    }

    /// Drops the relayed packet `number`, which a broker has stored.
    pub fn handle_broker_confirmation(&mut self, number: u64) {
        if let Some(to) = self.network.brokers.unconfirmed.remove(&number) {
            self.handle_relay_ack(&to, number);
        }
    }
}
