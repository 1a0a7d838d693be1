//! Counts and metrics of a whole host.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wayfare_protocol::{AgentId, Name, State};

use crate::HopView;

/// The number of agents by state and by host.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct AgentCounts {
    /// Every state, and how many agents are in it.
    pub states: Vec<(State, u64)>,
    /// How many that have not ended were last on each host.
    pub hosts: BTreeMap<Name, u64>,
    /// The number of visitors on this host.
    pub visitors: u64,
    /// The most recently reported agents that have migrated, newest first.
    #[serde(rename = "journeys")]
    pub recent_hops: Vec<RecentHops>,
}

/// The most recent hops of one agent.
#[derive(Debug, Serialize, Deserialize)]
pub struct RecentHops {
    /// The agent's id.
    pub id: AgentId,
    /// The agent's state.
    pub state: State,
    /// The hop records, oldest first.
    pub stops: Vec<HopView>,
}

/// A host's health and usage metrics.
#[derive(Debug, Serialize, Deserialize)]
pub struct HostMetrics {
    /// Whether the store accepts writes.
    pub can_write: bool,
    /// The bytes held by agents that have never left this, their home.
    pub own_memory: u64,
    /// The bytes held by each owner's visitors.
    pub visitors_memory: Vec<(String, u64)>,
    /// An owner, an event of the audit log, and how often it has ever been logged.
    pub events: Vec<(String, String, u64)>,
}
