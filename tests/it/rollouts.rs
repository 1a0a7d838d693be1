//! `run --on` with `--batch`, `--pause` and `--check`.

use std::fs;

use wayfare_test_support::{assert_mentions, start_network};

use crate::jobs::{format_job_states, unblock_copy, wait_for_states};

#[test]
fn a_batch_starts_only_once_the_one_before_has_ended_and_passed_its_check() {
    let [mut alpha, beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    let signal = beta.resolve_path("healthy").display().to_string();
    beta.assert_success(&["allow", "alpha", "read", &signal]);
    let check = r#"while {$agent(local-server) eq "beta" && ![file exists [lindex $argv 0]]} {agent_sleep 0.1}
                   puts well"#;
    let run = ["run", "-d", "--on", "all", "--batch", "2", "--check", check];
    let job =
        alpha.assert_success(&[&run[..], &["-e", "agent_receive code text", &signal]].concat());
    wait_for_states(&alpha, &job, "alpha receiving, beta receiving, gamma queued");
    unblock_copy(&alpha, &job, 0);
    wait_for_states(&alpha, &job, "alpha checking, beta receiving, gamma queued");
    assert_eq!(alpha.assert_success(&["logs", &job]), "");
    unblock_copy(&alpha, &job, 1);
    wait_for_states(&alpha, &job, "alpha done, beta checking, gamma queued");
    alpha.restart();
    fs::write(signal, "").unwrap();
    wait_for_states(&alpha, &job, "alpha done, beta done, gamma receiving");
    unblock_copy(&alpha, &job, 2);
    assert_eq!(format_job_states(&alpha, &["wait", &job]), "alpha done, beta done, gamma done");
    assert_eq!(alpha.assert_success(&["logs", &job]), "alpha | well\nbeta  | well\ngamma | well");
}

#[test]
fn a_failed_check_halts_the_roll_out_and_a_retry_checks_again() {
    let [alpha, beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    let check = r#"if {$agent(local-server) eq "beta"} {close [open /etc/passwd]}"#;
    let job =
        alpha.assert_success(&["run", "-d", "--on", "all", "--check", check, "-e", "return new"]);
    let result = alpha.run_cli(&["wait", &job]);
    assert_mentions(&result.stderr, &["halted", "1 done", "unhealthy (beta)", "skipped (gamma)"]);
    assert_mentions(&result.stdout, &["new", "AGENT DENIED"]);
    beta.assert_success(&["allow", "alpha", "read", "/etc/passwd"]);
    assert_eq!(format_job_states(&alpha, &["retry", &job]), "beta done, gamma done");
}

#[test]
fn a_failed_copy_halts_it_after_its_batch_unless_more_failures_are_allowed() {
    let [alpha, _beta, _gamma] = start_network(["alpha", "beta", "gamma"]);
    let script = r#"if {$agent(local-server) eq "alpha"} {error broken}"#;
    let run = |options: &[&str]| {
        let start = ["run", "--on", "all", "--batch", "2", "--check", "", "-e", script];
        format_job_states(&alpha, &[&start, options].concat())
    };
    assert_eq!(
        run(&["--max-failures", "2", "--parallel", "1"]),
        "alpha failed, beta done, gamma done"
    );
    assert_eq!(run(&[]), "alpha failed, beta done, gamma skipped");
    assert_eq!(alpha.run_cli(&["run", "--check", "", "-e", ""]).status, Some(2));
}

#[test]
fn a_host_that_was_never_checked_does_not_count_as_done() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let job = alpha
        .assert_success(&["run", "-d", "--on", "all", "--pause", "1h", "--check", "", "-e", ""]);
    wait_for_states(&alpha, &job, "alpha checking, beta queued");
    alpha.assert_success(&["kill", &job]);
    assert_eq!(format_job_states(&alpha, &["wait", &job]), "alpha unchecked, beta skipped");
}

#[test]
fn a_check_that_cannot_work_is_refused_before_anything_runs() {
    let [alpha] = start_network(["alpha"]);
    alpha.write_file("check.tcl", "");
    for (check, expected) in [("if {", "closing brace"), ("check.tcl", "$(cat check.tcl)")] {
        let refusal =
            alpha.assert_failure(&["run", "--on", "alpha", "--check", check, "-e", "open ran w"]);
        assert_mentions(&refusal, &[expected]);
    }
    assert!(!alpha.resolve_path("ran").exists());
}
