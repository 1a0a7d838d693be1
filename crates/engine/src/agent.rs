//! Requests for migration, child agents and mail.

pub mod meeting;
pub mod screen;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::meeting::{MeetingReply, MeetingRequest};
use self::screen::{Input, ScreenRequest};
use crate::Program;

/// A request to the agent platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AgentRequest {
    /// Registers the agent. Answered with [`AgentReply::Identity`].
    Begin,
    /// Releases the agent's names.
    End,
    /// Registers a name on this host.
    Name {
        /// The name to register.
        name: String,
    },
    /// Registers a network-wide name.
    GlobalName {
        /// The name to register.
        name: String,
        /// Whether KQML clients without a token may send to it.
        guests: bool,
    },
    /// Asks the name server about a network-wide name. Answered with [`AgentReply::Holder`].
    LookUp {
        /// The name to look up.
        name: String,
        /// With a timeout, it fails with `TIMEOUT` if the name server gives no answer, and with
        /// `UNREACHABLE` only if the name is free. Without one, it waits for the name server.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        timeout: Option<Duration>,
    },
    /// Moves the agent. The host captures it with this request unanswered, and the destination
    /// answers with [`AgentReply::Identity`].
    Jump {
        /// The destination host.
        host: String,
        /// How long to try to reach `host`.
        #[serde(rename = "patience")]
        delivery: DeliveryOptions,
    },
    /// Starts a child from an image in the agent's own language. Answered with [`AgentReply::Id`].
    Submit {
        /// The host on which the child starts.
        host: String,
        /// The child's image.
        #[serde(with = "serde_bytes")]
        image: Vec<u8>,
        /// The maximum number of descendants of the child, if specified.
        children: Option<u32>,
        /// How long to try to reach `host`.
        #[serde(rename = "patience")]
        delivery: DeliveryOptions,
    },
    /// Starts a child from a program in any language that the current host runs. Answered with
    /// [`AgentReply::Id`].
    SubmitProgram {
        /// The host on which the child starts.
        host: String,
        /// The name of the program's engine.
        language: String,
        /// The program to launch.
        program: Box<Program>,
        /// The maximum number of descendants of the child, if specified.
        children: Option<u32>,
        /// How long to try to reach `host`.
        #[serde(rename = "patience")]
        delivery: DeliveryOptions,
    },
    /// Sends mail. Blocks while the queue is full.
    Send {
        /// The recipient.
        to: Address,
        /// The application-defined message code.
        code: i64,
        /// The message body.
        text: String,
    },
    /// Sends, but fails with `LIMIT` where [`AgentRequest::Send`] would wait for a full queue.
    TrySend {
        /// The recipient.
        to: Address,
        /// The application-defined message code.
        code: i64,
        /// The message body.
        text: String,
    },
    /// Sends an e-mail through the host's mail server.
    Email(Box<Email>),
    /// Sends with code 0, unless that means waiting longer than `timeout`. Then it fails with
    /// `TIMEOUT`, and nothing is sent.
    SendWithin {
        /// The recipient.
        to: Address,
        /// The message body.
        text: String,
        /// The maximum time to block.
        timeout: Duration,
    },
    /// Dequeues the oldest message. Answered with [`AgentReply::Message`], or with
    /// [`AgentReply::Done`] if `timeout` expires. With no `timeout` it blocks indefinitely.
    Receive {
        /// If set, only this sender's messages match.
        from: Option<Address>,
        /// The maximum time to block.
        timeout: Option<Duration>,
    },
    /// Saves the agent now. Answered with [`AgentReply::Checkpoint`].
    Checkpoint,
    /// Asks a resource manager ahead of use.
    Require {
        /// The type of resource.
        kind: String,
        /// The resource to request.
        what: String,
        /// The amount to request, if any.
        quantity: Option<String>,
    },
    /// Adds a result to the chain that only the agent's home can read.
    Seal {
        /// The result to seal.
        text: String,
    },
    /// Waits, across restarts of the host.
    Sleep(Duration),
    /// Starts a copy of the agent as its child. The host captures it with this request unanswered.
    /// The original is answered with [`AgentReply::Id`], and the copy with [`AgentReply::Identity`].
    Fork {
        /// The host on which the copy starts.
        host: String,
        /// The maximum number of descendants of the copy, if specified.
        children: Option<u32>,
        /// How long to try to reach `host`.
        #[serde(rename = "patience")]
        delivery: DeliveryOptions,
    },
    /// Ends an agent of the same owner, and its descendants.
    Kill(Address),
    /// Queries the agent's environment.
    Info(Topic),
    /// Answered with [`AgentReply::Meeting`].
    Meeting(MeetingRequest),
    /// Shows windows or reads their input.
    Screen(ScreenRequest),
}

/// The result of an [`AgentRequest`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AgentReply {
    /// The request succeeded and has no result.
    Done,
    /// The agent's identity and current location.
    Identity(Identity),
    /// The id of a new child.
    Id(String),
    /// The agent that holds a network-wide name.
    Holder {
        /// The owner of the agent that holds the name.
        owner: String,
        /// Whether the agent is running.
        active: bool,
        /// This and `host` are empty in the journals of release 0.1.0.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        agent_id: String,
        /// The agent's current host.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        host: String,
    },
    /// A received message.
    Message(Message),
    /// The agent was saved.
    Checkpoint {
        /// Whether the agent is resuming from this checkpoint.
        resumed: bool,
    },
    /// The result of an [`AgentRequest::Info`].
    Words(Vec<String>),
    /// The measurement of the path to a host, or `None` if it is unreachable.
    Link(Option<Measurement>),
    /// The result of a [`MeetingRequest`].
    Meeting(MeetingReply),
    /// Pending window input.
    Inputs(Vec<Input>),
}

/// The subject of an [`AgentRequest::Info`]. Answered with [`AgentReply::Words`], except for
/// `Link`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Topic {
    /// The members of the network, or those with a tag.
    Hosts {
        /// If set, only the hosts with this tag are listed.
        tag: Option<String>,
    },
    /// The same owner's agents on this host.
    Agents,
    /// The hosts that the agent has run on, in order of first visit.
    Route,
    /// Measures the network path to `host`. Answered with [`AgentReply::Link`].
    Link {
        /// The name or address of the host.
        host: String,
    },
    /// The agent's attachments: alternating names and paths on this host.
    Files,
}

/// The measured performance of the network path to a host.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// The round-trip time.
    pub round_trip: Duration,
    /// The throughput.
    pub bytes_per_second: f64,
}

/// Whether to queue for an offline host, and for how long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeliveryOptions {
    /// Wait on disk for a host that is offline, rather than fail.
    pub wait: bool,
    /// The maximum time to keep trying.
    pub timeout: Option<Duration>,
}

/// How a script names another agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Address {
    /// An id such as `alpha/17`, or a network-wide name.
    Word(String),
    /// A name or a number on a host.
    At {
        /// The name or address of the host.
        host: String,
        /// The name that the agent has taken there.
        name: String,
    },
}

/// An agent's identity and location. It is informational: no host reads it back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The agent's id, such as `alpha/17`.
    pub id: String,
    /// The current host's name.
    pub host: String,
    /// The current host's address, which is accepted wherever a host is named.
    pub address: String,
    /// The ancestor that a user launched.
    pub root: String,
    /// The parent's id, if the agent has one.
    pub parent: Option<String>,
    /// The agent's home host.
    pub home: String,
    /// The agent's owner.
    pub owner: String,
    /// The number of hops so far.
    pub hops: u32,
}

/// A mail message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// The sender's id.
    pub from: String,
    /// The application-defined message code.
    pub code: i64,
    /// The message body.
    pub text: String,
    /// The sender's authentication status.
    pub security: Security,
}

/// An outgoing e-mail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Email {
    /// An address, or `OWNER` for that of the host's owner.
    pub to: String,
    /// The subject line.
    pub subject: String,
    /// The message body.
    pub body: String,
    /// The owner whose grants are to decide, for an agent that takes requests from others.
    pub on_behalf_of: Option<String>,
}

/// What the receiving host knows of a message's origin.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Security {
    /// The sender's owner.
    pub owner: String,
    /// The sending host.
    pub server: String,
    /// Whether `owner` is authenticated.
    pub owner_authenticated: bool,
    /// Whether `server` is authenticated.
    pub server_authenticated: bool,
    /// From 0 to 100.
    pub confidence: u8,
}
