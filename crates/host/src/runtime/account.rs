//! An agent's resource usage on this host, checked against its own limits and its owner's.
//!
//! A visitor's limits come from the policy. An agent that has never left home has its user's
//! rights, so its only limit is the one that protects the host: a share of the machine's memory.

mod budgets;
mod machine;
mod undelivered;
mod usage_tracker;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use humantime::format_duration;
use wayfare_engine::meter::Stop;
use wayfare_policy::{Amount, CpuBudget, Limits, LivePolicy, Visitor};
use wayfare_protocol::{Credentials, MailLimit, UndeliveredBytes};

pub(crate) use undelivered::SHORT_ITEM_BYTES;
pub(crate) use usage_tracker::{ResourceUsage, UsageTracker};

use self::usage_tracker::{Bucket, Shared};
use super::Host;

/// An agent that holds no more than this is never ended for its owner's total.
const SMALL_AGENT_BYTES: u64 = 256 << 10;
/// When an owner's CPU budget is exhausted, an agent that has computed this long without waiting is
/// ended. The owner's other agents are only throttled.
const MAX_BUSY_TIME: Duration = Duration::from_millis(100);
/// The period of `total_output` and `total_disk`.
const DAY: Duration = Duration::from_hours(24);
/// How long limits are used before the policy is read again. It always is before an agent is ended.
const LIMITS_MAX_AGE: Duration = Duration::from_secs(1);

/// What all of one owner's agents use.
#[derive(Default)]
struct Totals {
    agents: u64,
    memory: u64,
    cpu: Bucket,
    output: Bucket,
    disk: Bucket,
    undelivered: UndeliveredBytes,
}

pub(crate) struct Account {
    totals: Shared<Totals>,
    visitor_account: Option<Box<VisitorAccount>>,
    memory_usage: Mutex<MemoryUsage>,
}

#[derive(Default)]
struct MemoryUsage {
    memory: u64,
    /// The memory limit shared by all agents that have never left home.
    pool_limit: u64,
}

struct VisitorAccount {
    policy: LivePolicy,
    visitor: Visitor,
    usage: Shared<ResourceUsage>,
    limit_state: Mutex<LimitState>,
}

struct LimitState {
    limits: Limits,
    read_at: Instant,
    /// Processor time since the agent last waited.
    busy_time: Duration,
    /// The time until the owner has CPU budget again.
    throttle_delay: Duration,
}

/// An exceeded limit: its key in the policy, and its value.
type ExceededLimit = (&'static str, String);

impl Account {
    /// For an agent that has never left home.
    pub fn for_home_agent(host: &Host) -> Arc<Self> {
        lock(&host.usage_tracker.home_totals).agents += 1;
        let memory_usage =
            MemoryUsage { memory: 0, pool_limit: machine::get_available_memory() / 2 }.into();
        Arc::new(Self {
            totals: host.usage_tracker.home_totals.clone(),
            visitor_account: None,
            memory_usage,
        })
    }

    /// Opens the account of any agent. `stored` is the usage that was loaded after a restart.
    pub fn open(
        host: &Host,
        credentials: &Credentials,
        visitor: Visitor,
        stored: Option<ResourceUsage>,
    ) -> Arc<Self> {
        // An agent that never expires, such as a repository, is not a visitor on any of its owner's
        // hosts.
        let is_permanent =
            credentials.expires().is_none() && visitor.route.iter().all(|hop| hop.belongs_to_owner);
        let is_visitor = credentials.has_left_home() && !is_permanent;
        let Some(policy) = host.get_policy().filter(|_| is_visitor).cloned() else {
            return Self::for_home_agent(host);
        };
        let totals = host.usage_tracker.get_owner_totals(&visitor.owner);
        lock(&totals).agents += 1;
        let usage = host.usage_tracker.open_usage(
            credentials.id(),
            credentials.parent(),
            stored,
            now_micros(),
        );
        let limit_state = Mutex::new(LimitState {
            limits: policy.get_current().compute_visitor_limits(&visitor),
            read_at: Instant::now(),
            busy_time: Duration::ZERO,
            throttle_delay: Duration::ZERO,
        });
        let visitor_account =
            Some(Box::new(VisitorAccount { policy, visitor, usage, limit_state }));
        Arc::new(Self { totals, visitor_account, memory_usage: Mutex::default() })
    }

    /// Fails if the owner has too many agents here, counting this one.
    pub fn check_agent_count(&self) -> Result<(), Stop> {
        let count = lock(&self.totals).agents;
        self.check_limits(|limits, _| {
            (count > limits.agents).then(|| ("agents", limits.agents.to_string()))
        })
    }

    /// Lifts one of this agent's limits to at least `amount`.
    pub fn raise_limit(&self, amount: Amount) {
        let Some(visitor_account) = &self.visitor_account else { return };
        let mut usage = lock(&visitor_account.usage);
        match amount {
            Amount::Cpu(time) => usage.granted_cpu = usage.granted_cpu.max(time),
            Amount::Wall(time) => usage.granted_wall = usage.granted_wall.max(time),
            Amount::Memory(bytes) => usage.granted_memory = usage.granted_memory.max(bytes),
        }
    }

    /// Counts the `wall` limit from now, for a copy that has spent its time here in a queue.
    pub fn reset_wall_time(&self) {
        if let Some(visitor_account) = &self.visitor_account {
            lock(&visitor_account.usage).since = now_micros();
        }
    }

    /// Returns a visitor's usage, for storing.
    pub fn snapshot_usage(&self) -> Option<ResourceUsage> {
        self.visitor_account.as_ref().map(|visitor_account| lock(&visitor_account.usage).clone())
    }

    pub fn is_visitor_account(&self) -> bool {
        self.visitor_account.is_some()
    }

    pub fn get_memory(&self) -> u64 {
        lock(&self.memory_usage).memory
    }

    /// Adds `growth` to the agent's memory, unless that exceeds a limit. The usage is divided by
    /// `headroom_factor` for the check, for work such as restoring that needs temporary memory.
    pub fn charge_memory(&self, growth: isize, headroom_factor: u64) -> Result<(), Stop> {
        let mut memory_usage = lock(&self.memory_usage);
        let memory = memory_usage.memory.saturating_add_signed(growth as i64);
        let counted = memory / headroom_factor;
        let total = |totals: &Totals| {
            (totals.memory - memory_usage.memory + totals.get_undelivered_memory())
                .saturating_add(counted)
        };
        let exceeds_total =
            |limit| growth > 0 && counted > SMALL_AGENT_BYTES && total(&lock(&self.totals)) > limit;
        if self.visitor_account.is_none() && exceeds_total(memory_usage.pool_limit) {
            return Err(Stop::Limit(format!(
                "the agents launched here may hold {} of memory between them, which is half of \
                 what the host has. To raise it, give the host more memory",
                format_size(memory_usage.pool_limit)
            )));
        }
        self.check_limits(|limits, _| match counted > limits.memory {
            true => Some(("memory", format_size(limits.memory))),
            false => exceeds_total(limits.total_memory)
                .then(|| ("total_memory", format_size(limits.total_memory))),
        })?;
        let mut totals = lock(&self.totals);
        totals.memory = (totals.memory - memory_usage.memory).saturating_add(memory);
        memory_usage.memory = memory;
        Ok(())
    }

    /// Charges `time` of CPU, and fails if the CPU or wall-time limit is exceeded.
    pub fn charge_cpu(&self, time: Duration) -> Result<(), Stop> {
        let Some(visitor_account) = &self.visitor_account else { return Ok(()) };
        let (now, mut uncharged) = (now_micros(), time);
        self.check_limits(|limits, usage| {
            let time = std::mem::take(&mut uncharged);
            let add = |bucket: &mut Bucket, budget: CpuBudget| {
                bucket.add(time.as_secs_f64(), budget.amount.as_secs_f64(), budget.per, now)
            };
            let throttle_delay = add(&mut lock(&self.totals).cpu, limits.total_cpu);
            let mut limit_state = lock(&visitor_account.limit_state);
            (limit_state.busy_time, limit_state.throttle_delay) =
                (limit_state.busy_time + time, throttle_delay);
            if !add(&mut usage.cpu, limits.cpu).is_zero() {
                Some(("cpu", format_cpu_budget(limits.cpu)))
            } else if !throttle_delay.is_zero() && limit_state.busy_time > MAX_BUSY_TIME {
                Some(("total_cpu", format_cpu_budget(limits.total_cpu)))
            } else {
                check_wall_limit(limits, usage, now)
            }
        })
    }

    /// Notes that the agent has waited for something.
    pub fn reset_busy_time(&self) {
        if let Some(visitor_account) = &self.visitor_account {
            lock(&visitor_account.limit_state).busy_time = Duration::ZERO;
        }
    }

    /// Returns how long the agent must pause because its owner's CPU budget is exhausted.
    pub fn get_throttle_delay(&self) -> Duration {
        self.visitor_account.as_ref().map_or(Duration::ZERO, |visitor_account| {
            lock(&visitor_account.limit_state).throttle_delay
        })
    }

    /// Returns the agent's remaining wall time on this host, if that is limited.
    pub fn get_remaining_wall_time(&self) -> Result<Option<Duration>, Stop> {
        let (now, mut remaining) = (now_micros(), None);
        self.check_limits(|limits, usage| {
            remaining = Some(limits.wall.saturating_sub(get_wall_time(usage, now)));
            check_wall_limit(limits, usage, now)
        })?;
        Ok(remaining)
    }

    /// Charges for bytes that are about to be printed, and written to files.
    pub fn charge_writes(&self, output: u64, disk: u64) -> Result<(), Stop> {
        let now = now_micros();
        self.check_limits(|limits, usage| {
            let mut totals = lock(&self.totals);
            let (mut all_output, mut all_disk) = (totals.output, totals.disk);
            let overflows = |bucket: &mut Bucket, bytes: u64, limit: u64| {
                bytes > 0 && !bucket.add(bytes as f64, limit as f64, DAY, now).is_zero()
            };
            let (printed, written) = (usage.output + output, usage.disk.saturating_add(disk));
            if output > 0 && printed > limits.output {
                return Some(("output", format_size(limits.output)));
            } else if disk > 0 && written > limits.disk {
                return Some(("disk", format_size(limits.disk)));
            } else if overflows(&mut all_output, output, limits.total_output) {
                return Some(("total_output", format_size(limits.total_output) + " a day"));
            } else if overflows(&mut all_disk, disk, limits.total_disk) {
                return Some(("total_disk", format_size(limits.total_disk) + " a day"));
            }
            let undelivered = totals.get_undelivered_disk();
            let written_today = all_disk.get_level(limits.total_disk as f64, DAY, now) as u64;
            if disk > 0 && undelivered > 0 && written_today + undelivered > limits.total_disk {
                let (limit, undelivered) =
                    (format_size(limits.total_disk), format_size(totals.undelivered.disk));
                let cause = "is taken by undelivered results, output and mail";
                return Some(("total_disk", format!("{limit}, of which {undelivered} {cause}")));
            }
            (totals.output, totals.disk) = (all_output, all_disk);
            (usage.output, usage.disk) = (printed, written);
            None
        })
    }

    pub fn get_mail_limit(&self) -> Option<MailLimit> {
        let limits = lock(&self.visitor_account.as_ref()?.limit_state).limits;
        let bytes = |limit: u64| usize::try_from(limit).unwrap_or(usize::MAX);
        Some(MailLimit { bytes: bytes(limits.mail), owners_bytes: bytes(limits.total_mail) })
    }

    pub fn get_memory_limit(&self) -> Option<u64> {
        Some(lock(&self.visitor_account.as_ref()?.limit_state).limits.memory)
    }

    /// Checks a visitor's limits with `exceeded`, and on a failure checks again under the latest
    /// policy.
    fn check_limits(
        &self,
        mut exceeded: impl FnMut(&Limits, &mut ResourceUsage) -> Option<ExceededLimit>,
    ) -> Result<(), Stop> {
        let Some(visitor_account) = &self.visitor_account else { return Ok(()) };
        let mut usage = lock(&visitor_account.usage);
        let mut check_with_max_age =
            |age| exceeded(&visitor_account.get_limits(age, &usage), &mut usage);
        match check_with_max_age(LIMITS_MAX_AGE).and_then(|_| check_with_max_age(Duration::ZERO)) {
            Some(exceeded) => Err(visitor_account.build_limit_error(exceeded)),
            None => Ok(()),
        }
    }
}

impl VisitorAccount {
    /// Returns the agent's limits, under a policy that was read at most `age` ago.
    fn get_limits(&self, age: Duration, usage: &ResourceUsage) -> Limits {
        let mut limit_state = lock(&self.limit_state);
        if limit_state.read_at.elapsed() >= age {
            limit_state.limits = self.policy.get_current().compute_visitor_limits(&self.visitor);
            limit_state.read_at = Instant::now();
        }
        let mut limits = limit_state.limits;
        limits.cpu.amount = limits.cpu.amount.max(usage.granted_cpu);
        limits.wall = limits.wall.max(usage.granted_wall);
        limits.memory = limits.memory.max(usage.granted_memory);
        limits
    }

    fn build_limit_error(&self, (key, value): ExceededLimit) -> Stop {
        let (Visitor { host, owner, .. }, policy) = (&self.visitor, self.policy.get_current());
        let is_distrusted =
            policy.compute_owner_limits(owner) != policy.compute_visitor_limits(&self.visitor);
        let route = if is_distrusted { ", and trust the agent's route with `via`" } else { "" };
        Stop::Limit(format!(
            "{owner}'s `{key}` limit on {host} is {value}. To raise it, set `{key}` under \
             [owner.{owner}] in policy.toml on {host}{route}"
        ))
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let memory = self.get_memory();
        let mut totals = lock(&self.totals);
        totals.agents -= 1;
        totals.memory -= memory;
        drop(totals);
        // Besides this task and the usage tracker, the agent's next task may already hold the usage
        // record.
        if let Some(visitor_account) =
            self.visitor_account.as_ref().filter(|it| Arc::strong_count(&it.usage) <= 2)
        {
            lock(&visitor_account.usage).left_at = Some(now_micros());
        }
    }
}

fn get_wall_time(usage: &ResourceUsage, now: i64) -> Duration {
    Duration::from_micros(now.saturating_sub(usage.since).max(0).cast_unsigned())
}

fn check_wall_limit(limits: &Limits, usage: &ResourceUsage, now: i64) -> Option<ExceededLimit> {
    (get_wall_time(usage, now) >= limits.wall)
        .then(|| ("wall", format_duration(limits.wall).to_string()))
}

fn format_cpu_budget(budget: CpuBudget) -> String {
    format!("{}/{}", format_duration(budget.amount), format_duration(budget.per))
}

/// Formats `bytes` in the largest binary unit that divides it exactly or fits at least ten times.
fn format_size(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let fits =
        |&(bits, _): &(u32, _)| bytes >> bits >= 10 || bytes > 0 && bytes.trailing_zeros() >= bits;
    let (bits, unit) = units.into_iter().find(fits).unwrap_or((0, "B"));
    format!("{}{unit}", bytes >> bits)
}

pub(crate) fn now_micros() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as i64)
}

/// Locks `mutex`, ignoring poisoning: no code under these locks leaves a partial update.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
