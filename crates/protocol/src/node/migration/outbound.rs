//! The source's side: starting a migration, and each way that it can end.

use std::task::Poll;
use std::time::Duration;

use wayfare_engine::agent::DeliveryOptions;

use super::suspension::SUSPENDED_LANGUAGE;
use crate::node::action::Action;
use crate::node::agents::build_killed_status;
use crate::node::agents::migration_record::{
    CancelReason, ForwardingEntry, MigrationKind, MigrationOutcome, OutboundMigration, StoredImage,
};
use crate::node::components::{Migration, MigrationMut};
use crate::node::records::Counter;
use crate::node::scheduler::TaskKey;
use crate::store::Blob;
use crate::types::limits::MAX_IMAGE;
use crate::wire::MigrationDecision;
use crate::wire::envelope::AgentLocation;
use crate::{AgentExit, AgentId, Credentials, Error, Image, MigrationRejection, Name};

/// Only the destination can end an offer stored at a relay, so its deadline cannot be enforced. A
/// dial-out host may be offline by then, so it stores the offer anyway if the timeout is at least
/// this long.
const MIN_STORE_AND_FORWARD_TIMEOUT: Duration = Duration::from_secs(60);

impl<'a> Migration<'a> {
    pub fn validate_migration(
        self,
        id: &AgentId,
        host: &str,
        image: &Image,
    ) -> Result<(&'a Credentials, Name), Error> {
        let agent_record = self.agents().get_active_agent(id)?;
        if agent_record.outcome.is_some() {
            return Err(Error::Busy(id.clone()));
        }
        self.check_image_size(id, image.bytes.len())?;
        let to = self.context.find_host(host)?;
        self.context.check_migration_space(image.bytes.len())?;
        Ok((&agent_record.credentials, to))
    }

    /// See [`Node::check_image_size`](crate::Node::check_image_size).
    pub fn check_image_size(self, id: &AgentId, size: usize) -> Result<(), Error> {
        let has_begun =
            self.context.records.local_agents.get(id).is_some_and(|it| it.outcome.is_some());
        if size > MAX_IMAGE && !has_begun {
            return Err(Error::from_exceeded_limit("the bytes of the agent's image", MAX_IMAGE));
        }
        Ok(())
    }
}

impl MigrationMut<'_> {
    /// See [`Node::start_jump`](crate::Node::start_jump).
    pub fn start_jump(
        &mut self,
        id: &AgentId,
        host: &str,
        options: DeliveryOptions,
        image: Image,
    ) -> Result<(), Error> {
        let (credentials, to) = self.view().validate_migration(id, host, &image)?;
        if to == self.context.name {
            self.complete_migration_request(id, Ok(id.clone()));
            return Ok(());
        }
        let credentials = credentials.with_hop(&self.context.name, &to, &self.context.key)?;
        self.set_outcome(id, MigrationOutcome::Pending);
        self.store_image_and_migrate(credentials, to, MigrationKind::Jump, options, image);
        Ok(())
    }

    /// See [`Node::submit_agent`](crate::Node::submit_agent).
    pub fn submit_agent(
        &mut self,
        parent: &AgentId,
        host: &str,
        options: DeliveryOptions,
        children: Option<u32>,
        image: Image,
    ) -> Result<(), Error> {
        let (_, to) = self.view().validate_migration(parent, host, &image)?;
        if options.wait && options.timeout.is_none() && to != self.context.name {
            let id = self.submit_unawaited(parent, host, options, children, image)?;
            self.complete_migration_request(parent, Ok(id));
        } else {
            let credentials = self.create_child(parent, &to, children)?;
            self.store_image_and_migrate(
                credentials,
                to,
                MigrationKind::AwaitedChild,
                options,
                image,
            );
            self.set_outcome(parent, MigrationOutcome::Pending);
        }
        Ok(())
    }

    /// See [`Node::submit_unawaited`](crate::Node::submit_unawaited).
    pub fn submit_unawaited(
        &mut self,
        parent: &AgentId,
        host: &str,
        options: DeliveryOptions,
        children: Option<u32>,
        image: Image,
    ) -> Result<AgentId, Error> {
        self.submit_child(parent, host, options, children, image, MigrationKind::QueuedChild)
    }

    /// See [`Node::submit_job_copy`](crate::Node::submit_job_copy).
    pub fn submit_job_copy(
        &mut self,
        job: &AgentId,
        host: &str,
        options: DeliveryOptions,
        children: u32,
        image: Image,
        has_waited: bool,
    ) -> Result<AgentId, Error> {
        let kind = MigrationKind::JobCopy { has_waited };
        self.submit_child(job, host, options, Some(children), image, kind)
    }

    fn submit_child(
        &mut self,
        parent: &AgentId,
        host: &str,
        options: DeliveryOptions,
        children: Option<u32>,
        image: Image,
        kind: MigrationKind,
    ) -> Result<AgentId, Error> {
        let (_, to) = self.view().validate_migration(parent, host, &image)?;
        let credentials = self.create_child(parent, &to, children)?;
        let id = credentials.id().clone();
        self.store_image_and_migrate(credentials, to, kind, options, image);
        self.agents_mut().start_reporting(&id);
        Ok(id)
    }

    /// Creates a child as a local agent, and returns the credentials that it will have on host
    /// `to`.
    fn create_child(
        &mut self,
        parent: &AgentId,
        to: &Name,
        children: Option<u32>,
    ) -> Result<Credentials, Error> {
        let id = self.agents_mut().allocate_agent_id();
        let child = self.agents().get_active_agent(parent)?.credentials.for_child(
            id,
            children,
            &self.context.key,
        )?;
        let is_local = *to == self.context.name;
        let credentials = if is_local {
            child.clone()
        } else {
            child.with_hop(&self.context.name, to, &self.context.key)?
        };
        if let Some(agent_record) = self.context.records.local_agents.get_mut(parent) {
            agent_record.credentials.charge_for_child(&child);
        }
        self.agents_mut().add_local_agent(child.clone());
        self.delivery_mut().initialize_child_contacts(&child);
        Ok(credentials)
    }

    /// See [`Node::poll_migration_outcome`](crate::Node::poll_migration_outcome).
    pub fn poll_migration_outcome(&mut self, id: &AgentId) -> Option<Poll<Result<AgentId, Error>>> {
        if let MigrationOutcome::Pending =
            self.context.records.local_agents.get(id)?.outcome.as_ref()?
        {
            return Some(self.context.block_agent(id));
        }
        match self.context.records.local_agents.get_mut(id)?.outcome.take()? {
            MigrationOutcome::Ready(result) => Some(Poll::Ready(result)),
            MigrationOutcome::Pending => None,
        }
    }

    pub(super) fn store_image(&mut self, id: &AgentId, image: Image) -> StoredImage {
        let Image { language, bytes } = image;
        let blob = self.context.records.allocate_number(Counter::Serial);
        let (size, hash) = (bytes.len(), blake3::hash(&bytes).into());
        self.context.records.blobs.insert(Blob::Image(id.clone(), blob), bytes);
        self.context.charge_space(size);
        StoredImage { language, blob, size, hash }
    }

    /// Starts migrating a suspended agent. If that fails, the agent keeps its image.
    pub fn migrate_suspended_agent(
        &mut self,
        credentials: Credentials,
        to: Name,
        image: StoredImage,
        wait: bool,
    ) {
        self.begin_migration(
            credentials,
            to,
            MigrationKind::Jump,
            DeliveryOptions { wait, timeout: None },
            image,
        );
    }

    fn store_image_and_migrate(
        &mut self,
        credentials: Credentials,
        to: Name,
        kind: MigrationKind,
        options: DeliveryOptions,
        image: Image,
    ) {
        let image = self.store_image(credentials.id(), image);
        self.begin_migration(credentials, to, kind, options, image);
    }

    fn begin_migration(
        &mut self,
        credentials: Credentials,
        to: Name,
        kind: MigrationKind,
        DeliveryOptions { wait, timeout }: DeliveryOptions,
        image: StoredImage,
    ) {
        let id = credentials.id().clone();
        let dials_out = self.context.get_own_member().address().is_none();
        if to != self.context.name {
            self.network_mut().reset_reachability(&to);
            self.agents_mut().mark_family_distributed(credentials.root());
        }
        let migration = OutboundMigration {
            to,
            credentials,
            kind,
            wait,
            deadline: timeout.map(|timeout| self.context.now + timeout),
            may_store_at_relays: wait
                && timeout
                    .is_none_or(|timeout| dials_out && timeout >= MIN_STORE_AND_FORWARD_TIMEOUT),
            image,
            number: None,
            cancel: None,
            is_unresolvable: false,
        };
        self.migrations.copies.insert(&migration, self.context.scheduler.now());
        if let Some(agent_record) = self.context.records.local_agents.get_mut(&id) {
            agent_record.outbound_migration = Some(Box::new(migration));
        }
        self.agents_mut().schedule_report(&id);
        self.context.scheduler.schedule_now(TaskKey::Migration(id));
    }

    fn set_outcome(&mut self, id: &AgentId, outcome: MigrationOutcome) {
        if let Some(agent_record) = self.context.records.local_agents.get_mut(id) {
            agent_record.outcome = Some(outcome);
        }
    }

    fn complete_migration_request(&mut self, id: &AgentId, result: Result<AgentId, Error>) {
        self.set_outcome(id, MigrationOutcome::Ready(result));
        self.context.wake_agent(id);
    }

    pub fn handle_migration_decision(
        &mut self,
        host: &Name,
        number: u64,
        decision: MigrationDecision,
    ) {
        if let Some(id) = self.migrations.open.get(&(host.clone(), number)).cloned() {
            self.apply_migration_decision(&id, decision);
        }
    }

    pub(super) fn apply_migration_decision(&mut self, id: &AgentId, decision: MigrationDecision) {
        let Some(OutboundMigration { to, cancel, .. }) = self.agents().get_outbound_migration(id)
        else {
            return;
        };
        let failure = match (decision, cancel.clone()) {
            (Ok(()), _) => return self.complete_migration(id),
            (Err(_), Some(end @ CancelReason::End(_)))
            | (Err(MigrationRejection::Cancelled), Some(end)) => end,
            (Err(MigrationRejection::Killed), _) => CancelReason::End(build_killed_status()),
            (Err(rejection), _) => {
                CancelReason::Fail(Error::Refused { host: to.clone(), rejection })
            }
        };
        self.abort_migration(id, failure);
    }

    /// Completes a migration that the destination has accepted.
    pub(super) fn complete_migration(&mut self, id: &AgentId) {
        let Some(OutboundMigration { to, credentials, kind, .. }) =
            self.remove_outbound_migration(id)
        else {
            return;
        };
        let location = AgentLocation { host: to.clone(), hops: credentials.hops() };
        if let Some(parent) = credentials.parent().filter(|_| kind != MigrationKind::Jump) {
            self.delivery_mut().record_peer_location(parent, id, &location);
            if kind == MigrationKind::AwaitedChild {
                self.complete_migration_request(parent, Ok(id.clone()));
            }
        }
        if to == self.context.name {
            if self.agents().is_agent_suspended(id) {
                self.resume_agent_locally(credentials);
            } else {
                self.agents_mut().start_reporting(id);
            }
            self.delivery_mut().retry_envelopes_to(id);
            return self.context.action_queue.push_after_commit(Action::Start(id.clone()));
        }
        self.agents_mut().record_agent_arrival(&credentials, &to);
        self.agents_mut().remove_pending_report(id);
        self.remove_local_agent(
            id,
            Some(ForwardingEntry {
                next_location: Some(location),
                until: credentials.get_retention_deadline(),
            }),
        );
        self.context.action_queue.push_immediate(Action::Migrated(id.clone()));
    }

    /// Ends a migration that definitely did not happen.
    pub fn abort_migration(&mut self, id: &AgentId, reason: CancelReason) {
        let Some(OutboundMigration { credentials, kind, image, .. }) =
            self.remove_outbound_migration(id)
        else {
            return;
        };
        if let Some(parent) = credentials.parent().filter(|_| kind == MigrationKind::AwaitedChild) {
            // No agent has the child's id yet, so it is removed without a forwarding entry.
            self.remove_local_agent(id, None);
            if let Some(agent_record) = self.context.records.local_agents.get_mut(parent) {
                agent_record.credentials.refund_child(&credentials);
            }
            let error = match reason {
                CancelReason::Fail(error) => error,
                CancelReason::End(_) => Error::UnknownAgent(id.to_string()),
            };
            return self.complete_migration_request(parent, Err(error));
        }
        match reason {
            CancelReason::End(ending) => self.terminate_agent(id, ending),
            CancelReason::Fail(error) if kind.is_unawaited_child() => {
                self.terminate_agent(id, AgentExit::from_migration_error(&error));
            }
            CancelReason::Fail(error) => {
                if image.language == SUSPENDED_LANGUAGE {
                    self.record_suspension_error(id, error);
                } else {
                    self.complete_migration_request(id, Err(error));
                }
                self.delivery_mut().retry_envelopes_to(id);
                self.agents_mut().schedule_report(id);
            }
        }
    }

    fn remove_outbound_migration(&mut self, id: &AgentId) -> Option<OutboundMigration> {
        self.schedule_successors(id);
        let migration =
            *self.context.records.local_agents.get_mut(id)?.outbound_migration.take()?;
        self.migrations.copies.remove(&migration);
        if !self.agents().is_agent_suspended(id) {
            self.context.records.blobs.remove(Blob::Image(id.clone(), migration.image.blob));
        }
        if let Some(number) = migration.number {
            self.migrations.open.remove(&(migration.to.clone(), number));
        }
        self.agents.unsent_offers.remove(id);
        self.migrations.started_at.remove(id);
        self.migrations.partial_offers.remove(id);
        self.context.scheduler.remove_task(&TaskKey::Migration(id.clone()));
        Some(migration)
    }

    /// Aborts the migration if that is safe, and otherwise asks the destination to reject it.
    pub(super) fn cancel_migration(&mut self, id: &AgentId, reason: CancelReason) {
        let Some(migration) = self.agents().get_outbound_migration(id) else { return };
        if !self.agents().may_have_sent_offer(migration) {
            return self.abort_migration(id, reason);
        }
        if let Some(migration) = self.agents_mut().get_outbound_migration_mut(id)
            && !matches!(migration.cancel, Some(CancelReason::End(_)))
        {
            migration.cancel = Some(reason);
            self.context.scheduler.schedule_now(TaskKey::Migration(id.clone()));
        }
    }

    /// A reinstalled `host` would treat an offer as new, although the agent may have run there and
    /// moved on. Migrations that may have reached it stay in doubt until they are settled or
    /// killed.
    pub fn mark_migrations_unresolvable(&mut self, host: &Name) {
        let open = self.migrations.open.range((host.clone(), 0)..=(host.clone(), u64::MAX));
        let sent = open.map(|(_, id)| id).filter(|id| !self.agents.unsent_offers.contains(id));
        for id in sent.cloned().collect::<Vec<_>>() {
            if let Some(migration) = self.agents_mut().get_outbound_migration_mut(&id) {
                migration.is_unresolvable = true;
            }
            self.agents_mut().schedule_report(&id);
        }
    }

    /// Returns whether agent `id` can end immediately. A migrating agent ends when its migration is
    /// aborted.
    pub(super) fn cancel_migration_for_exit(&mut self, id: &AgentId, ending: &AgentExit) -> bool {
        let is_leaving = self.agents().is_leaving(id);
        self.cancel_migration(id, CancelReason::End(ending.clone()));
        !is_leaving
    }
}
