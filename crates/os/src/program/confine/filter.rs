//! The seccomp filter, which denies a confined program the system calls that Landlock does not
//! cover.

use std::collections::BTreeMap;

use libc::c_long;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch, sock_filter,
};

use crate::SocketKind;

/// The deny list was derived from the system calls below this number. Higher numbers and x32 calls
/// fail with `ENOSYS`, so programs fall back to older ones.
const FIRST_UNREVIEWED: u32 = 452;

const ALWAYS_DENIED: &[c_long] = &[
    // Leaving the process group, by which a kill finds it.
    libc::SYS_setsid,
    libc::SYS_setpgid,
    // Changing a file's owner or rights, which works on any file of the host's user.
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    libc::SYS_truncate,
    // Ways to do what this filter can't see.
    libc::SYS_io_uring_setup,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_unshare,
    libc::SYS_setns,
    // What the host's user shares among its processes.
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_keyctl,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

const SIGNALS: &[c_long] = &[
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
    libc::SYS_pidfd_send_signal,
];

/// The older forms of calls, which newer architectures never had.
#[cfg(target_arch = "x86_64")]
mod old {
    pub const OWNERSHIP: &[libc::c_long] = &[libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown];
    pub const TIMES: &[libc::c_long] = &[libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat];
    pub const OPEN: &[libc::c_long] = &[libc::SYS_open];
}
#[cfg(not(target_arch = "x86_64"))]
mod old {
    pub const OWNERSHIP: &[libc::c_long] = &[];
    pub const TIMES: &[libc::c_long] = &[];
    pub const OPEN: &[libc::c_long] = &[];
}

pub(super) struct FilterOptions<'a> {
    pub sockets: &'a [SocketKind],
    /// Whether Landlock keeps the program's signals among its own processes.
    pub signals: bool,
    pub file_times: bool,
}

pub(super) fn get_architecture() -> Option<TargetArch> {
    std::env::consts::ARCH.try_into().ok()
}

pub(super) fn build_filter(options: &FilterOptions) -> Result<BpfProgram, BackendError> {
    let mut denied = [ALWAYS_DENIED, old::OWNERSHIP].concat();
    if !options.signals {
        denied.extend(SIGNALS);
    }
    if !options.file_times {
        denied.extend(old::TIMES.iter().chain(&[libc::SYS_utimensat]));
    }
    let mut rules: BTreeMap<_, _> = denied.into_iter().map(|call| (call, Vec::new())).collect();
    let mut deny_if = |call, conditions: &[(u8, SeccompCmpOp, i32)]| {
        let condition = |(index, test, value): &(u8, SeccompCmpOp, i32)| {
            SeccompCondition::new(*index, SeccompCmpArgLen::Dword, test.clone(), *value as u64)
        };
        let rule = SeccompRule::new(conditions.iter().map(condition).collect::<Result<_, _>>()?)?;
        rules.entry(call).or_default().push(rule);
        Ok::<(), BackendError>(())
    };

    let families = options.sockets.iter().flat_map(|kind| match kind {
        SocketKind::Unix => &[libc::AF_UNIX][..],
        SocketKind::Ip => &[libc::AF_INET, libc::AF_INET6],
        SocketKind::Netlink => &[libc::AF_NETLINK],
    });
    let other_family = families.chain(&[libc::AF_UNSPEC]).map(|&family| (0, Ne, family));
    deny_if(libc::SYS_socket, &other_family.collect::<Vec<_>>())?;
    // One of a pair of datagram sockets can send to any address. To Unix sockets, raw means the same.
    for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
        deny_if(libc::SYS_socketpair, &[(1, MaskedEq(0xf), kind)])?;
    }
    // Before Linux 6.2, Landlock allows truncating a file that is opened read-only.
    let truncating = MaskedEq((libc::O_ACCMODE | libc::O_TRUNC) as u64);
    for (call, flags) in old::OPEN.iter().map(|&call| (call, 1)).chain([(libc::SYS_openat, 2)]) {
        deny_if(call, &[(flags, truncating.clone(), libc::O_TRUNC)])?;
        deny_if(call, &[(flags, truncating.clone(), libc::O_TRUNC | libc::O_ACCMODE)])?;
    }
    // Slowing or starving another process, which could be the host.
    for call in [
        libc::SYS_prlimit64,
        libc::SYS_sched_setscheduler,
        libc::SYS_sched_setattr,
        libc::SYS_sched_setaffinity,
    ] {
        deny_if(call, &[(0, Ne, 0)])?;
    }
    for call in [libc::SYS_setpriority, libc::SYS_ioprio_set] {
        deny_if(call, &[(1, Ne, 0)])?;
    }
    if !options.signals {
        deny_if(libc::SYS_fcntl, &[(1, Eq, libc::F_SETOWN)])?;
    }

    let unknown = || BackendError::InvalidTargetArch(std::env::consts::ARCH.into());
    let deny_action = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        deny_action,
        get_architecture().ok_or_else(unknown)?,
    )?;
    Ok([build_enosys_prefix(), filter.try_into()?].concat())
}

/// Answers `ENOSYS` to new calls, and to `openat2`, whose flags a filter can't read.
fn build_enosys_prefix() -> BpfProgram {
    let op = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    vec![
        op(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        op(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_openat2 as u32, 1, 0),
        op(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, FIRST_UNREVIEWED, 0, 1),
        op(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0, 0),
    ]
}
