//! The file descriptor table, and the WASI calls that use only the table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wayfare_engine::os::{Entry, FileKind, Handle, OsReply, OsRequest};
use wayfare_engine::{AgentFault, Fault};

use super::build_errno_fault;
use super::files::{encode_file_type, request_metadata};
use crate::imports::call::{Call, CallStop, Result, catch_fault};

const MAX_DESCRIPTORS: u64 = 1024;

pub(super) const RIGHT_TO_READ: u64 = 1 << 1;
pub(super) const RIGHT_TO_WRITE: u64 = 1 << 6;
const RIGHT_TO_LIST: u64 = 1 << 14;
/// The C library treats a character device without these rights as a terminal.
const RIGHTS_TO_SEEK: u64 = 1 << 2 | 1 << 5;
/// The host checks permissions, so a descriptor reports every right that applies to its type.
const ALL_RIGHTS: u64 = (1 << 30) - 1;

pub(super) const APPEND: u64 = 1;
pub(super) const NONBLOCK: u64 = 1 << 2;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Descriptor {
    File(File),
    /// The only preopened directory. The C library resolves every path through it.
    #[serde(rename = "Everywhere")]
    PreopenedRoot,
    #[serde(rename = "Folder")]
    Directory {
        path: String,
        entries: Vec<Entry>,
    },
    /// Opened on another host, or by the parent of a fork.
    LeftBehind,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct File {
    pub handle: Handle,
    pub reads: bool,
    pub writes: bool,
    pub flags: u64,
}

impl File {
    fn is_standard(self) -> bool {
        self.handle <= Handle::STDERR
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::imports) struct Descriptors {
    open: BTreeMap<u64, Descriptor>,
    /// Whether standard input has been read from but has not reached end of file.
    #[serde(rename = "is_amid_input")]
    pub(super) is_stdin_partly_read: bool,
}

impl Default for Descriptors {
    fn default() -> Self {
        let standard = |handle| {
            let reads = handle == Handle::STDIN;
            Descriptor::File(File { handle, reads, writes: !reads, flags: 0 })
        };
        let streams = [Handle::STDIN, Handle::STDOUT, Handle::STDERR].map(standard);
        let open = (0..).zip(streams.into_iter().chain([Descriptor::PreopenedRoot])).collect();
        Self { open, is_stdin_partly_read: false }
    }
}

impl Descriptors {
    pub fn invalidate_host_local(&mut self) {
        for descriptor in self.open.values_mut() {
            let survives_migration = match descriptor {
                // Truncated input must not be mistaken for complete input.
                Descriptor::File(File { handle: Handle::STDIN, .. }) => !self.is_stdin_partly_read,
                Descriptor::File(file) => file.is_standard(),
                Descriptor::PreopenedRoot => true,
                Descriptor::Directory { .. } | Descriptor::LeftBehind => false,
            };
            if !survives_migration {
                *descriptor = Descriptor::LeftBehind;
            }
        }
    }

    pub(super) fn get(&mut self, number: u64) -> Result<&mut Descriptor> {
        match self.open.get_mut(&number) {
            None => Err(build_errno_fault("EBADF")),
            Some(Descriptor::LeftBehind) => Err(CallStop::Fault(Fault::agent(
                AgentFault::LeftBehind,
                "this file was left behind by a jump or a fork: open it again",
            ))),
            Some(descriptor) => Ok(descriptor),
        }
    }

    pub(super) fn get_file(&mut self, number: u64) -> Result<File> {
        match self.get(number)? {
            Descriptor::File(file) => Ok(*file),
            _ => Err(build_errno_fault("EISDIR")),
        }
    }

    pub(super) fn find_free_number(&self) -> Result<u64> {
        (0..MAX_DESCRIPTORS)
            .find(|it| !self.open.contains_key(it))
            .ok_or_else(|| build_errno_fault("EMFILE"))
    }

    pub(super) fn insert(&mut self, number: u64, descriptor: Descriptor) {
        self.open.insert(number, descriptor);
    }
}

/// Removes descriptor `number`, even on failure. Fails if written data may have been lost.
fn release_descriptor(call: &mut Call, number: u64) -> Result {
    let mut outcome = Ok(());
    let descriptor =
        call.state.descriptors.open.get(&number).ok_or_else(|| build_errno_fault("EBADF"))?;
    if let &Descriptor::File(file) = descriptor
        && !file.is_standard()
    {
        let closed = catch_fault(call.request_os(OsRequest::Close { handle: file.handle }))?;
        if file.writes {
            outcome = closed.map(drop);
        }
    }
    call.state.descriptors.open.remove(&number);
    outcome
}

pub(super) fn handle_fd_close(call: &mut Call) -> Result {
    let [number] = call.get_args();
    release_descriptor(call, number)
}

pub(super) fn handle_fd_renumber(call: &mut Call) -> Result {
    let [from, to] = call.get_args();
    call.state.descriptors.get(from)?;
    if from != to {
        release_descriptor(call, to)?;
        let open = &mut call.state.descriptors.open;
        let moved = open.remove(&from);
        open.extend(moved.map(|descriptor| (to, descriptor)));
    }
    Ok(())
}

pub(super) fn handle_fd_fdstat_get(call: &mut Call) -> Result {
    let [number, address] = call.get_args();
    let &mut Descriptor::File(file) = call.state.descriptors.get(number)? else {
        return call
            .store_u64s(address, &[encode_file_type(FileKind::Directory), ALL_RIGHTS, ALL_RIGHTS]);
    };
    let File { handle, reads, writes, flags } = file;
    let unless = |has: bool, rights: u64| if has { 0 } else { rights };
    let mut missing_rights =
        RIGHT_TO_LIST | unless(reads, RIGHT_TO_READ) | unless(writes, RIGHT_TO_WRITE);
    let kind = if *call.request_os(OsRequest::IsTerminal { handle })? == OsReply::Flag(true) {
        missing_rights |= RIGHTS_TO_SEEK;
        FileKind::CharacterDevice
    } else if file.is_standard() {
        FileKind::Fifo
    } else {
        request_metadata(call, OsRequest::StatHandle { handle })?.kind
    };
    call.store_u64s(
        address,
        &[encode_file_type(kind) | flags << 16, ALL_RIGHTS & !missing_rights, 0],
    )
}

/// Only `NONBLOCK` can be changed.
pub(super) fn handle_fd_fdstat_set_flags(call: &mut Call) -> Result {
    let [number, flags] = call.get_args();
    match call.state.descriptors.get(number)? {
        Descriptor::File(file) if (file.flags ^ flags) & !NONBLOCK == 0 => file.flags = flags,
        _ => return Err(build_errno_fault("EOPNOTSUPP")),
    }
    Ok(())
}
