//! Trying the endpoints of an invitation in turn.

use super::links::{ConnectError, LinkPurpose, LinkStage};
use crate::crypto::keys::PublicKeys;
use crate::members::{BootstrapEndpoint, Token};
use crate::node::action::{Action, LinkId};
use crate::node::components::NetworkMut;
use crate::node::scheduler::{TaskKey, Uptime};
use crate::{Broker, Error, Mailbox};

/// The only rejection after which a joining host tries another member.
pub(in crate::node) const UNKNOWN_INVITER: &str = "it knows no admin that signed the invitation";

pub(in crate::node) struct PendingJoin {
    pub attempt: JoinAttempt,
    pub broker: Broker,
    /// The mailbox of the contacted member.
    pub mailbox: Mailbox,
    pub keys: PublicKeys,
    pub started_at: Uptime,
    /// The link of the last request, and the time of the next retry.
    pub last_request: Option<(LinkId, Uptime)>,
}

/// An attempt to join at the first remaining endpoint of `token`.
#[derive(Clone)]
pub(in crate::node) struct JoinAttempt {
    pub token: Token,
    /// The errors from earlier endpoints.
    pub failures: Vec<String>,
}

impl NetworkMut<'_> {
    fn start_broker_join(
        &mut self,
        broker: Broker,
        attempt: JoinAttempt,
        mailbox: Mailbox,
        keys: PublicKeys,
    ) {
        let started_at = self.context.scheduler.now();
        self.network.brokers.pending_join =
            Some(PendingJoin { attempt, broker, mailbox, keys, started_at, last_request: None });
        self.context.scheduler.schedule_now(TaskKey::JoinRequest);
    }

    pub fn try_next_endpoint(&mut self, attempt: JoinAttempt) {
        match attempt.token.endpoints.first().cloned() {
            Some(BootstrapEndpoint::Port { address, websocket }) => {
                self.dial_bootstrap_endpoint(attempt, address, websocket)
            }
            Some(BootstrapEndpoint::Broker { broker, mailbox, keys, .. }) => {
                self.start_broker_join(broker, attempt, mailbox, keys)
            }
            None => self.context.action_queue.push_immediate(Action::Joined(Err(
                Error::NoEndpoint(attempt.failures.join("; ")),
            ))),
        }
    }

    /// A rejection is final. Otherwise a revoked token could succeed at a member that lacks the
    /// revocation.
    pub fn handle_join_failure(&mut self, mut attempt: JoinAttempt, error: ConnectError) {
        let endpoint = attempt.token.endpoints.remove(0).to_string();
        let reason = match error {
            ConnectError::Refused(reason) if reason != UNKNOWN_INVITER => {
                return self
                    .context
                    .action_queue
                    .push_immediate(Action::Joined(Err(Error::JoinRefused { endpoint, reason })));
            }
            ConnectError::Refused(reason) | ConnectError::Network(reason) => reason,
            ConnectError::Version(theirs) => crate::WireError::Version(theirs).to_string(),
        };
        let is_named = reason.starts_with(&endpoint);
        attempt.failures.push(if is_named { reason } else { format!("{endpoint}: {reason}") });
        self.try_next_endpoint(attempt);
    }

    fn dial_bootstrap_endpoint(
        &mut self,
        attempt: JoinAttempt,
        address: String,
        websocket: Option<String>,
    ) {
        let link = self.create_link(LinkPurpose::Joining(Box::new(attempt)), LinkStage::Dialling);
        self.context.action_queue.push_immediate(Action::Dial { link, address, websocket });
    }
}
