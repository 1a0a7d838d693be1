//! Migration of an agent between hosts.
//!
//! The source commits the agent as migrating, then offers it under a unique attempt number. The
//! destination commits a decision on that number, with the agent if it accepts, and then responds.
//! Repeated offers get the same response.
//!
//! A migration therefore *succeeded*, *definitely failed*, or is *in doubt* because the source does
//! not know yet. An agent in doubt does not run, and only a rejection, never a timeout, makes it
//! fail. A new child migrates in the same way.

mod chunk_negotiation;
mod departure;
mod inbound;
mod launch_order;
mod offer;
mod outbound;
pub(super) mod suspension;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use self::chunk_negotiation::PartialOffer;
use self::inbound::PendingAdmission;
use self::launch_order::UndeliveredCopies;
use self::tables::MigrationTables;
use crate::image_payload::ChunkCache;
use crate::node::action::MigrationId;
use crate::node::agents::migration_record::OutboundMigration;
use crate::node::scheduler::Uptime;
use crate::{AgentId, Error, Name};

/// An owner's resolution of a migration whose destination is permanently lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settlement {
    /// Assume that the agent never arrived. If it did, there are now two copies.
    Resume,
    /// Assume that the agent was lost with the destination.
    Abandon,
}

/// The migration tables, and the in-memory state that is derived from them.
#[derive(Default)]
pub(super) struct MigrationTracker {
    /// The numbered, undecided attempts, by destination.
    open: BTreeMap<(Name, u64), AgentId>,
    /// Why an agent could not be suspended or resumed.
    pub suspend_errors: BTreeMap<AgentId, Error>,
    /// The suspended agents that this host has asked to resume.
    pub expected_resumes: BTreeSet<AgentId>,
    /// When each migration started searching for its destination.
    started_at: BTreeMap<AgentId, Uptime>,
    /// The inbound migrations that await the host's decision.
    pending: BTreeMap<MigrationId, PendingAdmission>,
    partial_offers: BTreeMap<AgentId, PartialOffer>,
    copies: UndeliveredCopies,
    chunk_cache: ChunkCache,
    pub tables: MigrationTables,
}

impl MigrationTracker {
    pub fn restore_migration(&mut self, id: &AgentId, migration: &OutboundMigration) {
        self.copies.insert(migration, Uptime::ZERO);
        if let Some(number) = migration.number {
            self.open.insert((migration.to.clone(), number), id.clone());
        }
    }
}
