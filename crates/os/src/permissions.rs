//! A visitor's permissions.
//!
//! A [`Grant`] is a rule as written in a policy. Before use it is resolved on this machine to a
//! [`ResolvedGrant`], which has the real path behind any links. A request requires [`AccessMode`]s,
//! and proceeds only if the agent's [`AccessLists`] cover them all.

mod grant;
mod resolution;

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wayfare_engine::os::Endpoint;

pub(crate) use grant::normalize_host;
pub use grant::{AddressPattern, Grant, ProgramGrant, SocketKind};
pub(crate) use resolution::{MAX_LINKS, PathComponents};

use crate::error::{AccessError, Result};
use resolution::PathResolution;

/// The authority with which a request is performed.
#[derive(Clone, Copy)]
pub enum Principal<'a> {
    /// The full rights of the user who runs this process.
    Own,
    /// A visitor, restricted to these grants.
    Visitor(&'a AccessLists),
}

impl Principal<'_> {
    pub(crate) fn require_permission(self, permission: &Permission) -> Result<()> {
        match self {
            Self::Visitor(lists) if !lists.covers(permission) => {
                Err(AccessError::MissingPermission(permission.clone()))
            }
            _ => Ok(()),
        }
    }
}

/// A permission that a request requires on one resource. Paths are absolute and have no `..`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Permission {
    /// Reading a file's existence and type, which a read or a write grant allows.
    Inspect(PathBuf),
    /// Reading a file or directory.
    Read(PathBuf),
    /// Writing a file or directory.
    Write(PathBuf),
    /// Running a program.
    Exec {
        /// The program's path.
        program: PathBuf,
        /// The command-line arguments.
        arguments: Vec<String>,
    },
    /// Connecting to a TCP endpoint.
    Connect(Endpoint),
    /// Listening on a TCP endpoint.
    Listen(Endpoint),
    /// Showing windows.
    Screen,
    /// Sending e-mail to this recipient.
    Email(String),
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // An agent chose these texts, so they are quoted and their control characters escaped.
        let address = |endpoint| AddressPattern::from(endpoint).to_string();
        match self {
            Self::Inspect(path) => write!(f, "look at {path:?}"),
            Self::Read(path) => write!(f, "read {path:?}"),
            Self::Write(path) => write!(f, "write {path:?}"),
            Self::Exec { program, .. } => write!(f, "run {program:?}"),
            Self::Connect(to) => write!(f, "connect to {:?}", address(to)),
            Self::Listen(on) => write!(f, "listen on {:?}", address(on)),
            Self::Screen => write!(f, "use the screen"),
            Self::Email(to) => write!(f, "send e-mail to {to:?}"),
        }
    }
}

/// A grant whose paths have been resolved on this machine.
#[derive(Clone)]
pub struct ResolvedGrant {
    grant: Grant,
    route: PathResolution,
    /// Whether a `*` in its arguments is a literal.
    is_exact: bool,
    lease: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

impl ResolvedGrant {
    /// Resolves `grant`. `writable` lists the real paths that any visitor may write to: a link
    /// inside one may have been created by a visitor, so it is not followed.
    pub fn new(grant: Grant, writable: &[PathBuf]) -> Self {
        let route = match &grant {
            Grant::Read(path) | Grant::Write(path) => PathResolution::resolve(path, writable),
            Grant::Exec(ProgramGrant { program: Some(path), .. }) => {
                PathResolution::resolve_program(path)
            }
            _ => PathResolution::default(),
        };
        Self { grant, route, is_exact: false, lease: None }
    }

    /// Resolves a `grant` that an agent specified. Patterns are literal, and no link is followed.
    pub fn new_exact(grant: Grant) -> Self {
        Self { is_exact: true, ..Self::new(grant, &["/".into()]) }
    }

    /// Makes the grant valid only while `is_valid` returns true. After that, programs that run
    /// under it are killed.
    pub fn with_lease(self, is_valid: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { lease: Some(Arc::new(is_valid)), ..self }
    }

    /// Returns the grant as it was written.
    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    /// Returns the granted path with links resolved, or an empty path for other kinds of grant.
    pub fn real_path(&self) -> &Path {
        &self.route.real
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.lease.as_ref().is_none_or(|is_valid| is_valid())
    }

    /// Returns whether this grant includes `permission`.
    pub fn covers(&self, permission: &Permission) -> bool {
        match (&self.grant, permission) {
            (Grant::Read(_), Permission::Inspect(path) | Permission::Read(path))
            | (Grant::Write(_), Permission::Inspect(path) | Permission::Write(path)) => {
                path.starts_with(&self.route.real)
            }
            (Grant::Exec(grant), Permission::Exec { program, arguments }) => {
                let is_same = || grant.arguments.as_ref() == Some(arguments);
                self.matches_program(program)
                    && if self.is_exact { is_same() } else { grant.allows_arguments(arguments) }
            }
            (Grant::Connect(pattern), Permission::Connect(endpoint))
            | (Grant::Listen(pattern), Permission::Listen(endpoint)) => pattern.matches(endpoint),
            (Grant::Screen, Permission::Screen) => true,
            (Grant::Email(pattern), Permission::Email(to)) => {
                pattern.strip_prefix('*').map_or(pattern == to, |domain| to.ends_with(domain))
            }
            _ => false,
        }
    }

    /// Returns whether this grant matches `permission`, whose path may be unresolved. Once the
    /// grant is in the lists, the path can be resolved further.
    pub fn may_cover(&self, permission: &Permission) -> bool {
        self.covers(permission)
            || match (&self.grant, permission) {
                (Grant::Read(root), Permission::Inspect(path) | Permission::Read(path))
                | (Grant::Write(root), Permission::Inspect(path) | Permission::Write(path)) => {
                    path.starts_with(root)
                }
                _ => false,
            }
    }

    /// Whether this is a grant for `program`, with whatever arguments.
    pub fn matches_program(&self, program: &Path) -> bool {
        matches!(&self.grant, Grant::Exec(grant)
            if grant.program.is_none() || PathResolution::resolve_program(program).real == self.route.real)
    }

    fn is_for_files(&self) -> bool {
        matches!(self.grant, Grant::Read(_) | Grant::Write(_))
    }
}

/// The host's home directory, which is excluded from every grant.
#[derive(Clone, Debug)]
pub struct ProtectedDirectory {
    route: PathResolution,
    /// Its device and inode, by which it is known under a second name, such as a bind mount.
    identity: Option<(u64, u64)>,
    /// The attachments inside it that one visitor may read.
    attachments: Vec<PathBuf>,
}

impl ProtectedDirectory {
    /// Resolves `home` and records its device and inode.
    pub fn new(home: &Path) -> Self {
        let home = std::path::absolute(home).unwrap_or_else(|_| home.to_owned());
        let identity = home.metadata().ok().map(|home| (home.dev(), home.ino()));
        Self { route: PathResolution::resolve(&home, &[]), identity, attachments: Vec::new() }
    }

    /// Returns the directory's path with links resolved.
    pub fn real_path(&self) -> &Path {
        &self.route.real
    }

    pub(crate) fn is_home(&self, device: u64, inode: u64) -> bool {
        self.identity == Some((device, inode))
    }

    pub(crate) fn is_attachment(&self, path: &Path) -> bool {
        self.attachments.iter().any(|file| file == path)
    }

    pub(crate) fn contains_attachment(&self, directory: &Path) -> bool {
        self.attachments.iter().any(|file| file.starts_with(directory))
    }

    /// Returns whether moving or replacing `path` would affect the home directory.
    pub(crate) fn depends_on_path(&self, path: &Path) -> bool {
        self.route.traverses(path)
    }
}

/// What one visitor has been granted so far.
pub struct AccessLists {
    grants: Vec<ResolvedGrant>,
    pub(crate) protected_directory: Arc<ProtectedDirectory>,
}

impl AccessLists {
    /// Creates empty lists that exclude `protected_directory`.
    pub fn new(protected_directory: Arc<ProtectedDirectory>) -> Self {
        Self { grants: Vec::new(), protected_directory }
    }

    /// Adds `granted`, replacing an earlier resolution of the same grant. Returns whether the lists
    /// changed.
    pub fn add(&mut self, granted: ResolvedGrant) -> bool {
        let Some(earlier) = self.grants.iter_mut().find(|other| other.grant == granted.grant)
        else {
            self.grants.push(granted);
            return true;
        };
        let has_changed = earlier.route != granted.route || earlier.is_exact != granted.is_exact;
        *earlier = granted;
        has_changed
    }

    /// Lets the visitor and its programs read `file`, a real path inside the home directory.
    pub fn add_attachment(&mut self, file: PathBuf) {
        self.add(ResolvedGrant::new_exact(Grant::Read(file.clone())));
        Arc::make_mut(&mut self.protected_directory).attachments.push(file);
    }

    /// Removes `grant` from the lists.
    pub fn remove_grant(&mut self, grant: &Grant) {
        self.grants.retain(|granted| granted.grant != *grant);
    }

    /// Removes the grants that have a lease, so that they must be requested again.
    pub fn remove_leased_grants(&mut self) {
        self.grants.retain(|granted| granted.lease.is_none());
    }

    /// Returns whether there are no grants.
    pub fn is_empty(&self) -> bool {
        self.grants.is_empty()
    }

    /// Returns whether any grant includes `permission`.
    pub fn covers(&self, permission: &Permission) -> bool {
        self.find_covering_grant(permission).is_some()
    }

    pub(crate) fn find_covering_grant(&self, permission: &Permission) -> Option<&ResolvedGrant> {
        self.grants.iter().find(|granted| granted.covers(permission))
    }

    pub(crate) fn iter_file_grants(&self) -> impl Iterator<Item = &ResolvedGrant> {
        self.grants.iter().filter(|granted| granted.is_for_files())
    }

    /// Returns whether `path` is inside a grant or is traversed to reach one. No other path is
    /// accessed.
    pub(crate) fn may_traverse(&self, path: &Path) -> bool {
        self.iter_file_grants().any(|g| path.starts_with(&g.route.real) || g.route.traverses(path))
    }
}
