//! One agent's operating system state, and the dispatch of its requests.

mod channels;
mod network;
mod programs;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use rustix::io::Errno;
use rustix::time::ClockId;
use wayfare_engine::Fault;
use wayfare_engine::os::{Handle, OsReply, OsRequest};
use wayfare_engine::os_text::encode_os_string;

use crate::error::{AccessError, Result};
use crate::files::Files;
use crate::handles::{Handles, Resource};
use crate::process_environment::decode_os_name;
use crate::program::{Job, Plan};
use crate::{Permission, Principal, ProcessEnvironment, Stream, Streams, machine};

/// One agent's working directory, environment and open handles. Dropping it kills the programs that
/// it started, unless [`Session::release_resources`] has detached them.
#[derive(Default)]
pub struct Session {
    process_environment: ProcessEnvironment,
    handles: Handles,
    /// Pipelines whose handles have been closed.
    background: Vec<Job>,
    /// Whether the agent is all that this process runs.
    is_process: bool,
}

impl Session {
    /// Creates a session with no open handles besides `streams`.
    pub fn new(process_environment: ProcessEnvironment, streams: Streams) -> Self {
        Self {
            process_environment,
            handles: Handles::new(streams),
            background: Vec::new(),
            is_process: false,
        }
    }

    /// Creates a session that represents this whole process, as a shell does. It has the process's
    /// working directory, environment and standard streams, and its background programs outlive it.
    pub fn from_current_process() -> Self {
        let stream =
            |fd: BorrowedFd| fd.try_clone_to_owned().map_or(Stream::Null, Stream::Descriptor);
        let streams = Streams {
            input: stream(io::stdin().as_fd()),
            output: stream(io::stdout().as_fd()),
            errors: stream(io::stderr().as_fd()),
        };
        let mut session = Self::new(ProcessEnvironment::from_current_process(), streams);
        session.is_process = true;
        session
    }

    /// Returns the agent's working directory and environment.
    pub fn process_environment(&self) -> &ProcessEnvironment {
        &self.process_environment
    }

    /// Whether anything but the standard streams is open, or any program may be running.
    pub fn has_open_resources(&self) -> bool {
        self.handles.has_issued() || !self.background.is_empty()
    }

    /// Returns whether a pipeline that the agent has started and not waited for may be running.
    pub fn has_programs(&self) -> bool {
        self.handles.count_jobs() > 0 || !self.background.is_empty()
    }

    /// Replaces the standard streams. Programs that are running keep the old ones.
    pub fn set_streams(&mut self, streams: Streams) {
        self.handles.set_streams(streams);
    }

    /// Reapplies the effect of an answered `request` on the working directory and environment, and
    /// nothing else.
    pub fn replay_request(&mut self, request: &OsRequest, reply: &OsReply) {
        match (request, reply) {
            (OsRequest::ChangeDirectory { .. }, OsReply::Text(directory)) => {
                self.process_environment.working_directory = encode_os_string(directory).into()
            }
            (OsRequest::SetVariable { name, value }, _) => {
                // It succeeded the first time, on the same environment.
                self.process_environment.set_variable(name, value.as_deref()).ok();
            }
            _ => {}
        }
    }

    /// Closes what the agent has open, as it jumps or ends. Its programs run on, unless confined.
    pub fn release_resources(&mut self) {
        for resource in self.handles.remove_issued() {
            if let Resource::Job(job) = resource {
                job.detach();
            }
        }
        self.background.drain(..).for_each(Job::detach);
    }

    /// Performs a request with the user's own rights, and blocks this thread until it is done.
    pub fn answer(&mut self, request: &OsRequest) -> std::result::Result<OsReply, Fault> {
        let mut work = pin!(self.perform_request(request, Principal::Own));
        // Most requests never wait, and a script that makes only those needs no reactor.
        let result = match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => result,
            Poll::Pending => async_io::block_on(work),
        };
        Ok(result?)
    }

    /// Returns the first permission that `request` requires and `principal` lacks. It has no side
    /// effects.
    pub fn find_missing_permission(
        &self,
        request: &OsRequest,
        principal: Principal,
    ) -> Option<Permission> {
        let files = self.get_files(principal);
        let checked = self.check_handle(request, principal).and_then(|()| match request {
            OsRequest::ChangeDirectory { path } => files.resolve_working_directory(path).map(drop),
            OsRequest::Open { path, options } => files.prepare_open(path, *options).map(drop),
            OsRequest::OpenTemporary { directory, prefix, suffix, .. } => {
                files.prepare_temporary_file(directory.as_deref(), prefix, suffix).map(drop)
            }
            OsRequest::Run(pipeline) | OsRequest::Spawn(pipeline) => {
                Plan::new(pipeline, files, &self.handles).map(drop)
            }
            OsRequest::Connect { to, .. } => {
                principal.require_permission(&Permission::Connect(to.clone()))
            }
            OsRequest::Listen { on } => {
                principal.require_permission(&Permission::Listen(on.clone()))
            }
            _ => files.plan_request(request).map(drop),
        });
        if let Err(AccessError::MissingPermission(permission)) = checked {
            Some(permission)
        } else {
            None
        }
    }

    /// Performs a request. Dropping the future cancels it, and kills a program that it waits for.
    pub async fn perform_request(
        &mut self,
        request: &OsRequest,
        principal: Principal<'_>,
    ) -> std::result::Result<OsReply, AccessError> {
        use OsRequest as R;
        self.check_handle(request, principal)?;
        let environment = &self.process_environment.environment;
        Ok(match request {
            R::Now => OsReply::Time(machine::read_clock_micros(ClockId::Realtime)),
            R::Monotonic => {
                OsReply::Number(machine::read_clock_micros(ClockId::Monotonic).unsigned_abs())
            }
            R::Entropy => OsReply::Number(machine::generate_random_u64()?),
            R::TimeZone { name } => OsReply::Bytes(machine::read_time_zone(name.as_deref())?),
            R::Platform => OsReply::Platform(Box::new(machine::get_platform(principal))),
            R::LibraryDirectories { language } => {
                OsReply::Texts(machine::list_library_directories(language))
            }

            R::Environment => OsReply::Variables(environment.clone().into_iter().collect()),
            R::SetVariable { name, value } => {
                self.process_environment.set_variable(name, value.as_deref())?;
                OsReply::Done
            }
            R::WorkingDirectory => {
                OsReply::Text(decode_os_name(&self.process_environment.working_directory))
            }
            R::ChangeDirectory { path } => {
                self.process_environment.working_directory =
                    self.get_files(principal).resolve_working_directory(path)?;
                OsReply::Text(decode_os_name(&self.process_environment.working_directory))
            }
            R::UserDirectory { user: Some(user) } => {
                OsReply::Text(machine::find_home_directory(user, principal)?)
            }
            R::UserDirectory { user: None } => {
                OsReply::Text(environment.get("HOME").ok_or(Errno::NOENT)?.clone())
            }

            R::Open { path, options } => self.handle_open(path, *options, principal).await?,
            R::OpenTemporary { directory, prefix, suffix, keep } => {
                let pending_open = self.get_files(principal).prepare_temporary_file(
                    directory.as_deref(),
                    prefix,
                    suffix,
                )?;
                self.handle_open_temporary(pending_open, *keep, principal).await?
            }
            R::Pipe => self.handle_pipe(principal)?,
            R::Read { handle, limit, wait } => {
                self.handle_read(*handle, *limit as usize, *wait).await?
            }
            R::Write { handle, bytes } => {
                self.handles.get_channel(*handle).await?.write(bytes).await?;
                OsReply::Done
            }
            R::WriteSome { handle, bytes } => self.handle_write_some(*handle, bytes).await?,
            R::Seek { handle, offset, whence } => {
                self.handle_seek(*handle, *offset, *whence).await?
            }
            R::Truncate { handle, length } => self.handle_truncate(*handle, *length).await?,
            R::StatHandle { handle } => self.handle_stat(*handle).await?,
            R::IsTerminal { handle } => self.handle_is_terminal(*handle)?,
            R::Close { handle } => self.handle_close(*handle)?,
            R::CloseHalf { handle, direction } => {
                self.handle_close_half(*handle, *direction).await?
            }
            R::Poll { watches, timeout } => {
                OsReply::Ready(self.handles.poll(watches, *timeout).await?)
            }

            R::Stat { .. }
            | R::Access { .. }
            | R::List { .. }
            | R::ReadLink { .. }
            | R::RealPath { .. }
            | R::MakeLink { .. }
            | R::MakeDirectory { .. }
            | R::Remove { .. }
            | R::Rename { .. }
            | R::Copy { .. }
            | R::Owners { .. }
            | R::SetAttributes { .. } => {
                self.get_files(principal).plan_request(request)?.ok_or(Errno::NOSYS)?.run().await?
            }

            // These futures are large, and every other request would pay for their size.
            R::Run(pipeline) => Box::pin(self.handle_run(pipeline, principal)).await?,
            R::Spawn(pipeline) => Box::pin(self.handle_spawn(pipeline, principal)).await?,
            R::Wait { handle } => self.handle_wait(*handle).await?,

            R::Connect { to, from, wait } => {
                Box::pin(self.handle_connect(to, from.as_ref(), *wait, principal)).await?
            }
            R::Listen { on } => self.handle_listen(on, principal).await?,
            R::Accept { handle, wait } => self.handle_accept(*handle, *wait, principal).await?,
            R::SocketAddresses { handle } => self.handle_socket_addresses(*handle).await?,
            R::SocketError { handle } => match self.handles.get(*handle)? {
                Resource::Listener(_) => OsReply::Done,
                _ => self
                    .handles
                    .get_channel_if_ready(*handle, false)
                    .await?
                    .map_or(OsReply::NotReady, |_| OsReply::Done),
            },
        })
    }

    fn get_files<'a>(&'a self, principal: Principal<'a>) -> Files<'a> {
        Files { process_environment: &self.process_environment, principal }
    }

    /// Checks that the grant under which the request's handle was opened is still valid.
    fn check_handle(&self, request: &OsRequest, principal: Principal) -> Result<()> {
        let permissions = get_accessed_handle(request)
            .map_or(&[][..], |handle| self.handles.get_required_permissions(handle));
        permissions.iter().try_for_each(|permission| principal.require_permission(permission))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.is_process {
            self.release_resources();
        }
    }
}

/// Returns the handle whose resource `request` accesses. Closing a handle is not an access.
fn get_accessed_handle(request: &OsRequest) -> Option<Handle> {
    match request {
        OsRequest::Read { handle, .. }
        | OsRequest::Write { handle, .. }
        | OsRequest::WriteSome { handle, .. }
        | OsRequest::Seek { handle, .. }
        | OsRequest::Truncate { handle, .. }
        | OsRequest::StatHandle { handle }
        | OsRequest::Accept { handle, .. } => Some(*handle),
        _ => None,
    }
}
