//! Migrates the records in which release 0.1 kept large results and messages.

use wayfare_protocol::{MAX_INLINE_RECORD_BYTES, Write, migrate_record};

use super::{Changes, Result, Store};

/// A transaction is committed once it has this many bytes, which bounds memory and the WAL.
const BATCH_BYTES: usize = 4 << 20;

impl Store {
    /// Moves large payloads from records to blobs. Call it before [`Store::read_records`].
    ///
    /// Each record moves atomically, and one that has not moved is still valid. So a failure, such
    /// as a full disk, only costs memory until a later start succeeds.
    pub fn migrate_payloads(&mut self) {
        if let Err(error) = self.try_migrate_payloads() {
            tracing::warn!("large results stay in memory until the next start: {error}");
        }
    }

    fn try_migrate_payloads(&mut self) -> Result<()> {
        let (mut writes, mut batch_bytes) = (Vec::<Write>::new(), 0);
        for key in self.list_large_records()? {
            let query = "SELECT value FROM records WHERE key = ?1";
            let value: Vec<u8> = self.db.query_row(query, [&key], |row| row.get(0))?;
            if let Some(migrated) = migrate_record(&key, &value) {
                writes.extend(migrated);
                batch_bytes += value.len();
                self.check_space(batch_bytes)?;
            }
            if batch_bytes >= BATCH_BYTES {
                self.commit(&std::mem::take(&mut writes), &Changes::default())?;
                batch_bytes = 0;
            }
        }
        if !writes.is_empty() {
            self.commit(&writes, &Changes::default())?;
        }
        Ok(())
    }

    fn list_large_records(&self) -> Result<Vec<Vec<u8>>> {
        let mut query = self.db.prepare("SELECT key FROM records WHERE length(value) > ?1")?;
        let keys = query.query_map([MAX_INLINE_RECORD_BYTES as i64], |row| row.get(0))?;
        Ok(keys.collect::<rusqlite::Result<_>>()?)
    }
}
