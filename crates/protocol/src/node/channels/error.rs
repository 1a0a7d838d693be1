//! Errors of meetings, calls and kills.

use wayfare_engine::{AgentFault, Fault};

use crate::types::limits::{MAX_MEETING_BYTES, MAX_MEETINGS};
use crate::{AgentId, Name};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum ChannelError {
    #[error("agent {0} refused the meeting")]
    Refused(AgentId),
    #[error("agent {0} does not deal with this agent's owner: it could allow that with -owners")]
    Denied(AgentId),
    #[error("agent {0} has ended")]
    Ended(AgentId),
    #[error("agent {0} has jumped away from {1}, which closed the meeting: meet it again")]
    Jumped(AgentId, Name),
    #[error("the meeting with agent {0} was cut off: {1}")]
    Disconnected(AgentId, String),
    #[error("the call may or may not have been carried out, so check before repeating it: {0}")]
    UnknownCallOutcome(Box<ChannelError>),
    #[error("the meeting was left behind on {0}, by a jump, a fork or a restart: meet again")]
    LeftBehind(String),
    #[error("an agent can't meet or call itself, since it would wait for ever")]
    SelfTarget,
    #[error(
        "an agent may have {MAX_MEETINGS} meetings and calls with one owner's agents, open or waiting: close some"
    )]
    TooManyChannels,
    #[error("agent {0} has {MAX_MEETING_BYTES} bytes unread in its meetings, which is the limit")]
    Overflow(AgentId),
    #[error("host {0} does not accept this agent's credentials")]
    InvalidCredentials(Name),
    #[error("that agent belongs to another owner: only its own owner's agents can kill it")]
    OtherOwner,
    #[error(
        "this agent has run on another owner's host, which could have altered it, so it can kill only its own family: use `wayfare kill`"
    )]
    Untrusted,
}

impl From<ChannelError> for Fault {
    fn from(error: ChannelError) -> Self {
        use ChannelError::*;
        let kind = match error {
            Refused(_) | SelfTarget | InvalidCredentials(_) => AgentFault::Refused,
            Denied(_) | OtherOwner | Untrusted => AgentFault::Denied,
            Ended(_) | Jumped(..) | Disconnected(..) => AgentFault::Unreachable,
            UnknownCallOutcome(_) => AgentFault::UnknownOutcome,
            LeftBehind(_) => AgentFault::LeftBehind,
            TooManyChannels | Overflow(_) => AgentFault::Limit,
        };
        Self::agent(kind, error.to_string())
    }
}
