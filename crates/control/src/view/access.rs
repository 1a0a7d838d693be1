//! Approval requests and the audit log.

use serde::{Deserialize, Serialize};
use wayfare_protocol::AgentId;

/// An agent's approval request. The agent blocks until it is decided, so it has at most one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    /// The request's number, which is unique on this host.
    pub number: u32,
    /// The requesting agent.
    pub agent: AgentId,
    /// The agent's owner.
    pub owner: String,
    /// The time of the request, in milliseconds since the Unix epoch.
    pub at: u64,
    /// A human-readable description of the request.
    pub request: String,
    /// The kind and subject with which `wayfare allow` would grant exactly this request, if there
    /// are any.
    pub rule: Option<(String, Vec<String>)>,
    /// The hosts on its route that such a rule would have to trust.
    pub via: Vec<String>,
    /// The owner's decision, until the agent has received it.
    pub decision: Option<bool>,
}

/// One entry of the audit log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditEntry {
    /// The time of the event, in milliseconds since the Unix epoch.
    pub at: u64,
    /// The kind of event, such as `granted` or `denied`.
    pub event: String,
    /// The owner that the event concerns.
    pub owner: String,
    /// The agent's id, or the sending host of an admin command.
    pub agent: String,
    /// A one-line description.
    pub detail: String,
}
