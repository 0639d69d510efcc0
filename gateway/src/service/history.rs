//! Reading a session's transcript and runs.

use serde_json::value::RawValue;

use super::Service;
use crate::domain::{
    Assignment, Caller, Outcome, Permission, Result, Run, RunKind, RunState, Session, SessionKey,
    StoredEntry,
};
use crate::store::{self, ShownRow};
use crate::transcript::{Entry, Page, PageLimits, ShownMessage};

/// How much of a waiting message is read.
pub const INPUT_PREVIEW_CHARS: usize = store::INPUT_PREVIEW_CHARS;
const ROWS_PER_READ: usize = 100;
/// No message takes less of a page.
const MIN_MESSAGE_BYTES: usize = 128;
/// A page ends here even if hidden entries have kept it from filling.
const MAX_ROWS_SCANNED: i64 = 5000;
const MAX_ENTRIES_BEHIND: i64 = 200;

pub enum PageStart<'a> {
    /// This many of the newest entries are skipped.
    Offset(i64),
    /// Only entries below this depth are read.
    Before(i64),
    /// The entry with this id is in the middle of the page.
    Around(&'a str),
}

#[derive(Default)]
pub struct HistoryPage {
    /// Oldest first.
    pub messages: Vec<Box<RawValue>>,
    pub total: i64,
    pub offset: i64,
    pub next_offset: Option<i64>,
}

impl Service {
    /// Each open run comes with the start of its message, if that still waits.
    pub async fn session_with_runs(
        &self,
        caller: &Caller,
        key: &SessionKey,
    ) -> Result<(Option<Session>, Vec<(Run, Option<ShownMessage>)>)> {
        caller.require_for(Permission::Read, key)?;
        let view = self.store.session_view(key).await?;
        Ok(view.map_or_else(Default::default, |it| (Some(it.session), it.runs)))
    }

    pub async fn history(
        &self,
        caller: &Caller,
        session: &Session,
        start: PageStart<'_>,
        across_resets: bool,
        limits: PageLimits,
    ) -> Result<HistoryPage> {
        caller.require_for(Permission::Read, &session.key)?;
        let first = if across_resets {
            1
        } else {
            session.history_start
        };
        let (mut anchor, limit) = (None, limits.messages as i64);
        let mut newest = session.depth.min(match start {
            PageStart::Offset(offset) => session.depth - offset,
            PageStart::Before(depth) => depth - 1,
            PageStart::Around(id) => {
                let depth = self.store.depth_of(session, id).await?;
                anchor = depth.filter(|&depth| depth >= first);
                anchor.map_or(0, |depth| (depth + limit / 2).max(first + limit - 1))
            }
        });
        let (mut page, mut unread) = self.fill(session, first, newest, limits).await?;
        if let Some(anchor) = anchor.filter(|&anchor| anchor <= unread) {
            // Newer messages used up the bytes, and the one asked for matters more than its centring.
            newest = anchor;
            (page, unread) = self.fill(session, first, newest, limits).await?;
        }
        Ok(HistoryPage {
            messages: page.into_messages(),
            total: session.depth + 1 - first,
            offset: session.depth - newest,
            next_offset: (unread >= first).then_some(session.depth - unread),
        })
    }

    /// Fills a page backwards from depth `newest`. Also returns the depth of the first entry left out.
    async fn fill(
        &self,
        session: &Session,
        first: i64,
        newest: i64,
        limits: PageLimits,
    ) -> Result<(Page, i64)> {
        let oldest = first.max(newest + 1 - MAX_ROWS_SCANNED);
        let (mut page, mut unread) = (Page::new(limits), newest);
        let mut batch = page.room().min(limits.bytes / MIN_MESSAGE_BYTES);
        while unread >= oldest {
            let from = oldest.max(unread + 1 - batch.min(ROWS_PER_READ) as i64);
            for row in self.store.shown_rows(session, from..=unread).await? {
                if row.placed().is_some_and(|message| !page.offer(message)) {
                    return Ok((page, row.depth));
                }
                if page.room() == 0 {
                    return Ok((page, row.depth - 1));
                }
            }
            (unread, batch) = (from - 1, batch.saturating_mul(2));
        }
        Ok((page, unread))
    }

    /// Newest first. `None` if the position is of another branch, before a reset, or too far behind.
    pub async fn entries_since(
        &self,
        caller: &Caller,
        session: &Session,
        session_id: &str,
        depth: i64,
    ) -> Result<Option<Vec<ShownRow>>> {
        caller.require_for(Permission::Read, &session.key)?;
        let last_reset = Some(session.history_start).filter(|&start| start > 1);
        let lowest = (session.depth - MAX_ENTRIES_BEHIND).max(last_reset.unwrap_or(0));
        if session_id != session.session_id || !(lowest..=session.depth).contains(&depth) {
            return Ok(None);
        }
        let rows = self.store.shown_rows(session, depth + 1..=session.depth);
        Ok(Some(rows.await?))
    }

    pub async fn active_entry(
        &self,
        caller: &Caller,
        key: &SessionKey,
        id: &str,
    ) -> Result<Option<Entry>> {
        let Some(session) = self.session(caller, key).await? else {
            return Ok(None);
        };
        let found = self.store.entry(&session, id).await?;
        Ok(found.filter(|it| it.is_active).map(|it| it.entry))
    }

    /// The last entry of each branch, and the id of the active branch's.
    pub async fn branch_ends(
        &self,
        caller: &Caller,
        key: &SessionKey,
    ) -> Result<(Vec<ShownRow>, Option<String>)> {
        Ok(match self.session(caller, key).await? {
            Some(session) => (self.store.branch_ends(&session).await?, session.leaf_id),
            None => Default::default(),
        })
    }

    /// The session's compactions, newest first.
    pub async fn checkpoints(
        &self,
        caller: &Caller,
        session: &Session,
    ) -> Result<Vec<StoredEntry>> {
        caller.require_for(Permission::Read, &session.key)?;
        let mut found = self.store.compactions(session).await?;
        found.sort_by_key(|found| std::cmp::Reverse(found.entry.body.timestamp));
        Ok(found)
    }

    /// A run that is unknown, or was cancelled in the queue, is left out.
    pub async fn accepted_runs(
        &self,
        caller: &Caller,
        session: &Session,
        run_ids: &[&str],
    ) -> Result<Vec<Run>> {
        caller.require_for(Permission::Read, &session.key)?;
        let mut runs = Vec::new();
        for run_id in run_ids {
            runs.extend(self.store.find_run(session, run_id).await?);
        }
        runs.retain(|run| !matches!(&run.state, RunState::Ended { was_started: false, ending, .. } if ending.outcome != Outcome::Final));
        Ok(runs)
    }

    pub async fn text_so_far(&self, caller: &Caller, run: Assignment) -> Result<String> {
        caller.require_for(Permission::Read, &run.key)?;
        Ok(self.bus.text_so_far(&self.store, run).await)
    }

    /// The run, and the end of its output unless its pod cannot be reached.
    pub async fn background_run(
        &self,
        caller: &Caller,
        key: &SessionKey,
        run_id: &str,
    ) -> Result<Option<(Run, Option<String>)>> {
        let session = self.existing_session(caller, key).await?;
        let run = self.store.find_run(&session, run_id).await?;
        let Some(run) = run.filter(|run| run.kind == RunKind::Background) else {
            return Ok(None);
        };
        let output = self.bus.background_output(&self.store, key, run);
        Ok(Some(output.await?))
    }
}
