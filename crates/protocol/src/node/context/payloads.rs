//! Large results, messages and output, which are kept on disk instead of in memory.
//!
//! Every record is held in memory. So a record with a large *payload* keeps only a stub, and the
//! payload becomes a blob with an entry in the payload index. The index says whether a record is a
//! stub, so a record without an entry is complete, whichever release wrote it.

use serde::{Deserialize, Serialize};

use super::Context;
use crate::crypto::seal::{self, Seal};
use crate::node::records::Counter;
use crate::node::scheduler::TaskKey;
use crate::store::{Blob, PayloadKey};
use crate::wire::codec::{Digest, decode, encode};
use crate::wire::report::FinalStatus;
use crate::{AgentExit, AgentId, Error, Name};

/// The largest result, with its trace and seals, that stays in its record.
pub(super) const MAX_INLINE_RESULT_BYTES: usize = 1024;
/// The largest undelivered message, or output of an ended agent, that stays in its record.
pub(in crate::node) const MAX_INLINE_MESSAGE_BYTES: usize = 4096;
/// The length of the prefix of a result that its stub keeps for lists.
const EXCERPT_BYTES: usize = 256;

/// An entry of the payload index. The default value stands in for a damaged entry.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(in crate::node) struct PayloadEntry {
    pub blob_number: u64,
    pub size: usize,
    hash: Digest,
}

impl PayloadEntry {
    pub fn new(blob_number: u64, bytes: &[u8]) -> Self {
        Self { blob_number, size: bytes.len(), hash: blake3::hash(bytes).into() }
    }

    pub fn matches(&self, bytes: &[u8]) -> bool {
        blake3::hash(bytes) == self.hash
    }
}

impl PayloadKey {
    /// The task that sends this payload, unless it has reached its destination.
    pub(in crate::node) fn to_task_key(&self) -> Option<TaskKey> {
        match self {
            Self::Result(_) => None,
            Self::Report(id) => Some(TaskKey::Report(id.clone())),
            Self::Output(id) => Some(TaskKey::Output(id.clone())),
            Self::Envelope(key) => Some(TaskKey::Envelope(key.clone())),
        }
    }
}

impl FinalStatus {
    /// The bytes of the result, the trace and the seals.
    pub(in crate::node) fn compute_payload_size(&self) -> usize {
        let seal_bytes: usize = self.seals.iter().map(|seal| seal.body.sealed.len()).sum();
        self.ending.text.len() + self.ending.detail.len() + seal_bytes
    }

    /// If the payload is large, returns it encoded and turns `self` into a stub.
    pub(in crate::node) fn split_payload(&mut self) -> Option<Vec<u8>> {
        if self.compute_payload_size() <= MAX_INLINE_RESULT_BYTES {
            return None;
        }
        let payload = encode(&(&self.ending, &self.seals));
        let AgentExit { text, detail, .. } = &mut self.ending;
        *text = text[..text.floor_char_boundary(EXCERPT_BYTES)].to_owned();
        // A short `detail` stays, because jobs read `AgentExit::decode_migration_error` from the stub.
        // The stub must be within the limit, or `migrate_record` would split it again.
        if text.len() + detail.len() > MAX_INLINE_RESULT_BYTES {
            *detail = Vec::new();
        }
        self.seals = Vec::new();
        Some(payload)
    }
}

/// A reference to a result that is on the disk of the agent's home.
#[derive(Clone, Debug)]
pub struct StoredResult {
    id: AgentId,
    entry: PayloadEntry,
}

impl StoredResult {
    /// The key of the blob to read and pass to [`decode_ending`](Self::decode_ending).
    pub fn build_blob_key(&self) -> Vec<u8> {
        Blob::Payload(PayloadKey::Result(self.id.clone()), self.entry.blob_number).encode_key()
    }

    /// Returns the size of the blob in bytes.
    pub fn size(&self) -> usize {
        self.entry.size
    }

    /// Returns the complete ending, or `None` if `blob` is damaged.
    pub fn decode_ending(&self, blob: &[u8]) -> Option<AgentExit> {
        self.decode(blob).map(|(ending, _)| ending)
    }

    fn decode(&self, blob: &[u8]) -> Option<(AgentExit, Vec<Seal>)> {
        self.entry.matches(blob).then(|| decode(blob))?
    }
}

impl Context {
    /// See [`Node::keep_payloads_inline`](crate::Node::keep_payloads_inline).
    pub fn keep_payloads_inline(&mut self) {
        self.records.keeps_payloads_inline = true;
    }

    /// See [`Node::get_stored_result`](crate::Node::get_stored_result).
    pub fn get_stored_result(&self, id: &AgentId) -> Option<StoredResult> {
        let entry = self.get_payload(&PayloadKey::Result(id.clone()))?;
        Some(StoredResult { id: id.clone(), entry })
    }

    /// See [`Node::open_stored_seals`](crate::Node::open_stored_seals).
    pub fn open_stored_seals(
        &self,
        result: &StoredResult,
        blob: &[u8],
    ) -> Option<Result<Vec<(Name, String)>, Error>> {
        let (_, chain) = result.decode(blob)?;
        Some(seal::open_chain(&result.id, &chain, &self.keys, &self.records.directory))
    }

    pub fn get_payload(&self, key: &PayloadKey) -> Option<PayloadEntry> {
        self.records.payloads.get(key).copied()
    }

    pub fn store_payload(&mut self, key: PayloadKey, bytes: Vec<u8>) {
        self.remove_payload(&key);
        self.records.require_payload_support();
        let entry = PayloadEntry::new(self.records.allocate_number(Counter::Serial), &bytes);
        self.records.blobs.insert(Blob::Payload(key.clone(), entry.blob_number), bytes);
        self.records.payloads.insert(key, entry);
    }

    pub fn remove_payload(&mut self, key: &PayloadKey) {
        if let Some(entry) = self.records.payloads.remove(key) {
            self.records.blobs.remove(Blob::Payload(key.clone(), entry.blob_number));
            self.finish_transfer(key);
        }
    }

    /// Leads to `handle_loaded_payload`.
    pub(super) fn load_payload(&mut self, key: &PayloadKey, entry: PayloadEntry) {
        self.load_blob(&Blob::Payload(key.clone(), entry.blob_number));
    }
}
