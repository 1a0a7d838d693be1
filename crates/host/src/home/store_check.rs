//! Checks a home's store and its free space, for `serve` and `doctor`.

use super::{Home, StartError};
use crate::store::{StoreError, check_pages, get_unreserved_bytes};

/// The check reads the whole file, so a host starts on a larger store without it.
const MAX_BYTES_CHECKED_AT_START: u64 = 64 << 20;

impl Home {
    /// Checks the structure of every page of the store, if there is one. The host may be serving.
    pub fn check_store(&self) -> Result<(), StartError> {
        self.check_store_up_to(u64::MAX)
    }

    pub(crate) fn check_store_at_start(&self) -> Result<(), StartError> {
        self.check_store_up_to(MAX_BYTES_CHECKED_AT_START)
    }

    /// Returns the free space on the home's file system that the host does not keep for itself.
    pub fn get_available_bytes(&self) -> std::io::Result<u64> {
        get_unreserved_bytes(self.directory())
    }

    /// Checks a store of at most `max_bytes`. Errors other than corruption, such as a full disk,
    /// are left to the code that opens the store.
    fn check_store_up_to(&self, max_bytes: u64) -> Result<(), StartError> {
        let path = self.get_store_path();
        let is_checked = path.metadata().is_ok_and(|it| (1..=max_bytes).contains(&it.len()));
        match is_checked.then(|| check_pages(&path)) {
            Some(Err(cause @ StoreError::Corrupt { .. })) => Err(StartError::Store { path, cause }),
            _ => Ok(()),
        }
    }
}
