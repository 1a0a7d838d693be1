//! Filters and pages for lists of agents.

use serde::{Deserialize, Serialize};
use wayfare_protocol::{AgentId, Name, State};

use crate::AgentView;

/// Which agents to list.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    /// The states to include. Empty means all.
    pub states: Vec<State>,
    /// Part of an agent's id, host or owner, in lower case.
    pub text: String,
    /// Restricts the list to agents on this host.
    pub host: Option<Name>,
    /// Restricts the list to children of this agent.
    pub parent: Option<AgentId>,
    /// The number of matches to skip.
    pub offset: usize,
    /// The maximum number of agents to return.
    pub limit: usize,
}

/// Visitors and then the newest agents, with their outcomes cut short.
#[derive(Debug, Serialize, Deserialize)]
pub struct Selected {
    /// The requested page of matches.
    pub agents: Vec<AgentView>,
    /// How many match, on all pages.
    pub total: usize,
}

/// Asks for the agents of one host, in order of id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PageRequest {
    /// Whether to include ended agents.
    pub include_ended: bool,
    /// The last agent of the previous page.
    pub after: Option<AgentId>,
    /// The page takes no further large result once it has this many bytes of them. With `None`,
    /// large results are cut short and none is read from the disk.
    pub result_bytes: Option<usize>,
}

/// One page of a host's agents.
#[derive(Debug, Serialize, Deserialize)]
pub struct AgentPage {
    /// Agents that were launched on the host.
    pub agents: Vec<AgentView>,
    /// The host's visitors, on the last page of a local request.
    pub visitors: Vec<AgentView>,
    /// The request for the next page, if there is one.
    pub next: Option<PageRequest>,
}
