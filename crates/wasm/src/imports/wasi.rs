//! WASI preview 1. All I/O is a request, so the host's access check covers all of it.

mod descriptors;
mod directories;
mod files;
mod paths;
mod time;

use wayfare_engine::agent::{Address, AgentRequest};
use wayfare_engine::os::{Handle, OsRequest};
use wayfare_engine::{AgentFault, Ending, Fault, meter, os_text};

pub(super) use self::descriptors::Descriptors;
use super::call::{Call, CallStop, Result, catch_fault};
use super::{Body, Import, ImportState};

const fn define_import(
    name: &'static str,
    signature: &'static str,
    body: fn(&mut Call) -> Result,
) -> Import {
    Import { module: "wasi_snapshot_preview1", name, signature, body: Body::Wasi(body) }
}

/// Every WASI import, so that any program links. Those with no corresponding request fail with
/// `ENOTSUP`.
pub(super) const IMPORTS: &[Import] = &[
    define_import("args_get", "ii>i", handle_args_get),
    define_import("args_sizes_get", "ii>i", handle_args_sizes_get),
    define_import("clock_res_get", "ii>i", time::handle_clock_res_get),
    define_import("clock_time_get", "iIi>i", time::handle_clock_time_get),
    // The C library would copy the whole environment into memory, and a jump would take it along.
    define_import("environ_get", "ii>i", |_| Ok(())),
    define_import("environ_sizes_get", "ii>i", |call| store_sizes(call, 0, 0)),
    define_import("fd_advise", "iIIi>i", |_| Ok(())),
    define_import("fd_allocate", "iII>i", handle_unsupported),
    define_import("fd_close", "i>i", descriptors::handle_fd_close),
    define_import("fd_datasync", "i>i", handle_unsupported),
    define_import("fd_fdstat_get", "ii>i", descriptors::handle_fd_fdstat_get),
    define_import("fd_fdstat_set_flags", "ii>i", descriptors::handle_fd_fdstat_set_flags),
    define_import("fd_fdstat_set_rights", "iII>i", handle_unsupported),
    define_import("fd_filestat_get", "ii>i", files::handle_fd_filestat_get),
    define_import("fd_filestat_set_size", "iI>i", files::handle_fd_filestat_set_size),
    define_import("fd_filestat_set_times", "iIIi>i", handle_unsupported),
    define_import("fd_pread", "iiiIi>i", files::handle_fd_pread),
    define_import("fd_prestat_dir_name", "iii>i", directories::handle_fd_prestat_dir_name),
    define_import("fd_prestat_get", "ii>i", directories::handle_fd_prestat_get),
    define_import("fd_pwrite", "iiiIi>i", files::handle_fd_pwrite),
    define_import("fd_read", "iiii>i", files::handle_fd_read),
    define_import("fd_readdir", "iiiIi>i", directories::handle_fd_readdir),
    define_import("fd_renumber", "ii>i", descriptors::handle_fd_renumber),
    define_import("fd_seek", "iIii>i", files::handle_fd_seek),
    define_import("fd_sync", "i>i", handle_unsupported),
    define_import("fd_tell", "ii>i", files::handle_fd_tell),
    define_import("fd_write", "iiii>i", files::handle_fd_write),
    define_import("path_create_directory", "iii>i", paths::handle_path_create_directory),
    define_import("path_filestat_get", "iiiii>i", paths::handle_path_filestat_get),
    define_import("path_filestat_set_times", "iiiiIIi>i", paths::handle_path_filestat_set_times),
    define_import("path_link", "iiiiiii>i", paths::handle_path_link),
    define_import("path_open", "iiiiiIIii>i", paths::handle_path_open),
    define_import("path_readlink", "iiiiii>i", paths::handle_path_readlink),
    define_import("path_remove_directory", "iii>i", |call| paths::remove_path(call, true)),
    define_import("path_rename", "iiiiii>i", paths::handle_path_rename),
    define_import("path_symlink", "iiiii>i", paths::handle_path_symlink),
    define_import("path_unlink_file", "iii>i", |call| paths::remove_path(call, false)),
    define_import("poll_oneoff", "iiii>i", time::handle_poll_oneoff),
    define_import("proc_exit", "i>", handle_proc_exit),
    define_import("proc_raise", "i>i", handle_unsupported),
    define_import("random_get", "ii>i", handle_random_get),
    define_import("sched_yield", ">i", |_| Ok(())),
    define_import("sock_accept", "iii>i", handle_unsupported),
    define_import("sock_recv", "iiiiii>i", handle_unsupported),
    define_import("sock_send", "iiiii>i", handle_unsupported),
    define_import("sock_shutdown", "ii>i", handle_unsupported),
];

/// The errors in the order of their numbers, from 1.
const ERRNOS: &str = "E2BIG EACCES EADDRINUSE EADDRNOTAVAIL EAFNOSUPPORT EAGAIN EALREADY EBADF \
    EBADMSG EBUSY ECANCELED ECHILD ECONNABORTED ECONNREFUSED ECONNRESET EDEADLK EDESTADDRREQ EDOM \
    EDQUOT EEXIST EFAULT EFBIG EHOSTUNREACH EIDRM EILSEQ EINPROGRESS EINTR EINVAL EIO EISCONN \
    EISDIR ELOOP EMFILE EMLINK EMSGSIZE EMULTIHOP ENAMETOOLONG ENETDOWN ENETRESET ENETUNREACH \
    ENFILE ENOBUFS ENODEV ENOENT ENOEXEC ENOLCK ENOLINK ENOMEM ENOMSG ENOPROTOOPT ENOSPC ENOSYS \
    ENOTCONN ENOTDIR ENOTEMPTY ENOTRECOVERABLE ENOTSOCK EOPNOTSUPP ENOTTY ENXIO EOVERFLOW \
    EOWNERDEAD EPERM EPIPE EPROTO EPROTONOSUPPORT EPROTOTYPE ERANGE EROFS ESPIPE ESRCH ESTALE \
    ETIMEDOUT ETXTBSY EXDEV";
const EIO: i32 = 29;

/// Returns the `errno` for `fault`. The message of a platform fault is retained, because it has
/// more detail.
pub(super) fn record_fault(state: &mut ImportState, fault: Fault) -> i32 {
    let name = match &fault {
        Fault::Os(error) => &error.name,
        Fault::Agent { kind, message } => {
            state.error = message.clone();
            state.unexplained = Some(format!("AGENT {}: {message}", kind.code()));
            match kind {
                AgentFault::Unreachable => "EHOSTUNREACH",
                AgentFault::Refused => "ECONNREFUSED",
                AgentFault::Denied => "EACCES",
                AgentFault::Limit => "EDQUOT",
                AgentFault::Timeout => "ETIMEDOUT",
                AgentFault::LeftBehind => "ESTALE",
                AgentFault::UnknownOutcome => "ENOTRECOVERABLE",
            }
        }
    };
    (1..).zip(ERRNOS.split(' ')).find(|&(_, known)| known == name).map_or(EIO, |(number, _)| number)
}

fn build_errno_fault(name: &str) -> CallStop {
    CallStop::from_posix_name(name, "")
}

fn handle_unsupported(_: &mut Call) -> Result {
    Err(build_errno_fault("EOPNOTSUPP"))
}

fn store_sizes(call: &mut Call, count: usize, size: usize) -> Result {
    let [count_at, size_at] = call.get_args();
    call.store_u32(count_at, count)?;
    call.store_u32(size_at, size)
}

fn handle_args_sizes_get(call: &mut Call) -> Result {
    meter::work(call.state.args.len());
    let size = call.state.args.iter().map(|arg| os_text::encode_bytes(arg).len() + 1).sum();
    store_sizes(call, call.state.args.len(), size)
}

fn handle_args_get(call: &mut Call) -> Result {
    let [pointers, mut pointer] = call.get_args();
    for number in 0..call.state.args.len() {
        let arg = [&*os_text::encode_bytes(&call.state.args[number]), b"\0"].concat();
        meter::work(arg.len());
        call.store_u32(pointers + 4 * number as u64, pointer as usize)?;
        call.store_bytes(pointer, &arg)?;
        pointer += arg.len() as u64;
    }
    Ok(())
}

/// Expands 256 random bits from the host, so that the journal need not store more.
fn handle_random_get(call: &mut Call) -> Result {
    let [pointer, length] = call.get_args();
    let mut hasher = blake3::Hasher::new();
    for _ in 0..4 {
        hasher.update(&call.request_number(OsRequest::Entropy)?.to_le_bytes());
    }
    let mut stream = hasher.finalize_xof();
    for part in call.get_memory_slice(pointer, length)?.chunks_mut(1 << 16) {
        meter::work(part.len());
        stream.fill(part);
    }
    Ok(())
}

/// Ends the program. On a nonzero status, it prints any error that the program saw only as an
/// `errno`, and notifies the parent so that it does not block.
fn handle_proc_exit(call: &mut Call) -> Result {
    let [status] = call.get_args().map(|status| status as i32);
    if status == 0 {
        return Err(CallStop::End(Box::new(call.state.build_success_ending())));
    }
    let mut text = format!("exit status {status}");
    if let Some(denial) = &call.state.unexplained {
        text = format!("{text}, after {denial}");
        let bytes = format!("{text}\n").into_bytes();
        catch_fault(call.request_os(OsRequest::Write { handle: Handle::STDERR, bytes }))?.ok();
    }
    if let Some(parent) = call.state.identity.parent.clone() {
        catch_fault(call.request_agent(AgentRequest::Send {
            to: Address::Word(parent),
            code: 1,
            text,
        }))?
        .ok();
    }
    Err(CallStop::End(Box::new(Ending::Exited(status))))
}
