//! A job's status on each host, computed from the reports of its copies.

use wayfare_control::{TargetResult, TargetStatus};
use wayfare_engine::AgentFault;
use wayfare_protocol::{AgentId, Node, State};

use super::{Job, Target};

impl Target {
    /// Returns the combined result of the copy and its check, if they have ended.
    pub(super) fn get_reported_result(
        &self,
        node: &Node,
        has_check: bool,
        timed_out: bool,
    ) -> Option<TargetResult> {
        match self.get_copy_result(node, timed_out)? {
            TargetResult::Done if has_check => {
                Some(match node.get_status(self.check.as_ref()?)?.state {
                    State::Done => TargetResult::Done,
                    State::Failed => TargetResult::Unhealthy,
                    State::Killed | State::Expired => TargetResult::Unchecked,
                    _ => return None,
                })
            }
            result => Some(result),
        }
    }

    pub(super) fn get_copy_result(&self, node: &Node, timed_out: bool) -> Option<TargetResult> {
        if self.awaits_check {
            return Some(TargetResult::Done);
        }
        let status = node.get_status(self.copy.as_ref()?)?;
        let ending = status.ending()?;
        let never_arrived = status.hops == 0 && self.host != *node.get_own_member().name();
        let was_unreachable = || {
            let kind = ending.decode_migration_error().map(|error| error.kind());
            matches!(kind, Some(AgentFault::Unreachable | AgentFault::Timeout))
        };
        Some(match status.state {
            State::Done => TargetResult::Done,
            State::Failed if never_arrived && was_unreachable() => TargetResult::Absent,
            State::Killed if timed_out && never_arrived => TargetResult::Absent,
            State::Killed if timed_out => TargetResult::TimedOut,
            State::Killed => TargetResult::Killed,
            State::Expired if never_arrived => TargetResult::Absent,
            State::Expired => TargetResult::Expired,
            _ => TargetResult::Failed,
        })
    }
}

impl Job {
    pub fn list_target_statuses(&self, node: &Node, id: &AgentId) -> Vec<TargetStatus> {
        let has_ended = node.get_credentials(id).is_none();
        self.targets.iter().map(|target| self.get_target_status(node, target, has_ended)).collect()
    }

    pub(super) fn get_target_status(
        &self,
        node: &Node,
        target: &Target,
        has_ended: bool,
    ) -> TargetStatus {
        let status = target.copy.as_ref().and_then(|copy| node.get_status(copy));
        let unstarted =
            if target.host_error.is_some() { TargetResult::Absent } else { TargetResult::Skipped };
        let has_run = target.get_copy_result(node, self.timed_out) == Some(TargetResult::Done);
        let result = (target.result)
            .or_else(|| target.get_reported_result(node, self.has_check, self.timed_out))
            .or((has_ended && has_run).then_some(TargetResult::Unchecked))
            .or((has_ended && target.copy.is_none()).then_some(unstarted));
        let state = match (result, status) {
            (Some(result), _) => result.as_str().to_owned(),
            (None, _) if has_run => "checking".to_owned(),
            (None, Some(_)) if self.timed_out => TargetResult::TimedOut.as_str().to_owned(),
            (None, Some(status)) => status.state.to_string(),
            (None, None) if target.copy.is_some() => "forgotten".to_owned(),
            (None, None) if target.host_error.is_some() => State::WaitingForHost.to_string(),
            (None, None) => "queued".to_owned(),
        };
        let was_killed = |status: &wayfare_protocol::Status| status.state == State::Killed;
        let remark = match result {
            None if has_ended && status.is_some() => Some("kill requested, and not yet confirmed"),
            Some(TargetResult::TimedOut) => Some("killed at the job's deadline"),
            Some(TargetResult::Absent) if status.is_some_and(was_killed) => {
                Some("not reached by the job's deadline")
            }
            _ => target.host_error.as_deref(),
        };
        let queued_behind = match &target.copy {
            _ if result.is_some() || has_ended => None,
            Some(copy) => node.get_blocking_job(copy),
            None => target.queued_behind.as_ref(),
        };
        TargetStatus {
            queued_behind: queued_behind.cloned(),
            host: target.host.clone(),
            state,
            result,
            copy: status.map(|status| status.id.clone()),
            check: target.check.clone().filter(|check| node.get_status(check).is_some()),
            remark: remark.map(str::to_owned),
            retried_as: target.retried_as.clone(),
        }
    }
}
