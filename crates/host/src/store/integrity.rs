//! Checks a store for corruption, and counts how often it was opened.

use std::path::Path;

use rusqlite::ErrorCode;

use super::{Result, StoreError, backup};

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Corrupt { detail: error.to_string() }
            }
            _ => Self::Sqlite(error),
        }
    }
}

/// Checks the structure of every page of the store at `path`.
pub(crate) fn check_pages(path: &Path) -> Result<()> {
    let db = backup::open_without_migration(path)?;
    // Closing the last connection would otherwise write the WAL into a corrupt file.
    db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let report: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    match report.lines().last() {
        Some("ok") => Ok(()),
        detail => Err(StoreError::Corrupt { detail: detail.unwrap_or_default().to_owned() }),
    }
}

impl super::Store {
    /// Returns how often this store has been opened, or 0 if that has never been recorded.
    pub fn read_generation(&self) -> super::Result<i64> {
        if !self.db.table_exists(None, "generation")? {
            return Ok(0);
        }
        let query = "SELECT ifnull(max(number), 0) FROM generation";
        Ok(self.db.query_row(query, [], |row| row.get(0))?)
    }

    /// Stores `number` durably as the value of [`Self::read_generation`].
    pub fn write_generation(&mut self, number: i64) -> super::Result<()> {
        let transaction = self.db.transaction()?;
        transaction.execute_batch(
            "CREATE TABLE IF NOT EXISTS generation (one INTEGER PRIMARY KEY, number INTEGER NOT NULL)",
        )?;
        transaction.execute("REPLACE INTO generation VALUES (1, ?1)", [number])?;
        Ok(transaction.commit()?)
    }
}
