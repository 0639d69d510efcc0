//! The one way in which a session is changed: all of a decision's changes, if the session is still
//! as the decision saw it. On Postgres that is one statement, so no lock is held across a round trip.

use std::time::Instant;

use super::prepared::{Committed, Prepared, fixed_time};
use crate::domain::{Changes, SessionState, TreeChange};
use crate::store::database::{Batch, Connection, Outcome, STATEMENT_LIMIT};
use crate::store::{Result, Store};

/// A commit with more text than this is not made in a group.
const GROUPED_BYTES: usize = 64 << 10;
/// A switch of branch that moves more entries than this counts as bulk work.
const BULK_ENTRIES: i64 = 500;

impl Store {
    /// `before` is the state that the changes were decided on. `now` is about the database's time.
    pub async fn commit(
        &self,
        before: &SessionState,
        changes: Changes,
        now: i64,
    ) -> Result<Committed> {
        let called = Instant::now();
        let clock = || now + called.elapsed().as_millis() as i64;
        let (session, tenant) = (&before.session, &before.session.key.tenant);
        if self.groups.is_some()
            && session.is_stored()
            && changes.tree.is_none()
            && fixed_time(before, &changes).is_none()
        {
            let committed = self.commit_in_group(before, changes, clock).await;
            return committed.inspect_err(|_| self.for_commit(tenant).note_failure());
        }
        let access = match &changes.tree {
            Some(TreeChange::Switch(to))
                if session.depth + to.depth - 2 * to.shared_depth > BULK_ENTRIES =>
            {
                self.for_bulk(tenant)
            }
            _ => self.for_commit(tenant),
        };
        let db = access.write_in_one_statement().await?;
        commit_on(self, db, before, changes, clock()).await
    }

    /// It is made by itself if no other is under way, or if it has a write that groups do not make.
    async fn commit_in_group(
        &self,
        before: &SessionState,
        changes: Changes,
        clock: impl Fn() -> i64,
    ) -> Result<Committed> {
        let (access, mut _turn) = (self.for_commit(&before.session.key.tenant), None);
        let (prepared, mut batch) = Prepared::new(self, before, changes, clock());
        if batch.can_be_grouped() && batch.text_bytes() <= GROUPED_BYTES {
            batch.0.insert(0, prepared.guard(clock(), STATEMENT_LIMIT));
            match access
                .join_group(batch.0, Some(before.session.row), prepared.counts_runs())
                .await?
            {
                Outcome::Rows(rows) => {
                    return prepared.finish(rows.first().ok_or(sqlx::Error::RowNotFound)?);
                }
                // The guard is made again, with a new deadline.
                Outcome::Alone(mut writes, turn) => {
                    (batch, _turn) = (Batch(writes.split_off(1)), turn)
                }
            }
        }
        let db = access.write_in_one_statement().await?;
        prepared.run(batch, db, clock()).await
    }
}

/// The same on a given connection, whose transaction it ends.
pub async fn commit_on(
    store: &Store,
    db: Connection,
    before: &SessionState,
    changes: Changes,
    now: i64,
) -> Result<Committed> {
    let (prepared, batch) = Prepared::new(store, before, changes, now);
    prepared.run(batch, db, now).await
}
