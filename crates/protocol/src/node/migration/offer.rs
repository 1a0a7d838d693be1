//! The source's side: sending an offer and retransmitting it until a decision arrives.

use std::time::Duration;

use super::inbound::PendingAdmission;
use super::suspension::SUSPENDED_LANGUAGE;
use crate::node::action::{Action, InboundMigration, MigrationId};
use crate::node::agents::migration_record::{CancelReason, MigrationKind, OutboundMigration};
use crate::node::components::{Migration, MigrationMut};
use crate::node::network::path::{NetworkPath, Reachability};
use crate::node::records::Counter;
use crate::node::scheduler::TaskKey;
use crate::store::Blob;
use crate::wire::{Attempt, MigrationState, Offer, Packet};
use crate::{AgentExit, AgentId, Broker, Error, Image, MigrationRejection, Name};

/// How long a non-waiting migration searches for its destination.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(5);
/// The same timeout when the cluster may be electing a leader, and when liveness is checked by
/// e-mail.
const CLUSTER_SEARCH_TIMEOUT: Duration = Duration::from_secs(30);
const EMAIL_SEARCH_TIMEOUT: Duration = Duration::from_secs(600);

impl Migration<'_> {
    fn get_search_timeout(self, to: &Name) -> Duration {
        if self.network().has_broker_route(Broker::Email, to) {
            EMAIL_SEARCH_TIMEOUT
        } else if self.network().has_broker_route(Broker::Cluster, to) {
            CLUSTER_SEARCH_TIMEOUT
        } else {
            SEARCH_TIMEOUT
        }
    }

    fn build_attempt(self, id: &AgentId) -> Option<Attempt> {
        let OutboundMigration { to, number, .. } = self.agents().get_outbound_migration(id)?;
        let (&(_, low_watermark), _) = self.migrations.open.range((to.clone(), 0)..).next()?;
        Some(Attempt { number: (*number)?, low_watermark })
    }
}

impl MigrationMut<'_> {
    pub fn poll_migration(&mut self, id: &AgentId) {
        let task = TaskKey::Migration(id.clone());
        let Some(migration) = self.agents().get_outbound_migration(id) else { return };
        let (to, has_left) = (migration.to.clone(), self.agents().may_have_sent_offer(migration));
        if to == self.context.name {
            return self.context.load_blob(&Blob::Image(id.clone(), migration.image.blob));
        }
        // A revoked host never responds. Only an agent that could resume here stays in doubt.
        if has_left && self.context.is_revoked(&to) {
            match &migration.cancel {
                Some(end @ CancelReason::End(_)) => return self.abort_migration(id, end.clone()),
                _ if migration.kind.is_unawaited_child() => {
                    return self
                        .abort_migration(id, CancelReason::End(AgentExit::for_revoked_host(&to)));
                }
                _ => {
                    self.agents_mut().schedule_report(id);
                    return self.context.scheduler.remove_task(&task);
                }
            }
        }
        if migration.is_unresolvable && !matches!(migration.cancel, Some(CancelReason::End(_))) {
            return self.context.scheduler.remove_task(&task);
        }
        match migration.deadline.filter(|_| migration.cancel.is_none()) {
            Some(deadline) if deadline <= self.context.now => {
                return self.cancel_migration(id, CancelReason::Fail(Error::Timeout(to)));
            }
            Some(deadline) => self
                .context
                .scheduler
                .schedule_after(deadline.duration_since(self.context.now), task.clone()),
            None => {}
        }
        self.poll_partial_offer(id);
        let reachability = self.network_mut().resolve_path(&task, &to);
        let reachability = self.apply_launch_order(id, reachability);
        let path = if has_left {
            reachability.into_any_path()
        } else {
            self.select_first_offer_path(id, &to, reachability)
        };
        let Some((path, migration)) = path.zip(self.agents().get_outbound_migration(id)) else {
            return;
        };
        let (cancelled, image) = (migration.cancel.is_some(), &migration.image);
        let (blob, size) = (Blob::Image(id.clone(), image.blob), image.size);
        if !self.context.scheduler.try_start_transmission(&task, &path, cancelled.into(), size) {
            return;
        }
        self.agents_mut().schedule_report(id);
        match self.view().build_attempt(id) {
            Some(attempt) if cancelled => {
                self.network_mut().send_packet(&to, &path, Packet::Cancel(attempt))
            }
            _ => self.context.load_blob(&blob),
        }
    }

    /// Returns the path for the first offer. This is the last point at which the source can fail a
    /// migration unilaterally, so it fails a non-waiting migration here.
    fn select_first_offer_path(
        &mut self,
        id: &AgentId,
        to: &Name,
        reachability: Reachability,
    ) -> Option<NetworkPath> {
        let task = TaskKey::Migration(id.clone());
        let &OutboundMigration { wait, may_store_at_relays, .. } =
            self.agents().get_outbound_migration(id)?;
        if self.context.records.directory.get_active_member(to).is_none() {
            self.abort_migration(id, CancelReason::Fail(Error::Revoked(to.clone())));
            return None;
        }
        // Assigning the number now overlaps the commit with the liveness check.
        let path = match reachability {
            Reachability::Live(path) => {
                self.set_attempt_numbered(id, true);
                (may_store_at_relays || self.network_mut().check_liveness(&task, to, &path))
                    .then_some(path)
            }
            Reachability::Absent { error, .. } if !wait => {
                self.abort_migration(id, CancelReason::Fail(error.into_error(to)));
                return None;
            }
            reachability => {
                let path = reachability.into_any_path().filter(|_| may_store_at_relays);
                self.set_attempt_numbered(id, path.is_some());
                path
            }
        };
        if path.is_some() {
            self.agents.unsent_offers.remove(id);
            self.schedule_successors(id);
        } else if !wait {
            let (now, time) = (self.context.scheduler.now(), self.view().get_search_timeout(to));
            let deadline = *self.migrations.started_at.entry(id.clone()).or_insert(now) + time;
            self.context.scheduler.schedule_at(deadline, task);
            if deadline <= now {
                let reason = "it did not answer in time".into();
                self.abort_migration(
                    id,
                    CancelReason::Fail(Error::Unreachable { host: to.clone(), reason }),
                );
            }
        }
        path
    }

    /// Assigns or releases the attempt number of a migration that has sent no offer.
    fn set_attempt_numbered(&mut self, id: &AgentId, numbered: bool) {
        if self
            .agents()
            .get_outbound_migration(id)
            .is_none_or(|migration| migration.number.is_some() == numbered)
        {
            return;
        }
        let number = numbered.then(|| self.context.records.allocate_number(Counter::Serial));
        let mut agents = self.agents_mut();
        let Some(migration) = agents.get_outbound_migration_mut(id) else { return };
        let (to, old) = (migration.to.clone(), std::mem::replace(&mut migration.number, number));
        if let Some(number) = number {
            self.migrations.open.insert((to, number), id.clone());
            self.agents.unsent_offers.insert(id.clone());
        } else if let Some(old) = old {
            self.migrations.open.remove(&(to, old));
            self.agents.unsent_offers.remove(id);
        }
    }

    pub fn handle_image_loaded(&mut self, id: &AgentId, blob: u64, bytes: Option<Vec<u8>>) {
        let migration = self.agents().get_outbound_migration(id);
        let Some(OutboundMigration { to, credentials, image, kind, .. }) = migration
            .filter(|migration| migration.image.blob == blob && migration.cancel.is_none())
        else {
            return;
        };
        let (to, credentials) = (to.clone(), credentials.clone());
        let is_new_child = *kind != MigrationKind::Jump;
        let Some(bytes) = bytes.filter(|bytes| blake3::hash(bytes) == image.hash) else {
            let rejection =
                MigrationRejection::Image("its image was damaged on this host's disk".into());
            let error = Error::Refused { host: self.context.name.clone(), rejection };
            return self.cancel_migration(id, CancelReason::Fail(error));
        };
        let image = Image { language: image.language.clone(), bytes };
        if to == self.context.name {
            let is_resumed = image.language == SUSPENDED_LANGUAGE;
            let opened = if is_resumed {
                self.verify_suspended_image(&credentials, &image.bytes)
            } else {
                Ok((credentials, image))
            };
            let (credentials, image) = match opened {
                Ok(opened) => opened,
                Err(rejection) => return self.apply_migration_decision(id, Err(rejection)),
            };
            if is_resumed && let Some(migration) = self.agents_mut().get_outbound_migration_mut(id)
            {
                migration.credentials = credentials.clone();
            }
            let migration_id = MigrationId { from: to.clone(), number: blob };
            self.migrations
                .pending
                .insert(migration_id.clone(), PendingAdmission::Child(id.clone()));
            return self.context.action_queue.push_immediate(Action::Admit(InboundMigration {
                migration_id,
                credentials,
                from: to,
                is_new_child,
                is_resumed,
                image,
            }));
        }
        let path = self.context.scheduler.get_last_path(&TaskKey::Migration(id.clone())).cloned();
        let Some((path, attempt)) = path.zip(self.view().build_attempt(id)) else { return };
        let Some(payload) = self.build_image_payload(id, &path, image) else { return };
        let (mail, backlog) =
            (self.delivery().snapshot_mailbox(id), self.agents().snapshot_backlog(id));
        let blob_token = self.attachments_mut().upload_files_to_relays(&credentials, &path);
        let state =
            MigrationState { mail, backlog, seals: self.agents().get_seals(id), blob_token };
        let offer = Box::new(Offer {
            credentials,
            is_spawn: is_new_child,
            migration_state: state,
            payload,
        });
        let packet = match self.view().get_launch_order(id) {
            Some(order) => Packet::JobOffer(attempt, offer, order),
            None => Packet::Offer(attempt, offer),
        };
        self.network_mut().send_packet(&to, &path, packet);
    }

    /// Replaces any copy of the offer that relays store, in case its destination returns.
    pub fn cancel_offer_at_relays(&mut self, id: &AgentId) {
        let path = self.context.scheduler.get_last_path(&TaskKey::Migration(id.clone())).cloned();
        let to = self.agents().get_outbound_migration(id).map(|migration| migration.to.clone());
        if let (Some(path), Some(to), Some(attempt)) = (path, to, self.view().build_attempt(id)) {
            self.network_mut().send_packet(&to, &path, Packet::Cancel(attempt));
        }
    }
}
