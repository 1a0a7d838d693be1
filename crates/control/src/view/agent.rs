//! The status, route and output of agents.

use serde::{Deserialize, Serialize};
use wayfare_protocol::{HopRecord, State};

use crate::Outcome;

/// An agent's status, for display.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentView {
    /// The agent's id.
    pub id: String,
    /// The name of the agent's state, for display. To test the state, use `typed_state`.
    pub state: String,
    /// The agent's state. A host of release 0.1.0 does not send it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub typed_state: Option<State>,
    /// Where it was last known to be.
    pub host: String,
    /// The host that it is waiting for, or in doubt about.
    pub bound_for: Option<String>,
    /// The agent's owner.
    pub owner: String,
    /// The id of its parent, if it has one.
    pub parent: Option<String>,
    /// The number of hops made.
    pub hops: u32,
    /// In milliseconds since 1970. Only the agent's home knows.
    pub started: Option<u64>,
    /// How it ended, if it has.
    pub outcome: Option<Outcome>,
    /// The agent or an ancestor has been killed, and its end has not been reported yet.
    pub kill_requested: bool,
}

/// One arrival of an agent at a host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HopView {
    /// The hop count on arrival.
    pub hop: u32,
    /// The host at which the agent arrived.
    pub host: String,
    /// In milliseconds since 1970, by that host's clock.
    pub at: u64,
}

impl From<&HopRecord> for HopView {
    fn from(hop_record: &HopRecord) -> Self {
        Self {
            hop: hop_record.hop,
            host: hop_record.host.to_string(),
            at: hop_record.at.as_millis(),
        }
    }
}

/// Part of an agent's log.
#[derive(Debug, Serialize, Deserialize)]
pub struct Log {
    /// The output, in order.
    #[serde(rename = "pieces")]
    pub chunks: Vec<OutputChunk>,
    /// The agent, if it has ended and nothing more is in its log.
    pub ended: Option<Box<AgentView>>,
}

/// A chunk of an agent's output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputChunk {
    /// Increases with each chunk. A reader requests the chunks after the last position that it has
    /// seen.
    pub position: i64,
    /// The id of the agent that printed it.
    pub agent: String,
    /// It was written to standard error.
    pub is_error: bool,
    /// The agent had left home, so another host may have chosen these bytes.
    pub is_foreign: bool,
    /// The output.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

impl OutputChunk {
    /// Returns whether `other` has the same agent, stream and origin.
    pub fn has_same_source(&self, other: &Self) -> bool {
        (&self.agent, self.is_error, self.is_foreign)
            == (&other.agent, other.is_error, other.is_foreign)
    }
}
