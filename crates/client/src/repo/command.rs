//! Commands from an owner to a repository, and their KQML encoding.

use std::time::Duration;

use wayfare_co4::Name;
use wayfare_co4::content::{BlankNodePolicy, Triples};
use wayfare_kqml::{Message, Value};

use super::{RepoError, Result};

/// A command that modifies a repository. Each `id` comes from a listing.
pub enum RepositoryCommand {
    /// Votes for proposal `id`.
    Accept {
        /// The id from a listing.
        id: String,
    },
    /// Votes against proposal `id`.
    Reject {
        /// The id from a listing.
        id: String,
    },
    /// Answers proposal `id` with the alternative `change`.
    Challenge {
        /// The id from a listing.
        id: String,
        /// The alternative change.
        change: Change,
    },
    /// Submits `action` to a group. With `up`, the group that many levels above is asked to submit
    /// it in its own name.
    Move {
        /// The request for the group.
        action: GroupAction,
        /// The number of levels above the group.
        up: u8,
    },
    /// Applies a change to the repository's own content.
    Add(Change),
    /// Changes the repository's settings.
    Set(Settings),
    /// Sends the `deny` command for `id`.
    Deny {
        /// The id from a listing.
        id: String,
    },
    /// Sends the `skip` command for `id`.
    Skip {
        /// The id from a listing.
        id: String,
    },
    /// Sends the `take` command, optionally for one `id`.
    Take {
        /// The id from a listing.
        id: Option<String>,
    },
}

/// A request from a repository to a group.
pub enum GroupAction {
    /// Joins this group.
    Register(Name),
    /// Leaves the current group.
    Leave,
    /// Removes this member from the group.
    Expel(Name),
    /// Proposes a change to the group's content.
    Submit(Change),
}

/// A repository's settings. A field that is `None` is left unchanged.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    /// The `accepts-all` setting.
    pub accepts_all: Option<bool>,
    /// The `takes-all` setting.
    pub takes_all: Option<bool>,
    /// The `trace` setting.
    pub trace: Option<bool>,
    /// The `deadline` setting.
    pub deadline: Option<Duration>,
}

/// A Turtle document from the user.
pub struct Turtle {
    /// The document's name in error messages.
    pub origin: String,
    /// The Turtle source.
    pub text: String,
    /// The IRI that relative IRIs resolve against.
    pub base: Option<String>,
}

/// Triples to retract and triples to assert.
pub struct Change {
    retract: Option<Triples>,
    assert: Option<Triples>,
}

impl Change {
    /// Parses `retract` and `assert` locally, so that a syntax error is reported with its location
    /// and nothing is sent.
    pub fn parse(retract: Option<Turtle>, assert: Option<Turtle>) -> Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).expect("the kernel supplies random bytes");
        let unique = format!("{:032x}", u128::from_le_bytes(random));
        let parse = |Turtle { origin, text, base }, blanks| {
            Triples::parse_document(&text, base.as_deref(), blanks)
                .map_err(|cause| RepoError::Syntax { origin, cause })
        };
        Ok(Self {
            retract: retract.map(|turtle| parse(turtle, BlankNodePolicy::Refuse)).transpose()?,
            assert: assert
                .map(|turtle| parse(turtle, BlankNodePolicy::Name(&unique)))
                .transpose()?,
        })
    }

    pub(super) fn into_message(self, verb: &str) -> Message {
        let text = |triples: Triples| Value::text(triples.as_str());
        build_message(
            verb,
            [("retract", self.retract.map(text)), ("content", self.assert.map(text))],
        )
    }
}

impl RepositoryCommand {
    pub(super) fn into_message(self, comment: Option<String>) -> Message {
        let with_id = |verb, id: Option<String>| build_message(verb, [("id", id.map(Value::word))]);
        let command = match self {
            Self::Accept { id } => with_id("accept", Some(id)),
            Self::Reject { id } => with_id("reject", Some(id)),
            Self::Challenge { id, change } => {
                change.into_message("challenge").with("id", Value::word(id))
            }
            Self::Move { action, up } => {
                let forward = |inner, _| Message::new("forward").with("content", inner);
                (0..up).fold(action.into_message(), forward)
            }
            Self::Add(change) => change.into_message("add"),
            Self::Set(settings) => settings.into_message(),
            Self::Deny { id } => with_id("deny", Some(id)),
            Self::Skip { id } => with_id("skip", Some(id)),
            Self::Take { id } => with_id("take", id),
        };
        comment.into_iter().fold(command, |it, comment| it.with("comment", Value::Text(comment)))
    }
}

impl GroupAction {
    fn into_message(self) -> Message {
        match self {
            Self::Register(group) => Message::new("register").with("content", &group),
            Self::Leave => Message::new("leave"),
            Self::Expel(member) => Message::new("expel").with("content", &member),
            Self::Submit(change) => change.into_message("achieve"),
        }
    }
}

impl Settings {
    pub(super) fn into_message(self) -> Message {
        let flag = |flag: bool| Value::word(flag.to_string());
        let present = [
            ("accepts-all", self.accepts_all.map(flag)),
            ("takes-all", self.takes_all.map(flag)),
            ("trace", self.trace.map(flag)),
            ("deadline", self.deadline.map(|time| Value::word(time.as_millis().to_string()))),
        ];
        build_message("set", present)
    }
}

fn build_message<const N: usize>(verb: &str, fields: [(&str, Option<Value>); N]) -> Message {
    let present = fields.into_iter().filter_map(|(key, value)| Some((key, value?)));
    present.fold(Message::new(verb), |command, (key, value)| command.with(key, value))
}
