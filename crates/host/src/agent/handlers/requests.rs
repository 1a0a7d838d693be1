//! Serves requests to migrate, spawn children, exchange mail and wait.

use std::task::Poll;
use std::time::Duration;

use wayfare_engine::agent::{Address, AgentReply, AgentRequest, DeliveryOptions, Security};
use wayfare_engine::{AgentFault, Answer, Fault, Program, Reply};
use wayfare_protocol::{AgentId, Error, Image, Listing, NameError, NameState, Node, State};

use crate::agent::journal::{Fingerprint, Mark, compute_remaining_time};
use crate::agent::{AgentTask, StopReason};
use crate::runtime::{Host, HostMode, HostState};
use crate::util::get_current_time;

/// How often a parent checks whether its children's hosts have returned their unused shares.
const RECLAIM_POLL_INTERVAL: Duration = Duration::from_millis(10);

const DONE: Answer = Ok(Reply::Agent(AgentReply::Done));

fn to_answer(result: Result<AgentReply, Error>) -> Answer {
    result.map(Reply::Agent).map_err(Into::into)
}

fn to_done_answer(result: Result<(), Error>) -> Answer {
    to_answer(result.map(|()| AgentReply::Done))
}

fn to_holder_answer(listing: Result<Listing, Error>) -> Answer {
    to_answer(listing.map(|it| AgentReply::Holder {
        owner: it.owner.to_string(),
        active: it.life == NameState::Active,
        agent_id: it.agent.to_string(),
        host: it.host.to_string(),
    }))
}

/// Lowers the confidence in a message or a caller to the trust that the policy has in its host.
pub(in crate::agent) fn cap_confidence(host: &Host, node: &Node, security: &mut Security) {
    let me = node.get_own_member();
    let sender = security.server.parse().ok().and_then(|name| node.get_member(&name));
    if let (Some(policy), Some(sender)) =
        (host.get_policy(), sender.filter(|it| it.name() != me.name()))
    {
        let is_direct = sender.enrolled_by() == me.name() || me.enrolled_by() == sender.name();
        let trust = policy.get_current().get_confidence(&security.server, is_direct);
        security.confidence = security.confidence.min(trust);
    }
}

impl AgentTask {
    pub(in crate::agent) async fn serve_agent(
        &mut self,
        fingerprint: Fingerprint,
        request: AgentRequest,
    ) -> Result<(), StopReason> {
        match request {
            AgentRequest::Begin => self.answer_identity(fingerprint),
            AgentRequest::End => {
                self.run_transaction(fingerprint, |core, id| {
                    core.node.release_aliases(id);
                    core.node.release_global_names(id).map(|()| DONE)
                })
                .await
            }
            AgentRequest::Name { name } => {
                self.run_transaction(fingerprint, |core, id| {
                    to_done_answer(core.node.claim_alias(id, &name)).into()
                })
                .await
            }
            AgentRequest::GlobalName { name, guests } => {
                self.run_transaction(fingerprint, |core, id| {
                    core.node.claim_global_name(id, &name, guests).map(to_done_answer)
                })
                .await
            }
            AgentRequest::LookUp { name, timeout: Some(timeout) } => {
                Box::pin(self.look_up_with_timeout(fingerprint, &name, timeout)).await
            }
            AgentRequest::LookUp { name, timeout: None } => {
                self.run_transaction(fingerprint, |core, id| {
                    core.node.look_up_name(id, &name).map(to_holder_answer)
                })
                .await
            }
            AgentRequest::Jump { host, delivery: options } => {
                self.serve_jump(fingerprint, &host, options).await
            }
            AgentRequest::Submit { host, image, children, delivery: options } => {
                self.serve_submit(fingerprint, &host, self.wrap_image(image), children, options)
                    .await
            }
            AgentRequest::SubmitProgram {
                host,
                language,
                program,
                children,
                delivery: options,
            } => match self.build_child_image(language, &program)? {
                Ok(image) => self.serve_submit(fingerprint, &host, image, children, options).await,
                Err(fault) => self.send_answer(fingerprint, &Err(fault)),
            },
            AgentRequest::Fork { .. } if self.journal.mark() == Some(Mark::Born) => {
                self.answer_identity(fingerprint)
            }
            AgentRequest::Fork { host, children, delivery: options } => {
                let image = self.agent.capture_to_leave()?;
                self.serve_submit(fingerprint, &host, self.wrap_image(image), children, options)
                    .await
            }
            AgentRequest::Kill(target) => {
                let kill = |core: &mut HostState, id: &AgentId| {
                    core.node.kill_agent_on_behalf(id, &target)
                };
                self.run_transaction(fingerprint, |core, id| kill(core, id).map(|it| it.and(DONE)))
                    .await?;
                self.cancel_pending_requests()
            }
            // Boxed, because every idle agent would pay for their size.
            AgentRequest::Info(topic) => Box::pin(self.serve_info(fingerprint, topic)).await,
            AgentRequest::Meeting(request) => {
                Box::pin(self.serve_meeting(fingerprint, request)).await
            }
            AgentRequest::Screen(request) => {
                Box::pin(self.serve_screen(fingerprint, request)).await
            }
            AgentRequest::Send { to, code, text } => {
                self.run_transaction(fingerprint, |core, id| {
                    core.node.send_message(id, &to, code, &text).map(to_done_answer)
                })
                .await
            }
            AgentRequest::TrySend { to, code, text } => {
                self.run_transaction(fingerprint, |core, id| {
                    core.node.try_send_message(id, &to, code, &text).map(to_done_answer)
                })
                .await
            }
            AgentRequest::Email(email) => Box::pin(self.send_email(fingerprint, *email)).await,
            AgentRequest::SendWithin { to, text, timeout } => {
                self.send_with_timeout(fingerprint, &to, &text, timeout).await
            }
            AgentRequest::Receive { from, timeout } => {
                self.serve_receive(fingerprint, from, timeout).await
            }
            AgentRequest::Require { kind, what, quantity } => {
                Box::pin(self.serve_require(fingerprint, &kind, &what, quantity.as_deref())).await
            }
            AgentRequest::Seal { text } => {
                self.run_transaction(fingerprint, |core, id| {
                    to_done_answer(core.node.append_seal(id, &text)).into()
                })
                .await
            }
            AgentRequest::Checkpoint => self.serve_checkpoint(fingerprint).await,
            AgentRequest::Sleep(time) => {
                self.wait_for_answer(fingerprint, State::Sleeping, Some(time), |_, _| Poll::Pending)
                    .await
            }
        }
    }

    fn answer_identity(&mut self, fingerprint: Fingerprint) -> Result<(), StopReason> {
        let identity = self
            .update_state(|core, id, _| core.node.get_identity(id))?
            .ok_or(StopReason::Removed)?;
        self.send_answer(fingerprint, &Ok(Reply::Agent(AgentReply::Identity(identity))))
    }

    /// Serves a jump to `to`. Returns only if the agent stays: otherwise it is removed while it
    /// waits.
    async fn serve_jump(
        &mut self,
        fingerprint: Fingerprint,
        to: &str,
        options: DeliveryOptions,
    ) -> Result<(), StopReason> {
        if self.journal.mark() == Some(Mark::Arrived) || self.is_here(to) {
            return self.answer_identity(fingerprint);
        }
        let image = self.agent.capture_to_leave()?;
        let begin = |node: &mut Node, id: &AgentId, image| node.start_jump(id, to, options, image);
        self.run_migration(fingerprint, to, self.wrap_image(image), begin).await
    }

    /// Returns `bytes` as an image in this agent's language.
    fn wrap_image(&self, bytes: Vec<u8>) -> Image {
        Image { language: self.language.to_owned(), bytes }
    }

    /// Returns the image of a child that is about to run `program`, or the refusal.
    fn build_child_image(
        &mut self,
        language: String,
        program: &Program,
    ) -> Result<Result<Image, Fault>, StopReason> {
        let refuse = |message: String| Fault::agent(AgentFault::Refused, message);
        let bytes = match self.host.find_engine(&language) {
            Ok(engine) => self.agent.prepare_child(&**engine, program)?,
            Err(unknown) => return Ok(Err(refuse(unknown.to_string()))),
        };
        Ok(bytes.map(|bytes| Image { language, bytes }).map_err(|error| refuse(error.to_string())))
    }

    async fn serve_submit(
        &mut self,
        fingerprint: Fingerprint,
        to: &str,
        image: Image,
        children: Option<u32>,
        options: DeliveryOptions,
    ) -> Result<(), StopReason> {
        self.store_child_environment()?;
        while self.update_state(|core, id, _| core.node.reclaim_shares(id, children))?.is_pending()
        {
            Box::pin(tokio::time::sleep(RECLAIM_POLL_INTERVAL)).await;
        }
        let begin = |node: &mut Node, id: &AgentId, image| {
            node.submit_agent(id, to, options, children, image)
        };
        self.run_migration(fingerprint, to, image, begin).await
    }

    /// Starts the migration of `image`, unless it began before a restart, and waits for the
    /// outcome.
    async fn run_migration(
        &mut self,
        fingerprint: Fingerprint,
        to: &str,
        image: Image,
        begin: impl Fn(&mut Node, &AgentId, Image) -> Result<(), Error>,
    ) -> Result<(), StopReason> {
        if !self.is_here(to)
            && let HostMode::Ephemeral { advice } = &self.host.mode
        {
            let fault =
                Fault::agent(AgentFault::Unreachable, format!("can't reach {to}: {advice}"));
            return self.send_answer(fingerprint, &Err(fault));
        }
        // Nothing is saved for this, so even an agent that is too large to save can catch it.
        let size = image.bytes.len();
        if let Err(error) = self.host.read_state(|core| core.node.check_image_size(&self.id, size))
        {
            return self.send_answer(fingerprint, &Err(error.into()));
        }
        let mut image = Some(image);
        self.run_transaction(fingerprint, |core, id| {
            let mut outcome = core.node.poll_migration_outcome(id);
            if let (None, Some(image)) = (&outcome, image.take()) {
                outcome = match begin(&mut core.node, id, image) {
                    Ok(()) => core.node.poll_migration_outcome(id),
                    Err(error) => Some(Poll::Ready(Err(error))),
                };
            }
            let child = |id: AgentId| AgentReply::Id(id.to_string());
            outcome.unwrap_or(Poll::Pending).map(|outcome| to_answer(outcome.map(child)))
        })
        .await
    }

    fn is_here(&self, host: &str) -> bool {
        self.host.read_state(|core| core.node.is_local_host(host))
    }

    fn store_child_environment(&mut self) -> Result<(), StopReason> {
        let environment = Box::new(self.system.environment().clone());
        self.update_state(|core, id, _| {
            if let Some(handle) = core.local_agents.get_mut(id) {
                handle.child_environment = Some(environment);
            }
        })
    }

    async fn look_up_with_timeout(
        &mut self,
        fingerprint: Fingerprint,
        name: &str,
        timeout: Duration,
    ) -> Result<(), StopReason> {
        let unavailable =
            || Err(Fault::agent(AgentFault::Timeout, "the name server gave no answer"));
        let lookup = self.run_transaction(fingerprint, |core, id| {
            core.node.look_up_name(id, name).map(|listing| match listing {
                Ok(_) | Err(Error::Name(NameError::Unknown(_) | NameError::Mistyped { .. })) => {
                    to_holder_answer(listing)
                }
                Err(_) => unavailable(),
            })
        });
        crate::util::with_optional_timeout(Some(timeout), lookup).await.unwrap_or_else(|| {
            // A late answer would be out of date when the name is next looked up.
            self.cancel_pending_requests()?;
            self.send_answer(fingerprint, &unavailable())
        })
    }

    async fn send_with_timeout(
        &mut self,
        fingerprint: Fingerprint,
        to: &Address,
        text: &str,
        time: Duration,
    ) -> Result<(), StopReason> {
        let sending = self.run_transaction(fingerprint, |core, id| {
            core.node.send_message(id, to, 0, text).map(to_done_answer)
        });
        crate::util::with_optional_timeout(Some(time), sending).await.unwrap_or_else(|| {
            let fault = Fault::agent(AgentFault::Timeout, "the recipient can't take mail now");
            self.send_answer(fingerprint, &Err(fault))
        })
    }

    async fn serve_receive(
        &mut self,
        fingerprint: Fingerprint,
        from: Option<Address>,
        timeout: Option<Duration>,
    ) -> Result<(), StopReason> {
        let host = self.host.clone();
        let take = |core: &mut HostState, id: &AgentId| {
            let message = core.node.receive_message(id, from.as_ref(), |_| 100);
            let message = message.map_ok(|mut message| {
                cap_confidence(&host, &core.node, &mut message.security);
                AgentReply::Message(message)
            });
            message.map(to_answer)
        };
        self.wait_for_answer(fingerprint, State::Receiving, timeout, take).await
    }

    /// Waits until `attempt` has an answer or `timeout` expires. The timeout also elapses while the
    /// host is stopped.
    async fn wait_for_answer(
        &mut self,
        fingerprint: Fingerprint,
        activity: State,
        timeout: Option<Duration>,
        attempt: impl Fn(&mut HostState, &AgentId) -> Poll<Answer>,
    ) -> Result<(), StopReason> {
        self.host.wait_for_commit_capacity().await;
        if self.try_transaction(fingerprint, false, &attempt)?.is_ready() {
            return Ok(());
        }
        let remaining = timeout.map(|timeout| self.start_timer(fingerprint, timeout));
        if remaining == Some(Duration::ZERO) && self.idle.is_none() {
            return self.send_answer(fingerprint, &DONE);
        }
        let wait = self.plan_wait(activity, remaining);
        self.update_state(|core, id, _| core.node.set_activity(id, activity))?;
        match crate::util::with_optional_timeout(
            wait.timeout,
            self.run_transaction(fingerprint, attempt),
        )
        .await
        {
            Some(answered) => answered?,
            None => wait.handle_timeout().and_then(|()| self.send_answer(fingerprint, &DONE))?,
        }
        self.update_state(|core, id, _| core.node.set_activity(id, State::Running))
    }

    /// Returns the remaining time of a wait of `timeout`. Wall-clock time matters only across a
    /// restart: a running host uses boot time, which is monotonic.
    fn start_timer(&mut self, fingerprint: Fingerprint, timeout: Duration) -> Duration {
        let now = get_current_time().as_millis();
        if let Some(Mark::Until(until)) = self.journal.mark() {
            return compute_remaining_time(until, now, timeout);
        }
        if !timeout.is_zero() {
            let millis = u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX);
            self.journal.set_mark(fingerprint, Mark::Until(now.saturating_add(millis)));
        }
        timeout
    }

    async fn serve_checkpoint(&mut self, fingerprint: Fingerprint) -> Result<(), StopReason> {
        let resumed = self.journal.mark() == Some(Mark::Checkpoint);
        if !resumed {
            self.journal.set_mark(fingerprint, Mark::Checkpoint);
            self.save_image()?;
            self.host.wait_until_durable().await;
        }
        self.send_answer(fingerprint, &Ok(Reply::Agent(AgentReply::Checkpoint { resumed })))
    }
}
