//! The commit thread, and the ways to wait for it.
//!
//! While one batch is being synced the next accumulates, so a busier host shares each sync among
//! more agents. Changes that nothing waits for are delayed briefly to share the next sync.
//!
//! A failed batch is retried until it succeeds. Meanwhile nothing that depends on it is
//! acknowledged, sent or run. Writes are checked against the free space before they are accepted,
//! so a failure requires a faulty disk, or a program that fills it after the check.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wayfare_protocol::{MAX_SMALL_WRITE, Write};

use super::reclaim::ReclaimSchedule;
use super::{Host, HostState};
use crate::store::{Changes, ReclaimStatus, StoreError};
use crate::util::{abort_if_poisoned, lock};

/// How long changes that nothing waits for stay uncommitted.
const GROUP_COMMIT_DELAY: Duration = Duration::from_millis(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// How long a large batch may fail for lack of space before the host restarts without it.
const DISK_FULL_TIMEOUT: Duration = Duration::from_secs(3);
/// Agents and links block while more than this many bytes are uncommitted.
const MAX_BACKLOG_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct CommitProgress {
    committed: u64,
    /// Why the last attempt to commit failed.
    last_error: Option<Arc<StoreError>>,
}

/// How soon the next batch must be committed.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum CommitUrgency {
    None,
    Soon,
    Now,
}

/// Delays a requested commit so that it includes the holder's next changes. All delays end when one
/// guard is dropped, or after [`GROUP_COMMIT_DELAY`].
pub(crate) struct CommitDelayGuard(Arc<Host>);

impl Drop for CommitDelayGuard {
    fn drop(&mut self) {
        let mut core = lock(&self.0.core);
        core.commit_delay_ends = None;
        let is_escalated = core.node.is_awaiting_batch() && core.request_commit(true);
        drop(core);
        if is_escalated {
            self.0.has_changes.notify_one();
        }
    }
}

impl HostState {
    /// Starts a commit delay. The guard must not be dropped under the host's lock.
    pub fn delay_commit(&mut self, host: &Arc<Host>) -> CommitDelayGuard {
        self.commit_delay_ends = Some(Instant::now() + GROUP_COMMIT_DELAY);
        CommitDelayGuard(host.clone())
    }

    /// Requests a commit if there are changes. Returns whether that raised the urgency.
    pub(super) fn request_commit(&mut self, is_awaited: bool) -> bool {
        let urgency = if is_awaited { CommitUrgency::Now } else { CommitUrgency::Soon };
        let is_escalated = urgency > self.urgency && self.has_changes();
        if is_escalated {
            self.urgency = urgency;
        }
        is_escalated
    }

    fn has_changes(&mut self) -> bool {
        !self.changes.is_empty() || self.node.has_batch()
    }
}

impl Host {
    /// Commits batches until [`Host::close`].
    pub fn run_commit_loop(self: &Arc<Self>) {
        let files = lock(&self.store).get_files();
        let measure = || files.as_ref().map_or(Ok(u64::MAX), |it| it.measure_available_bytes());
        let mut schedule = ReclaimSchedule::new();
        loop {
            if schedule.get_timeout().is_zero() {
                lock(&self.core).begin_write(0);
                if schedule.take_expiry() {
                    lock(&self.store).delete_expired_copies();
                }
                schedule.record_status(lock(&self.store).reclaim_step());
                let measurement = measure();
                self.update_state(|core| core.end_write(measurement));
            }
            let has_urgency =
                |urgency| move |core: &mut HostState| core.urgency == urgency && !core.is_closed;
            let (core, timeout) = (lock(&self.core), schedule.get_timeout());
            let (core, wait) = abort_if_poisoned(self.has_changes.wait_timeout_while(
                core,
                timeout,
                has_urgency(CommitUrgency::None),
            ));
            if wait.timed_out() {
                continue;
            }
            let (mut core, _) = abort_if_poisoned(self.has_changes.wait_timeout_while(
                core,
                GROUP_COMMIT_DELAY,
                has_urgency(CommitUrgency::Soon),
            ));
            if !core.has_changes() && core.is_closed {
                drop(core);
                if schedule.is_pending() {
                    self.reclaim_all();
                }
                return;
            }
            core.batch_count += 1;
            core.urgency = CommitUrgency::None;
            let (batch, changes) = (core.node.take_batch(), std::mem::take(&mut core.changes));
            let records = batch.as_ref().map_or(&[][..], |batch| &batch.writes);
            let number = core.batch_count;
            core.begin_write(changes.get_batch_size(records));
            drop(core);

            if !self.commit_with_retry(records, &changes) {
                return;
            }
            if changes.may_delete_data(records) {
                schedule.record_deletion();
            }
            drop(changes);
            let mut measurement = measure();
            // Tasks that wait for this batch must not be refused space that the WAL uses only
            // temporarily.
            if lock(&self.store).is_reclaim_urgent() {
                schedule.record_status(self.reclaim_all());
                measurement = measure();
            }
            self.update_state(|core| {
                core.end_write(measurement);
                if let Some(batch) = batch {
                    core.node.handle_persisted(batch.into_persisted());
                }
            });
            self.progress.send_replace(CommitProgress { committed: number, last_error: None });
        }
    }

    fn reclaim_all(&self) -> ReclaimStatus {
        let store = lock(&self.store);
        loop {
            match store.reclaim_step() {
                ReclaimStatus::Partial => {}
                status => return status,
            }
        }
    }

    /// Retries until the batch is committed. Returns `false` if the host closes first.
    fn commit_with_retry(&self, records: &[Write], changes: &Changes) -> bool {
        let mut first_failure = None;
        let mut may_restart = self.get_policy().is_some();
        loop {
            let committed = lock(&self.store).commit(records, changes);
            let was_failing = self.get_commit_error().is_some();
            let Err(error) = committed else {
                if was_failing {
                    tracing::info!("the store can be written again");
                }
                return true;
            };
            if !was_failing {
                tracing::error!("can't write to the store, so all work waits: {error}");
            }
            let error = Arc::new(error);
            self.progress.send_modify(|progress| progress.last_error = Some(error.clone()));
            // Nothing in the batch was acknowledged. After a restart its writes are checked again.
            if may_restart
                && error.is_disk_full()
                && changes.get_batch_size(records) > MAX_SMALL_WRITE
                && first_failure.get_or_insert_with(Instant::now).elapsed() > DISK_FULL_TIMEOUT
            {
                tracing::error!("the disk filled up during a commit: restarting from the last one");
                may_restart = false;
                self.restart.notify_one();
            }
            if lock(&self.core).is_closed {
                return false;
            }
            std::thread::sleep(RETRY_INTERVAL);
        }
    }

    /// Makes [`Host::run_commit_loop`] return once it has committed the pending changes.
    pub fn close(&self) {
        lock(&self.core).is_closed = true;
        self.has_changes.notify_one();
    }

    /// Returns the error of the last commit attempt, if it failed.
    pub fn get_commit_error(&self) -> Option<Arc<StoreError>> {
        self.progress.borrow().last_error.clone()
    }

    /// Waits until every change made so far is durable, however long that takes.
    pub async fn wait_until_durable(&self) {
        let batch = self.request_immediate_commit();
        self.progress.subscribe().wait_for(|progress| progress.committed >= batch).await.ok();
    }

    /// Like [`Host::wait_until_durable`], but returns the error if a commit fails.
    pub async fn wait_until_durable_or_error(&self) -> Result<(), Arc<StoreError>> {
        let batch = self.request_immediate_commit();
        let mut progress = self.progress.subscribe();
        let settled =
            progress.wait_for(|now| now.committed >= batch || now.last_error.is_some()).await;
        settled.ok().and_then(|progress| progress.last_error.clone()).map_or(Ok(()), Err)
    }

    /// Applies backpressure to a producer that is faster than the disk.
    pub async fn wait_for_commit_capacity(&self) {
        if lock(&self.core).changes.bytes() > MAX_BACKLOG_BYTES || self.get_commit_error().is_some()
        {
            self.wait_until_durable().await;
        }
    }

    /// Requests an immediate commit of the current batch, and returns its number.
    fn request_immediate_commit(&self) -> u64 {
        let mut core = lock(&self.core);
        if core.request_commit(true) {
            self.has_changes.notify_one();
        }
        core.batch_count + u64::from(core.has_changes())
    }
}
