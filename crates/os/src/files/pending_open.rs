//! Opens a file after its path has been resolved.

use std::os::fd::OwnedFd;
use std::time::Duration;

use async_io::Timer;
use rustix::fs::{FileType, OFlags};
use wayfare_engine::os::{Creation, OpenOptions};

use super::resolved_path::{PermissionConstructor, ResolvedPath};
use super::tree;
use crate::Permission;
use crate::error::Result;
use crate::process_attributes::create_with_umask;
use crate::process_environment::decode_os_name;

/// How often a FIFO is tried while waiting for a reader.
const FIFO_RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// A file whose permission check has passed, and that is not open yet.
pub(crate) struct PendingOpen {
    resolved: ResolvedPath,
    options: OpenOptions,
    umask: Option<u32>,
    pub required_permissions: Vec<Permission>,
}

impl PendingOpen {
    pub(super) fn new(
        resolved: ResolvedPath,
        uses: &[PermissionConstructor],
        options: OpenOptions,
        umask: Option<u32>,
    ) -> Self {
        Self {
            required_permissions: resolved.list_required_permissions(uses),
            resolved,
            options,
            umask,
        }
    }

    pub async fn open(&self) -> Result<OwnedFd> {
        let Self { resolved, options, .. } = self;
        let mut flags = match (options.read, options.write) {
            (_, false) => OFlags::RDONLY,
            (false, true) => OFlags::WRONLY,
            (true, true) => OFlags::RDWR,
        };
        flags.set(OFlags::APPEND, options.append);
        flags.set(OFlags::TRUNC, options.truncate);
        flags.set(OFlags::CREATE, options.creation != Creation::Never);
        flags.set(OFlags::EXCL, options.creation == Creation::Always);
        let umask = self.umask.filter(|_| flags.contains(OFlags::CREATE));
        let fd = loop {
            match create_with_umask(umask, options.permissions, |mode| resolved.open(flags, mode)) {
                Err(error) if options.wait && error.has_posix_name("ENXIO") && self.is_fifo() => {
                    Timer::after(FIFO_RETRY_INTERVAL).await;
                }
                result => break result?,
            }
        };
        // A program that inherits a FIFO or a device expects to be able to wait on it.
        if !resolved.is_for_visitor() {
            rustix::io::ioctl_fionbio(&fd, false)?;
        }
        Ok(fd)
    }

    pub fn is_fifo(&self) -> bool {
        self.resolved.get_file_type() == Ok(FileType::Fifo)
    }

    pub fn get_path(&self) -> String {
        decode_os_name(&self.resolved.path)
    }

    pub fn remove(&self) -> Result<()> {
        tree::remove_entry(&self.resolved)
    }
}
