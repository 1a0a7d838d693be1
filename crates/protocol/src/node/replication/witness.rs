//! Storing the checkpoints of other hosts, and reporting their conflicts.

use std::cmp::Ordering;

use crate::node::action::LinkId;
use crate::node::components::{Replication, ReplicationMut};
use crate::node::network::checkpoints::SYNC_INTERVAL;
use crate::node::network::path::{NetworkPath, Origin};
use crate::node::scheduler::TaskKey;
use crate::wire::checkpoint::{
    Checkpoint, Conflict, ConflictKind, IdentityPacket, ObservedHistory, Progress, Relation,
    compare_runs,
};
use crate::{Name, Time};

/// How many members a witness notifies of a conflict. Others learn of it on their next link.
const MAX_NOTIFIED_MEMBERS: usize = 512;

/// Returns how `received` relates to `stored`, across epochs and keys.
fn compare_checkpoints(received: &Checkpoint, stored: &Checkpoint) -> Relation {
    if received.key_id != stored.key_id {
        return Relation::Descendant;
    }
    match received.epoch.cmp(&stored.epoch) {
        Ordering::Greater => Relation::Descendant,
        Ordering::Less => Relation::Ancestor,
        Ordering::Equal => compare_runs(&received.list_runs(), &stored.list_runs()),
    }
}

impl Replication<'_> {
    /// See [`Node::get_conflict`](crate::Node::get_conflict).
    pub fn get_conflict(self, host: &Name) -> Option<ConflictKind> {
        let refusal = self.network.identity.refusal.filter(|_| *host == self.context.name);
        refusal.or_else(|| self.get_active_conflict(host).map(|conflict| conflict.kind))
    }

    pub(super) fn get_active_conflict(self, host: &Name) -> Option<Conflict> {
        let conflict = *self.replication.tables.conflicts.get(host)?;
        let epoch =
            self.context.records.directory.get_active_member(host)?.endpoints.body.reinstalled;
        let expires = conflict.detected + conflict.kind.get_reporting_period();
        (epoch <= conflict.epoch && self.context.now < expires).then_some(conflict)
    }

    /// See [`Node::get_membership_revision`](crate::Node::get_membership_revision).
    pub fn get_membership_revision(self) -> u64 {
        self.replication.membership_revision
    }
}

impl ReplicationMut<'_> {
    fn handle_checkpoint(&mut self, host: &Name, path: &NetworkPath, received: Checkpoint) {
        let (run_id, epoch) = (received.run_id(), received.epoch);
        let Some(stored) = self.replication.tables.checkpoints.get(host).cloned() else {
            self.accept_checkpoint(host, path, received, None);
            return self.send_observed_history(host, path);
        };
        let ObservedHistory { accepted, rejected } = stored.clone();
        match compare_checkpoints(&received, &accepted) {
            Relation::Descendant => {
                let rejected = rejected.filter(|it| it.epoch == epoch);
                self.accept_checkpoint(host, path, received, rejected);
            }
            Relation::WinningBranch => {
                let rejected_run_id = accepted.run_id();
                self.accept_checkpoint(host, path, received, Some(accepted));
                self.report_conflict(host, ConflictKind::Cloned, epoch, rejected_run_id);
            }
            Relation::LosingBranch => {
                if rejected.is_none_or(|it| it.run_id() != run_id) {
                    let history = ObservedHistory { accepted, rejected: Some(received) };
                    self.replication.tables.checkpoints.insert(host.clone(), history);
                    self.report_conflict(host, ConflictKind::RolledBack, epoch, run_id);
                }
                self.send_observed_history(host, path);
                return self.network_mut().close_links_of_run(host, run_id);
            }
            // Only a live link tells a superseded copy from a packet that was delayed.
            Relation::Ancestor
                if epoch < accepted.epoch && self.network().has_link_to_run(host, run_id) =>
            {
                self.report_conflict(host, ConflictKind::Superseded, accepted.epoch, run_id);
                self.send_observed_history(host, path);
                return self.network_mut().close_links_of_run(host, run_id);
            }
            // The sender has more of its history than it listed, so it judges the old checkpoint.
            Relation::Disjoint if received.run_number() > accepted.run_number() => {
                self.network_mut().send_identity_packet(
                    host,
                    path,
                    IdentityPacket::Observed(stored),
                );
                self.accept_checkpoint(host, path, received, None);
            }
            Relation::Ancestor | Relation::Disjoint => {}
        }
        self.send_observed_history(host, path);
    }

    fn accept_checkpoint(
        &mut self,
        host: &Name,
        path: &NetworkPath,
        accepted: Checkpoint,
        rejected: Option<Checkpoint>,
    ) {
        let previous =
            self.replication.tables.checkpoints.get(host).map(|history| &history.accepted);
        let is_new_run = previous.is_none_or(|it| it.run_id() != accepted.run_id());
        let is_changed = previous != Some(&accepted);
        self.record_copy_in_use(host, accepted.run_id());
        if is_changed {
            self.replication
                .tables
                .checkpoints
                .insert(host.clone(), ObservedHistory { accepted, rejected });
        }
        // A peer that has just started may have missed this host's checkpoint. A link begins with one.
        if is_new_run && matches!(path, NetworkPath::Relayed(_)) {
            self.network_mut().send_checkpoint(host, path);
        }
    }

    fn handle_progress(&mut self, host: &Name, path: &NetworkPath, progress: Progress) {
        let history = self.replication.tables.checkpoints.get_mut_unsaved(host);
        let Some(history) = history.filter(|it| it.accepted.run_id() == progress.run_id) else {
            return self.network_mut().send_identity_packet(
                host,
                path,
                IdentityPacket::CheckpointRequest,
            );
        };
        if history.accepted.apply_progress(progress) {
            self.replication.unsaved_peers.insert(host.clone());
            self.context.scheduler.schedule_after(SYNC_INTERVAL, TaskKey::PeerProgressSave);
            self.record_copy_in_use(host, progress.run_id);
        }
    }

    pub fn save_peer_progress(&mut self) {
        for host in std::mem::take(&mut self.replication.unsaved_peers) {
            // Borrowing the row mutably puts it in the next batch.
            self.replication.tables.checkpoints.get_mut(&host);
        }
    }

    fn send_observed_history(&mut self, host: &Name, path: &NetworkPath) {
        if let Some(history) = self.replication.tables.checkpoints.get(host).cloned() {
            self.network_mut().send_identity_packet(host, path, IdentityPacket::Observed(history));
        }
    }

    /// A refusal turns out to be a clone, not a rollback, when the winning copy is heard again.
    fn record_copy_in_use(&mut self, host: &Name, run_id: u64) {
        if let Some(conflict) = self.view().get_active_conflict(host)
            && conflict.kind != ConflictKind::Cloned
            && conflict.rejected_run_id != run_id
        {
            let Conflict { epoch, rejected_run_id, .. } = conflict;
            self.report_conflict(host, ConflictKind::Cloned, epoch, rejected_run_id);
        }
    }

    /// Stores and logs a conflict unless it is known, and returns whether it was new.
    pub(super) fn store_conflict(&mut self, host: &Name, conflict: Conflict) -> bool {
        let is_known = self.replication.tables.conflicts.get(host).is_some_and(|known| {
            (known.epoch, known.rejected_run_id) == (conflict.epoch, conflict.rejected_run_id)
                && known.kind >= conflict.kind
        });
        if !is_known {
            self.replication.tables.conflicts.insert(host.clone(), conflict);
            self.context
                .log_notice(conflict.kind.describe(host.as_str(), *host == self.context.name));
        }
        !is_known
    }

    fn report_conflict(
        &mut self,
        host: &Name,
        kind: ConflictKind,
        epoch: Option<Time>,
        rejected_run_id: u64,
    ) {
        let conflict = Conflict { kind, epoch, rejected_run_id, detected: self.context.now };
        if !self.store_conflict(host, conflict) {
            return;
        }
        let peers = self.context.iter_members().map(|member| member.name());
        let peers =
            peers.filter(|&peer| peer != host && self.network().exchanges_checkpoints_with(peer));
        let paths =
            peers.filter_map(|peer| Some((peer.clone(), self.network().find_witness_path(peer)?)));
        for (peer, path) in paths.take(MAX_NOTIFIED_MEMBERS).collect::<Vec<_>>() {
            let packet = IdentityPacket::Conflict(host.clone(), conflict);
            self.network_mut().send_identity_packet(&peer, &path, packet);
        }
    }

    fn send_conflicts(&mut self, peer: &Name, path: &NetworkPath) {
        let hosts = self.replication.tables.conflicts.keys().filter(|&host| host != peer);
        let active =
            hosts.filter_map(|host| Some((host.clone(), self.view().get_active_conflict(host)?)));
        for (host, conflict) in active.collect::<Vec<_>>() {
            self.network_mut().send_identity_packet(
                peer,
                path,
                IdentityPacket::Conflict(host, conflict),
            );
        }
    }

    fn handle_conflict(&mut self, host: &Name, conflict: Conflict) {
        let Some(member) = self.context.records.directory.get_active_member(host) else { return };
        let known = self.replication.tables.conflicts.get(host);
        let is_outdated = conflict.epoch < member.endpoints.body.reinstalled
            || known.is_some_and(|known| {
                known.rejected_run_id != conflict.rejected_run_id
                    && known.detected > conflict.detected
            });
        if *host != self.context.name && !is_outdated {
            let detected = conflict.detected.min(self.context.now);
            self.store_conflict(host, Conflict { detected, ..conflict });
        }
    }

    /// Adds the step and the peers' progress to a batch that is about to be taken anyway.
    pub fn add_checkpoints_to_batch(&mut self, has_changes: bool) {
        self.network_mut().count_step();
        self.network.identity.is_step_in_batch = false;
        if !self.replication.unsaved_peers.is_empty() && has_changes {
            self.save_peer_progress();
        }
        let directory = &self.context.records.directory;
        let is_membership_changed = directory.members.changed_keys().next().is_some()
            || directory.admin_records.changed_keys().next().is_some();
        self.replication.membership_revision += u64::from(is_membership_changed);
    }

    /// Opens a link's traffic, so that a fork is detected before any agent crosses the link.
    pub fn exchange_checkpoints(&mut self, host: &Name, link: LinkId) {
        if self.network().exchanges_checkpoints_with(host) {
            let path = NetworkPath::Direct(link);
            self.network_mut().send_checkpoint(host, &path);
            self.send_observed_history(host, &path);
            self.send_conflicts(host, &path);
        }
    }

    pub fn handle_identity_packet(&mut self, origin: &Origin, packet: IdentityPacket) {
        let (host, path) = (&origin.host, origin.get_path());
        if !self.network().exchanges_checkpoints_with(host) {
            return;
        }
        match packet {
            IdentityPacket::Checkpoint(checkpoint) => {
                self.handle_checkpoint(host, path, checkpoint);
            }
            IdentityPacket::Progress(progress) => self.handle_progress(host, path, progress),
            IdentityPacket::CheckpointRequest => self.network_mut().send_checkpoint(host, path),
            IdentityPacket::Observed(history) => self.handle_observed_history(host, path, &history),
            IdentityPacket::Conflict(member, conflict) => self.handle_conflict(&member, conflict),
        }
    }
}
