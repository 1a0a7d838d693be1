//! The state that every component shares: the identity, the clock, the scheduler, the action
//! queue and the shared records.

mod directory;
pub(super) mod payloads;
pub(super) mod quota;
pub(super) mod record_migration;
mod send_window;
#[cfg(test)]
mod tests;
pub(super) mod usage;

use std::collections::BTreeSet;

use chacha20::ChaCha20Rng;
use chacha20::rand_core::SeedableRng;

use self::quota::Storage;
use self::send_window::SendWindows;
use self::usage::UsageIndex;
use crate::node::Config;
use crate::node::action::Action;
use crate::node::action_queue::ActionQueue;
use crate::node::event::NodeEvent;
use crate::node::records::Records;
use crate::node::scheduler::Scheduler;
use crate::store::Blob;
use crate::{AgentId, Limits, Name, OpenError, SecretKey, Time};

/// The base of the dependency order. It calls no component.
pub(super) struct Context {
    pub name: Name,
    pub key: SecretKey,
    pub keys: Vec<SecretKey>,
    pub limits: Limits,
    pub rng: ChaCha20Rng,
    pub now: Time,
    pub records: Records,
    pub scheduler: Scheduler,
    pub action_queue: ActionQueue,
    pub storage: Storage,
    pub send_windows: SendWindows,
    pub usage: UsageIndex,
    /// Blocked agents, each of which will get an [`Action::Wake`].
    pub blocked_agents: BTreeSet<AgentId>,
    /// The events that the node has not dispatched yet.
    pub events: Vec<NodeEvent>,
}

impl Context {
    pub fn new(config: &Config, now: Time) -> Result<Self, OpenError> {
        Ok(Self {
            name: config.name.clone(),
            key: config.keys.last().ok_or(OpenError::WrongKey)?.clone(),
            keys: config.keys.clone(),
            limits: config.limits,
            rng: ChaCha20Rng::from_seed(config.entropy),
            now,
            records: Records::new(),
            scheduler: Scheduler::default(),
            action_queue: ActionQueue::default(),
            storage: Storage::default(),
            send_windows: SendWindows::default(),
            usage: UsageIndex::default(),
            blocked_agents: BTreeSet::new(),
            events: Vec::new(),
        })
    }
}

impl Context {
    /// Leads to `Node::handle_blob_loaded`, in the same call if `blob` is still in memory.
    pub fn load_blob(&mut self, blob: &Blob) {
        match self.records.blobs.get_uncommitted(blob) {
            Some(bytes) => self.emit(NodeEvent::BlobLoaded { key: blob.encode_key(), bytes }),
            None => self.action_queue.push_after_commit(Action::Load { key: blob.encode_key() }),
        }
    }

    /// Queues `event` for the components above the caller.
    pub fn emit(&mut self, event: NodeEvent) {
        self.events.push(event);
    }

    pub fn log_notice(&mut self, text: String) {
        self.action_queue.push_immediate(Action::Log(text));
    }

    pub fn wake_agent(&mut self, id: &AgentId) {
        if self.blocked_agents.remove(id) {
            self.action_queue.push_immediate(Action::Wake(id.clone()));
        }
    }

    pub fn block_agent<T>(&mut self, id: &AgentId) -> std::task::Poll<T> {
        self.blocked_agents.insert(id.clone());
        std::task::Poll::Pending
    }
}
