//! The facilitator's handle on a proxy agent, which represents an external program.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use wayfare_engine::agent::{Address, Message as Mail};
use wayfare_kqml::Message;
use wayfare_protocol::{AgentId, Error, Listing, Node, State};

use super::router::build_error_reply;
use crate::runtime::{AgentHandle, Host, RemovalReason, Signals};

/// Timeout for an unreachable name server or a full mailbox.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub(super) enum ProxyError {
    #[error(transparent)]
    Protocol(#[from] Error),
    #[error("the name server is away, or the receiver's mailbox is full: try again later")]
    TimedOut,
    #[error("this registration has been ended: connect again")]
    Ended,
}

pub(super) struct ProxyAgent {
    host: Arc<Host>,
    id: AgentId,
    signals: Arc<Signals>,
}

impl ProxyAgent {
    /// Attaches to the proxy agent that `choose` returns, and detaches any previous connection from
    /// it.
    pub fn attach(host: &Arc<Host>, choose: impl FnOnce(&mut Node) -> AgentId) -> Self {
        host.update_state(|core| {
            let id = choose(&mut core.node);
            if let Some(previous) = core.local_agents.remove(&id) {
                previous.signals.signal_removal(RemovalReason::Left);
            }
            core.node.set_activity(&id, State::Receiving);
            Self { host: host.clone(), signals: AgentHandle::register(core, &id, true), id }
        })
    }

    pub fn id(&self) -> &AgentId {
        &self.id
    }

    /// Detaches from the proxy agent and ends it, unless `keep` is set so that it collects mail.
    /// Returns `false` if another connection has taken it over.
    pub fn detach(&self, keep: bool) -> bool {
        self.host.update_state(|core| {
            if self.signals.removal_reason().is_none() {
                core.local_agents.remove(&self.id);
                if !keep {
                    core.node.remove_client_proxy(&self.id);
                }
            }
            !core.local_agents.contains_key(&self.id)
        })
    }

    /// Polls `call` each time the node wakes this agent, until it is ready.
    async fn call_node<T>(
        &self,
        mut call: impl FnMut(&mut Node, &AgentId) -> Poll<Result<T, Error>>,
    ) -> Result<T, ProxyError> {
        loop {
            let polled = self.host.update_state(|core| {
                self.signals.removal_reason().is_none().then(|| call(&mut core.node, &self.id))
            });
            if let Poll::Ready(result) = polled.ok_or(ProxyError::Ended)? {
                return Ok(result?);
            }
            tokio::select! {
                () = self.signals.wait_for_wake() => {}
                () = self.signals.wait_for_removal() => {}
            }
        }
    }

    async fn call_with_timeout<T>(
        &self,
        call: impl FnMut(&mut Node, &AgentId) -> Poll<Result<T, Error>>,
    ) -> Result<T, ProxyError> {
        self.host.wait_for_commit_capacity().await;
        tokio::time::timeout(CALL_TIMEOUT, self.call_node(call))
            .await
            .map_err(|_| ProxyError::TimedOut)?
    }

    /// Returns the next message, or `None` once the proxy agent has ended. Cancellation-safe.
    pub async fn receive_mail(&self) -> Option<Mail> {
        self.call_node(|node, id| node.receive_message(id, None, |_| 100)).await.ok()
    }

    pub async fn claim_name(&self, name: &str, guests: bool) -> Result<(), ProxyError> {
        self.call_with_timeout(|node, id| node.claim_global_name(id, name, guests)).await
    }

    pub async fn look_up_name(&self, name: &str) -> Result<Listing, ProxyError> {
        self.call_with_timeout(|node, id| node.look_up_name(id, name)).await
    }

    pub async fn send_message(&self, to: &str, message: &Message) -> Result<(), ProxyError> {
        let (to, text) = (Address::Word(to.to_owned()), message.to_string());
        self.call_with_timeout(|node, id| node.send_message(id, &to, 0, &text)).await
    }

    /// Sends `message`. On failure, returns the `sorry` reply for its sender.
    pub async fn send_or_build_error(&self, to: &str, message: &Message) -> Option<Message> {
        build_error_reply(message, "sorry", self.send_message(to, message).await.err()?)
    }
}
