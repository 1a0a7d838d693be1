//! One host's protocol state machine.
//!
//! `Node` owns the state of the [`components`] and routes calls, packets, tasks and events to them.
//! They follow four rules.
//!
//! - **A component calls only those below it.** It notifies the others with a `NodeEvent`.
//! - **Durable state is in tables.** All else is derived, so a restart only reloads the tables.
//! - **Pending work is a [`TaskKey`].** Polling a task is idempotent, so it is safe at any time.
//! - **Effects wait in the `ActionQueue`** until every earlier write is durable.

mod action;
mod action_queue;
mod admin;
mod agents;
mod api;
mod attachments;
mod channels;
mod cluster_sync;
mod components;
mod context;
mod delivery;
mod event;
#[cfg(test)]
mod fixture;
mod ingress;
mod job_queue;
mod membership;
mod messaging;
mod migration;
mod name_service;
mod network;
mod persistence;
mod records;
mod replication;
mod retention;
mod scheduler;
mod supervisor;

use std::time::Duration;

use chacha20::rand_core::Rng;

pub use self::action::{Action, InboundMigration, LinkId, MigrationId};
use self::admin::AdminCommandState;
pub use self::admin::inspect::ReplyHandle;
use self::agents::AgentsState;
pub use self::attachments::{BlobSource, RangeRequest};
use self::channels::Meetings;
use self::context::Context;
pub use self::context::payloads::StoredResult;
pub use self::context::quota::{ByteSize, MAX_SMALL_WRITE, StorageError, get_storage_cost};
pub use self::context::record_migration::{MAX_INLINE_RECORD_BYTES, migrate_record};
pub use self::context::usage::UndeliveredBytes;
use self::delivery::MessageRouter;
use self::job_queue::JobQueues;
use self::migration::MigrationTracker;
pub use self::migration::Settlement;
use self::name_service::NameServiceState;
pub use self::name_service::browsers::NamedAgent;
pub use self::name_service::cluster::NameServerKeys;
use self::network::NetworkState;
pub use self::network::path::LinkState;
pub use self::network::peer_status::QueuedCounts;
use self::replication::ReplicationState;
use self::scheduler::TaskKey;
pub use self::supervisor::RecoverySummary;
use crate::{Batch, Limits, Name, OpenError, Persisted, RecordKind, SecretKey, Time};

/// A host's configuration, which is not stored in its records.
#[derive(Clone, Debug)]
pub struct Config {
    /// The host name.
    pub name: Name,
    /// The owner's name, unless the host was invited as a device of another owner.
    pub owner: Name,
    /// The address at which peers can dial it, if any.
    pub address: Option<String>,
    /// Every key that it has had, oldest first. Adding one rotates to it.
    pub keys: Vec<SecretKey>,
    /// Fresh random bytes. Reusing them would expose the contents of relayed packets.
    pub entropy: [u8; 32],
    /// The queue capacities.
    pub limits: Limits,
}

/// The protocol state machine of one host.
///
/// After any call, drain [`poll_action`](Self::poll_action) and then commit
/// [`take_batch`](Self::take_batch). Whatever the host writes because of a call or an action
/// belongs in the same transaction as that batch.
pub struct Node {
    context: Context,
    network: NetworkState,
    replication: ReplicationState,
    agents: AgentsState,
    admin_commands: AdminCommandState,
    router: MessageRouter,
    migrations: MigrationTracker,
    names: NameServiceState,
    job_queues: JobQueues,
    meetings: Meetings,
}

impl Node {
    /// Rebuilds a node from all `stored` records except blobs. With none, it founds a single-member
    /// network.
    pub fn open(
        config: Config,
        now: Time,
        stored: impl IntoIterator<Item = (Vec<u8>, Vec<u8>)>,
    ) -> Result<Self, OpenError> {
        let mut context = Context::new(&config, now)?;
        let mut node = Self {
            network: NetworkState::new(context.rng.next_u64()),
            context,
            replication: ReplicationState::default(),
            agents: AgentsState::default(),
            admin_commands: AdminCommandState::default(),
            router: MessageRouter::default(),
            migrations: MigrationTracker::default(),
            names: NameServiceState::default(),
            job_queues: JobQueues::default(),
            meetings: Meetings::default(),
        };
        let damaged = node.load_records(stored)?;
        // With its only record of a member lost, a host must not found a new network by mistake.
        if !damaged.is_empty() && node.context.get_member(&config.name).is_none() {
            return Err(OpenError::Damaged(RecordKind::Member));
        }
        node.membership_mut().initialize_membership(config.owner, config.address)?;
        node.replication_mut().resume_identity();
        node.supervisor_mut().resume_local_agents();
        node.delivery_mut().resume_mail();
        node.agents_mut().resume_reports();
        node.network_mut().resume_relaying();
        node.admin_mut().resume_admin_commands();
        node.name_service_mut().remove_transient_proxies();
        for damage in damaged {
            node.supervisor_mut().quarantine_agent(damage);
            node.dispatch_events();
        }
        node.network_mut().select_hubs();
        node.network_mut().start_initial_sync();
        node.context.scheduler.schedule_now(TaskKey::NameServerHandover);
        node.context.scheduler.schedule_now(TaskKey::Revocations);
        node.job_queue_mut().schedule_job_queues();
        node.context.scheduler.schedule_now(TaskKey::Sweep);
        node.dispatch_events();
        Ok(node)
    }

    /// Sets the current time. Call it first, whenever the host wakes.
    pub fn advance_time(&mut self, now: Time) {
        // Timers count only forward steps, so setting the clock back delays no retry.
        self.context.scheduler.advance_time(now.duration_since(self.context.now));
        self.context.now = now;
    }

    /// Returns how long the host may sleep if no event occurs.
    pub fn compute_next_timeout(&self) -> Duration {
        self.context.scheduler.compute_next_timeout()
    }

    /// Polls the ready tasks and returns the next action for the host.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.name_service_mut().publish_changed_names();
        self.poll_tasks();
        if self.context.action_queue.has_held_actions() && !self.has_changed_records() {
            self.context.action_queue.hold_for_earlier_batches();
        }
        // With no change there would be no batch to end the charge.
        if self.context.storage.reserved_bytes > 0 && !self.has_changed_records() {
            self.context.storage.reserved_bytes = 0;
        }
        loop {
            match self.context.action_queue.pop()? {
                // The agent was killed while its admission was being committed.
                Action::Start(id) if !self.context.records.local_agents.contains_key(&id) => {}
                Action::Start(id) if self.job_queue_mut().defer_agent_start(&id) => {}
                Action::Admit(migration) => {
                    if let Some(migration) =
                        self.replication_mut().defer_inbound_migration(migration)
                    {
                        return Some(Action::Admit(migration));
                    }
                }
                action => return Some(action),
            }
        }
    }

    /// Returns whether [`take_batch`](Self::take_batch) would return a batch.
    pub fn has_batch(&mut self) -> bool {
        self.has_changed_records()
    }

    /// Returns whether any action waits for the next batch. If none does, the commit is not urgent.
    pub fn is_awaiting_batch(&self) -> bool {
        self.context.action_queue.has_held_actions()
    }

    /// The writes made since the last batch, if any.
    pub fn take_batch(&mut self) -> Option<Batch> {
        self.name_service_mut().publish_changed_names();
        let has_changes = self.has_changed_records();
        self.replication_mut().add_checkpoints_to_batch(has_changes);
        self.context.storage.reserved_bytes = 0;
        self.has_changed_records().then(|| Batch {
            writes: self.drain_changed_records(),
            number: self.context.action_queue.hold_for_new_batch(),
        })
    }

    /// Releases the actions that were waiting for the batch that `proof` confirms.
    pub fn handle_persisted(&mut self, proof: Persisted) {
        self.context.action_queue.release_committed(proof);
    }

    fn poll_tasks(&mut self) {
        while let Some(task) = self.context.scheduler.pop_ready_task() {
            match task {
                TaskKey::Link(link) => self.network_mut().poll_link(link),
                TaskKey::Dial(host) => self.network_mut().redial_host(&host),
                TaskKey::Verification => self.replication_mut().poll_verification(),
                TaskKey::ProgressBroadcast => self.network_mut().broadcast_progress(),
                TaskKey::PeerProgressSave => self.replication_mut().save_peer_progress(),
                TaskKey::InitialSync => self.supervisor_mut().poll_initial_sync(),
                TaskKey::AdminCommands(host) => self.admin_mut().poll_admin_commands(&host),
                TaskKey::NameServerHandover => self.name_service_mut().poll_name_server_handover(),
                TaskKey::Presence(host) => self.network_mut().poll_presence(&host),
                TaskKey::ClusterKv => self.cluster_sync_mut().poll_cluster_kv(),
                TaskKey::JoinRequest => self.membership_mut().poll_join_request(),
                TaskKey::Expiry(id) => self.supervisor_mut().check_expiry(&id),
                TaskKey::Output(id) => self.agents_mut().poll_output(&id),
                TaskKey::Envelope(key) => self.delivery_mut().poll_envelope(&key),
                TaskKey::Meeting(number) => self.channels_mut().poll_meeting(number),
                TaskKey::ChannelRequest(id) => self.channels_mut().poll_channel_request(&id),
                TaskKey::Migration(id) if self.supervisor_mut().defer_outbound_migration(&id) => {}
                TaskKey::Migration(id) => self.migration_mut().poll_migration(&id),
                TaskKey::Report(id) => {
                    let awaited_host = self.messaging().get_awaited_host(&id).cloned();
                    self.agents_mut().poll_report(&id, awaited_host);
                }
                TaskKey::JobQueues => self.job_queue_mut().poll_job_queues(),
                TaskKey::QueueReport(id) => self.job_queue_mut().poll_queue_report(&id),
                TaskKey::Revocations => self.agents_mut().poll_revocations(),
                TaskKey::RevocationCheck(id) => self.agents_mut().poll_revocation_check(&id),
                TaskKey::Lookup(id) => self.messaging_mut().poll_lookup(&id),
                TaskKey::NameRequest(requester) => {
                    self.name_service_mut().poll_name_request(&requester)
                }
                TaskKey::Locate(id) => self.delivery_mut().poll_locate(&id),
                TaskKey::Sweep => self.sweep_expired_records(),
                TaskKey::PathProbe => {}
            }
            self.dispatch_events();
        }
    }
}
