//! The streams and stores in JetStream. The first host that finds one missing creates it.

use std::io;
use std::num::NonZeroU8;
use std::time::Duration;

use async_nats::Client;
use async_nats::jetstream::object_store::{GetErrorKind, ObjectMetadata, ObjectStore};
use async_nats::jetstream::stream::{Config, DiscardPolicy, RetentionPolicy, Stream};
use async_nats::jetstream::{Context, kv};
use tokio::io::AsyncReadExt;

use super::REQUEST_TIMEOUT;
use crate::{add_context, with_timeout};

pub(super) const MESSAGE_SUBJECT: &str = "wayfare.post";
const KV_BUCKET: &str = "wayfare";
/// The same retention as at a hub. The sender also keeps each packet, and stores it again every
/// hour.
const RETENTION: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// The part of the server's `max_payload` that is reserved for a message's subject and headers.
const HEADROOM: usize = 1024;
const MAX_MESSAGE_BYTES: usize = 512 << 10;

pub(super) struct Stores {
    pub client: Client,
    pub context: Context,
    pub messages: Stream,
    pub table: kv::Store,
    pub large_payloads: Objects,
    replicas: usize,
}

/// An object store, for what is larger than a message.
pub(super) struct Objects {
    store: ObjectStore,
    chunk_size: usize,
}

impl Stores {
    pub async fn open(
        client: Client,
        context: Context,
        replicas: Option<NonZeroU8>,
    ) -> io::Result<Self> {
        let default_replicas = if client.server_info().cluster.is_some() { 3 } else { 1 };
        let replicas = replicas.map_or(default_replicas, |replicas| replicas.get().into());
        let messages = Config {
            name: "WAYFARE".into(),
            subjects: vec![format!("{MESSAGE_SUBJECT}.>")],
            retention: RetentionPolicy::WorkQueue,
            max_messages_per_subject: 1,
            max_age: RETENTION,
            num_replicas: replicas,
            ..Config::default()
        };
        let table = Config {
            name: format!("KV_{KV_BUCKET}"),
            subjects: vec![format!("$KV.{KV_BUCKET}.>")],
            max_messages_per_subject: 1,
            deny_delete: true,
            ..build_bucket_config(replicas)
        };
        let messages = get_or_create_stream(&context, messages).await?;
        get_or_create_stream(&context, table).await?;
        let table = context
            .get_key_value(KV_BUCKET)
            .await
            .map_err(add_context("cannot open the key-value store"))?;
        let large_payloads =
            Objects::open(&client, &context, "wayfare-parcels", RETENTION, replicas).await?;
        Ok(Self { client, context, messages, table, large_payloads, replicas })
    }

    /// Opens the name server's object store, whose objects never expire. Only its leader needs it.
    pub async fn open_name_server_objects(&self) -> io::Result<Objects> {
        Objects::open(&self.client, &self.context, "wayfare-names", Duration::ZERO, self.replicas)
            .await
    }

    pub fn get_replica_count(&self) -> usize {
        self.messages.cached_info().config.num_replicas
    }

    /// Returns the number of replicas that are offline or lagging.
    pub fn count_stale_replicas(&self) -> usize {
        let followers = self.messages.cached_info().cluster.iter().flat_map(|it| &it.replicas);
        followers.filter(|it| it.offline || !it.current).count()
    }

    pub fn get_max_message_size(&self) -> usize {
        self.large_payloads.chunk_size
    }
}

/// Returns the stream configuration that NATS clients use for a bucket, without `allow_direct`,
/// which would let a lagging replica answer reads.
fn build_bucket_config(replicas: usize) -> Config {
    Config {
        discard: DiscardPolicy::New,
        allow_rollup: true,
        num_replicas: replicas,
        ..Config::default()
    }
}

async fn get_or_create_stream(context: &Context, config: Config) -> io::Result<Stream> {
    let context_message =
        format!("can't set up the stream {} with {} replicas", config.name, config.num_replicas);
    context.get_or_create_stream(config).await.map_err(add_context(context_message))
}

impl Objects {
    async fn open(
        client: &Client,
        context: &Context,
        name: &str,
        max_age: Duration,
        replicas: usize,
    ) -> io::Result<Self> {
        let subjects = vec![format!("$O.{name}.C.>"), format!("$O.{name}.M.>")];
        let config = Config {
            name: format!("OBJ_{name}"),
            subjects,
            max_age,
            ..build_bucket_config(replicas)
        };
        get_or_create_stream(context, config).await?;
        let store = context
            .get_object_store(name)
            .await
            .map_err(add_context("can't open an object store"))?;
        Ok(Self {
            store,
            chunk_size: client.max_payload().saturating_sub(HEADROOM).clamp(1, MAX_MESSAGE_BYTES),
        })
    }

    pub async fn put(&self, name: String, mut bytes: &[u8]) -> io::Result<()> {
        let metadata =
            ObjectMetadata { name, chunk_size: Some(self.chunk_size), ..Default::default() };
        self.store
            .put(metadata, &mut bytes)
            .await
            .map(drop)
            .map_err(add_context("can't store an object"))
    }

    /// Returns the bytes and version of object `name`, or `None` if it is missing or longer than
    /// `limit`.
    pub async fn get(&self, name: &str, limit: usize) -> io::Result<Option<(Vec<u8>, String)>> {
        let mut object = match self.store.get(name).await {
            Ok(object) => object,
            Err(error)
                if matches!(error.kind(), GetErrorKind::NotFound | GetErrorKind::InvalidName) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(add_context("can't read an object")(error)),
        };
        let (mut bytes, mut chunk) = (Vec::new(), vec![0; self.chunk_size]);
        while let count @ 1.. = with_timeout(REQUEST_TIMEOUT * 3, object.read(&mut chunk)).await? {
            bytes.extend_from_slice(&chunk[..count]);
            if bytes.len() > limit {
                return Ok(None);
            }
        }
        Ok(Some((bytes, object.info.nuid.clone())))
    }

    /// Deletes object `name`, unless it has been replaced since `version`. A failure only leaks
    /// storage.
    pub async fn delete(&self, name: &str, version: Option<&str>) {
        let matches_version = |nuid: &str| version.is_none_or(|version| version == nuid);
        if self
            .store
            .info(name)
            .await
            .is_ok_and(|info| !info.deleted && matches_version(&info.nuid))
        {
            self.store.delete(name).await.ok();
        }
    }
}
