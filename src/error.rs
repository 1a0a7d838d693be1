//! The CLI's errors and their exit statuses.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use wayfare_client::ApprovalError;
use wayfare_client::repo::RepoError;
use wayfare_co4::content::SyntaxError;
use wayfare_control::{ControlError, text};
use wayfare_engine::LoadError;
use wayfare_host::policy::PolicyError;
use wayfare_host::{HomeError, MAX_ATTACHMENTS, Name, StartError};

use crate::commands::members::UnknownOwner;
use crate::commands::orders::OrderSummary;
use crate::commands::run::{MisplacedOption, StdinError};
use crate::commands::systemd::InstallError;
use crate::commands::upgrade::UpgradeError;
use crate::output;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Usage(#[from] UsageError),
    #[error("{reason}. To join, delete this home, and init again with another --name")]
    ReservedName { reason: &'static str },
    #[error("{0} Nobody was made an administrator: join again")]
    UnknownAdministrator(#[source] UnknownOwner),
    #[error("{0} Nothing was sent")]
    UnknownGrantee(#[source] UnknownOwner),
    #[error(
        "the serving host runs release {host_release}, and this command is {cli_release}: restart `wayfare serve` before passing standard input to a job"
    )]
    ReleaseMismatch { host_release: String, cli_release: &'static str },
    #[error("{host} has no tag {tag}")]
    MissingTag { host: String, tag: Name },
    #[error("this host gave no order {0}: `wayfare orders` lists them")]
    UnknownOrder(u64),
    #[error("{0}")]
    OrderRefused(OrderSummary),
    #[error("the list lacks {missing_count} of the hosts")]
    IncompleteList { missing_count: usize },
    #[error("{0} was recovered but did not restart: run `wayfare serve`")]
    RestartTimeout(Name),
    #[error("{0}, or pass --base IRI")]
    MissingBase(#[source] RepoError),
    #[error("can't make {path}: {cause}")]
    CreateDirectory {
        path: PathBuf,
        #[source]
        cause: io::Error,
    },

    #[error("can't read {path}: {cause}")]
    Read {
        path: String,
        #[source]
        cause: io::Error,
    },
    #[error("can't pack {path}: {cause}")]
    Pack {
        path: String,
        #[source]
        cause: wayfare_wasm::PackError,
    },
    #[error("can't write {path}: {cause}")]
    Write {
        path: String,
        #[source]
        cause: io::Error,
    },
    #[error("--detach needs a host to leave the agent with: start `wayfare serve` for {0}")]
    NotServing(PathBuf),
    #[error("a job needs a host to run it: start `wayfare serve` for {0}")]
    JobNeedsHost(PathBuf),
    #[error(
        "the host has stopped. It resumes {0} when it starts again: `wayfare logs -f {0}` and `wayfare wait {0}` pick up from there"
    )]
    HostGone(String),
    #[error("the demo's `wayfare {step}` failed: {stderr_text}")]
    Demo { step: String, stderr_text: String },
    #[error("the console is served by the host: start `wayfare serve` for {0}")]
    NoConsole(PathBuf),
    #[error(transparent)]
    Stdin(#[from] StdinError),
    #[error(transparent)]
    Console(#[from] wayfare_console::StartError),
    #[error(transparent)]
    Keyring(#[from] wayfare_console::KeyringError),
    #[error(transparent)]
    Home(#[from] HomeError),
    #[error("can't install the service: {0}")]
    Install(#[from] InstallError),
    #[error(transparent)]
    Upgrade(#[from] UpgradeError),
    #[error(transparent)]
    Repo(#[from] RepoError),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Control(#[from] ControlError),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    System(#[from] io::Error),
}

/// An invalid command line. The exit status is 2.
#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    #[error(transparent)]
    MisplacedOption(Box<MisplacedOption>),
    #[error(transparent)]
    Program(LoadError),
    #[error(transparent)]
    Grant(PolicyError),
    #[error(transparent)]
    Approval(ApprovalError),
    #[error("--base: {0}")]
    InvalidBase(#[source] SyntaxError),
    #[error("--file takes {MAX_ATTACHMENTS} files at most: pack them with tar")]
    TooManyAttachments,
    #[error("two of the files are called {name}: rename one")]
    DuplicateAttachment { name: String },
    #[error("give the token as an argument, or on standard input")]
    MissingToken,
    #[error("a backup holds secret keys: name a file, or use a pipe")]
    BackupToTerminal,
    #[error("standard input can be read only once: give FILE or --retract as a file")]
    StdinUsedTwice,
    #[error(
        "--parallel, --batch, --pause, --max-failures, --deadline and --wait are for a job: add --on HOSTS"
    )]
    RolloutWithoutJob,
    #[error("name a script: `wayfare run FILE` or `wayfare run -e SCRIPT`")]
    MissingScript,
    #[error("{0} can't go in a unit: use only letters, digits and /._+-")]
    UnitPath(PathBuf),
}

impl Error {
    /// Prints the error, and returns the exit status for it.
    pub fn report(self) -> ExitCode {
        // A broken pipe, as when `head` exits early, is not reported.
        if !matches!(&self, Self::System(error) if error.kind() == ErrorKind::BrokenPipe) {
            output::write_diagnostic(text::escape_multiline(&self.to_string()));
        }
        if matches!(self, Self::Usage(_)) { ExitCode::from(2) } else { ExitCode::FAILURE }
    }
}

/// Returns a function that adds `path` to the error from reading it.
pub fn map_read_error(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Read { path: path.display().to_string(), cause }
}
