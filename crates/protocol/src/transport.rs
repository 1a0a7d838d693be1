//! The interface between a node and a transport.
//!
//! A *link* connects two running hosts. A *broker* is a third-party server that stores a host's
//! messages in a mailbox until the host acknowledges them. Neither guarantees delivery: the
//! protocol retransmits lost messages and drops duplicated or altered ones.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Name;
use crate::wire::codec::compute_digest;

/// A store-and-forward service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Broker {
    /// NATS JetStream.
    Cluster,
    /// SMTP and IMAP.
    Email,
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Cluster => "cluster",
            Self::Email => "e-mail",
        })
    }
}

/// The transports that a host advertises in addition to its direct address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TransportAddresses {
    /// The URL at which a reverse proxy forwards links to the host.
    pub websocket: Option<String>,
    /// Whether the host uses the NATS cluster.
    pub cluster: bool,
    /// The e-mail address at which the host receives broker messages.
    pub email: Option<String>,
}

impl TransportAddresses {
    /// Returns whether the host is reachable through `broker`.
    pub fn supports_broker(&self, broker: Broker) -> bool {
        match broker {
            Broker::Cluster => self.cluster,
            Broker::Email => self.email.is_some(),
        }
    }
}

/// A 16-byte hash that a broker uses as a key. It reveals nothing to the broker, and is valid in
/// any address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OpaqueId(pub(crate) [u8; 16]);

impl OpaqueId {
    /// Derives an id that is unique to `purpose` and `value`.
    pub fn derive(purpose: &str, value: &impl Serialize) -> Self {
        let mut id = [0; 16];
        id.copy_from_slice(&compute_digest(purpose, value)[..16]);
        Self(id)
    }
}

impl fmt::Display for OpaqueId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&data_encoding::HEXLOWER.encode(&self.0))
    }
}

/// The destination of a host's broker messages.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mailbox {
    /// The mailbox id.
    #[serde(rename = "label")]
    pub id: OpaqueId,
    /// The e-mail address, if the host has one.
    pub email: Option<String>,
}

/// The ids under which a broker stores a host's own messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BrokerAddress {
    /// The host's mailbox id.
    pub mailbox: OpaqueId,
    /// The id of the host's network.
    pub network: OpaqueId,
}

/// A command from the node to a transport. Links receive only `Frame`. `QueryPresence`, `Broadcast`
/// and `PutRecord` are for NATS only.
#[derive(Clone, Debug)]
pub enum TransportCommand {
    /// Sends a frame on a link.
    Frame(Vec<u8>),
    /// Sends a broker message. One with a `dedup_key` is stored until it is acknowledged or
    /// replaced.
    Message {
        /// The destination.
        to: Mailbox,
        /// The key under which a later message replaces this one.
        dedup_key: Option<OpaqueId>,
        /// The encoded message.
        bytes: Vec<u8>,
    },
    /// Deletes the received message with this number, once the broker has accepted all earlier
    /// outgoing messages.
    Acknowledge(u64),
    /// Requests [`Event::Confirmed`], once the broker has accepted all earlier outgoing messages.
    Confirm(u64),
    /// NATS only: requests [`Event::PresenceUpdate`].
    QueryPresence {
        /// The host to query.
        host: Name,
        /// That host's mailbox id.
        mailbox: OpaqueId,
    },
    /// NATS only: sends these bytes to each connected member.
    Broadcast(Vec<u8>),
    /// NATS only: replaces or deletes a record in the network's key-value store.
    PutRecord {
        /// The record's key.
        topic: OpaqueId,
        /// The new value, or `None` to delete the record.
        bytes: Option<Vec<u8>>,
    },
}

/// An event from a transport to its node.
#[derive(Clone, Debug)]
pub enum Event {
    /// A frame was received on a link.
    Frame(Vec<u8>),
    /// Part of a long frame was received.
    Progress,
    /// The broker is connected. Holds all records of the key-value store.
    Open(Vec<Vec<u8>>),
    /// A broker message was received. If it has a `number`, the broker keeps it until it is
    /// acknowledged.
    Message {
        /// The number with which to acknowledge the message.
        number: Option<u64>,
        /// The encoded message.
        bytes: Vec<u8>,
    },
    /// All messages that were queued when the cluster connected have been delivered.
    CaughtUp,
    /// The response to [`TransportCommand::Confirm`].
    Confirmed(u64),
    /// The response to [`TransportCommand::QueryPresence`].
    PresenceUpdate {
        /// The queried host.
        host: Name,
        /// Whether the host is connected to the cluster.
        present: bool,
    },
    /// A record of the key-value store changed.
    RecordUpdated(Vec<u8>),
}
