//! The turn loop: ask the model, answer its tool calls, and compact when the window fills.

use std::sync::Arc;
use std::time::Instant;

use claw_config::Agent;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::compaction::{self, Plan};
use super::prompt::{self, Files};
use super::window::Window;
use super::{Agents, Halt, ProjectContext, Run};
use crate::metrics::METRICS;
use crate::model::{Meter, Model, Progress, Request};
use crate::store::{Context, ErrorKind, RunOptions, Session};
use crate::tools::{Toolset, User};
use crate::transcript::{Compaction, CompactionReason, Content, Reply, ToolCall};

/// A model that keeps calling tools is stopped after this many replies.
const MAX_ROUNDS: usize = 200;
const MAX_PARALLEL_CALLS: usize = 8;
const MIN_RESULT_BYTES: usize = 1024;

/// A reply, and the tools that its model was offered.
type Asked<'a> = (Reply, Toolset<'a>);

pub struct Turn<'a, R> {
    pub agents: &'a Agents,
    pub agent: &'a Agent,
    pub options: &'a RunOptions,
    pub meter: &'a Meter,
    pub run: &'a R,
}

impl<'a, R: Run> Turn<'a, R> {
    /// Carries on from the last committed entry. The reply that ends the turn is returned rather
    /// than committed: it is stored together with the run's end.
    pub async fn answer(&self) -> Result<Reply, Halt> {
        let project = ProjectContext::read(self.agent, &self.meter.tenant).await;
        let system = project.system_prompt();
        for _ in 0..MAX_ROUNDS {
            let (reply, tools) = self.reply_within_window(&system).await?;
            if reply.tool_calls.is_empty() {
                return Ok(reply);
            }
            let calls = reply.tool_calls.clone();
            self.run.commit(Content::Assistant(reply.into())).await?;
            self.call_tools(&tools, calls).await?;
            self.run.admit_steering().await?;
        }
        Err(Halt::failed(format!(
            "the model was still calling tools after {MAX_ROUNDS} rounds"
        )))
    }

    /// A compaction that the user asked for. The caller stores it.
    pub async fn compact(&self) -> Result<Option<Compaction>, Halt> {
        self.summarise(&self.context().await?, CompactionReason::Manual)
            .await
    }

    /// Each result is committed as it arrives. A call that has to wait starts only after such a
    /// commit, and so never after an abort.
    async fn call_tools(&self, tools: &Toolset<'_>, calls: Vec<ToolCall>) -> Result<(), Halt> {
        // Compaction keeps a reply's results whole, so together they must fit the window.
        let room = Window::new(self.agent, &tools.user.model).inline_bytes() / calls.len();
        let answer = |call| async move {
            let result = tools.call(call, self.run, room.max(MIN_RESULT_BYTES)).await;
            self.run.commit(Content::ToolResult(result)).await
        };
        let calls = stream::iter(calls).map(Ok);
        calls
            .try_for_each_concurrent(MAX_PARALLEL_CALLS, answer)
            .await
    }

    async fn tools(&self, session: &Session, model: Arc<Model>) -> Toolset<'a> {
        let user = User {
            session: session.clone(),
            agent: self.agent,
            model,
        };
        self.agents.tools.offer(user).await
    }

    async fn reply_within_window(&self, system: &str) -> Result<Asked<'a>, Halt> {
        let mut context = self.context().await?;
        let model = self.agents.model_of(&context.session);
        let specs = self.tools(&context.session, model).await.specs();
        if context.overflows
            || self
                .window(&context.session)
                .is_filled_by(system, &specs, &context.entries)
        {
            match self
                .shrink(&mut context, CompactionReason::AutoThreshold)
                .await
            {
                // The size is an estimate, so the prompt may fit all the same.
                Err(Halt::Failed { kind, .. }) => {
                    tracing::warn!(?kind, "could not compact ahead of a model call")
                }
                shrunk => drop(shrunk?),
            }
        }
        let reply = self.ask(system, &context).await;
        let overflowed = matches!(
            reply,
            Err(Halt::Failed {
                kind: ErrorKind::ContextLength,
                ..
            })
        );
        if overflowed
            && self
                .shrink(&mut context, CompactionReason::OverflowRetry)
                .await?
        {
            return self.ask(system, &context).await;
        }
        reply
    }

    /// Tries the session's models in order.
    async fn ask(&self, system: &str, context: &Context) -> Result<Asked<'a>, Halt> {
        let mut models = self
            .agents
            .models_of(&context.session)
            .into_iter()
            .peekable();
        loop {
            let model = models
                .next()
                .expect("a session has a model, and the last one's result is returned");
            let tools = self.tools(&context.session, model.clone()).await;
            match self.ask_model(&tools, system, context).await {
                Err(Halt::Failed { kind, .. })
                    if kind != ErrorKind::ContextLength && models.peek().is_some() =>
                {
                    tracing::warn!(
                        model = model.reference(),
                        ?kind,
                        "the model failed, so its fallback is asked"
                    );
                }
                result => return result.map(|reply| (reply, tools)),
            }
        }
    }

    async fn ask_model(
        &self,
        tools: &Toolset<'_>,
        system: &str,
        context: &Context,
    ) -> Result<Reply, Halt> {
        let model = &*tools.user.model;
        let inline_bytes = Window::new(self.agent, model).inline_bytes();
        let mut files = Files::default();
        for file in prompt::wanted_attachments(&context.entries, model.takes_images) {
            if let Some(bytes) = self.run.attachment(&file.id).await? {
                files.add(file, bytes, inline_bytes);
            }
        }
        let request = Request {
            system,
            messages: prompt::messages(&context.entries, &files),
            tools: tools.specs(),
            thinking: self
                .options
                .thinking
                .or(context.session.details.thinking_level)
                .or(self.agent.thinking),
            ..Request::default()
        };

        self.run.begin_reply(model);
        let mut awaiting_text_since = Some(Instant::now());
        let mut on_progress = |progress: Progress<'_>| match progress {
            Progress::Restart => self.run.begin_reply(model),
            Progress::Text(text) => {
                if let Some(asked) = awaiting_text_since.take() {
                    METRICS
                        .time_to_first_token
                        .observe(asked.elapsed().as_secs_f64());
                }
                self.run.emit(text);
            }
        };
        Ok(model.reply(&request, self.meter, &mut on_progress).await?)
    }

    /// Compacts and reloads `context`. Returns whether there was anything to compact.
    async fn shrink(&self, context: &mut Context, reason: CompactionReason) -> Result<bool, Halt> {
        let Some(compaction) = self.summarise(context, reason).await? else {
            return Ok(false);
        };
        self.run.commit(Content::Compaction(compaction)).await?;
        *context = self.context().await?;
        Ok(true)
    }

    async fn summarise(
        &self,
        context: &Context,
        reason: CompactionReason,
    ) -> Result<Option<Compaction>, Halt> {
        let window = self.window(&context.session);
        let plan = Plan {
            reason,
            window,
            keep_entries: self.options.keep_entries,
            focus: self.options.focus.as_deref(),
        };
        let models = self.agents.models_of(&context.session);
        let mut result = Ok(None);
        for model in &models {
            result = compaction::compact(model, &context.entries, plan, self.meter).await;
            if result.is_ok() {
                break;
            }
        }
        result
    }

    async fn context(&self) -> Result<Context, Halt> {
        self.run
            .context(|session| self.window(session).read_budget())
            .await
    }

    fn window(&self, session: &Session) -> Window {
        Window::new(self.agent, &self.agents.model_of(session))
    }
}
