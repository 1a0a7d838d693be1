//! Admission control for the host's disk.
//!
//! A batch cannot be rolled back, and every effect waits for it, so one write that does not fit
//! would stop the host. Everything that adds data is therefore checked before it changes a record.
//! Metadata writes are not checked (migration decisions, kills, short endings): the host keeps a
//! reserve for them.

use std::collections::BTreeSet;
use std::fmt;
use std::task::Poll;

use serde::{Deserialize, Serialize};

use super::Context;
use crate::node::action::Action;
use crate::{AgentId, Error, MigrationRejection, Name};

/// A write above this size must leave [`SMALL_WRITE_HEADROOM`] free.
pub const MAX_SMALL_WRITE: usize = 256 << 10;
/// The space that large writes leave, so that small jobs still run.
const SMALL_WRITE_HEADROOM: u64 = 2 << 20;
/// The records and index pages that accompany any write.
const WRITE_OVERHEAD: u64 = 16 << 10;
/// The key and the credentials of a message or a sealed packet.
pub(in crate::node) const RECORD_OVERHEAD: usize = 512;

/// Returns the disk space that committing `size` bytes takes: one copy in the write-ahead log and
/// one in the database, each with its page headers.
pub const fn get_storage_cost(size: usize) -> u64 {
    (size as u64).saturating_mul(2).saturating_add(size as u64 / 32)
}

/// Why a host does not accept a write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum StorageError {
    /// The write does not fit on the disk.
    #[error(
        "not enough disk space on {host}: storing {} needs {}, and {} is available. Free space on the file system of that host's home",
        ByteSize(*size), ByteSize(*required), ByteSize(*available)
    )]
    Full {
        /// The name of the host.
        host: Name,
        /// The size of the write in bytes.
        size: u64,
        /// The free space that the write needs, in bytes.
        required: u64,
        /// The free space in bytes.
        available: u64,
    },
    /// A storage fault is set.
    #[error("{host} accepts no work: {reason}")]
    Unavailable {
        /// The name of the host.
        host: Name,
        /// A description of the cause.
        reason: String,
    },
}

/// Displays a number of bytes in decimal units.
#[derive(Clone, Copy, Debug)]
pub struct ByteSize(pub u64);

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            bytes @ ..1000 => write!(f, "{bytes} B"),
            bytes @ ..1_000_000 => write!(f, "{:.1} kB", bytes as f64 / 1e3),
            bytes @ ..1_000_000_000 => write!(f, "{:.1} MB", bytes as f64 / 1e6),
            bytes => write!(f, "{:.1} GB", bytes as f64 / 1e9),
        }
    }
}

impl From<StorageError> for MigrationRejection {
    fn from(error: StorageError) -> Self {
        Self::Limit(error.to_string())
    }
}

pub(in crate::node) struct Storage {
    /// The host's last value for [`Node::set_free_space`](crate::Node::set_free_space).
    free_bytes: u64,
    /// The cost of the writes that were accepted since the last batch was taken.
    pub reserved_bytes: u64,
    fault: Option<String>,
    /// Agents to wake, by the number of bytes that each needs.
    waiters: BTreeSet<(u64, AgentId)>,
}

impl Default for Storage {
    fn default() -> Self {
        Self { free_bytes: u64::MAX, reserved_bytes: 0, fault: None, waiters: BTreeSet::new() }
    }
}

impl Storage {
    fn get_available_bytes(&self) -> u64 {
        self.free_bytes.saturating_sub(self.reserved_bytes)
    }
}

impl Context {
    /// See [`Node::set_free_space`](crate::Node::set_free_space).
    pub fn set_free_space(&mut self, free_bytes: u64) {
        let storage = &mut self.storage;
        storage.free_bytes = free_bytes;
        while let Some((required, _)) = storage.waiters.first()
            && storage.fault.is_none()
            && *required <= storage.get_available_bytes()
            && let Some((_, id)) = storage.waiters.pop_first()
        {
            self.action_queue.push_immediate(Action::Wake(id));
        }
    }

    /// See [`Node::set_storage_fault`](crate::Node::set_storage_fault).
    pub fn set_storage_fault(&mut self, fault: Option<String>) {
        self.storage.fault = fault;
    }

    /// See [`Node::check_storage_fault`](crate::Node::check_storage_fault).
    pub fn check_storage_fault(&self) -> Result<(), StorageError> {
        let Some(reason) = self.storage.fault.clone() else { return Ok(()) };
        Err(StorageError::Unavailable { host: self.name.clone(), reason })
    }

    /// See [`Node::check_space`](crate::Node::check_space).
    pub fn check_space(&self, size: usize) -> Result<(), StorageError> {
        self.check_stream_space(size, size)
    }

    /// See [`Node::check_stream_space`](crate::Node::check_stream_space).
    pub fn check_stream_space(&self, size: usize, total_size: usize) -> Result<(), StorageError> {
        self.check_cost(size as u64, get_storage_cost(size), total_size > MAX_SMALL_WRITE)
    }

    /// See [`Node::check_file_space`](crate::Node::check_file_space).
    pub fn check_file_space(&self, size: u64) -> Result<(), StorageError> {
        self.check_cost(size, size, size > MAX_SMALL_WRITE as u64)
    }

    /// Checks that `size` bytes can move from one record to another, which takes log space only.
    pub fn check_move_space(&self, size: usize) -> Result<(), StorageError> {
        self.check_cost(size as u64, get_storage_cost(size) / 2, false)
    }

    fn check_cost(&self, size: u64, cost: u64, is_large: bool) -> Result<(), StorageError> {
        self.check_storage_fault()?;
        let headroom = if is_large { SMALL_WRITE_HEADROOM } else { 0 };
        let required = cost.saturating_add(WRITE_OVERHEAD + headroom);
        let available = self.storage.get_available_bytes();
        if required <= available {
            return Ok(());
        }
        Err(StorageError::Full { host: self.name.clone(), size, required, available })
    }

    /// Counts `size` bytes that are being added to the records, until the next batch is taken.
    pub fn charge_space(&mut self, size: usize) {
        let cost = get_storage_cost(size.saturating_add(RECORD_OVERHEAD));
        self.storage.reserved_bytes = self.storage.reserved_bytes.saturating_add(cost);
    }

    /// See [`Node::wait_for_space`](crate::Node::wait_for_space).
    pub fn wait_for_space<T>(&mut self, id: &AgentId, error: &StorageError) -> Poll<T> {
        if self.storage.waiters.is_empty() {
            self.log_notice(format!("agent {id} waits: {error}"));
        }
        let required = match error {
            StorageError::Full { required, .. } => *required,
            StorageError::Unavailable { .. } => 0,
        };
        self.storage.waiters.insert((required, id.clone()));
        Poll::Pending
    }

    /// Checks that the image of an outgoing agent fits. The error may be stored, so it uses only
    /// variants that every release can decode.
    pub fn check_migration_space(&self, image_size: usize) -> Result<(), Error> {
        self.check_space(image_size)
            .map_err(|error| Error::Refused { host: self.name.clone(), rejection: error.into() })
    }
}
