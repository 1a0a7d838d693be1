//! Removal of expired records, so that a host's store does not grow with its age.

use std::time::Duration;

use crate::node::Node;
use crate::node::action::Action;
use crate::node::scheduler::TaskKey;
use crate::store::PayloadKey;
use crate::types::limits::RETENTION;
use crate::{AgentId, Status, Time};

const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

impl Node {
    /// Removes the status of agent `id` early, if it has ended and no other host can report on its
    /// descendants.
    pub fn forget_agent(&mut self, id: &AgentId) {
        let is_over =
            |it: &Status| it.state.is_final() && it.root == *id && !it.may_have_remote_agents;
        if self.agents().get_status(id).is_some_and(is_over) {
            self.agents.tables.statuses.remove(id);
            self.remove_status_data(id.clone());
        }
    }

    /// Removes the data associated with the deleted status of agent `id`.
    fn remove_status_data(&mut self, id: AgentId) {
        self.context.remove_payload(&PayloadKey::Result(id.clone()));
        self.agents.tables.returned_shares.remove(&id);
        self.context.action_queue.push_immediate(Action::DeleteLog(id));
    }

    pub(super) fn sweep_expired_records(&mut self) {
        self.context.scheduler.schedule_after(SWEEP_INTERVAL, TaskKey::Sweep);
        let now = self.context.now;
        let has_passed = |time: Option<Time>| time.is_some_and(|time| time <= now);
        let is_past_retention = |time: Option<Time>| has_passed(time.map(|time| time + RETENTION));
        let records = &mut self.context.records;
        self.agents
            .tables
            .forwarding_entries
            .remove_where(|_, forwarding_entry| has_passed(forwarding_entry.until));
        records.kills.remove_where(|_, request| has_passed(Some(request.body.until)));
        records.directory.admin_records.remove_where(|_, record| record.is_stale(now));
        let statuses = self.agents.tables.statuses.remove_where(|_, status| {
            let is_inactive = is_past_retention(Some(status.updated));
            is_inactive && (status.final_status.is_some() || is_past_retention(status.expires))
        });
        for (id, _) in statuses {
            self.remove_status_data(id);
        }
        self.delivery_mut().drop_stale_contacts();
        self.delivery_mut().drop_stale_envelopes();
        self.network_mut().drop_stale_queued_packets();
        self.admin_mut().drop_expired_admin_commands();
        self.network_mut().clear_state_digests();
        self.name_service_mut().check_all_names();
        self.agents_mut().drop_reports_to_revoked_homes();
    }
}
