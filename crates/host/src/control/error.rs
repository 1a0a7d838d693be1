//! The errors of control commands. A client receives the text of one as [`Response::Refused`].

use std::sync::Arc;

use wayfare_control::Response;
use wayfare_policy::PolicyError;
use wayfare_protocol::{AgentId, Name};

use crate::agent::{DamagedImage, LaunchError};
use crate::services::admin::AdminError;
use crate::services::jobs::JobError;
use crate::store::StoreError;

pub(super) type Result<T> = std::result::Result<T, CommandError>;

/// An error in executing a control command or a query from another host.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CommandError {
    #[error(transparent)]
    Protocol(#[from] wayfare_protocol::Error),
    #[error(transparent)]
    Storage(#[from] wayfare_protocol::StorageError),
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error(transparent)]
    Job(#[from] JobError),
    #[error(transparent)]
    Admin(#[from] AdminError),
    #[error(transparent)]
    Name(#[from] NameCommandError),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
    #[error("{0}")]
    IdentityRefused(String),
    #[error("the host can't write to its store: {0}")]
    Commit(#[source] Arc<StoreError>),
    #[error(
        "the host can't write to its store: {0}. The host will make this change if it gets the chance"
    )]
    CommitDeferred(#[source] Arc<StoreError>),
    #[error(transparent)]
    CommitUnconfirmed(Arc<StoreError>),
    #[error("can't read the log: {0}")]
    ReadLog(#[source] StoreError),
    #[error("the host can't take a copy of {path}: {cause}")]
    Import {
        path: String,
        #[source]
        cause: std::io::Error,
    },
    #[error("{0} is not on this host")]
    NotOnHost(AgentId),
    #[error("request {0} is not waiting: `wayfare approvals` lists those that are")]
    NotPending(u32),
    #[error("the host is stopping")]
    Stopping,
    #[error("the file did not come with the command")]
    MissingFile,
    #[error("{id} is a visitor, whose output and result go to {home}")]
    Visitor { id: AgentId, home: Name },
    #[error("{0} has not ended, and this host is not serving: start `wayfare serve`")]
    CannotWait(AgentId),
    #[error("{0} has been forgotten")]
    Forgotten(AgentId),
    #[error("{0} has ended, so it can't get mail")]
    RecipientEnded(AgentId),
    #[error("{0} is a job: `wayfare status {0}` gives the id of each copy")]
    IsJob(AgentId),
    #[error("{0} can't be found or its mailbox is full: try again later")]
    SendTimeout(AgentId),
    #[error(
        "{host} knows no agent {id}: ask on the host that launched it, or see `wayfare ps --all`"
    )]
    LaunchedElsewhere { host: Name, id: AgentId },
    #[error("{host} knows no agent {id}: {suggestion}`wayfare ps --all` lists the ones it knows")]
    UnknownAgent { host: Name, id: AgentId, suggestion: String },
    #[error("{id} was last {state} on {host}, and gave no answer: try again")]
    InspectTimeout { id: AgentId, state: String, host: String },
    #[error("{0} has ended: `wayfare wait {0}` shows how")]
    Ended(AgentId),
    #[error("this host is not serving: start `wayfare serve`")]
    NotServing,
    #[error("{device} may know of {id}, but {cause}")]
    DeviceUnreachable {
        device: Name,
        id: AgentId,
        #[source]
        cause: Box<Self>,
    },
    #[error("host {0} did not answer in time")]
    Timeout(Name),
    #[error("cannot decode the response from host {host}: run the same version on both hosts")]
    Decode {
        host: Name,
        #[source]
        cause: rmp_serde::decode::Error,
    },
    #[error("the host does not know this question: upgrade it")]
    UnknownQuery,
    #[error("no such agent was launched there")]
    NotLaunchedHere,
    #[error("the host does not know this command: restart `wayfare serve`")]
    UnknownCommand,
    #[error("only {owner} may ask that of {host}")]
    NotOwner { owner: Name, host: Name },
    #[error("this host is not refused, so there is nothing to recover")]
    NothingToRecover,
    #[error("another `wayfare join` took over")]
    JoinReplaced,
    #[error("{0}. If it is gone for good, --force moves on without its names")]
    NameServerUnreachable(#[source] Box<Self>),
    #[error("{0} is shut down, and would stay behind: `wayfare ans wakeup {0}` must come first")]
    AgentSuspended(Name),
    #[error("the name server stays where it is, since {0}")]
    SuccessorRefused(String),
    #[error("{host} is appointed, but does not answer yet: {cause}")]
    SuccessorTimeout {
        host: Name,
        #[source]
        cause: Box<Self>,
    },
    #[error("order {0} has been forgotten")]
    AdminCommandForgotten(u64),
    #[error("the results are too large for one response: upgrade the wayfare that asks")]
    ResultsTooLarge,
    #[error("the stored result of {0} is missing or does not match its checksum: check the disk")]
    DamagedResult(String),
    #[error("the host can't write a result to its store: {0}")]
    CommitResult(#[source] Arc<StoreError>),
    #[error("can't read a result from the store: {0}")]
    ReadResult(#[source] StoreError),
}

impl From<CommandError> for Response {
    fn from(error: CommandError) -> Self {
        Self::Refused(error.to_string())
    }
}

/// An error in executing a command about a network-wide name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NameCommandError {
    #[error(transparent)]
    Protocol(#[from] wayfare_protocol::Error),
    #[error("that needs this host to be serving: start `wayfare serve`")]
    NotServing,
    #[error("{0} is shut down already: `wayfare ans wakeup {0}` wakes it")]
    ShutDown(Name),
    #[error("{name} was not woken, and is still shut down: {reason}")]
    NotWoken { name: Name, reason: String },
    #[error(
        "the {0} was requested but is not confirmed yet: `wayfare ans list` shows how it stands"
    )]
    Unconfirmed(&'static str),
    #[error("{0} has no token on this host")]
    NoToken(Name),
    #[error(transparent)]
    Image(DamagedImage),
}
