//! Commands on text and numbers stop at the meter's limits, however much they are asked to do.

use std::time::Duration;

use wayfare_engine::Fuel;
use wayfare_engine::meter::{self, Interrupt, Stop};
use wayfare_tcl::{Body, Interp, Progress};

const HEADROOM: usize = 16 << 20;

fn evaluate_script(script: &str, headroom: usize, interrupt: &Interrupt) -> Result<String, Stop> {
    let run = || {
        let mut interp = Interp::new();
        interp.start(Body::script(script.into()));
        loop {
            match interp.run(&mut Fuel::new(1 << 20)) {
                Progress::Paused => {}
                Progress::Finished(outcome) => return outcome.unwrap().to_string(),
                other => panic!("{script}: {other:?}"),
            }
        }
    };
    meter::watch(headroom, interrupt, run).result
}

#[test]
fn a_huge_result_is_rejected_before_allocation() {
    for (script, expected_length) in [
        ("format %Ns x", "1000"),
        ("format %.Nd 1", "1000"),
        ("format %.Nf 1", "1002"),
        ("string repeat x N", "1000"),
        ("binary format xN", "1000"),
        ("binary format @N", "1000"),
        ("binary format AN x", "1000"),
        ("expr {1 << N}", "302"),
        ("expr {3 ** (N / 10)}", "48"),
    ] {
        let sized = |size| format!("string length [{}]", script.replace('N', size));
        let outcome = |size| evaluate_script(&sized(size), HEADROOM, &Interrupt::default());
        assert_eq!(outcome("1000000000"), Err(Stop::Memory), "{script}");
        assert_eq!(outcome("1000").as_deref(), Ok(expected_length), "{script}");
    }
}

/// Each of these would take minutes or hours.
#[test]
fn an_interrupt_ends_a_long_command() {
    for script in [
        "expr {3 ** 100000000 > 1}",
        "expr {(1 << 200000000) / ((1 << 100000000) - 3) > 1}",
        "expr {isqrt(3 << 200000000) > 1}",
        "string length [expr {1 << 200000000}]",
        "expr {[string repeat 7 50000000] > 1}",
        "string match *[string repeat ? 500000]b $many",
        "string map [list [string range $many 500000 end]b x] $many",
        "string map -nocase [list [string range $many 500000 end]b x] $many",
        "string trim [string repeat $many 20] [string map {a b} $many]a",
        "split [string repeat $many 20] [string map {a é} $many]",
        "scan $many \"%\\[[string map {a b} $many]a\\]\"",
        "binary scan $many [string repeat X*b* 9000] {*}[lrepeat 9000 v]",
    ] {
        let interrupt = Interrupt::default();
        let outcome = std::thread::scope(|scope| {
            // The delay only lets the command start. Any other delay has the same outcome.
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(150));
                interrupt.raise();
            });
            evaluate_script(
                &format!("set many [string repeat a 1000000]; {script}"),
                1 << 30,
                &interrupt,
            )
        });
        assert_eq!(outcome, Err(Stop::Interrupted), "{script}");
    }
}
