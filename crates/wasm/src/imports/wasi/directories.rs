//! Open directories: listing and path resolution.

use wayfare_engine::os::{Entry, FileKind, OsReply, OsRequest};
use wayfare_engine::{Ending, Failure, meter, os_text};

use super::build_errno_fault;
use super::descriptors::Descriptor;
use super::files::encode_file_type;
use crate::imports::call::{Call, CallStop, MISMATCH, Result, catch_fault};

pub(super) fn handle_fd_prestat_get(call: &mut Call) -> Result {
    let [number, address] = call.get_args();
    match call.state.descriptors.get(number) {
        // The directory tag and the length of the name.
        Ok(Descriptor::PreopenedRoot) => call.store_u64s(address, &[1 << 32]),
        _ => Err(build_errno_fault("EBADF")),
    }
}

pub(super) fn handle_fd_prestat_dir_name(call: &mut Call) -> Result {
    let [number, address, capacity] = call.get_args();
    match call.state.descriptors.get(number) {
        Ok(Descriptor::PreopenedRoot) if capacity > 0 => call.store_bytes(address, b"/"),
        _ => Err(build_errno_fault("EBADF")),
    }
}

/// Returns the host path for a path relative to descriptor `directory`. Directories do not restrict
/// access: the host's access controller does.
pub(super) fn resolve_path(
    call: &mut Call,
    directory: u64,
    address: u64,
    length: u64,
) -> Result<String> {
    let path = call.read_os_text(address, length)?;
    match call.state.descriptors.get(directory)? {
        Descriptor::File(_) => Err(build_errno_fault("ENOTDIR")),
        _ if path.is_empty() => Err(build_errno_fault("ENOENT")),
        _ if path.starts_with('/') => Ok(path),
        Descriptor::Directory { path: directory, .. } => Ok(format!("{directory}/{path}")),
        _ => disambiguate_path(call, path),
    }
}

/// The C library passes both `/etc/motd` and `etc/motd` as `etc/motd`, unless `wayfare.h` is
/// included. So `path` is treated as absolute if its first component exists only in the root
/// directory.
fn disambiguate_path(call: &mut Call, path: String) -> Result<String> {
    let first = path.split('/').next().unwrap_or_default();
    if matches!(first, "." | "..") {
        return Ok(path);
    }
    let OsReply::Text(directory) = call.request_os(OsRequest::WorkingDirectory)? else {
        return Err(MISMATCH);
    };
    let mut exists =
        |path| Ok(catch_fault(call.request_os(OsRequest::Stat { path, follow: false }))?.is_ok());
    if directory == "/" || !exists(format!("/{first}"))? {
        return Ok(path);
    }
    if !exists(first.to_owned())? {
        return Ok(format!("/{path}"));
    }
    let message = format!(
        "can't tell whether the program means /{path} or ./{path}, since its C library passes both alike. Include wayfare.h in it, or run it from another directory"
    );
    let (trace, code) = (message.clone(), "WASM PATH".into());
    Err(CallStop::End(Box::new(Ending::Failed(Failure {
        message,
        code,
        trace,
        ..Failure::default()
    }))))
}

/// The directory is read when the listing starts. Later calls use the cached entries.
pub(super) fn handle_fd_readdir(call: &mut Call) -> Result {
    let [number, address, capacity, first, size_address] = call.get_args();
    let Descriptor::Directory { path, entries } = call.state.descriptors.get(number)? else {
        return Err(build_errno_fault("ENOTDIR"));
    };
    if first == 0 || entries.is_empty() {
        let path = path.clone();
        let OsReply::Entries(found) = call.request_os(OsRequest::List { path: path.clone() })?
        else {
            return Err(MISMATCH);
        };
        let dots = [".", ".."].map(|name| Entry { name: name.into(), kind: FileKind::Directory });
        let entries = dots.into_iter().chain(found.iter().cloned()).collect();
        call.state.descriptors.insert(number, Descriptor::Directory { path, entries });
    }
    let mut records = Vec::new();
    if let Descriptor::Directory { entries, .. } = call.state.descriptors.get(number)? {
        for (index, entry) in entries.iter().enumerate().skip(first as usize) {
            if records.len() as u64 >= capacity {
                break;
            }
            let name = os_text::encode_bytes(&entry.name);
            meter::work(name.len());
            // The index of the next entry, an unknown inode, the name length and the file type.
            let header =
                [index as u64 + 1, 0, name.len() as u64 | encode_file_type(entry.kind) << 32];
            records.extend(header.map(u64::to_le_bytes).as_flattened());
            records.extend_from_slice(&name);
        }
    }
    records.truncate(capacity as usize);
    call.store_bytes(address, &records)?;
    call.store_u32(size_address, records.len())
}
