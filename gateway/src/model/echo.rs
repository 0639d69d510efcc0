//! The stand-in that answers when no model is set.

use std::sync::Arc;
use std::time::Duration;

use claw_config::{Api, ECHO_MODEL};

use super::{Message, Model, OnProgress, Progress, Request, table};
use crate::transcript::Reply;

const NOTICE: &str = "This is the built-in echo, not a model. To set one, start the gateway with \
    `--model-url URL --model ID`, or with `--model openai/ID` or `--model anthropic/ID` and \
    OPENAI_API_KEY or ANTHROPIC_API_KEY.";
const MAX_ECHOED_CHARS: usize = 2000;
const PIECES: usize = 8;
const PAUSE: Duration = Duration::from_millis(10);

pub fn model() -> Model {
    let (mut profile, _) = table::look_up(Api::OpenAiCompletions, None, ECHO_MODEL);
    profile.window = 1_000_000;
    Model {
        provider: ECHO_MODEL.to_owned(),
        id: ECHO_MODEL.to_owned(),
        name: "Echo (no model is set)".to_owned(),
        profile: Arc::new(profile).into(),
        remote: None,
    }
}

pub async fn reply(request: &Request<'_>, on_progress: OnProgress<'_>) -> Reply {
    let said = request
        .messages
        .iter()
        .rev()
        .find_map(|message| match message {
            Message::User { text, .. } => Some(text.as_ref()),
            Message::System(text) => Some(*text),
            _ => None,
        });
    let said: String = said
        .unwrap_or_default()
        .chars()
        .take(MAX_ECHOED_CHARS)
        .collect();
    // The notice comes first, where no unclosed tag in the echo can hide it.
    let text = format!("{NOTICE}\n\nYou said: {said}");
    let words: Vec<&str> = text.split_inclusive(' ').collect();
    for piece in words.chunks(words.len().div_ceil(PIECES)) {
        on_progress(Progress::Text(&piece.concat()));
        tokio::time::sleep(PAUSE).await;
    }
    Reply {
        text,
        ..Reply::default()
    }
}
