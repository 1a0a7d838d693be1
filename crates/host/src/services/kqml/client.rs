//! One external client's connection: registration, authorization and message delivery.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep_until, timeout};
use wayfare_engine::agent::Message as Mail;
use wayfare_kqml::{Limits, Message, Reader, Value};
use wayfare_protocol::{AgentId, Name, Node};

use super::proxy::{ProxyAgent, ProxyError};
use super::router::{
    Delivery, NAME, Participant, build_error_reply, build_reply, has_guests_flag,
    is_for_facilitator,
};
use super::{Facilitator, parse_mail};

/// Timeout for a client's first message, and for each write to the client.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long input is drained after a rejected message. Closing with unread input could discard the
/// error reply.
const LINGER: Duration = Duration::from_secs(2);
const READ_SIZE: usize = 16 << 10;
const MAX_CORRESPONDENTS: usize = 10_000;

#[derive(Debug, thiserror::Error)]
enum ClientError {
    #[error(transparent)]
    Proxy(#[from] ProxyError),
    #[error("the name {NAME} is the facilitator's own")]
    OwnName,
    #[error("that is not the token for {0}: `wayfare ans token {0}` on this host makes one")]
    BadToken(Name),
    #[error("the name {0} has an owner: register with its :token, or choose another")]
    Owned(Name),
    #[error(
        "{0} does not accept guests: register with a :token, or have it use agent_name -global -guests"
    )]
    NoGuests(String),
}

/// A client's identity. An unregistered client is a guest, named by the id of its proxy agent.
struct Registration {
    facilitator: Arc<Facilitator>,
    proxy: ProxyAgent,
    participant: Participant,
    token: Option<(Name, String)>,
    /// Whether the proxy agent outlives the connection.
    is_persistent: bool,
    /// The agents that have written to this client. Even a guest may reply to them.
    correspondents: HashSet<AgentId>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        if self.proxy.detach(self.is_persistent) {
            self.facilitator.lock_board().remove_participant(&self.participant.id);
        }
    }
}

impl Registration {
    fn new(facilitator: &Arc<Facilitator>, token: Option<(Name, String)>) -> Self {
        let proxy = ProxyAgent::attach(&facilitator.host, |node| {
            let kept = token.as_ref().and_then(|(name, _)| node.find_client_proxy(name));
            kept.unwrap_or_else(|| node.create_client_proxy(token.is_none()))
        });
        let (id, is_guest) = (proxy.id().clone(), token.is_none());
        let participant =
            Participant { name: id.to_string(), id, is_guest, accepts_guests: is_guest };
        let (facilitator, correspondents) = (facilitator.clone(), HashSet::new());
        Self { facilitator, proxy, participant, token, is_persistent: false, correspondents }
    }

    async fn register_name(
        facilitator: &Arc<Facilitator>,
        name: Name,
        message: &Message,
    ) -> Result<Self, ClientError> {
        let token = message.get_str("token");
        let was_persistent = facilitator.host.update_state(|core| {
            check_claim(&core.node, &name, token)
                .map(|()| core.node.find_client_proxy(&name).is_some())
        })?;
        let mut new = Self::new(facilitator, token.map(|token| (name.clone(), token.to_owned())));
        new.is_persistent = was_persistent && token.is_some();
        new.participant.name = name.to_string();
        new.participant.accepts_guests |= has_guests_flag(message);
        new.proxy.claim_name(name.as_str(), new.participant.accepts_guests).await?;
        new.is_persistent = token.is_some();
        Ok(new)
    }

    /// Returns `false` as soon as the client's token has been replaced or revoked.
    fn is_valid(&self) -> bool {
        self.token.as_ref().is_none_or(|(name, token)| {
            self.facilitator.host.update_state(|core| core.node.is_token_for(name, token))
        })
    }

    async fn send_message(&self, to: &str, message: &Message) -> Result<(), ClientError> {
        if !self.participant.is_guest {
            return Ok(self.proxy.send_message(to, message).await?);
        }
        let (agent, accepts_guests) = match to.parse() {
            Ok(id) => (id, false),
            Err(_) => self.proxy.look_up_name(to).await.map(|it| (it.agent, it.guests))?,
        };
        if !accepts_guests && !self.correspondents.contains(&agent) {
            return Err(ClientError::NoGuests(to.to_owned()));
        }
        Ok(self.proxy.send_message(&agent.to_string(), message).await?)
    }

    /// Routes `message` and returns the facilitator's replies.
    async fn dispatch_message(&self, mut message: Message) -> Vec<Message> {
        // A client with a token has its owner's authority, so it may send under the owner's other
        // names.
        if self.participant.is_guest || message.get("sender").is_none() {
            message.set("sender", Value::word(&self.participant.name));
        }
        let deliveries = self.facilitator.lock_board().route_message(&self.participant, message);
        let mut replies = Vec::new();
        for delivery in deliveries {
            replies.extend(match delivery {
                Delivery::Reply(answer) => Some(answer),
                Delivery::To(id, message) => {
                    self.facilitator.forward_message(&self.proxy, &id, &message).await
                }
                Delivery::Named(to, message) => {
                    let error = self.send_message(&to, &message).await.err();
                    error.and_then(|error| build_error_reply(&message, "sorry", error))
                }
            });
        }
        replies
    }

    fn accept_mail(&mut self, mail: &Mail) -> Message {
        let message = parse_mail(mail);
        let is_forwarded = mail.from == self.facilitator.proxy_agent.to_string();
        let writer = if is_forwarded { message.get_str("sender") } else { Some(&*mail.from) };
        if self.correspondents.len() == MAX_CORRESPONDENTS {
            self.correspondents.clear();
        }
        self.correspondents.extend(writer.and_then(|id| id.parse::<AgentId>().ok()));
        message
    }
}

fn check_claim(node: &Node, name: &Name, token: Option<&str>) -> Result<(), ClientError> {
    match token {
        _ if name.as_str() == NAME => Err(ClientError::OwnName),
        Some(token) if !node.is_token_for(name, token) => Err(ClientError::BadToken(name.clone())),
        None if node.has_token(name) => Err(ClientError::Owned(name.clone())),
        _ => Ok(()),
    }
}

struct Client {
    facilitator: Arc<Facilitator>,
    socket: TcpStream,
    registration: Option<Registration>,
}

pub(super) async fn serve_client(
    facilitator: Arc<Facilitator>,
    socket: TcpStream,
    _permit: OwnedSemaphorePermit,
) {
    let mut client = Client { facilitator, socket, registration: None };
    // After a connection error there is no peer to notify.
    if client.run_session().await.is_ok() {
        client.registration = None;
        client.socket.shutdown().await.ok();
        timeout(LINGER, tokio::io::copy(&mut client.socket, &mut tokio::io::sink())).await.ok();
    }
}

pub(super) fn reject_connection(socket: TcpStream, max_clients: usize) {
    let reason = format!("this facilitator has {max_clients} clients already: try again later");
    if let Ok(mut socket) = socket.into_std() {
        socket.write_all(format!("{}\n", build_notice("sorry", reason)).as_bytes()).ok();
    }
}

/// Builds an `error` or `sorry` message that is not a reply to any message.
fn build_notice(verb: &str, reason: impl ToString) -> Message {
    build_reply(&Message::new(verb), verb, Value::text(reason.to_string()))
}

async fn receive_mail(registration: Option<&Registration>) -> Option<Mail> {
    match registration {
        Some(registration) => registration.proxy.receive_mail().await,
        None => std::future::pending().await,
    }
}

impl Client {
    async fn run_session(&mut self) -> io::Result<()> {
        self.socket.set_nodelay(true)?;
        let (mut reader, mut bytes) = (Reader::new(Limits::default()), vec![0; READ_SIZE]);
        let (deadline, mut has_received_message) = (Instant::now() + CLIENT_TIMEOUT, false);
        while !reader.is_broken() {
            tokio::select! {
                count = self.socket.read(&mut bytes) => {
                    let count = count?;
                    if count == 0 { reader.finish() } else { reader.feed(&bytes[..count]) }
                    has_received_message |= self.handle_input(&mut reader).await?;
                    if count == 0 {
                        break;
                    }
                }
                mail = receive_mail(self.registration.as_ref()) => self.deliver_mail(mail).await?,
                () = sleep_until(deadline), if !has_received_message => {
                    return self.write_message(&build_notice("sorry", "no message came in time")).await;
                }
            }
        }
        Ok(())
    }

    /// Handles all input buffered in `reader`. Returns whether it contained a valid message.
    async fn handle_input(&mut self, reader: &mut Reader) -> io::Result<bool> {
        let mut has_received_message = false;
        for parsed in reader {
            has_received_message |= parsed.is_ok();
            let replies = match parsed {
                Ok(message) => self.handle_message(message).await?,
                Err(error) => vec![build_notice("error", error)],
            };
            for answer in replies {
                self.write_message(&answer).await?;
            }
            tokio::task::yield_now().await;
        }
        Ok(has_received_message)
    }

    async fn handle_message(&mut self, message: Message) -> io::Result<Vec<Message>> {
        self.check_registration().await?;
        let reply = match message.verb() {
            "register" if is_for_facilitator(&message) => self.handle_register(&message).await,
            "unregister" if is_for_facilitator(&message) => {
                if let Some(mut registration) = self.registration.take() {
                    registration.is_persistent = false;
                }
                build_confirmation(&message, "unregistered")
            }
            _ => {
                let anonymous = || Registration::new(&self.facilitator, None);
                return Ok(self
                    .registration
                    .get_or_insert_with(anonymous)
                    .dispatch_message(message)
                    .await);
            }
        };
        Ok(reply.into_iter().collect())
    }

    async fn handle_register(&mut self, message: &Message) -> Option<Message> {
        let name = match message.get_str("name").map(str::parse::<Name>) {
            Some(Ok(name)) => name,
            Some(Err(error)) => return build_error_reply(message, "error", error),
            None => return build_error_reply(message, "error", "register needs a :name"),
        };
        self.registration = None;
        match Registration::register_name(&self.facilitator, name, message).await {
            Ok(registration) => {
                self.facilitator.lock_board().add_participant(registration.participant.clone());
                self.registration = Some(registration);
                build_confirmation(message, "registered")
            }
            Err(error) => build_error_reply(message, "sorry", error),
        }
    }

    async fn deliver_mail(&mut self, mail: Option<Mail>) -> io::Result<()> {
        self.check_registration().await?;
        match mail.zip(self.registration.as_mut()) {
            Some((mail, registration)) => {
                let message = registration.accept_mail(&mail);
                self.write_message(&message).await
            }
            None => self.close_connection().await,
        }
    }

    async fn check_registration(&mut self) -> io::Result<()> {
        match self.registration.as_ref().is_none_or(Registration::is_valid) {
            true => Ok(()),
            false => self.close_connection().await,
        }
    }

    async fn close_connection(&mut self) -> io::Result<()> {
        self.write_message(&build_notice("sorry", ProxyError::Ended)).await?;
        Err(io::ErrorKind::ConnectionAborted.into())
    }

    /// Sends `message` once the state that caused it is durable, as for any external effect.
    async fn write_message(&mut self, message: &Message) -> io::Result<()> {
        self.facilitator.host.wait_until_durable().await;
        timeout(CLIENT_TIMEOUT, self.socket.write_all(format!("{message}\n").as_bytes())).await?
    }
}

/// Builds a confirmation only if `message` has `:reply-with`, since most clients expect none.
fn build_confirmation(message: &Message, word: &str) -> Option<Message> {
    message.get("reply-with").map(|_| build_reply(message, "reply", Value::word(word)))
}
