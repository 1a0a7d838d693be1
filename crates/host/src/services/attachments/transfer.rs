//! Downloads a file from one host into a cache entry.
//!
//! One chunk is requested at a time, so a transfer uses little memory and leaves the network path
//! free for other packets. The chunk size grows while responses are fast, and shrinks otherwise.

use std::io;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::time::timeout;
use wayfare_protocol::{
    Broker, FetchRequest, FetchTarget, LinkState, MAX_CHUNK_BYTES, Name, Node, RelayBlobKey,
};

use super::cache_entry::CacheEntry;
use crate::runtime::Host;

const MIN_CHUNK_BYTES: u32 = 32 << 10;
/// The target duration of one chunk's transfer.
const TARGET_CHUNK_TIME: Duration = Duration::from_secs(1);
/// The initial response timeout. It doubles each time it expires.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RESPONSE_TIMEOUT: Duration = Duration::from_mins(10);
/// Interval between reachability checks.
pub(super) const PATH_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A host that may have a file, and the parameters of requests to it.
pub(super) struct Source {
    pub host: Name,
    target: FetchTarget,
    /// Decrypts the chunks from this source.
    key: Option<RelayBlobKey>,
    response_timeout: Duration,
}

/// The result of downloading from one source.
pub(super) enum DownloadOutcome {
    /// The partial file has its full length. `is_resumed` is set if it was not empty at the start.
    Complete {
        is_resumed: bool,
    },
    Missing,
    /// The source is unreachable or timed out.
    Unreachable,
}

impl Source {
    pub fn new(host: Name, target: FetchTarget, key: Option<RelayBlobKey>) -> Self {
        Self { host, target, key, response_timeout: RESPONSE_TIMEOUT }
    }

    pub fn is_reachable(&self, node: &mut Node) -> bool {
        node.poll_reachability(&self.host) == Poll::Ready(Ok(()))
    }

    /// Appends to the partial file of `entry` while this source responds.
    pub async fn download_into(
        &mut self,
        host: &Arc<Host>,
        entry: &CacheEntry,
    ) -> io::Result<DownloadOutcome> {
        let (number, mut chunks) = host.file_cache.downloads.register_download(&self.host);
        let start = entry.run_blocking(CacheEntry::get_partial_length).await?;
        // By e-mail every chunk is slow, and small chunks would exhaust the provider's rate limit.
        let link_state = host.update_state(|core| core.node.get_link_state(&self.host));
        let is_mailed = link_state == LinkState::Broker(Broker::Email);
        let (min_length, response_timeout) = if is_mailed {
            (MAX_CHUNK_BYTES, MAX_RESPONSE_TIMEOUT)
        } else {
            (MIN_CHUNK_BYTES, self.response_timeout)
        };
        let (mut offset, mut length) = (start, min_length);
        while let remaining @ 1.. = entry.file.size.saturating_sub(offset) {
            let fetch = FetchRequest { target: self.target.clone(), number, offset, length };
            let requested_at = Instant::now();
            host.update_state(|core| core.node.request_file_chunk(&self.host, fetch));
            let bytes = loop {
                match timeout(PATH_POLL_INTERVAL, chunks.recv()).await {
                    Ok(Some(chunk)) if chunk.offset == offset => break chunk.bytes,
                    _ if !host.update_state(|core| self.is_reachable(&mut core.node)) => {
                        return Ok(DownloadOutcome::Unreachable);
                    }
                    _ if requested_at.elapsed() > response_timeout => {
                        self.response_timeout = MAX_RESPONSE_TIMEOUT.min(self.response_timeout * 2);
                        return Ok(DownloadOutcome::Unreachable);
                    }
                    _ => {}
                }
            };
            let expected_length = remaining.min(length.into());
            let Some(bytes) = bytes.filter(|bytes| bytes.len() as u64 == expected_length) else {
                return Ok(DownloadOutcome::Missing);
            };
            length =
                if requested_at.elapsed() < TARGET_CHUNK_TIME { length * 2 } else { length / 2 };
            length = length.clamp(min_length, MAX_CHUNK_BYTES);
            let (key, bytes) = (self.key, bytes.into_vec());
            let write = move |entry: &CacheEntry| {
                let bytes = if let Some(key) = key {
                    key.apply_keystream(offset, bytes)
                } else {
                    Some(bytes)
                };
                bytes.map(|bytes| entry.write_range(offset, &bytes)).transpose()
            };
            if entry.run_blocking(write).await?.is_none() {
                return Ok(DownloadOutcome::Missing);
            }
            offset += expected_length;
        }
        Ok(DownloadOutcome::Complete { is_resumed: start > 0 })
    }
}
