//! Gets one visible reply, from the first of a session's models that gives one.

use std::time::Instant;

use claw_config::ThinkingLevel;

use super::files::Files;
use super::prompt;
use super::run::{TurnError, TurnHost};
use super::turn::Turn;
use super::window::Window;
use crate::domain::ErrorKind;
use crate::metrics::METRICS;
use crate::model::{Model, ModelError, Progress, Request};
use crate::store::Context;
use crate::tools::Toolset;
use crate::transcript::{Content, Entry, Reply, StopReason, handed_paths, show_reply};

const REJECTION_ADVICE: &str = "If later messages fail too, the provider objects to something earlier in this chat: send /compact to replace that with a summary, or /new to start afresh.";
const SILENT_TOKEN: &str = "NO_REPLY";

/// A reply, and the tools that its model was offered.
pub type Asked<'a> = (Reply, Toolset<'a>);

impl<'a, R: TurnHost> Turn<'a, R> {
    pub(super) async fn ask(
        &self,
        system: &str,
        context: &Context,
    ) -> Result<Asked<'a>, TurnError> {
        let mut models = self
            .agents
            .models_of(&context.session, self.options.groups())
            .into_iter();
        loop {
            let model = models
                .next()
                .expect("a session has a model, and the last one's result is returned");
            model.prepare().await;
            let tools = self.tools(&context.session, model.clone()).await;
            match self.ask_until_visible(&tools, system, context).await {
                Err(TurnError::Failed { kind, .. })
                    if kind != ErrorKind::ContextLength && models.len() > 0 =>
                {
                    let model = model.reference();
                    tracing::warn!(model, ?kind, "the model failed, so its fallback is asked");
                }
                result => return result.map(|reply| (reply, tools)),
            }
        }
    }

    /// An empty reply is tried once more, without thinking if that used up the model's tokens.
    async fn ask_until_visible(
        &self,
        tools: &Toolset<'_>,
        system: &str,
        context: &Context,
    ) -> Result<Reply, TurnError> {
        let chosen = context.session.details.thinking_level;
        let mut thinking = self.options.thinking.or(chosen).or(self.agent.thinking);
        let mut is_last_try = false;
        loop {
            let reply = self
                .ask_until_accepted(tools, system, &context.entries, thinking)
                .await?;
            let is_cut_off = reply.stop_reason == StopReason::Length;
            // An API client's own cap or stop sequence may leave nothing.
            let is_as_asked = self.options.client.as_ref().is_some_and(|it| {
                (is_cut_off && it.generation.max_tokens.is_some()) || !it.generation.stop.is_empty()
            });
            if is_as_asked || !is_empty_reply(&reply, &context.entries) {
                return Ok(reply);
            }
            if std::mem::replace(&mut is_last_try, true) {
                let problem = match is_cut_off {
                    true => {
                        "reached its limit of tokens before it wrote an answer. Lower the thinking level, or raise the model's maxTokens."
                    }
                    false => {
                        "wrote no answer, in two tries. Send the message again, or choose another model."
                    }
                };
                let model = tools.context.model.reference();
                return Err(TurnError::failed(format!("The model {model} {problem}")));
            }
            if is_cut_off {
                thinking = Some(ThinkingLevel::Off);
            }
        }
    }

    /// If the provider rejects the request, tries again without the likeliest causes. An earlier
    /// message that it rejects would otherwise make every later turn fail.
    async fn ask_until_accepted(
        &self,
        tools: &Toolset<'_>,
        system: &str,
        entries: &[Entry],
        thinking: Option<ThinkingLevel>,
    ) -> Result<Reply, TurnError> {
        let generation = self.options.client.as_ref().map(|it| &it.generation);
        let request = || Request {
            system,
            tools: self.specs(tools),
            has_client_tools: self.has_client_tools(),
            generation,
            max_tokens: generation.and_then(|it| it.max_tokens),
            thinking,
            session: tools.context.session.row,
            ..Request::default()
        };
        let model = &tools.context.model;
        let mut result = self.ask_once(model, request(), entries).await?;
        if result.as_ref().is_err_and(|error| error.is_rejection)
            && let Some(fewer) = prompt::without_risky_messages(entries)
        {
            let request = Request {
                alternates: true,
                ..request()
            };
            result = self.ask_once(model, request, &fewer).await?;
        }
        result.map_err(|error| match error.is_rejection && entries.len() > 1 {
            _ if error.is_rejection && error.kind == ErrorKind::Unknown && generation.is_some() => {
                TurnError::Failed {
                    kind: ErrorKind::InvalidRequest,
                    message: error.message,
                }
            }
            true => TurnError::from(error).with_advice(REJECTION_ADVICE),
            false => error.into(),
        })
    }

    /// `request` gets its messages from `entries`.
    async fn ask_once(
        &self,
        model: &Model,
        request: Request<'_>,
        entries: &[Entry],
    ) -> Result<Result<Reply, ModelError>, TurnError> {
        let inline_bytes = Window::new(self.agent, model, request.session).inline_bytes();
        let wanted = prompt::wanted_attachments(entries, model.takes_images(), inline_bytes);
        let files = Files::read(self.run, wanted).await?;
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
                    let seconds = asked.elapsed().as_secs_f64();
                    METRICS
                        .time_to_first_token
                        .with_label_values(&[model.reference()])
                        .observe(seconds);
                }
                self.run.emit(text);
            }
        };
        Ok(model.reply(&request, self.meter, &mut on_progress).await)
    }
}

/// Whether the turn would end with nothing to see, although the model did not choose silence.
fn is_empty_reply(reply: &Reply, entries: &[Entry]) -> bool {
    let shows_nothing = match reply.text.contains(['<', '[']) {
        // The silent token is deliberate, so it counts as text here.
        true => show_reply(&reply.text.to_ascii_uppercase().replace(SILENT_TOKEN, "-")).is_empty(),
        false => reply.text.trim().is_empty(),
    };
    let contents = entries.iter().rev().map(|entry| &entry.body.content);
    let mut this_turn = contents.take_while(|it| !matches!(it, Content::User(_)));
    shows_nothing
        && handed_paths(&reply.text).is_empty()
        && reply.tool_calls.is_empty()
        && !this_turn.any(|it| matches!(it, Content::Sent { .. }))
}
