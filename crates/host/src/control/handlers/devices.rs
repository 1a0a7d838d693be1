//! Commands about an agent that another of the owner's devices launched.
//!
//! Only an agent's home has its status and its log, so the command is passed on to that host.

use std::time::Duration;

use tokio::task::JoinSet;
use wayfare_control::{AgentPage, Command, PageRequest, RemoteQuery, RemoteRequest, Response};
use wayfare_protocol::{AgentId, Name, Release};

use super::remote_query::{self, LONG_POLL_TIMEOUT};
use crate::control::error::{CommandError, Result};
use crate::control::session::ControlSession;

/// The timeouts for a device that may not be the agent's home, and for one that is.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(5);
const RESPONSE_TIMEOUT: Duration = LONG_POLL_TIMEOUT.saturating_mul(2);

impl ControlSession {
    /// Executes `command`, locally or at the home of the agent that it concerns.
    pub async fn route_command(&mut self, command: Command) -> Result<Response> {
        let Some(id) = command.get_agent_id() else { return self.execute_command(command).await };
        let answer = match self.find_remote_home(id, command.is_valid_for_visitor()).await {
            Ok(None) => return self.execute_command(command).await,
            Ok(Some(home)) => self.forward_command(&home, &command).await,
            Err(unreachable) => Err(unreachable),
        };
        match answer {
            // Any of the owner's hosts can sign the kill request, which then propagates without the
            // home.
            Err(_) if matches!(command, Command::Kill { .. }) => {
                self.apply_change(|node| node.kill_agent(id)).await.map(|()| Response::Done)
            }
            answer => answer,
        }
    }

    async fn forward_command(&self, home: &Name, command: &Command) -> Result<Response> {
        self.require_serving()?;
        let request = crate::util::encode(&RemoteRequest::Command(command));
        loop {
            match remote_query::query_host(&self.host, home, &request, RESPONSE_TIMEOUT).await? {
                Some(response) => return Ok(response),
                None if command.is_long_poll() => {}
                None => return Err(CommandError::Timeout(home.clone())),
            }
        }
    }

    fn list_other_devices(&self) -> Vec<Name> {
        self.host.update_state(|core| {
            let (node, me) = (&core.node, core.node.get_own_member());
            let is_own = |name: &&Name| {
                *name != me.name() && node.get_active_host_owner(name) == Some(me.owner())
            };
            node.iter_members().map(|member| member.name()).filter(is_own).cloned().collect()
        })
    }

    /// Returns the other device that launched agent `id`, or `None` if this host is to answer.
    async fn find_remote_home(&mut self, id: &AgentId, as_visitor: bool) -> Result<Option<Name>> {
        let (is_ours, home) = self.host.update_state(|core| {
            (
                core.node.get_status(id).is_some(),
                core.node.get_credentials(id).map(|it| it.home().clone()),
            )
        });
        if is_ours {
            return Ok(None);
        }
        if let Some((_, home)) = self.cached_home.as_ref().filter(|(agent, _)| agent == id) {
            return Ok(Some(home.clone()));
        }
        let devices = self.list_other_devices();
        let home = match home {
            Some(home) => Some(home).filter(|home| !as_visitor && devices.contains(home)),
            None => self.search_devices(id, devices).await?,
        };
        self.cached_home = home.clone().map(|home| (id.clone(), home));
        Ok(home)
    }

    /// An id names the host where the agent was made, which for a child may not be its home.
    async fn search_devices(&self, id: &AgentId, devices: Vec<Name>) -> Result<Option<Name>> {
        let status = Command::Status { id: id.clone(), wait: false };
        let (likeliest, others): (Vec<_>, Vec<_>) =
            devices.into_iter().partition(|device| *device == id.host);
        let mut outcome = Ok(None);
        for device in likeliest {
            match self.forward_command(&device, &status).await {
                Ok(Response::Agent(_)) => return Ok(Some(device)),
                Ok(_) => {}
                Err(reason) => {
                    outcome = Err(CommandError::DeviceUnreachable {
                        device,
                        id: id.clone(),
                        cause: reason.into(),
                    })
                }
            }
        }
        let mut tasks = JoinSet::new();
        for device in others.into_iter().filter(|_| self.require_serving().is_ok()) {
            let (host, request) =
                (self.host.clone(), crate::util::encode(&RemoteRequest::Command(&status)));
            tasks.spawn(async move {
                let answer =
                    remote_query::query_host(&host, &device, &request, SEARCH_TIMEOUT).await;
                matches!(answer, Ok(Some(Response::Agent(_)))).then_some(device)
            });
        }
        while let Some(answer) = tasks.join_next().await {
            if let Ok(Some(home)) = answer {
                return Ok(Some(home));
            }
        }
        outcome
    }

    pub async fn list_agents_of_device(
        &self,
        device: &Name,
        request: PageRequest,
    ) -> Result<Response> {
        self.require_serving()?;
        let request =
            crate::util::encode(&RemoteRequest::<()>::RemoteQuery(RemoteQuery::AgentPage(request)));
        let response =
            remote_query::query_host(&self.host, device, &request, RESPONSE_TIMEOUT).await?;
        response.ok_or_else(|| CommandError::Timeout(device.clone()))
    }

    /// Returns each other device's first page. One that runs release 0.1 gives all on that page.
    pub async fn list_agents_of_devices(&self, request: PageRequest) -> Vec<(Name, Response)> {
        let devices = self.list_other_devices();
        if let Err(reason) = self.require_serving() {
            return devices
                .into_iter()
                .map(|it| (it, Response::Refused(reason.to_string())))
                .collect();
        }
        let (paged_devices, unpaged_devices) = self.host.read_state(|core| {
            devices.into_iter().partition(|device| {
                core.node.get_member(device).is_some_and(|it| it.supports_release(Release::V0_2))
            })
        });
        let unpaged_question = RemoteQuery::Agents { ended_too: request.include_ended };
        let paged_question = RemoteQuery::AgentPage(request);
        let (mut responses, unpaged_responses) = tokio::join!(
            remote_query::query_hosts(&self.host, paged_devices, &paged_question, SEARCH_TIMEOUT),
            remote_query::query_hosts(
                &self.host,
                unpaged_devices,
                &unpaged_question,
                SEARCH_TIMEOUT
            ),
        );
        responses.extend(unpaged_responses.into_iter().map(|(device, response)| match response {
            Response::Agents(agents) => (
                device,
                Response::AgentPage(AgentPage { agents, visitors: Vec::new(), next: None }),
            ),
            refusal => (device, refusal),
        }));
        responses.sort_by(|(one, _), (other, _)| one.cmp(other));
        responses
    }

    pub async fn list_all_agents_of_devices(&self, ended_too: bool) -> Vec<(Name, Response)> {
        let devices = self.list_other_devices();
        if let Err(reason) = self.require_serving() {
            return devices
                .into_iter()
                .map(|it| (it, Response::Refused(reason.to_string())))
                .collect();
        }
        remote_query::query_hosts(
            &self.host,
            devices,
            &RemoteQuery::Agents { ended_too },
            SEARCH_TIMEOUT,
        )
        .await
    }
}
