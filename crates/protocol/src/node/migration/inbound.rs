//! The destination's side: one decision per attempt, stored until the source has received it.
//!
//! Each offer carries the source's *low watermark*, below which all attempts are settled. A
//! decision is kept until the watermark passes it, and an offer below the watermark is stale.
//! Retention therefore depends on no clock, and no replay is accepted however old.

use super::suspension::SUSPENDED_LANGUAGE;
use crate::image_payload::UnpackError;
use crate::node::action::{Action, InboundMigration, MigrationId};
use crate::node::components::{Migration, MigrationMut};
use crate::node::context::quota::RECORD_OVERHEAD;
use crate::node::event::NodeEvent;
use crate::node::network::path::Origin;
use crate::wire::envelope::AgentLocation;
use crate::wire::{Attempt, LaunchOrder, MigrationDecision, MigrationState, Offer, Packet};
use crate::{AgentId, Credentials, Image, MigrationRejection, Name};

/// An inbound migration that awaits the host's decision. Nothing has been written for it.
pub(super) enum PendingAdmission {
    /// A child that will run on the host that created it.
    Child(AgentId),
    PendingVisitor(Box<PendingVisitor>),
}

pub(super) struct PendingVisitor {
    /// Where each copy of the offer came from.
    origins: Vec<Origin>,
    low_watermark: u64,
    credentials: Credentials,
    image_size: usize,
    state: MigrationState,
    /// Set for a job's copy.
    order: Option<LaunchOrder>,
}

/// Returns the size of the mail, output and sealed results that arrive with an agent.
fn get_migration_state_size(migration_state: &MigrationState) -> usize {
    let MigrationState { mail, backlog, seals, .. } = migration_state;
    let messages = mail.unread.iter().chain(mail.out_of_order.iter().map(|(_, message)| message));
    messages.map(|message| message.size_in_bytes() + RECORD_OVERHEAD).sum::<usize>()
        + mail.contacts.len() * (RECORD_OVERHEAD / 4)
        + backlog.output.chunks.iter().map(|chunk| chunk.bytes.len()).sum::<usize>()
        + seals.iter().map(|seal| seal.body.sealed.len()).sum::<usize>()
}

impl Migration<'_> {
    /// Returns whether attempt `number` of `source` has been accepted or refused here.
    pub fn is_decided(self, source: &Name, number: u64) -> bool {
        number < self.get_low_watermark(source)
            || self.migrations.tables.migration_decisions.contains_key(&(source.clone(), number))
    }

    fn get_low_watermark(self, source: &Name) -> u64 {
        self.migrations.tables.low_watermarks.get(source).copied().unwrap_or(0)
    }

    /// The checks whose answers can change while the host is deciding.
    fn check_admissible(self, credentials: &Credentials) -> MigrationDecision {
        let forwarding_entry = self.agents.tables.forwarding_entries.get(credentials.id());
        let is_later = |next_location: &AgentLocation| credentials.hops() > next_location.hops;
        let has_ended_here =
            forwarding_entry.is_none() && credentials.id().host == self.context.name;
        if self.agents().get_credentials(credentials.id()).is_some()
            || has_ended_here
            || forwarding_entry.is_some_and(|forwarding_entry| {
                !forwarding_entry.next_location.as_ref().is_some_and(is_later)
            })
        {
            Err(MigrationRejection::Replay)
        } else if self.agents().has_kill_request(credentials) {
            Err(MigrationRejection::Killed)
        } else if credentials.has_expired(self.context.now) {
            Err(MigrationRejection::Expired)
        } else {
            Ok(())
        }
    }
}

impl MigrationMut<'_> {
    pub fn handle_migration_offer(
        &mut self,
        origin: Origin,
        attempt: Attempt,
        offer: Offer,
        order: Option<LaunchOrder>,
    ) {
        let Offer { credentials, is_spawn: is_new_child, migration_state: state, payload } = offer;
        let Some(migration_id) = self.check_undecided_attempt(&origin, attempt.number) else {
            return self.network_mut().acknowledge_relayed_packet(&origin);
        };
        if let Some(PendingAdmission::PendingVisitor(visitor)) =
            self.migrations.pending.get_mut(&migration_id)
        {
            return visitor.origins.push(origin);
        }
        let (id, source) = (credentials.id().clone(), &origin.host);
        let is_owners_host =
            self.context.records.directory.is_owned_by(source, credentials.owner());
        let checked = self.check_visitor(source, &credentials);
        let chunk_cache = &mut self.migrations.chunk_cache;
        let image = match checked
            .map(|()| chunk_cache.unpack(payload, &credentials, source, is_owners_host))
        {
            Ok(Ok(image)) => Ok(image),
            Ok(Err(UnpackError::Incomplete(missing))) => {
                self.network_mut()
                    .send_reply(&origin, Packet::MissingChunks { number: attempt.number, missing });
                return self.network_mut().acknowledge_relayed_packet(&origin);
            }
            Ok(Err(UnpackError::Damaged)) => {
                Err(MigrationRejection::Image("its image arrived damaged".into()))
            }
            Err(rejection) => Err(rejection),
        };
        let is_suspended = image.as_ref().is_ok_and(|image| image.language == SUSPENDED_LANGUAGE);
        let image = image.and_then(|image| {
            self.context.check_space(image.bytes.len() + get_migration_state_size(&state))?;
            Ok(image)
        });
        let (credentials, image) =
            match image.and_then(|image| self.validate_inbound_image(source, credentials, image)) {
                Ok(examined) => examined,
                Err(rejection) => {
                    self.context.log_notice(format!(
                        "agent {id} from {} was refused: {rejection}",
                        origin.host
                    ));
                    return self.commit_migration_decision(
                        migration_id,
                        attempt.low_watermark,
                        Err(rejection),
                        &[origin],
                    );
                }
            };
        if is_suspended && *self.context.get_name_server() == self.context.name {
            self.install_inbound_agent(&origin.host, credentials, state);
            self.store_suspended_agent(&id, image);
            return self.commit_migration_decision(
                migration_id,
                attempt.low_watermark,
                Ok(()),
                &[origin],
            );
        }
        let from = origin.host.clone();
        let (origins, low_watermark) = (vec![origin], attempt.low_watermark);
        // Only its home may speak of an agent's job, and only at the agent's first host.
        let order = order.filter(|_| is_new_child && *credentials.home() == from);
        let image_size = image.bytes.len();
        let visitor = PendingVisitor {
            origins,
            low_watermark,
            credentials: credentials.clone(),
            image_size,
            state,
            order,
        };
        self.migrations
            .pending
            .insert(migration_id.clone(), PendingAdmission::PendingVisitor(Box::new(visitor)));
        self.context.action_queue.push_immediate(Action::Admit(InboundMigration {
            migration_id,
            credentials,
            from,
            is_new_child,
            is_resumed: is_suspended,
            image,
        }));
    }

    /// Returns the credentials and the image to store, which differ from the offered ones for a
    /// resumed agent.
    fn validate_inbound_image(
        &mut self,
        source: &Name,
        credentials: Credentials,
        image: Image,
    ) -> Result<(Credentials, Image), MigrationRejection> {
        if image.language != SUSPENDED_LANGUAGE {
            Ok((credentials, image))
        } else if *self.context.get_name_server() == self.context.name {
            self.view()
                .check_suspension_allowed(&credentials, &image)
                .map(|()| (credentials, image))
        } else if source == self.context.get_name_server() {
            self.verify_suspended_image(&credentials, &image.bytes)
        } else {
            Err(MigrationRejection::Credentials(
                "only the name server hands over an agent that is shut down".into(),
            ))
        }
    }

    pub fn handle_migration_cancel(&mut self, origin: &Origin, attempt: Attempt) {
        let Some(migration_id) = self.check_undecided_attempt(origin, attempt.number) else {
            return;
        };
        let origins = match self.migrations.pending.remove(&migration_id) {
            Some(PendingAdmission::PendingVisitor(visitor)) => visitor.origins,
            _ => Vec::new(),
        };
        self.commit_migration_decision(
            migration_id,
            attempt.low_watermark,
            Err(MigrationRejection::Cancelled),
            &origins,
        );
        let migration_decision = Err(MigrationRejection::Cancelled);
        self.network_mut().send_reply(
            origin,
            Packet::Decision { number: attempt.number, decision: migration_decision },
        );
    }

    /// Returns the id of attempt `number` if it is undecided. Resends the decision if one is
    /// stored.
    fn check_undecided_attempt(&mut self, origin: &Origin, number: u64) -> Option<MigrationId> {
        let from = origin.host.clone();
        if let Some(migration_decision) =
            self.migrations.tables.migration_decisions.get(&(from.clone(), number)).cloned()
        {
            self.network_mut()
                .send_reply(origin, Packet::Decision { number, decision: migration_decision });
            return None;
        }
        (number >= self.view().get_low_watermark(&from)).then_some(MigrationId { from, number })
    }

    fn check_visitor(&mut self, source: &Name, credentials: &Credentials) -> MigrationDecision {
        let checked = credentials.verify(source, &mut self.context.records.directory);
        checked.map_err(|error| MigrationRejection::Credentials(error.to_string()))?;
        if !credentials.was_at(&self.context.name) || !credentials.has_left_home() {
            return Err(MigrationRejection::Credentials(
                "it has no hop certificate for this host".into(),
            ));
        }
        // A returning agent was accepted by its destination, although that decision has not arrived
        // yet.
        if let Some(migration) = self.agents().get_outbound_migration(credentials.id())
            && self.agents().may_have_sent_offer(migration)
            && credentials.hops() > migration.credentials.hops()
        {
            self.complete_migration(credentials.id());
        }
        self.view().check_admissible(credentials)
    }

    /// See [`Node::admit_migration`](crate::Node::admit_migration).
    pub fn admit_migration(
        &mut self,
        migration_id: MigrationId,
        decision: Result<(), MigrationRejection>,
    ) -> bool {
        let PendingVisitor { origins, low_watermark, credentials, image_size, state, order } =
            match self.migrations.pending.remove(&migration_id) {
                Some(PendingAdmission::PendingVisitor(visitor)) => *visitor,
                Some(PendingAdmission::Child(id)) => {
                    let image_size =
                        self.agents().get_outbound_migration(&id).map_or(0, |it| it.image.size);
                    let decision =
                        decision.and_then(|()| Ok(self.context.check_space(image_size)?));
                    let admitted = decision.is_ok() && self.agents().is_leaving(&id);
                    self.apply_migration_decision(&id, decision);
                    return admitted;
                }
                None => return false,
            };
        let is_settled = migration_id.number < self.view().get_low_watermark(&migration_id.from);
        let admissible = if is_settled {
            Err(MigrationRejection::Cancelled)
        } else {
            self.view().check_admissible(&credentials)
        };
        // Other inbound migrations may have used the space while the host was deciding.
        let space = self.context.check_space(image_size + get_migration_state_size(&state));
        let migration_decision =
            admissible.and(decision).and(space.map_err(MigrationRejection::from));
        let admitted = migration_decision.is_ok();
        if admitted {
            let id = credentials.id().clone();
            self.install_inbound_agent(&migration_id.from, credentials, state);
            self.mark_agent_resumed(&id);
            if let Some(order) = order {
                self.context.emit(NodeEvent::JobCopyAdmitted(id.clone(), order));
            }
            self.context.action_queue.push_after_commit(Action::Start(id));
        }
        self.commit_migration_decision(migration_id, low_watermark, migration_decision, &origins);
        admitted
    }

    fn install_inbound_agent(
        &mut self,
        source: &Name,
        credentials: Credentials,
        state: MigrationState,
    ) {
        let (id, is_from_home) = (credentials.id().clone(), credentials.home() == source);
        self.agents_mut().add_local_agent(credentials);
        self.context.charge_space(get_migration_state_size(&state));
        if let Some(agent_record) = self.context.records.local_agents.get_mut(&id) {
            agent_record.blob_token = state.blob_token;
        }
        for (index, seal) in (0..).zip(state.seals) {
            self.agents.tables.seals.insert((id.clone(), index), seal);
        }
        self.delivery_mut().restore_mailbox(&id, source, state.mail);
        self.agents_mut().restore_backlog(&id, state.backlog);
        // The decision gives the source the same information as a report.
        if is_from_home {
            self.agents_mut().schedule_report(&id)
        } else {
            self.agents_mut().poll_report(&id, None)
        }
    }

    /// Raises the low watermark here rather than on receipt of the offer, which would need an extra
    /// commit.
    fn commit_migration_decision(
        &mut self,
        migration_id: MigrationId,
        low_watermark: u64,
        migration_decision: MigrationDecision,
        origins: &[Origin],
    ) {
        let MigrationId { from, number } = migration_id;
        if low_watermark > self.view().get_low_watermark(&from) {
            self.migrations.tables.low_watermarks.insert(from.clone(), low_watermark);
            let decided_numbers = self
                .migrations
                .tables
                .migration_decisions
                .iter_prefix(&from)
                .map(|(&number, _)| number);
            for settled in
                decided_numbers.take_while(|&number| number < low_watermark).collect::<Vec<_>>()
            {
                self.migrations.tables.migration_decisions.remove(&(from.clone(), settled));
            }
        }
        self.migrations
            .tables
            .migration_decisions
            .insert((from, number), migration_decision.clone());
        self.context.emit(NodeEvent::JobQueuesUnblocked);
        for origin in origins {
            self.network_mut().send_reply(
                origin,
                Packet::Decision { number, decision: migration_decision.clone() },
            );
            self.network_mut().acknowledge_relayed_packet(origin);
        }
    }
}
