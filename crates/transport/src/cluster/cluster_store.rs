//! Storage for a network's name server: one compare-and-swap value, and objects.

use std::io;

use async_nats::jetstream::kv;
use wayfare_protocol::OpaqueId;

use super::stores::{Objects, Stores};
use crate::add_context;

/// The name server's storage in JetStream.
pub struct ClusterStore {
    table: kv::Store,
    objects: Objects,
    owner: OpaqueId,
}

impl ClusterStore {
    pub(super) async fn open(stores: &Stores, owner: OpaqueId) -> io::Result<Self> {
        Ok(Self {
            table: stores.table.clone(),
            objects: stores.open_name_server_objects().await?,
            owner,
        })
    }

    fn format_head_key(&self) -> String {
        format!("names.{}", self.owner)
    }

    /// Returns the revision and value of the head, or `None` if it was never written.
    pub async fn read_head(&self) -> io::Result<Option<(u64, Vec<u8>)>> {
        let entry = self
            .table
            .entry(self.format_head_key())
            .await
            .map_err(add_context("can't read the names"))?;
        Ok(entry.map(|entry| (entry.revision, entry.value.into())))
    }

    /// Replaces the head if it is still at `revision` (0 for none), and returns the new revision.
    /// After an error it may or may not have been replaced.
    pub async fn compare_and_swap_head(&self, revision: u64, head: Vec<u8>) -> io::Result<u64> {
        let swapped = self.table.update(self.format_head_key(), head.into(), revision).await;
        swapped.map_err(add_context("can't write the names"))
    }

    /// Stores `bytes` as object `name`.
    pub async fn put_object(&self, name: OpaqueId, bytes: &[u8]) -> io::Result<()> {
        self.objects.put(name.to_string(), bytes).await
    }

    /// Returns the bytes of object `name`, if it exists.
    pub async fn get_object(&self, name: OpaqueId) -> io::Result<Option<Vec<u8>>> {
        Ok(self.objects.get(&name.to_string(), usize::MAX).await?.map(|(bytes, _)| bytes))
    }

    /// Deletes object `name`, ignoring errors.
    pub async fn delete_object(&self, name: OpaqueId) {
        self.objects.delete(&name.to_string(), None).await;
    }
}
