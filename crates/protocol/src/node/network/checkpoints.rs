//! Detection of a store that was rolled back or cloned.
//!
//! A host sends its peers [checkpoints](crate::wire::checkpoint) of its store. Each peer is a
//! *witness*: it stores the latest one and returns it at the next contact. A host whose history
//! loses against a returned checkpoint is *refused*. It then has no link and runs no agent until
//! its owner calls [`Node::recover_store`](crate::Node::recover_store), which starts a new epoch
//! and so supersedes every other copy.
//!
//! This module records and publishes the host's own history. In `replication`, `witness` handles
//! the checkpoints of other hosts, `verification` judges this host's store, and `recovery` ends a
//! refusal.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::path::NetworkPath;
use crate::node::components::{Network, NetworkMut};
use crate::node::scheduler::{TaskKey, Uptime};
use crate::wire::Packet;
use crate::wire::checkpoint::{
    Checkpoint, ConflictKind, IdentityPacket, MAX_LISTED_RUNS, Progress, Run,
};
use crate::{Member, Name, Release, SecretKey, Time};

/// How many runs the store keeps. A witness that has missed more than this many is ignored.
const MAX_STORED_RUNS: u64 = 1024;
/// The minimum interval between two broadcasts of progress, and the maximum delay before a witness
/// stores progress that no other commit has carried.
pub(in crate::node) const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// How many linked peers besides the hubs, and how many cluster members, get each broadcast.
const LINKED_WITNESS_COUNT: usize = 8;
const CLUSTER_WITNESS_COUNT: usize = 3;

/// The progress of the current run, and whether this copy of the store is refused.
#[derive(Default)]
pub(in crate::node) struct IdentityState {
    /// The number of the current run, once a peer has been contacted.
    run_number: Option<u64>,
    /// Whether the next batch already increments the step.
    pub is_step_in_batch: bool,
    /// The last step of the current run that was sent to each peer.
    sent_steps: BTreeMap<Name, u64>,
    is_broadcast_scheduled: bool,
    next_broadcast: Uptime,
    /// It lasts until the node is reopened, also after `recover`.
    pub refusal: Option<ConflictKind>,
}

impl<'a> Network<'a> {
    pub fn get_mac_key(self) -> &'a SecretKey {
        self.context.keys.first().unwrap_or(&self.context.key)
    }

    pub fn get_epoch(self) -> Option<Time> {
        self.context.get_own_member().endpoints.body.reinstalled
    }

    /// The name server of a cluster takes no part: compare-and-swap protects its records.
    pub fn exchanges_checkpoints_with(self, host: &Name) -> bool {
        let is_eligible = |it: &Member| it.supports_release(Release::V0_2) && !it.is_name_server();
        *host != self.context.name
            && self.network.identity.refusal.is_none()
            && !self.context.get_own_member().is_name_server()
            && self.context.records.directory.get_active_member(host).is_some_and(is_eligible)
    }

    pub fn list_recent_runs(self) -> Vec<Run> {
        let skipped_count = self.network.tables.runs.len().saturating_sub(MAX_LISTED_RUNS);
        self.network.tables.runs.values().skip(skipped_count).copied().collect()
    }

    /// Returns the cluster members that replace hubs as witnesses: admins, then the oldest.
    pub fn list_cluster_witnesses(self) -> Vec<Name> {
        if !self.context.get_own_member().transports().cluster {
            return Vec::new();
        }
        let is_candidate =
            |it: &&Member| it.transports().cluster && self.exchanges_checkpoints_with(it.name());
        let mut members: Vec<_> = self.context.iter_members().filter(is_candidate).collect();
        members.sort_by_key(|member| (!member.is_admin(), member.enrolment.body.enrolled_at));
        members.iter().take(CLUSTER_WITNESS_COUNT).map(|member| member.name().clone()).collect()
    }

    /// Returns a link to `host` or else the cluster, without dialling or asking who is present.
    pub fn find_witness_path(self, host: &Name) -> Option<NetworkPath> {
        let broker_path =
            || self.find_forwarding_broker(host).map(|link| self.get_reply_path(link));
        self.network
            .links
            .find_link_to(host)
            .map(NetworkPath::Direct)
            .or_else(broker_path)
            .filter(|path| !path.is_slow())
    }
}

impl NetworkMut<'_> {
    /// Returns the current run, and records it first if it is new. A start that contacts no peer
    /// adds no run, so reading a snapshot with a command does not change its precedence.
    pub fn ensure_run(&mut self) -> Run {
        let runs = &mut self.network.tables.runs;
        if let Some(run) = self.network.identity.run_number.and_then(|number| runs.get(&number)) {
            return *run;
        }
        let number = runs.last_key_value().map_or(1, |(number, _)| number.saturating_add(1));
        let run =
            Run { number, id: self.network.links.run_id(), started: self.context.now, step: 0 };
        runs.insert(number, run);
        runs.remove(&number.saturating_sub(MAX_STORED_RUNS));
        self.network.identity.run_number = Some(number);
        run
    }

    /// Increments the step if the next batch has a change that must not be undone. A commit that
    /// only moves messages counts once for each broadcast.
    pub fn count_step(&mut self) {
        let (records, state) = (&self.context.records, &self.network.identity);
        let is_significant = records.local_agents.changed_keys().next().is_some()
            || records.admin_commands.changed_keys().next().is_some()
            || records.received_commands.changed_keys().next().is_some()
            || !state.is_broadcast_scheduled && records.contacts.changed_keys().next().is_some();
        if is_significant && !state.is_step_in_batch {
            self.increment_step();
        }
    }

    pub fn increment_step(&mut self) {
        let state = &mut self.network.identity;
        let Some(run) =
            state.run_number.and_then(|number| self.network.tables.runs.get_mut(&number))
        else {
            return;
        };
        run.step += 1;
        state.is_step_in_batch = true;
        if !std::mem::replace(&mut state.is_broadcast_scheduled, true) {
            self.context.scheduler.schedule_at(state.next_broadcast, TaskKey::ProgressBroadcast);
        }
    }

    pub fn send_identity_packet(
        &mut self,
        host: &Name,
        path: &NetworkPath,
        packet: IdentityPacket,
    ) {
        self.send_packet(host, path, Packet::Identity(Box::new(packet)));
    }

    pub fn send_checkpoint(&mut self, host: &Name, path: &NetworkPath) {
        let step = self.ensure_run().step;
        let runs = self.view().list_recent_runs();
        if let Some(checkpoint) =
            Checkpoint::new(self.view().get_epoch(), runs, self.view().get_mac_key())
        {
            self.network.identity.sent_steps.insert(host.clone(), step);
            self.send_identity_packet(host, path, IdentityPacket::Checkpoint(checkpoint));
        }
    }

    /// Sends `host` the current step unless it has it. By e-mail it sends one checkpoint per run.
    fn send_progress(&mut self, host: &Name, path: &NetworkPath) {
        if !self.view().exchanges_checkpoints_with(host) {
            return;
        }
        let run = self.ensure_run();
        match self.network.identity.sent_steps.get_mut(host) {
            None => self.send_checkpoint(host, path),
            Some(step) if *step < run.step && !path.is_slow() => {
                *step = run.step;
                let progress = Progress::new(&run, self.view().get_mac_key());
                self.send_identity_packet(host, path, IdentityPacket::Progress(progress));
            }
            Some(_) => {}
        }
    }

    /// Precedes a packet that moves or ends an agent, or carries an admin command, with the step
    /// that caused it. Its receiver and its relays then know of the commit if they know of the
    /// packet.
    pub(super) fn send_progress_before(
        &mut self,
        host: &Name,
        path: &NetworkPath,
        packet: &Packet,
    ) {
        match packet {
            Packet::Offer(..) | Packet::JobOffer(..) | Packet::Decision { .. } => {}
            Packet::Admin(_) => {}
            Packet::Report(_, update) if update.final_status.is_some() => {}
            _ => return,
        }
        self.count_step();
        let relay_links = match path {
            NetworkPath::Direct(_) | NetworkPath::Email(_) => &[],
            NetworkPath::Relayed(link) => std::slice::from_ref(link),
            NetworkPath::StoreAndForward(links) => links.as_slice(),
        };
        for &link in relay_links {
            if let Some(relay) = self.view().get_link_host(link).cloned() {
                self.send_progress(&relay, &NetworkPath::Direct(link));
            }
        }
        if !matches!(path, NetworkPath::StoreAndForward(_)) {
            self.send_progress(host, path);
        }
    }

    /// Sends the current step to the peers that this host asks first after a restart.
    pub fn broadcast_progress(&mut self) {
        self.network.identity.is_broadcast_scheduled = false;
        self.network.identity.next_broadcast = self.context.scheduler.now() + SYNC_INTERVAL;
        let linked_hosts = self.view().list_linked_hosts().take(LINKED_WITNESS_COUNT);
        let witnesses = self.view().hubs().iter().chain(linked_hosts).cloned();
        for host in witnesses.chain(self.view().list_cluster_witnesses()).collect::<BTreeSet<_>>() {
            if let Some(path) = self.view().find_witness_path(&host) {
                self.send_progress(&host, &path);
            }
        }
    }

    /// The counterpart of `exchange_checkpoints` for the cluster.
    pub fn send_checkpoints_to_cluster(&mut self) {
        for host in self.view().list_cluster_witnesses() {
            if let Some(path) = self.view().find_witness_path(&host) {
                self.send_checkpoint(&host, &path);
            }
        }
    }
}
