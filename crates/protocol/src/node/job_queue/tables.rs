//! The stored tables of the `job_queue` component.

use super::QueueEntry;
use crate::store::Table;
use crate::{AgentId, RecordKind};

pub(in crate::node) struct JobQueueTables {
    /// The copies of jobs that are queued on this host, and those that they wait for.
    pub job_queue: Table<AgentId, QueueEntry>,
}

impl Default for JobQueueTables {
    fn default() -> Self {
        Self { job_queue: Table::new(RecordKind::JobQueue) }
    }
}
