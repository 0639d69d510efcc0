//! Starts this program again, since a child cannot restrict itself between fork and exec in safe Rust.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// With no environment. On Linux it is the running program, even after an upgrade has replaced its file.
pub fn own_program(subcommand: &str) -> io::Result<Command> {
    let mut command = match cfg!(target_os = "linux") {
        true => Command::new("/proc/self/exe"),
        false => Command::new(std::env::current_exe()?),
    };
    command.arg0("claw-gateway").arg(subcommand);
    command.env_clear().current_dir("/");
    Ok(command)
}
