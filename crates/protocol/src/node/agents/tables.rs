//! The stored tables of the `agents` component.

use super::migration_record::{ForwardingEntry, StoredImage};
use super::reports::PendingReport;
use crate::crypto::seal::Seal;
use crate::store::Table;
use crate::wire::report::Chunk;
use crate::{AgentId, RecordKind, Status};

pub(in crate::node) struct AgentsTables {
    pub forwarding_entries: Table<AgentId, ForwardingEntry>,
    pub pending_reports: Table<AgentId, PendingReport>,
    /// Output that has not been confirmed, by its offset.
    pub output: Table<(AgentId, u64), Chunk>,
    pub seals: Table<(AgentId, u64), Seal>,
    pub statuses: Table<AgentId, Status>,
    /// At the home: the unused shares of ended children, by their parent on another host.
    pub returned_shares: Table<AgentId, u32>,
    pub suspended_agents: Table<AgentId, StoredImage>,
}

impl Default for AgentsTables {
    fn default() -> Self {
        Self {
            forwarding_entries: Table::new(RecordKind::ForwardingEntry),
            pending_reports: Table::new(RecordKind::PendingReport),
            output: Table::new(RecordKind::Output),
            seals: Table::new(RecordKind::Seal),
            statuses: Table::new(RecordKind::Status),
            returned_shares: Table::new(RecordKind::ReturnedShares),
            suspended_agents: Table::new(RecordKind::SuspendedAgent),
        }
    }
}
