//! Monitoring and killing agents from their owner's host, and the setup commands.

use serde_json::json;
use wayfare_test_support::{Host, assert_mentions, start_network, wait_until};

#[test]
fn trace_and_inspect_work_for_a_remote_agent() {
    let [alpha, _beta, mut gamma] = start_network(["alpha", "beta", "gamma"]);
    let script = "proc linger {why} {agent_receive code text}; set n 42; agent_jump beta; agent_jump gamma; linger tea";
    let id = alpha.launch_detached(script);
    alpha.wait_for_state(&id, "receiving", "gamma");
    let route: Vec<_> =
        alpha.run_json(&["trace", &id]).iter().map(|stop| stop["host"].clone()).collect();
    assert_eq!(route, ["alpha", "beta", "gamma"]);
    assert_mentions(
        &alpha.assert_success(&["inspect", &id]),
        &["in linger tea\n    why = tea\n", "    n = 42"],
    );
    assert_mentions(&gamma.assert_failure(&["inspect", &id]), &["belongs to alpha"]);
    gamma.stop();
    assert_mentions(&alpha.assert_failure(&["inspect", &id]), &["gamma"]);
    gamma.start();
    alpha.assert_success(&["send", &id, "enough"]);
    alpha.assert_success(&["wait", &id]);
    assert_mentions(&alpha.assert_failure(&["inspect", &id]), &["has ended"]);
}

#[test]
fn an_agent_can_be_inspected_while_it_computes_or_waits_for_a_program() {
    let [alpha] = start_network(["alpha"]);
    for work in ["while 1 {incr turns}", "exec sleep 100"] {
        let id = alpha.launch_detached(&format!("proc work {{}} {{set stage last; {work}}}; work"));
        wait_until("the agent is running", || {
            alpha.run_json(&["inspect", &id])[0]["variables"]["stage"] == "last"
        });
        assert_eq!(alpha.assert_success(&["kill", &id]), format!("killed {id}"));
    }
}

#[test]
fn a_kill_is_only_requested_until_the_last_descendant_has_ended() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    let id = alpha.launch_detached("agent_submit beta {agent_sleep 999}; agent_sleep 999");
    alpha.wait_for_state(&id, "sleeping", "alpha");
    beta.stop();
    assert_mentions(&alpha.assert_success(&["kill", &id]), &["requested", "beta"]);
    assert_eq!(alpha.run_json(&["ps"])[0]["kill_requested"], true);
    assert_eq!(alpha.run_json(&["kill", &id]), [json!({"id": id, "confirmed": false})]);
    beta.start();
    wait_until("the child has ended", || alpha.run_json(&["ps"]).is_empty());
    assert!(beta.run_json(&["ps"]).is_empty());
}

#[test]
fn a_kill_catches_an_agent_that_never_stops_moving() {
    let [alpha, beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    let id = alpha.launch_detached("while 1 {agent_jump beta; agent_jump gamma}");
    wait_until("the agent is migrating", || {
        alpha.run_json(&["status", &id])[0]["hops"].as_u64() > Some(5)
    });
    alpha.assert_success(&["kill", &id]);
    assert_mentions(&alpha.assert_failure(&["wait", &id]), &["killed"]);
    wait_until("no host has it", || {
        [&beta, &gamma].iter().all(|host| host.run_json(&["ps"]).is_empty())
    });
}

#[test]
fn a_kill_ends_a_program_on_another_host() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    beta.assert_success(&["allow", "alpha", "exec", "/bin/sh"]);
    let id = alpha.launch_detached(
        "agent_jump beta; exec /bin/sh -c {echo $$; read line} <@ [lindex [chan pipe] 0] >@ stdout",
    );
    let mut process = String::new();
    wait_until("the program has started", || {
        assert!(
            alpha.run_json(&["status", &id])[0]["exit"].is_null(),
            "{}",
            alpha.assert_success(&["status", &id])
        );
        process = alpha.assert_success(&["logs", &id]);
        !process.is_empty()
    });
    let is_running = || std::path::Path::new("/proc").join(&process).join("exe").exists();
    assert!(is_running());
    alpha.assert_success(&["kill", &id]);
    wait_until("the program has ended", || !is_running());
}

#[test]
fn a_mistyped_name_gets_the_nearest_match() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let id =
        alpha.launch_detached("agent_name printer; agent_name -global plotter; agent_sleep 999");
    alpha.wait_for_state(&id, "sleeping", "alpha");
    for subcommand in ["status", "wait", "logs", "trace", "inspect", "kill", "retry"] {
        assert_mentions(
            &alpha.assert_failure(&[subcommand, "aplha/1"]),
            &["did you mean alpha/1?"],
        );
    }
    assert_mentions(&alpha.assert_failure(&["send", "aplha/1", "hello"]), &["did you mean alpha"]);
    assert_mentions(&alpha.assert_failure(&["revoke", "btea"]), &["did you mean beta?"]);
    let failure = |script| alpha.assert_failure(&["run", "-e", script]);
    assert_mentions(&failure("agent_jump btea"), &["did you mean beta?", "AGENT UNREACHABLE"]);
    assert_mentions(&failure("agent_send {alpha pritner} hello"), &["did you mean \"printer\"?"]);
    assert_mentions(&failure("agent_send plotetr hello"), &["did you mean plotter?"]);
    let remote_agent =
        alpha.launch_detached("agent_jump beta; agent_name scanner; agent_sleep 999");
    alpha.wait_for_state(&remote_agent, "sleeping", "beta");
    for misspelled_script in
        ["agent_send {beta scaner} hello", "agent_meet {beta scaner}", "agent_kill {beta scaner}"]
    {
        assert_mentions(&failure(misspelled_script), &["did you mean \"scanner\"?"]);
        assert!(
            !beta.assert_failure(&["run", "-e", misspelled_script]).contains("scanner"),
            "it is another owner's name"
        );
    }
    assert_mentions(&alpha.run_cli(&["run", "--paralel", "2"]).stderr, &["--parallel"]);
}

#[test]
fn doctor_reports_each_failed_check() {
    let without_home = Host::new_uninitialized().run_cli(&["doctor"]);
    assert_eq!(without_home.status, Some(1));
    assert_mentions(&without_home.stdout, &["problem", "wayfare init"]);
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    assert_mentions(&alpha.assert_success(&["doctor"]), &["1 of 1 other members"]);
    beta.stop();
    wait_until("beta is unreachable", || {
        alpha.assert_success(&["doctor"]).contains("beta is out of reach")
    });
    std::fs::write(beta.home.join("policy.toml"), "[owner.ann]\nraed = []\n").unwrap();
    let report = beta.run_cli(&["doctor"]);
    assert_eq!(report.status, Some(1));
    assert_mentions(&report.stdout, &["problem  policy", "raed", "wayfare serve"]);
}

#[test]
fn completions_the_manual_and_the_reference_cover_every_command() {
    let host = Host::new_uninitialized();
    let (bash, page) =
        (host.assert_success(&["completions", "bash"]), host.assert_success(&["man"]));
    host.assert_success(&["man", "pages"]);
    let reference =
        std::fs::read_to_string(wayfare_test_support::get_source_path("docs/reference/cli.md"))
            .unwrap();
    let help = host.assert_success(&["--help"]);
    let listed =
        help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    for command in
        listed.filter_map(|line| line.split_whitespace().next()).filter(|it| *it != "help")
    {
        assert_mentions(&bash, &[command]);
        assert_mentions(&page.replace("\\-", "-"), &[command]);
        assert_mentions(&reference, &[&format!("`{command}")]);
        assert!(host.resolve_path(&format!("pages/wayfare-{command}.1")).exists());
    }
    assert_mentions(&bash, &["--max-failures"]);
}
