//! The node's durable state.

use serde::{Deserialize, Serialize};

use crate::crypto::keys::Signed;
use crate::members::Directory;
use crate::node::admin::ReceivedCommand;
use crate::node::agents::AgentRecord;
use crate::node::context::payloads::PayloadEntry;
use crate::node::name_service::NameHolder;
use crate::store::{Blobs, PAYLOAD_STORE_VERSION, PayloadKey, PersistentTable, Table};
use crate::wire::KillRequest;
use crate::wire::envelope::PeerSequence;
use crate::{AdminOrder, AgentId, Name, RecordKind, STORE_VERSION, Write};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Counter {
    Agent,
    /// Attempts, blobs and relayed packets.
    Serial,
    AdminCommand,
    /// The latest name server term for which this host has sent or received the name table.
    NameServerHandover,
}

/// A record that could not be read. It stays on the disk as it is.
pub(super) struct DamagedRecord {
    pub kind: RecordKind,
    pub agent: Option<AgentId>,
}

/// The tables that the context holds, because a component below their writer reads them.
pub(super) struct Records {
    /// The version is in the key, where every release can read it.
    pub version: Table<u16, ()>,
    pub counters: Table<Counter, u64>,
    pub directory: Directory,
    /// Boxed, since a map's nodes are about half empty.
    pub local_agents: Table<AgentId, Box<AgentRecord>>,
    /// By local agent, then by correspondent.
    pub contacts: Table<(AgentId, AgentId), PeerSequence>,
    /// By agent, then by the requesting host.
    pub kills: Table<(AgentId, Name), Signed<KillRequest>>,
    /// At the name server: the network-wide names.
    pub names: Table<Name, NameHolder>,
    /// The admin commands that this host has submitted.
    pub admin_commands: Table<u64, AdminOrder>,
    /// The admin commands that it has received, by sender.
    pub received_commands: Table<(Name, u64), ReceivedCommand>,
    /// The records that are stubs, each with the blob that holds its payload.
    pub payloads: Table<PayloadKey, PayloadEntry>,
    /// Not stored: see [`Node::keep_payloads_inline`](super::Node::keep_payloads_inline).
    pub keeps_payloads_inline: bool,
    pub blobs: Blobs,
    /// The next [`Counter::Serial`] is greater than this. It is not stored.
    pub serial_floor: u64,
}

impl Records {
    pub fn new() -> Self {
        Self {
            version: Table::new(RecordKind::Version),
            counters: Table::new(RecordKind::Counter),
            directory: Directory::new(),
            local_agents: Table::new(RecordKind::LocalAgent),
            contacts: Table::new(RecordKind::Contact),
            kills: Table::new(RecordKind::KillRequest),
            names: Table::new(RecordKind::Name),
            admin_commands: Table::new(RecordKind::Order),
            received_commands: Table::new(RecordKind::ReceivedCommand),
            payloads: Table::new(RecordKind::Payload),
            keeps_payloads_inline: false,
            blobs: Blobs::default(),
            serial_floor: 0,
        }
    }

    /// The records of a new node whose attempts are numbered above those of any that it replaces.
    pub fn with_serial_start(millis: u64) -> Self {
        let mut records = Self::new();
        records.version.insert(STORE_VERSION, ());
        records.counters.insert(Counter::Serial, millis);
        records
    }

    pub fn may_store_payloads(&self) -> bool {
        !self.keeps_payloads_inline || self.version.contains_key(&PAYLOAD_STORE_VERSION)
    }

    /// Marks the store as one that only a release with stored payloads may open.
    pub fn require_payload_support(&mut self) {
        if !self.version.contains_key(&PAYLOAD_STORE_VERSION) {
            self.version.insert(PAYLOAD_STORE_VERSION, ());
        }
    }

    /// Returns the writes that create a cluster's name server, which starts with no other tables.
    pub fn into_initial_writes(mut self) -> Vec<Write> {
        let mut writes = Vec::new();
        self.version.drain_changes(&mut writes);
        self.counters.drain_changes(&mut writes);
        self.directory.members.drain_changes(&mut writes);
        self.names.drain_changes(&mut writes);
        writes
    }

    pub fn get_counter(&self, counter: Counter) -> u64 {
        self.counters.get(&counter).copied().unwrap_or(0)
    }

    pub fn raise_counter(&mut self, counter: Counter, to: u64) {
        if to > self.get_counter(counter) {
            self.counters.insert(counter, to);
        }
    }

    /// Returns the next unused value of `counter`, starting from 1.
    pub fn allocate_number(&mut self, counter: Counter) -> u64 {
        let floor = if counter == Counter::Serial { self.serial_floor } else { 0 };
        let last = self.counters.get_or_insert(counter, || 0);
        *last = floor.max(*last) + 1;
        *last
    }
}
