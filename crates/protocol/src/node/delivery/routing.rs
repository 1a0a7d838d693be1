//! Routing messages to their recipients' current hosts.
//!
//! A message is sent to its recipient's latest known location. If the agent has migrated, that host
//! queues the message and follows its forwarding entry. Each step leads to a higher hop count, so
//! there are no loops. If the next host is down, a locate request is broadcast.

use std::time::Duration;

use crate::credentials::CredentialError;
use crate::node::action::LinkId;
use crate::node::components::{Delivery, DeliveryMut};
use crate::node::context::payloads::MAX_INLINE_MESSAGE_BYTES;
use crate::node::context::usage::UndeliveredBytes;
use crate::node::event::NodeEvent;
use crate::node::network::path::{NetworkPath, Origin, Reachability};
use crate::node::scheduler::{TaskKey, compute_backoff};
use crate::store::PayloadKey;
use crate::types::limits::LIFETIME;
use crate::wire::envelope::{AgentLocation, Envelope, EnvelopeKey, MessageContent};
use crate::wire::{DeliveryStatus, Frame, Packet};
use crate::{AgentId, Credentials, Name};

/// One agent's undelivered mail to all recipients may be this many times that to one.
const SENDER_QUEUE_FACTOR: usize = 16;
/// The maximum count and bytes of mail that a host queues for other hosts.
const MAX_FORWARDED_MAIL: (usize, usize) = (1 << 20, 1 << 30);
const INITIAL_LOCATE_DELAY: Duration = Duration::from_secs(1);
const MAX_LOCATE_DELAY: Duration = Duration::from_secs(600);

impl Delivery<'_> {
    fn get_stored_text_size(self, key: &EnvelopeKey) -> usize {
        self.context.get_payload(&PayloadKey::Envelope(key.clone())).map_or(0, |entry| entry.size)
    }

    /// Returns the newer of `location` and the locally known location of agent `id`, or `None` if
    /// it has ended.
    pub fn find_agent_location(
        self,
        id: &AgentId,
        mut location: AgentLocation,
    ) -> Option<AgentLocation> {
        if let Some(credentials) = self.agents().get_credentials(id) {
            return Some(AgentLocation {
                host: self.context.name.clone(),
                hops: credentials.hops(),
            });
        }
        if let Some(forwarding_entry) = self.agents.tables.forwarding_entries.get(id) {
            location.advance_to(forwarding_entry.next_location.as_ref()?);
        }
        if let Some(status) = self.agents().get_status(id) {
            status.final_status.is_none().then_some(())?;
            location.advance_to(&AgentLocation { host: status.host.clone(), hops: status.hops });
        }
        (location.host != self.context.name).then_some(location)
    }

    pub fn has_outbound_capacity(self, to: &AgentId, from: &AgentId) -> bool {
        let (count, bytes) =
            (self.context.limits.undelivered, self.context.limits.undelivered_bytes);
        self.router.streams.get(&(to.clone(), from.clone())).is_below(count, bytes)
            && self
                .router
                .senders
                .get(from)
                .is_below(SENDER_QUEUE_FACTOR * count, SENDER_QUEUE_FACTOR * bytes)
    }

    /// Returns whether `envelope` may be queued. One that precedes queued envelopes is exempt from
    /// the per-sender limits.
    fn may_enqueue_envelope(self, envelope: &Envelope) -> bool {
        let (to, from) = (&envelope.to, envelope.from.id());
        // Only the recipient's host can detect a forgery, so a duplicate must match the queued
        // envelope.
        if let Some(queued) = self.router.tables.outbound.get(&envelope.key()) {
            let Some(entry) = self.context.get_payload(&PayloadKey::Envelope(envelope.key()))
            else {
                return queued.content == envelope.content;
            };
            let stub = MessageContent { text: String::new(), ..envelope.content.clone() };
            return queued.content == stub && entry.matches(envelope.content.text.as_bytes());
        }
        let rest_of_stream =
            (to.clone(), (from.clone(), envelope.number))..=(to.clone(), (from.clone(), u64::MAX));
        let is_needed = self.router.streams.get(&(to.clone(), from.clone())).count == 0
            || self.router.tables.outbound.range(rest_of_stream).next().is_some();
        self.router.total.is_below(MAX_FORWARDED_MAIL.0, MAX_FORWARDED_MAIL.1)
            && (is_needed || self.has_outbound_capacity(to, from))
    }
}

impl DeliveryMut<'_> {
    /// Adds a queued envelope to the queue sizes and to its owner's usage.
    pub(super) fn account_outbound_envelope(&mut self, key: &EnvelopeKey) {
        let Some(envelope) = self.router.tables.outbound.get(key) else { return };
        let (inline, stored) =
            (envelope.content.size_in_bytes(), self.view().get_stored_text_size(key));
        let (to, (from, _)) = key;
        self.router.streams.add((to.clone(), from.clone()), inline + stored);
        self.router.senders.add(from.clone(), inline + stored);
        self.router.total.add(inline + stored);
        self.context.usage.add(&envelope.from, UndeliveredBytes::from_record_sizes(inline, stored));
    }

    /// Queues `envelope`. A duplicate only updates the recipient's location.
    pub(super) fn enqueue_envelope(&mut self, mut envelope: Envelope) {
        let key = envelope.key();
        match self.router.tables.outbound.get_mut(&key) {
            Some(queued) => queued.location.advance_to(&envelope.location),
            None => {
                let payload_key = PayloadKey::Envelope(key.clone());
                if envelope.content.text.len() > MAX_INLINE_MESSAGE_BYTES
                    && self.context.records.may_store_payloads()
                {
                    let text = std::mem::take(&mut envelope.content.text);
                    self.context.store_payload(payload_key, text.into_bytes());
                } else {
                    // A damaged envelope record leaves an orphaned payload.
                    self.context.remove_payload(&payload_key);
                }
                self.router.tables.outbound.insert(key.clone(), envelope);
                self.account_outbound_envelope(&key);
            }
        }
        self.context.scheduler.schedule_now(TaskKey::Envelope(key));
    }

    fn remove_envelope(&mut self, key: &EnvelopeKey) {
        let Some(envelope) = self.router.tables.outbound.remove(key) else { return };
        let (inline, stored) =
            (envelope.content.size_in_bytes(), self.view().get_stored_text_size(key));
        self.context.remove_payload(&PayloadKey::Envelope(key.clone()));
        self.context
            .usage
            .subtract(&envelope.from, UndeliveredBytes::from_record_sizes(inline, stored));
        let (to, (from, _)) = key;
        if !self.view().has_outbound_capacity(to, from) {
            self.context.wake_agent(from);
        }
        self.router.streams.remove(&(to.clone(), from.clone()), inline + stored);
        self.router.senders.remove(from, inline + stored);
        self.router.total.remove(inline + stored);
        self.context.scheduler.remove_task(&TaskKey::Envelope(key.clone()));
        if self.router.tables.outbound.iter_prefix(to).next().is_none() {
            self.router.searches.remove(to);
            self.context.scheduler.remove_task(&TaskKey::Locate(to.clone()));
        }
    }

    pub fn poll_envelope(&mut self, key: &EnvelopeKey) {
        let Some(mut envelope) = self.router.tables.outbound.get(key).cloned() else { return };
        let task = TaskKey::Envelope(key.clone());
        let Some(location) =
            self.view().find_agent_location(&envelope.to, envelope.location.clone())
        else {
            return self.bounce_envelope(key);
        };
        let payload_key = PayloadKey::Envelope(key.clone());
        let is_stub = self.context.get_payload(&payload_key).is_some();
        if location.host == self.context.name {
            self.context.scheduler.remove_task(&task);
            return match is_stub {
                false => self.deliver_queued_envelope(&envelope),
                true if self.may_accept_envelope(&envelope.to, envelope.from.id()) => {
                    self.context.request_local_transfer(&payload_key);
                }
                true => self.record_rejected_host(&envelope.to, &location.host),
            };
        }
        if envelope.location != location {
            envelope.location = location.clone();
            self.router.tables.outbound.insert(key.clone(), envelope.clone());
        }
        let reachability = self.network_mut().resolve_path(&task, &location.host);
        if matches!(reachability, Reachability::Absent { .. }) {
            self.context.scheduler.schedule_now(TaskKey::Locate(envelope.to.clone()));
        }
        let Some(path) = reachability.into_any_path() else { return };
        if is_stub {
            self.context.request_transfer(
                &payload_key,
                &location.host,
                &path,
                location.hops.into(),
            );
        } else if self.context.scheduler.try_start_transmission(
            &task,
            &path,
            location.hops.into(),
            envelope.content.size_in_bytes(),
        ) {
            self.network_mut().send_packet(
                &location.host,
                &path,
                Packet::Envelope(Box::new(envelope)),
            );
        }
    }

    fn deliver_queued_envelope(&mut self, envelope: &Envelope) {
        if self.deliver_envelope(envelope) {
            self.remove_envelope(&envelope.key());
        } else {
            self.record_rejected_host(&envelope.to, &self.context.name.clone());
        }
    }

    /// Sends or delivers an envelope whose text has been loaded. If `payload` is damaged, the
    /// recipient gets an error message instead, because later messages cannot skip its sequence
    /// number.
    pub fn send_loaded_envelope(&mut self, key: &EnvelopeKey, payload: Option<Vec<u8>>) {
        let Some(mut envelope) = self.router.tables.outbound.get(key).cloned() else { return };
        match payload.and_then(|payload| String::from_utf8(payload).ok()) {
            Some(text) => envelope.content.text = text,
            None => {
                envelope.content.code = 1;
                envelope.content.text =
                    format!("this message was damaged on the disk of {}", self.context.name);
            }
        }
        let task = TaskKey::Envelope(key.clone());
        let is_local = self.agents().get_credentials(&envelope.to).is_some();
        match self.context.scheduler.get_last_path(&task).cloned() {
            _ if is_local => {
                self.context.finish_transfer(&PayloadKey::Envelope(key.clone()));
                self.context.scheduler.remove_task(&task);
                self.deliver_queued_envelope(&envelope);
            }
            Some(path) => {
                let host = envelope.location.host.clone();
                self.network_mut().send_packet(&host, &path, Packet::Envelope(Box::new(envelope)));
            }
            // The recipient migrated during the read, and the task has no path to it yet.
            None => self.context.finish_transfer(&PayloadKey::Envelope(key.clone())),
        }
    }

    pub fn retry_envelopes_to(&mut self, id: &AgentId) {
        for (rest, _) in self.router.tables.outbound.iter_prefix(id) {
            self.context.scheduler.schedule_now(TaskKey::Envelope((id.clone(), rest.clone())));
        }
    }

    pub fn handle_mailbox_available(&mut self, id: &AgentId) {
        for (rest, _) in self.router.tables.outbound.iter_prefix(id) {
            self.context
                .scheduler
                .schedule_retransmission(TaskKey::Envelope((id.clone(), rest.clone())));
        }
    }

    /// Drops a message to an agent that has ended. If the sender is local, its next send fails.
    fn bounce_envelope(&mut self, key: &EnvelopeKey) {
        let (to, (from, _)) = key;
        if let Some(contact) = self.context.records.contacts.get_mut(&(from.clone(), to.clone())) {
            contact.ended = true;
            if contact.received == 0 {
                contact.expires = contact.expires.or(Some(self.context.now + LIFETIME));
            }
        }
        self.remove_envelope(key);
    }

    pub fn handle_envelope(&mut self, origin: &Origin, mut envelope: Envelope) {
        let (key, hops) = (envelope.key(), envelope.location.hops);
        envelope.content.record_forwarder(&origin.host);
        let delivery_status = match envelope
            .from
            .verify(&envelope.content.server, &mut self.context.records.directory)
        {
            Ok(()) if envelope.location.host == self.context.name => {
                self.accept_envelope(&origin.host, envelope)
            }
            Err(CredentialError::UnknownHost(_)) => return,
            _ => DeliveryStatus::Dropped,
        };
        self.network_mut()
            .send_reply(origin, Packet::MessageAck { key, hops, status: delivery_status });
    }

    fn accept_envelope(&mut self, source: &Name, envelope: Envelope) -> DeliveryStatus {
        if envelope.from.get_retention_deadline().is_some_and(|expires| expires <= self.context.now)
        {
            return DeliveryStatus::Dropped;
        }
        let Some(location) =
            self.view().find_agent_location(&envelope.to, envelope.location.clone())
        else {
            return DeliveryStatus::RecipientEnded;
        };
        let size = envelope.content.size_in_bytes();
        if let Err(error) = self.context.check_space(size) {
            self.context
                .log_notice(format!("a message for {} stays on {source}: {error}", envelope.to));
            return DeliveryStatus::Full;
        }
        if self.deliver_envelope(&envelope) {
            self.context.charge_space(size);
            return DeliveryStatus::Accepted(location);
        }
        if self.agents().get_active_agent(&envelope.to).is_err()
            && self.view().may_enqueue_envelope(&envelope)
        {
            self.enqueue_envelope(envelope);
            self.context.charge_space(size);
            return DeliveryStatus::Accepted(location);
        }
        if location.host == self.context.name {
            self.record_rejected_host(&envelope.to, source);
        }
        DeliveryStatus::Full
    }

    pub fn handle_message_ack(
        &mut self,
        host: &Name,
        key: &EnvelopeKey,
        hops: u32,
        delivery_status: DeliveryStatus,
    ) {
        // The envelope may have been forwarded back since, which makes this host's copy the only
        // one.
        let sent_to = AgentLocation { host: host.clone(), hops };
        if self.router.tables.outbound.get(key).is_none_or(|envelope| envelope.location != sent_to)
        {
            return;
        }
        match delivery_status {
            DeliveryStatus::Accepted(location) => {
                self.record_peer_location(&key.1.0, &key.0, &location);
                self.remove_envelope(key);
            }
            DeliveryStatus::RecipientEnded => self.bounce_envelope(key),
            DeliveryStatus::Dropped => self.remove_envelope(key),
            DeliveryStatus::Full => {
                self.context.finish_transfer(&PayloadKey::Envelope(key.clone()))
            }
        }
    }

    /// Broadcasts a locate request, with backoff, for an agent whose last known host is down.
    pub fn poll_locate(&mut self, id: &AgentId) {
        if self.router.tables.outbound.iter_prefix(id).next().is_none()
            || self.agents().get_credentials(id).is_some()
        {
            return;
        }
        let now = self.context.scheduler.now();
        let (attempt_count, next) = self.router.searches.entry(id.clone()).or_default();
        let is_due = *next <= now;
        if is_due {
            *next = now + compute_backoff(INITIAL_LOCATE_DELAY, *attempt_count, MAX_LOCATE_DELAY);
            *attempt_count = attempt_count.saturating_add(1);
        }
        self.context.scheduler.schedule_at(*next, TaskKey::Locate(id.clone()));
        if is_due {
            let frame = Frame::Locate { agent: id.clone(), requester: self.context.name.clone() };
            self.network_mut().broadcast_frame(None, &frame);
        }
    }

    pub fn handle_locate_response(&mut self, host: &Name, credentials: &Credentials) {
        if credentials.verify(host, &mut self.context.records.directory).is_err() {
            return;
        }
        let (id, location) =
            (credentials.id(), AgentLocation { host: host.clone(), hops: credentials.hops() });
        let behind = self
            .router
            .tables
            .outbound
            .iter_prefix(id)
            .filter(|(_, it)| it.location.hops < location.hops);
        for key in behind.map(|(_, envelope)| envelope.key()).collect::<Vec<_>>() {
            if let Some(envelope) = self.router.tables.outbound.get_mut(&key) {
                envelope.location = location.clone();
            }
            self.context.scheduler.schedule_now(TaskKey::Envelope(key));
        }
        self.context.emit(NodeEvent::AgentLocated(id.clone(), host.clone()));
    }

    pub fn drop_stale_envelopes(&mut self) {
        let is_stale = |envelope: &&Envelope| {
            envelope.from.get_retention_deadline().is_some_and(|it| it <= self.context.now)
        };
        let stale: Vec<_> =
            self.router.tables.outbound.values().filter(is_stale).map(Envelope::key).collect();
        for key in stale {
            self.remove_envelope(&key);
        }
    }

    /// Responds if `agent` is local, and otherwise rebroadcasts a direct peer's request.
    pub fn handle_locate_request(
        &mut self,
        link: LinkId,
        host: &Name,
        agent: AgentId,
        requester: Name,
    ) {
        if let Some(credentials) = self.agents().get_credentials(&agent).cloned() {
            let is_direct = self.network().get_link_host(link) == Some(&requester);
            let path = if is_direct {
                NetworkPath::Direct(link)
            } else {
                self.network().get_reply_path(link)
            };
            self.network_mut().send_packet(
                &requester,
                &path,
                Packet::Located(Box::new(credentials)),
            );
        } else if requester == *host {
            self.network_mut().broadcast_frame(Some(link), &Frame::Locate { agent, requester });
        }
    }
}
