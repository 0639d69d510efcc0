//! Model providers. Their wire formats end here.

mod anthropic;
mod arguments;
mod body;
mod calls;
mod catalog;
mod decode;
mod discovery;
mod echo;
mod endpoint;
mod error;
mod images;
mod meter;
mod openai;
mod profile;
mod prompt;
mod quirks;
mod remedy;
mod remote;
mod request;
mod responses;
mod schema;
mod stream;
mod table;
#[cfg(test)]
mod tests;
mod turns;
mod wording;

use std::sync::Arc;
use std::time::Duration;

pub use catalog::{ModelFlags, Models};
use claw_config::ThinkingLevel;
use discovery::Loading;
pub use error::{FailureKind, ModelError};
pub use meter::Meter;
use parking_lot::Mutex;
use profile::{Flag, Profile};
pub use request::*;
pub use schema::{Names, sent_names, subschemas};
pub use turns::OPENING;

use crate::transcript::{Reply, Usage};

/// How long a listing of models waits for a server.
const LISTING_WAIT: Duration = Duration::from_millis(500);

type OnProgress<'a> = &'a mut (dyn FnMut(Progress<'_>) + Send);

/// One model of one provider.
pub struct Model {
    pub provider: String,
    pub id: String,
    pub name: String,
    /// Replaced when the server tells more.
    profile: Mutex<Arc<Profile>>,
    /// `None` for the built-in echo.
    remote: Option<remote::Remote>,
}

impl Model {
    /// `provider/id`
    pub fn reference(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }

    pub fn context_window(&self) -> u64 {
        self.profile().window
    }

    /// The window for the session of this row, which an overflow may have shown to be smaller.
    pub fn window_of(&self, session: i64) -> u64 {
        let learned = self
            .remote
            .as_ref()
            .and_then(|it| it.learned_window(session));
        self.context_window().min(learned.unwrap_or(u64::MAX))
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

    /// The level that stands for what the model does when it is given none.
    pub fn own_thinking_level(&self) -> ThinkingLevel {
        match self.reasons() && self.profile().has(Flag::ThinksByDefault) {
            true => ThinkingLevel::Adaptive,
            false => ThinkingLevel::Off,
        }
    }

    /// Asks the server for the model's limits, unless it has told them lately. A turn does this
    /// before it sizes its prompt.
    pub async fn prepare(&self) {
        if let Some(remote) = &self.remote {
            remote.discover(self, Loading::Allowed).await;
        }
    }

    /// The same for a listing, which waits only briefly and makes no server load a model.
    pub async fn prepare_listing(&self) {
        if let Some(remote) = &self.remote {
            let asking = remote.discover(self, Loading::Forbidden);
            tokio::time::timeout(LISTING_WAIT, asking).await.ok();
        }
    }

    fn profile(&self) -> Arc<Profile> {
        self.profile.lock().clone()
    }

    fn id_on_server(&self, profile: &Profile) -> String {
        match self.id.contains('/') {
            true => self.id.clone(),
            false => format!("{}{}", profile.bare_id_prefix, self.id),
        }
    }

    /// Asks for one answer, with a few retries. Dropping the future closes the connection.
    pub async fn reply(
        &self,
        request: &Request<'_>,
        meter: &Meter,
        on_progress: OnProgress<'_>,
    ) -> Result<Reply, ModelError> {
        let reply = match &self.remote {
            Some(remote) => remote.reply(self, request, meter, on_progress).await?,
            None => {
                let reply = echo::reply(request, on_progress).await;
                let estimated = request.estimated_tokens() + text_tokens(&reply.text);
                meter.record(self, Usage::default(), estimated);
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
