//! The wire format between hosts.
//!
//! A [`Frame`] is for the host at the other end of a link. A [`Packet`] is for any host: it is sent
//! in a frame if there is a link to that host, and otherwise sealed and sent through a relay. In
//! every version, both start with the version as a little-endian `u16`.
//!
//! Any packet may be lost, delayed or duplicated safely. Its sender retransmits it until it is
//! answered.

pub(crate) mod admin_command;
pub(crate) mod attachment;
pub(crate) mod broker_message;
pub(crate) mod channel_packet;
pub(crate) mod checkpoint;
pub(crate) mod codec;
pub(crate) mod envelope;
pub(crate) mod naming;
pub(crate) mod report;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::crypto::keys::{Signed, Statement};
use crate::crypto::seal::Seal;
use crate::crypto::sealed_packet::SealedPacket;
use crate::image_payload::{ImagePayload, MissingChunks};
use crate::members::{AdminRecord, JoinRequest};
use crate::types::limits::{
    MAX_ADMINS, MAX_CONTACTS, MAX_FRAME, MAX_ITEMS, MAX_MEMBERS, MAX_SEALS,
};
use crate::wire::admin_command::AdminPacket;
use crate::wire::attachment::{FetchRequest, FileChunk, RelayBlob, RelayBlobToken};
use crate::wire::channel_packet::ChannelPacket;
use crate::wire::checkpoint::IdentityPacket;
use crate::wire::codec::{Digest, at_most, compute_digest};
use crate::wire::envelope::{AgentLocation, Envelope, EnvelopeKey, PeerSequence, StoredMessage};
use crate::wire::naming::NamePacket;
use crate::wire::report::{Chunk, StatusUpdate};
use crate::{AgentId, Credentials, Member, MigrationRejection, Name, Time};

/// The protocol version that this host implements.
pub const WIRE_VERSION: u16 = 1;

/// Why a frame cannot be decoded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    /// The peer uses this other protocol version.
    #[error("it speaks protocol version {0}, and this host speaks version {WIRE_VERSION}")]
    Version(u16),
    /// The frame is malformed or too large.
    #[error("it sent a frame that is damaged or too large")]
    Damaged,
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    codec::encode_with_prefix(&WIRE_VERSION.to_le_bytes(), value)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, WireError> {
    let (version, body) = bytes.split_first_chunk().ok_or(WireError::Damaged)?;
    match u16::from_le_bytes(*version) {
        WIRE_VERSION if bytes.len() <= MAX_FRAME => codec::decode(body).ok_or(WireError::Damaged),
        WIRE_VERSION => Err(WireError::Damaged),
        other => Err(WireError::Version(other)),
    }
}

/// Returns the `Debug` text of the frame in `bytes`, for traces and for fuzzing the decoder.
pub fn describe_frame(bytes: &[u8]) -> Result<String, WireError> {
    decode::<Frame>(bytes).map(|frame| format!("{frame:?}"))
}

/// Decodes a frame and encodes it again, which gives the same bytes for a frame of any release.
pub fn reencode_frame(bytes: &[u8]) -> Result<Vec<u8>, WireError> {
    decode::<Frame>(bytes).map(|frame| encode(&frame))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Frame {
    /// The dialler's first frame, and the listener's if it accepts.
    Hello(Hello),
    /// The first frame of a host that is joining.
    Apply(Box<JoinRequest>),
    /// The response to an application: all members, including the new one.
    Welcome(#[serde(deserialize_with = "at_most::<MAX_MEMBERS, _, _>")] Vec<Member>),
    /// Why the link is about to close.
    Close(String),
    KeepAlive,
    Members(#[serde(deserialize_with = "at_most::<MAX_MEMBERS, _, _>")] Vec<Member>),
    Kills(#[serde(deserialize_with = "at_most::<MAX_ITEMS, _, _>")] Vec<Signed<KillRequest>>),
    Packet(Packet),
    /// Asks a relay to report, now and on each change, whether it has a link to this host.
    PresenceQuery(Name),
    PresenceUpdate {
        host: Name,
        linked: bool,
    },
    /// Asks a relay to forward a sealed packet.
    Forward(Box<SealedPacket>),
    /// A relay forwards a sealed packet. If it has a `number`, the relay keeps it until it is
    /// acknowledged.
    Deliver {
        number: Option<u64>,
        sealed_packet: Box<SealedPacket>,
    },
    RelayAck(u64),
    /// Asks the host that runs `agent` to respond. The requester's peers forward it to their own
    /// peers.
    Locate {
        agent: AgentId,
        requester: Name,
    },
    AdminRecords(#[serde(deserialize_with = "at_most::<MAX_ITEMS, _, _>")] Vec<AdminRecord>),
    /// Ends the initial sync of a link: member records, admin records, kill requests and stored
    /// packets.
    SyncComplete,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub name: Name,
    /// Differs at each start, which shows that any older link to this host is dead.
    pub run: u64,
    /// The sender's member record and those of the admins, in case the peer does not know the
    /// sender.
    #[serde(deserialize_with = "at_most::<{ MAX_ADMINS + 1 }, _, _>")]
    pub credentials: Vec<Member>,
    pub members: Digest,
    pub kills: Digest,
}

/// Ends an agent and its descendants, if they belong to the signer's owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KillRequest {
    pub agent: AgentId,
    pub signer: Name,
    pub at: Time,
    pub until: Time,
}

impl Statement for KillRequest {
    const PURPOSE: &str = "kill";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Packet {
    /// A liveness check, sent before an agent is offered on an idle network path.
    Probe,
    Alive,
    Offer(Attempt, Box<Offer>),
    /// Requests a rejection, unless the offer has already been accepted.
    Cancel(Attempt),
    Decision {
        number: u64,
        decision: MigrationDecision,
    },
    Envelope(Box<Envelope>),
    /// Acknowledges an envelope that was sent to the agent's location at hop `hops`.
    MessageAck {
        key: EnvelopeKey,
        hops: u32,
        status: DeliveryStatus,
    },
    /// A mailbox that rejected messages has capacity again.
    MailboxAvailable(AgentId),
    Lookup {
        requester: AgentId,
        nonce: u64,
        query: Query,
    },
    Found {
        requester: AgentId,
        nonce: u64,
        found: Option<(AgentId, AgentLocation)>,
    },
    /// Answers [`Frame::Locate`], with proof.
    Located(Box<Credentials>),
    Output(Box<Output>),
    /// The home has the output up to `acked_offset`. `has_gap` means that it also received output
    /// beyond a gap.
    OutputAck {
        agent: AgentId,
        acked_offset: u64,
        has_gap: bool,
    },
    Report(Box<Credentials>, Box<StatusUpdate>),
    ReportAck {
        agent: AgentId,
        hops: u32,
        revision: u64,
    },
    Naming(Box<NamePacket>),
    /// Requests the stack and variables of a local agent.
    Inspect {
        agent: AgentId,
        number: u64,
    },
    Inspected {
        number: u64,
        #[serde(with = "serde_bytes")]
        view: Option<Vec<u8>>,
    },
    Channel(Box<ChannelPacket>),
    /// The closest name to that of a failed lookup. It is sent just before the `Found`.
    Hint {
        requester: AgentId,
        query: Query,
        nearest: String,
    },
    /// Answers an offer whose payload refers to chunks that this host does not have. It is not a
    /// migration decision.
    MissingChunks {
        number: u64,
        missing: MissingChunks,
    },
    Fetch(Box<FetchRequest>),
    FileChunk(FileChunk),
    /// Asks a relay to fetch a file and cache it for offline hosts.
    CacheBlob(RelayBlob),
    Admin(Box<AdminPacket>),
    /// A query from a user at another host. The response is `Inspected`.
    RemoteQuery {
        number: u64,
        #[serde(with = "serde_bytes")]
        query: Vec<u8>,
    },
    /// Offers a job's copy. Since release 0.2.
    JobOffer(Attempt, Box<Offer>, LaunchOrder),
    /// Tells the home of the queued copy `agent` which job or copy it waits for. Since release 0.2.
    QueuedBehind {
        agent: AgentId,
        blocker: AgentId,
    },
    /// Requests the unused default shares of the children of the agent with these credentials.
    /// Since release 0.2.
    ReclaimShares {
        credentials: Box<Credentials>,
        nonce: u64,
    },
    /// Answers `ReclaimShares`, once the sender has deducted `count` durably.
    ReturnShares {
        parent: AgentId,
        nonce: u64,
        count: u32,
    },
    /// Since release 0.2.
    Identity(Box<IdentityPacket>),
    /// Asks where an agent went from the recipient. Since release 0.2.
    NextHopQuery(AgentId),
    /// Answers `NextHopQuery`, with `None` if the agent has not left the sender.
    NextHop {
        agent: AgentId,
        next_hop: Option<AgentLocation>,
    },
}

impl Packet {
    /// Returns the packet's deduplication digest, or `None` if it should not be stored for an
    /// offline host. Of two packets with one digest a relay keeps only the later, so a cancel
    /// replaces its offer.
    pub fn compute_dedup_digest(&self) -> Option<Digest> {
        Some(match self {
            Self::Probe | Self::Alive | Self::Located(_) | Self::Identity(_) => return None,
            Self::Naming(_) | Self::Channel(_) | Self::RemoteQuery { .. } => return None,
            Self::Fetch(_) | Self::FileChunk(_) | Self::CacheBlob(_) => return None,
            Self::ReclaimShares { .. } | Self::ReturnShares { .. } => return None,
            Self::Admin(it) => {
                compute_digest("ordering", &matches!(**it, AdminPacket::Commands(_)))
            }
            Self::Offer(attempt, _) | Self::JobOffer(attempt, ..) | Self::Cancel(attempt) => {
                compute_digest("offer", &attempt.number)
            }
            Self::NextHopQuery(agent) => compute_digest("next hop query", agent),
            Self::NextHop { agent, .. } => compute_digest("next hop", agent),
            Self::QueuedBehind { agent, .. } => compute_digest("queued behind", agent),
            Self::Inspect { .. } | Self::Inspected { .. } | Self::Hint { .. } => return None,
            Self::Decision { number, .. } => compute_digest("verdict", number),
            Self::MissingChunks { number, .. } => compute_digest("lacking", number),
            Self::Envelope(envelope) => compute_digest("letter", &envelope.key()),
            Self::MessageAck { key, .. } => compute_digest("posted", key),
            Self::MailboxAvailable(agent) => compute_digest("room", agent),
            Self::Lookup { requester, .. } => compute_digest("lookup", requester),
            Self::Found { requester, .. } => compute_digest("found", requester),
            Self::Output(output) => compute_digest("output", output.credentials.id()),
            Self::OutputAck { agent, .. } => compute_digest("shown", agent),
            Self::Report(credentials, _) => compute_digest("report", credentials.id()),
            Self::ReportAck { agent, .. } => compute_digest("noted", agent),
        })
    }
}

/// Identifies one migration attempt among all those of its source.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub number: u64,
    /// The source has settled every attempt at this destination that has a lower number.
    pub low_watermark: u64,
}

/// The position of a job's copy among those that its home has for one host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LaunchOrder {
    pub launched_at: Time,
    /// Whether the copy has waited for its host, or is behind one that has.
    pub has_waited: bool,
    /// The unsettled attempts of earlier copies, the latest first, each with its copy.
    #[serde(deserialize_with = "at_most::<{ crate::types::limits::MAX_PREDECESSORS }, _, _>")]
    pub predecessors: Vec<(u64, AgentId)>,
}

pub(crate) type MigrationDecision = Result<(), MigrationRejection>;

/// An agent's complete state, in the serialization format of its language.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// The name of the language.
    pub language: String,
    /// The serialized state.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub credentials: Credentials,
    pub is_spawn: bool,
    pub migration_state: MigrationState,
    pub payload: ImagePayload,
}

/// The state that migrates with an agent, in the same commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct MigrationState {
    pub mail: MailboxSnapshot,
    pub backlog: Backlog,
    #[serde(deserialize_with = "at_most::<MAX_SEALS, _, _>")]
    pub seals: Vec<Seal>,
    pub blob_token: Option<RelayBlobToken>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct MailboxSnapshot {
    #[serde(deserialize_with = "at_most::<MAX_CONTACTS, _, _>")]
    pub contacts: Vec<(AgentId, PeerSequence)>,
    #[serde(deserialize_with = "at_most::<MAX_ITEMS, _, _>")]
    pub unread: Vec<StoredMessage>,
    /// Messages that arrived out of order, with their sequence numbers.
    #[serde(deserialize_with = "at_most::<MAX_ITEMS, _, _>")]
    pub out_of_order: Vec<(u64, StoredMessage)>,
}

/// What an agent's home has not confirmed yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Backlog {
    pub update: StatusUpdate,
    pub output: OutputRange,
}

/// Output from `offset` on, without a gap.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OutputRange {
    pub offset: u64,
    #[serde(deserialize_with = "at_most::<MAX_ITEMS, _, _>")]
    pub chunks: Vec<Chunk>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Output {
    pub credentials: Credentials,
    /// The home has confirmed all before this offset, so the sender no longer has it.
    pub confirmed: u64,
    pub printed: OutputRange,
}

/// The delivery status of an envelope at a host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum DeliveryStatus {
    /// The message is in the mailbox, or this host will forward it. Holds the recipient's last
    /// known location.
    Accepted(AgentLocation),
    Full,
    /// The recipient has ended.
    RecipientEnded,
    /// The sender's credentials are invalid or long expired.
    Dropped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Query {
    Alias(String),
    Number(u64),
}
