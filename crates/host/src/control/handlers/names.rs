//! The owner's commands about network-wide names.
//!
//! The protocol only initiates a shutdown or a wakeup. These commands then poll the name until it
//! has completed, so that their response is accurate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wayfare_control::{Export, NameCommand, NameView, Response};
use wayfare_protocol::{
    AgentId, Error, Listing, Name, NameError, NameRequest, NameResponse, NameState,
};

use crate::agent::SuspendedState;
use crate::control::error::{CommandError, NameCommandError};
use crate::runtime::{Host, HostMode};

const RESPONSE_POLL_INTERVAL: Duration = Duration::from_millis(2);
const WATCH_POLL_INTERVAL: Duration = Duration::from_millis(25);
const WATCH_TIMEOUT: Duration = Duration::from_secs(120);

type Result<T> = std::result::Result<T, NameCommandError>;

/// Executes `command` in its own task, so that it collects its responses even if the client
/// disconnects.
pub(in crate::control) async fn execute_name_command(
    host: Arc<Host>,
    command: NameCommand,
) -> std::result::Result<Response, CommandError> {
    let task = tokio::spawn(async move { NameClient(host).execute_command(command).await });
    Ok(task.await??)
}

pub(in crate::control) async fn send_name_request(
    host: &Arc<Host>,
    request: NameRequest,
) -> Result<NameResponse> {
    NameClient(host.clone()).send_request(request).await
}

struct NameClient(Arc<Host>);

impl NameClient {
    async fn execute_command(&self, command: NameCommand) -> Result<Response> {
        let done = |()| Response::Done;
        match command {
            NameCommand::List => match self.send_request(NameRequest::Directory).await? {
                NameResponse::Directory(all) => {
                    Ok(Response::Names(all.into_iter().map(Into::into).collect()))
                }
                _ => Err(Error::from(NameError::UnexpectedResponse).into()),
            },
            NameCommand::Show(name) => {
                Ok(Response::Name(Box::new(self.get_listing(&name).await?.into())))
            }
            NameCommand::Shutdown(name) => self.suspend_agent(name).await.map(done),
            NameCommand::Wakeup(name) => self.resume_agent(name).await.map(done),
            NameCommand::Delete(name) => {
                let agent = self.get_listing(&name).await?.agent;
                self.send_request(NameRequest::Delete(agent)).await.map(|_| Response::Done)
            }
            NameCommand::Export(name) => {
                Ok(Response::Export(Box::new(self.export_name(&name).await?)))
            }
            NameCommand::Token(name) => {
                Ok(Response::Text(self.0.update_state(|core| core.node.issue_token(name))))
            }
            NameCommand::RevokeToken(name) => {
                let had_one = self.0.update_state(|core| core.node.revoke_token(&name));
                had_one.then_some(Response::Done).ok_or(NameCommandError::NoToken(name))
            }
        }
    }

    async fn send_request(&self, request: NameRequest) -> Result<NameResponse> {
        let moves_agent = matches!(request, NameRequest::ShutDown { .. } | NameRequest::Wake(_));
        let is_remote = self
            .0
            .update_state(|core| core.node.get_name_server() != core.node.get_own_member().name());
        if matches!(self.0.mode, HostMode::OneShot) && (moves_agent || is_remote) {
            return Err(NameCommandError::NotServing);
        }
        let number = self.0.update_state(|core| core.node.submit_name_request(request));
        loop {
            match self.0.update_state(|core| core.node.take_owner_name_response(number)) {
                Some(response) => return Ok(response?),
                None => tokio::time::sleep(RESPONSE_POLL_INTERVAL).await,
            }
        }
    }

    async fn get_listing(&self, name: &Name) -> Result<Listing> {
        Ok(self.send_request(NameRequest::Show(name.clone())).await?.into_listing()?)
    }

    async fn suspend_agent(&self, name: Name) -> Result<()> {
        let deadline = Instant::now() + WATCH_TIMEOUT;
        let mut listing = self.get_listing(&name).await?;
        if listing.life == NameState::ShutDown {
            return Err(NameCommandError::ShutDown(name));
        }
        let agent = listing.agent.clone();
        // The request is repeated, since the agent may have migrated in the meantime.
        while listing.life != NameState::ShutDown {
            self.send_request(NameRequest::ShutDown { agent: agent.clone(), host: listing.host })
                .await?;
            listing = self.poll_listing(&name, &agent, deadline, "shutdown").await?;
        }
        Ok(())
    }

    async fn resume_agent(&self, name: Name) -> Result<()> {
        let deadline = Instant::now() + WATCH_TIMEOUT;
        let agent = self.get_listing(&name).await?.agent;
        self.send_request(NameRequest::Wake(agent.clone())).await?;
        loop {
            match self.poll_listing(&name, &agent, deadline, "wakeup").await {
                Ok(Listing { life: NameState::Waking, .. }) => {}
                Ok(Listing { life: NameState::ShutDown, wake_error: Some(reason), .. }) => {
                    return Err(NameCommandError::NotWoken { name, reason });
                }
                Ok(Listing { life: NameState::ShutDown, .. }) => {
                    return Err(NameCommandError::Unconfirmed("wakeup"));
                }
                // It may well finish with the first message that it reads.
                Ok(_) | Err(NameCommandError::Protocol(Error::UnknownAgent(_))) => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns the entry of `name` after one poll interval, provided that it still belongs to
    /// `agent`.
    async fn poll_listing(
        &self,
        name: &Name,
        agent: &AgentId,
        deadline: Instant,
        change: &'static str,
    ) -> Result<Listing> {
        tokio::time::sleep(WATCH_POLL_INTERVAL).await;
        match self.get_listing(name).await {
            Ok(listing) if listing.agent == *agent && Instant::now() < deadline => Ok(listing),
            Ok(listing) if listing.agent == *agent => Err(NameCommandError::Unconfirmed(change)),
            Ok(_)
            | Err(NameCommandError::Protocol(Error::Name(
                NameError::Unknown(_) | NameError::Mistyped { .. },
            ))) => Err(Error::UnknownAgent(agent.to_string()).into()),
            Err(_) => Err(NameCommandError::Unconfirmed(change)),
        }
    }

    async fn export_name(&self, name: &Name) -> Result<Export> {
        let listing = self.get_listing(name).await?;
        let (agent, entry) = (listing.agent.clone(), NameView::from(listing));
        if entry.active {
            return Ok(Export { entry, language: None, image: Vec::new(), mail: Vec::new() });
        }
        let NameResponse::Exported { image, mail } =
            self.send_request(NameRequest::Export(agent)).await?
        else {
            return Err(Error::from(NameError::UnexpectedResponse).into());
        };
        let state = SuspendedState::decode(&image.bytes).map_err(NameCommandError::Image)?;
        Ok(Export { entry, language: Some(image.language), image: state.image, mail })
    }
}
