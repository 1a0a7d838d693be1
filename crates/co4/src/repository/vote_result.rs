//! The result of an initiative or a call.

use serde::{Deserialize, Serialize};
use wayfare_kqml::{Message, Value};

use crate::RepositoryError;
use crate::content::Evaluation;
use crate::motion::{Fields, Result, with_text};

/// The maximum length of a reason. It may quote triples, which can be very large.
const MAX_REASON: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Outcome {
    Accepted,
    Rejected,
    Challenged,
    Withdrawn,
    Failed,
    Contained,
    Admissible,
    Contradictory,
}

/// Each outcome's word in a message, and in a listing.
const WORDS: [(Outcome, &str, &str); 8] = [
    (Outcome::Accepted, "accept", "accepted"),
    (Outcome::Rejected, "reject", "rejected"),
    (Outcome::Challenged, "challenge", "challenged"),
    (Outcome::Withdrawn, "withdrawn", "withdrawn"),
    (Outcome::Failed, "error", "error"),
    (Outcome::Contained, "contained", "CONTAINED"),
    (Outcome::Admissible, "admissible", "ADMISSIBLE"),
    (Outcome::Contradictory, "contradictory", "CONTRADICTORY"),
];

impl Outcome {
    fn get_keywords(self) -> (&'static str, &'static str) {
        let row = WORDS.iter().find(|row| row.0 == self).expect("every outcome has words");
        (row.1, row.2)
    }

    pub fn as_status(self) -> &'static str {
        self.get_keywords().1
    }

    pub fn with_reason(self, reason: impl ToString) -> VoteResult {
        VoteResult { outcome: self, reason: reason.to_string().chars().take(MAX_REASON).collect() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct VoteResult {
    pub outcome: Outcome,
    pub reason: String,
}

impl VoteResult {
    pub const ACCEPTED: Self = Self { outcome: Outcome::Accepted, reason: String::new() };

    pub fn is_accepted(&self) -> bool {
        self.outcome == Outcome::Accepted
    }

    pub fn from_message(message: &Message) -> Result<Self> {
        let text = |key| message.get_str(key).unwrap_or_default();
        if message.is_error_reply() {
            return Ok(Outcome::Failed.with_reason(text("content")));
        }
        let word = message.get_word("content")?;
        let row = WORDS.iter().find(|row| row.1.eq_ignore_ascii_case(word));
        let row = row.ok_or(RepositoryError::MissingField {
            key: "content",
            what: "accept, reject or challenge",
        });
        Ok(row?.0.with_reason(text("comment")))
    }

    pub fn to_message(&self, verb: &str) -> Message {
        let message =
            Message::new(verb).with("content", Value::word(self.outcome.get_keywords().0));
        with_text(message, "comment", &self.reason)
    }

    /// Returns the message that reports this result to the requester.
    pub fn to_notification(&self) -> Message {
        match self.outcome {
            Outcome::Failed => Message::new("error").with("content", Value::text(&self.reason)),
            _ => self.to_message("notify"),
        }
    }

    pub fn add_fields_to(&self, row: Message) -> Message {
        with_text(row.with("status", Value::word(self.outcome.as_status())), "reason", &self.reason)
    }
}

impl From<RepositoryError> for VoteResult {
    fn from(error: RepositoryError) -> Self {
        Outcome::Failed.with_reason(error)
    }
}

impl From<Evaluation> for VoteResult {
    fn from(evaluation: Evaluation) -> Self {
        match evaluation {
            Evaluation::Contained => Outcome::Contained.with_reason(""),
            Evaluation::Admissible => Outcome::Admissible.with_reason(""),
            Evaluation::Contradictory(conflict) => Outcome::Contradictory.with_reason(conflict),
        }
    }
}
