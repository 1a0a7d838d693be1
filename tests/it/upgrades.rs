//! `examples/upgrade.tcl`, `wayfare upgrade`, and the backup that comes before a migration.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use serde_json::Value;
use wayfare_test_support::{Host, assert_mentions, get_source_path, start_network, wait_until};

const INSTALLED_BINARY: &str = env!("CARGO_BIN_EXE_wayfare");

/// Gives alpha the grant from the example's header comment, adapted to this binary and the home of
/// `host`.
fn allow_upgrades(host: &Host) {
    let example = fs::read_to_string(get_source_path("examples/upgrade.tcl")).unwrap();
    let line = example.lines().find_map(|line| line.split_once("HOST$ wayfare ")).unwrap().1;
    let terms = format!("env = {{ WAYFARE_HOME = {:?} }}, confine", host.home);
    let line = line
        .replace("YOU", "alpha")
        .replace("/usr/bin/wayfare", INSTALLED_BINARY)
        .replace("confine", &terms);
    host.assert_success(
        &shlex::split(&line).unwrap().iter().map(String::as_str).collect::<Vec<_>>(),
    );
}

fn run_upgrade_job(alpha: &Host, hosts: &str, binary: &str) -> Vec<Value> {
    let example = get_source_path("examples/upgrade.tcl");
    let arguments = [
        "--json",
        "run",
        "--on",
        hosts,
        "--batch",
        "1",
        "--file",
        binary,
        &example,
        INSTALLED_BINARY,
    ];
    alpha
        .run_cli(&arguments)
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Writes a binary that passes verification and runs `serve_script` instead of serving. Returns its
/// path.
fn write_mock_binary(host: &Host, serve_script: &str) -> String {
    let script = format!(
        "#!/bin/sh\n[ \"$3\" = serve ] || exec '{INSTALLED_BINARY}' \"$@\"\n{serve_script}\n"
    );
    host.write_file("impostor", script)
}

fn get_running_binary(host: &Host) -> PathBuf {
    fs::read_link(format!("/proc/{}/exe", host.get_pid().as_raw_nonzero())).unwrap()
}

/// Two agents that wait on beta: one for a timer, and one for a message.
struct WaitingAgents([String; 2]);

impl WaitingAgents {
    fn start(alpha: &Host) -> Self {
        let timed = alpha.launch_detached("agent_jump beta; agent_sleep 9999");
        let mailed =
            alpha.launch_detached("agent_jump beta; set n 41; agent_receive code text; incr n");
        alpha.wait_for_state(&timed, "sleeping", "beta");
        alpha.wait_for_state(&mailed, "receiving", "beta");
        Self([timed, mailed])
    }

    fn assert_intact(self, alpha: &Host, beta: &Host) {
        let [timed, mailed] = self.0;
        alpha.assert_success(&["send", &mailed, "go on"]);
        assert_eq!(alpha.assert_success(&["wait", &mailed]), "42");
        beta.wait_for_state(&timed, "sleeping", "beta");
    }
}

#[test]
fn a_good_binary_takes_over_on_every_host_and_after_a_restart() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    allow_upgrades(&beta);
    let waiting_agents = WaitingAgents::start(&alpha);
    let new = alpha.resolve_path("wayfare-next").display().to_string();
    fs::copy(INSTALLED_BINARY, &new).unwrap();
    File::options().append(true).open(&new).unwrap().write_all(b"next").unwrap();
    let rows = run_upgrade_job(&alpha, "beta,alpha", &new);
    assert!(rows.len() == 2 && rows.iter().all(|row| row["result"] == "kept"), "{rows:?}");
    for host in [&alpha, &beta] {
        assert_eq!(get_running_binary(host), host.home.join("bin/wayfare"));
        assert_eq!(host.home.join("backups").read_dir().unwrap().count(), 1);
    }
    beta.restart();
    assert_eq!(get_running_binary(&beta), beta.home.join("bin/wayfare"));
    waiting_agents.assert_intact(&alpha, &beta);
    assert_mentions(&beta.assert_success(&["upgrade", "start", &new]), &["kept", "already"]);

    // A binary that was installed after the upgrade does not execute the kept one.
    beta.stop();
    fs::write(beta.home.join("bin/wayfare"), "#!/bin/sh\necho the upgrade").unwrap();
    assert_eq!(beta.assert_success(&["--version"]), "the upgrade");
    let mut fresh = std::process::Command::new(&new);
    let output = fresh.arg("--version").env("WAYFARE_HOME", &beta.home).output().unwrap();
    assert!(output.stdout.starts_with(b"wayfare "));
}

#[test]
fn a_broken_binary_is_refused_or_rolled_back_and_the_roll_out_halts() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    allow_upgrades(&beta);
    let waiting_agents = WaitingAgents::start(&alpha);
    let truncated = alpha.write_file("cut", &fs::read(INSTALLED_BINARY).unwrap()[..100_000]);
    for (binary, expected_error) in [
        (truncated, "the new binary was not started"),
        ("/usr/bin/true".to_owned(), "it is not wayfare"),
        (write_mock_binary(&alpha, "exit 3"), "rolled-back: the new binary ended (exit status: 3)"),
    ] {
        let rows = run_upgrade_job(&alpha, "beta,alpha", &binary);
        assert_mentions(rows[0]["error"]["message"].as_str().unwrap(), &[expected_error]);
        assert_eq!(rows[1]["state"], "skipped");
        assert_eq!(get_running_binary(&beta), PathBuf::from(INSTALLED_BINARY));
    }
    waiting_agents.assert_intact(&alpha, &beta);
}

#[test]
fn a_trial_that_hangs_is_undone_or_is_cut_off_ends_with_the_old_binary() {
    let [alpha, mut beta] = start_network(["alpha", "beta"]);
    let waiting_agents = WaitingAgents::start(&alpha);
    let wait_for_stage = |host: &Host, stage: &str| {
        wait_until(stage, || host.assert_success(&["upgrade", "status"]) == stage);
    };
    let wait_until_serving =
        |host: &Host| wait_until("it serves", || host.run_cli(&["doctor"]).status == Some(0));
    assert_mentions(&beta.assert_failure(&["upgrade", "keep"]), &["no binary is on trial"]);
    beta.assert_success(&[
        "upgrade",
        "start",
        &write_mock_binary(&beta, "exec cat"),
        "--trial",
        "1s",
    ]);
    wait_for_stage(&beta, "rolled-back: the new binary did not get ready within 1s");
    wait_until_serving(&beta);

    let working = write_mock_binary(&beta, &format!("exec '{INSTALLED_BINARY}' \"$@\""));
    beta.assert_success(&["upgrade", "start", &working]);
    wait_for_stage(&beta, "on-trial");
    assert_mentions(&beta.assert_failure(&["upgrade", "start", &working]), &["under way"]);
    beta.assert_success(&["upgrade", "undo", "it is too slow"]);
    wait_for_stage(&beta, "rolled-back: it is too slow");
    wait_until_serving(&beta);

    beta.assert_success(&["upgrade", "start", &working]);
    wait_for_stage(&beta, "on-trial");
    beta.stop();
    beta.start();
    wait_for_stage(&beta, "rolled-back: the host was stopped during the trial");
    assert!(!beta.home.join("bin/wayfare").exists());
    waiting_agents.assert_intact(&alpha, &beta);
}

#[test]
fn a_binary_that_alone_can_read_the_store_is_not_rolled_back() {
    let [mut host] = start_network(["alpha"]);
    let script = "#!/bin/sh\ncase \"$*\" in *verify) echo wayfare 9;; *serve*) echo ready; exec cat;; *) echo newer;; esac";
    host.assert_success(&["upgrade", "start", &host.write_file("newer", script)]);
    wait_until("it is on trial", || host.assert_success(&["upgrade", "status"]) == "on-trial");
    host.open_store().pragma_update(None, "user_version", 9).unwrap();
    assert_mentions(&host.assert_failure(&["upgrade", "verify"]), &["format version 9"]);
    host.assert_success(&["upgrade", "undo"]);
    let stage = || fs::read_to_string(host.home.join("bin/stage")).unwrap();
    wait_until("it is stuck", || stage().starts_with("stuck"));
    assert_eq!(host.assert_success(&["ps"]), "newer");
    host.crash();
}

#[test]
fn another_version_backs_the_store_up_first_or_leaves_it_alone() {
    let [mut host] = start_network(["alpha"]);
    let id = host.launch_detached("agent_receive code text; set text");
    host.stop();
    let backups = host.home.join("backups");
    assert!(!backups.exists());
    let set_writer_version = |version: &str| {
        host.open_store().execute("UPDATE writer SET version = ?1", [version]).unwrap()
    };
    set_writer_version("0.0.1");
    fs::write(&backups, "in the way").unwrap();
    assert_mentions(&host.assert_failure(&["serve"]), &["can't be backed up", "store-0.0.1.db"]);
    fs::remove_file(&backups).unwrap();
    host.assert_success(&["ps"]);
    assert!(backups.join("store-0.0.1.db").exists());
    for version in ["0.0.2", "0.0.3"] {
        set_writer_version(version);
        host.assert_success(&["ps"]);
    }
    assert_eq!(backups.read_dir().unwrap().count(), 2);

    fs::rename(backups.join("store-0.0.3.db"), host.home.join("store.db")).unwrap();
    host.start();
    host.assert_success(&["send", &id, "restored"]);
    assert_eq!(host.assert_success(&["wait", &id]), "restored");
}
