//! The smallest possible host: one interpreter, whose requests this process answers.

use std::num::NonZeroU32;

use wayfare_engine::{AgentFault, Fault, Fuel, Reply, Request};
use wayfare_os::Session;
use wayfare_tcl::{Action, Body, Compilation, Interp, Progress, Value};

pub struct Shell {
    pub interp: Interp,
    session: Session,
    compilation: Compilation,
    /// How many commands run between one capture and the next.
    recapture: Option<NonZeroU32>,
}

pub enum RunOutcome {
    Finished(wayfare_tcl::Result<Value>),
    Exited(i32),
}

impl Shell {
    pub fn new() -> Result<Self, String> {
        let get_setting = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let recapture = get_setting("WAYFARE_RECAPTURE").map(|count| count.parse()).transpose();
        let recapture =
            recapture.map_err(|_| "WAYFARE_RECAPTURE must be a number of commands, 1 or more")?;
        let compilation = match get_setting("WAYFARE_COMPILE").as_deref() {
            None => Compilation::WhenHot,
            Some("never") => Compilation::Never,
            Some("always") => Compilation::Always,
            Some(_) => return Err("WAYFARE_COMPILE must be never or always".into()),
        };
        Ok(Self {
            interp: Interp::new(),
            session: Session::from_current_process(),
            compilation,
            recapture,
        })
    }

    /// Returns the contents of the script `file`.
    pub fn read_script(&self, file: &str) -> Result<Vec<u8>, String> {
        std::fs::read(file).map_err(|error| {
            let reason = error.to_string().to_lowercase();
            let reason = reason.split(" (os error").next().unwrap_or_default();
            format!("couldn't read file \"{file}\": {reason}")
        })
    }

    /// Calls the command `words`. Returns `None` if it fails or calls `exit`.
    pub fn call_command<const N: usize>(
        &mut self,
        words: [Value; N],
    ) -> Result<Option<Value>, String> {
        Ok(match self.run_action(Action::invoke(words.into()))? {
            RunOutcome::Finished(result) => result.ok(),
            RunOutcome::Exited(_) => None,
        })
    }

    /// Prints `text` on the script's `stderr` channel, which the script may have configured or
    /// replaced.
    pub fn print_error(&mut self, text: Value) -> Result<(), String> {
        if self.call_command(["::tcl::chan::puts".into(), "stderr".into(), text.clone()])?.is_none()
        {
            eprintln!("{text}");
        }
        Ok(())
    }

    /// Calls the `exit` command, as tclsh does, since a script may have wrapped it. Returns the
    /// exit status.
    pub fn exit(&mut self, status: i32) -> Result<i32, String> {
        if let RunOutcome::Exited(status) =
            self.run_action(Action::invoke(vec!["exit".into(), status.into()]))?
        {
            return Ok(status);
        }
        // The end of a program flushes the channels too.
        self.run_action(Body::program(Value::EMPTY, Value::EMPTY)).map(|_| status)
    }

    /// Runs `action` to completion.
    pub fn run_action(&mut self, action: impl Into<Action>) -> Result<RunOutcome, String> {
        self.interp.start(action);
        let slice = self.recapture.map_or(Fuel::UNLIMITED, |commands| Fuel::new(commands.get()));
        let mut fuel = slice;
        loop {
            self.interp.set_compilation(self.compilation);
            let answer = match self.interp.run(&mut fuel) {
                Progress::Finished(outcome) => return Ok(RunOutcome::Finished(outcome)),
                Progress::Exited(status) => return Ok(RunOutcome::Exited(status)),
                Progress::Paused => None,
                Progress::Waiting(Request::Os(request)) => {
                    Some(self.session.answer(request).map(Reply::Os))
                }
                Progress::Waiting(Request::Agent(_)) => Some(Err(Fault::agent(
                    AgentFault::Refused,
                    "agent commands need a host: use \"wayfare run\"",
                ))),
            };
            if fuel.is_spent() {
                self.interp =
                    Interp::restore(&self.interp.capture()).map_err(|error| error.to_string())?;
                fuel = slice;
            }
            if let Some(answer) = answer {
                self.interp.reply(&answer);
            }
        }
    }
}
