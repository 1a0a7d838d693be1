//! The destination's side of a job queue: running copies one after another, in launch order.
//!
//! A copy that has waited for this host enters its owner's queue, and so does every copy that
//! arrives while that queue is not empty. Each owner has a queue of her own, so none can delay
//! another. A queued copy has been admitted and stored, and only its start is deferred.

mod tables;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::tables::JobQueueTables;
use crate::node::components::{JobQueue, JobQueueMut};
use crate::node::scheduler::{TaskKey, Uptime};
use crate::wire::{LaunchOrder, Packet};
use crate::{AgentId, Name, State, Time};

/// A running copy leaves its queue once it has been idle for this long in total.
const MAX_IDLE_TIME: Duration = Duration::from_secs(60);
/// How often the states of running copies are sampled to measure their idle time.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);

/// The stored part of a copy's position in a queue.
#[derive(Serialize, Deserialize)]
pub(super) struct QueueEntry {
    launched_at: Time,
    /// The attempts of the copy's home that must be decided first, each with its copy.
    predecessors: Vec<(u64, AgentId)>,
    is_started: bool,
}

/// The state of the queues that a restart resets.
#[derive(Default)]
pub(super) struct JobQueues {
    idle_times: BTreeMap<AgentId, Duration>,
    sampled_at: Uptime,
    /// The job or copy that each copy in a queue here waits for.
    blockers: BTreeMap<AgentId, AgentId>,
    /// At home: the same for copies on other hosts, each with the host that reported it.
    reported_blockers: BTreeMap<AgentId, (Name, AgentId)>,
    pub tables: JobQueueTables,
}

/// A copy in a queue, with the values that determine its position.
struct QueuedCopy {
    id: AgentId,
    job: AgentId,
    launched_at: Time,
    is_started: bool,
}

/// Sorts one owner's copies. Job numbers order those of one home, even if its clock has stepped
/// back. Launch times order those of different homes.
fn sort_queue(queue: &mut [QueuedCopy]) {
    queue.sort_by(|a, b| a.job.cmp(&b.job));
    for index in 1..queue.len() {
        if queue[index].job.host == queue[index - 1].job.host {
            queue[index].launched_at = queue[index].launched_at.max(queue[index - 1].launched_at);
        }
    }
    queue.sort_by_key(|copy| (!copy.is_started, copy.launched_at));
}

impl<'a> JobQueue<'a> {
    /// See [`Node::is_queued`](crate::Node::is_queued).
    pub fn is_queued(self, id: &AgentId) -> bool {
        self.job_queues.tables.job_queue.get(id).is_some_and(|entry| !entry.is_started)
    }

    /// See [`Node::is_queue_head`](crate::Node::is_queue_head).
    pub fn is_queue_head(self, id: &AgentId) -> bool {
        self.job_queues.tables.job_queue.get(id).is_some_and(|entry| entry.is_started)
    }

    /// See [`Node::get_blocking_job`](crate::Node::get_blocking_job).
    pub fn get_blocking_job(self, id: &AgentId) -> Option<&'a AgentId> {
        self.migration().get_undelivered_predecessor(id).or_else(|| {
            let (host, blocker) = self.job_queues.reported_blockers.get(id)?;
            self.agents()
                .get_status(id)
                .filter(|it| it.state == State::Queued && it.host == *host)?;
            Some(self.agents().get_status(blocker).map_or(blocker, |status| &status.root))
        })
    }

    /// Returns each owner's queue: the running copies, and then the others in launch order.
    fn list_job_queues(self) -> Vec<Vec<QueuedCopy>> {
        let mut queues = BTreeMap::<&Name, Vec<QueuedCopy>>::new();
        for (id, &QueueEntry { launched_at, is_started, .. }) in
            self.job_queues.tables.job_queue.iter()
        {
            if let Some(credentials) = self.agents().get_credentials(id) {
                let (id, job) = (id.clone(), credentials.root().clone());
                let copy = QueuedCopy { id, job, launched_at, is_started };
                queues.entry(credentials.owner()).or_default().push(copy);
            }
        }
        queues.values_mut().for_each(|queue| sort_queue(queue));
        queues.into_values().collect()
    }

    /// Returns the index of the copy that may start now. A home whose next copy is still on its
    /// way is passed over, so that it cannot block the owner's other hosts for good.
    fn find_startable_copy(self, queue: &[QueuedCopy]) -> Option<usize> {
        let first = queue.first()?;
        // The hubs may hold copies that were launched earlier on another host.
        if first.is_started || self.supervisor().is_awaiting_initial_sync(&first.id) {
            return None;
        }
        let mut homes = BTreeSet::new();
        queue.iter().position(|copy| {
            homes.insert(&copy.job.host) && self.find_undecided_predecessor(copy).is_none()
        })
    }

    fn find_undecided_predecessor(self, copy: &QueuedCopy) -> Option<&'a AgentId> {
        let mut predecessors = self.job_queues.tables.job_queue.get(&copy.id)?.predecessors.iter();
        let undecided =
            predecessors.find(|(number, _)| !self.migration().is_decided(&copy.job.host, *number));
        undecided.map(|(_, predecessor)| predecessor)
    }

    /// See [`Node::is_execution_deferred`](crate::Node::is_execution_deferred).
    pub fn is_execution_deferred(self, id: &AgentId) -> bool {
        self.supervisor().is_awaiting_initial_sync(id) || self.is_queued(id)
    }
}

impl JobQueueMut<'_> {
    /// Adds the newly admitted copy `id` to its owner's queue, unless it may start at once.
    pub fn enqueue_copy(&mut self, id: &AgentId, order: LaunchOrder) {
        let LaunchOrder { launched_at, has_waited, predecessors } = order;
        let Some(credentials) = self.agents().get_credentials(id) else { return };
        let has_same_owner = |other| {
            self.agents().get_credentials(other).is_some_and(|it| it.owner() == credentials.owner())
        };
        if !has_waited && !self.job_queues.tables.job_queue.keys().any(has_same_owner) {
            return;
        }
        // A predecessor that left before its host was known to be away has started unqueued.
        let is_unqueued = |other: &&AgentId| {
            self.agents().get_credentials(other).is_some_and(|it| it.home() == credentials.home())
                && !self.job_queues.tables.job_queue.contains_key(other)
                && *other != id
        };
        let running: Vec<_> =
            predecessors.iter().map(|(_, copy)| copy).filter(is_unqueued).cloned().collect();
        for copy in running {
            let entry = QueueEntry { launched_at, predecessors: Vec::new(), is_started: true };
            self.job_queues.tables.job_queue.insert(copy, entry);
        }
        let entry = QueueEntry { launched_at, predecessors, is_started: false };
        self.job_queues.tables.job_queue.insert(id.clone(), entry);
        self.schedule_job_queues();
    }

    /// Removes `id` from its queue, if it is in one, and lets the next copy start.
    pub fn dequeue_copy(&mut self, id: &AgentId) {
        if self.job_queues.tables.job_queue.remove(id).is_some() {
            self.job_queues.idle_times.remove(id);
            self.set_blocker(id, None);
            self.schedule_job_queues();
        }
    }

    pub fn schedule_job_queues(&mut self) {
        if !self.job_queues.tables.job_queue.is_empty() {
            self.context.scheduler.schedule_now(TaskKey::JobQueues);
        }
    }

    /// Starts the next copy of each queue that has none running, and updates the others' states.
    pub fn poll_job_queues(&mut self) {
        self.dequeue_idle_copies();
        for mut queue in self.view().list_job_queues() {
            if let Some(index) = self.view().find_startable_copy(&queue) {
                queue[..=index].rotate_right(1);
                queue[0].is_started = true;
                self.start_copy(&queue[0].id);
            }
            for (index, copy) in queue.iter().enumerate().filter(|(_, copy)| !copy.is_started) {
                let previous_job = index.checked_sub(1).map(|index| &queue[index].job);
                let blocker =
                    self.view().find_undecided_predecessor(copy).or(previous_job).cloned();
                if blocker.is_some() {
                    self.agents_mut().set_activity(&copy.id, State::Queued);
                }
                self.set_blocker(&copy.id, blocker);
            }
        }
        if !self.job_queues.tables.job_queue.is_empty() {
            self.context.scheduler.schedule_after(SAMPLE_INTERVAL, TaskKey::JobQueues);
        }
    }

    fn start_copy(&mut self, id: &AgentId) {
        if let Some(entry) = self.job_queues.tables.job_queue.get_mut(id) {
            entry.is_started = true;
            entry.predecessors.clear();
        }
        self.set_blocker(id, None);
        self.agents_mut().set_activity(id, State::Running);
        // That task holds the deferred starts, and releases those that may go ahead.
        self.context.scheduler.schedule_now(TaskKey::InitialSync);
    }

    /// Dequeues the running copies that have waited too long for mail, a timer or another host.
    /// A copy that waits for a program or an approval keeps its position.
    fn dequeue_idle_copies(&mut self) {
        let now = self.context.scheduler.now();
        // A longer gap means that the queues were empty, or that the machine was suspended.
        let elapsed = (now - self.job_queues.sampled_at).min(2 * SAMPLE_INTERVAL);
        self.job_queues.sampled_at = now;
        let is_idle = |id: &&AgentId| {
            use State::{InDoubt, Receiving, Sleeping, WaitingForHost};
            let state =
                self.messaging().get_agent_state(id).filter(|_| self.view().is_queue_head(id));
            matches!(state, Some(Sleeping | Receiving | InDoubt))
                || state == Some(WaitingForHost) && self.agents().is_leaving(id)
        };
        for id in
            self.job_queues.tables.job_queue.keys().filter(is_idle).cloned().collect::<Vec<_>>()
        {
            let idle_time = self.job_queues.idle_times.entry(id.clone()).or_default();
            *idle_time += elapsed;
            if *idle_time >= MAX_IDLE_TIME {
                self.dequeue_copy(&id);
            }
        }
    }

    fn set_blocker(&mut self, id: &AgentId, blocker: Option<AgentId>) {
        let blockers = &mut self.job_queues.blockers;
        if blockers.get(id) == blocker.as_ref() {
            return;
        }
        let task = TaskKey::QueueReport(id.clone());
        if let Some(blocker) = blocker {
            blockers.insert(id.clone(), blocker);
            self.context.scheduler.schedule_retransmission(task);
        } else {
            blockers.remove(id);
            self.context.scheduler.remove_task(&task);
        }
    }

    /// Tells the home of the copy `id` what it is queued behind. The packet is not acknowledged:
    /// it is repeated with backoff for as long as the copy waits.
    pub fn poll_queue_report(&mut self, id: &AgentId) {
        let blocker = self.job_queues.blockers.get(id).cloned();
        let home = self.agents().get_credentials(id).map(|credentials| credentials.home().clone());
        let (Some(blocker), Some(home)) = (blocker, home) else { return };
        let task = TaskKey::QueueReport(id.clone());
        if let Some(path) = self.network_mut().resolve_path(&task, &home).into_any_path()
            && self.context.scheduler.try_start_transmission(&task, &path, 0, 0)
        {
            self.network_mut().send_packet(
                &home,
                &path,
                Packet::QueuedBehind { agent: id.clone(), blocker },
            );
        }
    }

    pub fn handle_queue_report(&mut self, host: &Name, agent: AgentId, blocker: AgentId) {
        let statuses = &self.agents.tables.statuses;
        let is_active_on = |id: &AgentId, host: &Name| {
            statuses.get(id).is_some_and(|it| {
                !it.state.is_final() && (it.host == *host || it.destination.as_ref() == Some(host))
            })
        };
        let blockers = &mut self.job_queues.reported_blockers;
        blockers.retain(|id, (host, _)| is_active_on(id, host));
        if is_active_on(&agent, host) {
            blockers.insert(agent, (host.clone(), blocker));
        }
    }

    /// Defers the start of the newly admitted agent `id` if necessary. Returns whether it was
    /// deferred.
    pub fn defer_agent_start(&mut self, id: &AgentId) -> bool {
        let is_deferred = self.view().is_execution_deferred(id);
        self.network.links.initial_sync.deferred_starts.extend(is_deferred.then(|| id.clone()));
        is_deferred
    }

    /// See [`Node::try_resume_agent`](crate::Node::try_resume_agent).
    pub fn try_resume_agent(&mut self, id: &AgentId) -> bool {
        let is_deferred = self.view().is_execution_deferred(id);
        self.network.links.initial_sync.deferred_resumes.extend(is_deferred.then(|| id.clone()));
        !is_deferred
    }
}
