//! Admission, approval requests and the audit log.

use std::collections::HashMap;
use std::sync::Arc;

use wayfare_protocol::{AgentId, InboundMigration, MigrationRejection};

use super::{Host, HostState};
use crate::store::{Approval, AuditEvent, Store, StoreError, build_audit_entry};

pub(crate) struct Approvals {
    open: HashMap<AgentId, Approval>,
    last_number: u32,
}

impl Approvals {
    pub(super) fn load(store: &Store) -> Result<Self, StoreError> {
        let (open, last_number) = store.load_approvals()?;
        Ok(Self { open: open.into_iter().map(|it| (it.agent.clone(), it)).collect(), last_number })
    }

    /// Returns the undecided requests, oldest first.
    pub fn list_pending(&self) -> Vec<Approval> {
        let mut pending: Vec<_> =
            self.open.values().filter(|it| it.decision.is_none()).cloned().collect();
        pending.sort_by_key(|approval| approval.number);
        pending
    }
}

impl Host {
    /// Rejects `migration` if the policy does not admit its owner. Returns whether it was rejected.
    pub fn reject_if_not_admitted(self: &Arc<Self>, migration: &InboundMigration) -> bool {
        let InboundMigration { credentials, migration_id, from, .. } = migration;
        let Some(policy) = self.get_policy().filter(|_| credentials.has_left_home()) else {
            return false;
        };
        let (policy, owner) = (policy.get_current(), credentials.owner());
        self.update_state(|core| {
            if policy.is_owner_admitted(owner.as_str(), owner == core.node.get_own_member().owner())
            {
                return false;
            }
            let reason = format!(
                "{owner}'s agents may not enter. To permit it, run on {}: wayfare admit {owner}",
                core.node.get_own_member().name()
            );
            core.node
                .admit_migration(migration_id.clone(), Err(MigrationRejection::Policy(reason)));
            let detail = format!("from {from}");
            core.changes.add_audit_entry(build_audit_entry(
                owner,
                credentials.id(),
                AuditEvent::Refused,
                &detail,
            ));
            true
        })
    }
}

impl HostState {
    /// Adds `event` about local agent `id` to the audit log.
    pub fn record_audit_event(&mut self, id: &AgentId, event: AuditEvent, detail: &str) {
        if let Some(credentials) = self.node.get_credentials(id) {
            self.changes.add_audit_entry(build_audit_entry(credentials.owner(), id, event, detail));
        }
    }

    /// Logs the arrival of agent `id`, unless it has never left home.
    pub fn audit_arrival(&mut self, id: &AgentId) {
        let Some(credentials) = self.node.get_credentials(id).filter(|it| it.has_left_home())
        else {
            return;
        };
        let route: Vec<_> = credentials.list_visited_hosts().map(|host| host.as_str()).collect();
        let detail = format!("has run on {}", route.join(", "));
        self.record_audit_event(id, AuditEvent::Arrived, &detail);
    }

    /// Submits `approval` to the owner, unless the agent made the same request before a restart.
    pub fn request_approval(&mut self, mut approval: Approval) {
        let id = approval.agent.clone();
        let is_same =
            |open: &Approval| (&open.request, &open.rule) == (&approval.request, &approval.rule);
        if self.approvals.open.get(&id).is_some_and(is_same) {
            return;
        }
        self.withdraw_approval(&id);
        self.approvals.last_number += 1;
        approval.number = self.approvals.last_number;
        self.record_audit_event(
            &id,
            AuditEvent::Asked,
            &format!("request {}: {}", approval.number, approval.request),
        );
        self.changes.record_approval(approval.number, Some(approval.clone()));
        self.approvals.open.insert(id, approval);
    }

    /// Records the decision on request `number`. Returns `false` if no such request is pending.
    pub fn decide_approval(&mut self, number: u32, approved: bool) -> bool {
        let mut open = self.approvals.open.values_mut();
        let Some(approval) = open.find(|it| it.number == number && it.decision.is_none()) else {
            return false;
        };
        approval.decision = Some(approved);
        self.changes.record_approval(number, Some(approval.clone()));
        if let Some(agent) = self.local_agents.get(&approval.agent) {
            agent.signals.wake();
        }
        true
    }

    pub fn take_decision(&mut self, id: &AgentId) -> Option<bool> {
        let decision = self.approvals.open.get(id)?.decision?;
        self.withdraw_approval(id);
        Some(decision)
    }

    pub fn withdraw_approval(&mut self, id: &AgentId) {
        if let Some(approval) = self.approvals.open.remove(id) {
            self.changes.record_approval(approval.number, None);
        }
    }
}
