//! Access control: the single check between an agent and the operating system.
//!
//! A visitor's access lists start empty. When a request needs a permission that they lack, an
//! [`AccessQuery`] goes to a resource manager, its grants are added to the lists, and the request
//! is retried. The default manager is the policy. A query that it delegates to a script or to the
//! host's owner is denied provisionally and kept as an [`Escalation`], which the host resolves
//! before it retries. Only the lists are enforced, so another manager changes who decides and
//! nothing else.

mod dry_run;
mod escalation;
mod manager;
mod query;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use wayfare_engine::os::{OsReply, OsRequest};
use wayfare_engine::{AgentFault, Fault};
use wayfare_os::{AccessError, AccessLists, Grant, Permission, Principal, ResolvedGrant, Session};
use wayfare_policy::{LivePolicy, Policy, Visitor, quote_words};

pub(crate) use dry_run::DryRunRequest;
pub use escalation::{Escalation, Grantor, ManagerDecision};
pub use manager::{PolicyDecision, PolicyManager};
pub use query::{AccessQuery, QueryError};

use crate::store::AuditEvent;

/// Checks one agent's requests against its permissions.
pub struct AccessController(Option<Box<VisitorAccess>>);

struct VisitorAccess {
    manager: PolicyManager,
    lists: AccessLists,
    /// The policy that the lists were filled under.
    policy: Arc<Policy>,
    temporary_grants: escalation::TemporaryGrants,
    escalation: Option<Box<Escalation>>,
    /// A quantity that has just been approved. No access list holds quantities, so this field
    /// answers the retry.
    approved_quantity: Option<AccessQuery>,
    /// Decisions that are not in the audit log yet.
    events: Vec<(AuditEvent, String)>,
}

impl VisitorAccess {
    /// Revokes all grants from an earlier policy. Those that still apply are granted again at their
    /// next use.
    fn refresh_policy(&mut self) {
        let policy = self.manager.get_policy();
        if !Arc::ptr_eq(&policy, &self.policy) {
            self.lists.remove_leased_grants();
            self.policy = policy;
        }
    }
}

impl AccessController {
    /// Creates the controller for an agent that has never left home, and so has its user's
    /// permissions.
    pub fn for_owner() -> Self {
        Self(None)
    }

    /// Creates the controller for any other agent. `launch_grants` come from `run --allow`, and
    /// apply only at its home.
    pub fn for_visitor(policy: LivePolicy, visitor: Visitor, launch_grants: Vec<Grant>) -> Self {
        let (lists, current) =
            (AccessLists::new(policy.protected_directory()), policy.get_current());
        Self(Some(Box::new(VisitorAccess {
            manager: PolicyManager::new(policy, visitor, launch_grants),
            lists,
            policy: current,
            temporary_grants: escalation::TemporaryGrants::default(),
            escalation: None,
            approved_quantity: None,
            events: Vec::new(),
        })))
    }

    /// Lets a visitor read its attachments, `files`, regardless of the policy.
    pub fn with_attachments(mut self, files: Vec<std::path::PathBuf>) -> Self {
        if let Some(access) = &mut self.0 {
            files.into_iter().for_each(|file| access.lists.add_attachment(file));
        }
        self
    }

    /// Returns the next query that a manager must answer before `request` can proceed.
    pub fn find_missing_permission(
        &mut self,
        session: &Session,
        request: &OsRequest,
    ) -> Option<AccessQuery> {
        session.find_missing_permission(request, self.get_principal()).map(AccessQuery::Use)
    }

    /// Adds `grants` to the access lists. Returns whether any of them is new.
    pub fn add_grants(&mut self, grants: Vec<ResolvedGrant>) -> bool {
        let Some(access) = &mut self.0 else { return false };
        grants.into_iter().filter(|granted| access.lists.add(granted.clone())).count() > 0
    }

    /// Acquires every permission that `request` needs, so that a denial precedes any blocking.
    pub fn authorize_request(
        &mut self,
        session: &Session,
        request: &OsRequest,
    ) -> Result<(), Fault> {
        while let Some(AccessQuery::Use(permission)) =
            self.find_missing_permission(session, request)
        {
            self.acquire_permission(permission)?;
        }
        Ok(())
    }

    /// Requests a permission before its use, for the script command `require`. A relative path is
    /// resolved against `directory`.
    pub fn require_permission(
        &mut self,
        kind: &str,
        subject: &str,
        quantity: Option<&str>,
        directory: &Path,
    ) -> Result<(), Fault> {
        let question = AccessQuery::parse(kind, subject, quantity, directory);
        match question.map_err(|error| Fault::agent(AgentFault::Refused, error.to_string()))? {
            AccessQuery::Use(permission) if matches!(self.get_principal(), Principal::Visitor(lists) if lists.covers(&permission)) => {
                Ok(())
            }
            question => self.query_manager(&question).map(drop),
        }
    }

    /// Performs a request if the policy allows it. Dropping the future cancels it.
    pub async fn perform_request(
        &mut self,
        session: &mut Session,
        request: &OsRequest,
    ) -> Result<OsReply, Fault> {
        let reply = loop {
            match session.perform_request(request, self.get_principal()).await {
                Ok(reply) => break Ok(reply),
                Err(AccessError::MissingPermission(permission)) => {
                    self.acquire_permission(permission)?
                }
                Err(AccessError::Forbidden(reason)) => break Err(self.deny_with_reason(&reason)),
                Err(AccessError::Fault(fault)) => break Err(fault),
            }
        };
        if let Some(access) = &mut self.0 {
            access.temporary_grants.consume_exec_grants(&mut access.lists, request);
        }
        let reply = reply?;
        // The grant may have been withdrawn while this waited.
        if let OsRequest::Read { wait: true, .. } | OsRequest::Accept { wait: true, .. } = request {
            // What was read can't be read again, so there is no second try.
            self.authorize_request(session, request)
                .inspect_err(|_| drop(self.take_escalation()))?;
        }
        Ok(reply)
    }

    /// Returns the visitor, or `None` if the agent has its user's permissions.
    pub fn get_visitor(&self) -> Option<&Visitor> {
        self.0.as_ref().map(|access| access.manager.visitor())
    }

    /// Revokes the leased grants if the route of `visitor` has changed.
    pub fn update_route(&mut self, visitor: Visitor) {
        if let Some(access) =
            self.0.as_mut().filter(|it| it.manager.visitor().route != visitor.route)
        {
            access.manager.set_visitor(visitor);
            access.lists.remove_leased_grants();
        }
    }

    /// Removes expired temporary grants. Call it between requests.
    pub fn expire_grants(&mut self) {
        if let Some(access) = &mut self.0 {
            access.temporary_grants.remove_expired(&mut access.lists, Instant::now);
        }
    }

    /// Returns the escalation behind the last denial, if a script or the owner may still approve
    /// it.
    pub fn take_escalation(&mut self) -> Option<Escalation> {
        self.0.as_mut()?.escalation.take().map(|escalation| *escalation)
    }

    /// Adds the grants of `escalation`, which `grantor` has approved, to the access lists.
    pub fn apply_approval(
        &mut self,
        escalation: Escalation,
        grantor: Grantor,
    ) -> Result<(), Fault> {
        let Some(access) = &mut self.0 else { return Ok(()) };
        access.refresh_policy();
        let by = match grantor {
            Grantor::Script => format!("the {} manager", escalation.get_manager()),
            Grantor::Owner => "the host's owner".to_owned(),
        };
        access.events.push((
            AuditEvent::Granted,
            format!("by {by}: {}", quote_words(&escalation.to_words())),
        ));
        let Some(granted) = escalation.grant else {
            access.approved_quantity = Some(escalation.query);
            return Ok(());
        };
        access.temporary_grants.add(granted.grant(), grantor);
        self.add_grants(escalation.additional_grants);
        if self.add_grants(vec![granted]) {
            return Ok(());
        }
        Err(self.deny_with_reason(&format!(
            "the grant to {} does not cover this use",
            escalation.query
        )))
    }

    /// Records a denial for the audit log, and returns the fault that the script receives.
    pub fn record_denial(&mut self, message: String) -> Fault {
        self.record_event(AuditEvent::Denied, message.clone());
        Fault::agent(AgentFault::Denied, message)
    }

    fn record_event(&mut self, event: AuditEvent, detail: String) {
        if let Some(access) = &mut self.0 {
            access.events.push((event, detail));
        }
    }

    pub(crate) fn take_events(&mut self) -> Vec<(AuditEvent, String)> {
        self.0.as_mut().map(|access| std::mem::take(&mut access.events)).unwrap_or_default()
    }

    /// Returns whether the policy in force differs from the one that this controller last loaded.
    pub fn has_policy_changed(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|access| !Arc::ptr_eq(&access.manager.get_policy(), &access.policy))
    }

    fn get_principal(&mut self) -> Principal<'_> {
        let Some(access) = &mut self.0 else { return Principal::Own };
        if !access.lists.is_empty() {
            access.refresh_policy();
        }
        Principal::Visitor(&access.lists)
    }

    fn acquire_permission(&mut self, permission: Permission) -> Result<(), Fault> {
        if self.query_manager(&AccessQuery::Use(permission.clone()))? {
            return Ok(());
        }
        Err(self.deny_with_reason(&format!(
            "the grant to {permission} leads elsewhere through a link that visitors can change"
        )))
    }

    fn query_manager(&mut self, question: &AccessQuery) -> Result<bool, Fault> {
        let Some(access) = &mut self.0 else { return Ok(false) };
        if access.approved_quantity.take().as_ref() == Some(question) {
            return Ok(false);
        }
        access.refresh_policy();
        match access.manager.decide_query(question) {
            PolicyDecision::Grant(grants) => {
                let has_new_grants = self.add_grants(grants);
                if has_new_grants {
                    self.record_event(
                        AuditEvent::Granted,
                        format!("by the policy: {}", quote_words(&question.to_words())),
                    );
                }
                Ok(has_new_grants)
            }
            PolicyDecision::Deny(message) => Err(self.record_denial(message)),
            PolicyDecision::Escalate(escalation) => {
                access.escalation = Some(escalation);
                let message = format!("the agent needs approval to {question}");
                Err(Fault::agent(AgentFault::Denied, message))
            }
        }
    }

    fn deny_with_reason(&mut self, reason: &str) -> Fault {
        let Visitor { host, owner, .. } = self.get_visitor().cloned().unwrap_or_default();
        self.record_denial(format!("{host} denies {owner}'s agent: {reason}"))
    }
}
