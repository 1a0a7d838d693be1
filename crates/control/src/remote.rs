//! The requests that one host sends to another.

use serde::{Deserialize, Serialize};
use wayfare_protocol::Name;

use crate::PageRequest;

/// A query that one host sends to another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RemoteQuery {
    /// Returns the last contact times. Any member may send it.
    Contacts,
    /// Returns the pending approval requests to an administrator.
    Approvals,
    /// Returns the audit log to an administrator.
    Audit {
        /// Restricts the entries to this owner.
        owner: Option<Name>,
        /// The number of most recent entries.
        last: u32,
    },
    /// Returns the agents that were launched on the host to the host's owner.
    Agents {
        /// Whether to include ended agents.
        ended_too: bool,
    },
    /// Returns one page of those agents. Release 0.2 added it.
    AgentPage(PageRequest),
}

/// What goes over the link. `C` is a [`Command`](crate::Command), owned or borrowed.
#[derive(Serialize, Deserialize)]
pub enum RemoteRequest<C> {
    /// A query about the host.
    #[serde(rename = "Question")]
    RemoteQuery(RemoteQuery),
    /// For the host's own owner, about an agent that was launched here.
    Command(C),
}
