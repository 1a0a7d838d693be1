//! An agent's budgets, and the result of inspecting it.

use serde::{Deserialize, Serialize};
use wayfare_engine::Inspection;

/// A resource that an agent has a budget for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    /// Migrations.
    Hops,
    /// Descendants.
    Children,
    /// Memory, in bytes.
    Memory,
    /// Processor time that has yet to be refilled, in milliseconds.
    Cpu,
    /// Time on the host, in milliseconds.
    Wall,
    /// Printed output, in bytes.
    Output,
    /// Data written to files, in bytes.
    Disk,
}

/// The usage and limit of one resource.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Budget {
    /// The resource.
    pub resource: Resource,
    /// The amount used.
    pub used: u64,
    /// The limit, if there is one.
    pub limit: Option<u64>,
}

impl Budget {
    /// Creates a budget that has a `limit`.
    pub fn new(resource: Resource, used: impl Into<u64>, limit: impl Into<u64>) -> Self {
        Self { resource, used: used.into(), limit: Some(limit.into()) }
    }
}

/// An agent's usage, as its current host knows it without inspecting the interpreter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Usage {
    /// The usage of each resource.
    pub budgets: Vec<Budget>,
    /// In milliseconds since 1970.
    pub expires: Option<u64>,
    /// The hosts that it and its ancestors have run on, in order of first visit.
    pub itinerary: Vec<String>,
}

/// The result of inspecting an agent.
#[derive(Debug, Serialize, Deserialize)]
pub struct InspectResult {
    /// The agent's stack and variables.
    pub inspection: Inspection,
    /// The agent's resource usage.
    pub usage: Usage,
}
