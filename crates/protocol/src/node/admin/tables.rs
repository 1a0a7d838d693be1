//! The stored tables of the `admin` component.

use crate::store::Table;
use crate::{Answer, Name, RecordKind};

pub(in crate::node) struct AdminTables {
    pub admin_responses: Table<(Name, u64), Option<Answer>>,
}

impl Default for AdminTables {
    fn default() -> Self {
        Self { admin_responses: Table::new(RecordKind::Answer) }
    }
}
