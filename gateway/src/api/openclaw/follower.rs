//! Turns the events that a connection follows into wire events, each serialised once for the pod.

use std::sync::Arc;

use super::events::*;
use super::frames::EventFrame;
use super::methods::{ApprovalView, DEFAULT_MAX_CHARS, ResolvedView, SessionInfo, SessionMessage};
use super::outbox::Outbox;
use super::socket::Close;
use crate::clock;
use crate::domain::{Caller, Commit, Outcome, SessionKey};
use crate::events::{Event, Follower, RunEnd, SessionChange, Shared, Text, Update};
use crate::settings::{Settings, SettingsWatch};
use crate::transcript::{ShownMessage, StopReason, cut, usage_json};

pub struct SocketFollower {
    pub settings: SettingsWatch,
    pub caller: Caller,
    pub outbox: Outbox,
    pub wants_tool_events: bool,
    pub is_delta_only: bool,
    /// If a whole run reaches OpenClaw's terminal client in one read with its acknowledgement, the
    /// client stays busy unless a delta comes before the lifecycle's start. So it gets an empty one.
    pub needs_opening_delta: bool,
}

/// One event becomes at most two frames.
type Frames = [Option<EventFrame>; 2];

type FramesByGroups = Vec<(Vec<String>, Frames)>;

/// A text's frames, by whether they replace the text and by whether they are delta-only.
type TextFrames = [[Option<Frames>; 2]; 2];

impl Follower for SocketFollower {
    fn receive(&self, event: &Event<'_>, shared: &mut Shared) {
        match event {
            Event::Text(text) => self.receive_text(text, shared.get_or_insert_default()),
            Event::Committed(commit, update) => self.receive_update(commit, update, shared),
            Event::Lost => self.outbox.abandon(Close::RESTART),
        }
    }
}

impl SocketFollower {
    /// Sends what was added or, if the client has missed a delta, the whole text.
    fn receive_text(&self, text: &Text<'_>, shared: &mut TextFrames) {
        let from = match self.outbox.begin_delta(text.run_row, text.is_last) {
            None => return,
            Some(is_up_to_date) => text.previous_len.filter(|_| is_up_to_date || text.is_first),
        };
        if from == Some(text.whole.len()) {
            return;
        }
        let (replace, delta) = (from.is_none(), &text.whole[from.unwrap_or(0)..]);
        let frames = &mut shared[usize::from(replace)][usize::from(self.is_delta_only)];
        let frames = frames.get_or_insert_with(|| {
            let encoder = Encoder::new(&self.settings, text.key);
            let run = encoder.run(text.run_id, text.seq);
            let state = Chat::Delta {
                delta_text: delta,
                replace,
            };
            if self.is_delta_only {
                return [chat(run, state, None), None];
            }
            let (text, now) = (text.whole, clock::now_ms());
            let stream = Agent::Assistant {
                text,
                delta,
                replace,
            };
            [
                chat(run, state, live_message(text, now)),
                agent(run, stream),
            ]
        });
        self.outbox.push_events(text.key, frames);
    }

    fn receive_update(&self, commit: &Commit, update: &Update<'_>, shared: &mut Shared) {
        let key = &commit.head.key;
        match update {
            Update::ToolCall { .. } | Update::ToolResult { .. } if !self.wants_tool_events => {
                return;
            }
            Update::ApprovalAsked(approval) | Update::ApprovalResolved(approval)
                if !self.caller.may_decide(approval) =>
            {
                return;
            }
            Update::RunStarted { run_id } if self.needs_opening_delta => {
                let state = Chat::Delta {
                    delta_text: "",
                    replace: false,
                };
                let encoder = Encoder::new(&self.settings, key);
                let run = encoder.run(run_id, 1);
                let frame = chat(run, state, live_message("", commit.head.at));
                self.outbox.push_events(key, &[frame]);
            }
            Update::RunEnded(end) => self.outbox.forget_run(end.run_row),
            _ => {}
        }
        // A session's row names its model, which depends on the reader's groups.
        let (by_groups, groups) = (
            shared.get_or_insert_default::<FramesByGroups>(),
            &self.caller.groups,
        );
        let place = by_groups
            .iter()
            .position(|(it, _)| it == groups)
            .unwrap_or_else(|| {
                let frames = Encoder::new(&self.settings, key).update(commit, update, groups);
                by_groups.push((groups.clone(), frames));
                by_groups.len() - 1
            });
        self.outbox.push_events(key, &by_groups[place].1);
    }
}

/// Makes the frames of one session's events.
struct Encoder<'a> {
    settings: Arc<Settings>,
    key: &'a SessionKey,
}

impl<'a> Encoder<'a> {
    fn new(settings: &SettingsWatch, key: &'a SessionKey) -> Self {
        let settings = settings.current();
        Self { settings, key }
    }

    fn run<'r>(&'r self, run_id: &'r str, seq: i64) -> RunFields<'r> {
        RunFields {
            run_id,
            session_key: self.key.as_str(),
            agent_id: &self.settings.agents.of(self.key).id,
            seq,
        }
    }

    fn update(&self, commit: &Commit, update: &Update<'_>, groups: &[String]) -> Frames {
        let (session_key, ts) = (self.key.as_str(), commit.head.at);
        let session =
            || SessionInfo::new(&self.settings, self.key, commit.session.as_ref(), groups);
        let only = match *update {
            Update::RunEnded(ref end) => return self.run_end(end, ts),
            Update::RunStarted { run_id } => {
                let start = Lifecycle::Start { started_at: ts };
                agent(self.run(run_id, 1), Agent::Lifecycle(start))
            }
            Update::ToolCall { run_id, seq, call } => {
                let start = Tool::Start {
                    name: &call.name,
                    tool_call_id: &call.id,
                    args: call.shown_arguments(DEFAULT_MAX_CHARS),
                };
                agent(self.run(run_id, seq), Agent::Tool(start))
            }
            Update::ToolResult {
                run_id,
                seq,
                result,
            } => {
                let text = cut(&result.text, DEFAULT_MAX_CHARS);
                let content = [Block::Text { text }];
                let result = Tool::Result {
                    name: &result.name,
                    tool_call_id: &result.call_id,
                    is_error: result.is_error,
                    result: ToolOutput { content },
                };
                agent(self.run(run_id, seq), Agent::Tool(result))
            }
            Update::Injected(entry) => ShownMessage::of(&entry.body).and_then(|shown| {
                let message = ChatMessage::Stored(entry.placed(&shown).to_json(usize::MAX));
                let run_id = format!("inject-{}", entry.id);
                chat(self.run(&run_id, 0), Chat::Injected, Some(message))
            }),
            Update::MessageAppended(entry) => ShownMessage::of(&entry.body).and_then(|shown| {
                let (placed, session) = (entry.placed(&shown), session());
                let message = SessionMessage::new(self.key, placed, DEFAULT_MAX_CHARS, &session);
                frame(WireEvent::SessionMessage(message))
            }),
            Update::Compaction { run_id, completed } => frame(WireEvent::SessionOperation {
                operation_id: run_id,
                operation: "compact",
                phase: if completed.is_some() { "end" } else { "start" },
                session_key,
                ts,
                completed,
            }),
            Update::ApprovalAsked(approval) => frame(WireEvent::ApprovalRequested(
                ApprovalView::new(self.key, approval),
            )),
            Update::ApprovalResolved(approval) => {
                approval.resolution.as_ref().and_then(|resolution| {
                    frame(WireEvent::ApprovalResolved(ResolvedView::new(
                        self.key, approval, resolution,
                    )))
                })
            }
            Update::SessionChanged(ref change) => frame(WireEvent::SessionsChanged {
                session_key,
                agent_id: (self.key.agent_id()).unwrap_or(&self.settings.agents.default_agent().id),
                ts,
                session: session(),
                cause: change_cause(change),
            }),
        };
        [only, None]
    }

    fn run_end(&self, end: &RunEnd<'_>, ended_at: i64) -> Frames {
        let ended = |aborted| Lifecycle::End { ended_at, aborted };
        let (lifecycle, state) = match end.outcome {
            Outcome::Final => {
                let stop_reason = end.last_reply.map_or(StopReason::Stop, |it| it.stop_reason);
                let usage = end.last_reply.and_then(|it| it.usage).map(usage_json);
                (ended(false), Chat::Final { stop_reason, usage })
            }
            Outcome::Aborted { cause } => {
                let stop_reason = cause.stop_reason();
                (ended(true), Chat::Aborted { stop_reason })
            }
            Outcome::Error { kind, message } => {
                let state = Chat::Error {
                    error_kind: *kind,
                    error_message: message,
                };
                let error = message;
                (Lifecycle::Error { ended_at, error }, state)
            }
        };
        let run = self.run(end.run_id, end.seq);
        let lifecycle = end.has_started.then_some(Agent::Lifecycle(lifecycle));
        let message = (end.message).map(|it| ChatMessage::Stored(it.to_json(usize::MAX)));
        [
            lifecycle.and_then(|it| agent(run, it)),
            chat(run, state, message),
        ]
    }
}

fn change_cause<'a>(change: &SessionChange<'a>) -> ChangeCause<'a> {
    let (phase, run_id) = match *change {
        SessionChange::Other { reason } => return ChangeCause::Other { reason },
        SessionChange::RunStarted { run_id } => ("start", run_id),
        SessionChange::RunEnded { run_id, outcome } => match outcome {
            Outcome::Error { .. } => ("error", run_id),
            _ => ("end", run_id),
        },
    };
    ChangeCause::Run { phase, run_id }
}

fn live_message(text: &str, timestamp: i64) -> Option<ChatMessage<'_>> {
    let (role, content) = ("assistant", [Block::Text { text: text.into() }]);
    Some(ChatMessage::Live {
        role,
        content,
        timestamp,
    })
}

fn chat(run: RunFields, state: Chat, message: Option<ChatMessage>) -> Option<EventFrame> {
    frame(WireEvent::Chat {
        run,
        state,
        message,
    })
}

fn agent(run: RunFields, stream: Agent) -> Option<EventFrame> {
    let ts = clock::now_ms();
    frame(WireEvent::Agent { run, stream, ts })
}

fn frame(event: WireEvent) -> Option<EventFrame> {
    Some(EventFrame::new(&event))
}
