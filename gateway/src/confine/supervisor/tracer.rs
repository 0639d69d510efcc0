//! The supervisor's process. It reads a job on standard input, and reports on standard output.
//! The command writes to its standard error.
//!
//! Further input stops or kills the command, and the end of input stops it. If the supervisor
//! itself dies, the kernel kills all that it traces.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::thread;

use anyhow::{Context, ensure};
use nix::sys::prctl;
use nix::sys::ptrace::{self, Options};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

use super::calls::Calls;
use super::shell::Starter;
use super::sockets::{Channels, Sockets};
use super::tasks::Tasks;
use super::{files, meter, shell};
use crate::confine::job::{Ending, Order, Report, STOP};

const MAX_OPEN_FILES: u64 = 1024;
/// The signal of a stop at the end of a system call.
const CALL_ENDED: i32 = libc::SIGTRAP | 0x80;

/// What is set up while the supervisor waits for its order.
struct Prepared {
    max_abi: Option<i32>,
    max_open_files: u64,
    channels: Channels,
    starter: Starter,
}

pub fn supervise() -> io::Result<()> {
    // The command has no terminal then, and can join no process group of another program.
    nix::unistd::setsid()?;
    shell::close_inherited()?;
    let prepared = prepare();
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let order = serde_json::from_str(&line)?;
    let ending = prepared
        .and_then(|it| run(it, order))
        .unwrap_or_else(|error| Ending::Failed(format!("it was not run, because {error:#}")));
    // This ends the output now. The exit would do so only after the kernel has freed the process.
    let _ = nix::unistd::close(libc::STDERR_FILENO);
    meter::report(&Report::Ended(ending))
}

fn prepare() -> anyhow::Result<Prepared> {
    // Tests pass this, to stand in for an older kernel.
    let max_abi = std::env::args().nth(2).and_then(|it| it.parse().ok());
    ensure!(
        files::has_landlock(max_abi),
        "the sandbox needs Landlock, which this kernel lacks or has turned off. It came with Linux 5.13"
    );
    drop_privileges().context("the sandbox cannot drop its privileges")?;
    // Orphans come here, so none is left for an init that may not wait for it.
    prctl::set_child_subreaper(true)?;
    let (open_files, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let max_open_files = MAX_OPEN_FILES.min(open_files.saturating_sub(2));
    let channels = Channels::new(max_open_files)?;
    Ok(Prepared {
        max_abi,
        max_open_files,
        starter: Starter::new(channels.inherited())?,
        channels,
    })
}

fn run(prepared: Prepared, Order { job, proxy }: Order) -> anyhow::Result<Ending> {
    let sockets = Sockets {
        proxy,
        channels: prepared.channels,
    };
    let mut child = shell::start(
        prepared.starter,
        &job,
        prepared.max_abi,
        prepared.max_open_files,
    )
    .context("the sandbox cannot be set up")?;
    let shell = Pid::from_raw(child.id().cast_signed());
    let options = Options::PTRACE_O_EXITKILL
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK
        | Options::PTRACE_O_TRACEEXEC
        | Options::PTRACE_O_TRACESECCOMP
        | Options::PTRACE_O_TRACESYSGOOD;
    if let Err(error) = ptrace::seize(shell, options) {
        child.kill()?;
        return Err(error).context(
            "the sandbox may not trace its own child. See kernel.yama.ptrace_scope and the container's seccomp profile",
        );
    }
    let tasks = Tasks::default();
    tasks.note(shell);
    meter::start(&tasks, job.own_folders())?;
    // A long job fills the pipe, and the child reads only while its stops are answered.
    let (mut input, line) = (child.stdin.take().expect("it is piped"), shell::input(&job));
    let ordered = tasks.clone();
    thread::Builder::new().spawn(move || {
        let _ = input.write_all(line.as_bytes());
        drop(input);
        follow_orders(&ordered);
    })?;
    let mut calls = Calls {
        job: &job,
        tasks: &tasks,
        sockets,
        replaced: HashMap::new(),
        suspension: Default::default(),
    };
    let ending = trace(shell, &mut calls);
    Ok(tasks.failure().map_or(ending, Ending::Failed))
}

/// Root keeps its id, but none of its powers, and no program can give them back.
fn drop_privileges() -> io::Result<()> {
    prctl::set_no_new_privs()?;
    let none = CapabilitySet::empty();
    let sets = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    Ok(set_capabilities(None, sets)?)
}

fn follow_orders(tasks: &Tasks) {
    for order in io::stdin().lock().bytes().map_while(Result::ok) {
        match order {
            STOP => tasks.stop(),
            _ => tasks.kill(),
        }
    }
    tasks.stop();
}

/// Returns how the shell has ended, once no task is left.
fn trace(shell: Pid, calls: &mut Calls<'_>) -> Ending {
    let mut ending = None;
    loop {
        let (id, status) = match wait(WaitOptions::empty()) {
            Ok(Some((id, status))) => (Pid::from_raw(id.as_raw_nonzero().get()), status),
            Ok(None) | Err(Errno::INTR) => continue,
            Err(_) => return ending.unwrap_or(Ending::Signalled(libc::SIGKILL)),
        };
        if let Some(signal) = status.stopping_signal() {
            calls.tasks.note(id);
            calls.suspension.note_stop(id);
            if resume(id, signal, status.as_raw() >> 16, calls).is_err() {
                let _ = kill(id, Signal::SIGKILL);
            }
            continue;
        }
        calls.tasks.note_end(id);
        calls.replaced.remove(&id);
        calls.suspension.forget(id);
        if id == shell && ending.is_none() {
            let signalled = status.terminating_signal().map(Ending::Signalled);
            ending = signalled.or(status.exit_status().map(Ending::Exited));
            calls.tasks.stop();
        }
    }
}

fn resume(id: Pid, signal: i32, event: i32, calls: &mut Calls<'_>) -> nix::Result<()> {
    match event {
        libc::PTRACE_EVENT_SECCOMP => calls.begin(id),
        0 if signal == CALL_ENDED => calls.end(id),
        0 => {
            calls.suspension.note_signal(id, signal);
            // The library has no value for a real-time signal, so that is not delivered.
            ptrace::cont(id, Signal::try_from(signal).ok())
        }
        libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => calls.suspension.suspend(id),
        libc::PTRACE_EVENT_EXEC => {
            // A thread that calls exec takes over the id of its process.
            let former = Pid::from_raw(ptrace::getevent(id)? as i32);
            if former != id {
                calls.tasks.note_end(former);
            }
            ptrace::cont(id, None)
        }
        _ => ptrace::cont(id, None),
    }
}
