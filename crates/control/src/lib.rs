//! The control protocol between a client and a host: one request and response at a time,
//! over a Unix socket.
//!
//! A connection starts with the home's secret, since the socket's permissions alone would admit any
//! program that a visitor runs. The client's standard streams accompany the secret, if an agent is
//! to use them.
//!
//! [`Client`] is the entry point, and [`request`] lists what it can send.
//! This crate has no server: that is in `wayfare-host`.

mod admin;
mod attachment;
mod client;
mod command;
pub mod frame;
mod launch;
mod listing;
mod policy;
mod remote;
pub mod request;
mod response;
pub mod socket;
pub mod text;
mod view;

pub use admin::{AdminCommandView, AdminInstruction};
pub use attachment::{LocalAttachment, compute_checksum};
pub use client::{Client, ControlError};
pub use command::{Command, NameCommand, NetworkCommand};
pub use launch::{Launch, MAX_STDIN_BYTES, RolloutOptions};
pub use listing::{AgentPage, PageRequest, Selected, Selection};
pub use policy::{Explanation, PolicyQuery};
pub use remote::{RemoteQuery, RemoteRequest};
pub use request::Request;
pub use response::Response;
pub use view::access::{Approval, AuditEntry};
pub use view::agent::{AgentView, HopView, Log, OutputChunk};
pub use view::host::{HostView, LinkView};
pub use view::job::{TargetResult, TargetStatus};
pub use view::names::{Export, NameView};
pub use view::outcome::{Outcome, encode_failure};
pub use view::overview::{AgentCounts, HostMetrics, RecentHops};
pub use view::usage::{Budget, InspectResult, Resource, Usage};
pub use wayfare_os::ProcessEnvironment;
pub use wayfare_protocol::{
    AgentId, ConflictKind, Image, Invitation, InviteOptions, Name, QueuedCounts, RecoverySummary,
    State,
};

/// The maximum size of a command or response. Only a program with its arguments approaches it.
pub const FRAME_LIMIT: usize = 256 << 20;

/// Encodes `value` as MessagePack with field and variant names, so that later versions can add
/// fields and variants.
fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("plain data can always be encoded")
}
