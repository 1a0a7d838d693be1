//! Moves the payloads out of records that release 0.1 wrote, one record at a time.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::payloads::{MAX_INLINE_MESSAGE_BYTES, MAX_INLINE_RESULT_BYTES, PayloadEntry};
use crate::node::agents::reports::PendingReport;
use crate::store::{Blob, PAYLOAD_STORE_VERSION, PayloadKey, decode_record, encode_record};
use crate::wire::envelope::{Envelope, EnvelopeKey};
use crate::{AgentId, RecordKind, Status, Write};

/// A record whose value is no longer than this has no payload to move.
pub const MAX_INLINE_RECORD_BYTES: usize = MAX_INLINE_RESULT_BYTES;
/// The blob number of a migrated payload. The counter of blobs starts above it.
const MIGRATED_BLOB_NUMBER: u64 = 0;

/// Returns the writes that replace a record by a stub and a blob, if it has a large payload.
///
/// They belong in one transaction, before [`Node::open`](crate::Node::open). A damaged record is
/// left for that call to report.
pub fn migrate_record(key: &[u8], value: &[u8]) -> Option<Vec<Write>> {
    match RecordKind::from_key(key)? {
        kind @ RecordKind::Status => {
            split_record(kind, key, value, |id: &AgentId, status: &mut Status| {
                let payload = status.final_status.as_mut()?.split_payload()?;
                Some((PayloadKey::Result(id.clone()), payload))
            })
        }
        kind @ RecordKind::PendingReport => {
            split_record(kind, key, value, |id: &AgentId, report: &mut PendingReport| {
                let payload = report.get_final_status_mut()?.split_payload()?;
                Some((PayloadKey::Report(id.clone()), payload))
            })
        }
        kind @ RecordKind::Envelope => {
            split_record(kind, key, value, |key: &EnvelopeKey, envelope: &mut Envelope| {
                let text = std::mem::take(&mut envelope.content.text);
                let is_large = text.len() > MAX_INLINE_MESSAGE_BYTES;
                is_large.then(|| (PayloadKey::Envelope(key.clone()), text.into_bytes()))
            })
        }
        _ => None,
    }
}

fn split_record<K: Serialize + DeserializeOwned, V: Serialize + DeserializeOwned>(
    kind: RecordKind,
    key: &[u8],
    value: &[u8],
    split: impl FnOnce(&K, &mut V) -> Option<(PayloadKey, Vec<u8>)>,
) -> Option<Vec<Write>> {
    let (key, mut value) = decode_record::<K, V>(key, value)?;
    let (payload_key, payload) = split(&key, &mut value)?;
    let entry = PayloadEntry::new(MIGRATED_BLOB_NUMBER, &payload);
    let blob_key = Blob::Payload(payload_key.clone(), MIGRATED_BLOB_NUMBER).encode_key();
    Some(vec![
        encode_record(kind, &key, Some(&value)),
        encode_record(RecordKind::Payload, &payload_key, Some(&entry)),
        encode_record(RecordKind::Version, &PAYLOAD_STORE_VERSION, Some(&())),
        Write { key: blob_key, value: Some(payload), blob: true },
    ])
}
