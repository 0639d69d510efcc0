//! Process groups that do not outlive their owner, however the gateway ends.

use std::collections::BTreeMap;
use std::io;
use std::process::Stdio;

use claw_config::Secret;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};

/// Shell commands that end their own process group, and themselves, once their input closes.
pub const WATCH: &str = "read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";
/// Lets [`WATCH`] outlast the signals that its group gets.
pub const BE_DEAF: &str = r#"trap "" HUP INT TERM"#;

const INHERITED_VARIABLES: [&str; 5] = ["HOME", "LANG", "PATH", "TMPDIR", "TZ"];

/// Holds the input of a watcher in the group. The kernel closes it even after a SIGKILL.
pub struct Lifeline {
    _watcher: Option<Child>,
}

/// A program with `variables`, and of the gateway's own only the harmless ones.
pub fn clean_command(program: &str, variables: &BTreeMap<String, Secret>) -> Command {
    let inherited = INHERITED_VARIABLES.into_iter();
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(inherited.filter_map(|name| Some((name, std::env::var_os(name)?))))
        .envs(variables.iter().map(|(name, value)| (name, value.expose())));
    command
}

/// The program leads its group, so that asking for a group of its own does not get it out. It and
/// the watcher are both the gateway's children, which tokio reaps.
///
/// The watcher keeps `held` open for as long as the group lives.
pub fn spawn(mut command: Command, held: Stdio) -> io::Result<(Child, Lifeline)> {
    let mut leader = command.process_group(0).spawn()?;
    let group = leader.id().expect("not yet waited for").cast_signed();
    let watcher = clean_command("/bin/sh", &BTreeMap::new())
        .args(["-c", &format!("{BE_DEAF}; {WATCH}")])
        .process_group(group)
        .stdin(Stdio::piped())
        .stdout(held)
        .stderr(Stdio::null())
        .spawn();
    let watcher = match watcher {
        Ok(watcher) => Some(watcher),
        Err(error) => {
            let _ = killpg(Pid::from_raw(group), Signal::SIGKILL);
            // Some systems let nobody join a group whose leader has finished already.
            leader.try_wait()?.and_then(|it| it.code()).ok_or(error)?;
            None
        }
    };
    Ok((leader, Lifeline { _watcher: watcher }))
}
