//! What waits to be written to one socket. Pushing never blocks, so a slow client slows no other.

use std::collections::{HashSet, VecDeque};

use claw_protocol::MAX_BUFFERED_BYTES;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::frames::EventFrame;
use super::socket::Close;
use crate::store::SessionKey;

/// With more than this unwritten, deltas are skipped.
const BEHIND_BYTES: usize = 1024 * 1024;
/// A queue that has grown past this is not kept for reuse.
const RESTING_CAPACITY: usize = 8;

pub enum Outgoing {
    Response(String),
    Event(EventFrame),
    Ping,
    Close(Close),
}

impl Outgoing {
    fn bytes(&self) -> usize {
        match self {
            Self::Response(text) => text.len(),
            Self::Event(frame) => frame.bytes(),
            Self::Ping | Self::Close(_) => 0,
        }
    }
}

/// What a connection needs, to be up to date with a run's text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Addition,
    WholeText,
}

#[derive(Default)]
pub struct Outbox {
    state: Mutex<State>,
    filled: Notify,
    abandoned: Notify,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Outgoing>,
    /// Of the queue and of what is held.
    bytes: usize,
    /// Events that wait for the response to a request about their session.
    held: Vec<(SessionKey, Vec<EventFrame>)>,
    /// The runs of which the client has had every delta.
    up_to_date: HashSet<i64>,
    /// Why the connection is given up, with whatever is unwritten.
    abandoned: Option<Close>,
}

impl Outbox {
    pub fn push(&self, outgoing: Outgoing) {
        let mut state = self.state.lock();
        if self.make_room(&mut state, outgoing.bytes()) {
            state.queue.push_back(outgoing);
            self.filled.notify_one();
        }
    }

    pub fn push_event(&self, key: &SessionKey, frame: &EventFrame) {
        let mut state = self.state.lock();
        if !self.make_room(&mut state, frame.bytes()) {
            return;
        }
        if let Some((_, held)) = state.held.iter_mut().find(|(held, _)| held == key) {
            held.push(frame.clone());
        } else {
            state.queue.push_back(Outgoing::Event(frame.clone()));
            self.filled.notify_one();
        }
    }

    /// `None` while the client is behind. Ahead of a run's ending, it is never passed over.
    pub fn need(&self, run: i64, is_ending: bool) -> Option<Need> {
        let mut state = self.state.lock();
        let is_behind = state.bytes > BEHIND_BYTES;
        let was_up_to_date = if is_behind || is_ending {
            state.up_to_date.remove(&run)
        } else {
            !state.up_to_date.insert(run)
        };
        (is_ending || !is_behind).then_some(if was_up_to_date {
            Need::Addition
        } else {
            Need::WholeText
        })
    }

    /// For when the client stops following a session, and may miss deltas.
    pub fn forget_runs(&self) {
        self.state.lock().up_to_date.clear();
    }

    pub fn hold(&self, key: &SessionKey) {
        self.state.lock().held.push((key.clone(), Vec::new()));
    }

    pub fn release(&self, key: &SessionKey) {
        let mut state = self.state.lock();
        if let Some(index) = state.held.iter().position(|(held, _)| held == key) {
            let (_, events) = state.held.swap_remove(index);
            state.queue.extend(events.into_iter().map(Outgoing::Event));
            self.filled.notify_one();
        }
    }

    pub fn abandon(&self, close: Close) {
        self.give_up(&mut self.state.lock(), close);
    }

    pub async fn abandoned(&self) -> Close {
        self.abandoned.notified().await;
        self.state.lock().abandoned.unwrap_or(Close::NORMAL)
    }

    pub fn pop(&self) -> Option<Outgoing> {
        let mut state = self.state.lock();
        let next = state.queue.pop_front();
        match &next {
            Some(outgoing) => state.bytes -= outgoing.bytes(),
            None => state.queue.shrink_to(RESTING_CAPACITY),
        }
        next
    }

    pub async fn filled(&self) {
        self.filled.notified().await;
    }

    fn make_room(&self, state: &mut State, bytes: usize) -> bool {
        if state.bytes + bytes > MAX_BUFFERED_BYTES {
            self.give_up(state, Close::SLOW);
        }
        if state.abandoned.is_none() {
            state.bytes += bytes;
        }
        state.abandoned.is_none()
    }

    fn give_up(&self, state: &mut State, close: Close) {
        *state = State {
            abandoned: state.abandoned.or(Some(close)),
            ..State::default()
        };
        self.abandoned.notify_one();
    }
}
