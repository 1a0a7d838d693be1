//! The ordered queue of outgoing messages. A message for many members is stored once.
//!
//! A recipient whose mailbox is full must not block the others, or one offline member would stall
//! its whole group. Its messages are postponed, in order, until the next retry.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use wayfare_kqml::{Message, Value};

use super::Repository;
use super::initiatives::Initiative;
use super::registry::Numbered;
use crate::Name;
use crate::content::KnowledgeBase;

/// The maximum number of replies retained for an agent that does not read them.
const MAX_UNREAD_ANSWERS: usize = 100;

/// The destination of an outgoing message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Recipient {
    /// A network-wide name.
    Name(Name),
    /// The id of an agent that issued a command, or whose name is unverified.
    Agent(String),
}

/// A message to send to one recipient.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutgoingMessage {
    /// The recipient.
    pub to: Recipient,
    /// The KQML text.
    pub text: String,
    /// Its `:reply-with`, if it is an initiative.
    pub id: Option<Value>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Outbox {
    sender: Name,
    queue: VecDeque<QueuedMessage>,
    #[serde(rename = "aside")]
    postponed: BTreeMap<Recipient, Vec<QueuedMessage>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct QueuedMessage {
    to: VecDeque<Recipient>,
    /// The message without its `:receiver` and its last parenthesis.
    start: String,
    /// The initiative that fails if this can't be sent.
    initiative: Option<u64>,
}

impl Outbox {
    pub fn new(sender: Name) -> Self {
        Self { sender, queue: VecDeque::new(), postponed: BTreeMap::new() }
    }

    pub fn send<'a>(&mut self, to: impl IntoIterator<Item = &'a Name>, message: Message) {
        self.enqueue(to.into_iter().cloned().map(Recipient::Name).collect(), message, None);
    }

    pub fn send_initiative(&mut self, to: &Name, message: Message, initiative: u64) {
        self.enqueue([Recipient::Name(to.clone())].into(), message, Some(initiative));
    }

    pub fn send_reply(&mut self, to: Recipient, id: Option<&str>, mut message: Message) {
        if let Some(id) = id {
            message.set("in-reply-to", Value::word(id));
        }
        self.enqueue([to].into(), message, None);
    }

    pub fn is_postponed(&self, name: &Name) -> bool {
        self.postponed.contains_key(&Recipient::Name(name.clone()))
    }

    fn get_next_recipient(&self) -> Option<Recipient> {
        self.queue.front()?.to.front().cloned()
    }

    fn enqueue(&mut self, to: VecDeque<Recipient>, message: Message, initiative: Option<u64>) {
        if !to.is_empty() {
            let mut start = message.with("sender", &self.sender).to_string();
            start.pop();
            self.queue.push_back(QueuedMessage { to, start, initiative });
            self.skip_postponed();
        }
    }

    /// Advances to the next recipient. Returns the initiative number of the message that was first.
    fn advance_recipient(&mut self) -> Option<u64> {
        let queued = self.queue.front_mut()?;
        queued.to.pop_front();
        let initiative = queued.initiative;
        if queued.to.is_empty() {
            self.queue.pop_front();
        }
        initiative
    }

    fn skip_postponed(&mut self) {
        while let Some(QueuedMessage { to, start, initiative }) = self.queue.front()
            && let Some(to) = to.front()
            && let Some(postponed) = self.postponed.get_mut(to)
        {
            if matches!(to, Recipient::Name(_)) || postponed.len() < MAX_UNREAD_ANSWERS {
                let (to, start) = ([to.clone()].into(), start.clone());
                postponed.push(QueuedMessage { to, start, initiative: *initiative });
            }
            self.advance_recipient();
        }
    }
}

impl<K: KnowledgeBase> Repository<K> {
    /// Returns the next message to send. It is unchanged until [`Repository::complete_send`] is
    /// called.
    pub fn peek_outgoing(&self) -> Option<OutgoingMessage> {
        let queued = self.outbox.queue.front()?;
        let to = queued.to.front()?.clone();
        let text = match &to {
            Recipient::Name(name) => format!("{} :receiver {name})", queued.start),
            Recipient::Agent(_) => format!("{})", queued.start),
        };
        Some(OutgoingMessage { to, text, id: queued.initiative.map(Initiative::format_id) })
    }

    /// Records that the next message is durably queued, or that it failed permanently.
    pub fn complete_send(&mut self, result: Result<(), String>) {
        let recipient = self.outbox.get_next_recipient();
        let initiative = self.outbox.advance_recipient();
        self.outbox.skip_postponed();
        if let Some(Recipient::Name(name)) = recipient {
            if result.is_err() {
                self.queue_check(&name);
            }
            self.answer_pending_command(&name, result.clone());
        }
        if let Some(number) = initiative {
            self.handle_initiative_sent(number, result);
            self.process_ready_work();
        }
    }

    /// Postpones the next message, and all later ones to the same recipient.
    pub fn postpone_recipient(&mut self) {
        if let Some(to) = self.outbox.get_next_recipient() {
            self.outbox.postponed.entry(to.clone()).or_default();
            self.outbox.skip_postponed();
            if let Recipient::Name(name) = to {
                self.answer_pending_command(&name, Ok(()));
            }
        }
    }

    /// Returns whether any recipient is postponed.
    pub fn has_postponed(&self) -> bool {
        !self.outbox.postponed.is_empty()
    }

    /// Moves the postponed messages to the front of the queue.
    pub fn resume_postponed(&mut self) {
        let postponed = std::mem::take(&mut self.outbox.postponed).into_values().flatten();
        self.outbox.queue = postponed.chain(self.outbox.queue.drain(..)).collect();
    }
}
