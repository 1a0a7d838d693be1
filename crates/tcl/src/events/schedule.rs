//! Timers and idle scripts.
//!
//! A timer must stay valid on another host and after a restart, which leaves only the wall clock.
//! But that can be set back. So timers use the agent's time, in microseconds: the wall-clock time
//! plus an offset that keeps it from decreasing, or from standing still during a wait.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_engine::meter;
use wayfare_engine::os::OsRequest;

use crate::exception::Result;
use crate::interp::limit::enforce_time_limit;
use crate::io::Callback;
use crate::io::replay::{ReplayContext, reply};

/// A host restart repeats the current wait, so this bounds how much a restart can delay a timer.
const MAX_WAIT: Duration = Duration::from_secs(60);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Schedule {
    /// Keyed by id, which increases in order of creation.
    entries: BTreeMap<u64, Entry>,
    /// The time and id of each timer.
    timers: BTreeSet<(i64, u64)>,
    idle: BTreeSet<u64>,
    next_id: u64,
    /// The highest known value of the agent's time.
    latest: i64,
    /// The offset of the agent's time from the wall clock.
    lead: i64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub callback: Callback,
    /// The due time, or `None` for an idle script.
    pub due: Option<i64>,
}

impl Schedule {
    pub fn next_id(&self) -> u64 {
        self.next_id
    }

    pub fn add(&mut self, entry: Entry) -> u64 {
        let id = self.next_id;
        self.next_id = id.wrapping_add(1);
        match entry.due {
            Some(due) => self.timers.insert((due, id)),
            None => self.idle.insert(id),
        };
        self.entries.insert(id, entry);
        id
    }

    pub fn get(&self, id: u64) -> Option<&Entry> {
        self.entries.get(&id)
    }

    pub fn iter_newest_first(&self) -> impl Iterator<Item = (u64, &Entry)> {
        self.entries.iter().rev().map(|(&id, entry)| (id, entry)).inspect(|_| meter::work(1))
    }

    pub fn cancel(&mut self, id: u64) -> Option<Callback> {
        let entry = self.entries.remove(&id)?;
        match entry.due {
            Some(due) => self.timers.remove(&(due, id)),
            None => self.idle.remove(&id),
        };
        Some(entry.callback)
    }

    pub fn cancel_where(&mut self, should_cancel: impl Fn(&Callback) -> bool) {
        let matching = self.iter_newest_first().filter(|(_, entry)| should_cancel(&entry.callback));
        for id in matching.map(|(id, _)| id).collect::<Vec<_>>() {
            self.cancel(id);
        }
    }

    pub fn get_next_due_time(&self) -> Option<i64> {
        self.timers.first().map(|&(due, _)| due)
    }

    pub fn has_idle(&self) -> bool {
        !self.idle.is_empty()
    }

    pub fn take_timer(&mut self, deadline: i64, older_than: u64) -> Option<Callback> {
        self.timers.first().filter(|&&(due, id)| due <= deadline && id < older_than)?;
        let (_, id) = self.timers.pop_first()?;
        self.cancel(id)
    }

    pub fn take_idle(&mut self, older_than: u64) -> Option<Callback> {
        self.idle.first().filter(|&&id| id < older_than)?;
        let id = self.idle.pop_first()?;
        self.cancel(id)
    }

    /// Records a wall-clock reading and returns the agent's time.
    fn record_wall_time(&mut self, time_of_day: i64) -> i64 {
        self.latest = self.latest.max(time_of_day.saturating_add(self.lead));
        self.lead = self.latest.saturating_sub(time_of_day);
        self.latest
    }

    /// Records a completed wait of `timeout` from `start`, and returns the agent's time.
    pub fn record_wait(&mut self, start: i64, timeout: Duration) -> i64 {
        self.latest = self.latest.max(start.saturating_add(timeout.as_micros() as i64));
        self.latest
    }
}

pub(crate) fn read_agent_time(context: &mut ReplayContext) -> Result<i64> {
    context.run_once(|context| {
        let time_of_day =
            reply!(Time, context.require_os(OsRequest::Now, "couldn't read the clock")?);
        Ok(context.interp.get_events().schedule.record_wall_time(time_of_day))
    })
}

/// Returns how long to wait for `due` before reading the clock again.
pub(super) fn compute_timeout(now: i64, due: i64) -> Duration {
    Duration::from_micros(due.saturating_sub(now).max(0).unsigned_abs()).min(MAX_WAIT)
}

/// Waits until the agent's time reaches `due`, without dispatching events.
pub(crate) fn sleep_until(context: &mut ReplayContext, due: i64) -> Result<()> {
    context.run_loop(|context| {
        enforce_time_limit(context)?;
        let start = read_agent_time(context)?;
        let timeout = compute_timeout(
            start,
            context.interp.get_time_limit_deadline().map_or(due, |deadline| deadline.min(due)),
        );
        context.require_os(
            OsRequest::Poll { watches: Vec::new(), timeout: Some(timeout) },
            "couldn't sleep",
        )?;
        let end = context.interp.get_events().schedule.record_wait(start, timeout);
        Ok(if end >= due { Break(()) } else { Continue(()) })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setting_the_clock_back_neither_stops_nor_reverses_time() {
        let mut schedule = Schedule::default();
        assert_eq!(schedule.record_wall_time(1_000_000), 1_000_000);
        assert_eq!(schedule.record_wait(1_000_000, Duration::from_micros(50)), 1_000_050);
        assert_eq!(schedule.record_wall_time(200), 1_000_050);
        assert_eq!(schedule.record_wall_time(230), 1_000_080);
    }
}
