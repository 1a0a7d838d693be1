//! Local agents: those that this host is responsible for, from launch or arrival until they end or
//! migrate.

mod home;
pub(super) mod migration_record;
mod output;
pub(super) mod reports;
mod revocation;
mod shares;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::Identity;

use self::migration_record::{MigrationOutcome, OutboundMigration};
use self::revocation::RevocationDeadlines;
use self::shares::ReclaimRound;
use self::tables::AgentsTables;
use crate::crypto::seal::{self, Seal};
use crate::node::components::{Agents, AgentsMut};
use crate::node::context::quota::MAX_SMALL_WRITE;
use crate::node::records::Counter;
use crate::node::scheduler::TaskKey;
use crate::types::limits::{MAX_GRANTS, MAX_SEALED_BYTES, MAX_SEALS};
use crate::{AgentExit, AgentId, Credentials, Error, ExitKind, Launch, Name, State};

pub(super) fn build_killed_status() -> AgentExit {
    AgentExit::new(ExitKind::Killed, "the agent was killed by its owner")
}

#[derive(Serialize, Deserialize)]
pub(super) struct AgentRecord {
    pub credentials: Credentials,
    /// The names that the agent has registered on this host.
    pub aliases: Vec<String>,
    /// While this is set, the agent does not run.
    pub outbound_migration: Option<Box<OutboundMigration>>,
    /// The state of the agent's jump or its child's migration, kept until the agent has received
    /// it.
    pub outcome: Option<MigrationOutcome>,
    /// The token for the attachments that the previous host cached at the relays.
    pub blob_token: Option<crate::wire::attachment::RelayBlobToken>,
}

pub(super) fn get_ending_size(ending: &AgentExit) -> usize {
    ending.text.len() + ending.detail.len()
}

#[derive(Default)]
pub(super) struct AgentsState {
    /// The state that the host last set for each agent.
    pub activities: BTreeMap<AgentId, State>,
    pub reclaim_rounds: BTreeMap<AgentId, ReclaimRound>,
    revocation_deadlines: RevocationDeadlines,
    /// Agents whose numbered offer is known not to have been sent. Lost on restart.
    pub unsent_offers: BTreeSet<AgentId>,
    pub tables: AgentsTables,
}

impl<'a> Agents<'a> {
    /// See [`Node::list_local_agents`](crate::Node::list_local_agents).
    pub fn list_local_agents(self) -> impl Iterator<Item = &'a AgentId> {
        let programs =
            self.context.records.local_agents.iter().filter(|(_, it)| !it.credentials.is_client());
        programs.map(|(id, _)| id).filter(move |id| !self.is_agent_suspended(id))
    }

    /// See [`Node::get_credentials`](crate::Node::get_credentials).
    pub fn get_credentials(self, id: &AgentId) -> Option<&'a Credentials> {
        self.context.records.local_agents.get(id).map(|local_agent| &local_agent.credentials)
    }

    /// See [`Node::is_leaving`](crate::Node::is_leaving).
    pub fn is_leaving(self, id: &AgentId) -> bool {
        self.get_outbound_migration(id).is_some()
    }

    /// See [`Node::get_identity`](crate::Node::get_identity).
    pub fn get_identity(self, id: &AgentId) -> Option<Identity> {
        let credentials = self.get_credentials(id)?;
        Some(Identity {
            id: id.to_string(),
            host: self.context.name.to_string(),
            address: self
                .context
                .get_own_member()
                .address()
                .unwrap_or(self.context.name.as_str())
                .to_owned(),
            root: credentials.root().to_string(),
            parent: credentials.parent().map(AgentId::to_string),
            home: credentials.home().to_string(),
            owner: credentials.owner().to_string(),
            hops: credentials.hops(),
        })
    }

    /// Returns local agent `id`, or an error if it is absent or migrating.
    pub fn get_active_agent(self, id: &AgentId) -> Result<&'a AgentRecord, Error> {
        match self.context.records.local_agents.get(id) {
            Some(local_agent) if local_agent.outbound_migration.is_none() => Ok(local_agent),
            Some(_) => Err(Error::Busy(id.clone())),
            None => Err(Error::NotHere(id.clone())),
        }
    }

    /// See [`Node::open_seals`](crate::Node::open_seals).
    pub fn open_seals(self, id: &AgentId) -> Result<Vec<(Name, String)>, Error> {
        let final_status = self.get_status(id).and_then(|status| status.final_status.as_ref());
        let chain = match (self.get_credentials(id), final_status) {
            (Some(credentials), _) if *credentials.home() == self.context.name => {
                self.get_seals(id)
            }
            (Some(credentials), _) => return Err(Error::NotHome(credentials.home().clone())),
            (None, Some(final_status)) => final_status.seals.clone(),
            (None, None) => return Err(Error::NotHere(id.clone())),
        };
        seal::open_chain(id, &chain, &self.context.keys, &self.context.records.directory)
    }

    pub fn get_seals(self, id: &AgentId) -> Vec<Seal> {
        self.agents.tables.seals.iter_prefix(id).map(|(_, seal)| seal.clone()).collect()
    }

    /// Returns whether a host of the agent's owner has requested that it or an ancestor be killed.
    pub fn has_kill_request(self, credentials: &Credentials) -> bool {
        let mut requests =
            credentials.list_lineage().flat_map(|id| self.context.records.kills.iter_prefix(id));
        requests.any(|(by, _)| self.context.records.directory.is_owned_by(by, credentials.owner()))
    }

    /// Returns whether the destination may have the agent.
    pub fn may_have_sent_offer(self, migration: &OutboundMigration) -> bool {
        migration.number.is_some()
            && !self.agents.unsent_offers.contains(migration.credentials.id())
    }

    pub fn get_outbound_migration(self, id: &AgentId) -> Option<&'a OutboundMigration> {
        self.context.records.local_agents.get(id)?.outbound_migration.as_deref()
    }

    /// See [`Node::is_agent_suspended`](crate::Node::is_agent_suspended).
    pub fn is_agent_suspended(self, id: &AgentId) -> bool {
        self.agents.tables.suspended_agents.contains_key(id)
    }

    /// See [`Node::has_migration`](crate::Node::has_migration).
    pub fn has_migration(self, id: &AgentId) -> bool {
        self.context
            .records
            .local_agents
            .get(id)
            .is_some_and(|local_agent| local_agent.outcome.is_some())
    }

    /// Returns `ending`, or a failure with the sizes if it is large and does not fit.
    pub fn limit_ending_size(self, id: &AgentId, ending: AgentExit) -> AgentExit {
        let has_parent =
            self.get_credentials(id).is_some_and(|credentials| credentials.parent().is_some());
        let size = get_ending_size(&ending) + if has_parent { ending.text.len() } else { 0 };
        match self.context.check_space(size) {
            Err(error) if size > MAX_SMALL_WRITE => AgentExit::new(
                ExitKind::Failed,
                format!("the agent's result was not stored: {error}"),
            ),
            _ => ending,
        }
    }
}

impl AgentsMut<'_> {
    /// See [`Node::launch_agent`](crate::Node::launch_agent).
    pub fn launch_agent(&mut self, mut launch: Launch) -> AgentId {
        // Dropping grants only narrows the agent's rights, whereas too many would make its
        // credentials undecodable.
        launch.grants.truncate(MAX_GRANTS);
        let id = self.allocate_agent_id();
        let owner = self.context.get_own_member().owner().clone();
        let credentials =
            Credentials::issue(id.clone(), owner, launch, self.context.now, &self.context.key);
        self.add_local_agent(credentials);
        self.start_reporting(&id);
        id
    }

    pub fn allocate_agent_id(&mut self) -> AgentId {
        AgentId {
            host: self.context.name.clone(),
            number: self.context.records.allocate_number(Counter::Agent),
        }
    }

    pub fn add_local_agent(&mut self, credentials: Credentials) {
        let id = credentials.id().clone();
        self.agents.tables.forwarding_entries.remove(&id);
        self.context.scheduler.schedule_now(TaskKey::Expiry(id.clone()));
        let local_agent = AgentRecord {
            credentials,
            aliases: Vec::new(),
            outbound_migration: None,
            outcome: None,
            blob_token: None,
        };
        self.context.records.local_agents.insert(id, Box::new(local_agent));
    }

    /// See [`Node::append_seal`](crate::Node::append_seal).
    pub fn append_seal(&mut self, id: &AgentId, text: &str) -> Result<(), Error> {
        let home = self.view().get_active_agent(id)?.credentials.home().clone();
        let seals = &self.agents.tables.seals;
        let last = seals.last_with_prefix(id);
        let index = last.map_or(0, |(index, _)| index + 1);
        if index >= MAX_SEALS as u64 {
            return Err(Error::from_exceeded_limit("the number of sealed results", MAX_SEALS));
        }
        let sealed_bytes: usize =
            seals.iter_prefix(id).map(|(_, seal)| seal.body.sealed.len()).sum();
        if sealed_bytes + text.len() > MAX_SEALED_BYTES {
            return Err(Error::from_exceeded_limit(
                "the bytes of sealed results",
                MAX_SEALED_BYTES,
            ));
        }
        self.context.check_space(text.len())?;
        let (last, signer) = (last.map(|(_, seal)| seal), (&self.context.name, &self.context.key));
        let member = self.context.records.directory.get_active_member(&home);
        let seal = member
            .and_then(|it| seal::append_seal(id, last, text, it, signer, &mut self.context.rng));
        self.agents.tables.seals.insert((id.clone(), index), seal.ok_or(Error::Revoked(home))?);
        self.context.charge_space(text.len());
        Ok(())
    }

    pub fn get_outbound_migration_mut(&mut self, id: &AgentId) -> Option<&mut OutboundMigration> {
        self.context.records.local_agents.get_mut(id)?.outbound_migration.as_deref_mut()
    }
}
