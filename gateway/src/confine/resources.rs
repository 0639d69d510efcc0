//! Limits on what a child may take.

use std::io;

use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};

/// Keeps an inherited limit that is lower.
pub fn lower(resource: Resource, soft: rlim_t, hard: rlim_t) -> io::Result<()> {
    let (old_soft, old_hard) = getrlimit(resource)?;
    Ok(setrlimit(resource, soft.min(old_soft), hard.min(old_hard))?)
}

/// If the pod runs out of memory, the kernel should pick this process.
#[cfg(target_os = "linux")]
pub fn kill_first(process: u32) {
    let _ = std::fs::write(format!("/proc/{process}/oom_score_adj"), "1000");
}
