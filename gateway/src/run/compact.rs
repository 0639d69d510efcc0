//! Compaction on request. It holds the session's turn like any run, and can be aborted like one.

use std::sync::Arc;

use claw_protocol::{ErrorCode, ErrorShape};

use super::branches::require_idle;
use super::{Caller, Result, Runner};
use crate::store::{Assignment, Ending, Locked, NewRun, Outcome, RunKind, RunOptions, SessionKey};
use crate::transcript::{Compaction, Content, new_id};

pub enum Compacted {
    Done(Compaction),
    NoSession,
    TooLittle,
}

impl Runner {
    /// Waits for the result. With `keep_entries`, older entries leave the context unsummarised.
    pub async fn compact(
        self: &Arc<Self>,
        caller: &Caller,
        key: &SessionKey,
        keep_entries: Option<usize>,
    ) -> Result<Compacted> {
        if self.membership.is_draining() {
            return Err(ErrorShape::retry_later("this pod is shutting down"));
        }
        let Some(mut locked) = self.store.lock(key).await? else {
            return Ok(Compacted::NoSession);
        };
        let new = NewRun {
            run_id: format!("compact-{}", new_id()),
            kind: RunKind::Compaction,
            owner: caller.owner.clone(),
            request_hash: String::new(),
            entry_id: new_id(),
            options: RunOptions {
                keep_entries,
                silent: true,
                ..RunOptions::default()
            },
        };
        // On this pod, where its end can be awaited.
        let assignment = self
            .start_compaction(
                &mut locked,
                caller,
                new,
                Some(self.membership.id().to_owned()),
            )
            .await?;
        let session = self.commit(locked).await?;
        self.start(assignment.clone()).ended().await;

        let failure = match self.store.run(&assignment).await?.and_then(|run| run.ending) {
            Some(Ending { outcome: Outcome::Final, answers }) => {
                let Some(id) = answers.first() else { return Ok(Compacted::TooLittle) };
                return Ok(match self.store.entry(&session, id).await?.map(|found| found.entry.body.content) {
                    Some(Content::Compaction(compaction)) => Compacted::Done(compaction),
                    _ => Compacted::NoSession,
                });
            }
            Some(Ending { outcome: Outcome::Error { message, .. }, .. }) => message,
            Some(Ending { outcome: Outcome::Aborted { .. }, .. }) => "the compaction was aborted".to_owned(),
            None => "the compaction was interrupted: if the session still exists, another pod is finishing it".to_owned(),
        };
        Err(ErrorShape::new(ErrorCode::Unavailable, failure))
    }

    pub(super) async fn start_compaction(
        &self,
        locked: &mut Locked,
        caller: &Caller,
        new: NewRun,
        pod: Option<String>,
    ) -> Result<Assignment> {
        caller.require_owner(locked)?;
        require_idle(locked)?;
        self.check_limits(locked).await?;
        Ok(locked
            .start_new(
                NewRun {
                    kind: RunKind::Compaction,
                    ..new
                },
                pod,
            )
            .await?)
    }
}
