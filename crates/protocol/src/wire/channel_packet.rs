//! Packets that require both hosts to be online: meetings, calls and short queries.
//!
//! Neither the sender nor a relay stores them.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::types::limits::MAX_ITEMS;
use crate::wire::codec::at_most;
use crate::wire::envelope::AgentLocation;
use crate::{AgentId, Credentials};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ChannelPacket {
    Request {
        requester: AgentId,
        nonce: u64,
        query: ChannelQuery,
    },
    Response {
        requester: AgentId,
        nonce: u64,
        response: Response,
    },
    ChannelData(ChannelData),
    /// The receiver's endpoint has no peer any more and may be removed.
    Disconnect {
        to: u64,
        from: u64,
    },
}

impl ChannelPacket {
    /// Returns whether the packet must wait for a commit, as a kill and its acknowledgement must.
    pub fn requires_commit(&self) -> bool {
        matches!(
            self,
            Self::Request { query: ChannelQuery::Kill { .. }, .. }
                | Self::Response { response: Response::Killed, .. }
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ChannelQuery {
    /// Requests a channel endpoint. `from` is the id of the requester's endpoint.
    OpenChannel {
        credentials: Box<Credentials>,
        target: Target,
        from: u64,
        purpose: Purpose,
    },
    Kill {
        credentials: Box<Credentials>,
        target: Target,
    },
    /// Requests an empty response, to measure the round-trip time.
    Echo {
        padding: ByteBuf,
    },
}

impl ChannelQuery {
    pub fn target_mut(&mut self) -> Option<&mut Target> {
        match self {
            Self::OpenChannel { target, .. } | Self::Kill { target, .. } => Some(target),
            Self::Echo { .. } => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Target {
    Id(AgentId),
    /// An alias on the receiving host.
    Alias(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Purpose {
    Meeting,
    Call,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Response {
    /// The id of the agent's endpoint. The agent has not accepted yet.
    Opened(AgentId, u64),
    Killed,
    Echoed,
    Moved(AgentId, AgentLocation),
    /// The host cannot answer yet.
    RetryLater,
    Unknown,
    InvalidCredentials,
    TooManyChannels,
    OtherOwner,
    /// The killer has run on a host that is not its owner's.
    Untrusted,
    Suspended(AgentId),
    /// No agent has the name, and this is the nearest.
    Mistyped(String),
}

/// The state that one endpoint sends to the other. It is idempotent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ChannelData {
    pub to: u64,
    pub from: u64,
    pub is_accepted: bool,
    pub segment: Segment,
    /// Set if the channel closes after these messages.
    pub close_reason: Option<CloseReason>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Segment {
    /// How many messages were written before these.
    pub first: u64,
    #[serde(deserialize_with = "at_most::<MAX_ITEMS, _, _>")]
    pub messages: Vec<ByteBuf>,
    /// How many of the peer endpoint's messages the agent has read.
    pub read: u64,
    /// Some of the peer endpoint's messages were lost.
    pub has_gap: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum CloseReason {
    /// The agent closed the meeting, or finished.
    Closed,
    Refused,
    /// The agent denies the peer's owner.
    Denied,
    Died,
    Jumped,
    /// The agent has too many unread bytes.
    Overflowed,
}
