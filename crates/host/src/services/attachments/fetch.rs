//! Selects the source of an attachment: a host on the agent's route, or a relay's blob.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use wayfare_control::compute_checksum;
use wayfare_engine::{AgentFault, Fault};
use wayfare_protocol::{Credentials, FetchTarget, Node, RelayBlob, State};

use super::cache_entry::CacheEntry;
use super::transfer::{DownloadOutcome, PATH_POLL_INTERVAL, Source};
use super::{get_cache_entry, get_relay_blob_entry, reserve_entry, run_blocking_io};
use crate::runtime::Host;
use crate::util::lock;

/// How long a relay keeps a blob. It equals the retention of an agent that is stored for
/// forwarding.
const RELAY_BLOB_RETENTION: Duration = Duration::from_hours(30 * 24);
/// Interval between requests to a relay that did not have the blob.
const RELAY_RETRY_INTERVAL: Duration = Duration::from_mins(1);

/// Returns the path of a verified copy of the agent's attachment `index`, without a timeout. With a
/// `limit`, all of the owner's cached files must fit in that many bytes.
pub(crate) async fn fetch_attachment(
    host: &Arc<Host>,
    credentials: &Credentials,
    index: usize,
    limit: Option<u64>,
) -> Result<PathBuf, Fault> {
    let (file, owner) = (&credentials.files()[index], credentials.owner());
    let (name, host_name) =
        (file.name.as_str(), host.update_state(|core| core.node.get_own_member().name().clone()));
    let unavailable_fault = |reason| {
        Fault::agent(AgentFault::LeftBehind, format!("can't get {name:?} on {host_name}: {reason}"))
    };
    let Some(entry) = get_cache_entry(host, owner, file) else {
        let original = lock(&host.file_cache.originals).get(file).cloned().unwrap_or_default();
        let (path, expected) = (original.clone(), file.checksum);
        let is_same =
            run_blocking_io(move || compute_checksum(&path)).await.is_ok_and(|sum| sum == expected);
        return if is_same {
            Ok(original)
        } else {
            Err(unavailable_fault("it has changed since the launch".into()))
        };
    };
    let limit_fault = |reason| {
        Fault::agent(AgentFault::Limit, format!("can't keep {name:?} on {host_name}: {reason}"))
    };
    let io_fault = |error: io::Error| limit_fault(error.to_string());
    let _guard = host.file_cache.lock_entry(&entry.directory).await;
    if !reserve_entry(host, &entry, limit).await.map_err(io_fault)? {
        return Err(limit_fault(format!(
            "its {} bytes would take {owner}'s files past the `total_files` limit. To raise it, set \
             `total_files` under [owner.{owner}] in policy.toml on {host_name}",
            file.size
        )));
    }
    if !entry.run_blocking(|entry| Ok(entry.is_intact())).await.map_err(io_fault)? {
        let search =
            host.update_state(|core| SourceSearch::new(&mut core.node, credentials, index));
        search
            .fill_entry(host, &entry)
            .await
            .map_err(io_fault)?
            .map_err(|failures| unavailable_fault(failures.join(", and ")))?;
    }
    Ok(entry.get_path())
}

/// The sources that may still have one of an agent's files.
struct SourceSearch<'a> {
    credentials: &'a Credentials,
    /// The hosts that the agent has visited, the latest first.
    route: VecDeque<Source>,
    /// Each relay with the earliest time of its next request.
    relays: Vec<(Source, Instant)>,
}

impl<'a> SourceSearch<'a> {
    fn new(node: &mut Node, credentials: &'a Credentials, index: usize) -> Self {
        let (mut route, mut relays) = (VecDeque::new(), Vec::new());
        let host_name = node.get_own_member().name().clone();
        for host in credentials.list_hosts_in_visit_order().filter(|host| **host != host_name) {
            node.reset_reachability(host);
            let target = FetchTarget::File { credentials: credentials.clone().into(), index };
            route.push_front(Source::new(host.clone(), target, None));
        }
        if let Some((hosts, blob, key)) =
            node.find_relay_blob(credentials.id(), &credentials.files()[index])
        {
            let source = |host| Source::new(host, FetchTarget::RelayBlob(blob.clone()), Some(key));
            relays.extend(hosts.into_iter().map(|host| (source(host), Instant::now())));
        }
        Self { credentials, route, relays }
    }

    /// Downloads the file into `entry`. The inner error lists the failure of each source.
    async fn fill_entry(
        mut self,
        host: &Arc<Host>,
        entry: &CacheEntry,
    ) -> io::Result<Result<(), Vec<String>>> {
        let mut failures = Vec::new();
        loop {
            let Some((mut source, is_relay)) =
                host.update_state(|core| self.take_reachable_source(&mut core.node))
            else {
                if self.route.is_empty() {
                    failures.push("no other host can have an intact copy".to_owned());
                    return Ok(Err(failures));
                }
                sleep(PATH_POLL_INTERVAL).await;
                continue;
            };
            match source.download_into(host, entry).await? {
                DownloadOutcome::Complete { .. }
                    if entry.run_blocking(CacheEntry::verify_and_commit).await? =>
                {
                    return Ok(Ok(()));
                }
                DownloadOutcome::Complete { is_resumed: false } => {
                    failures.push(format!("the copy from {} is damaged", source.host));
                }
                DownloadOutcome::Missing if is_relay => {
                    self.relays.push((source, Instant::now() + RELAY_RETRY_INTERVAL))
                }
                DownloadOutcome::Missing => {
                    failures.push(format!("{} has no complete copy", source.host))
                }
                // After a resumed transfer, the damage may have been in the part that was here before.
                _ if is_relay => self.relays.push((source, Instant::now())),
                _ => self.route.push_back(source),
            }
        }
    }

    /// Removes and returns a reachable source, and whether it is a relay.
    fn take_reachable_source(&mut self, node: &mut Node) -> Option<(Source, bool)> {
        self.route
            .retain(|it| node.get_member(&it.host).is_some_and(|member| !member.is_revoked()));
        let on_route = self.route.iter().position(|source| source.is_reachable(node));
        let found =
            on_route.and_then(|index| Some((self.route.remove(index)?, false))).or_else(|| {
                let mut relays = self.relays.iter();
                let index = relays
                    .position(|(it, from)| *from <= Instant::now() && it.is_reachable(node))?;
                Some((self.relays.remove(index).0, true))
            });
        let state = if found.is_some() { State::Running } else { State::WaitingForHost };
        node.set_activity(self.credentials.id(), state);
        found
    }
}

/// Downloads `blob` as a relay. If its creator disconnects first, the creator repeats its request
/// on reconnecting.
pub(crate) async fn cache_relay_blob(host: Arc<Host>, blob: RelayBlob) {
    let (Some(entry), Some(policy)) = (get_relay_blob_entry(&host, &blob), host.get_policy())
    else {
        return;
    };
    let (creator, limit) = (
        blob.uploader.clone(),
        policy.get_current().compute_owner_limits(entry.owner.as_str()).total_files,
    );
    let fetch = async {
        let _guard = host.file_cache.lock_entry(&entry.directory).await;
        if !reserve_entry(&host, &entry, Some(limit)).await? {
            return Err(io::Error::other("it does not fit in its owner's `total_files`"));
        }
        let mut source = Source::new(creator.clone(), FetchTarget::RelayBlob(blob), None);
        while matches!(source.download_into(&host, &entry).await?, DownloadOutcome::Unreachable)
            && host.update_state(|core| source.is_reachable(&mut core.node))
        {}
        entry.run_blocking(|entry| entry.retain_partial_file(RELAY_BLOB_RETENTION)).await
    };
    if let Err(error) = fetch.await {
        tracing::warn!("can't cache a file from {creator} for offline hosts: {error}");
    }
}
