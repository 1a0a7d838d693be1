//! The table of an agent's open handles.
//!
//! Handles are stored in images, so a stale one can be used on any host at any time. Each is a
//! fresh 61-bit random number, so only the table that issued it contains it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_io::Timer;
use futures_lite::future;
use rustix::io::Errno;
use rustix::process::{Resource as Rlimit, getrlimit};
use wayfare_engine::os::{Direction, Handle, Watch};
use wayfare_engine::{AgentFault, Fault};

use crate::background::{BackgroundTask, select_first};
use crate::channel::{Channel, Descriptor};
use crate::clock::Deadline;
use crate::error::{AccessError, Result};
use crate::program::Job;
use crate::{Permission, Principal, Streams, machine};

/// The maximum number of open handles per visitor.
const MAX_VISITOR_HANDLES: usize = 256;
const MAX_WATCHES: usize = 1 << 14;
/// Set in every handle that is issued, to keep it clear of the standard ones.
const ISSUED: u64 = 1 << 61;

pub(crate) enum Resource {
    Channel(Channel),
    /// One socket for each address that is listened on.
    Listener(Vec<Descriptor>),
    Connecting(BackgroundTask<Result<Channel>>),
    /// A connection that could not be made.
    Failed(AccessError),
    Job(Job),
}

impl Resource {
    fn is_ready(&self, direction: Direction) -> bool {
        match self {
            Self::Channel(channel) => channel.is_ready(direction),
            Self::Listener(sockets) => sockets.iter().any(|socket| socket.is_ready(direction)),
            Self::Connecting(task) => task.end.has_fired(),
            Self::Failed(_) => true,
            Self::Job(job) => job.get_end_event().has_fired(),
        }
    }

    async fn wait_until_ready(&self, direction: Direction) -> Result<()> {
        match self {
            Self::Channel(channel) => channel.wait_until_ready(direction).await?,
            Self::Listener(sockets) => {
                select_first(sockets.iter().map(|s| s.wait_until_ready(direction))).await?
            }
            Self::Connecting(task) => task.end.wait().await,
            Self::Failed(_) => {}
            Self::Job(job) => job.get_end_event().wait().await,
        }
        Ok(())
    }
}

struct Entry {
    resource: Resource,
    /// The permissions that a visitor needed to open it, and still needs to use it.
    required_permissions: Vec<Permission>,
    _share: DescriptorReservation,
}

#[derive(Default)]
pub(crate) struct Handles(BTreeMap<Handle, Entry>);

/// An unused handle. It is reserved first, so that a limit error precedes any side effect.
pub(crate) struct ReservedHandle {
    handle: Handle,
    share: DescriptorReservation,
}

impl ReservedHandle {
    pub fn with_changes_file(mut self, changes: bool) -> Self {
        self.handle.0 |= if changes { Handle::CHANGES_FILE } else { 0 };
        self
    }
}

impl Handles {
    pub fn new(streams: Streams) -> Self {
        let mut handles = Self(BTreeMap::new());
        handles.set_streams(streams);
        handles
    }

    pub fn set_streams(&mut self, streams: Streams) {
        let Streams { input, output, errors } = streams;
        let standard = [(Handle::STDIN, input), (Handle::STDOUT, output), (Handle::STDERR, errors)];
        self.0.extend(standard.map(|(handle, stream)| {
            let resource = Resource::Channel(stream.into());
            (
                handle,
                Entry {
                    resource,
                    required_permissions: Vec::new(),
                    _share: DescriptorReservation(0),
                },
            )
        }));
    }

    pub fn reserve(&self, principal: Principal) -> Result<ReservedHandle> {
        if matches!(principal, Principal::Visitor(_)) && self.0.len() >= MAX_VISITOR_HANDLES {
            return Err(AccessError::from_limit(format!(
                "a visitor may have {MAX_VISITOR_HANDLES} files, sockets and pipes open: close some"
            )));
        }
        let handle = Handle(ISSUED | (machine::generate_random_u64()? % ISSUED));
        Ok(ReservedHandle { handle, share: DescriptorReservation::acquire(1, principal)? })
    }

    pub fn insert(
        &mut self,
        reservation: ReservedHandle,
        resource: Resource,
        required_permissions: Vec<Permission>,
    ) -> Handle {
        self.0.insert(
            reservation.handle,
            Entry { resource, required_permissions, _share: reservation.share },
        );
        reservation.handle
    }

    pub fn remove(&mut self, handle: Handle) -> Result<Resource> {
        Ok(self.0.remove(&handle).ok_or_else(|| build_unknown_handle_error(handle))?.resource)
    }

    pub fn has_issued(&self) -> bool {
        self.0.range(Handle(ISSUED)..).next().is_some()
    }

    /// Closes everything but the standard streams.
    pub fn remove_issued(&mut self) -> impl Iterator<Item = Resource> + use<> {
        self.0.split_off(&Handle(ISSUED)).into_values().map(|entry| entry.resource)
    }

    pub fn get_required_permissions(&self, handle: Handle) -> &[Permission] {
        self.0.get(&handle).map_or(&[], |entry| &entry.required_permissions)
    }

    pub fn get(&self, handle: Handle) -> Result<&Resource> {
        Ok(&self.0.get(&handle).ok_or_else(|| build_unknown_handle_error(handle))?.resource)
    }

    pub fn count_jobs(&self) -> usize {
        self.0.values().filter(|entry| matches!(entry.resource, Resource::Job(_))).count()
    }

    /// The channel behind a handle, or `None` if it is still connecting and `wait` is off.
    pub async fn get_channel_if_ready(
        &mut self,
        handle: Handle,
        wait: bool,
    ) -> Result<Option<&Channel>> {
        let resource = &mut self
            .0
            .get_mut(&handle)
            .ok_or_else(|| build_unknown_handle_error(handle))?
            .resource;
        if let Resource::Connecting(task) = resource {
            if !wait && !task.end.has_fired() {
                return Ok(None);
            }
            *resource = (&mut task.task).await.map_or_else(Resource::Failed, Resource::Channel);
        }
        match resource {
            Resource::Channel(channel) => Ok(Some(channel)),
            Resource::Failed(error) => Err(error.clone()),
            Resource::Listener(_) => Err(Errno::NOTCONN.into()),
            Resource::Connecting(_) | Resource::Job(_) => Err(Errno::BADF.into()),
        }
    }

    pub async fn get_channel(&mut self, handle: Handle) -> Result<&Channel> {
        Ok(self.get_channel_if_ready(handle, true).await?.ok_or(Errno::NOTCONN)?)
    }

    /// Returns the descriptor of `handle`. A stream that has none fails with `fallback_errno`.
    pub async fn get_descriptor(
        &mut self,
        handle: Handle,
        fallback_errno: Errno,
    ) -> Result<&Descriptor> {
        let channel = self.get_channel_if_ready(handle, false).await?;
        Ok(channel.and_then(Channel::as_descriptor).ok_or(fallback_errno)?)
    }

    pub async fn poll(&self, watches: &[Watch], timeout: Option<Duration>) -> Result<Vec<Watch>> {
        if watches.len() > MAX_WATCHES {
            return Err(AccessError::from_limit(format!(
                "at most {MAX_WATCHES} handles can be watched at once"
            )));
        }
        let is_ready = |w: &Watch| self.get(w.handle).map_or(true, |r| r.is_ready(w.direction));
        if timeout != Some(Duration::ZERO) && !watches.iter().any(is_ready) {
            let any =
                select_first(watches.iter().map(|&w| self.wait_until_ready(w)).collect::<Vec<_>>());
            let expiry = async {
                match timeout {
                    Some(timeout) => Box::pin(Deadline::after(timeout).wait(Timer::after)).await,
                    None => future::pending().await,
                }
                Ok(())
            };
            future::or(any, expiry).await?;
        }
        Ok(watches.iter().copied().filter(is_ready).collect())
    }

    pub async fn wait_until_ready(&self, watch: Watch) -> Result<()> {
        self.get(watch.handle)?.wait_until_ready(watch.direction).await
    }
}

/// Returns the standard handle that `path` names. The kernel would resolve such a path to a stream
/// of the host's process, and not of the agent.
pub(crate) fn find_standard_handle(path: &str, principal: Principal) -> Option<Handle> {
    let handle = match path {
        "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0" => return Some(Handle::STDIN),
        "/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1" => Handle::STDOUT,
        "/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2" => Handle::STDERR,
        _ => return None,
    };
    // A visitor's output is charged by handle, so it gets no second handle for it.
    matches!(principal, Principal::Own).then_some(handle)
}

pub(crate) fn is_standard(handle: Handle) -> bool {
    handle <= Handle::STDERR
}

fn build_unknown_handle_error(handle: Handle) -> AccessError {
    if is_standard(handle) {
        return Errno::BADF.into();
    }
    AccessError::Fault(Fault::agent(
        AgentFault::LeftBehind,
        "this file, socket or program was left behind by a jump or a restart of the host: open it again",
    ))
}

/// A reservation from the descriptor quota that all visitors share. The quota is half of the
/// process's limit, so that the host can always open its store and its links.
pub(crate) struct DescriptorReservation(u64);

static RESERVED_DESCRIPTORS: AtomicU64 = AtomicU64::new(0);

impl DescriptorReservation {
    pub fn acquire(descriptors: usize, principal: Principal) -> Result<Self> {
        if let Principal::Own = principal {
            return Ok(Self(0));
        }
        let share = Self(descriptors as u64);
        let total = RESERVED_DESCRIPTORS.fetch_add(share.0, Ordering::Relaxed) + share.0;
        match getrlimit(Rlimit::Nofile).current {
            Some(limit) if total > limit / 2 => Err(AccessError::from_limit(
                "this host's visitors hold all the open files that it can spare: try again later"
                    .into(),
            )),
            _ => Ok(share),
        }
    }
}

impl Drop for DescriptorReservation {
    fn drop(&mut self) {
        RESERVED_DESCRIPTORS.fetch_sub(self.0, Ordering::Relaxed);
    }
}
