//! Deciding whether this host's store is the true successor of its earlier runs.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::members::MemberEndpoints;
use crate::node::action::{Action, InboundMigration};
use crate::node::components::{Replication, ReplicationMut};
use crate::node::event::NodeEvent;
use crate::node::network::path::NetworkPath;
use crate::node::scheduler::{TaskKey, Uptime};
use crate::wire::checkpoint::{
    Checkpoint, Conflict, ConflictKind, ObservedHistory, Relation, compare_runs,
};
use crate::{AgentId, Name, Time};

/// A member that only dials out may take 45 seconds to notice that its link to this host is dead.
const VERIFICATION_TIMEOUT: Duration = Duration::from_secs(60);
/// How long agents that were not in the copied store wait. They have no earlier work to repeat.
const NEW_AGENT_TIMEOUT: Duration = Duration::from_secs(5);
/// The time that an idle original gets to object, after a witness has accepted a copy of it.
const OBJECTION_PERIOD: Duration = Duration::from_secs(1);
const VERIFICATION_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Which files held the store when it was last opened.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::node) struct StoreLocation {
    fingerprint: u64,
    /// False from a change of `fingerprint` until the witnesses have been asked.
    is_verified: bool,
}

/// The wait of a copied store for its witnesses, and the work that is deferred meanwhile.
#[derive(Default)]
pub(in crate::node) struct Verification {
    stored_agents: BTreeSet<AgentId>,
    responders: BTreeSet<Name>,
    first_response: Option<Uptime>,
    pub deferred_outbound: BTreeSet<AgentId>,
    deferred_inbound: Vec<InboundMigration>,
    /// Whether [`NEW_AGENT_TIMEOUT`] has passed.
    pub allows_new_agents: bool,
}

impl Replication<'_> {
    /// See [`Node::describe_refusal`](crate::Node::describe_refusal).
    pub fn describe_refusal(self) -> Option<String> {
        self.network.identity.refusal.map(|kind| kind.describe(self.context.name.as_str(), true))
    }

    /// Returns whether agent `id` must not run, because another copy of the store may have run it.
    pub fn is_awaiting_store_verification(self, id: &AgentId) -> bool {
        let verification = self.replication.verification.as_ref();
        self.network().is_refused() || verification.is_some_and(|it| it.stored_agents.contains(id))
    }

    /// An answer from a hub or a cluster witness suffices once the other hubs have answered or
    /// failed. Without one, as on the only hub, every member is awaited.
    fn is_awaiting_witnesses(self, verification: &Verification) -> bool {
        let Verification { responders, first_response, .. } = verification;
        let is_silent = |host: &Name| {
            self.network().exchanges_checkpoints_with(host) && !responders.contains(host)
        };
        let has_responded = |host: &Name| responders.contains(host);
        if first_response.is_some_and(|time| self.context.scheduler.now() < time + OBJECTION_PERIOD)
        {
            true
        } else if self
            .network()
            .hubs()
            .iter()
            .chain(&self.network().list_cluster_witnesses())
            .any(has_responded)
        {
            self.network()
                .hubs()
                .iter()
                .any(|hub| is_silent(hub) && !self.network().is_undialable(hub))
        } else {
            self.context.iter_members().any(|member| is_silent(member.name()))
        }
    }
}

impl ReplicationMut<'_> {
    /// Restores a stored refusal. Call it before any link is dialled.
    pub fn resume_identity(&mut self) {
        // Attempt numbers are never shown, so every start can skip those that a lost run may have used.
        self.context.records.serial_floor = self.context.now.as_millis().saturating_mul(1000);
        let kind =
            self.replication.tables.conflicts.get(&self.context.name).map(|conflict| conflict.kind);
        self.network.identity.refusal = kind.filter(|&kind| kind != ConflictKind::Cloned);
        if let Some(reason) = self.view().describe_refusal() {
            self.context.log_notice(reason);
        }
    }

    /// See [`Node::set_store_fingerprint`](crate::Node::set_store_fingerprint).
    pub fn set_store_fingerprint(&mut self, fingerprint: u64) {
        let stored = self.replication.tables.location.get(&()).copied();
        let is_copy = stored.is_some_and(|location| location.fingerprint != fingerprint);
        if is_copy || stored.is_none() {
            self.replication
                .tables
                .location
                .insert((), StoreLocation { fingerprint, is_verified: !is_copy });
        }
        if is_copy {
            self.skip_used_numbers(self.context.now);
            self.context.log_notice(format!(
                "this home was moved, copied or restored from a snapshot, so agent ids and order numbers continue from {}",
                self.context.now.as_millis()
            ));
        }
        if is_copy || stored.is_some_and(|location| !location.is_verified) {
            let stored_agents = self.context.records.local_agents.keys().cloned().collect();
            self.replication.verification =
                Some(Verification { stored_agents, ..Default::default() });
            self.context.scheduler.schedule_now(TaskKey::Verification);
        }
    }

    /// Returns `migration` if the host may decide on it now, and otherwise defers it.
    pub fn defer_inbound_migration(
        &mut self,
        migration: InboundMigration,
    ) -> Option<InboundMigration> {
        match &mut self.replication.verification {
            _ if self.network.identity.refusal.is_some() => None,
            Some(verification)
                if migration.from != self.context.name && !verification.allows_new_agents =>
            {
                verification.deferred_inbound.push(migration);
                None
            }
            _ => Some(migration),
        }
    }

    pub fn poll_verification(&mut self) {
        let verification =
            self.replication.verification.as_ref().filter(|_| !self.network().is_refused());
        let Some(verification) = verification else { return };
        if self.context.scheduler.now() < VERIFICATION_TIMEOUT
            && self.view().is_awaiting_witnesses(verification)
        {
            if self.context.scheduler.now() >= NEW_AGENT_TIMEOUT && !verification.allows_new_agents
            {
                self.release_deferred_work();
            }
            return self
                .context
                .scheduler
                .schedule_after(VERIFICATION_POLL_INTERVAL, TaskKey::Verification);
        }
        self.release_deferred_work();
        self.replication.verification = None;
        self.mark_location_verified();
        self.context.emit(NodeEvent::JobQueuesUnblocked);
        self.context.scheduler.schedule_now(TaskKey::InitialSync);
    }

    /// Retries the deferred migrations. Those of agents that await verification are deferred again.
    fn release_deferred_work(&mut self) {
        let Some(verification) = &mut self.replication.verification else { return };
        verification.allows_new_agents = true;
        for id in std::mem::take(&mut verification.deferred_outbound) {
            self.context.scheduler.schedule_now(TaskKey::Migration(id));
        }
        for migration in std::mem::take(&mut verification.deferred_inbound) {
            self.context.action_queue.push_immediate(Action::Admit(migration));
        }
    }

    pub fn mark_location_verified(&mut self) {
        if let Some(location) = self.replication.tables.location.get_mut(&()) {
            location.is_verified = true;
        }
    }

    pub(super) fn handle_observed_history(
        &mut self,
        witness: &Name,
        path: &NetworkPath,
        history: &ObservedHistory,
    ) {
        let ObservedHistory { accepted, rejected } = history;
        for checkpoint in std::iter::once(accepted).chain(rejected) {
            if !self.network().is_refused() && checkpoint.is_authentic(self.network().get_mac_key())
            {
                self.verify_checkpoint(witness, path, checkpoint);
            }
        }
        if let Some(verification) = &mut self.replication.verification {
            verification.responders.insert(witness.clone());
            verification.first_response.get_or_insert(self.context.scheduler.now());
        }
    }

    fn verify_checkpoint(&mut self, witness: &Name, path: &NetworkPath, observed: &Checkpoint) {
        match self.network().get_epoch().cmp(&observed.epoch) {
            Ordering::Less => return self.refuse_store(ConflictKind::Superseded, observed.epoch),
            Ordering::Greater => return,
            Ordering::Equal => {}
        }
        let (current_run, observed_runs) = (self.network_mut().ensure_run(), observed.list_runs());
        // The listed runs come first, so that this host and the witness reach the same result.
        let relation = match compare_runs(&self.network().list_recent_runs(), &observed_runs) {
            Relation::Disjoint => {
                let all_runs: Vec<_> = self.network.tables.runs.values().copied().collect();
                compare_runs(&all_runs, &observed_runs)
            }
            relation => relation,
        };
        match relation {
            Relation::Descendant => {}
            Relation::Disjoint if current_run.number > observed.run_number() => {}
            Relation::WinningBranch => self.handle_refused_clone(observed.run_id()),
            // A copy continues from the present state of this run. One more step makes that a fork.
            Relation::Ancestor if observed_runs.contains(&current_run) => {
                self.network_mut().increment_step();
                self.network_mut().send_checkpoint(witness, path);
                self.handle_refused_clone(observed.run_id());
            }
            Relation::Ancestor | Relation::LosingBranch | Relation::Disjoint => {
                self.refuse_store(ConflictKind::RolledBack, observed.epoch);
            }
        }
    }

    /// Keeps this copy clear of the ids that the losing copy may have used, and tells the
    /// witnesses.
    fn handle_refused_clone(&mut self, rejected_run_id: u64) {
        let (kind, epoch) = (ConflictKind::Cloned, self.network().get_epoch());
        let conflict = Conflict { kind, epoch, rejected_run_id, detected: self.context.now };
        if self.store_conflict(&self.context.name.clone(), conflict) {
            self.skip_used_numbers(self.context.now);
            self.network_mut().increment_step();
            self.republish_endpoints();
        }
    }

    fn republish_endpoints(&mut self) {
        let endpoints = self.replication.own_endpoints.take();
        let endpoints =
            endpoints.unwrap_or_else(|| self.context.get_own_member().endpoints.body.clone());
        let own_record = self.context.get_own_member().clone();
        self.network_mut().publish_endpoints(own_record, endpoints);
    }

    /// Handles a change by which a peer's record of this host replaced `previous`. Only another
    /// copy of this home can have signed different endpoints with the same key.
    pub(super) fn handle_own_endpoints_change(&mut self, previous: MemberEndpoints) {
        if self.context.get_own_member().endpoints.body == previous
            || self.network().is_identity_invalid()
            || self.context.get_own_member().is_name_server()
        {
            return;
        }
        let epoch = self.network().get_epoch();
        if epoch > previous.reinstalled {
            return self.refuse_store(ConflictKind::Superseded, epoch);
        }
        let has_precedence = epoch < previous.reinstalled
            || self.view().get_active_conflict(&self.context.name).is_some();
        self.replication.own_endpoints.get_or_insert(previous);
        if has_precedence {
            self.republish_endpoints();
        }
    }

    fn refuse_store(&mut self, kind: ConflictKind, epoch: Option<Time>) {
        let rejected_run_id = self.network.links.run_id();
        let conflict = Conflict { kind, epoch, rejected_run_id, detected: self.context.now };
        self.replication.tables.conflicts.insert(self.context.name.clone(), conflict);
        self.network.identity.refusal = Some(kind);
        self.context.log_notice(kind.describe(self.context.name.as_str(), true));
        self.network_mut().close_all_links();
        self.network_mut().reset_brokers();
        self.context.action_queue.push_immediate(Action::StoreRefused);
    }
}
