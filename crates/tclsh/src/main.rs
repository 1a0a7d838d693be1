//! A replacement for tclsh: `wayfare-tclsh FILE ARG...`. Without a file it runs standard input,
//! with a prompt if that is a terminal.
//!
//! Two environment variables turn any script into a test of the interpreter. `WAYFARE_RECAPTURE=N`
//! captures, drops and restores the interpreter after every N commands. `WAYFARE_COMPILE=never` or
//! `always` overrides the compilation policy.

mod input;
mod prompt;
mod shell;

use std::io::IsTerminal;
use std::process::ExitCode;

use wayfare_engine::Program;
use wayfare_engine::meter::Counting;

use shell::{RunOutcome, Shell};

/// Counts allocations as a host does, so that benchmarks include the same overhead as agents.
#[global_allocator]
static ALLOCATOR: Counting<wayfare_os::Heap> = Counting(wayfare_os::Heap);

fn main() -> ExitCode {
    run_shell().unwrap_or_else(|message| {
        eprintln!("{message}");
        ExitCode::FAILURE
    })
}

fn run_shell() -> Result<ExitCode, String> {
    let mut args = std::env::args_os().map(wayfare_engine::os_text::decode_os_str).peekable();
    let program_name = args.next();
    let mut shell = Shell::new()?;
    let outcome = match args.next_if(|first| !first.starts_with('-')) {
        Some(file) => {
            let code = shell.read_script(&file)?;
            let body = shell.interp.load(&Program { file: Some(file), code, args: args.collect() });
            shell.run_action(body)?
        }
        None => {
            shell.interp.load(&Program {
                file: program_name,
                code: Vec::new(),
                args: args.collect(),
            });
            match std::io::stdin().is_terminal() {
                true => prompt::run_interactive(&mut shell)?,
                false => input::run_stdin_commands(&mut shell)?,
            }
        }
    };
    let status = match outcome {
        RunOutcome::Exited(status) => status,
        RunOutcome::Finished(Ok(_)) => shell.exit(0)?,
        RunOutcome::Finished(Err(error)) => {
            shell.print_error(error.error_info())?;
            shell.exit(1)?
        }
    };
    Ok(ExitCode::from(status as u8))
}
