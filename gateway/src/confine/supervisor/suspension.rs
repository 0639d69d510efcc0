//! STOP and CONT. A traced thread that is suspended goes on only when its tracer says so.

use std::collections::HashSet;
use std::io;

use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid};

use super::tasks::{Status, Tasks};

const SUSPENDING: [i32; 4] = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

#[derive(Default)]
pub struct Suspension {
    suspended: HashSet<Pid>,
    /// These got CONT last, so a suspension that is reported late is over already.
    continued: HashSet<Pid>,
}

impl Suspension {
    /// Sends CONT for `sender`, so that it has arrived before the next stop is looked at. `target` is
    /// as `kill` takes it, and has been checked.
    pub fn send_cont(&mut self, tasks: &Tasks, sender: Pid, target: i32) -> io::Result<i32> {
        let target = match target {
            0 => -getpgid(Some(sender))?.as_raw(),
            _ => target,
        };
        kill(Pid::from_raw(target), Signal::SIGCONT)?;
        let is_meant = |id: &Pid| match target {
            ..0 => getpgid(Some(*id)) == Ok(Pid::from_raw(-target)),
            _ => process_of(*id) == Some(target as u64),
        };
        for id in tasks.live().into_iter().filter(is_meant) {
            self.continued.insert(id);
            if self.suspended.remove(&id) {
                let _ = ptrace::cont(id, None);
            }
        }
        Ok(0)
    }

    pub fn note_signal(&mut self, id: Pid, signal: i32) {
        if SUSPENDING.contains(&signal) {
            let process = process_of(id);
            self.continued.retain(|&it| process_of(it) != process);
        }
    }

    pub fn suspend(&mut self, id: Pid) -> nix::Result<()> {
        if self.continued.contains(&id) {
            return ptrace::cont(id, None);
        }
        self.suspended.insert(id);
        Ok(())
    }

    /// For a thread that has ended.
    pub fn forget(&mut self, id: Pid) {
        self.suspended.remove(&id);
        self.continued.remove(&id);
    }

    /// A thread that reports a stop was not suspended.
    pub fn note_stop(&mut self, id: Pid) {
        self.suspended.remove(&id);
    }
}

fn process_of(id: Pid) -> Option<u64> {
    Status::of(id)?.number("Tgid")
}
