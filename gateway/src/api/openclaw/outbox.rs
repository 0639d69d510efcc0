//! What waits to be written to one socket. Pushing never blocks, so a slow client slows no other.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use claw_protocol::MAX_BUFFERED_BYTES;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::frames::EventFrame;
use super::socket::Close;
use crate::domain::{Limit, SessionKey};
use crate::shares::{Tallied, TenantTally, count_refusal};

/// With more than this unwritten, deltas are skipped.
const BEHIND_BYTES: usize = 1024 * 1024;
/// With more than this unwritten, no request is started.
const FAR_BEHIND_BYTES: usize = 4 * 1024 * 1024;
/// What the WebSocket and the kernel hold for a socket whose write is blocked.
const BLOCKED_BYTES: usize = 32 * 1024;
/// Clients that read slowly could otherwise hold any amount of events between them. With a tenant
/// this far over its share, a blocked socket may have only `MAX_BYTES_IN_EXCESS` queued.
const MAX_EXCESS_BYTES: usize = 64 * 1024 * 1024;
const MAX_BYTES_IN_EXCESS: usize = 64 * 1024;
/// A queue that has grown past this is not kept for reuse.
const IDLE_CAPACITY: usize = 8;

pub enum Outgoing {
    Response(String, Tallied),
    Event(EventFrame),
    Ping,
    Close(Close),
}

impl Outgoing {
    fn bytes(&self) -> usize {
        match self {
            Self::Response(text, _) => text.len(),
            Self::Event(frame) => frame.bytes(),
            Self::Ping | Self::Close(_) => 0,
        }
    }
}

pub struct Outbox {
    /// The unwritten bytes of all of the tenant's sockets.
    pub tally: Arc<TenantTally>,
    state: Mutex<State>,
    filled: Notify,
    advanced: Notify,
    abandoned: Notify,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Outgoing>,
    /// The size of the queue and of the held events.
    bytes: usize,
    /// The size of the message that is being written.
    writing: usize,
    /// This is set while the client takes no more bytes.
    blocked: Option<Tallied>,
    /// Whether a request waits for the client to catch up.
    is_awaited: bool,
    /// Events that wait for the response to a request about their session.
    held: Vec<(SessionKey, Vec<EventFrame>)>,
    /// The runs of which the client has had every delta.
    up_to_date: HashSet<i64>,
    /// Once this is set, nothing more is written and the socket closes.
    abandoned: Option<Close>,
}

impl Outbox {
    pub fn new(tally: Arc<TenantTally>) -> Self {
        Self {
            tally,
            state: Mutex::default(),
            filled: Notify::new(),
            advanced: Notify::new(),
            abandoned: Notify::new(),
        }
    }

    pub fn push_response(&self, text: String) {
        let tallied = self.tally.add(text.len());
        self.push(Outgoing::Response(text, tallied));
    }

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
            frame.count_in(&self.tally);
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
        if self.is_behind(&state, BEHIND_BYTES) && !is_last {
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

    pub fn is_abandoned(&self) -> bool {
        self.state.lock().abandoned.is_some()
    }

    pub async fn abandoned(&self) -> Close {
        self.abandoned.notified().await;
        self.state.lock().abandoned.unwrap_or(Close::NORMAL)
    }

    pub fn pop(&self) -> Option<Outgoing> {
        let mut state = self.state.lock();
        let next = state.queue.pop_front();
        state.writing = next.as_ref().map_or(0, Outgoing::bytes);
        state.bytes -= state.writing;
        if next.is_none() {
            state.queue.shrink_to(IDLE_CAPACITY);
        }
        self.note_advance(&mut state);
        next
    }

    /// Marks the socket as blocked until the result is dropped.
    pub fn block(&self) -> impl Send + '_ {
        let mut state = self.state.lock();
        let queue_bytes = state.queue.capacity() * size_of::<Outgoing>();
        state.blocked = Some(self.tally.add(BLOCKED_BYTES + queue_bytes));
        scopeguard::guard((), |()| {
            let mut state = self.state.lock();
            state.blocked = None;
            self.note_advance(&mut state);
        })
    }

    /// Waits while the client is too far behind for another response.
    pub async fn caught_up(&self) {
        loop {
            {
                let mut state = self.state.lock();
                state.is_awaited = self.is_behind(&state, FAR_BEHIND_BYTES);
                if !state.is_awaited {
                    return;
                }
            }
            self.advanced.notified().await;
        }
    }

    fn note_advance(&self, state: &mut State) {
        if std::mem::take(&mut state.is_awaited) {
            self.advanced.notify_one();
        }
    }

    fn is_behind(&self, state: &State, limit: usize) -> bool {
        state.bytes + state.writing > limit || (state.blocked.is_some() && !self.tally.has_room())
    }

    pub async fn filled(&self) {
        self.filled.notified().await;
    }

    fn make_room(&self, state: &mut State, bytes: usize) -> bool {
        if state.bytes + bytes > MAX_BUFFERED_BYTES {
            self.give_up(state, Close::SLOW);
        } else if state.blocked.is_some()
            && state.bytes > MAX_BYTES_IN_EXCESS
            && self.tally.excess() > MAX_EXCESS_BYTES
        {
            count_refusal(Limit::OutgoingBytes);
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
