//! Shared benchmark helpers. Each benchmark prints Markdown tables, which `docs/internals/performance.md`
//! quotes.

mod idle_agents;

use std::time::Instant;

pub use idle_agents::IdleAgents;

use crate::Host;

/// A policy whose limits no benchmark reaches. They are all still counted and checked.
pub const PERMISSIVE_POLICY: &str = r#"[owner."*"]
via = ["*"]
agents = 1000000
cpu = "1h/h"
total_cpu = "1000h/h"
memory = "4GiB"
total_memory = "1TiB"
"#;

/// Whether to run a part. With no names among the arguments, all are run.
pub fn is_selected(part: &str) -> bool {
    let is_name = |word: &String| word.starts_with(char::is_alphabetic);
    let names: Vec<_> = std::env::args().skip(1).filter(is_name).collect();
    names.is_empty() || names.iter().any(|name| name == part)
}

/// Returns the first numeric argument, or 1. It divides the amount of work.
pub fn get_divisor() -> u32 {
    std::env::args().find_map(|word| word.parse().ok()).unwrap_or(1)
}

/// Prints a table header with a text column followed by right-aligned numeric columns.
pub fn print_heading(columns: &[&str]) {
    println!("\n| {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len() - 1));
}

/// Prints a table row with `label` followed by `cells`.
pub fn print_row(label: &str, cells: &[String]) {
    println!("| {label} | {} |", cells.join(" | "));
}

/// Prints a row with `first`, `second` and the ratio `second / first`.
pub fn print_ratio_row(label: &str, first: f64, second: f64) {
    print_row(label, &[first, second, second / first].map(format_number));
}

/// Formats `value` to three significant digits, or as an integer if it has more.
pub fn format_number(value: f64) -> String {
    let decimals = if value.is_normal() { 2.0 - value.abs().log10().floor() } else { 0.0 };
    format!("{value:.*}", decimals.max(0.0) as usize)
}

/// Returns the median of `samples`, or the upper middle value if their count is even.
pub fn compute_median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Returns the median of each of `measures`. They are interleaved so that system noise affects all
/// equally.
pub fn measure_interleaved<const N: usize>(
    rounds: usize,
    mut measures: [&mut dyn FnMut() -> f64; N],
) -> [f64; N] {
    let rounds: Vec<_> = (0..rounds).map(|_| measures.each_mut().map(|it| it())).collect();
    std::array::from_fn(|index| compute_median(rounds.iter().map(|round| round[index]).collect()))
}

/// Returns the elapsed time of `work` in seconds.
pub fn measure_seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// Returns the current resident memory of `host` in bytes.
pub fn read_resident_bytes(host: &Host) -> f64 {
    read_memory_field(host.get_pid().as_raw_pid(), "VmRSS:")
}

/// Returns the peak resident memory of `host` in bytes.
pub fn read_peak_resident_bytes(host: &Host) -> f64 {
    read_memory_field(host.get_pid().as_raw_pid(), "VmHWM:")
}

/// Returns `field` of `/proc/{process}/status`, converted from kB to bytes.
pub fn read_memory_field(process: impl std::fmt::Display, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0
}
