//! Puts each session's commits and text in order, although the bus may lose, delay or repeat them.
//!
//! Commits are numbered within their session. A missing one shows as a gap, or in the poll that runs
//! each second, and a catch-up then reads it from the store. Text waits for the commit before it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use super::dispatch::Dispatcher;
use super::live_text::LiveRuns;
use super::{Event, Followers, IdleSessions, Shared};
use crate::cluster::{Announcement, Bus, Membership, TextPiece};
use crate::domain::{Commit, CommitHead, SessionKey};
use crate::metrics::InternalError;
use crate::store::{self, COMMIT_RETENTION_MS, Store};

const POLL_EVERY: Duration = Duration::from_secs(1);
/// A commit becomes visible within this long of its time. It may wait for locks, and behind a pooler
/// for a pod that pauses for up to 3 s.
const COMMIT_LAG_MS: i64 = 8000;
/// Nearly all commits are visible within this. Most polls look no further back.
const USUAL_COMMIT_LAG_MS: i64 = 500;
const FULL_POLL_EVERY_MS: i64 = 4000;
/// This is longer than a pod that has lost a run can go on publishing its text.
const FORGET_AFTER: Duration = Duration::from_secs(45);
/// This applies while a session has an open run, whose end would normally come first.
const FORGET_STREAMING_AFTER: Duration = Duration::from_secs(3600);
const CATCH_UPS_AT_ONCE: usize = 4;
const MAX_HELD_PIECES: usize = 256;
/// Tokio lets a task receive 128 times before it must yield. Without batches, a few hundred runs
/// would fill the inbox faster than that.
const BATCH_SIZE: usize = 64;

pub struct Feed {
    store: Arc<Store>,
    membership: Arc<Membership>,
    idle_sessions: Arc<IdleSessions>,
    dispatcher: Dispatcher,
    /// The key is the session's row.
    sessions: HashMap<i64, Progress>,
    /// A poll has seen every commit from before this time.
    checked_until: i64,
    /// When the last successful poll began.
    polled_at: i64,
    /// At most one poll runs. It returns when it began.
    polls: JoinSet<(i64, store::Result<Vec<CommitHead>>)>,
    /// Each returns the session's row, and the newest position that was known when it began.
    catch_ups: JoinSet<(i64, i64, store::Result<Vec<Commit>>)>,
    catch_up_permits: Arc<Semaphore>,
}

/// How far a session's followers have been told.
struct Progress {
    key: SessionKey,
    /// The position and the time of the last commit that was delivered.
    position: Option<i64>,
    committed_at: i64,
    /// The highest position that is known to exist.
    newest: i64,
    /// While commits are missing, the time from which to read them.
    missing_since: Option<i64>,
    /// During a catch-up, the text that has arrived since it began.
    held_text: Option<Vec<Arc<TextPiece>>>,
    last_heard: Instant,
    runs: LiveRuns,
}

impl Feed {
    pub fn new(
        store: Arc<Store>,
        bus: Arc<Bus>,
        membership: Arc<Membership>,
        followers: Arc<Followers>,
        idle_sessions: Arc<IdleSessions>,
    ) -> Self {
        let (now, shared) = (membership.now_ms(), Shared::new());
        Self {
            store,
            membership,
            idle_sessions,
            dispatcher: Dispatcher {
                bus,
                followers,
                shared,
            },
            sessions: HashMap::new(),
            checked_until: now - COMMIT_LAG_MS,
            polled_at: now,
            polls: JoinSet::new(),
            catch_ups: JoinSet::new(),
            catch_up_permits: Arc::new(Semaphore::new(CATCH_UPS_AT_ONCE)),
        }
    }

    /// Each sender from `flushes` is dropped once all that is in the inbox has been delivered.
    pub async fn run(
        mut self,
        mut inbox: mpsc::Receiver<Announcement>,
        mut flushes: mpsc::Receiver<oneshot::Sender<()>>,
    ) {
        let mut ticks = tokio::time::interval(POLL_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut batch = Vec::new();
        loop {
            tokio::select! {
                biased;
                _ = ticks.tick() => self.start_poll(),
                Some(polled) = self.polls.join_next() => match polled.expect("a poll does not panic") {
                    (began_at, Ok(heads)) => self.finish_poll(began_at, heads),
                    (_, Err(error)) => InternalError::Poll.report(format_args!("cannot poll for commits: {error}")),
                },
                Some(read) = self.catch_ups.join_next() => {
                    let (session_row, newest, commits) = read.expect("a catch-up does not panic");
                    self.finish_catch_up(session_row, newest, commits);
                }
                1.. = inbox.recv_many(&mut batch, BATCH_SIZE) => batch.drain(..).for_each(|it| self.receive(it)),
                Some(flushed) = flushes.recv(), if self.catch_ups.is_empty() => drop(flushed),
            }
        }
    }

    fn receive(&mut self, announcement: Announcement) {
        let key = announcement.key();
        let Some(since) = self.dispatcher.followers.since(key) else {
            return;
        };
        let (session_row, position, committed_at) = match &announcement {
            Announcement::Commit(it) => (it.head.session_row, it.head.position, Some(it.head.at)),
            Announcement::Head(head) => (head.session_row, head.position, Some(head.at)),
            Announcement::Text(piece) => (piece.session_row, piece.position, None),
            Announcement::Job(event) => return self.dispatcher.job(event),
        };
        let entry = self.sessions.entry(session_row);
        let progress = entry.or_insert_with(|| Progress::new(key));
        if let Some(at) = committed_at {
            let is_new = (progress.position).map_or(at >= self.checked_until, |it| position > it);
            // A commit from before the pod followed is delivered if it arrives, but is never read.
            if !is_new || (at < since && matches!(announcement, Announcement::Head(_))) {
                return;
            }
        }
        progress.last_heard = Instant::now();
        progress.newest = progress.newest.max(position);
        if let Some(held) = &mut progress.held_text {
            match announcement {
                Announcement::Text(piece) if held.len() < MAX_HELD_PIECES => held.push(piece),
                // Nothing that followers need comes before it, so it need not wait for the database.
                // A pod that is shutting down may not have the time.
                Announcement::Commit(commit)
                    if commit.previous_at < since || progress.position == Some(position - 1) =>
                {
                    for piece in held.extract_if(.., |it| it.position < position) {
                        self.dispatcher.text(&mut progress.runs, &piece);
                    }
                    progress.deliver(&mut self.dispatcher, &commit);
                }
                // The catch-up goes on until it has the newest commit.
                _ => {}
            }
            return;
        }
        let needed_since = match progress.position {
            Some(_) => since,
            None => since.max(self.checked_until),
        };
        progress.held_text = match announcement {
            Announcement::Commit(commit) if progress.is_next(&commit, needed_since) => {
                self.idle_sessions.note(&commit, self.membership.now_ms());
                return progress.deliver(&mut self.dispatcher, &commit);
            }
            Announcement::Text(piece) if progress.is_ready_for(&piece) => {
                return self.dispatcher.text(&mut progress.runs, &piece);
            }
            Announcement::Text(piece) => Some(vec![piece]),
            Announcement::Commit(_) | Announcement::Head(_) | Announcement::Job(_) => None,
        };
        progress.missing_since.get_or_insert(needed_since);
        self.start_catch_up(session_row);
    }

    fn start_catch_up(&mut self, session_row: i64) {
        let Some(progress) = self.sessions.get_mut(&session_row) else {
            return;
        };
        self.idle_sessions.forget(&progress.key);
        progress.held_text.get_or_insert_default();
        let (key, newest) = (progress.key.clone(), progress.newest);
        let after = progress.position.unwrap_or(0);
        let since = progress.missing_since.unwrap_or(self.checked_until);
        let (store, permits) = (self.store.clone(), self.catch_up_permits.clone());
        self.catch_ups.spawn(async move {
            let _permit = permits.acquire().await;
            let commits = store.commits(&key, session_row, after, since).await;
            (session_row, newest, commits)
        });
    }

    fn finish_catch_up(&mut self, session_row: i64, newest: i64, read: store::Result<Vec<Commit>>) {
        let Some(progress) = self.sessions.get_mut(&session_row) else {
            return;
        };
        match read {
            Ok(commits) => {
                let delivered = progress.position;
                for commit in commits
                    .iter()
                    .filter(|it| Some(it.head.position) > delivered)
                {
                    self.idle_sessions.note(commit, self.membership.now_ms());
                    progress.deliver(&mut self.dispatcher, commit);
                }
                if commits.is_empty() {
                    // The missing commits are all from before this pod followed.
                    progress.position = progress.position.max(Some(newest));
                }
                if progress.position < Some(progress.newest) {
                    return self.start_catch_up(session_row);
                }
                progress.missing_since = None;
            }
            // The next poll tries again, and the text does not wait for that.
            Err(error) => InternalError::CatchUp.report(format_args!("cannot catch up: {error}")),
        }
        for piece in progress.held_text.take().unwrap_or_default() {
            self.dispatcher.text(&mut progress.runs, &piece);
        }
    }

    /// A full poll goes back to `checked_until`, which moves only when such a poll ends.
    fn is_full_poll(&self, began_at: i64) -> bool {
        began_at - COMMIT_LAG_MS >= self.checked_until + FULL_POLL_EVERY_MS
    }

    fn start_poll(&mut self) {
        if !self.polls.is_empty() {
            return;
        }
        let (store, began_at) = (self.store.clone(), self.membership.now_ms());
        let since = match self.is_full_poll(began_at) {
            true => self.checked_until,
            false => self.polled_at - USUAL_COMMIT_LAG_MS,
        };
        let followed = self.dispatcher.followers.hashes();
        self.polls.spawn(async move {
            if followed.tenants.is_empty() {
                return (began_at, Ok(Vec::new()));
            }
            (began_at, store.heads(&followed, since).await)
        });
    }

    fn finish_poll(&mut self, began_at: i64, heads: Vec<CommitHead>) {
        let followers = self.dispatcher.followers.clone();
        if began_at - self.checked_until > COMMIT_RETENTION_MS {
            InternalError::EventsLost
                .report("missed commits have expired, so followers must reload");
            self.dispatcher.send(&followers.all(), &Event::Lost);
            self.sessions.clear();
        }
        for head in heads {
            self.receive(Announcement::Head(head));
        }
        self.sessions.retain(|_, it| {
            let is_followed = || followers.since(&it.key).is_some();
            it.held_text.is_some() || (is_followed() && it.is_needed(self.checked_until))
        });
        self.polled_at = began_at;
        if self.is_full_poll(began_at) {
            self.checked_until = began_at - COMMIT_LAG_MS;
        }
        let has_failed = |it: &Progress| it.missing_since.is_some() && it.held_text.is_none();
        let failed = self.sessions.iter().filter(|(_, it)| has_failed(it));
        for session_row in Vec::from_iter(failed.map(|(&row, _)| row)) {
            self.start_catch_up(session_row);
        }
    }
}

impl Progress {
    fn new(key: &SessionKey) -> Self {
        Self {
            key: key.clone(),
            position: None,
            committed_at: 0,
            newest: 0,
            missing_since: None,
            held_text: None,
            last_heard: Instant::now(),
            runs: LiveRuns::default(),
        }
    }

    /// Whether followers have every earlier commit from `needed_since` on.
    fn is_next(&self, commit: &Commit, needed_since: i64) -> bool {
        let is_first_needed = commit.previous_at < needed_since;
        match self.position {
            Some(position) => commit.head.position == position + 1 || is_first_needed,
            None => is_first_needed && self.missing_since.is_none(),
        }
    }

    /// After a failed catch-up, text is delivered without the commit before it.
    fn is_ready_for(&self, piece: &TextPiece) -> bool {
        self.position >= Some(piece.position) || self.missing_since.is_some()
    }

    fn deliver(&mut self, dispatcher: &mut Dispatcher, commit: &Commit) {
        (self.position, self.committed_at) = (Some(commit.head.position), commit.head.at);
        dispatcher.commit(&mut self.runs, commit);
    }

    /// It is kept while a poll can still see its last commit, which would otherwise be repeated.
    fn is_needed(&self, checked_until: i64) -> bool {
        let kept_for = match self.runs.is_empty() {
            true => FORGET_AFTER,
            false => FORGET_STREAMING_AFTER,
        };
        self.missing_since.is_some()
            || self.committed_at >= checked_until
            || self.last_heard.elapsed() < kept_for
    }
}
