//! Process groups that are killed when their owner drops them, or when the gateway dies.

use std::collections::BTreeMap;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use claw_config::Secret;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::budgets::CommandRoom;

/// A shell script that waits for its stdin to close, and then kills its own process group.
pub const KILL_GROUP_AT_EOF: &str = "read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";
/// Lets [`KILL_GROUP_AT_EOF`] survive the signals that are sent to its group.
pub const IGNORE_SIGNALS: &str = r#"trap "" HUP INT TERM"#;

const INHERITED_VARIABLES: [&str; 5] = ["HOME", "LANG", "PATH", "TMPDIR", "TZ"];
/// A watcher that takes longer than this has been suspended, as by `kill -STOP 0`.
const WATCHER_WAIT: Duration = Duration::from_secs(10);

/// Kills the group when dropped, by closing the stdin of a watcher process in it. The kernel also
/// closes that pipe if the gateway is killed.
pub struct GroupGuard {
    group: Pid,
    watcher: Option<Child>,
    room: Option<CommandRoom>,
}

impl Drop for GroupGuard {
    fn drop(&mut self) {
        let (Some(mut watcher), Ok(runtime)) = (self.watcher.take(), Handle::try_current()) else {
            return;
        };
        watcher.stdin = None;
        let (group, room) = (self.group, self.room.take());
        // The watcher dies of the same signal as the rest of the group.
        runtime.spawn(async move {
            if timeout(WATCHER_WAIT, watcher.wait()).await.is_err() {
                // The watcher is not reaped yet, so no other group can have this id.
                let _ = killpg(group, Signal::SIGKILL);
                let _ = watcher.wait().await;
            }
            drop(room);
        });
    }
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
/// For as long as the group lives, the watcher keeps `held` open, and `room` stays taken.
pub fn spawn(
    mut command: Command,
    held: Stdio,
    room: Option<CommandRoom>,
) -> io::Result<(Child, GroupGuard)> {
    let mut leader = command.process_group(0).spawn()?;
    let group = leader.id().expect("not yet waited for").cast_signed();
    let watcher = clean_command("/bin/sh", &BTreeMap::new())
        .args(["-c", &format!("{IGNORE_SIGNALS}; {KILL_GROUP_AT_EOF}")])
        .process_group(group)
        .stdin(Stdio::piped())
        .stdout(held)
        .stderr(Stdio::null())
        .spawn();
    let group = Pid::from_raw(group);
    let watcher = match watcher {
        Ok(watcher) => Some(watcher),
        Err(error) => {
            let _ = killpg(group, Signal::SIGKILL);
            // Some systems refuse to add a process to a group whose leader has already exited.
            leader.try_wait()?.and_then(|it| it.code()).ok_or(error)?;
            None
        }
    };
    Ok((
        leader,
        GroupGuard {
            group,
            watcher,
            room,
        },
    ))
}
