//! The process state that a child inherits, other than its working directory and environment.
//!
//! An agent at home runs inside the host's process, which was started from another shell or by a
//! service manager. The attributes of the `wayfare run` that launched the agent are therefore
//! captured, stored with it, and applied to the files that it creates and the programs that it runs.

#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use rustix::fs::Mode;
use rustix::process::{
    Resource, Rlimit, getpriority_process, getrlimit, setpriority_process, setrlimit, umask,
};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde::{Deserialize, Serialize};

/// The order is that of [`ProcessAttributes::resource_limits`], which is stored: only append.
const RESOURCES: [Resource; 9] = [
    Resource::Cpu,
    Resource::Fsize,
    Resource::Data,
    Resource::Stack,
    Resource::Core,
    Resource::Nproc,
    Resource::Nofile,
    Resource::Memlock,
    Resource::As,
];
/// The signals that `nohup`, `trap ''` and a shell's `&` leave ignored. The Rust runtime ignores
/// `SIGPIPE` in every `wayfare` process and restores it in children, so it is not listed.
const SIGNALS: [libc::c_int; 9] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGTSTP,
    libc::SIGTTIN,
    libc::SIGTTOU,
];

/// The umask, niceness, resource limits, ignored signals and CPU affinity of a process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessAttributes {
    umask: u32,
    niceness: i32,
    /// The soft and hard limit of each of [`RESOURCES`]. `None` is unlimited.
    resource_limits: Vec<(Option<u64>, Option<u64>)>,
    /// Bit `n - 1` is set if signal `n` is ignored.
    ignored_signals: u64,
    /// The indices of the CPUs in the affinity mask.
    allowed_cpus: Vec<usize>,
}

impl ProcessAttributes {
    pub(crate) fn capture() -> Self {
        let affinity = sched_getaffinity(None).unwrap_or_default();
        let limits = RESOURCES.into_iter().map(getrlimit);
        let ignored_signals = SIGNALS.into_iter().filter(|&signal| is_ignored(signal));
        let allowed_cpus = (0..CpuSet::MAX_CPU).filter(|&index| affinity.is_set(index));
        Self {
            umask: get_process_umask(),
            niceness: getpriority_process(None).unwrap_or_default(),
            resource_limits: limits.map(|limit| (limit.current, limit.maximum)).collect(),
            ignored_signals: ignored_signals.map(get_signal_bit).sum(),
            allowed_cpus: allowed_cpus.take(affinity.count() as usize).collect(),
        }
    }

    pub(crate) fn umask(&self) -> u32 {
        self.umask
    }

    /// Makes the child that `command` starts take these attributes. The kernel does not let an
    /// unprivileged host raise a hard limit or lower its niceness, so there the host's value stays.
    pub(crate) fn apply_to_command(&self, command: &mut Command) {
        // A hook replaces `posix_spawn` with the slower `fork`.
        if *self == Self::capture() {
            return;
        }
        let mut affinity = CpuSet::new();
        let allowed_cpus = self.allowed_cpus.iter().filter(|&&index| index < CpuSet::MAX_CPU);
        allowed_cpus.for_each(|&index| affinity.set(index));
        let attributes = self.clone();
        let hook = move || {
            attributes.apply_to_process(&affinity);
            Ok(())
        };
        // SAFETY: the hook only makes async-signal-safe system calls on values that were built
        // before the fork. It does not allocate, lock or panic.
        unsafe { command.pre_exec(hook) };
    }

    fn apply_to_process(&self, affinity: &CpuSet) {
        umask(Mode::from_bits_truncate(self.umask));
        setpriority_process(None, self.niceness).ok();
        sched_setaffinity(None, affinity).ok();
        for (resource, &(current, maximum)) in RESOURCES.into_iter().zip(&self.resource_limits) {
            if setrlimit(resource, Rlimit { current, maximum }).is_err() {
                let maximum = getrlimit(resource).maximum;
                let current = current.into_iter().chain(maximum).min();
                setrlimit(resource, Rlimit { current, maximum }).ok();
            }
        }
        for signal in SIGNALS {
            let is_ignored = self.ignored_signals & get_signal_bit(signal) != 0;
            // SAFETY: neither disposition runs a handler.
            unsafe { libc::signal(signal, if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
        }
    }
}

fn get_signal_bit(signal: libc::c_int) -> u64 {
    1 << (signal - 1)
}

fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeroes are a valid `sigaction`, and with a null new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Returns the umask of this process, which Wayfare never changes.
fn get_process_umask() -> u32 {
    static UMASK: OnceLock<u32> = OnceLock::new();
    let read_from_proc = || {
        let status = std::fs::read("/proc/self/status").ok()?;
        let status = String::from_utf8_lossy(&status);
        let value = status.lines().find_map(|line| line.strip_prefix("Umask:"))?;
        u32::from_str_radix(value.trim(), 8).ok()
    };
    // The system call can only swap the mask, which other threads would see for a moment.
    let read_by_swapping = || {
        let mask = umask(Mode::RWXG | Mode::RWXO);
        umask(mask);
        mask.bits()
    };
    *UMASK.get_or_init(|| read_from_proc().unwrap_or_else(read_by_swapping))
}

/// Calls `create` so that the file or directory that it creates with `permissions` is subject to
/// `mask`, and not to the umask of this process. `create` receives the permissions to request.
///
/// Threads share one umask, so a different `mask` takes a thread that has its own. The kernel then
/// also applies its rule that a default ACL overrides the umask. Where a seccomp profile forbids
/// `unshare`, both masks apply.
pub(crate) fn create_with_umask<T: Send>(
    mask: Option<u32>,
    permissions: u32,
    create: impl Fn(u32) -> T + Sync,
) -> T {
    let Some(mask) = mask.filter(|&mask| mask != get_process_umask()) else {
        return create(permissions);
    };
    let create_on_thread = || {
        // SAFETY: `CLONE_FS` only gives this thread a copy of the root, the working directory and
        // the umask. Descriptors and memory stay shared.
        (unsafe { libc::unshare(libc::CLONE_FS) } == 0).then(|| {
            umask(Mode::from_bits_truncate(mask));
            create(permissions)
        })
    };
    let result = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, create_on_thread).ok()?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    result.unwrap_or_else(|| create(permissions & !mask))
}
