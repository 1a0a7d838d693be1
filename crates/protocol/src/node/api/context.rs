//! The public methods that `Node` routes to `context`.

use std::task::Poll;

use crate::node::Node;
use crate::node::context::payloads::StoredResult;
use crate::node::context::quota::StorageError;
use crate::node::context::usage::UndeliveredBytes;
use crate::{AgentId, Error, Member, Name};

impl Node {
    /// Returns the owner of `host`, unless the host has been revoked.
    pub fn get_active_host_owner(&self, host: &Name) -> Option<&Name> {
        self.context.get_active_host_owner(host)
    }

    /// Returns this host's own record.
    pub fn get_own_member(&self) -> &Member {
        self.context.get_own_member()
    }

    /// Returns every member, including revoked ones, sorted by name.
    pub fn iter_members(&self) -> impl Iterator<Item = &Member> {
        self.context.iter_members()
    }

    /// Returns the record of the member `name`, even if it is revoked.
    pub fn get_member(&self, name: &Name) -> Option<&Member> {
        self.context.get_member(name)
    }

    /// Returns whether `host`, a name or an address, denotes this host.
    pub fn is_local_host(&self, host: &str) -> bool {
        self.context.is_local_host(host)
    }

    /// Resolves `host`, a name or an address, to this host or an active member.
    pub fn find_host(&self, host: &str) -> Result<Name, Error> {
        self.context.find_host(host)
    }

    /// Returns the network's current name server.
    pub fn get_name_server(&self) -> &Name {
        self.context.get_name_server()
    }

    /// Keeps a store that has no payloads readable by release 0.1, by leaving new ones in their
    /// records. It is for a process that may hand the store back, such as an upgrade on trial.
    pub fn keep_payloads_inline(&mut self) {
        self.run_and_dispatch(|node| node.context.keep_payloads_inline())
    }

    /// Returns where an agent's complete ending is, if its status holds only a stub.
    pub fn get_stored_result(&self, id: &AgentId) -> Option<StoredResult> {
        self.context.get_stored_result(id)
    }

    /// Like [`Node::open_seals`], for a stored result. Returns `None` if `blob` is damaged.
    pub fn open_stored_seals(
        &self,
        result: &StoredResult,
        blob: &[u8],
    ) -> Option<Result<Vec<(Name, String)>, Error>> {
        self.context.open_stored_seals(result, blob)
    }

    /// Returns an owner whose undelivered data has changed since it was last returned, and its
    /// size.
    pub fn poll_undelivered_change(&mut self) -> Option<(Name, UndeliveredBytes)> {
        self.run_and_dispatch(|node| node.context.poll_undelivered_change())
    }

    /// Sets the disk space that new work may use. The host has already subtracted its reserve, its
    /// own uncommitted writes and every batch that it has taken. The default is unlimited.
    pub fn set_free_space(&mut self, free_bytes: u64) {
        self.run_and_dispatch(|node| node.context.set_free_space(free_bytes))
    }

    /// While `fault` is set, every checked write is refused with it as the reason.
    pub fn set_storage_fault(&mut self, fault: Option<String>) {
        self.run_and_dispatch(|node| node.context.set_storage_fault(fault))
    }

    /// Fails if a storage fault is set.
    pub fn check_storage_fault(&self) -> Result<(), StorageError> {
        self.context.check_storage_fault()
    }

    /// Checks that `size` more bytes fit in the store.
    pub fn check_space(&self, size: usize) -> Result<(), StorageError> {
        self.context.check_space(size)
    }

    /// Like [`Node::check_space`], for one part of a stream whose length is then `total_size`.
    pub fn check_stream_space(&self, size: usize, total_size: usize) -> Result<(), StorageError> {
        self.context.check_stream_space(size, total_size)
    }

    /// Checks that a file of `size` bytes fits beside the store.
    pub fn check_file_space(&self, size: u64) -> Result<(), StorageError> {
        self.context.check_file_space(size)
    }

    /// Wakes agent `id` once the write that failed with `error` fits.
    pub fn wait_for_space<T>(&mut self, id: &AgentId, error: &StorageError) -> Poll<T> {
        self.run_and_dispatch(|node| node.context.wait_for_space(id, error))
    }
}
