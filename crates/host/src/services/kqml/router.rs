//! Routes KQML messages by subscription and advertisement. This module does no I/O.

use std::collections::BTreeMap;
use std::fmt::Display;

use wayfare_kqml::{Message, Value};
use wayfare_protocol::AgentId;

/// The facilitator's name in messages, and among the agents on its host.
pub(super) const NAME: &str = "facilitator";
const MAX_INTERESTS: usize = 64;
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_PARTICIPANTS: usize = 1024;

/// A client or agent that is known to the router.
#[derive(Clone)]
pub(super) struct Participant {
    pub id: AgentId,
    pub name: String,
    pub is_guest: bool,
    pub accepts_guests: bool,
}

pub(super) enum Delivery {
    /// The facilitator's own reply to the sender.
    Reply(Message),
    /// To a party that the sender may write to.
    To(AgentId, Message),
    /// To a name or an id that has yet to be checked.
    Named(String, Message),
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Subscription,
    Advertisement,
}

struct Interest {
    kind: Kind,
    pattern: Value,
    accepts_guests: bool,
}

struct Entry {
    participant: Participant,
    interests: Vec<Interest>,
}

#[derive(Default)]
pub(super) struct MessageRouter(BTreeMap<AgentId, Entry>);

/// A routing failure: the reply's performative (`error` for a malformed message, otherwise `sorry`)
/// and the reason.
struct RoutingError(&'static str, String);

type Routing = Result<Vec<Delivery>, RoutingError>;

/// Builds an `error` or `sorry` reply to `original`. Returns `None` if `original` is itself one.
pub(super) fn build_error_reply(
    original: &Message,
    verb: &str,
    reason: impl Display,
) -> Option<Message> {
    (!original.is_error_reply())
        .then(|| build_reply(original, verb, Value::text(reason.to_string())))
}

pub(super) fn build_reply(to: &Message, verb: &str, content: Value) -> Message {
    to.create_reply(verb).with("sender", Value::word(NAME)).with("content", content)
}

pub(super) fn is_for_facilitator(message: &Message) -> bool {
    let is_ours = |name: &str| name.eq_ignore_ascii_case(NAME);
    message.get("receiver").is_none_or(|receiver| receiver.as_str().is_some_and(is_ours))
}

pub(super) fn has_guests_flag(message: &Message) -> bool {
    let word = message.get("guests");
    word.is_some_and(|word| ["yes", "true", "t"].iter().any(|yes| word.is_word(yes)))
}

fn build_malformed_error(reason: impl Into<String>) -> RoutingError {
    RoutingError("error", reason.into())
}

fn get_content(message: &Message) -> Result<&Value, RoutingError> {
    let missing = || build_malformed_error(format!("{} needs a :content", message.verb()));
    message.get("content").ok_or_else(missing)
}

/// Returns the message in the `:content` of `outer`, with its sender overwritten by that of
/// `outer`.
fn extract_embedded_message(outer: &Message) -> Result<Message, RoutingError> {
    let inner = Message::try_from(get_content(outer)?.clone());
    let mut inner =
        inner.map_err(|error| build_malformed_error(format!("in its :content, {error}")))?;
    if let Some(sender) = outer.get("sender") {
        inner.set("sender", sender.clone());
    }
    Ok(inner)
}

fn address_message(mut message: Message, key: &str, to: Option<&Value>) -> Routing {
    let to = to.and_then(Value::as_str);
    let to = to.ok_or_else(|| {
        build_malformed_error(format!("the :{key} must be a name or an agent's id"))
    })?;
    message.set("receiver", Value::word(to));
    Ok(vec![Delivery::Named(to.to_owned(), message)])
}

fn copy_to_participants<'a>(
    message: &Message,
    participants: impl IntoIterator<Item = &'a Participant>,
) -> Vec<Delivery> {
    let copy = |participant: &Participant| {
        Delivery::To(
            participant.id.clone(),
            message.clone().with("receiver", Value::word(&participant.name)),
        )
    };
    participants.into_iter().map(copy).collect()
}

impl MessageRouter {
    pub fn add_participant(&mut self, participant: Participant) {
        self.0.insert(participant.id.clone(), Entry { participant, interests: Vec::new() });
    }

    pub fn remove_participant(&mut self, id: &AgentId) {
        self.0.remove(id);
    }

    pub fn route_message(&mut self, from: &Participant, message: Message) -> Vec<Delivery> {
        self.try_route_message(from, &message).unwrap_or_else(|RoutingError(verb, reason)| {
            build_error_reply(&message, verb, reason).map(Delivery::Reply).into_iter().collect()
        })
    }

    fn try_route_message(&mut self, from: &Participant, message: &Message) -> Routing {
        if !is_for_facilitator(message) {
            return address_message(message.clone(), "receiver", message.get("receiver"));
        }
        match message.verb() {
            "error" | "sorry" => Ok(Vec::new()),
            "register" => {
                Err(build_malformed_error("an agent takes a name with agent_name -global"))
            }
            "unregister" => {
                self.remove_participant(&from.id);
                Ok(Vec::new())
            }
            "forward" => {
                address_message(extract_embedded_message(message)?, "to", message.get("to"))
            }
            "broadcast" => {
                let participants = self.0.values().map(|entry| &entry.participant);
                let is_open =
                    |it: &&Participant| it.id != from.id && (it.accepts_guests || !from.is_guest);
                Ok(copy_to_participants(
                    &extract_embedded_message(message)?,
                    participants.filter(is_open),
                ))
            }
            "subscribe" => self.add_interest(from, message, Kind::Subscription),
            "advertise" => self.add_interest(from, message, Kind::Advertisement),
            "unsubscribe" => self.remove_interest(from, message, Kind::Subscription),
            "unadvertise" => self.remove_interest(from, message, Kind::Advertisement),
            verb => match verb.split_once('-') {
                Some((mode @ ("recommend" | "broker" | "recruit"), many @ ("one" | "all"))) => {
                    self.route_to_advertisers(from, message, mode, many == "all")
                }
                _ => self.publish_message(from, message),
            },
        }
    }

    fn add_interest(&mut self, from: &Participant, message: &Message, kind: Kind) -> Routing {
        let pattern = get_content(message)?.clone();
        if pattern.to_string().len() > MAX_PATTERN_BYTES {
            return Err(build_malformed_error(format!(
                "a pattern may have at most {MAX_PATTERN_BYTES} bytes"
            )));
        }
        self.remove_interest(from, message, kind)?;
        let is_full = match self.0.get(&from.id) {
            Some(entry) => entry.interests.len() >= MAX_INTERESTS,
            None => self.0.len() >= MAX_PARTICIPANTS,
        };
        if is_full {
            let reason = format!(
                "the facilitator keeps at most {MAX_INTERESTS} patterns for each of {MAX_PARTICIPANTS} senders: withdraw one"
            );
            return Err(RoutingError("sorry", reason));
        }
        let accepts_guests = from.accepts_guests || has_guests_flag(message);
        let create_entry = || Entry { participant: from.clone(), interests: Vec::new() };
        let entry = self.0.entry(from.id.clone()).or_insert_with(create_entry);
        entry.interests.push(Interest { kind, pattern, accepts_guests });
        Ok(Vec::new())
    }

    fn remove_interest(&mut self, from: &Participant, message: &Message, kind: Kind) -> Routing {
        let pattern = get_content(message)?;
        if let Some(entry) = self.0.get_mut(&from.id) {
            entry.interests.retain(|it| it.kind != kind || it.pattern != *pattern);
        }
        Ok(Vec::new())
    }

    /// Returns the other participants with an interest of `kind` that matches `message`, among
    /// those that `from` may write to.
    fn find_recipients(
        &self,
        from: &Participant,
        message: &Message,
        kind: Kind,
    ) -> Vec<&Participant> {
        let is_match = |it: &Interest| {
            it.kind == kind && (it.accepts_guests || !from.is_guest) && message.matches(&it.pattern)
        };
        let others = self.0.values().filter(|entry| entry.participant.id != from.id);
        others
            .filter(|entry| entry.interests.iter().any(is_match))
            .map(|entry| &entry.participant)
            .collect()
    }

    /// Sends `message` to its subscribers. Having none is an error only if the sender expects a
    /// reply.
    fn publish_message(&self, from: &Participant, message: &Message) -> Routing {
        let recipients = self.find_recipients(from, message, Kind::Subscription);
        if recipients.is_empty() && message.get("reply-with").is_some() {
            let reason = "nobody has subscribed to this message: give it a :receiver";
            return Err(RoutingError("sorry", reason.into()));
        }
        Ok(copy_to_participants(message, recipients))
    }

    fn route_to_advertisers(
        &self,
        from: &Participant,
        message: &Message,
        mode: &str,
        all: bool,
    ) -> Routing {
        let mut request = extract_embedded_message(message)?;
        let mut recipients = self.find_recipients(from, &request, Kind::Advertisement);
        recipients.truncate(if all { usize::MAX } else { 1 });
        let Some(first) = recipients.first() else {
            return Err(RoutingError("sorry", "nobody has advertised for this message".into()));
        };
        if mode == "recommend" {
            let name = |participant: &Participant| Value::word(&participant.name);
            let names = if all {
                Value::List(recipients.iter().copied().map(name).collect())
            } else {
                name(first)
            };
            return Ok(vec![Delivery::Reply(build_reply(message, "reply", names))]);
        }
        // With `broker-*`, the sender expects the reply under the `:reply-with` of the outer
        // message.
        if let Some(label) = message.get("reply-with")
            && (mode == "broker" || request.get("reply-with").is_none())
        {
            request.set("reply-with", label.clone());
        }
        Ok(copy_to_participants(&request, recipients))
    }
}
