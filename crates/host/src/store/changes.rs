//! The host's uncommitted changes.

use std::collections::HashMap;

use wayfare_protocol::{AgentId, Write};

use super::{Approval, AuditEntry, OutputChunk};

/// The approximate maximum size of one chunk of output, as stored and as sent to followers.
const MAX_CHUNK_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(crate) enum StateChange {
    /// Replaces the agent's image and empties its journal.
    Image(Vec<u8>),
    /// Adds entries to the agent's journal.
    Journal(Vec<u8>),
    Remove,
    Quarantine {
        reason: String,
    },
}

#[derive(Debug, Default)]
pub(crate) struct Changes {
    pub(super) states: Vec<(AgentId, StateChange)>,
    /// The index in `states` of each agent's last change.
    latest: HashMap<AgentId, usize>,
    /// Output chunks, each with the root of the agent that printed it.
    pub(super) printed: Vec<(AgentId, OutputChunk)>,
    /// Logs that may have outgrown their cap, each with the last position that may be dropped.
    pub(super) trimmed_logs: Vec<(AgentId, i64)>,
    pub(super) deleted_logs: Vec<AgentId>,
    /// Requests by number, and `None` for one that is closed.
    pub(super) approvals: Vec<(u32, Option<Approval>)>,
    pub(super) audit_entries: Vec<AuditEntry>,
    pub(super) jobs: Vec<super::jobs::JobChange>,
    pub(super) bytes: usize,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.states.is_empty() && self.has_only_state_removals()
    }

    pub(super) fn has_only_state_removals(&self) -> bool {
        self.states.iter().all(|(_, change)| matches!(change, StateChange::Remove))
            && self.jobs.is_empty()
            && self.printed.is_empty()
            && self.trimmed_logs.is_empty()
            && self.deleted_logs.is_empty()
            && self.approvals.is_empty()
            && self.audit_entries.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns about how many bytes a commit of these changes and of `records` writes.
    pub fn get_batch_size(&self, records: &[Write]) -> usize {
        let get_size =
            |record: &Write| record.key.len() + record.value.as_ref().map_or(0, Vec::len);
        self.bytes + records.iter().map(get_size).sum::<usize>()
    }

    /// Returns whether a commit of these changes and of `records` may leave data to erase.
    pub fn may_delete_data(&self, records: &[Write]) -> bool {
        self.states.iter().any(|(_, change)| !matches!(change, StateChange::Journal(_)))
            || !(self.deleted_logs.is_empty()
                && self.trimmed_logs.is_empty()
                && self.approvals.is_empty())
            || records.iter().any(|record| record.value.is_none())
    }

    pub fn record_state_change(&mut self, agent: &AgentId, change: StateChange) {
        if let StateChange::Image(bytes) | StateChange::Journal(bytes) = &change {
            self.bytes += bytes.len();
        }
        match (self.latest.get(agent).map(|&index| &mut self.states[index].1), change) {
            (Some(StateChange::Journal(entries)), StateChange::Journal(more)) => {
                entries.extend(more);
            }
            (Some(old), new @ (StateChange::Image(_) | StateChange::Remove))
                if !matches!(old, StateChange::Quarantine { .. }) =>
            {
                *old = new;
            }
            (_, change) => {
                self.latest.insert(agent.clone(), self.states.len());
                self.states.push((agent.clone(), change));
            }
        }
    }

    /// Appends `bytes` to the log of `root` after `source.position`, and returns the new position.
    pub fn append_output(&mut self, root: &AgentId, mut source: OutputChunk, bytes: &[u8]) -> i64 {
        self.bytes += bytes.len();
        for chunk in bytes.chunks(MAX_CHUNK_BYTES) {
            source.position += 1;
            match self.printed.last_mut() {
                Some((_, last))
                    if last.has_same_source(&source) && last.bytes.len() < MAX_CHUNK_BYTES =>
                {
                    last.position = source.position;
                    last.bytes.extend(chunk);
                }
                _ => {
                    let printed = OutputChunk { bytes: chunk.to_vec(), ..source.clone() };
                    self.printed.push((root.clone(), printed));
                }
            }
        }
        source.position
    }

    pub fn record_approval(&mut self, number: u32, approval: Option<Approval>) {
        self.approvals.push((number, approval));
    }

    pub fn add_audit_entry(&mut self, entry: AuditEntry) {
        self.bytes += size_of::<AuditEntry>() + entry.detail.len();
        self.audit_entries.push(entry);
    }

    pub fn trim_log(&mut self, root: &AgentId, max_position: i64) {
        self.trimmed_logs.push((root.clone(), max_position));
    }

    pub fn delete_log(&mut self, root: AgentId) {
        self.deleted_logs.push(root);
    }
}
