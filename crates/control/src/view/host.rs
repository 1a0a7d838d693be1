//! The members of the network, and the links to them.

use serde::{Deserialize, Serialize};
use wayfare_protocol::{Broker, ConflictKind, LinkState, Name, QueuedCounts};

/// A member of the network, for display.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostView {
    /// The host's name.
    pub name: String,
    /// The host's owner.
    pub owner: String,
    /// Its direct address, if it accepts connections.
    pub address: Option<String>,
    /// The state of the link to it, for display. To test the state, use `typed_link`.
    pub link: String,
    /// The state of the link to it. A host of release 0.1.0 does not send it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub typed_link: Option<LinkView>,
    /// Its tags.
    pub tags: Vec<String>,
    /// Whether it is an admin.
    pub admin: bool,
    /// Whether it has been revoked.
    pub revoked: bool,
    /// Its public key.
    pub key: String,
    /// Whether it is the name server.
    pub name_server: bool,
    /// The version of Wayfare that it runs.
    pub version: String,
    /// In milliseconds since 1970. There is none for this host, or for one never heard from.
    pub last_contact: Option<u64>,
    /// The work that is queued for it.
    pub queued: QueuedCounts,
    /// Why a copy of its home is refused, if one is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conflict: Option<ConflictKind>,
}

impl HostView {
    /// Returns whether no copy of the member is known to be in use.
    pub fn is_refused(&self) -> bool {
        self.conflict.is_some_and(|kind| kind != ConflictKind::Cloned)
    }
}

/// The state of the link to a member.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkView {
    /// The member is the responding host.
    Local,
    /// A direct link is open.
    Direct,
    /// A direct link is open over WebSocket.
    WebSocket,
    /// The member is reachable through this relay.
    Relayed(Name),
    /// The member is reachable through the NATS cluster.
    Cluster,
    /// The member is reachable by e-mail.
    Email,
    /// The last dial failed, for this reason.
    Down(String),
    /// No link has been needed.
    Idle,
}

impl From<LinkState> for LinkView {
    fn from(state: LinkState) -> Self {
        match state {
            LinkState::Here => Self::Local,
            LinkState::Direct => Self::Direct,
            LinkState::WebSocket => Self::WebSocket,
            LinkState::Relayed(relay) => Self::Relayed(relay),
            LinkState::Broker(Broker::Cluster) => Self::Cluster,
            LinkState::Broker(Broker::Email) => Self::Email,
            LinkState::Down(reason) => Self::Down(reason),
            LinkState::Idle => Self::Idle,
        }
    }
}
