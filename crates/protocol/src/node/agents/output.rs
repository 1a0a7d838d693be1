//! Delivery of an agent's output to its home.
//!
//! Output is sent immediately, without waiting for a commit. After a crash an agent may print some
//! of it again, but at the same offsets, so the home discards the duplicates.

use std::task::Poll;
use std::time::Duration;

use crate::node::components::{Agents, AgentsMut};
use crate::node::context::payloads::MAX_INLINE_MESSAGE_BYTES;
use crate::node::network::path::{NetworkPath, Reachability};
use crate::node::scheduler::{SendDecision, TaskKey};
use crate::store::PayloadKey;
use crate::wire::codec;
use crate::wire::report::Chunk;
use crate::wire::{Output, OutputRange, Packet};
use crate::{AgentExit, AgentId, ExitKind, Name, Stream};

/// Small prints share a record up to this size.
const MAX_COALESCED_CHUNK_BYTES: usize = 4096;
const MAX_CHUNK_BYTES: usize = 1 << 20;
/// A relay stores one packet of output per agent, so each replacement must contain all unconfirmed
/// output.
const RELAY_REFRESH_INTERVAL: Duration = Duration::from_secs(5);

impl Agents<'_> {
    pub(super) fn get_output_since(self, id: &AgentId, offset: u64) -> OutputRange {
        let all = self.agents.tables.output.range((id.clone(), 0)..=(id.clone(), u64::MAX));
        let tail = all.rev().map_while(|(&(_, start), chunk)| {
            let skipped = usize::try_from(offset.saturating_sub(start)).ok()?;
            let bytes = chunk.bytes.get(skipped..).filter(|rest| !rest.is_empty())?.to_vec();
            Some(Chunk { stream: chunk.stream, bytes })
        });
        let mut chunks: Vec<_> = tail.collect();
        chunks.reverse();
        OutputRange { offset, chunks }
    }
}

impl AgentsMut<'_> {
    /// See [`Node::write_output`](crate::Node::write_output).
    pub fn write_output(&mut self, id: &AgentId, stream: Stream, bytes: &[u8]) -> Poll<()> {
        let Some(report) = self.agents.tables.pending_reports.get(id) else {
            return Poll::Ready(());
        };
        if report.printed - report.confirmed >= self.context.limits.output_bytes as u64 {
            return self.context.block_agent(id);
        }
        for chunk in bytes.chunks(MAX_CHUNK_BYTES) {
            self.append_output(id, stream, chunk);
        }
        // Two agents at home must be shown in the order in which they printed.
        if self
            .view()
            .get_credentials(id)
            .is_some_and(|credentials| *credentials.home() == self.context.name)
        {
            self.poll_output(id);
        }
        Poll::Ready(())
    }

    pub(super) fn append_output(&mut self, id: &AgentId, stream: Stream, bytes: &[u8]) {
        let Some(report) = self.agents.tables.pending_reports.get_mut(id) else { return };
        let offset = report.printed;
        let Some(end) = offset.checked_add(bytes.len() as u64).filter(|&end| end > offset) else {
            return;
        };
        report.printed = end;
        let fits = |(_, last): &(u64, &Chunk)| {
            last.stream == stream && last.bytes.len() + bytes.len() <= MAX_COALESCED_CHUNK_BYTES
        };
        let start = self
            .agents
            .tables
            .output
            .last_with_prefix(id)
            .filter(fits)
            .map_or(offset, |(at, _)| at);
        let empty = || Chunk { stream, bytes: Vec::new() };
        self.agents
            .tables
            .output
            .get_or_insert((id.clone(), start), empty)
            .bytes
            .extend_from_slice(bytes);
        self.update_report_charge(id);
        self.context.scheduler.schedule_now(TaskKey::Output(id.clone()));
    }

    /// Discards output that has a gap, so that it does not block the agent's exit status.
    pub fn discard_output(&mut self, id: &AgentId) {
        self.agents.tables.output.remove_prefix(id);
        if let Some(report) = self.agents.tables.pending_reports.get_mut(id) {
            report.printed = report.confirmed;
            if let Some(final_status) = &mut report.update.final_status {
                final_status.printed = report.confirmed;
            }
        }
        self.context.remove_payload(&PayloadKey::Output(id.clone()));
        self.update_report_charge(id);
    }

    pub fn poll_output(&mut self, id: &AgentId) {
        let task = TaskKey::Output(id.clone());
        let unconfirmed =
            self.agents.tables.pending_reports.get(id).filter(|it| it.confirmed < it.printed);
        let Some((report, credentials)) =
            unconfirmed.zip(self.view().get_reporting_credentials(id))
        else {
            return;
        };
        let (confirmed, end) = (report.confirmed, report.printed);
        let is_storable = self.context.records.may_store_payloads()
            && report.credentials.is_some()
            && end - confirmed > MAX_INLINE_MESSAGE_BYTES as u64
            && self.context.check_space((end - confirmed) as usize).is_ok();
        let (credentials, home) = (credentials.clone(), credentials.home().clone());
        if home == self.context.name {
            let printed = self.view().get_output_since(id, confirmed);
            self.emit_output(Output { credentials, confirmed, printed });
            return self.handle_output_ack(&home, id, end, false);
        }
        let (key, reachability) =
            (PayloadKey::Output(id.clone()), self.network_mut().resolve_path(&task, &home));
        if is_storable
            && matches!(reachability, Reachability::Absent { .. })
            && self.context.get_payload(&key).is_none()
        {
            self.context.store_payload(
                key.clone(),
                codec::encode(&self.view().get_output_since(id, confirmed)),
            );
            self.agents.tables.output.remove_prefix(id);
            self.update_report_charge(id);
        }
        let Some(path) = reachability.into_any_path() else { return };
        if self.context.get_payload(&key).is_some() {
            return self.context.request_transfer(&key, &home, &path, end);
        }
        let from = match (self.context.scheduler.decide_transmission(&task, &path, end), &path) {
            (SendDecision::Nothing, _) => return,
            (
                SendDecision::Since(_, last),
                NetworkPath::StoreAndForward(_) | NetworkPath::Email(_),
            ) if self.context.scheduler.now() < last + RELAY_REFRESH_INTERVAL
                && self.view().get_credentials(id).is_some() =>
            {
                return self.context.scheduler.schedule_at(last + RELAY_REFRESH_INTERVAL, task);
            }
            (SendDecision::Everything, _)
            | (_, NetworkPath::StoreAndForward(_) | NetworkPath::Email(_)) => confirmed,
            (SendDecision::Since(sent, _), _) => sent.max(confirmed),
        };
        self.context.scheduler.record_transmission(&task, &path, end, (end - confirmed) as usize);
        let output =
            Output { credentials, confirmed, printed: self.view().get_output_since(id, from) };
        self.network_mut().send_packet(&home, &path, Packet::Output(Box::new(output)));
    }

    /// Sends the stored output of an ended agent. If `payload` was damaged, the agent fails.
    pub fn send_loaded_output(&mut self, id: &AgentId, payload: Option<Vec<u8>>) {
        let Some(printed) = payload.and_then(|payload| codec::decode::<OutputRange>(&payload))
        else {
            self.discard_output(id);
            self.context.remove_payload(&PayloadKey::Report(id.clone()));
            let credentials = self.view().get_reporting_credentials(id).cloned();
            let text =
                format!("the agent's output was damaged on the disk of {}", self.context.name);
            if let Some(credentials) = credentials {
                self.finalize_report(
                    credentials,
                    AgentExit::new(ExitKind::Failed, text),
                    Vec::new(),
                );
            }
            return;
        };
        let path = self.context.scheduler.get_last_path(&TaskKey::Output(id.clone())).cloned();
        if let Some((path, credentials)) =
            path.zip(self.view().get_reporting_credentials(id).cloned())
        {
            let home = credentials.home().clone();
            let output = Output { credentials, confirmed: printed.offset, printed };
            self.network_mut().send_packet(&home, &path, Packet::Output(Box::new(output)));
        }
    }

    pub fn handle_output_ack(
        &mut self,
        host: &Name,
        id: &AgentId,
        acked_offset: u64,
        has_gap: bool,
    ) {
        let task = TaskKey::Output(id.clone());
        let from_home = self
            .view()
            .get_reporting_credentials(id)
            .is_some_and(|credentials| credentials.home() == host);
        let Some(report) = self.agents.tables.pending_reports.get_mut(id).filter(|_| from_home)
        else {
            return;
        };
        let was_full = report.printed - report.confirmed >= self.context.limits.output_bytes as u64;
        let confirmed = acked_offset.clamp(report.confirmed, report.printed);
        report.confirmed = confirmed;
        if confirmed == report.printed {
            self.context.scheduler.remove_task(&task);
            self.context.remove_payload(&PayloadKey::Output(id.clone()));
        } else if has_gap {
            self.context.scheduler.schedule_retransmission(task);
        }
        let chunks = self.agents.tables.output.iter_prefix(id);
        let done =
            chunks.take_while(|&(start, chunk)| start + chunk.bytes.len() as u64 <= confirmed);
        for start in done.map(|(&start, _)| start).collect::<Vec<_>>() {
            self.agents.tables.output.remove(&(id.clone(), start));
        }
        self.update_report_charge(id);
        if was_full {
            self.context.wake_agent(id);
        }
        self.remove_report_if_complete(id);
    }
}
