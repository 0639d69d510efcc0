//! The inputs that wait for a session's turn.

use claw_config::QueueMode;

use crate::store::{Locked, Outcome, Result, Run, RunOptions};

pub const MAX_QUEUED: usize = 20;

/// Starts the oldest waiting input on `pod`, if the turn is free.
pub async fn start_next(locked: &mut Locked, pod: Option<String>) -> Result<()> {
    while locked.turn().is_none() {
        let next = locked
            .queue()
            .next()
            .map(|run| (run.row, run.options.queue_mode));
        let Some((row, mode)) = next else { break };
        if locked.admit_input(row).await? {
            locked.start_queued(row, pod.clone()).await?;
            if mode == Some(QueueMode::Collect) {
                absorb(locked, QueueMode::Collect).await?;
            }
        }
    }
    Ok(())
}

/// Folds the inputs of this mode at the head of the queue into the running turn, and ends their own
/// runs without a message. None overtakes an older input. Returns whether there were any.
pub async fn absorb(locked: &mut Locked, mode: QueueMode) -> Result<bool> {
    let Some(turn) = locked.turn() else {
        return Ok(false);
    };
    let rows: Vec<_> = locked
        .queue()
        .take_while(|run| run.options.queue_mode == Some(mode) && may_join(run, turn))
        .map(|run| run.row)
        .collect();
    let mut has_joined = false;
    for row in rows {
        if locked.admit_input(row).await? {
            locked.end_run(row, Outcome::Final.into()).await?;
            has_joined = true;
        }
    }
    Ok(has_joined)
}

/// An input joins its sender's turn. An admin's also joins the turn that it was sent to steer, and
/// one of the same credential: the shared secret's runs have a different owner on each connection.
fn may_join(input: &Run, turn: &Run) -> bool {
    let RunOptions { admin, steers, .. } = &input.options;
    input.owner == turn.owner
        || (admin.is_some()
            && (*admin == turn.options.admin || steers.as_ref() == Some(&turn.run_id)))
}
