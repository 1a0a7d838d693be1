//! Commits on a disk that may be full, erases deleted data, and returns free pages to the disk.
//!
//! Erasure has three parts. `secure_delete` zeroes rows as they are deleted. A vacuum then removes
//! every free page from the file, and a checkpoint truncates the WAL, which holds older versions of
//! pages. The commit thread runs the last two shortly after a commit that deleted something.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, Transaction, ffi};
use wayfare_protocol::{AgentId, get_storage_cost};

use super::disk::{RESERVE_STEP, StoreFiles};
use super::{QUARANTINE_DAYS, Result, Store, StoreError, backup, locks, wal};

/// SQLite's value of `auto_vacuum` for INCREMENTAL.
const INCREMENTAL: u64 = 2;
/// The WAL length at which a commit runs a checkpoint. It is SQLite's default.
const CHECKPOINT_FRAME_COUNT: u32 = 1000;
/// The space that opening a store and starting a host may need.
const STARTUP_BYTES: u64 = 2 * RESERVE_STEP;
/// One vacuum step frees at most this much, so that commits can run between steps.
const MAX_VACUUM_STEP: u64 = 8 << 20;
/// A store with more live data than this is rebuilt in a temporary file, not in memory.
const MAX_REBUILD_IN_MEMORY: u64 = 32 << 20;
/// Space is reclaimed at once when more than the free space divided by this can be gained.
const URGENT_DIVISOR: u64 = 8;
/// How long a checkpoint waits for readers, and how long any other statement waits for a lock.
const CHECKPOINT_TIMEOUT: Duration = Duration::from_millis(50);
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// The state after one call of [`Store::reclaim_step`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReclaimStatus {
    Complete,
    /// Free pages remain.
    Partial,
    /// A reader or a failed write prevented it, so it must be repeated later.
    Blocked,
}

impl StoreError {
    pub(crate) fn is_disk_full(&self) -> bool {
        matches!(self, Self::Sqlite(error) if error.sqlite_error_code() == Some(ErrorCode::DiskFull))
    }

    /// SQLite reports an exceeded quota, and a WAL index that cannot grow, as I/O errors.
    fn may_be_disk_full(&self) -> bool {
        let Self::Sqlite(rusqlite::Error::SqliteFailure(error, _)) = self else { return false };
        [ffi::SQLITE_FULL, ffi::SQLITE_IOERR_WRITE, ffi::SQLITE_IOERR_SHMSIZE]
            .contains(&error.extended_code.get())
    }
}

/// Opens the writer's connection to the existing file at `path`, also on a full disk.
pub(super) fn open_connection(path: &Path) -> Result<(Connection, Arc<StoreFiles>)> {
    locks::enable_ofd_locks()?;
    let files = StoreFiles::new(path)?;
    while files.get_free_bytes() < STARTUP_BYTES && files.release_reserve_step() {}
    let db = Connection::open(path)?;
    if read_pragma(&db, "page_count")? == 0 {
        db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    }
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
         PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY;
         PRAGMA cache_size = -8192",
    )?;
    // A checkpoint that fails takes all free space, so none runs before `reclaim_at_start`.
    db.execute_batch("PRAGMA wal_autocheckpoint = 0")?;
    // The first read in WAL mode creates the WAL and its index.
    read_pragma(&db, "page_count")?;
    files.record_inodes()?;
    if files.get_free_bytes() < STARTUP_BYTES {
        wal::trim_files(&db, &files).ok();
    }
    Ok((db, Arc::new(files)))
}

fn read_pragma(db: &Connection, name: &str) -> Result<u64> {
    Ok(db.pragma_query_value(None, name, |row| row.get::<_, i64>(0))?.cast_unsigned())
}

fn get_freelist_bytes(db: &Connection) -> Result<u64> {
    Ok(read_pragma(db, "freelist_count")? * read_pragma(db, "page_size")?)
}

/// Returns the size of the pages that are in use.
pub(super) fn get_live_bytes(db: &Connection) -> Result<u64> {
    let total_bytes = read_pragma(db, "page_count")? * read_pragma(db, "page_size")?;
    Ok(total_bytes.saturating_sub(get_freelist_bytes(db)?))
}

impl Store {
    pub fn get_files(&self) -> Option<Arc<StoreFiles>> {
        self.files.clone()
    }

    /// Commits what `write` does, which adds about `size` bytes. `write` may be called again.
    ///
    /// Zeroing a freed page costs a WAL frame, so deleting a large agent would need as much free
    /// space as the agent has. Without that space the pages are left to the vacuum.
    pub(super) fn run_transaction(
        &self,
        size: usize,
        write: impl Fn(&Transaction<'_>) -> Result<()>,
    ) -> Result<()> {
        // Commits unless more than `max_freed_bytes` were freed, and returns whether it did.
        let try_commit = |max_freed_bytes: Option<u64>| -> Result<bool> {
            let transaction = self.db.unchecked_transaction()?;
            let limit = match max_freed_bytes {
                Some(bytes) => Some(get_freelist_bytes(&self.db)?.saturating_add(bytes)),
                None => None,
            };
            write(&transaction)?;
            if let Some(limit) = limit
                && get_freelist_bytes(&self.db)? > limit
            {
                return Ok(false);
            }
            transaction.commit()?;
            Ok(true)
        };
        let Some(files) = &self.files else { return try_commit(None).map(drop) };
        let (usage, cost) = (files.get_last_usage(), get_storage_cost(size));
        let spare_bytes = usage.free_bytes.saturating_sub(usage.wal_bytes + cost);
        let is_low = spare_bytes < usage.database_bytes + usage.wal_bytes;
        let max_freed_bytes = is_low.then_some(spare_bytes.max(RESERVE_STEP / 2));
        let mut result = try_commit(max_freed_bytes);
        if result.as_ref().is_err_and(StoreError::may_be_disk_full) && self.make_space(files, cost)
        {
            result = try_commit(max_freed_bytes);
        }
        match result {
            Ok(true) => return Ok(()),
            Err(error) if !error.may_be_disk_full() => return Err(error),
            _ => {}
        }
        self.db.execute_batch("PRAGMA secure_delete = FAST")?;
        let result = self.retry_with_reserve(files, cost, || try_commit(None).map(drop));
        self.db.execute_batch("PRAGMA secure_delete = ON")?;
        result
    }

    /// Frees what a failed write left, and one step of the reserve unless `required_bytes` could not
    /// fit even in all of it. Returns whether another attempt may succeed.
    fn make_space(&self, files: &StoreFiles, required_bytes: u64) -> bool {
        let free_before = files.get_free_bytes();
        wal::trim_files(&self.db, files).ok();
        let free_after = files.get_free_bytes();
        required_bytes <= free_after.saturating_add(files.get_reserve_bytes())
            && (files.release_reserve_step() || free_after > free_before)
    }

    fn retry_with_reserve<T>(
        &self,
        files: &StoreFiles,
        required_bytes: u64,
        operation: impl Fn() -> Result<T>,
    ) -> Result<T> {
        let mut remaining_attempts = files.get_reserve_bytes().div_ceil(RESERVE_STEP) + 1;
        loop {
            match operation() {
                Err(error) if error.may_be_disk_full() => {
                    if !self.make_space(files, required_bytes) || remaining_attempts == 0 {
                        files.replenish_reserve(0);
                        return Err(error);
                    }
                    remaining_attempts -= 1;
                }
                result => return result,
            }
        }
    }

    /// Checks that a commit of `size` bytes fits, for writes that are made before the host runs.
    pub(super) fn check_space(&self, size: usize) -> Result<()> {
        let Some(files) = &self.files else { return Ok(()) };
        let required = get_storage_cost(size);
        if files.measure_available_bytes().is_ok_and(|available| available < required) {
            self.reclaim_step();
        }
        match files.measure_available_bytes() {
            Ok(available) if available < required => {
                Err(StoreError::NoSpace { required, available })
            }
            _ => Ok(()),
        }
    }

    /// Returns whether a second copy of the state of `agent` fits on the disk.
    pub(super) fn can_copy_state(&self, agent: &AgentId) -> Result<bool> {
        let Some(files) = &self.files else { return Ok(true) };
        let query = "SELECT ifnull(sum(length(bytes)), 0) FROM states WHERE agent = ?1";
        let size: i64 = self.db.query_row(query, [agent.to_string()], |row| row.get(0))?;
        Ok(get_storage_cost(size as usize) <= files.get_free_bytes().max(RESERVE_STEP))
    }

    /// Returns whether the WAL and the free pages take space that is needed now.
    pub fn is_reclaim_urgent(&self) -> bool {
        let Some(files) = &self.files else { return false };
        let usage = files.get_last_usage();
        let threshold = usage.free_bytes / URGENT_DIVISOR;
        let get_reclaimable_bytes = || match read_pragma(&self.db, "auto_vacuum") {
            Ok(INCREMENTAL) => usage.wal_bytes + get_freelist_bytes(&self.db).unwrap_or(0),
            _ => usage.wal_bytes,
        };
        usage.wal_bytes + usage.database_bytes > threshold && get_reclaimable_bytes() > threshold
    }

    /// Finishes what an earlier run left to erase, and leaves the space that a start needs.
    pub(super) fn reclaim_at_start(&self) {
        let Some(files) = &self.files else { return };
        self.delete_expired_copies();
        while self.vacuum_and_checkpoint(files) == ReclaimStatus::Partial {}
        files.replenish_reserve(STARTUP_BYTES);
        if let Err(error) =
            self.db.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_FRAME_COUNT)
        {
            tracing::warn!("can't enable automatic checkpoints: {error}");
        }
    }

    /// Runs one bounded step of the vacuum, truncates the WAL and refills the reserve.
    pub fn reclaim_step(&self) -> ReclaimStatus {
        let Some(files) = &self.files else { return ReclaimStatus::Complete };
        let status = self.vacuum_and_checkpoint(files);
        files.replenish_reserve(0);
        status
    }

    /// Deletes the quarantined states and the backups that are past their retention.
    pub fn delete_expired_copies(&self) {
        let Some(path) = &self.path else { return };
        let statement = "DELETE FROM set_aside WHERE at < unixepoch() - ?1 * 86400";
        let delete = |transaction: &Transaction<'_>| {
            Ok(transaction.execute(statement, [QUARANTINE_DAYS]).map(drop)?)
        };
        if let Err(error) =
            self.run_transaction(0, delete).and(backup::delete_expired_backups(path))
        {
            tracing::warn!("can't delete expired copies of agents: {error}");
        }
    }

    fn vacuum_and_checkpoint(&self, files: &StoreFiles) -> ReclaimStatus {
        // The vacuum goes first, since it can only shrink what the checkpoint has to write.
        let has_free_pages = self.vacuum_step(files);
        match (has_free_pages, self.truncate_wal(files)) {
            (Ok(true), Ok(true)) => ReclaimStatus::Partial,
            (Ok(true), Err(error)) if error.is_disk_full() => ReclaimStatus::Partial,
            (Ok(false), Ok(true)) => ReclaimStatus::Complete,
            _ => ReclaimStatus::Blocked,
        }
    }

    /// Returns whether free pages remain that another step would remove.
    fn vacuum_step(&self, files: &StoreFiles) -> Result<bool> {
        if read_pragma(&self.db, "auto_vacuum")? != INCREMENTAL {
            self.enable_auto_vacuum(files)?;
            return Ok(false);
        }
        if get_freelist_bytes(&self.db)? == 0 {
            return Ok(false);
        }
        let step_bytes = (files.get_free_bytes() / 4).clamp(RESERVE_STEP, MAX_VACUUM_STEP);
        let page_count = step_bytes / read_pragma(&self.db, "page_size")?;
        let vacuum = || {
            // The statement yields one row for each page, and stops if they are not read.
            let mut statement =
                self.db.prepare(&format!("PRAGMA incremental_vacuum({page_count})"))?;
            let mut rows = statement.query([])?;
            while rows.next()?.is_some() {}
            Ok(())
        };
        self.retry_with_reserve(files, 0, vacuum)?;
        Ok(get_freelist_bytes(&self.db)? > 0)
    }

    /// Rebuilds a store that was created without `auto_vacuum`, which also drops its free pages. It
    /// does nothing until the disk has space for a copy of the live data.
    fn enable_auto_vacuum(&self, files: &StoreFiles) -> Result<()> {
        if files.get_free_bytes() < STARTUP_BYTES {
            wal::trim_files(&self.db, files).ok();
        }
        let (live_bytes, usage) = (get_live_bytes(&self.db)?, files.measure_usage());
        let (temp_store, copy_count) =
            if live_bytes > MAX_REBUILD_IN_MEMORY { ("FILE", 2) } else { ("MEMORY", 1) };
        // The checkpoint that follows writes the live pages only, however long the WAL is.
        let growth_bytes = live_bytes.saturating_sub(usage.database_bytes);
        let required_bytes = copy_count * (live_bytes + live_bytes / 16) + growth_bytes;
        if required_bytes + STARTUP_BYTES > usage.free_bytes || self.has_failed_rebuild.get() {
            return Ok(());
        }
        let result = self.db.execute_batch(&format!(
            "PRAGMA temp_store = {temp_store}; PRAGMA auto_vacuum = INCREMENTAL; VACUUM"
        ));
        if let Err(error) = result {
            tracing::warn!("can't compact the store before the host's next start: {error}");
            self.has_failed_rebuild.set(true);
        }
        Ok(self.db.execute_batch("PRAGMA temp_store = MEMORY")?)
    }

    /// Returns false if a reader still uses the WAL.
    fn truncate_wal(&self, files: &StoreFiles) -> Result<bool> {
        let total_bytes =
            read_pragma(&self.db, "page_count")? * read_pragma(&self.db, "page_size")?;
        let growth_bytes = total_bytes.saturating_sub(files.measure_usage().database_bytes);
        let checkpoint = || {
            let statement = "PRAGMA wal_checkpoint(TRUNCATE)";
            let is_busy: bool = self.db.query_row(statement, [], |row| row.get(0))?;
            Ok(!is_busy)
        };
        self.db.busy_timeout(CHECKPOINT_TIMEOUT)?;
        let result = self.retry_with_reserve(files, growth_bytes, checkpoint);
        self.db.busy_timeout(BUSY_TIMEOUT)?;
        result
    }
}
