//! The calls that each user always allows.

use sqlx::Row;

use super::audit;
use crate::domain::{AuditRecord, MAX_STANDING_APPROVALS, StandingApproval, Tenant};
use crate::store::{Result, Store};

impl Store {
    /// Returns whether the person always allows this call, and counts the use.
    pub async fn use_standing_approval(
        &self,
        tenant: &Tenant,
        person: &str,
        fingerprint: &str,
    ) -> Result<bool> {
        let update = sqlx::query(
            "UPDATE standing_approvals SET uses = uses + 1, used_at = (SELECT now_ms FROM clock)
            WHERE tenant = $1 AND person = $2 AND fingerprint = $3",
        );
        let mut db = self.for_commit(tenant).write().await?;
        let found = db
            .execute(update.bind(tenant.as_str()).bind(person).bind(fingerprint))
            .await?;
        db.commit().await.map(|()| found > 0)
    }

    /// Newest first.
    pub async fn standing_approvals(
        &self,
        tenant: &Tenant,
        person: &str,
    ) -> Result<Vec<StandingApproval>> {
        let select = sqlx::query(
            "SELECT id, agent, shown, created_at, used_at, uses FROM standing_approvals
            WHERE tenant = $1 AND person = $2 ORDER BY created_at DESC, id LIMIT $3",
        );
        let select = select
            .bind(tenant.as_str())
            .bind(person)
            .bind(MAX_STANDING_APPROVALS as i64);
        let rows = self.for_reading(tenant).rows(select).await?;
        let approvals = rows.iter().map(|row| {
            Ok(StandingApproval {
                id: row.try_get("id")?,
                agent: row.try_get("agent")?,
                shown: row.try_get("shown")?,
                created_at: row.try_get("created_at")?,
                used_at: row.try_get("used_at")?,
                uses: row.try_get("uses")?,
            })
        });
        approvals.collect()
    }

    /// Returns whether the person had it. Only then is `record` stored.
    pub async fn revoke_standing_approval(
        &self,
        person: &str,
        id: &str,
        record: &AuditRecord,
    ) -> Result<bool> {
        let delete = sqlx::query(
            "DELETE FROM standing_approvals WHERE tenant = $1 AND person = $2 AND id = $3",
        );
        let mut db = self.for_commit(&record.tenant).write().await?;
        let was_there = db
            .execute(delete.bind(record.tenant.as_str()).bind(person).bind(id))
            .await?
            > 0;
        for insert in Vec::from_iter(audit::inserts(record).filter(|_| was_there)) {
            db.execute(insert.into_statement(&[])).await?;
        }
        db.commit().await.map(|()| was_there)
    }
}
