//! Jobs: one script, run on many hosts concurrently.
//!
//! A job is an agent that stays at home and has no code, and each copy is its child. So a job has
//! an id, a log and a launch certificate, one kill ends all of it, and a copy's route is only its
//! home and its host. The protocol already delivers a child to its host exactly once and reports
//! its status. The job only decides when to start each copy (`scheduler`, `batches`) and tracks the
//! results (`status`).

mod batches;
mod ordering;
mod scheduler;
mod status;

use serde::{Deserialize, Serialize};
use wayfare_control::{RolloutOptions, TargetResult, TargetStatus};
use wayfare_protocol::{AgentId, Name, Time};

pub(crate) use scheduler::{AgentTemplate, advance_job};

use crate::util::get_current_time;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Job {
    #[serde(rename = "pace")]
    rollout: RolloutOptions,
    until: Option<Time>,
    timed_out: bool,
    /// Whether a host must pass a health check to count as done.
    #[serde(default)]
    has_check: bool,
    #[serde(default)]
    phase: batches::Phase,
    /// In the order in which they start.
    targets: Vec<Target>,
}

/// A job's state for one host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Target {
    host: Name,
    copy: Option<AgentId>,
    /// Stored here because a copy's status may be deleted while the job still waits for other
    /// copies.
    #[serde(rename = "fate")]
    result: Option<TargetResult>,
    /// The host-related error that prevents creating the copy.
    #[serde(rename = "obstacle")]
    host_error: Option<String>,
    /// The job that retries this host.
    retried_as: Option<AgentId>,
    /// The copy has succeeded, so the health check determines the result.
    #[serde(default)]
    awaits_check: bool,
    check: Option<AgentId>,
    /// The job has waited at home for this host, so the copy joins the host's queue.
    #[serde(default)]
    has_waited: bool,
    /// The earlier job that has to create its copy for this host first.
    #[serde(skip)]
    queued_behind: Option<AgentId>,
}

impl Job {
    /// Creates a job that has not started on any of `hosts`.
    pub fn new(hosts: Vec<Name>, rollout: RolloutOptions, has_check: bool) -> Self {
        let target = |host| Target {
            host,
            copy: None,
            result: None,
            host_error: None,
            retried_as: None,
            awaits_check: false,
            check: None,
            has_waited: false,
            queued_behind: None,
        };
        let until = rollout.deadline.map(|deadline| get_current_time() + deadline);
        Self {
            rollout,
            until,
            timed_out: false,
            has_check,
            phase: Default::default(),
            targets: hosts.into_iter().map(target).collect(),
        }
    }

    pub fn rollout(&self) -> RolloutOptions {
        self.rollout
    }

    /// Records that job `id` retries the hosts whose status in `rows` allows a retry.
    pub fn mark_retried(&mut self, rows: &[TargetStatus], id: &AgentId) {
        for (target, _) in self.targets.iter_mut().zip(rows).filter(|(_, row)| row.can_retry()) {
            target.retried_as = Some(id.clone());
        }
    }
}
