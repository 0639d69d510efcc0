//! Who did what, and when.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::Row;

use super::connection::{Connection, JsonColumns};
use super::write::Write;
use super::{Locked, Result, Store, Tenant, to_json};

/// It names sessions, messages and runs, but holds none of their text, so it can outlive them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditRecord {
    pub action: String,
    /// The credential's name.
    pub actor: String,
    pub actor_tenant: Tenant,
    /// The tenant acted in.
    pub tenant: Tenant,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_key: Option<String>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub details: Value,
}

#[derive(Serialize)]
pub struct StoredAuditRecord {
    pub id: i64,
    pub at: i64,
    #[serde(flatten)]
    pub record: AuditRecord,
}

impl Locked {
    /// The record is committed with the change, or not at all.
    pub async fn audit(&mut self, record: &AuditRecord) -> Result<()> {
        insert(&mut self.db, record).await
    }
}

impl Store {
    /// For an access that changes nothing.
    pub async fn audit(&self, record: &AuditRecord) -> Result<()> {
        let mut db = self.write().await?;
        insert(&mut db, record).await?;
        db.commit().await
    }

    /// Newest first, from below the id `before`.
    pub async fn audit_records(
        &self,
        tenant: &Tenant,
        before: i64,
        limit: i64,
    ) -> Result<Vec<StoredAuditRecord>> {
        let select = sqlx::query(
            "SELECT id, at, record FROM audit WHERE tenant = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
        );
        let rows = self
            .read_by_index()
            .await?
            .rows(select.bind(tenant.as_str()).bind(before).bind(limit))
            .await?;
        let records = rows.iter().map(|row| {
            Ok(StoredAuditRecord {
                id: row.try_get("id")?,
                at: row.try_get("at")?,
                record: row.json("record")?,
            })
        });
        records.collect()
    }
}

/// What crosses tenants goes in the records of both.
async fn insert(db: &mut Connection, record: &AuditRecord) -> Result<()> {
    let actors = Some(&record.actor_tenant).filter(|&tenant| *tenant != record.tenant);
    for tenant in [Some(&record.tenant), actors].into_iter().flatten() {
        let insert = Write::new(
            "INSERT INTO audit (tenant, at, record) VALUES ($1, (SELECT now_ms FROM clock), $2)",
        );
        db.defer(insert.bind(tenant.as_str()).bind(to_json(record)))
            .await?;
    }
    Ok(())
}
