//! The inputs that wait for a session's turn.

use claw_config::QueueMode;

use crate::store::{Locked, Outcome, Result};

pub const MAX_QUEUED: usize = 20;

/// Starts the oldest waiting input on `pod`, if the turn is free.
pub async fn start_next(locked: &mut Locked, pod: Option<String>) -> Result<()> {
    let next = locked.queue().next().filter(|_| locked.turn().is_none());
    let Some((row, mode)) = next.map(|run| (run.row, run.options.queue_mode)) else {
        return Ok(());
    };
    locked.admit_input(row).await?;
    locked.start_queued(row, pod).await?;
    if mode == Some(QueueMode::Collect) {
        absorb(locked, QueueMode::Collect).await?;
    }
    Ok(())
}

/// Folds the inputs of this mode at the head of the queue into the running turn, and ends their own
/// runs without a message. None overtakes an older input. Returns whether there were any.
pub async fn absorb(locked: &mut Locked, mode: QueueMode) -> Result<bool> {
    let rows: Vec<_> = locked
        .queue()
        .take_while(|run| run.options.queue_mode == Some(mode))
        .map(|run| run.row)
        .collect();
    for &row in &rows {
        locked.admit_input(row).await?;
        locked.end_run(row, Outcome::Final.into()).await?;
    }
    Ok(!rows.is_empty())
}
