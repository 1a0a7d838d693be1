//! Interactive queries from one host to another. Nothing here is stored or queued.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::timeout;
use wayfare_control::{Command, RemoteQuery, RemoteRequest, Response};
use wayfare_protocol::{Name, ReplyHandle};

use super::results;
use crate::control::error::{CommandError, Result};
use crate::control::session::ControlSession;
use crate::runtime::Host;
use crate::services::{admin, inspect};

/// How long a host holds a query that waits for an update. The requester then repeats it.
pub(in crate::control) const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(10);

/// Sends `request` to `host_name`. Returns `None` if there is no response within `max_wait`.
pub(in crate::control) async fn query_host(
    host: &Arc<Host>,
    host_name: &Name,
    request: &[u8],
    max_wait: Duration,
) -> Result<Option<Response>> {
    let pending_response = inspect::query_host(host, host_name, |node, number| {
        node.send_remote_query(host_name, request, number)
    });
    let Ok(answer) = timeout(max_wait, pending_response).await else { return Ok(None) };
    let read = |bytes: Vec<u8>| {
        let to_decode_error = |cause| CommandError::Decode { host: host_name.clone(), cause };
        rmp_serde::from_slice(&bytes).map_err(to_decode_error)
    };
    answer?.map(read).transpose()
}

/// Sends `query` to all `host_names` concurrently, and returns the responses sorted by name. A
/// failure becomes [`Response::Refused`].
pub(in crate::control) async fn query_hosts(
    host: &Arc<Host>,
    host_names: Vec<Name>,
    query: &RemoteQuery,
    max_wait: Duration,
) -> Vec<(Name, Response)> {
    let me = host.update_state(|core| core.node.get_own_member().name().clone());
    let mut tasks = JoinSet::new();
    for host_name in host_names {
        let (host, query, is_here) = (host.clone(), query.clone(), host_name == me);
        tasks.spawn(async move {
            let answer = if is_here {
                answer_query(&host, &host_name, query).await
            } else {
                let request = crate::util::encode(&RemoteRequest::<()>::RemoteQuery(query));
                let answer = query_host(&host, &host_name, &request, max_wait).await;
                answer.and_then(|answer| {
                    answer.ok_or_else(|| CommandError::Timeout(host_name.clone()))
                })
            };
            (host_name, answer.unwrap_or_else(Response::from))
        });
    }
    let mut answers = tasks.join_all().await;
    answers.sort_by(|(one, _), (other, _)| one.cmp(other));
    answers
}

/// Answers a query or command from host `from`.
pub(crate) async fn handle_remote_query(
    host: Arc<Host>,
    from: Name,
    request: Vec<u8>,
    reply_handle: ReplyHandle,
) {
    let response = match rmp_serde::from_slice(&request) {
        Ok(RemoteRequest::RemoteQuery(query)) => Some(answer_query(&host, &from, query).await),
        Ok(RemoteRequest::Command(command)) => execute_remote_command(&host, &from, command).await,
        Err(_) => Some(Err(CommandError::UnknownQuery)),
    };
    let bytes = response.map(|it| crate::util::encode(&it.unwrap_or_else(Response::from)));
    host.update_state(|core| core.node.send_query_response(&reply_handle, bytes));
}

async fn answer_query(host: &Arc<Host>, from: &Name, query: RemoteQuery) -> Result<Response> {
    match query {
        RemoteQuery::Contacts => Ok(Response::Contacts(host.update_state(|core| {
            let contact = |name: &Name| Some((name.clone(), core.node.get_last_contact_age(name)?));
            core.node.iter_members().filter_map(|member| contact(member.name())).collect()
        }))),
        RemoteQuery::Approvals => {
            admin::authorize_administrator(host, from)?;
            ControlSession::new(host.clone(), Vec::new()).list_approvals().await
        }
        RemoteQuery::Audit { owner, last } => {
            admin::authorize_administrator(host, from)?;
            ControlSession::new(host.clone(), Vec::new()).read_audit_log(owner, last).await
        }
        RemoteQuery::Agents { ended_too } => {
            require_device(host, from)?;
            results::read_all_agents(host, ended_too).await.map(Response::Agents)
        }
        RemoteQuery::AgentPage(request) => {
            require_device(host, from)?;
            results::read_page(host, &request).await.map(Response::AgentPage)
        }
    }
}

async fn execute_remote_command(
    host: &Arc<Host>,
    from: &Name,
    command: Command,
) -> Option<Result<Response>> {
    if let Err(refusal) = require_device(host, from) {
        return Some(Err(refusal));
    }
    if !command
        .get_agent_id()
        .is_some_and(|id| host.update_state(|core| core.node.get_status(id).is_some()))
    {
        return Some(Err(CommandError::NotLaunchedHere));
    }
    let (mut session, waits) =
        (ControlSession::new(host.clone(), Vec::new()), command.is_long_poll());
    let response = session.execute_command(command);
    if waits { timeout(LONG_POLL_TIMEOUT, response).await.ok() } else { Some(response.await) }
}

fn require_device(host: &Arc<Host>, from: &Name) -> Result<()> {
    host.update_state(|core| {
        let me = core.node.get_own_member();
        let is_own = core.node.get_active_host_owner(from) == Some(me.owner());
        is_own.then_some(()).ok_or_else(|| CommandError::NotOwner {
            owner: me.owner().clone(),
            host: me.name().clone(),
        })
    })
}
