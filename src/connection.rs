//! The CLI's connection to its host, which runs in another process or in this one.

use tokio::signal::unix::{SignalKind, signal};
use wayfare_control::{Client, ControlError, Request};
use wayfare_host::{Access, AgentId, Home, Service};

use crate::error::{Error, Result};
use crate::{Context, output};

/// The host that a command connects to: a serving process, or a service in this process.
pub enum HostEndpoint {
    Served(Home),
    InProcess(Service),
}

impl HostEndpoint {
    /// Connects to the home's host, or opens the home for one command if none is serving.
    pub async fn open(context: &Context) -> Result<(Self, Client)> {
        let home = context.locate_home()?;
        Ok(match Service::access_host(&home).await? {
            Access::Served(client) => (Self::Served(home), client),
            Access::OneShot(service) => {
                let client = service.connect(&[]).await?;
                (Self::InProcess(service), client)
            }
        })
    }

    /// Opens another connection, for use while the first is waiting for a response.
    pub async fn connect(&self) -> Result<Option<Client>> {
        Ok(match self {
            Self::Served(home) => Client::connect(home, &[]).await?,
            Self::InProcess(service) => Some(service.connect(&[]).await?),
        })
    }

    /// Sends the idempotent `request` about agent `id`, and resends it if the host restarts.
    pub async fn request_with_retry<R: Request + Clone>(
        &self,
        client: &mut Client,
        id: &AgentId,
        request: R,
    ) -> Result<R::Response> {
        loop {
            match client.send_request(request.clone()).await {
                Err(ControlError::ConnectionLost(_)) => *client = self.reconnect(id).await?,
                response => return Ok(response?),
            }
        }
    }

    async fn reconnect(&self, id: &AgentId) -> Result<Client> {
        output::write_diagnostic("lost contact with the host; waiting for it to start again");
        let client = match self {
            Self::Served(home) => wayfare_client::reconnect_to_host(home).await,
            Self::InProcess(_) => self.connect().await?,
        };
        client.ok_or_else(|| Error::HostGone(id.to_string()))
    }

    pub async fn close(self) {
        if let Self::InProcess(service) = self {
            service.stop().await;
        }
    }
}

/// Runs `operation` with a connection to the home's host.
pub async fn with_host<T>(
    context: &Context,
    operation: impl AsyncFnOnce(&HostEndpoint, &mut Client) -> Result<T>,
) -> Result<T> {
    let (endpoint, mut client) = HostEndpoint::open(context).await?;
    let result = operation(&endpoint, &mut client).await;
    endpoint.close().await;
    result
}

/// Sends `request` to the home's host and returns the response.
pub async fn send_request<R: Request>(context: &Context, request: R) -> Result<R::Response> {
    with_host(context, async |_, client| Ok(client.send_request(request).await?)).await
}

/// Installs handlers for SIGINT and SIGTERM. The future returns the exit status for the received
/// signal.
pub fn listen_for_interrupt() -> Result<impl Future<Output = u8>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => 130,
            _ = terminate.recv() => 143,
        }
    })
}
