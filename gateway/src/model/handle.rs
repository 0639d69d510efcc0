//! One model, as the rest of the gateway calls it.

use std::sync::Arc;
use std::time::Duration;

use claw_config::{ECHO_MODEL, ThinkingLevel};
use tokio::time::timeout;

use super::capabilities::discovery::Loading;
use super::capabilities::profile::{Flag, Profile};
use super::remote::Remote;
use super::{Message, Meter, ModelError, OnProgress, Progress, Request, echo, text_tokens};
use crate::domain::{ErrorKind, Price, Tenant};
use crate::metrics::METRICS;
use crate::traces::{Span, SpanKind};
use crate::transcript::{Reply, Usage};

const LISTING_WAIT: Duration = Duration::from_millis(500);
const CHECK_WAIT: Duration = Duration::from_secs(60);

pub struct Model {
    pub provider: String,
    pub id: String,
    pub name: String,
    /// `None` for the built-in echo.
    remote: Option<Remote>,
}

impl Model {
    pub(super) fn new(name: String, remote: Remote) -> Self {
        let profile = remote.profile();
        Self {
            provider: profile.provider.clone(),
            id: profile.id.clone(),
            name,
            remote: Some(remote),
        }
    }

    pub(super) fn echo() -> Self {
        Self {
            provider: ECHO_MODEL.to_owned(),
            id: ECHO_MODEL.to_owned(),
            name: "Echo (no model is set)".to_owned(),
            remote: None,
        }
    }

    pub fn reference(&self) -> String {
        self.profile().reference()
    }

    /// The echo is free.
    pub fn price(&self) -> Option<Price> {
        (self.remote.as_ref()).map_or(Some(Price::default()), Remote::price)
    }

    pub fn context_window(&self) -> u64 {
        self.profile().window
    }

    /// The window for the session with this row id, which an overflow error may have lowered.
    pub fn window_of(&self, session: i64) -> u64 {
        match &self.remote {
            Some(remote) => remote.window_of(session),
            None => self.context_window(),
        }
    }

    pub fn takes_images(&self) -> bool {
        self.profile().has(Flag::TakesImages)
    }

    /// Whether it takes a thinking level.
    pub fn reasons(&self) -> bool {
        self.profile().has(Flag::Reasons)
    }

    pub fn thinking_levels(&self) -> Vec<ThinkingLevel> {
        self.profile().thinking_levels()
    }

    /// The level that describes what the model does when no level is set.
    pub fn own_thinking_level(&self) -> ThinkingLevel {
        match self.reasons() && self.profile().has(Flag::ThinksByDefault) {
            true => ThinkingLevel::Adaptive,
            false => ThinkingLevel::Off,
        }
    }

    /// Asks the server for the model's limits, unless they are fresh.
    pub async fn prepare(&self) {
        if let Some(remote) = &self.remote {
            remote.discover(Loading::Allowed).await;
        }
    }

    /// Like [`Self::prepare`], but waits only briefly and does not make the server load the model.
    pub async fn prepare_listing(&self) {
        if let Some(remote) = &self.remote {
            let asking = remote.discover(Loading::Forbidden);
            timeout(LISTING_WAIT, asking).await.ok();
        }
    }

    pub(super) fn profile(&self) -> Arc<Profile> {
        let remote = self.remote.as_ref();
        remote.map_or_else(|| echo::PROFILE.clone(), Remote::profile)
    }

    /// Whether the model is likely to answer. It is asked only if nothing cheaper tells. An `Err` is for the operator.
    pub async fn check(&self) -> Result<(), String> {
        match &self.remote {
            Some(remote) if !remote.seems_well().await => self.ask_briefly().await,
            _ => Ok(()),
        }
    }

    /// Makes a call of a few tokens, which counts against no tenant. An `Err` is for the operator.
    pub async fn ask_briefly(&self) -> Result<(), String> {
        let Some(remote) = &self.remote else {
            return Ok(());
        };
        let question = Message::User {
            text: "Answer with one word.".into(),
            images: Vec::new(),
        };
        let request = Request {
            messages: vec![question],
            max_tokens: Some(16),
            thinking: Some(ThinkingLevel::Off),
            ..Request::default()
        };
        let (meter, mut ignore) = (Meter::new(Tenant::new("")), |_: Progress<'_>| {});
        match timeout(CHECK_WAIT, remote.reply(&request, &meter, &mut ignore)).await {
            Ok(Err(error)) if error.kind != ErrorKind::ContextLength => Err(error.details),
            Ok(_) => Ok(()),
            Err(_) => Err(format!(
                "The model {} did not answer within {CHECK_WAIT:?}",
                self.reference()
            )),
        }
    }

    /// Asks for one answer, with a few retries. Dropping the future closes the connection.
    pub async fn reply(
        &self,
        request: &Request<'_>,
        meter: &Meter,
        on_progress: OnProgress<'_>,
    ) -> Result<Reply, ModelError> {
        let (name, before) = (self.reference(), meter.calls().tokens);
        let mut span = Span::start(
            meter.parent_span(),
            SpanKind::Client,
            format_args!("chat {}", self.id),
        );
        span.text("gen_ai.operation.name", "chat")
            .text("gen_ai.provider.name", &self.provider)
            .text("gen_ai.request.model", &self.id);
        meter.note_call(&name, None);
        let result = match &self.remote {
            Some(remote) => remote.reply(request, meter, on_progress).await,
            None => {
                let reply = echo::reply(request, on_progress).await;
                let estimated =
                    Usage::uncached(request.estimated_tokens(), text_tokens(&reply.text));
                meter.record(name.clone(), self.price(), Usage::default(), estimated);
                Ok(reply)
            }
        };
        let [input, output] = meter.calls().tokens;
        span.count("gen_ai.usage.input_tokens", input - before[0])
            .count("gen_ai.usage.output_tokens", output - before[1]);
        let outcome = result
            .as_ref()
            .map_or_else(|error| error.kind.into(), |_| "ok");
        METRICS
            .model_calls
            .with_label_values(&[name.as_str(), outcome])
            .inc();
        let reply = result.inspect_err(|error| {
            span.fail(outcome);
            meter.note_call(&name, Some(&error.cause));
        })?;
        span.list("gen_ai.response.finish_reasons", reply.stop_reason.into());
        Ok(Reply {
            provider: self.provider.clone(),
            model: self.id.clone(),
            ..reply
        })
    }
}
