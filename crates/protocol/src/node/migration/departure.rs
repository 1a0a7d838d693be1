//! Removing an agent from this host when it ends or has migrated.

use crate::node::action::Action;
use crate::node::agents::get_ending_size;
use crate::node::agents::migration_record::ForwardingEntry;
use crate::node::components::MigrationMut;
use crate::node::event::NodeEvent;
use crate::node::scheduler::TaskKey;
use crate::types::limits::MAX_TEXT;
use crate::wire::channel_packet::CloseReason;
use crate::{AgentExit, AgentId, Error, ExitKind, State};

impl MigrationMut<'_> {
    /// See [`Node::end_agent`](crate::Node::end_agent).
    pub fn end_agent(&mut self, id: &AgentId, mut ending: AgentExit) {
        if ending.text.len().max(ending.detail.len()) > MAX_TEXT {
            let error = Error::from_exceeded_limit("the bytes of the agent's result", MAX_TEXT);
            ending = AgentExit::new(ExitKind::Failed, error.to_string());
        }
        let ending = self.agents().limit_ending_size(id, ending);
        let size = get_ending_size(&ending);
        if self.cancel_migration_for_exit(id, &ending) {
            self.finalize_agent(id, ending);
        }
        self.context.charge_space(size);
    }

    /// Forcibly ends agent `id`: immediately, or once its pending migration is known to have
    /// failed.
    pub fn terminate_agent(&mut self, id: &AgentId, ending: AgentExit) {
        if self.context.records.local_agents.contains_key(id)
            && self.cancel_migration_for_exit(id, &ending)
        {
            self.context.action_queue.push_immediate(Action::Stop(id.clone()));
            self.finalize_agent(id, ending);
        }
    }

    fn finalize_agent(&mut self, id: &AgentId, ending: AgentExit) {
        let Some(mut credentials) = self.agents().get_credentials(id).cloned() else { return };
        self.agents_mut().return_share_locally(&mut credentials, ending.how);
        self.delivery_mut().send_result_to_parent(&credentials, &ending);
        let has_finished = ending.state() == State::Done;
        let reason = if has_finished { CloseReason::Closed } else { CloseReason::Died };
        self.context.emit(NodeEvent::AgentStopped(id.clone(), reason));
        let seals = self.agents().get_seals(id);
        // An id from this host that has no record is known to have ended.
        let forwarding_entry = (id.host != self.context.name)
            .then(|| ForwardingEntry::for_ended_agent(&credentials, self.context.now));
        self.agents_mut().finalize_report(credentials, ending, seals);
        self.remove_local_agent(id, forwarding_entry);
    }

    /// Removes the records of local agent `id`, except its pending report to its home.
    pub fn remove_local_agent(&mut self, id: &AgentId, forwarding_entry: Option<ForwardingEntry>) {
        let has_moved = forwarding_entry
            .as_ref()
            .is_some_and(|forwarding_entry| forwarding_entry.next_location.is_some());
        let reason = if has_moved { CloseReason::Jumped } else { CloseReason::Died };
        self.context.emit(NodeEvent::AgentStopped(id.clone(), reason));
        self.delivery_mut().release_aliases(id);
        self.migrations.suspend_errors.remove(id);
        self.discard_suspended_agent(id);
        self.context.records.local_agents.remove(id);
        self.context.emit(NodeEvent::AgentRemoved(id.clone()));
        self.agents.tables.seals.remove_prefix(id);
        if let Some(forwarding_entry) = forwarding_entry {
            self.agents.tables.forwarding_entries.insert(id.clone(), forwarding_entry);
        }
        self.delivery_mut().close_mailbox(id);
        self.context.blocked_agents.remove(id);
        self.agents.activities.remove(id);
        self.agents.reclaim_rounds.remove(id);
        self.context.scheduler.remove_task(&TaskKey::Expiry(id.clone()));
    }
}
