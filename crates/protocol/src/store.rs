//! The records that a node keeps on its host's disk.
//!
//! A node's persistent state is a few [`Table`]s. Each is held in memory and tracks its changed
//! rows, and a [`Batch`] is all those changes as keys and values. Images and sealed packets are
//! [`Blobs`] instead: written once, dropped from memory, and read back on demand.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::types::name::MinKey;
use crate::wire::codec::{decode, encode, encode_with_prefix};
use crate::wire::envelope::EnvelopeKey;
use crate::{AgentId, Name};

/// The version of the records' format.
pub const STORE_VERSION: u16 = 1;
/// A store also gets this version with its first stored payload. Release 0.1 then refuses to open
/// it, instead of taking stubs for complete results.
pub(crate) const PAYLOAD_STORE_VERSION: u16 = 2;

/// The type of a record. It is the first byte of the record's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecordKind {
    /// The store's format version.
    Version,
    /// A monotonic counter.
    Counter,
    /// A member of the network.
    Member,
    /// An admin-signed record.
    AdminRecord,
    /// A local agent.
    LocalAgent,
    /// The next hop or the end of an agent that is no longer here.
    ForwardingEntry,
    /// A stored migration decision.
    MigrationDecision,
    /// A peer's lowest unsettled migration attempt.
    LowWatermark,
    /// An agent's messaging state for one peer agent.
    Contact,
    /// An unread message.
    Unread,
    /// A message that arrived out of order.
    OutOfOrder,
    /// An undelivered message.
    Envelope,
    /// A pending report to an agent's home.
    PendingReport,
    /// Unconfirmed output.
    Output,
    /// A sealed result.
    Seal,
    /// An agent's status at its home.
    Status,
    /// A kill request.
    KillRequest,
    /// A sealed packet that is stored for forwarding.
    RelayedPacket,
    /// A large value that is loaded on demand.
    Blob,
    /// An entry of the name server.
    Name,
    /// A cached name entry.
    KnownName,
    /// A suspended agent.
    SuspendedAgent,
    /// A client token.
    Token,
    /// An admin command that this host issued.
    Order,
    /// The result of an admin command.
    Answer,
    /// An admin command that this host received.
    ReceivedCommand,
    /// The time of the last contact with a host.
    LastContact,
    /// A queued copy of a job.
    JobQueue,
    /// The metadata of a stored payload.
    Payload,
    /// Budget shares that were returned to a parent.
    ReturnedShares,
    /// A run of a host.
    Run,
    /// A checkpoint.
    Checkpoint,
    /// A detected conflict.
    Conflict,
    /// The location of the store.
    StoreLocation,
}

impl RecordKind {
    /// Decodes the kind from the first byte of `key`.
    pub fn from_key(key: &[u8]) -> Option<Self> {
        decode(key.get(..1)?)
    }

    /// Returns the agent to which the record with `key` belongs.
    pub(crate) fn parse_agent_id(self, key: &[u8]) -> Option<AgentId> {
        use RecordKind::{
            Contact, LocalAgent, OutOfOrder, Output, PendingReport, Seal, SuspendedAgent, Unread,
        };
        matches!(
            self,
            LocalAgent
                | Contact
                | Unread
                | OutOfOrder
                | PendingReport
                | Output
                | Seal
                | SuspendedAgent
        )
        .then_some(())?;
        postcard::from_bytes(key.get(1..)?).ok()
    }
}

/// One change to the store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// The record's key.
    pub key: Vec<u8>,
    /// The new value, or `None` to delete the record.
    pub value: Option<Vec<u8>>,
    /// A blob is not given to [`Node::open`](crate::Node::open): the node asks when it needs one.
    pub blob: bool,
}

/// Writes to commit in one transaction, after those of every earlier batch.
#[derive(Debug)]
#[must_use = "the node holds back its effects until the batch is persisted"]
pub struct Batch {
    /// The changes to commit.
    pub writes: Vec<Write>,
    pub(crate) number: u64,
}

impl Batch {
    /// States that the writes have been synced to the disk.
    pub fn into_persisted(self) -> Persisted {
        Persisted(self.number)
    }
}

/// Proof that a batch, and so every batch before it, will survive a crash.
#[derive(Debug)]
#[must_use = "give this to `Node::persisted`"]
pub struct Persisted(pub(crate) u64);

/// A persistent map that dereferences to its `BTreeMap`.
pub(crate) struct Table<K, V> {
    kind: RecordKind,
    rows: BTreeMap<K, V>,
    /// The keys changed since the last batch, and whether the disk has a row for each.
    changed: BTreeMap<K, bool>,
}

impl<K, V> Deref for Table<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}

impl<K: Ord + Clone, V> Table<K, V> {
    pub fn new(kind: RecordKind) -> Self {
        Self { kind, rows: BTreeMap::new(), changed: BTreeMap::new() }
    }

    pub fn insert(&mut self, key: K, value: V) {
        let existed = self.rows.insert(key.clone(), value).is_some();
        self.changed.entry(key).or_insert(existed);
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let value = self.rows.remove(key)?;
        self.changed.entry(key.clone()).or_insert(true);
        Some(value)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let value = self.rows.get_mut(key)?;
        self.changed.entry(key.clone()).or_insert(true);
        Some(value)
    }

    /// The keys that have changed since the last batch.
    pub fn changed_keys(&self) -> impl Iterator<Item = &K> {
        self.changed.keys()
    }

    /// Returns the row for `key` without marking it as changed, for changes that may be lost in a
    /// crash.
    pub fn get_mut_unsaved(&mut self, key: &K) -> Option<&mut V> {
        self.rows.get_mut(key)
    }

    pub fn get_or_insert(&mut self, key: K, create_value: impl FnOnce() -> V) -> &mut V {
        self.changed.entry(key.clone()).or_insert(self.rows.contains_key(&key));
        self.rows.entry(key).or_insert_with(create_value)
    }

    /// Removes and returns the rows that satisfy `predicate`.
    pub fn remove_where(&mut self, mut predicate: impl FnMut(&K, &V) -> bool) -> Vec<(K, V)> {
        let keys = self.rows.iter().filter(|(key, value)| predicate(key, value));
        let keys = keys.map(|(key, _)| key.clone()).collect();
        self.remove_all(keys)
    }

    fn remove_all(&mut self, keys: Vec<K>) -> Vec<(K, V)> {
        keys.into_iter().filter_map(|key| self.remove(&key).map(|value| (key, value))).collect()
    }
}

impl<A: Ord + Clone, B: Ord + Clone + MinKey, V> Table<(A, B), V> {
    /// The rows whose keys start with `first`, in order.
    pub fn iter_prefix<'a>(&'a self, first: &'a A) -> impl Iterator<Item = (&'a B, &'a V)> {
        let rows = self.rows.range((first.clone(), B::min_key())..);
        rows.take_while(move |(key, _)| key.0 == *first).map(|(key, value)| (&key.1, value))
    }

    pub fn remove_prefix(&mut self, first: &A) -> Vec<((A, B), V)> {
        let keys =
            self.iter_prefix(first).map(|(second, _)| (first.clone(), second.clone())).collect();
        self.remove_all(keys)
    }
}

impl<A: Ord + Clone, V> Table<(A, u64), V> {
    pub fn last_with_prefix(&self, first: &A) -> Option<(u64, &V)> {
        let mut rows = self.rows.range((first.clone(), 0)..=(first.clone(), u64::MAX));
        rows.next_back().map(|(key, value)| (key.1, value))
    }
}

/// The operations common to all tables, independent of their row type.
pub(crate) trait PersistentTable {
    fn kind(&self) -> RecordKind;
    fn is_changed(&self) -> bool;
    fn drain_changes(&mut self, writes: &mut Vec<Write>);
    /// Loads a record that was read from the disk. Returns `None` if it is damaged.
    fn load_record(&mut self, key: &[u8], value: &[u8]) -> Option<()>;
}

impl<K, V> PersistentTable for Table<K, V>
where
    K: Ord + Serialize + DeserializeOwned,
    V: Serialize + DeserializeOwned,
{
    fn kind(&self) -> RecordKind {
        self.kind
    }

    fn is_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    fn drain_changes(&mut self, writes: &mut Vec<Write>) {
        while let Some((key, on_disk)) = self.changed.pop_first() {
            let value = self.rows.get(&key);
            if on_disk || value.is_some() {
                writes.push(encode_record(self.kind, &key, value));
            }
        }
    }

    fn load_record(&mut self, key: &[u8], value: &[u8]) -> Option<()> {
        let (key, value) = decode_record(key, value)?;
        self.rows.insert(key, value);
        Some(())
    }
}

/// Returns the write that stores a record, or deletes it if `value` is `None`.
pub(crate) fn encode_record(
    kind: RecordKind,
    key: &impl Serialize,
    value: Option<&impl Serialize>,
) -> Write {
    let key = encode_with_prefix(&[kind as u8], key);
    let value = value.map(encode).map(|mut value| {
        value.extend(compute_checksum(&key, &value));
        value
    });
    Write { key, value, blob: false }
}

/// Returns a record's key and value, or `None` if it is damaged.
pub(crate) fn decode_record<K: DeserializeOwned, V: DeserializeOwned>(
    key: &[u8],
    value: &[u8],
) -> Option<(K, V)> {
    let (value, sum) = value.split_last_chunk()?;
    (*sum == compute_checksum(key, value)).then_some(())?;
    Some((decode(key.get(1..)?)?, decode(value)?))
}

/// Detects corruption: a flipped bit in a counter would still decode, and could duplicate an agent.
fn compute_checksum(key: &[u8], value: &[u8]) -> [u8; 4] {
    let [a, b, c, d, ..] = *blake3::Hasher::new().update(key).update(value).finalize().as_bytes();
    [a, b, c, d]
}

/// The name of a blob. The number is never used twice, so a slow read can't fetch a newer one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Blob {
    Image(AgentId, u64),
    SealedPacket(Name, u64),
    Payload(PayloadKey, u64),
}

/// Names the large part of a record, which is stored as a blob.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum PayloadKey {
    /// An agent's ending and seals, at its home.
    Result(AgentId),
    /// An agent's ending and seals on its last host, until the home has them.
    Report(AgentId),
    /// The output of an ended agent that its home has not confirmed.
    Output(AgentId),
    /// The text of an undelivered message.
    Envelope(EnvelopeKey),
}

impl Blob {
    pub fn encode_key(&self) -> Vec<u8> {
        encode_with_prefix(&[RecordKind::Blob as u8], self)
    }

    pub fn from_key(key: &[u8]) -> Option<Self> {
        decode(key.get(1..)?)
    }
}

/// The blobs written or deleted since the last batch.
#[derive(Default)]
pub(crate) struct Blobs(BTreeMap<Blob, Option<Vec<u8>>>);

impl Blobs {
    pub fn insert(&mut self, blob: Blob, bytes: Vec<u8>) {
        self.0.insert(blob, Some(bytes));
    }

    pub fn remove(&mut self, blob: Blob) {
        self.0.insert(blob, None);
    }

    /// The blob's bytes, if they are still in memory.
    pub fn get_uncommitted(&self, blob: &Blob) -> Option<Vec<u8>> {
        self.0.get(blob)?.clone()
    }

    pub fn is_changed(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn drain_changes(&mut self, writes: &mut Vec<Write>) {
        while let Some((blob, value)) = self.0.pop_first() {
            writes.push(Write { key: blob.encode_key(), value, blob: true });
        }
    }
}
