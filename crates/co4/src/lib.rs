//! CO4: a shared knowledge base that changes only by unanimous vote.
//!
//! Each person has a [`Repository`] of RDF triples. Repositories join groups, which are
//! repositories too and may join groups. A group stores a change once every member has accepted it,
//! and only if its content stays consistent.
//!
//! There are three layers, and none does any I/O. [`content`] implements triples and constraints.
//! [`Repository`] is the protocol state machine: its inputs are KQML messages and the time, and its
//! outputs are messages. [`Co4`] wraps it as an agent, so that a host stores it and delivers its
//! mail.

mod agent;
pub mod content;
mod error;
mod motion;
mod name;
mod repository;

pub use agent::{
    Co4, IfSuspended, LANGUAGE, MESSAGE_LIMITS, build_creation_program, build_request_program,
};
pub use error::RepositoryError;
pub use name::Name;
pub use repository::{
    Kind, LookupResult, NameHolder, Origin, OutgoingMessage, Query, Recipient, Repository,
};
