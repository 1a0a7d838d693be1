//! Attachments: files that are sent with agents.
//!
//! The launching host copies each file into its cache. Any other host downloads it when an agent
//! first requests its files there (`fetch`). Each host keeps its copies in its home (`cache_entry`)
//! while they may be needed. A relay caches the encrypted blobs of other hosts in the same way.

mod cache_entry;
mod fetch;
mod transfer;

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use wayfare_control::{LocalAttachment, TargetStatus};
use wayfare_protocol::{
    Attachment, BlobSource, Credentials, Name, RangeRequest, RelayBlob, Status,
};

pub(crate) use fetch::{cache_relay_blob, fetch_attachment};

use self::cache_entry::{CacheEntry, CacheEntryInfo};
use crate::runtime::{Host, HostState};
use crate::util::lock;

/// How long a file is kept after the last agent that references it, so that the agent's next host
/// can fetch it.
const RETENTION_PERIOD: Duration = Duration::from_hours(1);
const SWEEP_INTERVAL: Duration = Duration::from_mins(5);

fn get_cache_entry(host: &Host, owner: &Name, file: &Attachment) -> Option<CacheEntry> {
    Some(CacheEntry::new(host.get_policy()?.home(), owner, file))
}

/// Returns the cache entry for `blob`, which counts toward the limit of its creator's owner. It
/// stays a partial file, since a relay has no checksum for it.
fn get_relay_blob_entry(host: &Arc<Host>, blob: &RelayBlob) -> Option<CacheEntry> {
    let owner =
        host.update_state(|core| Some(core.node.get_member(&blob.uploader)?.owner().clone()))?;
    let name = "deposit".to_owned().try_into().ok()?;
    get_cache_entry(
        host,
        &owner,
        &Attachment { name, size: blob.size, mode: 0, checksum: blob.tag },
    )
}

/// Returns the paths that an agent's attachments have after [`fetch_attachment`].
pub(crate) fn list_attachment_paths(host: &Host, credentials: &Credentials) -> Vec<PathBuf> {
    let entries = credentials
        .files()
        .iter()
        .filter_map(|file| get_cache_entry(host, credentials.owner(), file));
    entries.map(|entry| entry.get_path()).collect()
}

/// Copies `contents`, a file that this host's user is about to attach, into the cache.
pub(crate) async fn import_attachment(
    host: &Arc<Host>,
    attachment: LocalAttachment,
    contents: File,
) -> io::Result<()> {
    let owner = host.update_state(|core| core.node.get_own_member().owner().clone());
    let Some(entry) = get_cache_entry(host, &owner, &attachment.file) else {
        lock(&host.file_cache.originals).insert(attachment.file, attachment.source);
        return Ok(());
    };
    let _guard = host.file_cache.lock_entry(&entry.directory).await;
    reserve_entry(host, &entry, None).await?;
    match entry
        .run_blocking(move |entry| Ok(entry.is_intact() || entry.copy_from(contents)?))
        .await?
    {
        true => Ok(()),
        false => Err(io::Error::other("it changed while it was being read")),
    }
}

/// Creates `entry` or renews its retention. Returns `false` if it would exceed its owner's
/// `limit` in bytes.
async fn reserve_entry(
    host: &Arc<Host>,
    entry: &CacheEntry,
    limit: Option<u64>,
) -> io::Result<bool> {
    let _layout = host.file_cache.layout_lock.lock().await;
    let referenced =
        if limit.is_some() { list_referenced_directories(host) } else { HashSet::new() };
    let host = host.clone();
    entry
        .run_blocking(move |entry| {
            if !limit.map_or(Ok(true), |limit| entry.evict_to_fit(limit, &referenced))? {
                return Ok(false);
            }
            let missing_bytes = entry.get_missing_bytes();
            if missing_bytes > 0 {
                host.update_state(|core| core.check_file_space(missing_bytes))
                    .map_err(io::Error::other)?;
            }
            entry.renew()?;
            if missing_bytes > 0 {
                entry.allocate_partial_file()?;
            }
            Ok(true)
        })
        .await
}

/// Returns the directories of the entries that a local or remote agent may still request.
fn list_referenced_directories(host: &Arc<Host>) -> HashSet<PathBuf> {
    let files = host.update_state(|core| {
        let HostState { node, jobs, .. } = core;
        let may_continue = |status: &&Status| {
            let rows =
                || jobs.get(&status.id).map(|job| job.list_target_statuses(node, &status.id));
            status.ending().is_none() || rows().iter().flatten().any(TargetStatus::can_retry)
        };
        let launched = node.iter_statuses().filter(|it| !it.files.is_empty()).filter(may_continue);
        let launched = launched.map(|status| (node.get_own_member().owner(), &status.files[..]));
        let local = node.list_local_agents().filter_map(|id| node.get_credentials(id));
        let all =
            launched.chain(local.map(|credentials| (credentials.owner(), credentials.files())));
        all.flat_map(|(owner, files)| files.iter().map(|file| (owner.clone(), file.clone())))
            .collect::<HashSet<_>>()
    });
    files
        .iter()
        .filter_map(|(owner, file)| Some(get_cache_entry(host, owner, file)?.directory))
        .collect()
}

/// Periodically removes the entries that have been unreferenced for `RETENTION_PERIOD`.
pub(crate) async fn sweep_files(host: Arc<Host>) {
    while let Some(home) = host.get_policy().map(|policy| policy.home().to_owned()) {
        let layout_lock = host.file_cache.layout_lock.lock().await;
        let referenced = list_referenced_directories(&host);
        let sweep = move || {
            CacheEntryInfo::list_entries(&home)?
                .iter()
                .try_for_each(|it| it.remove_if_expired(&referenced, RETENTION_PERIOD))
        };
        if let Err(error) = run_blocking_io(sweep).await {
            tracing::warn!("can't sweep the attachment cache: {error}");
        }
        drop(layout_lock);
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}

/// Serves another host's request for a byte range of a file.
pub(crate) async fn serve_range(host: Arc<Host>, request: Box<RangeRequest>) {
    let (entry, key, is_partial) = match &request.source {
        BlobSource::File { owner, file, key } => (get_cache_entry(&host, owner, file), *key, false),
        BlobSource::RelayBlob(blob) => (get_relay_blob_entry(&host, blob), None, true),
    };
    // A one-shot host leaves the request to be answered when the host is serving.
    let Some(entry) = entry else { return };
    let (offset, length) = (request.offset, request.length);
    let read = move |entry: &CacheEntry| {
        let bytes = entry.read_range(is_partial, offset, length)?;
        Ok(if let Some(key) = key { key.apply_keystream(offset, bytes) } else { Some(bytes) })
    };
    let bytes = entry.run_blocking(read).await.ok().flatten();
    host.update_state(|core| core.node.send_file_chunk(&request, bytes));
}

async fn run_blocking_io<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
