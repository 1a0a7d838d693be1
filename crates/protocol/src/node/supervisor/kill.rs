//! Killing an agent and its descendants on any host.
//!
//! Following them would race with their migrations, and their home may not know them all. So a kill
//! is a signed request that replicates to every member, like member records. A host ends the local
//! agents that a request covers and rejects any that arrive. Two hosts compare their requests first
//! on a new link, and a host that was offline starts no queued work before its initial sync.

use crate::crypto::keys::{Signed, Statement};
use crate::node::action::LinkId;
use crate::node::agents::build_killed_status;
use crate::node::components::{Agents, Supervisor, SupervisorMut};
use crate::types::limits::{LIFETIME, MAX_KILL_REQUESTS};
use crate::wire::{Frame, KillRequest};
use crate::{AgentExit, AgentId, Credentials, Error, ExitKind, Member};

impl Supervisor<'_> {
    fn is_from_other_own_device(self, id: &AgentId) -> bool {
        id.host != self.context.name
            && self
                .context
                .records
                .directory
                .is_owned_by(&id.host, self.context.get_own_member().owner())
    }
}

impl SupervisorMut<'_> {
    /// See [`Node::kill_agent`](crate::Node::kill_agent).
    pub fn kill_agent(&mut self, id: &AgentId) -> Result<(), Error> {
        let (status, credentials) =
            (self.agents().get_status(id), self.agents().get_credentials(id));
        if let Some(owner) = credentials
            .map(Credentials::owner)
            .filter(|&owner| owner != self.context.get_own_member().owner())
        {
            return Err(Error::NotOwner { agent: id.clone(), owner: owner.clone() });
        }
        let expires = match (status, credentials) {
            (Some(status), _) => status.expires,
            (_, Some(credentials)) => credentials.expires(),
            _ if self.view().is_from_other_own_device(id) => None,
            _ => return Err(Error::UnknownAgent(id.to_string())),
        };
        let root = status.and_then(|status| self.agents().get_status(&status.root));
        if root.is_some_and(|root| !root.may_have_remote_agents) {
            self.terminate_subtree(id, &build_killed_status());
            return Ok(());
        }
        let until = expires.unwrap_or(self.context.now + LIFETIME);
        let request = KillRequest {
            agent: id.clone(),
            signer: self.context.name.clone(),
            at: self.context.now,
            until,
        };
        self.handle_kill_requests(None, vec![request.sign(&self.context.key)]);
        if let Some(status) = self.agents.tables.statuses.get_mut(id) {
            status.kill_requested = true;
            let host = status.host.clone();
            self.network_mut().dial_host_now(&host);
        }
        Ok(())
    }

    /// See [`Node::evict_agent`](crate::Node::evict_agent).
    pub fn evict_agent(&mut self, id: &AgentId, reason: &str) -> Result<(), Error> {
        self.agents().get_credentials(id).ok_or_else(|| Error::NotHere(id.clone()))?;
        let text = format!("the agent was evicted from host {}: {reason}", self.context.name);
        self.terminate_subtree(id, &AgentExit::new(ExitKind::Killed, text));
        Ok(())
    }

    /// A revoked host's key may have been stolen and used to launch agents.
    pub fn evict_agents_of_revoked_hosts(&mut self) {
        let ending =
            AgentExit::new(ExitKind::Killed, "the host that launched the agent has been revoked");
        self.terminate_matching(&ending, |Agents { context, .. }, credentials| {
            *credentials.home() != context.name
                && context.get_member(credentials.home()).is_some_and(Member::is_revoked)
        });
    }

    pub fn terminate_subtree(&mut self, top: &AgentId, ending: &AgentExit) {
        self.terminate_matching(ending, |_, credentials| {
            credentials.list_lineage().any(|id| id == top)
        });
    }

    fn terminate_matching(
        &mut self,
        ending: &AgentExit,
        predicate: impl Fn(Agents<'_>, &Credentials) -> bool,
    ) {
        let credentials = self
            .context
            .records
            .local_agents
            .values()
            .map(|agent_record| &agent_record.credentials);
        let ids: Vec<_> = credentials
            .filter(|it| predicate(self.agents(), it))
            .map(|it| it.id().clone())
            .collect();
        for id in ids {
            self.migration_mut().terminate_agent(&id, ending.clone());
        }
    }

    pub fn handle_kill_requests(
        &mut self,
        source: Option<LinkId>,
        mut requests: Vec<Signed<KillRequest>>,
    ) {
        requests.retain(|request| self.store_kill_request(request));
        if !requests.is_empty() {
            self.network_mut().broadcast_frame(source, &Frame::Kills(requests));
            self.terminate_matching(&build_killed_status(), |agents, credentials| {
                agents.has_kill_request(credentials)
            });
        }
    }

    /// Stores `request` if it is new, unexpired and validly signed. Returns whether it was stored.
    fn store_kill_request(&mut self, request: &Signed<KillRequest>) -> bool {
        let KillRequest { agent, signer, at, until } = &request.body;
        let key = (agent.clone(), signer.clone());
        let (kills, directory) =
            (&mut self.context.records.kills, &mut self.context.records.directory);
        if kills.contains_key(&key)
            || *until <= self.context.now
            || directory.get_active_member(signer).is_none()
            || !directory.is_signed_by(signer, request)
        {
            return false;
        }
        let others = || kills.iter().filter(|(key, _)| key.1 == *signer);
        if others().count() >= MAX_KILL_REQUESTS {
            let oldest = others().map(|(key, request)| (request.body.at, key.clone())).min();
            match oldest {
                Some((time, oldest)) if (time, &oldest) < (*at, &key) => kills.remove(&oldest),
                _ => return false,
            };
        }
        kills.insert(key, request.clone());
        true
    }
}
