//! Keeps a job behind earlier jobs that wait for the same host and have not yet created its copy.
//!
//! Once a copy exists, the protocol keeps it in launch order. A roll-out creates its copies late,
//! because it waits for absent hosts at home.

use std::collections::HashMap;
use std::task::Poll;

use wayfare_protocol::{AgentId, Name, Node};

use super::{Job, Target};

/// The latest earlier job that still has to create a copy for some host.
#[derive(Clone)]
pub(super) struct EarlierJob {
    id: AgentId,
    /// False for a roll-out that has never found the host absent, which is therefore not in its queue.
    is_queued: bool,
}

/// Returns, for each host, the job that the job `id` may have to stay behind.
pub(super) fn find_earlier_jobs(
    jobs: &HashMap<AgentId, Job>,
    node: &Node,
    id: &AgentId,
) -> HashMap<Name, EarlierJob> {
    let mut by_host = HashMap::<Name, EarlierJob>::new();
    if !jobs.get(id).is_some_and(|job| job.targets.iter().any(Target::is_unstarted)) {
        return by_host;
    }
    let waiting = jobs.iter().filter(|(other, job)| {
        job.rollout.wait && *other < id && node.get_credentials(other).is_some() && !job.is_halted()
    });
    for (other, job) in waiting {
        for target in job.targets.iter().filter(|it| it.is_unstarted() && it.host != id.host) {
            let is_queued = target.has_waited || !job.waits_at_home();
            let earlier = EarlierJob { id: other.clone(), is_queued };
            let latest = by_host.entry(target.host.clone()).or_insert_with(|| earlier.clone());
            if (earlier.is_queued, &earlier.id) > (latest.is_queued, &latest.id) {
                *latest = earlier;
            }
        }
    }
    by_host
}

impl Target {
    pub(super) fn is_unstarted(&self) -> bool {
        self.copy.is_none() && self.result.is_none()
    }

    /// Sets `queued_behind` if the copy must not be created before that of `earlier`. With `wait`
    /// false, a target whose host is absent is never held back, so that it fails at once.
    pub(super) fn update_blocker(
        &mut self,
        node: &mut Node,
        earlier: Option<&EarlierJob>,
        wait: bool,
    ) {
        self.queued_behind = None;
        let Some(earlier) = earlier.filter(|_| node.find_host(self.host.as_str()).is_ok()) else {
            return;
        };
        let is_blocked = match node.poll_reachability(&self.host) {
            Poll::Pending => true,
            Poll::Ready(Ok(())) => {
                self.host_error = None;
                earlier.is_queued
            }
            Poll::Ready(Err(error)) if wait => {
                (self.has_waited, self.host_error) = (true, Some(error.to_string()));
                true
            }
            Poll::Ready(Err(_)) => false,
        };
        self.queued_behind = is_blocked.then(|| earlier.id.clone());
    }
}
