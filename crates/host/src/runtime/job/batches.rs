//! Batched roll-outs: each batch of hosts is followed by a pause and a health check before the next
//! starts.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::DeliveryOptions;
use wayfare_protocol::{AgentId, Node, Time};

use super::scheduler::AgentTemplate;
use super::{Job, TargetResult};
use crate::util::get_current_time;

/// A host that is unreachable for this long after its copy ends is unhealthy.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// The phase of the current batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Phase {
    #[default]
    Empty,
    Running {
        started: usize,
    },
    Resting {
        until: Time,
    },
    Checking,
}

impl Job {
    /// Returns how many more copies the current batch may start.
    pub(super) fn get_batch_capacity(&self) -> usize {
        match (self.rollout.batch, self.phase) {
            (None, _) => usize::MAX,
            (Some(size), Phase::Empty) => size.get(),
            (Some(size), Phase::Running { started }) => size.get().saturating_sub(started),
            (Some(_), Phase::Resting { .. } | Phase::Checking) => 0,
        }
    }

    pub(super) fn add_to_batch(&mut self, count: usize) {
        if self.rollout.batch.is_some() && count > 0 {
            let earlier = if let Phase::Running { started } = self.phase { started } else { 0 };
            self.phase = Phase::Running { started: earlier + count };
        }
    }

    /// Advances the batch's phase. Every copy that could start has started, so the batch is
    /// complete when none is running.
    pub(super) fn advance_batch(
        &mut self,
        node: &mut Node,
        id: &AgentId,
        check: Option<&AgentTemplate>,
    ) {
        if matches!(self.phase, Phase::Running { .. }) && self.count_running() == 0 {
            self.phase = Phase::Resting {
                until: get_current_time() + self.rollout.pause.unwrap_or_default(),
            };
        }
        if matches!(self.phase, Phase::Resting { until } if until <= get_current_time()) {
            check.into_iter().for_each(|check| self.start_checks(node, id, check));
            self.phase = Phase::Checking;
        }
        if self.phase == Phase::Checking && self.count_in_progress() == 0 {
            self.phase = Phase::Empty;
        }
    }

    fn start_checks(&mut self, node: &mut Node, id: &AgentId, check: &AgentTemplate) {
        let delivery = DeliveryOptions { wait: true, timeout: Some(RECONNECT_TIMEOUT) };
        for target in self.targets.iter_mut().filter(|it| it.awaits_check && it.result.is_none()) {
            match check.submit_check(node, id, &target.host, delivery) {
                Ok(check) => target.check = Some(check),
                Err(reason) => {
                    (target.result, target.host_error) =
                        (Some(TargetResult::Unhealthy), Some(reason.to_string()))
                }
            }
        }
    }
}
