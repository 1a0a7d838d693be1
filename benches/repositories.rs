//! The cost of repositories on real hosts, as ratios from one run: `scripts/bench repositories`.
//!
//! The cost of a small change should be independent of the group's size, a vote should be fast for
//! any number of members, and import time should be linear. A numeric argument divides the sizes.

use std::fmt::Write;
use std::time::Instant;

use wayfare_test_support::bench::{
    get_divisor, measure_interleaved, print_heading, print_ratio_row, read_peak_resident_bytes,
};
use wayfare_test_support::{Host, start_network, wait_until};

const RULES: &str = "@prefix : <http://example.org/inventory/> .
    @prefix owl: <http://www.w3.org/2002/07/owl#> .
    :rack a owl:FunctionalProperty . :serial a owl:InverseFunctionalProperty .
    :Machine owl:disjointWith :Rack .\n";

/// Joins `lab`, and times each change from its `achieve` to its result. Prints the median in
/// microseconds.
const PROPOSER: &str = r#"
    agent_name -global proposer
    proc request {verb content} {
        agent_send lab "($verb :sender proposer :reply-with i[incr ::count] :content $content)"
        while 1 {
            agent_receive code text
            if {[string match "(error*" $text]} {error $text}
            if {[string match "(notify*" $text]} return
            if {[regexp {^\(ask-all :reply-with (n\d+)} $text -> call]} {
                agent_send lab "(reply :sender proposer :in-reply-to $call :content accept)"
            }
        }
    }
    request register lab
    for {set i 0} {$i < 31} {incr i} {
        set start [clock microseconds]
        request achieve "\"<http://example.org/new$start> <http://example.org/inventory/rack> $i .\""
        lappend times [expr {[clock microseconds] - $start}]
    }
    request leave ()
    puts [lindex [lsort -integer $times] 15]
"#;

/// A host with the group `lab`, into which four triples a machine have been imported.
struct Lab {
    host: Host,
    import_seconds: f64,
    peak_megabytes: f64,
}

impl Lab {
    fn with_triples(triples: u32) -> Self {
        let [host] = start_network(["alpha"]);
        let mut turtle = RULES.to_owned();
        for n in 0..triples / 4 {
            let rack = n / 40;
            writeln!(turtle, ":m{n} a :Machine; :rack :r{rack}; :serial {n}; :note \"Unit {n}\" .")
                .unwrap();
        }
        let file = host.write_file("inventory.ttl", turtle);
        host.assert_success(&["repo", "create", "lab", "--group"]);
        let (before, start) = (read_peak_resident_bytes(&host), Instant::now());
        host.assert_success(&["repo", "add", "lab", &file]);
        let import_seconds = start.elapsed().as_secs_f64();
        Self {
            import_seconds,
            peak_megabytes: (read_peak_resident_bytes(&host) - before) / 1e6,
            host,
        }
    }
}

fn measure_change_milliseconds(host: &Host) -> f64 {
    host.run_script(PROPOSER).parse::<f64>().unwrap() / 1000.0
}

/// Times a vote among `count` members. All except the proposer are on two other hosts.
fn measure_vote_milliseconds(count: u32) -> f64 {
    let hosts = start_network(["alpha", "beta", "gamma"]);
    hosts[0].assert_success(&["repo", "create", "lab", "--group"]);
    for number in 1..count {
        let (host, name) = (&hosts[1 + number as usize % 2], format!("member{number}"));
        host.assert_success(&["repo", "create", &name, "--accept", "auto", "--take", "auto"]);
        host.assert_success(&["repo", "register", &name, "lab"]);
    }
    let members = || hosts[0].run_json(&["repo", "members", "lab"]).len();
    wait_until("all are admitted", || members() + 1 == count as usize);
    measure_change_milliseconds(&hosts[0])
}

fn print_size_heading(unit: &str, small: u32, big: u32) {
    print_heading(&[unit, &small.to_string(), &big.to_string(), "Ratio"]);
}

fn main() {
    let divisor = get_divisor();
    let sizes = [1000, 100_000, 1_000_000].map(|size| size / divisor);
    let [small, medium, big] = sizes.map(Lab::with_triples);

    print_size_heading("Triples imported", sizes[1], sizes[2]);
    print_ratio_row("Time, s", medium.import_seconds, big.import_seconds);
    print_ratio_row("Peak memory of the host, MB", medium.peak_megabytes, big.peak_megabytes);

    print_size_heading("Triples held", sizes[0], sizes[2]);
    let [in_small, in_big] = measure_interleaved(
        5,
        [&mut || measure_change_milliseconds(&small.host), &mut || {
            measure_change_milliseconds(&big.host)
        }],
    );
    print_ratio_row("A change of one triple, ms", in_small, in_big);
    drop((small, medium, big));

    let counts = [10, 100].map(|count| (count / divisor).max(2));
    print_size_heading("Members", counts[0], counts[1]);
    print_ratio_row(
        "A vote, ms",
        measure_vote_milliseconds(counts[0]),
        measure_vote_milliseconds(counts[1]),
    );
}
