//! Requests and responses of the network-wide name service.

use std::fmt;

use serde::{Deserialize, Serialize};
use wayfare_engine::AgentFault;
use wayfare_engine::agent::Message;

use crate::crypto::keys::Statement;
use crate::types::limits::MAX_ITEMS;
use crate::wire::codec::at_most;
use crate::wire::envelope::AgentLocation;
use crate::{AgentId, Credentials, Error, Image, Name};

/// The name server's record of a name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// The network-wide name.
    pub name: Name,
    /// The agent that holds it.
    pub agent: AgentId,
    /// The agent's owner.
    pub owner: Name,
    /// The agent's last known host.
    pub host: Name,
    /// The agent's hop count at `host`.
    pub hops: u32,
    /// Whether the facilitator lets its guests write to this name.
    pub guests: bool,
    /// Whether the agent is active or suspended.
    pub life: NameState,
    /// The number of messages received while it was suspended.
    pub mail: u64,
    /// Why the last attempt to wake it failed.
    pub wake_error: Option<String>,
}

/// A cluster name server's signed record of a name's holder, for hosts that cannot query it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NameEntry {
    pub name: Name,
    pub holder: Option<Listing>,
}

impl Statement for NameEntry {
    const PURPOSE: &str = "entry";
}

/// The lifecycle state of a named agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NameState {
    /// The agent is running.
    Active,
    /// The agent is suspended at the name server.
    ShutDown,
    /// The name server is migrating it to the requesting host.
    Waking,
}

impl fmt::Display for NameState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Active => "active",
            Self::ShutDown => "shut-down",
            Self::Waking => "waking",
        })
    }
}

/// A request on behalf of a host's owner. The response is [`NameResponse::Done`] unless stated
/// otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NameRequest {
    /// Answered with [`NameResponse::Directory`].
    Directory,
    /// Answered with [`NameResponse::Listing`].
    Show(Name),
    /// Asks the agent's host to start suspending it.
    ShutDown {
        /// The agent to suspend.
        agent: AgentId,
        /// Its current host.
        host: Name,
    },
    /// Asks the name server to start migrating the agent to this host.
    Wake(AgentId),
    /// Deletes a suspended agent.
    Delete(AgentId),
    /// Answered with [`NameResponse::Exported`].
    Export(AgentId),
}

/// The response to a name service request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NameResponse {
    /// The request succeeded.
    Done,
    /// The record of one name.
    Listing(Box<Listing>),
    /// The records of all names.
    Directory(#[serde(deserialize_with = "at_most::<MAX_ITEMS, _, _>")] Vec<Listing>),
    /// The state of a suspended agent.
    Exported {
        /// Its image.
        image: Image,
        /// Its unread messages.
        #[serde(deserialize_with = "at_most::<MAX_ITEMS, _, _>")]
        mail: Vec<Message>,
    },
    /// An agent's latest known host and hop count, or `None` if it has ended.
    Location(Option<(Name, u32)>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum NameQuery {
    NameRequest(NameRequest),
    Claim {
        name: Name,
        guests: bool,
        credentials: Box<Credentials>,
    },
    Release(Box<Credentials>),
    /// The name server queries an agent's location, starting at the last known one.
    Location(AgentId, AgentLocation),
}

impl NameQuery {
    pub fn is_for_name_server(&self) -> bool {
        !matches!(self, Self::Location(..) | Self::NameRequest(NameRequest::ShutDown { .. }))
    }
}

/// Name service packets. A number correlates a request with its response.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum NamePacket {
    Request(u64, NameQuery),
    Response(u64, Result<NameResponse, Error>),
    /// The previous name server's table, for the name server with this term.
    NameTableTransfer(u64, #[serde(deserialize_with = "at_most::<MAX_ITEMS, _, _>")] Vec<Listing>),
    NameTableAck(u64),
}

/// A name service error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum NameError {
    /// No agent has the name.
    #[error(
        "no agent has the network-wide name \"{0}\": `wayfare ans list` shows the names, and an agent takes one with agent_name -global"
    )]
    Unknown(Name),
    /// Another agent has the name.
    #[error(
        "the network-wide name \"{name}\" is taken by {owner}'s agent {holder}: choose another"
    )]
    Taken {
        /// The requested name.
        name: Name,
        /// The agent that has the name.
        holder: AgentId,
        /// The agent's owner.
        owner: Name,
    },
    /// The agent belongs to another owner.
    #[error("agent {agent} belongs to {owner}: only that owner's hosts can do that to it")]
    NotOwner {
        /// The id of the agent.
        agent: AgentId,
        /// The agent's owner.
        owner: Name,
    },
    /// The operation requires a suspended agent.
    #[error("agent {0} is still active: `wayfare ans shutdown` must come first")]
    Active(AgentId),
    /// The operation requires an active agent.
    #[error("agent {0} is shut down, and takes only mail: `wayfare ans wakeup` wakes it")]
    ShutDown(AgentId),
    /// The agent is being resumed.
    #[error("agent {agent} is being woken on host {host}")]
    Waking {
        /// The id of the agent.
        agent: AgentId,
        /// The name of the host.
        host: Name,
    },
    /// The agent is a proxy for a KQML client.
    #[error(
        "agent {0} stands for a KQML client, and has no state to save: `wayfare kill {0}` ends it"
    )]
    Client(AgentId),
    /// The name server is unreachable.
    #[error("the name server, {host}, is unreachable: {reason}")]
    ServerDown {
        /// The name of the host.
        host: Name,
        /// A description of the cause.
        reason: String,
    },
    /// The request reached a host that is not the name server.
    #[error("host {0} is not this network's name server")]
    NotServer(Name),
    /// A registered name prevents joining another network.
    #[error(
        "the name \"{0}\" is in use here, and names can't be taken into another network: end or delete its agent first"
    )]
    InUse(Name),
    /// The response does not match the request.
    #[error("unexpected response from the name service: run the same release on every host")]
    UnexpectedResponse,
    /// The name is unknown, and a similar one exists.
    #[error("no agent has the network-wide name \"{name}\": did you mean {nearest}?")]
    Mistyped {
        /// The requested name.
        name: Name,
        /// The most similar known name.
        nearest: Name,
    },
}

impl NameError {
    pub(crate) fn kind(&self) -> AgentFault {
        match self {
            Self::Unknown(_)
            | Self::Mistyped { .. }
            | Self::ShutDown(_)
            | Self::ServerDown { .. } => AgentFault::Unreachable,
            Self::NotOwner { .. } => AgentFault::Denied,
            _ => AgentFault::Refused,
        }
    }
}

impl NameResponse {
    /// Returns the listing, or an error for any other response.
    pub fn into_listing(self) -> Result<Listing, Error> {
        match self {
            Self::Listing(listing) => Ok(*listing),
            _ => Err(NameError::UnexpectedResponse.into()),
        }
    }
}
