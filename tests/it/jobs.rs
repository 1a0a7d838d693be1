//! `run --on` and `retry`.

use rustix::process::Signal;
use serde_json::Value;
use wayfare_test_support::{Host, RunningCommand, assert_mentions, start_network, wait_until};

const FAIL_ON_BETA: &str = r#"if {$agent(local-server) eq "beta"} {error broken}"#;

fn parse_job_rows(output: &str) -> Vec<Value> {
    let lines = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["job"].is_string()).collect()
}

/// Runs the command and returns each host and its state, as in `alpha done, beta failed`.
pub fn format_job_states(home: &Host, arguments: &[&str]) -> String {
    let rows = parse_job_rows(&home.run_cli(&[&["--json"], arguments].concat()).stdout);
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    let states = rows.iter().map(|row| word(&row["host"]) + " " + &word(&row["state"]));
    states.collect::<Vec<_>>().join(", ")
}

#[track_caller]
pub fn wait_for_states(home: &Host, job: &str, expected: &str) {
    wait_until(expected, || format_job_states(home, &["status", job]) == expected);
}

pub fn unblock_copy(home: &Host, job: &str, row: usize) {
    let rows = parse_job_rows(&home.assert_success(&["--json", "status", job]));
    home.assert_success(&["send", rows[row]["id"].as_str().unwrap(), "go on"]);
}

#[test]
fn each_host_gets_a_row_and_its_output_a_label() {
    let [alpha, beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    let script = "puts -nonewline {hello }; flush stdout; puts $argv; set agent(local-server)";
    let table = alpha.assert_success(&["run", "--on", "gamma,ALL", "-e", script, "world"]);
    assert_mentions(&table, &["alpha | hello world\n", "beta  | hello world\n", "HOST   STATE"]);
    let ends = table.lines().skip(4).map(|row| row.split_whitespace().last().unwrap());
    assert_eq!(ends.collect::<Vec<_>>(), ["gamma", "alpha", "beta"]);

    let file = alpha.write_file("job.tcl", "set a 1\n\nerror {out of cheese}\n");
    let errors = alpha.run_cli(&["run", "--on", "beta", &file]);
    assert_eq!(errors.status, Some(1));
    assert_mentions(&errors.stdout, &["failed", "out of cheese", &format!("{file}:3")]);
    let exits =
        parse_job_rows(&alpha.run_cli(&["--json", "run", "--on", "beta", "-e", "exit 3"]).stdout);
    assert_eq!((&exits[0]["state"], &exits[0]["exit"]), (&"failed".into(), &3.into()));

    beta.assert_success(&["allow", "alpha", "read", beta.write_file("note", "").as_str()]);
    let open_script = format!("open {}", beta.resolve_path("note").display());
    assert_eq!(
        format_job_states(&alpha, &["run", "--on", "all", "-e", &open_script]),
        "alpha done, beta done, gamma failed"
    );
    assert_mentions(
        &alpha.assert_success(&["run", "--on", "alpha", "-e", "file exists job.tcl"]),
        &["  1"],
    );
}

#[test]
fn fifty_hosts_with_five_off_give_forty_five_results_and_five_names() {
    let mut hosts: Vec<_> =
        (0..50).map(|number| Host::init(&format!("h{number:02}"), &[])).collect();
    let (home, others) = hosts.split_first_mut().unwrap();
    home.start();
    for host in others.iter_mut() {
        host.join(home);
        host.start();
    }
    // The first of these is one of the network's hubs.
    [0, 9, 19, 29, 48].into_iter().for_each(|off| others[off].crash());
    let result = home.run_cli(&["--json", "run", "--on", "all", "-e", "set agent(local-server)"]);
    assert_eq!(result.status, Some(1));
    assert_mentions(&result.stderr, &["45 done, 5 absent (h01, h10, h20, h30, h49)"]);
    let rows = parse_job_rows(&result.stdout);
    assert_eq!(rows.len(), 50);
    assert_eq!(rows.iter().filter(|row| row["result"] == row["host"]).count(), 45);
}

#[test]
fn a_rollout_runs_sequentially_and_halts_at_its_failure_limit() {
    let [alpha, _beta, _gamma, mut delta] = start_network(["alpha", "beta", "gamma", "delta"]);
    delta.stop();
    let script = format!("agent_receive code text; {FAIL_ON_BETA}");
    let job = alpha.assert_success(&[
        "run",
        "-d",
        "--on",
        "delta,alpha,beta,gamma",
        "--max-failures",
        "1",
        "-e",
        &script,
    ]);
    wait_for_states(&alpha, &job, "delta absent, alpha receiving, beta queued, gamma queued");
    unblock_copy(&alpha, &job, 1);
    wait_for_states(&alpha, &job, "delta absent, alpha done, beta receiving, gamma queued");
    unblock_copy(&alpha, &job, 2);
    let summary = ["halted", "1 done", "absent (delta)", "failed (beta)", "skipped (gamma)"];
    assert_mentions(&alpha.assert_failure(&["wait", &job]), &summary);
}

#[test]
fn a_job_queues_for_an_absent_host_across_restarts() {
    for rollout_options in [&[][..], &["--parallel", "1"]] {
        let [mut alpha, _beta, mut gamma] = start_network(["alpha", "beta", "gamma"]);
        gamma.stop();
        let run = ["run", "--on", "gamma,alpha,beta", "--wait", "--detach"];
        let job = alpha.assert_success(&[&run, rollout_options, &["-e", "puts once"]].concat());
        wait_for_states(&alpha, &job, "gamma waiting-for-host, alpha done, beta done");
        alpha.restart();
        gamma.start();
        assert_eq!(format_job_states(&alpha, &["wait", &job]), "gamma done, alpha done, beta done");
        assert_eq!(alpha.assert_success(&["logs", &job]).matches("| once").count(), 3);
    }
}

#[test]
fn retry_reruns_only_what_did_not_succeed_and_only_once() {
    let [mut alpha, _beta, mut gamma] = start_network(["alpha", "beta", "gamma"]);
    gamma.stop();
    let job = alpha.assert_success(&["run", "-d", "--on", "all", "-e", FAIL_ON_BETA]);
    assert_eq!(format_job_states(&alpha, &["wait", &job]), "alpha done, beta failed, gamma absent");
    alpha.restart();
    gamma.start();
    assert_eq!(format_job_states(&alpha, &["retry", &job]), "beta failed, gamma done");
    assert_mentions(&alpha.assert_failure(&["retry", &job]), &["has been retried as"]);
    assert_mentions(&alpha.assert_failure(&["retry", &alpha.launch_detached("")]), &["not a job"]);
}

#[test]
fn a_deadline_ends_what_is_left() {
    let [alpha, _beta, mut gamma] = start_network(["alpha", "beta", "gamma"]);
    gamma.stop();
    let run =
        ["run", "-d", "--on", "gamma,alpha", "--wait", "--deadline", "2s", "-e", "agent_sleep 999"];
    let job = alpha.assert_success(&run);
    assert_mentions(&alpha.assert_failure(&["wait", &job]), &["the deadline passed"]);
    wait_for_states(&alpha, &job, "gamma absent, alpha timed-out");
    assert!(alpha.run_json(&["ps"]).is_empty());
}

#[test]
fn a_kill_ends_running_and_queued_copies() {
    let [alpha, _beta, mut gamma] = start_network(["alpha", "beta", "gamma"]);
    gamma.stop();
    let script = "puts started; agent_sleep 999";
    let job = alpha.assert_success(&["run", "-d", "--on", "all", "--wait", "-e", script]);
    wait_for_states(&alpha, &job, "alpha sleeping, beta sleeping, gamma waiting-for-host");
    alpha.assert_success(&["kill", &job]);
    gamma.start();
    wait_for_states(&alpha, &job, "alpha killed, beta killed, gamma killed");
    assert!(gamma.run_json(&["ps"]).is_empty());

    let mut run = RunningCommand::start(alpha.build_command(&[
        "run",
        "--on",
        "beta,gamma",
        "--parallel",
        "1",
        "-e",
        script,
    ]));
    assert_eq!(run.read_line(), "beta  | started");
    run.send_signal(Signal::INT);
    let end = run.finish();
    assert_eq!(end.status, Some(130));
    assert_mentions(&end.stderr, &["interrupted", "kill"]);
    assert_mentions(&end.stdout, &["skipped"]);
}

#[test]
fn a_mistyped_target_gets_the_nearest_match_and_nothing_runs() {
    let [alpha] = start_network(["alpha"]);
    let web = Host::init("web1", &[]);
    web.assert_success(&["join", &alpha.assert_success(&["invite", "--tag", "front"])]);
    let get_error_output = |on| alpha.assert_failure(&["run", "--on", on, "-e", "puts ran"]);
    assert_mentions(&get_error_output("alpha,wbe1"), &["did you mean web1?"]);
    assert_mentions(&get_error_output("tag:fornt"), &["did you mean tag:front?"]);
    assert_mentions(&get_error_output("front"), &["did you mean tag:front?"]);
    assert_mentions(&get_error_output(","), &["names no host"]);
    assert!(alpha.run_json(&["ps", "--all"]).is_empty());
    assert_eq!(format_job_states(&alpha, &["run", "--on", "tag:front", "-e", ""]), "web1 absent");
    assert_mentions(&web.assert_failure(&["run", "--on", "all", "-e", ""]), &["wayfare serve"]);
    assert_eq!(alpha.run_cli(&["run", "--parallel", "2", "-e", ""]).status, Some(2));
}
