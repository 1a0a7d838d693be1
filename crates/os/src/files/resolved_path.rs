//! Resolves a path without ever leaving a visitor's grants.
//!
//! The kernel never resolves a visitor's path. It is walked here one component at a time, each
//! opened relative to its parent directory's descriptor and never through a symbolic link. Links
//! are read and walked in the same way. The result is a directory descriptor and one name, so
//! nothing can be swapped between the check and the use. The walk stops before it accesses anything
//! that is neither inside a grant nor an ancestor of one, so no result depends on files outside.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat, openat, readlinkat, statat};
use rustix::io::Errno;

use crate::error::{AccessError, Result};
use crate::permissions::{MAX_LINKS, PathComponents};
use crate::{AccessLists, Permission, Principal, ProtectedDirectory};

/// The maximum directory depth of a visitor's path, or of a tree that is copied or removed.
pub(super) const MAX_DEPTH: usize = 128;

/// Opens a directory only for traversal.
#[cfg(target_os = "linux")]
const PASS_THROUGH: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const PASS_THROUGH: OFlags = OFlags::RDONLY;

const NULL_DEVICE: &str = "/dev/null";

/// Constructs the permission to inspect, read or write a path.
pub(crate) type PermissionConstructor = fn(PathBuf) -> Permission;

/// Whether a link at the end of a path is followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SymlinkMode {
    Follow,
    NoFollow,
}

pub(crate) struct ResolvedPath {
    directory: Option<Arc<OwnedFd>>,
    /// One name in `directory`, or an absolute path if `directory` is `None`.
    pub name: PathBuf,
    pub path: PathBuf,
    /// Whether the kernel may follow a link here, which it never may for a visitor.
    pub follow: bool,
    /// Whether a visitor may write this path but not its parent directory.
    is_grant_root: bool,
    /// Set if the path was resolved for a visitor.
    protected_directory: Option<Arc<ProtectedDirectory>>,
}

impl ResolvedPath {
    /// Resolves the absolute `path` and checks each of `uses`, which must not be empty.
    pub fn resolve(
        path: PathBuf,
        link: SymlinkMode,
        uses: &[PermissionConstructor],
        principal: Principal,
    ) -> Result<Self> {
        let Principal::Visitor(lists) = principal else {
            if is_private_descriptor(&path) {
                return Err(AccessError::Forbidden(format!(
                    "{path:?} names a descriptor of the host's process, not one of the command \
                     that launched the agent: pass a file's name instead"
                )));
            }
            let follow = link == SymlinkMode::Follow;
            return Ok(Self {
                directory: None,
                name: path.clone(),
                path,
                follow,
                is_grant_root: false,
                protected_directory: None,
            });
        };
        let mut resolved = walk_path(&path, link, uses[0], lists)?;
        resolved.is_grant_root = !lists.covers(&resolved.get_parent_write_permission());
        for permission in resolved.list_required_permissions(uses) {
            if matches!(permission, Permission::Write(_))
                && lists.protected_directory.is_attachment(&resolved.path)
            {
                return Err(build_forbidden_error(
                    &path,
                    "a file that was sent along can only be read",
                ));
            }
            principal.require_permission(&permission)?;
            if matches!(permission, Permission::Write(_))
                && lists.protected_directory.depends_on_path(&resolved.path)
            {
                return Err(build_forbidden_error(&path, "the host's home is inside it"));
            }
        }
        Ok(resolved)
    }

    /// Like [`ResolvedPath::resolve_endpoint`], for a file to open. Any agent may open the null
    /// device.
    pub fn resolve_for_open(
        path: PathBuf,
        link: SymlinkMode,
        uses: &[PermissionConstructor],
        principal: Principal,
    ) -> Result<Self> {
        let principal = if path == Path::new(NULL_DEVICE) { Principal::Own } else { principal };
        Self::resolve(path, link, uses, principal)
    }

    /// Returns the permissions that a visitor needs for `uses` of this path.
    pub fn list_required_permissions(&self, uses: &[PermissionConstructor]) -> Vec<Permission> {
        uses.iter()
            .filter(|_| self.is_for_visitor())
            .map(|permission| permission(self.path.clone()))
            .collect()
    }

    pub fn is_for_visitor(&self) -> bool {
        self.protected_directory.is_some()
    }

    pub fn get_directory_fd(&self) -> BorrowedFd<'_> {
        self.directory.as_ref().map_or(CWD, |directory| directory.as_fd())
    }

    pub fn get_at_flags(&self) -> AtFlags {
        if self.follow { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW }
    }

    pub fn stat(&self) -> rustix::io::Result<Stat> {
        statat(self.get_directory_fd(), &self.name, self.get_at_flags())
    }

    pub fn get_file_type(&self) -> rustix::io::Result<FileType> {
        Ok(FileType::from_raw_mode(self.stat()?.st_mode))
    }

    pub fn read_link(&self) -> rustix::io::Result<PathBuf> {
        let target = readlinkat(self.get_directory_fd(), &self.name, Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    /// Never waits, as opening a FIFO otherwise would.
    pub fn open(&self, mut flags: OFlags, permissions: u32) -> Result<OwnedFd> {
        flags |= OFlags::CLOEXEC | OFlags::NOCTTY | OFlags::NONBLOCK;
        flags.set(OFlags::NOFOLLOW, !self.follow);
        // Opening a device can have side effects, so check the type first. A swap is detected
        // afterwards.
        self.check_file_type()?;
        let fd = openat(self.get_directory_fd(), &self.name, flags, self.build_mode(permissions))?;
        if self.is_for_visitor() {
            self.reject_special_file(&rustix::fs::fstat(&fd)?)?;
        }
        Ok(fd)
    }

    /// Fails if a visitor may not open the file that is here now.
    fn check_file_type(&self) -> Result<()> {
        if self.is_for_visitor()
            && let Ok(stat) = self.stat()
        {
            self.reject_special_file(&stat)?;
        }
        Ok(())
    }

    /// Converts `permissions` to a mode. A visitor can't set the setuid or setgid bit.
    pub fn build_mode(&self, permissions: u32) -> Mode {
        let allowed = if self.is_for_visitor() { 0o1777 } else { 0o7777 };
        Mode::from_bits_truncate((permissions & allowed) as _)
    }

    /// Resolves the entry `name` of this directory, which is open as `directory`.
    pub fn resolve_child(&self, directory: &Arc<OwnedFd>, name: &OsStr) -> Result<Self> {
        let child = self.join_entry(directory, name);
        child.reject_protected_path()?;
        Ok(child)
    }

    fn join_entry(&self, directory: &Arc<OwnedFd>, name: &OsStr) -> Self {
        Self {
            directory: Some(directory.clone()),
            name: name.into(),
            path: self.path.join(name),
            follow: false,
            is_grant_root: false,
            protected_directory: self.protected_directory.clone(),
        }
    }

    /// Fails at the root of a grant. A link there would redirect the grant, so creating a possible
    /// link requires write access to the parent directory.
    pub fn check_link_allowed(&self) -> Result<()> {
        if self.is_grant_root {
            Err(AccessError::MissingPermission(self.get_parent_write_permission()))
        } else {
            Ok(())
        }
    }

    fn get_parent_write_permission(&self) -> Permission {
        Permission::Write(self.path.parent().unwrap_or(&self.path).to_owned())
    }

    pub fn reject_special_file(&self, stat: &Stat) -> Result<()> {
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile | FileType::Directory | FileType::Symlink => Ok(()),
            _ => Err(build_forbidden_error(&self.path, "it is a device, a FIFO or a socket")),
        }
    }

    fn reject_protected_path(&self) -> Result<()> {
        let Some(protected_directory) =
            self.protected_directory.as_ref().filter(|it| !it.is_attachment(&self.path))
        else {
            return Ok(());
        };
        let is_home = self
            .stat()
            .is_ok_and(|stat| protected_directory.is_home(stat.st_dev as _, stat.st_ino as _));
        if is_home || self.path.starts_with(protected_directory.real_path()) {
            return Err(build_forbidden_error(&self.path, "it is the host's home"));
        }
        if self.exposes_process_memory() {
            return Err(build_forbidden_error(&self.path, "it shows the memory of processes"));
        }
        Ok(())
    }

    /// Whether this is a file of `/proc` through which the host's keys could be read.
    fn exposes_process_memory(&self) -> bool {
        #[cfg(target_os = "linux")]
        if matches!(self.name.to_str(), Some("mem" | "kcore" | "environ")) {
            let system = rustix::fs::fstatfs(self.get_directory_fd());
            return system.is_ok_and(|system| system.f_type == rustix::fs::PROC_SUPER_MAGIC);
        }
        false
    }
}

impl AccessLists {
    /// Checks `permission` as a request would, without opening anything. The path of a read or a
    /// write is absolute, and may contain links and `..`.
    pub fn check_permission(&self, permission: &Permission) -> Result<()> {
        let principal = Principal::Visitor(self);
        let (path, file_use): (_, PermissionConstructor) = match permission {
            Permission::Read(path) => (path, Permission::Read),
            Permission::Write(path) => (path, Permission::Write),
            _ => return principal.require_permission(permission),
        };
        ResolvedPath::resolve_for_open(path.clone(), SymlinkMode::Follow, &[file_use], principal)?
            .check_file_type()
    }
}

fn walk_path(
    path: &Path,
    link: SymlinkMode,
    first_use: PermissionConstructor,
    lists: &AccessLists,
) -> Result<ResolvedPath> {
    let directory_flags = PASS_THROUGH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let enter = |directory: OwnedFd, path: PathBuf| ResolvedPath {
        directory: Some(Arc::new(directory)),
        name: ".".into(),
        path,
        follow: false,
        is_grant_root: false,
        protected_directory: Some(lists.protected_directory.clone()),
    };
    let mut current = enter(rustix::fs::open("/", directory_flags, Mode::empty())?, "/".into());
    let mut ancestors: Vec<ResolvedPath> = Vec::new();
    let mut steps = PathComponents::default();
    steps.prepend(path);
    let mut links = 0;
    while let Some(step) = steps.next() {
        if step == ".." {
            current = ancestors.pop().unwrap_or(current);
            continue;
        }
        if !lists.may_traverse(&current.path.join(&step)) {
            return Err(AccessError::MissingPermission(get_traversal_permission(
                current.path.join(step),
                steps,
                first_use,
            )));
        }
        let next = current.join_entry(current.directory.as_ref().ok_or(Errno::BADF)?, &step);
        if steps.is_empty() || !lists.protected_directory.contains_attachment(&next.path) {
            next.reject_protected_path()?;
        }
        let follow = link == SymlinkMode::Follow || !steps.is_empty();
        match next.read_link() {
            Ok(_) if follow && links == MAX_LINKS => return Err(Errno::LOOP.into()),
            Ok(target) if follow => {
                links += 1;
                if target.is_absolute() {
                    current = ancestors.drain(..).next().unwrap_or(current);
                }
                steps.prepend(&target);
            }
            _ if steps.is_empty() => return Ok(next),
            _ if ancestors.len() == MAX_DEPTH => return Err(Errno::NAMETOOLONG.into()),
            _ => {
                match openat(next.get_directory_fd(), &next.name, directory_flags, Mode::empty()) {
                    Ok(directory) => {
                        ancestors.push(std::mem::replace(&mut current, enter(directory, next.path)))
                    }
                    Err(errno) if lists.covers(&Permission::Inspect(next.path.clone())) => {
                        return Err(errno.into());
                    }
                    // An ancestor of a grant can't be opened. The OS error is revealed only if the
                    // target is inside the grant.
                    Err(errno) => {
                        let permission = get_traversal_permission(next.path, steps, first_use);
                        let is_target_granted =
                            lists.iter_file_grants().any(|granted| granted.may_cover(&permission));
                        return Err(if is_target_granted {
                            errno.into()
                        } else {
                            AccessError::MissingPermission(permission)
                        });
                    }
                }
            }
        }
    }
    // A `..` may have returned to a directory that may only be traversed.
    current.reject_protected_path()?;
    Ok(current)
}

/// Returns the permission needed to continue a walk from `path`. A `..` can't be resolved without
/// file system access.
fn get_traversal_permission(
    mut path: PathBuf,
    steps: PathComponents,
    first_use: PermissionConstructor,
) -> Permission {
    for step in steps {
        if step == ".." {
            return Permission::Inspect(path);
        }
        path.push(step);
    }
    first_use(path)
}

/// Returns whether `path` names a descriptor that this process has opened itself, such as the
/// store's. One that it inherited from its parent is not close-on-exec.
fn is_private_descriptor(path: &Path) -> bool {
    let read_flags = |directory| {
        let number = path.strip_prefix(directory).ok()?.components().next()?;
        let info = std::fs::read_to_string(Path::new("/proc/self/fdinfo").join(number)).ok()?;
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:"))?;
        u32::from_str_radix(flags.trim(), 8).ok().map(OFlags::from_bits_retain)
    };
    let mut all_flags = ["/dev/fd", "/proc/self/fd"].into_iter().filter_map(read_flags);
    all_flags.any(|flags| flags.contains(OFlags::CLOEXEC))
}

fn build_forbidden_error(path: &Path, reason: &str) -> AccessError {
    AccessError::Forbidden(format!("no visitor may use {path:?}, because {reason}"))
}
