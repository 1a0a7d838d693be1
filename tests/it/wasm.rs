//! Agents written in C, on real hosts.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use wayfare_test_support::guarded_hosts::GuardedHosts;
use wayfare_test_support::toolchain::compile_c;
use wayfare_test_support::{
    Host, assert_mentions, create_dial_out_member, get_source_path, start_network, wait_for_output,
    wait_until,
};

static PACKED_MODULE: LazyLock<Vec<u8>> =
    LazyLock::new(|| build_module("tests/scripts/agent.c", "-O0"));

fn build_module(file: &str, level: &str) -> Vec<u8> {
    let host = Host::new_uninitialized();
    host.write_file("in.wasm", compile_c(get_source_path(file), &[level]));
    assert_eq!(host.assert_success(&["pack", "in.wasm", "-o", "out.wasm"]), "");
    fs::read(host.resolve_path("out.wasm")).unwrap()
}

/// Writes the packed `tests/scripts/agent.c` as `agent.wasm` in the working directory of `host`.
fn install_module(host: &Host) -> &Host {
    host.write_file("agent.wasm", &*PACKED_MODULE);
    host
}

fn build_run_arguments<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [&["run", "agent.wasm"], args].concat()
}

fn launch_module(host: &Host, args: &[&str]) -> String {
    install_module(host).assert_success(&[&["run", "--detach", "agent.wasm"], args].concat())
}

const READ_MODULE: &str = "set module [read [open agent.wasm rb]]";

#[test]
fn a_program_jumps_from_the_bottom_of_a_deep_recursion_with_its_heap() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    assert_eq!(
        install_module(&alpha).assert_success(&build_run_arguments(&["deep", "beta"])),
        "2002000 from alpha on beta"
    );
}

/// Starts host `name` behind a TCP proxy. Returns it and a counter of the bytes that it receives.
fn start_metered_host(name: &str) -> (Host, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut host = Host::init(name, &["--advertise", &listener.local_addr().unwrap().to_string()]);
    host.start();
    let port: u16 = fs::read_to_string(host.home.join("port")).unwrap().trim().parse().unwrap();
    let forward_bytes = |mut from: TcpStream, mut to: TcpStream, count: Arc<AtomicUsize>| {
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = from.read(&mut bytes) {
                count.fetch_add(length, Ordering::Relaxed);
                to.write_all(&bytes[..length]).ok();
            }
            to.shutdown(std::net::Shutdown::Both).ok();
        })
    };
    let received = Arc::new(AtomicUsize::new(0));
    let count = received.clone();
    std::thread::spawn(move || {
        for caller in listener.incoming().flatten() {
            let Ok(host) = TcpStream::connect(("127.0.0.1", port)) else { return };
            forward_bytes(host.try_clone().unwrap(), caller.try_clone().unwrap(), Arc::default());
            forward_bytes(caller, host, count.clone());
        }
    });
    (host, received)
}

#[test]
fn a_module_is_sent_to_a_host_once() {
    let (beta, received) = start_metered_host("beta");
    let mut alpha = create_dial_out_member("alpha", &beta);
    alpha.start();
    alpha.run_script("agent_jump beta -wait");
    let [first, second] = ["1", "2"].map(|depth| {
        received.store(0, Ordering::Relaxed);
        assert_eq!(
            install_module(&alpha).assert_success(&build_run_arguments(&[
                "strain",
                "recursion",
                depth
            ])),
            "survived"
        );
        received.load(Ordering::Relaxed)
    });
    let size = PACKED_MODULE.len();
    assert!(first > size / 4 && second < size / 10, "{first} and {second} bytes for {size}");
}

#[test]
fn a_module_runs_with_no_host_under_any_name_and_as_a_job() {
    let without_home = Host::new_uninitialized();
    without_home.write_file("agent", &*PACKED_MODULE);
    assert_eq!(without_home.run_cli(&["run", "agent"]).status, Some(3));

    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let rows =
        install_module(&alpha).run_json(&["run", "--on", "all", "agent.wasm", "result", "fine"]);
    assert_eq!(rows.iter().filter(|row| row["result"] == "fine").count(), 2, "{rows:?}");
    let failed = alpha.run_cli(&["--json", "run", "--on", "all", "agent.wasm"]);
    assert_eq!(failed.stdout.matches("\"exit\":3").count(), 2, "{failed:?}");
}

#[test]
fn a_program_forks_submits_and_kills_children_in_both_languages() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let expected = "beta\ntwo words\ntcl beta {result {two words}}\n\
        1 exit status 3, from alpha on beta\n1\nalpha beta";
    assert_eq!(
        install_module(&alpha).assert_success(&build_run_arguments(&["family", "beta"])),
        expected
    );
}

#[test]
fn failures_have_their_statuses_and_files_input_and_the_environment_stay_behind() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let (input, mut typing) = std::io::pipe().unwrap();
    typing.write_all(b"more than one byte").unwrap();
    let mut command =
        install_module(&alpha).build_command(&build_run_arguments(&["errors", "agent.wasm"]));
    let result = wait_for_output(command.env("MOOD", "calm").stdin(input).spawn().unwrap());
    assert_eq!(result.stdout, "11111111 calm\n", "{result:?}");
}

#[test]
fn a_tcl_parent_exchanges_mail_and_meets_with_its_child() {
    let [alpha, _beta] = start_network(["alpha", "beta"]);
    let output = install_module(&alpha).run_script(&format!(
        "{READ_MODULE}
         set child [agent_submit beta -language wasm -args {{talk echo}} $module]
         agent_receive code text; set heard [list $code $text]
         agent_send {{beta echo}} żółć
         set meeting [agent_meet $child]
         agent_write $meeting ping; lappend heard [agent_read $meeting]; close $meeting
         lappend heard [agent_read [agent_accept who]]
         agent_receive code text; lappend heard $code $text
         catch {{agent_submit beta -language wasm nonsense}} reason
         puts $heard\\n[lrange $errorCode 0 1]:$reason"
    ));
    assert_mentions(&output, &["żółć\n", "7 named ping again 0 over\n", "REFUSED", "wayfare pack"]);
}

#[test]
fn file_access_is_checked_and_a_denial_suggests_the_allow_command() {
    let [alpha, beta] = start_network(["alpha", "beta"]);
    fs::create_dir(beta.resolve_path("drop")).unwrap();
    let (from, to) = (beta.write_file("secret", "contents"), beta.resolve_path("drop/copy"));
    let copy = build_run_arguments(&["copy", "beta", &from, to.to_str().unwrap()]);
    for (kind, what) in
        [("read", beta.resolve_path("secret")), ("write", beta.resolve_path("drop"))]
    {
        let denied = install_module(&alpha).run_cli(&copy);
        assert_eq!(denied.status, Some(4), "{denied:?}");
        assert_mentions(&denied.stderr, &["AGENT DENIED", &format!("wayfare allow alpha {kind}")]);
        assert!(!to.exists());
        beta.assert_success(&["allow", "alpha", kind, what.to_str().unwrap()]);
    }
    alpha.assert_success(&copy);
    assert_eq!(fs::read_to_string(&to).unwrap(), "contents");
}

#[test]
fn a_runaway_or_a_trap_ends_that_agent_alone() {
    let host = GuardedHosts::new("cpu = \"2s/h\"\nmemory = \"8MiB\"\noutput = \"10KiB\"");
    for (resource, within_limit, over_limit, words) in [
        ("cpu", "1000", "-1", &["AGENT LIMIT", "`cpu`"]),
        ("memory", "4", "-1", &["AGENT LIMIT", "`memory`"]),
        ("output", "2", "-1", &["AGENT LIMIT", "`output`"]),
        ("recursion", "1000", "-1", &["WASM TRAP", "beta"]),
        ("trap", "1", "0", &["WASM TRAP", "divide by zero"]),
    ] {
        assert_mentions(
            &install_module(&host.alpha)
                .assert_failure(&build_run_arguments(&["strain", resource, over_limit])),
            words,
        );
        host.assert_canary_alive();
        assert!(
            host.alpha
                .assert_success(&build_run_arguments(&["strain", resource, within_limit]))
                .ends_with("survived")
        );
    }
}

#[test]
fn infinite_loops_block_no_agent_survive_a_stop_and_can_be_inspected_and_killed() {
    let mut host = GuardedHosts::new("");
    let cores = std::thread::available_parallelism().unwrap().get();
    let ids: Vec<_> = (0..=cores).map(|_| launch_module(&host.beta, &["count", "begun"])).collect();
    ids.iter().for_each(|id| host.beta.wait_for_line(id, "begun"));
    host.assert_canary_alive();
    host.beta.stop();
    let journals = "SELECT max(part) FROM states";
    assert_eq!(host.beta.open_store().query_row(journals, [], |row| row.get(0)), Ok(0));
    host.beta.start();
    host.assert_canary_alive();
    for id in &ids {
        host.beta.wait_for_state(id, "running", "beta");
        assert_mentions(&host.beta.assert_success(&["inspect", id]), &["_start", "begun"]);
        host.beta.assert_success(&["kill", id]);
        assert_mentions(&host.beta.assert_failure(&["wait", id]), &["killed"]);
    }
}

#[test]
fn migrating_agents_report_each_jump_once_while_hosts_are_killed() {
    let mut hosts = start_network(["alpha", "beta", "gamma"]);
    let collector = install_module(&hosts[0]).launch_detached(&format!(
        "{READ_MODULE}
         for {{set i 0}} {{$i < 4}} {{incr i}} {{agent_submit alpha -language wasm -args {{rove 20}} $module}}
         for {{set ended 0}} {{$ended < 4}} {{}} {{
             set rover [agent_receive code text]
             switch $code {{2 {{lappend reports($rover) $text}} 0 {{incr ended}} default {{error $text}}}}
         }}
         join [lmap {{rover jumps}} [array get reports] {{set jumps}}] \\n"
    ));
    let printed = |home: &Host| home.assert_success(&["logs", &collector]).lines().count();
    // Kills are triggered by the agents' progress, so their count is independent of the machine's
    // speed.
    for (victim, milestone) in (0..3).cycle().zip((3..80).step_by(9)) {
        wait_until("the agents reach the next milestone", || printed(&hosts[0]) >= milestone);
        hosts[victim].restart();
    }
    let jumps: Vec<_> = (0..20).map(|jump| jump.to_string()).collect();
    assert_eq!(hosts[0].assert_success(&["wait", &collector]), vec![jumps.join(" "); 4].join("\n"));
    wait_until("all output is home", || printed(&hosts[0]) >= 80);
    assert_eq!(printed(&hosts[0]), 80);
}

#[test]
fn a_crash_repeats_no_write_and_loses_no_sleep_or_checkpoint() {
    let [mut alpha] = start_network(["alpha"]);
    alpha.write_file("gate", "");
    let [writer_agent, sleeping_agent, checkpoint] =
        [["ledger", "book"], ["nap", "3600"], ["checkpoint", "gate"]]
            .map(|args| launch_module(&alpha, &args));
    alpha.wait_for_state(&writer_agent, "receiving", "alpha");
    alpha.wait_for_state(&sleeping_agent, "sleeping", "alpha");
    wait_until("it is in the loop after the checkpoint", || {
        alpha.assert_success(&["inspect", &checkpoint]).contains("path_filestat_get")
    });
    alpha.sync_store();
    alpha.restart();
    alpha.assert_success(&["send", &writer_agent, "go"]);
    assert_eq!(alpha.assert_success(&["wait", &writer_agent]), "left behind");
    assert_eq!(fs::read_to_string(alpha.resolve_path("book")).unwrap(), "once\n");
    assert_eq!(alpha.assert_success(&["wait", &checkpoint]), "resumed");
    alpha.wait_for_state(&sleeping_agent, "sleeping", "alpha");
}

#[test]
fn a_damaged_image_ends_that_agent_alone() {
    let [mut alpha] = start_network(["alpha"]);
    let [damaged, intact] = ["one", "two"].map(|file| launch_module(&alpha, &["ledger", file]));
    for id in [&damaged, &intact] {
        alpha.wait_for_state(id, "receiving", "alpha");
    }
    alpha.stop();
    let (store, of_agent) = (alpha.open_store(), "agent = ?1 AND part = 0");
    let select = format!("SELECT bytes FROM states WHERE {of_agent}");
    let mut image: Vec<u8> = store.query_row(&select, [&damaged], |row| row.get(0)).unwrap();
    image[PACKED_MODULE.len() / 2] ^= 1;
    store
        .execute(&format!("UPDATE states SET bytes = ?2 WHERE {of_agent}"), (&damaged, image))
        .unwrap();
    alpha.start();
    assert_mentions(&alpha.assert_failure(&["wait", &damaged]), &["damaged"]);
    alpha.assert_success(&["send", &intact, "go"]);
    assert_eq!(alpha.assert_success(&["wait", &intact]), "left behind");
}

#[test]
fn bad_input_gets_a_message_that_says_what_to_do() {
    let host = Host::new_uninitialized();
    let compile = |name: &str, text: &str, flags: &[&str]| {
        host.write_file(name, compile_c(host.write_file("source.c", text), flags));
    };
    host.write_file("text.WASM", "puts hello");
    compile("plain.wasm", "int main(void) { return 0; }", &[]);
    compile("odd.wasm", "int f(void); int main(void) { return f(); }", &["-Wl,--allow-undefined"]);
    let vectors = "int __attribute__((vector_size(16))) v; int main(void) { v += v; }";
    compile("simd.wasm", vectors, &["-msimd128"]);
    let pack = |file| ["pack", file, "-o", "out.wasm"];
    for (words, expected_error) in [
        (&["run", "text.WASM"][..], "not a WebAssembly module. Make one with `clang"),
        (&pack("text.WASM"), "not a WebAssembly module. Make one with `clang"),
        (&["run", "plain.wasm"], "wayfare pack IN.wasm -o OUT.wasm"),
        (&pack("odd.wasm"), "unknown import, `env.f`"),
        (&pack("simd.wasm"), "unsupported feature (SIMD"),
        (&pack("absent.wasm"), "can't read absent.wasm"),
        (&["pack", "plain.wasm", "-o", "absent/out.wasm"], "can't write absent/out.wasm"),
    ] {
        assert_mentions(&host.assert_failure(words), &[expected_error]);
    }
    let run_without_path = |words: &[&str]| {
        wait_for_output(host.build_command(words).env("PATH", "").spawn().unwrap())
    };
    assert_mentions(
        &run_without_path(&pack("plain.wasm")).stderr,
        &["wasm-opt", "install binaryen"],
    );
    assert!(!host.resolve_path("out.wasm").exists());
    host.assert_success(&pack("plain.wasm"));
    assert_eq!(run_without_path(&["run", "out.wasm"]).status, Some(0));
}

#[test]
fn the_example_finds_the_nearest_stretch_on_several_hosts() {
    let [alpha, beta, gamma] = start_network(["alpha", "beta", "gamma"]);
    alpha.write_file("nearest.wasm", build_module("examples/nearest.c", "-O2"));
    let collection = |host: &Host, name: &str, length: usize, index: usize, pattern: [f64; 3]| {
        let mut series = vec![100.0; length];
        series[index..index + 3].copy_from_slice(&pattern);
        fs::create_dir(host.resolve_path("data")).unwrap();
        host.write_file(
            "data/a.f64",
            series.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>(),
        );
        host.write_file("data/notes.txt", "not numbers");
        format!("{name}:{}", host.resolve_path("data").display())
    };
    // The best match straddles two of the searcher's batches.
    let near = collection(&gamma, "gamma", 65_600, 65_535, [1.0, 2.5, 3.0]);
    let far = collection(&beta, "beta", 50, 7, [1.0, 2.0, 5.0]);
    let example = get_source_path("examples/nearest.tcl");
    let search = ["run", &example, "nearest.wasm", "1 2 3", &far, &near];

    beta.assert_success(&["allow", "alpha", "read", beta.resolve_path("data").to_str().unwrap()]);
    let partial = alpha.run_cli(&search);
    assert_eq!(partial.stdout, format!("{far}/a.f64 at 7, distance 2\n"), "{partial:?}");
    assert_mentions(&partial.stderr, &["not searched:\ngamma", "wayfare allow alpha read"]);
    gamma.assert_success(&["allow", "alpha", "read", gamma.resolve_path("data").to_str().unwrap()]);
    assert_eq!(alpha.assert_success(&search), format!("{near}/a.f64 at 65535, distance 0.5"));
}

/// Returns a host on which `program.wasm` is the C source `text`, compiled with `flags` and packed.
fn create_host_with_program(text: &str, flags: &[&str]) -> Host {
    let host = Host::new_uninitialized();
    let source = format!("#include <wayfare.h>\n#include <fcntl.h>\n#include <unistd.h>\n{text}");
    host.write_file("in.wasm", compile_c(host.write_file("source.c", source), flags));
    host.assert_success(&["pack", "in.wasm", "-o", "program.wasm"]);
    host
}

#[test]
fn a_stack_that_overflows_traps_and_overwrites_nothing() {
    let text = "static volatile int table[20000];
        __attribute__((noinline)) int down(int depth) {
            volatile int frame[20];
            for (int i = 0; i < 20; i++) frame[i] = depth;
            return (depth < 1000 ? down(depth + 1) : 0) + frame[3];
        }
        int main(void) {
            int sum = down(1);
            for (int i = 0; i < 20000; i++) sum += table[i];
            printf(\"%d\\n\", sum);
        }";
    for flags in [&["-O2"][..], &["-O0"], &["-Wl,--stack-first"]] {
        assert_mentions(
            &create_host_with_program(text, flags).assert_failure(&["run", "program.wasm"]),
            &["stack-size"],
        );
    }
    for flag in ["-Wl,-z,stack-size=200000", "-Wl,-z,stack-size=200000,--stack-first"] {
        assert_eq!(
            create_host_with_program(text, &["-O2", flag]).assert_success(&["run", "program.wasm"]),
            "500500"
        );
    }
}

#[test]
fn paths_resolve_against_chdir_open_directories_and_attachments() {
    let text = r#"int main(void) {
        char word[9] = "";
        int folder = open("inner", O_RDONLY);
        printf("%d ", (int)read(openat(folder, "data", O_RDONLY), word, 8));
        printf("%d ", chdir("inner") + remove("data"));
        printf("%s %d\n", fgets(word, 9, fopen(agent_file("data"), "r")), !agent_file("other"));
    }"#;
    let host = create_host_with_program(text, &["-O2"]);
    fs::create_dir(host.resolve_path("inner")).unwrap();
    host.write_file("data", "outer");
    host.write_file("inner/data", "abc");
    assert_eq!(host.assert_success(&["run", "--file", "data", "program.wasm"]), "3 0 outer 1");
    assert!(host.resolve_path("data").exists() && !host.resolve_path("inner/data").exists());
}
