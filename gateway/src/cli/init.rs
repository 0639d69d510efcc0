//! Acts as init when the program is PID 1, as in a container, where it inherits every orphan.
//!
//! Reaping orphans in the gateway itself would take the exit statuses that tokio waits for. So the
//! gateway runs as a child, and this process only reaps and forwards signals.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::Context;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};

/// As in a shell, the exit status of a killed program is this plus its signal.
const KILLED: u8 = 128;

#[tokio::main(flavor = "current_thread")]
pub async fn supervise() -> anyhow::Result<ExitCode> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let mut child_ended = signal(SignalKind::child())?;
    let gateway = Command::new(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        // In the same group, it would get a terminal's Ctrl-C twice.
        .process_group(0)
        .spawn()
        .context("cannot start the gateway's process")?;
    let gateway = Pid::from_raw(gateway.id().cast_signed());
    loop {
        tokio::select! {
            _ = terminate.recv() => kill(gateway, Signal::SIGTERM)?,
            _ = interrupt.recv() => kill(gateway, Signal::SIGINT)?,
            _ = hang_up.recv() => kill(gateway, Signal::SIGHUP)?,
            _ = child_ended.recv() => if let Some(status) = reap(gateway) {
                return Ok(status.into());
            },
        }
    }
}

/// Reaps the children that have ended. Returns the gateway's exit status if it is one of them.
fn reap(gateway: Pid) -> Option<u8> {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, code)) if pid == gateway => return Some(code as u8),
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == gateway => {
                return Some(KILLED + signal as u8);
            }
            Ok(WaitStatus::StillAlive) | Err(nix::Error::ECHILD) => return None,
            _ => {}
        }
    }
}
