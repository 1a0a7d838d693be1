//! Mail between agents: exactly once, and in order per sender.
//!
//! Hosts provide *at least once*: a host keeps a message until another has it on disk. The
//! recipient provides *at most once, in order*, with a per-sender counter that migrates with it. In
//! between, messages may be duplicated and reordered, which lets them follow a migrating agent.

pub(super) mod aliases;
mod mailbox;
mod routing;
mod services;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use self::aliases::Lookup;
use self::mailbox::Mailbox;
use self::tables::DeliveryTables;
use crate::node::components::DeliveryMut;
use crate::node::scheduler::{TaskKey, Uptime};
use crate::types::limits::MAX_CONTACTS;
use crate::wire::envelope::{AgentLocation, Envelope, MessageContent, PeerSequence};
use crate::{AgentExit, AgentId, Credentials, ExitKind, Launch};

/// The mail tables, and the in-memory state that is derived from them.
#[derive(Default)]
pub(super) struct MessageRouter {
    pub mailboxes: BTreeMap<AgentId, Mailbox>,
    /// The queued envelopes: by recipient and sender, by sender, and in total.
    streams: QueueSizes<(AgentId, AgentId)>,
    senders: QueueSizes<AgentId>,
    total: QueueSize,
    pub aliases: BTreeMap<String, AgentId>,
    /// The aliases reserved for the host's services, with each service's launch parameters.
    services: BTreeMap<String, Launch>,
    pub lookups: BTreeMap<AgentId, Lookup>,
    /// For each recipient being located: the attempt count and the time of the next attempt.
    searches: BTreeMap<AgentId, (u32, Uptime)>,
    pub tables: DeliveryTables,
}

/// The size of a queue.
#[derive(Clone, Copy, Default)]
pub(super) struct QueueSize {
    count: usize,
    bytes: usize,
}

impl QueueSize {
    fn add(&mut self, size: usize) {
        self.count += 1;
        self.bytes += size;
    }

    pub fn remove(&mut self, size: usize) {
        self.count -= 1;
        self.bytes -= size;
    }

    /// A queue that is below its limit takes one more of any size.
    pub fn is_below(self, count: usize, bytes: usize) -> bool {
        self.count < count && self.bytes < bytes
    }
}

/// The sizes of those queues that are not empty.
struct QueueSizes<K>(BTreeMap<K, QueueSize>);

impl<K> Default for QueueSizes<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> QueueSizes<K> {
    pub(super) fn get(&self, key: &K) -> QueueSize {
        self.0.get(key).copied().unwrap_or_default()
    }

    fn add(&mut self, key: K, size: usize) {
        self.0.entry(key).or_default().add(size);
    }

    pub(super) fn remove(&mut self, key: &K, size: usize) {
        let Some(queue_size) = self.0.get_mut(key) else { return };
        queue_size.remove(size);
        if queue_size.count == 0 {
            self.0.remove(key);
        }
    }
}

impl DeliveryMut<'_> {
    /// Sends a child's result to its parent, ignoring the queue limits.
    pub fn send_result_to_parent(&mut self, credentials: &Credentials, ending: &AgentExit) {
        let code = match ending.how {
            ExitKind::Exited(_) => return,
            ExitKind::Returned => 0,
            ExitKind::Failed | ExitKind::Killed | ExitKind::Expired => 1,
        };
        if let Some(parent) = credentials.parent() {
            self.submit_envelope(credentials.clone(), parent.clone(), code, &ending.text);
        }
    }

    pub fn submit_envelope(&mut self, from: Credentials, to: AgentId, code: i64, text: &str) {
        let key = (from.id().clone(), to.clone());
        let Some(contact) = self.context.records.contacts.get_mut(&key).filter(|it| !it.ended)
        else {
            return;
        };
        let (number, location) = (contact.sent, contact.location.clone());
        contact.sent = number.saturating_add(1);
        let agent_record = self.context.records.local_agents.get(from.id());
        let aliases =
            agent_record.map(|agent_record| agent_record.aliases.clone()).unwrap_or_default();
        let (server, forwarders) = (self.context.name.clone(), Vec::new());
        let content = MessageContent { code, text: text.to_owned(), server, aliases, forwarders };
        let envelope = Envelope { from, to, number, location, content };
        if !self.deliver_envelope(&envelope) {
            self.enqueue_envelope(envelope);
        }
    }

    /// Records `location` of `other` for the local agent `id`. Returns false if `id` is not local
    /// or has too many contacts.
    pub fn record_peer_location(
        &mut self,
        id: &AgentId,
        other: &AgentId,
        location: &AgentLocation,
    ) -> bool {
        let key = (id.clone(), other.clone());
        match self.context.records.contacts.get(&key).map(|contact| contact.location.hops) {
            Some(hops) if hops >= location.hops => {}
            Some(_) => {
                let known = || PeerSequence::new(location.clone());
                self.context
                    .records
                    .contacts
                    .get_or_insert(key, known)
                    .location
                    .advance_to(location);
            }
            None if self.agents().get_credentials(id).is_none() => return false,
            None => {
                let mailbox = self.router.mailboxes.entry(id.clone()).or_default();
                if mailbox.contacts >= MAX_CONTACTS {
                    return false;
                }
                mailbox.contacts += 1;
                self.context.records.contacts.insert(key, PeerSequence::new(location.clone()));
            }
        }
        true
    }

    /// Records the locations of a new child's parent and root, so that it need not query their
    /// homes.
    pub fn initialize_child_contacts(&mut self, child: &Credentials) {
        let Some(parent) = child.parent() else { return };
        let root = self.context.records.contacts.get(&(parent.clone(), child.root().clone()));
        if let Some(location) = root.map(|contact| contact.location.clone()) {
            self.record_peer_location(child.id(), child.root(), &location);
        }
        self.record_peer_location(
            child.id(),
            parent,
            &AgentLocation { host: self.context.name.clone(), hops: child.hops() },
        );
    }

    pub fn resume_mail(&mut self) {
        for (id, agent_record) in self.context.records.local_agents.iter() {
            let aliases = agent_record.aliases.iter().map(|alias| (alias.clone(), id.clone()));
            self.router.aliases.extend(aliases);
        }
        self.index_mailboxes();
        for key in self.router.tables.outbound.keys().cloned().collect::<Vec<_>>() {
            self.account_outbound_envelope(&key);
            self.context.scheduler.schedule_now(TaskKey::Envelope(key));
        }
    }
}
