//! Requests that refer to files by path.
//!
//! Each is handled in two steps. [`Files::plan_request`] resolves its paths and checks a visitor's
//! permissions, with no side effects. The [`Action`] that it returns performs the operation.

mod attributes;
mod pending_open;
mod resolved_path;
mod tree;

use std::path::{Path, PathBuf};

use rustix::fs::{self, Access, AtFlags, FileType};
use rustix::io::Errno;
use wayfare_engine::os::{AccessMode, Creation, Entry, OpenOptions, OsReply, OsRequest};
use wayfare_engine::os_text::encode_os_string;

pub(crate) use attributes::build_metadata_reply;
pub(crate) use pending_open::PendingOpen;

use crate::error::{AccessError, Result};
use crate::process_attributes::create_with_umask;
use crate::process_environment::decode_os_name;
use crate::{Permission, Principal, ProcessEnvironment, machine};
use attributes::{get_owners, set_attributes, to_file_kind};
use resolved_path::{PermissionConstructor, ResolvedPath, SymlinkMode};
use tree::{BlockingFileTask, OpenDirectory};

const INSPECT: &[PermissionConstructor] = &[Permission::Inspect];
const READ: &[PermissionConstructor] = &[Permission::Read];
const WRITE: &[PermissionConstructor] = &[Permission::Write];
const READ_WRITE: &[PermissionConstructor] = &[Permission::Write, Permission::Read];

/// The file system as one agent sees it.
#[derive(Clone, Copy)]
pub(crate) struct Files<'a> {
    pub process_environment: &'a ProcessEnvironment,
    pub principal: Principal<'a>,
}

type LongWork = Box<dyn FnOnce(&BlockingFileTask) -> Result<()> + Send>;

/// An operation on resolved paths.
pub(crate) enum Action<'a> {
    Quick(Box<dyn FnOnce() -> Result<OsReply> + Send + 'a>),
    Long(LongWork),
}

impl<'a> Action<'a> {
    fn from_query(
        resolved: ResolvedPath,
        work: impl FnOnce(&ResolvedPath) -> Result<OsReply> + Send + 'a,
    ) -> Self {
        Self::Quick(Box::new(move || work(&resolved)))
    }

    fn from_mutation(
        resolved: ResolvedPath,
        work: impl FnOnce(&ResolvedPath) -> Result<()> + Send + 'a,
    ) -> Self {
        Self::from_query(resolved, |resolved| work(resolved).map(|()| OsReply::Done))
    }

    pub async fn run(self) -> Result<OsReply> {
        match self {
            Self::Quick(work) => work(),
            Self::Long(work) => {
                BlockingFileTask::run(|task| work(&task)).await.map(|()| OsReply::Done)
            }
        }
    }
}

impl<'a> Files<'a> {
    fn resolve_path(
        self,
        path: &str,
        link: SymlinkMode,
        uses: &[PermissionConstructor],
    ) -> Result<ResolvedPath> {
        ResolvedPath::resolve(
            self.process_environment.to_absolute_path(path)?,
            link,
            uses,
            self.principal,
        )
    }

    /// Plans a `request` that refers to paths and opens no handle. Returns `None` for any other
    /// request.
    pub fn plan_request(self, request: &'a OsRequest) -> Result<Option<Action<'a>>> {
        use SymlinkMode::{Follow, NoFollow};
        Ok(Some(match request {
            OsRequest::Stat { path, follow } => {
                let resolved =
                    self.resolve_path(path, if *follow { Follow } else { NoFollow }, INSPECT)?;
                Action::from_query(resolved, |resolved| Ok(build_metadata_reply(&resolved.stat()?)))
            }
            OsRequest::Access { path, permission } => self.plan_access(path, *permission)?,
            OsRequest::List { path } => {
                Action::from_query(self.resolve_path(path, Follow, READ)?, list_directory)
            }
            OsRequest::ReadLink { path } => {
                Action::from_query(self.resolve_path(path, NoFollow, INSPECT)?, |resolved| {
                    Ok(OsReply::Text(decode_os_name(resolved.read_link()?)))
                })
            }
            OsRequest::RealPath { path } => {
                Action::from_query(self.resolve_path(path, Follow, INSPECT)?, |resolved| {
                    Ok(OsReply::Text(decode_os_name(get_real_path(resolved)?)))
                })
            }
            OsRequest::Owners { path } => {
                Action::from_query(self.resolve_path(path, Follow, INSPECT)?, get_owners)
            }
            OsRequest::SetAttributes { path, attributes } => {
                Action::from_mutation(self.resolve_path(path, Follow, WRITE)?, |resolved| {
                    set_attributes(resolved, attributes)
                })
            }
            OsRequest::MakeLink { path, target, symbolic } => {
                self.plan_link(path, target, *symbolic)?
            }
            OsRequest::MakeDirectory { path, parents: false } => {
                let umask = self.process_environment.get_umask();
                Action::from_mutation(self.resolve_path(path, NoFollow, WRITE)?, move |resolved| {
                    create_directory(resolved, umask)
                })
            }
            OsRequest::MakeDirectory { path, parents: true } => {
                self.plan_create_directories(path)?
            }
            OsRequest::Remove { path, recursive } => {
                match (self.resolve_path(path, NoFollow, WRITE)?, recursive) {
                    (resolved, false) => Action::from_mutation(resolved, tree::remove_entry),
                    (resolved, true) => {
                        Action::Long(Box::new(move |task| task.remove_tree(&resolved, 0)))
                    }
                }
            }
            OsRequest::Rename { from, to, replace } => self.plan_rename(from, to, *replace)?,
            &OsRequest::Copy { ref from, ref to, replace } => {
                let (from, to) = (
                    self.resolve_path(from, NoFollow, READ)?,
                    self.resolve_path(to, NoFollow, WRITE)?,
                );
                Action::Long(Box::new(move |task| task.copy_tree(&from, &to, replace)))
            }
            _ => return Ok(None),
        }))
    }

    fn plan_access(self, path: &str, permission: Option<AccessMode>) -> Result<Action<'a>> {
        let (uses, access) = match permission {
            None => (INSPECT, Access::EXISTS),
            Some(AccessMode::Read) => (READ, Access::READ_OK),
            Some(AccessMode::Write) => (WRITE, Access::WRITE_OK),
            Some(AccessMode::Execute) => (INSPECT, Access::EXEC_OK),
        };
        Ok(Action::from_mutation(
            self.resolve_path(path, SymlinkMode::Follow, uses)?,
            move |resolved| {
                Ok(fs::accessat(
                    resolved.get_directory_fd(),
                    &resolved.name,
                    access,
                    resolved.get_at_flags(),
                )?)
            },
        ))
    }

    fn plan_link(self, path: &str, target: &'a str, symbolic: bool) -> Result<Action<'a>> {
        let resolved = self.resolve_path(path, SymlinkMode::NoFollow, WRITE)?;
        resolved.check_link_allowed()?;
        if symbolic {
            return Ok(Action::from_mutation(resolved, move |new| {
                Ok(fs::symlinkat(encode_os_string(target), new.get_directory_fd(), &new.name)?)
            }));
        }
        // A hard link gives full access to the file, so the agent must already have that access.
        let old = self.resolve_path(target, SymlinkMode::NoFollow, READ_WRITE)?;
        Ok(Action::from_mutation(resolved, move |new| {
            Ok(fs::linkat(
                old.get_directory_fd(),
                &old.name,
                new.get_directory_fd(),
                &new.name,
                AtFlags::empty(),
            )?)
        }))
    }

    fn plan_rename(self, from: &str, to: &str, replace: bool) -> Result<Action<'a>> {
        let (from, to) = (
            self.resolve_path(from, SymlinkMode::NoFollow, WRITE)?,
            self.resolve_path(to, SymlinkMode::NoFollow, WRITE)?,
        );
        to.check_link_allowed()?;
        // Otherwise what may only be written could be moved to where it may be read.
        if from.path.parent() != to.path.parent() {
            self.principal.require_permission(&Permission::Read(from.path.clone()))?;
        }
        Ok(Action::Long(Box::new(move |task| task.move_tree(&from, &to, replace))))
    }

    fn plan_create_directories(self, path: &str) -> Result<Action<'a>> {
        let path = self.process_environment.to_absolute_path(path)?;
        let find = move |path: &Path, uses| {
            ResolvedPath::resolve(path.to_owned(), SymlinkMode::Follow, uses, self.principal)
        };
        let mut missing = Vec::new();
        for directory in path.ancestors() {
            match find(directory, INSPECT).and_then(|resolved| Ok(resolved.get_file_type()?)) {
                Ok(FileType::Directory) => break,
                Ok(_) => return Err(Errno::EXIST.into()),
                Err(error) if error.has_posix_name("ENOENT") => missing.push(directory.to_owned()),
                // The root of a grant can be created without access to its parent directory.
                Err(AccessError::MissingPermission(_)) if !missing.is_empty() => break,
                Err(AccessError::MissingPermission(_)) => {
                    return find(directory, WRITE).and(Err(Errno::ACCESS.into()));
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(first) = missing.last() {
            find(first, WRITE)?;
        }
        Ok(Action::Quick(Box::new(move || {
            for directory in missing.iter().rev() {
                let resolved = find(directory, WRITE)?;
                create_directory(&resolved, self.process_environment.get_umask()).or_else(
                    |error| match resolved.get_file_type() {
                        Ok(FileType::Directory) => Ok(()),
                        _ => Err(error),
                    },
                )?;
            }
            Ok(OsReply::Done)
        })))
    }

    /// Returns the real path of `path`, after checking that it can be the working directory.
    pub fn resolve_working_directory(self, path: &str) -> Result<PathBuf> {
        // Where every visitor starts, and so may return to.
        if path == "/" {
            return Ok(path.into());
        }
        let resolved = self.resolve_path(path, SymlinkMode::Follow, INSPECT)?;
        if resolved.get_file_type()? != FileType::Directory {
            return Err(Errno::NOTDIR.into());
        }
        fs::accessat(
            resolved.get_directory_fd(),
            &resolved.name,
            Access::EXEC_OK,
            resolved.get_at_flags(),
        )?;
        get_real_path(&resolved)
    }

    pub fn prepare_open(self, path: &str, options: OpenOptions) -> Result<PendingOpen> {
        let uses = match (options.read, options.changes_file()) {
            (_, false) => READ,
            (false, true) => WRITE,
            (true, true) => READ_WRITE,
        };
        let link = if options.creation == Creation::Always {
            SymlinkMode::NoFollow
        } else {
            SymlinkMode::Follow
        };
        let resolved = ResolvedPath::resolve_for_open(
            self.process_environment.to_absolute_path(path)?,
            link,
            uses,
            self.principal,
        )?;
        Ok(PendingOpen::new(resolved, uses, options, self.process_environment.get_umask()))
    }

    pub fn prepare_temporary_file(
        self,
        directory: Option<&str>,
        prefix: &str,
        suffix: &str,
    ) -> Result<PendingOpen> {
        let default_directory = self
            .process_environment
            .environment
            .get("TMPDIR")
            .filter(|directory| !directory.is_empty());
        let directory = directory.or(default_directory.map(String::as_str)).unwrap_or("/tmp");
        let name =
            format!("{directory}/{prefix}{:012x}{suffix}", machine::generate_random_u64()? >> 16);
        let resolved =
            self.resolve_path(&name, SymlinkMode::NoFollow, WRITE).map_err(
                |error| match error {
                    // A grant for the random name would be of no use the next time.
                    AccessError::MissingPermission(Permission::Write(mut path)) => {
                        path.pop();
                        AccessError::MissingPermission(Permission::Write(path))
                    }
                    other => other,
                },
            )?;
        let options = OpenOptions {
            read: true,
            creation: Creation::Always,
            permissions: 0o600,
            ..OpenOptions::WRITE
        };
        Ok(PendingOpen::new(resolved, WRITE, options, self.process_environment.get_umask()))
    }
}

fn get_real_path(resolved: &ResolvedPath) -> Result<PathBuf> {
    resolved.stat()?;
    Ok(if resolved.is_for_visitor() {
        resolved.path.clone()
    } else {
        resolved.path.canonicalize()?
    })
}

fn create_directory(resolved: &ResolvedPath, umask: Option<u32>) -> Result<()> {
    let create = |permissions| {
        fs::mkdirat(resolved.get_directory_fd(), &resolved.name, resolved.build_mode(permissions))
    };
    Ok(create_with_umask(umask, 0o777, create)?)
}

fn list_directory(resolved: &ResolvedPath) -> Result<OsReply> {
    let entries = OpenDirectory::open(resolved)?.list_entries()?.into_iter();
    let entries =
        entries.map(|(name, kind)| Entry { name: decode_os_name(name), kind: to_file_kind(kind) });
    Ok(OsReply::Entries(entries.collect()))
}
