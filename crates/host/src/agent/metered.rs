//! Metering of every call into an agent.
//!
//! No other host code touches an [`Agent`]. A panic in an interpreter therefore ends only one
//! agent, a kill can interrupt a running command, and time and memory are accounted in one place.

mod cpu_timer;
mod interpreter_slot;
mod supervisor;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wayfare_engine::meter::{self, Interrupt, Stop};
use wayfare_engine::{
    Agent, Answer, Ending, Engine, Fuel, Inspection, LoadError, Program, Request, Resource,
    Restriction, Step,
};
use wayfare_protocol::MigrationRejection;

pub(super) use self::cpu_timer::run_blocking;

use self::interpreter_slot::InterpreterSlot;
use self::supervisor::{CallOptions, Supervisor};
use crate::runtime::account::{Account, now_micros};

/// How long an agent computes before it yields.
const TIME_SLICE: Duration = Duration::from_micros(500);
/// The fuel between two clock readings. The cost of a unit varies a hundredfold between scripts, so
/// each agent's amount is adjusted to last somewhat less than a time slice.
const FUEL_PER_STEP_RANGE: RangeInclusive<u32> = 128..=16_384;
/// A request that takes this long to answer counts as a wait.
const MIN_WAIT_TIME: Duration = Duration::from_millis(1);
/// Computing that is always cheap enough to repeat after a crash.
const MAX_CHEAP_REPLAY_TIME: Duration = Duration::from_millis(100);
/// Beyond that, at most one part in this many of an agent's time goes to taking images.
const COMPUTE_PER_CAPTURE: u32 = 20;
/// How many times its memory limit an agent may take while it is restored, and while it is captured.
const RESTORE_HEADROOM_FACTOR: u64 = 2;
const CAPTURE_HEADROOM_FACTOR: u64 = 16;
/// The store takes no more than about twice this in one row.
const MAX_IMAGE_BYTES: usize = 512 << 20;

pub(super) struct MeteredAgent {
    agent: InterpreterSlot,
    supervisor: Arc<Supervisor>,
    phase: Phase,
    fuel_per_step: u32,
    requested_at: Option<Instant>,
    computed_in_slice: Duration,
    computed_since_image: Duration,
    capture_time: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// It is repeating what it did before a restart, which must come out the same.
    Replaying,
    /// The agent's next request may be a jump in progress, which cannot be cancelled.
    Resuming,
    Running,
}

/// A [`Step`] that no longer borrows from the agent.
pub(super) enum StepOutcome {
    Paused,
    Request(Request),
    Finished(Ending),
    /// The agent exceeded a restriction, at a point that a replay cannot reproduce.
    Overran,
}

impl MeteredAgent {
    /// Launches or restores an agent.
    pub fn load(
        account: Arc<Account>,
        phase: Phase,
        load: impl FnOnce() -> Result<Box<dyn Agent>, LoadError>,
    ) -> Result<Self, MigrationRejection> {
        let supervisor = Supervisor::new(account, Interrupt::default());
        let (loaded, used) = supervisor.run_metered(
            CallOptions { headroom_factor: RESTORE_HEADROOM_FACTOR, ..phase.to_call_options() },
            load,
        );
        let loaded =
            loaded.and_then(|loaded| supervisor.account.charge_memory(0, 1).map(|()| loaded));
        let loaded = loaded.map_err(|stop| match stop {
            Stop::Limit(limit) => MigrationRejection::Limit(limit),
            stop => MigrationRejection::Image(format!("the agent can't be loaded: {stop}")),
        })?;
        Ok(Self {
            agent: InterpreterSlot(Some(
                loaded.map_err(|error| MigrationRejection::Image(error.to_string()))?,
            )),
            supervisor,
            phase,
            fuel_per_step: *FUEL_PER_STEP_RANGE.start(),
            requested_at: None,
            computed_in_slice: Duration::ZERO,
            computed_since_image: Duration::ZERO,
            // Until it has been captured, the time that it took to load is the best guess.
            capture_time: used.time,
        })
    }

    /// Frees the interpreter. Its memory stays charged to the account, so that it can be restored
    /// within its limit.
    pub fn hibernate(&mut self) {
        self.agent.0 = None;
    }

    pub fn is_hibernated(&self) -> bool {
        self.agent.0.is_none()
    }

    /// Restores the interpreter with `load`. The CPU time is not charged, since the host chose to
    /// hibernate the agent.
    pub fn restore_from_hibernation(
        &mut self,
        load: impl FnOnce() -> Result<Box<dyn Agent>, LoadError>,
    ) -> Result<(), MigrationRejection> {
        let account = self.account().clone();
        account.charge_memory(-(account.get_memory() as isize), RESTORE_HEADROOM_FACTOR).ok();
        self.agent = Self::load(account, Phase::Replaying, load)?.agent;
        Ok(())
    }

    pub fn set_interrupt(&mut self, interrupt: &Interrupt) {
        self.supervisor = Supervisor::new(self.account().clone(), interrupt.clone());
    }

    pub fn account(&self) -> &Arc<Account> {
        &self.supervisor.account
    }

    pub fn end_replay(&mut self) {
        self.phase = Phase::Resuming;
    }

    pub fn get_restriction(&self) -> Option<Restriction> {
        self.agent.get_restriction().filter(|_| self.phase != Phase::Replaying)
    }

    /// Runs the agent for one step, first yielding to other agents if its time slice is used up.
    pub async fn run(&mut self) -> Result<StepOutcome, Stop> {
        if self.requested_at.take().is_some_and(|at| at.elapsed() >= MIN_WAIT_TIME) {
            self.account().reset_busy_time();
        }
        if self.computed_in_slice >= TIME_SLICE {
            self.computed_in_slice = Duration::ZERO;
            match self.account().get_throttle_delay() {
                Duration::ZERO => Box::pin(cpu_timer::yield_to_busy_agents()).await,
                throttle_delay => Box::pin(tokio::time::sleep(throttle_delay)).await,
            }
        }
        let rules =
            CallOptions { restriction: self.get_restriction(), ..self.phase.to_call_options() };
        let (agent, mut fuel) = (&mut self.agent, Fuel::new(self.fuel_per_step));
        let (step, used) =
            self.supervisor.run_metered(rules, move || Agent::run(&mut **agent, &mut fuel));
        let outcome = step.map(|step| match step {
            Step::Paused => StepOutcome::Paused,
            Step::Request(request) => StepOutcome::Request(request.clone()),
            Step::Finished(ending) => StepOutcome::Finished(ending.clone()),
        });
        self.computed_since_image += used.time;
        self.computed_in_slice += used.time;
        match outcome {
            Ok(StepOutcome::Request(_)) => self.requested_at = Some(Instant::now()),
            Ok(StepOutcome::Paused) if used.time < TIME_SLICE / 4 => {
                self.fuel_per_step = (self.fuel_per_step * 2).min(*FUEL_PER_STEP_RANGE.end());
            }
            _ => {}
        }
        if used.time > TIME_SLICE {
            self.fuel_per_step = (self.fuel_per_step / 2).max(*FUEL_PER_STEP_RANGE.start());
        }
        if rules.restriction.is_some() {
            self.agent.charge_usage(used.time, used.growth);
        }
        self.enforce_restriction(outcome)
    }

    fn enforce_restriction(
        &mut self,
        outcome: Result<StepOutcome, Stop>,
    ) -> Result<StepOutcome, Stop> {
        let exceeded = match &outcome {
            Err(Stop::Overrun(resource)) => Some(*resource),
            Ok(StepOutcome::Paused | StepOutcome::Request(_)) if self.phase == Phase::Running => {
                self.get_restriction()
                    .and_then(|remaining| remaining.find_exceeded_resource(now_micros()))
            }
            _ => None,
        };
        if self.phase == Phase::Resuming {
            self.phase = Phase::Running;
        }
        exceeded.map_or(outcome, |resource| {
            self.report_overrun(resource).map(|()| StepOutcome::Overran)
        })
    }

    /// Makes the script abort the `restrict` that has exhausted `resource`.
    pub fn report_overrun(&mut self, resource: Resource) -> Result<(), Stop> {
        self.call_agent(|agent| agent.handle_overrun(resource))
    }

    pub fn reply(&mut self, answer: &Answer) -> Result<(), Stop> {
        self.call_agent(|agent| agent.reply(answer))
    }

    fn call_agent<T>(&mut self, call: impl FnOnce(&mut dyn Agent) -> T) -> Result<T, Stop> {
        let rules = CallOptions { may_end: false, ..self.phase.to_call_options() };
        let (result, used) = self.supervisor.run_metered(rules, || call(&mut *self.agent));
        if result.is_ok() && self.phase != Phase::Replaying {
            self.agent.charge_usage(used.time, used.growth);
        }
        result
    }

    pub fn forget_host(&mut self) -> Result<(), Stop> {
        self.call_agent(|agent| agent.clear_host_secrets())
    }

    pub fn upgrade(&mut self) -> Result<bool, Stop> {
        self.call_agent(|agent| agent.upgrade())
    }

    pub fn relocate(&mut self, identity: &wayfare_engine::agent::Identity) -> Result<bool, Stop> {
        self.call_agent(|agent| agent.relocate(identity))
    }

    pub fn capture(&mut self) -> Result<Vec<u8>, Stop> {
        let image = self.capture_with(|agent| agent.capture())?;
        if image.len() > MAX_IMAGE_BYTES {
            return Err(Stop::Limit(format!(
                "a host can save no agent whose image is over {} MiB. Keep large data in files",
                MAX_IMAGE_BYTES >> 20
            )));
        }
        Ok(image)
    }

    /// The image to send to another host. It is not one to resume from here.
    pub fn capture_to_leave(&mut self) -> Result<Vec<u8>, Stop> {
        self.capture_with(|agent| agent.capture_for_migration())
    }

    fn capture_with(&mut self, capture: fn(&mut dyn Agent) -> Vec<u8>) -> Result<Vec<u8>, Stop> {
        let rules = CallOptions {
            may_end: false,
            headroom_factor: CAPTURE_HEADROOM_FACTOR,
            ..self.phase.to_call_options()
        };
        let (image, used) = self.supervisor.run_metered(rules, || capture(&mut *self.agent));
        let image = image?;
        // The image is the host's from here on.
        self.account().charge_memory(-image.capacity().cast_signed(), CAPTURE_HEADROOM_FACTOR)?;
        self.capture_time = used.time;
        Ok(image)
    }

    /// Returns the initial image of a child that runs `program`, charged to this agent.
    pub fn prepare_child(
        &mut self,
        engine: &dyn Engine,
        program: &Program,
    ) -> Result<Result<Vec<u8>, LoadError>, Stop> {
        let rules = CallOptions {
            headroom_factor: RESTORE_HEADROOM_FACTOR,
            ..self.phase.to_call_options()
        };
        let (image, used) =
            self.supervisor.run_metered(rules, || Ok(engine.launch(program)?.capture()));
        // The child is gone again, and its image is the host's.
        image.and_then(|image| {
            self.account().charge_memory(-used.growth, RESTORE_HEADROOM_FACTOR).map(|()| image)
        })
    }

    /// Returns the agent's stack and variables. The work is not charged to the agent's account.
    pub fn inspect(&mut self) -> Option<Inspection> {
        let no_interrupt = Interrupt::default();
        let made = meter::watch(usize::MAX, &no_interrupt, || self.agent.inspect());
        let inspection = made.result.as_ref().ok().cloned();
        // What stays allocated once the original is gone is the agent's own.
        let freed = meter::watch(usize::MAX, &no_interrupt, || drop(made.result));
        self.account().charge_memory(made.growth + freed.growth, CAPTURE_HEADROOM_FACTOR).ok();
        inspection
    }

    /// Whether a restart would spend long redoing what the agent has computed since its image.
    pub fn is_replay_slow(&self) -> bool {
        self.computed_since_image
            > MAX_CHEAP_REPLAY_TIME.max(self.capture_time * COMPUTE_PER_CAPTURE)
    }

    pub fn mark_saved(&mut self) {
        self.computed_since_image = Duration::ZERO;
    }
}

impl Phase {
    fn to_call_options(self) -> CallOptions {
        CallOptions {
            charges_time: self != Self::Replaying,
            may_end: true,
            headroom_factor: 1,
            restriction: None,
        }
    }
}
