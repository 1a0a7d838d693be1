//! Loading and saving the tables of all components.

use crate::node::Node;
use crate::node::context::payloads::PayloadEntry;
use crate::node::records::DamagedRecord;
use crate::store::{PAYLOAD_STORE_VERSION, PayloadKey, PersistentTable};
use crate::wire::codec;
use crate::{OpenError, RecordKind, STORE_VERSION, Write};

impl Node {
    /// Returns every table, in the order of their writes in a batch.
    fn list_tables_mut(&mut self) -> [&mut dyn PersistentTable; 33] {
        [
            &mut self.context.records.version,
            &mut self.context.records.counters,
            &mut self.context.records.directory.members,
            &mut self.context.records.directory.admin_records,
            &mut self.context.records.local_agents,
            &mut self.agents.tables.forwarding_entries,
            &mut self.migrations.tables.migration_decisions,
            &mut self.migrations.tables.low_watermarks,
            &mut self.context.records.contacts,
            &mut self.router.tables.unread,
            &mut self.router.tables.out_of_order,
            &mut self.router.tables.outbound,
            &mut self.agents.tables.pending_reports,
            &mut self.agents.tables.output,
            &mut self.agents.tables.seals,
            &mut self.agents.tables.statuses,
            &mut self.context.records.kills,
            &mut self.network.tables.relayed_packets,
            &mut self.context.records.names,
            &mut self.agents.tables.suspended_agents,
            &mut self.names.tables.known_names,
            &mut self.names.tables.tokens,
            &mut self.context.records.admin_commands,
            &mut self.admin_commands.tables.admin_responses,
            &mut self.context.records.received_commands,
            &mut self.network.tables.last_contacts,
            &mut self.network.tables.runs,
            &mut self.replication.tables.checkpoints,
            &mut self.replication.tables.conflicts,
            &mut self.replication.tables.location,
            &mut self.context.records.payloads,
            &mut self.agents.tables.returned_shares,
            &mut self.job_queues.tables.job_queue,
        ]
    }

    /// Reads the records, and lists the damaged ones that the host can do without.
    pub(super) fn load_records(
        &mut self,
        stored: impl IntoIterator<Item = (Vec<u8>, Vec<u8>)>,
    ) -> Result<Vec<DamagedRecord>, OpenError> {
        let mut damaged = Vec::new();
        let mut damaged_payloads = Vec::new();
        let mut is_new = true;
        let mut tables = self.list_tables_mut();
        for (key, value) in stored {
            is_new = false;
            let kind = RecordKind::from_key(&key);
            if kind == Some(RecordKind::Version)
                && let Some(found) = codec::decode(&key[1..])
                && ![STORE_VERSION, PAYLOAD_STORE_VERSION].contains(&found)
            {
                return Err(OpenError::Version { found, supported: STORE_VERSION });
            }
            if let Some(table) = tables.iter_mut().find(|table| Some(table.kind()) == kind)
                && table.load_record(&key, &value).is_none()
            {
                damaged.push(DamagedRecord {
                    kind: table.kind(),
                    agent: table.kind().parse_agent_id(&key),
                });
                if kind == Some(RecordKind::Payload) {
                    damaged_payloads.extend(codec::decode::<PayloadKey>(&key[1..]));
                }
            }
        }
        let records = &mut self.context.records;
        // Without an entry, the stub would pass for the complete record.
        for key in damaged_payloads {
            records.payloads.insert(key, PayloadEntry::default());
        }
        if is_new {
            records.version.insert(STORE_VERSION, ());
        } else if records.version.is_empty() {
            return Err(OpenError::Damaged(RecordKind::Version));
        }
        // Without one of these the host could reuse a number or lose a decision, and so duplicate
        // an agent.
        let required_kinds =
            [RecordKind::Counter, RecordKind::MigrationDecision, RecordKind::LowWatermark];
        match damaged.iter().find(|damage| required_kinds.contains(&damage.kind)) {
            Some(damage) => Err(OpenError::Damaged(damage.kind)),
            None => Ok(damaged),
        }
    }

    pub(super) fn has_changed_records(&mut self) -> bool {
        self.context.records.blobs.is_changed()
            || self.list_tables_mut().iter().any(|table| table.is_changed())
    }

    pub(super) fn drain_changed_records(&mut self) -> Vec<Write> {
        let mut writes = Vec::new();
        self.list_tables_mut().into_iter().for_each(|table| table.drain_changes(&mut writes));
        self.context.records.blobs.drain_changes(&mut writes);
        writes
    }
}
