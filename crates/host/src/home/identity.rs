//! What a home records outside its store, so that a lost or copied store is noticed.
//!
//! The file `membership` is empty until the store has been created. From then on it holds a copy
//! of the list of members, from which [`Home::rebuild_store`] makes the host a member again.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use wayfare_protocol::{Limits, Name, Node, SecretKey};

use super::{CONTROL_KEY, Home, HomeError, LOCK_FILE, StartError, port, wrap_io_error};
use crate::store::{Changes, Store};
use crate::util::create_private_file_options;

pub(super) const MEMBERSHIP: &str = "membership";
const GENERATION: &str = "generation";

/// The contents of the file `generation`. It reveals a store that was overwritten in place with an
/// older copy, which changes none of the metadata in the fingerprint.
#[derive(Default, Serialize, Deserialize)]
struct Generation {
    /// How often the store has been opened. The store's own count is written first, so it is never
    /// lower unless the store was replaced.
    open_count: i64,
    overwrite_count: u64,
}

impl Home {
    /// Returns whether this home has had a store. A home of release 0.1.0 has no `membership`
    /// file, but opening it leaves a lock file and, if it listens on port 0, a port file.
    fn has_had_store(&self) -> bool {
        // A first open creates `membership` before the other files, so it is examined last.
        let was_opened =
            [LOCK_FILE, port::LINKS.file].iter().any(|name| self.get_path(name).exists());
        self.get_path(MEMBERSHIP).metadata().map_or(was_opened, |file| file.len() > 0)
    }

    /// Fails if the store file is missing or empty although this home has had a store.
    pub(super) fn check_store_file(&self) -> Result<(), HomeError> {
        let is_missing = || match self.get_store_path().metadata() {
            Ok(file) => file.len() == 0,
            Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        };
        // The second test covers a store that another process created after the first.
        if is_missing() && self.has_had_store() && is_missing() {
            return Err(HomeError::StoreLost(self.get_store_path()));
        }
        Ok(())
    }

    /// Marks a home of release 0.1.0 that was never opened as one whose store is yet to be created.
    pub(super) fn mark_unopened(&self) -> Result<(), HomeError> {
        let path = self.get_path(MEMBERSHIP);
        if !path.exists() && !self.has_store() && !self.has_had_store() {
            create_private_file_options().open(&path).map_err(wrap_io_error(&path))?;
        }
        Ok(())
    }

    /// Opens the node of this home's `store`. The caller holds the home's lock.
    pub(crate) fn open_node(
        &self,
        config: wayfare_protocol::Config,
        store: &mut Store,
    ) -> Result<Node, StartError> {
        let records = store.read_records().map_err(|cause| self.wrap_store_error(cause))?;
        let is_new = records.is_empty();
        if is_new && self.has_had_store() {
            return Err(HomeError::StoreLost(self.get_store_path()).into());
        }
        let mut node = Node::open(config, crate::util::get_current_time(), records)?;
        let overwrite_count = self.advance_generation(store)?;
        node.set_store_fingerprint(self.compute_fingerprint(overwrite_count)?);
        if is_new {
            // `membership` must not claim a store that a crash can still leave empty.
            self.commit_node(&mut node, store)?;
        }
        self.save_membership(&node.export_membership());
        Ok(node)
    }

    /// Counts one more opening of `store`, and returns how often it has been found overwritten. A
    /// failure to write is only logged: a full disk must not stop the host.
    fn advance_generation(&self, store: &mut Store) -> Result<u64, StartError> {
        let bytes = fs::read(self.get_path(GENERATION)).unwrap_or_default();
        let mut generation: Generation = rmp_serde::from_slice(&bytes).unwrap_or_default();
        let stored_count = store.read_generation().map_err(|cause| self.wrap_store_error(cause))?;
        let save_file = |generation: &Generation| {
            if let Err(error) = self.write_file(GENERATION, &crate::util::encode(generation)) {
                tracing::warn!("cannot record that the store was opened: {error}");
            }
        };
        if stored_count < generation.open_count {
            // This is saved before the store catches up, so that a crash cannot hide it.
            generation.overwrite_count += 1;
            save_file(&generation);
        }
        generation.open_count = generation.open_count.max(stored_count) + 1;
        match store.write_generation(generation.open_count) {
            Ok(()) => save_file(&generation),
            Err(error) => tracing::warn!("cannot record that the store was opened: {error}"),
        }
        Ok(generation.overwrite_count)
    }

    fn wrap_store_error(&self, cause: crate::store::StoreError) -> StartError {
        StartError::Store { path: self.get_store_path(), cause }
    }

    fn commit_node(&self, node: &mut Node, store: &mut Store) -> Result<(), StartError> {
        if let Some(batch) = node.take_batch() {
            let result = store.commit(&batch.writes, &Changes::default());
            result.map_err(|cause| self.wrap_store_error(cause))?;
            node.handle_persisted(batch.into_persisted());
        }
        Ok(())
    }

    /// Hashes file metadata that survives a restart and a rename of the home, and that no copying
    /// tool can preserve. The creation time of the store changes when the file is replaced, and the
    /// change time of `control.key`, which is written once, when the home is overwritten in place.
    /// `overwrite_count` changes when the store alone is overwritten in place.
    fn compute_fingerprint(&self, overwrite_count: u64) -> Result<u64, HomeError> {
        let (store_path, key_path) = (self.get_store_path(), self.get_path(CONTROL_KEY));
        let store = store_path.metadata().map_err(wrap_io_error(&store_path))?;
        let key = key_path.metadata().ok().map(|key| (key.ctime(), key.ctime_nsec()));
        let created = store.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let store_id = created.map_or(store.ino(), |age| age.as_nanos() as u64);
        Ok(u64::from_le_bytes(crate::util::compute_short_hash(&crate::util::encode(&(
            store_id,
            key,
            overwrite_count,
        )))))
    }

    /// Updates the `membership` file. A failure is only logged: a full disk must not stop the host.
    pub(crate) fn save_membership(&self, membership: &[u8]) {
        if fs::read(self.get_path(MEMBERSHIP)).is_ok_and(|stored| stored == membership) {
            return;
        }
        if let Err(error) = self.write_file(MEMBERSHIP, membership) {
            tracing::warn!("can't update the copy of the list of members: {error}");
        }
    }

    /// Replaces a lost store with an empty one that has the same identity and reuses no id. Returns
    /// the number of members, which is 1 if the home has no usable `membership` file.
    pub fn rebuild_store(&self) -> Result<usize, StartError> {
        let config = self.read_config()?;
        let _lock = self.try_lock()?.ok_or_else(|| StartError::Busy(self.directory.clone()))?;
        let mut store =
            Store::open(&self.get_store_path()).map_err(|cause| self.wrap_store_error(cause))?;
        if !store.read_records().map_err(|cause| self.wrap_store_error(cause))?.is_empty() {
            return Err(HomeError::Exists(self.directory.clone()).into());
        }
        let address = self.get_advertised_address(&config)?;
        let node_config =
            build_node_config(config.name, config.owner, address, self.read_host_keys()?);
        let mut node = Node::open(node_config, crate::util::get_current_time(), [])?;
        let membership = fs::read(self.get_path(MEMBERSHIP)).unwrap_or_default();
        if node.restore_membership(&membership).is_err() {
            node.start_epoch(None);
        }
        self.commit_node(&mut node, &mut store)?;
        self.save_membership(&node.export_membership());
        Ok(node.iter_members().count())
    }
}

pub(crate) fn build_node_config(
    name: Name,
    owner: Name,
    address: Option<String>,
    keys: Vec<[u8; 32]>,
) -> wayfare_protocol::Config {
    let keys = keys.into_iter().map(SecretKey::from_bytes).collect();
    wayfare_protocol::Config {
        name,
        owner,
        address,
        keys,
        entropy: crate::util::generate_random_bytes(),
        limits: Limits::default(),
    }
}
