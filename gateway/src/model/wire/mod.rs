//! Each API's request body and stream of events.

pub mod anthropic;
mod arguments;
mod body;
pub mod decode;
pub mod generation;
pub mod openai;
pub mod responses;

use super::prompt::Prompt;
use crate::model::capabilities::profile::Format;

/// The path to post to, under the API's root.
pub fn path(format: Format) -> &'static str {
    match format {
        Format::Chat => "/chat/completions",
        Format::Responses => "/responses",
        Format::Messages => "/messages",
    }
}

pub fn encode(prompt: &Prompt<'_>) -> String {
    match prompt.profile.format() {
        Format::Chat => openai::encode(prompt),
        Format::Responses => responses::encode(prompt),
        Format::Messages => anthropic::encode(prompt),
    }
}
