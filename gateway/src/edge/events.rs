//! Turns commits and live text into the protocol's events, and hands them to their receivers.

use std::cell::OnceCell;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};

use super::audience::{Audience, Listener};
use super::frames::EventFrame;
use super::outbox::Need;
use crate::clock;
use crate::cluster::{Order, TextPiece};
use crate::rpc::{Api, DEFAULT_MAX_CHARS, SessionMessage, without_nulls};
use crate::run::ANSWER_SEPARATOR;
use crate::store::{Change, Ending, Fact, Outcome, SessionKey};
use crate::transcript::{Content, Entry, Placed, Shown, StopReason, cut, usage_json};

pub const EVENT_NAMES: [&str; 8] = [
    "connect.challenge",
    "chat",
    "agent",
    "tick",
    "shutdown",
    "session.message",
    "sessions.changed",
    "session.operation",
];
/// More than can end at once: a turn, its queue and its background runs.
const ENDED_RUNS_KEPT: usize = 64;
const RESEND_PATIENCE: Duration = Duration::from_millis(500);

/// What this pod has shown of one session's runs.
#[derive(Default)]
pub struct Screens {
    open: HashMap<i64, Screen>,
    ended: VecDeque<i64>,
}

#[derive(Default)]
struct Screen {
    epoch: i64,
    seq: i64,
    text: String,
    /// How much of `text` clients have. `None` if what they have is unknown or void.
    sent_bytes: Option<usize>,
    resend_asked: Option<Instant>,
}

impl Screens {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }
}

#[derive(Clone, Copy)]
pub struct Narrator<'a> {
    pub api: &'a Api,
    pub audience: &'a Audience,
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
struct Channel<'a> {
    key: &'a SessionKey,
    agent_id: &'a str,
    run_id: &'a str,
    readers: &'a [Arc<Listener>],
}

impl Narrator<'_> {
    pub fn text(self, screens: &mut Screens, piece: &TextPiece) {
        if screens.ended.contains(&piece.run) {
            return;
        }
        let screen = screens.open.entry(piece.run).or_default();
        if piece.epoch < screen.epoch {
            return;
        }
        if piece.epoch > screen.epoch {
            (screen.epoch, screen.sent_bytes, screen.resend_asked) = (piece.epoch, None, None);
            screen.text.clear();
        }
        let Some(known) = screen.text.len().checked_sub(piece.offset) else {
            if screen
                .resend_asked
                .is_none_or(|asked| asked.elapsed() > RESEND_PATIENCE)
            {
                screen.resend_asked = Some(Instant::now());
                self.api
                    .runner
                    .bus
                    .tell(&piece.pod, Order::Resend { run: piece.run });
            }
            return;
        };
        screen
            .text
            .push_str(piece.text.get(known..).unwrap_or_default());
        if !piece.more && screen.sent_bytes != Some(screen.text.len()) {
            screen.seq = screen.seq.max(piece.seq);
            let readers = self.audience.readers(&piece.key);
            self.channel(&piece.key, &piece.run_id, &readers)
                .show(piece.run, screen, false);
        }
    }

    pub fn change(self, screens: &mut Screens, change: &Change) {
        let key = &change.head.key;
        let (readers, subscribers, list_subscribers) = (
            self.audience.readers(key),
            self.audience.subscribers(key),
            self.audience.list_subscribers(key),
        );
        let info = OnceCell::new();
        let info = || info.get_or_init(|| self.api.session_info(key, change.session.as_ref()));
        let session_changed = |mut payload: Value| {
            send(&list_subscribers, key, || {
                (payload["sessionKey"], payload["ts"]) =
                    (key.as_str().into(), change.head.at.into());
                (payload["agentId"], payload["session"]) =
                    (info()["agentId"].clone(), info().clone());
                EventFrame::new("sessions.changed", &payload)
            });
        };
        for fact in &change.facts {
            match fact {
                Fact::Appended { entry_id } => {
                    let Some(entry) = change.entry(entry_id) else {
                        continue;
                    };
                    self.tool_events(screens, key, entry, &readers);
                    let is_injected = entry.body.injected_by.is_some()
                        || matches!(entry.body.content, Content::Sent { .. });
                    let is_wanted = is_injected || !subscribers.is_empty();
                    let Some(shown) = is_wanted.then(|| Shown::of(&entry.body)).flatten() else {
                        continue;
                    };
                    let message = Placed {
                        id: &entry.id,
                        depth: entry.depth,
                        shown: &shown,
                    };
                    send(&subscribers, key, || {
                        EventFrame::new(
                            "session.message",
                            &SessionMessage::new(key, message, DEFAULT_MAX_CHARS, info()),
                        )
                    });
                    if is_injected {
                        let run_id = format!("inject-{}", entry.id);
                        self.channel(key, &run_id, &readers).chat(
                            0,
                            || json!({"state": "final", "message": message.to_json(usize::MAX)}),
                        );
                    }
                }
                Fact::Started { run, run_id } => {
                    screens.open.entry(*run).or_insert_with(|| Screen {
                        seq: 1,
                        sent_bytes: Some(0),
                        ..Screen::default()
                    });
                    self.channel(key, run_id, &readers).agent(
                        1,
                        "lifecycle",
                        json!({"phase": "start", "startedAt": change.head.at}),
                    );
                    session_changed(json!({"phase": "start", "runId": run_id}));
                }
                Fact::Ended {
                    run,
                    run_id,
                    attempt,
                    ending,
                } => {
                    let screen = screens.open.remove(run).unwrap_or_default();
                    screens.ended.truncate(ENDED_RUNS_KEPT - 1);
                    screens.ended.push_front(*run);
                    self.channel(key, run_id, &readers)
                        .end(*run, *attempt, screen, ending, change);
                    session_changed(
                        json!({"phase": lifecycle_phase(&ending.outcome), "runId": run_id}),
                    );
                }
                Fact::Compacting { run_id, completed } => send(&subscribers, key, || {
                    let phase = if completed.is_some() { "end" } else { "start" };
                    let operation = json!({
                        "operationId": run_id, "operation": "compact", "phase": phase,
                        "sessionKey": key.as_str(), "ts": change.head.at, "completed": completed,
                    });
                    EventFrame::new("session.operation", &without_nulls(operation))
                }),
                Fact::Changed { reason } => session_changed(json!({"reason": reason})),
                Fact::Unknown => {}
            }
        }
    }

    /// These come from commits, so a call is never reported that is not stored.
    fn tool_events(
        self,
        screens: &Screens,
        key: &SessionKey,
        entry: &Entry,
        readers: &[Arc<Listener>],
    ) {
        let events = match &entry.body.content {
            Content::Assistant(answer) => Vec::from_iter(answer.reply.tool_calls.iter().map(|call| {
                json!({"phase": "start", "name": call.name, "toolCallId": call.id, "args": call.shown_arguments(DEFAULT_MAX_CHARS)})
            })),
            Content::ToolResult(result) => vec![json!({
                "phase": "result", "name": result.name, "toolCallId": result.call_id, "isError": result.is_error,
                "result": {"content": [{"type": "text", "text": cut(&result.text, DEFAULT_MAX_CHARS)}]},
            })],
            _ => return,
        };
        let readers: Vec<_> = readers
            .iter()
            .filter(|reader| reader.wants_tool_events)
            .cloned()
            .collect();
        let channel = self.channel(
            key,
            entry.body.run_id.as_deref().unwrap_or_default(),
            &readers,
        );
        let seq = screens
            .open
            .values()
            .map(|screen| screen.seq)
            .max()
            .unwrap_or(1);
        for data in events {
            channel.agent(seq, "tool", data);
        }
    }

    fn channel<'c>(
        &'c self,
        key: &'c SessionKey,
        run_id: &'c str,
        readers: &'c [Arc<Listener>],
    ) -> Channel<'c> {
        Channel {
            key,
            agent_id: &self.api.runner.agents.of(key).id,
            run_id,
            readers,
        }
    }
}

impl Channel<'_> {
    /// Brings each reader up to the screen's text: by the addition or, if it has missed any, whole.
    fn show(&self, run: i64, screen: &mut Screen, is_ending: bool) {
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

    fn end(&self, run: i64, attempt: i64, mut screen: Screen, ending: &Ending, change: &Change) {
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

    fn chat(&self, seq: i64, rest: impl FnOnce() -> Value) {
        send(self.readers, self.key, || self.frame("chat", seq, rest()));
    }

    fn agent(&self, seq: i64, stream: &'static str, data: Value) {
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

fn lifecycle_phase(outcome: &Outcome) -> &'static str {
    if matches!(outcome, Outcome::Error { .. }) {
        "error"
    } else {
        "end"
    }
}

/// Serialises once, and only if anyone is there to receive it.
fn send(receivers: &[Arc<Listener>], key: &SessionKey, frame: impl FnOnce() -> EventFrame) {
    if !receivers.is_empty() {
        let frame = frame();
        receivers
            .iter()
            .for_each(|receiver| receiver.outbox.push_event(key, &frame));
    }
}
