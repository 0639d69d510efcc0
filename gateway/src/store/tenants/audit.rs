//! Who did what, and when.

use serde::Serialize;
use sqlx::Row;
use sqlx::any::AnyRow;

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
        rows.iter().map(record_from).collect()
    }

    /// The same for all tenants, or for one. A record that two tenants have comes twice, so each has its
    /// row's tenant with it. The read counts against `share`.
    pub async fn audit_records_of_all(
        &self,
        share: &Tenant,
        tenant: Option<&str>,
        before: i64,
        limit: i64,
    ) -> Result<Vec<(Tenant, StoredAuditRecord)>> {
        let select = sqlx::query(match tenant {
            Some(_) => {
                "SELECT id, tenant, at, record FROM audit WHERE id < $1 AND tenant = $3 ORDER BY id DESC LIMIT $2"
            }
            None => {
                "SELECT id, tenant, at, record FROM audit WHERE id < $1 AND $3 IS NULL ORDER BY id DESC LIMIT $2"
            }
        });
        let select = select.bind(before).bind(limit).bind(tenant);
        let rows = self.for_reading(share).rows_by_index(select).await?;
        let with_tenant =
            |row: &AnyRow| Ok((Tenant::new(row.try_get("tenant")?), record_from(row)?));
        rows.iter().map(with_tenant).collect()
    }
}

fn record_from(row: &AnyRow) -> Result<StoredAuditRecord> {
    Ok(StoredAuditRecord {
        id: row.try_get("id")?,
        at: row.try_get("at")?,
        record: row.json("record")?,
    })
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
