//! Lists, removes, copies and moves directory trees, always by descriptor and never through a link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::resolved_path::{MAX_DEPTH, ResolvedPath};
use crate::background::Event;
use crate::error::{AccessError, Result};

const MAX_ENTRIES: usize = 1_000_000;
/// The number of bytes copied between two cancellation checks.
const COPY_CHUNK_BYTES: u64 = 8 << 20;

pub(super) struct OpenDirectory<'a> {
    resolved: &'a ResolvedPath,
    fd: Arc<OwnedFd>,
}

impl<'a> OpenDirectory<'a> {
    pub fn open(resolved: &'a ResolvedPath) -> Result<Self> {
        Ok(Self { resolved, fd: Arc::new(resolved.open(OFlags::RDONLY | OFlags::DIRECTORY, 0)?) })
    }

    pub fn list_entries(&self) -> Result<Vec<(OsString, FileType)>> {
        let mut entries = Vec::new();
        for entry in Dir::read_from(&self.fd)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            if entries.len() == MAX_ENTRIES {
                return Err(AccessError::from_limit(format!(
                    "the directory has over {MAX_ENTRIES} entries"
                )));
            }
            let kind = match entry.file_type() {
                FileType::Unknown => fs::statat(&self.fd, name, AtFlags::SYMLINK_NOFOLLOW)
                    .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
                kind => kind,
            };
            entries.push((name.to_owned(), kind));
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }

    fn resolve_child(&self, name: &OsStr) -> Result<ResolvedPath> {
        self.resolved.resolve_child(&self.fd, name)
    }
}

/// A possibly long file operation. It runs on a thread pool, and is cancelled when its future is
/// dropped.
pub(crate) struct BlockingFileTask {
    cancelled: Event,
}

impl BlockingFileTask {
    pub async fn run(work: impl FnOnce(Self) -> Result<()> + Send + 'static) -> Result<()> {
        let (_awaited, cancelled) = Event::new();
        blocking::unblock(|| work(Self { cancelled })).await
    }

    fn check_can_continue(&self, depth: usize) -> Result<()> {
        match depth {
            _ if self.cancelled.has_fired() => Err(Errno::CANCELED.into()),
            MAX_DEPTH.. => {
                Err(AccessError::from_limit(format!("directories nest more than {MAX_DEPTH} deep")))
            }
            _ => Ok(()),
        }
    }

    pub fn remove_tree(&self, resolved: &ResolvedPath, depth: usize) -> Result<()> {
        self.check_can_continue(depth)?;
        match remove_entry(resolved) {
            Err(error) if error.has_posix_name("ENOTEMPTY") => {}
            result => return result,
        }
        let directory = OpenDirectory::open(resolved)?;
        for (name, _) in directory.list_entries()? {
            self.remove_tree(&directory.resolve_child(&name)?, depth + 1)?;
        }
        remove_entry(resolved)
    }

    pub fn move_tree(&self, from: &ResolvedPath, to: &ResolvedPath, replace: bool) -> Result<()> {
        from.stat()?;
        match rename_in_place(from, to, replace) {
            Err(Errno::XDEV) => {
                self.copy_tree(from, to, replace)?;
                self.remove_tree(from, 0)
            }
            result => Ok(result?),
        }
    }

    pub fn copy_tree(&self, from: &ResolvedPath, to: &ResolvedPath, replace: bool) -> Result<()> {
        let source = from.stat()?;
        if is_directory(&source)
            && canonicalize_parent(&to.path).starts_with(canonicalize_parent(&from.path))
        {
            return Err(Errno::INVAL.into());
        }
        if let Ok(target) = to.stat() {
            match (is_directory(&source), is_directory(&target)) {
                _ if !replace => return Err(Errno::EXIST.into()),
                _ if (source.st_dev, source.st_ino) == (target.st_dev, target.st_ino) => {
                    return Ok(());
                }
                (true, true) => return Err(Errno::EXIST.into()),
                (true, false) => return Err(Errno::NOTDIR.into()),
                (false, true) => return Err(Errno::ISDIR.into()),
                (false, false) => {}
            }
        }
        self.copy_entry_recursively(from, to, replace, 0)
    }

    fn copy_entry_recursively(
        &self,
        from: &ResolvedPath,
        to: &ResolvedPath,
        replace: bool,
        depth: usize,
    ) -> Result<()> {
        self.check_can_continue(depth)?;
        // Called once the source is known to be readable, so that a failed copy destroys nothing.
        let remove_destination = || match replace {
            true => fs::unlinkat(to.get_directory_fd(), &to.name, AtFlags::empty()).ok(),
            false => None,
        };
        let source = from.stat()?;
        match FileType::from_raw_mode(source.st_mode) {
            FileType::Symlink => {
                to.check_link_allowed()?;
                let target = from.read_link()?;
                remove_destination();
                Ok(fs::symlinkat(target, to.get_directory_fd(), &to.name)?)
            }
            FileType::Directory => {
                let directory = OpenDirectory::open(from)?;
                fs::mkdirat(to.get_directory_fd(), &to.name, Mode::RWXU)?;
                let copy = OpenDirectory::open(to)?;
                for (name, _) in directory.list_entries()? {
                    self.copy_entry_recursively(
                        &directory.resolve_child(&name)?,
                        &copy.resolve_child(&name)?,
                        false,
                        depth + 1,
                    )?;
                }
                copy_attributes(&source, &copy.fd)
            }
            kind => {
                let file = File::from(from.open(OFlags::RDONLY, 0)?);
                if kind != FileType::RegularFile {
                    return Err(Errno::NOTSUP.into());
                }
                remove_destination();
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
                let mut copy = File::from(to.open(flags, 0o600)?);
                while std::io::copy(&mut (&file).take(COPY_CHUNK_BYTES), &mut copy)? > 0 {
                    self.check_can_continue(depth)?;
                }
                copy_attributes(&source, &copy.into())
            }
        }
    }
}

pub(super) fn remove_entry(resolved: &ResolvedPath) -> Result<()> {
    let flags = if is_directory(&resolved.stat()?) { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    Ok(fs::unlinkat(resolved.get_directory_fd(), &resolved.name, flags)?)
}

fn rename_in_place(
    from: &ResolvedPath,
    to: &ResolvedPath,
    replace: bool,
) -> rustix::io::Result<()> {
    if !replace {
        let flags = fs::RenameFlags::NOREPLACE;
        match fs::renameat_with(
            from.get_directory_fd(),
            &from.name,
            to.get_directory_fd(),
            &to.name,
            flags,
        ) {
            // Some file systems, such as NFS, can't check and rename in one step.
            Err(Errno::INVAL) if to.stat().is_err() => {}
            result => return result,
        }
    }
    fs::renameat(from.get_directory_fd(), &from.name, to.get_directory_fd(), &to.name)
}

fn copy_attributes(source: &Stat, copy: &OwnedFd) -> Result<()> {
    // The copy belongs to another user, as whom it must not run.
    fs::fchmod(copy, Mode::from_raw_mode(source.st_mode) - Mode::SUID - Mode::SGID)?;
    let times = fs::Timestamps {
        last_access: fs::Timespec { tv_sec: source.st_atime, tv_nsec: source.st_atime_nsec as _ },
        last_modification: fs::Timespec {
            tv_sec: source.st_mtime,
            tv_nsec: source.st_mtime_nsec as _,
        },
    };
    Ok(fs::futimens(copy, &times)?)
}

fn is_directory(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == FileType::Directory
}

/// Returns the real path of a directory, or of an entry in one.
fn canonicalize_parent(path: &Path) -> PathBuf {
    let in_parent = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    in_parent().or_else(|| path.canonicalize().ok()).unwrap_or_else(|| path.to_owned())
}
