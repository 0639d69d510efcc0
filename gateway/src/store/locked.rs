//! The one lock. Every change to a session is a transaction that first raises the row's `rev`,
//! and reads anything else only afterwards, so it sees all that earlier holders of the lock did.
//! `late_lock` has the one exception.

use std::sync::Arc;
use std::time::Instant;

use sqlx::Row;
use sqlx::any::AnyRow;

use super::connection::Connection;
use super::late_lock::LateLock;
use super::remembered::{Contexts, Link};
use super::session::session_columns;
use super::write::Write;
use super::{
    Assignment, Backend, Change, Fact, Result, Run, Session, SessionKey, Store, StoreError,
    changes, listing, run_reads,
};
use crate::transcript::{Entry, new_id};

/// A session under its lock. Nothing is kept unless [`Locked::commit`] is called.
pub struct Locked {
    pub session: Session,
    /// The runs that have not ended, in the order accepted.
    pub(super) runs: Vec<Run>,
    pub(super) db: Connection,
    /// The database's time at `locked_at`, which a late lock only estimates.
    pub(super) now: i64,
    locked_at: Instant,
    pub(super) facts: Vec<Fact>,
    pub(super) appended: Vec<Entry>,
    /// One for each of them.
    pub(super) links: Vec<Link>,
    contexts: Arc<Contexts>,
    pub(super) assigned: Vec<Assignment>,
    /// For an imported session, when it last changed.
    pub(super) backdated_to: Option<i64>,
    /// Set if the lock is only taken by the commit.
    pub(super) late: Option<LateLock>,
    is_new: bool,
    was_archived: bool,
    deleted: bool,
}

/// What the other pods should hear of a commit.
pub struct Committed {
    pub session: Session,
    pub change: Option<Change>,
    /// Runs that now wait for their pod to pick them up.
    pub assigned: Vec<Assignment>,
}

macro_rules! returning_session {
    () => {
        concat!(
            " RETURNING ",
            session_columns!(),
            ", (SELECT now_ms FROM clock) AS now_ms"
        )
    };
}

/// Takes the new `updated_at`, and what follows it.
macro_rules! session_update {
    ($rest:literal) => {
        concat!(
            "UPDATE sessions SET search_text = $2, position = $3, session_id = $4, leaf_id = $5, depth = $6,
                 history_start = $7, context_start = $8, label = $9, archived = $10, details = $11, updated_at = ",
            $rest
        )
    };
}
pub(super) use session_update;

impl Store {
    pub async fn lock(&self, key: &SessionKey) -> Result<Option<Locked>> {
        let mut db = self.write().await?;
        let lock = sqlx::query(concat!(
            "UPDATE sessions SET rev = rev + 1 WHERE tenant = $1 AND key = $2",
            returning_session!()
        ));
        match db
            .row(lock.bind(key.tenant.as_str()).bind(key.as_str()))
            .await?
        {
            Some(row) => Locked::load(self, db, key, &row).await.map(Some),
            None => Ok(None),
        }
    }

    pub async fn lock_or_create(&self, key: &SessionKey) -> Result<Locked> {
        let mut db = self.write().await?;
        let lock = sqlx::query(concat!(
            "INSERT INTO sessions (tenant, key, agent, session_id) VALUES ($1, $2, $3, $4)
             ON CONFLICT (tenant, key) DO UPDATE SET rev = sessions.rev + 1",
            returning_session!()
        ))
        .bind(key.tenant.as_str())
        .bind(key.as_str())
        .bind(key.agent_id().unwrap_or_default())
        .bind(new_id());
        let row = db.only_row(lock).await?;
        let locked = Locked::load(self, db, key, &row).await?;
        locked.session.require_readable()?;
        Ok(locked)
    }

    /// After a delete, empties SQLite's log, which still holds the deleted text.
    pub async fn erase_deleted(&self) -> Result<()> {
        if matches!(self.backend, Backend::Sqlite { .. }) {
            Connection::acquire(&self.writers)
                .await?
                .for_bulk_work()
                .script("PRAGMA wal_checkpoint(TRUNCATE)")
                .await?;
        }
        Ok(())
    }
}

impl Locked {
    /// `now` is the database's time.
    pub(super) fn new(
        store: &Store,
        db: Connection,
        session: Session,
        runs: Vec<Run>,
        now: i64,
    ) -> Self {
        Self {
            now,
            locked_at: Instant::now(),
            late: None,
            is_new: false,
            was_archived: session.archived,
            deleted: false,
            backdated_to: None,
            session,
            runs,
            db,
            facts: Vec::new(),
            appended: Vec::new(),
            links: Vec::new(),
            contexts: store.contexts.clone(),
            assigned: Vec::new(),
        }
    }

    async fn load(store: &Store, db: Connection, key: &SessionKey, row: &AnyRow) -> Result<Self> {
        let session = Session::from_row(&key.tenant, row)?;
        let mut locked = Self::new(store, db, session, Vec::new(), row.try_get("now_ms")?);
        locked.is_new = locked.session.rev == 0;
        if locked.session.is_busy() || locked.session.is_damaged() {
            locked.runs = run_reads::open_runs(&mut locked.db, &locked.session).await?;
        }
        Ok(locked)
    }

    /// Whether this transaction created the session.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Has edits to [`Self::session`] saved, and announced to clients with this reason.
    pub fn changed(&mut self, reason: &str) {
        self.facts.push(Fact::Changed {
            reason: reason.to_owned(),
        });
    }

    pub async fn delete(&mut self) -> Result<()> {
        self.db.allow_bulk_work();
        for sql in [
            "DELETE FROM drafts WHERE run IN (SELECT id FROM runs WHERE session = $1)",
            "DELETE FROM runs WHERE session = $1",
            "DELETE FROM attachments WHERE session = $1",
            "DELETE FROM entries WHERE session = $1",
        ] {
            self.db
                .execute(sqlx::query(sql).bind(self.session.row))
                .await?;
        }
        self.deleted = true;
        self.changed("delete");
        Ok(())
    }

    pub async fn commit(mut self) -> Result<Committed> {
        let mut change = if self.facts.is_empty() {
            None
        } else {
            Some(self.save().await?)
        };
        let kept = i64::from(!self.deleted);
        let total = kept - i64::from(!self.is_new);
        let archived = kept * i64::from(self.session.archived) - i64::from(self.was_archived);
        if (total, archived) != (0, 0) {
            listing::adjust_counts(&mut self.db, &self.session, total, archived).await?;
        }
        match (&self.late, &mut change) {
            (None, _) => self.db.commit().await?,
            (Some(_), None) => return Err(StoreError::NeedsLock),
            (Some(late), Some(change)) => {
                let update = late.update_of(&self.session, self.now);
                change.head.at = self.db.commit_behind(update).await?.try_get("updated_at")?;
                (self.session.updated_at, self.session.rev) =
                    (change.head.at, self.session.rev + 1);
            }
        }
        if let Some(change) = &mut change {
            change.session = (!self.deleted).then(|| self.session.clone());
            for (link, entry) in self.links.iter().zip(&change.entries) {
                self.contexts.add(self.session.row, link, entry);
            }
        }
        Ok(Committed {
            session: self.session,
            change,
            assigned: self.assigned,
        })
    }

    async fn save(&mut self) -> Result<Change> {
        let session = &mut self.session;
        session.position += 1;
        session.details.open_runs = self.runs.iter().map(|run| run.run_id.clone()).collect();
        // Counted on from the lock: followers rely on a commit coming soon after its time.
        let at = session
            .updated_at
            .max(self.now + self.locked_at.elapsed().as_millis() as i64);
        let previous_at =
            std::mem::replace(&mut session.updated_at, self.backdated_to.unwrap_or(at));
        if self.deleted {
            let delete = Write::new("DELETE FROM sessions WHERE id = $1");
            self.db.defer(delete.bind(session.row)).await?;
        } else if self.late.is_none() {
            self.db
                .defer(update_of(session_update!("$12 WHERE id = $1"), session))
                .await?;
        }
        let mut change = Change {
            head: super::Head {
                session_row: session.row,
                key: session.key.clone(),
                position: session.position,
                at,
            },
            previous_at,
            facts: std::mem::take(&mut self.facts),
            entries: std::mem::take(&mut self.appended),
            session: None,
        };
        changes::load_missing_entries(&mut self.db, &mut change).await?;
        changes::record(&mut self.db, &change).await?;
        Ok(change)
    }
}

pub(super) fn update_of(sql: &'static str, session: &Session) -> Write {
    let update = Write::new(sql)
        .bind(session.row)
        .bind(listing::search_text(session));
    with_values_of(update, session)
}

pub(super) fn with_values_of(write: Write, session: &Session) -> Write {
    write
        .bind(session.position)
        .bind(session.session_id.as_str())
        .bind(session.leaf_id.clone())
        .bind(session.depth)
        .bind(session.history_start)
        .bind(session.context_start)
        .bind(session.label.clone())
        .bind(i64::from(session.archived))
        .bind(session.details.to_stored())
        .bind(session.updated_at)
}
