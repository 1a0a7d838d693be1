//! WASI calls that read, write and stat open files.

use wayfare_engine::os::{FileKind, Handle, Metadata, OsReply, OsRequest, Whence};

use super::build_errno_fault;
use super::descriptors::{Descriptor, NONBLOCK};
use crate::imports::call::{Call, MISMATCH, Result, catch_fault};

/// A larger read or write is partial, and the C library repeats the call for the remainder.
const MAX_TRANSFER_BYTES: u64 = 1 << 20;
const MAX_BUFFERS: u64 = 1024;

/// Returns the address and length of each of the `count` entries in the `iovec` array at `address`.
fn load_iovecs(call: &mut Call, address: u64, count: u64) -> Result<Vec<(u64, u64)>> {
    if count > MAX_BUFFERS {
        return Err(build_errno_fault("EINVAL"));
    }
    let mut remaining = MAX_TRANSFER_BYTES;
    let buffer = |address| {
        let (start, length) =
            (call.load_integer(address, 4)?, call.load_integer(address + 4, 4)?.min(remaining));
        remaining -= length;
        Ok((start, length))
    };
    (address..address + 8 * count).step_by(8).map(buffer).collect()
}

/// Returns the bytes read without storing them, since `buffers` may overlap the `iovec` array.
fn read_bytes<'a>(call: &mut Call<'a>, number: u64, buffers: &[(u64, u64)]) -> Result<&'a [u8]> {
    let file = call.state.descriptors.get_file(number)?;
    let limit = buffers.iter().map(|&(_, length)| length as u32).sum();
    if !file.reads {
        return Err(build_errno_fault("EBADF"));
    } else if limit == 0 {
        return Ok(&[]);
    }
    let (handle, wait) = (file.handle, file.flags & NONBLOCK == 0);
    let bytes = match call.request_os(OsRequest::Read { handle, limit, wait })? {
        OsReply::Bytes(bytes) => bytes,
        OsReply::NotReady => return Err(build_errno_fault("EAGAIN")),
        _ => return Err(MISMATCH),
    };
    if handle == Handle::STDIN {
        call.state.descriptors.is_stdin_partly_read = !bytes.is_empty();
    }
    Ok(bytes)
}

fn scatter_bytes(
    call: &mut Call,
    mut bytes: &[u8],
    buffers: &[(u64, u64)],
    count_address: u64,
) -> Result {
    call.store_u32(count_address, bytes.len())?;
    for &(address, length) in buffers {
        let part;
        (part, bytes) = bytes.split_at(bytes.len().min(length as usize));
        call.store_bytes(address, part)?;
    }
    Ok(())
}

fn write_buffers(call: &mut Call, number: u64, buffers: &[(u64, u64)]) -> Result<usize> {
    let file = call.state.descriptors.get_file(number)?;
    if !file.writes {
        return Err(build_errno_fault("EBADF"));
    }
    let mut bytes = Vec::new();
    for &(address, length) in buffers {
        bytes.extend_from_slice(call.get_memory_slice(address, length)?);
    }
    let count = bytes.len();
    if count > 0 {
        call.request_os(OsRequest::Write { handle: file.handle, bytes })?;
    }
    Ok(count)
}

fn seek_descriptor(call: &mut Call, number: u64, offset: u64, whence: Whence) -> Result<u64> {
    let handle = call.state.descriptors.get_file(number)?.handle;
    call.request_number(OsRequest::Seek { handle, offset: offset.cast_signed(), whence })
}

/// Runs `transfer` at `offset`, then restores the file position.
fn transfer_at_offset<'a, T>(
    call: &mut Call<'a>,
    number: u64,
    offset: u64,
    transfer: impl FnOnce(&mut Call<'a>) -> Result<T>,
) -> Result<T> {
    let position = seek_descriptor(call, number, 0, Whence::Current)?;
    seek_descriptor(call, number, offset, Whence::Start)?;
    let outcome = catch_fault(transfer(call))?;
    seek_descriptor(call, number, position, Whence::Start).and(outcome)
}

pub(super) fn handle_fd_read(call: &mut Call) -> Result {
    let [number, address, count, count_address] = call.get_args();
    let buffers = load_iovecs(call, address, count)?;
    let bytes = read_bytes(call, number, &buffers)?;
    scatter_bytes(call, bytes, &buffers, count_address)
}

pub(super) fn handle_fd_pread(call: &mut Call) -> Result {
    let [number, address, count, offset, count_address] = call.get_args();
    let buffers = load_iovecs(call, address, count)?;
    let bytes =
        transfer_at_offset(call, number, offset, |call| read_bytes(call, number, &buffers))?;
    scatter_bytes(call, bytes, &buffers, count_address)
}

pub(super) fn handle_fd_write(call: &mut Call) -> Result {
    let [number, address, count, count_address] = call.get_args();
    let buffers = load_iovecs(call, address, count)?;
    let written = write_buffers(call, number, &buffers)?;
    call.store_u32(count_address, written)
}

pub(super) fn handle_fd_pwrite(call: &mut Call) -> Result {
    let [number, address, count, offset, count_address] = call.get_args();
    let buffers = load_iovecs(call, address, count)?;
    let written =
        transfer_at_offset(call, number, offset, |call| write_buffers(call, number, &buffers))?;
    call.store_u32(count_address, written)
}

pub(super) fn handle_fd_seek(call: &mut Call) -> Result {
    let [number, offset, whence, position_address] = call.get_args();
    let whence = [Whence::Start, Whence::Current, Whence::End].get(whence as usize);
    let position =
        seek_descriptor(call, number, offset, *whence.ok_or_else(|| build_errno_fault("EINVAL"))?)?;
    call.store_u64s(position_address, &[position])
}

pub(super) fn handle_fd_tell(call: &mut Call) -> Result {
    let [number, position_address] = call.get_args();
    let position = seek_descriptor(call, number, 0, Whence::Current)?;
    call.store_u64s(position_address, &[position])
}

pub(super) fn handle_fd_filestat_set_size(call: &mut Call) -> Result {
    let [number, length] = call.get_args();
    let handle = call.state.descriptors.get_file(number)?.handle;
    call.request_os(OsRequest::Truncate { handle, length }).map(drop)
}

pub(super) fn handle_fd_filestat_get(call: &mut Call) -> Result {
    let [number, address] = call.get_args();
    let request = match call.state.descriptors.get(number)? {
        Descriptor::File(file) => OsRequest::StatHandle { handle: file.handle },
        Descriptor::Directory { path, .. } => OsRequest::Stat { path: path.clone(), follow: true },
        _ => OsRequest::Stat { path: ".".into(), follow: true },
    };
    let is_standard =
        matches!(request, OsRequest::StatHandle { handle } if handle <= Handle::STDERR);
    match request_metadata(call, request) {
        // A stream that is redirected to the log has no metadata.
        Err(error) if is_standard && error.has_posix_name("EBADF") => {
            call.store_u64s(address, &[0; 8])
        }
        metadata => store_metadata(call, address, metadata?),
    }
}

pub(super) fn request_metadata<'a>(
    call: &mut Call<'a>,
    request: OsRequest,
) -> Result<&'a Metadata> {
    let OsReply::Metadata(metadata) = call.request_os(request)? else { return Err(MISMATCH) };
    Ok(metadata)
}

pub(super) fn store_metadata(call: &mut Call, address: u64, metadata: &Metadata) -> Result {
    let &Metadata { device, inode, kind, links, size, accessed, modified, changed, .. } = metadata;
    let [accessed, modified, changed] = [accessed, modified, changed]
        .map(|seconds| seconds.max(0).cast_unsigned().saturating_mul(1_000_000_000));
    call.store_u64s(
        address,
        &[device, inode, encode_file_type(kind), links, size, accessed, modified, changed],
    )
}

pub(super) fn encode_file_type(kind: FileKind) -> u64 {
    match kind {
        FileKind::Fifo => 0,
        FileKind::BlockDevice => 1,
        FileKind::CharacterDevice => 2,
        FileKind::Directory => 3,
        FileKind::File => 4,
        FileKind::Socket => 6,
        FileKind::Link => 7,
    }
}
