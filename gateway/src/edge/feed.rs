//! Puts each session's news in order, once, whatever the bus did to it.
//!
//! Commits are numbered within their session. One that is missing shows as a gap, or in the poll
//! that runs each second, and is then read from the store. Text is only ever shown after the commit
//! that it follows.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use super::audience::Audience;
use super::events::{Narrator, Screens};
use super::socket::Close;
use crate::cluster::{Event, TextPiece};
use crate::rpc::Api;
use crate::store::{self, CHANGE_RETENTION_MS, Change, Head, SessionKey};

const POLL_EVERY: Duration = Duration::from_secs(1);
/// A commit becomes visible within this long of its time: two statements follow the reading of the
/// clock, and the database ends a transaction that idles for 3 s.
const COMMIT_LAG_MS: i64 = 8000;
/// Nearly all are visible within this. Most polls look no further back, since each pod's poll reads
/// every pod's commits.
const USUAL_COMMIT_LAG_MS: i64 = 500;
const THOROUGH_POLL_EVERY_MS: i64 = 4000;
/// Longer than a pod that has lost a run can go on publishing its text.
const FORGET_AFTER: Duration = Duration::from_secs(45);
/// For a session with a run on the screen, whose ending would normally clear it.
const FORGET_STREAMING_AFTER: Duration = Duration::from_secs(3600);
const CATCH_UPS_AT_ONCE: usize = 4;
const MAX_BACKLOG: usize = 256;
/// The scheduler gives a task 128 receives to a turn. Taken singly, events would come faster than
/// that from a few hundred runs, which each have a turn in between.
const EVENTS_AT_ONCE: usize = 64;

pub struct Feed {
    api: Arc<Api>,
    audience: Arc<Audience>,
    /// By the session's row.
    sessions: HashMap<i64, Followed>,
    /// Every commit from before this time has been dealt with.
    horizon: i64,
    /// When the last poll that succeeded began.
    polled_at: i64,
    reads: JoinSet<Read>,
    is_polling: bool,
    catch_up_permits: Arc<Semaphore>,
}

struct Followed {
    key: SessionKey,
    /// Of the last commit passed on.
    position: Option<i64>,
    /// The newest commit known to exist.
    wanted: i64,
    /// While commits are missing, the time from which they count.
    owed_since: Option<i64>,
    /// The text that has arrived during a catch-up.
    backlog: Option<Vec<Arc<TextPiece>>>,
    changed_at: i64,
    touched: Instant,
    screens: Screens,
}

enum Read {
    Poll {
        began_at: i64,
        heads: store::Result<Vec<Head>>,
    },
    CatchUp {
        session_row: i64,
        wanted: i64,
        changes: store::Result<Vec<Change>>,
    },
}

impl Feed {
    pub fn new(api: Arc<Api>, audience: Arc<Audience>) -> Self {
        let now = api.runner.membership.now_ms();
        Self {
            horizon: now - COMMIT_LAG_MS,
            polled_at: now,
            api,
            audience,
            sessions: HashMap::new(),
            reads: JoinSet::new(),
            is_polling: false,
            catch_up_permits: Arc::new(Semaphore::new(CATCH_UPS_AT_ONCE)),
        }
    }

    pub async fn run(
        mut self,
        mut events: mpsc::Receiver<Event>,
        mut barriers: mpsc::Receiver<oneshot::Sender<()>>,
    ) {
        let mut polls = tokio::time::interval(POLL_EVERY);
        polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut batch = Vec::new();
        loop {
            tokio::select! {
                biased;
                _ = polls.tick() => self.start_poll(),
                Some(read) = self.reads.join_next() => match read.expect("reading the store does not panic") {
                    Read::Poll { began_at, heads } => self.finish_poll(began_at, heads),
                    Read::CatchUp { session_row, wanted, changes } => self.finish_catch_up(session_row, wanted, changes),
                },
                1.. = events.recv_many(&mut batch, EVENTS_AT_ONCE) => batch.drain(..).for_each(|event| self.receive(event)),
                Some(reached) = barriers.recv(), if !self.is_catching_up() => drop(reached),
            }
        }
    }

    /// An event that set off a catch-up is only passed on when that read is done.
    fn is_catching_up(&self) -> bool {
        self.reads.len() > usize::from(self.is_polling)
    }

    fn receive(&mut self, event: Event) {
        let Some(since) = self.audience.since(event.key()) else {
            return;
        };
        let floor = since.max(self.horizon);
        let (session_row, position, head) = match &event {
            Event::Change(change) => (
                change.head.session_row,
                change.head.position,
                Some(&change.head),
            ),
            Event::Head(head) => (head.session_row, head.position, Some(head)),
            Event::Text(piece) => (piece.session_row, piece.position, None),
        };
        let followed = self
            .sessions
            .entry(session_row)
            .or_insert_with(|| Followed::new(event.key()));
        if let Some(head) = head {
            let is_news = followed
                .position
                .map_or(head.at >= self.horizon, |position| head.position > position);
            // What was committed before anyone here followed is only passed on if it comes by itself.
            if !is_news || (head.at < since && matches!(event, Event::Head(_))) {
                return;
            }
        }
        followed.touched = Instant::now();
        followed.wanted = followed.wanted.max(position);
        if let Some(backlog) = &mut followed.backlog {
            // A commit need not be kept: the catch-up goes on until it has all that are wanted.
            if let Event::Text(piece) = event
                && backlog.len() < MAX_BACKLOG
            {
                backlog.push(piece);
            }
            return;
        }
        let narrator = Narrator {
            api: &self.api,
            audience: &self.audience,
        };
        let backlog = match event {
            Event::Change(change) if followed.comes_next(&change, since, floor) => {
                return followed.pass_on(narrator, &change);
            }
            Event::Change(_) | Event::Head(_) => Vec::new(),
            Event::Text(piece) if followed.has_reached(&piece) => {
                return narrator.text(&mut followed.screens, &piece);
            }
            Event::Text(piece) => vec![piece],
        };
        followed
            .owed_since
            .get_or_insert(if followed.position.is_some() {
                since
            } else {
                floor
            });
        followed.backlog = Some(backlog);
        self.start_catch_up(session_row);
    }

    fn start_catch_up(&mut self, session_row: i64) {
        let Some(followed) = self.sessions.get_mut(&session_row) else {
            return;
        };
        followed.backlog.get_or_insert_default();
        let (key, after, wanted) = (
            followed.key.clone(),
            followed.position.unwrap_or(0),
            followed.wanted,
        );
        let since = followed.owed_since.unwrap_or(self.horizon);
        let (store, permits) = (self.api.runner.store.clone(), self.catch_up_permits.clone());
        self.reads.spawn(async move {
            let _permit = permits.acquire().await;
            Read::CatchUp {
                session_row,
                wanted,
                changes: store.changes(&key, session_row, after, since).await,
            }
        });
    }

    /// `wanted` is the newest commit that was known to exist when the read began.
    fn finish_catch_up(
        &mut self,
        session_row: i64,
        wanted: i64,
        changes: store::Result<Vec<Change>>,
    ) {
        let Some(followed) = self.sessions.get_mut(&session_row) else {
            return;
        };
        let narrator = Narrator {
            api: &self.api,
            audience: &self.audience,
        };
        // After a failure the commits stay owed until the next poll, but text need not wait for them.
        if let Ok(changes) = changes {
            changes
                .iter()
                .for_each(|change| followed.pass_on(narrator, change));
            if changes.is_empty() {
                // They are all from before this pod followed.
                followed.position = followed.position.max(Some(wanted));
            }
            if followed.position < Some(followed.wanted) {
                return self.start_catch_up(session_row);
            }
            followed.owed_since = None;
        }
        for piece in followed.backlog.take().unwrap_or_default() {
            narrator.text(&mut followed.screens, &piece);
        }
    }

    /// Whether a poll goes back to the horizon, which moves only when such a poll ends.
    fn is_thorough(&self, began_at: i64) -> bool {
        began_at - COMMIT_LAG_MS >= self.horizon + THOROUGH_POLL_EVERY_MS
    }

    fn start_poll(&mut self) {
        if std::mem::replace(&mut self.is_polling, true) {
            return;
        }
        let (store, began_at) = (
            self.api.runner.store.clone(),
            self.api.runner.membership.now_ms(),
        );
        let since = match self.is_thorough(began_at) {
            true => self.horizon,
            false => self.polled_at - USUAL_COMMIT_LAG_MS,
        };
        let (tenants, sessions) = self.audience.followed();
        self.reads.spawn(async move {
            let is_idle = tenants.is_empty() && sessions.is_empty();
            Read::Poll {
                began_at,
                heads: if is_idle {
                    Ok(Vec::new())
                } else {
                    store.heads(&tenants, &sessions, since).await
                },
            }
        });
    }

    fn finish_poll(&mut self, began_at: i64, heads: store::Result<Vec<Head>>) {
        self.is_polling = false;
        let Ok(heads) = heads else { return };
        if began_at - self.horizon > CHANGE_RETENTION_MS {
            // What was missed may be gone from the log, so clients have to reconnect and reload.
            self.audience
                .everyone()
                .iter()
                .for_each(|listener| listener.outbox.abandon(Close::RESTART));
            self.sessions.clear();
        }
        for head in heads {
            self.receive(Event::Head(head));
        }
        let (audience, horizon) = (&self.audience, self.horizon);
        self.sessions.retain(|_, followed| {
            followed.backlog.is_some()
                || (audience.since(&followed.key).is_some() && followed.is_needed(horizon))
        });
        self.polled_at = began_at;
        if self.is_thorough(began_at) {
            self.horizon = began_at - COMMIT_LAG_MS;
        }
        let stalled = self
            .sessions
            .iter()
            .filter(|(_, followed)| followed.owed_since.is_some() && followed.backlog.is_none());
        for session_row in stalled.map(|(&row, _)| row).collect::<Vec<_>>() {
            self.start_catch_up(session_row);
        }
    }
}

impl Followed {
    fn new(key: &SessionKey) -> Self {
        Self {
            key: key.clone(),
            position: None,
            wanted: 0,
            owed_since: None,
            backlog: None,
            changed_at: 0,
            touched: Instant::now(),
            screens: Screens::default(),
        }
    }

    /// Whether no commit that a follower is owed lies between the last one passed on and this one.
    fn comes_next(&self, change: &Change, since: i64, floor: i64) -> bool {
        match self.position {
            Some(position) => change.head.position == position + 1 || change.previous_at < since,
            None => change.previous_at < floor && self.owed_since.is_none(),
        }
    }

    fn has_reached(&self, piece: &TextPiece) -> bool {
        self.position >= Some(piece.position) || self.owed_since.is_some()
    }

    fn pass_on(&mut self, narrator: Narrator<'_>, change: &Change) {
        (self.position, self.changed_at) = (Some(change.head.position), change.head.at);
        narrator.api.runner.note_change(change);
        narrator.change(&mut self.screens, change);
    }

    /// A poll that can still see its last commit must find that it has been passed on.
    fn is_needed(&self, horizon: i64) -> bool {
        let patience = if self.screens.is_empty() {
            FORGET_AFTER
        } else {
            FORGET_STREAMING_AFTER
        };
        self.owed_since.is_some() || self.changed_at >= horizon || self.touched.elapsed() < patience
    }
}
