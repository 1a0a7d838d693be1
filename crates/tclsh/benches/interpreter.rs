//! Benchmarks the interpreter against tclsh, as ratios from one run: `scripts/bench interpreter`.
//!
//! Each of `kernels` stresses one mechanism. `programs` resemble applications, and many use tcllib.
//! Each script runs on both shells alternately, and the fastest run on each is reported.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

const SHELLS: [&str; 2] = ["tclsh8.6", env!("CARGO_BIN_EXE_wayfare-tclsh")];
const ROUNDS: usize = 5;

fn run_shell(shell: &str, script: &Path) -> (Duration, Vec<u8>) {
    let start = Instant::now();
    let output = Command::new(shell).arg(script).env("LC_ALL", "C.UTF-8").output();
    let output = output.expect("the shell starts; scripts/test installs tclsh and tcllib");
    assert!(output.status.success(), "{shell}: {}", String::from_utf8_lossy(&output.stderr));
    (start.elapsed(), output.stdout)
}

/// Prints and returns the ratio of tclsh's time to Wayfare's for `script`.
fn compare_shells(script: &Path) -> f64 {
    let (mut tclsh, mut ours) = (Duration::MAX, Duration::MAX);
    for _ in 0..ROUNDS {
        let [reference, own] = SHELLS.map(|shell| run_shell(shell, script));
        assert_eq!(reference.1, own.1, "{} prints something else", script.display());
        (tclsh, ours) = (tclsh.min(reference.0), ours.min(own.0));
    }
    let name = script.file_stem().unwrap().display();
    let ratio = tclsh.div_duration_f64(ours);
    println!("| {name} | {} | {} | {ratio:.1} |", tclsh.as_millis(), ours.as_millis());
    ratio
}

fn main() {
    for group in ["kernels", "programs"] {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches").join(group);
        let mut scripts: Vec<_> =
            directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        scripts.sort();
        println!("\n| The {group} | tclsh, ms | Wayfare, ms | Ratio |\n|---|--:|--:|--:|");
        let mut ratios: Vec<_> = scripts.iter().map(|script| compare_shells(script)).collect();
        ratios.sort_by(f64::total_cmp);
        let count = ratios.len();
        let mean = ratios.iter().product::<f64>().powf(1.0 / count as f64);
        println!("| Median | | | {:.2} |", ratios[(count - 1) / 2].midpoint(ratios[count / 2]));
        println!("| **Geometric mean** | | | **{mean:.2}** |");
    }
}
