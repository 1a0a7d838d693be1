//! `restrict`: runs a script under tighter limits than its host's.
//!
//! When a limit is exceeded, the frames above the `restrict` are discarded without unwinding, so no
//! `catch` or `finally` among them runs. The host may have interrupted the script in the middle of
//! a command, so the state of those frames is unreliable.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wayfare_engine::agent::AgentRequest;
use wayfare_engine::os::{OsReply, OsRequest};
use wayfare_engine::{Fuel, Reply, Resource, Restriction, quantity};

use crate::exception::{Exception, Result, bail};
use crate::interp::Interp;
use crate::interp::builtin::Builtin;
use crate::value::Value;
use crate::vm::{Action, Body, Frame, Inlining, Resume, Task, build_unexpected_reply_error};

pub(super) const COMMANDS: &[Builtin] =
    &[Builtin::control("restrict", "limits script", run_restrict)];

/// A `restrict` whose script is running. Its task is on the stack as [`Stage::Running`].
#[derive(Serialize, Deserialize)]
pub(crate) struct ActiveRestriction {
    left: Restriction,
    /// The `limits` argument as the script passed it.
    limits: Value,
    /// The number of coroutines running at the start. None of them may yield until the `restrict`
    /// ends.
    pub coroutines: usize,
    /// The number of open scopes at the start. `scope` is the index of the current one.
    scopes: usize,
    scope: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Restrict(Stage);

#[derive(Serialize, Deserialize)]
enum Stage {
    /// Only a host can enforce limits, and only a host lets an agent register.
    Registering {
        limits: Value,
        body: Body,
    },
    AskingTheTime {
        limits: Value,
        body: Body,
    },
    Running,
    /// The script has ended, and the host checks its usage once more.
    Ended(Result<Value>),
}

fn run_restrict(interp: &mut Interp, args: &[Value]) -> Result<Action> {
    parse_limits(&args[0], 0)?;
    let (limits, body) = (args[0].clone(), Body::from_argument(args, 1, Inlining::Never));
    interp.run_then_resume(Restrict(Stage::Registering { limits, body }), AgentRequest::Begin)
}

/// Parses `{cpu 2s memory 1MiB}`, or the same in pairs: `{{cpu 2s} {memory 1MiB}}`.
fn parse_limits(limits: &Value, now: i64) -> Result<Restriction> {
    let mut words = Vec::new();
    for item in limits.as_list()? {
        words.extend_from_slice(item.as_list()?);
    }
    let (pairs, []) = words.as_chunks() else {
        bail!(
            ["TCL", "VALUE", "LIMITS"],
            "expected limits such as \"cpu 2s memory 10MiB\" but got \"{limits}\""
        )
    };
    pairs.iter().try_fold(Restriction::default(), |tightest, [name, amount]| {
        let mut one = Restriction::default();
        match name.match_keyword("limit", &["cpu", "memory", "wall"])? {
            "cpu" => one.cpu = Some(parse_micros(amount)?),
            "wall" => one.wall = Some(now.saturating_add(parse_micros(amount)?)),
            _ => one.memory = Some(parse_bytes(amount)?),
        }
        Ok(tightest.min(one))
    })
}

/// A bare number is in seconds.
fn parse_micros(amount: &Value) -> Result<i64> {
    let seconds = amount.as_double().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    let time = seconds
        .map_or_else(|| quantity::parse_duration(&amount.text()), Ok)
        .map_err(build_amount_error)?;
    Ok(time.as_micros().try_into().unwrap_or(i64::MAX))
}

fn parse_bytes(amount: &Value) -> Result<i64> {
    Ok(quantity::parse_size(&amount.text())
        .map_err(build_amount_error)?
        .try_into()
        .unwrap_or(i64::MAX))
}

fn build_amount_error(reason: String) -> Exception {
    Exception::error(reason).with_code(["TCL", "VALUE", "LIMITS"])
}

impl Resume for Restrict {
    fn resume(self: Box<Self>, interp: &mut Interp, outcome: Result<Value>) -> Result<Action> {
        match self.0 {
            Stage::Registering { limits, body } => {
                interp.take_answer()?;
                interp.run_then_resume(
                    Restrict(Stage::AskingTheTime { limits, body }),
                    OsRequest::Now,
                )
            }
            Stage::AskingTheTime { limits, body } => {
                let Reply::Os(OsReply::Time(now)) = interp.take_answer()? else {
                    return Err(build_unexpected_reply_error());
                };
                interp.restrictions.push(ActiveRestriction {
                    left: parse_limits(&limits, now)?,
                    limits,
                    coroutines: interp.coroutines.running_count(),
                    scopes: interp.fiber.scopes.len(),
                    scope: interp.fiber.scope,
                });
                interp.end_time_slice();
                interp.run_then_resume(Restrict(Stage::Running), body)
            }
            Stage::Running => {
                // The host may interrupt this too, and must then find the `restrict` frame on the
                // stack.
                interp.push_task(Restrict(Stage::Running));
                let outcome =
                    outcome.map_err(|error| error.with_script_context("\"restrict\" body"));
                interp.fiber.frames.pop();
                interp.end_time_slice();
                interp.run_then_resume(Restrict(Stage::Ended(outcome)), Action::EMPTY)
            }
            Stage::Ended(outcome) => {
                interp.restrictions.pop();
                interp.end_time_slice();
                outcome.map(Action::Done)
            }
        }
    }
}

impl Frame {
    fn is_restrict_frame(&self) -> bool {
        matches!(self, Self::Task(Task::Restrict(task)) if matches!(task.0, Stage::Running | Stage::Ended(_)))
    }
}

impl Interp {
    /// Ends the time slice, because the host charges a whole slice to the restrictions active at
    /// its start.
    fn end_time_slice(&mut self) {
        self.machine.fuel = Fuel::default();
    }

    pub(crate) fn get_restriction(&self) -> Option<Restriction> {
        self.restrictions.iter().map(|restriction| restriction.left).reduce(Restriction::min)
    }

    pub(crate) fn charge_restrictions(&mut self, cpu: Duration, growth: isize) {
        self.restrictions.iter_mut().for_each(|restriction| {
            restriction.left = restriction.left.subtract_usage(cpu, growth)
        });
    }

    /// Raises the limit error of the `restrict` with the least remaining `resource`.
    pub(crate) fn raise_limit_error(&mut self, resource: Resource) {
        let left = |index: usize| Some((self.restrictions[index].left.get_limit(resource)?, index));
        let Some((_, index)) = (0..self.restrictions.len()).filter_map(left).min() else { return };
        self.machine.clear_command_state();
        for restriction in self.restrictions.split_off(index).iter().rev() {
            self.abandon_coroutines_after(restriction.coroutines);
            self.abandon_frames(restriction);
            self.machine.next = Some(Err(restriction.build_error(resource)));
        }
    }

    /// Pops the innermost `restrict` frame and all frames above it.
    fn abandon_frames(&mut self, restriction: &ActiveRestriction) {
        while let Some(frame) = self.fiber.frames.last() {
            let is_restrict_frame = frame.is_restrict_frame();
            if matches!(frame, Frame::Script(_)) {
                self.drop_script();
            } else if let Some(Frame::Task(task)) = self.fiber.frames.pop() {
                task.abandon(self);
            }
            if is_restrict_frame {
                break;
            }
        }
        while self.fiber.scopes.len() > restriction.scopes.max(1) {
            self.close_scope();
        }
        self.fiber.scope = restriction.scope.min(self.fiber.scopes.len() - 1);
    }
}

impl ActiveRestriction {
    fn build_error(&self, resource: Resource) -> Exception {
        let name = match resource {
            Resource::Cpu => "cpu",
            Resource::Wall => "wall",
            Resource::Memory => "memory",
        };
        let limits = &self.limits;
        Exception::error(format!("the script passed the {name} limit of restrict {{{limits}}}"))
            .with_code(["AGENT", "LIMIT", name])
    }
}
