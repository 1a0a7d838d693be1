//! The table of output. An agent shares its log with its descendants.

use rusqlite::{OptionalExtension, Transaction, params};
use wayfare_control::OutputChunk;
use wayfare_protocol::AgentId;

use super::{Changes, Result, Store};

/// A log keeps about this many of its newest bytes.
const MAX_LOG_BYTES: i64 = 64 << 20;
const BYTES_PER_READ: usize = 1 << 20;
const ROWS_PER_READ: u32 = 4096;
const TRIM_NOTICE: &[u8] = b"wayfare: the log outgrew its cap, and earlier output was dropped\n";

impl Store {
    pub fn get_last_log_position(&self) -> Result<i64> {
        if self.is_uninitialized() {
            return Ok(0);
        }
        Ok(self.db.query_row("SELECT ifnull(max(position), 0) FROM log", [], |row| row.get(0))?)
    }

    /// Returns the chunks that `agent` printed after position `after`, including its descendants'
    /// if it is `root`.
    pub fn read_log(
        &self,
        root: &AgentId,
        agent: &AgentId,
        after: i64,
    ) -> Result<Vec<OutputChunk>> {
        if self.is_uninitialized() {
            return Ok(Vec::new());
        }
        let mut query = self.db.prepare_cached(
            "SELECT position, agent, is_error, is_foreign, bytes FROM log
             WHERE root = ?1 AND ?2 IN (root, agent) AND position > ?3 ORDER BY position LIMIT ?4",
        )?;
        let parameters = params![root.to_string(), agent.to_string(), after, ROWS_PER_READ];
        let (mut chunks, mut size) = (Vec::new(), 0);
        for row in query.query_map(parameters, |row| row.try_into())? {
            let (position, agent, is_error, is_foreign, bytes): (_, _, _, _, Vec<u8>) = row?;
            size += bytes.len();
            chunks.push(OutputChunk { position, agent, is_error, is_foreign, bytes });
            if size >= BYTES_PER_READ {
                break;
            }
        }
        Ok(chunks)
    }

    /// Returns the last `max_bytes` bytes of the output that [`Self::read_log`] selects.
    pub fn read_log_tail(
        &self,
        root: &AgentId,
        agent: &AgentId,
        max_bytes: u32,
    ) -> Result<Vec<OutputChunk>> {
        let mut query = self.db.prepare_cached(
            "SELECT position, agent, is_error, is_foreign, bytes FROM log
             WHERE root = ?1 AND ?2 IN (root, agent) ORDER BY position DESC",
        )?;
        let (mut chunks, mut remaining) = (Vec::new(), max_bytes as usize);
        for row in query.query_map([root.to_string(), agent.to_string()], |row| row.try_into())? {
            let (position, agent, is_error, is_foreign, mut bytes): (_, _, _, _, Vec<u8>) = row?;
            bytes.drain(..bytes.len().saturating_sub(remaining));
            remaining -= bytes.len();
            chunks.push(OutputChunk { position, agent, is_error, is_foreign, bytes });
            if remaining == 0 {
                break;
            }
        }
        chunks.reverse();
        Ok(chunks)
    }
}

pub(super) fn write_log_changes(
    transaction: &Transaction<'_>,
    changes: &Changes,
) -> rusqlite::Result<()> {
    for (root, chunk) in &changes.printed {
        let OutputChunk { position, agent, is_error, is_foreign, bytes } = chunk;
        transaction
            .prepare_cached("INSERT INTO log VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?
            .execute(params![position, root.to_string(), agent, is_error, is_foreign, bytes])?;
    }
    for (root, max_position) in &changes.trimmed_logs {
        trim_log(transaction, &root.to_string(), *max_position, MAX_LOG_BYTES)?;
    }
    for root in &changes.deleted_logs {
        transaction
            .prepare_cached("DELETE FROM log WHERE root = ?1")?
            .execute([root.to_string()])?;
    }
    Ok(())
}

/// Replaces the output beyond the newest `kept_bytes`, up to `max_position`, with a notice.
pub(super) fn trim_log(
    transaction: &Transaction<'_>,
    root: &str,
    max_position: i64,
    kept_bytes: i64,
) -> rusqlite::Result<()> {
    let newest_excess = "SELECT position FROM (
            SELECT position, sum(length(bytes)) OVER (ORDER BY position DESC) AS total
            FROM log WHERE root = ?1
        ) WHERE total > ?2 AND position <= ?3 ORDER BY position DESC LIMIT 1";
    let parameters = params![root, kept_bytes, max_position];
    let Some(last): Option<i64> =
        transaction.query_row(newest_excess, parameters, |row| row.get(0)).optional()?
    else {
        return Ok(());
    };
    transaction
        .execute("DELETE FROM log WHERE root = ?1 AND position <= ?2", params![root, last])?;
    transaction.execute(
        "INSERT INTO log VALUES (?1, ?2, ?2, 1, 0, ?3)",
        params![last, root, TRIM_NOTICE],
    )?;
    Ok(())
}
