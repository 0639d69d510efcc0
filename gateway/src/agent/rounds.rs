//! The turn loop: ask the model, answer its tool calls, and compact when the window fills.

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::ask::Asked;
use super::compaction::{self, Plan};
use super::handed_files::{paths_not_yet_handed, with_handed_files};
use super::repeats::Repeats;
use super::run::{TurnError, TurnHost};
use super::window::Window;
use super::{SystemPrompt, Turn, prompt};
use crate::domain::{ErrorKind, Question};
use crate::store::Context;
use crate::tools::{Called, Toolset};
use crate::transcript::{
    Answer, Compaction, CompactionReason, Content, ToolCall, ToolResult, handed_paths,
};

const MAX_ROUNDS: usize = 200;
const MAX_PARALLEL_CALLS: usize = 8;
const MAX_QUESTIONS: usize = 16;
const MIN_RESULT_BYTES: usize = 1024;
const OVERFLOW_ADVICE: &str = "This is more than the model can take: send a shorter message, choose a model with a larger window, or send /new to start afresh.";

const NOBODY_TO_ASK: &str = "Nothing was done: this call needs the user's approval, and their application cannot ask for it. Tell them that they can do this on the chat page.";

pub enum Answered {
    Reply(Box<Answer>),
    /// The turn cannot go on until these are decided.
    Asks(Vec<Question>),
    /// The last reply is stored, and has calls for an API client to make.
    CallsClient,
}

impl<'a, R: TurnHost> Turn<'a, R> {
    /// Continues from the last committed entry. The turn's last reply is returned and not
    /// committed, because it is stored together with the run's end.
    pub async fn answer(&self) -> Result<Answered, TurnError> {
        let files = self.run.prompt_files(self.agent).await?;
        self.run.files().note_prompt(&files);
        let system = SystemPrompt::new(files, self.options, self.agent.user_timezone.as_deref());
        let (repeats, mut paths) = (Repeats::default(), Vec::new());
        if Box::pin(self.call_approved()).await? {
            paths = paths_not_yet_handed(&Box::pin(self.context()).await?.entries);
        }
        if Box::pin(self.has_called_client()).await? {
            return Ok(Answered::CallsClient);
        }
        for _ in 0..MAX_ROUNDS {
            let (reply, mut tools) = self.reply_within_window(&system).await?;
            tools.time_zone.clone_from(&system.time_zone);
            // The reply's own calls may be what makes its files, so they come with the turn's last reply.
            paths.extend(handed_paths(&reply.text));
            let is_clients = |call: &ToolCall| self.options.is_client_tool(&call.name);
            let calls_client = reply.tool_calls.iter().any(is_clients);
            if self.must_call_client() && !calls_client {
                return Err(TurnError::failed(
                    "the model did not make the call that tool_choice demands",
                ));
            }
            if reply.tool_calls.is_empty() {
                let answer = with_handed_files(self.run, reply, paths).await;
                return Ok(Answered::Reply(Box::new(answer)));
            }
            let mut calls = reply.tool_calls.clone();
            calls.retain(|call| !is_clients(call));
            self.run.commit(Content::Assistant(reply.into())).await?;
            let questions = Box::pin(self.call_tools(&tools, calls, &repeats)).await?;
            if !questions.is_empty() {
                return Ok(Answered::Asks(questions));
            }
            if calls_client {
                return Ok(Answered::CallsClient);
            }
            self.run.files().end_round();
            repeats.end_round()?;
            self.run.admit_steering().await?;
        }
        Err(TurnError::failed(format!(
            "the model was still calling tools after {MAX_ROUNDS} rounds"
        )))
    }

    /// A compaction that the user asked for. The caller stores it.
    pub async fn compact(&self) -> Result<Option<Compaction>, TurnError> {
        self.summarise(&self.context().await?, CompactionReason::Manual)
            .await
    }

    /// Each result is committed as it arrives. A queued call starts only after a commit has
    /// succeeded, so none starts after an abort. Returns the calls that need approval, in order.
    async fn call_tools(
        &self,
        tools: &Toolset<'_>,
        calls: Vec<ToolCall>,
        repeats: &Repeats,
    ) -> Result<Vec<Question>, TurnError> {
        let (room, asked) = (
            self.room_of_each(tools, calls.len()),
            &Mutex::new(Vec::new()),
        );
        let answer = |(place, call): (usize, ToolCall)| async move {
            let mut result = match tools.call(&call, self.run, room).await {
                Called::Done(result) => result,
                Called::Asks(question)
                    if self.options.client.as_ref().is_some_and(|it| !it.may_wait) =>
                {
                    ToolResult {
                        call_id: question.call_id,
                        name: question.call_name,
                        text: NOBODY_TO_ASK.to_owned(),
                        is_error: true,
                    }
                }
                Called::Asks(question) if asked.lock().len() < MAX_QUESTIONS => {
                    asked.lock().push((place, *question));
                    return Ok(());
                }
                Called::Asks(question) => ToolResult {
                    call_id: question.call_id,
                    name: question.call_name,
                    text: format!(
                        "Nothing was done: at most {MAX_QUESTIONS} calls of one reply can ask for approval. Make this call again."
                    ),
                    is_error: true,
                },
            };
            repeats.note(&call, &mut result);
            self.run.commit(Content::ToolResult(result)).await
        };
        let calls = stream::iter(calls).enumerate().map(Ok);
        calls
            .try_for_each_concurrent(MAX_PARALLEL_CALLS, answer)
            .await?;
        let mut asked = std::mem::take(&mut *asked.lock());
        asked.sort_by_key(|(place, _)| *place);
        Ok(asked.into_iter().map(|(_, question)| question).collect())
    }

    /// Finishes the round in which the turn has waited. Returns false if it has not.
    async fn call_approved(&self) -> Result<bool, TurnError> {
        let Some((session, approved)) = self.run.claim_approved().await? else {
            return Ok(false);
        };
        if !approved.is_empty() {
            let tools = &self
                .tools(
                    &session,
                    self.agents.model_of(&session, self.options.groups()),
                )
                .await;
            let room = self.room_of_each(tools, approved.len());
            let answer = |question| async move {
                let result = tools.call_approved(question, self.run, room).await;
                self.run.commit(Content::ToolResult(result)).await
            };
            let calls = stream::iter(approved).map(Ok);
            calls
                .try_for_each_concurrent(MAX_PARALLEL_CALLS, answer)
                .await?;
        }
        self.run.files().end_round();
        self.run.admit_steering().await.map(|()| true)
    }

    /// Compaction keeps a reply's results whole, so together they must fit the window.
    fn room_of_each(&self, tools: &Toolset<'_>, calls: usize) -> usize {
        let window = Window::new(self.agent, &tools.context.model, tools.context.session.row);
        (window.inline_bytes() / calls.max(1)).max(MIN_RESULT_BYTES)
    }

    async fn reply_within_window(&self, system: &SystemPrompt) -> Result<Asked<'a>, TurnError> {
        let mut context = self.context().await?;
        let model = self
            .agents
            .model_of(&context.session, self.options.groups());
        let tools = self.tools(&context.session, model).await;
        let (system, specs) = (&system.text(&tools), self.specs(&tools));
        let window = self.window(&context.session);
        if context.overflows || window.is_filled_by(system, &specs, &context.entries) {
            let reason = CompactionReason::AutoThreshold;
            match Box::pin(self.shrink(&mut context, reason)).await {
                // The size is an estimate, so the prompt may still fit. It is gone if reading it again has failed.
                Err(TurnError::Failed { kind, .. }) if !context.entries.is_empty() => {
                    tracing::warn!(?kind, "could not compact ahead of a model call")
                }
                shrunk => drop(shrunk?),
            }
        }
        let tokens = self.window(&context.session).tokens;
        let message = match self.ask(system, &context).await {
            Err(TurnError::Failed {
                kind: ErrorKind::ContextLength,
                message,
            }) => message,
            reply => return reply,
        };
        let retrying = Box::pin(self.ask_after_overflow(system, context, tokens, message));
        retrying.await.map_err(|error| match error {
            TurnError::Failed {
                kind: ErrorKind::ContextLength,
                ..
            } => error.with_advice(OVERFLOW_ADVICE),
            error => error,
        })
    }

    /// Compacts and asks again. `refusal` is the error for a prompt sized for a window of `tokens`.
    async fn ask_after_overflow(
        &self,
        system: &str,
        mut context: Context,
        tokens: u64,
        refusal: String,
    ) -> Result<Asked<'a>, TurnError> {
        let reason = CompactionReason::OverflowRetry;
        let message = match self.shrink(&mut context, reason).await {
            // The error may have reported a smaller window, for which attached files are cut shorter.
            Ok(has_shrunk) if has_shrunk || self.window(&context.session).tokens < tokens => {
                return self.ask(system, &context).await;
            }
            Ok(_) => refusal,
            Err(TurnError::Failed { message, .. }) => format!("{message}. {refusal}"),
            Err(stopped) => return Err(stopped),
        };
        // A message that was too long for its own run would otherwise fail every later one.
        if let Some(fewer) = prompt::without_risky_messages(&context.entries) {
            context.entries = fewer.into();
            match self.ask(system, &context).await {
                Err(TurnError::Failed { .. }) => {}
                reply => return reply,
            }
        }
        Err(TurnError::Failed {
            kind: ErrorKind::ContextLength,
            message,
        })
    }

    /// Compacts and reloads `context`. Returns whether there was anything to compact.
    async fn shrink(
        &self,
        context: &mut Context,
        reason: CompactionReason,
    ) -> Result<bool, TurnError> {
        let Some(compaction) = self.summarise(context, reason).await? else {
            return Ok(false);
        };
        self.run.commit(Content::Compaction(compaction)).await?;
        (context.entries, context.reserved) = Default::default();
        *context = self.context().await?;
        Ok(true)
    }

    async fn summarise(
        &self,
        context: &Context,
        reason: CompactionReason,
    ) -> Result<Option<Compaction>, TurnError> {
        let window = self.window(&context.session);
        let plan = Plan {
            reason,
            session: context.session.row,
            window,
            keep_entries: self.options.keep_entries,
            focus: self.options.focus.as_deref(),
        };
        let models = self
            .agents
            .models_of(&context.session, self.options.groups());
        let mut result = Ok(None);
        for model in &models {
            model.prepare().await;
            result = compaction::compact(model, &context.entries, plan, self.meter).await;
            if result.is_ok() {
                break;
            }
        }
        result
    }
}
