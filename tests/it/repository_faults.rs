//! Repository commands that must fail cleanly.

use wayfare_test_support::{
    Host, assert_mentions, build_repo_arguments, start_network, wait_until,
};

use crate::repositories::FUNCTIONAL;

/// Creates the group `lab` with the constraint [`FUNCTIONAL`]. `ann` accepts automatically and
/// `bob` manually.
fn create_lab(group_host: &Host, member_host: &Host) {
    group_host.run_repo_command("create lab --group");
    group_host.write_file("rule.ttl", FUNCTIONAL);
    group_host.run_repo_command("add lab rule.ttl");
    member_host.write_file("r1.ttl", "<x:db1> <x:rack> <x:r1> .");
    member_host.write_file("r2.ttl", "<x:db1> <x:rack> <x:r2> .");
    for (name, settings) in [("ann", "--accept auto"), ("bob", "--accept ask")] {
        member_host.run_repo_command(&format!("create {name} {settings}"));
        member_host.join_group(name, "lab");
    }
}

fn delete_repository(host: &Host, name: &str) {
    host.run_repo_command(&format!("shutdown {name}"));
    host.run_repo_command(&format!("delete {name}"));
}

#[track_caller]
fn assert_refused(host: &Host, command: &str, expected_parts: &[&str]) {
    assert_mentions(&host.assert_failure(&build_repo_arguments(command)), expected_parts);
}

#[test]
fn members_of_a_deleted_group_can_leave_and_join_another() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    create_lab(&alpha, &beta);
    let change = beta.run_repo_command("submit ann r1.ttl");
    beta.wait_for_proposal("bob", "achieve");
    delete_repository(&alpha, "lab");

    beta.run_repo_command("leave bob");
    alpha.run_repo_command("create ops --group");
    beta.join_group("ann", "ops");
    beta.join_group("bob", "ops");
    assert_mentions(&beta.wait_for_decision("ann", &change, "error"), &["can't reach lab"]);
}

#[test]
fn a_vote_for_a_deleted_group_is_not_reported_as_sent() {
    let [host] = start_network(["alpha"]);
    create_lab(&host, &host);
    host.run_repo_command("submit ann r1.ttl");
    let proposal = host.wait_for_proposal("bob", "achieve");
    delete_repository(&host, "lab");
    host.assert_failure(&build_repo_arguments(&format!("accept bob {proposal}")));
    assert_refused(&host, "submit bob r1.ttl", &["lab was deleted"]);
}

#[test]
fn a_vote_does_not_wait_for_a_deleted_member_and_its_name_can_join_again() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    create_lab(&alpha, &beta);
    let change = beta.run_repo_command("submit ann r1.ttl");
    beta.wait_for_proposal("bob", "achieve");
    delete_repository(&beta, "bob");
    beta.wait_for_decision("ann", &change, "accepted");

    for _ in 0..2 {
        beta.run_repo_command("create bob");
        beta.join_group("bob", "lab");
        delete_repository(&beta, "bob");
    }
}

#[test]
fn a_member_can_leave_while_its_group_is_offline() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    create_lab(&beta, &alpha);
    beta.crash();
    alpha.run_repo_command("leave bob");
    alpha.run_repo_command("create ops --group");
    alpha.join_group("bob", "ops");
    beta.start();
    wait_until("lab has only ann", || beta.list_repo_rows("members lab").len() == 1);
}

#[test]
fn joining_an_agent_that_is_no_repository_fails_with_the_reason() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let agent =
        beta.launch_detached("agent_name -global diary; puts ready; while 1 {agent_receive c t}");
    beta.wait_for_line(&agent, "ready");
    for command in ["create lab --group", "create ann --accept auto", "create bob"] {
        alpha.run_repo_command(command);
    }
    let [failing, withdrawn] =
        ["ann", "bob"].map(|it| alpha.run_repo_command(&format!("register {it} diary")));
    alpha.run_repo_command(&format!("deny bob {withdrawn}"));
    alpha.wait_for_decision("bob", &withdrawn, "withdrawn");
    assert_mentions(
        &alpha.wait_for_decision("ann", &failing, "error"),
        &["diary is not a repository"],
    );
    alpha.join_group("ann", "lab");
    alpha.join_group("bob", "lab");
}

#[test]
fn a_contradictory_challenge_is_refused_and_the_proposal_stays_open() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    create_lab(&alpha, &beta);
    let change = beta.run_repo_command("submit ann r1.ttl");
    let proposal = beta.wait_for_proposal("bob", "achieve");
    let expected = ["CONTRADICTORY", "<x:r1>", "<x:r2>", "stays open"];
    assert_refused(&beta, &format!("challenge bob {proposal} r2.ttl"), &expected);
    beta.run_repo_command(&format!("accept bob {proposal}"));
    beta.wait_for_decision("ann", &change, "accepted");
}

#[test]
fn a_command_with_a_refused_part_changes_nothing() {
    let [host] = start_network(["alpha"]);
    create_lab(&host, &host);
    host.run_repo_command("submit ann r1.ttl");
    let proposal = host.wait_for_proposal("bob", "achieve");
    assert_refused(&host, &format!("accept bob {proposal} n99"), &["no proposal n99"]);
    assert_eq!(host.list_repo_rows("proposals bob")[0]["status"], "new");
    host.run_repo_command(&format!("accept bob {proposal} {proposal}"));

    host.run_repo_command("add bob r1.ttl");
    let result = host.run_with_input(
        &build_repo_arguments("add bob - --retract -"),
        "<x:db1> <x:rack> <x:r1> .",
    );
    assert_eq!(result.status, Some(2));
    assert_eq!(host.run_repo_command("show bob"), "<x:db1> <x:rack> <x:r1> .");
}

#[test]
fn relative_iris_resolve_against_the_file_or_the_base_option() {
    let [host] = start_network(["alpha"]);
    host.run_repo_command("create ann");
    let turtle = "\u{feff}@prefix : <#> .\r\n<#a> :p <other.ttl> .\r\n";
    let file = host.write_file("é #1.ttl", turtle);
    let directory = format!("file://{}", host.resolve_path(".").canonicalize().unwrap().display());
    let url = format!("{directory}/%C3%A9%20%231.ttl");
    host.assert_success(&["repo", "add", "ann", &file]);
    assert_eq!(
        host.run_repo_command("show ann"),
        format!("<{url}#a> <{url}#p> <{directory}/other.ttl> .")
    );
    assert_eq!(host.assert_success(&["repo", "test", "ann", "./é #1.ttl"]), "CONTAINED");
    host.assert_success(&["repo", "add", "ann", "--retract", &file]);
    assert_eq!(host.run_repo_command("show ann"), "");

    let result = host.run_with_input(&build_repo_arguments("add ann -"), turtle);
    assert_mentions(&result.stderr, &["line 1", "relative", "@base", "--base"]);
    let result = host.run_with_input(&build_repo_arguments("add ann - --base http://h/f"), turtle);
    assert_eq!(result.status, Some(0), "{}", result.stderr);
    assert_eq!(
        host.run_repo_command("show ann"),
        "<http://h/f#a> <http://h/f#p> <http://h/other.ttl> ."
    );
    assert_eq!(
        host.assert_success(&["repo", "test", "ann", &file, "--base", "http://h/f"]),
        "CONTAINED"
    );
    host.write_file("empty.ttl", "\u{feff}");
    assert_eq!(host.run_repo_command("test ann empty.ttl"), "CONTAINED");
    let result = host.run_cli(&build_repo_arguments("test ann empty.ttl --base lab"));
    assert_eq!(result.status, Some(2));
    assert_mentions(&result.stderr, &["--base", "absolute IRI"]);
}

#[test]
fn a_rethrown_error_is_reported_at_the_line_that_raised_it() {
    let [host] = start_network(["alpha"]);
    let script = "proc check {} {
        catch {
            error boom
        } message options
        catch {error cleanup}
        switch -- $message {
            boom {return -options $options $message}
        }
    }
    check";
    host.write_file("rethrow.tcl", script);
    let errors = host.assert_failure(&["run", "rethrow.tcl"]);
    assert_mentions(&errors, &["rethrow.tcl:3", "(procedure \"check\" line 3)"]);
}
