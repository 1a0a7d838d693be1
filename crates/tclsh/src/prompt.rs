//! Runs commands that are entered interactively.

use wayfare_tcl::{Body, Value};

use crate::shell::{RunOutcome, Shell};

struct Prompt<'a> {
    shell: &'a mut Shell,
    /// How the session ended, unless that was by Ctrl-D.
    outcome: &'a mut Result<RunOutcome, String>,
}

impl Prompt<'_> {
    /// Runs `command` and prints its result. Returns the exit status if it called `exit`.
    fn evaluate_and_print(&mut self, command: &str) -> Result<Option<i32>, String> {
        match self.shell.run_action(Body::script(command.into()))? {
            RunOutcome::Finished(Ok(result)) if result.is_empty() => {}
            RunOutcome::Finished(Ok(result)) => {
                drop(self.shell.call_command(["::tcl::chan::puts".into(), result])?)
            }
            RunOutcome::Finished(Err(error)) => self.shell.print_error(error.value.clone())?,
            RunOutcome::Exited(status) => return Ok(Some(status)),
        }
        self.shell.call_command(["::tcl::chan::flush", "stdout"].map(Value::from)).map(|_| None)
    }
}

impl wayfare_repl::Session for Prompt<'_> {
    fn format_prompt(&self) -> String {
        "% ".into()
    }

    fn evaluate_command(&mut self, command: &str) -> bool {
        let Some(ended) = self.evaluate_and_print(command).transpose() else { return true };
        *self.outcome = ended.map(RunOutcome::Exited);
        false
    }

    fn complete_word(&mut self, before: &str, word: &str) -> Vec<String> {
        let found = self.shell.call_command(["::tcl::Completions", before, word].map(Value::from));
        let found = found.ok().flatten().unwrap_or_default();
        found.as_list().unwrap_or_default().iter().map(Value::to_string).collect()
    }
}

pub fn run_interactive(shell: &mut Shell) -> Result<RunOutcome, String> {
    shell.interp.set_var("tcl_interactive", true).map_err(|error| error.to_string())?;
    let mut outcome = Ok(RunOutcome::Finished(Ok(Value::EMPTY)));
    wayfare_repl::run_repl(Prompt { shell, outcome: &mut outcome })
        .map_err(|error| error.to_string())?;
    outcome
}
