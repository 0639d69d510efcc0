//! What the agent reads and stores while it works on a run.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use claw_config::Agent;
use futures_util::future::OptionFuture;
use parking_lot::Mutex;

use super::Worker;
use super::tasks::Task;
use crate::agent::{self, TurnError};
use crate::domain::commands::{self, Step, Unconfirmed};
use crate::domain::{
    Decided, Decision, Error, ErrorKind, Question, Run, Session, SessionState, Stop,
};
use crate::model::{Meter, Model};
use crate::settings::Settings;
use crate::shares::{Budget, Reserved, count_refusal};
use crate::store::{self, Context, Store, StoreError, StoredFile};
use crate::tools::TurnFiles;
use crate::transcript::{Content, FileKind, new_id, show_note};
use crate::workspace::PromptFiles;
use crate::writer::Target;

const RETRY_EVERY: Duration = Duration::from_millis(250);
/// A model call holds its entries, and their text again in a body that grows by doubling.
const COPIES_OF_A_CONTEXT: usize = 3;
/// A prompt of up to this size never waits for memory. `maxConcurrentRuns` bounds how many there are.
const SMALL_BYTES: usize = 128 * 1024;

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
    /// The session and any budget's refusal from the attempt's first load, while they are fresh.
    pub first_load: Mutex<Option<(Session, Option<Error>)>>,
    unconfirmed: Mutex<Vec<Unconfirmed>>,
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

    async fn reserve(&self, budget: &Budget, bytes: usize) -> Option<Reserved> {
        let reserving = || budget.reserve(&self.task.assignment.key.tenant, bytes);
        OptionFuture::from((bytes > SMALL_BYTES).then(reserving)).await
    }

    /// Reads the session afresh and checks the fence. Also returns the refusal of a budget that is used up.
    pub async fn load(&self) -> Result<(Run, Session, Option<Error>), TurnError> {
        let (assignment, config) = (&self.task.assignment, &self.settings.config);
        let (key, now) = (&assignment.key, self.worker.writer.membership.now_ms());
        let budgets_of = |run: &Run| run.payer(&key.tenant).budgets(config);
        let mut budgets = match self.run.get() {
            Some(run) => budgets_of(run),
            None => assignment.payer.clone().and_then(|it| it.budgets(config)),
        };
        loop {
            let loading = retrying(|| self.store.load_for_turn(key, budgets.as_ref(), now));
            let (state, used_up) = loading.await?;
            let run = state
                .may_continue(assignment)
                .map_err(|stop| self.stop(stop))?
                .clone();
            // An assignment that the sweep has found names no payer, so the read is made again.
            let own = budgets_of(&run);
            if own != budgets {
                budgets = own;
                continue;
            }
            let session = self.last_seen.lock().await.insert(state).session.clone();
            let refusal = budgets
                .zip(used_up)
                .map(|(budgets, kind)| budgets.refusal(kind, now));
            return Ok((run, session, refusal));
        }
    }
}

impl agent::TurnHost for ActiveRun<'_> {
    async fn context(
        &self,
        budget: impl Fn(&Session) -> usize + Send + Sync,
    ) -> Result<Context, TurnError> {
        let assignment = &self.task.assignment;
        let first_load = self.first_load.lock().take();
        let (session, refusal) = match first_load {
            Some(read) => read,
            None => self
                .load()
                .await
                .map(|(_, session, refusal)| (session, refusal))?,
        };
        // Neither a long turn nor a message that has waited may go on spending after a budget is used up.
        if let Some(refusal) = refusal {
            refusal
                .tenant_limit()
                .inspect(|&limit| count_refusal(limit));
            return Err(TurnError::Failed {
                kind: ErrorKind::RateLimit,
                message: refusal.to_string(),
            });
        }
        let budget = budget(&session);
        let bytes = retrying(|| self.store.context_bytes(&session, budget)).await?;
        let reserved = self
            .reserve(&self.worker.contexts, COPIES_OF_A_CONTEXT * bytes)
            .await;
        let context = retrying(|| self.store.context(session.clone(), budget)).await?;
        let context = Context {
            reserved,
            ..context
        };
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

    async fn prompt_files(&self, agent: &Agent) -> Result<PromptFiles, TurnError> {
        loop {
            match self.files.workspace.prompt_files(agent).await {
                // The database is away or busy, or a file was replaced just now.
                Err(Error::Unavailable(_) | Error::Exhausted(_) | Error::FileMissing(_)) => {
                    tokio::time::sleep(RETRY_EVERY).await
                }
                read => return read.map_err(|error| TurnError::failed(error.to_string())),
            }
        }
    }

    async fn find_file(&self, id: &str) -> Result<Option<StoredFile>, TurnError> {
        let mut found = retrying(|| self.store.file(&self.task.assignment.key.tenant, id)).await?;
        if let Some(file) = found.as_mut().filter(|it| it.blob.is_some()) {
            // A document that had no text is due for another try once it has been sent again. If that fails, only its name is shown.
            let _ = Box::pin(self.worker.workspaces.blobs.find_text(file, None)).await;
        }
        Ok(found)
    }

    async fn reserve_for_files(&self, bytes: usize) -> Option<Reserved> {
        self.reserve(&self.worker.prompt_files, bytes).await
    }

    async fn read_file(
        &self,
        file: &StoredFile,
        bytes: usize,
    ) -> Result<Option<Vec<u8>>, TurnError> {
        match file.kind() {
            FileKind::Other => Ok(retrying(|| self.store.document_text(file, bytes))
                .await?
                .map(String::into_bytes)),
            _ => retrying(|| self.store.start_of_file(file, bytes)).await,
        }
    }

    fn begin_reply(&self, model: &Model) {
        self.task.stream.begin_reply(&model.provider, &model.id);
    }

    fn emit(&self, text: &str) {
        self.task.stream.push(text);
    }

    async fn commit(&self, content: Content) -> Result<(), TurnError> {
        self.append(content).await
    }

    async fn claim_approved(&self) -> Result<Option<(Session, Vec<Question>)>, TurnError> {
        if self.run.get().is_none_or(|run| run.waits.count == 0) {
            return Ok(None);
        }
        self.first_load.lock().take();
        let claim = new_id();
        let claiming = self.apply(None, |it| {
            commands::claim_approved(it, &self.task.assignment, &claim)
        });
        claiming.await?.map(Some).map_err(|stop| self.stop(stop))
    }

    async fn admit_steering(&self) -> Result<(), TurnError> {
        // The commit of the last tool result has just shown what is queued.
        if self
            .last_seen
            .lock()
            .await
            .as_ref()
            .is_some_and(|it| it.queue().next().is_none())
        {
            return Ok(());
        }
        let admitting = self.apply(None, |it| {
            commands::admit_steering(it, &self.task.assignment)
        });
        admitting.await?.map_err(|stop| self.stop(stop))
    }
}
