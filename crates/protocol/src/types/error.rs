//! Error types. Each message states the remedy.

use serde::{Deserialize, Serialize};
use wayfare_engine::{AgentFault, Fault};

use crate::{AgentId, Name, NameError, RecordKind};

/// Why a request by an agent or by a host's owner failed. Nothing was changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// The text is not a valid host, owner or tag name.
    #[error(
        "\"{0}\" is not a valid name: use up to 63 letters, digits, \"-\", \"_\" and \".\", starting with a letter or a digit"
    )]
    BadName(String),
    /// The text is not a valid agent id.
    #[error("\"{0}\" is not an agent's id, which looks like alpha/17")]
    BadId(String),
    /// No member has this name or address.
    #[error("unknown host \"{0}\": `wayfare hosts` lists the members of this network")]
    UnknownHost(String),
    /// The host has been revoked.
    #[error("host {0} has been revoked from this network")]
    Revoked(Name),
    /// No network path reaches the host.
    #[error("host {host} is unreachable: {reason}")]
    Unreachable {
        /// The name of the host.
        host: Name,
        /// A description of the cause.
        reason: String,
    },
    /// The peer uses an incompatible protocol version.
    #[error(
        "host {host} speaks protocol version {theirs}, and this host speaks version {ours}: upgrade the older one"
    )]
    Version {
        /// The name of the host.
        host: String,
        /// The peer's protocol version.
        theirs: u16,
        /// This host's protocol version.
        ours: u16,
    },
    /// The destination rejected the migration.
    #[error("host {host} refused the agent: {rejection}")]
    Refused {
        /// The name of the host.
        host: Name,
        /// The destination's reason.
        rejection: MigrationRejection,
    },
    /// The migration to this host timed out.
    #[error("the agent did not reach host {0} in the time allowed")]
    Timeout(Name),
    /// The agent has used its hop budget.
    #[error("the agent has made all {0} of its hops: launch it with a larger --hops")]
    NoHops(u32),
    /// The request exceeds the agent's child budget.
    #[error(
        "that takes {requested} from the agent's budget for children, which has {remaining} left: raise --children at launch, or -children for a child"
    )]
    NoChildren {
        /// The number of children that the request takes.
        requested: u64,
        /// The number of children left in the budget.
        remaining: u32,
    },
    /// A size or count would exceed its limit.
    #[error("{what} would pass the limit of {limit}")]
    TooLarge {
        /// A description of the limited quantity.
        what: String,
        /// The maximum value.
        limit: u64,
    },
    /// The agent sent a message to its own full mailbox.
    #[error("the agent's own mailbox is full: receive some messages before sending it more")]
    OwnMailboxFull,
    /// The outbound mail queue is full.
    #[error("too much mail is undelivered: send again later, or without -nonblocking")]
    QueueFull,
    /// The agent has ended or never existed.
    #[error("there is no agent {0}: it has ended, or never existed")]
    UnknownAgent(String),
    /// No agent on the host has this alias.
    #[error("no agent on host {host} has the name \"{name}\": an agent takes one with agent_name")]
    UnknownAlias {
        /// The name of the host.
        host: Name,
        /// The requested name.
        name: String,
    },
    /// The alias is empty, too long or numeric.
    #[error("an agent's name must have 1 to 255 characters and must not be a number")]
    BadAlias,
    /// Another local agent holds the alias.
    #[error("agent {holder} already has the name \"{name}\" on this host")]
    AliasTaken {
        /// The requested name.
        name: String,
        /// The agent that has the name.
        holder: AgentId,
    },
    /// The agent is not on this host.
    #[error("agent {0} is not on this host: `wayfare status {0}` at its home says where it is")]
    NotHere(AgentId),
    /// The agent is migrating.
    #[error("agent {0} is in the middle of a jump")]
    Busy(AgentId),
    /// The agent has no in-doubt migration on this host.
    #[error("agent {0} is not in doubt on this host: `wayfare status {0}` says where it is")]
    NotInDoubt(AgentId),
    /// The agent belongs to another owner.
    #[error("agent {agent} belongs to {owner}: only that owner can do this")]
    NotOwner {
        /// The id of the agent.
        agent: AgentId,
        /// The agent's owner.
        owner: Name,
    },
    /// The operation requires the agent's home, which is this host name.
    #[error("sealed results can be read only at the agent's home, {0}")]
    NotHome(Name),
    /// The sealed result at this position failed verification.
    #[error("sealed result {0} was altered, or one before it was removed")]
    BrokenSeal(usize),
    /// The operation requires an admin.
    #[error(
        "only an admin can do that: run it on {admins}, or make this host one with `wayfare admin {local_host}` there"
    )]
    NotAdmin {
        /// The names of the admins, joined for display.
        admins: String,
        /// The name of this host.
        local_host: Name,
    },
    /// The operation requires the founder.
    #[error("only the network's founder can do that to this member: run it on {0}")]
    NotFounder(Name),
    /// The founder cannot be revoked.
    #[error("{0} founded this network, and can't be revoked")]
    Founder(Name),
    /// No member can accept a join request.
    #[error(
        "no member listens, so nobody could use an invitation: set `listen` in a member's host.toml"
    )]
    NotListening,
    /// The invitation token is malformed.
    #[error("that is not a whole invitation: copy all that `wayfare invite` printed")]
    BadToken,
    /// This host is already a member of a network.
    #[error(
        "this host already belongs to the network of {0}: make a new home with `wayfare init` to join another"
    )]
    AlreadyMember(Name),
    /// A member rejected the join request.
    #[error("the member at {endpoint} refused the invitation: {reason}")]
    JoinRefused {
        /// The endpoint of the member.
        #[serde(rename = "door")]
        endpoint: String,
        /// A description of the cause.
        reason: String,
    },
    /// The alias is reserved for a host service.
    #[error("\"{0}\" is the name of one of this host's services: choose another")]
    ServiceName(String),
    /// A name service error.
    #[error(transparent)]
    Name(#[from] NameError),
    /// The host is unknown, and a member has a similar name.
    #[error("unknown host \"{host}\": did you mean {nearest}?")]
    MistypedHost {
        /// The name of the host.
        host: String,
        /// The most similar known name.
        nearest: Name,
    },
    /// The alias is unknown, and an agent has a similar one.
    #[error("no agent on host {host} has the name \"{name}\": did you mean \"{nearest}\"?")]
    MistypedAlias {
        /// The name of the host.
        host: Name,
        /// The requested name.
        name: String,
        /// The most similar known name.
        nearest: String,
    },
    /// No bootstrap endpoint is reachable.
    #[error(
        "the network is unreachable ({0}): try again, or name a listening member with --at ADDRESS"
    )]
    NoEndpoint(String),
    /// The invitation replaces a host with another name.
    #[error(
        "this invitation is for {host}, and this host is {local_host}: use a home made with `wayfare init --name {host}`"
    )]
    WrongInvitee {
        /// The name of the host.
        host: Name,
        /// The name of this host.
        local_host: Name,
    },
    /// The founder cannot be replaced by invitation.
    #[error("{0} founded this network, and can come back only by `wayfare restore`")]
    Irreplaceable(Name),
    /// The name server cannot be assigned, because the cluster hosts it.
    #[error("this network's names are in its cluster, where any admin serves them")]
    NamesAreInCluster,
    /// No invitation has this id.
    #[error("no invitation here is \"{0}\": `wayfare invitations` lists their ids")]
    UnknownInvitation(String),
    /// A storage limit was reached.
    #[error(transparent)]
    Storage(#[from] crate::StorageError),
}

impl Error {
    pub(crate) fn from_unknown_alias(host: &Name, alias: &str, nearest: Option<String>) -> Self {
        let (host, name) = (host.clone(), crate::wire::codec::sanitize_text(alias));
        match nearest {
            Some(nearest) => Self::MistypedAlias { host, name, nearest },
            None => Self::UnknownAlias { host, name },
        }
    }

    pub(crate) fn from_exceeded_limit(what: &str, limit: usize) -> Self {
        Self::TooLarge { what: what.into(), limit: limit as u64 }
    }

    /// Returns the error class that a script sees in its error code.
    pub fn kind(&self) -> AgentFault {
        match self {
            Self::BadId(_)
            | Self::UnknownHost(_)
            | Self::MistypedHost { .. }
            | Self::MistypedAlias { .. }
            | Self::Revoked(_)
            | Self::Unreachable { .. }
            | Self::UnknownAgent(_)
            | Self::UnknownAlias { .. } => AgentFault::Unreachable,
            Self::Name(error) => error.kind(),
            Self::Timeout(_) => AgentFault::Timeout,
            Self::NoHops(_)
            | Self::NoChildren { .. }
            | Self::TooLarge { .. }
            | Self::QueueFull
            | Self::Storage(_)
            | Self::Refused { rejection: MigrationRejection::Limit(_), .. }
            | Self::OwnMailboxFull => AgentFault::Limit,
            Self::NotOwner { .. } | Self::NotHome(_) | Self::ServiceName(_) => AgentFault::Denied,
            _ => AgentFault::Refused,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::agent(error.kind(), error.to_string())
    }
}

/// Why a host rejected a migration. The agent remains intact on the source host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum MigrationRejection {
    /// The host's policy denies the agent.
    #[error("{0}")]
    Policy(String),
    /// The agent exceeds one of the host's limits.
    #[error("{0}")]
    Limit(String),
    /// Its image is damaged, or of a language or a version that the host can't run.
    #[error("{0}")]
    Image(String),
    /// Its credentials are invalid.
    #[error("its launch certificate is not valid: {0}")]
    Credentials(String),
    /// Its launch certificate has expired.
    #[error("its launch certificate has expired by that host's clock")]
    Expired,
    /// The host has already accepted this hop.
    #[error("it has made this hop before")]
    Replay,
    /// Its owner has killed it.
    #[error("its owner has killed it")]
    Killed,
    /// The source cancelled the migration.
    #[error("the jump was cancelled")]
    Cancelled,
}

/// Why a host's stored records can't be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    /// The store has an unsupported format version.
    #[error(
        "the store has format version {found}, and this program reads version {supported}: run the release that wrote it, or a newer one"
    )]
    Version {
        /// The store's format version.
        found: u16,
        /// The format version that this release reads.
        supported: u16,
    },
    /// Records of this kind cannot be decoded.
    #[error("the store's {0:?} records are damaged: restore this home from a backup")]
    Damaged(RecordKind),
    /// The secret key does not match the member record.
    #[error("this host's key is not the one that the network knows it by: restore its key file")]
    WrongKey,
    /// The configured name does not match the store.
    #[error("the store belongs to a host that is not named {0}: a host can't be renamed")]
    WrongName(Name),
    /// The key rotation limit was exceeded.
    #[error("this host's key has been rotated too often: enrol it afresh under a new name")]
    TooManyKeys,
    /// The advertised address is too long.
    #[error("this host's address is too long")]
    BadAddress,
}
