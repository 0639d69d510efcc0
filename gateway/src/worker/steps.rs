//! Loading a run and committing its steps, for as long as the database is away.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use parking_lot::Mutex;

use super::Worker;
use super::tasks::Task;
use crate::agent::TurnError;
use crate::domain::commands::{self, Step, Unconfirmed};
use crate::domain::{Decided, Decision, Error, Run, Session, SessionState, Stop};
use crate::model::Meter;
use crate::settings::Settings;
use crate::store::{self, PromptListing, Store, StoreError};
use crate::tools::TurnFiles;
use crate::transcript::{Content, new_id};
use crate::workspace::MAX_PROMPT_FILES;
use crate::writer::Target;

pub const RETRY_EVERY: Duration = Duration::from_millis(250);

/// A task's access to its run.
pub struct ActiveRun<'a> {
    pub worker: &'a Worker,
    pub store: &'a Store,
    pub task: &'a Task,
    pub settings: Arc<Settings>,
    /// The run as this attempt first loaded it.
    pub run: OnceLock<Run>,
    pub meter: Meter,
    pub files: TurnFiles,
    /// The session after this task's last load or commit. Parallel tool calls take turns with it.
    pub last_seen: tokio::sync::Mutex<Option<SessionState>>,
    /// The attempt's first load, while it is fresh.
    pub first_load: Mutex<Option<Loaded>>,
    unconfirmed: Mutex<Vec<Unconfirmed>>,
}

pub struct Loaded {
    pub session: Session,
    /// From a budget that is used up.
    pub refusal: Option<Error>,
    pub prompt_listing: Option<PromptListing>,
}

/// Repeats a step until the database is there to take it. An error that waiting does not fix is returned.
pub async fn retrying<T, F: Future<Output = store::Result<T>>>(
    step: impl FnMut() -> F,
) -> Result<T, TurnError> {
    let mut has_warned = false;
    let warn_once = |error: &StoreError, _| {
        if !std::mem::replace(&mut has_warned, true) {
            tracing::warn!("a run is waiting: {error}");
        }
    };
    let for_ever = ConstantBuilder::new()
        .with_delay(RETRY_EVERY)
        .without_max_times();
    let retries = step.retry(for_ever).when(StoreError::is_transient);
    retries.notify(warn_once).await.map_err(|error| {
        tracing::error!("a run cannot go on: {error}");
        TurnError::failed(error.summary())
    })
}

impl<'a> ActiveRun<'a> {
    pub fn new(worker: &'a Worker, task: &'a Task) -> Self {
        let (settings, key) = (worker.settings.current(), &task.assignment.key);
        Self {
            files: TurnFiles::new(settings.workspace(
                &worker.workspaces,
                &key.tenant,
                settings.agents.of(key),
            )),
            worker,
            store: &worker.writer.store,
            task,
            settings,
            run: OnceLock::new(),
            meter: Meter::new(task.assignment.key.tenant.clone()),
            last_seen: Default::default(),
            first_load: Mutex::default(),
            unconfirmed: Mutex::default(),
        }
    }

    pub fn stop(&self, reason: Stop) -> TurnError {
        self.task.stop(reason);
        TurnError::Stopped
    }

    /// Applies a command that is safe to repeat, for as long as the database is away.
    pub async fn apply<T>(
        &self,
        idempotency_key: Option<&str>,
        command: impl Fn(&mut Decision<'_>) -> Decided<T>,
    ) -> Result<T, TurnError> {
        retrying(|| async {
            self.try_apply(&mut *self.last_seen.lock().await, idempotency_key, &command)
                .await
        })
        .await?
    }

    /// The same for a command that stores `entry_id`, along with the model calls that have ended.
    pub async fn apply_step<T>(
        &self,
        entry_id: &str,
        command: impl Fn(&mut Decision<'_>, &Step<'_>) -> Decided<Result<T, Stop>>,
    ) -> Result<T, TurnError> {
        let try_once = async |is_repeated| {
            let mut last_seen = self.last_seen.lock().await;
            let spent = self.meter.unstored();
            let calls = spent.len();
            let unconfirmed = self.unconfirmed.lock().clone();
            // It stays listed if the answer is lost, or if this future is dropped while it waits.
            if unconfirmed.iter().all(|it| it.entry_id != entry_id) {
                let entry_id = entry_id.to_owned();
                self.unconfirmed
                    .lock()
                    .push(Unconfirmed { entry_id, calls });
            }
            let step = Step {
                assignment: &self.task.assignment,
                spent,
                is_repeated,
                unconfirmed,
            };
            let result = self
                .try_apply(&mut last_seen, None, |it| command(it, &step))
                .await?;
            let result = result.and_then(|it| it.map_err(|stop| self.stop(stop)));
            if result.is_ok() {
                self.meter.mark_stored(calls);
                // The last reply stays listed, with no calls, because an ending may name its id again.
                let (mut listed, reply_id) = (self.unconfirmed.lock(), self.task.stream.entry_id());
                listed.retain(|it| it.entry_id == reply_id);
                listed.iter_mut().for_each(|it| it.calls = 0);
            }
            Ok(result)
        };
        let mut has_tried = false;
        retrying(|| try_once(std::mem::replace(&mut has_tried, true))).await?
    }

    async fn try_apply<T>(
        &self,
        last_seen: &mut Option<SessionState>,
        idempotency_key: Option<&str>,
        command: impl Fn(&mut Decision<'_>) -> Decided<T>,
    ) -> store::Result<Result<T, TurnError>> {
        let target = Target {
            key: &self.task.assignment.key,
            idempotency_key,
            last_seen: last_seen.take(),
            attempt: Some((self.task.assignment.run, self.meter.calls())),
        };
        Ok(
            match self
                .worker
                .writer
                .apply(&self.settings, target, command)
                .await?
            {
                Ok(applied) => {
                    self.task
                        .stream
                        .follow(&last_seen.insert(applied.state).session);
                    Ok(applied.output)
                }
                Err(refusal) => Err(TurnError::failed(refusal.to_string())),
            },
        )
    }

    pub async fn append(&self, content: Content) -> Result<(), TurnError> {
        self.task.stream.flush();
        let id = match content {
            Content::Assistant(_) => self.task.stream.entry_id(),
            _ => new_id(),
        };
        self.apply_step(&id, |it, step| commands::append(it, step, &id, &content))
            .await
    }

    /// Reads the session afresh and checks the fence.
    pub async fn load(&self) -> Result<(Run, Loaded), TurnError> {
        let (assignment, config) = (&self.task.assignment, &self.settings.config);
        let (key, now) = (&assignment.key, self.worker.writer.membership.now_ms());
        let budgets_of = |run: &Run| run.payer(&key.tenant).budgets(config);
        let mut budgets = match self.run.get() {
            Some(run) => budgets_of(run),
            None => assignment.payer.clone().and_then(|it| it.budgets(config)),
        };
        let is_first = self.run.get().is_none();
        let listed = (
            &*self.files.workspace.id.agent,
            if is_first { MAX_PROMPT_FILES } else { 0 },
        );
        loop {
            let start =
                retrying(|| self.store.load_for_turn(key, budgets.as_ref(), listed, now)).await?;
            let run = start
                .state
                .may_continue(assignment)
                .map_err(|stop| self.stop(stop))?
                .clone();
            // An assignment that the sweep has found names no payer, so the read is made again.
            let own = budgets_of(&run);
            if own != budgets {
                budgets = own;
                continue;
            }
            let session = self
                .last_seen
                .lock()
                .await
                .insert(start.state)
                .session
                .clone();
            let refusal = budgets
                .zip(start.used_up)
                .map(|(budgets, kind)| budgets.refusal(kind, now));
            let prompt_listing = is_first.then_some(start.prompt_listing);
            return Ok((
                run,
                Loaded {
                    session,
                    refusal,
                    prompt_listing,
                },
            ));
        }
    }
}
