//! The order of queued jobs, and jobs for revoked hosts.

use std::fs;
use std::path::Path;

use rustix::process::{Signal, kill_process};
use serde_json::Value;
use wayfare_test_support::{Host, assert_mentions, start_network, wait_until};

/// Returns `laptop`, `box` and `hub`. `box` lets the laptop's agents run `sh` and write to `log`.
fn create_network() -> [Host; 3] {
    let [hub, laptop, target] = start_network(["hub", "laptop", "box"]);
    target.assert_success(&["allow", "laptop", "exec", "*"]);
    fs::create_dir(target.resolve_path("work")).unwrap();
    for kind in ["read", "write"] {
        target.assert_success(&[
            "allow",
            "laptop",
            kind,
            target.resolve_path("work").to_str().unwrap(),
        ]);
    }
    [laptop, target, hub]
}

/// Launches a job on `box` that runs `script` and then appends `label` to the log there.
fn launch_job(laptop: &Host, target: &Host, options: &[&str], script: &str, label: &str) -> String {
    let log = target.resolve_path("work/log");
    let script = format!("{script}; exec echo {label} >> {}", log.display());
    laptop
        .assert_success(&[&["run", "--detach", "--on", "box"], options, &["-e", &script]].concat())
}

/// Returns a script that blocks in a program until the file `gate` exists on `target`.
fn create_blocking_script(target: &Host) -> String {
    let gate = target.resolve_path("work/gate");
    format!("exec sh -c {{for i in $(seq 1000); do [ -e {} ] || sleep 0.1; done}}", gate.display())
}

fn contains_file_of_size(path: &Path, size: u64) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| contains_file_of_size(&entry.path(), size)),
        Err(_) => fs::metadata(path).is_ok_and(|file| file.len() == size),
    }
}

fn read_log(target: &Host) -> String {
    fs::read_to_string(target.resolve_path("work/log")).unwrap_or_default()
}

fn get_row(laptop: &Host, job: &str) -> Value {
    laptop.run_json(&["status", job]).pop().unwrap()
}

#[track_caller]
fn wait_for_row_state(laptop: &Host, job: &str, state: &str) {
    wait_until(&format!("the row of {job} is {state}"), || get_row(laptop, job)["state"] == state);
}

#[track_caller]
fn wait_until_queued_behind(laptop: &Host, job: &str, earlier_job: &str) {
    wait_until(&format!("{job} is queued behind {earlier_job}"), || {
        get_row(laptop, job)["queued_behind"] == earlier_job
    });
}

#[test]
fn queued_copies_run_in_launch_order_while_their_launcher_is_off() {
    let [mut laptop, mut target, hub] = create_network();
    target.stop();
    let file = laptop.write_file("app", vec![7; 100_000]);
    let options = ["--wait", "--file", &file];
    launch_job(&laptop, &target, &options, "agent_info files; after 1500", "deploy");
    let rollback = launch_job(&laptop, &target, &["--wait"], "", "rollback");
    wait_for_row_state(&laptop, &rollback, "waiting-for-host");
    // The hub acknowledges nothing, so wait until it has stored both offers and the file.
    let files = hub.home.join("files");
    wait_until("the hub holds the offers and the file", || {
        let query = "SELECT count(*) FROM blobs";
        let packet_count: i64 = hub.open_store().query_row(query, [], |row| row.get(0)).unwrap();
        let mut entries = fs::read_dir(&files).into_iter().flatten().flatten();
        packet_count >= 2 && entries.any(|entry| contains_file_of_size(&entry.path(), 100_000))
    });
    laptop.stop();
    target.start();
    wait_until("both copies have run", || read_log(&target).lines().count() == 2);
    assert_eq!(read_log(&target), "deploy\nrollback\n");
}

#[test]
fn a_job_launched_meanwhile_goes_behind_the_queue_which_survives_a_crash() {
    let [laptop, mut target, _hub] = create_network();
    target.stop();
    let first = launch_job(&laptop, &target, &["--wait"], "agent_receive code text", "first");
    let second = launch_job(&laptop, &target, &["--wait"], "after 500", "second");
    let killed = launch_job(&laptop, &target, &["--wait"], "", "killed");
    wait_until_queued_behind(&laptop, &second, &first);
    target.start();
    wait_for_row_state(&laptop, &first, "receiving");
    let third = launch_job(&laptop, &target, &[], "", "third");
    wait_until_queued_behind(&laptop, &third, &killed);
    assert_mentions(
        &laptop.assert_success(&["status", &third]),
        &[&format!("queued behind {killed}")],
    );
    laptop.assert_success(&["kill", &killed]);
    wait_until_queued_behind(&laptop, &third, &second);

    target.restart();
    laptop.assert_success(&["send", get_row(&laptop, &first)["id"].as_str().unwrap(), "go"]);
    laptop.assert_success(&["wait", &third]);
    assert_eq!(read_log(&target), "first\nsecond\nthird\n");
}

#[test]
fn a_later_job_stays_behind_a_rollout_that_waits_at_home() {
    let [laptop, mut target, _hub] = create_network();
    target.stop();
    let rollout =
        launch_job(&laptop, &target, &["--wait", "--batch", "1"], "after 1000", "rollout");
    let options = ["--wait", "--deadline", "1h"];
    let second = launch_job(&laptop, &target, &options, "after 500", "second");
    let third = launch_job(&laptop, &target, &["--wait"], "", "third");
    wait_until_queued_behind(&laptop, &second, &rollout);
    let unqueued = laptop.run_cli(&["run", "--on", "box", "-e", ""]);
    assert_mentions(&unqueued.stdout, &["absent"]);
    target.start();
    laptop.assert_success(&["wait", &third]);
    assert_eq!(read_log(&target), "rollout\nsecond\nthird\n");
}

#[test]
fn copies_for_a_suspended_host_run_in_launch_order() {
    let [laptop, target, _hub] = create_network();
    laptop.assert_success(&["run", "--on", "box", "-e", ""]);
    kill_process(target.get_pid(), Signal::STOP).unwrap();
    let first = launch_job(&laptop, &target, &["--wait"], "after 1000", "first");
    let second = launch_job(&laptop, &target, &["--wait"], "", "second");
    wait_until_queued_behind(&laptop, &second, &first);
    kill_process(target.get_pid(), Signal::CONT).unwrap();
    laptop.assert_success(&["wait", &second]);
    assert_eq!(read_log(&target), "first\nsecond\n");
}

#[test]
fn time_in_the_queue_does_not_count_against_the_wall_limit() {
    let [laptop, mut target] = start_network(["laptop", "box"]);
    target.set_policy("[owner.laptop]\nwall = \"8s\"");
    target.stop();
    let launch =
        || laptop.assert_success(&["run", "--detach", "--wait", "--on", "box", "-e", "after 3000"]);
    let jobs = [launch(), launch(), launch(), launch()];
    wait_until_queued_behind(&laptop, &jobs[3], &jobs[2]);
    target.start();
    assert_mentions(&laptop.assert_success(&["wait", &jobs[3]]), &["done"]);
}

#[test]
fn a_queued_copy_that_waits_for_a_connection_counts_as_idle() {
    let [laptop, mut target] = start_network(["laptop", "box"]);
    target.assert_success(&["allow", "laptop", "listen", "127.0.0.1:0"]);
    target.stop();
    let script = "socket -server list -myaddr 127.0.0.1 0; vwait forever";
    let job = laptop.assert_success(&["run", "--detach", "--wait", "--on", "box", "-e", script]);
    wait_for_row_state(&laptop, &job, "waiting-for-host");
    target.start();
    wait_for_row_state(&laptop, &job, "sleeping");
}

#[test]
fn jobs_for_a_host_that_is_up_run_concurrently() {
    let [laptop, target, _hub] = create_network();
    let first =
        launch_job(&laptop, &target, &["--wait"], &create_blocking_script(&target), "first");
    wait_for_row_state(&laptop, &first, "running");
    let second = launch_job(&laptop, &target, &["--wait"], "", "second");
    laptop.assert_success(&["wait", &second]);
    target.write_file("work/gate", "");
    laptop.assert_success(&["wait", &first]);
    assert_eq!(read_log(&target), "second\nfirst\n");
}

#[test]
fn revoking_a_host_ends_its_rows_and_the_agents_on_it() {
    let [laptop, mut target, hub] = create_network();
    let running = launch_job(&laptop, &target, &[], "agent_receive code text", "running");
    let visitor = laptop.launch_detached("agent_jump box; agent_receive code text");
    wait_for_row_state(&laptop, &running, "receiving");
    laptop.wait_for_state(&visitor, "receiving", "box");
    target.stop();
    let queued = launch_job(&laptop, &target, &["--wait"], "", "queued");
    let rollout = launch_job(&laptop, &target, &["--wait", "--batch", "1"], "", "rollout");
    let jumper = laptop.launch_detached("agent_jump box -wait");
    wait_for_row_state(&laptop, &queued, "waiting-for-host");
    laptop.wait_for_state(&jumper, "waiting-for-host", "laptop");
    hub.assert_success(&["revoke", "box"]);
    for id in [running, queued, rollout, visitor] {
        let result = laptop.run_cli(&["wait", &id]);
        assert_eq!(result.status, Some(1), "{result:?}");
        assert_mentions(&(result.stdout + &result.stderr), &["box has been revoked"]);
    }
    assert_mentions(&laptop.assert_success(&["kill", &jumper]), &["killed"]);
}

#[test]
fn a_budget_of_children_that_a_job_cannot_give_is_refused_at_launch() {
    let [laptop, _target] = start_network(["laptop", "box"]);
    let error =
        laptop.assert_failure(&["run", "--on", "all", "--children", "4294967295", "-e", ""]);
    assert_mentions(&error, &["--children 4294967295", "2 hosts", "at most 1000000000"]);
    laptop.assert_success(&[
        "run",
        "--on",
        "all",
        "--children",
        "1000000000",
        "--check",
        "",
        "-e",
        "",
    ]);
}
