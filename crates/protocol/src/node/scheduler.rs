//! Pending tasks and their timers.
//!
//! A task is polled when it is scheduled, when its timer expires, and when the network path to its
//! destination changes. The scheduler also records each task's last transmission and its path,
//! which is the only retransmission logic.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::node::action::LinkId;
use crate::node::name_service::request::Requester;
use crate::node::network::path::NetworkPath;
use crate::types::time::DAY;
use crate::wire::envelope::EnvelopeKey;
use crate::{AgentId, Name};

/// Open links are reliable, so retransmission on the same path is a rare fallback.
const INITIAL_RETRANSMIT_DELAY: Duration = Duration::from_secs(10);
const MAX_RETRANSMIT_DELAY: Duration = Duration::from_secs(300);
/// A packet stored at a relay needs retransmission only if the relay was full.
const STORED_RETRANSMIT_DELAY: Duration = Duration::from_secs(3600);
/// E-mail is rarely lost, and each retransmission stays in the inbox of a host that may be offline
/// for weeks.
const INITIAL_EMAIL_RETRANSMIT_DELAY: Duration = Duration::from_secs(600);
/// The retransmission delay includes the packet's transfer time at this rate.
pub(super) const SLOW_LINK_BYTES_PER_SECOND: u64 = 16 * 1024;
/// Bounds the sleep, so that a clock step is detected soon.
const MAX_SLEEP: Duration = Duration::from_secs(60);

/// Ready tasks run in this order, so an agent's output is sent before its later mail, and both
/// before its final status.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TaskKey {
    Link(LinkId),
    Dial(Name),
    Verification,
    ProgressBroadcast,
    PeerProgressSave,
    InitialSync,
    AdminCommands(Name),
    NameServerHandover,
    Presence(Name),
    ClusterKv,
    JoinRequest,
    Expiry(AgentId),
    Output(AgentId),
    Envelope(EnvelopeKey),
    Meeting(u64),
    ChannelRequest(AgentId),
    Migration(AgentId),
    JobQueues,
    Report(AgentId),
    QueueReport(AgentId),
    Revocations,
    RevocationCheck(AgentId),
    Lookup(AgentId),
    NameRequest(Requester),
    Locate(AgentId),
    Sweep,
    /// A one-time path lookup, which leaves no work to poll.
    PathProbe,
}

/// Monotonic time since the node was opened.
pub(super) type Uptime = Duration;

struct TaskDestination {
    host: Name,
    sent: Option<Transmission>,
}

struct Transmission {
    path: NetworkPath,
    sequence_number: u64,
    sent_at: Uptime,
    retransmit_count: u32,
    retransmit_at: Uptime,
}

/// What a task must send now.
pub(super) enum SendDecision {
    Nothing,
    Everything,
    /// The data added since the transmission with this sequence number and time.
    Since(u64, Uptime),
}

#[derive(Default)]
pub(super) struct Scheduler {
    now: Uptime,
    ready: BTreeSet<TaskKey>,
    due: BTreeMap<TaskKey, Uptime>,
    timers: BTreeSet<(Uptime, TaskKey)>,
    destinations: BTreeMap<TaskKey, TaskDestination>,
    by_host: BTreeMap<Name, BTreeSet<TaskKey>>,
}

/// Returns `first` doubled `attempt_count` times, up to `max_delay`.
pub(super) fn compute_backoff(
    first: Duration,
    attempt_count: u32,
    max_delay: Duration,
) -> Duration {
    first.saturating_mul(1 << attempt_count.min(20)).min(max_delay)
}

impl Scheduler {
    pub fn now(&self) -> Uptime {
        self.now
    }

    pub fn advance_time(&mut self, elapsed: Duration) {
        self.now = self.now.saturating_add(elapsed);
        while self.timers.first().is_some_and(|(due, _)| *due <= self.now) {
            if let Some((_, task)) = self.timers.pop_first() {
                self.due.remove(&task);
                self.ready.insert(task);
            }
        }
    }

    pub fn compute_next_timeout(&self) -> Duration {
        let timer = self.timers.first().map_or(MAX_SLEEP, |(due, _)| *due - self.now);
        if self.ready.is_empty() { timer.min(MAX_SLEEP) } else { Duration::ZERO }
    }

    pub fn pop_ready_task(&mut self) -> Option<TaskKey> {
        self.ready.pop_first()
    }

    pub fn schedule_now(&mut self, task: TaskKey) {
        self.ready.insert(task);
    }

    /// Schedules `task` after `delay`, unless it has an earlier timer.
    pub fn schedule_after(&mut self, delay: Duration, task: TaskKey) {
        let due = self.now.saturating_add(delay.max(Duration::from_millis(1)));
        match self.due.get(&task) {
            Some(&earlier) if earlier <= due => return,
            Some(&later) => drop(self.timers.remove(&(later, task.clone()))),
            None => {}
        }
        self.due.insert(task.clone(), due);
        self.timers.insert((due, task));
    }

    pub fn schedule_at(&mut self, due: Uptime, task: TaskKey) {
        self.schedule_after(due.saturating_sub(self.now), task);
    }

    /// Removes a completed `task`.
    pub fn remove_task(&mut self, task: &TaskKey) {
        self.ready.remove(task);
        if let Some(due) = self.due.remove(task) {
            self.timers.remove(&(due, task.clone()));
        }
        self.clear_destination(task);
    }

    fn clear_destination(&mut self, task: &TaskKey) {
        let Some(TaskDestination { host, .. }) = self.destinations.remove(task) else { return };
        let emptied = |tasks: &mut BTreeSet<_>| tasks.remove(task) && tasks.is_empty();
        if self.by_host.get_mut(&host).is_some_and(emptied) {
            self.by_host.remove(&host);
        }
    }

    /// Records that `task` needs a network path to `host`.
    pub fn set_destination(&mut self, task: &TaskKey, host: &Name) {
        if self.destinations.get(task).is_none_or(|destination| destination.host != *host) {
            self.clear_destination(task);
            self.destinations
                .insert(task.clone(), TaskDestination { host: host.clone(), sent: None });
            self.by_host.entry(host.clone()).or_default().insert(task.clone());
        }
    }

    pub fn has_tasks_for(&self, host: &Name) -> bool {
        self.by_host.contains_key(host)
    }

    pub fn iter_tasks_for(&self, host: &Name) -> impl Iterator<Item = &TaskKey> + use<'_> {
        self.by_host.get(host).into_iter().flatten()
    }

    pub fn schedule_tasks_for(&mut self, host: &Name) {
        self.ready.extend(self.by_host.get(host).into_iter().flatten().cloned());
    }

    pub fn schedule_all_senders(&mut self) {
        self.ready.extend(self.destinations.keys().cloned());
    }

    /// Returns what `task`, now at `sequence_number`, must send on `path`.
    pub fn decide_transmission(
        &mut self,
        task: &TaskKey,
        path: &NetworkPath,
        sequence_number: u64,
    ) -> SendDecision {
        match self.get_last_transmission(task) {
            Some(sent) if sent.path == *path && self.now < sent.retransmit_at => {
                let (same, decision) = (
                    sent.sequence_number == sequence_number,
                    SendDecision::Since(sent.sequence_number, sent.sent_at),
                );
                self.schedule_at(sent.retransmit_at, task.clone());
                if same { SendDecision::Nothing } else { decision }
            }
            _ => SendDecision::Everything,
        }
    }

    /// Records a transmission of about `size` bytes and sets the retransmission timer.
    pub fn record_transmission(
        &mut self,
        task: &TaskKey,
        path: &NetworkPath,
        sequence_number: u64,
        size: usize,
    ) {
        let Some(destination) = self.destinations.get_mut(task) else { return };
        let earlier = destination.sent.as_ref().filter(|sent| sent.path == *path);
        let retransmit_count = earlier.map_or(0, |sent| {
            sent.retransmit_count + u32::from(sent.sequence_number == sequence_number)
        });
        let delay = match path {
            NetworkPath::StoreAndForward(_) => STORED_RETRANSMIT_DELAY,
            NetworkPath::Email(_) => {
                compute_backoff(INITIAL_EMAIL_RETRANSMIT_DELAY, retransmit_count, DAY)
            }
            _ => compute_backoff(INITIAL_RETRANSMIT_DELAY, retransmit_count, MAX_RETRANSMIT_DELAY),
        };
        let retransmit_at =
            self.now + delay + Duration::from_secs(size as u64 / SLOW_LINK_BYTES_PER_SECOND);
        destination.sent = Some(Transmission {
            path: path.clone(),
            sequence_number,
            sent_at: self.now,
            retransmit_count,
            retransmit_at,
        });
        self.schedule_at(retransmit_at, task.clone());
    }

    /// Returns whether to send now, and records the transmission if so. For a task whose whole
    /// packet is replaced when `sequence_number` changes.
    pub fn try_start_transmission(
        &mut self,
        task: &TaskKey,
        path: &NetworkPath,
        sequence_number: u64,
        size: usize,
    ) -> bool {
        let send =
            !matches!(self.decide_transmission(task, path, sequence_number), SendDecision::Nothing);
        if send {
            self.record_transmission(task, path, sequence_number, size);
        }
        send
    }

    /// Makes `task` retransmit everything.
    pub fn schedule_retransmission(&mut self, task: TaskKey) {
        if let Some(destination) = self.destinations.get_mut(&task) {
            destination.sent = None;
        }
        self.schedule_now(task);
    }

    pub fn get_last_path(&self, task: &TaskKey) -> Option<&NetworkPath> {
        self.get_last_transmission(task).map(|sent| &sent.path)
    }

    fn get_last_transmission(&self, task: &TaskKey) -> Option<&Transmission> {
        self.destinations.get(task)?.sent.as_ref()
    }
}
