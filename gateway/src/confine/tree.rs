//! Walks a folder that a command has written to, or is writing to. It follows no link.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat, openat, statat};
use rustix::io::Errno;

const MAX_DEPTH: usize = 100;
/// What the smallest entry counts as, so that empty files are limited too.
const MIN_ENTRY_BYTES: u64 = 4096;

/// A file with holes counts in full, because reading it costs as much.
pub fn disk_bytes(stat: &Stat) -> u64 {
    let bytes = stat.st_size.max(stat.st_blocks.saturating_mul(512));
    bytes.cast_unsigned().max(MIN_ENTRY_BYTES)
}

pub fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// Visits everything below `root`, with its relative path. What vanishes meanwhile is left out.
pub fn walk(root: &Path, visit: &mut dyn FnMut(&Path, &Stat) -> io::Result<()>) -> io::Result<()> {
    descend(open_folder(CWD, root)?, &mut PathBuf::new(), 0, visit)
}

fn descend(
    folder: OwnedFd,
    path: &mut PathBuf,
    depth: usize,
    visit: &mut dyn FnMut(&Path, &Stat) -> io::Result<()>,
) -> io::Result<()> {
    if depth > MAX_DEPTH {
        let why = format!("it has folders that are more than {MAX_DEPTH} deep");
        return Err(io::Error::other(why));
    }
    let mut entries = Dir::new(folder)?;
    while let Some(entry) = entries.read() {
        let Some(entry) = unless_gone(entry)? else {
            break;
        };
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        let folder = entries.fd()?;
        let Some(stat) = unless_gone(statat(folder, name, AtFlags::SYMLINK_NOFOLLOW))? else {
            continue;
        };
        path.push(name);
        visit(path, &stat)?;
        if kind(&stat) == FileType::Directory
            && let Some(inner) = unless_gone(open_folder(folder, name.as_ref()))?
        {
            descend(inner, path, depth + 1, visit)?;
        }
        path.pop();
    }
    Ok(())
}

/// Gives the owner all rights to it, so that no mode hides what is in it.
fn open_folder(parent: BorrowedFd<'_>, name: &Path) -> Result<OwnedFd, Errno> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    #[cfg(target_os = "linux")]
    let flags = flags | OFlags::PATH;
    let place = openat(parent, name, flags, Mode::empty())?;
    if !Mode::from_raw_mode(rustix::fs::fstat(&place)?.st_mode).contains(Mode::RWXU) {
        rustix::fs::chmod(format!("/proc/self/fd/{}", place.as_raw_fd()), Mode::RWXU)?;
    }
    openat(&place, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
}

fn unless_gone<T>(result: Result<T, Errno>) -> io::Result<Option<T>> {
    match result {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        other => Ok(Some(other?)),
    }
}
