//! Starts the command's shell, with all of its restrictions.
//!
//! Safe Rust can run nothing between fork and exec. But Landlock and seccomp apply to one thread and
//! its children, so a thread restricts itself, starts the shell, and ends.

use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use anyhow::{Context, anyhow, ensure};
use landlock::{RulesetCreated, RulesetStatus};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::{files, filters};
use crate::confine::job::Job;
use crate::confine::quote::quote;
use crate::confine::resources::kill_first;

/// That thread. The kernel takes milliseconds to compile the seccomp filters, and they are the same
/// for every job, so it applies them before there is one.
pub struct Starter {
    jobs: Sender<(Command, RulesetCreated)>,
    thread: JoinHandle<anyhow::Result<Child>>,
}

impl Starter {
    /// `kept` are the descriptors that the shell inherits, beside the standard ones.
    pub fn new(kept: Vec<RawFd>) -> io::Result<Self> {
        let (jobs, job) = mpsc::channel::<(Command, RulesetCreated)>();
        let thread = thread::Builder::new().spawn(move || {
            let _ = rustix::process::nice(if cfg!(debug_assertions) { 1 } else { 10 });
            filters::apply(&kept).context("seccomp")?;
            let (mut command, rules) = job.recv()?;
            let status = rules.restrict_self().context("Landlock")?;
            ensure!(
                status.ruleset != RulesetStatus::NotEnforced,
                "the kernel does not enforce Landlock"
            );
            Ok(command.spawn()?)
        })?;
        Ok(Self { jobs, thread })
    }
}

/// The shell does nothing until it is sent its [`input`].
pub fn start(
    starter: Starter,
    job: &Job,
    max_abi: Option<i32>,
    max_open_files: u64,
) -> anyhow::Result<Child> {
    let mut command = Command::new("/bin/sh");
    command
        .env_clear()
        .current_dir(&job.working_folder)
        .process_group(0);
    command.stdin(Stdio::piped()).stdout(io::stderr());
    let rules = files::rules(job, max_abi).context("Landlock")?;
    // If the thread has ended, its result says why.
    let _ = starter.jobs.send((command, rules));
    let started = starter.thread.join();
    let shell = started.map_err(|_| anyhow!("its thread panicked"))??;
    kill_first(shell.id());
    for (resource, limit) in [
        (Resource::Core, 0),
        (Resource::Fsize, job.max_file_bytes),
        (Resource::Nofile, max_open_files),
    ] {
        let limit = Some(
            getrlimit(resource)
                .maximum
                .map_or(limit, |it| it.min(limit)),
        );
        prlimit(
            Some(Pid::from_child(&shell)),
            resource,
            Rlimit {
                current: limit,
                maximum: limit,
            },
        )?;
    }
    Ok(shell)
}

/// The variables are set only here, since some of them make a starting program run other code.
pub fn input(job: &Job) -> String {
    let mut line = String::new();
    for (name, value) in &job.variables {
        // With `command`, a name that the shell refuses does not end it.
        line += &format!("command export {}; ", quote(&format!("{name}={value}")));
    }
    line + &format!("exec /bin/sh -c -- {} </dev/null\n", quote(&job.script))
}

/// Whoever started the gateway may have left it descriptors, and no rule applies to an open one.
/// The process must have opened none of its own yet.
pub fn close_inherited() -> io::Result<()> {
    let mut numbers = Vec::new();
    for entry in std::fs::read_dir("/proc/self/fd")? {
        numbers.extend(entry?.file_name().to_string_lossy().parse::<RawFd>());
    }
    for number in numbers.into_iter().filter(|&it| it > libc::STDERR_FILENO) {
        // That of the listing itself is closed already.
        let _ = nix::unistd::close(number);
    }
    Ok(())
}
