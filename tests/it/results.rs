//! Large results, paged lists and budgets for children.

use std::fs;
use std::io::{BufRead, BufReader};

use serde_json::Value;
use wayfare_host::LocalAttachment;
use wayfare_test_support::{
    Host, assert_mentions, enrol_hosts, start_network, wait_for_output, wait_until,
};

const MIB: u64 = 1 << 20;

/// Reads a size such as `RssAnon` from the `/proc` status of the host's process.
fn read_memory_bytes(host: &Host, field: &str) -> u64 {
    let status =
        fs::read_to_string(format!("/proc/{}/status", host.get_pid().as_raw_pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_matches(|character: char| !character.is_ascii_digit()).parse::<u64>().unwrap() << 10
}

#[track_caller]
fn wait_for_heap_below(host: &Host, limit: u64) {
    wait_until(&format!("the host's heap is below {limit} bytes"), || {
        read_memory_bytes(host, "RssAnon") < limit
    });
}

/// Runs `count` agents, each of which returns its index followed by `size` times `x`.
fn store_results(host: &Host, count: usize, size: usize) {
    host.run_script(&format!(
        "for {{set index 0}} {{$index < {count}}} {{incr index}} {{
            agent_submit $agent(local-server) -vars index {{append index [string repeat x {size}]}}
            agent_receive code text
        }}"
    ));
}

/// Checks that `ps --all --json` has each result of `store_results` once, complete and in order.
/// Calls `on_line` while the command runs.
#[track_caller]
fn assert_results_listed(host: &Host, count: usize, size: usize, mut on_line: impl FnMut()) {
    let mut process = host.build_command(&["--json", "ps", "--all"]).spawn().unwrap();
    let (suffix, mut index) = ("x".repeat(size), 0);
    for line in BufReader::new(process.stdout.take().unwrap()).lines() {
        let agent: Value = serde_json::from_str(&line.unwrap()).unwrap();
        if !agent["parent"].is_null() {
            assert!(agent["result"] == format!("{index}{suffix}"), "result {index} differs");
            index += 1;
        }
        on_line();
    }
    let result = wait_for_output(process);
    assert_eq!((result.status, index), (Some(0), count), "{result:?}");
}

fn count_blobs(host: &Host) -> i64 {
    host.open_store().query_row("SELECT count(*) FROM blobs", [], |row| row.get(0)).unwrap()
}

/// Starts `script` on `visited` as an agent of `home`, stops `home`, and then lets it run.
fn run_with_home_off(home: &mut Host, visited: &Host, script: &str) -> String {
    let id = home.launch_detached(&format!("agent_jump box; agent_receive code text; {script}"));
    home.wait_for_state(&id, "receiving", "box");
    home.stop();
    visited.assert_success(&["send", &id, "go"]);
    id
}

fn wait_for_visitors_to_end(host: &Host) {
    wait_until("all visitors have ended", || host.run_json(&["ps", "--here"]).is_empty());
}

#[test]
fn results_stay_on_disk_and_are_listed_whole() {
    let [mut laptop] = start_network(["laptop"]);
    store_results(&laptop, 60, 1_000_000);
    wait_for_heap_below(&laptop, 40 * MIB);
    laptop.restart();
    assert_eq!(laptop.assert_success(&["ps", "--all"]).lines().count(), 62);
    assert_results_listed(&laptop, 60, 1_000_000, || {});
    assert!(read_memory_bytes(&laptop, "RssAnon") < 40 * MIB);
    laptop.stop();
    assert!(laptop.assert_success(&["wait", "laptop/2"]) == format!("0{}", "x".repeat(1_000_000)));
}

#[test]
#[ignore = "writes 1 GB of results and reads them twice"]
fn a_host_with_a_gigabyte_of_results_stays_under_100_mib() {
    // A debug build maps more than twice the code of a release build, which maps 27 MiB.
    const RELEASE_CODE_BYTES: u64 = 30 * MIB;
    let [mut laptop] = start_network(["laptop"]);
    store_results(&laptop, 1000, 1_000_000);
    for phase in ["before a restart", "after a restart"] {
        let mut peak_heap = 0;
        assert_eq!(laptop.assert_success(&["ps", "--all"]).lines().count(), 1002);
        assert_results_listed(&laptop, 1000, 1_000_000, || {
            peak_heap = peak_heap.max(read_memory_bytes(&laptop, "RssAnon"));
        });
        let code = read_memory_bytes(&laptop, "RssFile");
        println!("{phase}: at most {} MiB of heap, {} MiB of code", peak_heap / MIB, code / MIB);
        assert!(peak_heap + code.min(RELEASE_CODE_BYTES) < 100 * MIB);
        laptop.restart();
    }
}

/// Encodes a string as postcard does: its length as a varint, and then its bytes.
fn encode_string(text: &str) -> Vec<u8> {
    let (mut bytes, mut length) = (Vec::new(), text.len());
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    [&bytes[..], &[length as u8], text.as_bytes()].concat()
}

/// Replaces the string `marker` with `text` in the records of the stopped `host`, producing the
/// inline records that release 0.1 wrote for long strings. Returns the number of changed records.
fn inline_in_records(host: &Host, marker: &str, text: &str) -> usize {
    let (store, marker, text) = (host.open_store(), encode_string(marker), encode_string(text));
    let mut query = store.prepare("SELECT key, value FROM records WHERE instr(value, ?1)").unwrap();
    let rows = query.query_map([&marker], |row| row.try_into()).unwrap();
    let records: Vec<(Vec<u8>, Vec<u8>)> = rows.map(Result::unwrap).collect();
    for (key, value) in &records {
        let index = value.windows(marker.len()).position(|window| window == marker).unwrap();
        let suffix = &value[index + marker.len()..value.len() - 4];
        let mut value = [&value[..index], &text, suffix].concat();
        // A record ends with a prefix of the BLAKE3 hash of its key and value.
        let path = host.write_file("record", [&key[..], &value].concat());
        value.extend(&LocalAttachment::read(path.as_ref()).unwrap().file.checksum[..4]);
        store.execute("UPDATE records SET value = ?2 WHERE key = ?1", [key, &value]).unwrap();
    }
    records.len()
}

#[test]
fn large_records_of_release_0_1_are_migrated_whole() {
    let [mut visited, mut laptop] = start_network(["box", "laptop"]);
    let text = "é".repeat(500_000);
    let finished = [(); 50].map(|()| laptop.launch_detached("string cat mar ker"));
    let reader = laptop.launch_detached("agent_receive code text; set text");
    let script = format!("agent_send {reader} [string cat mar ker]; string cat mar ker");
    wait_until("only the reader is left", || laptop.run_json(&["ps"]).len() == 1);
    let visitor = run_with_home_off(&mut laptop, &visited, &script);
    wait_for_visitors_to_end(&visited);
    visited.stop();
    assert_eq!(inline_in_records(&laptop, "marker", &text), 50);
    assert_eq!(inline_in_records(&visited, "marker", &text), 2);

    visited.start();
    assert_eq!(count_blobs(&visited), 2);
    laptop.start();
    assert!(read_memory_bytes(&laptop, "RssAnon") < 50 * MIB);
    for id in [&reader, &visitor] {
        assert!(laptop.assert_success(&["wait", id]) == text, "{id}");
    }
    laptop.restart();
    for id in [&finished[0], &finished[49], &visitor] {
        assert!(laptop.assert_success(&["wait", id]) == text, "{id}");
    }
}

#[test]
fn an_agent_whose_programs_output_was_dropped_is_not_done() {
    let [visited, mut laptop] = start_network(["box", "laptop"]);
    let marker = visited.write_file("marker", "");
    let policy =
        format!("write = [{marker:?}]\nexec = [{{ program = \"*\", output = \"64MiB\" }}]");
    visited.set_policy(&format!("[owner.laptop]\n{policy}\n"));
    let script = format!("exec sh -c {{seq 4000000; echo printed > {marker}}} >@stdout");
    let id = run_with_home_off(&mut laptop, &visited, &script);
    wait_until("the program has printed all", || fs::read(&marker).unwrap() == b"printed\n");
    laptop.start();
    assert_mentions(&laptop.assert_failure(&["wait", &id]), &["AGENT LIMIT", "output was dropped"]);
}

#[test]
fn long_errors_seals_and_a_jobs_results_are_read_back_whole() {
    let [mut laptop, _box] = start_network(["laptop", "box"]);
    let text = "é".repeat(5000);
    let failed = laptop.launch_detached("agent_jump box; error [string repeat é 5000]");
    let sealed = laptop.launch_detached("agent_jump box; agent_seal [string repeat é 5000]");
    let script = "string cat [string repeat é 5000] \\nlast";
    let job = laptop.assert_success(&["run", "--detach", "--on", "all", "-e", script]);
    for id in [&failed, &sealed, &job] {
        laptop.run_cli(&["wait", id]);
    }
    laptop.restart();
    let error = &laptop.run_json(&["status", &failed])[0]["error"];
    assert_eq!(error["message"], text);
    assert_mentions(error["trace"].as_str().unwrap(), &[&text, "while executing"]);
    assert_eq!(laptop.run_json(&["unseal", &sealed])[0]["text"], text);
    let rows = laptop.run_json(&["wait", &job]);
    assert!(rows.len() == 2 && rows.iter().all(|row| row["result"] == format!("{text}\nlast")));
    let table = laptop.assert_success(&["wait", &job]);
    let lines: Vec<_> = table.lines().collect();
    assert!(lines.len() == 5 && lines[1].ends_with(&text), "{table}");
    assert_eq!(lines[2].find("last"), lines[0].find("RESULT"));
}

#[test]
fn a_damaged_result_is_reported_and_the_others_are_still_listed() {
    let [mut laptop] = start_network(["laptop"]);
    store_results(&laptop, 2, 5000);
    laptop.stop();
    let damage = "UPDATE blobs SET value = zeroblob(length(value))
        WHERE rowid = (SELECT min(rowid) FROM blobs)";
    assert_eq!(laptop.open_store().execute(damage, []).unwrap(), 1);
    assert_mentions(
        &laptop.assert_failure(&["wait", "laptop/2"]),
        &["does not match its checksum"],
    );
    let agents = laptop.run_json(&["ps", "--all"]);
    assert_eq!(agents[1]["state"], "failed");
    assert_eq!(agents[2]["result"], format!("1{}", "x".repeat(5000)));
}

#[test]
fn another_device_lists_all_pages() {
    let [laptop] = start_network(["laptop"]);
    let mut desk = Host::init("desk", &[]);
    desk.assert_success(&["join", &laptop.assert_success(&["invite", "--same-owner"])]);
    desk.start();
    store_results(&laptop, 520, 5000);
    wait_until("the desk lists them", || {
        desk.assert_success(&["ps", "--all"]).lines().count() == 522
    });
    assert_results_listed(&desk, 520, 5000, || {});
}

#[test]
fn undelivered_results_count_against_their_owner_until_they_are_delivered() {
    let [mut visited, mut laptop, other] = start_network(["box", "laptop", "other"]);
    visited.set_policy("[owner.laptop]\ntotal_memory = \"64MiB\"\ntotal_disk = \"10MiB\"\n");
    let script = "for {set count 0} {$count < 12} {incr count} {
            agent_submit box {string repeat x 6000000}
            agent_receive code text
            lappend codes $code
        }
        agent_receive code text
        agent_submit box {string repeat x 6000000}
        agent_receive code text
        list $codes $code";
    let id = run_with_home_off(&mut laptop, &visited, script);
    wait_until("the children have ended", || {
        let agents = visited.run_json(&["ps", "--here"]);
        agents.len() == 1
            && agents[0]["state"] == "receiving"
            && visited.run_json(&["audit"]).iter().filter(|it| it["owner"] == "laptop").count()
                >= 13
    });
    visited.sync_store();
    visited.restart();
    visited.assert_success(&["send", &id, "one more"]);
    wait_for_visitors_to_end(&visited);
    assert!(read_memory_bytes(&visited, "RssAnon") < 64 * MIB);
    assert_eq!(other.run_script("agent_jump box; puts [string length [string repeat x 9]]"), "9");
    let large = other.launch_detached("agent_jump box; string repeat x 6000000");
    assert_eq!(other.assert_success(&["wait", &large]).len(), 6_000_000);

    laptop.start();
    assert_eq!(laptop.assert_success(&["wait", &id]), "{0 1 1 1 1 1 1 1 1 1 1 1} 1");
    wait_until("all reports are home", || {
        laptop.assert_success(&["ps", "--all"]).lines().count() == 15
    });
    let agents = laptop.run_json(&["ps", "--all"]);
    let children: Vec<_> = agents.iter().filter(|agent| agent["parent"] == id).collect();
    assert_eq!(children[0]["result"].as_str().map(str::len), Some(6_000_000));
    for child in &children[1..] {
        assert_eq!(child["error"]["code"], "AGENT LIMIT");
        assert_mentions(child["error"]["message"].as_str().unwrap(), &["total_disk", "delivered"]);
    }

    wait_until("the delivered results are deleted", || count_blobs(&visited) == 0);
    let id = run_with_home_off(&mut laptop, &visited, "string repeat x 6000000");
    wait_for_visitors_to_end(&visited);
    laptop.start();
    assert_eq!(laptop.assert_success(&["wait", &id]).len(), 6_000_000);
}

#[test]
fn results_over_the_limit_wait_their_turn_while_the_home_is_reachable() {
    let [visited, laptop] = start_network(["box", "laptop"]);
    visited.set_policy("[owner.laptop]\ntotal_disk = \"1MiB\"\n");
    let script =
        "for {set count 0} {$count < 6} {incr count} {agent_submit box {string repeat x 2000000}}
        for {set count 0} {$count < 6} {incr count} {
            agent_receive code text; puts -nonewline \"$code/[string length $text] \"
        }";
    assert_eq!(laptop.run_script(script), "0/2000000 ".repeat(6));
}

#[test]
fn undelivered_output_and_mail_stay_on_disk_and_arrive_whole() {
    let [mut visited, mut laptop] = start_network(["box", "laptop"]);
    let reader = laptop.launch_detached(
        "for {set total 0} {$total < 20000000} {} {
            agent_receive code text; incr total [regexp -all y{100} [string range $text end-99 end]]
            incr total [expr {[string length $text] - 1}]
        }
        set total",
    );
    let script = format!(
        "for {{set count 0}} {{$count < 20}} {{incr count}} {{
            agent_submit box {{
                puts [string repeat x 1999999]; agent_send {reader} [string repeat y 1000000]; list
            }}
            agent_receive code text
        }}"
    );
    let id = run_with_home_off(&mut laptop, &visited, &script);
    wait_for_visitors_to_end(&visited);
    wait_for_heap_below(&visited, 40 * MIB);
    visited.sync_store();
    visited.restart();
    assert!(read_memory_bytes(&visited, "RssAnon") < 40 * MIB);
    laptop.start();
    assert_eq!(laptop.assert_success(&["wait", &reader]), "20000000");
    wait_until("all has been delivered", || count_blobs(&visited) == 0);
    assert_eq!(
        laptop.assert_success(&["logs", &id]).bytes().filter(|&byte| byte == b'x').count(),
        39_999_980
    );
}

#[test]
fn undelivered_mail_and_output_are_limited_too() {
    let [visited, mut laptop] = start_network(["box", "laptop"]);
    visited.set_policy("[owner.laptop]\ntotal_disk = \"2MiB\"\n");
    let reader = laptop.launch_detached("while 1 {agent_receive code text}");
    let script = format!(
        "while {{![catch {{agent_send {reader} [string repeat y 500000]}} message]}} {{}}
        puts $errorCode
        catch {{agent_submit box list}}; puts $errorCode
        puts [string repeat x 500000]"
    );
    let id = run_with_home_off(&mut laptop, &visited, &script);
    wait_for_visitors_to_end(&visited);
    laptop.start();
    assert_mentions(
        &laptop.assert_failure(&["wait", &id]),
        &["AGENT LIMIT", "total_disk", "delivered"],
    );
    assert_eq!(laptop.assert_success(&["logs", &id]).matches("AGENT LIMIT").count(), 2);
}

/// Returns a script that submits `child` to `host` until it fails, and prints the count and the
/// error class.
fn format_submit_loop(host: &str, child: &str) -> String {
    format!(
        "for {{set count 0}} {{![catch {{agent_submit {host} {child}}}]}} {{incr count}} {{}}
        puts \"$count [lindex $errorCode 1]\""
    )
}

#[test]
fn a_loop_of_submits_gets_the_whole_default_budget() {
    let [laptop] = start_network(["laptop"]);
    assert_eq!(laptop.run_script(&format_submit_loop("laptop", "-script list")), "1000 LIMIT");
}

#[test]
fn unused_shares_return_from_children_that_ended_or_still_run_on_any_host() {
    let [laptop, _box, _other] = start_network(["laptop", "box", "other"]);
    let run = |script: &str| laptop.assert_success(&["run", "--children", "150", "-e", script]);
    for child in ["exit", "{agent_receive code text}"] {
        assert_eq!(run(&format_submit_loop("laptop", child)), "150 LIMIT", "{child}");
        let remote_script = format!("agent_jump box; {}", format_submit_loop("other", child));
        assert_eq!(run(&remote_script), "150 LIMIT", "{child}");
    }
}

#[test]
fn shares_of_children_that_wait_for_a_host_return() {
    let [mut laptop] = start_network(["laptop"]);
    let mut absent = Host::init("box", &[]);
    enrol_hosts(&laptop, &mut [&mut absent]);
    absent.stop();
    laptop.restart();
    let script = format_submit_loop("box", "-wait list");
    assert_eq!(laptop.assert_success(&["run", "--children", "150", "-e", &script]), "150 LIMIT");
}

#[test]
fn used_and_reserved_shares_do_not_return() {
    let [laptop, _box] = start_network(["laptop", "box"]);
    // One child has a grandchild from its default share, and another reserves 5 descendants.
    let script = format!(
        "agent_submit box {{agent_submit box list; agent_receive code text; set code}}
        agent_receive code text; puts $code/$text
        agent_submit box -children 5 {{agent_receive code text}}
        {}",
        format_submit_loop("box", "exit")
    );
    assert_eq!(
        laptop.assert_success(&["run", "--children", "200", "-e", &script]),
        "0/0\n192 LIMIT"
    );
}
