//! Runs one command under Landlock and seccomp, and traces all of its processes.
//!
//! Landlock guards the contents of files. It tells hosts apart in no version, does not guard modes
//! and times, and guards signals only in late versions. So seccomp hands those calls to the
//! supervisor, which answers them in the same way on every kernel.

mod attributes;
mod calls;
mod files;
mod filters;
mod meter;
mod shared_memory;
mod shell;
mod sockets;
mod suspension;
mod tasks;
mod tracee;
mod tracer;

pub use tracer::supervise;
