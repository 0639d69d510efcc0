//! Changes a file's mode or times for the command, if the file is in a folder that it may write to.
//!
//! The supervisor opens the file, checks where that descriptor is, and changes the file through it.
//! So the command gains nothing by changing a link or its arguments meanwhile.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

use super::tracee::Tracee;
use crate::confine::job::Job;
use crate::confine::tree;

/// A file as a call names it.
pub struct Named {
    pub descriptor: i32,
    /// The address of a path that starts at the descriptor, or 0 for the descriptor's own file.
    pub path: u64,
    pub follows_link: bool,
}

pub fn set_mode(job: &Job, tracee: &Tracee, file: &Named, mode: i32) -> io::Result<i32> {
    let file = open(job, tracee, file)?;
    // The gateway must be able to read it afterwards, and set-id bits are of no use.
    let kept = match tree::kind(&rustix::fs::fstat(&file)?) {
        FileType::Directory => Mode::RWXU,
        _ => Mode::RUSR,
    };
    let mode = Mode::from_raw_mode(mode.cast_unsigned() & 0o777);
    rustix::fs::chmod(link_to(&file), mode | kept)?;
    Ok(0)
}

/// `times` is the address of two `timespec`s, or 0 for now.
pub fn set_times(job: &Job, tracee: &Tracee, file: &Named, times: u64) -> io::Result<i32> {
    let file = open(job, tracee, file)?;
    let words = match times {
        0 => [0, libc::UTIME_NOW, 0, libc::UTIME_NOW],
        address => tracee.read_words(address)?.map(u64::cast_signed),
    };
    let time = |tv_sec, tv_nsec| Timespec { tv_sec, tv_nsec };
    let times = Timestamps {
        last_access: time(words[0], words[1]),
        last_modification: time(words[2], words[3]),
    };
    if tree::kind(&rustix::fs::fstat(&file)?) != FileType::Symlink {
        rustix::fs::utimensat(CWD, link_to(&file), &times, AtFlags::empty())?;
    }
    Ok(0)
}

fn open(job: &Job, tracee: &Tracee, file: &Named) -> io::Result<OwnedFd> {
    let process = PathBuf::from(format!("/proc/{}", tracee.id));
    let mut path = match file.descriptor {
        libc::AT_FDCWD => process.join("cwd"),
        number => process.join(format!("fd/{number}")),
    };
    let mut flags = OFlags::PATH | OFlags::CLOEXEC;
    if file.path != 0 {
        let given = tracee.read_path(file.path)?;
        path = match given.strip_prefix("/proc/self") {
            Ok(rest) => process.join(rest),
            Err(_) => path.join(given),
        };
        flags.set(OFlags::NOFOLLOW, !file.follows_link);
    }
    let opened = rustix::fs::open(path, flags, Mode::empty())?;
    let place = std::fs::read_link(link_to(&opened))?;
    let is_opened_by = |folder: &PathBuf| {
        let mut closed = job.private_paths.iter().filter(|it| it.starts_with(folder));
        place.starts_with(folder) && !closed.any(|it| place.starts_with(it))
    };
    match job
        .own_folders()
        .iter()
        .chain(&job.write_paths)
        .any(is_opened_by)
    {
        true => Ok(opened),
        false => Err(Errno::PERM.into()),
    }
}

fn link_to(file: &OwnedFd) -> PathBuf {
    Path::new("/proc/self/fd").join(file.as_raw_fd().to_string())
}
