//! A run's text on its way out: filtered, published at a limited rate, and saved as a draft.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::pace::Pace;
use crate::cluster::{Announcement, Bus, Membership, TextPiece};
use crate::domain::{Assignment, Session};
use crate::store::DraftPiece;
use crate::transcript::{ANSWER_SEPARATOR, DisplayFilter, Reply, new_id, show_reply};

/// Fits a NATS message however it is escaped.
const MAX_PIECE_BYTES: usize = 128 * 1024;

pub struct Stream {
    assignment: Assignment,
    bus: Arc<Bus>,
    membership: Arc<Membership>,
    state: Mutex<State>,
    held_back: Notify,
}

struct State {
    session_row: i64,
    position: i64,
    epoch: i64,
    seq: i64,
    /// The run's earlier answers, then the reply in progress.
    shown: String,
    /// The entries of those answers. There are any only after steering.
    answers: Vec<String>,
    answered_bytes: usize,
    /// What the run has sent with the `message` tool, which its reply must not show again.
    sent: Vec<String>,

    published_bytes: usize,
    pace: Pace,
    draft: Draft,
}

/// The reply in progress.
struct Draft {
    number: i64,
    /// Chosen ahead, so that whoever stores this reply, and however often, there is one entry.
    entry_id: String,
    reply: Reply,
    filter: DisplayFilter,
    saved_bytes: usize,
}

impl Draft {
    fn new(number: i64, reply: Reply) -> Self {
        Self {
            number,
            entry_id: new_id(),
            reply,
            filter: DisplayFilter::default(),
            saved_bytes: 0,
        }
    }
}

impl Stream {
    pub fn new(
        assignment: Assignment,
        bus: Arc<Bus>,
        membership: Arc<Membership>,
        pace: Pace,
    ) -> Self {
        let floor = TextPiece::ceiling_of(assignment.attempt - 1);
        let state = State {
            session_row: 0,
            position: 0,
            epoch: floor,
            seq: floor + 1,
            shown: String::new(),
            answers: Vec::new(),
            answered_bytes: 0,
            sent: Vec::new(),
            published_bytes: 0,
            pace,
            draft: Draft::new(floor, Reply::default()),
        };
        Self {
            assignment,
            bus,
            membership,
            state: Mutex::new(state),
            held_back: Notify::new(),
        }
    }

    /// Notes the commit that later text comes after.
    pub fn follow(&self, session: &Session) {
        let mut state = self.state.lock();
        if session.is_stored() {
            (state.session_row, state.position) = (session.row, session.position);
        }
    }

    /// Starts a reply, and takes back what is shown of an unfinished one.
    pub fn begin_reply(&self, provider: &str, model: &str) {
        let mut state = self.state.lock();
        let reply = Reply {
            provider: provider.to_owned(),
            model: model.to_owned(),
            ..Reply::default()
        };
        let follows_other_attempt = self.assignment.attempt > 1 && !state.pace.has_begun();
        state.draft = Draft::new(state.draft.number + 1, reply);
        if follows_other_attempt || state.shown.len() > state.answered_bytes {
            let answered_bytes = state.answered_bytes;
            state.shown.truncate(answered_bytes);
            (state.epoch, state.published_bytes) = (state.epoch + 1, 0);
            self.publish(&mut state);
        }
    }

    pub fn push(&self, text: &str) {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let mut before = state.shown.len();
        state.draft.reply.text.push_str(text);
        if state.draft.filter.push(text, &mut state.shown) && before > state.answered_bytes {
            before = state.answered_bytes;
            let rest = state.shown.split_off(before);
            (state.epoch, state.published_bytes) = (state.epoch + 1, 0);
            self.publish(state);
            state.shown += &rest;
        }
        if state.shown.len() == before {
            return;
        }
        if before == state.answered_bytes && before > 0 {
            state.shown.insert_str(before, ANSWER_SEPARATOR);
        }
        if state.may_repeat() {
            return;
        }
        let was_holding_back = state.pace.due().is_some();
        // The first text goes out at once, also where the reply starts over.
        if state.published_bytes == 0 || !state.pace.holds_back(state.shown.len(), Instant::now()) {
            self.publish(state);
        } else if !was_holding_back {
            self.held_back.notify_one();
        }
    }

    /// Keeps a committed answer in the shown text, ahead of whatever follows it.
    pub fn keep_answer(&self, entry_id: &str, text: &str) {
        let mut state = self.state.lock();
        if state.answers.iter().any(|kept| kept == entry_id) {
            return;
        }
        let mut shown = state.shown[..state.answered_bytes].to_owned();
        if !shown.is_empty() && !text.is_empty() {
            shown += ANSWER_SEPARATOR;
        }
        shown += text;
        if !shown.starts_with(&state.shown[..state.published_bytes]) {
            (state.epoch, state.published_bytes) = (state.epoch + 1, 0);
        }
        state.answers.push(entry_id.to_owned());
        (state.answered_bytes, state.shown) = (shown.len(), shown);
        state.draft = Draft::new(state.draft.number + 1, Reply::default());
    }

    pub fn note_sent(&self, text: String) {
        let sent = &mut self.state.lock().sent;
        if !sent.contains(&text) {
            sent.push(text);
        }
    }

    pub fn is_repeat(&self, reply: &Reply) -> bool {
        let sent = &self.state.lock().sent;
        !sent.is_empty() && sent.contains(&show_reply(&reply.text))
    }

    /// Publishes what pacing held back, for as long as it is polled.
    pub async fn pace(&self) {
        loop {
            self.held_back.notified().await;
            let due = self.state.lock().pace.due();
            if let Some(due) = due {
                tokio::time::sleep_until(due).await;
                // It may have gone out with newer text meanwhile, and the next piece be due later.
                if self.state.lock().pace.due() == Some(due) {
                    self.flush();
                }
            }
        }
    }

    pub fn flush(&self) {
        let mut state = self.state.lock();
        if state.published_bytes < state.shown.len() && !state.may_repeat() {
            self.publish(&mut state);
        }
    }

    /// Publishes all the text again, for a pod that joined late or lost a piece.
    pub fn resend(&self) {
        let mut state = self.state.lock();
        state.published_bytes = 0;
        self.publish(&mut state);
    }

    pub fn text_so_far(&self, max_bytes: usize) -> String {
        let state = self.state.lock();
        state.shown[..state.shown.floor_char_boundary(max_bytes)].to_owned()
    }

    pub fn answers(&self) -> Vec<String> {
        self.state.lock().answers.clone()
    }

    /// The id for the reply in progress.
    pub fn entry_id(&self) -> String {
        self.state.lock().draft.entry_id.clone()
    }

    /// The reply in progress, raw.
    pub fn partial(&self) -> Reply {
        self.state.lock().draft.reply.clone()
    }

    pub fn unsaved(&self) -> Option<DraftPiece> {
        let state = self.state.lock();
        let draft = &state.draft;
        (draft.saved_bytes < draft.reply.text.len()).then(|| DraftPiece {
            run: self.assignment.run,
            draft: draft.number,
            entry_id: draft.entry_id.clone(),
            start: draft.saved_bytes,
            text: draft.reply.text[draft.saved_bytes..].to_owned(),
        })
    }

    pub fn mark_saved(&self, piece: &DraftPiece) {
        let draft = &mut self.state.lock().draft;
        if draft.number == piece.draft {
            draft.saved_bytes = piece.start + piece.text.len();
        }
    }

    /// Sends what is unpublished, and at least one piece.
    fn publish(&self, state: &mut State) {
        state.pace.note_piece(Instant::now());
        // A pod that wakes from a long freeze must not publish text of a run that has moved.
        if self.membership.has_given_up() {
            return;
        }
        loop {
            let offset = state.published_bytes;
            let end = state.shown.floor_char_boundary(offset + MAX_PIECE_BYTES);
            state.seq = (state.seq + 1).min(TextPiece::ceiling_of(self.assignment.attempt) - 1);
            self.bus.publish(Announcement::Text(Arc::new(TextPiece {
                key: self.assignment.key.clone(),
                session_row: state.session_row,
                position: state.position,
                run: self.assignment.run,
                run_id: self.assignment.run_id.clone(),
                pod: self.membership.id().to_owned(),
                epoch: state.epoch,
                seq: state.seq,
                offset,
                text: state.shown[offset..end].to_owned(),
                more: end < state.shown.len(),
            })));
            state.published_bytes = end;
            if end == state.shown.len() {
                return;
            }
        }
    }
}

impl State {
    /// Whether the reply in progress is, so far, the start of a message already sent.
    fn may_repeat(&self) -> bool {
        let reply = self.shown[self.answered_bytes..].trim_start();
        !reply.is_empty() && self.sent.iter().any(|sent| sent.starts_with(reply))
    }
}
