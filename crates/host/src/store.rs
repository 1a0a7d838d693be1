//! The SQLite file that holds all of a host's durable state.
//!
//! The store has no protocol logic. All changes since the last commit go into one transaction, so
//! one sync serves every agent, and a crash or a full disk leaves the state of the previous commit.

mod approvals;
mod audit;
pub(crate) mod backup;
mod changes;
mod disk;
mod encryption;
mod integrity;
mod jobs;
mod locks;
mod log;
mod payloads;
mod space;
#[cfg(test)]
mod tests;
mod wal;

use std::cell::{Cell, LazyCell};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::{Connection, OpenFlags, OptionalExtension, Transaction, params};
use wayfare_protocol::{AgentId, ByteSize, Write};

pub use audit::{AuditEvent, build_audit_entry};
pub(crate) use changes::{Changes, StateChange};
pub(crate) use disk::{StoreFault, StoreFiles, get_unreserved_bytes};
pub(crate) use integrity::check_pages;
pub(crate) use space::ReclaimStatus;
pub use wayfare_control::{Approval, AuditEntry, OutputChunk};

use self::encryption::{PLAINTEXT_FORMAT, RowCipher, compute_row_checksum};
use crate::util::create_private_file_options;

/// The version of the tables, and of the images' wrappers and the journal entries in them.
const FORMAT_VERSION: u32 = 2;
const QUARANTINE_DAYS: u32 = 30;

/// An error in opening, reading or writing the store.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The store's format version is not supported.
    #[error(
        "it has format version {found}, and this wayfare reads version {FORMAT_VERSION}: upgrade wayfare"
    )]
    Version {
        /// The store's format version.
        found: u32,
    },
    /// A row does not match its checksum.
    #[error("a saved part is damaged: it does not match its checksum")]
    Damaged,
    /// The backup before a migration failed.
    #[error("it is left as it was, since it can't be backed up to {path} first: {cause}")]
    Backup {
        /// The backup's file.
        path: std::path::PathBuf,
        /// The error in writing it.
        cause: Box<Self>,
    },
    /// SQLite reported an error.
    #[error(transparent)]
    Sqlite(rusqlite::Error),
    /// The file is truncated or corrupt.
    #[error(
        "it is truncated or corrupt ({detail}). Stop the host, move store.db* out of the home, and run `wayfare recover`: the host keeps its identity and loses its agents and results"
    )]
    Corrupt {
        /// SQLite's description of the corruption.
        detail: String,
    },
    /// The disk has too little space for a copy of the store.
    #[error("a copy of it needs {} of disk space, and {} is free", ByteSize(*required), ByteSize(*available))]
    NoSpace {
        /// The size of the copy, in bytes.
        required: u64,
        /// The free space, in bytes.
        available: u64,
    },
    /// A file operation failed.
    #[error(transparent)]
    File(#[from] std::io::Error),
}

type Result<T> = std::result::Result<T, StoreError>;

pub(crate) struct Store {
    db: LazyCell<Connection, Box<dyn FnOnce() -> Connection + Send>>,
    path: Option<PathBuf>,
    cipher: RowCipher,
    /// Only the writer of a store on disk has them.
    files: Option<Arc<StoreFiles>>,
    has_failed_rebuild: Cell<bool>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        // SQLite gives its side files the permissions of this one.
        create_private_file_options().open(path)?;
        let (db, files) = space::open_connection(path)?;
        backup::back_up_before_migration(&db, path)?;
        let store = Self {
            path: Some(path.to_owned()),
            files: Some(files),
            ..Self::from_connection(Self::initialize_schema(db)?)
        };
        backup::record_writer_version(&store.db)?;
        store.reclaim_at_start();
        Ok(store)
    }

    /// Copies the store at `path`, and opens the copy.
    pub fn open_copy(path: &Path, copy: &Path) -> Result<Self> {
        backup::copy_database(&backup::open_without_migration(path)?, copy)?;
        Ok(Self::from_connection(Self::initialize_schema(Connection::open(copy)?)?))
    }

    /// Opens a read-only connection, whose reads do not wait for commits. Returns `None` for an
    /// in-memory store.
    pub fn open_reader(&self) -> Result<Option<Self>> {
        let Some(path) = &self.path else { return Ok(None) };
        let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        Ok(Some(Self { cipher: self.cipher.clone(), ..Self::from_connection(db) }))
    }

    /// Creates an in-memory store for an ephemeral host. Creating the schema takes as long as a
    /// short script, so it is deferred until a write that may be read back.
    pub fn new_ephemeral() -> Self {
        let open = || Self::initialize_schema(Connection::open_in_memory()?);
        let db = move || open().expect("a database in memory needs nothing but memory");
        Self {
            db: LazyCell::new(Box::new(db)),
            cipher: RowCipher::default(),
            path: None,
            files: None,
            has_failed_rebuild: Cell::new(false),
        }
    }

    #[cfg(test)]
    pub fn in_memory() -> Result<Self> {
        Self::initialize_schema(Connection::open_in_memory()?).map(Self::from_connection)
    }

    fn from_connection(db: Connection) -> Self {
        let store = Self {
            db: LazyCell::new(Box::new(|| db)),
            cipher: RowCipher::default(),
            path: None,
            files: None,
            has_failed_rebuild: Cell::new(false),
        };
        LazyCell::force(&store.db);
        store
    }

    /// Returns whether this is an ephemeral store whose database has not been created yet.
    fn is_uninitialized(&self) -> bool {
        LazyCell::get(&self.db).is_none()
    }

    fn initialize_schema(db: Connection) -> Result<Connection> {
        match db.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => {
                let tables = include_str!("store/schema.sql");
                db.execute_batch(&format!(
                    "BEGIN; {tables} PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
                ))?;
            }
            PLAINTEXT_FORMAT | FORMAT_VERSION => {}
            found => return Err(StoreError::Version { found }),
        }
        db.execute_batch(include_str!("store/oversight.sql"))?;
        db.execute_batch(jobs::JOB_TABLES_SQL)?;
        db.set_prepared_statement_cache_capacity(32);
        Ok(db)
    }

    /// Writes `records` and `changes` durably in one transaction.
    pub fn commit(&mut self, records: &[Write], changes: &Changes) -> Result<()> {
        if self.is_uninitialized()
            && changes.has_only_state_removals()
            && !records.iter().any(|it| it.blob)
        {
            return Ok(());
        }
        let size = changes.get_batch_size(records);
        self.run_transaction(size, |transaction| self.write_batch(transaction, records, changes))
    }

    fn write_batch(
        &self,
        transaction: &Transaction<'_>,
        records: &[Write],
        changes: &Changes,
    ) -> Result<()> {
        for record in records {
            write_record(transaction, record)?;
        }
        for (agent, change) in &changes.states {
            let is_dropped =
                matches!(change, StateChange::Quarantine { .. }) && !self.can_copy_state(agent)?;
            let change = if is_dropped { &StateChange::Remove } else { change };
            write_state(transaction, &self.cipher, &agent.to_string(), change)?;
        }
        for (number, approval) in &changes.approvals {
            approvals::write_approval(transaction, *number, approval.as_ref())?;
        }
        for entry in &changes.audit_entries {
            audit::write_audit_entry(transaction, entry)?;
        }
        jobs::write_job_changes(transaction, &self.cipher, changes)?;
        log::write_log_changes(transaction, changes)?;
        Ok(())
    }

    pub fn read_records(&self) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let mut query = self.db.prepare("SELECT key, value FROM records")?;
        let rows = query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    pub fn read_blob(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut query = self.db.prepare_cached("SELECT value FROM blobs WHERE key = ?1")?;
        Ok(query.query_row([key], |row| row.get(0)).optional()?)
    }

    /// Returns the ids of the agents that have a stored state.
    pub fn list_agent_ids(&self) -> Result<HashSet<String>> {
        if self.is_uninitialized() {
            return Ok(HashSet::new());
        }
        let mut query = self.db.prepare("SELECT DISTINCT agent FROM states")?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    }

    /// Returns the image of `agent` followed by its journal parts. The result is empty if it has no
    /// stored state.
    pub fn read_state(&self, agent: &AgentId) -> Result<Vec<Vec<u8>>> {
        let parts = "SELECT part, checksum, bytes FROM states WHERE agent = ?1 ORDER BY part";
        let mut query = self.db.prepare_cached(parts)?;
        let mut parts = Vec::new();
        for row in query.query_map([agent.to_string()], |row| row.try_into())? {
            let (part, sum, bytes): (u32, i64, Vec<u8>) = row?;
            if part as usize != parts.len() || sum != compute_row_checksum(&bytes) {
                return Err(StoreError::Damaged);
            }
            parts.push(self.cipher.decrypt_row(bytes)?);
        }
        Ok(parts)
    }
}

fn write_record(transaction: &Transaction<'_>, record: &Write) -> rusqlite::Result<usize> {
    let (replace, delete) = if record.blob {
        ("REPLACE INTO blobs VALUES (?1, ?2)", "DELETE FROM blobs WHERE key = ?1")
    } else {
        ("REPLACE INTO records VALUES (?1, ?2)", "DELETE FROM records WHERE key = ?1")
    };
    match &record.value {
        Some(value) => transaction.prepare_cached(replace)?.execute([&record.key, value]),
        None => transaction.prepare_cached(delete)?.execute([&record.key]),
    }
}

fn write_state(
    transaction: &Transaction<'_>,
    cipher: &RowCipher,
    agent: &str,
    change: &StateChange,
) -> rusqlite::Result<usize> {
    let clear =
        || transaction.prepare_cached("DELETE FROM states WHERE agent = ?1")?.execute([agent]);
    let put = |statement, bytes: &[u8]| {
        let row = cipher.encrypt_row(bytes);
        transaction.prepare_cached(statement)?.execute(params![
            agent,
            compute_row_checksum(&row),
            &*row
        ])
    };
    match change {
        StateChange::Image(bytes) => {
            let journal = "DELETE FROM states WHERE agent = ?1 AND part > 0";
            transaction.prepare_cached(journal)?.execute([agent])?;
            // Updating the row leaves the index alone, which is a page less to write.
            let image = "INSERT INTO states VALUES (?1, 0, ?2, ?3)
                ON CONFLICT DO UPDATE SET checksum = ?2, bytes = ?3";
            put(image, bytes)
        }
        StateChange::Journal(bytes) => {
            let next_part = "INSERT INTO states VALUES
                (?1, ifnull((SELECT max(part) + 1 FROM states WHERE agent = ?1), 0), ?2, ?3)";
            put(next_part, bytes)
        }
        StateChange::Remove => clear(),
        StateChange::Quarantine { reason } => {
            let copy = "INSERT INTO set_aside
                SELECT agent, unixepoch(), ?2, part, bytes FROM states WHERE agent = ?1";
            transaction.execute(copy, [agent, reason]).and_then(|_| clear())
        }
    }
}

/// Returns a checksum of `bytes`. SQLite does not detect a flipped bit inside a value.
fn compute_checksum(bytes: &[u8]) -> i64 {
    i64::from_le_bytes(crate::util::compute_short_hash(bytes))
}
