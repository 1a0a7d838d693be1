//! Backs up the store before a different version of Wayfare modifies it.
//!
//! Any version may change tables, records or images when it opens the store. So the store records
//! which version wrote it last, and a different version makes a copy first.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension};

use super::disk::{RESERVE_BYTES, RESERVE_STEP, get_free_bytes};
use super::space::get_live_bytes;
use super::{FORMAT_VERSION, Result, StoreError};
use crate::util::create_private_file_options;

const BACKUP_DIRECTORY: &str = "backups";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How many backups are kept.
const MAX_BACKUPS: usize = 2;
/// A backup holds the state of agents that have since ended, so it expires.
const BACKUP_LIFETIME: Duration = Duration::from_hours(7 * 24);
/// An incomplete copy of this age was left by a process that was killed.
const PARTIAL_COPY_LIFETIME: Duration = Duration::from_hours(1);

/// Backs up the store at `path`, which `db` has open, unless this version wrote it or can't read it.
pub(super) fn back_up_before_migration(db: &Connection, path: &Path) -> Result<()> {
    let format: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let is_ours = read_writer_version(db)?.as_deref() == Some(VERSION);
    if (1..=FORMAT_VERSION).contains(&format) && !is_ours {
        save_if_space(db, path)
    } else {
        Ok(())
    }
}

/// A host must start on a full disk, and the copy must leave it as much space as the store has.
fn save_if_space(db: &Connection, path: &Path) -> Result<()> {
    match check_space(path, 2 * get_live_bytes(db)? + 2 * RESERVE_BYTES) {
        Err(error @ StoreError::NoSpace { .. }) => {
            tracing::warn!("the store is opened without a backup: {error}");
            Ok(())
        }
        result => result.and_then(|()| save_backup(db, path)),
    }
}

fn check_space(path: &Path, required: u64) -> Result<()> {
    let available = get_free_bytes(path)?;
    if required > available { Err(StoreError::NoSpace { required, available }) } else { Ok(()) }
}

/// Deletes old backups of the store at `path`, and copies that were left incomplete.
pub(super) fn delete_expired_backups(path: &Path) -> Result<()> {
    let backup_directory = path.with_file_name(BACKUP_DIRECTORY);
    let copies = [
        (&*backup_directory, "store-", BACKUP_LIFETIME),
        (&*backup_directory, "draft", PARTIAL_COPY_LIFETIME),
        (path.parent().unwrap_or(path), "rehearsal-", PARTIAL_COPY_LIFETIME),
    ];
    for (directory, prefix, lifetime) in copies.into_iter().filter(|(it, ..)| it.is_dir()) {
        for entry in directory.read_dir()? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
                && entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > lifetime)
            {
                fs::remove_file(entry.path())?;
            }
        }
    }
    Ok(())
}

/// Records this version as the store's last writer.
pub(super) fn record_writer_version(db: &Connection) -> Result<()> {
    if read_writer_version(db)?.as_deref() != Some(VERSION) {
        db.execute_batch(
            "CREATE TABLE IF NOT EXISTS writer (one INTEGER PRIMARY KEY, version TEXT NOT NULL)",
        )?;
        db.execute("REPLACE INTO writer VALUES (1, ?1)", [VERSION])?;
    }
    Ok(())
}

pub(crate) fn create_backup(path: &Path) -> Result<()> {
    save_backup(&open_without_migration(path)?, path)
}

pub(super) fn open_without_migration(path: &Path) -> Result<Connection> {
    super::locks::enable_ofd_locks()?;
    Ok(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?)
}

/// Writes a consistent copy, also while another process is writing to `db`.
pub(super) fn copy_database(db: &Connection, to: &Path) -> Result<()> {
    create_private_file_options().truncate(true).open(to)?;
    check_space(to, get_live_bytes(db)? + RESERVE_STEP)?;
    db.execute("VACUUM INTO CAST(?1 AS TEXT)", [to.as_os_str().as_encoded_bytes()])?;
    Ok(())
}

fn read_writer_version(db: &Connection) -> Result<Option<String>> {
    if !db.table_exists(None, "writer")? {
        return Ok(None);
    }
    Ok(db.query_row("SELECT version FROM writer", [], |row| row.get(0)).optional()?)
}

fn save_backup(db: &Connection, path: &Path) -> Result<()> {
    let directory = path.with_file_name(BACKUP_DIRECTORY);
    let backup = directory
        .join(format!("store-{}.db", read_writer_version(db)?.as_deref().unwrap_or("unknown")));
    let temporary_path = directory.join("draft");
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        copy_database(db, &temporary_path)?;
        File::open(&temporary_path)?.sync_all()?;
        fs::rename(&temporary_path, &backup)?;
        File::open(&directory)?.sync_all()?;
        Ok(prune_backups(&directory, &backup)?)
    };
    write().map_err(|cause| {
        fs::remove_file(&temporary_path).ok();
        StoreError::Backup { path: backup.clone(), cause: Box::new(cause) }
    })
}

fn prune_backups(directory: &Path, newest: &Path) -> io::Result<()> {
    let mut older = Vec::new();
    for entry in directory.read_dir()? {
        let entry = entry?;
        if entry.path() != newest && entry.file_name().to_string_lossy().starts_with("store-") {
            older.push((entry.metadata()?.modified()?, entry.path()));
        }
    }
    older.sort();
    older.iter().rev().skip(MAX_BACKUPS - 1).try_for_each(|(_, path)| fs::remove_file(path))
}
