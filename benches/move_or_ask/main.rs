//! Compares migration with remote calls: `scripts/bench move_or_ask`.
//!
//! Documents are searched by a migrating agent, by remote calls and by copying them, at several
//! link latencies. Each time is compared with the cost formula's prediction, and plotted in
//! `move-or-ask.svg`.

mod formula;
mod trial;

use std::fmt::Write;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use wayfare_test_support::bench::{compute_median, format_number, print_heading, print_row};
use wayfare_test_support::proxy::LinkProfile;

use formula::Formula;
use trial::{Case, DOCUMENTS, Strategy, Testbed};

const ROUND_TRIP_MILLIS: [f64; 6] = [1.0, 3.0, 10.0, 30.0, 100.0, 300.0];
const MEGABITS: f64 = 10.0;
const MATCH_COUNTS: [u32; 3] = [1, 10, DOCUMENTS];

/// The measured and predicted seconds of each strategy.
type Times = [[f64; 2]; 3];

fn build_link_profile(round_trip_millis: f64, megabits: f64) -> LinkProfile {
    let round_trip = Duration::from_secs_f64(round_trip_millis / 1e3);
    LinkProfile { round_trip, bytes_per_second: megabits * 1e6 / 8.0 }
}

fn measure_case(testbed: &Testbed, formula: &Formula, case: Case) -> Times {
    Strategy::ALL.map(|strategy| {
        [testbed.measure_search(strategy, case).seconds, formula.predict(strategy, case)]
    })
}

/// Measures every case. The searches mostly wait, so each latency has its own hosts and all run
/// concurrently.
fn sweep_latencies(formula: &Formula) -> Vec<(Case, Times)> {
    let testbeds =
        ROUND_TRIP_MILLIS.map(|millis| (Testbed::new(), build_link_profile(millis, MEGABITS)));
    std::thread::scope(|scope| {
        let runs = testbeds.each_ref().map(|(testbed, link)| {
            let cases = MATCH_COUNTS.map(|match_count| Case::new(*link, match_count));
            scope.spawn(move || cases.map(|case| (case, measure_case(testbed, formula, case))))
        });
        runs.into_iter().flat_map(|run| run.join().unwrap()).collect()
    })
}

fn plot_results(results: &[(Case, Times)]) {
    let percent = |match_count| (f64::from(100 * match_count) / f64::from(DOCUMENTS)).to_string();
    let mut script =
        format!("percentages = {:?}\n$times << END\n", MATCH_COUNTS.map(percent).join(" "));
    for match_count in MATCH_COUNTS {
        for (case, times) in results.iter().filter(|(case, _)| case.match_count == match_count) {
            let millis = case.link.round_trip.as_secs_f64() * 1e3;
            let times: Vec<_> = times.as_flattened().iter().map(f64::to_string).collect();
            writeln!(script, "{} {millis} {}", percent(match_count), times.join(" ")).unwrap();
        }
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("move-or-ask.gp");
    fs::write(&path, script + "END\n" + include_str!("plot.gp")).unwrap();
    let svg_file = File::create(path.with_extension("svg")).unwrap();
    let plot_status = Command::new("gnuplot").arg(&path).stdout(svg_file).status();
    assert!(plot_status.expect("scripts/bench installs gnuplot").success());
}

fn print_formula_errors(formula: &Formula, results: &[(Case, Times)]) {
    print_heading(&["Way", "F, ms", "H, ms", "O, bytes", "Median error in the plot", "Worst"]);
    for strategy in Strategy::ALL {
        let pairs = results.iter().map(|(_, times)| times[strategy as usize]);
        let errors: Vec<_> =
            pairs.map(|[measured, predicted]| 100.0 * (predicted / measured - 1.0).abs()).collect();
        let worst = errors.iter().copied().fold(0.0, f64::max);
        let overhead = formula.overheads[strategy as usize];
        let constants = [overhead.fixed * 1e3, overhead.handling * 1e3];
        let [fixed, handling] = constants.map(|millis| format!("{millis:.1}"));
        let [median_error, worst] =
            [compute_median(errors), worst].map(|error| format!("{error:.1}%"));
        print_row(
            strategy.name(),
            &[fixed, handling, format_number(overhead.bytes), median_error, worst],
        );
    }
}

fn main() {
    let testbed = Testbed::new();
    let formula = Formula::calibrate(&testbed);
    let results = sweep_latencies(&formula);
    plot_results(&results);
    print_formula_errors(&formula, &results);

    let (wide, local) = (
        Case::new(build_link_profile(30.0, MEGABITS), 1),
        Case::new(build_link_profile(0.2, 1000.0), 1),
    );
    let cases = [
        ("30 ms, 10 Mbit/s, one document wanted", wide),
        (
            "The same, with 1 MB of code that is new to the server",
            Case { code_bytes: 1_000_000, ..wide },
        ),
        (
            "The same, with a hard search and a server 10 times as slow",
            Case { effort: 500_000, slowness: 10, ..wide },
        ),
        ("0.2 ms, 1 Gbit/s, one document wanted", local),
        ("The same, with all wanted", Case { match_count: DOCUMENTS, ..local }),
    ];
    print_heading(&["Measured, and predicted in brackets", "Move, ms", "Ask, ms", "Copy, ms"]);
    for (label, case) in cases {
        let times = measure_case(&testbed, &formula, case);
        let best = times.iter().map(|[measured, _]| *measured).fold(f64::INFINITY, f64::min);
        let cells = times.map(|[measured, predicted]| {
            let bold = if measured == best { "**" } else { "" };
            format!(
                "{bold}{}{bold} ({})",
                format_number(measured * 1e3),
                format_number(predicted * 1e3)
            )
        });
        print_row(label, &cells);
    }
}
