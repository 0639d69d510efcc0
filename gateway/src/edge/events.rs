//! Turns commits and live text into the protocol's events, and hands them to their receivers.

use std::cell::OnceCell;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::audience::{Audience, Listener};
use super::channel::{Channel, Screen, lifecycle_phase, send};
use super::frames::EventFrame;
use crate::cluster::{Order, TextPiece};
use crate::rpc::{Api, DEFAULT_MAX_CHARS, SessionMessage, without_nulls};
use crate::store::{Change, Fact, SessionKey};
use crate::transcript::{Content, Entry, Placed, Shown, cut};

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
                    self.channel(key, run_id, &readers).start(change.head.at);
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
