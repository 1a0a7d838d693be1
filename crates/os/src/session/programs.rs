//! Requests for pipelines.

use rustix::io::Errno;
use wayfare_engine::os::{Handle, OsReply, Pipeline, Spawned};

use super::Session;
use crate::Principal;
use crate::channel::Channel;
use crate::error::{AccessError, Result};
use crate::handles::Resource;
use crate::program::{Job, Pipes, Plan, RunningPipeline};

/// The maximum number of background pipelines per visitor.
const MAX_VISITOR_JOBS: usize = 16;

impl Session {
    pub(super) async fn handle_run(
        &mut self,
        pipeline: &Pipeline,
        principal: Principal<'_>,
    ) -> Result<OsReply> {
        let (running, pipes) = self.start_pipeline(pipeline, principal).await?;
        drop(pipes);
        Ok(OsReply::Outcome(running.finish().await?))
    }

    pub(super) async fn handle_spawn(
        &mut self,
        pipeline: &Pipeline,
        principal: Principal<'_>,
    ) -> Result<OsReply> {
        self.background.retain(|job| !job.get_end_event().has_fired());
        if matches!(principal, Principal::Visitor(_))
            && self.background.len() + self.handles.count_jobs() >= MAX_VISITOR_JOBS
        {
            return Err(AccessError::from_limit(format!(
                "a visitor may have {MAX_VISITOR_JOBS} pipelines running: wait for one to end"
            )));
        }
        let reserve = || self.handles.reserve(principal);
        let (job_slot, input_slot, output_slot) = (reserve()?, reserve()?, reserve()?);
        let (running, pipes) = self.start_pipeline(pipeline, principal).await?;
        let process_ids = running.list_process_ids();
        let mut add = |slot, resource| self.handles.insert(slot, resource, Vec::new());
        Ok(OsReply::Spawned(Spawned {
            handle: add(job_slot, Resource::Job(Job::start(running))),
            process_ids,
            input: pipes.input.map(|pipe| add(input_slot, Resource::Channel(pipe))),
            output: pipes.output.map(|pipe| add(output_slot, Resource::Channel(pipe))),
        }))
    }

    pub(super) async fn handle_wait(&mut self, handle: Handle) -> Result<OsReply> {
        if let Resource::Job(_) = self.handles.get(handle)?
            && let Resource::Job(job) = self.handles.remove(handle)?
        {
            return Ok(OsReply::Outcome(job.wait_for_outcome().await?));
        }
        Err(Errno::CHILD.into())
    }

    async fn start_pipeline(
        &self,
        pipeline: &Pipeline,
        principal: Principal<'_>,
    ) -> Result<(RunningPipeline, Pipes)> {
        let files = self.get_files(principal);
        let grouped = matches!(principal, Principal::Visitor(_))
            || !self.is_process && !self.has_controlling_terminal();
        Plan::new(pipeline, files, &self.handles)?.start(files, grouped).await
    }

    /// A program can use this process's terminal only from the foreground process group.
    fn has_controlling_terminal(&self) -> bool {
        [Handle::STDIN, Handle::STDOUT, Handle::STDERR].into_iter().any(|handle| {
            matches!(self.handles.get(handle), Ok(Resource::Channel(Channel::Descriptor(stream)))
                if rustix::termios::tcgetpgrp(&stream.file).is_ok())
        })
    }
}
