//! The status of a job on each of its hosts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wayfare_protocol::{AgentId, Name};

/// The result of a job on one host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TargetResult {
    /// The copy and any health check succeeded.
    Done,
    /// The copy failed.
    Failed,
    /// The copy was killed.
    Killed,
    /// The copy's lifetime expired.
    Expired,
    /// It was killed at the job's deadline.
    TimedOut,
    /// The host was unreachable, and nothing ran there.
    Absent,
    /// The job ended before it started a copy for this host.
    Skipped,
    /// The copy succeeded, and the health check did not.
    Unhealthy,
    /// The copy succeeded, and the job ended before the health check did.
    Unchecked,
}

impl TargetResult {
    /// Returns the result's name, as `wayfare status` prints it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Killed => "killed",
            Self::Expired => "expired",
            Self::TimedOut => "timed-out",
            Self::Absent => "absent",
            Self::Skipped => "skipped",
            Self::Unhealthy => "unhealthy",
            Self::Unchecked => "unchecked",
        }
    }

    /// Returns whether this result counts toward the failure limit. An offline host must not halt a
    /// roll-out.
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Done | Self::Absent | Self::Skipped)
    }
}

/// The status of a job on one host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TargetStatus {
    /// The target host.
    pub host: Name,
    /// The name of `result`, or else the copy's state, or `queued`.
    pub state: String,
    /// The final result, once it is known.
    #[serde(rename = "fate")]
    pub result: Option<TargetResult>,
    /// The copy, for as long as its status is kept.
    pub copy: Option<AgentId>,
    /// The agent that checks the host's health, for as long as its status is kept.
    pub check: Option<AgentId>,
    /// An explanation in addition to the copy's own result.
    pub remark: Option<String>,
    /// The job that retries this host.
    pub retried_as: Option<AgentId>,
    /// The job whose copy has to run on this host first.
    #[serde(default)]
    pub queued_behind: Option<AgentId>,
}

impl TargetStatus {
    /// Returns whether the host has not succeeded and has not been retried yet.
    pub fn can_retry(&self) -> bool {
        self.result.is_some_and(|result| result != TargetResult::Done) && self.retried_as.is_none()
    }

    /// Returns the text to show where there is no result of the copy's own to show.
    pub fn format_remark(&self) -> Option<String> {
        let blocker = self.queued_behind.as_ref().map(|job| format!("queued behind {job}"));
        blocker.or_else(|| self.remark.clone())
    }

    /// Returns the copy or check whose ending explains this status.
    pub fn get_deciding_agent(&self) -> Option<&AgentId> {
        if self.result == Some(TargetResult::Unhealthy) {
            self.check.as_ref()
        } else {
            self.copy.as_ref()
        }
    }

    /// Counts the hosts in each state, and with `names` lists those that have not succeeded.
    pub fn format_summary(rows: &[Self], names: bool) -> String {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for row in rows {
            let state = match &row.queued_behind {
                Some(job) => format!("{} behind {job}", row.state),
                None => row.state.clone(),
            };
            let group = (row.result != Some(TargetResult::Done), state);
            groups.entry(group).or_default().push(row.host.as_str());
        }
        let parts = groups.into_iter().map(|((is_unsuccessful, state), hosts)| match hosts.len() {
            count if names && is_unsuccessful => format!("{count} {state} ({})", hosts.join(", ")),
            count => format!("{count} {state}"),
        });
        parts.collect::<Vec<_>>().join(", ")
    }
}
