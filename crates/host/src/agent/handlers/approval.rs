//! Requests that the access controller cannot grant by itself: a manager's script runs, or the
//! agent waits for the host's owner. Every decision is written to the audit log.

use std::time::{Duration, Instant};

use wayfare_engine::agent::AgentReply;
use wayfare_engine::{Fault, Reply};
use wayfare_protocol::{AgentId, State};

use crate::access::{AccessQuery, Escalation, Grantor, ManagerDecision};
use crate::agent::journal::Fingerprint;
use crate::agent::{AgentTask, StopReason, managers};
use crate::store::{Approval, AuditEvent};

/// How often an agent that waits for approval checks for a policy change.
const POLICY_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The longest request that a person is asked to read and approve, in bytes.
const MAX_REQUEST_BYTES: usize = 8 << 10;
/// An agent's denials are logged up to this many a minute.
const DENIALS_PER_MINUTE: u32 = 60;

/// The approval state that an agent's task keeps between requests.
#[derive(Default)]
pub(in crate::agent) struct ApprovalState {
    /// It is known to have no request for approval. After a restart that is not known.
    has_none_open: bool,
    /// When the current minute of denials began, and how many it has had.
    denials: Option<(Instant, u32)>,
}

impl ApprovalState {
    /// Returns the line to log for `denial`, or `None` if the agent is over its rate limit.
    fn rate_limit_denial(&mut self, denial: String) -> Option<String> {
        let current = self.denials.filter(|(since, _)| since.elapsed().as_secs() < 60);
        let (since, earlier) = current.unwrap_or_else(|| (Instant::now(), 0));
        self.denials = Some((since, earlier.saturating_add(1)));
        match earlier {
            ..DENIALS_PER_MINUTE => Some(denial),
            DENIALS_PER_MINUTE => Some("and more, which are left out for up to a minute".into()),
            _ => None,
        }
    }
}

impl AgentTask {
    pub(in crate::agent) async fn serve_require(
        &mut self,
        fingerprint: Fingerprint,
        kind: &str,
        target: &str,
        quantity: Option<&str>,
    ) -> Result<(), StopReason> {
        let directory = self.system.environment().working_directory.clone();
        self.system.gate.expire_grants();
        loop {
            let result = self.system.gate.require_permission(kind, target, quantity, &directory);
            if let Some(result) = self.resolve_access_result(result).await? {
                return self
                    .send_answer(fingerprint, &result.map(|()| Reply::Agent(AgentReply::Done)));
            }
        }
    }

    /// Audits the access controller's `result` and resolves any escalation. Returns `None` if the
    /// request must be retried.
    pub(in crate::agent) async fn resolve_access_result<T>(
        &mut self,
        mut result: Result<T, Fault>,
    ) -> Result<Option<Result<T, Fault>>, StopReason> {
        if self.system.gate.get_visitor().is_none() {
            return Ok(Some(result));
        }
        self.flush_audit_events().await?;
        if let Some(escalation) = self.system.gate.take_escalation() {
            let settled = Box::pin(self.resolve_escalation(escalation)).await?;
            self.flush_audit_events().await?;
            match settled {
                Ok(()) => return Ok(None),
                Err(denial) => result = Err(denial),
            }
        }
        if !std::mem::replace(&mut self.system.approvals.has_none_open, true) {
            self.update_state(|core, id, _| core.withdraw_approval(id))?;
        }
        Ok(Some(result))
    }

    async fn resolve_escalation(
        &mut self,
        escalation: Escalation,
    ) -> Result<Result<(), Fault>, StopReason> {
        let requester = self.system.gate.get_visitor().cloned().unwrap_or_default();
        let grantor = match managers::decide_escalation(
            &self.host,
            &self.id,
            &requester,
            &escalation,
        )
        .await
        {
            ManagerDecision::Grant => Grantor::Script,
            ManagerDecision::Deny(reason) => {
                return Ok(Err(self.system.gate.record_denial(reason)));
            }
            ManagerDecision::Ask => {
                let approval = build_approval(&self.id, &requester.owner, &escalation);
                let refusal = |reason| {
                    let (host, owner, question) =
                        (&requester.host, &requester.owner, &escalation.query);
                    format!("{host} does not let {owner}'s agent {question}: {reason}")
                };
                let reason = if approval.request.len() > MAX_REQUEST_BYTES {
                    Some("the request is too long to be put to the host's owner")
                } else {
                    match self.await_approval(approval).await? {
                        None => return Ok(Ok(())),
                        Some(approved) => (!approved).then_some("the host's owner said no"),
                    }
                };
                if let Some(reason) = reason {
                    return Ok(Err(self.system.gate.record_denial(refusal(reason))));
                }
                Grantor::Owner
            }
        };
        if let AccessQuery::Have(amount) = escalation.query {
            self.agent.account().raise_limit(amount);
            self.journal.require_image();
        }
        Ok(self.system.gate.apply_approval(escalation, grantor))
    }

    /// Waits for the owner's decision. Returns `None` if the policy changes first.
    async fn await_approval(&mut self, approval: Approval) -> Result<Option<bool>, StopReason> {
        // A restarted host must bring the agent back to this very request.
        self.save_state()?;
        self.system.approvals.has_none_open = false;
        self.update_state(|core, id, _| {
            core.request_approval(approval);
            core.node.set_activity(id, State::WaitingForApproval);
        })?;
        let decision = loop {
            let decision = self.update_state(|core, id, _| core.take_decision(id))?;
            if decision.is_some() || self.system.gate.has_policy_changed() {
                break decision;
            }
            tokio::time::timeout(POLICY_POLL_INTERVAL, self.wait_for_wake()).await.ok();
        };
        self.update_state(|core, id, _| core.node.set_activity(id, State::Running))?;
        Ok(decision)
    }

    async fn flush_audit_events(&mut self) -> Result<(), StopReason> {
        for (event, detail) in self.system.gate.take_events() {
            let detail = match event {
                AuditEvent::Denied => self.system.approvals.rate_limit_denial(detail),
                _ => Some(detail),
            };
            let Some(detail) = detail else { continue };
            self.update_state(|core, id, _| core.record_audit_event(id, event, &detail))?;
            self.host.wait_for_commit_capacity().await;
        }
        Ok(())
    }
}

/// Creates the request for `escalation`. Its number is assigned later.
fn build_approval(agent: &AgentId, owner: &str, escalation: &Escalation) -> Approval {
    let prefix = match escalation.grant() {
        Some(wayfare_os::Grant::Exec(program)) if !program.confine => "unconfined: ",
        _ => "",
    };
    Approval {
        number: 0,
        agent: agent.clone(),
        owner: owner.to_owned(),
        at: crate::util::get_current_time().as_millis(),
        request: format!("{prefix}{}", wayfare_policy::quote_words(&escalation.to_words())),
        rule: escalation.grant().and_then(wayfare_policy::build_exact_rule),
        via: escalation.untrusted.clone(),
        decision: None,
    }
}
