//! One short scenario for each rule of the protocol.

use crate::simulator::{Simulator, get_field};

const PEOPLE: [&str; 3] = ["ann", "bob", "cat"];

impl Simulator {
    /// Runs `command` on the repository `name`, and delivers all resulting mail.
    #[track_caller]
    pub fn run_and_deliver(&mut self, name: &str, command: &str) {
        self.run_command(name, command).unwrap();
        self.deliver_all();
    }

    #[track_caller]
    pub fn assert_rejected(&mut self, name: &str, command: &str, reason: &str) {
        let error = self.run_command(name, command).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }

    /// Makes every person accept all proposals until none remain.
    pub fn accept_all_proposals(&mut self) {
        for flag in ["true", "false"] {
            PEOPLE
                .iter()
                .for_each(|name| self.run_and_deliver(name, &format!("set :accepts-all {flag}")));
        }
    }

    pub fn get_new_proposal_id(&mut self, name: &str) -> String {
        self.query_ids(name, "proposals", "new").remove(0)
    }

    /// The status and reason of the latest initiative.
    pub fn get_last_outcome(&mut self, name: &str) -> String {
        let row = self.query_rows(name, "initiatives").pop().unwrap();
        format!("{} {}", get_field(&row, "status"), get_field(&row, "reason")).trim_end().to_owned()
    }
}

/// Ann and Bob are in lab, where `:p` is functional.
pub fn create_lab() -> Simulator {
    let mut simulator = Simulator::new(&PEOPLE, &["lab", "ops", "top"]);
    simulator.run_and_deliver("lab", "add :content T{:p a owl:FunctionalProperty .}");
    simulator.run_and_deliver("ann", "register :content lab");
    simulator.run_and_deliver("bob", "register :content LAB");
    simulator.accept_all_proposals();
    simulator
}

#[test]
fn a_change_is_stored_when_the_last_member_accepts() {
    let mut simulator = create_lab();
    simulator.run_and_deliver("ann", "achieve :content T{:a :p :b .} :comment \"seen\"");
    for name in ["bob", "ann"] {
        assert!(!simulator.get_content("lab").contains("<x:b>"));
        let id = simulator.get_new_proposal_id(name);
        simulator.run_command(name, &format!("accept :id {id}")).unwrap();
        simulator.assert_rejected(name, &format!("reject :id {id}"), "already been answered");
        simulator.deliver_all();
    }
    assert_eq!(simulator.get_last_outcome("ann"), "accepted");
    assert_eq!(simulator.get_content("bob"), "");
    simulator.run_and_deliver("bob", "take :id t2");
    assert_eq!(simulator.get_content("bob"), simulator.get_content("lab"));
    let event = simulator.query_rows("bob", "history").pop().unwrap();
    assert_eq!(event.get("accepted-by").unwrap().to_string(), "(ann bob)");
    assert_eq!([get_field(&event, "originator"), get_field(&event, "comment")], ["ann", "seen"]);
}

#[test]
fn errors_state_their_reason() {
    let mut simulator = create_lab();
    simulator.assert_rejected("cat", "achieve :content T{:a :p 1 .}", "has no group");
    simulator.assert_rejected("cat", "register :content cat", "itself");
    simulator.assert_rejected("cat", "register :content nobody", "nobody is called");
    simulator.assert_rejected("ann", "register :content ops", "already a member of lab");
    simulator.assert_rejected("ann", "accept :id n99", "no proposal n99");
    simulator.assert_rejected("ann", "achieve :content \"<x:a> oops\"", "line 1, column 7");
    simulator.assert_rejected("lab", "add :content T{:a :p 1 .}", "its members agree on");
    simulator.run_and_deliver("cat", "register :content ann");
    assert!(simulator.get_last_outcome("cat").contains("not a group"));
    simulator.run_and_deliver("cat", "register :content lab");
    simulator.assert_rejected("cat", "register :content ops", "already asked");
    simulator.run_and_deliver("ann", "forward :content (register :content top)");
    simulator.assert_rejected("ann", "deny :id i2", "can be withdrawn");
    simulator.run_and_deliver("bob", "forward :content (achieve :content T{:a :p 1 .})");
    assert!(simulator.get_last_outcome("bob").starts_with("error lab has no group"));
}

#[test]
fn only_a_members_owner_votes_for_it() {
    let mut simulator = create_lab();
    simulator.run_and_deliver("ann", "achieve :content T{:a :p 1 .}");
    let id = simulator.get_new_proposal_id("bob");
    let vote = |name| format!("(reply :sender {name} :in-reply-to {id} :content reject)");
    for owner in [None, Some("ann")] {
        assert!(simulator.send_as_owner("lab", owner, &vote("bob")).unwrap().is_error_reply());
        let command = format!("(request :content (reject :id {id}))");
        assert!(simulator.send_as_owner("bob", owner, &command).unwrap().is_error_reply());
    }
    simulator.send_as_owner("lab", Some("cat"), &vote("cat"));
    assert!(
        simulator
            .send_as_owner("lab", Some("cat"), "(request :content (show))")
            .unwrap()
            .is_error_reply()
    );
    simulator.deliver_all();
    assert_eq!(simulator.get_last_outcome("ann"), "open");
    simulator.send_as_owner("lab", Some("bob"), &vote("bob"));
    simulator.deliver_all();
    assert_eq!(simulator.get_last_outcome("ann"), "rejected bob: no reason given");
}

#[test]
fn of_two_conflicting_changes_only_one_is_stored() {
    let mut simulator = create_lab();
    simulator.run_and_deliver("ann", "achieve :content T{:a :p 1 .}");
    simulator.run_and_deliver("bob", "achieve :content T{:a :p 2 .}");
    simulator.accept_all_proposals();
    assert_eq!(simulator.get_last_outcome("ann"), "accepted");
    assert!(simulator.get_last_outcome("bob").contains("CONTRADICTORY"));
    assert_eq!(simulator.query_column("ann", "proposals", "status")[1..], ["passed", "denied"]);
}

#[test]
fn a_challenge_is_tested_and_always_answered() {
    let mut simulator = create_lab();
    simulator.run_and_deliver("ann", "achieve :content T{:a :p 1 . :b :p :c .}");
    let id = simulator.get_new_proposal_id("bob");
    let challenge = format!("challenge :id {id} :content T{{:a :p 2 .}}");
    for _ in 0..2 {
        simulator.run_and_deliver("bob", &challenge);
        let error = simulator.answers.pop().unwrap();
        assert!(get_field(&error, "content").contains("stays open"), "{error}");
        assert_eq!(simulator.get_last_outcome("ann"), "open");
        assert_eq!(simulator.query_column("bob", "proposals", "status"), ["new"]);
    }

    simulator.run_command("bob", &format!("{challenge} :retract T{{:a :p 1 .}}")).unwrap();
    simulator.deliver_next("bob", "lab");
    simulator.run_and_deliver("ann", &format!("challenge :id {id} :content T{{:late :p 1 .}}"));
    let answers: Vec<_> = simulator.answers.iter().map(|answer| answer.verb()).collect();
    assert_eq!(answers, ["error", "reply"]);
    assert_eq!(simulator.get_last_outcome("bob"), "open");
    assert_eq!(simulator.get_last_outcome("ann"), format!("error {id} is already closed"));
    simulator.accept_all_proposals();
    let content = simulator.get_content("lab");
    assert!(content.contains("\"2\"") && content.contains("<x:c>") && !content.contains("\"1\""));
}

#[test]
fn a_challenge_that_the_group_does_not_answer_is_reported_as_unconfirmed() {
    let mut simulator = create_lab();
    simulator.run_and_deliver("ann", "achieve :content T{:a :p 1 .}");
    let id = simulator.get_new_proposal_id("bob");
    simulator.run_command("bob", &format!("challenge :id {id} :content T{{:b :p 2 .}}")).unwrap();
    assert!(simulator.answers.is_empty());
    simulator.set_time("bob", 20_000);
    assert!(simulator.answers[0].to_string().contains("lab has not answered yet"));
}

#[test]
fn a_withdrawal_that_comes_too_late_changes_nothing() {
    let mut simulator = create_lab();
    simulator.run_and_deliver("ann", "achieve :content T{:a :p 1 .}");
    simulator.run_and_deliver("ann", "deny :id i2");
    assert_eq!(simulator.get_last_outcome("ann"), "withdrawn ann withdrew it");
    simulator.run_and_deliver("bob", "set :accepts-all true");
    simulator.run_and_deliver("ann", "achieve :content T{:a :p 1 .}");
    simulator.run_command("ann", "set :accepts-all true").unwrap();
    simulator.run_and_deliver("ann", "deny :id i3");
    assert_eq!(simulator.get_last_outcome("ann"), "accepted");
}

#[test]
fn every_leaf_has_a_veto_and_a_subgroup_may_differ() {
    let mut simulator = create_lab();
    simulator.run_and_deliver("cat", "register :content top");
    simulator.run_and_deliver("ann", "forward :content (register :content top)");
    simulator.run_and_deliver("bob", "forward :content (register :content ops)");
    simulator.accept_all_proposals();
    assert!(simulator.get_last_outcome("bob").contains("lab has already asked to join top"));
    assert_eq!(simulator.get_group("lab"), "top");

    simulator.run_and_deliver("cat", "achieve :content T{:a :q 1 .}");
    let id = simulator.get_new_proposal_id("bob");
    simulator.assert_rejected(
        "bob",
        &format!("challenge :id {id} :content T{{:a :q 2 .}}"),
        "this very group",
    );
    simulator.run_and_deliver("bob", &format!("reject :id {id} :comment \"no\""));
    assert_eq!(simulator.get_last_outcome("cat"), "rejected lab: bob: no");

    simulator.run_and_deliver("cat", "achieve :content T{:a :p 1, 2 .}");
    simulator.run_and_deliver("cat", "achieve :content T{:b :p 1 .}");
    simulator.accept_all_proposals();
    assert_eq!(simulator.query_column("lab", "log", "status"), ["skipped", "taken"]);
}

#[test]
fn groups_that_ask_for_each_other_at_once_form_no_cycle() {
    let mut simulator = Simulator::new(&PEOPLE, &["lab", "ops", "top"]);
    for (group, parent) in [("lab", "ops"), ("ops", "top"), ("top", "lab")] {
        simulator.run_command(group, &format!("register :content {parent}")).unwrap();
    }
    simulator.deliver_all();
    assert!(
        ["lab", "ops", "top"]
            .iter()
            .any(|it| simulator.get_last_outcome(it).contains("member of itself"))
    );
}

#[test]
fn tells_are_taken_in_order() {
    let mut simulator = create_lab();
    simulator.run_and_deliver("ann", "set :accepts-all true");
    simulator.run_and_deliver("bob", "set :takes-all true");
    simulator.run_and_deliver("ann", "achieve :content T{:a :q 1 .}");
    simulator.run_and_deliver("ann", "achieve :retract T{:a :q 1 .}");
    simulator.run_command("bob", "set :accepts-all true").unwrap();
    simulator.deliver_next("bob", "lab");
    simulator.deliver_next("bob", "lab");
    simulator.mail.get_mut(&("lab".into(), "bob".into())).unwrap().make_contiguous().reverse();
    simulator.deliver_all();
    assert_eq!(simulator.query_column("bob", "log", "status"), ["taken"; 3]);
    assert_eq!(simulator.get_content("bob"), simulator.get_content("lab"));
}

#[test]
fn a_conflicting_entry_blocks_the_log_until_it_is_skipped() {
    let mut simulator = create_lab();
    simulator.run_and_deliver("bob", "add :content T{:a :p 1, 2 .}");
    simulator.assert_rejected("bob", "take", "t1 can't be taken in");
    simulator.run_and_deliver("bob", "skip :id t1");
    assert_eq!(simulator.query_column("bob", "log", "status"), ["skipped"]);
}

#[test]
fn a_silent_member_can_leave_be_expelled_or_miss_the_deadline() {
    for (name, exit_command) in [("bob", "leave"), ("ann", "expel :content bob")] {
        let mut simulator = create_lab();
        simulator.run_and_deliver("ann", "set :accepts-all true");
        simulator.run_and_deliver("ann", "achieve :content T{:a :p :b .}");
        simulator.run_and_deliver(name, exit_command);
        assert!(simulator.get_content("lab").contains("<x:b>"));
        assert_eq!(simulator.get_group("bob"), "");
        assert_eq!(simulator.query_ids("bob", "proposals", "new"), [""; 0]);
    }
    let mut simulator = create_lab();
    simulator.run_and_deliver("lab", "set :deadline 1000");
    simulator.run_and_deliver("ann", "achieve :content T{:a :p 1 .}");
    // The group was not running at the deadline, so it waits for mail in transit.
    for (time, expected) in
        [(999, "open"), (500_000, "open"), (560_000, "rejected no answer from ann, bob")]
    {
        simulator.set_time("lab", time);
        simulator.deliver_all();
        assert!(simulator.get_last_outcome("ann").starts_with(expected), "{time}");
    }
}
