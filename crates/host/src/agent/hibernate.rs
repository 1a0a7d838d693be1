//! Hibernation: the interpreter of an agent that has been idle for long is freed, and exists only
//! in the store.
//!
//! The rest of the agent's task is kept, so its handles, grants and timers are unchanged and a
//! script cannot detect it. On any wakeup the agent is restored, and repeats its pending request.

use std::time::Duration;

use wayfare_os::Deadline;
use wayfare_protocol::State;

use super::journal::SavedAgent;
use super::{AgentTask, StopReason, limits};
use crate::store::StoreError;
use crate::util::await_optional;

/// How long a small agent is idle before it is hibernated.
const BASE_IDLE_TIMEOUT: Duration = Duration::from_secs(1);
/// A larger agent takes longer to restore, so its idle timeout grows by [`BASE_IDLE_TIMEOUT`] for
/// each of this many bytes.
const BYTES_PER_IDLE_TIMEOUT: u64 = 256 << 10;
const MAX_HIBERNATED_BYTES: u64 = 16 << 20;
/// A wait with a deadline justifies hibernation only if it is this many times the idle timeout.
const MIN_WAIT_FACTOR: u32 = 20;
const READ_RETRY_INTERVAL: Duration = Duration::from_secs(10);

/// The next phase of a wait.
pub(super) struct WaitPlan {
    /// How long it may last, if that is limited.
    pub timeout: Option<Duration>,
    /// The remainder of the wait, if the agent is to be hibernated after this phase.
    remainder: Option<IdleWait>,
}

/// The wait that a hibernated agent is in.
#[derive(Clone, Copy, Debug)]
pub(super) struct IdleWait {
    activity: State,
    deadline: Option<Deadline>,
}

impl WaitPlan {
    /// Handles the expiry of `timeout`. Returns `Ok` if the whole wait is over, and otherwise
    /// requests hibernation.
    pub fn handle_timeout(self) -> Result<(), StopReason> {
        self.remainder.map_or(Ok(()), |idle| Err(StopReason::Idle(idle)))
    }
}

impl AgentTask {
    /// Plans a wait of at most `remaining`, or the remainder of the wait in which the agent was
    /// hibernated.
    pub(super) fn plan_wait(&self, activity: State, remaining: Option<Duration>) -> WaitPlan {
        let deadline =
            self.idle.map_or_else(|| remaining.map(Deadline::after), |idle| idle.deadline);
        let remaining = deadline.map(Deadline::remaining);
        let memory = self.agent.account().get_memory();
        let idle_timeout = BASE_IDLE_TIMEOUT
            * (1 + memory.min(MAX_HIBERNATED_BYTES) / BYTES_PER_IDLE_TIMEOUT) as u32;
        let stays_in_memory = self.host.is_ephemeral()
            || self.system.has_terminal()
            || self.window_guard.is_some()
            || self.agent.get_restriction().is_some()
            || memory > MAX_HIBERNATED_BYTES
            // A restored interpreter may be a little larger, which must not be what ends it.
            || self.agent.account().get_memory_limit().is_some_and(|limit| memory > limit / 2)
            || remaining.is_some_and(|remaining| remaining < idle_timeout * MIN_WAIT_FACTOR);
        if stays_in_memory {
            return WaitPlan { timeout: remaining, remainder: None };
        }
        // So a restarting host never has all of its idle agents in memory at once.
        let timeout =
            if self.journal.is_unchanged_since_load() { Duration::ZERO } else { idle_timeout };
        WaitPlan { timeout: Some(timeout), remainder: Some(IdleWait { activity, deadline }) }
    }

    /// Saves the agent and frees its interpreter, then waits in a task that is much smaller.
    pub(super) async fn hibernate(mut self: Box<Self>, idle: IdleWait) {
        self.idle = Some(idle);
        if !self.journal.is_empty() || self.agent.is_replay_slow() {
            self.journal.require_image();
        }
        let activity_result =
            self.update_state(|core, id, _| core.node.set_activity(id, idle.activity));
        if let Err(reason) = activity_result.and_then(|()| self.save_state()) {
            return self.finish_task(reason);
        }
        let host = self.host.clone();
        if !self.journal.is_saved()
            || !self.journal.is_unchanged_since_load()
                && host.wait_until_durable_or_error().await.is_err()
        {
            return self.spawn();
        }
        self.agent.hibernate();
        self.system.hibernate();
        host.spawn_agent(self.wait_hibernated(idle.deadline));
    }

    async fn wait_hibernated(self: Box<Self>, deadline: Option<Deadline>) {
        let Self { host, id, signals, .. } = &*self;
        // What few agents need is boxed.
        let timer = deadline.map(|deadline| Box::pin(deadline.wait(tokio::time::sleep)));
        let account = Some(self.agent.account()).filter(|account| account.is_visitor_account());
        let limit_check = account
            .map(|account| Box::pin(limits::enforce_visitor_limits(host, id, signals, account)));
        let reason = tokio::select! {
            biased;
            () = signals.wait_for_removal() => Some(StopReason::Removed),
            reason = await_optional(limit_check) => Some(reason),
            () = host.wait_for_stop_request() => Some(StopReason::HostStopping),
            () = signals.wait_for_wake() => None,
            () = await_optional(timer) => None,
            () = signals.shutdown.notified() => {
                signals.shutdown.notify_one();
                None
            }
        };
        match reason {
            Some(reason) => self.finish_task(reason),
            None => Box::pin(self.resume_from_hibernation()).await,
        }
    }

    async fn resume_from_hibernation(mut self: Box<Self>) {
        match self.restore_interpreter().await {
            Ok(()) => self.spawn(),
            Err(reason) => self.finish_task(reason),
        }
    }

    /// Reads the agent's stored state, retrying on I/O errors so that a transient disk failure does
    /// not fail an intact agent.
    async fn read_state(&mut self) -> Result<Vec<Vec<u8>>, StopReason> {
        loop {
            let id = self.id.clone();
            match self.host.read_store(move |store| store.read_state(&id)).await {
                Ok(parts) => return Ok(parts),
                Err(damage @ StoreError::Damaged) => return Err(StopReason::from_damage(damage)),
                Err(error) => tracing::error!("can't read {} from the store: {error}", self.id),
            }
            tokio::select! {
                () = self.signals.wait_for_removal() => return Err(StopReason::Removed),
                () = self.host.wait_for_stop_request() => return Err(StopReason::HostStopping),
                () = tokio::time::sleep(READ_RETRY_INTERVAL) => {}
            }
        }
    }

    async fn restore_interpreter(&mut self) -> Result<(), StopReason> {
        let parts = self.read_state().await?;
        self.update_state(|core, id, _| core.node.set_activity(id, State::Running))?;
        let [image] = &parts[..] else {
            return Err(StopReason::from_damage("its saved state has changed"));
        };
        let saved: SavedAgent = rmp_serde::from_slice(image).map_err(StopReason::from_damage)?;
        let engine = self.host.find_engine(self.language).map_err(StopReason::from_damage)?;
        self.agent.restore_from_hibernation(|| engine.restore(&saved.image))?;
        self.system.restore_session(&self.host, &self.id, saved.environment);
        self.journal.mark_changed();
        Ok(())
    }
}
