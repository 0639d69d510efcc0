//! The bytes that each tenant stores. Triggers add up those of its sessions and its blobs.

use sqlx::Row;

use super::budgets::tokens_today;
use crate::domain::{Limit, Tenant};
use crate::store::database::Connection;
use crate::store::{Result, Store, StoreError};

/// What a tenant has of the things that are limited on all pods together.
pub struct TenantUse {
    pub tenant: Tenant,
    pub stored_bytes: i64,
    pub turns: i64,
    pub tokens_today: i64,
}

/// Locks the session's row. Returns whether there is one.
pub async fn add_to_session(db: &mut Connection, session: i64, bytes: i64) -> Result<bool> {
    let update = sqlx::query(
        "UPDATE sessions SET stored_bytes = CASE WHEN stored_bytes + $2 > 0 THEN stored_bytes + $2 ELSE 0 END WHERE id = $1",
    );
    Ok(db.execute(update.bind(session).bind(bytes)).await? == 1)
}

/// Fails if the tenant stores more than `max_bytes`, with what this transaction has written.
pub async fn check(db: &mut Connection, tenant: &Tenant, max_bytes: Option<u64>) -> Result<()> {
    let Some(max_bytes) = max_bytes else {
        return Ok(());
    };
    let select = sqlx::query(
        "SELECT CAST(COALESCE(SUM(bytes), 0) AS BIGINT) FROM storage_use WHERE tenant = $1",
    );
    let stored: i64 = db
        .only_row(select.bind(tenant.as_str()))
        .await?
        .try_get(0)?;
    let fits = i128::from(stored) <= max_bytes.into();
    fits.then_some(())
        .ok_or(StoreError::Limit(Limit::MaxStorageBytes))
}

impl Store {
    /// For every tenant that stores anything, or has used tokens today.
    pub async fn tenant_use(&self) -> Result<Vec<TenantUse>> {
        // Each table is read once. A subquery for each tenant would read all tenants' rows each time, until Postgres has statistics.
        let select = sqlx::query(concat!(
            "SELECT tenant, CAST(SUM(bytes) AS BIGINT), CAST(SUM(turns) AS BIGINT), CAST(SUM(tokens) AS BIGINT) FROM (
                SELECT tenant, bytes, 0 AS turns, 0 AS tokens FROM storage_use
                UNION ALL SELECT tenant, 0, 1, 0 FROM runs WHERE state <> 'ended' AND state = 'running' AND kind <> 'background'
                UNION ALL SELECT tenant, 0, 0, tokens FROM ",
            tokens_today!(),
            ") AS uses GROUP BY tenant",
        ));
        let rows = self.for_pod().rows_by_index(select).await?;
        let tenants = rows.iter().map(|row| {
            Ok(TenantUse {
                tenant: Tenant::new(row.try_get(0)?),
                stored_bytes: row.try_get(1)?,
                turns: row.try_get(2)?,
                tokens_today: row.try_get(3)?,
            })
        });
        tenants.collect()
    }
}
