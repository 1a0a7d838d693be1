//! The stored tables of the `replication` component.

use super::verification::StoreLocation;
use crate::store::Table;
use crate::wire::checkpoint::{Conflict, ObservedHistory};
use crate::{Name, RecordKind};

pub(in crate::node) struct ReplicationTables {
    pub checkpoints: Table<Name, ObservedHistory>,
    pub conflicts: Table<Name, Conflict>,
    pub location: Table<(), StoreLocation>,
}

impl Default for ReplicationTables {
    fn default() -> Self {
        Self {
            checkpoints: Table::new(RecordKind::Checkpoint),
            conflicts: Table::new(RecordKind::Conflict),
            location: Table::new(RecordKind::StoreLocation),
        }
    }
}
