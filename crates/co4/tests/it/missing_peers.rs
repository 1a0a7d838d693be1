//! Peers that were deleted, were replaced, or never answer.

use wayfare_co4::Kind;

use crate::protocol::create_lab;
use crate::simulator::Simulator;

const CHANGE: &str = "achieve :content T{:a :p :b .}";

/// Runs the timers of `name` once for each of `seconds`, and delivers the resulting mail.
fn run_timers(simulator: &mut Simulator, name: &str, seconds: std::ops::Range<u64>) {
    for second in seconds {
        simulator.set_time(name, second * 1000);
        simulator.deliver_all();
    }
}

#[test]
fn a_member_of_a_deleted_group_can_leave_or_join_another() {
    let mut simulator = create_lab();
    simulator.run_and_deliver("ann", CHANGE);
    let id = simulator.get_new_proposal_id("bob");
    simulator.delete_repository("lab");
    simulator.assert_rejected("bob", &format!("accept :id {id}"), "not sent to lab");
    assert_eq!(simulator.query_column("bob", "proposals", "status"), ["denied"]);
    simulator.assert_rejected("bob", CHANGE, "lab was deleted");
    simulator.run_and_deliver("bob", "leave");
    assert_eq!(simulator.get_last_outcome("bob"), "accepted");

    simulator.run_and_deliver("ann", "register :content ops");
    assert_eq!(
        simulator.query_column("ann", "initiatives", "status"),
        ["accepted", "error", "accepted"]
    );
    assert_eq!(simulator.get_group("ann"), "ops");
}

#[test]
fn a_vote_stops_waiting_for_a_deleted_or_replaced_member() {
    for is_replaced in [false, true] {
        let mut simulator = create_lab();
        simulator.run_and_deliver("ann", "set :accepts-all true");
        simulator.run_and_deliver("ann", CHANGE);
        run_timers(&mut simulator, "lab", 0..10);
        assert_eq!(simulator.get_last_outcome("ann"), "open");
        simulator.delete_repository("bob");
        if is_replaced {
            simulator.recreate_repository("bob", Kind::Person);
        }
        run_timers(&mut simulator, "lab", 10..30);
        assert_eq!(simulator.get_last_outcome("ann"), "accepted");
        assert_eq!(simulator.query_column("lab", "members", "name"), ["ann"]);
    }
}

#[test]
fn the_last_vote_of_a_deleted_member_counts() {
    let mut simulator = create_lab();
    simulator.run_and_deliver("ann", "set :accepts-all true");
    simulator.run_and_deliver("ann", CHANGE);
    let id = simulator.get_new_proposal_id("bob");
    simulator.run_command("bob", &format!("reject :id {id}")).unwrap();
    simulator.delete_repository("bob");
    run_timers(&mut simulator, "lab", 2..10);
    assert!(simulator.get_last_outcome("ann").starts_with("rejected"));
}

#[test]
fn a_replaced_member_or_group_starts_afresh() {
    let mut simulator = create_lab();
    simulator.recreate_repository("bob", Kind::Person);
    simulator.run_and_deliver("bob", "register :content lab");
    assert_eq!(simulator.get_last_outcome("bob"), "open");
    simulator.accept_all_proposals();
    assert_eq!(simulator.get_group("bob"), "lab");

    simulator.recreate_repository("lab", Kind::Group);
    simulator.run_and_deliver("ann", CHANGE);
    assert!(simulator.get_last_outcome("ann").starts_with("error"));
    for name in ["ann", "bob"] {
        simulator.run_and_deliver(name, "register :content lab");
    }
    simulator.accept_all_proposals();
    assert_eq!(simulator.query_column("lab", "members", "name"), ["ann", "bob"]);
}

#[test]
fn a_group_admits_groups_after_its_parent_is_deleted() {
    let mut simulator = Simulator::new(&[], &["lab", "ops", "top"]);
    simulator.run_and_deliver("ops", "register :content top");
    simulator.delete_repository("top");
    simulator.run_and_deliver("lab", "register :content ops");
    assert_eq!(simulator.get_group("lab"), "ops");
}

#[test]
fn leaving_and_withdrawing_a_registration_need_no_answer() {
    for exit_command in ["deny :id i1", "leave"] {
        let mut simulator = create_lab();
        simulator.run_command("ann", "leave").unwrap();
        simulator.run_command("cat", "register :content ops").unwrap();
        simulator.run_command("cat", exit_command).unwrap();
        for name in ["ann", "cat"] {
            simulator.run_command(name, "register :content top").unwrap();
        }
        simulator.accept_all_proposals();
        assert_eq!(simulator.query_column("lab", "members", "name"), ["bob"]);
        assert!(simulator.query_rows("ops", "members").is_empty());
        assert_eq!(simulator.query_column("top", "members", "name"), ["ann", "cat"]);
    }
}

#[test]
fn a_registration_fails_only_if_a_reachable_agent_ignores_it() {
    for (is_reachable, is_repository, expected) in [
        (true, false, "error lab is not a repository"),
        (false, false, "open"),
        (true, true, "open"),
    ] {
        let mut simulator = create_lab();
        simulator.are_hosts_reachable = is_reachable;
        simulator.run_command("cat", "register :content lab").unwrap();
        for second in 0..200 {
            simulator.set_time("cat", second * 1000);
            if is_repository {
                simulator.deliver_all();
            }
        }
        assert!(
            simulator.get_last_outcome("cat").starts_with(expected),
            "{}",
            simulator.get_last_outcome("cat")
        );
    }
}

#[test]
fn two_silent_members_do_not_block_each_others_expulsion() {
    for (targets, expected) in
        [(&["bob"][..], &["ann", "bob", "cat"][..]), (&["bob", "cat"], &["ann"])]
    {
        let mut simulator = create_lab();
        simulator.run_and_deliver("cat", "register :content lab");
        simulator.accept_all_proposals();
        simulator.run_and_deliver("lab", "set :deadline 5000");
        simulator.run_and_deliver("ann", "set :accepts-all true");
        for name in targets {
            simulator.run_and_deliver("ann", &format!("expel :content {name}"));
        }
        run_timers(&mut simulator, "lab", 0..6);
        assert_eq!(simulator.query_column("lab", "members", "name"), expected);
    }
}

#[test]
fn an_upgrade_resolves_what_the_earlier_rules_left_waiting() {
    let mut simulator = Simulator::new(&["ann", "bob", "cat", "dan"], &["lab", "ops"]);
    for name in ["ann", "bob", "cat", "dan", "lab"] {
        simulator.downgrade_repository(name);
    }
    simulator.run_and_deliver("ann", "set :accepts-all true");
    for command in [("ann", "lab"), ("bob", "lab"), ("cat", "ops")] {
        simulator.run_and_deliver(command.0, &format!("register :content {}", command.1));
    }
    simulator.run_and_deliver("ann", CHANGE);
    simulator.recreate_repository("bob", Kind::Person);
    for (name, command) in
        [("cat", "leave"), ("dan", "register :content ops"), ("dan", "deny :id i1")]
    {
        simulator.run_command(name, command).unwrap();
    }
    simulator.delete_repository("ops");
    run_timers(&mut simulator, "lab", 0..10);
    assert_eq!(
        ["ann", "cat", "dan"].map(|it| simulator.get_last_outcome(it)),
        ["open", "open", "withdrawing"]
    );

    for name in ["cat", "dan", "lab"] {
        simulator.upgrade_repository(name);
    }
    simulator.deliver_all();
    let expected = ["accepted", "accepted", "withdrawn dan withdrew it"];
    assert_eq!(["ann", "cat", "dan"].map(|it| simulator.get_last_outcome(it)), expected);
}
