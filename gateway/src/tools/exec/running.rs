//! Runs one unconfined command to its end, and passes on its output.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;
use tokio::time::timeout;

use crate::confine::copy_output;
use crate::tools::budgets::CommandRoom;
use crate::tools::group;

/// Bounded, because a process that has left the group may keep the pipe open for ever.
const LAST_OUTPUT_WAIT: Duration = Duration::from_secs(2);

/// Passes on both streams as one, in the order written. An `Err` says why the command failed.
pub async fn run(
    command: Command,
    room: CommandRoom,
    time_limit: Duration,
    on_output: impl FnMut(&str),
) -> Result<(), String> {
    match supervise(command, room, time_limit, on_output).await {
        Ok(Some(status)) => match (status.code(), status.signal()) {
            (Some(0), _) => Ok(()),
            (Some(code), _) => Err(format!("exit status {code}")),
            (None, signal) => Err(format!("signal {}", signal.unwrap_or_default())),
        },
        Ok(None) => Err(format!("it timed out after {time_limit:?}, and was ended")),
        Err(error) => Err(format!("it could not be run: {error}")),
    }
}

/// `None` at the time limit.
async fn supervise(
    mut command: Command,
    room: CommandRoom,
    time_limit: Duration,
    on_output: impl FnMut(&str),
) -> io::Result<Option<ExitStatus>> {
    let (reader, writer) = io::pipe()?;
    // Without a reader, a command that writes while it cleans up would be killed by SIGPIPE.
    let spare_reader = reader.try_clone()?;
    let mut copying = pin!(copy_output(
        Receiver::from_owned_fd(reader.into())?,
        on_output
    ));
    command.stdout(writer.try_clone()?).stderr(writer);
    let (mut leader, guard) = group::spawn(command, spare_reader.into(), Some(room))?;
    // `wait` would close stdin, and that ends a remote command.
    let _input = leader.stdin.take();

    let mut waiting = pin!(timeout(time_limit, leader.wait()));
    let status = tokio::select! {
        status = &mut waiting => {
            drop(guard);
            let _ = timeout(LAST_OUTPUT_WAIT, copying).await;
            status
        }
        () = &mut copying => waiting.await,
    };
    status.ok().transpose()
}
