//! Getting one reply that a user can see, from the first of a session's models that gives one.

use std::time::Instant;

use claw_config::ThinkingLevel;

use super::prompt::{self, Files};
use super::turn::Asked;
use super::window::Window;
use super::{Halt, Run, Turn};
use crate::metrics::METRICS;
use crate::model::{Model, ModelError, Progress, Request};
use crate::store::{Context, ErrorKind};
use crate::tools::Toolset;
use crate::transcript::{Content, Entry, Reply, StopReason, show_reply};

const AFTER_OBJECTION: &str = "If later messages fail too, the provider objects to something earlier in this chat: send /compact to replace that with a summary, or /new to start afresh.";
const SILENT_TOKEN: &str = "NO_REPLY";

impl<'a, R: Run> Turn<'a, R> {
    /// Tries the session's models in order.
    pub(super) async fn ask(&self, system: &str, context: &Context) -> Result<Asked<'a>, Halt> {
        let mut models = self
            .agents
            .models_of(&context.session)
            .into_iter()
            .peekable();
        loop {
            let model = models
                .next()
                .expect("a session has a model, and the last one's result is returned");
            model.prepare().await;
            let tools = self.tools(&context.session, model.clone()).await;
            match self.ask_until_visible(&tools, system, context).await {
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

    /// A model that says nothing gets one more try, without thinking if that used up its tokens.
    async fn ask_until_visible(
        &self,
        tools: &Toolset<'_>,
        system: &str,
        context: &Context,
    ) -> Result<Reply, Halt> {
        let chosen = self
            .options
            .thinking
            .or(context.session.details.thinking_level);
        let mut thinking = chosen.or(self.agent.thinking);
        let mut is_last_try = false;
        loop {
            let reply = self
                .ask_until_accepted(tools, system, &context.entries, thinking)
                .await?;
            if !is_silence(&reply, &context.entries) {
                return Ok(reply);
            }
            let is_cut_off = reply.stop_reason == StopReason::Length;
            if std::mem::replace(&mut is_last_try, true) {
                let what = match is_cut_off {
                    true => {
                        "reached its limit of tokens before it wrote an answer. Lower the thinking level, or raise the model's maxTokens."
                    }
                    false => {
                        "wrote no answer, in two tries. Send the message again, or choose another model."
                    }
                };
                let model = tools.user.model.reference();
                return Err(Halt::failed(format!("The model {model} {what}")));
            }
            thinking = if is_cut_off {
                Some(ThinkingLevel::Off)
            } else {
                thinking
            };
        }
    }

    /// What a provider objects to in the history would fail every later turn, so less is sent.
    async fn ask_until_accepted(
        &self,
        tools: &Toolset<'_>,
        system: &str,
        entries: &[Entry],
        thinking: Option<ThinkingLevel>,
    ) -> Result<Reply, Halt> {
        let request = || Request {
            system,
            tools: tools.specs(),
            thinking,
            session: tools.user.session.row,
            ..Request::default()
        };
        let model = &tools.user.model;
        let mut result = self.ask_once(model, request(), entries).await?;
        if result.as_ref().is_err_and(|error| error.is_objection)
            && let Some(fewer) = prompt::without_suspects(entries)
        {
            let request = Request {
                alternates: true,
                ..request()
            };
            result = self.ask_once(model, request, &fewer).await?;
        }
        result.map_err(|error| match error.is_objection && entries.len() > 1 {
            true => Halt::from(error).advising(AFTER_OBJECTION),
            false => error.into(),
        })
    }

    /// `request` gets its messages from `entries`.
    async fn ask_once(
        &self,
        model: &Model,
        request: Request<'_>,
        entries: &[Entry],
    ) -> Result<Result<Reply, ModelError>, Halt> {
        let inline_bytes = Window::new(self.agent, model, request.session).inline_bytes();
        let mut files = Files::default();
        for file in prompt::wanted_attachments(entries, model.takes_images()) {
            if let Some(bytes) = self.run.attachment(&file.id).await? {
                files.add(file, bytes, inline_bytes);
            }
        }
        let request = Request {
            messages: prompt::messages(entries, &files),
            ..request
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
        Ok(model.reply(&request, self.meter, &mut on_progress).await)
    }
}

/// Whether the turn would end with nothing to see, and not because the model chose that.
fn is_silence(reply: &Reply, entries: &[Entry]) -> bool {
    let shows_nothing = match reply.text.contains(['<', '[']) {
        // The silent token is a choice, so here it counts as text.
        true => show_reply(&reply.text.to_ascii_uppercase().replace(SILENT_TOKEN, "-")).is_empty(),
        false => reply.text.trim().is_empty(),
    };
    let contents = entries.iter().rev().map(|entry| &entry.body.content);
    let mut this_turn = contents.take_while(|it| !matches!(it, Content::User(_)));
    shows_nothing
        && reply.tool_calls.is_empty()
        && !this_turn.any(|it| matches!(it, Content::Sent { .. }))
}
