//! Runs one command in the sandbox, and tells the model what the sandbox has done.

use std::sync::Arc;

use crate::confine::Ending;
use crate::sandbox::{Command, Finished, Sandbox};
use crate::tools::budgets::CommandRoom;

pub const GUIDE: &str = "It runs in a sandbox, in a copy of the workspace. Its plain files are saved when it ends, \
    and links are not. Use $TMPDIR, not /tmp, pip install --user, and fork for multiprocessing. It reaches only approved hosts, by $HTTPS_PROXY";

/// An `Err` says why the command failed.
pub async fn run(
    sandbox: Arc<Sandbox>,
    command: Command,
    room: CommandRoom,
    on_output: impl Fn(&str) + Clone + Send + 'static,
) -> Result<(), String> {
    if command.script.contains('\0') {
        return Err("it could not be run: it holds a NUL character".to_owned());
    }
    let Finished { ending, notes } = sandbox.run(command, room, on_output.clone()).await;
    for note in notes {
        on_output(&format!("\n[{note}]"));
    }
    match ending {
        Ending::Exited(0) => Ok(()),
        Ending::Exited(code) => Err(format!("exit status {code}")),
        Ending::Signalled(signal) => Err(format!("signal {signal}")),
        Ending::Failed(why) => Err(why),
    }
}
