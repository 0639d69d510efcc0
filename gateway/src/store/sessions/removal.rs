//! Removes what a deleted session leaves in other tables, in batches.

use sqlx::{AssertSqlSafe, Row};

use crate::domain::Tenant;
use crate::store::database::Connection;
use crate::store::{Result, Store};

const ROWS_PER_BATCH: i64 = 500;
const BYTES_PER_BATCH: i64 = 8 << 20;
const SESSIONS_PER_SWEEP: i64 = 100;

/// Each table, the column that follows `session` in an index of it, and the size of a row if that can be large.
const TABLES: [(&str, &str, &str); 6] = [
    ("approvals", "id", "bytes"),
    ("search_terms", "entry_id", "0"),
    ("runs", "run_id", "0"),
    ("files", "entry_id", "0"),
    ("attachments", "entry_id", "LENGTH(content)"),
    ("entries", "id", "bytes"),
];

impl Store {
    /// Removes the rest of a deleted session, or all of a copy that has had no commit. It leaves any other session.
    pub async fn remove_remains(&self, asker: Option<&Tenant>, session: i64) -> Result<()> {
        let mut db = self.for_removal(asker).write_by_index().await?;
        let delete_copy = sqlx::query("DELETE FROM sessions WHERE id = $1 AND position = 0");
        db.execute(delete_copy.bind(session)).await?;
        let any = sqlx::query("SELECT id FROM sessions WHERE id = $1");
        let exists = db.row(any.bind(session)).await?.is_some();
        for table in TABLES.into_iter().filter(|_| !exists) {
            let mut from = String::new();
            while delete_batch(&mut db, table, session, &mut from).await? {
                db.commit().await?;
                db = self.for_removal(asker).write_by_index().await?;
            }
        }
        // If the session has been deleted since it was found, its removal is due and stays.
        let done =
            sqlx::query("DELETE FROM removals WHERE session = $1 AND (due_at > 0 OR $2 = 0)");
        db.execute(done.bind(session).bind(i64::from(exists)))
            .await?;
        db.commit().await?;
        if !exists {
            self.note_deleted();
        }
        Ok(())
    }

    /// The removals that no request has finished, because its pod died or was an older one.
    pub async fn due_removals(&self) -> Result<Vec<i64>> {
        let select = sqlx::query(
            "SELECT session FROM removals WHERE due_at <= (SELECT now_ms FROM clock) LIMIT $1",
        );
        let rows = self.for_pod().rows(select.bind(SESSIONS_PER_SWEEP)).await?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }
}

/// Returns whether the batch was full. `from` moves on, so that no batch reads the last one's dead rows.
async fn delete_batch(
    db: &mut Connection,
    (table, column, size): (&str, &str, &str),
    session: i64,
    from: &mut String,
) -> Result<bool> {
    let rows = format!("FROM {table} WHERE session = $1 AND {column} >= $2");
    let select =
        format!("SELECT {column}, CAST({size} AS BIGINT) {rows} ORDER BY {column} LIMIT $3");
    let select = sqlx::query(AssertSqlSafe(select))
        .bind(session)
        .bind(&**from);
    let found = db.rows(select.bind(ROWS_PER_BATCH)).await?;
    let (mut last, mut bytes) = (None, 0);
    for row in &found {
        if bytes < BYTES_PER_BATCH {
            (last, bytes) = (
                Some(row.try_get::<String, _>(0)?),
                bytes + row.try_get::<i64, _>(1)?,
            );
        }
    }
    let Some(last) = last else {
        return Ok(false);
    };
    let delete = sqlx::query(AssertSqlSafe(format!("DELETE {rows} AND {column} <= $3")));
    db.execute(delete.bind(session).bind(&**from).bind(&*last))
        .await?;
    *from = last;
    Ok(found.len() as i64 == ROWS_PER_BATCH || bytes >= BYTES_PER_BATCH)
}
