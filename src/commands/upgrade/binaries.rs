//! A home's `bin` directory: the binaries that upgrades installed, and the status of the latest
//! upgrade.
//!
//! The installed binary is never modified, since root owns it and a package may manage it. It
//! executes the binary that was kept here, until it is itself replaced.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use wayfare_host::Home;

use super::error::{RollbackReason, TrialDecision, UpgradeError, VerifyError};
use crate::error::{Error, Result};

const KEPT_BINARY_FILE: &str = "wayfare";
const CANDIDATE_FILE: &str = "wayfare.new";
/// Contains the fingerprint ([`get_fingerprint`]) of the installed binary that the kept binary
/// overrides.
const REPLACED_FILE: &str = "replaced";
/// Contains a [`Stage`] and a detail string. Once a trial is due, only its supervisor writes this
/// file.
const STAGE_FILE: &str = "stage";
/// Empty to keep the candidate. Otherwise it contains the reason for the rollback.
const DECISION_FILE: &str = "verdict";

/// The time limit for a candidate to restore every agent from a copy of the store.
const VERIFY_TIMEOUT: Duration = Duration::from_mins(5);
const VERIFY_POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    None,
    /// The next start of the host is a trial. The detail string is its timeout.
    Due,
    Starting,
    OnTrial,
    Kept,
    RolledBack,
    /// The candidate failed, and was kept because the old binary can no longer read the store.
    Stuck,
}

impl Stage {
    const ALL: [Self; 7] = [
        Self::None,
        Self::Due,
        Self::Starting,
        Self::OnTrial,
        Self::Kept,
        Self::RolledBack,
        Self::Stuck,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Due => "due",
            Self::Starting => "starting",
            Self::OnTrial => "on-trial",
            Self::Kept => "kept",
            Self::RolledBack => "rolled-back",
            Self::Stuck => "stuck",
        }
    }

    pub fn is_in_progress(self) -> bool {
        matches!(self, Self::Due | Self::Starting | Self::OnTrial)
    }
}

pub struct Binaries {
    home: Home,
    directory: PathBuf,
}

impl Binaries {
    pub fn from_home(home: &Home) -> Self {
        Self { home: home.clone(), directory: home.directory().join("bin") }
    }

    /// Replaces this process with the kept binary, if that overrides the current one.
    pub fn exec_kept_binary(&self) -> Result<()> {
        match self.read_file(REPLACED_FILE) {
            Ok(Some(replaced))
                if replaced == get_current_fingerprint()? && self.get_kept_path().exists() =>
            {
                Err(exec_binary(&self.get_kept_path(), &self.home))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn get_kept_path(&self) -> PathBuf {
        self.directory.join(KEPT_BINARY_FILE)
    }

    /// Locks the directory. Returns `None` if another process holds the lock.
    pub(super) fn try_lock(&self) -> io::Result<Option<File>> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let directory = File::open(&self.directory)?;
        match directory.try_lock() {
            Ok(()) => Ok(Some(directory)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    pub(super) fn read_stage(&self) -> io::Result<(Stage, String)> {
        let text = self.read_file(STAGE_FILE)?.unwrap_or_default();
        let (word, detail) = text.split_once('\n').unwrap_or_default();
        let stage = Stage::ALL.into_iter().find(|stage| stage.as_str() == word);
        Ok((stage.unwrap_or(Stage::None), detail.to_owned()))
    }

    pub(super) fn set_stage(&self, stage: Stage, detail: &str) -> io::Result<()> {
        self.write_file(STAGE_FILE, &format!("{}\n{detail}", stage.as_str()))
    }

    pub(super) fn read_decision(&self) -> io::Result<Option<TrialDecision>> {
        Ok(self.read_file(DECISION_FILE)?.map(|reason| {
            if reason.is_empty() { Ok(()) } else { Err(RollbackReason::Requested { reason }) }
        }))
    }

    pub(super) fn write_decision(&self, decision: std::result::Result<(), &str>) -> Result<()> {
        if !matches!(self.read_stage()?.0, Stage::Starting | Stage::OnTrial) {
            return Err(UpgradeError::NoTrial.into());
        }
        Ok(self.write_file(
            DECISION_FILE,
            &decision.err().map(|reason| format!("{reason}\n")).unwrap_or_default(),
        )?)
    }

    pub(super) fn stage_candidate(&self, binary: &Path) -> io::Result<()> {
        self.remove_candidate();
        let path = self.directory.join(CANDIDATE_FILE);
        fs::copy(binary, &path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o700))?;
        File::open(path)?.sync_all()
    }

    pub(super) fn remove_candidate(&self) {
        for name in [CANDIDATE_FILE, DECISION_FILE] {
            fs::remove_file(self.directory.join(name)).ok();
        }
    }

    /// Returns a command that runs the candidate on this home. `arguments` must stay compatible
    /// across versions.
    pub(super) fn build_candidate_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.directory.join(CANDIDATE_FILE));
        command.arg("--home").arg(self.home.directory()).args(arguments);
        command
    }

    pub(super) fn verify_candidate(&self) -> std::result::Result<(), VerifyError> {
        let mut command = self.build_candidate_command(&["upgrade", "verify"]);
        let check =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut check = check.map_err(VerifyError::Spawn)?;
        let start_time = Instant::now();
        while let Ok(None) = check.try_wait() {
            if start_time.elapsed() > VERIFY_TIMEOUT {
                check.kill().and_then(|()| check.wait()).ok();
                return Err(VerifyError::Timeout(humantime::format_duration(VERIFY_TIMEOUT)));
            }
            std::thread::sleep(VERIFY_POLL_INTERVAL);
        }
        let output = check.wait_with_output().map_err(VerifyError::Wait)?;
        let stderr_text = String::from_utf8_lossy(&output.stderr).into_owned();
        match output.status.success() {
            true if output.stdout.starts_with(b"wayfare ") => Ok(()),
            true => Err(VerifyError::NotWayfare),
            false => Err(VerifyError::Failed { status: output.status, stderr_text }),
        }
    }

    /// Makes the candidate the kept binary.
    pub(super) fn promote_candidate(&self) -> io::Result<()> {
        let current_fingerprint = get_current_fingerprint()?;
        let is_kept =
            get_fingerprint(&self.get_kept_path()).is_ok_and(|kept| kept == current_fingerprint);
        fs::rename(self.directory.join(CANDIDATE_FILE), self.get_kept_path())?;
        if is_kept {
            File::open(&self.directory)?.sync_all()
        } else {
            self.write_file(REPLACED_FILE, &current_fingerprint)
        }
    }

    fn read_file(&self, name: &str) -> io::Result<Option<String>> {
        match fs::read_to_string(self.directory.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => text.map(Some),
        }
    }

    fn write_file(&self, name: &str, text: &str) -> io::Result<()> {
        let mut temp_file = tempfile::NamedTempFile::new_in(&self.directory)?;
        temp_file.write_all(text.as_bytes())?;
        temp_file.as_file().sync_all()?;
        temp_file.persist(self.directory.join(name))?;
        File::open(&self.directory)?.sync_all()
    }
}

/// Returns the size and modification time of `binary`, which identify it without reading it.
fn get_fingerprint(binary: &Path) -> io::Result<String> {
    let metadata = binary.metadata()?;
    Ok(format!("{} {}.{}", metadata.len(), metadata.mtime(), metadata.mtime_nsec()))
}

fn get_current_fingerprint() -> io::Result<String> {
    get_fingerprint("/proc/self/exe".as_ref())
}

/// Replaces this process with `binary`, with the same arguments and `home`. Returns only on
/// failure.
pub fn exec_binary(binary: &Path, home: &Home) -> Error {
    let mut command = Command::new(binary);
    let cause =
        command.args(std::env::args_os().skip(1)).env("WAYFARE_HOME", home.directory()).exec();
    UpgradeError::Exec { path: binary.into(), cause }.into()
}
