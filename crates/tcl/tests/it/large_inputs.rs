//! Every built-in command must check the meter regularly while it processes large inputs.
//!
//! The test enumerates the interpreter's commands, so no list can go stale, and calls each with
//! every combination of large arguments. It measures thread CPU time, so machine load has no
//! effect.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use wayfare_engine::Fuel;
use wayfare_engine::meter::{self, MeterHook, Stop};
use wayfare_tcl::{Action, Body, Interp, Progress, Value};

use crate::exercise::run_slice;

/// Linear work on these inputs takes far less, and quadratic work far more.
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const HEADROOM: usize = 8 << 20;
/// A vector that doubles may overshoot before the meter's next check.
const OVERSHOOT: isize = 8 * HEADROOM as isize;
const REVIEWS: u32 = 8;
const SIZE: usize = 30_000;

const ALL_COMMANDS: &str = "
    proc walk space {concat [info commands ${space}::*] {*}[lmap child [namespace children ${space}::] {walk $child}]}
    lsearch -all -inline -not -exact [walk {}] ::walk";

fn get_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

/// Records the longest interval between meter checks, and the peak memory granted.
#[derive(Default)]
struct Log {
    last: Duration,
    max_interval: Duration,
    reviews: u32,
    peak: isize,
}

struct MeterRecorder(Mutex<Log>);

impl MeterHook for MeterRecorder {
    fn check_usage(&self, growth: isize) -> Result<(), Stop> {
        let (mut log, now) = (self.0.lock().unwrap(), get_cpu_time());
        let (max_interval, peak) = (log.max_interval.max(now - log.last), log.peak.max(growth));
        *log = Log { last: now, max_interval, reviews: log.reviews + 1, peak };
        if log.reviews > REVIEWS { Err(Stop::Interrupted) } else { Ok(()) }
    }
}

fn evaluate_script(script: &str) -> Value {
    let mut interp = Interp::new();
    interp.start(Body::script(script.into()));
    let mut fuel = Fuel::UNLIMITED;
    match interp.run(&mut fuel) {
        Progress::Finished(outcome) => outcome.unwrap(),
        other => panic!("{script}: {other:?}"),
    }
}

/// Returns large values, each labelled with the script that creates it.
fn create_large_values() -> Vec<(String, Value)> {
    let scripts = [
        "expr 2000000000".to_owned(),
        format!("string repeat a {SIZE}"),
        format!("string repeat a::/ {SIZE}"),
        format!("string repeat {{*a[(}} {SIZE}"),
        format!("for {{set i 0}} {{$i < {SIZE}}} {{incr i}} {{lappend l $i}}; set l"),
    ];
    scripts.into_iter().map(|script| (format!("[{script}]"), evaluate_script(&script))).collect()
}

/// Calls the command `words`, and describes any panic or exceeded bound.
fn find_violation(words: Vec<Value>) -> Option<String> {
    let recorder =
        Arc::new(MeterRecorder(Mutex::new(Log { last: get_cpu_time(), ..Log::default() })));
    let watched = meter::watch_with_hook(HEADROOM, recorder.clone(), || {
        let mut interp = Interp::new();
        interp.start(Action::invoke(words));
        (0..4).all(|_| run_slice(&mut interp, 200));
        interp
    });
    recorder.check_usage(watched.growth).ok();
    let log = recorder.0.lock().unwrap();
    match watched.result {
        Err(Stop::Panicked(reason)) => Some(format!("panicked: {reason}")),
        _ if log.max_interval > MAX_CHECK_INTERVAL => {
            Some(format!("made no meter check for {:?}", log.max_interval))
        }
        _ if log.peak > OVERSHOOT => Some(format!("took {} bytes", log.peak)),
        _ => None,
    }
}

/// Returns a list of two references to the same list, forty levels deep. It is small until it is
/// formatted.
fn create_doubled_list() -> (String, Value) {
    let list = (0..40).fold(Value::from("x"), |list, _| vec![list.clone(), list].into());
    ("$doubled".to_owned(), list)
}

/// Returns every pair of `values`, and each value repeated one to four times.
fn list_argument_combinations(values: &[(String, Value)]) -> Vec<Vec<(String, Value)>> {
    let pairs = values.iter().flat_map(|a| values.iter().map(|b| vec![a.clone(), b.clone()]));
    let repeats = values.iter().flat_map(|value| [1, 3, 4].map(|count| vec![value.clone(); count]));
    pairs.chain(repeats).chain((1..=4).map(|count| vec![create_doubled_list(); count])).collect()
}

#[test]
fn every_built_in_checks_the_meter() {
    let (commands, values) = (evaluate_script(ALL_COMMANDS), create_large_values());
    let commands = commands.as_list().unwrap();
    for expected in ["::lsort", "::tcl::string::map", "::tcl::mathop::**", "::oo::define::method"] {
        assert!(commands.contains(&expected.into()), "the walk missed {expected}");
    }
    let mut violations = Vec::new();
    for command in commands {
        for combination in list_argument_combinations(&values) {
            let (names, arguments): (Vec<_>, Vec<_>) = combination.into_iter().unzip();
            let words = std::iter::once(command.clone()).chain(arguments).collect();
            if let Some(violation) = find_violation(words) {
                violations.push(format!("{command} {}: {violation}", names.join(" ")));
                eprintln!("{}", violations[violations.len() - 1]);
                break;
            }
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
}
