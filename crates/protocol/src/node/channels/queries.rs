//! Responses to the channel queries of agents.

use chacha20::rand_core::Rng;
use wayfare_engine::agent::Security;

use super::{Peer, Stage};
use crate::credentials::CredentialError;
use crate::node::agents::build_killed_status;
use crate::node::components::{Channels, ChannelsMut};
use crate::wire::channel_packet::{ChannelQuery, Purpose, Response, Target};
use crate::wire::envelope::AgentLocation;
use crate::{AgentId, Credentials, Name};

impl Channels<'_> {
    /// Returns the next known location of the non-local agent `id`.
    fn build_redirect_response(self, id: AgentId) -> Response {
        let location = self
            .delivery()
            .find_agent_location(&id, AgentLocation { host: self.context.name.clone(), hops: 0 });
        location.map_or(Response::Unknown, |location| Response::Moved(id, location))
    }

    /// Returns whether the agent has run only on its owner's hosts and this one.
    fn is_owner_authenticated(self, credentials: &Credentials) -> bool {
        let directory = &self.context.records.directory;
        credentials.list_visited_hosts().all(|host| {
            *host == self.context.name || directory.is_owned_by(host, credentials.owner())
        })
    }
}

impl ChannelsMut<'_> {
    pub(super) fn handle_channel_query(&mut self, host: &Name, query: ChannelQuery) -> Response {
        let response = match query {
            ChannelQuery::Echo { .. } => Ok(Response::Echoed),
            ChannelQuery::OpenChannel { credentials, target, from, purpose } => {
                self.authenticate_and_resolve_target(host, &credentials, target).map(|id| {
                    let peer =
                        Peer { agent: credentials.id().clone(), host: host.clone(), number: from };
                    self.create_callee_endpoint(id, &credentials, purpose, peer)
                })
            }
            ChannelQuery::Kill { credentials, target } => self
                .authenticate_and_resolve_target(host, &credentials, target)
                .map(|id| self.handle_agent_kill_query(&credentials, id)),
        };
        response.unwrap_or_else(|response| response)
    }

    /// Verifies the credentials of `requester` and resolves `target` to an agent id.
    fn authenticate_and_resolve_target(
        &mut self,
        host: &Name,
        requester: &Credentials,
        target: Target,
    ) -> Result<AgentId, Response> {
        let is_local = *host == self.context.name;
        match if is_local {
            Ok(())
        } else {
            requester.verify(host, &mut self.context.records.directory)
        } {
            Ok(()) if !requester.has_expired(self.context.now) => {}
            Err(CredentialError::UnknownHost(_)) => return Err(Response::RetryLater),
            _ => return Err(Response::InvalidCredentials),
        }
        match target {
            Target::Id(id) => Ok(id),
            Target::Alias(alias) => {
                self.delivery_mut().resolve_alias_or_start_service(&alias).ok_or_else(|| {
                    let nearest = self
                        .context
                        .get_member(host)
                        .and_then(|it| self.delivery().find_nearest_alias(it.owner(), &alias));
                    nearest.map_or(Response::Unknown, Response::Mistyped)
                })
            }
        }
    }

    fn create_callee_endpoint(
        &mut self,
        id: AgentId,
        caller: &Credentials,
        purpose: Purpose,
        peer: Peer,
    ) -> Response {
        if self.agents().get_credentials(&id).is_none() {
            return self.view().build_redirect_response(id);
        }
        if self.agents().is_agent_suspended(&id) {
            return Response::Suspended(id);
        }
        if self.meetings.has_too_many_channels(&id, caller.owner()) {
            return Response::TooManyChannels;
        }
        let security = Security {
            owner: caller.owner().to_string(),
            server: peer.host.to_string(),
            owner_authenticated: self.view().is_owner_authenticated(caller),
            server_authenticated: true,
            confidence: 100,
        };
        if peer.host != self.context.name {
            self.network_mut().reset_reachability(&peer.host);
        }
        let (number, holder) = (self.context.rng.next_u64(), (id.clone(), caller.owner().clone()));
        self.add_endpoint(number, holder, purpose, peer, Stage::Offered(security));
        Response::Opened(id, number)
    }

    /// A host that has run one of an owner's agents must not gain control of the others. So an
    /// agent that has run on another owner's host can kill only its own family.
    fn handle_agent_kill_query(&mut self, killer: &Credentials, id: AgentId) -> Response {
        let status = self.agents().get_status(&id).filter(|status| status.final_status.is_none());
        let (owner, root) = match (self.agents().get_credentials(&id), status) {
            (Some(credentials), _) => (credentials.owner(), credentials.root()),
            (None, Some(status)) => (self.context.get_own_member().owner(), &status.root),
            (None, None) => return self.view().build_redirect_response(id),
        };
        if owner != killer.owner() {
            return Response::OtherOwner;
        }
        if root != killer.root() && !self.view().is_owner_authenticated(killer) {
            return Response::Untrusted;
        }
        // Its home can sign a kill request, which applies on every host.
        if status.is_some() && self.supervisor_mut().kill_agent(&id).is_ok() {
            return Response::Killed;
        }
        self.supervisor_mut().terminate_subtree(&id, &build_killed_status());
        if self.agents().get_credentials(&id).is_some() {
            Response::RetryLater
        } else {
            Response::Killed
        }
    }
}
