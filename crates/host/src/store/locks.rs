//! Makes SQLite use open file description (OFD) locks.
//!
//! SQLite takes POSIX record locks, and the kernel releases all of a process's record locks on a
//! file when that process closes *any* descriptor of it. Agents open files in the host's process,
//! so one that copied `store.db` would unlock it, and the next program to close the database would
//! delete the live WAL. An OFD lock is released only through its own descriptor. The two kinds
//! conflict with each other, so programs that use POSIX locks are excluded as before.
//!
//! SQLite's unix VFS locks two files. It has one descriptor per process for `-shm`. For the database
//! it counts its connections per inode, and keeps a closed connection's descriptor open until the
//! inode has no locks, so the descriptor that holds a lock outlives it. `host.lock` uses `flock`,
//! which already belongs to one open file description.

#![allow(unsafe_code, reason = "SQLite's system call table and fcntl are C interfaces")]

use std::ffi::{c_int, c_short, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;

use rusqlite::ffi;

type Fcntl = unsafe extern "C" fn(c_int, c_int, *mut c_void) -> c_int;

// SQLite is built with 64-bit file offsets, so `libc::flock` must have them too.
const _: () = assert!(size_of::<libc::off_t>() == 8);

/// Replaces `fcntl` in SQLite's unix VFS. Call it before opening any database file.
pub(super) fn enable_ofd_locks() -> rusqlite::Result<()> {
    static STATUS: OnceLock<c_int> = OnceLock::new();
    let status = *STATUS.get_or_init(|| {
        // SAFETY: `sqlite3_vfs_find` initialises SQLite, and returns null or a static VFS. SQLite
        // casts the pointer back to `fcntl`'s type and always passes a third argument. On Linux a
        // variadic call passes integers and pointers as a call with fixed parameters does.
        unsafe {
            let vfs = ffi::sqlite3_vfs_find(c"unix".as_ptr());
            let Some(set_system_call) = vfs.as_ref().and_then(|vfs| vfs.xSetSystemCall) else {
                return ffi::SQLITE_NOTFOUND;
            };
            let replacement = std::mem::transmute::<Fcntl, unsafe extern "C" fn()>(call_fcntl);
            set_system_call(vfs, c"fcntl".as_ptr(), Some(replacement))
        }
    });
    match status {
        ffi::SQLITE_OK => Ok(()),
        _ => Err(rusqlite::Error::SqliteFailure(ffi::Error::new(status), None)),
    }
}

/// `fcntl`, with each POSIX lock command replaced by its OFD counterpart.
///
/// # Safety
///
/// The arguments must be valid for `fcntl`.
unsafe extern "C" fn call_fcntl(descriptor: c_int, command: c_int, argument: *mut c_void) -> c_int {
    let ofd_command = match command {
        libc::F_GETLK => libc::F_OFD_GETLK,
        libc::F_SETLK => libc::F_OFD_SETLK,
        libc::F_SETLKW => libc::F_OFD_SETLKW,
        // SAFETY: the caller's arguments are passed on unchanged.
        _ => return unsafe { libc::fcntl(descriptor, command, argument) },
    };
    // SAFETY: the argument of a lock command is a writable `struct flock`. SQLite leaves `l_pid`
    // uninitialised, and the kernel requires 0 for OFD commands.
    unsafe {
        (&raw mut (*argument.cast::<libc::flock>()).l_pid).write(0);
        libc::fcntl(descriptor, ofd_command, argument)
    }
}

/// Takes an exclusive lock on `length` bytes of `file` from `start`, or fails at once.
pub(super) fn lock_range(file: &File, start: i64, length: i64) -> io::Result<RangeGuard<'_>> {
    set_lock(file, libc::F_WRLCK, start, length).map(|()| RangeGuard { file, start, length })
}

/// Unlocks explicitly, since a child process shares the descriptor between `fork` and `exec`.
pub(super) struct RangeGuard<'a> {
    file: &'a File,
    start: i64,
    length: i64,
}

impl Drop for RangeGuard<'_> {
    fn drop(&mut self) {
        set_lock(self.file, libc::F_UNLCK, self.start, self.length).ok();
    }
}

fn set_lock(file: &File, kind: c_int, start: i64, length: i64) -> io::Result<()> {
    let (l_type, l_whence) = (kind as c_short, libc::SEEK_SET as c_short);
    let lock = libc::flock { l_type, l_whence, l_start: start, l_len: length, l_pid: 0 };
    // SAFETY: `file` is open, and `lock` outlives the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const lock) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
