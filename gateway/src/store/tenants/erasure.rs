//! Removes all that a tenant has. The table `erasures` holds the tenants that are not finished.

use sqlx::{AssertSqlSafe, Row};

use super::tables::{OnErase, TENANT_TABLES};
use crate::domain::{AuditRecord, SessionKey, Tenant, UserChange};
use crate::store::sessions::key_from;
use crate::store::{Result, Store};

const SESSIONS_PER_READ: i64 = 20;
const ROWS_PER_BATCH: u64 = 500;
/// So that a pod which is late takes nothing that was stored after the erasure.
const IS_UNDER_WAY: &str = "EXISTS (SELECT 1 FROM erasures WHERE name = $1)";

impl Store {
    /// Audit records do not count, since naming a tenant makes one.
    pub async fn has_anything(&self, tenant: &Tenant) -> Result<bool> {
        let tables = TENANT_TABLES
            .iter()
            .filter(|it| !matches!(it.0, "audit" | "runs"));
        let tests =
            tables.map(|(table, ..)| format!("EXISTS (SELECT 1 FROM {table} WHERE tenant = $1)"));
        let select = format!(
            "SELECT now_ms FROM clock WHERE {IS_UNDER_WAY} OR {}",
            Vec::from_iter(tests).join(" OR ")
        );
        let select = sqlx::query(AssertSqlSafe(select)).bind(tenant.as_str());
        Ok(self.for_bulk(tenant).row(select).await?.is_some())
    }

    /// Returns the number of the change.
    pub async fn begin_erasure(&self, record: &AuditRecord) -> Result<i64> {
        let mut db = self.for_commit(&record.actor_tenant).write().await?;
        let insert = sqlx::query(
            "INSERT INTO erasures (name, started_at) SELECT $1, now_ms FROM clock WHERE TRUE ON CONFLICT DO NOTHING",
        );
        db.execute(insert.bind(record.tenant.as_str())).await?;
        self.commit_user_changes(db, &[UserChange::Blocks], Some(record))
            .await
    }

    /// Some of the tenant's sessions, unfinished forks included, and their rows.
    pub async fn sessions_to_erase(&self, tenant: &Tenant) -> Result<Vec<(SessionKey, i64)>> {
        let select = format!(
            "SELECT tenant, key, id FROM sessions WHERE tenant = $1 AND {IS_UNDER_WAY} LIMIT $2"
        );
        let select = sqlx::query(AssertSqlSafe(select))
            .bind(tenant.as_str())
            .bind(SESSIONS_PER_READ);
        let rows = self.for_bulk(tenant).rows(select).await?;
        rows.iter()
            .map(|row| Ok((key_from(row)?, row.try_get("id")?)))
            .collect()
    }

    /// Deletes what is left once the tenant's sessions are gone, in batches.
    pub async fn erase_rows(&self, tenant: &Tenant) -> Result<()> {
        for &(table, on_erase, _) in TENANT_TABLES {
            let (most, kept) = match on_erase {
                OnErase::Delete(most) => (most, "1 = 0"),
                OnErase::DeleteExcept(kept) => (ROWS_PER_BATCH, kept),
                OnErase::WithSession => continue,
            };
            let delete = self.delete_some(
                table,
                &format!("tenant = $1 AND NOT ({kept}) AND {IS_UNDER_WAY}"),
                most,
            );
            let mut deleted = most;
            while deleted == most {
                let mut db = self.for_bulk(tenant).write_by_index().await?;
                deleted = db
                    .execute(sqlx::query(AssertSqlSafe(delete.clone())).bind(tenant.as_str()))
                    .await?;
                db.commit().await?;
            }
        }
        self.note_deleted();
        Ok(())
    }

    pub async fn end_erasure(&self, tenant: &Tenant) -> Result<i64> {
        let mut db = self.for_commit(tenant).write().await?;
        for write in [
            "UPDATE users SET former_tenant = NULL WHERE former_tenant = $1",
            "DELETE FROM erasures WHERE name = $1",
        ] {
            db.execute(sqlx::query(write).bind(tenant.as_str())).await?;
        }
        let change = UserChange::Erased {
            tenant: tenant.clone(),
        };
        self.commit_user_changes(db, &[change], None).await
    }
}
