//! Requests for meetings, which are direct connections between two agents, and for the remote calls
//! made over them. A request with no `timeout` blocks indefinitely.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Address, Security};
use crate::os::Watch;

/// An operation on a meeting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MeetingRequest {
    /// Answered with [`MeetingReply::Met`] once the other agent accepts, or asks to meet this one.
    Meet {
        /// The agent to meet.
        to: Address,
        /// The maximum time to block.
        timeout: Option<Duration>,
    },
    /// Accepts or rejects the oldest meeting request. Answered with [`MeetingReply::Accepted`], or
    /// with [`MeetingReply::Nothing`] if `timeout` expires.
    Accept {
        /// The other owners whose requests match.
        audience: Audience,
        /// Whether to reject the request.
        refuse: bool,
        /// The maximum time to block.
        timeout: Option<Duration>,
    },
    /// Answered with [`MeetingReply::Text`], or with [`MeetingReply::Closed`] after the last one.
    Read {
        /// The meeting to read from.
        meeting: Meeting,
        /// The maximum time to block.
        timeout: Option<Duration>,
    },
    /// Writes `text`, blocking under backpressure from the peer. Answered with
    /// [`MeetingReply::Nothing`] or [`MeetingReply::Closed`].
    Write {
        /// The meeting to write to.
        meeting: Meeting,
        /// The message to write.
        text: String,
    },
    /// Closes a meeting.
    Close {
        /// The meeting to close.
        meeting: Meeting,
    },
    /// Answered with [`MeetingReply::Returned`].
    Call {
        /// The agent to call.
        to: Address,
        /// The procedure and its arguments.
        call: Call,
        /// The maximum time to block.
        timeout: Option<Duration>,
    },
    /// Takes the oldest call, without waiting. Answered with [`MeetingReply::Called`] or
    /// [`MeetingReply::Nothing`].
    TakeCall {
        /// The other owners whose calls match.
        audience: Audience,
    },
    /// Answers a call that was taken, if its caller is still there.
    Return {
        /// The meeting on which the call arrived.
        meeting: Meeting,
        /// The result of the call.
        outcome: CallOutcome,
    },
    /// Waits for other agents and for handles of the system together. Answered with
    /// [`MeetingReply::Ready`], empty if the time ran out.
    Poll {
        /// The agent events to wait for.
        interest: Interest,
        /// The OS handles to wait for.
        watches: Vec<Watch>,
        /// The maximum time to block.
        timeout: Option<Duration>,
    },
}

/// The result of a [`MeetingRequest`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MeetingReply {
    /// There is no result.
    Nothing,
    /// The meeting was established.
    Met(Meeting),
    /// A meeting request was dequeued.
    Accepted(Meeting, Caller),
    /// A message from the peer.
    Text(String),
    /// The named peer has closed the meeting or has finished.
    Closed(String),
    /// An incoming call was dequeued.
    Called(Meeting, Caller, Call),
    /// The result of an outgoing call.
    Returned(CallOutcome),
    /// The events and handles that are ready.
    Ready(Readiness, Vec<Watch>),
}

/// One agent's endpoint of a meeting. It is valid only for that agent, on that host, until a
/// restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meeting {
    /// The host on which the endpoint was opened.
    pub host: String,
    /// The endpoint's number on that host.
    pub number: u64,
}

/// The agent that asked for a meeting or made a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// The caller's agent id.
    pub id: String,
    /// The caller's authentication status.
    pub security: Security,
}

/// The owners that an agent accepts besides its own. `*` matches all owners.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Audience(pub Vec<String>);

impl Audience {
    /// Returns whether `owner` is listed, ignoring case, or `*` is.
    pub fn includes_owner(&self, owner: &str) -> bool {
        self.0.iter().any(|entry| entry == "*" || entry.eq_ignore_ascii_case(owner))
    }
}

/// A remote procedure call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// The procedure name.
    pub name: String,
    /// The arguments.
    pub args: Vec<String>,
}

/// The result of a remote procedure call.
pub type CallOutcome = Result<String, CallError>;

/// An error in a call. It has no stack trace, which would show the callee's code to the caller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallError {
    /// The error message.
    pub message: String,
    /// The machine-readable error code.
    pub code: String,
}

/// The events from other agents, and from its windows, that an agent waits for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interest {
    /// Whether to wait for mail.
    pub mail: bool,
    /// The audience whose meeting requests to wait for.
    pub meetings: Option<Audience>,
    /// The audience whose calls to wait for.
    pub calls: Option<Audience>,
    /// The numbers of the meetings that it would read from.
    pub reads: Vec<u64>,
    /// Input to the windows that it is showing.
    pub screen: bool,
}

/// The subset of an [`Interest`] that is ready.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Readiness {
    /// Whether mail is pending.
    pub mail: bool,
    /// Whether a meeting request is pending.
    pub meeting: bool,
    /// Whether a call is pending.
    pub call: bool,
    /// The numbers of the readable meetings.
    pub reads: Vec<u64>,
    /// Whether window input is pending.
    pub screen: bool,
}
