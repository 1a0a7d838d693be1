//! The resource usage of each agent and each owner on this host.
//!
//! Usage records outlive an agent's task, so an agent that leaves and returns resumes with the same
//! usage, and a child starts from a copy of its parent's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_protocol::AgentId;

use super::{Totals, lock};

/// The number of departed agents whose usage is retained. The earliest to leave are evicted first.
const MAX_DEPARTED_AGENTS: usize = 100_000;

/// A leaky bucket: an amount that drains at a constant rate. Times are in microseconds since the
/// Unix epoch.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Bucket {
    level: f64,
    at: i64,
}

impl Bucket {
    /// Adds `amount` to a bucket that holds `capacity` and drains in `period`. Returns the time
    /// until it no longer overflows.
    pub fn add(&mut self, amount: f64, capacity: f64, period: Duration, now: i64) -> Duration {
        let rate = capacity / period.as_secs_f64();
        *self = Self { level: self.get_level(capacity, period, now) + amount, at: now };
        if self.level <= capacity {
            return Duration::ZERO;
        }
        Duration::try_from_secs_f64((self.level - capacity) / rate).unwrap_or(Duration::MAX)
    }

    /// Returns the level at time `now`.
    pub fn get_level(&self, capacity: f64, period: Duration, now: i64) -> f64 {
        let rate = capacity / period.as_secs_f64();
        (self.level - rate * now.saturating_sub(self.at).max(0) as f64 / 1e6).max(0.0)
    }
}

/// One visitor's usage. It is stored with the agent's image, and never accepted from another host.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ResourceUsage {
    pub(super) cpu: Bucket,
    /// The effective arrival time: shifted forward by the time spent on other hosts.
    pub(super) since: i64,
    pub(super) left_at: Option<i64>,
    pub(super) output: u64,
    pub(super) disk: u64,
    /// What the time manager has granted, which holds where the policy gives less.
    pub(super) granted_cpu: Duration,
    pub(super) granted_wall: Duration,
    pub(super) granted_memory: u64,
}

pub(super) type Shared<T> = Arc<Mutex<T>>;

#[derive(Default)]
pub(crate) struct UsageTracker {
    /// The agents that have never left this, their home.
    pub(super) home_totals: Shared<Totals>,
    owners: Mutex<HashMap<String, Shared<Totals>>>,
    agents: Mutex<Agents>,
}

#[derive(Default)]
struct Agents {
    usage_records: HashMap<AgentId, Shared<ResourceUsage>>,
    opened_since_pruning: usize,
}

impl UsageTracker {
    pub(super) fn get_owner_totals(&self, name: &str) -> Shared<Totals> {
        lock(&self.owners).entry(name.to_owned()).or_default().clone()
    }

    /// Returns the usage record of an arriving agent, or of one that was loaded after a restart
    /// with `stored`.
    pub(super) fn open_usage(
        &self,
        id: &AgentId,
        parent: Option<&AgentId>,
        stored: Option<ResourceUsage>,
        now: i64,
    ) -> Shared<ResourceUsage> {
        let mut agents = lock(&self.agents);
        agents.prune_departed();
        let inherited = || Some(lock(agents.usage_records.get(parent?)?).clone());
        let first = stored
            .or_else(inherited)
            .unwrap_or(ResourceUsage { since: now, ..ResourceUsage::default() });
        let usage_records =
            agents.usage_records.entry(id.clone()).or_insert_with(|| Arc::new(first.into()));
        let mut usage = lock(usage_records);
        if let Some(left_at) = usage.left_at.take() {
            usage.since += now.saturating_sub(left_at).max(0);
        }
        usage_records.clone()
    }

    /// Returns the memory of agents at home, and that of each owner's visitors, in bytes.
    pub fn get_memory_by_owner(&self) -> (u64, Vec<(String, u64)>) {
        let to_entry =
            |(owner, totals): (&String, &Shared<Totals>)| (owner.clone(), lock(totals).memory);
        let home_totals = lock(&self.home_totals).memory;
        (home_totals, lock(&self.owners).iter().map(to_entry).collect())
    }

    /// Drops the usage record of agent `id`, which has ended.
    pub fn close_usage(&self, id: &AgentId) {
        lock(&self.agents).usage_records.remove(id);
    }
}

impl Agents {
    fn prune_departed(&mut self) {
        self.opened_since_pruning += 1;
        if self.opened_since_pruning < MAX_DEPARTED_AGENTS {
            return;
        }
        self.opened_since_pruning = 0;
        let mut departure_times: Vec<_> =
            self.usage_records.values().filter_map(|it| lock(it).left_at).collect();
        departure_times.sort_unstable();
        if let Some(&oldest_kept) = departure_times.iter().nth_back(MAX_DEPARTED_AGENTS) {
            self.usage_records.retain(|_, it| lock(it).left_at.is_none_or(|at| at >= oldest_kept));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: i64 = 1_000_000;

    #[test]
    fn a_bucket_drains_evenly_and_accumulates_no_credit() {
        let mut bucket = Bucket::default();
        let mut add = |amount, at| bucket.add(amount, 10.0, Duration::from_secs(10), at * SECOND);
        assert_eq!(add(10.0, 1000), Duration::ZERO);
        assert_eq!(add(3.0, 1003), Duration::ZERO);
        assert_eq!(add(2.0, 1003), Duration::from_secs(2));
        assert_eq!(add(11.0, 9000), Duration::from_secs(1));
    }

    #[test]
    fn time_away_does_not_count_and_resets_nothing() {
        let (tracker, id) = (UsageTracker::default(), "alpha/1".parse().unwrap());
        lock(&tracker.open_usage(&id, None, None, 100)).left_at = Some(130);
        assert_eq!(lock(&tracker.open_usage(&id, None, None, 1000)).since, 970);
    }
}
