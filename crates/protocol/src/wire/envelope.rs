//! Mail in transit and in mailboxes.
//!
//! An [`Envelope`] is stored by one host at a time and carries its sender's credentials. After the
//! recipient's host verifies them, it becomes a [`StoredMessage`]. Each agent keeps a
//! [`PeerSequence`] per correspondent, whose two counters order messages and drop duplicates.

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::{Message, Security};

use crate::credentials::GUEST;
use crate::members::Directory;
use crate::types::limits::{MAX_ALIASES, MAX_MEMBERS};
use crate::wire::codec::at_most;
use crate::{AgentId, Credentials, Name, Time};

/// An agent's host at a given hop count. The location with more hops is newer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AgentLocation {
    pub host: Name,
    pub hops: u32,
}

impl AgentLocation {
    /// Returns the host in the agent's id, where the forwarding chain always starts.
    pub fn from_origin(agent: &AgentId) -> Self {
        Self { host: agent.host.clone(), hops: 0 }
    }

    pub fn advance_to(&mut self, other: &Self) {
        if other.hops > self.hops {
            self.clone_from(other);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MessageContent {
    pub code: i64,
    pub text: String,
    /// The host where it was sent.
    pub server: Name,
    /// The sender's aliases on that host.
    #[serde(deserialize_with = "at_most::<MAX_ALIASES, _, _>")]
    pub aliases: Vec<String>,
    /// The hosts that forwarded the message, any of which could have modified it.
    #[serde(deserialize_with = "at_most::<MAX_MEMBERS, _, _>")]
    pub forwarders: Vec<Name>,
}

impl MessageContent {
    /// Records `host`, the authenticated previous hop, regardless of what it claimed.
    pub fn record_forwarder(&mut self, host: &Name) {
        if *host != self.server && !self.forwarders.contains(host) {
            self.forwarders.truncate(MAX_MEMBERS - 1);
            self.forwarders.push(host.clone());
        }
    }

    pub fn size_in_bytes(&self) -> usize {
        self.text.len() + self.aliases.iter().map(String::len).sum::<usize>()
    }
}

/// The recipient, the sender, and the sender's sequence number for that recipient.
pub(crate) type EnvelopeKey = (AgentId, (AgentId, u64));

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub from: Credentials,
    pub to: AgentId,
    pub number: u64,
    /// The recipient's latest known location.
    pub location: AgentLocation,
    pub content: MessageContent,
}

impl Envelope {
    pub fn key(&self) -> EnvelopeKey {
        (self.to.clone(), (self.from.id().clone(), self.number))
    }

    pub fn to_stored_message(&self) -> StoredMessage {
        StoredMessage {
            from: self.from.id().clone(),
            owner: self.from.get_principal(),
            visited: self.from.list_visited_hosts().cloned().collect(),
            content: self.content.clone(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredMessage {
    pub from: AgentId,
    owner: Name,
    /// The hosts that the sender had run on.
    #[serde(deserialize_with = "at_most::<MAX_MEMBERS, _, _>")]
    visited: Vec<Name>,
    pub content: MessageContent,
}

impl StoredMessage {
    pub fn size_in_bytes(&self) -> usize {
        self.content.size_in_bytes()
            + self.visited.iter().map(|host| host.as_str().len()).sum::<usize>()
    }

    /// Converts the entry to a message with security attributes for `local_host`. `trust` returns
    /// each host's confidence level. Forwarding by a host that satisfies `is_mailbox_host` does not
    /// affect owner authentication.
    pub fn into_message(
        self,
        local_host: &Name,
        directory: &Directory,
        is_mailbox_host: impl Fn(&Name) -> bool,
        trust: impl Fn(&Name) -> u8,
    ) -> Message {
        let MessageContent { code, text, server, forwarders, .. } = self.content;
        let senders = || forwarders.iter().chain([&server]);
        let is_trusted_for_owner =
            |host| host == local_host || directory.is_owned_by(host, &self.owner);
        let third_parties = forwarders.iter().filter(|&host| !is_mailbox_host(host));
        let is_guest = self.owner.as_str() == GUEST;
        let security = Security {
            owner: self.owner.to_string(),
            server: server.to_string(),
            owner_authenticated: !is_guest
                && third_parties.chain([&server]).chain(&self.visited).all(is_trusted_for_owner),
            server_authenticated: forwarders.iter().all(|host| host == local_host),
            confidence: senders()
                .filter(|&host| host != local_host)
                .map(trust)
                .chain(is_guest.then_some(0))
                .min()
                .unwrap_or(100),
        };
        Message { from: self.from.to_string(), code, text, security }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PeerSequence {
    pub sent: u64,
    pub received: u64,
    pub location: AgentLocation,
    pub ended: bool,
    /// The time after which no host accepts mail from the other agent, if known.
    pub expires: Option<Time>,
}

impl PeerSequence {
    pub fn new(location: AgentLocation) -> Self {
        Self { sent: 0, received: 0, location, ended: false, expires: None }
    }
}
