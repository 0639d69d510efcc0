//! Model providers. Their wire formats end here.

mod anthropic;
mod body;
mod catalog;
mod decode;
mod echo;
mod endpoint;
mod error;
mod meter;
mod openai;
mod quirks;
mod remote;
mod request;
mod stream;
#[cfg(test)]
mod tests;
mod turns;

pub use catalog::{ModelFlags, Models};
pub use error::{FailureKind, ModelError};
pub use meter::Meter;
pub use request::*;
pub use turns::OPENING;

use crate::transcript::{Reply, Usage};

type OnProgress<'a> = &'a mut (dyn FnMut(Progress<'_>) + Send);

/// One model of one provider.
pub struct Model {
    pub provider: String,
    pub id: String,
    pub name: String,
    pub context_window: u64,
    pub takes_images: bool,
    /// Whether it takes a thinking level.
    pub reasons: bool,
    /// The configured cap on an answer's tokens.
    max_tokens: Option<u64>,
    /// `None` for the built-in echo.
    remote: Option<remote::Remote>,
}

impl Model {
    /// `provider/id`
    pub fn reference(&self) -> String {
        format!("{}/{}", self.provider, self.id)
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
