//! One run's `chat` and `agent` events.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use serde_json::{Value, json};

use super::audience::Listener;
use super::frames::EventFrame;
use super::outbox::Need;
use crate::clock;
use crate::cluster::TextPiece;
use crate::rpc::without_nulls;
use crate::run::ANSWER_SEPARATOR;
use crate::store::{Change, Ending, Outcome, SessionKey};
use crate::transcript::{Content, Entry, Placed, Shown, StopReason, usage_json};

/// A run's text so far, as this pod has shown it.
#[derive(Default)]
pub struct Screen {
    pub epoch: i64,
    pub seq: i64,
    pub text: String,
    /// How much of `text` clients have. `None` if what they have is unknown or void.
    pub sent_bytes: Option<usize>,
    pub resend_asked: Option<Instant>,
}

/// The fields that every `chat` and `agent` event starts with, and then its own.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RunEvent<'a, T> {
    run_id: &'a str,
    session_key: &'a str,
    agent_id: &'a str,
    seq: i64,
    #[serde(flatten)]
    rest: T,
}

/// One run's events, and who gets them.
pub struct Channel<'a> {
    pub key: &'a SessionKey,
    pub agent_id: &'a str,
    pub run_id: &'a str,
    pub readers: &'a [Arc<Listener>],
}

impl Channel<'_> {
    /// If a whole run reaches OpenClaw's terminal client in one read with its acknowledgement, the
    /// client stays busy unless a delta comes before the lifecycle's start. So it gets an empty one.
    pub fn start(&self, at: i64) {
        for reader in self.readers.iter().filter(|it| it.needs_opening_delta) {
            let message = json!({"role": "assistant", "content": [{"type": "text", "text": ""}], "timestamp": at});
            let delta = json!({"state": "delta", "deltaText": "", "message": message});
            reader
                .outbox
                .push_event(self.key, &self.frame("chat", 1, delta));
        }
        self.agent(1, "lifecycle", json!({"phase": "start", "startedAt": at}));
    }

    /// Brings each reader up to the screen's text: by the addition or, if it has missed any, whole.
    pub fn show(&self, run: i64, screen: &mut Screen, is_ending: bool) {
        let sent_bytes = screen.sent_bytes.replace(screen.text.len());
        // Each form is serialised once, if any reader wants it.
        let forms: [[OnceCell<_>; 2]; 2] = Default::default();
        for reader in self.readers {
            let from = match (reader.outbox.need(run, is_ending), sent_bytes) {
                (None, _) => continue,
                (Some(Need::Addition), Some(sent)) if sent == screen.text.len() => continue,
                (Some(Need::Addition), sent) => sent,
                // Nobody can have missed anything ahead of the very first text.
                (Some(Need::WholeText), Some(0)) if screen.epoch == 0 => Some(0),
                (Some(Need::WholeText), _) => None,
            };
            let form = &forms[usize::from(from.is_none())][usize::from(reader.is_delta_only)];
            for frame in form.get_or_init(|| self.delta(screen, from, reader.is_delta_only)) {
                reader.outbox.push_event(self.key, frame);
            }
        }
    }

    /// The text from byte `from` or, without that, as a replacement. Typed, unlike the other
    /// events, since there are so many and their text is long.
    fn delta(&self, screen: &Screen, from: Option<usize>, is_delta_only: bool) -> Vec<EventFrame> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Delta<'a> {
            state: &'static str,
            delta_text: &'a str,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            replace: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            message: Option<Message<'a>>,
        }
        #[derive(Serialize)]
        struct Message<'a> {
            role: &'static str,
            content: [Block<'a>; 1],
            timestamp: i64,
        }
        #[derive(Serialize)]
        struct Block<'a> {
            r#type: &'static str,
            text: &'a str,
        }
        #[derive(Serialize)]
        struct Assistant<'a> {
            text: &'a str,
            delta: &'a str,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            replace: bool,
        }
        let (text, replace) = (screen.text.as_str(), from.is_none());
        let delta = &text[from.unwrap_or(0)..];
        let message = (!is_delta_only).then(|| Message {
            role: "assistant",
            content: [Block {
                r#type: "text",
                text,
            }],
            timestamp: clock::now_ms(),
        });
        let mut frames = vec![self.frame(
            "chat",
            screen.seq,
            Delta {
                state: "delta",
                delta_text: delta,
                replace,
                message,
            },
        )];
        if !is_delta_only {
            frames.push(self.agent_frame(
                screen.seq,
                "assistant",
                Assistant {
                    text,
                    delta,
                    replace,
                },
            ));
        }
        frames
    }

    pub fn end(
        &self,
        run: i64,
        attempt: i64,
        mut screen: Screen,
        ending: &Ending,
        change: &Change,
    ) {
        if self.readers.is_empty() {
            return;
        }
        let seq = TextPiece::ceiling_of(attempt).max(1);
        let answers: Vec<_> = ending
            .answers
            .iter()
            .filter_map(|id| change.entry(id))
            .collect();
        let (text, message) = reply_of(&answers);
        // A run that never had the turn has shown nothing, and has no lifecycle.
        if attempt > 0 {
            if !text.is_empty() {
                let sent = screen
                    .sent_bytes
                    .filter(|&sent| text.starts_with(&screen.text[..sent]));
                (screen.text, screen.sent_bytes, screen.seq) = (text, sent, seq);
                self.show(run, &mut screen, true);
            } else {
                self.readers
                    .iter()
                    .for_each(|reader| _ = reader.outbox.need(run, true));
            }
            let mut lifecycle =
                json!({"phase": lifecycle_phase(&ending.outcome), "endedAt": change.head.at});
            match &ending.outcome {
                Outcome::Final => {}
                Outcome::Aborted { .. } => lifecycle["aborted"] = true.into(),
                Outcome::Error { message, .. } => lifecycle["error"] = message.as_str().into(),
            }
            self.agent(seq, "lifecycle", lifecycle);
        }
        let reply = answers.last().and_then(|entry| match &entry.body.content {
            Content::Assistant(answer) => Some(&answer.reply),
            _ => None,
        });
        let mut event = match &ending.outcome {
            Outcome::Final => json!({
                "stopReason": reply.map_or(StopReason::Stop, |reply| reply.stop_reason),
                "usage": reply.and_then(|reply| reply.usage).map(usage_json),
            }),
            Outcome::Aborted { cause } => json!({"stopReason": cause.stop_reason()}),
            Outcome::Error { kind, message } => json!({"errorKind": kind, "errorMessage": message}),
        };
        (event["state"], event["message"]) = (ending.outcome.state().into(), message);
        self.chat(seq, || without_nulls(event));
    }

    pub fn chat(&self, seq: i64, rest: impl FnOnce() -> Value) {
        send(self.readers, self.key, || self.frame("chat", seq, rest()));
    }

    pub fn agent(&self, seq: i64, stream: &'static str, data: Value) {
        send(self.readers, self.key, || {
            self.agent_frame(seq, stream, data)
        });
    }

    fn agent_frame(&self, seq: i64, stream: &'static str, data: impl Serialize) -> EventFrame {
        #[derive(Serialize)]
        struct Agent<T> {
            stream: &'static str,
            ts: i64,
            data: T,
        }
        self.frame(
            "agent",
            seq,
            Agent {
                stream,
                ts: clock::now_ms(),
                data,
            },
        )
    }

    fn frame(&self, name: &'static str, seq: i64, rest: impl Serialize) -> EventFrame {
        EventFrame::new(
            name,
            &RunEvent {
                run_id: self.run_id,
                session_key: self.key.as_str(),
                agent_id: self.agent_id,
                seq,
                rest,
            },
        )
    }
}

/// A run's whole text, and the message that carries it under the id that history has for its last
/// part. The message is null if nothing is shown.
fn reply_of(answers: &[&Entry]) -> (String, Value) {
    let mut parts: Vec<_> = answers
        .iter()
        .filter_map(|&entry| Some((entry, Shown::of(&entry.body)?)))
        .collect();
    parts.retain(|(_, shown)| !shown.is_only_an_error());
    let text =
        Vec::from_iter(parts.iter().map(|(_, shown)| shown.text.as_str())).join(ANSWER_SEPARATOR);
    let message = parts.pop().map(|(entry, mut shown)| {
        shown.text.clone_from(&text);
        Placed {
            id: &entry.id,
            depth: entry.depth,
            shown: &shown,
        }
        .to_json(usize::MAX)
    });
    (text, json!(message))
}

pub fn lifecycle_phase(outcome: &Outcome) -> &'static str {
    if matches!(outcome, Outcome::Error { .. }) {
        "error"
    } else {
        "end"
    }
}

/// Serialises once, and only if anyone is there to receive it.
pub fn send(receivers: &[Arc<Listener>], key: &SessionKey, frame: impl FnOnce() -> EventFrame) {
    if !receivers.is_empty() {
        let frame = frame();
        receivers
            .iter()
            .for_each(|receiver| receiver.outbox.push_event(key, &frame));
    }
}
