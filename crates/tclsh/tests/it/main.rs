//! Tests that drive the real `wayfare-tclsh`.

mod generated;
mod programs;
mod scripts;
mod shell;

fn main() -> std::process::ExitCode {
    let mut trials = scripts::list_trials();
    trials.extend(programs::list_trials());
    trials.extend(generated::list_trials());
    trials.extend(shell::list_trials());
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit_code()
}
