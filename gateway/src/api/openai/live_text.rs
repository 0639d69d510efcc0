//! A run's text for a stream that can only add to what it has sent.

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::events::{Event, Follower, Shared, Update};
use crate::transcript::{ANSWER_SEPARATOR, Answer, Content};

pub struct LiveText {
    run_id: String,
    state: Mutex<State>,
    pub changed: Notify,
}

#[derive(Default)]
struct State {
    /// What the model has said before each round of calls, and then the reply in progress.
    text: String,
    stored_bytes: usize,
    /// The live text is still that of a reply which has since been stored.
    is_stale: bool,
}

impl LiveText {
    pub fn new(run_id: &str) -> Self {
        Self {
            run_id: run_id.to_owned(),
            state: Mutex::default(),
            changed: Notify::new(),
        }
    }

    /// What follows `sent`. A reply that has started over gives nothing until it has repeated that.
    pub fn after(&self, sent: &str) -> String {
        self.state
            .lock()
            .text
            .strip_prefix(sent)
            .unwrap_or_default()
            .to_owned()
    }
}

impl State {
    fn set_reply(&mut self, reply: &str) {
        self.text.truncate(self.stored_bytes);
        if self.stored_bytes > 0 && !reply.is_empty() {
            self.text += ANSWER_SEPARATOR;
        }
        self.text += reply;
    }
}

impl Follower for LiveText {
    fn receive(&self, event: &Event<'_>, _: &mut Shared) {
        let mut state = self.state.lock();
        match event {
            Event::Text(text) if text.run_id == self.run_id && !text.is_last => {
                state.is_stale &= text.previous_len.is_some();
                if !state.is_stale {
                    state.set_reply(text.whole);
                }
            }
            Event::Committed(_, Update::MessageAppended(entry))
                if entry.body.run_id.as_ref() == Some(&self.run_id) =>
            {
                let Content::Assistant(answer) = &entry.body.content else {
                    return;
                };
                if !answer.reply.tool_calls.is_empty() {
                    let shown = answer.shown_text();
                    state.set_reply(&shown);
                    (state.stored_bytes, state.is_stale) = (state.text.len(), !shown.is_empty());
                }
            }
            _ => return,
        }
        self.changed.notify_one();
    }
}

/// What the stream still lacks of `whole`, or `None` if it has sent text of an attempt that was given up.
pub fn rest<'a>(
    sent: &str,
    whole: &'a str,
    replies: &[Answer],
) -> Option<std::borrow::Cow<'a, str>> {
    if let Some(rest) = whole.strip_prefix(sent) {
        return Some(rest.into());
    }
    if let Some(rest) = whole.strip_prefix(sent.trim_end()) {
        return Some(rest.trim_start().into());
    }
    // Some models mark only the end of their reasoning, which until then passes for the reply.
    let same = whole.floor_char_boundary(
        sent.bytes()
            .zip(whole.bytes())
            .take_while(|(a, b)| a == b)
            .count(),
    );
    let mut reasoning = replies
        .iter()
        .filter_map(|it| it.reply.text.split_once("</think"));
    let was_reasoning = reasoning.any(|(before, _)| before.contains(sent[same..].trim()));
    let from = whole[..same]
        .rfind(ANSWER_SEPARATOR)
        .map_or(0, |at| at + ANSWER_SEPARATOR.len());
    was_reasoning.then(|| format!("{ANSWER_SEPARATOR}{}", &whole[from..]).into())
}
