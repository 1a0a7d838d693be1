//! The `Engine` and `Agent` implementations through which hosts run Tcl.

mod inspection;
mod sendable;

use std::time::Duration;

use wayfare_engine::{
    Agent, Answer, Ending, Engine, Fuel, Inspection, LoadError, Program, Resource, Restriction,
    Step,
};

use crate::interp::Interp;
use crate::vm::Progress;

/// The Tcl language.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tcl;

impl Engine for Tcl {
    fn language(&self) -> &'static str {
        "tcl"
    }

    fn launch(&self, program: &Program) -> Result<Box<dyn Agent>, LoadError> {
        check_encoding(program)?;
        let mut interp = Interp::new();
        let body = interp.load(program);
        interp.start_agent(body);
        Ok(Box::new(TclAgent { interp, ending: None }))
    }

    fn restore(&self, image: &[u8]) -> Result<Box<dyn Agent>, LoadError> {
        Ok(Box::new(TclAgent { interp: Interp::restore(image)?, ending: None }))
    }
}

pub(crate) fn check_encoding(program: &Program) -> Result<(), LoadError> {
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = program.code[..] {
        return Err(LoadError::BadProgram("it is saved as UTF-16: save it as UTF-8".into()));
    }
    Ok(())
}

struct TclAgent {
    interp: Interp,
    ending: Option<Ending>,
}

impl Agent for TclAgent {
    fn run(&mut self, fuel: &mut Fuel) -> Step<'_> {
        let ending = match self.ending.take() {
            Some(ending) => ending,
            None => match self.interp.run(fuel) {
                Progress::Paused => return Step::Paused,
                Progress::Waiting(request) => return Step::Request(request),
                Progress::Finished(Ok(result)) => Ending::Returned(result.to_string()),
                Progress::Finished(Err(error)) => Ending::Failed(error.into()),
                Progress::Exited(status) => Ending::Exited(status),
            },
        };
        Step::Finished(self.ending.insert(ending))
    }

    fn reply(&mut self, answer: &Answer) {
        self.interp.reply(answer);
    }

    fn capture(&mut self) -> Vec<u8> {
        self.interp.capture()
    }

    fn clear_host_secrets(&mut self) {
        self.interp.clear_environment();
    }

    fn relocate(&mut self, identity: &wayfare_engine::agent::Identity) -> bool {
        self.interp.apply_relocation(identity)
    }

    fn capture_for_migration(&mut self) -> Vec<u8> {
        self.interp.capture_for_migration()
    }

    fn inspect(&mut self) -> Inspection {
        inspection::inspect_interp(&self.interp)
    }

    fn get_restriction(&self) -> Option<Restriction> {
        self.interp.get_restriction()
    }

    fn charge_usage(&mut self, cpu: Duration, growth: isize) {
        self.interp.charge_restrictions(cpu, growth);
    }

    fn handle_overrun(&mut self, resource: Resource) {
        self.interp.raise_limit_error(resource);
    }
}
