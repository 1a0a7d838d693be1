//! Name service requests to another host or to this one.
//!
//! A request uses only a live path and is never stored at a relay, so a command cannot take effect
//! days after it was reported as failed. After a restart the requester repeats it.

use std::time::Duration;

use chacha20::rand_core::Rng;

use crate::node::components::{NameService, NameServiceMut};
use crate::node::network::path::{Origin, Reachability};
use crate::node::scheduler::{TaskKey, Uptime};
use crate::wire::Packet;
use crate::wire::naming::{NamePacket, NameQuery};
use crate::{AgentId, Error, Name, NameError, NameRequest, NameResponse};

/// How long optional requests skip a name server that has timed out.
const UNRESPONSIVE_PERIOD: Duration = Duration::from_secs(10);

/// Identifies who awaits a response. Each requester has one request at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::node) enum Requester {
    Agent(AgentId),
    Owner(u64),
    /// An agent that waits for mail from a name, in case the name's holder has changed.
    Listener(AgentId),
    /// The name server, which is checking on a name's holder.
    Check(Name),
}

/// Selects the timeout of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::node) enum TimeoutClass {
    /// The shortest timeout, because other requests may be waiting for this one.
    Check,
    /// The requester has a fallback.
    Optional,
    Normal,
    /// The answer may be as large as an image.
    LargeResponse,
    /// Waits for an offline host.
    Unbounded,
}

impl TimeoutClass {
    fn get_timeout(self) -> Option<Duration> {
        Some(Duration::from_secs(match self {
            Self::Check => 2,
            Self::Optional => 4,
            Self::Normal => 20,
            Self::LargeResponse => 600,
            Self::Unbounded => return None,
        }))
    }
}

pub(super) struct PendingRequest {
    host: Name,
    pub query: NameQuery,
    nonce: u64,
    timeout_class: TimeoutClass,
    deadline: Option<Uptime>,
    response: Option<Result<NameResponse, Error>>,
}

/// The destination of a response.
pub(super) struct ReplyTarget {
    pub host: Name,
    nonce: u64,
    /// `None` for this host's own request.
    origin: Option<Origin>,
}

pub(super) fn wrap_name_packet(name_packet: NamePacket) -> Packet {
    Packet::Naming(Box::new(name_packet))
}

impl<'a> NameService<'a> {
    /// Returns the name server if the local agent `id` awaits its response.
    pub fn get_awaited_name_server(self, id: &AgentId) -> Option<&'a Name> {
        let request = self.names.requests.get(&Requester::Agent(id.clone()))?;
        request.response.is_none().then_some(&request.host)
    }
}

impl NameServiceMut<'_> {
    pub(super) fn start_name_request(
        &mut self,
        requester: Requester,
        host: Name,
        query: NameQuery,
        timeout_class: TimeoutClass,
    ) {
        self.cancel_name_request(&requester);
        let (nonce, now) = (self.context.rng.next_u64(), self.context.scheduler.now());
        let deadline = timeout_class.get_timeout().map(|time| now + time);
        let request = PendingRequest {
            host: host.clone(),
            query: query.clone(),
            nonce,
            timeout_class,
            deadline,
            response: None,
        };
        self.names.requests.insert(requester.clone(), request);
        self.names.by_nonce.insert(nonce, requester.clone());
        if host == self.context.name {
            return self.handle_name_query(ReplyTarget { host, nonce, origin: None }, query);
        }
        match timeout_class {
            TimeoutClass::Optional if now < self.names.unresponsive_until => {
                return self.fail_name_request(&host, nonce, "it has stopped answering".into());
            }
            // These are frequent, and must not each wait for a dial to a host that is known to be down.
            TimeoutClass::Optional | TimeoutClass::Check => {}
            _ => self.network_mut().reset_reachability(&host),
        }
        if let Requester::Agent(id) = &requester {
            self.agents_mut().schedule_report(id);
        }
        self.context.scheduler.schedule_now(TaskKey::NameRequest(requester));
    }

    pub(super) fn take_name_response(
        &mut self,
        requester: &Requester,
    ) -> Option<Result<NameResponse, Error>> {
        let response = self.names.requests.get_mut(requester)?.response.take()?;
        self.cancel_name_request(requester);
        Some(response)
    }

    pub(super) fn cancel_name_request(&mut self, requester: &Requester) {
        if let Some(request) = self.names.requests.remove(requester) {
            self.names.by_nonce.remove(&request.nonce);
            self.context.scheduler.remove_task(&TaskKey::NameRequest(requester.clone()));
        }
    }

    /// Resends the requests that await the former name server `old` to the current one.
    pub(super) fn redirect_name_requests(&mut self, old: &Name) {
        self.names.unresponsive_until = Uptime::ZERO;
        let is_for_server = |it: &PendingRequest| {
            it.host == *old && it.response.is_none() && it.query.is_for_name_server()
        };
        let waiting = self.names.requests.iter().filter(|(_, it)| is_for_server(it));
        let again = |(requester, it): (&Requester, &PendingRequest)| {
            (requester.clone(), it.query.clone(), it.timeout_class)
        };
        for (requester, query, timeout_class) in waiting.map(again).collect::<Vec<_>>() {
            self.start_name_request(
                requester,
                self.context.get_name_server().clone(),
                query,
                timeout_class,
            );
        }
    }

    pub fn poll_name_request(&mut self, requester: &Requester) {
        let server = self.context.get_name_server().clone();
        let request = self.names.requests.get_mut(requester).filter(|it| it.response.is_none());
        let Some(request) = request else { return };
        if request.query.is_for_name_server() {
            request.host = server;
        }
        let timeout_class = request.timeout_class;
        let (host, query) = (request.host.clone(), request.query.clone());
        let (nonce, deadline, now) =
            (request.nonce, request.deadline, self.context.scheduler.now());
        let task = TaskKey::NameRequest(requester.clone());
        match deadline {
            Some(deadline) if deadline <= now => {
                if host == *self.context.get_name_server() {
                    self.names.unresponsive_until = now + UNRESPONSIVE_PERIOD;
                }
                return self.fail_name_request(&host, nonce, "it did not answer in time".into());
            }
            Some(deadline) => self.context.scheduler.schedule_at(deadline, task.clone()),
            None => {}
        }
        let reachability = self.network_mut().resolve_path(&task, &host);
        // A cluster's name server is absent for some seconds whenever another admin takes it over.
        let may_return = timeout_class == TimeoutClass::Normal && host == Name::for_name_server();
        match if deadline.is_some() { reachability.require_low_latency() } else { reachability } {
            Reachability::Live(path)
                if self.context.scheduler.try_start_transmission(&task, &path, nonce, 0) =>
            {
                self.network_mut().send_packet(
                    &host,
                    &path,
                    wrap_name_packet(NamePacket::Request(nonce, query)),
                );
            }
            Reachability::Absent { error: connect_error, .. }
                if deadline.is_some() && !may_return =>
            {
                let reason = match connect_error.into_error(&host) {
                    Error::Unreachable { reason, .. } => reason,
                    error => error.to_string(),
                };
                self.fail_name_request(&host, nonce, reason);
            }
            _ => {}
        }
    }

    /// Makes the agents blocked on a lookup of `name` retry, now that a cached holder exists.
    pub(super) fn retry_blocked_name_lookups(&mut self, name: &Name) {
        let query = NameQuery::NameRequest(NameRequest::Show(name.clone()));
        let waiting = self.names.requests.iter().filter(|(_, request)| {
            request.deadline.is_none() && request.response.is_none() && request.query == query
        });
        for requester in waiting.map(|(requester, _)| requester.clone()).collect::<Vec<_>>() {
            if let Requester::Agent(id) = &requester {
                self.cancel_name_request(&requester);
                self.context.wake_agent(id);
            }
        }
    }

    /// Resends this host's own request to the current name server.
    pub(super) fn redirect_local_name_request(&mut self, caller: &ReplyTarget) {
        if let Some(requester) = self.names.by_nonce.get(&caller.nonce) {
            self.context.scheduler.schedule_now(TaskKey::NameRequest(requester.clone()));
        }
    }

    fn fail_name_request(&mut self, host: &Name, nonce: u64, reason: String) {
        let error = if host == self.context.get_name_server() {
            let is_in_cluster = self.context.get_cluster_name_server().is_some();
            let advice =
                if is_in_cluster { " (it runs on an admin that is on the cluster)" } else { "" };
            let reason = reason + advice;
            NameError::ServerDown { host: host.clone(), reason }.into()
        } else {
            Error::Unreachable { host: host.clone(), reason }
        };
        self.handle_name_response(host, nonce, Err(error));
    }

    pub fn handle_name_packet(&mut self, origin: Origin, name_packet: NamePacket) {
        let host = origin.host.clone();
        self.network_mut().acknowledge_relayed_packet(&origin);
        match name_packet {
            NamePacket::Request(nonce, query) => {
                self.handle_name_query(ReplyTarget { host, nonce, origin: Some(origin) }, query);
            }
            NamePacket::Response(nonce, response) => {
                if host == *self.context.get_name_server() {
                    self.names.unresponsive_until = Uptime::ZERO;
                }
                self.handle_name_response(&host, nonce, response);
            }
            NamePacket::NameTableTransfer(term, names) => {
                self.handle_name_table_transfer(&origin, term, names)
            }
            NamePacket::NameTableAck(term) => self.handle_name_table_ack(&host, term),
        }
    }

    pub(super) fn send_name_response(
        &mut self,
        caller: ReplyTarget,
        response: Result<NameResponse, Error>,
    ) {
        match &caller.origin {
            Some(origin) => self
                .network_mut()
                .send_reply(origin, wrap_name_packet(NamePacket::Response(caller.nonce, response))),
            None => self.handle_name_response(&caller.host, caller.nonce, response),
        }
    }

    fn handle_name_response(
        &mut self,
        host: &Name,
        nonce: u64,
        response: Result<NameResponse, Error>,
    ) {
        let Some(requester) = self.names.by_nonce.get(&nonce).cloned() else { return };
        let request = self.names.requests.get_mut(&requester);
        let Some(request) = request.filter(|it| it.host == *host && it.response.is_none()) else {
            return;
        };
        self.context.scheduler.remove_task(&TaskKey::NameRequest(requester.clone()));
        match &requester {
            Requester::Owner(_) => request.response = Some(response),
            Requester::Agent(id) => {
                request.response = Some(response);
                if *host != self.context.name {
                    self.agents_mut().schedule_report(id);
                }
                self.context.wake_agent(id);
            }
            Requester::Listener(id) => {
                self.cancel_name_request(&requester);
                if response
                    .and_then(NameResponse::into_listing)
                    .is_ok_and(|it| self.cache_name_listing(&it))
                {
                    self.context.wake_agent(id);
                }
            }
            Requester::Check(name) => {
                let query = request.query.clone();
                self.cancel_name_request(&requester);
                self.handle_holder_check_response(name, query, response);
            }
        }
    }
}
