//! `run --file`.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use wayfare_test_support::{
    Host, assert_mentions, create_dial_out_member, start_network, start_relayed_network, wait_until,
};

/// A Tcl procedure that returns the size and CRC of the first attachment, read in chunks.
const CHECKSUM_PROC: &str = "proc measure {} {
    set f [open [lindex [agent_info files] 1] rb]; set crc 0
    while {![eof $f]} {set crc [zlib crc32 [read $f 65536] $crc]}
    list [tell $f] $crc
}
";

fn generate_bytes(size: usize) -> Vec<u8> {
    (0..size).map(|index| (index.wrapping_mul(2_654_435_761) >> 13) as u8).collect()
}

/// Returns the entry directories of the file cache of `host`.
fn list_cache_entries(host: &Host) -> Vec<PathBuf> {
    host.home.join("files").read_dir().into_iter().flatten().map(|it| it.unwrap().path()).collect()
}

/// Launches an agent with `contents` attached. It jumps to beta and checksums the file after it
/// receives a message.
fn launch_waiting_agent(alpha: &Host, contents: &[u8]) -> String {
    let script = format!("{CHECKSUM_PROC} agent_jump beta; agent_receive code text; measure");
    let id = alpha.assert_success(&[
        "run",
        "-d",
        "--file",
        &alpha.write_file("data", contents),
        "-e",
        &script,
    ]);
    alpha.wait_for_state(&id, "receiving", "beta");
    id
}

/// Writes file `name` into the cache entry on `beta` for the only attachment of `alpha`, and
/// returns the entry's path.
fn write_cache_file(alpha: &Host, beta: &Host, name: &str, contents: &[u8]) -> PathBuf {
    let cache_entry =
        beta.home.join("files").join(list_cache_entries(alpha)[0].file_name().unwrap());
    fs::create_dir_all(&cache_entry).unwrap();
    fs::write(cache_entry.join(name), contents).unwrap();
    cache_entry
}

#[test]
fn a_file_larger_than_the_agents_memory_goes_through_a_relay() {
    let [left, right, hub] = start_relayed_network();
    right.set_policy("[owner.left]\nmemory = \"1MiB\"");
    let file = left.write_file("big.bin", generate_bytes(3_000_001));
    let script = format!("{CHECKSUM_PROC} measure");
    let rows = left.run_json(&["run", "--on", "left,right", "--file", &file, "-e", &script]);
    assert!(rows[0]["result"].as_str().unwrap().starts_with("3000001 "));
    assert_eq!(rows[0]["result"], rows[1]["result"]);
    assert!(
        fs::read(list_cache_entries(&right)[0].join("big.bin")).unwrap()
            == generate_bytes(3_000_001)
    );
    assert!(list_cache_entries(&hub).is_empty());
}

#[test]
fn a_hub_holds_one_copy_that_it_cannot_read_for_hosts_that_are_never_on_with_the_sender() {
    let [mut left, mut right, hub] = start_relayed_network();
    let mut third = create_dial_out_member("third", &hub);
    wait_until("left knows third", || left.run_json(&["hosts"]).len() == 4);
    right.stop();
    let (file, script) =
        (left.write_file("data", generate_bytes(100_000)), format!("{CHECKSUM_PROC} measure"));
    let job = left.assert_success(&[
        "run",
        "-d",
        "--on",
        "right,third",
        "--wait",
        "--file",
        &file,
        "-e",
        &script,
    ]);
    let read_relay_blob = || {
        list_cache_entries(&hub)
            .first()
            .and_then(|cache_entry| fs::read(cache_entry.join("deposit.part")).ok())
    };
    wait_until("the hub has it", || read_relay_blob().is_some_and(|bytes| bytes.len() == 100_000));
    wait_until("the hub has both copies", || {
        let count = "SELECT count(*) FROM blobs";
        hub.open_store().query_row(count, [], |row| row.get::<_, u32>(0)).unwrap() >= 2
    });
    left.stop();
    assert_eq!(list_cache_entries(&hub).len(), 1);
    assert_ne!(read_relay_blob().unwrap()[..64], generate_bytes(64));
    for host in [&mut right, &mut third] {
        host.start();
        wait_until("it has the file", || {
            list_cache_entries(host).iter().any(|cache_entry| cache_entry.join("data").exists())
        });
    }
    left.start();
    assert_eq!(left.assert_success(&["wait", &job]).matches("100000 ").count(), 2);
}

#[test]
fn a_visitor_and_its_programs_can_read_its_files_and_nothing_else_of_the_home() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    let (note, empty) = (alpha.write_file("a note", "hello"), alpha.write_file("empty", ""));
    let run = |script: &str| {
        let script = format!(
            "agent_jump beta; set path [dict get [agent_info files] {{a note}}]; puts [{script}]"
        );
        alpha.run_cli(&["run", "--file", &note, "--file", &empty, "-e", &script])
    };
    assert_eq!(run("read [open $path]").stdout, "hello\n");
    assert_eq!(run("file size [dict get [agent_info files] empty]").stdout, "0\n");
    let directory = beta.resolve_path("").display().to_string();
    beta.set_policy(&format!(
        "[owner.alpha]\nread = [{directory:?}]\nwrite = [{directory:?}]\nexec = [\"/usr/bin/cat\"]"
    ));
    assert_eq!(run("exec cat $path").stdout, "hello\n");
    assert_eq!(run(&format!("file copy $path {directory}copy")).status, Some(0));
    for forbidden in [
        "open $path w",
        "file delete $path",
        &format!("file link -hard {directory}link $path"),
        "glob -directory [file dirname $path] *",
        "glob -directory [file dirname $path]/../.. *",
        "open [file dirname $path]/../../host.toml",
    ] {
        assert_mentions(&run(forbidden).stderr, &["AGENT DENIED"]);
    }
    let listing = run("exec cat [file dirname $path]/../../host.toml");
    assert_mentions(&listing.stderr, &["Permission denied"]);
}

#[test]
fn a_transfer_waits_for_its_source_and_goes_on_from_what_has_arrived() {
    let [mut alpha, mut beta] = start_network(["alpha", "beta"]);
    let contents = generate_bytes(200_000);
    let id = launch_waiting_agent(&alpha, &contents);
    alpha.stop();
    let cache_entry = write_cache_file(&alpha, &beta, "data.part", &contents[..70_000]);
    // Zero the prefix at the source, so that fetching it again would corrupt the file.
    fs::write(
        list_cache_entries(&alpha)[0].join("data"),
        [&[0; 70_000], &contents[70_000..]].concat(),
    )
    .unwrap();
    beta.assert_success(&["send", &id, "go on"]);
    beta.wait_for_state(&id, "waiting-for-host", "beta");
    beta.restart();
    alpha.start();
    assert_mentions(&alpha.assert_success(&["wait", &id]), &["200000 "]);
    assert!(fs::read(cache_entry.join("data")).unwrap() == contents);
}

#[test]
fn local_corruption_is_repaired_and_corruption_at_the_source_is_an_error() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    for damaged in ["data.part", "data"] {
        let id = launch_waiting_agent(&alpha, b"sound");
        let cache_entry = write_cache_file(&alpha, &beta, damaged, b"bad");
        alpha.assert_success(&["send", &id, "go on"]);
        alpha.assert_success(&["wait", &id]);
        assert_eq!(fs::read(cache_entry.join("data")).unwrap(), b"sound");
        fs::remove_dir_all(cache_entry).unwrap();
    }
    let id = launch_waiting_agent(&alpha, b"sound");
    fs::write(list_cache_entries(&alpha)[0].join("data"), b"sOund").unwrap();
    alpha.assert_success(&["send", &id, "go on"]);
    let error_output = alpha.assert_failure(&["wait", &id]);
    assert_mentions(&error_output, &["AGENT LEFT_BEHIND", "the copy from alpha is damaged"]);
    assert_eq!(list_cache_entries(&beta)[0].read_dir().unwrap().count(), 0);
}

#[test]
fn a_tour_takes_its_file_on_while_its_home_is_off() {
    let [mut alpha, beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    let script = format!(
        "{CHECKSUM_PROC} agent_jump beta; set first [measure]; agent_receive code text
         agent_jump gamma; expr {{[measure] eq $first}}"
    );
    let id = alpha.assert_success(&[
        "run",
        "-d",
        "--file",
        &alpha.write_file("data", "tour"),
        "-e",
        &script,
    ]);
    alpha.wait_for_state(&id, "receiving", "beta");
    alpha.stop();
    beta.assert_success(&["send", &id, "go on"]);
    wait_until("gamma has it", || {
        list_cache_entries(&gamma).iter().any(|cache_entry| cache_entry.join("data").exists())
    });
    alpha.start();
    assert_eq!(alpha.assert_success(&["wait", &id]), "1");
}

#[test]
fn an_owners_file_quota_excludes_unreferenced_files() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    beta.set_policy("[owner.alpha]\ntotal_files = \"1KiB\"");
    let script = "agent_jump beta; agent_info files; agent_receive code text";
    let launch = |name| {
        alpha.assert_success(&[
            "run",
            "-d",
            "--file",
            &alpha.write_file(name, generate_bytes(600)),
            "-e",
            script,
        ])
    };
    let first = launch("first");
    alpha.wait_for_state(&first, "receiving", "beta");
    assert_mentions(
        &alpha.assert_failure(&["wait", &launch("second")]),
        &["AGENT LIMIT", "total_files"],
    );
    alpha.assert_success(&["send", &first, "go on"]);
    alpha.assert_success(&["wait", &first]);
    alpha.wait_for_state(&launch("third"), "receiving", "beta");
    assert_eq!(list_cache_entries(&beta).len(), 1);
}

#[test]
fn files_are_kept_for_a_retry_and_removed_when_unreferenced() {
    let [mut alpha, mut beta] = start_network(["alpha", "beta"]);
    beta.stop();
    alpha.assert_success(&["run", "--file", &alpha.write_file("spent", "old"), "-e", ""]);
    let script = "read [open [lindex [agent_info files] 1]]";
    let job = alpha.assert_success(&[
        "run",
        "-d",
        "--on",
        "beta",
        "--file",
        &alpha.write_file("due", "as launched"),
        "-e",
        script,
    ]);
    alpha.assert_failure(&["wait", &job]);
    alpha.write_file("due", "edited since");
    for cache_entry in list_cache_entries(&alpha) {
        File::open(cache_entry).unwrap().set_modified(UNIX_EPOCH).unwrap();
    }
    alpha.restart();
    wait_until("one is swept", || list_cache_entries(&alpha).len() == 1);
    beta.start();
    assert_eq!(alpha.run_json(&["retry", &job])[0]["result"], "as launched");
}

#[test]
fn it_works_with_no_host_and_names_what_it_cannot_send() {
    let host = Host::new_uninitialized();
    let file = host.write_file("data", "here");
    assert_eq!(
        host.assert_success(&[
            "run",
            "--file",
            "data",
            "-e",
            "puts [read [open [dict get [agent_info files] data]]]"
        ]),
        "here"
    );
    assert_eq!(host.run_script("puts [agent_info files]"), "");
    assert_mentions(
        &host.assert_failure(&["run", "--file", "absent", "-e", ""]),
        &["can't read absent"],
    );
    assert_mentions(
        &host.assert_failure(&["run", "--file", ".", "-e", ""]),
        &["not a regular file"],
    );
    let twice = host.run_cli(&["run", "--file", "data", "--file", &file, "-e", ""]);
    assert_eq!(twice.status, Some(2));
    assert_mentions(&twice.stderr, &["two of the files are called data"]);
}
