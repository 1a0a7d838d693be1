//! The task that runs one agent on this host.
//!
//! Each agent is one task on a small thread pool. It computes for a short time slice and then
//! yields. While it waits for mail, a program or the disk, it holds no thread. Its requests are
//! served by the protocol (`handlers::requests`) or the operating system (`handlers::system`), and
//! the answers are recorded in its `journal`, from which a restarted host rebuilds it.

#[cfg(test)]
mod format_tests;
mod handlers;
mod hibernate;
mod job_task;
pub(crate) mod journal;
mod limits;
pub(crate) mod managers;
mod metered;
mod signals;
mod start;
mod stdin;
mod storage;
mod suspend;
mod undelivered;

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use wayfare_engine::agent::AgentRequest;
use wayfare_engine::agent::meeting::MeetingRequest;
use wayfare_engine::meter::Stop;
use wayfare_engine::os::OsRequest;
use wayfare_engine::{Answer, Request};
use wayfare_protocol::{AgentExit, AgentId, ExitKind, MAX_SMALL_WRITE, MigrationRejection};

pub(crate) use handlers::system::Terminal;
pub(crate) use job_task::resume_job;
pub(crate) use start::{LaunchError, admit_agent, launch_agent, resume_agent, resume_all_agents};
pub(crate) use suspend::{DamagedImage, SuspendedState};

use self::handlers::system::SystemSession;
use self::journal::{Fingerprint, Journal, SavedAgent};
use self::metered::{MeteredAgent, StepOutcome};
use self::signals::SignalsExt;
use self::storage::{SavePurpose, SpaceDecision};
use crate::runtime::{Host, HostState, RemovalReason, Signals};

/// How long a stopping host lets an agent's program or file change finish.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(2);
/// Dropping an agent above this size takes long enough to delay other agents.
const MAX_INLINE_DROP_BYTES: u64 = 1 << 20;
/// A timer wait of at least this duration justifies a commit and a report to the agent's home.
const LONG_WAIT_THRESHOLD: Duration = Duration::from_secs(1);

struct AgentTask {
    host: Arc<Host>,
    id: AgentId,
    language: &'static str,
    signals: Arc<Signals>,
    agent: MeteredAgent,
    /// The agent has arrived, and its admission may not be durable yet.
    is_admission_pending: bool,
    /// The wait in which the agent was hibernated, until it repeats that request.
    idle: Option<hibernate::IdleWait>,
    journal: Journal,
    save_purpose: SavePurpose,
    system: SystemSession,
    /// Keeps the agent's windows registered while it shows any.
    window_guard: Option<Box<crate::runtime::screen::WindowGuard>>,
}

/// Why an agent's task is over before the agent has finished.
#[derive(Debug)]
enum StopReason {
    /// The agent has migrated or has been killed.
    Removed,
    HostStopping,
    Stopped(Stop),
    /// Its stored state can't be used.
    Damaged(String),
    /// The agent is to be hibernated, and its task continues.
    Idle(hibernate::IdleWait),
    /// Its state does not fit on the disk, so its current request fails.
    NoSpace(Box<wayfare_protocol::StorageError>),
}

impl StopReason {
    fn from_damage(reason: impl ToString) -> Self {
        Self::Damaged(reason.to_string())
    }
}

/// For a stored image that has not loaded.
impl From<MigrationRejection> for StopReason {
    fn from(rejection: MigrationRejection) -> Self {
        match rejection {
            MigrationRejection::Limit(limit) => Stop::Limit(limit).into(),
            rejection => Self::from_damage(rejection),
        }
    }
}

impl From<Stop> for StopReason {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

/// Returns the timeout of `request` if it is an event loop's poll.
fn get_poll_timeout(request: &Request) -> Option<Duration> {
    match request {
        Request::Os(OsRequest::Poll { timeout, .. })
        | Request::Agent(AgentRequest::Meeting(MeetingRequest::Poll { timeout, .. })) => *timeout,
        _ => None,
    }
}

impl AgentTask {
    fn spawn(self: Box<Self>) {
        self.host.clone().spawn_agent(self.run_task());
    }

    async fn run_task(mut self: Box<Self>) {
        let (host, signals) = (self.host.clone(), self.signals.clone());
        let (id, account) = (self.id.clone(), self.agent.account().clone());
        let stopping = async {
            host.wait_for_stop_request().await;
            if signals.is_in_effect() {
                tokio::time::sleep(SHUTDOWN_GRACE_PERIOD).await;
            }
        };
        let reason = tokio::select! {
            biased;
            () = signals.wait_for_removal() => StopReason::Removed,
            reason = limits::enforce_visitor_limits(&host, &id, &signals, &account) => reason,
            reason = self.run_until_suspended() => reason.err().unwrap_or(StopReason::Removed),
            () = stopping => StopReason::HostStopping,
        };
        self.window_guard = None;
        match reason {
            StopReason::Idle(idle) => self.hibernate(idle).await,
            reason => self.finish_task(reason),
        }
    }

    fn finish_task(mut self: Box<Self>, reason: StopReason) {
        match reason {
            StopReason::HostStopping if self.agent.is_hibernated() => {}
            // With an image on disk the next start replays nothing, so it may be a newer wayfare.
            StopReason::HostStopping => drop(self.save_image()),
            reason => self.signals.fail_agent(&self.host, &self.id, reason),
        }
        if self.signals.removal_reason() == Some(RemovalReason::Left) {
            self.system.release_for_migration();
        } else {
            self.host.usage_tracker.close_usage(&self.id);
        }
        if self.agent.account().get_memory() > MAX_INLINE_DROP_BYTES {
            metered::run_blocking(move |_| drop(self));
        }
    }

    async fn run_agent(&mut self) -> Result<(), StopReason> {
        while !self.host.is_stopping() {
            self.signals.answer_inspections(&mut self.agent);
            let step = self.agent.run().await?;
            if self.is_admission_pending {
                Box::pin(self.await_start(&step)).await?;
            }
            match step {
                StepOutcome::Paused => {}
                StepOutcome::Overran => self.journal.abandon_request(),
                StepOutcome::Request(request) => match self.agent.get_restriction() {
                    None => self.serve_request(request).await?,
                    Some(remaining) => {
                        Box::pin(self.serve_restricted(request, remaining.wall)).await?
                    }
                },
                StepOutcome::Finished(ending) => return self.finish_agent(ending).await,
            }
        }
        Err(StopReason::HostStopping)
    }

    async fn serve_request(&mut self, request: Request) -> Result<(), StopReason> {
        let fingerprint = self.journal.compute_fingerprint(&request);
        if matches!(&request, Request::Os(request) if request.may_block()) {
            self.save_returned_call()?;
        }
        // The clock reading that a timer counts from must outlast a crash.
        if get_poll_timeout(&request).is_some_and(|pause| pause >= LONG_WAIT_THRESHOLD) {
            self.save_state()?;
        }
        if self.signals.take_members_changed() {
            self.review_route()?;
        }
        if let Some(new_bytes) = self.get_excess_bytes(&request)
            && let Some(fault) = Box::pin(self.wait_for_capacity(&request, new_bytes)).await?
        {
            return self.send_answer(fingerprint, &Err(fault));
        }
        self.save_purpose = SavePurpose::from_request(&request);
        if self.save_purpose == SavePurpose::Effect && !self.has_space(0) {
            Box::pin(self.wait_for_free_space()).await?;
        }
        let served = match request {
            Request::Agent(request) => self.serve_agent(fingerprint, request).await,
            // Boxed, because few agents are in one at any time, and every idle agent would pay for it.
            Request::Os(request) => Box::pin(self.serve_system(fingerprint, request)).await,
        };
        self.idle = None;
        match served {
            Err(StopReason::NoSpace(error)) => self.refuse_request(fingerprint, *error),
            served => served,
        }
    }

    async fn finish_agent(&mut self, ending: wayfare_engine::Ending) -> Result<(), StopReason> {
        while !self.update_state(|core, id, _| core.local_agents[id].backlog.is_empty())? {
            self.wait_for_wake().await;
        }
        self.host.usage_tracker.close_usage(&self.id);
        let ending = match ending {
            wayfare_engine::Ending::Returned(result) => AgentExit::new(ExitKind::Returned, result),
            wayfare_engine::Ending::Exited(status) => {
                AgentExit::new(ExitKind::Exited(status), String::new())
            }
            wayfare_engine::Ending::Failed(failure) => wayfare_control::encode_failure(failure),
        };
        self.record_ending(ending).await
    }

    /// Applies `change` on the agent's behalf, unless the agent has been removed from this host.
    fn update_state<T>(
        &mut self,
        change: impl FnOnce(&mut HostState, &AgentId, &mut Journal) -> T,
    ) -> Result<T, StopReason> {
        self.signals.update_state(&self.host, |core| change(core, &self.id, &mut self.journal))
    }

    /// Delivers an `answer` that had no external effect. It is journaled, and saved with the next
    /// save.
    fn send_answer(&mut self, fingerprint: Fingerprint, answer: &Answer) -> Result<(), StopReason> {
        self.journal.record_droppable_answer(fingerprint, answer);
        Ok(self.agent.reply(answer)?)
    }

    /// Repeats `attempt` whenever the agent is woken, until it has an answer. What it changes is
    /// committed together with the agent's state and that answer, so it happens exactly once.
    async fn run_transaction(
        &mut self,
        fingerprint: Fingerprint,
        mut attempt: impl FnMut(&mut HostState, &AgentId) -> Poll<Answer>,
    ) -> Result<(), StopReason> {
        self.host.wait_for_commit_capacity().await;
        while self.try_transaction(fingerprint, true, &mut attempt)?.is_pending() {
            self.wait_for_wake().await;
        }
        Ok(())
    }

    /// Runs one round of [`Self::run_transaction`]. If `will_wait`, the agent is saved even without
    /// an answer.
    fn try_transaction(
        &mut self,
        fingerprint: Fingerprint,
        will_wait: bool,
        attempt: impl FnOnce(&mut HostState, &AgentId) -> Poll<Answer>,
    ) -> Result<Poll<()>, StopReason> {
        self.prepare_to_save()?;
        let purpose = self.save_purpose;
        let polled = self.update_state(|core, id, journal| {
            let may_save = match storage::decide_on_space(core, id, journal, purpose) {
                SpaceDecision::Save => true,
                SpaceDecision::SkipSave => false,
                SpaceDecision::Wait => return Poll::Pending,
                SpaceDecision::Refuse(error) => {
                    let answer = Err(wayfare_protocol::Error::Storage(error).into());
                    journal.record_droppable_answer(fingerprint, &answer);
                    return Poll::Ready(answer);
                }
            };
            // The state goes first, so that `attempt` is checked against the space that is left.
            if may_save && will_wait && journal.get_unsaved_size() > MAX_SMALL_WRITE {
                journal.save(id, &mut core.changes);
                core.update_free_space();
            }
            // What its programs printed goes first, or a jump would leave it behind.
            let is_backlog_empty = core.local_agents[id].backlog.is_empty();
            let polled = if is_backlog_empty { attempt(core, id) } else { Poll::Pending };
            if let Poll::Ready(answer) = &polled {
                journal.record_answer(fingerprint, answer);
            }
            if may_save && (polled.is_ready() || will_wait) {
                journal.save(id, &mut core.changes);
            }
            polled
        })?;
        match polled {
            Poll::Ready(answer) => Ok(Poll::Ready(self.agent.reply(&answer)?)),
            Poll::Pending => Ok(Poll::Pending),
        }
    }

    /// Waits for a wakeup from the protocol, which may be spurious.
    async fn wait_for_wake(&mut self) {
        tokio::select! {
            () = self.signals.wait_for_wake() => {}
            () = self.system.wait_for_terminal_close() => self.system.detach_terminal(&self.host, &self.id),
        }
        self.signals.answer_inspections(&mut self.agent);
    }

    /// Puts the agent's state in the next commit, if it fits on the disk.
    fn save_state(&mut self) -> Result<(), StopReason> {
        self.prepare_to_save()?;
        self.update_state(storage::save_if_space)?
    }

    fn save_image(&mut self) -> Result<(), StopReason> {
        self.journal.require_image();
        self.save_state()
    }

    /// Captures the agent if that is better than adding to its journal. It is slow for a big agent,
    /// so it is done before the lock is taken.
    fn prepare_to_save(&mut self) -> Result<(), StopReason> {
        if self.journal.needs_image(self.agent.is_replay_slow()) {
            let image = self.agent.capture()?;
            // On a disk that is nearly full, a complete journal may fit where an image does not.
            let is_journal_smaller = self.journal.get_unsaved_size() < image.len();
            if self.journal.has_gap() || !is_journal_smaller || self.has_space(image.len()) {
                self.restart_journal(image);
            }
        }
        Ok(())
    }

    fn restart_journal(&mut self, image: Vec<u8>) {
        self.agent.mark_saved();
        self.journal.reset_to_image(&SavedAgent {
            language: self.language.to_owned(),
            image,
            environment: self.system.environment().clone(),
            had_terminal: self.system.had_terminal,
            stdin: self.system.capture_stdin(),
            mark: self.journal.mark(),
            spent: self.agent.account().snapshot_usage(),
        });
    }
}
