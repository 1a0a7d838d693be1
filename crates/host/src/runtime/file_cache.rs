//! The locks and pending downloads of the attachment cache.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard, mpsc};
use wayfare_protocol::{Attachment, FileChunk, Name};

use crate::util::lock;

/// State shared by the tasks that use the host's attachment cache.
#[derive(Default)]
pub(crate) struct FileCache {
    /// Held while cache entries are created or removed.
    pub layout_lock: AsyncMutex<()>,
    /// One lock per entry directory, held while the entry is verified or filled.
    entry_locks: Mutex<HashMap<PathBuf, Weak<AsyncMutex<()>>>>,
    /// Original paths, for an ephemeral host: it has no home for copies, and its agents never
    /// migrate.
    pub originals: Mutex<HashMap<Attachment, PathBuf>>,
    pub downloads: Downloads,
}

impl FileCache {
    /// Locks the cache entry in `directory`.
    pub async fn lock_entry(&self, directory: &Path) -> OwnedMutexGuard<()> {
        let entry_lock = {
            let mut entry_locks = lock(&self.entry_locks);
            entry_locks.retain(|_, entry_lock| entry_lock.strong_count() > 0);
            let known = entry_locks.entry(directory.to_owned()).or_default();
            let entry_lock = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&entry_lock);
            entry_lock
        };
        entry_lock.lock_owned().await
    }
}

/// The downloads that are waiting for chunks, by source host and transfer number.
#[derive(Default)]
pub(crate) struct Downloads(Mutex<HashMap<(Name, u64), mpsc::Sender<FileChunk>>>);

impl Downloads {
    pub fn handle_chunk(&self, host: Name, chunk: FileChunk) {
        if let Some(download) = lock(&self.0).get(&(host, chunk.number)) {
            download.try_send(chunk).ok();
        }
    }

    pub fn register_download(&self, source: &Name) -> (u64, mpsc::Receiver<FileChunk>) {
        // A random number can't be mistaken for one from before a restart.
        let number = u64::from_le_bytes(crate::util::compute_short_hash(
            &crate::util::generate_random_bytes(),
        ));
        let ((sender, chunks), mut downloads) = (mpsc::channel(2), lock(&self.0));
        downloads.retain(|_, download| !download.is_closed());
        downloads.insert((source.clone(), number), sender);
        (number, chunks)
    }
}
