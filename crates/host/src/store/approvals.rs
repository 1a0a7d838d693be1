//! The table of approval requests to the host's owner.

use rusqlite::{Transaction, params};
use wayfare_control::Approval;

use super::{Result, Store, StoreError};

impl Store {
    /// Returns the open requests, and the highest request number ever assigned.
    pub fn load_approvals(&self) -> Result<(Vec<Approval>, u32)> {
        if self.is_uninitialized() {
            return Ok((Vec::new(), 0));
        }
        let mut query = self.db.prepare("SELECT record FROM approvals")?;
        let mut approvals = Vec::new();
        for record in query.query_map([], |row| row.get::<_, Vec<u8>>(0))? {
            approvals.push(rmp_serde::from_slice(&record?).map_err(|_| StoreError::Damaged)?);
        }
        let highest = "SELECT ifnull(max(seq), 0) FROM sqlite_sequence WHERE name = 'approvals'";
        Ok((approvals, self.db.query_row(highest, [], |row| row.get(0))?))
    }
}

pub(super) fn write_approval(
    transaction: &Transaction<'_>,
    number: u32,
    approval: Option<&Approval>,
) -> rusqlite::Result<usize> {
    match approval.map(crate::util::encode) {
        Some(record) => {
            transaction.execute("REPLACE INTO approvals VALUES (?1, ?2)", params![number, record])
        }
        None => transaction.execute("DELETE FROM approvals WHERE number = ?1", [number]),
    }
}
