//! Frees the space that failed writes leave allocated.
//!
//! A transaction that runs out of space leaves its frames at the end of the WAL. A checkpoint that
//! does leaves pages at the end of the database that the WAL still has. SQLite frees neither before
//! a checkpoint succeeds, and the checkpoint may need exactly that space. The offsets below are
//! those of SQLite's WAL and WAL-index formats (`wal.c`).

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rusqlite::Connection;

use super::disk::StoreFiles;
use super::locks::lock_range;

const WAL_HEADER_BYTES: u64 = 32;
const FRAME_HEADER_BYTES: u64 = 24;
/// The WAL index starts with two copies of its header, and then the count of checkpointed frames.
const INDEX_HEADER_BYTES: usize = 48;
/// The bytes of the WAL index that writers, checkpoints, recovery and readers lock.
const FIRST_LOCK_BYTE: i64 = 120;
const LOCK_COUNT: i64 = 8;

/// Truncates both files to what the last commit needs. It fails if any connection is in a
/// transaction. `db` must be open on `files`, which guarantees that the WAL index is not stale.
pub(super) fn trim_files(db: &Connection, files: &StoreFiles) -> super::Result<()> {
    // The read also runs WAL recovery, if that is due.
    db.pragma_query_value(None, "page_count", |row| row.get::<_, i64>(0))?;
    let page_size =
        u64::from(db.pragma_query_value(None, "page_size", |row| row.get::<_, u32>(0))?);
    if files.measure_available_bytes().is_err() {
        return Ok(());
    }
    let open = |path| File::options().read(true).write(true).open(path);
    let (index, wal, database) =
        (open(&files.wal_index)?, open(&files.wal)?, open(&files.database)?);
    let _guard = lock_range(&index, FIRST_LOCK_BYTE, LOCK_COUNT)?;
    let mut header = [0; 2 * INDEX_HEADER_BYTES + 4];
    index.read_exact_at(&mut header, 0)?;
    let is_initialized = header[12] != 0;
    if !is_initialized || !header[INDEX_HEADER_BYTES..].starts_with(&header[..INDEX_HEADER_BYTES]) {
        return Ok(());
    }
    let read_field =
        |offset: usize| u64::from(u32::from_ne_bytes(header.as_chunks().0[offset / 4]));
    let (frame_count, checkpointed_count) = (read_field(16), read_field(2 * INDEX_HEADER_BYTES));
    let get_frame_offset = |frame: u64| WAL_HEADER_BYTES + frame * (FRAME_HEADER_BYTES + page_size);
    shrink_file(&wal, get_frame_offset(frame_count))?;

    let mut pages_in_wal = HashSet::new();
    for frame in checkpointed_count..frame_count {
        let mut page_number = [0; 4];
        wal.read_exact_at(&mut page_number, get_frame_offset(frame))?;
        pages_in_wal.insert(u64::from(u32::from_be_bytes(page_number)));
    }
    let mut page_count = database.metadata()?.len().div_ceil(page_size);
    // SQLite discards the WAL of an empty database file, so page 1 stays.
    while page_count > 1 && pages_in_wal.contains(&page_count) {
        page_count -= 1;
    }
    Ok(shrink_file(&database, page_count * page_size)?)
}

fn shrink_file(file: &File, max_size: u64) -> io::Result<()> {
    if file.metadata()?.len() > max_size { file.set_len(max_size) } else { Ok(()) }
}
