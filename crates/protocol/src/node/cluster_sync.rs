//! Reconciling the cluster's key-value store with the local members, admin records, kills and
//! names.

#[cfg(test)]
mod tests;

use crate::node::action::LinkId;
use crate::node::components::ClusterSyncMut;
use crate::node::network::cluster_kv::{ClusterKv, KvKey};
use crate::wire::broker_message::{BrokerMessage, BrokerPayload};
use crate::wire::codec::{Digest, compute_digest};
use crate::{Broker, TransportCommand, wire};

/// Returns the key of `item` and a digest that changes when the entry must be rewritten.
fn compute_key_and_digest(item: &BrokerPayload) -> Option<(KvKey, Digest)> {
    Some(match item {
        BrokerPayload::Members(all) => {
            (KvKey::Member(all.first()?.name().clone()), compute_digest("gist", all))
        }
        BrokerPayload::AdminRecords(all) => {
            (KvKey::AdminRecord(all.first()?.get_key()), Digest::default())
        }
        BrokerPayload::Kills(all) => (KvKey::from_kill_request(all.first()?), Digest::default()),
        BrokerPayload::Name(entry) => {
            let holder = entry.body.holder.as_ref().map(|listing| &listing.agent);
            (KvKey::Name(entry.body.name.clone()), compute_digest("gist", &holder))
        }
        BrokerPayload::Key { admin, holder, .. } => {
            (KvKey::Key(admin.clone()), compute_digest("gist", holder))
        }
        BrokerPayload::SealedPacket(..)
        | BrokerPayload::StateDigest { .. }
        | BrokerPayload::Locate { .. } => return None,
    })
}

impl ClusterSyncMut<'_> {
    pub fn initialize_cluster_kv(&mut self, link: LinkId, entries: &[Vec<u8>]) {
        self.network.brokers.cluster_kv = ClusterKv::default();
        self.handle_kv_entries(link, entries);
        let members = self.context.records.directory.members.keys().cloned().map(KvKey::Member);
        let admin_records =
            self.context.records.directory.admin_records.keys().cloned().map(KvKey::AdminRecord);
        let kills = self.context.records.kills.values().map(KvKey::from_kill_request);
        let names = self.context.records.names.keys().cloned().map(KvKey::Name);
        let seen = self.network.brokers.cluster_kv.seen.keys().cloned();
        let topics: Vec<_> =
            members.chain(admin_records).chain(kills).chain(names).chain(seen).collect();
        self.network_mut().schedule_kv_reconciliation(topics, false);
    }

    pub fn handle_kv_entries(&mut self, link: LinkId, entries: &[Vec<u8>]) {
        let (mut members, mut kills, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        let (mut admin_records, mut topics) = (Vec::new(), Vec::new());
        for bytes in entries {
            let Ok(BrokerMessage::Encrypted(ciphertext, bulk)) = wire::decode(bytes) else {
                continue;
            };
            let Ok(item) = self.network_mut().decrypt_broker_message(&ciphertext, bulk) else {
                continue;
            };
            let Some((topic, item_digest)) = compute_key_and_digest(&item) else { continue };
            self.network.brokers.cluster_kv.seen.insert(topic.clone(), item_digest);
            topics.push(topic);
            match item {
                BrokerPayload::Members(records) => members.extend(records),
                BrokerPayload::AdminRecords(all) => admin_records.extend(all),
                BrokerPayload::Kills(orders) => kills.extend(orders),
                item => rest.push(item),
            }
        }
        // Nothing else can be checked until its signer is known.
        self.replication_mut().handle_member_records(Some(link), members);
        let (now, local_host) = (self.context.now, self.context.name.clone());
        let expired =
            kills.iter().filter(|it| it.body.signer == local_host && it.body.until <= now);
        let stale =
            admin_records.iter().filter(|it| *it.get_signer() == local_host && it.is_stale(now));
        for topic in expired
            .map(KvKey::from_kill_request)
            .chain(stale.map(|it| KvKey::AdminRecord(it.get_key())))
        {
            let topic = self.network_mut().get_network_cipher().derive_id(&topic);
            self.network_mut()
                .send_broker_command(link, TransportCommand::PutRecord { topic, bytes: None });
        }
        self.replication_mut().handle_admin_records(Some(link), admin_records);
        self.supervisor_mut().handle_kill_requests(Some(link), kills);
        for item in rest {
            match item {
                BrokerPayload::Name(entry) => self.name_service_mut().handle_name_entry(&entry),
                BrokerPayload::Key { admin, secret, .. } if admin == local_host => {
                    self.name_service_mut().handle_name_server_key(&secret)
                }
                _ => {}
            }
        }
        self.network_mut().schedule_kv_reconciliation(topics, true);
    }

    pub fn poll_cluster_kv(&mut self) {
        let Some(link) = self.network().get_open_broker_link(Broker::Cluster) else { return };
        // A single host may be about to join another network, and would leave a stale record.
        if self.context.records.directory.members.len() == 1
            && self.context.records.directory.admin_records.is_empty()
        {
            return self.network.brokers.cluster_kv.dirty_keys.clear();
        }
        self.name_service_mut().move_name_server_to_cluster();
        while let Some(topic) = self.network.brokers.cluster_kv.dirty_keys.pop_first() {
            if let KvKey::Member(name) = &topic {
                self.network.brokers.cluster_kv.dirty_keys.insert(KvKey::Key(name.clone()));
            }
            let Some(item) = self.build_kv_item(&topic) else { continue };
            let Some((_, item_digest)) = compute_key_and_digest(&item) else { continue };
            let ClusterKv { seen, written, .. } = &mut self.network.brokers.cluster_kv;
            // Two hosts that disagree must not overwrite each other forever. A name has only one
            // writer.
            let latest_digest = match &topic {
                KvKey::Name(_) => written.get(&topic).or(seen.get(&topic)),
                _ => seen.get(&topic),
            };
            if latest_digest != Some(&item_digest)
                && written.insert(topic.clone(), item_digest) != Some(item_digest)
            {
                let (topic, bytes) = (
                    self.network_mut().get_network_cipher().derive_id(&topic),
                    self.network_mut().encrypt_broker_message(item),
                );
                self.network_mut().send_broker_command(
                    link,
                    TransportCommand::PutRecord { topic, bytes: Some(bytes) },
                );
            }
        }
    }

    fn build_kv_item(&mut self, topic: &KvKey) -> Option<BrokerPayload> {
        Some(match topic {
            KvKey::Member(name) => {
                BrokerPayload::Members(vec![self.context.get_member(name)?.clone()])
            }
            KvKey::AdminRecord(subject) => BrokerPayload::AdminRecords(vec![
                self.context.records.directory.admin_records.get(subject)?.clone(),
            ]),
            KvKey::Kill(agent, by) => BrokerPayload::Kills(vec![
                self.context.records.kills.get(&(agent.clone(), by.clone()))?.clone(),
            ]),
            KvKey::Name(name) => {
                BrokerPayload::Name(Box::new(self.name_service().sign_name_entry(name)?))
            }
            KvKey::Key(admin) => {
                let (holder, secret) = (
                    self.context.get_member(admin)?.key(),
                    self.name_service_mut().seal_name_server_key_for(admin)?,
                );
                BrokerPayload::Key { admin: admin.clone(), holder, secret }
            }
        })
    }
}
