//! The store's files on their file system: free space, the reserve, and whether they still exist.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::Errno;

use crate::util::{create_private_file_options, lock};

const RESERVE_FILE: &str = "store.reserve";
/// The size of the reserve file. It covers the WAL frames that deleting the largest image takes.
pub(super) const RESERVE_BYTES: u64 = 4 << 20;
/// The reserve is released in steps, since whatever filled the disk may take what is left over.
pub(super) const RESERVE_STEP: u64 = 256 << 10;

/// A file of the open store is no longer at its path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum StoreFault {
    #[error(
        "{0} was deleted or moved while the host was serving. Move it back, or stop the host and run `wayfare doctor`"
    )]
    Deleted(PathBuf),
    #[error("{0} was replaced while the host was serving. Stop the host and run `wayfare doctor`")]
    Replaced(PathBuf),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct DiskUsage {
    /// What the file system can still allocate to an unprivileged user.
    pub free_bytes: u64,
    pub database_bytes: u64,
    pub wal_bytes: u64,
}

pub(crate) struct StoreFiles {
    pub(super) database: PathBuf,
    pub(super) wal: PathBuf,
    pub(super) wal_index: PathBuf,
    reserve: PathBuf,
    /// The device and inode of the database, the WAL and its index, as SQLite opened them.
    inodes: OnceLock<[(u64, u64); 3]>,
    reserve_bytes: AtomicU64,
    last_usage: Mutex<DiskUsage>,
}

/// Returns the free space of the file system of `path`. One with no size, such as ramfs, has no limit.
pub(super) fn get_free_bytes(path: &Path) -> io::Result<u64> {
    let status = statvfs(path)?;
    Ok(if status.f_blocks == 0 {
        u64::MAX
    } else {
        status.f_bavail.saturating_mul(status.f_frsize)
    })
}

impl StoreFiles {
    pub(super) fn new(path: &Path) -> io::Result<Self> {
        // SQLite resolves symbolic links before it names the WAL.
        let database = fs::canonicalize(path)?;
        let with_suffix = |suffix| {
            let mut name = database.clone().into_os_string();
            name.push(suffix);
            PathBuf::from(name)
        };
        let reserve = database.with_file_name(RESERVE_FILE);
        Ok(Self {
            wal: with_suffix("-wal"),
            wal_index: with_suffix("-shm"),
            reserve_bytes: reserve.metadata().map_or(0, |metadata| metadata.len()).into(),
            reserve,
            database,
            inodes: OnceLock::new(),
            last_usage: Mutex::default(),
        })
    }

    /// Records which files SQLite has open. Call it after the connection's first read.
    pub(super) fn record_inodes(&self) -> io::Result<()> {
        let get_inode = |path: &Path| path.metadata().map(|it| (it.dev(), it.ino()));
        let inodes =
            [get_inode(&self.database)?, get_inode(&self.wal)?, get_inode(&self.wal_index)?];
        self.inodes.get_or_init(|| inodes);
        Ok(())
    }

    /// Returns the space that new work may use. The WAL may yet be copied into the database, so its
    /// size is subtracted, as are the missing part of the reserve and one step for bookkeeping.
    pub fn measure_available_bytes(&self) -> Result<u64, StoreFault> {
        let mut sizes = [0; 3];
        for (index, path) in [&self.database, &self.wal, &self.wal_index].into_iter().enumerate() {
            let metadata = match path.metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Err(StoreFault::Deleted(path.clone()));
                }
                // A disk that fails is reported by the next commit.
                Err(_) => continue,
                Ok(metadata) => metadata,
            };
            let inode = (metadata.dev(), metadata.ino());
            let is_emptied = *path == self.database && metadata.len() == 0;
            if is_emptied || self.inodes.get().is_some_and(|inodes| inodes[index] != inode) {
                return Err(StoreFault::Replaced(path.clone()));
            }
            sizes[index] = metadata.len();
        }
        let [database_bytes, wal_bytes, _] = sizes;
        let free_bytes = self.get_free_bytes();
        *lock(&self.last_usage) = DiskUsage { free_bytes, database_bytes, wal_bytes };
        Ok(free_bytes.saturating_sub(wal_bytes + self.get_reserve_deficit() + RESERVE_STEP))
    }

    /// Returns the result of the last measurement.
    pub(super) fn get_last_usage(&self) -> DiskUsage {
        *lock(&self.last_usage)
    }

    pub(super) fn measure_usage(&self) -> DiskUsage {
        self.measure_available_bytes().ok();
        self.get_last_usage()
    }

    /// A file system that reports nothing is treated as unlimited.
    pub(super) fn get_free_bytes(&self) -> u64 {
        get_free_bytes(&self.database).unwrap_or(u64::MAX)
    }

    pub(super) fn get_reserve_bytes(&self) -> u64 {
        self.reserve_bytes.load(Ordering::Relaxed)
    }

    pub(super) fn get_reserve_deficit(&self) -> u64 {
        RESERVE_BYTES.saturating_sub(self.get_reserve_bytes())
    }

    /// Returns one step of the reserve to the file system. Returns false if none was left.
    pub(super) fn release_reserve_step(&self) -> bool {
        let shrink = || {
            let file = File::options().write(true).open(&self.reserve)?;
            let size = file.metadata()?.len();
            file.set_len(size.saturating_sub(RESERVE_STEP))?;
            self.reserve_bytes.store(size.saturating_sub(RESERVE_STEP), Ordering::Relaxed);
            io::Result::Ok(size > 0)
        };
        shrink().unwrap_or(false)
    }

    /// Grows the reserve toward its full size, and leaves at least `kept_free_bytes` free.
    pub(super) fn replenish_reserve(&self, kept_free_bytes: u64) {
        let grow = || {
            let file = create_private_file_options().open(&self.reserve)?;
            let (metadata, database) = (file.metadata()?, self.database.metadata()?);
            // After a command under sudo, the host's own user must still be able to open it.
            if metadata.uid() == 0 && database.uid() != 0 {
                fchown(&file, Some(database.uid()), Some(database.gid()))?;
            }
            let spare_bytes = self.get_free_bytes().saturating_sub(kept_free_bytes);
            let length = RESERVE_BYTES.saturating_sub(metadata.len()).min(spare_bytes);
            if length > 0 {
                allocate_range(&file, metadata.len(), length).ok();
            }
            self.reserve_bytes.store(file.metadata()?.len(), Ordering::Relaxed);
            io::Result::Ok(())
        };
        // With no reserve, the deficit keeps the same amount of space free instead.
        grow().ok();
    }
}

fn allocate_range(file: &File, offset: u64, length: u64) -> io::Result<()> {
    match fallocate(file, FallocateFlags::empty(), offset, length) {
        Err(Errno::OPNOTSUPP) => {
            // A file system that compresses would allocate nothing for zeros.
            let mut bytes = vec![0; length as usize];
            getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
            file.write_all_at(&bytes, offset)
        }
        result => Ok(result?),
    }
}

/// Returns the free space on the file system of `directory` that the host does not keep for itself.
pub(crate) fn get_unreserved_bytes(directory: &Path) -> std::io::Result<u64> {
    Ok(get_free_bytes(directory)?.saturating_sub(2 * RESERVE_STEP))
}
