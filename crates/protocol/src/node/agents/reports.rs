//! Reporting an agent's location, output and result to its home.
//!
//! Whatever the home has not acknowledged is the agent's *pending report*, which migrates with the
//! agent. One host at a time therefore has all of it, output arrives in order, and an offline
//! former host blocks nothing. When the agent ends, its last host keeps the report until the home
//! acknowledges it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::crypto::seal::Seal;
use crate::node::components::{Agents, AgentsMut};
use crate::node::context::usage::UndeliveredBytes;
use crate::node::network::path::NetworkPath;
use crate::node::scheduler::TaskKey;
use crate::store::PayloadKey;
use crate::wire::codec;
use crate::wire::report::{FinalStatus, StatusUpdate, extend_trace};
use crate::wire::{Backlog, Packet};
use crate::{AgentExit, AgentId, Credentials, ExitKind, HopRecord, Name, State};

/// Most states are brief. Only one that lasts this long is stored and sent.
const REPORT_DEBOUNCE_DELAY: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
pub(in crate::node) struct PendingReport {
    pub update: StatusUpdate,
    /// Whether the home has acknowledged this revision of `update`.
    is_acknowledged: bool,
    /// The offsets up to which output has been confirmed, and printed.
    pub confirmed: u64,
    pub printed: u64,
    /// The agent's credentials, once it is no longer a local agent.
    pub credentials: Option<Box<Credentials>>,
}

impl PendingReport {
    pub fn get_final_status_mut(&mut self) -> Option<&mut FinalStatus> {
        self.update.final_status.as_mut()
    }

    fn increment_revision(&mut self) {
        self.update.revision = self.update.revision.saturating_add(1);
        self.is_acknowledged = false;
    }
}

fn create_initial_update() -> StatusUpdate {
    StatusUpdate {
        revision: 0,
        state: State::Running,
        destination: None,
        hop_records: Vec::new(),
        final_status: None,
    }
}

impl<'a> Agents<'a> {
    /// Returns the state of the local agent `id`, which waits for a response from `awaited_host`.
    pub fn compute_agent_state(self, id: &AgentId, awaited_host: Option<&Name>) -> Option<State> {
        self.get_credentials(id)?;
        let looking_up = awaited_host.map(|_| State::WaitingForHost);
        let suspended = self.is_agent_suspended(id).then_some(State::Sleeping);
        let activity = suspended.or(self.agents.activities.get(id).copied());
        Some(self.get_migration_state(id).or(looking_up).or(activity).unwrap_or(State::Running))
    }

    pub fn snapshot_backlog(self, id: &AgentId) -> Backlog {
        let report = self.agents.tables.pending_reports.get(id);
        let update = report.map_or_else(create_initial_update, |report| report.update.clone());
        Backlog { update, output: self.get_output_since(id, report.map_or(0, |it| it.confirmed)) }
    }

    /// Returns the credentials of a local agent, or of one that ended here and has a pending
    /// report.
    pub(super) fn get_reporting_credentials(self, id: &AgentId) -> Option<&'a Credentials> {
        self.agents
            .tables
            .pending_reports
            .get(id)?
            .credentials
            .as_deref()
            .or_else(|| self.get_credentials(id))
    }

    /// Returns the state of agent `id` if it is migrating.
    fn get_migration_state(self, id: &AgentId) -> Option<State> {
        let has_left = self.may_have_sent_offer(self.get_outbound_migration(id)?);
        let path = self.context.scheduler.get_last_path(&TaskKey::Migration(id.clone()));
        let migration = self.get_outbound_migration(id)?;
        // Once the migration is being cancelled or can never be answered, only the decision is
        // awaited.
        let awaits_only_decision = migration.cancel.is_some()
            || migration.is_unresolvable
            || self.context.get_member(&migration.to).is_some_and(|host| host.is_revoked());
        let queued = migration.may_store_at_relays
            && path.is_some_and(NetworkPath::is_slow)
            && !awaits_only_decision;
        Some(if has_left && !queued { State::InDoubt } else { State::WaitingForHost })
    }
}

impl AgentsMut<'_> {
    /// See [`Node::set_activity`](crate::Node::set_activity).
    pub fn set_activity(&mut self, id: &AgentId, state: State) {
        if self.view().get_credentials(id).is_some()
            && !state.is_final()
            && self.agents.activities.insert(id.clone(), state) != Some(state)
        {
            self.schedule_report(id);
        }
    }

    pub fn schedule_report(&mut self, id: &AgentId) {
        self.context.scheduler.schedule_after(REPORT_DEBOUNCE_DELAY, TaskKey::Report(id.clone()));
    }

    /// Starts reporting on an agent that this host created.
    pub fn start_reporting(&mut self, id: &AgentId) {
        self.restore_backlog(id, self.view().snapshot_backlog(id));
        self.poll_report(id, None);
    }

    pub fn restore_backlog(&mut self, id: &AgentId, Backlog { update, output }: Backlog) {
        let Some(hop) = self.view().get_credentials(id).map(Credentials::hops) else { return };
        let mut update = StatusUpdate {
            revision: update.revision,
            hop_records: update.hop_records,
            ..create_initial_update()
        };
        extend_trace(
            &mut update.hop_records,
            HopRecord { hop, host: self.context.name.clone(), at: self.context.now },
        );
        let (confirmed, printed) = (output.offset, output.offset);
        let mut report =
            PendingReport { update, is_acknowledged: false, confirmed, printed, credentials: None };
        report.increment_revision();
        self.agents.tables.pending_reports.insert(id.clone(), report);
        self.remove_report_payloads(id);
        for chunk in output.chunks {
            self.append_output(id, chunk.stream, &chunk.bytes);
        }
    }

    pub fn finalize_report(
        &mut self,
        credentials: Credentials,
        ending: AgentExit,
        seals: Vec<Seal>,
    ) {
        let (id, may_store) = (credentials.id().clone(), self.context.records.may_store_payloads());
        let Some(report) = self.agents.tables.pending_reports.get_mut(&id) else { return };
        report.increment_revision();
        let mut final_status = FinalStatus { ending, printed: report.printed, seals };
        // At the home the final status moves to the status at once, and is split there.
        let payload = (may_store && *credentials.home() != self.context.name)
            .then(|| final_status.split_payload())
            .flatten();
        report.credentials = Some(Box::new(credentials));
        report.update.destination = None;
        report.update.final_status = Some(final_status);
        if report.confirmed < report.printed {
            self.context.scheduler.schedule_now(TaskKey::Output(id.clone()));
        }
        if let Some(payload) = payload {
            self.context.store_payload(PayloadKey::Report(id.clone()), payload);
        }
        self.update_report_charge(&id);
        self.context.scheduler.schedule_now(TaskKey::Report(id));
    }

    pub fn remove_pending_report(&mut self, id: &AgentId) {
        self.agents.tables.pending_reports.remove(id);
        self.agents.tables.output.remove_prefix(id);
        self.context.scheduler.remove_task(&TaskKey::Output(id.clone()));
        self.context.scheduler.remove_task(&TaskKey::Report(id.clone()));
        self.remove_report_payloads(id);
    }

    fn remove_report_payloads(&mut self, id: &AgentId) {
        self.context.remove_payload(&PayloadKey::Report(id.clone()));
        self.context.remove_payload(&PayloadKey::Output(id.clone()));
        self.update_report_charge(id);
    }

    /// Charges the agent's owner for the result and the output that its home has not confirmed.
    pub(super) fn update_report_charge(&mut self, id: &AgentId) {
        let records = &self.context.records;
        let charge = self.agents.tables.pending_reports.get(id).and_then(|report| {
            let output_bytes = (report.printed - report.confirmed) as usize;
            let final_status = report.update.final_status.as_ref();
            if final_status.is_none() && output_bytes == 0 {
                return None;
            }
            let local_agent =
                || records.local_agents.get(id).map(|local_agent| &local_agent.credentials);
            let credentials = report.credentials.as_deref().or_else(local_agent)?;
            let get_size = |key| records.payloads.get(&key).map(|entry| entry.size);
            let stored_result = get_size(PayloadKey::Report(id.clone())).unwrap_or(0);
            let stored_output = get_size(PayloadKey::Output(id.clone()));
            let inline_output = if stored_output.is_some() { 0 } else { output_bytes };
            let inline = inline_output + final_status.map_or(0, FinalStatus::compute_payload_size);
            let stored = stored_result + stored_output.unwrap_or(0);
            Some((credentials, UndeliveredBytes::from_record_sizes(inline, stored)))
        });
        self.context.usage.set_report_charge(id, charge);
    }

    /// An agent that was waiting keeps that state until the host sets another.
    pub fn resume_reports(&mut self) {
        for id in self.agents.tables.pending_reports.keys().cloned().collect::<Vec<_>>() {
            self.update_report_charge(&id);
        }
        for (id, PendingReport { update, is_acknowledged, .. }) in
            self.agents.tables.pending_reports.iter()
        {
            self.context.scheduler.schedule_now(TaskKey::Output(id.clone()));
            let was_waiting = matches!(update.state, State::Receiving | State::Sleeping);
            if was_waiting
                && self.view().get_credentials(id).is_some()
                && !self.view().is_agent_suspended(id)
            {
                self.agents.activities.insert(id.clone(), update.state);
            }
            if !is_acknowledged
                || update.destination.is_some()
                || self.view().compute_agent_state(id, None) != Some(update.state)
            {
                self.context
                    .scheduler
                    .schedule_after(REPORT_DEBOUNCE_DELAY, TaskKey::Report(id.clone()));
            }
        }
    }

    /// Sends the report of agent `id`, which waits for a response from `awaited_host`.
    pub fn poll_report(&mut self, id: &AgentId, awaited_host: Option<Name>) {
        self.refresh_status_update(id, awaited_host);
        let task = TaskKey::Report(id.clone());
        let unacknowledged =
            self.agents.tables.pending_reports.get(id).filter(|report| !report.is_acknowledged);
        let Some((report, credentials)) =
            unacknowledged.zip(self.view().get_reporting_credentials(id))
        else {
            return;
        };
        let (update, credentials, home) =
            (report.update.clone(), credentials.clone(), credentials.home().clone());
        let key = PayloadKey::Report(id.clone());
        let is_stub = self.context.get_payload(&key).is_some();
        if home == self.context.name {
            if is_stub {
                self.context.request_local_transfer(&key)
            } else {
                self.deliver_report_locally(&credentials, update)
            }
        } else if let Some(path) = self.network_mut().resolve_path(&task, &home).into_any_path() {
            let size = update.final_status.as_ref().map_or(0, FinalStatus::compute_payload_size);
            if is_stub {
                self.context.request_transfer(&key, &home, &path, update.revision);
            } else if self.context.scheduler.try_start_transmission(
                &task,
                &path,
                update.revision,
                size,
            ) {
                self.network_mut().send_packet(
                    &home,
                    &path,
                    Packet::Report(Box::new(credentials), Box::new(update)),
                );
            }
        }
    }

    fn deliver_report_locally(&mut self, credentials: &Credentials, update: StatusUpdate) {
        let revision = update.revision;
        self.apply_status_update(credentials.home(), credentials, update);
        self.handle_report_ack(credentials.home(), credentials.id(), credentials.hops(), revision);
    }

    /// Sends a final report whose payload has been read, or a failure if `payload` was damaged.
    pub fn send_loaded_report(&mut self, id: &AgentId, payload: Option<Vec<u8>>) {
        let Some((report, credentials)) = self
            .agents
            .tables
            .pending_reports
            .get(id)
            .zip(self.view().get_reporting_credentials(id))
        else {
            return;
        };
        let (mut update, credentials) = (report.update.clone(), credentials.clone());
        let Some(final_status) = &mut update.final_status else { return };
        let decoded = payload.and_then(|payload| codec::decode(&payload));
        (final_status.ending, final_status.seals) = decoded.unwrap_or_else(|| {
            let text =
                format!("the agent's result was damaged on the disk of {}", self.context.name);
            (AgentExit::new(ExitKind::Failed, text), Vec::new())
        });
        let home = credentials.home().clone();
        if home == self.context.name {
            self.deliver_report_locally(&credentials, update);
        } else if let Some(path) =
            self.context.scheduler.get_last_path(&TaskKey::Report(id.clone())).cloned()
        {
            self.network_mut().send_packet(
                &home,
                &path,
                Packet::Report(Box::new(credentials), Box::new(update)),
            );
        }
    }

    fn refresh_status_update(&mut self, id: &AgentId, awaited_host: Option<Name>) {
        let Some(state) = self.view().compute_agent_state(id, awaited_host.as_ref()) else {
            return;
        };
        let bound_for =
            self.view().get_outbound_migration(id).map(|it| it.to.clone()).or(awaited_host);
        let is_stale =
            |it: &PendingReport| it.update.state != state || it.update.destination != bound_for;
        if self.agents.tables.pending_reports.get(id).is_some_and(is_stale)
            && let Some(report) = self.agents.tables.pending_reports.get_mut(id)
        {
            report.increment_revision();
            report.update.state = state;
            report.update.destination = bound_for;
        }
    }

    pub fn handle_report_ack(&mut self, host: &Name, id: &AgentId, hops: u32, revision: u64) {
        if self
            .view()
            .get_reporting_credentials(id)
            .is_some_and(|credentials| credentials.home() == host && credentials.hops() == hops)
            && let Some(report) = self.agents.tables.pending_reports.get_mut_unsaved(id)
            && report.update.revision == revision
        {
            report.is_acknowledged = true;
            report.update.hop_records.clear();
            self.context.scheduler.remove_task(&TaskKey::Report(id.clone()));
            self.context.finish_transfer(&PayloadKey::Report(id.clone()));
            // Its state may have changed while the report was in transit.
            self.schedule_report(id);
            self.remove_report_if_complete(id);
        }
    }

    pub(super) fn remove_report_if_complete(&mut self, id: &AgentId) {
        let is_done = |it: &PendingReport| {
            it.credentials.is_some() && it.is_acknowledged && it.confirmed == it.printed
        };
        if self.agents.tables.pending_reports.get(id).is_some_and(is_done) {
            self.remove_pending_report(id);
        }
    }

    pub fn drop_reports_to_revoked_homes(&mut self) {
        let ended =
            self.agents.tables.pending_reports.values().filter_map(|it| it.credentials.as_deref());
        let is_revoked = |credentials: &&Credentials| {
            self.context.get_member(credentials.home()).is_some_and(|it| it.is_revoked())
        };
        for id in ended.filter(is_revoked).map(|it| it.id().clone()).collect::<Vec<_>>() {
            self.remove_pending_report(&id);
        }
    }
}
