//! The errors of an upgrade, and the reasons for a rollback.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use humantime::FormattedDuration;
use wayfare_host::StartError;

/// An error in starting or deciding an upgrade.
#[derive(Debug, thiserror::Error)]
pub enum UpgradeError {
    #[error("an upgrade is under way: see `wayfare upgrade status`")]
    InProgress,
    #[error("start `wayfare serve` first")]
    NotServing,
    #[error("the new binary was not started, because {0}")]
    Verify(#[source] VerifyError),
    #[error("no binary is on trial: see `wayfare upgrade status`")]
    NoTrial,
    #[error("can't run {path}: {cause}")]
    Exec {
        path: PathBuf,
        #[source]
        cause: io::Error,
    },
}

/// Why a candidate binary failed `upgrade verify`.
#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    #[error("it does not run here: {0}")]
    Spawn(#[source] io::Error),
    #[error("its check took over {0}")]
    Timeout(FormattedDuration),
    #[error(transparent)]
    Wait(io::Error),
    #[error("it is not wayfare")]
    NotWayfare,
    #[error("it failed its check ({status}){}", format!(" {stderr_text}").trim_end())]
    Failed { status: ExitStatus, stderr_text: String },
}

/// Why a trial ended in a rollback.
#[derive(Debug, thiserror::Error)]
pub enum RollbackReason {
    #[error("{reason}")]
    Requested { reason: String },
    #[error("the host was stopped during the trial")]
    HostStopped,
    #[error(transparent)]
    Backup(StartError),
    #[error("the new binary did not start: {0}")]
    Spawn(#[source] io::Error),
    #[error("the new binary ended ({0})")]
    Exited(ExitStatus),
    #[error("the new binary was not kept within {0}")]
    NotKept(FormattedDuration),
    #[error("the new binary did not get ready within {0}")]
    NotReady(FormattedDuration),
}

/// `Ok` keeps the candidate, and `Err` rolls it back.
pub type TrialDecision = Result<(), RollbackReason>;
