//! How many bytes of undelivered results, output and mail each owner's visitors have on this host.
//!
//! The totals are derived from the records, so they are the same after a restart.

use std::collections::{BTreeMap, BTreeSet};

use super::Context;
use crate::{AgentId, Credentials, Name};

/// What a record is charged in addition to its payload: its credentials and its index entries.
const RECORD_OVERHEAD_BYTES: u64 = 1024;

/// The size of an owner's undelivered data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UndeliveredBytes {
    /// The total size in bytes.
    pub disk: u64,
    /// The part that is also held in memory.
    pub memory: u64,
}

impl UndeliveredBytes {
    pub(in crate::node) fn from_record_sizes(inline_bytes: usize, stored_bytes: usize) -> Self {
        let memory = RECORD_OVERHEAD_BYTES + inline_bytes as u64;
        Self { disk: memory + stored_bytes as u64, memory }
    }
}

#[derive(Default)]
pub(in crate::node) struct UsageIndex {
    by_owner: BTreeMap<Name, UndeliveredBytes>,
    /// What each agent's result and output are charged, and to which owner.
    reports: BTreeMap<AgentId, (Name, UndeliveredBytes)>,
    changed_owners: BTreeSet<Name>,
}

impl UsageIndex {
    /// Charges the owner of `credentials`, unless the agent has never left home.
    pub fn add(&mut self, credentials: &Credentials, bytes: UndeliveredBytes) {
        if credentials.has_left_home() {
            let total = self.get_total_mut(credentials.owner());
            (total.disk, total.memory) = (total.disk + bytes.disk, total.memory + bytes.memory);
        }
    }

    /// Reverts [`add`](Self::add).
    pub fn subtract(&mut self, credentials: &Credentials, bytes: UndeliveredBytes) {
        if credentials.has_left_home() {
            self.subtract_from_owner(credentials.owner(), bytes);
        }
    }

    /// Replaces the charge for an agent's result and output.
    pub fn set_report_charge(
        &mut self,
        id: &AgentId,
        charge: Option<(&Credentials, UndeliveredBytes)>,
    ) {
        if let Some((owner, bytes)) = self.reports.remove(id) {
            self.subtract_from_owner(&owner, bytes);
        }
        if let Some((credentials, bytes)) =
            charge.filter(|(credentials, _)| credentials.has_left_home())
        {
            self.add(credentials, bytes);
            self.reports.insert(id.clone(), (credentials.owner().clone(), bytes));
        }
    }

    fn subtract_from_owner(&mut self, owner: &Name, bytes: UndeliveredBytes) {
        let total = self.get_total_mut(owner);
        total.disk = total.disk.saturating_sub(bytes.disk);
        total.memory = total.memory.saturating_sub(bytes.memory);
    }

    fn get_total_mut(&mut self, owner: &Name) -> &mut UndeliveredBytes {
        self.changed_owners.insert(owner.clone());
        self.by_owner.entry(owner.clone()).or_default()
    }
}

impl Context {
    /// See [`Node::poll_undelivered_change`](crate::Node::poll_undelivered_change).
    pub fn poll_undelivered_change(&mut self) -> Option<(Name, UndeliveredBytes)> {
        let owner = self.usage.changed_owners.pop_first()?;
        let total = self.usage.by_owner.get(&owner).copied().unwrap_or_default();
        Some((owner, total))
    }
}
