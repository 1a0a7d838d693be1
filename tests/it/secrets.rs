//! The launcher's environment must not reach any disk in clear text, or any other host.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::process::Signal;
use wayfare_test_support::{Host, RunningCommand, assert_mentions, start_network, wait_for_output};

use crate::jobs::{unblock_copy, wait_for_states};

const SECRET: &str = "s3cr3t-9f2c41d7e8";
/// Reads the variable before and after a wait, so it is in the image and in the journal.
const READ_TOKEN: &str =
    "set before $env(TOKEN); agent_receive code text; list $before $env(TOKEN)";

/// Returns the files under `directory` that contain [`SECRET`].
fn find_leaks(directory: &Path) -> Vec<PathBuf> {
    let mut leaks = Vec::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            leaks.extend(find_leaks(&path));
        } else if let Ok(bytes) = fs::read(&path)
            && bytes.windows(SECRET.len()).any(|window| window == SECRET.as_bytes())
        {
            leaks.push(path);
        }
    }
    leaks
}

#[track_caller]
fn assert_no_leak(host: &Host) {
    assert_eq!(find_leaks(&host.home), Vec::<PathBuf>::new());
}

/// Runs `run --detach` with [`SECRET`] in `TOKEN`, and returns the id.
#[track_caller]
fn launch_with_token(host: &Host, arguments: &[&str]) -> String {
    let mut command = host.build_command(&[&["run", "--detach"], arguments].concat());
    let result = wait_for_output(command.env("TOKEN", SECRET).spawn().unwrap());
    assert_eq!(result.status, Some(0), "{result:?}");
    result.stdout.trim().to_owned()
}

fn get_launch_size(host: &Host, job: &str) -> u32 {
    let query = "SELECT length(launch) FROM job_launches WHERE agent = ?1";
    host.open_store().query_row(query, [job], |row| row.get(0)).unwrap()
}

fn get_store_format(host: &Host) -> u32 {
    host.open_store().pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

#[test]
fn a_job_stores_the_environment_only_if_the_launcher_is_a_target() {
    const PADDING_LENGTH: u32 = 100_000;
    let [laptop, target] = start_network(["laptop", "box"]);
    let script = "if {$agent(local-server) eq {box}} {error [info exists env(TOKEN)]}";
    let launch = |arguments: &[&str]| {
        let mut command = laptop.build_command(arguments);
        command.env("TOKEN", SECRET).env("PADDING", "x".repeat(PADDING_LENGTH as usize));
        let job = wait_for_output(command.spawn().unwrap()).stdout.trim().to_owned();
        let rows = laptop.run_cli(&["--json", "wait", &job]).stdout;
        assert_mentions(&rows, &[r#""message":"0""#]);
        job
    };
    let remote = launch(&["run", "--detach", "--on", "box", "-e", script]);
    let both = launch(&["run", "--detach", "--on", "all", "-e", script]);
    let retry = launch(&["retry", "--detach", &both]);
    assert_no_leak(&laptop);
    assert_no_leak(&target);
    let has_environment = |job: String| get_launch_size(&laptop, &job) > PADDING_LENGTH;
    assert_eq!([remote, both, retry].map(has_environment), [false, true, false]);
}

#[test]
fn agents_at_home_keep_their_environment_encrypted_across_a_crash_and_a_key_rotation() {
    let [mut laptop] = start_network(["laptop"]);
    let agent = launch_with_token(&laptop, &["-e", READ_TOKEN]);
    let job = launch_with_token(&laptop, &["--on", "laptop", "-e", READ_TOKEN]);
    laptop.wait_for_state(&agent, "receiving", "laptop");
    wait_for_states(&laptop, &job, "laptop receiving");
    laptop.crash();
    assert_no_leak(&laptop);

    laptop.assert_success(&["rotate-key"]);
    laptop.assert_success(&["upgrade", "verify"]);
    laptop.start();
    laptop.wait_for_state(&agent, "receiving", "laptop");
    laptop.stop();
    assert_no_leak(&laptop);

    laptop.start();
    laptop.assert_success(&["send", &agent, "continue"]);
    unblock_copy(&laptop, &job, 0);
    let expected = format!("{SECRET} {SECRET}");
    assert_eq!(laptop.assert_success(&["wait", &agent]), expected);
    assert_mentions(&laptop.assert_success(&["wait", &job]), &[&expected]);
}

#[test]
fn an_environment_that_was_read_stays_out_of_images_that_leave() {
    let [laptop, mut target] = start_network(["laptop", "box"]);
    target.stop();
    fs::create_dir(laptop.resolve_path("library")).unwrap();
    laptop.write_file(
        "library/pkgIndex.tcl",
        "package ifneeded probe 1 {set ::length [string length $::env(TOKEN)]; package provide probe 1}",
    );
    let read = "string length $env(TOKEN)";
    let wait = "agent_receive code text";
    let provisioned = format!(
        "lappend auto_path {}; package require probe; set length",
        laptop.resolve_path("library").display()
    );
    let job = launch_with_token(&laptop, &["--on", "box", "--wait", "-e", &provisioned]);
    let jump = format!("{read}; agent_jump box -wait; info exists env(TOKEN)");
    let migrating_agent = launch_with_token(&laptop, &["-e", &jump]);
    let fork = launch_with_token(&laptop, &["-e", &format!("{read}; agent_fork laptop; {wait}")]);
    let sleep = format!("{read}; agent_name -global sleeper; {wait}");
    let suspended_agent = launch_with_token(&laptop, &["-e", &sleep]);
    laptop.wait_for_state(&migrating_agent, "waiting-for-host", "laptop");
    laptop.wait_for_state(&fork, "receiving", "laptop");
    laptop.wait_for_state(&suspended_agent, "receiving", "laptop");
    laptop.assert_success(&["ans", "shutdown", "sleeper"]);
    assert_no_leak(&laptop);

    target.start();
    assert_eq!(laptop.assert_success(&["wait", &migrating_agent]), "0");
    assert_eq!(laptop.run_json(&["wait", &job])[0]["result"], SECRET.len().to_string());
    assert_no_leak(&target);
}

#[test]
fn a_plaintext_store_keeps_its_format_during_an_upgrade_trial_and_is_then_encrypted() {
    let [mut laptop] = start_network(["laptop"]);
    laptop.stop();
    laptop.open_store().pragma_update(None, "user_version", 1).unwrap();
    let mut serve = laptop.build_command(&["serve", "--until-input-ends", "--on-trial"]);
    serve.stdin(Stdio::piped()).stderr(Stdio::null());
    let mut trial = RunningCommand::start(serve);
    assert_mentions(&trial.read_line(), &["ready"]);
    let agent = launch_with_token(&laptop, &["-e", READ_TOKEN]);
    let job = launch_with_token(&laptop, &["--on", "laptop", "-e", READ_TOKEN]);
    laptop.wait_for_state(&agent, "receiving", "laptop");
    wait_for_states(&laptop, &job, "laptop receiving");
    trial.send_signal(Signal::KILL);
    trial.finish();
    assert!(!find_leaks(&laptop.home).is_empty());
    assert_eq!(get_store_format(&laptop), 1);

    laptop.start();
    assert_no_leak(&laptop);
    assert_eq!(get_store_format(&laptop), 2);
    laptop.assert_success(&["send", &agent, "continue"]);
    unblock_copy(&laptop, &job, 0);
    let expected = format!("{SECRET} {SECRET}");
    assert_eq!(laptop.assert_success(&["wait", &agent]), expected);
    assert_mentions(&laptop.assert_success(&["wait", &job]), &[&expected]);
}
