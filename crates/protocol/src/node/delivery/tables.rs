//! The stored tables of the `delivery` component.

use crate::store::Table;
use crate::wire::envelope::{Envelope, EnvelopeKey, StoredMessage};
use crate::{AgentId, RecordKind};

pub(in crate::node) struct DeliveryTables {
    pub unread: Table<(AgentId, u64), StoredMessage>,
    pub out_of_order: Table<EnvelopeKey, StoredMessage>,
    /// The envelopes that this host has queued for delivery.
    pub outbound: Table<EnvelopeKey, Envelope>,
}

impl Default for DeliveryTables {
    fn default() -> Self {
        Self {
            unread: Table::new(RecordKind::Unread),
            out_of_order: Table::new(RecordKind::OutOfOrder),
            outbound: Table::new(RecordKind::Envelope),
        }
    }
}
