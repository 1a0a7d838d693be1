//! The KQML facilitator: a TCP port on which external programs exchange messages with agents and
//! each other.
//!
//! Each program gets a proxy agent, which has a mailbox and a name but no code. Every message is
//! therefore ordinary mail, whichever end is external. A message with a `:receiver` is sent there.
//! The rest are matched against subscriptions and advertisements. Agents use that matching by
//! writing to the facilitator's own proxy agent.

mod client;
mod proxy;
mod router;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use wayfare_engine::agent::Message as Mail;
use wayfare_kqml::Message;
use wayfare_protocol::{AgentId, MAX_TEXT};

use self::proxy::ProxyAgent;
use self::router::{Delivery, MessageRouter, NAME, Participant, build_error_reply};
use crate::runtime::Host;
use crate::util::ACCEPT_RETRY_DELAY;

const MAX_CLIENTS: usize = 256;

struct Facilitator {
    host: Arc<Host>,
    proxy_agent: AgentId,
    board: Mutex<MessageRouter>,
}

/// Creates the facilitator's proxy agent immediately, and returns the task that accepts clients.
pub(crate) fn start_facilitator(
    host: &Arc<Host>,
    listener: TcpListener,
) -> impl Future<Output = ()> + use<> {
    let proxy_agent = ProxyAgent::attach(host, |node| node.create_client_proxy(true));
    if let Err(error) = host.update_state(|core| core.node.claim_alias(proxy_agent.id(), NAME)) {
        tracing::warn!("agents can't write to the facilitator: {error}");
    }
    let facilitator = Arc::new(Facilitator {
        host: host.clone(),
        proxy_agent: proxy_agent.id().clone(),
        board: Mutex::default(),
    });
    facilitator.spawn_task(facilitator.clone().serve_agents(proxy_agent));
    facilitator.accept_clients(listener)
}

impl Facilitator {
    fn lock_board(&self) -> MutexGuard<'_, MessageRouter> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Parsing and matching take time, so they are kept off the thread that carries the links.
    fn spawn_task(&self, task: impl Future<Output = ()> + Send + 'static) {
        let host = self.host.clone();
        self.host.spawn_agent(async move {
            tokio::select! {
                () = task => {}
                () = host.wait_for_stop_request() => {}
            }
        });
    }

    async fn accept_clients(self: Arc<Self>, listener: TcpListener) {
        let permits = Arc::new(Semaphore::new(MAX_CLIENTS));
        loop {
            match (listener.accept().await, permits.clone().try_acquire_owned()) {
                (Ok((socket, _)), Ok(permit)) => {
                    self.spawn_task(client::serve_client(self.clone(), socket, permit))
                }
                (Ok((socket, _)), Err(_)) => client::reject_connection(socket, MAX_CLIENTS),
                (Err(error), _) => {
                    tracing::warn!("can't accept a KQML client: {error}");
                    tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        }
    }

    /// Serves the agents that write to `proxy_agent`. Messages that it forwards for them carry no
    /// authority.
    async fn serve_agents(self: Arc<Self>, proxy_agent: ProxyAgent) {
        while let Some(mail) = proxy_agent.receive_mail().await {
            let Ok(id) = mail.from.parse() else { continue };
            let mut message = parse_mail(&mail);
            message.set("sender", wayfare_kqml::Value::word(&mail.from));
            let party = Participant { id, name: mail.from, is_guest: false, accepts_guests: false };
            let deliveries = self.lock_board().route_message(&party, message);
            for delivery in deliveries {
                let refusal = match delivery {
                    Delivery::Reply(answer) => Some(answer),
                    Delivery::To(id, message) => {
                        self.forward_message(&proxy_agent, &id, &message).await
                    }
                    Delivery::Named(to, message) => {
                        proxy_agent.send_or_build_error(&to, &message).await
                    }
                };
                if let Some(answer) = refusal {
                    proxy_agent.send_or_build_error(&party.name, &answer).await;
                }
            }
        }
    }

    /// Sends `message` to a registered party, and unregisters it if it has ended. Returns the error
    /// reply, if any.
    async fn forward_message(
        &self,
        from: &ProxyAgent,
        to: &AgentId,
        message: &Message,
    ) -> Option<Message> {
        let error = from.send_message(&to.to_string(), message).await.err()?;
        if matches!(error, proxy::ProxyError::Protocol(wayfare_protocol::Error::UnknownAgent(_))) {
            self.lock_board().remove_participant(to);
        }
        build_error_reply(message, "sorry", error)
    }
}

fn parse_mail(mail: &Mail) -> Message {
    Message::from_mail(&mail.text, &mail.from, MAX_TEXT)
}
