//! Forwards a browser's request to a named agent on any host.
//!
//! The request is an ordinary call by a proxy agent of this host's owner. So it follows the agent,
//! uses any network path, runs at most once, and is accepted only from the owners that the agent
//! has listed.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::sync::Semaphore;
use wayfare_engine::agent::meeting::{Call, MeetingReply};
use wayfare_engine::{AgentFault, Fault};
use wayfare_protocol::{AgentId, Error, Name, NameError, NamedAgent, Node};

use crate::runtime::{AgentHandle, Host, Signals};

/// The export by which an agent serves pages.
const EXPORT: &str = "agent_page";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// Timeout for an agent that is in `agent_sleep` to wake.
const SLEEP_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_CONCURRENT_REQUESTS: usize = 64;

/// Requests pages from agents through a host.
#[derive(Clone)]
pub struct PageClient {
    host: Arc<Host>,
    permits: Arc<Semaphore>,
}

/// The agent that holds a name.
#[derive(Clone, Debug)]
pub struct PageProvider {
    /// The agent's id.
    pub agent: String,
    /// The agent's owner.
    pub owner: String,
}

/// An error in requesting a page.
#[derive(Debug, thiserror::Error)]
pub enum PageError {
    /// No agent has the name.
    #[error("{0}")]
    Unknown(String),
    /// The name now belongs to another agent.
    #[error("the name has passed to another agent: load the page again")]
    Replaced,
    /// The agent is suspended.
    #[error("it is shut down. `wayfare ans wakeup {0}` wakes it, on any host of its owner")]
    ShutDown(Name),
    /// The agent is in `agent_sleep`.
    #[error("it is in agent_sleep, and serves pages again when that is over")]
    Sleeping,
    /// The agent serves no pages.
    #[error("an agent serves pages with agent_serve")]
    NoPages,
    /// The agent does not serve this host's owner.
    #[error("it could serve this host's owner with agent_serve -owners")]
    Denied,
    /// The request timed out.
    #[error("it may be busy or asleep: an agent serves pages only in vwait or update")]
    TimedOut,
    /// The agent cannot be reached.
    #[error("{0}")]
    Unreachable(String),
    /// The agent raised this error. The text comes from the agent, not the host.
    #[error("{0}")]
    Failed(String),
    /// Too many requests are in progress.
    #[error("{MAX_CONCURRENT_REQUESTS} requests are waiting for agents already: try again")]
    Overloaded,
}

impl PageClient {
    pub(crate) fn new(host: Arc<Host>) -> Self {
        Self { host, permits: Arc::new(Semaphore::new(MAX_CONCURRENT_REQUESTS)) }
    }

    /// Finds the agent that has a network-wide name, or else that name on this host.
    pub async fn find_provider(&self, name: &Name) -> Result<PageProvider, PageError> {
        let NamedAgent { agent, owner, .. } =
            self.run_with_proxy(async |it| it.resolve_name(name).await).await?;
        Ok(PageProvider { agent: agent.to_string(), owner: owner.to_string() })
    }

    /// Calls the agent `name` with `request`, and returns its result. With `expected_id`, fails if
    /// another agent now holds the name.
    pub async fn fetch_page(
        &self,
        name: &Name,
        expected_id: Option<&str>,
        request: String,
    ) -> Result<String, PageError> {
        let call = Call { name: EXPORT.into(), args: vec![request] };
        self.run_with_proxy(async |browser| {
            let NamedAgent { agent, address, is_sleeping, .. } = browser.resolve_name(name).await?;
            if expected_id.is_some_and(|expected_id| expected_id != agent.to_string()) {
                return Err(PageError::Replaced);
            }
            let calling = browser.poll_until_ready(|node, id| node.call(id, &address, &call));
            let returned =
                crate::util::with_optional_timeout(is_sleeping.then_some(SLEEP_TIMEOUT), calling);
            let map_error = |code: &str, message| match code {
                "AGENT REFUSED" => PageError::NoPages,
                "AGENT DENIED" => PageError::Denied,
                _ => PageError::Failed(message),
            };
            match returned.await.ok_or(PageError::Sleeping)? {
                Ok(MeetingReply::Returned(outcome)) => {
                    outcome.map_err(|error| map_error(&error.code, error.message))
                }
                Err(Fault::Agent { kind: AgentFault::Denied, .. }) => Err(PageError::Denied),
                Err(fault) => Err(PageError::Unreachable(fault.to_string())),
                Ok(_) => Err(PageError::NoPages),
            }
        })
        .await
    }

    async fn run_with_proxy<T>(
        &self,
        operation: impl AsyncFnOnce(&BrowserProxy) -> Result<T, PageError>,
    ) -> Result<T, PageError> {
        let _permit = self.permits.try_acquire().map_err(|_| PageError::Overloaded)?;
        self.host.wait_for_commit_capacity().await;
        let browser = BrowserProxy::register(&self.host);
        let outcome = tokio::time::timeout(REQUEST_TIMEOUT, operation(&browser)).await;
        outcome.unwrap_or(Err(PageError::TimedOut))
    }
}

/// The proxy agent for one request.
struct BrowserProxy {
    host: Arc<Host>,
    id: AgentId,
    signals: Arc<Signals>,
}

impl BrowserProxy {
    fn register(host: &Arc<Host>) -> Self {
        host.update_state(|core| {
            let id = core.node.create_browser_proxy();
            Self { host: host.clone(), signals: AgentHandle::register(core, &id, true), id }
        })
    }

    async fn poll_until_ready<T>(
        &self,
        mut attempt: impl FnMut(&mut Node, &AgentId) -> Poll<T>,
    ) -> T {
        loop {
            match self.host.update_state(|core| attempt(&mut core.node, &self.id)) {
                Poll::Ready(result) => return result,
                Poll::Pending => self.signals.wait_for_wake().await,
            }
        }
    }

    async fn resolve_name(&self, name: &Name) -> Result<NamedAgent, PageError> {
        self.poll_until_ready(|node, id| node.find_named_agent(id, name)).await.map_err(|error| {
            match error {
                Error::Name(NameError::ShutDown(_)) => PageError::ShutDown(name.clone()),
                Error::Name(NameError::Unknown(_) | NameError::Mistyped { .. }) => {
                    PageError::Unknown(error.to_string())
                }
                _ => PageError::Unreachable(error.to_string()),
            }
        })
    }
}

impl Drop for BrowserProxy {
    fn drop(&mut self) {
        self.host.update_state(|core| {
            core.local_agents.remove(&self.id);
            core.node.cancel_agent_request(&self.id);
            core.node.remove_client_proxy(&self.id);
        });
    }
}
