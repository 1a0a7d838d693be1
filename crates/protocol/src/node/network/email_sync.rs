//! Replication of members, admin records and kills to hosts that only e-mail reaches.
//!
//! The host that makes a change e-mails it, and so does each admin that receives it. To recover
//! from lost mail, packets are preceded by *state digests*. A host whose digests differ responds
//! with all of its records.

use crate::node::components::{Network, NetworkMut};
use crate::wire::Frame;
use crate::wire::broker_message::BrokerPayload;
use crate::wire::codec::{Digest, compute_digest};
use crate::{Broker, Member, Name, TransportCommand};

impl Network<'_> {
    /// Returns the members that this host can update only by e-mail.
    fn list_email_only_members(self) -> Vec<Name> {
        let has_cluster = self.context.get_own_member().transports().cluster;
        let others = self.context.iter_members().filter(|member| {
            let (name, transports) = (member.name(), member.transports());
            transports.email.is_some()
                && *name != self.context.name
                && !(has_cluster && transports.cluster)
                && self.network.links.find_link_to(name).is_none()
                && self.is_undialable(name)
        });
        others.map(|member| member.name().clone()).collect()
    }

    pub fn compute_kills_digest(self) -> Digest {
        compute_digest("kills", &self.context.records.kills.keys().collect::<Vec<_>>())
    }
}

impl NetworkMut<'_> {
    pub fn send_item_by_email(&mut self, host: &Name, item: BrokerPayload) {
        let member = self
            .context
            .records
            .directory
            .get_active_member(host)
            .filter(|it| it.transports().email.is_some());
        if let Some((link, to)) =
            self.view().get_open_broker_link(Broker::Email).zip(member.map(Member::compute_mailbox))
        {
            let bytes = self.encrypt_broker_message(item);
            self.send_broker_command(
                link,
                TransportCommand::Message { to, dedup_key: None, bytes },
            );
        }
    }

    pub(super) fn broadcast_by_email(&mut self, frame: &Frame) {
        if self.view().get_open_broker_link(Broker::Email).is_none() {
            return;
        }
        for host in self.view().list_email_only_members() {
            match frame {
                Frame::Members(records) => {
                    self.send_item_by_email(&host, BrokerPayload::Members(records.clone()))
                }
                Frame::AdminRecords(admin_records) => self
                    .send_item_by_email(&host, BrokerPayload::AdminRecords(admin_records.clone())),
                Frame::Kills(orders) => {
                    self.send_item_by_email(&host, BrokerPayload::Kills(orders.clone()))
                }
                _ => return,
            }
        }
    }

    /// Recovers the updates that could not be sent during an e-mail outage.
    pub fn start_email_sync(&mut self) {
        for host in self.view().list_email_only_members() {
            if self.context.get_own_member().is_admin()
                || self.context.get_member(&host).is_some_and(Member::is_admin)
            {
                self.send_state_digest(&host);
            }
        }
    }

    pub fn send_state_digest(&mut self, host: &Name) {
        let (members, kills) =
            (self.context.records.directory.compute_digest(), self.view().compute_kills_digest());
        let state_digest = compute_digest("tidings", &(members, kills));
        if self.network.brokers.sent_digests.insert(host.clone(), state_digest)
            != Some(state_digest)
        {
            let from = Box::new(self.context.get_own_member().clone());
            self.send_item_by_email(host, BrokerPayload::StateDigest { from, members, kills });
        }
    }

    /// Digests and their responses can be lost too, so duplicate suppression is reset periodically.
    pub fn clear_state_digests(&mut self) {
        self.network.brokers.sent_digests.clear();
        self.network.brokers.answered_digests.clear();
    }
}
