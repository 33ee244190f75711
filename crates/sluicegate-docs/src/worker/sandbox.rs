//! Takes files, sockets and programs away from a worker on Linux. Its pipes are all that it needs.
//!
//! seccomp alone denies them all. Landlock is a second barrier, on the kernels that have it.

use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetError, Scope};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use std::io;

/// Pipes, memory, clocks, the return from a panic or a signal, and the exit.
const ALLOWED_CALLS: &[libc::c_long] = &[
    libc::SYS_read,
    libc::SYS_pread64,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_close,
    libc::SYS_brk,
    libc::SYS_mmap,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_mprotect,
    libc::SYS_madvise,
    libc::SYS_futex,
    libc::SYS_sched_yield,
    libc::SYS_getrandom,
    libc::SYS_clock_gettime,
    libc::SYS_clock_nanosleep,
    libc::SYS_nanosleep,
    libc::SYS_restart_syscall,
    libc::SYS_getpid,
    libc::SYS_getppid,
    libc::SYS_gettid,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_sigaltstack,
    libc::SYS_exit,
    libc::SYS_exit_group,
];

/// A Landlock ruleset with no rule allows nothing that it handles.
pub(super) fn deny_files_and_ports() -> io::Result<()> {
    let restrict = || -> Result<_, RulesetError> {
        Ruleset::default()
            .handle_access(AccessFs::from_all(ABI::V6))?
            .handle_access(AccessNet::from_all(ABI::V6))?
            .scope(Scope::from_all(ABI::V6))?
            .create()?
            .restrict_self()
    };
    restrict().map(drop).map_err(io::Error::other)
}

/// Every other system call fails with `EPERM`, in every thread.
pub(super) fn deny_system_calls() -> io::Result<()> {
    let restrict = || -> Result<(), seccompiler::Error> {
        let filter = SeccompFilter::new(
            ALLOWED_CALLS.iter().map(|&call| (call, Vec::new())).collect(),
            SeccompAction::Errno(libc::EPERM as u32),
            SeccompAction::Allow,
            std::env::consts::ARCH.try_into()?,
        )?;
        seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)
    };
    restrict().map_err(io::Error::other)
}
