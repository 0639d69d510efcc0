//! What waits to be written to one socket. Pushing never blocks, so a slow client slows no other.

use std::collections::{HashSet, VecDeque};

use claw_protocol::MAX_BUFFERED_BYTES;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::frames::EventFrame;
use super::socket::Close;
use crate::domain::SessionKey;

/// With more than this unwritten, deltas are skipped.
const BEHIND_BYTES: usize = 1024 * 1024;
/// A queue that has grown past this is not kept for reuse.
const IDLE_CAPACITY: usize = 8;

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

#[derive(Default)]
pub struct Outbox {
    state: Mutex<State>,
    filled: Notify,
    abandoned: Notify,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Outgoing>,
    /// The size of the queue and of the held events.
    bytes: usize,
    /// Events that wait for the response to a request about their session.
    held: Vec<(SessionKey, Vec<EventFrame>)>,
    /// The runs of which the client has had every delta.
    up_to_date: HashSet<i64>,
    /// Once this is set, nothing more is written and the socket closes.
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

    pub fn push_events(&self, key: &SessionKey, frames: &[Option<EventFrame>]) {
        let mut state = self.state.lock();
        for frame in frames.iter().flatten() {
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
    }

    /// Returns whether the client has all of the run's earlier deltas, or `None` if this one is
    /// skipped because the client is behind. The last one is never skipped.
    pub fn begin_delta(&self, run: i64, is_last: bool) -> Option<bool> {
        let mut state = self.state.lock();
        if state.bytes > BEHIND_BYTES && !is_last {
            state.up_to_date.remove(&run);
            return None;
        }
        Some(!state.up_to_date.insert(run))
    }

    pub fn forget_run(&self, run: i64) {
        self.state.lock().up_to_date.remove(&run);
    }

    /// A client that stops following a session may miss deltas from then on.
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
            None => state.queue.shrink_to(IDLE_CAPACITY),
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
