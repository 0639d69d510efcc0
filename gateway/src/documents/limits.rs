//! The limits that the child puts on itself before it reads a byte.

use std::io;
use std::time::Duration;

use nix::sys::resource::{Resource, rlim_t};

use crate::confine::lower;

pub const MEMORY_BYTES: usize = 128 << 20;
pub const TIME: Duration = Duration::from_secs(30);

const STACK_BYTES: rlim_t = 8 << 20;

pub fn apply() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    apply_on_linux()?;
    lower(Resource::RLIMIT_CORE, 0, 0)?;
    lower(Resource::RLIMIT_STACK, STACK_BYTES, STACK_BYTES)?;
    // The first limit sends SIGXCPU, which names the cause. The second kills.
    lower(Resource::RLIMIT_CPU, TIME.as_secs(), TIME.as_secs() + 1)?;
    nix::unistd::alarm::set(TIME.as_secs() as u32);
    // Unoptimized parsers would run out of time on a busy machine.
    let _ = rustix::process::nice(if cfg!(debug_assertions) { 1 } else { 10 });
    Ok(())
}

#[cfg(target_os = "linux")]
fn apply_on_linux() -> io::Result<()> {
    use nix::sys::{prctl, signal::Signal};

    /// What the program has written to by the time it gets here, with room to spare.
    const START_BYTES: usize = 4 << 20;

    // This follows the thread that started us. The runtime's workers last as long as the gateway.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    crate::confine::kill_first(std::process::id());
    // A crash handler that takes cores through a pipe is not bound by their limit.
    prctl::set_dumpable(false)?;

    // The program's code is mapped already, and is shared with the gateway.
    let status = std::fs::read_to_string("/proc/self/status")?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:"));
    let kibibytes = size.and_then(|it| it.split_whitespace().next()?.parse::<usize>().ok());
    let mapped =
        kibibytes.ok_or_else(|| io::Error::other("/proc/self/status has no VmSize"))? << 10;
    let bytes = (mapped + MEMORY_BYTES - START_BYTES) as rlim_t;
    lower(Resource::RLIMIT_AS, bytes, bytes)
}
