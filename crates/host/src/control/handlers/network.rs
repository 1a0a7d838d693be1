//! The commands that set up a network and administer its other hosts.

use std::collections::BTreeMap;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::time::sleep;
use wayfare_control::{
    AdminCommandView, AdminInstruction, HostView, NetworkCommand, RemoteQuery, Response,
};
use wayfare_protocol::{AdminOrder, LinkState, Name, NameRequest, NameResponse, NameState, Node};

use super::remote_query;
use crate::control::error::{CommandError, Result};
use crate::control::session::ControlSession;
use crate::control::views::list_host_views;
use crate::services::jobs;
use crate::store::{AuditEvent, build_audit_entry};
use crate::util::get_current_time;

/// The timeouts for reachable hosts, and for the hubs' contact data, which is optional.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
const GOSSIP_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

impl ControlSession {
    pub async fn execute_network_command(&mut self, command: NetworkCommand) -> Result<Response> {
        let done = |()| Response::Done;
        match command {
            NetworkCommand::Invite(invite) => {
                let (id, token) = self.apply_change(|node| node.create_invitation(invite)).await?;
                Ok(Response::Token { id, token })
            }
            NetworkCommand::Invitations => Ok(Response::Invitations(
                self.host.update_state(|core| core.node.list_invitations()),
            )),
            NetworkCommand::Withdraw(invitation) => self
                .apply_change(|node| node.revoke_invitation(&invitation))
                .await
                .map(Response::Text),
            NetworkCommand::Join { token, endpoint } => {
                self.join_network(&token, endpoint).await.map(done)
            }
            NetworkCommand::Recover { resume } => {
                let summary = self.host.update_state(|core| core.node.recover_store(resume));
                let summary = summary.ok_or(CommandError::NothingToRecover)?;
                self.wait_for_commit().await.map(|()| Response::Recovery(summary))
            }
            NetworkCommand::ListHosts => Ok(Response::Hosts(self.list_hosts().await)),
            NetworkCommand::MoveNameServer { host, force } => {
                self.move_name_server(&host, force).await.map(done)
            }
            NetworkCommand::Membership => self
                .apply_change(|node| Ok(node.export_membership()))
                .await
                .map(Response::Membership),
            NetworkCommand::Order { targets, instruction } => {
                Ok(Response::Orders(vec![self.send_admin_command(&targets, &instruction).await?]))
            }
            NetworkCommand::Orders => Ok(Response::Orders(self.host.update_state(|core| {
                core.node
                    .iter_admin_commands()
                    .map(|order| build_command_view(&core.node, order))
                    .collect()
            }))),
            NetworkCommand::Ask { targets, question } => {
                self.require_serving()?;
                let hosts =
                    self.host.update_state(|core| jobs::resolve_hosts(&core.node, &targets))?;
                Ok(Response::Each(
                    remote_query::query_hosts(&self.host, hosts, &question, RESPONSE_TIMEOUT).await,
                ))
            }
            NetworkCommand::AgentsOfDevices { ended_too } => {
                Ok(Response::Each(self.list_all_agents_of_devices(ended_too).await))
            }
        }
    }

    async fn join_network(&mut self, token: &str, endpoint: Option<String>) -> Result<()> {
        self.require_store()?;
        if self.admin_command_guard.is_none() {
            self.admin_command_guard =
                Some(self.host.admin_command_lock.clone().lock_owned().await);
        }
        let (sender, joined) = oneshot::channel();
        let begun = self.host.update_state(|core| {
            core.node.join_network(token, endpoint).map(|()| core.joining = Some(sender))
        });
        begun?;
        let is_one_shot = self.host.get_policy().is_none();
        let joined = tokio::select! {
            joined = joined => joined.ok(),
            () = crate::network::transport::run_broker_transports(self.host.clone()), if is_one_shot => None,
        };
        let joined = joined.ok_or(CommandError::JoinReplaced)?;
        Ok(joined?)
    }

    /// Returns the members, with last-contact times from the hubs: a host has links to few others,
    /// but every member stays linked to the hubs.
    async fn list_hosts(&self) -> Vec<HostView> {
        let hubs = self.host.update_state(|core| {
            let is_linked = |hub: &&Name| {
                matches!(core.node.get_link_state(hub), LinkState::Direct | LinkState::WebSocket)
            };
            core.node.hubs().iter().filter(is_linked).cloned().collect()
        });
        self.query_cluster_presence().await;
        let mut latest = BTreeMap::new();
        for (_, answer) in
            remote_query::query_hosts(&self.host, hubs, &RemoteQuery::Contacts, GOSSIP_TIMEOUT)
                .await
        {
            let Response::Contacts(contacts) = answer else { continue };
            for (host, ago) in contacts {
                let time: &mut Option<u64> = latest.entry(host.to_string()).or_default();
                *time = (*time).max(Some((get_current_time() - ago).as_millis()));
            }
        }
        let (me, mut members) = self.host.update_state(|core| {
            (core.node.get_own_member().name().clone(), list_host_views(&core.node))
        });
        for member in members.iter_mut().filter(|member| member.name != me.as_str()) {
            member.last_contact = member.last_contact.max(latest.remove(&member.name).flatten());
        }
        members
    }

    /// Queries the cluster for each member's presence, since a host tracks only those that it
    /// exchanges packets with.
    async fn query_cluster_presence(&self) {
        let mut unknown: Vec<_> = self
            .host
            .update_state(|core| core.node.iter_members().map(|it| it.name().clone()).collect());
        let deadline = Instant::now() + GOSSIP_TIMEOUT;
        while Instant::now() < deadline {
            self.host.update_state(|core| {
                unknown.retain(|host| core.node.check_cluster_presence(host).is_none())
            });
            if unknown.is_empty() {
                break;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Assigns the name server to `host`. Unless `force`, checks that no suspended agent would be
    /// left behind, and waits until the new server answers.
    async fn move_name_server(&self, host: &str, force: bool) -> Result<()> {
        let to = self.host.update_state(|core| core.node.find_host(host))?;
        if force {
            return self.apply_change(|node| node.appoint_name_server(host, true)).await;
        }
        self.require_serving()?;
        let names = self
            .list_names()
            .await
            .map_err(|error| CommandError::NameServerUnreachable(error.into()))?;
        if let Some(suspended) = names.iter().find(|listing| listing.life != NameState::Active) {
            let name = &suspended.name;
            return Err(CommandError::AgentSuspended(name.clone()));
        }
        let answers = remote_query::query_hosts(
            &self.host,
            vec![to.clone()],
            &RemoteQuery::Contacts,
            RESPONSE_TIMEOUT,
        )
        .await;
        if let Some((_, Response::Refused(reason))) = answers.first() {
            return Err(CommandError::SuccessorRefused(reason.clone()));
        }
        self.apply_change(|node| node.appoint_name_server(host, false)).await?;
        let deadline = Instant::now() + RESPONSE_TIMEOUT;
        loop {
            match self.list_names().await {
                Ok(_) => return Ok(()),
                Err(error) if Instant::now() > deadline => {
                    return Err(CommandError::SuccessorTimeout { host: to, cause: error.into() });
                }
                Err(_) => sleep(POLL_INTERVAL).await,
            }
        }
    }

    async fn list_names(&self) -> Result<Vec<wayfare_protocol::Listing>> {
        match super::names::send_name_request(&self.host, NameRequest::Directory).await? {
            NameResponse::Directory(names) => Ok(names),
            _ => {
                Err(CommandError::Protocol(wayfare_protocol::NameError::UnexpectedResponse.into()))
            }
        }
    }

    async fn send_admin_command(
        &self,
        targets: &[String],
        instruction: &AdminInstruction,
    ) -> Result<AdminCommandView> {
        self.require_store()?;
        let number = self.host.update_state(|core| {
            let hosts = jobs::resolve_hosts(&core.node, targets)?;
            let number =
                core.node.submit_admin_command(&hosts, crate::util::encode(instruction))?;
            hosts.iter().for_each(|host| core.node.reset_reachability(host));
            let detail = format!("order {number}, {instruction}, on {}", targets.join(","));
            let me = core.node.get_own_member();
            core.changes.add_audit_entry(build_audit_entry(
                me.owner(),
                me.name(),
                AuditEvent::Ordered,
                &detail,
            ));
            Ok::<_, CommandError>(number)
        })?;
        self.wait_for_commit().await?;
        let deadline = Instant::now() + RESPONSE_TIMEOUT;
        while self.require_serving().is_ok()
            && Instant::now() < deadline
            && self.host.update_state(|core| is_awaiting_answer(&mut core.node, number))
        {
            sleep(POLL_INTERVAL).await;
        }
        let order = self.host.update_state(|core| {
            core.node
                .iter_admin_commands()
                .find(|it| it.number == number)
                .map(|it| build_command_view(&core.node, it))
        });
        self.wait_for_commit().await?;
        order.ok_or(CommandError::AdminCommandForgotten(number))
    }
}

/// Returns whether a host that has not answered command `number` is, or may be, reachable.
fn is_awaiting_answer(node: &mut Node, number: u64) -> bool {
    let unanswered = node.iter_admin_responses(number).filter(|(_, answer)| answer.is_none());
    let unanswered: Vec<_> = unanswered.map(|(host, _)| host.clone()).collect();
    unanswered.iter().any(|host| !matches!(node.poll_reachability(host), Poll::Ready(Err(_))))
}

fn build_command_view(node: &Node, order: &AdminOrder) -> AdminCommandView {
    let answers = node
        .iter_admin_responses(order.number)
        .map(|(host, answer)| (host.clone(), answer.cloned()));
    AdminCommandView {
        number: order.number,
        at: order.at.as_millis(),
        instruction: AdminInstruction::describe_command(order),
        answers: answers.collect(),
    }
}
