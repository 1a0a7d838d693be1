//! The home's side: the status of each agent launched here, and of each descendant.

use std::ops::Bound;

use super::get_ending_size;
use crate::node::action::Action;
use crate::node::components::{Agents, AgentsMut};
use crate::node::event::NodeEvent;
use crate::node::network::path::Origin;
use crate::store::PayloadKey;
use crate::wire::report::{FinalStatus, StatusUpdate, extend_trace};
use crate::wire::{Output, Packet};
use crate::{AgentExit, AgentId, Credentials, Error, ExitKind, Name, State, Status, Stream};

/// A report up to this size is bookkeeping, so that a kill is confirmed on a full disk.
const MAX_UNCHECKED_REPORT: usize = 4096;
const OUTPUT_DROPPED: &[u8] =
    b"\nwayfare: the home's disk is full, so the last output of this killed agent was dropped\n";

fn get_report_size(update: &StatusUpdate) -> usize {
    update.final_status.as_ref().map_or(0, |final_status| {
        let seal_size: usize = final_status.seals.iter().map(|seal| seal.body.sealed.len()).sum();
        get_ending_size(&final_status.ending) + seal_size
    })
}

impl<'a> Agents<'a> {
    /// See [`Node::get_status`](crate::Node::get_status).
    pub fn get_status(self, id: &AgentId) -> Option<&'a Status> {
        self.agents.tables.statuses.get(id)
    }

    /// See [`Node::iter_statuses`](crate::Node::iter_statuses).
    pub fn iter_statuses(self) -> impl Iterator<Item = &'a Status> {
        self.agents.tables.statuses.values()
    }

    /// See [`Node::list_statuses_after`](crate::Node::list_statuses_after).
    pub fn list_statuses_after(self, id: Option<AgentId>) -> impl Iterator<Item = &'a Status> {
        let start = id.map_or(Bound::Unbounded, Bound::Excluded);
        self.agents.tables.statuses.range((start, Bound::Unbounded)).map(|(_, status)| status)
    }

    /// Acknowledges and drops a report or output that only a forked store can have caused: one
    /// about an earlier agent with the same id, or a failure at a hop that the agent has since
    /// left.
    pub fn get_reply_to_stale_report(self, packet: &Packet) -> Option<Packet> {
        // The expiry is the launch time plus the lifetime, so it tells two launches apart.
        let is_other_launch = |credentials: &Credentials| {
            self.get_status(credentials.id())
                .is_some_and(|status| status.expires != credentials.expires())
        };
        match packet {
            Packet::Report(credentials, update) => {
                let (agent, hops) = (credentials.id(), credentials.hops());
                let has_failed = update
                    .final_status
                    .as_ref()
                    .is_some_and(|it| it.ending.how == ExitKind::Failed);
                let has_moved_on =
                    || self.get_status(agent).is_some_and(|status| status.hops > hops);
                (is_other_launch(credentials) || has_failed && has_moved_on()).then(|| {
                    Packet::ReportAck { agent: agent.clone(), hops, revision: update.revision }
                })
            }
            Packet::Output(output) if is_other_launch(&output.credentials) => {
                let size: usize = output.printed.chunks.iter().map(|it| it.bytes.len()).sum();
                let acked_offset = output.printed.offset.saturating_add(size as u64);
                Some(Packet::OutputAck {
                    agent: output.credentials.id().clone(),
                    acked_offset,
                    has_gap: false,
                })
            }
            _ => None,
        }
    }
}

impl AgentsMut<'_> {
    fn get_or_create_status(&mut self, credentials: &Credentials) -> &mut Status {
        self.withdraw_revocation_ending(credentials);
        let new = || Status::new(credentials, self.context.now);
        let status = self.agents.tables.statuses.get_or_insert(credentials.id().clone(), new);
        status.updated = self.context.now;
        status
    }

    /// Returns the agent's status, updated to `host` if `credentials` have a higher hop count.
    fn update_status_location(&mut self, host: &Name, credentials: &Credentials) -> &mut Status {
        let status = self.get_or_create_status(credentials);
        if credentials.hops() > status.hops && !status.state.is_final() {
            (status.host, status.hops, status.revision) = (host.clone(), credentials.hops(), 0);
            (status.state, status.destination) = (State::Running, None);
        }
        status
    }

    /// A home that migrates an agent knows its location without a report.
    pub fn record_agent_arrival(&mut self, credentials: &Credentials, host: &Name) {
        if *credentials.home() == self.context.name {
            self.update_status_location(host, credentials);
        }
    }

    pub fn mark_family_distributed(&mut self, root: &AgentId) {
        if self.view().get_status(root).is_some_and(|status| !status.may_have_remote_agents)
            && let Some(status) = self.agents.tables.statuses.get_mut(root)
        {
            status.may_have_remote_agents = true;
        }
    }

    /// Only a host that has hosted one of this home's agents may report on it.
    fn authorize_report(&mut self, host: &Name, credentials: &Credentials) -> bool {
        *credentials.home() == self.context.name
            && credentials.verify(host, &mut self.context.records.directory).is_ok()
    }

    pub fn handle_report(
        &mut self,
        origin: &Origin,
        credentials: &Credentials,
        update: StatusUpdate,
    ) {
        if self.authorize_report(&origin.host, credentials)
            && self.has_space_for_report(credentials.id(), &update)
        {
            let size = get_report_size(&update);
            let (agent, hops, revision) =
                (credentials.id().clone(), credentials.hops(), update.revision);
            self.apply_status_update(&origin.host, credentials, update);
            self.context.charge_space(size);
            self.network_mut().send_reply(origin, Packet::ReportAck { agent, hops, revision });
        }
    }

    pub(super) fn apply_status_update(
        &mut self,
        host: &Name,
        credentials: &Credentials,
        update: StatusUpdate,
    ) {
        let may_store = self.context.records.may_store_payloads();
        let status = self.update_status_location(host, credentials);
        let mut stops: Vec<_> = status.trace.drain(..).chain(update.hop_records).collect();
        stops.sort_by_key(|stop| stop.hop);
        stops.into_iter().for_each(|stop| extend_trace(&mut status.trace, stop));
        if status.final_status.is_some() {
            return;
        }
        if let Some(mut final_status) = update.final_status {
            let payload = may_store.then(|| final_status.split_payload()).flatten();
            let was_killed = final_status.ending.how == ExitKind::Killed;
            (status.host, status.final_status) = (host.clone(), Some(final_status));
            if let Some(payload) = payload {
                self.context.store_payload(PayloadKey::Result(credentials.id().clone()), payload);
            }
            self.return_share_at_home(credentials);
            self.finalize_if_output_complete(credentials.id());
            if was_killed
                && credentials.has_had_children()
                && !self.view().has_kill_request(credentials)
            {
                self.context.emit(NodeEvent::AgentEvicted(credentials.id().clone()));
            }
        } else if (credentials.hops(), update.revision) > (status.hops, status.revision)
            && !update.state.is_final()
        {
            (status.state, status.destination) = (update.state, update.destination);
            status.revision = update.revision;
        }
    }

    pub fn handle_output(&mut self, origin: &Origin, mut output: Output) {
        if self.authorize_report(&origin.host, &output.credentials)
            && self.admit_output(&mut output)
        {
            let (agent, offset) = (output.credentials.id().clone(), output.printed.offset);
            let acked_offset = self.emit_output(output);
            self.network_mut().send_reply(
                origin,
                Packet::OutputAck { agent, acked_offset, has_gap: offset > acked_offset },
            );
        }
    }

    /// Emits the output that is next in sequence, and returns the total bytes emitted.
    ///
    /// Output does not update the agent's location. It does not wait for a commit, so its host may
    /// still lose the agent in a crash, and mail must not be routed there.
    pub(super) fn emit_output(
        &mut self,
        Output { credentials, confirmed, printed }: Output,
    ) -> u64 {
        let status = self.get_or_create_status(&credentials);
        // This skips ahead only if the home has lost its records, and nobody has the output any more.
        let mut shown = status.output_offset.max(confirmed);
        let has_ended = status.state.is_final();
        let mut offset = printed.offset;
        for mut chunk in printed.chunks {
            let end = offset.saturating_add(chunk.bytes.len() as u64);
            if (offset..end).contains(&shown) {
                let bytes = chunk.bytes.split_off((shown - offset) as usize);
                let (agent, root) = (credentials.id().clone(), credentials.root().clone());
                if !has_ended {
                    self.context.action_queue.push_immediate(Action::Output {
                        agent,
                        root,
                        stream: chunk.stream,
                        bytes,
                    });
                }
                shown = end;
            }
            offset = end;
        }
        self.get_or_create_status(&credentials).output_offset = shown;
        self.finalize_if_output_complete(credentials.id());
        shown
    }

    fn finalize_if_output_complete(&mut self, id: &AgentId) {
        if let Some(status) = self.agents.tables.statuses.get_mut(id)
            && let Some(final_status) = &status.final_status
            && final_status.printed <= status.output_offset
            && !status.state.is_final()
        {
            (status.state, status.destination) = (final_status.ending.state(), None);
            self.context.action_queue.push_after_commit(Action::Ended(id.clone()));
        }
    }

    /// Makes the status of `id` final, with `ending` unless the agent has already reported its own.
    pub fn force_final_status(&mut self, id: &AgentId, ending: AgentExit) -> Result<(), Error> {
        let status =
            self.agents.tables.statuses.get_mut(id).filter(|status| !status.state.is_final());
        let status = status.ok_or_else(|| Error::NotInDoubt(id.clone()))?;
        let lost = || FinalStatus { ending, printed: 0, seals: Vec::new() };
        status.final_status =
            Some(FinalStatus { printed: 0, ..status.final_status.take().unwrap_or_else(lost) });
        self.finalize_if_output_complete(id);
        Ok(())
    }

    /// Returns whether the home can store `update`. If not, the sender retains and retransmits it.
    fn has_space_for_report(&mut self, id: &AgentId, update: &StatusUpdate) -> bool {
        let size = get_report_size(update);
        let is_known =
            self.view().get_status(id).is_some_and(|status| status.final_status.is_some());
        match self.context.check_space(size) {
            Err(error) if size > MAX_UNCHECKED_REPORT && !is_known => {
                self.context
                    .log_notice(format!("the result of {id} stays on its last host: {error}"));
                false
            }
            _ => true,
        }
    }

    /// Returns whether the home handles `output` now. If not, its sender keeps it and repeats it.
    /// A killed agent's output that does not fit is skipped, since its ending waits for it.
    fn admit_output(&mut self, output: &mut Output) -> bool {
        let Output { credentials, confirmed, printed } = output;
        let size: usize = printed.chunks.iter().map(|chunk| chunk.bytes.len()).sum();
        let end = printed.offset.saturating_add(size as u64);
        let shown = self
            .view()
            .get_status(credentials.id())
            .map_or(0, |status| status.output_offset)
            .max(*confirmed);
        let new_size = end.saturating_sub(shown).min(size as u64) as usize;
        let total_size = usize::try_from(end).unwrap_or(usize::MAX);
        match self.context.check_stream_space(new_size, total_size) {
            Err(_) if new_size > 0 && self.view().has_kill_request(credentials) => {
                *confirmed = end;
                self.report_dropped_output(credentials);
                true
            }
            Err(error) if new_size > 0 => {
                self.context.log_notice(format!(
                    "the output of {} stays on its host: {error}",
                    credentials.id()
                ));
                false
            }
            _ => true,
        }
    }

    fn report_dropped_output(&mut self, credentials: &Credentials) {
        let (agent, root) = (credentials.id().clone(), credentials.root().clone());
        let bytes = OUTPUT_DROPPED.to_vec();
        self.context.action_queue.push_immediate(Action::Output {
            agent,
            root,
            stream: Stream::Err,
            bytes,
        });
    }
}
