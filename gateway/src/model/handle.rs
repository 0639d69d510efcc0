//! One model, as the rest of the gateway calls it.

use std::sync::Arc;
use std::time::Duration;

use claw_config::{ECHO_MODEL, ThinkingLevel};

use super::capabilities::discovery::Loading;
use super::capabilities::profile::{Flag, Profile};
use super::remote::Remote;
use super::{Meter, ModelError, OnProgress, Request, echo, text_tokens};
use crate::domain::Price;
use crate::transcript::{Reply, Usage};

const LISTING_WAIT: Duration = Duration::from_millis(500);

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
            tokio::time::timeout(LISTING_WAIT, asking).await.ok();
        }
    }

    pub(super) fn profile(&self) -> Arc<Profile> {
        let remote = self.remote.as_ref();
        remote.map_or_else(|| echo::PROFILE.clone(), Remote::profile)
    }

    /// Asks for one answer, with a few retries. Dropping the future closes the connection.
    pub async fn reply(
        &self,
        request: &Request<'_>,
        meter: &Meter,
        on_progress: OnProgress<'_>,
    ) -> Result<Reply, ModelError> {
        let reply = match &self.remote {
            Some(remote) => remote.reply(request, meter, on_progress).await?,
            None => {
                let reply = echo::reply(request, on_progress).await;
                let estimated =
                    Usage::uncached(request.estimated_tokens(), text_tokens(&reply.text));
                meter.record(self.reference(), self.price(), Usage::default(), estimated);
                reply
            }
        };
        Ok(Reply {
            provider: self.provider.clone(),
            model: self.id.clone(),
            ..reply
        })
    }
}
