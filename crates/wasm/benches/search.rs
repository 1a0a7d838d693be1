//! The numerical search as a WebAssembly agent, on tclsh and as native C, as ratios from one run:
//! `scripts/bench search`.
//!
//! The three take turns, and the quickest run of each counts. The agent's time includes checking and
//! compiling its module, and it runs in slices under the meter, as on a host.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use wayfare_engine::agent::{AgentReply, Identity};
use wayfare_engine::meter::{self, Interrupt};
use wayfare_engine::{Engine, Fuel, Program, Reply, Request, Step};
use wayfare_os::{ProcessEnvironment, Session, Stream, Streams};
use wayfare_test_support::SeededRng;
use wayfare_test_support::toolchain::compile_c;
use wayfare_wasm::{Wasm, pack};

const ROUNDS: usize = 5;
const NUMBERS: usize = 500_000;
const PATTERN: &str = "128";
/// The maximum fuel that a host gives an agent per slice.
const SLICE: u32 = 16_384;

/// Generates random noise, in which no position can be rejected early.
fn generate_series() -> Vec<u8> {
    let mut rng = SeededRng::new(1);
    let number = |_| ((rng.next_u64() >> 40) as f64 / f64::from(1 << 24)).to_le_bytes();
    (0..NUMBERS).flat_map(number).collect()
}

fn run_as_agent(program: &Program) -> Vec<u8> {
    let (printer, printed) = mpsc::channel();
    let output = Stream::Sink(std::sync::Arc::new(move |it| printer.send(it.to_vec()).unwrap()));
    let streams = Streams { input: Stream::Null, output, errors: Stream::Null };
    let mut session = Session::new(ProcessEnvironment::for_visitor(), streams);
    let (mut agent, interrupt) = (Wasm::default().launch(program).unwrap(), Interrupt::default());
    loop {
        let running = &mut *agent;
        let step = meter::watch(64 << 20, &interrupt, move || {
            wayfare_engine::Agent::run(running, &mut Fuel::new(SLICE))
        });
        let answer = match step.result.unwrap() {
            Step::Paused => continue,
            Step::Request(Request::Os(request)) => session.answer(request).map(Reply::Os),
            Step::Request(_) => Ok(Reply::Agent(AgentReply::Identity(Identity::default()))),
            Step::Finished(_) => return printed.try_iter().flatten().collect(),
        };
        agent.reply(&answer);
    }
}

fn main() {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches");
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (source, script) = (sources.join("search.c"), sources.join("search.tcl"));
    let (data, binary) = (scratch.join("series.f64"), scratch.join("search"));
    fs::write(&data, generate_series()).unwrap();
    let built = Command::new("clang").arg("-O2").arg(&source).arg("-o").arg(&binary).status();
    assert!(built.unwrap().success());
    let code = pack(&compile_c(&source, &["-O2"])).unwrap();
    // For `search_on_wasmtime.py`.
    fs::write(scratch.join("search.wasm"), &code).unwrap();
    let args = vec![data.display().to_string(), PATTERN.into()];
    let program = Program { file: None, code, args };

    let output = |command: &mut Command| command.args(&program.args).output().unwrap().stdout;
    let variants: [&dyn Fn() -> Vec<u8>; 3] =
        [&|| output(&mut Command::new(&binary)), &|| run_as_agent(&program), &|| {
            output(Command::new("tclsh8.6").arg(&script))
        }];
    let (expected, mut times) = (variants[0](), [Duration::MAX; 3]);
    assert!(!expected.is_empty());
    for _ in 0..ROUNDS {
        for (variant, time) in variants.iter().zip(&mut times) {
            let start = Instant::now();
            assert_eq!(variant(), expected);
            *time = start.elapsed().min(*time);
        }
    }
    println!("| The search | Time, ms | Over native C's | tclsh's over it |\n|---|--:|--:|--:|");
    for (variant, time) in ["Native C", "A WebAssembly agent", "tclsh"].into_iter().zip(times) {
        let (slower, faster) = (time.div_duration_f64(times[0]), times[2].div_duration_f64(time));
        println!("| {variant} | {} | {slower:.1} | {faster:.1} |", time.as_millis());
    }
}
