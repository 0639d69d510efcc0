//! Who did what, and when.

use serde::Serialize;
use sqlx::Row;

use crate::domain::{AuditRecord, Tenant};
use crate::store::database::{JsonColumns, Write, to_json};
use crate::store::{Result, Store};

#[derive(Serialize, schemars::JsonSchema)]
pub struct StoredAuditRecord {
    pub id: i64,
    pub at: i64,
    #[serde(flatten)]
    pub record: AuditRecord,
}

impl Store {
    /// For an access that changes nothing.
    pub async fn audit(&self, record: &AuditRecord) -> Result<()> {
        self.for_commit(&record.actor_tenant)
            .write_all(inserts(record))
            .await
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
        let select = select.bind(tenant.as_str()).bind(before).bind(limit);
        let rows = self.for_reading(tenant).rows_by_index(select).await?;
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

/// What is done in another tenant goes in the records of both.
pub fn inserts(record: &AuditRecord) -> impl Iterator<Item = Write> {
    let insert =
        "INSERT INTO audit (tenant, at, record) SELECT $1, now_ms, $2 FROM clock WHERE TRUE";
    let actors = Some(&record.actor_tenant).filter(|&tenant| *tenant != record.tenant);
    let tenants = [&record.tenant].into_iter().chain(actors);
    let json = to_json(record);
    tenants.map(move |tenant| Write::new(insert).bind(tenant.as_str()).bind(&*json))
}
