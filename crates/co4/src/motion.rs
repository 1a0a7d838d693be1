//! Requests between members and their group, and their KQML encoding.

use serde::{Deserialize, Serialize};
use wayfare_kqml::{Message, Value};

use crate::content::{BlankNodePolicy, Change, Triples};
use crate::{Name, RepositoryError};

/// The maximum nesting depth of groups.
pub(crate) const MAX_DEPTH: usize = 32;
const MAX_COMMENT: usize = 10_000;
/// The number of retracted and of asserted triples retained for a settled motion.
const MAX_EXCERPT_TRIPLES: usize = 20;

pub(crate) type Result<T> = std::result::Result<T, RepositoryError>;

/// An operation to perform in a group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Operation {
    /// From a member, the group that it wants to join. In a call, the newcomer.
    Register(Name),
    Evaluate(Change),
    Achieve(Change),
    /// Only in a call: applies a change that the parent has stored.
    Tell(Change),
    Leave,
    Expel(Name),
    /// Checks that no ancestor group is among these names, so that the first may join the second.
    Lineage(Vec<Name>),
}

/// An operation wrapped in `up` levels of `forward`: the number of groups that forward it before
/// one performs it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Motion {
    pub up: usize,
    pub act: Operation,
}

impl From<Operation> for Motion {
    fn from(act: Operation) -> Self {
        Self { up: 0, act }
    }
}

impl Operation {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Register(_) => "register",
            Self::Evaluate(_) => "evaluate",
            Self::Achieve(_) => "achieve",
            Self::Tell(_) => "tell",
            Self::Leave => "leave",
            Self::Expel(_) => "expel",
            Self::Lineage(_) => "lineage",
        }
    }
}

impl Motion {
    /// Parses a motion from `message`. `blank_node_scope` is included in the IRIs of blank nodes.
    pub fn from_message(message: &Message, blank_node_scope: &str) -> Result<Self> {
        let (mut up, mut inner) = (0, None);
        while inner.as_ref().unwrap_or(message).verb() == "forward" {
            (up, inner) = (up + 1, Some(inner.as_ref().unwrap_or(message).get_inner_message()?));
            if up > MAX_DEPTH {
                return Err(RepositoryError::TooDeep(MAX_DEPTH));
            }
        }
        let message = inner.as_ref().unwrap_or(message);
        let act = match message.verb() {
            "register" => Operation::Register(message.get_name("content")?),
            "evaluate" => Operation::Evaluate(message.get_change(blank_node_scope)?),
            "achieve" => Operation::Achieve(message.get_change(blank_node_scope)?),
            "tell" => Operation::Tell(message.get_change(blank_node_scope)?),
            "leave" => Operation::Leave,
            "expel" => Operation::Expel(message.get_name("content")?),
            "lineage" => Operation::Lineage(message.get_names("content")?),
            other => return Err(RepositoryError::UnknownVerb(other.to_owned())),
        };
        Ok(Self { up, act })
    }

    pub fn to_message(&self) -> Message {
        let message = Message::new(self.act.verb());
        let message = match &self.act {
            Operation::Register(name) | Operation::Expel(name) => message.with("content", name),
            Operation::Evaluate(change) | Operation::Achieve(change) | Operation::Tell(change) => {
                with_change(message, change)
            }
            Operation::Leave => message.with("content", Value::List(Vec::new())),
            Operation::Lineage(path) => message.with("content", build_name_list(path)),
        };
        (0..self.up).fold(message, |inner, _| Message::new("forward").with("content", inner))
    }
}

pub(crate) fn with_change(message: Message, change: &Change) -> Message {
    let message = message.with("content", Value::text(change.assert.as_str()));
    with_text(message, "retract", change.retract.as_str())
}

/// Adds `key` to `message`, unless `text` is empty.
pub(crate) fn with_text(message: Message, key: &str, text: &str) -> Message {
    if text.is_empty() { message } else { message.with(key, Value::text(text)) }
}

pub(crate) fn build_name_list<'a>(names: impl IntoIterator<Item = &'a Name>) -> Value {
    Value::List(names.into_iter().map(Value::from).collect())
}

pub(crate) fn build_number(number: impl ToString) -> Value {
    Value::word(number.to_string())
}

/// The originator of a motion and their comment. It is preserved when the motion is forwarded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attribution {
    pub originator: Name,
    /// The member that forwarded the motion. The originator is known only from its claim.
    pub through: Option<Name>,
    /// The authenticated owner of whichever of the two sent the request.
    pub owner: String,
    pub comment: String,
}

impl Attribution {
    /// Builds the attribution of `request`, of which only `sender` is authenticated.
    pub fn from_request(request: &Message, sender: &Name, owner: &str) -> Result<Self> {
        let originator = request.get_name("originator").unwrap_or_else(|_| sender.clone());
        let through = (originator != *sender).then(|| sender.clone());
        Ok(Self { originator, through, owner: owner.to_owned(), comment: request.get_comment()? })
    }

    /// Parses the attribution in a message from a group to its members.
    pub fn from_message(message: &Message) -> Result<Self> {
        Ok(Self {
            originator: message.get_name("originator")?,
            through: message.get_name("through").ok(),
            owner: message.get_word("owner")?.to_owned(),
            comment: message.get_comment()?,
        })
    }

    pub fn add_fields_to(&self, mut message: Message) -> Message {
        message.set("originator", &self.originator);
        if let Some(through) = &self.through {
            message.set("through", through);
        }
        with_text(message.with("owner", Value::word(&self.owner)), "comment", &self.comment)
    }
}

/// A motion whose change can be truncated once it is retained only for display.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct MotionSummary {
    pub motion: Motion,
    /// Triples that have been cut from it.
    omitted: usize,
}

impl MotionSummary {
    pub fn new(motion: Motion) -> Self {
        Self { motion, omitted: 0 }
    }

    /// Truncates a long change. The history retains every stored change in full.
    pub fn truncate_change(&mut self) {
        if let Operation::Evaluate(change) | Operation::Achieve(change) | Operation::Tell(change) =
            &mut self.motion.act
        {
            self.omitted += change.retract.truncate(MAX_EXCERPT_TRIPLES)
                + change.assert.truncate(MAX_EXCERPT_TRIPLES);
        }
    }

    pub fn change(&self) -> Option<&Change> {
        match &self.motion.act {
            Operation::Evaluate(change) | Operation::Achieve(change) | Operation::Tell(change) => {
                Some(change)
            }
            _ => None,
        }
    }

    /// Describes the motion in a row of a listing.
    pub fn add_fields_to(&self, row: Message) -> Message {
        let Motion { up, act } = &self.motion;
        let row = row.with("kind", Value::word(act.verb())).with("up", build_number(up));
        match (act, self.change()) {
            (Operation::Register(name) | Operation::Expel(name), _) => row.with("subject", name),
            (_, Some(change)) => with_diff(row, change).with("omitted", build_number(self.omitted)),
            (_, None) => row,
        }
    }
}

pub(crate) fn with_diff(row: Message, change: &Change) -> Message {
    let row = row.with("retract", Value::text(change.retract.as_str()));
    row.with("assert", Value::text(change.assert.as_str()))
}

/// Typed accessors for the fields of a message. Each returns an error that names a missing field.
pub(crate) trait Fields {
    fn get_word(&self, key: &'static str) -> Result<&str>;
    fn get_name(&self, key: &'static str) -> Result<Name>;
    fn get_names(&self, key: &'static str) -> Result<Vec<Name>>;
    fn get_count(&self, key: &'static str) -> Result<u64>;
    fn get_comment(&self) -> Result<String>;
    fn get_change(&self, blank_node_scope: &str) -> Result<Change>;
    /// The message in `:content`.
    fn get_inner_message(&self) -> Result<Message>;
}

impl Fields for Message {
    fn get_word(&self, key: &'static str) -> Result<&str> {
        let word = self.get_str(key).filter(|word| word.len() <= 255);
        word.ok_or(RepositoryError::MissingField { key, what: "a word" })
    }

    fn get_name(&self, key: &'static str) -> Result<Name> {
        self.get_word(key)?.parse()
    }

    fn get_names(&self, key: &'static str) -> Result<Vec<Name>> {
        let items = self.get(key).and_then(Value::as_list);
        let items = items.ok_or(RepositoryError::MissingField { key, what: "a list of names" })?;
        items.iter().map(|item| item.as_str().unwrap_or_default().parse()).collect()
    }

    fn get_count(&self, key: &'static str) -> Result<u64> {
        let count = self.get_str(key).and_then(|word| word.parse().ok());
        count.ok_or(RepositoryError::MissingField { key, what: "a number" })
    }

    fn get_comment(&self) -> Result<String> {
        let comment = self.get_str("comment").unwrap_or_default();
        if comment.len() > MAX_COMMENT {
            return Err(RepositoryError::LongComment(MAX_COMMENT));
        }
        Ok(comment.to_owned())
    }

    fn get_change(&self, blank_node_scope: &str) -> Result<Change> {
        let triples = |key, blanks| match self.get(key) {
            None => Ok(Triples::default()),
            Some(Value::Text(turtle)) => Triples::parse(turtle, blanks)
                .map_err(|cause| RepositoryError::Turtle { key, cause }),
            Some(_) => Err(RepositoryError::MissingField { key, what: "a string of Turtle" }),
        };
        // In a challenge, :content is the vote.
        let asserted = if self.verb() == "reply" { "assert" } else { "content" };
        Ok(Change {
            retract: triples("retract", BlankNodePolicy::Refuse)?,
            assert: triples(asserted, BlankNodePolicy::Name(blank_node_scope))?,
        })
    }

    fn get_inner_message(&self) -> Result<Message> {
        let inner = self.get("content").and_then(|value| value.clone().try_into().ok());
        inner.ok_or(RepositoryError::MissingField { key: "content", what: "a message" })
    }
}
