//! A local agent's mailbox: ordered delivery and receipt.

use std::collections::BTreeSet;

use wayfare_engine::agent::Message;

use super::QueueSize;
use crate::node::components::{Delivery, DeliveryMut};
use crate::types::limits::{MailLimit, RETENTION, SMALL_MAILBOX};
use crate::wire::envelope::{AgentLocation, Envelope, StoredMessage};
use crate::wire::{MailboxSnapshot, Packet};
use crate::{AgentId, Credentials, Name};

/// The in-memory index of one local agent's mail.
#[derive(Default)]
pub(in crate::node) struct Mailbox {
    pub unread: QueueSize,
    out_of_order: QueueSize,
    /// A visitor's limit, and its owner.
    limit: Option<(MailLimit, Name)>,
    /// The positions of the unread messages, by sender.
    pub by_sender: BTreeSet<(AgentId, u64)>,
    pub contacts: usize,
    /// Its mail is acknowledged and dropped.
    discards_mail: bool,
    /// The hosts whose messages were rejected, to notify when space is available.
    rejected_hosts: BTreeSet<Name>,
}

impl Mailbox {
    pub fn find_first_from(&self, sender: &AgentId) -> Option<u64> {
        let mut positions = self.by_sender.range((sender.clone(), 0)..=(sender.clone(), u64::MAX));
        positions.next().map(|&(_, position)| position)
    }

    /// An agent that waits for one sender must not be starved by a mailbox full of another's.
    fn get_capacity_factor(&self, sender: &AgentId) -> usize {
        if self.find_first_from(sender).is_none() { 4 } else { 1 }
    }

    fn count_unread(&mut self, position: u64, message: &StoredMessage) {
        self.unread.add(message.size_in_bytes());
        self.by_sender.insert((message.from.clone(), position));
    }
}

impl Delivery<'_> {
    pub fn decode_stored_message(
        self,
        id: &AgentId,
        message: StoredMessage,
        trust: impl Fn(&Name) -> u8,
    ) -> Message {
        let is_mailbox_host = |host: &Name| {
            self.agents()
                .get_credentials(id)
                .is_some_and(|it| self.is_trusted_mailbox_host(it, host))
        };
        message.into_message(
            &self.context.name,
            &self.context.records.directory,
            is_mailbox_host,
            trust,
        )
    }

    pub fn get_mailbox_capacity(self, id: &AgentId) -> usize {
        let limit = self.router.mailboxes.get(id).and_then(|mailbox| mailbox.limit.as_ref());
        limit.map_or(self.context.limits.unread_bytes, |(limit, _)| limit.bytes)
    }

    fn is_owner_mail_limit_reached(self, envelope: &Envelope, is_in_order: bool) -> bool {
        // Out-of-order messages cannot be read before the next one in sequence arrives, so they
        // must not block it.
        let used_bytes =
            |it: &Mailbox| it.unread.bytes + if is_in_order { 0 } else { it.out_of_order.bytes };
        let mailbox = self.router.mailboxes.get(&envelope.to);
        let large =
            mailbox.filter(|it| used_bytes(it) + envelope.content.text.len() > SMALL_MAILBOX);
        let Some((limit, owner)) = large.and_then(|it| it.limit.as_ref()) else { return false };
        let has_same_owner =
            |it: &&Mailbox| it.limit.as_ref().is_some_and(|(_, other)| other == owner);
        let total: usize =
            self.router.mailboxes.values().filter(has_same_owner).map(used_bytes).sum();
        total / mailbox.map_or(1, |it| it.get_capacity_factor(envelope.from.id()))
            >= limit.owners_bytes
    }

    pub fn snapshot_mailbox(self, id: &AgentId) -> MailboxSnapshot {
        let (records, tables) = (&self.context.records, &self.router.tables);
        let contacts =
            records.contacts.iter_prefix(id).map(|(other, it)| (other.clone(), it.clone()));
        MailboxSnapshot {
            contacts: contacts.collect(),
            unread: tables.unread.iter_prefix(id).map(|(_, message)| message.clone()).collect(),
            out_of_order: tables
                .out_of_order
                .iter_prefix(id)
                .map(|(key, message)| (key.1, message.clone()))
                .collect(),
        }
    }

    /// Returns whether `host` may forward mail to a suspended or resumed agent without affecting
    /// authentication. That holds for the name server, which stored its mailbox, and for its
    /// owner's hosts.
    fn is_trusted_mailbox_host(self, credentials: &Credentials, host: &Name) -> bool {
        (credentials.was_suspended() || self.agents().is_agent_suspended(credentials.id()))
            && (self.context.has_served_names(host)
                || self.context.records.directory.is_owned_by(host, credentials.owner()))
    }
}

impl DeliveryMut<'_> {
    pub fn get_mailbox_mut(&mut self, id: &AgentId) -> &mut Mailbox {
        self.router.mailboxes.entry(id.clone()).or_default()
    }

    /// Delivers `envelope` to its recipient's mailbox. Returns false if it must be retried because
    /// the recipient is remote, migrating or full.
    pub(super) fn deliver_envelope(&mut self, envelope: &Envelope) -> bool {
        let (to, from) = (&envelope.to, envelope.from.id());
        let Ok(agent_record) = self.agents().get_active_agent(to) else { return false };
        // Messages pass only through hosts that have hosted their recipient. A host that has hosted
        // neither agent forged this one with credentials from another message.
        let had_either = |host| agent_record.credentials.was_at(host) || envelope.from.was_at(host);
        let may_forward = |host| {
            had_either(host) || self.view().is_trusted_mailbox_host(&agent_record.credentials, host)
        };
        if !envelope.content.forwarders.iter().all(may_forward) {
            self.context.log_notice(format!("a forged message from {from} to {to} was dropped"));
            return true;
        }
        if self.router.mailboxes.get(to).is_some_and(|mailbox| mailbox.discards_mail) {
            return true;
        }
        let location =
            AgentLocation { host: envelope.content.server.clone(), hops: envelope.from.hops() };
        let key = (to.clone(), from.clone());
        let is_recorded = self.record_peer_location(to, from, &location);
        let Some(expected) =
            self.context.records.contacts.get(&key).filter(|_| is_recorded).map(|it| it.received)
        else {
            return false;
        };
        if envelope.number < expected
            || self.router.tables.out_of_order.contains_key(&envelope.key())
        {
            return true;
        }
        let is_in_order = envelope.number == expected;
        if !self.has_mailbox_space(to, from, is_in_order)
            || self.view().is_owner_mail_limit_reached(envelope, is_in_order)
        {
            return false;
        }
        self.store_out_of_order_message(to, envelope.number, envelope.to_stored_message());
        // Move each message that is next in sequence to the unread queue.
        let mut next = expected;
        while let Some(message) =
            self.router.tables.out_of_order.remove(&(to.clone(), (from.clone(), next)))
        {
            self.get_mailbox_mut(to).out_of_order.remove(message.size_in_bytes());
            self.store_unread_message(to, message);
            next = next.saturating_add(1);
        }
        if let Some(contact) = self.context.records.contacts.get_mut(&key) {
            contact.received = next;
            contact.expires = envelope.from.get_retention_deadline();
        }
        if next > expected {
            self.context.wake_agent(to);
        }
        true
    }

    /// See [`Node::discard_mail`](crate::Node::discard_mail).
    pub fn discard_mail(&mut self, id: &AgentId) {
        if self.agents().get_credentials(id).is_some() {
            self.get_mailbox_mut(id).discards_mail = true;
        }
    }

    /// Returns whether the mailbox of `to` is likely to accept the next message from `from`.
    pub(super) fn may_accept_envelope(&mut self, to: &AgentId, from: &AgentId) -> bool {
        self.agents().get_active_agent(to).is_ok() && self.has_mailbox_space(to, from, true)
    }

    /// See [`Node::set_mail_limit`](crate::Node::set_mail_limit).
    pub fn set_mail_limit(&mut self, id: &AgentId, limit: MailLimit) {
        if let Some(owner) =
            self.agents().get_credentials(id).map(|credentials| credentials.owner().clone())
        {
            self.get_mailbox_mut(id).limit = Some((limit, owner));
        }
    }

    fn has_mailbox_space(&mut self, to: &AgentId, from: &AgentId, is_in_order: bool) -> bool {
        let (count, bytes) = (self.context.limits.unread, self.view().get_mailbox_capacity(to));
        let mailbox = self.get_mailbox_mut(to);
        if !is_in_order {
            return mailbox.out_of_order.is_below(count, bytes);
        }
        let capacity_factor = mailbox.get_capacity_factor(from);
        mailbox.unread.is_below(capacity_factor * count, bytes.saturating_mul(capacity_factor))
    }

    fn store_out_of_order_message(&mut self, id: &AgentId, number: u64, message: StoredMessage) {
        let key = (id.clone(), (message.from.clone(), number));
        if !self.router.tables.out_of_order.contains_key(&key) {
            self.get_mailbox_mut(id).out_of_order.add(message.size_in_bytes());
            self.router.tables.out_of_order.insert(key, message);
        }
    }

    fn store_unread_message(&mut self, id: &AgentId, message: StoredMessage) {
        let position =
            self.router.tables.unread.last_with_prefix(id).map_or(0, |(last, _)| last + 1);
        self.get_mailbox_mut(id).count_unread(position, &message);
        self.router.tables.unread.insert((id.clone(), position), message);
    }

    pub(super) fn record_rejected_host(&mut self, id: &AgentId, host: &Name) {
        self.get_mailbox_mut(id).rejected_hosts.insert(host.clone());
    }

    pub fn notify_mailbox_available(&mut self, id: &AgentId) {
        for host in std::mem::take(&mut self.get_mailbox_mut(id).rejected_hosts) {
            if host == self.context.name {
                self.retry_envelopes_to(id);
            } else {
                self.network_mut().send_best_effort(&host, Packet::MailboxAvailable(id.clone()));
            }
        }
    }

    pub fn restore_mailbox(&mut self, id: &AgentId, source: &Name, snapshot: MailboxSnapshot) {
        self.get_mailbox_mut(id).contacts = snapshot.contacts.len();
        for (other, contact) in snapshot.contacts {
            self.context.records.contacts.insert((id.clone(), other), contact);
        }
        for mut message in snapshot.unread {
            message.content.record_forwarder(source);
            self.store_unread_message(id, message);
        }
        for (number, mut message) in snapshot.out_of_order {
            message.content.record_forwarder(source);
            self.store_out_of_order_message(id, number, message);
        }
        self.retry_envelopes_to(id);
    }

    /// Drops the mail of an agent that has migrated or ended.
    pub fn close_mailbox(&mut self, id: &AgentId) {
        self.notify_mailbox_available(id);
        self.router.mailboxes.remove(id);
        self.cancel_lookup(id);
        self.context.records.contacts.remove_prefix(id);
        self.router.tables.unread.remove_prefix(id);
        self.router.tables.out_of_order.remove_prefix(id);
        self.retry_envelopes_to(id);
    }

    pub(super) fn index_mailboxes(&mut self) {
        let mailboxes = &mut self.router.mailboxes;
        for ((id, position), message) in self.router.tables.unread.iter() {
            mailboxes.entry(id.clone()).or_default().count_unread(*position, message);
        }
        for ((id, _), message) in self.router.tables.out_of_order.iter() {
            mailboxes.entry(id.clone()).or_default().out_of_order.add(message.size_in_bytes());
        }
        for (id, _) in self.context.records.contacts.keys() {
            mailboxes.entry(id.clone()).or_default().contacts += 1;
        }
    }

    /// Drops the sequence counters of agents that can no longer send messages.
    pub fn drop_stale_contacts(&mut self) {
        // The margin keeps a counter well beyond the last duplicate that it might have to reject.
        let is_stale = |expires| expires + RETENTION <= self.context.now;
        let stale =
            self.context.records.contacts.remove_where(|_, it| it.expires.is_some_and(is_stale));
        for ((id, _), _) in stale {
            self.get_mailbox_mut(&id).contacts -= 1;
        }
    }
}
