//! Checks global invariants across all simulated hosts.

use std::collections::{BTreeMap, BTreeSet};

use wayfare_protocol::AgentId;

use super::SimulatedHost;

#[derive(Default)]
pub struct InvariantChecker {
    /// The agents that have been on a disk and have not ended.
    alive: BTreeSet<AgentId>,
    /// How many steps of each agent's script are durable.
    steps: BTreeMap<AgentId, usize>,
    violation: Option<String>,
}

impl InvariantChecker {
    pub fn report_violation(&mut self, violation: String) {
        self.violation.get_or_insert(violation);
    }

    pub fn record_stored(&mut self, id: &AgentId) {
        if !self.alive.contains(id) {
            self.alive.insert(id.clone());
        }
    }

    /// Whether the agent is on a disk, or has been.
    pub fn has_seen(&self, id: &AgentId) -> bool {
        self.alive.contains(id) || self.steps.contains_key(id)
    }

    pub fn record_ended(&mut self, id: &AgentId) {
        self.alive.remove(id);
    }

    /// Records a durable `step` of agent `id`. This detects duplicates even if they never run at
    /// the same time.
    pub fn record_step(&mut self, id: AgentId, step: usize) {
        let expected = self.steps.insert(id.clone(), step + 1).unwrap_or(0);
        if step < expected {
            self.report_violation(format!("{id} is doubled: it took step {step} twice"));
        }
    }

    pub fn check_invariants(&mut self, hosts: &[SimulatedHost]) -> Result<(), String> {
        let mut live = BTreeSet::new();
        for process in hosts.iter().filter_map(|simulated_host| simulated_host.process.as_ref()) {
            for id in process.running.iter().filter(|id| !process.node.is_leaving(id)) {
                if !live.insert(id) {
                    return Err(format!("{id} is doubled: it is running on two hosts"));
                }
            }
        }
        let is_on_a_disk = |id| hosts.iter().any(|it| it.disk.agents.contains_key(id));
        match self.alive.iter().find(|id| !is_on_a_disk(*id)) {
            Some(id) => Err(format!("{id} is lost: it is on no disk")),
            None => self.violation.take().map_or(Ok(()), Err),
        }
    }
}
