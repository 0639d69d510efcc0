//! Removing what is needed only for a while.

use std::sync::atomic::Ordering;
use std::time::Duration;

use claw_config::RetentionConfig;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::handle::Backend;
use super::tenants::accounts::AUTHORIZATION_MS;
use super::{COMMIT_RETENTION_MS, Result, Store};
use crate::domain::{DAY_MS, SLACK_LINK_CODE_MS};

const ACCOUNTS_KEPT_MS: i64 = 400 * DAY_MS;
const PODS_KEPT_MS: i64 = 60 * 60 * 1000;
const UPLOADS_KEPT_MS: i64 = 7 * DAY_MS;
const JOB_RUNS_KEPT_MS: i64 = 31 * DAY_MS;
/// Longer than a year, so that a yearly job still finds its conversation.
const SLACK_CONVERSATIONS_KEPT_MS: i64 = 400 * DAY_MS;
const ROWS_PER_BATCH: u64 = 2000;
const ERASE_TRIES: usize = 10;
const ERASE_PAUSE: Duration = Duration::from_millis(200);

impl Store {
    /// Deletes one batch from each table. Returns whether any has more.
    pub async fn prune(&self, retention: &RetentionConfig) -> Result<bool> {
        let (mut has_more, usage_ms) = (false, retention.usage_days() * DAY_MS);
        for (table, column, unit_ms, kept_ms) in [
            ("changes", "at", 1, COMMIT_RETENTION_MS),
            ("user_changes", "at", 1, COMMIT_RETENTION_MS),
            ("approvals", "expires_at", 1, DAY_MS),
            ("account_authorizations", "at", 1, AUTHORIZATION_MS),
            ("connected_accounts", "used_at", 1, ACCOUNTS_KEPT_MS),
            ("sign_ins", "expires_at", 1, 0),
            ("personal_tokens", "expires_at", 1, DAY_MS),
            ("http_conversations", "expires_at", 1, 0),
            ("pods", "renewed_at", 1, PODS_KEPT_MS),
            ("job_runs", "at", 1, JOB_RUNS_KEPT_MS),
            ("slack_conversations", "at", 1, SLACK_CONVERSATIONS_KEPT_MS),
            ("slack_events", "at", 1, 7 * DAY_MS),
            ("slack_link_codes", "at", 1, SLACK_LINK_CODE_MS),
            ("slack_replies", "at", 1, 7 * DAY_MS),
            ("uploads", "at", 1, UPLOADS_KEPT_MS),
            ("audit", "at", 1, retention.audit_days() * DAY_MS),
            ("token_usage", "day", DAY_MS, usage_ms),
            ("gateway_usage", "day", DAY_MS, usage_ms),
            // Counted from the month's end, so that a short retention gives no budget back.
            ("monthly_spend", "month", DAY_MS, usage_ms + 31 * DAY_MS),
            ("gateway_spend", "month", DAY_MS, usage_ms + 31 * DAY_MS),
        ] {
            let is_old = format!("{column} < ((SELECT now_ms FROM clock) - $1) / {unit_ms}");
            let delete = self.delete_some(table, &is_old, ROWS_PER_BATCH);
            let mut db = self.for_pod().write_by_index().await?;
            has_more |= db
                .execute(sqlx::query(AssertSqlSafe(delete)).bind(kept_ms))
                .await?
                == ROWS_PER_BATCH;
            db.commit().await?;
        }
        let mut db = self.for_pod().write().await?.for_bulk_work();
        let drafts = "DELETE FROM drafts WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = drafts.run AND state <> 'ended')";
        db.execute(sqlx::query(drafts)).await?;
        db.commit().await.map(|()| has_more)
    }

    /// The SQL that deletes at most `most` of the rows that meet `condition`.
    pub(super) fn delete_some(&self, table: &str, condition: &str, most: u64) -> String {
        let rows = format!("FROM {table} WHERE {condition} LIMIT {most}");
        match self.is_postgres() {
            true => format!("DELETE FROM {table} WHERE ctid = ANY (ARRAY (SELECT ctid {rows}))"),
            false => format!("DELETE FROM {table} WHERE rowid IN (SELECT rowid {rows})"),
        }
    }

    pub(super) fn note_deleted(&self) {
        if let Backend::Sqlite { has_deleted, .. } = &self.backend {
            has_deleted.store(true, Ordering::Relaxed);
        }
    }

    /// After a delete, empties SQLite's log, which still holds the deleted text. Every write waits while
    /// this waits for readers, so it tries briefly a few times. Beside an export it is left to a later call.
    pub async fn erase_deleted(&self) -> Result<()> {
        let Backend::Sqlite { has_deleted, .. } = &self.backend else {
            return Ok(());
        };
        for _ in 0..ERASE_TRIES {
            if !has_deleted.load(Ordering::Relaxed) {
                break;
            }
            let mut db = self.for_pod().writer().await?.for_bulk_work();
            let checkpoint = "PRAGMA busy_timeout = 50; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 5000";
            let is_busy = |row: &AnyRow| row.try_get::<i64, _>("busy").is_ok_and(|busy| busy != 0);
            let was_busy = db.script(checkpoint).await?.iter().any(is_busy);
            has_deleted.store(was_busy, Ordering::Relaxed);
            drop(db);
            if was_busy {
                tokio::time::sleep(ERASE_PAUSE).await;
            }
        }
        Ok(())
    }
}
