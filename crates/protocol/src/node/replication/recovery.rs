//! Taking over a host's identity after its store was lost, rolled back or cloned.

use std::time::Duration;

use crate::members::{Directory, MemberEndpoints};
use crate::node::components::{Replication, ReplicationMut};
use crate::node::records::Counter;
use crate::{Member, Time};

impl Replication<'_> {
    pub fn is_listed_in(self, directory: &Directory) -> bool {
        directory
            .get_active_member(&self.context.name)
            .is_some_and(|me| me.key() == self.context.key.public_key())
    }
}

impl ReplicationMut<'_> {
    /// See [`Node::start_epoch`](crate::Node::start_epoch).
    pub fn start_epoch(&mut self, latest_epoch: Option<Time>) {
        let previous = latest_epoch.max(self.network().get_epoch());
        let epoch = previous
            .map_or(self.context.now, |time| self.context.now.max(time + Duration::from_millis(1)));
        self.skip_used_numbers(epoch);
        let endpoints = MemberEndpoints {
            reinstalled: Some(epoch),
            ..self.context.get_own_member().endpoints.body.clone()
        };
        let own_record = self.context.get_own_member().clone();
        self.network_mut().publish_endpoints(own_record, endpoints);
    }

    /// Publishes `endpoints` in a new epoch, after this host has adopted its record from before it
    /// lost its store.
    pub fn resume_former_membership(&mut self, endpoints: MemberEndpoints) {
        let latest_epoch = self.network().get_epoch();
        let own_record = self.context.get_own_member().clone();
        self.network_mut().publish_endpoints(
            own_record,
            MemberEndpoints { reinstalled: latest_epoch, ..endpoints },
        );
        self.start_epoch(None);
    }

    /// Lets a founder that was recovered without its member list rejoin its network, for which no
    /// other host may be able to issue a token. A member's handshake includes the founder's record,
    /// which this host's own key signed.
    pub fn adopt_own_network(&mut self, credentials: &[Member]) {
        if self.context.records.directory.members.len() > 1 || self.network().get_epoch().is_none()
        {
            return;
        }
        let is_former_self = |record: &&Member| {
            record.is_founder()
                && *record.name() == self.context.name
                && record.enrolment != self.context.get_own_member().enrolment
        };
        let Some(founder) = credentials.iter().find(is_former_self) else { return };
        let directory =
            Directory::from_records(&founder.enrolment.compute_digest(), credentials.to_vec());
        if let Some(directory) = directory.filter(|directory| self.view().is_listed_in(directory)) {
            let endpoints = self.context.get_own_member().endpoints.body.clone();
            self.adopt_directory(&directory);
            self.resume_former_membership(endpoints);
            self.network_mut().select_hubs();
        }
    }

    pub fn adopt_directory(&mut self, directory: &Directory) {
        let Some(founder) = directory.find_founder() else { return };
        self.context.records.directory.reset_to_founder(founder.clone());
        for (name, member) in directory.members.iter() {
            self.context.records.directory.members.insert(name.clone(), member.clone());
        }
        self.network_mut().reset_brokers();
    }

    /// Peers remember the ids, attempts and admin commands of this host's lost store. No counter
    /// advances faster than the clock, so `now` yields unused numbers.
    pub fn skip_used_numbers(&mut self, now: Time) {
        self.context.records.raise_counter(Counter::Agent, now.as_millis());
        self.context.records.raise_counter(Counter::AdminCommand, now.as_millis());
        self.context.records.raise_counter(Counter::Serial, now.as_millis().saturating_mul(1000));
    }
}
