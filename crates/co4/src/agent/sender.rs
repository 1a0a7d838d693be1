//! Sends a repository's outgoing messages one part at a time, and retries postponed ones.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::{Address, AgentRequest};
use wayfare_engine::{AgentFault, Answer, Fault, meter};
use wayfare_kqml::Message;

use super::parts;
use crate::{Name, OutgoingMessage, Recipient, Repository};

/// The maximum time for which one recipient may block sends to the others.
const SEND_TIMEOUT: Duration = Duration::from_secs(1);
/// The minimum and maximum delay between retries of postponed messages, in milliseconds.
const RETRY_DELAY_RANGE: (u64, u64) = (500, 60_000);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct MessageSender {
    /// The recipient and the remaining parts of the message being sent.
    recipient: String,
    unsent: VecDeque<String>,
    /// The number of parts already sent, for each recipient of a partially sent message.
    progress: BTreeMap<String, usize>,
    pause: u64,
    /// The time of the latest attempt to send what was postponed, and the time now.
    tried: u64,
    now: u64,
}

impl MessageSender {
    pub fn is_idle(&self) -> bool {
        self.unsent.is_empty()
    }

    pub fn start_message(
        &mut self,
        sender: &Name,
        OutgoingMessage { to, text, id }: OutgoingMessage,
    ) {
        meter::work(text.len());
        self.recipient = match to {
            Recipient::Agent(agent) => agent,
            Recipient::Name(name) => name.to_string(),
        };
        let template = Message::new("part").with("sender", sender);
        let template =
            id.into_iter().fold(template, |template, id| template.with("reply-with", id));
        let sent = self.progress.get(&self.recipient).copied().unwrap_or_default();
        self.unsent = parts::split_message(&text, &template).into_iter().skip(sent).collect();
    }

    pub fn take_next_request(&mut self) -> Option<AgentRequest> {
        let (to, text) = (Address::Word(self.recipient.clone()), self.unsent.pop_front()?);
        Some(AgentRequest::SendWithin { to, text, timeout: SEND_TIMEOUT })
    }

    pub fn handle_send_result(&mut self, answer: Answer, repository: &mut Repository) {
        match answer {
            Ok(_) if !self.is_idle() => {
                *self.progress.entry(self.recipient.clone()).or_default() += 1;
                self.pause = 0;
                return;
            }
            Err(Fault::Agent { kind: AgentFault::Timeout, .. }) => repository.postpone_recipient(),
            result => {
                self.progress.remove(&self.recipient);
                repository.complete_send(result.map(drop).map_err(|fault| fault.to_string()));
            }
        }
        self.unsent.clear();
    }

    pub fn set_time(&mut self, now: u64, repository: &mut Repository) {
        self.now = now;
        if !repository.has_postponed() {
            (self.tried, self.pause) = (now, 0);
        } else if self.get_retry_timeout().is_zero() {
            (self.tried, self.pause) =
                (now, self.pause.saturating_mul(2).clamp(RETRY_DELAY_RANGE.0, RETRY_DELAY_RANGE.1));
            repository.resume_postponed();
        }
    }

    /// Returns the time until the next retry. Setting the clock back does not delay it.
    pub fn get_retry_timeout(&self) -> Duration {
        Duration::from_millis(self.pause.saturating_sub(self.now.abs_diff(self.tried)))
    }
}
