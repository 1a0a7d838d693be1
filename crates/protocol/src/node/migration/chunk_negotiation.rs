//! Selects the image chunks that an offer includes.
//!
//! The first offer is an estimate. A destination that lacks chunks lists them without deciding. The
//! second offer includes those, and if chunks are still missing, the third is complete.

use std::time::Duration;

use crate::image_payload::{ImagePayload, MissingChunks, PackMode};
use crate::node::agents::migration_record::OutboundMigration;
use crate::node::components::MigrationMut;
use crate::node::network::path::NetworkPath;
use crate::node::scheduler::{TaskKey, Uptime};
use crate::{AgentId, Image, Name};

/// How long a relay may store a partial offer, which is unusable while its source is offline.
const PARTIAL_OFFER_TIMEOUT: Duration = Duration::from_secs(2);

/// The source's in-memory state for a migration whose offer omitted chunks.
pub(super) struct PartialOffer {
    /// The stamp of the latest payload, until the destination reports its missing chunks.
    stamp: Option<u64>,
    next_mode: PackMode,
    has_missed: bool,
    send_complete_at: Option<Uptime>,
}

impl MigrationMut<'_> {
    pub(super) fn build_image_payload(
        &mut self,
        id: &AgentId,
        path: &NetworkPath,
        image: Image,
    ) -> Option<ImagePayload> {
        let OutboundMigration { to, credentials, image: stored, may_store_at_relays, .. } =
            self.context.records.local_agents.get(id)?.outbound_migration.as_deref()?;
        let fresh = PartialOffer {
            stamp: None,
            next_mode: PackMode::Estimate,
            has_missed: false,
            send_complete_at: None,
        };
        let mut partial_offer = self.migrations.partial_offers.remove(id).unwrap_or(fresh);
        let mode = if path.is_slow() { &PackMode::Complete } else { &partial_offer.next_mode };
        let payload = self.migrations.chunk_cache.pack(image, stored.hash, credentials, to, mode);
        partial_offer.stamp = payload.get_partial_stamp();
        if partial_offer.stamp.is_some() {
            // The destination may have just disconnected, and this host may be offline when it
            // returns.
            let is_risky = *may_store_at_relays
                && matches!((path, mode), (NetworkPath::Relayed(_), PackMode::Estimate));
            partial_offer.send_complete_at =
                is_risky.then(|| self.context.scheduler.now() + PARTIAL_OFFER_TIMEOUT);
            partial_offer.next_mode = PackMode::Estimate;
            self.context.scheduler.schedule_now(TaskKey::Migration(id.clone()));
        }
        if partial_offer.stamp.is_some() || matches!(partial_offer.next_mode, PackMode::Complete) {
            self.migrations.partial_offers.insert(id.clone(), partial_offer);
        }
        Some(payload)
    }

    /// Retransmits the complete offer if a relay has stored a partial one for too long.
    pub(super) fn poll_partial_offer(&mut self, id: &AgentId) {
        let Some(partial_offer) = self.migrations.partial_offers.get_mut(id) else { return };
        let task = TaskKey::Migration(id.clone());
        match partial_offer.send_complete_at {
            Some(due) if self.context.scheduler.now() < due => {
                self.context.scheduler.schedule_at(due, task)
            }
            Some(_) => {
                (partial_offer.stamp, partial_offer.next_mode, partial_offer.send_complete_at) =
                    (None, PackMode::Complete, None);
                self.context.scheduler.schedule_retransmission(task);
            }
            None => {}
        }
    }

    pub fn handle_missing_chunks(&mut self, host: &Name, number: u64, missing: MissingChunks) {
        let Some(id) = self.migrations.open.get(&(host.clone(), number)) else { return };
        let partial_offer = self.migrations.partial_offers.get_mut(id);
        let Some(partial_offer) = partial_offer.filter(|it| it.stamp == Some(missing.stamp)) else {
            return;
        };
        let next_mode =
            if partial_offer.has_missed { PackMode::Complete } else { PackMode::Missing(missing) };
        *partial_offer =
            PartialOffer { stamp: None, next_mode, has_missed: true, send_complete_at: None };
        self.context.scheduler.schedule_retransmission(TaskKey::Migration(id.clone()));
    }
}
