//! One row of a repository's response. Most of its text comes from other owners, and is untrusted.

use serde_json::{Map, Value as Json, json};
use wayfare_co4::Name;
use wayfare_control::text;
use wayfare_kqml::{Message, Value};

use crate::json::format_time;

/// One row of a repository's response, with fields by key.
pub struct ResponseRow(pub(super) Message);

impl ResponseRow {
    /// Returns what the row describes, such as `proposal`, `event` or `member`.
    pub fn get_kind(&self) -> &str {
        self.0.verb()
    }

    /// Returns the field `key`, or an empty string.
    pub fn get_text(&self, key: &str) -> &str {
        self.0.get_str(key).unwrap_or_default()
    }

    /// Returns the field `key`, escaped to one line.
    pub fn get_escaped_line(&self, key: &str) -> String {
        text::escape_line(self.get_text(key))
    }

    /// Returns the field `key` as a number, or 0.
    pub fn get_number(&self, key: &str) -> u64 {
        self.get_text(key).parse().unwrap_or_default()
    }

    /// Returns the strings in the list field `key`.
    pub fn get_names(&self, key: &str) -> Vec<&str> {
        let items = self.0.get(key).and_then(Value::as_list).unwrap_or_default();
        items.iter().filter_map(Value::as_str).collect()
    }

    /// Returns whether the row is a proposal or initiative whose vote may still be open.
    pub fn is_under_vote(&self) -> bool {
        match self.0.verb() {
            "proposal" => !matches!(self.get_text("status"), "passed" | "denied"),
            "initiative" => self.get_text("status") == "open",
            _ => false,
        }
    }

    /// Copies the vote status from the entry of `calls` that matches this proposal or initiative of
    /// `member`.
    pub(super) fn add_tally(&mut self, member: &Name, calls: &[ResponseRow]) {
        let id = self.get_text("id");
        let is_mine = |call: &&ResponseRow| {
            call.get_text("id") == id
                || (call.get_text("asker"), call.get_text("initiative")) == (member.as_str(), id)
        };
        let Some(call) = calls.iter().find(is_mine).filter(|_| self.is_under_vote()) else {
            return;
        };
        for key in ["awaited", "accepted-by", "deadline"] {
            if let Some(value) = call.0.get(key) {
                self.0.set(key, value.clone());
            }
        }
    }

    /// Converts the row to a JSON object.
    pub fn to_json(&self) -> Json {
        let field = |(key, value): (&str, &Value)| {
            let value = match key {
                _ if value.as_list().is_some() => json!(self.get_names(key)),
                "assert" | "retract" => self.get_text(key).lines().collect(),
                "up" | "omitted" | "patience" => json!(self.get_number(key)),
                "time" | "deadline" => json!(format_time(self.get_number(key))),
                "accepts-all" | "takes-all" | "trace" => json!(value.is_word("true")),
                _ => json!(self.get_text(key)),
            };
            (key.replace('-', "_"), value)
        };
        Json::Object(self.0.fields().map(field).collect::<Map<_, _>>())
    }

    /// Formats the `status` and `reason` fields for display.
    pub fn format_result(&self) -> String {
        text::escape_multiline(
            format!("{}\n{}", self.get_text("status"), self.get_text("reason")).trim_end(),
        )
    }

    /// Formats a one-line summary of the request, such as `lab: admit bob`.
    pub fn format_headline(&self) -> String {
        let (subject, up) = (self.get_text("subject"), self.get_number("up"));
        let group = self.0.get_str("decided-in").unwrap_or(self.get_text("group"));
        let action = match self.get_text("kind") {
            "register" if up == 0 && self.0.verb() != "initiative" => format!("admit {subject}"),
            "register" => format!("join {subject}"),
            "expel" => format!("expel {subject}"),
            "tell" if self.0.verb() == "entry" => "stored".to_owned(),
            "tell" => "take in what its own group has stored".to_owned(),
            "achieve" => "change".to_owned(),
            other => other.to_owned(),
        };
        format!("{group}: {}{action}", "pass up: ".repeat(up.min(32) as usize))
    }

    /// Formats the originator, with any intermediary and a differing owner.
    pub fn format_proposer(&self) -> String {
        let [originator, through, owner] =
            ["originator", "through", "owner"].map(|key| self.get_text(key));
        match through {
            "" if owner == originator => originator.to_owned(),
            "" => format!("{originator} (owner {owner})"),
            _ => format!("{originator}, through {through} (owner {owner})"),
        }
    }
}
