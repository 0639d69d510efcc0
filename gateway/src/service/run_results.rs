//! How a run has ended, for a way in that waits for that.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::Service;
use crate::cluster::Topic;
use crate::domain::{Caller, Error, Outcome, Permission, Result, SessionKey};
use crate::events::{Event, Follower, Shared, Update, whole_reply};
use crate::transcript::{Answer, Content};

/// The end of a silent run is not announced.
const READ_EVERY: Duration = Duration::from_secs(30);
const RETRY_EVERY: Duration = Duration::from_millis(500);

pub struct RunResult {
    pub outcome: Outcome,
    /// The reply as users see it, or as much of it as there was.
    pub text: String,
    /// Each reply of the model, oldest first. All but the last usually call tools.
    pub replies: Vec<Answer>,
    /// The entry that the run ended with, if any.
    pub last_entry_id: Option<String>,
}

struct EndOfRun {
    run_id: String,
    may_have_come: Notify,
}

impl Follower for EndOfRun {
    fn receive(&self, event: &Event<'_>, _: &mut Shared) {
        let may_have_come = match event {
            Event::Committed(_, Update::RunEnded(end)) => end.run_id == self.run_id,
            Event::Lost => true,
            _ => false,
        };
        if may_have_come {
            self.may_have_come.notify_one();
        }
    }
}

impl Service {
    /// `None` while the run is open.
    pub async fn run_result(
        &self,
        caller: &Caller,
        key: &SessionKey,
        run_id: &str,
    ) -> Result<Option<RunResult>> {
        caller.require_for(Permission::Read, key)?;
        let (state, found) = self.store.load(key, Some(run_id)).await?;
        let run = found.earlier_run.ok_or(Error::SessionNotFound)?;
        let Some(ending) = run.ending() else {
            return Ok(None);
        };
        let entries = match ending.answers.last() {
            Some(last) => {
                self.store
                    .replies_of_run(&state.session, &run, last)
                    .await?
            }
            None => Vec::new(),
        };
        let answers = entries.iter().filter(|it| ending.answers.contains(&it.id));
        let text = whole_reply(answers).map(|(_, shown)| shown.text);
        let replies = entries.into_iter().filter_map(|it| match it.body.content {
            Content::Assistant(answer) => Some(answer),
            _ => None,
        });
        Ok(Some(RunResult {
            outcome: ending.outcome.clone(),
            text: text.unwrap_or_default(),
            replies: replies.collect(),
            last_entry_id: ending.answers.last().cloned(),
        }))
    }

    /// Waits until the run has ended, on whichever pod, and for as long as the database is away.
    pub async fn await_run(
        &self,
        caller: &Caller,
        key: &SessionKey,
        run_id: &str,
    ) -> Result<RunResult> {
        let end = Arc::new(EndOfRun {
            run_id: run_id.to_owned(),
            may_have_come: Notify::new(),
        });
        let following = self.follow(caller, Topic::Session(key.clone()), end.clone())?;
        following.established().await;
        loop {
            let pause = match self.run_result(caller, key, run_id).await {
                Ok(Some(result)) => return Ok(result),
                Ok(None) => READ_EVERY,
                Err(Error::Unavailable(_) | Error::Exhausted(_)) => RETRY_EVERY,
                Err(error) => return Err(error),
            };
            let _ = tokio::time::timeout(pause, end.may_have_come.notified()).await;
        }
    }
}
