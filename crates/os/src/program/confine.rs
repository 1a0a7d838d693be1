//! Sandboxes a visitor's program to the system directories and the visitor's grants.
//!
//! Landlock restricts the files that it can open, and a seccomp [`filter`] denies what Landlock
//! does not cover. Both are built here in the host, and [`hook`] applies them in the child.

mod filter;
mod hook;

use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};

use crate::error::{AccessError, Result};
use crate::{AccessLists, Grant, ProgramGrant, ProtectedDirectory};

/// The newest set of file rights that is enforced. An older kernel enforces those that it has.
const FILE_RIGHTS: ABI = ABI::V5;

const SYSTEM_PROGRAMS: &[&str] =
    &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];

/// System files that common programs read. Most of `/etc` is excluded, since it also holds keys and
/// passwords.
const SYSTEM_DATA: &[&str] = &[
    "/dev/random",
    "/dev/urandom",
    "/dev/zero",
    "/etc/debian_version",
    "/etc/gai.conf",
    "/etc/group",
    "/etc/host.conf",
    "/etc/hostname",
    "/etc/hosts",
    "/etc/ld.so.cache",
    "/etc/locale.alias",
    "/etc/localtime",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/pki/ca-trust",
    "/etc/protocols",
    "/etc/resolv.conf",
    "/etc/services",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/timezone",
    "/proc",
    "/run/systemd/seats",
    "/run/systemd/sessions",
    "/run/systemd/users",
    "/sys",
    "/var/run/utmp",
];

/// Whether this machine can confine a program.
pub fn can_confine() -> bool {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    required.handle_access(AccessFs::from_all(ABI::V1)).is_ok()
        && filter::get_architecture().is_some()
}

/// Sets up `command` for a visitor, and confines it unless its grant says not to.
pub(super) fn apply_sandbox(
    command: &mut Command,
    grant: &ProgramGrant,
    lists: &AccessLists,
) -> Result<()> {
    if !grant.confine {
        hook::install_hook(command, None);
        return Ok(());
    }
    let unavailable = |reason: String| {
        AccessError::Forbidden(format!(
            "its programs must be confined, and {reason}. Run the host on Linux 5.13 or later with \
             `landlock` among its security modules, or give the program's grant `confine = false`"
        ))
    };
    let ruleset = build_file_rules(grant, lists)
        .map_err(|error| unavailable(format!("Landlock failed: {error}")))?;
    let ruleset = ruleset.ok_or_else(|| unavailable("this kernel has no Landlock".into()))?;
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let options = filter::FilterOptions {
        sockets: &grant.sockets,
        signals: required.scope(Scope::Signal).is_ok(),
        file_times: lists
            .iter_file_grants()
            .any(|granted| matches!(granted.grant(), Grant::Write(_))),
    };
    let filter = filter::build_filter(&options)
        .map_err(|error| unavailable(format!("seccomp failed: {error}")))?;
    hook::install_hook(command, Some(hook::Sandbox { ruleset, filter }));
    Ok(())
}

fn build_file_rules(
    grant: &ProgramGrant,
    lists: &AccessLists,
) -> std::result::Result<Option<OwnedFd>, RulesetError> {
    let read = AccessFs::ReadFile | AccessFs::ReadDir;
    let write = AccessFs::from_write(FILE_RIGHTS)
        & !(AccessFs::MakeBlock | AccessFs::MakeChar | AccessFs::IoctlDev);
    let ruleset =
        Ruleset::default().handle_access(AccessFs::from_all(FILE_RIGHTS))?.scope(Scope::Signal)?;
    let mut rules = Rules { ruleset: ruleset.create()?, home: &lists.protected_directory };

    let programs = SYSTEM_PROGRAMS
        .iter()
        .map(Path::new)
        .chain(grant.program.as_deref().filter(|p| p.is_file()));
    let system = programs
        .map(|path| (path, read | AccessFs::Execute))
        .chain(SYSTEM_DATA.iter().map(|path| (Path::new(path), read)))
        .chain([(Path::new("/dev/null"), read | AccessFs::WriteFile | AccessFs::Truncate)]);
    for (path, access) in system {
        if let Ok(real) = path.canonicalize() {
            rules.allow_tree(&real, access, Origin::System)?;
        }
    }
    for granted in lists.iter_file_grants() {
        let access = if let Grant::Write(_) = granted.grant() { write } else { read };
        rules.allow_tree(granted.real_path(), access, Origin::Grant)?;
    }
    Ok(rules.ruleset.into())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    System,
    Grant,
}

struct Rules<'a> {
    ruleset: RulesetCreated,
    home: &'a ProtectedDirectory,
}

impl Rules<'_> {
    /// Allows `access` under the real path `path`, except for the host's home. A grant also
    /// excludes `/dev`, where the home could be read from the raw disk.
    ///
    /// Landlock has no deny rules, so a directory that contains an exclusion is allowed entry by
    /// entry. This recurses only along the home's path.
    fn allow_tree(
        &mut self,
        path: &Path,
        access: BitFlags<AccessFs>,
        origin: Origin,
    ) -> std::result::Result<(), RulesetError> {
        if self.home.is_attachment(path) {
            return self.add_path_rule(path, access & AccessFs::ReadFile, origin);
        }
        if path.starts_with(self.home.real_path())
            || origin == Origin::Grant && path == Path::new("/dev")
        {
            return Ok(());
        }
        if !self.home.depends_on_path(path) || path.is_symlink() {
            return self.add_path_rule(path, access, origin);
        }
        self.add_path_rule(path, access & AccessFs::ReadDir, origin)?;
        let mut entries = path.read_dir().into_iter().flatten().flatten();
        entries.try_for_each(|entry| self.allow_tree(&entry.path(), access, origin))
    }

    fn add_path_rule(
        &mut self,
        path: &Path,
        access: BitFlags<AccessFs>,
        origin: Origin,
    ) -> std::result::Result<(), RulesetError> {
        // A link would lead outside, and what is missing needs no rule.
        let (flags, resolve) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
        let Ok(fd) = rustix::fs::openat2(rustix::fs::CWD, path, flags, Mode::empty(), resolve)
        else {
            return Ok(());
        };
        let access = match rustix::fs::fstat(&fd).map(|stat| FileType::from_raw_mode(stat.st_mode))
        {
            Ok(FileType::Directory) => access,
            Ok(kind) if kind == FileType::RegularFile || origin == Origin::System => {
                access & AccessFs::from_file(FILE_RIGHTS)
            }
            _ => BitFlags::EMPTY,
        };
        if !access.is_empty() {
            (&mut self.ruleset).add_rule(PathBeneath::new(fd, access))?;
        }
        Ok(())
    }
}
