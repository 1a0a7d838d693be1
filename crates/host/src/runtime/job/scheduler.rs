//! The steps that start a job's copies in order, and end the job.
//!
//! Each step depends only on the job's record, and a copy is recorded in the commit that creates
//! it. So a restarted host continues with the next step, and starts no copy twice.

use std::collections::HashMap;
use std::task::Poll;

use wayfare_engine::agent::DeliveryOptions;
use wayfare_protocol::{AgentExit, AgentId, ExitKind, Image, Name, Node, State};

use super::ordering::{EarlierJob, find_earlier_jobs};
use super::{Job, Target, TargetResult, TargetStatus};
use crate::runtime::HostState;
use crate::util::get_current_time;

/// The maximum total size of the images that one step starts. They are hashed and copied under the
/// host's lock.
const BYTES_PER_STEP: usize = 4 << 20;

/// The initial image and child budget of every copy, or of every check.
pub(crate) struct AgentTemplate {
    pub image: Image,
    pub children: u32,
}

impl AgentTemplate {
    pub(super) fn submit_check(
        &self,
        node: &mut Node,
        job: &AgentId,
        host: &Name,
        delivery: DeliveryOptions,
    ) -> Result<AgentId, wayfare_protocol::Error> {
        let (children, image) = (Some(self.children), self.image.clone());
        node.submit_unawaited(job, host.as_str(), delivery, children, image)
    }

    fn submit_copy(
        &self,
        node: &mut Node,
        job: &AgentId,
        target: &Target,
        delivery: DeliveryOptions,
    ) -> Result<AgentId, wayfare_protocol::Error> {
        let (host, image) = (target.host.as_str(), self.image.clone());
        node.submit_job_copy(job, host, delivery, self.children, image, target.has_waited)
    }
}

/// Performs one scheduling step. Returns whether the job is still running.
pub(crate) fn advance_job(
    core: &mut HostState,
    id: &AgentId,
    template: &AgentTemplate,
    check: Option<&AgentTemplate>,
) -> bool {
    let HostState { node, jobs, changes, .. } = core;
    let earlier_jobs = find_earlier_jobs(jobs, node, id);
    let Some(job) = jobs.get_mut(id).filter(|_| node.get_credentials(id).is_some()) else {
        return false;
    };
    // Each copy mails its result to its parent, but its status report has more detail.
    node.discard_mail(id);
    while let Poll::Ready(Ok(_)) = node.receive_message(id, None, |_| 0) {}
    let before = job.clone();
    job.record_results(node);
    job.timed_out =
        !job.is_finished() && job.until.is_some_and(|until| until <= get_current_time());
    if !job.timed_out && !job.is_halted() {
        job.start_copies(node, id, template, &earlier_jobs);
    }
    if !job.timed_out {
        job.advance_batch(node, id, check);
    }
    if job.timed_out || job.is_finished() {
        job.end_job(node, id);
    } else {
        node.set_activity(id, job.compute_activity(node));
    }
    if *job != before {
        changes.record_job(id, job);
    }
    node.get_credentials(id).is_some()
}

impl Job {
    /// Returns whether the job itself waits for offline hosts. It does when concurrency is limited,
    /// since a queued copy would start out of order when its host reconnects.
    pub(super) fn waits_at_home(&self) -> bool {
        self.rollout.wait && self.rollout.get_concurrency_limit().is_some()
    }

    fn record_results(&mut self, node: &Node) {
        let waits_at_home = self.waits_at_home();
        for target in self.targets.iter_mut().filter(|target| target.result.is_none()) {
            target.awaits_check =
                self.has_check && target.get_copy_result(node, false) == Some(TargetResult::Done);
            target.result = target.get_reported_result(node, self.has_check, false);
            let host = &target.host;
            let is_member = node.get_member(host).is_some_and(|member| !member.is_revoked());
            if waits_at_home && is_member && target.result == Some(TargetResult::Absent) {
                target.host_error = Some(format!("host {host} is unreachable"));
                (target.copy, target.result, target.has_waited) = (None, None, true);
            }
        }
    }

    /// Returns the number of targets that have a copy and no result yet.
    pub(super) fn count_in_progress(&self) -> usize {
        self.targets.iter().filter(|it| it.copy.is_some() && it.result.is_none()).count()
    }

    /// Returns the number of targets whose copies have not ended.
    pub(super) fn count_running(&self) -> usize {
        let open = self.targets.iter().filter(|it| it.copy.is_some() && it.result.is_none());
        open.filter(|target| !target.awaits_check).count()
    }

    pub(super) fn is_halted(&self) -> bool {
        let failures =
            self.targets.iter().filter(|it| it.result.is_some_and(TargetResult::is_failure));
        self.rollout.get_failure_limit().is_some_and(|limit| failures.count() >= limit)
    }

    fn is_finished(&self) -> bool {
        self.targets.iter().all(|target| target.result.is_some())
            || self.is_halted() && self.count_in_progress() == 0
    }

    fn start_copies(
        &mut self,
        node: &mut Node,
        id: &AgentId,
        template: &AgentTemplate,
        earlier_jobs: &HashMap<Name, EarlierJob>,
    ) {
        let waits_at_home = self.waits_at_home();
        let timeout = self.until.map(|until| until.duration_since(get_current_time()));
        let delivery = DeliveryOptions { wait: self.rollout.wait && !waits_at_home, timeout };
        let capacity = self
            .rollout
            .get_concurrency_limit()
            .unwrap_or(usize::MAX)
            .saturating_sub(self.count_running());
        let mut started = 0;
        let mut capacity = capacity
            .min(self.get_batch_capacity())
            .min(1 + BYTES_PER_STEP / template.image.bytes.len().max(1));
        for target in self.targets.iter_mut().filter(|it| it.is_unstarted()) {
            target.update_blocker(node, earlier_jobs.get(&target.host), self.rollout.wait);
            if target.queued_behind.is_some() {
                continue;
            }
            if waits_at_home && node.find_host(target.host.as_str()).is_ok() {
                match node.poll_reachability(&target.host) {
                    Poll::Ready(Ok(())) => target.host_error = None,
                    Poll::Ready(Err(error)) => {
                        (target.has_waited, target.host_error) = (true, Some(error.to_string()))
                    }
                    // The target keeps its position in the order until it is known to be offline.
                    Poll::Pending if target.host_error.is_none() => capacity = 0,
                    Poll::Pending => {}
                }
                if target.host_error.is_some() {
                    continue;
                }
            }
            if capacity == 0 {
                continue;
            }
            (capacity, started) = (capacity - 1, started + 1);
            match template.submit_copy(node, id, target, delivery) {
                Ok(copy) => (target.copy, target.host_error) = (Some(copy), None),
                Err(reason) => {
                    (target.result, target.host_error) =
                        (Some(TargetResult::Failed), Some(reason.to_string()))
                }
            }
        }
        self.add_to_batch(started);
    }

    fn compute_activity(&self, node: &Node) -> State {
        let mut open = self.targets.iter().filter(|target| target.result.is_none());
        let is_waiting = open.all(|target| match &target.copy {
            Some(copy) => node.get_agent_state(copy) == Some(State::WaitingForHost),
            None => target.host_error.is_some(),
        });
        if is_waiting { State::WaitingForHost } else { State::Running }
    }

    fn end_job(&self, node: &mut Node, id: &AgentId) {
        let rows: Vec<_> =
            self.targets.iter().map(|it| self.get_target_status(node, it, true)).collect();
        let ending = if rows.iter().all(|row| row.result == Some(TargetResult::Done)) {
            AgentExit::new(ExitKind::Returned, TargetStatus::format_summary(&rows, false))
        } else if self.timed_out {
            AgentExit::new(ExitKind::Failed, "the deadline passed")
        } else if self.is_halted() {
            AgentExit::new(ExitKind::Failed, "halted at its limit on failures")
        } else {
            AgentExit::new(ExitKind::Failed, "not every host succeeded")
        };
        node.end_agent(id, ending);
        if self.timed_out {
            // The job has a status here, so the kill can't fail.
            node.kill_agent(id).ok();
        }
    }
}
