//! The stored tables of the `network` component.

use super::relay::QueuedPacketInfo;
use crate::store::Table;
use crate::wire::checkpoint::Run;
use crate::{Name, RecordKind, Time};

pub(in crate::node) struct NetworkTables {
    /// The packets that this host stores as a relay, by destination.
    pub relayed_packets: Table<(Name, u64), QueuedPacketInfo>,
    pub last_contacts: Table<Name, Time>,
    /// The history of this store by run number, and what this host has seen of the others'.
    pub runs: Table<u64, Run>,
}

impl Default for NetworkTables {
    fn default() -> Self {
        Self {
            relayed_packets: Table::new(RecordKind::RelayedPacket),
            last_contacts: Table::new(RecordKind::LastContact),
            runs: Table::new(RecordKind::Run),
        }
    }
}
