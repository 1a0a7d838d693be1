//! Joining a network through a broker.
//!
//! The request and its response are the frames that a link would carry. Each is encrypted for its
//! recipient and signed by its sender, in place of TLS.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::crypto::keys::{SealingKey, Signed, Statement};
use crate::node::action::LinkId;
use crate::node::components::MembershipMut;
use crate::node::network::bootstrap::PendingJoin;
use crate::node::network::links::ConnectError;
use crate::node::scheduler::TaskKey;
use crate::wire::broker_message::{BrokerMessage, Sealed};
use crate::wire::codec::sanitize_text;
use crate::wire::{self, Frame};
use crate::{Broker, Mailbox, PublicKey, TransportCommand};

/// The timeout for one member on a cluster when other endpoints remain.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct JoinMessage {
    /// Repeats the signer's key, so that no other host can re-sign the message as its own.
    from: PublicKey,
    reply_to: Mailbox,
    frame: Frame,
}

/// Returns the retry interval and the timeout for joining through `broker`.
fn get_join_intervals(broker: Broker) -> (Duration, Duration) {
    match broker {
        Broker::Cluster => (Duration::from_secs(3), Duration::from_secs(30)),
        Broker::Email => (Duration::from_secs(300), Duration::from_secs(1800)),
    }
}

impl MembershipMut<'_> {
    pub fn poll_join_request(&mut self) {
        let Some(PendingJoin { attempt, broker, mailbox, keys, started_at, last_request }) =
            &self.network.brokers.pending_join
        else {
            return;
        };
        let (now, (retry_interval, timeout)) =
            (self.context.scheduler.now(), get_join_intervals(*broker));
        let (link, connection) = (
            self.network().get_open_broker_link(*broker),
            self.network.brokers.connections.get(broker),
        );
        let timeout = match (broker, link) {
            (Broker::Cluster, _) if attempt.token.endpoints.len() > 1 => ENDPOINT_TIMEOUT,
            // The command is interactive, so a wrong password must be reported soon.
            (_, None) => get_join_intervals(Broker::Cluster).1,
            (_, Some(_)) => timeout,
        };
        let deadline = *started_at + timeout;
        if deadline <= now {
            let reason = match connection.and_then(|connection| connection.last_error.as_ref()) {
                Some(error) => format!("this host's {broker} road is down: {error}"),
                None => format!("no answer came by the {broker} road: is it serving?"),
            };
            let attempt = attempt.clone();
            self.network.brokers.pending_join = None;
            return self.network_mut().handle_join_failure(attempt, ConnectError::Network(reason));
        }
        self.context.scheduler.schedule_at(deadline, TaskKey::JoinRequest);
        let Some(link) = link else { return };
        let retry_at = match *last_request {
            Some((old, retry_at)) if old == link && now < retry_at => retry_at,
            _ => {
                let (to, key) = (mailbox.clone(), keys.sealing);
                let frame = Frame::Apply(Box::new(self.view().build_join_request(&attempt.token)));
                self.send_join_message(link, to, &key, frame);
                now + retry_interval
            }
        };
        if let Some(pending_join) = &mut self.network.brokers.pending_join {
            pending_join.last_request = Some((link, retry_at));
        }
        self.context.scheduler.schedule_at(retry_at, TaskKey::JoinRequest);
    }

    fn send_join_message(&mut self, link: LinkId, to: Mailbox, key: &SealingKey, frame: Frame) {
        let message = JoinMessage {
            from: self.context.key.public_key(),
            reply_to: self.context.get_own_member().compute_mailbox(),
            frame,
        };
        if let Some(sealed) = Sealed::new(&message, key, &mut self.context.rng) {
            let message =
                BrokerMessage::Handshake(message.from, Box::new(sealed.sign(&self.context.key)));
            self.network_mut().send_broker_command(
                link,
                TransportCommand::Message { to, dedup_key: None, bytes: wire::encode(&message) },
            );
        }
    }

    pub fn handle_join_message(&mut self, link: LinkId, key: PublicKey, signed: &Signed<Sealed>) {
        let message = signed.body.open::<JoinMessage>(&self.context.keys);
        let genuine = message.filter(|message| message.from == key && signed.is_signed_by(&key));
        let Some(JoinMessage { reply_to, frame, .. }) = genuine else { return };
        if let Frame::Apply(request) = frame {
            // A non-member must not be able to make this host send e-mail to arbitrary addresses.
            let directory = &mut self.context.records.directory;
            let is_invited = request.get_verified_invitation().is_some_and(|terms| {
                directory.is_admin(&terms.body.by) && directory.is_signed_by(&terms.body.by, terms)
            });
            let sealing = request.keys().sealing;
            let answer = self.process_join_request(key, *request);
            if is_invited || self.network().find_broker_by_link(link) == Some(Broker::Cluster) {
                self.send_join_message(link, reply_to, &sealing, answer);
            }
            return;
        }
        let pending_join = self.network.brokers.pending_join.take_if(|it| it.keys.signing == key);
        let Some(PendingJoin { attempt, .. }) = pending_join else { return };
        match frame {
            Frame::Welcome(members) => self.handle_join_response(attempt, key, members),
            Frame::Close(reason) => self
                .network_mut()
                .handle_join_failure(attempt, ConnectError::Refused(sanitize_text(&reason))),
            _ => self.network_mut().handle_join_failure(
                attempt,
                ConnectError::Network("it sent an unexpected response".into()),
            ),
        }
    }
}
