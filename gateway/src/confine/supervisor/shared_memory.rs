//! Named semaphores and shared memory, which Python's `multiprocessing` needs.
//!
//! The C library keeps them in `/dev/shm`, which all commands would share. So a call that names a
//! file there gets a path in the command's temporary folder instead. This grants nothing: Landlock
//! checks whatever path the kernel then reads.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::tracee::Tracee;

const FOLDER: &str = "/dev/shm";
/// Bounds what is written to the command's stack.
const MAX_NAME_BYTES: usize = 255;

/// For `openat`, `link` or `unlink`. Returns the call's new arguments, unless it is to run as it is.
pub fn redirect(tracee: &Tracee, temporary_folder: &Path) -> Option<[u64; 3]> {
    let paths = match tracee.call() {
        libc::SYS_openat => 1..2,
        libc::SYS_link => 0..2,
        _ => 0..1,
    };
    let (mut arguments, mut used_bytes) = ([0, 1, 2].map(|it| tracee.argument(it)), 0);
    for argument in &mut arguments[paths] {
        let path = tracee.read_path(*argument).ok()?;
        let name = path.strip_prefix(FOLDER).ok()?;
        if name.as_os_str().len() > MAX_NAME_BYTES {
            return None;
        }
        let path = [temporary_folder.join(name).as_os_str().as_bytes(), b"\0"].concat();
        used_bytes += path.len().next_multiple_of(16) as u64;
        *argument = tracee.spare_memory(used_bytes);
        tracee.write(*argument, &path).ok()?;
    }
    Some(arguments)
}
