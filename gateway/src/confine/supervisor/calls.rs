//! Answers the system calls that seccomp hands to the supervisor.

use std::collections::HashMap;

use nix::unistd::Pid;
use rustix::io::Errno;

use super::attributes::{Named, set_mode, set_times};
use super::shared_memory;
use super::sockets::{self, Sockets};
use super::suspension::Suspension;
use super::tasks::Tasks;
use super::tracee::Tracee;
use crate::confine::job::Job;

pub struct Calls<'a> {
    pub job: &'a Job,
    pub tasks: &'a Tasks,
    pub sockets: Sockets,
    /// The threads that are in a replaced call, each as it was when it asked.
    pub replaced: HashMap<Pid, Tracee>,
    pub suspension: Suspension,
}

impl Calls<'_> {
    /// Lets the thread go on. After an error it must be killed, so that its call does not run.
    pub fn begin(&mut self, id: Pid) -> nix::Result<()> {
        let (job, tracee) = (self.job, Tracee::stopped(id)?);
        let (word, int) = (|it| tracee.argument(it), |it| tracee.int_argument(it));
        let named = |descriptor, path| Named {
            descriptor,
            path,
            follows_link: true,
        };
        let result = match tracee.call() {
            libc::SYS_socket => match self.sockets.offer(&tracee) {
                Ok(arguments) => return self.replace(tracee, libc::SYS_recvmsg, arguments),
                Err(error) => Err(error),
            },
            call @ (libc::SYS_openat | libc::SYS_link | libc::SYS_unlink) => {
                return match shared_memory::redirect(&tracee, &job.temporary_folder) {
                    Some(arguments) => self.replace(tracee, call, arguments),
                    None => tracee.allow(),
                };
            }
            libc::SYS_connect => sockets::connect(&tracee),
            libc::SYS_chmod => set_mode(job, &tracee, &named(libc::AT_FDCWD, word(0)), int(1)),
            libc::SYS_fchmod => set_mode(job, &tracee, &named(int(0), 0), int(1)),
            libc::SYS_fchmodat => set_mode(job, &tracee, &named(int(0), word(1)), int(2)),
            libc::SYS_utimensat => {
                let file = Named {
                    follows_link: int(3) & libc::AT_SYMLINK_NOFOLLOW == 0,
                    ..named(int(0), word(1))
                };
                set_times(job, &tracee, &file, word(2))
            }
            libc::SYS_kill if int(0) != 0 && !self.tasks.has(int(0)) => Err(Errno::SRCH.into()),
            libc::SYS_kill if int(1) == libc::SIGCONT => {
                self.suspension.send_cont(self.tasks, id, int(0))
            }
            libc::SYS_kill => return tracee.allow(),
            libc::SYS_tkill
            | libc::SYS_tgkill
            | libc::SYS_prlimit64
            | libc::SYS_sched_setaffinity => match self.tasks.has(int(0)) {
                // The target is in a register, which no other thread can change.
                true => return tracee.allow(),
                false => Err(Errno::SRCH.into()),
            },
            _ => Err(Errno::NOSYS.into()),
        };
        tracee.answer(result)
    }

    /// At the end of a call that [`Self::begin`] has replaced.
    pub fn end(&mut self, id: Pid) -> nix::Result<()> {
        let asked = self.replaced.remove(&id).ok_or(nix::Error::EINVAL)?;
        let ended = Tracee::stopped(id)?;
        let result = match asked.call() {
            libc::SYS_socket => sockets::received(&ended),
            _ => Ok(ended.result() as i32),
        };
        asked.answer(result)
    }

    fn replace(&mut self, tracee: Tracee, call: i64, arguments: [u64; 3]) -> nix::Result<()> {
        tracee.replace_call(call, arguments)?;
        self.replaced.insert(tracee.id, tracee);
        Ok(())
    }
}
