//! The stored tables of the `migration` component.

use crate::store::Table;
use crate::wire::MigrationDecision;
use crate::{Name, RecordKind};

pub(in crate::node) struct MigrationTables {
    /// The decision on each attempt of each source, at or above that source's low watermark.
    pub migration_decisions: Table<(Name, u64), MigrationDecision>,
    pub low_watermarks: Table<Name, u64>,
}

impl Default for MigrationTables {
    fn default() -> Self {
        Self {
            migration_decisions: Table::new(RecordKind::MigrationDecision),
            low_watermarks: Table::new(RecordKind::LowWatermark),
        }
    }
}
