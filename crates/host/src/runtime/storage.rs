//! Computes how much disk space new work may use, and reports it to the node.
//!
//! The value is the last measurement minus everything that has been accepted and not yet committed.
//! It is checked under the same lock as the write, so acceptances cannot race.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wayfare_protocol::{AgentId, StorageError, get_storage_cost};

use super::HostState;
use crate::store::{StoreFault, StoreFiles};

/// Other programs use the disk too, so a measurement is used for no longer than this.
const MEASUREMENT_LIFETIME: Duration = Duration::from_millis(5);

pub(super) struct DiskMonitor {
    /// A store in memory has none.
    files: Option<Arc<StoreFiles>>,
    available_bytes: u64,
    measured_at: Option<Instant>,
    /// The size of the write in progress. Measuring during it would count part of it twice.
    writing_bytes: Option<usize>,
    fault: Option<StoreFault>,
}

impl DiskMonitor {
    pub fn new(files: Option<Arc<StoreFiles>>) -> Self {
        Self {
            files,
            available_bytes: u64::MAX,
            measured_at: None,
            writing_bytes: None,
            fault: None,
        }
    }
}

impl HostState {
    /// Measures the disk if that is due, and updates the node.
    pub(super) fn refresh_free_space(&mut self) {
        let DiskMonitor { files: Some(files), measured_at, writing_bytes, .. } = &self.disk else {
            return;
        };
        if writing_bytes.is_none()
            && measured_at.is_none_or(|at| at.elapsed() > MEASUREMENT_LIFETIME)
        {
            let measurement = files.measure_available_bytes();
            self.record_measurement(measurement);
        }
        self.update_free_space();
    }

    /// Counts `size` bytes as used until [`HostState::end_write`].
    pub(super) fn begin_write(&mut self, size: usize) {
        self.disk.writing_bytes = Some(size);
    }

    pub(super) fn end_write(&mut self, measurement: Result<u64, StoreFault>) {
        self.disk.writing_bytes = None;
        self.record_measurement(measurement);
        self.update_free_space();
    }

    fn record_measurement(&mut self, measurement: Result<u64, StoreFault>) {
        self.disk.measured_at = Some(Instant::now());
        self.disk.available_bytes = *measurement.as_ref().unwrap_or(&0);
        let fault = measurement.err();
        if fault != self.disk.fault {
            match &fault {
                Some(fault) => tracing::error!("this host accepts no work: {fault}"),
                None => tracing::info!("the store is back at its path, so work goes on"),
            }
            self.node.set_storage_fault(fault.as_ref().map(ToString::to_string));
            self.disk.fault = fault;
        }
    }

    /// Accounts for what has been added to `changes` since the lock was taken.
    pub fn update_free_space(&mut self) {
        let pending_bytes = self.changes.bytes() + self.disk.writing_bytes.unwrap_or(0);
        let cost = get_storage_cost(pending_bytes);
        self.node.set_free_space(self.disk.available_bytes.saturating_sub(cost));
    }

    /// Checks that a file of `size` bytes fits. It measures again, since files take their space at
    /// once and not through a commit.
    pub fn check_file_space(&mut self, size: u64) -> Result<(), StorageError> {
        self.disk.measured_at = None;
        self.refresh_free_space();
        self.node.check_file_space(size)
    }

    /// Checks that `size` more bytes of output from agent `id` fit.
    pub fn check_output_space(&mut self, id: &AgentId, size: usize) -> Result<(), StorageError> {
        self.update_free_space();
        let root = self.node.get_credentials(id).map(|credentials| credentials.root());
        let logged_bytes = root.map_or(0, |root| self.logs.get_recent_bytes(root));
        self.node.check_stream_space(size, logged_bytes + size)
    }
}
