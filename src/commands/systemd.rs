//! `wayfare service`: installs the host as a systemd service with a dedicated account.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use wayfare_host::Home;

use crate::error::{Error, Result, UsageError};
use crate::{Context, output};

const ACCOUNT: &str = "wayfare";
const UNIT_NAME: &str = "wayfare.service";
const UNIT: &str = include_str!("systemd/wayfare.service");
const SANDBOX: &str = include_str!("systemd/sandbox.conf");
/// Where the package puts the binary.
const PACKAGED_BINARY: &str = "/usr/bin/wayfare";

/// An error in installing the service.
#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error("{path}: {cause}")]
    Io {
        path: PathBuf,
        #[source]
        cause: io::Error,
    },
    #[error("{path}: {cause}: run it as root")]
    PermissionDenied {
        path: PathBuf,
        #[source]
        cause: io::Error,
    },
    #[error("{program} failed: {stderr_text}")]
    ProgramFailed { program: &'static str, stderr_text: String },
    #[error(
        "the account {ACCOUNT} could not run {0}: install the package, or copy the binary to /usr/local/bin and run it from there"
    )]
    NotExecutable(PathBuf),
    #[error("{0} is another account's. To hand it over, run `chown -R {ACCOUNT}: {0}`")]
    WrongOwner(PathBuf),
    #[error("{ACCOUNT} is not a local account")]
    AccountNotLocal,
}

#[derive(clap::Args)]
pub struct ServiceArgs {
    /// Create the account `wayfare` and its home, and install and enable the unit
    #[arg(long)]
    install: bool,
    /// Install into the system whose root is this directory, such as a disk image
    #[arg(long, value_name = "DIR", requires = "install")]
    root: Option<PathBuf>,
    /// Leave out the unit's sandbox, so that programs that the policy allows can use sudo
    #[arg(long)]
    allow_sudo: bool,
}

pub fn run_subcommand(context: &Context, options: &ServiceArgs) -> Result<()> {
    let home =
        std::path::absolute(context.home.as_deref().unwrap_or(Home::SERVICE_DIRECTORY.as_ref()))?;
    let root = options.root.as_deref().unwrap_or("/".as_ref());
    let root = root.canonicalize().map_err(map_install_error(root))?;
    let strip_root = |path: PathBuf| Some(Path::new("/").join(path.strip_prefix(&root).ok()?));
    let binary = strip_root(std::env::current_exe()?).unwrap_or_else(|| PACKAGED_BINARY.into());
    let unit = [UNIT, if options.allow_sudo { "" } else { SANDBOX }].concat();
    let unit = unit
        .replace("@BINARY@", require_plain_path(&binary)?)
        .replace("@HOME@", require_plain_path(&home)?);
    if !options.install {
        return Ok(io::stdout().write_all(unit.as_bytes())?);
    }
    let system = TargetSystem { root };
    system.check_runnable(&binary)?;
    system.create_account(&home)?;
    system.write_file(&format!("/etc/systemd/system/{UNIT_NAME}"), &unit)?;
    system.run_program("systemctl", &["--quiet", "enable", UNIT_NAME])?;
    output::write_diagnostic(format_args!(
        "installed and enabled {UNIT_NAME}, with its home in {}. Once `wayfare init` has made a \
         host there, `systemctl restart wayfare` starts it",
        home.display()
    ));
    Ok(())
}

/// Returns `path` if it needs no quoting in systemd's files, which have several quoting rules.
fn require_plain_path(path: &Path) -> Result<&str> {
    let is_plain =
        |text: &&str| text.chars().all(|c| c.is_ascii_alphanumeric() || "/._+-".contains(c));
    path.to_str().filter(is_plain).ok_or_else(|| UsageError::UnitPath(path.into()).into())
}

fn map_install_error(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        let path = path.to_owned();
        Error::Install(match cause.kind() {
            io::ErrorKind::PermissionDenied => InstallError::PermissionDenied { path, cause },
            _ => InstallError::Io { path, cause },
        })
    }
}

/// The system to install into. Paths are relative to `root`.
struct TargetSystem {
    root: PathBuf,
}

impl TargetSystem {
    fn resolve_path(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    fn write_file(&self, path: &str, text: &str) -> Result<()> {
        let path = self.resolve_path(path.as_ref());
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(map_install_error(&path))?;
        fs::write(&path, text).map_err(map_install_error(&path))
    }

    fn run_program(&self, program: &'static str, arguments: &[&str]) -> Result<()> {
        let mut command = Command::new(program);
        if self.root != Path::new("/") {
            command.arg("--root").arg(&self.root);
        }
        let output =
            command.args(arguments).output().map_err(map_install_error(program.as_ref()))?;
        if output.status.success() {
            return Ok(());
        }
        let stderr_text = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        Err(InstallError::ProgramFailed { program, stderr_text }.into())
    }

    fn check_runnable(&self, binary: &Path) -> Result<()> {
        let is_world_executable =
            |path: &Path| self.resolve_path(path).metadata().is_ok_and(|it| it.mode() & 1 != 0);
        if binary.ancestors().filter(|path| path.parent().is_some()).all(is_world_executable) {
            return Ok(());
        }
        Err(InstallError::NotExecutable(binary.into()).into())
    }

    fn create_account(&self, home: &Path) -> Result<()> {
        let line = format!("u {ACCOUNT} - \"Wayfare host\" {}\n", require_plain_path(home)?);
        self.write_file("/etc/sysusers.d/wayfare.conf", &line)?;
        self.run_program("systemd-sysusers", &["wayfare.conf"])?;
        let ((user, group), directory) = (self.read_account_ids()?, self.resolve_path(home));
        match directory.metadata() {
            Ok(metadata) if metadata.uid() == user => Ok(()),
            Ok(_) => Err(InstallError::WrongOwner(directory).into()),
            Err(_) => {
                let create_directory = || {
                    directory.parent().map_or(Ok(()), fs::create_dir_all)?;
                    DirBuilder::new().mode(0o700).create(&directory)?;
                    chown(&directory, Some(user), Some(group))
                };
                create_directory().map_err(map_install_error(&directory))
            }
        }
    }

    /// Returns the user id and group id of the service account.
    fn read_account_ids(&self) -> Result<(u32, u32)> {
        let path = self.resolve_path("/etc/passwd".as_ref());
        let parse_ids = |line: &str| match line.split(':').collect::<Vec<_>>()[..] {
            [ACCOUNT, _, user, group, ..] => user.parse().ok().zip(group.parse().ok()),
            _ => None,
        };
        let found = fs::read_to_string(&path)
            .map_err(map_install_error(&path))?
            .lines()
            .find_map(parse_ids);
        found.ok_or_else(|| InstallError::AccountNotLocal.into())
    }
}
