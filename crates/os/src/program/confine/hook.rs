//! The hook that runs in a visitor's child process between `fork` and `exec`.
//!
//! After a multithreaded process forks, any lock may be held permanently in the child, including
//! the allocator's. The hook is sound because it only makes system calls, on values that were built
//! before the fork: it allocates nothing, takes no lock and can't panic. If a call fails, the
//! program is not started.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_no_new_privs,
};
use seccompiler::BpfProgram;

pub(super) struct Sandbox {
    pub ruleset: OwnedFd,
    pub filter: BpfProgram,
}

pub(super) fn install_hook(command: &mut Command, sandbox: Option<Sandbox>) {
    let hook = move || {
        let closed = close_inherited_descriptors();
        match &sandbox {
            Some(sandbox) => closed.and_then(|()| sandbox.enter()),
            // Before Linux 5.11 there is no such call. The host's own descriptors close regardless.
            None => Ok(()),
        }
    };
    // SAFETY: the hook is async-signal-safe, as the module's comment explains.
    unsafe { command.pre_exec(hook) };
}

/// Makes `exec` close all but the standard streams, also what the host was itself started with.
fn close_inherited_descriptors() -> io::Result<()> {
    // SAFETY: the call takes no pointers, and closes nothing before `exec`.
    check_syscall_result(unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)
    })
}

impl Sandbox {
    fn enter(&self) -> io::Result<()> {
        // Under a host that runs as root it keeps root's access to the granted files, and no more.
        let kept = capabilities(None)?.effective & CapabilitySet::DAC_OVERRIDE;
        let sets = CapabilitySets {
            effective: kept,
            permitted: kept,
            inheritable: CapabilitySet::empty(),
        };
        set_capabilities(None, sets)?;
        set_no_new_privs(true)?;
        // With the host gone, nothing would enforce the time limit.
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // SAFETY: the call takes no pointers, and the ruleset's descriptor is open.
        check_syscall_result(unsafe {
            libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0)
        })?;
        seccompiler::apply_filter(&self.filter).map_err(|_| io::Error::last_os_error())
    }
}

fn check_syscall_result(result: libc::c_long) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
