//! Removing what is needed only for a while.

use super::database::Connection;
use super::{COMMIT_RETENTION_MS, Result, Store};
use crate::domain::DAY_MS;

const PODS_KEPT_MS: i64 = 60 * 60 * 1000;
const UPLOADS_KEPT_MS: i64 = 7 * DAY_MS;

impl Store {
    /// One pod calls this now and then.
    pub async fn prune(&self) -> Result<()> {
        let mut db = self.write().await?.for_bulk_work();
        for (rows, kept_ms) in [
            ("changes WHERE at", COMMIT_RETENTION_MS),
            ("pods WHERE renewed_at", PODS_KEPT_MS),
            ("uploads WHERE at", UPLOADS_KEPT_MS),
        ] {
            let delete = format!("DELETE FROM {rows} < (SELECT now_ms FROM clock) - $1");
            let delete = sqlx::query(sqlx::AssertSqlSafe(delete));
            db.execute(delete.bind(kept_ms)).await?;
        }
        let drafts = "DELETE FROM drafts WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = drafts.run AND state <> 'ended')";
        db.execute(sqlx::query(drafts)).await?;
        db.commit().await
    }

    /// After a delete, empties SQLite's log, which still holds the deleted text.
    pub async fn erase_deleted(&self) -> Result<()> {
        if !self.is_postgres() {
            let mut db = Connection::acquire(&self.writers).await?.for_bulk_work();
            db.script("PRAGMA wal_checkpoint(TRUNCATE)").await?;
        }
        Ok(())
    }
}
