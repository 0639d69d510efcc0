//! The lock of a plain turn, taken by the one statement that also writes and commits.
//!
//! The writer starts from what it remembers of the session. That statement changes nothing unless
//! the session's row is still just that, `rev` included, which proves that its runs and entries
//! are too. It is one exchange with Postgres, where a transaction takes five or six.

use sqlx::{AnyConnection, Row};

use super::connection::Connection;
use super::locked::{session_update, update_of, with_values_of};
use super::write::Write;
use super::{Backend, Locked, Result, Run, Session, Store};

/// A statement that was held up must not commit after its pod has answered that it failed.
const COMMIT_WITHIN_MS: i64 = 3000;
const RUNS_RESERVED_AT_ONCE: i64 = 64;

pub(super) struct LateLock {
    remembered: Session,
    /// The row for a new run, which the change log must name ahead of its insert.
    pub reserved_run: Option<i64>,
}

/// Under a stricter isolation, such commits would make each other fail, and plain reads too.
pub(super) async fn is_possible(connection: &mut AnyConnection) -> sqlx::Result<bool> {
    let select = "SELECT current_setting('transaction_isolation') = 'read committed' AND has_sequence_privilege('runs_id_seq', 'USAGE')";
    sqlx::query_scalar(select).fetch_one(connection).await
}

impl Store {
    pub fn locks_late(&self) -> bool {
        matches!(
            self.backend,
            Backend::Postgres {
                locks_late: true,
                ..
            }
        )
    }

    /// Serves as [`Store::lock`], except that nothing is certain until the commit succeeds, and any
    /// step may fail with [`NeedsLock`](super::StoreError::NeedsLock), having changed nothing.
    /// `runs` are the session's open ones, and `now` is about the database's time.
    pub async fn lock_late(
        &self,
        session: Session,
        runs: Vec<Run>,
        now: i64,
    ) -> Result<Option<Locked>> {
        if !self.locks_late() || session.is_damaged() {
            return Ok(None);
        }
        let mut db = Connection::acquire(&self.writers).await?;
        // Open runs are in the order of their rows, so only the first can have one from earlier.
        let reserved_run = match runs.is_empty() {
            true => self.reserve_run(&mut db).await?,
            false => None,
        };
        let mut locked = Locked::new(self, db, session.clone(), runs, now);
        locked.late = Some(LateLock {
            remembered: session,
            reserved_run,
        });
        Ok(Some(locked))
    }

    async fn reserve_run(&self, db: &mut Connection) -> Result<Option<i64>> {
        if let Some(row) = self.reserved_runs.lock().pop() {
            return Ok(Some(row));
        }
        let select = sqlx::query("SELECT nextval('runs_id_seq') FROM generate_series(1, $1)");
        let rows = db.rows(select.bind(RUNS_RESERVED_AT_ONCE)).await?;
        let mut reserved = self.reserved_runs.lock();
        for row in rows.iter().rev() {
            reserved.push(row.try_get(0)?);
        }
        Ok(reserved.pop())
    }
}

impl LateLock {
    /// Saves the session if it is as remembered, and returns the time of that. All of it is
    /// compared, since the memory may have come over NATS, which is no source of truth.
    ///
    /// It waits for no holder of the session, and the writes behind it only briefly for other rows:
    /// the server would go on waiting, and might commit, long after this pod had given up.
    pub fn update_of(&self, session: &Session, now: i64) -> Write {
        let sql = session_update!(
            "GREATEST($23, (SELECT now_ms FROM clock)), rev = rev + 1 WHERE id = (
                 SELECT id FROM sessions WHERE id = $1 AND (
                     position, session_id, leaf_id, depth, history_start, context_start, label, archived, details, updated_at, rev, tenant, key
                 ) IS NOT DISTINCT FROM ($14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26) FOR UPDATE SKIP LOCKED
             ) AND (SELECT now_ms FROM clock) < $13 RETURNING updated_at, set_config('lock_timeout', '500', true)"
        );
        let update = update_of(sql, session).bind(now + COMMIT_WITHIN_MS);
        with_values_of(update, &self.remembered)
            .bind(self.remembered.rev)
            .bind(session.key.tenant.as_str())
            .bind(session.key.as_str())
    }
}
