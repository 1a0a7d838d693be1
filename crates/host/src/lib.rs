//! The Wayfare host: the I/O around the protocol's rules and the languages' interpreters.
//!
//! A [`Service`] runs the host of a [`Home`]. It schedules agents, persists them in a store, sends
//! the protocol's frames over TLS and accepts commands on a [`control`] socket. It is independent
//! of any language: the caller supplies [`Engine`](wayfare_engine::Engine)s. The rules for
//! migration, mail and membership are in `wayfare-protocol`.
//!
//! The modules form layers, and each imports only those above it in this list:
//!
//! | Module | Holds |
//! |---|---|
//! | `util` | Encoding, time and lock helpers |
//! | `store` | The SQLite file |
//! | [`access`] | The enforcement of the policy |
//! | `home` | The directory with the keys, the configuration and the store |
//! | `runtime` | The shared state, its lock and the commit loop |
//! | `network` | Links, brokers and the name server's leader election |
//! | `services` | Attachments, jobs, e-mail, KQML, pages, inspection and admin commands |
//! | `agent` | The task that runs an agent, and the handlers of its requests |
//! | [`control`] | The control server and the handlers of its commands |
//! | `dispatch` | The execution of the protocol's actions |
//! | `startup` | [`Service`], which starts and stops all of these |

pub mod access;
mod agent;
pub mod control;
mod dispatch;
mod home;
#[cfg(test)]
mod layer_tests;
mod network;
mod runtime;
mod services;
mod startup;
mod store;
mod util;

pub use home::{
    AddressError, Advertise, Config, ConsoleUrl, Home, HomeError, Listen, StartError, WebSocket,
};
pub use network::transport::check_transports;
pub use runtime::{ServiceAgent, screen};
pub use services::page;
pub use startup::{Access, Service, StoreMigration};
pub use store::StoreError;
pub use wayfare_control::{
    AdminInstruction, Approval, AuditEntry, Budget, InspectResult, LocalAttachment,
    MAX_STDIN_BYTES, Outcome, OutputChunk, Resource, RolloutOptions, TargetResult, TargetStatus,
    Usage, compute_checksum, text,
};
pub use wayfare_os::{ProcessEnvironment, can_confine};
pub use wayfare_policy::{self as policy, GrantArguments};
pub use wayfare_protocol::{
    AgentId, ConflictKind, Image, Invitation, InvitationEndReason, InviteOptions, JoinRole,
    MAX_ATTACHMENTS, Name, QueuedCounts, RecoverySummary, State, find_closest_name,
};
pub use wayfare_transport::email::EmailSettings;
