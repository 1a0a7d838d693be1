//! The name server's table of name holders.
//!
//! Agents do not notify the name server when they migrate or end, so a name adds no cost or third
//! host to a migration. Instead, the name server *checks* the holder before each response: it
//! follows the forwarding entries and frees the name if the agent has ended. A holder on an
//! unreachable host is assumed to be alive.

use std::collections::BTreeSet;

use super::NameHolder;
use super::request::{ReplyTarget, Requester, TimeoutClass};
use crate::credentials::GUEST;
use crate::node::components::{NameService, NameServiceMut};
use crate::types::limits::{MAX_ALIASES, MAX_NAMES};
use crate::wire::envelope::AgentLocation;
use crate::wire::naming::NameQuery;
use crate::{
    Credentials, Error, Listing, MigrationRejection, Name, NameError, NameRequest, NameResponse,
    NameState,
};

/// The maximum forwarding steps that a request waits for. An agent that is further ahead is
/// considered alive.
const MAX_FORWARDING_STEPS: u32 = 16;

/// A request that waits for holder checks.
pub(super) struct DeferredRequest {
    caller: ReplyTarget,
    query: NameQuery,
    awaited: BTreeSet<Name>,
    remaining_steps: u32,
}

impl NameService<'_> {
    fn check_name_limits(self, credentials: &Credentials) -> Result<(), Error> {
        let owner = credentials.get_principal();
        let owned = || self.context.records.names.values().filter(|holder| holder.owner == owner);
        if owned().count() >= MAX_NAMES {
            Err(Error::from_exceeded_limit("the owner's network-wide names", MAX_NAMES))
        } else if owned().filter(|holder| holder.agent == *credentials.id()).count() >= MAX_ALIASES
        {
            Err(Error::from_exceeded_limit("the agent's network-wide names", MAX_ALIASES))
        } else {
            Ok(())
        }
    }

    fn build_listing_response(self, name: Name) -> Result<NameResponse, Error> {
        let listing =
            self.build_name_listing(&name).ok_or_else(|| {
                match crate::find_closest_name(name.as_str(), self.context.records.names.keys())
                    .cloned()
                {
                    Some(nearest) => NameError::Mistyped { name, nearest },
                    None => NameError::Unknown(name),
                }
            })?;
        Ok(NameResponse::Listing(Box::new(listing)))
    }

    pub(super) fn build_name_listing(self, name: &Name) -> Option<Listing> {
        let NameHolder { agent, owner, location, guests, .. } =
            self.context.records.names.get(name)?.clone();
        let life =
            match (self.agents().is_agent_suspended(&agent), self.agents().is_leaving(&agent)) {
                (false, _) => NameState::Active,
                (true, false) => NameState::ShutDown,
                (true, true) => NameState::Waking,
            };
        let is_active = life == NameState::Active;
        let mail = if is_active {
            0
        } else {
            self.router.tables.unread.iter_prefix(&agent).count() as u64
        };
        let wake_error = self.migrations.suspend_errors.get(&agent).map(Error::to_string);
        let AgentLocation { host, hops } = location;
        Some(Listing {
            name: name.clone(),
            agent,
            owner,
            host,
            hops,
            guests,
            life,
            mail,
            wake_error,
        })
    }
}

impl NameServiceMut<'_> {
    pub(super) fn handle_name_query(&mut self, caller: ReplyTarget, query: NameQuery) {
        let mut awaited: BTreeSet<Name> = match &query {
            NameQuery::Location(agent, location) => {
                let location = self.delivery().find_agent_location(agent, location.clone());
                return self.send_name_response(
                    caller,
                    Ok(NameResponse::Location(location.map(|it| (it.host, it.hops)))),
                );
            }
            NameQuery::NameRequest(NameRequest::ShutDown { agent, .. }) => {
                let response =
                    self.request_suspension(&caller.host, agent).map(|()| NameResponse::Done);
                return self.send_name_response(caller, response);
            }
            _ if !self.context.is_name_server() => return self.decline_name_query(caller),
            _ if let Some(old) = self.view().get_pending_predecessor() => {
                let (host, reason) =
                    (self.context.name.clone(), format!("it awaits the names of {old}"));
                return self.send_name_response(
                    caller,
                    Err(NameError::ServerDown { host, reason }.into()),
                );
            }
            NameQuery::NameRequest(NameRequest::Directory) => {
                self.context.records.names.keys().cloned().collect()
            }
            NameQuery::NameRequest(NameRequest::Show(name)) | NameQuery::Claim { name, .. } => {
                BTreeSet::from([name.clone()])
            }
            NameQuery::NameRequest(_) | NameQuery::Release(_) => BTreeSet::new(),
        };
        awaited.retain(|name| self.check_name_holder(name));
        if awaited.is_empty() {
            return self.execute_name_query(caller, query);
        }
        let remaining_steps = MAX_FORWARDING_STEPS.saturating_mul(awaited.len() as u32);
        self.names.deferred_requests.push(DeferredRequest {
            caller,
            query,
            awaited,
            remaining_steps,
        });
    }

    /// Updates the holder of `name` from local state. Returns whether a remote check is pending.
    fn check_name_holder(&mut self, name: &Name) -> bool {
        let Some(NameHolder { agent, location, .. }) =
            self.context.records.names.get(name).cloned()
        else {
            return false;
        };
        let is_revoked = |it: &AgentLocation| {
            self.context.get_member(&it.host).is_some_and(|it| it.is_revoked())
        };
        let location = self
            .delivery()
            .find_agent_location(&agent, location)
            .filter(|location| !is_revoked(location));
        self.update_holder_location(name, location.clone());
        let Some(location) = location.filter(|location| location.host != self.context.name) else {
            return false;
        };
        let requester = Requester::Check(name.clone());
        if !self.names.requests.contains_key(&requester) {
            let host = location.host.clone();
            self.start_name_request(
                requester,
                host,
                NameQuery::Location(agent, location),
                TimeoutClass::Check,
            );
        }
        true
    }

    fn update_holder_location(&mut self, name: &Name, location: Option<AgentLocation>) {
        let Some(location) = location else { return drop(self.context.records.names.remove(name)) };
        if self.context.records.names.get(name).is_some_and(|holder| holder.location != location)
            && let Some(holder) = self.context.records.names.get_mut(name)
        {
            holder.location = location;
        }
    }

    pub(super) fn handle_holder_check_response(
        &mut self,
        name: &Name,
        query: NameQuery,
        response: Result<NameResponse, Error>,
    ) {
        let mut is_pending = false;
        if let (NameQuery::Location(agent, previous), Ok(NameResponse::Location(location))) =
            (query, response)
            && self.context.records.names.get(name).is_some_and(|holder| holder.agent == agent)
        {
            let location = location.map(|(host, hops)| AgentLocation { host, hops });
            if location.as_ref().is_none_or(|location| location.hops > previous.hops) {
                self.update_holder_location(name, location.clone());
                is_pending = location.is_some_and(|it| it.host != previous.host)
                    && self.check_name_holder(name);
            }
        }
        for deferred in
            self.names.deferred_requests.iter_mut().filter(|it| it.awaited.contains(name))
        {
            deferred.remaining_steps = deferred.remaining_steps.saturating_sub(1);
            if !is_pending || deferred.remaining_steps == 0 {
                deferred.awaited.remove(name);
            }
        }
        let ready: Vec<_> =
            self.names.deferred_requests.extract_if(.., |it| it.awaited.is_empty()).collect();
        for DeferredRequest { caller, query, .. } in ready {
            self.execute_name_query(caller, query);
        }
    }

    /// A founder that has handed over to the cluster sends no response: the caller learns of the
    /// handover and retries there.
    fn decline_name_query(&mut self, caller: ReplyTarget) {
        if !self.context.get_own_member().is_founder()
            || self.context.get_cluster_name_server().is_none()
        {
            self.send_name_response(
                caller,
                Err(NameError::NotServer(self.context.name.clone()).into()),
            );
        } else if caller.host == self.context.name {
            self.redirect_local_name_request(&caller);
        }
    }

    fn execute_name_query(&mut self, caller: ReplyTarget, query: NameQuery) {
        if !self.context.is_name_server() {
            return self.decline_name_query(caller);
        }
        let (host, done) = (&caller.host, |()| NameResponse::Done);
        let response = match query {
            NameQuery::Claim { name, guests, credentials } => self
                .grant_name(host, &name, guests, &credentials)
                .and_then(|()| self.view().build_listing_response(name)),
            NameQuery::Release(credentials) => {
                self.verify_host_for_agent(host, &credentials).map(|()| {
                    self.context
                        .records
                        .names
                        .remove_where(|_, holder| holder.agent == *credentials.id());
                    NameResponse::Done
                })
            }
            NameQuery::NameRequest(NameRequest::Directory) => {
                let names = self.context.records.names.keys();
                Ok(NameResponse::Directory(
                    names.filter_map(|name| self.view().build_name_listing(name)).collect(),
                ))
            }
            NameQuery::NameRequest(NameRequest::Show(name)) => {
                self.view().build_listing_response(name)
            }
            NameQuery::NameRequest(NameRequest::Wake(agent)) => {
                self.begin_resuming_agent(host, &agent).map(done)
            }
            NameQuery::NameRequest(NameRequest::Delete(agent)) => {
                self.delete_suspended_agent(host, &agent).map(done)
            }
            NameQuery::NameRequest(NameRequest::Export(agent)) => {
                return self.export_suspended_agent(caller, &agent);
            }
            NameQuery::NameRequest(NameRequest::ShutDown { .. }) | NameQuery::Location(..) => {
                Err(NameError::UnexpectedResponse.into())
            }
        };
        self.send_name_response(caller, response);
    }

    /// Only a host that has hosted the agent may act for it.
    fn verify_host_for_agent(
        &mut self,
        host: &Name,
        credentials: &Credentials,
    ) -> Result<(), Error> {
        credentials.verify(host, &mut self.context.records.directory).map_err(|error| {
            Error::Refused {
                host: self.context.name.clone(),
                rejection: MigrationRejection::Credentials(error.to_string()),
            }
        })
    }

    fn grant_name(
        &mut self,
        host: &Name,
        name: &Name,
        guests: bool,
        credentials: &Credentials,
    ) -> Result<(), Error> {
        self.verify_host_for_agent(host, credentials)?;
        let (agent, owner) = (credentials.id().clone(), credentials.get_principal());
        // A guest is unauthenticated, so an owner's claim preempts its name.
        let is_preemptible =
            |holder: &NameHolder| holder.owner.as_str() == GUEST && !credentials.is_guest();
        match self.context.records.names.get(name) {
            Some(holder) if holder.agent == agent => {}
            Some(holder) if !is_preemptible(holder) => {
                let NameHolder { agent: holder, owner, .. } = holder.clone();
                return Err(NameError::Taken { name: name.clone(), holder, owner }.into());
            }
            _ => self.view().check_name_limits(credentials)?,
        }
        let location = AgentLocation { host: host.clone(), hops: credentials.hops() };
        self.context
            .records
            .names
            .insert(name.clone(), NameHolder { agent, owner, location, guests, is_former: false });
        Ok(())
    }

    /// Frees the names of ended agents, including names that are never queried.
    pub fn check_all_names(&mut self) {
        for name in self.context.records.names.keys().cloned().collect::<Vec<_>>() {
            self.check_name_holder(&name);
        }
    }
}
