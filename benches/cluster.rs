//! Many hosts on a cluster of three NATS servers, all on this machine: `scripts/bench
//! cluster[:HOSTS[:JUMPS]]`, by default 200 hosts and 50 jumps for each.
//!
//! Each host launches one agent, which jumps to random hosts. The last rows extrapolate to 10,000
//! hosts, as docs/deployment.md explains.

use std::fs;
use std::time::{Duration, SystemTime};

use wayfare_test_support::servers::{Nats, Server};
use wayfare_test_support::{Host, start_and_join, wait_until};

const PROJECTED_HOST_COUNT: f64 = 10_000.0;
const IDLE_TIME: Duration = Duration::from_secs(10);

/// Waits for the common start time, and returns the time at which its jumps finished.
const RANDOM_WALK_SCRIPT: &str = "
    lassign $argv hosts jumps
    agent_receive code start
    after [expr {max(0, $start - [clock milliseconds])}]
    while {$agent(hops) < $jumps} {agent_jump h[expr {int(rand() * $hosts)}] -wait}
    clock milliseconds
";

/// Returns `field` of `/proc/{pid}/{file}`, converted from kB to MiB.
fn read_mebibytes(pid: u32, file: &str, field: &str) -> f64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

fn sum_memory(pids: &[u32], field: &str) -> f64 {
    pids.iter().map(|&pid| read_mebibytes(pid, "status", field)).sum()
}

/// Returns the total CPU time of `pids` in milliseconds. Linux reports it in 10 ms ticks.
fn sum_cpu_millis(pids: &[u32]) -> f64 {
    let ticks = |pid| {
        let text = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
        let fields = text.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
        fields.map(|field| field.parse::<f64>().unwrap()).sum::<f64>()
    };
    pids.iter().map(ticks).sum::<f64>() * 10.0
}

fn get_unix_millis() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis()
}

fn main() {
    let mut numbers = std::env::args().skip(1).filter_map(|word| word.parse::<u32>().ok());
    let (count, jumps) = (numbers.next().unwrap_or(200).max(2), numbers.next().unwrap_or(50));
    let nats = Nats::start(3);
    let servers: Vec<_> = nats.servers.iter().map(Server::read_pid).collect();
    let empty_server = sum_memory(&servers, "RssAnon:") / 3.0;

    let hosts: Vec<_> =
        start_and_join((0..count).map(|number| nats.create_host(&format!("h{number}"))).collect());
    let pids: Vec<_> = hosts.iter().map(|host| host.get_pid().as_raw_pid() as u32).collect();
    let before = sum_cpu_millis(&servers);
    std::thread::sleep(IDLE_TIME);
    let idle_cores = (sum_cpu_millis(&servers) - before) / IDLE_TIME.as_millis() as f64;
    let idle_server = sum_memory(&servers, "RssAnon:") / 3.0;

    let launch = |host: &Host| {
        let script = host.write_file("walker.tcl", RANDOM_WALK_SCRIPT);
        host.assert_success(&["run", "--detach", &script, &count.to_string(), &jumps.to_string()])
    };
    let launch_time = get_unix_millis();
    let agents: Vec<_> = hosts.iter().map(|host| (host, launch(host))).collect();
    // Sending the start time to all agents takes no longer than launching them did.
    let start = 2 * get_unix_millis() - launch_time + 1000;
    for (host, id) in &agents {
        host.assert_success(&["send", id, &start.to_string()]);
    }
    wait_until("the start time has passed", || get_unix_millis() >= start);
    let before = (sum_cpu_millis(&pids), sum_cpu_millis(&servers));
    let finish = |(host, id): &(&Host, String)| {
        let output = host.build_command(&["wait", id]).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        text.trim().parse::<u128>().unwrap_or_else(|_| panic!("{id} failed: {output:?}"))
    };
    let seconds = (agents.iter().map(finish).max().unwrap() - start) as f64 / 1000.0;
    let (count, all_jumps) = (f64::from(count), f64::from(count * jumps));
    let (host_time, server_time) =
        (sum_cpu_millis(&pids) - before.0, sum_cpu_millis(&servers) - before.1);
    let server_per_host = (idle_server - empty_server) / count;

    let row = |label: &str, value: f64, unit: &str| println!("| {label} | {value:.2} {unit} |");
    println!("| {count} hosts, {jumps} jumps each | Measured |\n|---|---|");
    row("Jumps", all_jumps / seconds, "a second");
    row("Memory of a host, resident", sum_memory(&pids, "VmRSS:") / count, "MiB");
    row("Of that, its own and not the program's", sum_memory(&pids, "RssAnon:") / count, "MiB");
    row("CPU of the two hosts for a jump", host_time / all_jumps, "ms");
    row("CPU of the three servers for a jump (J)", server_time / all_jumps, "ms");
    row(
        "CPU of the three servers for an idle host (I)",
        idle_cores / count * 1000.0,
        "ms a second",
    );
    row("Memory of a server for a host (M)", server_per_host, "MiB");
    println!("\n| For 10,000 hosts, each server needs | Worked out |\n|---|---|");
    row("Memory: 10,000 × M", PROJECTED_HOST_COUNT * server_per_host / 1024.0, "GiB");
    row("CPU while idle: 10,000 × I ÷ 3", PROJECTED_HOST_COUNT * idle_cores / count / 3.0, "cores");
    let busy = PROJECTED_HOST_COUNT / 60.0 * server_time / all_jumps / 1000.0 / 3.0;
    row("More CPU for a jump a minute from each host: 10,000 ÷ 60 × J ÷ 3", busy, "cores");
}
