//! Hosts whose home is on a small tmpfs, in a mount namespace of the test's own.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use wayfare_test_support::{
    Host, assert_mentions, create_dial_out_member, enrol_hosts, start_network, wait_for_output,
    wait_until,
};

const MB: u64 = 1_000_000;
const NO_SPACE: &str = "not enough disk space on small";
const ECHO: &str = "agent_receive code text; set text";

/// Mounts the tmpfs, writes a wrapper that runs the binary in the namespace, and waits for EOF.
const NAMESPACE_SCRIPT: &str = r#"
mkdir "$HOME_DIRECTORY" && mount -t tmpfs -o "size=$SIZE,mode=700" tmpfs "$HOME_DIRECTORY" || exit
cat > "$WRAPPER" <<END
#!/bin/sh
exec nsenter --target $$ --mount $NSENTER_OPTIONS env -C "\$PWD" "\${PROGRAM:-$BINARY}" "\$@"
END
chmod +x "$WRAPPER" && echo mounted && read -r _
"#;

/// The file system of one host's home. It disappears with the test's process.
struct SmallDisk {
    namespace_holder: Child,
    /// The mount point as seen from outside the namespace.
    directory: PathBuf,
}

impl SmallDisk {
    /// Returns a host named `small` that is initialised and not started, and its disk.
    fn create_host(size: u64) -> (Host, Self) {
        let mut host = Host::new_uninitialized();
        let wrapper = host.resolve_path("wayfare");
        let mut command = Command::new("unshare");
        if !rustix::process::geteuid().is_root() {
            command.arg("--map-root-user").env("NSENTER_OPTIONS", "--user --preserve-credentials");
        }
        command.args(["--mount", "sh", "-c", NAMESPACE_SCRIPT]).env("SIZE", size.to_string());
        command.env("HOME_DIRECTORY", &host.home).env("WRAPPER", &wrapper);
        command.env("BINARY", &host.binary).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut namespace_holder = command.spawn().expect("this test needs util-linux's unshare");
        let mut line = String::new();
        BufReader::new(namespace_holder.stdout.take().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "mounted\n", "this test needs root or unprivileged user namespaces");
        let directory = format!("/proc/{}/root{}", namespace_holder.id(), host.home.display());
        host.binary = wrapper;
        host.assert_success(&["init", "--name", "small"]);
        (host, Self { namespace_holder, directory: directory.into() })
    }

    fn start_host(size: u64) -> (Host, Self) {
        let (mut host, disk) = Self::create_host(size);
        host.start();
        (host, disk)
    }

    /// Writes a file that uses all free space.
    fn fill(&self) {
        let path = self.directory.join("filler");
        let mut file = File::options().create(true).append(true).open(path).unwrap();
        let error = std::iter::repeat_with(|| file.write_all(&[1; 4096])).find_map(Result::err);
        assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
    }

    fn remove_filler(&self) {
        fs::remove_file(self.directory.join("filler")).unwrap();
    }

    fn get_store_size(&self) -> u64 {
        let get_size =
            |name| self.directory.join(name).metadata().map_or(0, |it| it.blocks() * 512);
        get_size("store.db") + get_size("store.db-wal")
    }

    /// Returns a command that runs `program` in the namespace, with the home as `$WAYFARE_HOME`.
    fn build_command(host: &Host, program: &str, arguments: &[&str]) -> Command {
        let mut command = host.build_command(arguments);
        command.env("PROGRAM", program);
        command
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        drop(self.namespace_holder.stdin.take());
        self.namespace_holder.wait().ok();
    }
}

/// Returns `large`, which has an ordinary disk, and `small` with 24 MB.
fn start_pair() -> (Host, Host, SmallDisk) {
    let [large] = start_network(["large"]);
    let (mut small, disk) = SmallDisk::create_host(24 * MB);
    enrol_hosts(&large, &mut [&mut small]);
    (large, small, disk)
}

#[track_caller]
fn assert_host_works(host: &Host) {
    let id = host.launch_detached(ECHO);
    host.assert_success(&["kill", &id]);
    assert_eq!(host.run_json(&["status", &id])[0]["state"], "killed");
    assert_eq!(host.run_script("puts [expr {6 * 7}]"), "42");
}

fn build_jump_script(size: u64, destination: &str) -> String {
    format!(
        r#"set data [string repeat x {size}]
           catch {{agent_jump {destination}}} message
           puts "[lrange $errorCode 0 1] [string length $data] $agent(local-server) $message"
           unset data
           agent_jump {destination}
           puts $agent(local-server)"#
    )
}

#[test]
fn a_sender_refuses_a_jump_that_does_not_fit() {
    let (_large, mut small, _disk) = start_pair();
    let output = small.run_script(&build_jump_script(30 * MB, "large"));
    assert_mentions(&output, &["AGENT LIMIT 30000000 small", NO_SPACE, "30.0 MB", "\nlarge"]);
    assert_host_works(&small);
    small.restart();
    assert_host_works(&small);
}

#[test]
fn a_receiver_refuses_a_jump_that_does_not_fit() {
    let (large, small, _disk) = start_pair();
    let output = large.run_script(&build_jump_script(30 * MB, "small"));
    assert_mentions(&output, &["AGENT LIMIT 30000000 large", NO_SPACE, "30.0 MB", "\nsmall"]);
    assert_host_works(&small);
}

#[test]
fn concurrent_arrivals_are_accepted_only_while_they_fit() {
    let (large, small, _disk) = start_pair();
    let script = "set data [string repeat x 5000000]; agent_receive code text
        if {[catch {agent_jump small} message]} {puts $message} else {puts arrived}
        agent_receive code text";
    let ids = [(); 5].map(|()| large.launch_detached(script));
    large.run_script(&format!("foreach id {{{}}} {{agent_send $id go}}", ids.join(" ")));
    let get_logs = || ids.each_ref().map(|id| large.assert_success(&["logs", id]));
    wait_until("every jump has an outcome", || get_logs().iter().all(|log| !log.is_empty()));
    let (arrived, refused): (Vec<_>, Vec<_>) =
        get_logs().into_iter().partition(|log| log == "arrived");
    assert!((1..=3).contains(&arrived.len()), "{refused:?}");
    refused.iter().for_each(|log| assert_mentions(log, &[NO_SPACE]));
    assert_host_works(&small);
}

#[test]
fn a_hub_that_cannot_hold_an_agent_stops_nobody() {
    let (hub, _disk) = SmallDisk::start_host(8 * MB);
    let [mut left, mut right] = ["left", "right"].map(|name| create_dial_out_member(name, &hub));
    left.start();
    wait_until("left knows right", || left.run_json(&["hosts"]).len() == 3);
    let id = left.launch_detached(
        "set data [read [open /dev/urandom rb] 9000000]
         agent_jump right -wait; list $agent(local-server) [string length $data]",
    );
    wait_until("the hub declines the migration", || hub.read_log().contains(NO_SPACE));
    assert_host_works(&hub);
    assert_host_works(&left);
    right.start();
    assert_eq!(left.assert_success(&["wait", &id]), "right 9000000");
}

#[test]
fn launches_jobs_and_files_that_do_not_fit_are_refused() {
    let (large, small, _disk) = start_pair();
    let script = small.write_file("large.tcl", format!("#{}", "x".repeat(12_000_000)));
    let file = small.write_file("large.bin", vec![0; 22_000_000]);
    assert_mentions(&small.assert_failure(&["run", "--detach", &script]), &[NO_SPACE, "MB needs"]);
    assert_mentions(
        &small.assert_failure(&["run", "--on", "large", &script]),
        &[NO_SPACE, "MB needs"],
    );
    assert_mentions(
        &small.assert_failure(&["run", "--file", &file, "-e", ""]),
        &[NO_SPACE, "22.0 MB"],
    );
    let fetch = "agent_jump small; catch {agent_info files} message; puts $message";
    assert_mentions(
        &large.assert_success(&["run", "--file", &file, "-e", fetch]),
        &[NO_SPACE, "22.0 MB"],
    );
    assert_mentions(&large.assert_success(&["run", "--on", "small", "-e", "puts fits"]), &["fits"]);
    assert_host_works(&small);
}

#[test]
fn an_agent_too_large_for_the_disk_gets_errors_and_stays_intact() {
    let (small, _disk) = SmallDisk::start_host(24 * MB);
    let output = small.run_script(
        "set data [string repeat x 30000000]
         puts [catch agent_checkpoint message]$message
         puts [catch {exec touch effect} message]$message
         puts [catch {agent_send $agent(local) hello} message]$message
         agent_sleep 0.01
         puts [string length $data]
         unset data
         puts [exec echo shrunk]",
    );
    let lines: Vec<_> = output.lines().collect();
    assert!(lines[..3].iter().all(|line| line.starts_with(&format!("1{NO_SPACE}"))), "{output}");
    assert_eq!(lines[3..], ["30000000", "shrunk"]);
    assert!(!small.resolve_path("effect").exists());
}

#[test]
fn local_mail_results_and_output_that_do_not_fit_are_refused() {
    let (small, _disk) = SmallDisk::start_host(24 * MB);
    let receiver = small.launch_detached(ECHO);
    for script in [
        format!("agent_send {receiver} [string repeat x 12000000]").as_str(),
        "string repeat x 12000000",
        "while 1 {puts [string repeat x 500000]}",
    ] {
        let id = small.launch_detached(script);
        wait_until("the agent fails", || small.run_json(&["status", &id])[0]["state"] == "failed");
        assert_mentions(&small.assert_success(&["status", &id]), &[NO_SPACE]);
    }
    assert_host_works(&small);
}

#[test]
fn mail_output_and_results_stay_with_their_sender_until_there_is_space() {
    let (large, mut small, disk) = start_pair();
    let receiver = small.launch_detached("agent_receive code text; string length $text");
    let visitor = small.launch_detached(&format!(
        "agent_jump large; agent_receive code text
         agent_send {receiver} [string repeat x 100000]; puts printed; string repeat y 100000"
    ));
    small.wait_for_state(&visitor, "receiving", "large");
    disk.fill();
    large.assert_success(&["send", &visitor, "go"]);
    wait_until("all three are declined", || {
        ["a message for", "the output of", "the result of"]
            .iter()
            .all(|it| small.read_log().contains(it))
    });
    disk.remove_filler();
    // A new link makes the sender retransmit immediately.
    small.restart();
    assert_eq!(small.assert_success(&["wait", &receiver]), "100000");
    assert_eq!(small.assert_success(&["wait", &visitor]), "y".repeat(100_000));
    assert_eq!(small.assert_success(&["logs", &visitor]), "printed");
}

#[test]
fn kill_ps_and_restart_work_on_a_disk_that_another_program_keeps_full() {
    let (mut small, disk) = SmallDisk::start_host(24 * MB);
    let ids = [(); 4].map(|()| small.launch_detached(ECHO));
    let survivor = small.launch_detached("agent_receive code text; exec echo $text");
    small.wait_for_state(&survivor, "receiving", "small");
    let assert_kill_works = |host: &Host, id: &str| {
        disk.fill();
        host.assert_success(&["kill", id]);
        assert_eq!(host.run_json(&["status", id])[0]["state"], "killed");
        assert_mentions(&host.assert_success(&["ps"]), &[&survivor]);
        disk.fill();
    };
    assert_kill_works(&small, &ids[0]);
    assert_mentions(&small.assert_failure(&["run", "-e", ""]), &[NO_SPACE]);
    assert_mentions(&small.run_cli(&["doctor"]).stdout, &["the disk is full"]);
    small.restart();
    assert_kill_works(&small, &ids[1]);
    small.stop();
    assert_kill_works(&small, &ids[2]);
    small.start();
    assert_kill_works(&small, &ids[3]);

    disk.remove_filler();
    wait_until("mail is accepted", || {
        small.run_cli(&["send", &survivor, "alive"]).status == Some(0)
    });
    assert_eq!(small.assert_success(&["wait", &survivor]), "alive");
}

#[test]
fn killing_a_large_agent_on_a_full_disk_frees_its_space() {
    let (small, disk) = SmallDisk::start_host(24 * MB);
    let id = small.launch_detached(
        "set data [string repeat x 8000000]; agent_checkpoint; puts saved; agent_receive code text",
    );
    small.wait_for_line(&id, "saved");
    disk.fill();
    small.assert_success(&["kill", &id]);
    wait_until("the store shrinks", || disk.get_store_size() < MB);
    assert_host_works(&small);
}

/// Runs `statements` on the store of a stopped host, and exits without a checkpoint.
fn run_sql_without_cleanup(host: &Host, statements: &str) {
    let program = "import os, sqlite3, sys
db = sqlite3.connect(os.environ['WAYFARE_HOME'] + '/store.db', isolation_level=None)
try: db.executescript(sys.argv[1])
except sqlite3.OperationalError as error: assert 'full' in str(error)
os._exit(0)";
    let mut command = SmallDisk::build_command(host, "python3", &["-c", program, statements]);
    let result = wait_for_output(command.spawn().unwrap());
    assert_eq!(result.status, Some(0), "{result:?}");
}

/// Release 0.1.0 had no reserve and no `auto_vacuum`, and wrote without checking for space.
#[test]
fn a_host_recovers_from_a_disk_that_its_own_wal_has_filled() {
    // The first size fails in the WAL. The second is committed, and fails in the checkpoint.
    for size in [30 * MB, 15 * MB] {
        let (mut small, disk) = SmallDisk::start_host(24 * MB);
        let [victim, neighbor] = [(); 2].map(|()| small.launch_detached(ECHO));
        small.stop();
        fs::remove_file(disk.directory.join("store.reserve")).ok();
        let statements = format!(
            "PRAGMA auto_vacuum = NONE; VACUUM; UPDATE writer SET version = '0.1.0';
             PRAGMA wal_autocheckpoint = 0; PRAGMA secure_delete = OFF;
             INSERT INTO blobs VALUES (x'ff', randomblob({size}));
             DELETE FROM blobs WHERE key = x'ff'; PRAGMA wal_checkpoint;"
        );
        run_sql_without_cleanup(&small, &statements);
        disk.fill();
        small.start();
        small.assert_success(&["kill", &victim]);
        small.assert_success(&["send", &neighbor, "alive"]);
        assert_eq!(small.assert_success(&["wait", &neighbor]), "alive");
    }
}

#[test]
fn a_disk_that_fills_up_after_the_check_costs_a_restart() {
    let (small, disk) = SmallDisk::start_host(24 * MB);
    let id = small.launch_detached(ECHO);
    small.wait_for_state(&id, "receiving", "small");
    // The write lock blocks the host's commit after its content has passed the space check.
    let program = "import os, sqlite3, sys
db = sqlite3.connect(os.environ['WAYFARE_HOME'] + '/store.db', isolation_level=None)
db.execute('BEGIN IMMEDIATE'); print(flush=True); sys.stdin.read()";
    // An agent that ended at once could be removed before its image is ever written.
    let script =
        small.write_file("large.tcl", format!("agent_sleep 1000\n#{}", "x".repeat(7_000_000)));
    let mut command = SmallDisk::build_command(&small, "python3", &["-c", program]);
    let mut locker = command.stdin(Stdio::piped()).spawn().unwrap();
    BufReader::new(locker.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let launch = small.build_command(&["run", "--detach", &script]).spawn().unwrap();
    wait_until("the launch is accepted", || small.run_json(&["ps"]).len() == 2);
    disk.fill();
    drop(locker.stdin.take());
    locker.wait().unwrap();
    assert_eq!(wait_for_output(launch).status, Some(1));
    wait_until("the host restarts", || small.read_log().contains("restarting"));
    wait_until("kill works", || small.run_cli(&["kill", &id]).status == Some(0));
}
