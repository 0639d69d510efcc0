//! The lock of a plain turn, taken by the one statement that also writes and commits.
//!
//! The session is read without its lock. That statement then changes nothing unless the session's
//! `rev` is still the one read, which proves that all that was read since is current. It takes two
//! exchanges with Postgres, where a transaction takes five or six.

use sqlx::Row;
use sqlx::any::AnyRow;

use super::connection::{Connection, Statement};
use super::locked::{session_update, update_of};
use super::run::run_columns;
use super::run_reads::{joined_runs, session_with_open_runs};
use super::session::session_columns;
use super::write::Write;
use super::{Backend, Locked, Result, Session, SessionKey, Store};

/// A pod that was paused must not commit long after the time that its change bears.
const COMMIT_WITHIN_MS: i64 = 3000;

/// Takes further columns of the session.
macro_rules! late_read {
    ($more:literal) => {
        session_with_open_runs!(
            concat!(
                ", rev, (SELECT now_ms FROM clock) AS now_ms, current_setting('transaction_isolation') AS isolation",
                $more
            ),
            ""
        )
    };
}

pub(super) struct LateLock {
    rev: i64,
    /// An idempotency key that no run of the session has.
    pub unused_key: Option<String>,
    /// The row for a new run, which the change log must name ahead of its insert.
    pub reserved_run: Option<i64>,
}

impl Store {
    /// Serves as [`Store::lock`], except that any step may fail with
    /// [`NeedsLock`](super::StoreError::NeedsLock), having changed nothing. `None` if there is no
    /// such session, or nothing to gain.
    pub async fn lock_late(&self, key: &SessionKey) -> Result<Option<Locked>> {
        let select = sqlx::query(late_read!(""));
        self.read_for_late_lock(key, select, None).await
    }

    /// The same, for a writer that may add a run with this id.
    pub async fn lock_late_for(&self, key: &SessionKey, run_id: &str) -> Result<Option<Locked>> {
        let select = sqlx::query(late_read!(
            ", (SELECT id FROM runs WHERE session = sessions.id AND run_id = $3) AS earlier_run,
             CASE WHEN has_sequence_privilege('runs_id_seq'::regclass, 'USAGE') THEN nextval('runs_id_seq') END AS reserved_run"
        ));
        self.read_for_late_lock(key, select, Some(run_id)).await
    }

    async fn read_for_late_lock(
        &self,
        key: &SessionKey,
        select: Statement<'_>,
        run_id: Option<&str>,
    ) -> Result<Option<Locked>> {
        let Backend::Postgres {
            reads_in_transactions: false,
            ..
        } = self.backend
        else {
            return Ok(None);
        };
        let mut db = Connection::acquire(&self.writers).await?;
        let select = select.bind(key.tenant.as_str()).bind(key.as_str());
        let rows = db
            .rows(run_id.into_iter().fold(select, Statement::bind))
            .await?;
        let Some(row) = rows.first() else {
            return Ok(None);
        };
        // Under a stricter default, such commits would make each other fail, and plain reads too.
        if row.try_get::<&str, _>("isolation")? != "read committed" {
            return Ok(None);
        }
        let runs = joined_runs(&rows)?
            .into_iter()
            .map(|(run, _)| run)
            .collect();
        let session = Session::from_row(&key.tenant, row)?;
        let mut locked = Locked::new(db, session, runs, row.try_get("now_ms")?);
        locked.late = Some(LateLock::from_row(row, run_id)?);
        Ok(Some(locked))
    }
}

impl LateLock {
    fn from_row(row: &AnyRow, run_id: Option<&str>) -> Result<Self> {
        let mut lock = Self {
            rev: row.try_get("rev")?,
            unused_key: None,
            reserved_run: None,
        };
        if let Some(run_id) = run_id
            && row.try_get::<Option<i64>, _>("earlier_run")?.is_none()
        {
            lock.unused_key = Some(run_id.to_owned());
            lock.reserved_run = row.try_get("reserved_run")?;
        }
        Ok(lock)
    }

    /// Saves the session if it is as it was read. It waits for no holder of the session, and the
    /// writes behind it only briefly for other rows: the server would go on waiting, and might
    /// commit, long after this pod had given up.
    pub fn update_of(&self, session: &Session) -> Write {
        let sql = session_update!(
            ", rev = rev + 1
             WHERE id = (SELECT id FROM sessions WHERE id = $1 AND rev = $13 FOR UPDATE SKIP LOCKED)
                 AND (SELECT now_ms FROM clock) < $14 RETURNING set_config('lock_timeout', '500', true)"
        );
        update_of(sql, session)
            .bind(self.rev)
            .bind(session.updated_at + COMMIT_WITHIN_MS)
    }
}
