//! The turn loop: ask the model, answer its tool calls, and compact when the window fills.

use std::sync::Arc;

use claw_config::Agent;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::compaction::{self, Plan};
use super::prompt;
use super::repeats::Repeats;
use super::window::Window;
use super::{Agents, Halt, ProjectContext, Run};
use crate::model::{Meter, Model};
use crate::store::{Context, ErrorKind, RunOptions, Session};
use crate::tools::{Toolset, User};
use crate::transcript::{Compaction, CompactionReason, Content, Reply, ToolCall};

/// A model that keeps calling tools is stopped after this many replies.
const MAX_ROUNDS: usize = 200;
const MAX_PARALLEL_CALLS: usize = 8;
const MIN_RESULT_BYTES: usize = 1024;
const AFTER_OVERFLOW: &str = "This is more than the model can take: send a shorter message, choose a model with a larger window, or send /new to start afresh.";

/// A reply, and the tools that its model was offered.
pub(super) type Asked<'a> = (Reply, Toolset<'a>);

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
        let repeats = Repeats::default();
        for _ in 0..MAX_ROUNDS {
            let (reply, tools) = self.reply_within_window(&system).await?;
            if reply.tool_calls.is_empty() {
                return Ok(reply);
            }
            let calls = reply.tool_calls.clone();
            self.run.commit(Content::Assistant(reply.into())).await?;
            self.call_tools(&tools, calls, &repeats).await?;
            repeats.end_round()?;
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
    async fn call_tools(
        &self,
        tools: &Toolset<'_>,
        calls: Vec<ToolCall>,
        repeats: &Repeats,
    ) -> Result<(), Halt> {
        // Compaction keeps a reply's results whole, so together they must fit the window.
        let room = Window::new(self.agent, &tools.user.model, tools.user.session.row)
            .inline_bytes()
            / calls.len();
        let answer = |call| async move {
            let mut result = tools
                .call(&call, self.run, room.max(MIN_RESULT_BYTES))
                .await;
            repeats.note(&call, &mut result);
            self.run.commit(Content::ToolResult(result)).await
        };
        let calls = stream::iter(calls).map(Ok);
        calls
            .try_for_each_concurrent(MAX_PARALLEL_CALLS, answer)
            .await
    }

    pub(super) async fn tools(&self, session: &Session, model: Arc<Model>) -> Toolset<'a> {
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
        let window = self.window(&context.session).tokens;
        match self.ask(system, &context).await {
            Err(Halt::Failed {
                kind: ErrorKind::ContextLength,
                message,
            }) => {
                let reply = self
                    .ask_after_overflow(system, context, window, message)
                    .await;
                reply.map_err(|halt| match halt {
                    Halt::Failed {
                        kind: ErrorKind::ContextLength,
                        ..
                    } => halt.advising(AFTER_OVERFLOW),
                    halt => halt,
                })
            }
            reply => reply,
        }
    }

    /// `refusal` is what the model said to a prompt that was sized for a window of `tokens`.
    async fn ask_after_overflow(
        &self,
        system: &str,
        mut context: Context,
        tokens: u64,
        refusal: String,
    ) -> Result<Asked<'a>, Halt> {
        let message = match self
            .shrink(&mut context, CompactionReason::OverflowRetry)
            .await
        {
            // Attached files are cut to suit the window, which the refusal may have named.
            Ok(has_shrunk) if has_shrunk || self.window(&context.session).tokens < tokens => {
                return self.ask(system, &context).await;
            }
            Ok(_) => refusal,
            Err(Halt::Failed { message, .. }) => format!("{message}. {refusal}"),
            Err(stopped) => return Err(stopped),
        };
        // A message that was too long for its own run would otherwise fail every later one.
        if let Some(fewer) = prompt::without_suspects(&context.entries) {
            context.entries = fewer.into();
            match self.ask(system, &context).await {
                Err(Halt::Failed { .. }) => {}
                reply => return reply,
            }
        }
        Err(Halt::Failed {
            kind: ErrorKind::ContextLength,
            message,
        })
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
            session: context.session.row,
            window,
            keep_entries: self.options.keep_entries,
            focus: self.options.focus.as_deref(),
        };
        let models = self.agents.models_of(&context.session);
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

    /// Also has the session's model find out its window, which says how much to read.
    async fn context(&self) -> Result<Context, Halt> {
        let budget = |session: &Session| self.window(session).read_budget();
        let context = self.run.context(budget).await?;
        let assumed = budget(&context.session);
        self.agents.model_of(&context.session).prepare().await;
        match context.overflows && budget(&context.session) > assumed {
            true => self.run.context(budget).await,
            false => Ok(context),
        }
    }

    fn window(&self, session: &Session) -> Window {
        Window::new(self.agent, &self.agents.model_of(session), session.row)
    }
}
