//! Process groups that are killed when their owner drops them, or when the gateway dies.

use std::collections::BTreeMap;
use std::io;
use std::process::Stdio;

use claw_config::Secret;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};

/// A shell script that waits for its stdin to close, and then kills its own process group.
pub const KILL_GROUP_AT_EOF: &str = "read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";
/// Lets [`KILL_GROUP_AT_EOF`] survive the signals that are sent to its group.
pub const IGNORE_SIGNALS: &str = r#"trap "" HUP INT TERM"#;

const INHERITED_VARIABLES: [&str; 5] = ["HOME", "LANG", "PATH", "TMPDIR", "TZ"];

/// Kills the group when dropped, by closing the stdin of a watcher process in it. The kernel also
/// closes that pipe if the gateway is killed.
pub struct GroupGuard {
    _watcher: Option<Child>,
}

/// A command whose environment has only `variables` and the harmless ones of the gateway.
pub fn clean_command(program: &str, variables: &BTreeMap<String, Secret>) -> Command {
    let inherited = INHERITED_VARIABLES.into_iter();
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(inherited.filter_map(|name| Some((name, std::env::var_os(name)?))))
        .envs(variables.iter().map(|(name, value)| (name, value.expose())));
    command
}

/// Starts `command` as the leader of a new group, so that it cannot leave by creating a group. It
/// and the watcher are both the gateway's children, which tokio reaps.
///
/// The watcher keeps `held` open for as long as the group lives.
pub fn spawn(mut command: Command, held: Stdio) -> io::Result<(Child, GroupGuard)> {
    let mut leader = command.process_group(0).spawn()?;
    let group = leader.id().expect("not yet waited for").cast_signed();
    let watcher = clean_command("/bin/sh", &BTreeMap::new())
        .args(["-c", &format!("{IGNORE_SIGNALS}; {KILL_GROUP_AT_EOF}")])
        .process_group(group)
        .stdin(Stdio::piped())
        .stdout(held)
        .stderr(Stdio::null())
        .spawn();
    let watcher = match watcher {
        Ok(watcher) => Some(watcher),
        Err(error) => {
            let _ = killpg(Pid::from_raw(group), Signal::SIGKILL);
            // Some systems refuse to add a process to a group whose leader has already exited.
            leader.try_wait()?.and_then(|it| it.code()).ok_or(error)?;
            None
        }
    };
    Ok((leader, GroupGuard { _watcher: watcher }))
}
