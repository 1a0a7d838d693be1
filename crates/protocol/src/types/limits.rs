//! Every limit on size and every period of retention.

use std::time::Duration;

use crate::types::time::DAY;

const MIB: usize = 1 << 20;

/// The largest first frame of a link, which is read before the peer is known to be a member.
pub const MAX_HANDSHAKE_FRAME: usize = MIB;
/// The largest frame between members: an image, and the mail and output that travel with it.
pub const MAX_FRAME: usize = 512 * MIB;
/// The largest image of an agent.
pub const MAX_IMAGE: usize = 256 * MIB;
/// The largest message or result.
pub const MAX_TEXT: usize = 16 * MIB;

pub(crate) const MAX_MEMBERS: usize = 20_000;
/// Hosts that have ever been admins. Every handshake includes their records.
pub(crate) const MAX_ADMINS: usize = 64;
pub(crate) const MAX_TAGS: usize = 32;
/// The bootstrap endpoints in a token, and the invitations that a network stores.
pub(crate) const MAX_BOOTSTRAP_ENDPOINTS: usize = 10;
pub(crate) const MAX_INVITATIONS: usize = 10_000;
pub(crate) const MAX_VERSION: usize = 64;
/// The maximum number of key rotations per host.
pub const MAX_ROTATIONS: usize = 100;
pub(crate) const MAX_ADDRESS: usize = 300;
pub(crate) const MAX_HOP_CERTIFICATES: usize = 4096;
pub(crate) const MAX_GENERATIONS: usize = 256;
pub(crate) const MAX_GRANTS: usize = 1024;
/// Names that one agent holds at a time, and the length of each.
pub(crate) const MAX_ALIASES: usize = 16;
pub(crate) const MAX_ALIAS: usize = 255;
/// Network-wide names per owner, and the bytes of that owner's suspended agents at the name server.
pub(crate) const MAX_NAMES: usize = 10_000;
pub(crate) const MAX_SUSPENDED_BYTES: u64 = 4 << 30;
/// Agents that one agent exchanges mail with.
pub(crate) const MAX_CONTACTS: usize = 200_000;
/// The meetings and calls that one owner's agents have opened to one agent, and their buffered
/// bytes.
pub(crate) const MAX_MEETINGS: usize = 4096;
pub(crate) const MAX_MEETING_BYTES: usize = 128 * MIB;
/// The earlier attempts that the offer of a queued copy lists. Those list the ones before them.
pub(crate) const MAX_PREDECESSORS: usize = 64;
pub(crate) const MAX_SEALS: usize = 10_000;
pub(crate) const MAX_SEALED_BYTES: usize = 16 * MIB;
/// The latest stops of an agent that its home remembers.
pub(crate) const MAX_STOPS: usize = 100;
/// Active kill requests from one host. A newer one replaces the oldest.
pub(crate) const MAX_KILL_REQUESTS: usize = 1000;
/// Admin commands that one host has queued for another, their total bytes, and the bytes of a
/// response.
pub(crate) const MAX_ADMIN_COMMANDS: usize = 1000;
pub(crate) const MAX_ADMIN_COMMAND_BYTES: usize = 16 * MIB;
pub(crate) const MAX_ADMIN_RESPONSE_BYTES: usize = 4096;
/// Items in any other received list.
pub(crate) const MAX_ITEMS: usize = 1 << 20;

/// The retention period of a finished agent's status, an uncollected sealed packet and undelivered
/// mail from an expired agent.
pub(crate) const RETENTION: Duration = DAY.saturating_mul(30);
/// The default lifetime of an agent.
pub(crate) const LIFETIME: Duration = DAY.saturating_mul(90);

/// The capacities of a host's queues. A full queue applies backpressure and drops nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Unread messages in one mailbox.
    pub unread: usize,
    /// The total size of those unread messages.
    pub unread_bytes: usize,
    /// Undelivered messages on this host from one agent to another.
    pub undelivered: usize,
    /// The total size of those undelivered messages.
    pub undelivered_bytes: usize,
    /// One agent's output that its home has not yet confirmed.
    pub output_bytes: usize,
    /// The bytes that this host stores as a relay for one sending host.
    pub relayed_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            unread: 10_000,
            unread_bytes: 16 * MIB,
            undelivered: 1000,
            undelivered_bytes: 4 * MIB,
            output_bytes: 4 * MIB,
            relayed_bytes: 1024 * MIB,
        }
    }
}

/// The unread mail that a host's policy lets one visitor have, in place of [`Limits::unread_bytes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MailLimit {
    /// The limit for one visitor.
    pub bytes: usize,
    /// For all of its owner's visitors together.
    pub owners_bytes: usize,
}

/// A mailbox may always hold this much, however full its owner's others are.
pub(crate) const SMALL_MAILBOX: usize = 64 << 10;
