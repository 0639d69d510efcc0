//! The system calls that a command may make.

use std::collections::BTreeMap;
use std::os::fd::RawFd;

use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};

/// A call that is named nowhere in this file fails as if the kernel were too old for it, which
/// programs expect of such as `clone3`, `openat2` and `io_uring_setup`.
#[rustfmt::skip]
const ALLOWED: &[i64] = &[
    // Reading and writing
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev,
    SYS_preadv2, SYS_pwritev2, SYS_lseek, SYS_open, SYS_openat, SYS_creat, SYS_close, SYS_dup,
    SYS_dup2, SYS_dup3, SYS_fcntl, SYS_ioctl, SYS_flock, SYS_fsync, SYS_fdatasync, SYS_ftruncate,
    SYS_sendfile, SYS_copy_file_range, SYS_splice, SYS_tee, SYS_fadvise64, SYS_readahead, SYS_pipe,
    SYS_pipe2,
    // Names of files
    SYS_stat, SYS_fstat, SYS_lstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_access,
    SYS_faccessat, SYS_faccessat2, SYS_getdents, SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_fchdir,
    SYS_readlink, SYS_readlinkat, SYS_umask, SYS_mkdir, SYS_mkdirat, SYS_rmdir, SYS_rename,
    SYS_renameat, SYS_renameat2, SYS_linkat, SYS_symlink, SYS_symlinkat, SYS_unlinkat,
    SYS_mknod, SYS_mknodat,
    // Memory
    SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_mincore,
    SYS_membarrier, SYS_get_mempolicy,
    // Processes
    SYS_clone, SYS_fork, SYS_vfork, SYS_execve, SYS_execveat, SYS_exit, SYS_exit_group, SYS_wait4,
    SYS_waitid, SYS_set_tid_address, SYS_set_robust_list, SYS_rseq, SYS_futex, SYS_arch_prctl,
    SYS_prctl, SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgid, SYS_getpgrp, SYS_getsid,
    SYS_setpgid, SYS_setsid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getgroups,
    SYS_getresuid, SYS_getresgid, SYS_setuid, SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid,
    SYS_setresgid, SYS_capget, SYS_getrlimit, SYS_setrlimit, SYS_getrusage, SYS_getpriority,
    SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_getparam, SYS_sched_getscheduler,
    SYS_sched_get_priority_max, SYS_sched_get_priority_min, SYS_getcpu, SYS_uname, SYS_sysinfo,
    SYS_getrandom,
    // For the thread that starts the shell. A command cannot make the rules that this takes.
    SYS_landlock_restrict_self,
    // Signals and time
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigsuspend,
    SYS_rt_sigtimedwait, SYS_sigaltstack, SYS_signalfd, SYS_signalfd4, SYS_pause,
    SYS_restart_syscall, SYS_alarm, SYS_getitimer, SYS_setitimer, SYS_timer_create,
    SYS_timer_settime, SYS_timer_gettime, SYS_timer_getoverrun, SYS_timer_delete,
    SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime, SYS_time, SYS_times,
    SYS_gettimeofday, SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep,
    // Waiting
    SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_create, SYS_epoll_create1,
    SYS_epoll_ctl, SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd, SYS_eventfd2,
    // Sockets that exist already
    SYS_socketpair, SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg,
    SYS_shutdown, SYS_getsockname, SYS_getpeername, SYS_getsockopt, SYS_setsockopt,
];

/// The others can change a file that is open only for reading, or name a process to signal.
const IOCTLS: [Ioctl; 5] = [FIONREAD, FIONBIO, FIOCLEX, FIONCLEX, TCGETS];
/// The bits of a socket's type that are no flags.
pub const SOCKET_TYPE: c_int = 0xf;
const F_SETOWN_EX: c_int = 15;
/// A process made with the first would escape the supervisor.
const CLONE_FLAGS: [c_int; 8] = [
    CLONE_UNTRACED,
    CLONE_NEWCGROUP,
    CLONE_NEWIPC,
    CLONE_NEWNET,
    CLONE_NEWNS,
    CLONE_NEWPID,
    CLONE_NEWUSER,
    CLONE_NEWUTS,
];

/// The index of an argument, and a test of its lower 32 bits.
type Condition = (u8, SeccompCmpOp, u64);
/// A call, when all of the conditions hold.
type Case = (i64, Vec<Condition>);

/// The descriptors in `kept` stay open, whatever the command closes.
pub fn apply(kept: &[RawFd]) -> anyhow::Result<()> {
    let errno = |number: c_int| SeccompAction::Errno(number.cast_unsigned());
    let other_ioctls = IOCTLS.map(|it| is_not(1, it as c_int)).into();
    let mut known = Vec::from(ALLOWED);
    // Where filters disagree, an error wins over the supervisor, and that over leave to go on.
    for (cases, action) in [
        (supervised(), SeccompAction::Trace(0)),
        (refused(), errno(EPERM)),
        (skipped(kept), errno(0)),
        (unsupported(), errno(EOPNOTSUPP)),
        (vec![(SYS_ioctl, other_ioctls)], errno(ENOTTY)),
    ] {
        known.extend(cases.iter().map(|(call, _)| *call));
        install(cases, action, SeccompAction::Allow)?;
    }
    // This comes last, because it forbids further filters.
    install(always(&known), SeccompAction::Allow, errno(ENOSYS))
}

/// `calls.rs` answers these.
fn supervised() -> Vec<Case> {
    let mut cases = always(&[
        SYS_socket,
        SYS_connect,
        SYS_kill,
        SYS_chmod,
        SYS_fchmod,
        SYS_fchmodat,
        SYS_utimensat,
        SYS_link,
        SYS_unlink,
    ]);
    // The C library opens a semaphore or shared memory in one of these ways, and few other files.
    cases.extend(
        [O_EXCL, O_NOFOLLOW]
            .map(|flag| (SYS_openat, vec![has(2, O_ACCMODE | flag, O_RDWR | flag)])),
    );
    let about_a_process = [SYS_tkill, SYS_tgkill, SYS_prlimit64, SYS_sched_setaffinity];
    cases.extend(about_a_process.map(|call| (call, vec![is_not(0, 0)])));
    cases
}

fn refused() -> Vec<Case> {
    let mut cases = always(&[SYS_bind, SYS_listen, SYS_truncate, SYS_ptrace]);
    cases.extend(CLONE_FLAGS.map(|flag| (SYS_clone, vec![has(0, flag, flag)])));
    // This flag connects without `connect`.
    for (call, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
        cases.push((call, vec![has(flags, MSG_FASTOPEN, MSG_FASTOPEN)]));
    }
    // Landlock checks neither truncation before its third version, nor a file opened for no access.
    for (call, flags) in [(SYS_open, 1), (SYS_openat, 2)] {
        cases.push((
            call,
            vec![has(flags, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC)],
        ));
        cases.push((call, vec![has(flags, O_ACCMODE, O_ACCMODE)]));
    }
    // Such memory can stay in use although no process shows it.
    let shared = MAP_SHARED | MAP_ANONYMOUS;
    cases.push((SYS_mmap, vec![has(3, shared, shared)]));
    // The first two choose who gets a signal, and a lease holds up whoever opens the file.
    cases.extend([F_SETOWN, F_SETOWN_EX, F_SETLEASE].map(|it| (SYS_fcntl, vec![is(1, it)])));
    // A datagram socket can send to any address, although it is one of a pair.
    cases.extend(
        [SOCK_DGRAM, SOCK_RAW].map(|kind| (SYS_socketpair, vec![has(1, SOCKET_TYPE, kind)])),
    );
    cases.extend([
        // In the supervisor's process group, it could signal the supervisor.
        (SYS_setpgid, vec![is(1, std::process::id().cast_signed())]),
        (SYS_socketpair, vec![is_not(0, AF_UNIX)]),
        (SYS_setsockopt, vec![is(1, IPPROTO_IP), is(2, IP_OPTIONS)]),
        (SYS_setpriority, vec![is_not(0, PRIO_PROCESS as c_int)]),
        (SYS_setpriority, vec![is_not(1, 0)]),
    ]);
    cases
}

/// These succeed and do nothing, because programs give up if they fail.
fn skipped(kept: &[RawFd]) -> Vec<Case> {
    let mut cases = always(&[
        SYS_chown,
        SYS_fchown,
        SYS_lchown,
        SYS_fchownat,
        SYS_sync,
        SYS_syncfs,
    ]);
    // This would hide a process's memory and open files from the supervisor.
    cases.push((SYS_prctl, vec![is(0, PR_SET_DUMPABLE)]));
    // The supervisor counts each socket with the usual size of its buffer.
    cases.extend(
        [SO_SNDBUF, SO_RCVBUF].map(|it| (SYS_setsockopt, vec![is(1, SOL_SOCKET), is(2, it)])),
    );
    cases.extend(kept.iter().map(|&it| (SYS_close, vec![is(0, it)])));
    cases
}

/// Landlock does not guard extended attributes, and `fallocate` fills a disk faster than it is measured.
fn unsupported() -> Vec<Case> {
    always(&[
        SYS_fallocate,
        SYS_getxattr,
        SYS_lgetxattr,
        SYS_fgetxattr,
        SYS_listxattr,
        SYS_llistxattr,
        SYS_flistxattr,
        SYS_setxattr,
        SYS_lsetxattr,
        SYS_fsetxattr,
        SYS_removexattr,
        SYS_lremovexattr,
        SYS_fremovexattr,
    ])
}

fn always(calls: &[i64]) -> Vec<Case> {
    calls.iter().map(|&call| (call, Vec::new())).collect()
}

fn is(argument: u8, value: c_int) -> Condition {
    (argument, SeccompCmpOp::Eq, value as u64)
}

fn is_not(argument: u8, value: c_int) -> Condition {
    (argument, SeccompCmpOp::Ne, value as u64)
}

fn has(argument: u8, mask: c_int, bits: c_int) -> Condition {
    (argument, SeccompCmpOp::MaskedEq(mask as u64), bits as u64)
}

fn install(
    cases: Vec<Case>,
    action: SeccompAction,
    otherwise: SeccompAction,
) -> anyhow::Result<()> {
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for (call, conditions) in cases {
        let rules = rules.entry(call).or_default();
        if !conditions.is_empty() {
            let conditions = conditions.into_iter().map(|(argument, test, value)| {
                SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)
            });
            rules.push(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?);
        }
    }
    let filter = SeccompFilter::new(rules, otherwise, action, TargetArch::x86_64)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
