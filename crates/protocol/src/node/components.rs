//! The components and their dependencies, from the lowest to the highest.
//!
//! A component's methods are defined on two views: `X` for queries and `XMut` for updates. A view
//! borrows the context, the component's own state and the state of the components that it calls.
//! It has no access to a higher component, which it can only notify with a `NodeEvent`.

use crate::node::Node;
use crate::node::admin::AdminCommandState;
use crate::node::agents::AgentsState;
use crate::node::channels::Meetings;
use crate::node::context::Context;
use crate::node::delivery::MessageRouter;
use crate::node::job_queue::JobQueues;
use crate::node::migration::MigrationTracker;
use crate::node::name_service::NameServiceState;
use crate::node::network::NetworkState;
use crate::node::replication::ReplicationState;

/// Defines a method that borrows the listed fields as a view.
macro_rules! define_accessor {
    (mut $method:ident -> $view:ident { $($field:ident),+ }) => {
        pub(super) fn $method(&mut self) -> $view<'_> {
            $view { $($field: &mut self.$field),+ }
        }
    };
    ($method:ident -> $view:ident<$lifetime:lifetime> { $($field:ident),+ }) => {
        pub(super) fn $method(&self) -> $view<$lifetime> {
            $view { $($field: &self.$field),+ }
        }
    };
}

/// Queries: links, brokers and relays.
#[derive(Clone, Copy)]
pub(super) struct Network<'a> {
    pub context: &'a Context,
    pub network: &'a NetworkState,
}

/// Updates: links, brokers and relays.
pub(super) struct NetworkMut<'a> {
    pub context: &'a mut Context,
    pub network: &'a mut NetworkState,
}

impl NetworkMut<'_> {
    define_accessor! { view -> Network<'_> { context, network } }
}

/// Queries: replicated records and store verification.
#[derive(Clone, Copy)]
pub(super) struct Replication<'a> {
    pub context: &'a Context,
    pub network: &'a NetworkState,
    pub replication: &'a ReplicationState,
}

/// Updates: replicated records and store verification.
pub(super) struct ReplicationMut<'a> {
    pub context: &'a mut Context,
    pub network: &'a mut NetworkState,
    pub replication: &'a mut ReplicationState,
}

impl<'a> Replication<'a> {
    define_accessor! { network -> Network<'a> { context, network } }
}

impl ReplicationMut<'_> {
    define_accessor! { network -> Network<'_> { context, network } }
    define_accessor! { mut network_mut -> NetworkMut { context, network } }
    define_accessor! { view -> Replication<'_> { context, network, replication } }
}

/// Queries: handshakes, invitations and joining.
#[derive(Clone, Copy)]
pub(super) struct Membership<'a> {
    pub context: &'a Context,
}

/// Updates: handshakes, invitations and joining.
pub(super) struct MembershipMut<'a> {
    pub context: &'a mut Context,
    pub network: &'a mut NetworkState,
    pub replication: &'a mut ReplicationState,
}

impl MembershipMut<'_> {
    define_accessor! { network -> Network<'_> { context, network } }
    define_accessor! { mut network_mut -> NetworkMut { context, network } }
    define_accessor! { replication -> Replication<'_> { context, network, replication } }
    define_accessor! { mut replication_mut -> ReplicationMut { context, network, replication } }
    define_accessor! { view -> Membership<'_> { context } }
}

/// Queries: local agents and their reports.
#[derive(Clone, Copy)]
pub(super) struct Agents<'a> {
    pub context: &'a Context,
    pub agents: &'a AgentsState,
}

/// Updates: local agents and their reports.
pub(super) struct AgentsMut<'a> {
    pub context: &'a mut Context,
    pub network: &'a mut NetworkState,
    pub agents: &'a mut AgentsState,
}

impl AgentsMut<'_> {
    define_accessor! { mut network_mut -> NetworkMut { context, network } }
    define_accessor! { view -> Agents<'_> { context, agents } }
}

/// Queries: admin commands and remote queries.
#[derive(Clone, Copy)]
pub(super) struct Admin<'a> {
    pub context: &'a Context,
    pub network: &'a NetworkState,
    pub agents: &'a AgentsState,
    pub admin_commands: &'a AdminCommandState,
}

/// Updates: admin commands and remote queries.
pub(super) struct AdminMut<'a> {
    pub context: &'a mut Context,
    pub network: &'a mut NetworkState,
    pub agents: &'a mut AgentsState,
    pub admin_commands: &'a mut AdminCommandState,
}

impl<'a> Admin<'a> {
    define_accessor! { agents -> Agents<'a> { context, agents } }
}

impl AdminMut<'_> {
    define_accessor! { mut network_mut -> NetworkMut { context, network } }
    define_accessor! { view -> Admin<'_> { context, network, agents, admin_commands } }
}

/// Queries: the files that agents carry.
#[derive(Clone, Copy)]
pub(super) struct Attachments<'a> {
    pub context: &'a Context,
    pub network: &'a NetworkState,
}

/// Updates: the files that agents carry.
pub(super) struct AttachmentsMut<'a> {
    pub context: &'a mut Context,
    pub network: &'a mut NetworkState,
    pub agents: &'a mut AgentsState,
}

impl<'a> Attachments<'a> {
    define_accessor! { network -> Network<'a> { context, network } }
}

impl AttachmentsMut<'_> {
    define_accessor! { mut network_mut -> NetworkMut { context, network } }
    define_accessor! { agents -> Agents<'_> { context, agents } }
    define_accessor! { view -> Attachments<'_> { context, network } }
}

/// Queries: mailboxes and the routing of envelopes.
#[derive(Clone, Copy)]
pub(super) struct Delivery<'a> {
    pub context: &'a Context,
    pub agents: &'a AgentsState,
    pub router: &'a MessageRouter,
}

/// Updates: mailboxes and the routing of envelopes.
pub(super) struct DeliveryMut<'a> {
    pub context: &'a mut Context,
    pub network: &'a mut NetworkState,
    pub agents: &'a mut AgentsState,
    pub router: &'a mut MessageRouter,
}

impl<'a> Delivery<'a> {
    define_accessor! { agents -> Agents<'a> { context, agents } }
}

impl DeliveryMut<'_> {
    define_accessor! { network -> Network<'_> { context, network } }
    define_accessor! { mut network_mut -> NetworkMut { context, network } }
    define_accessor! { agents -> Agents<'_> { context, agents } }
    define_accessor! { mut agents_mut -> AgentsMut { context, network, agents } }
    define_accessor! { view -> Delivery<'_> { context, agents, router } }
}

/// Queries: migration and removal of agents.
#[derive(Clone, Copy)]
pub(super) struct Migration<'a> {
    pub context: &'a Context,
    pub network: &'a NetworkState,
    pub agents: &'a AgentsState,
    pub migrations: &'a MigrationTracker,
}

/// Updates: migration and removal of agents.
pub(super) struct MigrationMut<'a> {
    pub context: &'a mut Context,
    pub network: &'a mut NetworkState,
    pub agents: &'a mut AgentsState,
    pub router: &'a mut MessageRouter,
    pub migrations: &'a mut MigrationTracker,
}

impl<'a> Migration<'a> {
    define_accessor! { network -> Network<'a> { context, network } }
    define_accessor! { agents -> Agents<'a> { context, agents } }
}

impl MigrationMut<'_> {
    define_accessor! { network -> Network<'_> { context, network } }
    define_accessor! { mut network_mut -> NetworkMut { context, network } }
    define_accessor! { agents -> Agents<'_> { context, agents } }
    define_accessor! { mut agents_mut -> AgentsMut { context, network, agents } }
    define_accessor! { mut attachments_mut -> AttachmentsMut { context, network, agents } }
    define_accessor! { delivery -> Delivery<'_> { context, agents, router } }
    define_accessor! { mut delivery_mut -> DeliveryMut { context, network, agents, router } }
    define_accessor! { view -> Migration<'_> { context, network, agents, migrations } }
}

/// Queries: network-wide names.
#[derive(Clone, Copy)]
pub(super) struct NameService<'a> {
    pub context: &'a Context,
    pub network: &'a NetworkState,
    pub agents: &'a AgentsState,
    pub router: &'a MessageRouter,
    pub migrations: &'a MigrationTracker,
    pub names: &'a NameServiceState,
}

/// Updates: network-wide names.
pub(super) struct NameServiceMut<'a> {
    pub context: &'a mut Context,
    pub network: &'a mut NetworkState,
    pub replication: &'a mut ReplicationState,
    pub agents: &'a mut AgentsState,
    pub router: &'a mut MessageRouter,
    pub migrations: &'a mut MigrationTracker,
    pub names: &'a mut NameServiceState,
}

impl<'a> NameService<'a> {
    define_accessor! { agents -> Agents<'a> { context, agents } }
}

impl NameServiceMut<'_> {
    define_accessor! { mut network_mut -> NetworkMut { context, network } }
    define_accessor! { mut replication_mut -> ReplicationMut { context, network, replication } }
    define_accessor! { mut membership_mut -> MembershipMut { context, network, replication } }
    define_accessor! { agents -> Agents<'_> { context, agents } }
    define_accessor! { mut agents_mut -> AgentsMut { context, network, agents } }
    define_accessor! { delivery -> Delivery<'_> { context, agents, router } }
    define_accessor! { migration -> Migration<'_> { context, network, agents, migrations } }
    define_accessor! { mut migration_mut -> MigrationMut { context, network, agents, router, migrations } }
    define_accessor! { view -> NameService<'_> { context, network, agents, router, migrations, names } }
}

/// Queries: sending and receiving by address.
#[derive(Clone, Copy)]
pub(super) struct Messaging<'a> {
    pub context: &'a Context,
    pub network: &'a NetworkState,
    pub agents: &'a AgentsState,
    pub router: &'a MessageRouter,
    pub migrations: &'a MigrationTracker,
    pub names: &'a NameServiceState,
}

/// Updates: sending and receiving by address.
pub(super) struct MessagingMut<'a> {
    pub context: &'a mut Context,
    pub network: &'a mut NetworkState,
    pub replication: &'a mut ReplicationState,
    pub agents: &'a mut AgentsState,
    pub router: &'a mut MessageRouter,
    pub migrations: &'a mut MigrationTracker,
    pub names: &'a mut NameServiceState,
}

impl<'a> Messaging<'a> {
    define_accessor! { agents -> Agents<'a> { context, agents } }
    define_accessor! { delivery -> Delivery<'a> { context, agents, router } }
    define_accessor! { name_service -> NameService<'a> { context, network, agents, router, migrations, names } }
}

impl MessagingMut<'_> {
    define_accessor! { mut network_mut -> NetworkMut { context, network } }
    define_accessor! { agents -> Agents<'_> { context, agents } }
    define_accessor! { mut agents_mut -> AgentsMut { context, network, agents } }
    define_accessor! { delivery -> Delivery<'_> { context, agents, router } }
    define_accessor! { mut delivery_mut -> DeliveryMut { context, network, agents, router } }
    define_accessor! { mut name_service_mut -> NameServiceMut { context, network, replication, agents, router, migrations, names } }
    define_accessor! { view -> Messaging<'_> { context, network, agents, router, migrations, names } }
}

/// Queries: kills, expiry and deferred starts.
#[derive(Clone, Copy)]
pub(super) struct Supervisor<'a> {
    pub context: &'a Context,
    pub network: &'a NetworkState,
    pub replication: &'a ReplicationState,
    pub agents: &'a AgentsState,
    pub admin_commands: &'a AdminCommandState,
}

/// Updates: kills, expiry and deferred starts.
pub(super) struct SupervisorMut<'a> {
    pub context: &'a mut Context,
    pub network: &'a mut NetworkState,
    pub replication: &'a mut ReplicationState,
    pub agents: &'a mut AgentsState,
    pub admin_commands: &'a mut AdminCommandState,
    pub router: &'a mut MessageRouter,
    pub migrations: &'a mut MigrationTracker,
}

impl<'a> Supervisor<'a> {
    define_accessor! { replication -> Replication<'a> { context, network, replication } }
    define_accessor! { agents -> Agents<'a> { context, agents } }
    define_accessor! { admin -> Admin<'a> { context, network, agents, admin_commands } }
}

impl SupervisorMut<'_> {
    define_accessor! { network -> Network<'_> { context, network } }
    define_accessor! { mut network_mut -> NetworkMut { context, network } }
    define_accessor! { replication -> Replication<'_> { context, network, replication } }
    define_accessor! { mut replication_mut -> ReplicationMut { context, network, replication } }
    define_accessor! { agents -> Agents<'_> { context, agents } }
    define_accessor! { mut agents_mut -> AgentsMut { context, network, agents } }
    define_accessor! { admin -> Admin<'_> { context, network, agents, admin_commands } }
    define_accessor! { mut migration_mut -> MigrationMut { context, network, agents, router, migrations } }
    define_accessor! { view -> Supervisor<'_> { context, network, replication, agents, admin_commands } }
}

/// Queries: the queued copies of jobs.
#[derive(Clone, Copy)]
pub(super) struct JobQueue<'a> {
    pub context: &'a Context,
    pub network: &'a NetworkState,
    pub replication: &'a ReplicationState,
    pub agents: &'a AgentsState,
    pub admin_commands: &'a AdminCommandState,
    pub migrations: &'a MigrationTracker,
    pub job_queues: &'a JobQueues,
}

/// Updates: the queued copies of jobs.
pub(super) struct JobQueueMut<'a> {
    pub context: &'a mut Context,
    pub network: &'a mut NetworkState,
    pub replication: &'a mut ReplicationState,
    pub agents: &'a mut AgentsState,
    pub admin_commands: &'a mut AdminCommandState,
    pub router: &'a mut MessageRouter,
    pub migrations: &'a mut MigrationTracker,
    pub names: &'a mut NameServiceState,
    pub job_queues: &'a mut JobQueues,
}

impl<'a> JobQueue<'a> {
    define_accessor! { agents -> Agents<'a> { context, agents } }
    define_accessor! { migration -> Migration<'a> { context, network, agents, migrations } }
    define_accessor! { supervisor -> Supervisor<'a> { context, network, replication, agents, admin_commands } }
}

impl JobQueueMut<'_> {
    define_accessor! { mut network_mut -> NetworkMut { context, network } }
    define_accessor! { agents -> Agents<'_> { context, agents } }
    define_accessor! { mut agents_mut -> AgentsMut { context, network, agents } }
    define_accessor! { messaging -> Messaging<'_> { context, network, agents, router, migrations, names } }
    define_accessor! { view -> JobQueue<'_> { context, network, replication, agents, admin_commands, migrations, job_queues } }
}

/// Queries: meetings and calls.
#[derive(Clone, Copy)]
pub(super) struct Channels<'a> {
    pub context: &'a Context,
    pub agents: &'a AgentsState,
    pub router: &'a MessageRouter,
    pub meetings: &'a Meetings,
}

/// Updates: meetings and calls.
pub(super) struct ChannelsMut<'a> {
    pub context: &'a mut Context,
    pub network: &'a mut NetworkState,
    pub replication: &'a mut ReplicationState,
    pub agents: &'a mut AgentsState,
    pub admin_commands: &'a mut AdminCommandState,
    pub router: &'a mut MessageRouter,
    pub migrations: &'a mut MigrationTracker,
    pub names: &'a mut NameServiceState,
    pub meetings: &'a mut Meetings,
}

impl<'a> Channels<'a> {
    define_accessor! { delivery -> Delivery<'a> { context, agents, router } }
}

impl ChannelsMut<'_> {
    define_accessor! { mut network_mut -> NetworkMut { context, network } }
    define_accessor! { agents -> Agents<'_> { context, agents } }
    define_accessor! { delivery -> Delivery<'_> { context, agents, router } }
    define_accessor! { mut delivery_mut -> DeliveryMut { context, network, agents, router } }
    define_accessor! { mut name_service_mut -> NameServiceMut { context, network, replication, agents, router, migrations, names } }
    define_accessor! { mut messaging_mut -> MessagingMut { context, network, replication, agents, router, migrations, names } }
    define_accessor! { mut supervisor_mut -> SupervisorMut { context, network, replication, agents, admin_commands, router, migrations } }
    define_accessor! { view -> Channels<'_> { context, agents, router, meetings } }
}

/// Updates: the cluster's key-value store.
pub(super) struct ClusterSyncMut<'a> {
    pub context: &'a mut Context,
    pub network: &'a mut NetworkState,
    pub replication: &'a mut ReplicationState,
    pub agents: &'a mut AgentsState,
    pub admin_commands: &'a mut AdminCommandState,
    pub router: &'a mut MessageRouter,
    pub migrations: &'a mut MigrationTracker,
    pub names: &'a mut NameServiceState,
}

impl ClusterSyncMut<'_> {
    define_accessor! { network -> Network<'_> { context, network } }
    define_accessor! { mut network_mut -> NetworkMut { context, network } }
    define_accessor! { mut replication_mut -> ReplicationMut { context, network, replication } }
    define_accessor! { name_service -> NameService<'_> { context, network, agents, router, migrations, names } }
    define_accessor! { mut name_service_mut -> NameServiceMut { context, network, replication, agents, router, migrations, names } }
    define_accessor! { mut supervisor_mut -> SupervisorMut { context, network, replication, agents, admin_commands, router, migrations } }
}

impl Node {
    define_accessor! { network -> Network<'_> { context, network } }
    define_accessor! { mut network_mut -> NetworkMut { context, network } }
    define_accessor! { replication -> Replication<'_> { context, network, replication } }
    define_accessor! { mut replication_mut -> ReplicationMut { context, network, replication } }
    define_accessor! { membership -> Membership<'_> { context } }
    define_accessor! { mut membership_mut -> MembershipMut { context, network, replication } }
    define_accessor! { agents -> Agents<'_> { context, agents } }
    define_accessor! { mut agents_mut -> AgentsMut { context, network, agents } }
    define_accessor! { admin -> Admin<'_> { context, network, agents, admin_commands } }
    define_accessor! { mut admin_mut -> AdminMut { context, network, agents, admin_commands } }
    define_accessor! { attachments -> Attachments<'_> { context, network } }
    define_accessor! { mut attachments_mut -> AttachmentsMut { context, network, agents } }
    define_accessor! { delivery -> Delivery<'_> { context, agents, router } }
    define_accessor! { mut delivery_mut -> DeliveryMut { context, network, agents, router } }
    define_accessor! { migration -> Migration<'_> { context, network, agents, migrations } }
    define_accessor! { mut migration_mut -> MigrationMut { context, network, agents, router, migrations } }
    define_accessor! { name_service -> NameService<'_> { context, network, agents, router, migrations, names } }
    define_accessor! { mut name_service_mut -> NameServiceMut { context, network, replication, agents, router, migrations, names } }
    define_accessor! { messaging -> Messaging<'_> { context, network, agents, router, migrations, names } }
    define_accessor! { mut messaging_mut -> MessagingMut { context, network, replication, agents, router, migrations, names } }
    define_accessor! { mut supervisor_mut -> SupervisorMut { context, network, replication, agents, admin_commands, router, migrations } }
    define_accessor! { job_queue -> JobQueue<'_> { context, network, replication, agents, admin_commands, migrations, job_queues } }
    define_accessor! { mut job_queue_mut -> JobQueueMut { context, network, replication, agents, admin_commands, router, migrations, names, job_queues } }
    define_accessor! { mut channels_mut -> ChannelsMut { context, network, replication, agents, admin_commands, router, migrations, names, meetings } }
    define_accessor! { mut cluster_sync_mut -> ClusterSyncMut { context, network, replication, agents, admin_commands, router, migrations, names } }
}
