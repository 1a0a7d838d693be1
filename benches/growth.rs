//! The cost of a tenfold increase in size: `scripts/bench growth`.
//!
//! Name arguments select among the [`PARTS`]. A numeric argument divides the sizes.

use wayfare_test_support::bench::{
    IdleAgents, PERMISSIVE_POLICY, format_number, get_divisor, is_selected, measure_seconds,
    print_heading, print_ratio_row, print_row, read_peak_resident_bytes, read_resident_bytes,
};
use wayfare_test_support::{Host, start_network, wait_until};

const PARTS: [(&str, fn()); 3] = [
    ("state", measure_state_growth),
    ("agents", measure_agent_growth),
    ("hosts", measure_host_growth),
];

/// Builds a list of `$argv` random 1,000-byte strings. Prints the milliseconds of a jump with that
/// list, and of the jump back.
const LARGE_STATE_SCRIPT: &str = r#"
    set random [open /dev/urandom rb]
    for {set n 0} {$n < $argv} {incr n} {lappend state [binary encode base64 [read $random 750]]}
    close $random
    foreach host {beta alpha} {
        set start [clock microseconds]
        agent_jump $host -wait
        lappend times [expr {([clock microseconds] - $start) / 1000.0}]
    }
    puts $times"#;

/// Prints the milliseconds that it takes to visit every host.
const TOUR_SCRIPT: &str = "
    set start [clock microseconds]
    foreach host [agent_info hosts] {agent_jump $host -wait}
    puts [expr {([clock microseconds] - $start) / 1000.0}]";

fn measure_state_growth() {
    let sizes = [1000, 10_000, 100_000].map(|size| size / get_divisor());
    let [small, medium, large] = sizes.map(|size| {
        let hosts = start_network(["alpha", "beta"]);
        hosts.iter().for_each(|host| host.set_policy(PERMISSIVE_POLICY));
        hosts[0].run_script("agent_jump beta -wait");
        let empty = hosts.each_ref().map(read_peak_resident_bytes);
        let times = hosts[0].assert_success(&["run", "-e", LARGE_STATE_SCRIPT, &size.to_string()]);
        let (out, back) = times.split_once(' ').unwrap();
        let grown = |index: usize| (read_peak_resident_bytes(&hosts[index]) - empty[index]) / 1e6;
        [out.parse().unwrap(), back.parse().unwrap(), grown(0).max(grown(1))]
    });
    let [a, b, c] = sizes.map(|size| format!("{} MB", f64::from(size) / 1000.0));
    print_heading(&["An agent's state", &a, &b, &c, "First step", "Second step"]);
    let measures = ["A jump, ms", "The jump back, ms", "Peak memory of a host, MB"];
    for (n, label) in measures.iter().enumerate() {
        let [small, medium, large] = [small[n], medium[n], large[n]];
        print_row(
            label,
            &[small, medium, large, medium / small, large / medium].map(format_number),
        );
    }
}

fn measure_agent_growth() {
    let counts = [10_000, 100_000].map(|count| count / get_divisor());
    let measures = [
        "Launching them, s",
        "Memory when idle, MB",
        "A restart after a crash, until the host is ready, s",
        "The same, until the last agent answers, s",
        "Memory after that, MB",
        "A message to each and its answer, s",
    ];
    print_comparison("Agents on a host", counts, measures, |count| {
        let mut agents = IdleAgents::launch(count);
        let idle = agents.measure_memory_growth() / 1e6;
        agents.host.crash();
        let ready = measure_seconds(|| agents.host.start());
        let answered = ready + measure_seconds(|| agents.ping_newest());
        let restarted = agents.measure_memory_growth() / 1e6;
        [
            agents.launch_seconds,
            idle,
            ready,
            answered,
            restarted,
            measure_seconds(|| agents.ping_all()),
        ]
    });
}

fn measure_host_growth() {
    let counts = [10, 100].map(|count| (count / get_divisor()).max(2));
    let measures = [
        "Enrolling and starting them, s",
        "`run --on all`, first time, ms",
        "A tour of them all, first time, ms",
        "Memory of the founder, MB",
    ];
    print_comparison("Hosts, all on one machine", counts, measures, |count| {
        let ([founder], mut members) = (start_network(["host0"]), Vec::new());
        let enrolment = measure_seconds(|| {
            for number in 1..count {
                let mut member = Host::init(&format!("host{number}"), &[]);
                member.join(&founder);
                member.start();
                members.push(member);
            }
            let knows_all = |host: &Host| host.run_json(&["hosts"]).len() == count as usize;
            members
                .iter()
                .for_each(|host| wait_until("all members know each other", || knows_all(host)));
        });
        let job = measure_seconds(|| {
            drop(founder.assert_success(&["run", "--on", "all", "-e", "set agent(hops)"]))
        });
        [
            enrolment,
            job * 1e3,
            founder.run_script(TOUR_SCRIPT).parse().unwrap(),
            read_resident_bytes(&founder) / 1e6,
        ]
    });
}

fn print_comparison<const N: usize>(
    label: &str,
    counts: [u32; 2],
    measures: [&str; N],
    measure: impl Fn(u32) -> [f64; N],
) {
    let [few, many] = counts.map(measure);
    print_heading(&[label, &counts[0].to_string(), &counts[1].to_string(), "Ratio"]);
    (0..N).for_each(|n| print_ratio_row(measures[n], few[n], many[n]));
}

fn main() {
    PARTS.iter().filter(|(name, _)| is_selected(name)).for_each(|(_, part)| part());
}
