//! One entry of the attachment cache: the directory `files/KEY-SIZE-OWNER` in a home.
//!
//! A download appends to a partial file, which is its only state. The file gets its final name once
//! it is complete, synced and matches its checksum.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;
use wayfare_control::compute_checksum;
use wayfare_engine::os_text::encode_os_string;
use wayfare_protocol::{Attachment, Name};

use super::run_blocking_io;
use crate::util::create_private_file_options;

const CACHE_DIRECTORY: &str = "files";

#[derive(Clone)]
pub(super) struct CacheEntry {
    home: PathBuf,
    pub owner: Name,
    pub directory: PathBuf,
    pub file: Attachment,
}

impl CacheEntry {
    pub fn new(home: &Path, owner: &Name, file: &Attachment) -> Self {
        let key = blake3::Hasher::new()
            .update(&file.checksum)
            .update(&file.mode.to_le_bytes())
            .update(file.name.as_str().as_bytes())
            .finalize();
        let directory = home.join(CACHE_DIRECTORY).join(format!(
            "{}-{}-{owner}",
            &key.to_hex()[..32],
            file.size
        ));
        Self { home: home.to_owned(), owner: owner.clone(), directory, file: file.clone() }
    }

    /// Runs `work` with this entry on a blocking thread.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let entry = self.clone();
        run_blocking_io(move || work(&entry)).await
    }

    pub fn get_path(&self) -> PathBuf {
        self.directory.join(encode_os_string(self.file.name.as_str()))
    }

    fn get_partial_path(&self) -> PathBuf {
        self.get_path().with_added_extension("part")
    }

    /// Creates the directory if necessary, and marks it as referenced now.
    pub fn renew(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        update_mtime(&self.directory)
    }

    /// Returns how many bytes of disk space the file needs beyond what is allocated to it.
    pub fn get_missing_bytes(&self) -> u64 {
        if self.get_path().exists() {
            return 0;
        }
        let allocated_bytes = self.get_partial_path().metadata().map_or(0, |it| it.blocks() * 512);
        self.file.size.saturating_sub(allocated_bytes)
    }

    /// Allocates the whole file now, so that no other write is accepted for the same space. The
    /// partial file's length is unchanged, since it records the transfer's progress.
    pub fn allocate_partial_file(&self) -> io::Result<()> {
        let partial_file = create_private_file_options().open(self.get_partial_path())?;
        match fallocate(partial_file, FallocateFlags::KEEP_SIZE, 0, self.file.size) {
            Err(Errno::OPNOTSUPP) => Ok(()),
            result => Ok(result?),
        }
    }

    /// Syncs the partial file, and marks it as referenced until `time` from now.
    pub fn retain_partial_file(&self, time: Duration) -> io::Result<()> {
        File::open(self.get_partial_path())?.sync_all()?;
        File::open(&self.directory)?.set_modified(SystemTime::now() + time)
    }

    /// Returns whether the owner's files, including this one, fit in `limit` bytes. If necessary,
    /// first evicts the entries that are not in `referenced`.
    pub fn evict_to_fit(&self, limit: u64, referenced: &HashSet<PathBuf>) -> io::Result<bool> {
        let mut others = CacheEntryInfo::list_entries(&self.home)?;
        others.retain(|it| it.owner == self.owner.as_str() && it.directory != self.directory);
        let fits_limit = |others: &[CacheEntryInfo]| {
            others.iter().fold(self.file.size, |sum, it| sum.saturating_add(it.size)) <= limit
        };
        if !fits_limit(&others) {
            for unreferenced in others.extract_if(.., |it| !referenced.contains(&it.directory)) {
                fs::remove_dir_all(unreferenced.directory)?;
            }
        }
        Ok(fits_limit(&others))
    }

    /// Returns whether the file exists and matches its checksum. Removes a corrupt file.
    pub fn is_intact(&self) -> bool {
        let is_intact =
            compute_checksum(&self.get_path()).is_ok_and(|sum| sum == self.file.checksum);
        if !is_intact {
            fs::remove_file(self.get_path()).ok();
        }
        is_intact
    }

    pub fn read_range(&self, from_partial: bool, offset: u64, length: u32) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.file.size.saturating_sub(offset).min(length.into()) as usize];
        let path = if from_partial { self.get_partial_path() } else { self.get_path() };
        File::open(path)?.read_exact_at(&mut bytes, offset)?;
        update_mtime(&self.directory)?;
        Ok(bytes)
    }

    /// Returns the length of the partial file in bytes.
    pub fn get_partial_length(&self) -> io::Result<u64> {
        Ok(create_private_file_options().open(self.get_partial_path())?.metadata()?.len())
    }

    pub fn write_range(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        create_private_file_options().open(self.get_partial_path())?.write_all_at(bytes, offset)
    }

    /// Fills the entry from `contents`, and returns the result of
    /// [`CacheEntry::verify_and_commit`].
    pub fn copy_from(&self, mut contents: File) -> io::Result<bool> {
        // Truncating first would free the space that `allocate_partial_file` reserved.
        let mut partial_file = create_private_file_options().open(self.get_partial_path())?;
        let mut limited = io::Read::take(&mut contents, self.file.size.saturating_add(1));
        let length = io::copy(&mut limited, &mut partial_file)?;
        partial_file.set_len(length)?;
        self.verify_and_commit()
    }

    /// Renames the partial file to its final name if it matches the checksum. Otherwise deletes it
    /// and returns `false`.
    pub fn verify_and_commit(&self) -> io::Result<bool> {
        let partial_file = self.get_partial_path();
        if compute_checksum(&partial_file)? != self.file.checksum {
            return fs::remove_file(partial_file).map(|()| false);
        }
        File::open(&partial_file)?.sync_all()?;
        fs::rename(partial_file, self.get_path())?;
        fs::set_permissions(
            self.get_path(),
            Permissions::from_mode(self.file.mode & 0o777 | 0o400),
        )?;
        self.directory
            .ancestors()
            .take(3)
            .try_for_each(|directory| File::open(directory)?.sync_all())?;
        Ok(true)
    }
}

/// A cache entry's metadata, parsed from its directory name.
pub(super) struct CacheEntryInfo {
    directory: PathBuf,
    size: u64,
    owner: String,
}

impl CacheEntryInfo {
    pub fn list_entries(home: &Path) -> io::Result<Vec<Self>> {
        match home.join(CACHE_DIRECTORY).read_dir() {
            Ok(entries) => entries
                .filter_map(|it| it.map(|it| Self::from_directory(it.path())).transpose())
                .collect(),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    fn from_directory(directory: PathBuf) -> Option<Self> {
        let mut parts = directory.file_name()?.to_str()?.splitn(3, '-').skip(1);
        let (size, owner) = (parts.next()?.parse().ok()?, parts.next()?.to_owned());
        Some(Self { directory, size, owner })
    }

    /// Removes the entry if it has been unreferenced for `retention`.
    pub fn remove_if_expired(
        &self,
        referenced: &HashSet<PathBuf>,
        retention: Duration,
    ) -> io::Result<()> {
        if referenced.contains(&self.directory) {
            update_mtime(&self.directory)
        } else if self
            .directory
            .metadata()?
            .modified()?
            .elapsed()
            .is_ok_and(|idle| idle > retention)
        {
            fs::remove_dir_all(&self.directory)
        } else {
            Ok(())
        }
    }
}

/// Advances the modification time of `directory`, which records the last time at which it is known
/// to be referenced.
fn update_mtime(directory: &Path) -> io::Result<()> {
    let (directory, now) = (File::open(directory)?, SystemTime::now());
    if directory.metadata()?.modified()? < now { directory.set_modified(now) } else { Ok(()) }
}
