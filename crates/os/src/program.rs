//! Runs pipelines of programs.
//!
//! A pipeline is first converted to a [`Plan`], which checks every stage and every file with no
//! side effects. Starting the plan returns a [`RunningPipeline`], whose [`RunningPipeline::finish`]
//! copies its I/O, enforces its limits and waits for it. A foreground request awaits that directly,
//! and a spawned pipeline does so in the background as a [`Job`].

#[cfg(target_os = "linux")]
mod confine;
#[cfg(not(target_os = "linux"))]
#[path = "program/no_confinement.rs"]
mod confine;
mod launch;
mod process;
mod redirection;

use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_io::Timer;
use futures_lite::future::{self, try_zip};
use rustix::io::Errno;
use wayfare_engine::os::{FailedOperand, Outcome, Pipeline};
use wayfare_engine::{AgentFault, Fault};

pub use confine::can_confine;
pub(crate) use launch::SYSTEM_PATH;
pub use launch::find_system_program;

use crate::background::{BackgroundTask, Event};
use crate::channel::Channel;
use crate::error::{AccessError, Result};
use crate::files::Files;
use crate::handles::{DescriptorReservation, Handles};
use crate::{Principal, ResolvedGrant};
use launch::Launch;
use process::Process;
use redirection::{Pumps, Redirections};

const MAX_VISITOR_STAGES: usize = 16;
/// The maximum bytes of output captured from the user's own programs.
const MAX_OWN_OUTPUT: u64 = 1 << 30;
/// How often a running program's grants are checked.
const GRANT_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// The descriptors that a pipeline holds besides one for each stage.
const REDIRECTION_DESCRIPTORS: usize = 3;

/// The limits of a pipeline: the strictest among its stages' grants.
struct PipelineLimits {
    timeout: Option<Duration>,
    output: u64,
    /// The pipeline is killed when any of these is revoked.
    grants: Vec<ResolvedGrant>,
}

pub(crate) struct Plan {
    stages: Vec<Launch>,
    redirections: Redirections,
    limits: PipelineLimits,
    share: DescriptorReservation,
}

impl Plan {
    pub fn new(pipeline: &Pipeline, files: Files, handles: &Handles) -> Result<Self> {
        let principal = files.principal;
        if pipeline.stages.is_empty() {
            return Err(Errno::INVAL.into());
        }
        if matches!(principal, Principal::Visitor(_)) && pipeline.stages.len() > MAX_VISITOR_STAGES
        {
            let message = format!("a visitor's pipeline may have {MAX_VISITOR_STAGES} stages");
            return Err(AccessError::from_limit(message));
        }
        let stages = pipeline.stages.iter().map(|stage| Launch::new(stage, files));
        let stages = stages.collect::<Result<Vec<_>>>()?;
        let redirections = Redirections::new(pipeline, files, handles)?;
        let granted = || stages.iter().filter_map(Launch::get_program_grant);
        let mut grants: Vec<_> = stages.iter().filter_map(Launch::granted).cloned().collect();
        if let Principal::Visitor(lists) = principal {
            grants.extend(
                redirections
                    .required_permissions
                    .iter()
                    .filter_map(|permission| lists.find_covering_grant(permission))
                    .cloned(),
            );
            if stages.iter().any(Launch::is_confined) {
                grants.extend(lists.iter_file_grants().cloned());
            }
        }
        let limits = PipelineLimits {
            timeout: granted().map(|grant| grant.timeout).min(),
            output: granted().map(|grant| grant.output).min().unwrap_or(MAX_OWN_OUTPUT),
            grants,
        };
        let share =
            DescriptorReservation::acquire(stages.len() + REDIRECTION_DESCRIPTORS, principal)?;
        Ok(Self { stages, redirections, limits, share })
    }

    /// Starts every stage. With `grouped`, each leads a process group, which is killed as a whole.
    pub async fn start(self, files: Files<'_>, grouped: bool) -> Result<(RunningPipeline, Pipes)> {
        // Sandbox setup can fail, and must do so before any output file is truncated.
        let commands = self.stages.iter().map(|stage| stage.prepare_command(files, grouped));
        let commands = commands.collect::<Result<Vec<_>>>()?;
        let (ends, pumps, pipes) = self.redirections.connect(self.limits.output).await?;
        let mut processes = Vec::new();
        let mut input = ends.input;
        for (index, (stage, command)) in self.stages.iter().zip(commands).enumerate() {
            let (next_input, output) = match index + 1 == self.stages.len() {
                true => (ends.output.try_clone()?, ends.output.try_clone()?),
                false => create_pipe()?,
            };
            let errors = if stage.merge_errors { &output } else { &ends.errors }.try_clone()?;
            let process = command.spawn([input, output, errors]).await;
            processes.push(
                process.map_err(|e| {
                    e.with_failed_operand(FailedOperand::Program(stage.name.clone()))
                })?,
            );
            input = next_input;
        }
        Ok((
            RunningPipeline {
                processes: processes.into(),
                pumps,
                limits: self.limits,
                _share: self.share,
            },
            pipes,
        ))
    }
}

/// The agent's ends of the pipes that it asked for.
#[derive(Default)]
pub(crate) struct Pipes {
    pub input: Option<Channel>,
    pub output: Option<Channel>,
}

pub(crate) fn create_pipe() -> Result<(OwnedFd, OwnedFd)> {
    let (read, write) = std::io::pipe()?;
    Ok((read.into(), write.into()))
}

/// Dropping it, or the future of [`RunningPipeline::finish`], kills the programs.
pub(crate) struct RunningPipeline {
    processes: Arc<[Process]>,
    pumps: Pumps,
    limits: PipelineLimits,
    _share: DescriptorReservation,
}

impl RunningPipeline {
    pub fn list_process_ids(&self) -> Vec<u32> {
        self.processes.iter().map(Process::id).collect()
    }

    pub async fn finish(self) -> Result<Outcome> {
        let (alive, ended) = Event::new();
        let processes = &self.processes;
        let exits = async move {
            let mut exits = Vec::new();
            for process in processes.iter() {
                exits.push(process.wait_for_exit().await?);
            }
            processes.iter().filter(|process| process.confined).for_each(Process::kill);
            drop(alive);
            Ok(exits)
        };
        let work = try_zip(exits, self.pumps.run(&ended));
        let (exits, (output, errors)) = future::or(work, self.limits.wait_for_violation()).await?;
        processes.iter().for_each(Process::release);
        Ok(Outcome { output, errors, exits })
    }
}

impl PipelineLimits {
    /// Fails when the timeout expires or a grant is revoked, and otherwise never completes.
    async fn wait_for_violation<T>(&self) -> Result<T> {
        let Some(timeout) = self.timeout else { return future::pending().await };
        let expiry = async {
            Timer::after(timeout).await;
            AccessError::from_limit(format!(
                "the program was ended at its time limit of {timeout:?}: its grant's `timeout` can raise that"
            ))
        };
        let revocation = async {
            loop {
                Timer::after(GRANT_CHECK_INTERVAL).await;
                if !self.grants.iter().all(ResolvedGrant::is_valid) {
                    let message =
                        "the program was ended, because a grant that it ran under was withdrawn";
                    break AccessError::Fault(Fault::agent(AgentFault::Denied, message));
                }
            }
        };
        Err(future::or(expiry, revocation).await)
    }
}

/// A pipeline in the background. Dropping it kills the programs.
pub(crate) struct Job {
    task: BackgroundTask<Result<Outcome>>,
    processes: KillOnDrop,
}

/// A cancelled task is dropped a little later and on another thread, too late if the host is exiting.
struct KillOnDrop(Weak<[Process]>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.upgrade().iter().flat_map(|processes| processes.iter()).for_each(Process::kill);
    }
}

impl Job {
    pub fn start(running: RunningPipeline) -> Self {
        let processes = KillOnDrop(Arc::downgrade(&running.processes));
        Self { task: BackgroundTask::start(running.finish()), processes }
    }

    pub fn get_end_event(&self) -> &Event {
        &self.task.end
    }

    pub async fn wait_for_outcome(self) -> Result<Outcome> {
        let _processes = self.processes;
        self.task.task.await
    }

    /// Lets the programs outlive their agent, unless they are confined.
    pub fn detach(mut self) {
        if self.processes.0.upgrade().is_some_and(|all| all.iter().all(|process| !process.confined))
        {
            self.processes.0 = Weak::<[Process; 0]>::new();
            self.task.task.detach();
        }
    }
}
