//! The status updates that an agent's home receives, and the status that it stores.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::crypto::seal::Seal;
use crate::types::limits::{MAX_SEALS, MAX_STOPS};
use crate::wire::codec::{self, at_most};
use crate::{AgentId, Credentials, Error, Name, Time};

/// The state of an agent, as reported to its home.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// Executing.
    Running,
    /// Waiting for a timer.
    Sleeping,
    /// Waiting for a message.
    Receiving,
    /// Waiting for its destination to become reachable.
    WaitingForHost,
    /// Waiting for an owner's approval.
    WaitingForApproval,
    /// Sent to its destination, whose decision is not yet known.
    InDoubt,
    /// Ended successfully.
    Done,
    /// Ended with an error.
    Failed,
    /// Ended by a kill request.
    Killed,
    /// Ended because its lifetime expired.
    Expired,
    /// A job's copy that is on its host and waits for its turn. Since release 0.2.
    Queued,
}

impl State {
    /// In the order of their declaration.
    pub const ALL: [Self; 11] = [
        Self::Running,
        Self::Sleeping,
        Self::Receiving,
        Self::WaitingForHost,
        Self::WaitingForApproval,
        Self::InDoubt,
        Self::Done,
        Self::Failed,
        Self::Killed,
        Self::Expired,
        Self::Queued,
    ];

    /// Returns whether the agent has ended.
    pub const fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Killed | Self::Expired)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Running => "running",
            Self::Sleeping => "sleeping",
            Self::Receiving => "receiving",
            Self::WaitingForHost => "waiting-for-host",
            Self::WaitingForApproval => "waiting-for-approval",
            Self::InDoubt => "in-doubt",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Killed => "killed",
            Self::Expired => "expired",
            Self::Queued => "queued",
        })
    }
}

/// How an agent ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExitKind {
    /// The program reached its end.
    Returned,
    /// The program exited with this status. Its parent is not notified.
    Exited(i32),
    /// The agent ended with an error.
    Failed,
    /// The agent was killed.
    Killed,
    /// The agent's lifetime expired.
    Expired,
}

/// An agent's exit status and result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentExit {
    /// The kind of exit.
    pub how: ExitKind,
    /// The result, or the error's message.
    pub text: String,
    /// Opaque data from the host for the home, such as a stack trace.
    #[serde(with = "serde_bytes")]
    pub detail: Vec<u8>,
}

impl AgentExit {
    /// Creates an ending with no detail.
    pub fn new(how: ExitKind, text: impl Into<String>) -> Self {
        Self { how, text: text.into(), detail: Vec::new() }
    }

    pub(crate) fn for_lost_agent(host: &Name) -> Self {
        Self::new(ExitKind::Failed, format!("the agent was given up as lost on host {host}"))
    }

    /// The ending of an agent that is on the revoked `host`, or may have reached it.
    pub(crate) fn for_revoked_host(host: &Name) -> Self {
        let text = format!(
            "host {host} has been revoked, so what the agent did there, if anything, is unknown"
        );
        Self::new(ExitKind::Failed, text)
    }

    pub(crate) fn from_migration_error(error: &Error) -> Self {
        Self { detail: codec::encode(error), ..Self::new(ExitKind::Failed, error.to_string()) }
    }

    /// Returns why a child failed to reach its first host. The value is meaningless for other
    /// agents.
    pub fn decode_migration_error(&self) -> Option<Error> {
        codec::decode(&self.detail)
    }

    /// Returns the final state that corresponds to this ending.
    pub const fn state(&self) -> State {
        match self.how {
            ExitKind::Returned | ExitKind::Exited(0) => State::Done,
            ExitKind::Exited(_) | ExitKind::Failed => State::Failed,
            ExitKind::Killed => State::Killed,
            ExitKind::Expired => State::Expired,
        }
    }
}

/// An output stream of an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    /// Standard output.
    Out,
    /// Standard error.
    Err,
}

/// A contiguous part of an agent's output. Offsets count the bytes of both streams together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub stream: Stream,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// One arrival of an agent at a host, by that host's clock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HopRecord {
    /// The hop count on arrival.
    pub hop: u32,
    /// The host at which the agent arrived.
    pub host: Name,
    /// The arrival time.
    pub at: Time,
}

/// Appends `hop_record` to `trace` if it is newer than the last entry, and drops the oldest entries
/// beyond the limit.
pub(crate) fn extend_trace(trace: &mut Vec<HopRecord>, hop_record: HopRecord) {
    if trace.last().is_none_or(|last| last.hop < hop_record.hop) {
        trace.drain(..trace.len().saturating_sub(MAX_STOPS - 1));
        trace.push(hop_record);
    }
}

/// The latest status of an agent. A later update supersedes all earlier ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StatusUpdate {
    /// Orders the updates from one hop.
    pub revision: u64,
    pub state: State,
    pub destination: Option<Name>,
    /// The hop records that the home may not have received.
    #[serde(deserialize_with = "at_most::<MAX_STOPS, _, _>")]
    pub hop_records: Vec<HopRecord>,
    pub final_status: Option<FinalStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FinalStatus {
    pub ending: AgentExit,
    /// How much output must be shown before the ending is.
    pub printed: u64,
    #[serde(deserialize_with = "at_most::<MAX_SEALS, _, _>")]
    pub seals: Vec<Seal>,
}

/// What a home knows of an agent that was launched there, or of a descendant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// The agent's id.
    pub id: AgentId,
    /// The ancestor that a user launched.
    pub root: AgentId,
    /// The agent's parent, or `None` for a root.
    pub parent: Option<AgentId>,
    /// The last reported state.
    pub state: State,
    /// The last reported host.
    pub host: Name,
    /// The host that it is waiting for, or in doubt about.
    #[serde(rename = "bound_for")]
    pub destination: Option<Name>,
    /// The last reported hop count.
    pub hops: u32,
    /// The most recent hop records, oldest first.
    pub trace: Vec<HopRecord>,
    /// When this status was created.
    pub started: Time,
    /// When this status last changed.
    pub updated: Time,
    /// When the agent expires, or `None` for a service.
    pub expires: Option<Time>,
    /// A kill has been ordered. It is confirmed when the state becomes final.
    pub kill_requested: bool,
    /// The attachments that the agent may still request from its home.
    pub files: Vec<crate::Attachment>,
    pub(crate) revision: u64,
    /// How many bytes of its output have been shown.
    pub(crate) output_offset: u64,
    pub(crate) final_status: Option<FinalStatus>,
    /// On a root: some agent of the family may be on another host.
    pub(crate) may_have_remote_agents: bool,
}

impl Status {
    pub(crate) fn new(credentials: &Credentials, now: Time) -> Self {
        Self {
            id: credentials.id().clone(),
            root: credentials.root().clone(),
            parent: credentials.parent().cloned(),
            state: State::Running,
            host: credentials.id().host.clone(),
            destination: None,
            hops: 0,
            trace: Vec::new(),
            started: now,
            updated: now,
            expires: credentials.expires(),
            kill_requested: false,
            files: credentials.files().to_vec(),
            revision: 0,
            output_offset: 0,
            final_status: None,
            may_have_remote_agents: false,
        }
    }

    /// How it ended, once all of its output has been shown. Of a large ending this is a stub with
    /// a prefix of the text: see [`Node::get_stored_result`](crate::Node::get_stored_result).
    pub fn ending(&self) -> Option<&AgentExit> {
        self.final_status
            .as_ref()
            .filter(|_| self.state.is_final())
            .map(|final_status| &final_status.ending)
    }
}
