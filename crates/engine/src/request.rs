use serde::{Deserialize, Serialize};

use crate::agent::{AgentReply, AgentRequest};
use crate::os::{OsError, OsReply, OsRequest};

/// Something that only the host can do for an agent.
///
/// Requests and replies are stored in images and journals by the names of their variants and
/// fields. Add to them freely, but rename nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// A request to the agent platform.
    Agent(AgentRequest),
    /// A request to the operating system.
    Os(OsRequest),
}

/// The result of a [`Request`] that succeeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    /// The result of an [`AgentRequest`].
    Agent(AgentReply),
    /// The result of an [`OsRequest`].
    Os(OsReply),
}

/// The host's response to a [`Request`].
pub type Answer = Result<Reply, Fault>;

/// Why a [`Request`] failed. The agent can catch any of these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    /// A platform error. The message is complete, and includes the remedy.
    #[error("{message}")]
    Agent {
        /// The class of the failure.
        kind: AgentFault,
        /// The text of the error.
        message: String,
    },
    /// An operating system error.
    #[error(transparent)]
    Os(OsError),
}

impl Fault {
    /// Creates a [`Fault::Agent`].
    pub fn agent(kind: AgentFault, message: impl Into<String>) -> Self {
        Self::Agent { kind, message: message.into() }
    }
}

/// The classes of failure that scripts can tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AgentFault {
    /// The host or agent cannot be reached.
    Unreachable,
    /// The destination rejected the request.
    Refused,
    /// The policy denied the request.
    Denied,
    /// A resource limit was exceeded.
    Limit,
    /// The timeout expired.
    Timeout,
    /// The handle was invalidated by a jump or a restart.
    LeftBehind,
    /// The host restarted during the request, so its outcome is unknown.
    UnknownOutcome,
}

impl AgentFault {
    /// The word that follows `AGENT` in an error code.
    pub const fn code(self) -> &'static str {
        match self {
            Self::Unreachable => "UNREACHABLE",
            Self::Refused => "REFUSED",
            Self::Denied => "DENIED",
            Self::Limit => "LIMIT",
            Self::Timeout => "TIMEOUT",
            Self::LeftBehind => "LEFT_BEHIND",
            Self::UnknownOutcome => "UNKNOWN_OUTCOME",
        }
    }
}
