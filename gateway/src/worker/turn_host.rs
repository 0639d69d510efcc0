//! What the agent reads and stores while it works on a run.

use claw_config::Agent;
use futures_util::future::OptionFuture;

use super::steps::{ActiveRun, Loaded, RETRY_EVERY, retrying};
use crate::agent::{self, TurnError};
use crate::domain::{Error, ErrorKind, Question, Session, commands};
use crate::model::Model;
use crate::shares::{Budget, Reserved, count_refusal};
use crate::store::{Context, StoredFile};
use crate::transcript::{Content, FileKind, new_id, show_note};
use crate::workspace::PromptFiles;

/// A model call holds its entries, and their text again in a body that grows by doubling.
const COPIES_OF_A_CONTEXT: usize = 3;
/// A prompt of up to this size never waits for memory. `maxConcurrentRuns` bounds how many there are.
const SMALL_BYTES: usize = 128 * 1024;

impl ActiveRun<'_> {
    async fn reserve(&self, budget: &Budget, bytes: usize) -> Option<Reserved> {
        let reserving = || budget.reserve(&self.task.assignment.key.tenant, bytes);
        OptionFuture::from((bytes > SMALL_BYTES).then(reserving)).await
    }
}

impl agent::TurnHost for ActiveRun<'_> {
    async fn context(
        &self,
        budget: impl Fn(&Session) -> usize + Send + Sync,
    ) -> Result<Context, TurnError> {
        let assignment = &self.task.assignment;
        let first_load = self.first_load.lock().take();
        let Loaded {
            session, refusal, ..
        } = match first_load {
            Some(read) => read,
            None => self.load().await?.1,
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
            let listing = self
                .first_load
                .lock()
                .as_mut()
                .and_then(|it| it.prompt_listing.take());
            match self.files.workspace.prompt_files(agent, listing).await {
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
