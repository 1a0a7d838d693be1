//! Compares a host with other systems and with lower bounds, as ratios from one run: `scripts/bench
//! peers`.
//!
//! Name arguments select among the [`PARTS`]. A numeric argument divides the amount of work.

mod baseline;
mod erlang;

use std::process::{Command, Stdio};

use wayfare_test_support::bench::{
    IdleAgents, PERMISSIVE_POLICY, format_number, get_divisor, is_selected, measure_interleaved,
    measure_seconds, print_heading, print_row,
};
use wayfare_test_support::proxy::ProxiedHosts;
use wayfare_test_support::{Host, start_network};

use baseline::Baseline;
use erlang::Erlang;

const PARTS: [(&str, fn()); 6] = [
    ("jump", measure_jump),
    ("together", measure_concurrent_jumps),
    ("round_trip", measure_round_trip),
    ("idle", measure_idle_memory),
    ("start", measure_startup),
    ("revisit", measure_repeat_visit),
];
const ROUNDS: usize = 9;

/// Prints the microseconds taken by `$argv` jumps.
const JUMPER: &str = "
    agent_jump beta; agent_jump alpha
    set start [clock microseconds]
    for {set n 0} {$n < $argv} {incr n 2} {agent_jump beta; agent_jump alpha}
    puts [expr {[clock microseconds] - $start}]";

/// Like `JUMPER`, with a request after each jump that waits for admission, and therefore for a
/// commit.
const REQUESTING_JUMPER: &str = "
    agent_jump beta; agent_jump alpha
    set start [clock microseconds]
    for {set n 0} {$n < $argv} {incr n 2} {
        agent_jump beta; agent_info hosts; agent_jump alpha; agent_info hosts
    }
    puts [expr {[clock microseconds] - $start}]";

/// Prints the microseconds in which `agents` agents make `jumps` jumps each, from launch to result.
const CONCURRENT_JUMPERS: &str = "
    lassign $argv agents jumps
    set start [clock microseconds]
    for {set i 0} {$i < $agents} {incr i} {
        agent_submit alpha -children 0 -vars jumps {
            for {set n 0} {$n < $jumps} {incr n 2} {agent_jump beta; agent_jump alpha}
        }
    }
    for {set i 0} {$i < $agents} {incr i} {agent_receive code text; if {$code} {error $text}}
    puts [expr {[clock microseconds] - $start}]";

/// Prints the microseconds taken by `$argv` round trips.
const PINGER: &str = "
    set meeting [agent_meet [agent_submit beta {
        set meeting [agent_accept who]
        catch {while 1 {agent_write $meeting [agent_read $meeting]}}
    }]]
    set start [clock microseconds]
    for {set n 0} {$n < $argv} {incr n} {agent_write $meeting ping; agent_read $meeting}
    puts [expr {[clock microseconds] - $start}]";

const JSON_VISITOR: &str = r#"
    package require json
    agent_jump far
    puts [json::json2dict "{\"visit\": $argv}"]"#;

fn print_latencies(label: &str, unit: &str, ours: f64, (peer, theirs): (&str, f64), goal: &str) {
    let amount = |value| format!("{} {unit}", format_number(value));
    print_row(
        label,
        &[amount(ours), peer.into(), amount(theirs), format_number(ours / theirs), goal.into()],
    );
}

fn create_host_pair() -> [Host; 2] {
    let hosts = start_network(["alpha", "beta"]);
    hosts.iter().for_each(|host| host.set_policy(PERMISSIVE_POLICY));
    hosts
}

/// Returns the microseconds that `script` prints, divided by the product of `counts`.
fn measure_mean_micros(host: &Host, script: &str, counts: &[u32]) -> f64 {
    let words: Vec<_> = counts.iter().map(u32::to_string).collect();
    let words = ["run", "-e", script].into_iter().chain(words.iter().map(String::as_str));
    let micros: f64 = host.assert_success(&words.collect::<Vec<_>>()).parse().unwrap();
    micros / f64::from(counts.iter().product::<u32>())
}

fn measure_jump() {
    let ([alpha, _beta], baseline, count) =
        (create_host_pair(), Baseline::new(), 1000 / get_divisor());
    let [ours, with_request, commit, round_trip] = measure_interleaved(
        ROUNDS,
        [
            &mut || measure_mean_micros(&alpha, JUMPER, &[count]),
            &mut || measure_mean_micros(&alpha, REQUESTING_JUMPER, &[count]),
            &mut || baseline.measure_commit_micros(count),
            &mut || baseline.measure_round_trip_micros(count),
        ],
    );
    let bound_label =
        format!("two commits of {commit:.0} µs and a round trip of {round_trip:.0} µs");
    let lower_bound = 2.0 * commit + round_trip;
    print_latencies("A durable jump", "µs", ours, (&bound_label, lower_bound), "at most 3");
    print_latencies(
        "The same, and a request to each host",
        "µs",
        with_request,
        ("the same", lower_bound),
        "",
    );
}

fn measure_concurrent_jumps() {
    let ([alpha, _beta], agents) = (create_host_pair(), 1000 / get_divisor());
    let [many, one] = measure_interleaved(
        3,
        [&mut || 1e6 / measure_mean_micros(&alpha, CONCURRENT_JUMPERS, &[agents, 40]), &mut || {
            1e6 / measure_mean_micros(&alpha, JUMPER, &[2000 / get_divisor()])
        }],
    );
    let label = format!("Durable jumps, {agents} agents at once");
    print_latencies(&label, "a second", many, ("one agent", one), "at least 3");
}

fn measure_round_trip() {
    let ([alpha, _beta], erlang, count) =
        (create_host_pair(), Erlang::compile(), 10_000 / get_divisor());
    let [_echo, mut pinger] = erlang.start_node_pair();
    let [ours, theirs] = measure_interleaved(
        ROUNDS,
        [&mut || measure_mean_micros(&alpha, PINGER, &[count]), &mut || {
            pinger.measure(count) / f64::from(count)
        }],
    );
    print_latencies(
        "A round trip in a meeting",
        "µs",
        ours,
        ("Erlang, unencrypted", theirs),
        "at most 2",
    );
}

fn measure_idle_memory() {
    let (count, erlang) = (100_000 / get_divisor(), Erlang::compile());
    let mut node = erlang.start_node("idle", "");
    node.measure(1);
    let empty = node.read_resident_bytes();
    assert!(node.measure(count) > f64::from(count));
    let theirs = node.read_resident_bytes() - empty;
    let agents = IdleAgents::launch(count);
    let ours = agents.measure_memory_growth();
    agents.ping_newest();
    let [ours, theirs] = [ours, theirs].map(|bytes| bytes / 1024.0 / f64::from(count));
    let label = format!("Memory of an idle agent, one of {count}");
    print_latencies(&label, "KiB", ours, ("an Erlang process", theirs), "at most 12 KiB");
}

fn measure_startup() {
    let (uninitialized, [serving]) = (Host::new_uninitialized(), start_network(["alpha"]));
    let mut tclsh = Command::new("tclsh8.6");
    tclsh.arg(uninitialized.write_file("empty.tcl", ""));
    let [mut alone, mut served] =
        [&uninitialized, &serving].map(|host| host.build_command(&["run", "-e", ""]));
    let millis = |command: &mut Command| {
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::inherit());
        1e3 * measure_seconds(|| assert!(command.status().unwrap().success()))
    };
    let [alone, served, tclsh] = measure_interleaved(
        200 / get_divisor() as usize,
        [&mut || millis(&mut alone), &mut || millis(&mut served), &mut || millis(&mut tclsh)],
    );
    for (variant, ours) in [("with no host", alone), ("on a serving host", served)] {
        let label = format!("`wayfare run` of an empty script, {variant}");
        print_latencies(&label, "ms", ours, ("tclsh", tclsh), "at most 2");
    }
}

fn measure_repeat_visit() {
    let hosts = ProxiedHosts::start();
    let [first, second] = ["1", "2"].map(|visit| {
        let ([sent, _], output) = hosts.measure_traffic(&[JSON_VISITOR, visit]);
        assert_eq!(output, format!("visit {visit}"));
        sent as f64
    });
    let label = "Sent for a repeat visit with tcllib's json";
    print_latencies(label, "bytes", second, ("the first visit", first), "at most 0.25");
}

fn main() {
    print_heading(&["Measure", "Wayfare", "Beside", "Which takes", "Ratio", "Goal"]);
    PARTS.iter().filter(|(name, _)| is_selected(name)).for_each(|(_, part)| part());
}
