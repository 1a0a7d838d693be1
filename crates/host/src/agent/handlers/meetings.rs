//! Serves requests about meetings and calls.
//!
//! Nothing here waits for the disk, with one exception. A restart must never silently repeat a
//! call, so a call is sent only once the stored agent is known to be in a call: this one, or an
//! earlier one followed only by calls. A sequence of calls therefore waits once.

use std::task::Poll;
use std::time::Duration;

use wayfare_engine::agent::meeting::{Call, Interest, MeetingReply, MeetingRequest, Readiness};
use wayfare_engine::agent::{Address, AgentReply};
use wayfare_engine::os::{OsReply, OsRequest, Watch};
use wayfare_engine::{AgentFault, Fault, Reply};
use wayfare_protocol::{AgentId, Node, State};

use super::requests::cap_confidence;
use crate::agent::journal::{Fingerprint, Mark};
use crate::agent::signals::SignalsExt;
use crate::agent::{AgentTask, StopReason};

type Outcome = Result<MeetingReply, Fault>;

fn build_timeout_error(message: &str) -> Outcome {
    Err(Fault::agent(AgentFault::Timeout, message))
}

impl AgentTask {
    pub(in crate::agent) async fn serve_meeting(
        &mut self,
        fingerprint: Fingerprint,
        request: MeetingRequest,
    ) -> Result<(), StopReason> {
        let mut outcome = self.execute_meeting_request(fingerprint, request).await?;
        if let Ok(MeetingReply::Accepted(_, caller) | MeetingReply::Called(_, caller, _)) =
            &mut outcome
        {
            let host = self.host.clone();
            self.update_state(|core, _, _| {
                cap_confidence(&host, &core.node, &mut caller.security)
            })?;
        }
        let has_met = matches!(outcome, Ok(MeetingReply::Met(_) | MeetingReply::Accepted(..)));
        self.send_answer(
            fingerprint,
            &outcome.map(|reply| Reply::Agent(AgentReply::Meeting(reply))),
        )?;
        // Saved so that a restart finds a stale handle, and does not silently open a second
        // meeting.
        if has_met { self.save_state() } else { Ok(()) }
    }

    async fn execute_meeting_request(
        &mut self,
        fingerprint: Fingerprint,
        request: MeetingRequest,
    ) -> Result<Outcome, StopReason> {
        Ok(match request {
            MeetingRequest::Meet { to, timeout } => {
                let met = self
                    .poll_with_timeout(timeout, |node, id| node.request_meeting(id, &to))
                    .await?;
                self.cancel_pending_requests()?;
                met.unwrap_or_else(|| {
                    build_timeout_error("the other agent did not accept in the time allowed")
                })
            }
            MeetingRequest::Accept { audience, refuse, timeout } => {
                let accept = |node: &mut Node, id: &_| node.accept_meeting(id, &audience, refuse);
                Ok(self.poll_with_timeout(timeout, accept).await?.unwrap_or(MeetingReply::Nothing))
            }
            MeetingRequest::Read { meeting, timeout } => {
                let read = self
                    .poll_with_timeout(timeout, |node, id| node.read_meeting(id, &meeting))
                    .await?;
                read.unwrap_or_else(|| build_timeout_error("no message came in the time allowed"))
            }
            MeetingRequest::Write { meeting, text } => {
                self.poll_until_ready(|node, id| node.write_meeting(id, &meeting, &text)).await?
            }
            MeetingRequest::Close { meeting } => {
                self.update_state(|core, id, _| core.node.close_meeting(id, &meeting))?;
                Ok(MeetingReply::Nothing)
            }
            MeetingRequest::Call { to, call, timeout } => {
                self.make_call(fingerprint, &to, &call, timeout).await?
            }
            MeetingRequest::TakeCall { audience } => {
                let call = self.update_state(|core, id, _| core.node.take_call(id, &audience))?;
                Ok(call.unwrap_or(MeetingReply::Nothing))
            }
            MeetingRequest::Return { meeting, outcome } => {
                self.update_state(|core, id, _| {
                    core.node.return_from_call(id, &meeting, &outcome)
                })?;
                Ok(MeetingReply::Nothing)
            }
            MeetingRequest::Poll { interest, watches, timeout } => {
                self.poll_events(&interest, watches, timeout).await?
            }
        })
    }

    async fn make_call(
        &mut self,
        fingerprint: Fingerprint,
        to: &Address,
        call: &Call,
        timeout: Option<Duration>,
    ) -> Result<Outcome, StopReason> {
        if self.journal.mark() == Some(Mark::Effect) {
            let host = self.update_state(|core, _, _| core.node.get_own_member().name().clone())?;
            let message = format!(
                "{host} restarted during a call, which may or may not have been carried out. It was not repeated: check, then go on"
            );
            return Ok(Err(Fault::agent(AgentFault::UnknownOutcome, message)));
        }
        if !self.host.is_ephemeral() {
            let follows_a_call = self.journal.is_saved_in_effect();
            self.journal.set_mark(fingerprint, Mark::Effect);
            self.save_state()?;
            if follows_a_call {
                self.host.wait_for_commit_capacity().await
            } else {
                self.host.wait_until_durable().await
            }
        }
        let returned = self.poll_with_timeout(timeout, |node, id| node.call(id, to, call)).await?;
        self.cancel_pending_requests()?;
        Ok(returned.unwrap_or_else(|| {
            build_timeout_error(
                "the call did not return in the time allowed, and may still be under way",
            )
        }))
    }

    /// Waits until another agent, the screen or one of `watches` is ready.
    async fn poll_events(
        &mut self,
        interest: &Interest,
        watches: Vec<Watch>,
        timeout: Option<Duration>,
    ) -> Result<Outcome, StopReason> {
        if let Some(fault) =
            self.check_screen_wait(interest).filter(|_| watches.is_empty() && timeout.is_none())
        {
            return Ok(Err(fault));
        }
        let (screen, serial) =
            (self.host.screen.clone(), self.window_guard.as_ref().map(|it| it.serial()));
        let check_readiness = |node: &mut Node, id: &AgentId| {
            let screen = interest.screen && screen.has_pending_events(serial);
            match node.poll_readiness(id, interest) {
                Poll::Ready(others) => Poll::Ready(Readiness { screen, ..others }),
                Poll::Pending if screen => Poll::Ready(Readiness { screen, ..Default::default() }),
                Poll::Pending => Poll::Pending,
            }
        };
        if watches.is_empty() {
            let wait = self.plan_wait(State::Receiving, timeout);
            let readiness = match self.poll_with_timeout(wait.timeout, check_readiness).await? {
                Some(readiness) => readiness,
                None => wait.handle_timeout().map(|()| Readiness::default())?,
            };
            return Ok(Ok(MeetingReply::Ready(readiness, watches)));
        }
        let (host, signals, id) = (self.host.clone(), self.signals.clone(), self.id.clone());
        let agents = async {
            loop {
                match signals.update_state(&host, |core| check_readiness(&mut core.node, &id))? {
                    Poll::Ready(readiness) => return Ok::<_, StopReason>(readiness),
                    Poll::Pending => signals.wait_for_wake().await,
                }
            }
        };
        let wait = OsRequest::Poll { watches: watches.clone(), timeout };
        let (readiness, polled) = tokio::select! {
            biased;
            readiness = agents => (readiness?, None),
            polled = self.system.perform_request(&wait) => (Readiness::default(), Some(polled)),
        };
        // The handles are always polled, or a busy peer could starve them.
        let immediate_poll = OsRequest::Poll { watches, timeout: Some(Duration::ZERO) };
        let polled = match polled {
            Some(polled) => polled,
            None => self.system.perform_request(&immediate_poll).await,
        };
        Ok(polled.map(|reply| match reply {
            Reply::Os(OsReply::Ready(fired)) => MeetingReply::Ready(readiness, fired),
            _ => MeetingReply::Ready(readiness, Vec::new()),
        }))
    }

    /// Repeats `attempt` whenever the agent is woken, until it is ready. Nothing is saved for it.
    async fn poll_until_ready<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Node, &AgentId) -> Poll<T>,
    ) -> Result<T, StopReason> {
        loop {
            match self.update_state(|core, id, _| attempt(&mut core.node, id))? {
                Poll::Ready(result) => return Ok(result),
                Poll::Pending => self.wait_for_wake().await,
            }
        }
    }

    /// Like [`Self::poll_until_ready`], but returns `None` after `timeout`, if there is one.
    pub(in crate::agent) async fn poll_with_timeout<T>(
        &mut self,
        timeout: Option<Duration>,
        mut attempt: impl FnMut(&mut Node, &AgentId) -> Poll<T>,
    ) -> Result<Option<T>, StopReason> {
        let may_wait = timeout != Some(Duration::ZERO);
        if !may_wait || self.journal.is_saved_in_effect() {
            match self.update_state(|core, id, _| attempt(&mut core.node, id))? {
                Poll::Ready(result) => return Ok(Some(result)),
                Poll::Pending if may_wait => self.save_returned_call()?,
                Poll::Pending => return Ok(None),
            }
        }
        let waiting = self.poll_until_ready(|node, id| {
            let polled = attempt(node, id);
            node.set_activity(
                id,
                if polled.is_ready() { State::Running } else { State::Receiving },
            );
            polled
        });
        let result = crate::util::with_optional_timeout(timeout, waiting).await;
        if result.is_none() {
            self.update_state(|core, id, _| core.node.set_activity(id, State::Running))?;
        }
        result.transpose()
    }

    /// Call this before a wait, so that a restart does not take a finished call for one in flight.
    pub(in crate::agent) fn save_returned_call(&mut self) -> Result<(), StopReason> {
        let has_returned = self.journal.is_saved_in_effect() && self.journal.mark().is_none();
        if has_returned { self.save_state() } else { Ok(()) }
    }

    pub(in crate::agent) fn cancel_pending_requests(&mut self) -> Result<(), StopReason> {
        self.update_state(|core, id, _| core.node.cancel_agent_request(id))
    }
}
