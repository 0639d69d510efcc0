//! The task that holds a run: it lets the agent work, and stores how that ends.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use claw_config::QueueMode;
use futures_util::FutureExt;
use parking_lot::Mutex;

use super::ending::{self, Conclusion, Next};
use super::tasks::{Stop, Task};
use super::{Runner, queue};
use crate::agent::{self, Halt, Turn};
use crate::model::{Meter, Model};
use crate::store::{self, Context, ErrorKind, Locked, Run, RunKind, Session, StoreError};
use crate::transcript::{Body, Content, new_id, show_note};

const RETRY_EVERY: Duration = Duration::from_millis(250);
const REFUSED_ENDING_EVERY: Duration = Duration::from_secs(2);
/// A race explains a few. After that the row in the way is there to stay.
const MAX_DUPLICATES: usize = 3;

pub struct Holder<'a> {
    pub runner: &'a Runner,
    pub task: &'a Task,
    meter: Meter,
    /// How many of the meter's calls are in the commit that was tried last.
    committing_calls: Mutex<usize>,
    /// The session as the claim found it, which serves for a context that is read at once.
    claimed: Mutex<Option<Session>>,
    /// The same with its open runs, for a late lock, until this task takes a lock.
    unchanged: Mutex<Option<(Session, Vec<Run>)>>,
}

pub async fn hold(runner: &Runner, task: &Task) {
    let holder = Holder {
        runner,
        task,
        meter: Meter::new(task.assignment.key.tenant.clone()),
        committing_calls: Mutex::default(),
        claimed: Mutex::default(),
        unchanged: Mutex::default(),
    };
    // Pacing goes on during the last commit, which mostly brings the rest of the text sooner.
    tokio::select! {
        biased;
        () = holder.see_through() => {}
        () = task.stream.pace() => unreachable!("pacing never ends"),
    }
    holder.store_remaining_usage().await;
}

/// Repeats a step until the database is there to take it. An error that will not pass is returned.
pub async fn retrying<T, F: Future<Output = store::Result<T>>>(
    mut step: impl FnMut() -> F,
) -> Result<T, Halt> {
    let (mut has_warned, mut duplicates) = (false, 0);
    loop {
        let error = match step().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        duplicates += usize::from(matches!(error, StoreError::Duplicate(_)));
        if !error.is_transient() || duplicates > MAX_DUPLICATES {
            tracing::error!("a run cannot go on: {error}");
            return Err(Halt::failed(error.summary()));
        }
        if !std::mem::replace(&mut has_warned, true) {
            tracing::warn!("a run is waiting: {error}");
        }
        tokio::time::sleep(RETRY_EVERY).await;
    }
}

impl Holder<'_> {
    async fn see_through(&self) {
        loop {
            // Leaving this select drops the agent's future, which is what closes the model's connection.
            let conclusion = tokio::select! {
                biased;
                () = self.task.stopping() => Conclusion::Halted(Halt::Stopped),
                worked = AssertUnwindSafe(self.work()).catch_unwind() => worked
                    .unwrap_or_else(|_| Err(Halt::failed("the run failed on a fault in the gateway")))
                    .unwrap_or_else(Conclusion::Halted),
            };
            if self.task.stop_reason() == Some(Stop::Fenced) {
                return;
            }
            // A reply is kept for as long as the database is away. Only its fence decides who may store it.
            let mut has_tried = false;
            let storing =
                || ending::store(self, &conclusion, std::mem::replace(&mut has_tried, true));
            match retrying(storing).await {
                Ok(Next::Continue) => self.task.stream.flush(),
                Ok(Next::Done) => return,
                Err(Halt::Stopped) => return,
                Err(Halt::Failed { message, .. }) => return self.end_as_unstorable(&message).await,
            }
        }
    }

    /// Stays until the run has ended, since the sweep would otherwise start it and ask the model again.
    async fn end_as_unstorable(&self, cause: &str) {
        let (assignment, stream) = (&self.task.assignment, &self.task.stream);
        let end = || {
            self.runner
                .end_unstorable(assignment, cause, stream.partial())
        };
        while retrying(end).await.is_err() {
            tokio::time::sleep(REFUSED_ENDING_EVERY).await;
            if self.task.stop_reason() == Some(Stop::Fenced) || self.runner.membership.is_draining()
            {
                return;
            }
        }
    }

    async fn work(&self) -> Result<Conclusion, Halt> {
        let Runner {
            store,
            agents,
            membership,
            ..
        } = self.runner;
        let assignment = &self.task.assignment;
        let claim = retrying(|| store.claim(&assignment.key)).await?;
        let (session, runs) = claim.ok_or_else(|| self.stop(Stop::Fenced))?;
        let run = self
            .check_fence(runs.iter().find(|run| run.row == assignment.run))?
            .clone();
        *self.unchanged.lock() = Some((session.clone(), runs));
        if run.kind == RunKind::Background {
            return self.work_in_background().await.map(|()| Conclusion::Worked);
        }
        if membership.is_draining() {
            return Err(self.stop(Stop::HandBack));
        }

        let agent = agents.of(&assignment.key);
        let turn = Turn {
            agents,
            agent,
            options: &run.options,
            meter: &self.meter,
            run: self,
        };
        let working = async {
            let _slot = match self.runner.slots.try_acquire() {
                Ok(slot) => {
                    *self.claimed.lock() = Some(session);
                    Ok(slot)
                }
                Err(_) => self.runner.slots.acquire().await,
            };
            if run.kind == RunKind::Compaction {
                turn.compact().await.map(Conclusion::Compacted)
            } else {
                turn.answer().await.map(Conclusion::Replied)
            }
        };
        // Counted from the first attempt's start, so that moving between pods buys no time.
        let asked = run.options.timeout_ms.map(Duration::from_millis);
        let limit = agent.timeout.min(asked.unwrap_or(Duration::MAX));
        let spent = run
            .started_at
            .map_or(0, |started_at| (membership.now_ms() - started_at).max(0));
        let left = limit.saturating_sub(Duration::from_millis(spent.unsigned_abs()));
        tokio::time::timeout(left, working)
            .await
            .unwrap_or_else(|_| {
                Err(Halt::Failed {
                    kind: ErrorKind::Timeout,
                    message: format!("the run timed out at its limit of {limit:?}"),
                })
            })
    }

    /// Passes only while the run is this task's, and no abort is waiting.
    fn check_fence<'r>(&self, run: Option<&'r Run>) -> Result<&'r Run, Halt> {
        let run = run
            .filter(|run| run.is_held_by(&self.task.assignment))
            .ok_or_else(|| self.stop(Stop::Fenced))?;
        run.abort
            .map_or(Ok(run), |cause| Err(self.stop(Stop::Abort(cause))))
    }

    fn stop(&self, reason: Stop) -> Halt {
        self.task.stop(reason);
        Halt::Stopped
    }

    /// It gets one try, and only if this task has committed nothing since its claim.
    pub async fn lock_late(&self) -> store::Result<Option<Locked>> {
        let Some((session, runs)) = self.unchanged.lock().take() else {
            return Ok(None);
        };
        let now = self.runner.membership.now_ms();
        self.runner.store.lock_late(session, runs, now).await
    }

    /// Locks the session, if the fence lets this task write to it.
    pub async fn lock(&self) -> store::Result<Result<Locked, Halt>> {
        self.unchanged.lock().take();
        let Some(locked) = self.runner.store.lock(&self.task.assignment.key).await? else {
            return Ok(Err(self.stop(Stop::Fenced)));
        };
        let passed = self
            .check_fence(locked.held(&self.task.assignment))
            .map(drop);
        Ok(passed.map(|()| locked))
    }

    pub async fn store_entry(&self, content: Content) -> Result<(), Halt> {
        self.task.stream.flush();
        let id = if matches!(content, Content::Assistant(_)) {
            self.task.stream.entry_id()
        } else {
            new_id()
        };
        let body = Body::of_run(&self.task.assignment.run_id, content);
        retrying(|| self.try_commit(&id, &body)).await?
    }

    /// Commits, with the usage of the model calls that have ended since the last commit.
    pub async fn commit_with_usage(&self, mut locked: Locked) -> store::Result<Session> {
        let calls = self.meter.unstored();
        for call in &calls {
            locked.spend(call).await?;
        }
        *self.committing_calls.lock() = calls.len();
        let session = self.runner.commit(locked).await?;
        self.note_last_commit_landed();
        Ok(session)
    }

    /// Also for a retry that finds its entry stored, so that no call is counted twice.
    pub fn note_last_commit_landed(&self) {
        let count = std::mem::take(&mut *self.committing_calls.lock());
        self.meter.mark_stored(count);
    }

    /// A run that was reset, deleted or moved has no commit left to carry its last calls.
    async fn store_remaining_usage(&self) {
        let (calls, store) = (self.meter.unstored(), &self.runner.store);
        if !calls.is_empty()
            && let Err(Halt::Failed { message, .. }) =
                retrying(|| store.spend(&self.task.assignment.key, &calls)).await
        {
            let run = self.task.assignment.run;
            tracing::error!(run, "a run's token usage cannot be stored: {message}");
        }
    }

    /// A long turn must not spend on past the end of its tenant's budget.
    async fn check_budget(&self) -> Result<(), Halt> {
        let tenant = &self.task.assignment.key.tenant;
        let Some(budget) = self.runner.limits_of(tenant).daily_token_budget else {
            return Ok(());
        };
        let used = retrying(|| self.runner.store.tokens_today(tenant)).await?;
        self.runner
            .check_budget(budget, used)
            .map_err(|refusal| Halt::Failed {
                kind: ErrorKind::RateLimit,
                message: refusal.message,
            })
    }

    async fn try_commit(&self, id: &str, body: &Body) -> store::Result<Result<(), Halt>> {
        let mut locked = match self.lock().await? {
            Ok(locked) => locked,
            Err(halt) => return Ok(Err(halt)),
        };
        if !locked.append_if_missing(id, body.clone()).await? {
            self.note_last_commit_landed();
        }
        let session = self.commit_with_usage(locked).await?;
        self.task.stream.follow(&session);
        Ok(Ok(()))
    }

    async fn try_admit_steering(&self) -> store::Result<Result<(), Halt>> {
        let mut locked = match self.lock().await? {
            Ok(locked) => locked,
            Err(halt) => return Ok(Err(halt)),
        };
        if queue::absorb(&mut locked, QueueMode::Steer).await? {
            self.runner.commit(locked).await?;
        }
        Ok(Ok(()))
    }
}

impl agent::Run for Holder<'_> {
    async fn context(
        &self,
        budget: impl Fn(&Session) -> usize + Send + Sync,
    ) -> Result<Context, Halt> {
        let assignment = &self.task.assignment;
        self.check_budget().await?;
        let store = &self.runner.store;
        let mut session = self.claimed.lock().take();
        if session.is_none() {
            session = retrying(|| store.session(&assignment.key)).await?;
        }
        let session = session.ok_or_else(|| self.stop(Stop::Fenced))?;
        let context = retrying(|| store.context(session.clone(), budget(&session))).await?;
        self.task.stream.follow(&context.session);
        // What this run has shown already, perhaps on another pod.
        for entry in context
            .entries
            .iter()
            .filter(|entry| entry.body.run_id.as_ref() == Some(&assignment.run_id))
        {
            match &entry.body.content {
                Content::Assistant(answer) if answer.reply.tool_calls.is_empty() => {
                    self.task
                        .stream
                        .keep_answer(&entry.id, &answer.shown_text());
                }
                Content::Sent { text } => self.task.stream.note_sent(show_note(text)),
                #[cfg(debug_assertions)]
                Content::User(message) => {
                    assert_ne!(
                        std::env::var("CLAW_TEST_PANIC_ON").as_ref(),
                        Ok(&message.text),
                        "a test asked for a panic"
                    );
                }
                _ => {}
            }
        }
        Ok(context)
    }

    async fn attachment(&self, id: &str) -> Result<Option<Vec<u8>>, Halt> {
        let found = retrying(|| {
            self.runner
                .store
                .attachment(&self.task.assignment.key.tenant, id)
        })
        .await?;
        Ok(found.map(|(_, bytes)| bytes))
    }

    fn begin_reply(&self, model: &Model) {
        self.task.stream.begin_reply(&model.provider, &model.id);
    }

    fn emit(&self, text: &str) {
        self.task.stream.push(text);
    }

    async fn commit(&self, content: Content) -> Result<(), Halt> {
        self.store_entry(content).await
    }

    async fn admit_steering(&self) -> Result<(), Halt> {
        retrying(|| self.try_admit_steering()).await?
    }
}
