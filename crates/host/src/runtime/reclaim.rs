//! When the commit thread erases deleted data and returns its space.
//!
//! That takes a checkpoint and its syncs, so it is debounced: many commits share one.

use std::time::{Duration, Instant};

use crate::store::ReclaimStatus;

/// It runs this long after the last commit that deleted something,
const DEBOUNCE_DELAY: Duration = Duration::from_millis(500);
/// and on a busy host at most this long after the first.
const MAX_DELAY: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_secs(2);
/// How often expired backups and quarantined states are deleted.
const EXPIRY_INTERVAL: Duration = Duration::from_hours(1);

pub(super) struct ReclaimSchedule {
    /// When the next step is due, and the latest time to which a deletion may postpone it.
    pending: Option<(Instant, Instant)>,
    next_expiry: Instant,
}

impl ReclaimSchedule {
    /// The first step follows the start, which may itself have deleted data.
    pub fn new() -> Self {
        let mut schedule = Self { pending: None, next_expiry: Instant::now() + EXPIRY_INTERVAL };
        schedule.record_deletion();
        schedule
    }

    pub fn record_deletion(&mut self) {
        let now = Instant::now();
        let deadline = self.pending.map_or(now + MAX_DELAY, |(_, deadline)| deadline);
        self.pending = Some((deadline.min(now + DEBOUNCE_DELAY), deadline));
    }

    pub fn record_status(&mut self, status: ReclaimStatus) {
        let due = match status {
            ReclaimStatus::Complete => None,
            ReclaimStatus::Partial => Some(Instant::now()),
            ReclaimStatus::Blocked => Some(Instant::now() + RETRY_DELAY),
        };
        self.pending = due.map(|due| (due, due));
    }

    pub fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    /// Returns the time until the next step is due, which is zero if it is overdue.
    pub fn get_timeout(&self) -> Duration {
        let due = self.pending.map_or(self.next_expiry, |(due, _)| due);
        due.saturating_duration_since(Instant::now())
    }

    /// Returns true once in each [`EXPIRY_INTERVAL`].
    pub fn take_expiry(&mut self) -> bool {
        let is_due = self.next_expiry <= Instant::now();
        if is_due {
            self.next_expiry = Instant::now() + EXPIRY_INTERVAL;
        }
        is_due
    }
}
