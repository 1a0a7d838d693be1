//! Connects a pipeline to its input and outputs.
//!
//! Where possible, a program inherits the descriptor itself. Otherwise it gets a pipe, and a `Pump`
//! copies the bytes. A visitor's program inherits only files: it could reconnect the agent's socket
//! elsewhere, or inject input into the agent's terminal.

use std::fs::File;
use std::os::fd::OwnedFd;

use futures_lite::future::{self, try_zip, yield_now};
use rustix::io::Errno;
use wayfare_engine::os::{Direction, FailedOperand, Handle, Input, OpenOptions, Output, Pipeline};

use super::{Pipes, create_pipe};
use crate::background::{self, Event};
use crate::channel::{Channel, Kind};
use crate::error::{AccessError, Result};
use crate::files::{Files, PendingOpen};
use crate::handles::{Handles, Resource, find_standard_handle, is_standard};
use crate::{Permission, Principal};

const CHUNK_BYTES: usize = 64 << 10;

/// What one of a pipeline's three streams leads to.
enum StreamTarget {
    File(PendingOpen, FailedOperand),
    Descriptor(OwnedFd),
    Pumped {
        channel: Channel,
        capped: bool,
    },
    /// Bytes to feed, or an empty vector to collect into.
    Memory(Vec<u8>),
    Pipe,
}

/// A pipeline's redirections, checked but not yet opened.
pub(super) struct Redirections {
    input: StreamTarget,
    output: StreamTarget,
    /// `None` if they go with the output.
    errors: Option<StreamTarget>,
    visitor: bool,
    pub required_permissions: Vec<Permission>,
}

/// The programs' ends.
pub(super) struct ChildDescriptors {
    pub input: OwnedFd,
    pub output: OwnedFd,
    pub errors: OwnedFd,
}

struct Planner<'a> {
    files: Files<'a>,
    handles: &'a Handles,
    required_permissions: Vec<Permission>,
}

impl Planner<'_> {
    fn plan_input(&mut self, plan_input: &Input) -> Result<StreamTarget> {
        match plan_input {
            // A visitor's programs share its standard input only if that is a regular file.
            Input::Handle(Handle::STDIN)
                if matches!(self.files.principal, Principal::Visitor(_)) =>
            {
                match self.handles.get(Handle::STDIN) {
                    Ok(Resource::Channel(Channel::Descriptor(stdin)))
                        if stdin.kind == Kind::File =>
                    {
                        Ok(StreamTarget::Descriptor(stdin.file.try_clone()?.into()))
                    }
                    _ => open_null_device(),
                }
            }
            Input::Handle(handle) => self.plan_handle(*handle),
            Input::File(path) => {
                self.plan_file(path, OpenOptions::READ, FailedOperand::Input(path.clone()))
            }
            Input::Bytes(bytes) => Ok(StreamTarget::Memory(bytes.clone())),
            Input::Pipe => Ok(StreamTarget::Pipe),
        }
    }

    fn plan_output(&mut self, plan_output: &Output) -> Result<StreamTarget> {
        match plan_output {
            Output::Handle(handle) => self.plan_handle(*handle),
            Output::File { path, append } => {
                let options = if *append { OpenOptions::APPEND } else { OpenOptions::WRITE };
                self.plan_file(path, options, FailedOperand::Output(path.clone()))
            }
            Output::Capture => Ok(StreamTarget::Memory(Vec::new())),
            Output::Pipe => Ok(StreamTarget::Pipe),
            Output::SameAsOutput => Err(Errno::INVAL.into()),
        }
    }

    fn plan_file(
        &mut self,
        path: &str,
        options: OpenOptions,
        operand: FailedOperand,
    ) -> Result<StreamTarget> {
        if let Some(handle) = find_standard_handle(path, self.files.principal) {
            return self.plan_handle(handle);
        }
        let pending_open = self
            .files
            .prepare_open(path, options)
            .map_err(|e| e.with_failed_operand(operand.clone()))?;
        self.required_permissions.extend_from_slice(&pending_open.required_permissions);
        Ok(StreamTarget::File(pending_open, operand))
    }

    fn plan_handle(&mut self, plan_handle: Handle) -> Result<StreamTarget> {
        let required_permissions = self.handles.get_required_permissions(plan_handle);
        required_permissions
            .iter()
            .try_for_each(|permission| self.files.principal.require_permission(permission))?;
        self.required_permissions.extend_from_slice(required_permissions);
        let channel = match self.handles.get(plan_handle) {
            Ok(Resource::Channel(Channel::Null)) => return open_null_device(),
            Ok(Resource::Channel(channel)) => channel,
            Ok(_) => return Err(Errno::BADF.into()),
            Err(_) if is_standard(plan_handle) => return open_null_device(),
            Err(error) => return Err(error),
        };
        let own = matches!(self.files.principal, Principal::Own);
        Ok(match channel.as_descriptor() {
            Some(descriptor)
                if own || descriptor.kind == Kind::File && !is_standard(plan_handle) =>
            {
                StreamTarget::Descriptor(descriptor.file.try_clone()?.into())
            }
            _ => StreamTarget::Pumped {
                channel: channel.clone(),
                capped: !own && is_standard(plan_handle),
            },
        })
    }
}

fn open_null_device() -> Result<StreamTarget> {
    Ok(StreamTarget::Descriptor(File::options().read(true).write(true).open("/dev/null")?.into()))
}

impl Redirections {
    pub fn new(pipeline: &Pipeline, files: Files, handles: &Handles) -> Result<Self> {
        let mut planner = Planner { files, handles, required_permissions: Vec::new() };
        let input = planner.plan_input(&pipeline.input)?;
        let output = planner.plan_output(&pipeline.output)?;
        let errors = match &pipeline.errors {
            Output::SameAsOutput => None,
            Output::Pipe => return Err(Errno::INVAL.into()),
            errors => Some(planner.plan_output(errors)?),
        };
        let visitor = matches!(files.principal, Principal::Visitor(_));
        Ok(Self {
            input,
            output,
            errors,
            visitor,
            required_permissions: planner.required_permissions,
        })
    }

    pub async fn connect(self, max_bytes: u64) -> Result<(ChildDescriptors, Pumps, Pipes)> {
        let (input, feed) = self.input.connect(Direction::Read, self.visitor).await?;
        let (output, drain) = self.output.connect(Direction::Write, self.visitor).await?;
        let (errors, error_drain) = match self.errors {
            Some(errors) => errors.connect(Direction::Write, self.visitor).await?,
            None => (output.try_clone()?, None),
        };
        let mut pumps = Pumps { input: feed, output: drain, errors: error_drain, max_bytes };
        let take_agent_pipe = |pump: &mut Option<Pump>| {
            pump.take_if(|pump| matches!(pump.end, StreamTarget::Pipe)).map(|pump| pump.pipe)
        };
        let pipes = Pipes {
            input: take_agent_pipe(&mut pumps.input),
            output: take_agent_pipe(&mut pumps.output),
        };
        // A short input is there at once, even if this process exits straight away.
        if let Some(Pump { pipe, end: StreamTarget::Memory(bytes) }) = &mut pumps.input {
            bytes.drain(..pipe.try_write(bytes)?);
        }
        Ok((ChildDescriptors { input, output, errors }, pumps, pipes))
    }
}

impl StreamTarget {
    /// Returns the descriptor for the program to use in `direction`, and its `Pump`, if any.
    async fn connect(self, direction: Direction, visitor: bool) -> Result<(OwnedFd, Option<Pump>)> {
        match self {
            Self::File(pending_open, operand) => {
                let fd = pending_open.open().await.map_err(|e| e.with_failed_operand(operand))?;
                // Until a FIFO has had a writer, a program would take it to be empty.
                if direction == Direction::Read && pending_open.is_fifo() {
                    Channel::new(fd.try_clone()?).wait_until_ready(direction).await?;
                }
                Ok((fd, None))
            }
            Self::Descriptor(fd) => Ok((fd, None)),
            end => {
                let (read, write) = create_pipe()?;
                let (theirs, ours) =
                    if direction == Direction::Read { (read, write) } else { (write, read) };
                // Through /proc a program can open the host's end too, and invalidate the readiness
                // that `poll` reported.
                rustix::io::ioctl_fionbio(&ours, visitor)?;
                Ok((theirs, Some(Pump { pipe: Channel::new(ours), end })))
            }
        }
    }
}

struct Pump {
    pipe: Channel,
    end: StreamTarget,
}

pub(super) struct Pumps {
    input: Option<Pump>,
    output: Option<Pump>,
    errors: Option<Pump>,
    max_bytes: u64,
}

impl Pumps {
    /// Copies until `ended` fires. Returns the captured standard output and error.
    pub async fn run(self, ended: &Event) -> Result<(Vec<u8>, Vec<u8>)> {
        let feed = async {
            if let Some(pump) = self.input {
                // A program need not read all of its input.
                future::or(async { drop(pump.feed().await) }, ended.wait()).await;
            }
            Ok(())
        };
        let drain = async |pump: Option<Pump>, until| match pump {
            Some(pump) => pump.drain(self.max_bytes, until).await,
            None => Ok(Vec::new()),
        };
        // As in a shell's `$(...)`, output is collected until its last writer has gone.
        let collects = matches!(self.output, Some(Pump { end: StreamTarget::Memory(_), .. }));
        let outputs = try_zip(
            drain(self.output, (!collects).then_some(ended)),
            drain(self.errors, Some(ended)),
        );
        Ok(try_zip(feed, outputs).await?.1)
    }
}

impl Pump {
    async fn feed(self) -> Result<()> {
        match self.end {
            StreamTarget::Memory(bytes) => self.pipe.write(&bytes).await,
            StreamTarget::Pumped { channel, .. } => copy_stream(&channel, &self.pipe).await,
            _ => Ok(()),
        }
    }

    /// Reads to the end, or until the pipe is empty and `until` has happened.
    async fn drain(mut self, max_bytes: u64, until: Option<&Event>) -> Result<Vec<u8>> {
        let mut total = 0;
        while let Some(bytes) = self.read_next_chunk(until).await? {
            total += bytes.len() as u64;
            match &mut self.end {
                StreamTarget::Memory(_) | StreamTarget::Pumped { capped: true, .. }
                    if total > max_bytes =>
                {
                    return Err(build_output_limit_error(max_bytes));
                }
                StreamTarget::Memory(collected) => collected.extend(bytes),
                // Closing the pipe passes a failure on to the program.
                StreamTarget::Pumped { channel, .. } if channel.write(&bytes).await.is_ok() => {}
                _ => break,
            }
            yield_now().await;
        }
        Ok(if let StreamTarget::Memory(collected) = self.end { collected } else { Vec::new() })
    }

    async fn read_next_chunk(&self, until: Option<&Event>) -> Result<Option<Vec<u8>>> {
        let chunk = async { Ok(Some(self.pipe.read(CHUNK_BYTES).await?)) };
        let final_read = async {
            match until {
                Some(event) => event.wait().await,
                None => future::pending().await,
            }
            self.pipe.try_read(CHUNK_BYTES)
        };
        let chunk = future::or(chunk, final_read).await?;
        if chunk.is_none() {
            // A daemon still holds the pipe, and would get `SIGPIPE` if it were closed.
            let pipe = self.pipe.clone();
            background::spawn_task(async move { copy_stream(&pipe, &Channel::Null).await })
                .detach();
        }
        Ok(chunk.filter(|bytes| !bytes.is_empty()))
    }
}

async fn copy_stream(from: &Channel, to: &Channel) -> Result<()> {
    loop {
        match from.read(CHUNK_BYTES).await? {
            bytes if bytes.is_empty() => return Ok(()),
            bytes => to.write(&bytes).await?,
        }
        yield_now().await;
    }
}

fn build_output_limit_error(max_bytes: u64) -> AccessError {
    AccessError::from_limit(format!(
        "the program was ended for printing more than {max_bytes} bytes: read it through a pipe, or send it to a file"
    ))
}
