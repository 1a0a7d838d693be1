//! WASI calls that identify a file by path.

use wayfare_engine::os::{Attributes, Creation, FileKind, OpenOptions, OsReply, OsRequest};
use wayfare_engine::os_text;

use super::descriptors::{APPEND, Descriptor, File, NONBLOCK, RIGHT_TO_READ, RIGHT_TO_WRITE};
use super::directories::resolve_path;
use super::files::{request_metadata, store_metadata};
use super::{build_errno_fault, time};
use crate::imports::call::{Call, MISMATCH, Result, catch_fault};

const FOLLOW_LINKS: u64 = 1;

const CREATE: u64 = 1;
const DIRECTORY: u64 = 1 << 1;
const EXCLUSIVE: u64 = 1 << 2;
const TRUNCATE: u64 = 1 << 3;

fn get_file_kind(call: &mut Call, path: &str, follow: bool) -> Result<FileKind> {
    Ok(request_metadata(call, OsRequest::Stat { path: path.into(), follow })?.kind)
}

pub(super) fn handle_path_open(call: &mut Call) -> Result {
    let [directory, lookup, address, length, open_flags, rights, _, flags, number_address] =
        call.get_args();
    let (path, number) = (
        resolve_path(call, directory, address, length)?,
        call.state.descriptors.find_free_number()?,
    );
    if flags & !(APPEND | NONBLOCK) != 0 {
        return Err(build_errno_fault("EOPNOTSUPP"));
    }
    if lookup & FOLLOW_LINKS == 0
        && matches!(catch_fault(get_file_kind(call, &path, false))?, Ok(FileKind::Link))
    {
        return Err(build_errno_fault("ELOOP"));
    }
    let write = rights & RIGHT_TO_WRITE != 0;
    let options = OpenOptions {
        read: rights & RIGHT_TO_READ != 0 || !write,
        write,
        append: write && flags & APPEND != 0,
        truncate: open_flags & TRUNCATE != 0,
        creation: match (open_flags & CREATE, open_flags & EXCLUSIVE) {
            (0, _) => Creation::Never,
            (_, 0) => Creation::IfMissing,
            _ => Creation::Always,
        },
        wait: flags & NONBLOCK == 0,
        ..OpenOptions::READ
    };
    let only_reads = !write && open_flags & (CREATE | TRUNCATE) == 0;
    let is_directory = open_flags & DIRECTORY != 0
        || only_reads
            && matches!(catch_fault(get_file_kind(call, &path, true))?, Ok(FileKind::Directory));
    let descriptor = if is_directory {
        if get_file_kind(call, &path, true)? != FileKind::Directory {
            return Err(build_errno_fault("ENOTDIR"));
        }
        Descriptor::Directory { path, entries: Vec::new() }
    } else {
        let &OsReply::Handle(handle) = call.request_os(OsRequest::Open { path, options })? else {
            return Err(MISMATCH);
        };
        Descriptor::File(File { handle, reads: options.read, writes: write, flags })
    };
    call.state.descriptors.insert(number, descriptor);
    call.store_u32(number_address, number as usize)
}

pub(super) fn handle_path_filestat_get(call: &mut Call) -> Result {
    let [directory, lookup, address, length, metadata_address] = call.get_args();
    let path = resolve_path(call, directory, address, length)?;
    let metadata =
        request_metadata(call, OsRequest::Stat { path, follow: lookup & FOLLOW_LINKS != 0 })?;
    store_metadata(call, metadata_address, metadata)
}

pub(super) fn handle_path_filestat_set_times(call: &mut Call) -> Result {
    let [directory, lookup, address, length, accessed, modified, time_flags] = call.get_args();
    let path = resolve_path(call, directory, address, length)?;
    if lookup & FOLLOW_LINKS == 0 && get_file_kind(call, &path, false)? == FileKind::Link {
        return Err(build_errno_fault("EOPNOTSUPP"));
    }
    // Each timestamp has two flag bits: use the given value, or use the current time.
    let mut seconds = |given: u64, bits: u64| {
        let nanoseconds = match bits & 0b11 {
            0b00 => return Ok(None),
            0b01 => given,
            0b10 => time::get_real_time(call)?,
            _ => return Err(build_errno_fault("EINVAL")),
        };
        Ok(Some((nanoseconds / 1_000_000_000).cast_signed()))
    };
    let (accessed, modified) =
        (seconds(accessed, time_flags)?, seconds(modified, time_flags >> 2)?);
    let attributes = Attributes { accessed, modified, ..Attributes::default() };
    call.request_os(OsRequest::SetAttributes { path, attributes }).map(drop)
}

pub(super) fn handle_path_create_directory(call: &mut Call) -> Result {
    let [directory, address, length] = call.get_args();
    let path = resolve_path(call, directory, address, length)?;
    call.request_os(OsRequest::MakeDirectory { path, parents: false }).map(drop)
}

pub(super) fn remove_path(call: &mut Call, expects_directory: bool) -> Result {
    let [directory, address, length] = call.get_args();
    let path = resolve_path(call, directory, address, length)?;
    match (get_file_kind(call, &path, false)? == FileKind::Directory, expects_directory) {
        (true, false) => Err(build_errno_fault("EISDIR")),
        (false, true) => Err(build_errno_fault("ENOTDIR")),
        _ => call.request_os(OsRequest::Remove { path, recursive: false }).map(drop),
    }
}

pub(super) fn handle_path_rename(call: &mut Call) -> Result {
    let [directory, address, length, to_directory, to_address, to_length] = call.get_args();
    let from = resolve_path(call, directory, address, length)?;
    let to = resolve_path(call, to_directory, to_address, to_length)?;
    call.request_os(OsRequest::Rename { from, to, replace: true }).map(drop)
}

pub(super) fn handle_path_link(call: &mut Call) -> Result {
    let [target_directory, _, target_address, target_length, directory, address, length] =
        call.get_args();
    let target = resolve_path(call, target_directory, target_address, target_length)?;
    let path = resolve_path(call, directory, address, length)?;
    call.request_os(OsRequest::MakeLink { path, target, symbolic: false }).map(drop)
}

pub(super) fn handle_path_symlink(call: &mut Call) -> Result {
    let [target_address, target_length, directory, address, length] = call.get_args();
    let (target, path) = (
        call.read_os_text(target_address, target_length)?,
        resolve_path(call, directory, address, length)?,
    );
    call.request_os(OsRequest::MakeLink { path, target, symbolic: true }).map(drop)
}

pub(super) fn handle_path_readlink(call: &mut Call) -> Result {
    let [directory, address, length, target_address, capacity, size_address] = call.get_args();
    let path = resolve_path(call, directory, address, length)?;
    let OsReply::Text(target) = call.request_os(OsRequest::ReadLink { path })? else {
        return Err(MISMATCH);
    };
    let target = os_text::encode_bytes(target);
    let target = &target[..target.len().min(capacity as usize)];
    call.store_bytes(target_address, target)?;
    call.store_u32(size_address, target.len())
}
