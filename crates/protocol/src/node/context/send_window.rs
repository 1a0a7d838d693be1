//! Flow control for stored payloads.
//!
//! A host that comes back may be owed gigabytes. Reading them all at once would only move them
//! from the disk to a link's queue, so each destination has a window of unacknowledged bytes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::Context;
use super::payloads::PayloadEntry;
use crate::Name;
use crate::node::network::path::NetworkPath;
use crate::node::scheduler::{SLOW_LINK_BYTES_PER_SECOND, SendDecision, TaskKey, Uptime};
use crate::store::PayloadKey;

/// A window that holds less than this takes one more payload of any size.
const WINDOW_BYTES: usize = 8 << 20;
/// How long a payload stays in the window without an acknowledgement, plus its transmission time.
const ACK_TIMEOUT: Duration = Duration::from_secs(10);
/// The rate, in bytes a second, at which relays are given payloads. They acknowledge none.
const RELAY_BYTES_PER_SECOND: f64 = 8e6;
/// How often a blocked task checks whether transfers have timed out.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(in crate::node) struct SendWindows {
    by_host: BTreeMap<Name, Window>,
    transfers: BTreeMap<PayloadKey, Transfer>,
}

#[derive(Default)]
struct Window {
    /// `None` for delivery on this host. Transfers on an earlier path no longer count.
    path: Option<NetworkPath>,
    bytes: usize,
    deadlines: BTreeSet<(Uptime, PayloadKey)>,
    /// The tasks that wait for space, in order of arrival and as a set.
    queue: VecDeque<TaskKey>,
    queued: BTreeSet<TaskKey>,
}

struct Transfer {
    host: Name,
    size: usize,
    deadline: Uptime,
}

impl Window {
    fn pop_blocked_task(&mut self) -> Option<TaskKey> {
        let task = self.queue.pop_front_if(|_| self.bytes < WINDOW_BYTES)?;
        self.queued.remove(&task);
        Some(task)
    }
}

impl Context {
    /// Loads a payload for `host`, if a transmission of `sequence_number` is due and fits the
    /// window.
    pub fn request_transfer(
        &mut self,
        key: &PayloadKey,
        host: &Name,
        path: &NetworkPath,
        sequence_number: u64,
    ) {
        let Some((task, entry)) = key.to_task_key().zip(self.get_payload(key)) else { return };
        if !matches!(
            self.scheduler.decide_transmission(&task, path, sequence_number),
            SendDecision::Nothing
        ) && self.reserve_window(key, entry, host, Some(path))
        {
            self.scheduler.record_transmission(&task, path, sequence_number, entry.size);
            self.load_payload(key, entry);
        }
    }

    /// Loads a payload whose recipient is on this host, unless it is being loaded already.
    pub fn request_local_transfer(&mut self, key: &PayloadKey) {
        let Some((task, entry)) = key.to_task_key().zip(self.get_payload(key)) else { return };
        let (host, now) = (self.name.clone(), self.scheduler.now());
        let transfer = self.send_windows.transfers.get(key);
        let is_loading = transfer.is_some_and(|it| it.host == host && it.deadline > now);
        // This retries a failed read.
        self.scheduler.schedule_after(ACK_TIMEOUT, task);
        if !is_loading && self.reserve_window(key, entry, &host, None) {
            self.load_payload(key, entry);
        }
    }

    /// Adds a payload to the window of `host`, or queues its task and returns false.
    fn reserve_window(
        &mut self,
        key: &PayloadKey,
        PayloadEntry { size, .. }: PayloadEntry,
        host: &Name,
        path: Option<&NetworkPath>,
    ) -> bool {
        self.finish_transfer(key);
        let now = self.scheduler.now();
        let SendWindows { by_host, transfers } = &mut self.send_windows;
        let window = by_host.entry(host.clone()).or_default();
        let has_new_path = window.path.as_ref() != path;
        window.path = path.cloned();
        while window.deadlines.first().is_some_and(|(deadline, _)| has_new_path || *deadline <= now)
        {
            let expired = window.deadlines.pop_first().and_then(|(_, key)| transfers.remove(&key));
            window.bytes -= expired.map_or(0, |transfer| transfer.size);
        }
        if window.bytes >= WINDOW_BYTES {
            if let Some(task) = key.to_task_key() {
                if window.queued.insert(task.clone()) {
                    window.queue.push_back(task.clone());
                }
                self.scheduler.schedule_after(POLL_INTERVAL, task);
            }
            return false;
        }
        let timeout = match path {
            Some(path) if path.is_slow() => {
                Duration::from_secs_f64(size as f64 / RELAY_BYTES_PER_SECOND)
            }
            Some(_) => ACK_TIMEOUT + Duration::from_secs(size as u64 / SLOW_LINK_BYTES_PER_SECOND),
            None => ACK_TIMEOUT,
        };
        let deadline = now + timeout;
        window.bytes += size;
        window.deadlines.insert((deadline, key.clone()));
        transfers.insert(key.clone(), Transfer { host: host.clone(), size, deadline });
        if let Some(task) = window.pop_blocked_task() {
            self.scheduler.schedule_now(task);
        }
        true
    }

    /// Removes a payload from its window, and schedules the next task that waits for the space.
    pub fn finish_transfer(&mut self, key: &PayloadKey) {
        let SendWindows { by_host, transfers } = &mut self.send_windows;
        if let Some(Transfer { host, size, deadline }) = transfers.remove(key)
            && let Some(window) = by_host.get_mut(&host)
        {
            window.bytes -= size;
            window.deadlines.remove(&(deadline, key.clone()));
            if let Some(task) = window.pop_blocked_task() {
                self.scheduler.schedule_now(task);
            }
        }
    }
}
