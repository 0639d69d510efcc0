//! The one lock. Every change to a session is a transaction that first raises the row's `rev`,
//! and reads anything else only afterwards, so it sees all that earlier holders of the lock did.

use std::time::Instant;

use sqlx::Row;
use sqlx::any::AnyRow;

use super::connection::Connection;
use super::late_lock::LateLock;
use super::session::session_columns;
use super::write::Write;
use super::{
    Assignment, Backend, Change, Fact, Result, Run, Session, SessionKey, Store, StoreError,
    changes, listing, run_reads, to_json,
};
use crate::transcript::{Entry, new_id};

/// A session under its lock. Nothing is kept unless [`Locked::commit`] is called.
pub struct Locked {
    pub session: Session,
    /// The runs that have not ended, in the order accepted.
    pub(super) runs: Vec<Run>,
    pub(super) db: Connection,
    /// The database's time at `locked_at`.
    pub(super) now: i64,
    locked_at: Instant,
    pub(super) facts: Vec<Fact>,
    pub(super) appended: Vec<Entry>,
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
            ", rev, (SELECT now_ms FROM clock) AS now_ms"
        )
    };
}

macro_rules! session_update {
    ($rest:literal) => {
        concat!(
            "UPDATE sessions SET position = $2, session_id = $3, leaf_id = $4, depth = $5, history_start = $6,
                 context_start = $7, label = $8, archived = $9, search_text = $10, details = $11, updated_at = $12",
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
            Some(row) => Locked::load(db, key, &row).await.map(Some),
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
        Locked::load(db, key, &row).await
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
    /// `now` is the database's time, just read.
    pub(super) fn new(db: Connection, session: Session, runs: Vec<Run>, now: i64) -> Self {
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
            assigned: Vec::new(),
        }
    }

    async fn load(db: Connection, key: &SessionKey, row: &AnyRow) -> Result<Self> {
        let session = Session::from_row(&key.tenant, row)?;
        let mut locked = Self::new(db, session, Vec::new(), row.try_get("now_ms")?);
        locked.is_new = row.try_get::<i64, _>("rev")? == 0;
        if locked.session.is_busy() {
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
        let change = if self.facts.is_empty() {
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
        match &self.late {
            Some(_) if change.is_none() => return Err(StoreError::NeedsLock),
            Some(late) => self.db.commit_behind(late.update_of(&self.session)).await?,
            None => self.db.commit().await?,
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
                .defer(update_of(session_update!(" WHERE id = $1"), session))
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
            session: (!self.deleted).then(|| session.clone()),
        };
        changes::load_missing_entries(&mut self.db, &mut change).await?;
        changes::record(&mut self.db, &change).await?;
        Ok(change)
    }
}

pub(super) fn update_of(sql: &'static str, session: &Session) -> Write {
    Write::new(sql)
        .bind(session.row)
        .bind(session.position)
        .bind(session.session_id.as_str())
        .bind(session.leaf_id.clone())
        .bind(session.depth)
        .bind(session.history_start)
        .bind(session.context_start)
        .bind(session.label.clone())
        .bind(i64::from(session.archived))
        .bind(listing::search_text(session))
        .bind(to_json(&session.details))
        .bind(session.updated_at)
}
