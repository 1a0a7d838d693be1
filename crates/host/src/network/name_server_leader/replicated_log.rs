//! A node's records in the cluster, updated in atomic batches.
//!
//! NATS swaps only one value atomically, so that value, the *head*, is authoritative. It holds the
//! latest changes and the ids of the objects that hold the rest. Objects are immutable and
//! content-addressed, so tampering is detected. Everything is encrypted.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::time::{Instant, sleep};
use wayfare_protocol::{Name, NetworkCipher, OpaqueId, Write};
use wayfare_transport::cluster::{Cluster, ClusterStore};

/// The leader writes at least this often, to renew its lease.
pub const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
/// Every write includes the head, so its changes move to a segment once they exceed this many
/// bytes.
const MAX_TAIL_BYTES: usize = 8 << 10;
/// Segments are merged when there are this many, or when they have outgrown the first.
const MAX_SEGMENTS: usize = 512;
const MIN_COMPACTION_BYTES: usize = 256 << 10;
/// The random bytes that end each object.
const SALT_BYTES: usize = 32;
const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
enum Value {
    Record(ByteBuf),
    Blob(OpaqueId),
}

type Changes = BTreeMap<ByteBuf, Option<Value>>;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Head {
    format: u32,
    #[serde(rename = "keeper")]
    leader: Option<Name>,
    /// Objects of [`Changes`] with their sizes, oldest first.
    segments: Vec<(OpaqueId, usize)>,
    tail: Changes,
}

/// The name server's records. Drop it after any error, since the last write may or may not have
/// been applied.
pub struct ReplicatedLog {
    store: Arc<ClusterStore>,
    cipher: NetworkCipher,
    head: Head,
    revision: u64,
    last_write: Instant,
    /// The result of applying the segments and the tail. Filled when this host becomes the leader.
    rows: BTreeMap<ByteBuf, Value>,
}

fn build_corruption_error() -> io::Error {
    io::Error::other("its records in the cluster are damaged: restore JetStream from a backup")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    rmp_serde::from_slice(bytes).map_err(|_| build_corruption_error())
}

impl ReplicatedLog {
    pub async fn open(cluster: &Cluster, cipher: NetworkCipher) -> io::Result<Self> {
        let store = cluster.open_store(cipher.derive_id(&())).await?.into();
        let (head, revision, rows) = Default::default();
        let mut log = Self { store, cipher, head, revision, last_write: Instant::now(), rows };
        log.refresh_head().await?;
        Ok(log)
    }

    /// Reads the head. Returns whether its revision has changed since the last read.
    pub async fn refresh_head(&mut self) -> io::Result<bool> {
        let Some((revision, bytes)) = self.store.read_head().await? else {
            self.head = Head::default();
            return Ok(std::mem::take(&mut self.revision) != 0);
        };
        self.head = decode(&self.cipher.decrypt(&bytes).ok_or_else(build_corruption_error)?)?;
        if self.head.format != FORMAT {
            let found = self.head.format;
            return Err(io::Error::other(format!(
                "its records have format version {found}, and this wayfare reads version {FORMAT}"
            )));
        }
        Ok(std::mem::replace(&mut self.revision, revision) != revision)
    }

    pub fn leader(&self) -> Option<&Name> {
        self.head.leader.as_ref()
    }

    pub fn is_empty(&self) -> bool {
        self.head.segments.is_empty() && self.head.tail.is_empty()
    }

    pub fn get_time_to_renewal(&self) -> Duration {
        RENEWAL_INTERVAL.saturating_sub(self.last_write.elapsed())
    }

    /// Becomes the leader. Fails if another host has written since the head was read.
    pub async fn acquire_leadership(&mut self, leader: Name) -> io::Result<()> {
        self.swap_head(Head { format: FORMAT, leader: Some(leader), ..self.head.clone() }).await?;
        for (segment, _) in self.head.segments.clone() {
            let changes =
                decode(&self.get_object(segment).await?.ok_or_else(build_corruption_error)?)?;
            self.apply_changes(changes);
        }
        self.apply_changes(self.head.tail.clone());
        Ok(())
    }

    pub fn iter_records(&self) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        self.rows.iter().filter_map(|(key, value)| match value {
            Value::Record(record) => Some((key.to_vec(), record.to_vec())),
            Value::Blob(_) => None,
        })
    }

    pub async fn read_blob(&mut self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        match self.rows.get(serde_bytes::Bytes::new(key)) {
            Some(&Value::Blob(name)) => self.get_object(name).await,
            _ => Ok(None),
        }
    }

    /// Makes `writes` durable. With no writes, it still proves that this host is the leader.
    pub async fn commit(&mut self, writes: &[Write]) -> io::Result<()> {
        let mut changes = Changes::new();
        for Write { key, value, blob } in writes {
            let value = match value {
                Some(bytes) if *blob => Some(Value::Blob(self.put_object(bytes).await?)),
                value => value.clone().map(|record| Value::Record(record.into())),
            };
            changes.insert(key.clone().into(), value);
        }
        let mut head = self.head.clone();
        head.tail.extend(changes.clone());
        let mut unused = self.apply_changes(changes);
        let mut segment = crate::util::encode(&head.tail);
        if segment.len() > MAX_TAIL_BYTES {
            let first = head.segments.first().map_or(0, |&(_, size)| size);
            let later: usize = head.segments.iter().skip(1).map(|(_, size)| size).sum();
            if later > first.max(MIN_COMPACTION_BYTES) || head.segments.len() >= MAX_SEGMENTS {
                let all = self.rows.iter().map(|(key, value)| (key, Some(value)));
                segment = crate::util::encode(&all.collect::<BTreeMap<_, _>>());
                unused.extend(head.segments.drain(..).map(|(name, _)| name));
            }
            head.segments.push((self.put_object(&segment).await?, segment.len()));
            head.tail.clear();
        }
        self.swap_head(head).await?;
        let store = self.store.clone();
        self.run_with_renewal(async {
            for name in unused {
                store.delete_object(name).await;
            }
            Ok(())
        })
        .await
    }

    /// Applies `changes` to `rows`, and returns the blobs that are no longer referenced.
    fn apply_changes(&mut self, changes: Changes) -> Vec<OpaqueId> {
        let mut unused = Vec::new();
        for (key, value) in changes {
            let old = match value {
                Some(value) => self.rows.insert(key, value),
                None => self.rows.remove(&key),
            };
            if let Some(Value::Blob(name)) = old {
                unused.push(name);
            }
        }
        unused
    }

    async fn swap_head(&mut self, head: Head) -> io::Result<()> {
        self.last_write = Instant::now();
        self.revision = self
            .store
            .compare_and_swap_head(self.revision, self.cipher.encrypt(&crate::util::encode(&head)))
            .await?;
        self.head = head;
        Ok(())
    }

    /// Awaits `transfer`, and renews the lease meanwhile.
    async fn run_with_renewal<T>(
        &mut self,
        transfer: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        tokio::pin!(transfer);
        loop {
            tokio::select! {
                biased;
                done = &mut transfer => return done,
                () = sleep(self.get_time_to_renewal()) => self.swap_head(self.head.clone()).await?,
            }
        }
    }

    /// Stores `bytes` as an object. A salt makes each object unique, so deleting one never deletes
    /// another.
    async fn put_object(&mut self, bytes: &[u8]) -> io::Result<OpaqueId> {
        let (store, cipher) = (self.store.clone(), self.cipher.clone());
        let bytes = [bytes, &crate::util::generate_random_bytes()].concat();
        self.run_with_renewal(async {
            let encrypt = move || (compute_object_id(&cipher, &bytes), cipher.encrypt(&bytes));
            let (name, ciphertext) = tokio::task::spawn_blocking(encrypt).await?;
            store.put_object(name, &ciphertext).await.map(|()| name)
        })
        .await
    }

    /// Returns the contents of object `name`, or `None` if it is missing or does not match its id.
    async fn get_object(&mut self, name: OpaqueId) -> io::Result<Option<Vec<u8>>> {
        let (store, cipher) = (self.store.clone(), self.cipher.clone());
        self.run_with_renewal(async {
            let Some(ciphertext) = store.get_object(name).await? else { return Ok(None) };
            let decrypt = move || {
                let mut bytes = cipher
                    .decrypt(&ciphertext)
                    .filter(|it| compute_object_id(&cipher, it) == name)?;
                bytes.truncate(bytes.len().checked_sub(SALT_BYTES)?);
                Some(bytes)
            };
            Ok(tokio::task::spawn_blocking(decrypt).await?)
        })
        .await
    }
}

fn compute_object_id(cipher: &NetworkCipher, bytes: &[u8]) -> OpaqueId {
    cipher.derive_id(blake3::hash(bytes).as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_head_decodes_unchanged() {
        let (label, bytes) = (OpaqueId::derive("sample", &()), |text: &str| ByteBuf::from(text));
        let tail = Changes::from([
            (bytes("blob"), Some(Value::Blob(label))),
            (bytes("gone"), None),
            (bytes("record"), Some(Value::Record(bytes("value")))),
        ]);
        let leader = "alpha".parse().ok();
        let head =
            crate::util::encode(&Head { format: 1, leader, segments: vec![(label, 7)], tail });
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/name-server-1.bin");
        if std::env::var_os("WAYFARE_WRITE_SAMPLES").is_some() && !std::fs::exists(path).unwrap() {
            std::fs::write(path, &head).unwrap();
        }
        assert_eq!(
            crate::util::encode(&decode::<Head>(&std::fs::read(path).unwrap()).unwrap()),
            head
        );
    }
}
