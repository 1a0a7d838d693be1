//! The cost of runaway agents to other agents and to their host: `scripts/bench runaways`.
//!
//! Visitors that never terminate, several per core, share a host with two agents that exchange
//! messages. Then their CPU limit is lowered, and the time until all have ended is measured.

use std::time::Instant;

use wayfare_test_support::bench::{
    format_number, print_heading, print_row, read_peak_resident_bytes,
};
use wayfare_test_support::guarded_hosts::{GuardedHosts, build_visit_script};
use wayfare_test_support::{Host, assert_mentions, wait_until};

const LIMIT_MIB: usize = 64;
const ROUND_TRIPS: usize = 1000;

/// Each is repeated without end, by an agent that holds half of its memory limit.
const RUNAWAYS: [&str; 5] = [
    "incr n",
    "string match *[string repeat ? 500000]b [string repeat a 1000000]",
    r"regexp {^(a*)(a*)(a*)(a*)\1\2\3\4b$} [string repeat a 201]b",
    "expr {3 ** 5000000 > 1}",
    "lsort -dictionary [split [string repeat {b a c } 50000]]",
];

/// Prints the median, the 99th percentile and the longest of the round trips, in milliseconds.
const PING_PONG: &str = "
    set partner [agent_submit beta {
        while {[set sender [agent_receive code text]] ne {} && !$code} {agent_send $sender $text}
    }]
    for {set n 0} {$n < $argv} {incr n} {
        agent_sleep 0.002
        set start [clock microseconds]
        agent_send $partner ping; agent_receive code text
        lappend times [expr {([clock microseconds] - $start) / 1000.0}]
    }
    agent_send $partner 1 stop
    set times [lsort -real $times]
    puts [lmap part {0.5 0.99 0.9999} {lindex $times [expr {int($part * $argv)}]}]";

fn print_latencies(label: &str, host: &Host) {
    let times = host.assert_success(&["run", "-e", PING_PONG, &ROUND_TRIPS.to_string()]);
    let times = times.split(' ').map(|time| time.parse().unwrap());
    let peak_mebibytes = read_peak_resident_bytes(host) / f64::from(1 << 20);
    print_row(label, &times.chain([peak_mebibytes]).map(format_number).collect::<Vec<_>>());
}

fn main() {
    let count = 5 * std::thread::available_parallelism().unwrap().get();
    let memory = format!("memory = \"{LIMIT_MIB}MiB\"\ntotal_memory = \"1TiB\"");
    let host =
        GuardedHosts::without_rlimit(&format!("{memory}\ncpu = \"1h/h\"\ntotal_cpu = \"1000h/h\""));
    print_heading(&[
        "A neighbour's round trip",
        "Median, ms",
        "99th percentile",
        "Longest",
        "Peak MiB",
    ]);
    print_latencies("Alone", &host.beta);

    let load = format!("set load [string repeat x {}]", LIMIT_MIB << 19);
    let launch = |body| {
        host.alpha.launch_detached(&build_visit_script(&format!(
            "{load}; puts begun; while 1 {{{body}}}"
        )))
    };
    let ids: Vec<_> = RUNAWAYS.iter().cycle().take(count).map(launch).collect();
    for id in &ids {
        wait_until("the agent has started", || host.alpha.assert_success(&["logs", id]) == "begun");
    }
    print_latencies(
        &format!("Beside {count} runaways, limited to {LIMIT_MIB} MiB each"),
        &host.beta,
    );

    let start = Instant::now();
    host.set_policy(&format!("{memory}\ncpu = \"1ms/h\""));
    for id in &ids {
        assert_mentions(&host.alpha.assert_failure(&["wait", id]), &["`cpu` limit"]);
    }
    println!("\nAll had ended {:.2?} after their limit was lowered.", start.elapsed());
}
