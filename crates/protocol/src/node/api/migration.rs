//! The public methods that `Node` routes to `migration`.

use std::task::Poll;

use wayfare_engine::agent::DeliveryOptions;

use crate::node::Node;
use crate::node::action::MigrationId;
use crate::{AgentExit, AgentId, Error, Image, MigrationRejection};

impl Node {
    /// Records that agent `id` has ended, and notifies its parent and its home.
    pub fn end_agent(&mut self, id: &AgentId, ending: AgentExit) {
        self.run_and_dispatch(|node| node.migration_mut().end_agent(id, ending))
    }

    /// Answers [`Action::Admit`](crate::Action::Admit). If this returns true, the host must store
    /// the image with the next batch, and run the agent on [`Action::Start`](crate::Action::Start).
    /// Before that the agent may only [migrate](Self::start_jump) and perform operations without
    /// side effects. If this returns false, the host must discard the image.
    pub fn admit_migration(
        &mut self,
        migration_id: MigrationId,
        decision: Result<(), MigrationRejection>,
    ) -> bool {
        self.run_and_dispatch(|node| node.migration_mut().admit_migration(migration_id, decision))
    }

    /// Starts migrating agent `id` to `host`. It ends in
    /// [`Action::Migrated`](crate::Action::Migrated) or in an
    /// [outcome](Self::poll_migration_outcome).
    pub fn start_jump(
        &mut self,
        id: &AgentId,
        host: &str,
        options: DeliveryOptions,
        image: Image,
    ) -> Result<(), Error> {
        self.run_and_dispatch(|node| node.migration_mut().start_jump(id, host, options, image))
    }

    /// Starts a child on `host`. The parent's [outcome](Self::poll_migration_outcome) is the
    /// child's id.
    ///
    /// A parent that waits with no deadline gets the id immediately, and receives a rejection by
    /// mail.
    pub fn submit_agent(
        &mut self,
        parent: &AgentId,
        host: &str,
        options: DeliveryOptions,
        children: Option<u32>,
        image: Image,
    ) -> Result<(), Error> {
        self.run_and_dispatch(|node| {
            node.migration_mut().submit_agent(parent, host, options, children, image)
        })
    }

    /// Starts a child and returns its id immediately, so that many can migrate concurrently. A
    /// child that is not delivered fails with the migration error.
    pub fn submit_unawaited(
        &mut self,
        parent: &AgentId,
        host: &str,
        options: DeliveryOptions,
        children: Option<u32>,
        image: Image,
    ) -> Result<AgentId, Error> {
        self.run_and_dispatch(|node| {
            node.migration_mut().submit_unawaited(parent, host, options, children, image)
        })
    }

    /// Like [`submit_unawaited`](Self::submit_unawaited), for a copy of `job`. Copies that have
    /// waited for a host run there in launch order. `has_waited` says that the job has already
    /// waited for `host` on this copy's behalf.
    pub fn submit_job_copy(
        &mut self,
        job: &AgentId,
        host: &str,
        options: DeliveryOptions,
        children: u32,
        image: Image,
        has_waited: bool,
    ) -> Result<AgentId, Error> {
        self.run_and_dispatch(|node| {
            node.migration_mut().submit_job_copy(job, host, options, children, image, has_waited)
        })
    }

    /// Returns the state of the agent's jump or submission, or `None` if it has none. A result is
    /// returned once.
    pub fn poll_migration_outcome(&mut self, id: &AgentId) -> Option<Poll<Result<AgentId, Error>>> {
        self.run_and_dispatch(|node| node.migration_mut().poll_migration_outcome(id))
    }

    /// Fails if `size` exceeds the image limit, unless the agent's migration has already begun.
    pub fn check_image_size(&self, id: &AgentId, size: usize) -> Result<(), Error> {
        self.migration().check_image_size(id, size)
    }
}
