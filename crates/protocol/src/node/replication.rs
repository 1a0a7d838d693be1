//! Merging replicated member and admin records, and verifying this host's store against its
//! peers' checkpoints.

mod recovery;
mod tables;
#[cfg(test)]
mod tests;
mod verification;
mod witness;

use std::collections::{BTreeMap, BTreeSet};

use self::tables::ReplicationTables;
use self::verification::Verification;
use crate::members::{AdminRecord, MemberEndpoints};
use crate::node::action::{Action, LinkId};
use crate::node::components::ReplicationMut;
use crate::node::event::NodeEvent;
use crate::wire::Frame;
use crate::wire::broker_message::BrokerPayload;
use crate::wire::codec::{Digest, compute_digest};
use crate::{Member, Name};

#[derive(Default)]
pub(super) struct ReplicationState {
    /// The peers whose stored checkpoint has progress that is not in a batch yet.
    unsaved_peers: BTreeSet<Name>,
    pub verification: Option<Verification>,
    /// This copy's endpoints, while those of another copy have replaced them in the directory.
    own_endpoints: Option<MemberEndpoints>,
    membership_revision: u64,
    pub tables: ReplicationTables,
}

impl ReplicationMut<'_> {
    pub fn handle_state_digest(&mut self, link: LinkId, from: Member, theirs: (Digest, Digest)) {
        let host = from.name().clone();
        self.handle_member_records(Some(link), vec![from]);
        let ours = (
            self.context.records.directory.compute_digest(),
            self.network().compute_kills_digest(),
        );
        let state_digest = compute_digest("tidings", &ours);
        if ours == theirs
            || self.context.records.directory.get_active_member(&host).is_none()
            || self.network.brokers.answered_digests.insert(host.clone(), state_digest)
                == Some(state_digest)
        {
            return;
        }
        if ours.0 != theirs.0 {
            let item = BrokerPayload::Members(self.context.list_member_records());
            self.network_mut().send_item_by_email(&host, item);
            if !self.context.records.directory.admin_records.is_empty() {
                let item = BrokerPayload::AdminRecords(self.context.list_admin_records());
                self.network_mut().send_item_by_email(&host, item);
            }
        }
        if ours.1 != theirs.1 {
            let item = BrokerPayload::Kills(self.context.records.kills.values().cloned().collect());
            self.network_mut().send_item_by_email(&host, item);
        }
        self.network.brokers.sent_digests.remove(&host);
        self.network_mut().send_state_digest(&host);
    }

    pub fn handle_member_records(&mut self, source: Option<LinkId>, records: Vec<Member>) {
        let get_revision =
            |member: &Member| (member.endpoints.body.reinstalled, member.attributes.signature);
        let known = records.iter().filter_map(|record| self.context.get_member(record.name()));
        let before: BTreeMap<_, _> =
            known.map(|it| (it.name().clone(), get_revision(it))).collect();
        let server = self.context.get_name_server().clone();
        let has_own_record = before.contains_key(&self.context.name);
        let own_endpoints =
            has_own_record.then(|| self.context.get_own_member().endpoints.body.clone());
        let changed = self.context.records.directory.merge_records(records);
        if changed.is_empty() {
            return;
        }
        if let Some(previous) = own_endpoints {
            self.handle_own_endpoints_change(previous);
        }
        let mut has_changed_attributes = false;
        for (host, before) in before {
            let (epoch, attributes) = self.context.get_member(&host).map_or(before, get_revision);
            if epoch != before.0 {
                self.context.emit(NodeEvent::EpochChanged(host));
            }
            has_changed_attributes |= attributes != before.1;
        }
        if has_changed_attributes {
            self.context.emit(NodeEvent::MemberAttributesChanged);
            self.context.scheduler.schedule_now(super::TaskKey::Revocations);
            self.context.action_queue.push_immediate(Action::MemberAttributesChanged);
        }
        if changed.contains(&self.context.name) && self.network().is_identity_invalid() {
            self.network_mut().reset_brokers();
        }
        self.network_mut().drop_stale_links(&changed);
        let updated_records =
            changed.iter().filter_map(|name| self.context.get_member(name)).cloned().collect();
        self.network_mut().broadcast_frame(source, &Frame::Members(updated_records));
        self.context.emit(NodeEvent::DirectoryChanged { previous_name_server: server });
    }

    pub fn handle_admin_records(&mut self, source: Option<LinkId>, mut records: Vec<AdminRecord>) {
        let server = self.context.get_name_server().clone();
        records.retain(|record| {
            !record.is_stale(self.context.now)
                && self.context.records.directory.insert_admin_record(record)
        });
        if !records.is_empty() {
            self.network_mut().broadcast_frame(source, &Frame::AdminRecords(records));
            self.context.emit(NodeEvent::DirectoryChanged { previous_name_server: server });
        }
    }
}
