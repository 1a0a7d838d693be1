//! The store's locks, erasure of what agents held, and stores that are corrupt or deleted.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};

use wayfare_test_support::{
    Host, assert_mentions, create_dial_out_member, start_network, wait_until,
};

const ECHO: &str = "agent_receive code text; set text";
/// Scripts build the secret at run time, so that it is in no stored script.
const SECRET: &str = "hunter2hunter2hunter2";
const SET_SECRET: &str = "set password [string repeat hunter2 3]";

fn is_in_store_files(host: &Host, text: &str) -> bool {
    ["store.db", "store.db-wal"].iter().any(|name| {
        let bytes = fs::read(host.home.join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).contains(text)
    })
}

#[track_caller]
fn wait_until_erased(host: &Host) {
    wait_until("the secret is erased", || !is_in_store_files(host, SECRET));
}

fn get_store_size(host: &Host) -> u64 {
    let get_size = |name| host.home.join(name).metadata().map_or(0, |metadata| metadata.len());
    get_size("store.db") + get_size("store.db-wal")
}

/// Checks that the host still has its locks: another process closes the store, and what the host
/// commits afterwards survives a crash.
#[track_caller]
fn assert_commits_survive(host: &mut Host) {
    host.assert_success(&["upgrade", "verify"]);
    let count = host.open_store().query_row("SELECT count(*) FROM records", [], |row| row.get(0));
    assert!(count.is_ok_and(|count: i64| count > 0));
    assert!(host.home.join("store.db-wal").exists(), "another process deleted the live WAL");
    let id = host.launch_detached(ECHO);
    host.restart();
    host.assert_success(&["send", &id, "survived"]);
    assert_eq!(host.assert_success(&["wait", &id]), "survived");
}

#[test]
fn an_agent_that_reads_the_store_does_not_release_its_locks() {
    let [mut alpha] = start_network(["alpha"]);
    let home = alpha.home.display().to_string();
    for access in [
        "set channel [open $path rb]; read $channel; close $channel",
        "file copy -force $path copy",
        "file delete link; file link -symbolic link $path; close [open link r+]",
        "file delete link; file link -hard link $path; close [open link]",
        "exec cat < $path > /dev/null",
    ] {
        alpha.run_script(&format!(
            "foreach name {{store.db store.db-wal store.db-shm host.lock}} {{
                 set path {home}/$name; {access}
             }}"
        ));
        assert_mentions(&alpha.assert_failure(&["serve"]), &["already serving"]);
        assert_commits_survive(&mut alpha);
    }
}

#[test]
fn attaching_the_store_to_an_agent_does_not_release_its_locks() {
    let [mut alpha] = start_network(["alpha"]);
    for name in ["store.db", "store.db-wal", "store.db-shm"] {
        let path = alpha.home.join(name).display().to_string();
        // The host reads and closes the file also if a commit changes it during the copy.
        let result = alpha.run_cli(&["run", "--file", &path, "-e", ""]);
        assert!(result.status == Some(0) || result.stderr.contains("changed"), "{result:?}");
    }
    assert_commits_survive(&mut alpha);
}

#[test]
fn the_state_and_mail_of_an_ended_agent_are_erased() {
    let [alpha] = start_network(["alpha"]);
    // A small value shares a page with other rows, and a large one has overflow pages.
    for (padding, exit_kind) in [(0, "send"), (0, "kill"), (300_000, "send"), (300_000, "kill")] {
        let id = alpha.launch_detached(&format!(
            "{SET_SECRET}; set data [string repeat $password [expr {{{padding} / 21}}]]
             agent_checkpoint; agent_send $agent(local) $password$data; puts ready
             while {{![file exists {exit_kind}{padding}]}} {{agent_sleep 0.05}}"
        ));
        alpha.wait_for_line(&id, "ready");
        assert!(is_in_store_files(&alpha, SECRET));
        match exit_kind {
            "kill" => drop(alpha.assert_success(&["kill", &id])),
            _ => drop(alpha.write_file(&format!("{exit_kind}{padding}"), "")),
        }
        wait_until_erased(&alpha);
    }
}

#[test]
fn the_image_of_an_agent_that_has_left_is_erased() {
    let [alpha] = start_network(["alpha"]);
    let mut beta = create_dial_out_member("beta", &alpha);
    let id = alpha
        .launch_detached(&format!("{SET_SECRET}; agent_jump beta -wait; agent_receive code text"));
    wait_until("the image is stored", || is_in_store_files(&alpha, SECRET));
    beta.start();
    alpha.wait_for_state(&id, "receiving", "beta");
    wait_until_erased(&alpha);
    alpha.assert_success(&["kill", &id]);
    wait_until_erased(&beta);
}

#[test]
fn an_erasure_that_a_crash_interrupts_is_finished_at_the_start() {
    let [mut alpha] = start_network(["alpha"]);
    let reader = alpha.open_store();
    let id = alpha.launch_detached(&format!(
        "{SET_SECRET}; agent_send $agent(local) $password; puts ready; agent_sleep 3600"
    ));
    alpha.wait_for_line(&id, "ready");
    // An open read transaction keeps the old pages alive until after the crash.
    reader.execute_batch("BEGIN").unwrap();
    reader.query_row("SELECT count(*) FROM records", [], |row| row.get::<_, i64>(0)).unwrap();
    alpha.assert_success(&["kill", &id]);
    alpha.crash();
    reader.execute_batch("COMMIT").unwrap();
    assert!(is_in_store_files(&alpha, SECRET));
    alpha.start();
    assert!(!is_in_store_files(&alpha, SECRET));
}

#[test]
fn a_store_without_auto_vacuum_loses_its_free_pages() {
    let [mut alpha] = start_network(["alpha"]);
    let id = alpha.launch_detached(ECHO);
    alpha.stop();
    let store = alpha.open_store();
    store.execute_batch("PRAGMA secure_delete = OFF; PRAGMA auto_vacuum = NONE; VACUUM").unwrap();
    store.execute("INSERT INTO blobs VALUES (x'ff', ?1)", [SECRET.repeat(250_000)]).unwrap();
    store.execute("DELETE FROM blobs WHERE key = x'ff'", []).unwrap();
    drop(store);
    assert!(is_in_store_files(&alpha, SECRET) && get_store_size(&alpha) > 5_000_000);
    alpha.start();
    assert!(!is_in_store_files(&alpha, SECRET) && get_store_size(&alpha) < 1_000_000);
    assert_eq!(alpha.open_store().pragma_query_value(None, "auto_vacuum", |row| row.get(0)), Ok(2));
    alpha.assert_success(&["send", &id, "intact"]);
    assert_eq!(alpha.assert_success(&["wait", &id]), "intact");
}

#[test]
fn the_store_shrinks_when_an_agent_ends() {
    let [alpha] = start_network(["alpha"]);
    let id = alpha.launch_detached(
        "set data [string repeat x 10000000]; agent_checkpoint; puts saved; agent_receive code text",
    );
    alpha.wait_for_line(&id, "saved");
    assert!(get_store_size(&alpha) > 10_000_000);
    alpha.assert_success(&["send", &id, "end"]);
    wait_until("the store shrinks", || get_store_size(&alpha) < 1_000_000);
}

#[test]
fn expired_backups_and_quarantined_states_are_erased() {
    let [mut alpha] = start_network(["alpha"]);
    alpha.stop();
    let insert = "INSERT INTO set_aside VALUES ('alpha/9', unixepoch() - 31 * 86400, '', 0, ?1)";
    alpha.open_store().execute(insert, [SECRET]).unwrap();
    fs::create_dir(alpha.home.join("backups")).unwrap();
    let [expired, recent] = [8, 6].map(|age_in_days| {
        let path = alpha.home.join(format!("backups/store-0.0.{age_in_days}.db"));
        let modified = SystemTime::now() - Duration::from_hours(24 * age_in_days);
        File::create(&path).unwrap().set_modified(modified).unwrap();
        path
    });
    alpha.start();
    assert!(!is_in_store_files(&alpha, SECRET) && !expired.exists() && recent.exists());
}

#[test]
fn doctor_and_serve_name_a_corrupt_store() {
    let corruptions: [fn(&File, u64); 4] = [
        |file, size| file.set_len(size / 2).unwrap(),
        |file, _| file.set_len(50).unwrap(),
        |file, _| file.write_all_at(&[0xab; 100], 0).unwrap(),
        |file, size| file.write_all_at(&[0xab; 8192], size - 8192).unwrap(),
    ];
    for corrupt in corruptions {
        let [mut alpha] = start_network(["alpha"]);
        alpha.launch_detached(ECHO);
        alpha.stop();
        let file = File::options().write(true).open(alpha.home.join("store.db")).unwrap();
        corrupt(&file, file.metadata().unwrap().len());
        let expected = ["store.db", "truncated or corrupt", "wayfare recover"];
        let doctor = alpha.run_cli(&["doctor"]);
        assert_eq!(doctor.status, Some(1));
        assert_mentions(&doctor.stdout, &expected);
        assert_mentions(&alpha.assert_failure(&["serve", "--until-input-ends"]), &expected);
    }
}

#[test]
fn a_host_whose_home_is_deleted_refuses_work() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    alpha.run_script("agent_jump beta");
    fs::remove_dir_all(&beta.home).unwrap();
    wait_until("beta notices", || beta.read_log().contains("was deleted"));
    let job = alpha.run_cli(&["run", "--on", "beta", "-e", "puts accepted"]);
    assert_eq!(job.status, Some(1));
    assert_mentions(&(job.stdout + &job.stderr), &["beta accepts no work", "was deleted"]);
}

#[test]
fn a_host_whose_store_is_replaced_refuses_work_until_it_is_back() {
    let [alpha] = start_network(["alpha"]);
    let id = alpha.launch_detached(ECHO);
    for name in ["store.db", "store.db-wal"] {
        let (path, original) = (alpha.home.join(name), alpha.resolve_path("original"));
        fs::hard_link(&path, &original).unwrap();
        fs::copy(&path, alpha.resolve_path("copy")).unwrap();
        fs::rename(alpha.resolve_path("copy"), &path).unwrap();
        let expected = format!("{name} was replaced");
        wait_until("launches are refused", || {
            alpha.run_cli(&["run", "-e", ""]).stderr.contains(&expected)
        });
        fs::rename(&original, &path).unwrap();
        wait_until("launches are accepted", || alpha.run_cli(&["run", "-e", ""]).status == Some(0));
    }
    alpha.assert_success(&["send", &id, "intact"]);
    assert_eq!(alpha.assert_success(&["wait", &id]), "intact");
}
