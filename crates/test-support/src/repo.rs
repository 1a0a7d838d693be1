//! `wayfare repo` commands on a host.

use serde_json::Value;

use crate::{Host, wait_until};

impl Host {
    /// Asserts that `wayfare repo` succeeds with the words of `line`, and returns its output.
    #[track_caller]
    pub fn run_repo_command(&self, line: &str) -> String {
        self.assert_success(&build_repo_arguments(line))
    }

    /// Runs `wayfare repo` with the words of `line`, and returns its JSON rows.
    pub fn list_repo_rows(&self, line: &str) -> Vec<Value> {
        self.run_json(&build_repo_arguments(line))
    }

    /// Waits until repository `name` has an unanswered proposal of `kind`, and returns its id.
    #[track_caller]
    pub fn wait_for_proposal(&self, name: &str, kind: &str) -> String {
        let mut found = None;
        wait_until(&format!("{name} is asked about a {kind}"), || {
            let mut rows = self.list_repo_rows(&format!("proposals {name}")).into_iter();
            found = rows.find(|row| row["status"] == "new" && row["kind"] == kind);
            found.is_some()
        });
        found.unwrap()["id"].as_str().unwrap().to_owned()
    }

    /// Waits until initiative `id` of repository `name` is decided, asserts that its status is
    /// `status`, and returns the reason.
    #[track_caller]
    pub fn wait_for_decision(&self, name: &str, id: &str, status: &str) -> String {
        let mut row = Value::Null;
        wait_until(&format!("{id} of {name} is decided"), || {
            let mut rows = self.list_repo_rows(&format!("initiatives {name}")).into_iter();
            row = rows.find(|row| row["id"] == id).unwrap();
            row["status"] != "open"
        });
        assert_eq!(row["status"], status, "{row}");
        row["reason"].as_str().unwrap_or_default().to_owned()
    }

    /// Waits until repository `name` contains `triple`.
    #[track_caller]
    pub fn wait_for_content(&self, name: &str, triple: &str) {
        wait_until(&format!("{name} has {triple}"), || {
            self.run_repo_command(&format!("show {name}")).contains(triple)
        });
    }

    /// Registers repository `name` with `group`, and waits until it is accepted.
    #[track_caller]
    pub fn join_group(&self, name: &str, group: &str) {
        self.wait_for_decision(
            name,
            &self.run_repo_command(&format!("register {name} {group}")),
            "accepted",
        );
    }
}

/// Returns `repo` followed by the space-separated words of `line`.
pub fn build_repo_arguments(line: &str) -> Vec<&str> {
    ["repo"].into_iter().chain(line.split(' ')).collect()
}
