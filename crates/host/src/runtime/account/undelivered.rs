//! Undelivered results, output and mail, counted against `total_disk` and `total_memory`.

use wayfare_engine::meter::Stop;
use wayfare_protocol::UndeliveredBytes;

use super::{Account, DAY, Totals, UsageTracker, format_size, lock, now_micros};

/// This much of an owner's undelivered data is not counted, so that what is merely in transit
/// never passes a small limit.
const EXEMPT_BYTES: u64 = 256 << 10;
/// The largest message, print or result that counts as short.
pub(crate) const SHORT_ITEM_BYTES: u64 = 1024;
/// How far short items may exceed a limit, so that a parent can still report its children's errors.
const SHORT_ITEM_MARGIN: u64 = 1 << 20;

impl Totals {
    pub(super) fn get_undelivered_disk(&self) -> u64 {
        self.undelivered.disk.saturating_sub(EXEMPT_BYTES)
    }

    pub(super) fn get_undelivered_memory(&self) -> u64 {
        self.undelivered.memory.saturating_sub(EXEMPT_BYTES)
    }
}

impl UsageTracker {
    pub fn set_undelivered(&self, owner: &str, bytes: UndeliveredBytes) {
        lock(&self.get_owner_totals(owner)).undelivered = bytes;
    }

    /// Returns whether any undelivered data of `owner` counts against that owner's limits.
    pub fn has_undelivered(&self, owner: &str) -> bool {
        lock(&self.get_owner_totals(owner)).get_undelivered_disk() > 0
    }
}

impl Account {
    pub fn get_undelivered_bytes(&self) -> u64 {
        lock(&self.totals).undelivered.disk
    }

    /// Fails if the owner's undelivered data plus `new_bytes` exceeds one of the owner's total
    /// limits.
    pub fn check_undelivered(&self, new_bytes: u64) -> Result<(), Stop> {
        if !self.is_visitor_account() || self.get_undelivered_bytes() + new_bytes <= EXEMPT_BYTES {
            return Ok(());
        }
        let is_short = (1..=SHORT_ITEM_BYTES).contains(&new_bytes);
        let margin = if is_short { SHORT_ITEM_MARGIN } else { 0 };
        self.check_limits(|limits, _| {
            let totals = lock(&self.totals);
            let written = totals.disk.get_level(limits.total_disk as f64, DAY, now_micros()) as u64;
            let disk = (totals.undelivered.disk + new_bytes).saturating_sub(EXEMPT_BYTES);
            let memory = totals.get_undelivered_memory();
            let exceeds = |undelivered: u64, other: u64, limit: u64| {
                undelivered > margin && (undelivered - margin).saturating_add(other) > limit
            };
            let (key, limit, needed) = if exceeds(disk, written, limits.total_disk) {
                ("total_disk", limits.total_disk, totals.undelivered.disk + new_bytes)
            } else if exceeds(memory, totals.memory, limits.total_memory) {
                ("total_memory", limits.total_memory, totals.undelivered.memory)
            } else {
                return None;
            };
            let (limit, needed) = (format_size(limit), format_size(needed));
            let cause = "results, output and mail count against it until they are delivered";
            Some((key, format!("{limit}, and {needed} of {cause}")))
        })
    }
}
