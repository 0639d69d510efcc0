//! The built-in echo, which answers when no model is set.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use claw_config::{Api, ECHO_MODEL};

use super::capabilities::profile::Profile;
use super::capabilities::table;
use super::{Message, OnProgress, Progress, Request};
use crate::transcript::Reply;

const NOTICE: &str = "This is the built-in echo, not a model. To set one, start the gateway with \
    `--model-url URL --model ID`, or with `--model openai/ID` or `--model anthropic/ID` and \
    OPENAI_API_KEY or ANTHROPIC_API_KEY.";
const MAX_ECHOED_CHARS: usize = 2000;
const PIECES: usize = 8;
const PAUSE: Duration = Duration::from_millis(10);

pub static PROFILE: LazyLock<Arc<Profile>> = LazyLock::new(|| {
    let (mut profile, _) = table::look_up(Api::OpenAiCompletions, None, ECHO_MODEL, ECHO_MODEL);
    profile.window = 1_000_000;
    Arc::new(profile)
});

pub async fn reply(request: &Request<'_>, on_progress: OnProgress<'_>) -> Reply {
    let mut newest_first = request.messages.iter().rev();
    let input = newest_first.find_map(|message| match message {
        Message::User { text, .. } => Some(text.as_ref()),
        Message::System(text) => Some(*text),
        _ => None,
    });
    let echoed = String::from_iter(input.unwrap_or_default().chars().take(MAX_ECHOED_CHARS));
    // The notice comes first, so that an unclosed tag in the input cannot hide it.
    let text = format!("{NOTICE}\n\nYou said: {echoed}");
    let words: Vec<&str> = text.split_inclusive(' ').collect();
    for part in words.chunks(words.len().div_ceil(PIECES)) {
        on_progress(Progress::Text(&part.concat()));
        tokio::time::sleep(PAUSE).await;
    }
    Reply::of_text(text)
}
