//! A module as an agent: it computes until it calls an import, and the call makes the requests.

use std::borrow::Cow;
use std::sync::Arc;

use wayfare_engine::agent::Identity;
use wayfare_engine::os::OsReply;
use wayfare_engine::{
    Agent, Answer, Call, Ending, Fuel, Inspection, Program, Reply, Request, Step, meter,
};

use crate::check::ModuleError;
use crate::image::{self, Image, SuspendPoint};
use crate::imports::{ImportState, OpenCall, Progress};
use crate::machine::{Event, Machine, Trap};
use crate::module::Module;

/// About how many instructions take as long as a unit of fuel does in other languages.
const INSTRUCTIONS_PER_FUEL: u64 = 32;
/// The fuel for each return from the engine.
const CALL_FUEL: u32 = 8;
/// The maximum fuel per engine call, so that the meter can check its limits in between.
const MAX_STEP_FUEL: u64 = 1 << 15;
/// The maximum number of characters of a text in an inspection.
const MAX_INSPECTED_LENGTH: usize = 200;

pub(crate) struct WasmAgent {
    machine: Machine,
    import_state: ImportState,
    state: State,
}

enum State {
    Computing,
    /// The request is derived from the call, so it is not stored in the image.
    Calling(OpenCall, Option<Request>),
    Ended(Ending),
}

impl WasmAgent {
    pub fn launch(module: Arc<Module>, program: &Program) -> Result<Self, ModuleError> {
        let (import_state, state) =
            (ImportState::new(program), State::Calling(OpenCall::begin(), None));
        Ok(Self { machine: Machine::new(module)?, import_state, state })
    }

    pub fn restore(module: Arc<Module>, image: Image) -> Result<Self, ModuleError> {
        let state = match image.suspend_point {
            SuspendPoint::Calling(call) => {
                State::Calling(call.into_owned().validate_arity()?, None)
            }
            SuspendPoint::Ended(ending) => State::Ended(ending.into_owned()),
        };
        let machine = Machine::restore(module, &image.machine)?;
        Ok(Self { machine, import_state: image.import_state.into_owned(), state })
    }

    fn advance(&mut self, fuel: Fuel) -> Result<(), Trap> {
        let mut result = 0;
        if let State::Calling(call, request) = &mut self.state {
            match call.replay(&mut self.machine, &mut self.import_state)? {
                Progress::Requests(next) => {
                    *request = Some(next);
                    return Ok(());
                }
                Progress::Ends(ending) => {
                    self.state = State::Ended(ending);
                    return Ok(());
                }
                Progress::Returns(value) => result = value,
            }
        }
        let event = self
            .machine
            .run(result, fuel.get_remaining().min(MAX_STEP_FUEL) * INSTRUCTIONS_PER_FUEL);
        event.map(|event| self.handle_event(event))
    }

    fn handle_event(&mut self, event: Event) {
        self.state = match event {
            Event::OutOfFuel => State::Computing,
            Event::Called(import, args) => State::Calling(OpenCall::new(import, args), None),
            Event::Returned => State::Ended(self.import_state.build_success_ending()),
        };
    }

    fn reach_suspend_point(&mut self) -> Result<(), Trap> {
        if let State::Computing = self.state {
            self.machine.run_to_next_call().map(|event| self.handle_event(event))?;
        }
        if let State::Calling(..) = self.state { self.machine.unwind_stack() } else { Ok(()) }
    }
}

impl Agent for WasmAgent {
    fn run(&mut self, fuel: &mut Fuel) -> Step<'_> {
        while matches!(self.state, State::Computing | State::Calling(_, None)) && !fuel.is_spent() {
            if let Err(trap) = self.advance(*fuel) {
                self.state = State::Ended(self.import_state.annotate_trap(trap).into());
            }
            fuel.consume(meter::take_fuel_owed().saturating_add(CALL_FUEL));
        }
        match &self.state {
            State::Computing | State::Calling(_, None) => Step::Paused,
            State::Calling(_, Some(request)) => Step::Request(request),
            State::Ended(ending) => Step::Finished(ending),
        }
    }

    fn reply(&mut self, answer: &Answer) {
        if let State::Calling(call, request) = &mut self.state {
            *request = None;
            call.answers.push(answer.clone());
        }
    }

    fn capture(&mut self) -> Vec<u8> {
        if let Err(trap) = self.reach_suspend_point() {
            self.state = State::Ended(trap.into());
        }
        let suspend_point = match &self.state {
            State::Calling(call, _) => SuspendPoint::Calling(Cow::Borrowed(call)),
            State::Ended(ending) => SuspendPoint::Ended(Cow::Borrowed(ending)),
            State::Computing => unreachable!("the agent is at a suspend point"),
        };
        let image = image::encode_image(&Image {
            module: &self.machine.module.code,
            machine: self.machine.take_snapshot(),
            import_state: Cow::Borrowed(&self.import_state),
            suspend_point,
        });
        // The host counts a capture's time by itself.
        meter::take_fuel_owed();
        image
    }

    /// Discards the environment in a `getenv` answer, so that the call requests it again.
    fn clear_host_secrets(&mut self) {
        if let State::Calling(call, _) = &mut self.state {
            call.answers.retain(|answer| !matches!(answer, Ok(Reply::Os(OsReply::Variables(_)))));
        }
    }

    fn relocate(&mut self, identity: &Identity) -> bool {
        self.import_state.update_identity(identity)
    }

    fn inspect(&mut self) -> Inspection {
        let truncate = |text: &String| text.chars().take(MAX_INSPECTED_LENGTH).collect::<String>();
        let mut variables = vec![("memory".to_owned(), self.machine.memory().len().to_string())];
        let args = self.import_state.args.iter().take(MAX_INSPECTED_LENGTH).enumerate();
        variables.extend(args.map(|(index, arg)| (format!("argv[{index}]"), truncate(arg))));
        let mut calls = vec![Call { command: "_start".into(), variables }];
        if let State::Calling(call, _) = &self.state {
            calls.insert(
                0,
                Call { command: truncate(&call.get_qualified_name()), variables: Vec::new() },
            );
        }
        Inspection { calls }
    }
}
