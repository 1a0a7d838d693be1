//! The stored state of an agent's migration, which is part of its record.

use serde::{Deserialize, Serialize};

use crate::types::limits::RETENTION;
use crate::wire::codec::Digest;
use crate::wire::envelope::AgentLocation;
use crate::{AgentExit, AgentId, Credentials, Error, Name, Time};

/// The source's record of a migration in progress.
#[derive(Serialize, Deserialize)]
pub(in crate::node) struct OutboundMigration {
    pub to: Name,
    /// The credentials that the agent will have at the destination.
    pub credentials: Credentials,
    pub kind: MigrationKind,
    pub wait: bool,
    pub deadline: Option<Time>,
    /// Whether relays may store the offer while the destination is offline.
    pub may_store_at_relays: bool,
    pub image: StoredImage,
    /// The attempt number. No offer is sent before it is assigned.
    pub number: Option<u64>,
    /// Why the source has requested a rejection.
    pub cancel: Option<CancelReason>,
    /// The destination has lost its store, and any decision, since the offer was sent.
    pub is_unresolvable: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::node) enum MigrationKind {
    Jump,
    /// A child whose parent is blocked on the result.
    AwaitedChild,
    /// A child whose parent already has its id.
    QueuedChild,
    /// A job's copy, which is a queued child that keeps its launch order.
    JobCopy {
        /// Whether it has waited for its destination, or is behind a copy that has.
        has_waited: bool,
    },
}

impl MigrationKind {
    /// Returns whether this is a new child that ends if its migration fails.
    pub fn is_unawaited_child(self) -> bool {
        matches!(self, Self::QueuedChild | Self::JobCopy { .. })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::node) struct StoredImage {
    pub language: String,
    pub blob: u64,
    pub size: usize,
    pub hash: Digest,
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::node) enum CancelReason {
    /// The agent is to get this error.
    Fail(Error),
    /// The agent is to end.
    End(AgentExit),
}

/// The undelivered result of an agent's migration request.
#[derive(Serialize, Deserialize)]
pub(in crate::node) enum MigrationOutcome {
    Pending,
    Ready(Result<AgentId, Error>),
}

/// A host's record of an agent that has migrated away or ended.
#[derive(Serialize, Deserialize)]
pub(in crate::node) struct ForwardingEntry {
    /// Its next location, or `None` if it ended.
    pub next_location: Option<AgentLocation>,
    pub until: Option<Time>,
}

impl ForwardingEntry {
    pub fn for_ended_agent(credentials: &Credentials, now: Time) -> Self {
        // An old offer can be replayed until the credentials expire.
        Self { next_location: None, until: Some(credentials.expires().unwrap_or(now + RETENTION)) }
    }
}

impl OutboundMigration {
    /// Returns the destination and the job's number, if this is a job's copy for another host.
    pub fn get_order_key(&self) -> Option<(Name, u64)> {
        let is_remote_copy = matches!(self.kind, MigrationKind::JobCopy { .. })
            && self.to != *self.credentials.home();
        is_remote_copy.then(|| (self.to.clone(), self.credentials.root().number))
    }

    pub fn has_waited(&self) -> bool {
        self.kind == MigrationKind::JobCopy { has_waited: true }
    }
}
