//! Running the commands that come on standard input.
//!
//! They are read through the script's own `stdin`, so a command can `gets` the lines after it. An
//! error is reported, and the next command is run.

use wayfare_tcl::{Body, Value};

use crate::shell::{RunOutcome, Shell};

pub fn run_stdin_commands(shell: &mut Shell) -> Result<RunOutcome, String> {
    let mut command = Value::EMPTY;
    while let Some(line) = read_line(shell)? {
        let line = line.text();
        command.push_str(if command.is_empty() {
            line.trim_start_matches('\u{feff}')
        } else {
            &line
        });
        command.push_str("\n");
        if shell.call_command(["::tcl::info::complete".into(), command.clone()])?
            == Some(false.into())
        {
            continue;
        }
        match shell.run_action(Body::script(std::mem::take(&mut command)))? {
            RunOutcome::Finished(Ok(_)) => {}
            RunOutcome::Finished(Err(error)) => shell.print_error(error.value.clone())?,
            exited => return Ok(exited),
        }
    }
    Ok(RunOutcome::Finished(Ok(Value::EMPTY)))
}

fn read_line(shell: &mut Shell) -> Result<Option<Value>, String> {
    let mut call_on_stdin = |command: &str| shell.call_command([command.into(), "stdin".into()]);
    match call_on_stdin("::tcl::chan::gets")? {
        Some(line)
            if line.is_empty() && call_on_stdin("::tcl::chan::eof")? != Some(false.into()) =>
        {
            Ok(None)
        }
        Some(line)
            if line.is_empty() && call_on_stdin("::tcl::chan::blocked")? == Some(true.into()) =>
        {
            shell.call_command(
                ["::tcl::chan::configure", "stdin", "-blocking", "1"].map(Value::from),
            )?;
            read_line(shell)
        }
        line => Ok(line),
    }
}
