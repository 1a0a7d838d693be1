//! Homes whose store was lost, rolled back to a snapshot, or cloned.

use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::{Signal, kill_process};
use wayfare_test_support::servers::Nats;
use wayfare_test_support::{
    Host, assert_mentions, create_dial_out_member, start_network, start_relayed_network, wait_until,
};

const REFUSAL: [&str; 2] = ["rolled back", "wayfare recover"];

/// Copies the contents of `source` into `destination`, overwriting existing files in place.
fn copy_directory(source: &Path, destination: &Path) {
    let status = Command::new("cp").arg("-a").arg(source.join(".")).arg(destination).status();
    assert!(status.unwrap().success());
}

fn copy_stopped_home(host: &Host) -> Host {
    let copy = Host::new_uninitialized();
    copy_directory(&host.home, &copy.home);
    copy
}

/// Pauses the process during the copy, so the result is what a file system snapshot would hold.
fn copy_serving_home(host: &Host) -> Host {
    kill_process(host.get_pid(), Signal::STOP).unwrap();
    let copy = copy_stopped_home(host);
    kill_process(host.get_pid(), Signal::CONT).unwrap();
    copy
}

fn restore_snapshot(host: &mut Host, snapshot: &Host) {
    host.crash();
    fs::remove_dir_all(&host.home).unwrap();
    copy_directory(&snapshot.home, &host.home);
}

fn delete_store(host: &Host) {
    for name in ["store.db", "store.db-wal", "store.db-shm"] {
        fs::remove_file(host.home.join(name)).ok();
    }
}

/// Runs an agent from `launcher` on `destination`, and returns its id.
#[track_caller]
fn run_agent_on(launcher: &Host, destination: &str, result: &str) -> String {
    let id = launcher.launch_detached(&format!("agent_jump {destination} -wait; return {result}"));
    assert_eq!(launcher.assert_success(&["wait", &id]), result);
    id
}

#[track_caller]
fn wait_for_conflict(host: &Host, member: &str, expected: &str) {
    let description = format!("{member} is reported as {expected}");
    wait_until(&description, || host.get_member(member)["conflict"] == expected);
}

#[track_caller]
fn assert_no_conflict(host: &Host) {
    let members = host.run_json(&["hosts"]);
    assert!(members.iter().all(|member| member["conflict"].is_null()), "{members:?}");
}

#[test]
fn a_lost_store_is_refused_until_it_is_recovered() {
    let truncate_store: fn(&Host) = |host| {
        delete_store(host);
        fs::write(host.home.join("store.db"), "").unwrap();
    };
    let delete_records: fn(&Host) = |host| {
        host.open_store().execute("DELETE FROM records", []).unwrap();
    };
    let mut hosts = start_network(["hub", "box"]);
    let mut used_ids =
        vec![run_agent_on(&hosts[0], "box", "old"), run_agent_on(&hosts[1], "hub", "old")];
    for (index, lose_store) in
        [(1, delete_store as fn(&Host)), (0, truncate_store), (1, delete_records)]
    {
        let (host, peer_name) = (&mut hosts[index], ["box", "hub"][index]);
        host.stop();
        lose_store(host);
        for command in [&["serve", "--until-input-ends"][..], &["hosts"], &["invite"]] {
            assert_mentions(&host.assert_failure(command), &["store.db", "wayfare recover"]);
        }
        assert_mentions(&host.run_cli(&["doctor"]).stdout, &["problem", "wayfare recover"]);
        host.assert_success(&["recover"]);
        host.start();
        let id = run_agent_on(host, peer_name, "new");
        assert!(!used_ids.contains(&id), "{id}");
        used_ids.push(id);
    }
    hosts.iter().for_each(assert_no_conflict);
    Host::init("newcomer", &[]).join(&hosts[0]);
}

#[test]
fn a_lone_host_reuses_no_id_after_a_lost_store_or_a_rollback() {
    let [mut host] = start_network(["laptop"]);
    let snapshot = copy_serving_home(&host);
    let mut ids = vec![run_agent_on(&host, "laptop", "first")];
    host.crash();
    // Overwriting in place keeps every inode.
    fs::remove_file(host.home.join("control.sock")).unwrap();
    copy_directory(&snapshot.home, &host.home);
    host.start();
    ids.push(run_agent_on(&host, "laptop", "second"));
    host.crash();
    delete_store(&host);
    assert_mentions(&host.assert_failure(&["run", "-e", "puts hello"]), &["wayfare recover"]);
    host.assert_success(&["recover"]);
    host.start();
    ids.push(run_agent_on(&host, "laptop", "third"));
    assert!(ids[0] != ids[1] && ids[1] != ids[2] && ids[0] != ids[2], "{ids:?}");
    assert_mentions(&host.assert_failure(&["recover"]), &["nothing to recover"]);
}

/// A home of release 0.1.0 has no `membership` file.
#[test]
fn a_founder_and_a_member_recover_without_a_membership_file() {
    let mut hub = Host::init("hub", &[]);
    fs::remove_file(hub.home.join("membership")).ok();
    hub.start();
    let mut laptop = create_dial_out_member("laptop", &hub);
    laptop.start();
    let first_ids = [run_agent_on(&laptop, "hub", "old"), run_agent_on(&hub, "laptop", "old")];
    let lose_store_and_recover = |host: &mut Host| {
        host.crash();
        delete_store(host);
        fs::remove_file(host.home.join("membership")).ok();
        assert_mentions(
            &host.assert_failure(&["serve", "--until-input-ends"]),
            &["wayfare recover"],
        );
        host.assert_success(&["recover"]);
        host.start();
    };
    lose_store_and_recover(&mut hub);
    wait_until("the founder has rejoined", || hub.run_json(&["hosts"]).len() == 2);
    assert!(!first_ids.contains(&run_agent_on(&hub, "laptop", "new")));
    lose_store_and_recover(&mut laptop);
    laptop.join(&hub);
    assert!(!first_ids.contains(&run_agent_on(&laptop, "hub", "new")));
    [&hub, &laptop].into_iter().for_each(assert_no_conflict);
}

#[test]
fn a_rolled_back_launcher_is_named_on_every_host_and_runs_jobs_after_recovery() {
    let [mut left, right, hub] = start_relayed_network();
    let snapshot = copy_serving_home(&left);
    let used_ids: Vec<_> = (0..3).map(|_| run_agent_on(&left, "right", "old")).collect();
    restore_snapshot(&mut left, &snapshot);
    left.start();
    let result = left.run_cli(&["run", "--on", "right", "-e", "return new"]);
    assert_eq!(result.status, Some(1), "{result:?}");
    assert_mentions(&result.stderr, &REFUSAL);
    for host in [&left, &right, &hub] {
        wait_for_conflict(host, "left", "rolled-back");
        assert_mentions(&host.run_cli(&["hosts"]).stderr, &REFUSAL);
        assert_mentions(&host.run_cli(&["doctor"]).stdout, &REFUSAL);
    }
    assert_mentions(&left.read_log(), &REFUSAL);

    left.assert_success(&["recover"]);
    for _ in 0..4 {
        assert!(!used_ids.contains(&run_agent_on(&left, "right", "new")));
    }
    [&left, &right, &hub].into_iter().for_each(assert_no_conflict);
}

/// Overwriting only the store's files leaves the file metadata as a block device snapshot does.
#[test]
fn a_rollback_while_the_peer_is_off_is_named_when_the_peer_returns() {
    let [mut worker, mut laptop] = start_network(["box", "laptop"]);
    laptop.stop();
    let paths = ["store.db", "store.db-wal"].map(|name| laptop.home.join(name));
    let snapshot = paths.map(|path| (fs::read(&path).unwrap_or_default(), path));
    laptop.start();
    run_agent_on(&laptop, "box", "old");
    laptop.stop();
    worker.stop();
    for (contents, path) in snapshot {
        fs::write(path, contents).unwrap();
    }
    laptop.start();
    let id = laptop.launch_detached("agent_jump box -wait; return new");
    worker.start();
    assert_mentions(&laptop.assert_failure(&["wait", &id]), &REFUSAL);
    laptop.stop();
    assert_mentions(&laptop.run_cli(&["doctor"]).stdout, &REFUSAL);
    laptop.assert_success(&["recover"]);
    laptop.start();
    assert_mentions(&laptop.assert_failure(&["wait", &id]), &["rolled back"]);
    assert_ne!(run_agent_on(&laptop, "box", "new"), id);
}

#[test]
fn an_agent_in_the_snapshot_of_a_hub_or_a_worker_does_not_run_twice() {
    for (index, name) in [(2, "hub"), (1, "right")] {
        let mut hosts = start_relayed_network();
        let (trigger, output) =
            (hosts[index].resolve_path("trigger"), hosts[index].write_file("output", ""));
        let directory = trigger.parent().unwrap().to_str().unwrap();
        hosts[index].assert_success(&["allow", "left", "write", &output]);
        hosts[index].assert_success(&["allow", "left", "read", directory]);
        let id = hosts[0].launch_detached(&format!(
            "agent_jump {name} -wait; puts arrived
             while {{![file exists {}]}} {{after 100}}
             set file [open {output} a]; puts $file once; close $file",
            trigger.display()
        ));
        hosts[0].wait_for_line(&id, "arrived");
        hosts[index].sync_store();
        let snapshot = copy_serving_home(&hosts[index]);
        fs::write(&trigger, "").unwrap();
        hosts[0].assert_success(&["wait", &id]);
        restore_snapshot(&mut hosts[index], &snapshot);
        hosts[index].start();
        wait_for_conflict(&hosts[index], name, "rolled-back");
        assert_mentions(&hosts[index].run_cli(&["recover"]).stderr, &["ended", &id]);
        wait_until("the launcher knows of the recovery", || {
            hosts[0].get_member(name)["conflict"].is_null()
                && hosts[0].run_script(&format!("puts [catch {{agent_jump {name}}}]")) == "0"
        });
        assert_eq!(fs::read_to_string(output).unwrap(), "once\n");
        assert_eq!(hosts[0].run_json(&["status", &id])[0]["state"], "done");
    }
}

#[test]
fn recover_with_resume_keeps_the_stored_agents() {
    let [_hub, mut laptop] = start_network(["hub", "laptop"]);
    let id = laptop.launch_detached("agent_receive code text; set text");
    laptop.wait_for_state(&id, "receiving", "laptop");
    let snapshot = copy_serving_home(&laptop);
    run_agent_on(&laptop, "hub", "old");
    restore_snapshot(&mut laptop, &snapshot);
    laptop.start();
    wait_for_conflict(&laptop, "laptop", "rolled-back");
    laptop.assert_success(&["recover", "--resume"]);
    laptop.assert_success(&["send", &id, "hello"]);
    assert_eq!(laptop.assert_success(&["wait", &id]), "hello");
}

/// Checks that `clone` of the member `box` is refused, also after restarts, and `original` is used.
fn assert_clone_is_refused(launcher: &Host, original: &mut Host, clone: &mut Host) {
    wait_for_conflict(clone, "box", "rolled-back");
    assert_mentions(&clone.run_cli(&["doctor"]).stdout, &["problem", "cloned"]);
    for host in [launcher, &*original] {
        wait_for_conflict(host, "box", "cloned");
        assert_mentions(&host.run_cli(&["hosts"]).stderr, &["cloned", "delete"]);
        assert_mentions(&host.run_cli(&["doctor"]).stdout, &["cloned", "delete"]);
    }
    original.stop();
    clone.restart();
    original.start();
    for _ in 0..3 {
        let id = launcher.launch_detached("agent_jump box -wait; agent_receive code text");
        launcher.wait_for_state(&id, "receiving", "box");
        assert_mentions(&original.assert_success(&["ps"]), &[&id]);
    }
    assert_mentions(&clone.assert_failure(&["run", "-e", "puts hello"]), &["cloned"]);
}

#[test]
fn of_two_copies_that_serve_at_once_the_later_is_refused() {
    for listen in ["127.0.0.1:0", "none"] {
        let [hub] = start_network(["hub"]);
        let mut original = Host::init("box", &["--listen", listen]);
        original.join(&hub);
        original.start();
        run_agent_on(&hub, "box", "first");
        let mut clone = copy_serving_home(&original);
        clone.start();
        assert_clone_is_refused(&hub, &mut original, &mut clone);
    }
}

#[test]
fn of_two_copies_that_serve_by_turns_the_later_is_refused() {
    let [hub] = start_network(["hub"]);
    let mut original = create_dial_out_member("box", &hub);
    let mut clone = copy_stopped_home(&original);
    // A command that reads the copy does not give it precedence.
    clone.assert_success(&["ps"]);
    original.start();
    run_agent_on(&hub, "box", "first");
    original.stop();
    clone.start();
    wait_for_conflict(&hub, "box", "rolled-back");
    original.start();
    assert_clone_is_refused(&hub, &mut original, &mut clone);
}

#[test]
fn a_clone_on_a_cluster_is_refused() {
    let nats = Nats::start(1);
    let [launcher, mut original] = nats.start_network(["ops", "box"]);
    run_agent_on(&launcher, "box", "first");
    let mut clone = copy_serving_home(&original);
    clone.start();
    assert_clone_is_refused(&launcher, &mut original, &mut clone);
}

#[test]
fn the_old_home_is_refused_beside_a_restored_backup() {
    let [hub, mut old] = start_network(["hub", "box"]);
    let old_id = run_agent_on(&old, "hub", "old");
    old.assert_success(&["backup", "keys"]);
    old.stop();
    let mut new = Host::new_uninitialized();
    new.assert_success(&["restore", old.resolve_path("keys").to_str().unwrap()]);
    new.start();
    assert_ne!(run_agent_on(&new, "hub", "new"), old_id);
    old.start();
    wait_for_conflict(&old, "box", "superseded");
    wait_until("the hub has the address of the restored host", || {
        hub.get_member("box")["address"] == new.get_member("box")["address"]
    });
    run_agent_on(&hub, "box", "new");
    run_agent_on(&new, "hub", "new");
}

#[test]
fn restarts_moves_new_addresses_and_new_keys_cause_no_conflict() {
    let [mut hub, mut laptop] = start_network(["hub", "laptop"]);
    let changes: [fn(&mut Host); 5] = [
        Host::crash,
        Host::stop,
        |host| {
            host.stop();
            host.assert_success(&["rotate-key"]);
        },
        |host| {
            host.stop();
            fs::remove_file(host.home.join("port")).unwrap();
        },
        |host| {
            host.stop();
            let renamed = host.resolve_path("renamed");
            fs::rename(&host.home, &renamed).unwrap();
            host.home = renamed;
        },
    ];
    for (index, change) in changes.into_iter().enumerate() {
        change(&mut laptop);
        laptop.start();
        assert_eq!(run_agent_on(&laptop, "hub", "done"), format!("laptop/{}", index + 1));
    }
    let id = laptop.launch_detached("agent_receive code text; agent_jump hub -wait; set text");
    laptop.stop();
    let mut moved = copy_stopped_home(&laptop);
    hub.restart();
    moved.start();
    moved.assert_success(&["send", &id, "hello"]);
    assert_eq!(moved.assert_success(&["wait", &id]), "hello");
    run_agent_on(&hub, "laptop", "done");
    [&hub, &moved].into_iter().for_each(assert_no_conflict);
}

#[test]
fn a_store_that_is_overwritten_in_place_reuses_no_id() {
    let [mut laptop, mut target] = start_network(["laptop", "box"]);
    laptop.stop();
    let snapshot = copy_stopped_home(&laptop);
    laptop.start();
    let used_id = run_agent_on(&laptop, "box", "first");
    laptop.stop();
    target.stop();
    for name in ["store.db", "store.db-wal", "store.db-shm"] {
        let bytes = fs::read(snapshot.home.join(name)).unwrap_or_default();
        fs::write(laptop.home.join(name), bytes).unwrap();
    }
    laptop.start();
    assert_ne!(laptop.launch_detached("return second"), used_id);
}
