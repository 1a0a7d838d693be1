//! The source's side of a job queue: offering the copies of jobs in launch order.
//!
//! Offers can overtake each other, and the source may be offline when they arrive. So the offer of
//! a copy that has waited lists the earlier attempts, and the destination's
//! [queue](crate::node::job_queue) starts it only once it has decided those. An attempt may be
//! listed only after its offer has left, because from then on it is never withdrawn in silence.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::node::agents::migration_record::{MigrationKind, OutboundMigration};
use crate::node::components::{Migration, MigrationMut};
use crate::node::network::path::Reachability;
use crate::node::scheduler::{TaskKey, Uptime};
use crate::types::limits::MAX_PREDECESSORS;
use crate::wire::LaunchOrder;
use crate::{AgentId, Name, Release};

/// A copy counts as waiting once its destination has been silent for this long.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(2);

/// The undelivered copies of jobs, by destination and job number.
#[derive(Default)]
pub(super) struct UndeliveredCopies(BTreeMap<(Name, u64), UndeliveredCopy>);

struct UndeliveredCopy {
    id: AgentId,
    submitted_at: Uptime,
}

impl UndeliveredCopies {
    pub fn insert(&mut self, migration: &OutboundMigration, submitted_at: Uptime) {
        if let Some(key) = migration.get_order_key() {
            let id = migration.credentials.id().clone();
            self.0.insert(key, UndeliveredCopy { id, submitted_at });
        }
    }

    pub fn remove(&mut self, migration: &OutboundMigration) {
        if let Some(key) = migration.get_order_key() {
            self.0.remove(&key);
        }
    }

    /// Returns the copies of later jobs for the same destination, in launch order.
    fn iter_successors(&self, migration: &OutboundMigration) -> impl Iterator<Item = &AgentId> {
        let keys = migration.get_order_key().map(|(host, job_number)| {
            (host.clone(), job_number.saturating_add(1))..=(host, u64::MAX)
        });
        keys.into_iter().flat_map(|keys| self.0.range(keys)).map(|(_, copy)| &copy.id)
    }
}

impl<'a> Migration<'a> {
    /// Returns the undelivered copies that `migration` may have to follow, the latest first.
    fn iter_predecessors(
        self,
        migration: &OutboundMigration,
    ) -> impl Iterator<Item = (&'a OutboundMigration, Uptime)> + use<'a> {
        let keys = migration
            .get_order_key()
            .map(|(host, job_number)| (host.clone(), 0)..(host, job_number));
        let copies =
            keys.into_iter().flat_map(move |keys| self.migrations.copies.0.range(keys).rev());
        copies
            .filter_map(move |(_, copy)| {
                Some((self.agents().get_outbound_migration(&copy.id)?, copy.submitted_at))
            })
            .filter(|(earlier, _)| {
                (earlier.wait || earlier.has_waited()) && !earlier.is_unresolvable
            })
    }

    /// Returns the launch order to send with the offer of `id`, if it is a job's copy and its
    /// destination has a job queue.
    pub(super) fn get_launch_order(self, id: &AgentId) -> Option<LaunchOrder> {
        let migration =
            self.agents().get_outbound_migration(id).filter(|it| it.get_order_key().is_some())?;
        self.context
            .get_member(&migration.to)
            .filter(|host| host.supports_release(Release::V0_2))?;
        let has_waited = migration.has_waited();
        let predecessors = self
            .iter_predecessors(migration)
            .take(if has_waited { MAX_PREDECESSORS } else { 0 })
            .filter(|(earlier, _)| self.agents().may_have_sent_offer(earlier))
            .filter_map(|(earlier, _)| Some((earlier.number?, earlier.credentials.id().clone())))
            .collect();
        let launched_at = self
            .agents()
            .get_status(migration.credentials.root())
            .map_or(self.context.now, |job| job.started);
        Some(LaunchOrder { launched_at, has_waited, predecessors })
    }

    /// Returns the job that the undelivered copy `id` is queued behind.
    pub fn get_undelivered_predecessor(self, id: &AgentId) -> Option<&'a AgentId> {
        let migration = self.agents().get_outbound_migration(id).filter(|it| it.has_waited())?;
        let (predecessor, _) = self.iter_predecessors(migration).next()?;
        Some(predecessor.credentials.root())
    }
}

impl MigrationMut<'_> {
    fn mark_as_waited(&mut self, id: &AgentId) {
        let is_unmarked =
            |it: &OutboundMigration| it.kind == MigrationKind::JobCopy { has_waited: false };
        if self.agents().get_outbound_migration(id).is_some_and(is_unmarked)
            && let Some(migration) = self.agents_mut().get_outbound_migration_mut(id)
        {
            migration.kind = MigrationKind::JobCopy { has_waited: true };
        }
    }

    /// Records whether the copy `id` has had to wait, and returns `reachability` unless its first
    /// offer must be deferred until an earlier copy's is sent. Other agents are not affected.
    pub(super) fn apply_launch_order(
        &mut self,
        id: &AgentId,
        reachability: Reachability,
    ) -> Reachability {
        let Some(migration) =
            self.agents().get_outbound_migration(id).filter(|it| it.get_order_key().is_some())
        else {
            return reachability;
        };
        let (wait, has_left) = (migration.wait, self.agents().may_have_sent_offer(migration));
        match &reachability {
            Reachability::Searching => return reachability,
            Reachability::Absent { .. } if !wait => return reachability,
            Reachability::Absent { .. } => self.mark_as_waited(id),
            Reachability::Live(path) if wait && path.is_slow() => self.mark_as_waited(id),
            Reachability::Live(_) => {}
        }
        if has_left || self.follow_predecessor(id) { reachability } else { Reachability::Searching }
    }

    /// Queues the copy `id` behind its predecessor if that one has waited. Returns whether its
    /// first offer may leave now. If not, its task is scheduled again when that may have changed.
    fn follow_predecessor(&mut self, id: &AgentId) -> bool {
        let predecessor = self
            .agents()
            .get_outbound_migration(id)
            .and_then(|it| self.view().iter_predecessors(it).next());
        let Some((predecessor, submitted_at)) = predecessor else { return true };
        if !self.agents().may_have_sent_offer(predecessor) {
            return false;
        }
        if !predecessor.has_waited() {
            let (now, predecessor_id) =
                (self.context.scheduler.now(), predecessor.credentials.id().clone());
            if self
                .network()
                .get_last_contact_age(&predecessor.to)
                .is_some_and(|age| age < now - submitted_at)
            {
                return true;
            }
            // The link to a suspended machine looks open, so only silence shows that it is away.
            if now < submitted_at + SILENCE_TIMEOUT {
                self.context
                    .scheduler
                    .schedule_at(submitted_at + SILENCE_TIMEOUT, TaskKey::Migration(id.clone()));
                return false;
            }
            self.mark_as_waited(&predecessor_id);
        }
        self.mark_as_waited(id);
        true
    }

    /// Schedules the copies that may have been deferred because of the copy `id`.
    pub(super) fn schedule_successors(&mut self, id: &AgentId) {
        let Some(migration) = self.agents().get_outbound_migration(id) else { return };
        let mut successors = Vec::new();
        for successor in self.migrations.copies.iter_successors(migration) {
            let deferred = self
                .agents()
                .get_outbound_migration(successor)
                .filter(|it| !self.agents().may_have_sent_offer(it));
            let Some(deferred) = deferred else { continue };
            successors.push(successor.clone());
            // Any later copy is scheduled when this one leaves.
            if deferred.wait || deferred.has_waited() {
                break;
            }
        }
        for successor in successors {
            self.context.scheduler.schedule_now(TaskKey::Migration(successor));
        }
    }
}
