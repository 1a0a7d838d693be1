//! Decisions that end or delay local agents: kills, expiry, damaged records and store recovery.

mod kill;
mod startup;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::node::action::Action;
use crate::node::agents::migration_record::{CancelReason, OutboundMigration};
use crate::node::components::SupervisorMut;
use crate::node::migration::Settlement;
use crate::node::records::DamagedRecord;
use crate::node::scheduler::TaskKey;
use crate::{AgentExit, AgentId, Credentials, Error, ExitKind, Name, RecordKind};

/// What [`Node::recover_store`](crate::Node::recover_store) found in the store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecoverySummary {
    /// The agents that were on this host. They were ended or will resume.
    pub stored_agents: Vec<AgentId>,
    /// This host's agents that were last reported elsewhere. Their results may be lost.
    pub remote_agents: Vec<AgentId>,
}

impl SupervisorMut<'_> {
    /// See [`Node::recover_store`](crate::Node::recover_store).
    pub fn recover_store(&mut self, resume_agents: bool) -> Option<RecoverySummary> {
        self.network.identity.refusal?;
        let latest_epoch =
            self.replication.tables.conflicts.remove(&self.context.name).and_then(|it| it.epoch);
        self.replication_mut().start_epoch(latest_epoch);
        self.replication_mut().mark_location_verified();
        let remote_statuses = self.agents().iter_statuses().filter(|status| {
            !status.state.is_final() && self.agents().get_credentials(&status.id).is_none()
        });
        let summary = RecoverySummary {
            remote_agents: remote_statuses.map(|status| status.id.clone()).collect(),
            stored_agents: self.context.records.local_agents.keys().cloned().collect(),
        };
        if resume_agents {
            // A destination may have discarded its decision on an offer that is in the store.
            let hosts: Vec<Name> =
                self.context.iter_members().map(|member| member.name().clone()).collect();
            hosts.iter().for_each(|host| self.migration_mut().mark_migrations_unresolvable(host));
            return Some(summary);
        }
        let reason = format!(
            "the store of host {} was rolled back or cloned, so `wayfare recover` ended this copy of the agent: another copy may have run further",
            self.context.name
        );
        for id in &summary.stored_agents {
            self.migration_mut()
                .terminate_agent(id, AgentExit::new(ExitKind::Failed, reason.clone()));
            if self.agents().is_leaving(id) {
                // It fails only for an agent that is not in doubt, which `terminate` has ended.
                _ = self.settle_migration(id, Settlement::Abandon);
            }
        }
        Some(summary)
    }

    pub fn resume_local_agents(&mut self) {
        for (id, local_agent) in self.context.records.local_agents.iter() {
            self.context.scheduler.schedule_now(TaskKey::Expiry(id.clone()));
            if let Some(outbound_migration) = &local_agent.outbound_migration {
                self.migrations.restore_migration(id, outbound_migration);
                self.context.scheduler.schedule_now(TaskKey::Migration(id.clone()));
            }
        }
    }

    /// Fails an agent with a damaged record, so that it does not continue with mail missing.
    pub fn quarantine_agent(&mut self, DamagedRecord { kind, agent }: DamagedRecord) {
        let Some(id) = agent else {
            return self.context.log_notice(format!("a damaged {kind:?} record was set aside"));
        };
        let reason = format!(
            "agent {id} was set aside on {}: its {kind:?} record is damaged",
            self.context.name
        );
        self.context.log_notice(reason.clone());
        self.agents_mut().discard_output(&id);
        if !self.agents.tables.pending_reports.contains_key(&id) {
            self.agents_mut().start_reporting(&id);
        }
        if kind == RecordKind::LocalAgent {
            // Without the agent's credentials this host cannot report for it, so only its home can
            // finalize its status.
            self.agents_mut().remove_pending_report(&id);
            self.migration_mut().remove_local_agent(&id, None);
            self.context.action_queue.push_immediate(Action::Stop(id.clone()));
            _ = self.abandon_lost_agent(&id);
        } else {
            self.migration_mut().terminate_agent(&id, AgentExit::new(ExitKind::Failed, reason));
        }
    }

    pub fn check_expiry(&mut self, id: &AgentId) {
        let Some(expires) = self.agents().get_credentials(id).and_then(Credentials::expires) else {
            return;
        };
        if expires <= self.context.now {
            let text =
                "the agent's launch certificate has expired: launch it with a longer --expires";
            self.migration_mut().terminate_agent(id, AgentExit::new(ExitKind::Expired, text));
        } else {
            // If the clock is set back, this timer fires early and is rescheduled.
            self.context.scheduler.schedule_after(
                expires.duration_since(self.context.now),
                TaskKey::Expiry(id.clone()),
            );
        }
    }

    /// See [`Node::settle_migration`](crate::Node::settle_migration).
    pub fn settle_migration(&mut self, id: &AgentId, settlement: Settlement) -> Result<(), Error> {
        let migration = self
            .agents()
            .get_outbound_migration(id)
            .filter(|it| self.agents().may_have_sent_offer(it));
        let Some(OutboundMigration { to, cancel, .. }) = migration else {
            let is_remote =
                self.agents().get_credentials(id).is_none() && settlement == Settlement::Abandon;
            return if is_remote {
                self.abandon_lost_agent(id)
            } else {
                Err(Error::NotInDoubt(id.clone()))
            };
        };
        let cancel_reason = match (settlement, cancel) {
            (_, Some(end @ CancelReason::End(_))) => end.clone(),
            (Settlement::Resume, _) => {
                let reason = "the jump was settled by hand as not having happened".into();
                CancelReason::Fail(Error::Unreachable { host: to.clone(), reason })
            }
            (Settlement::Abandon, _) => CancelReason::End(AgentExit::for_lost_agent(to)),
        };
        self.migration_mut().cancel_offer_at_relays(id);
        self.migration_mut().abort_migration(id, cancel_reason);
        Ok(())
    }

    /// Marks an agent on a lost host as ended, and kills it in case that host returns.
    fn abandon_lost_agent(&mut self, id: &AgentId) -> Result<(), Error> {
        let status = self.agents().get_status(id).ok_or_else(|| Error::NotInDoubt(id.clone()))?;
        let ending = AgentExit::for_lost_agent(&status.host);
        self.agents_mut().force_final_status(id, ending)?;
        self.kill_agent(id)
    }
}
