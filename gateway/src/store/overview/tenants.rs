//! The list of tenants.

use serde::Serialize;
use sqlx::Row;

use crate::domain::{Money, Tenant};
use crate::store::tenants::budgets::spent;
use crate::store::{Result, Store};

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListedTenant {
    pub tenant: String,
    pub users: i64,
    pub sessions: i64,
    pub stored_bytes: i64,
    /// In this month.
    pub cost: Money,
    /// The newest log-in or change of a session.
    pub last_active_at: Option<i64>,
}

/// One page of the names in a table.
macro_rules! names_in {
    ($table:literal, $condition:literal) => {
        concat!(
            "SELECT tenant FROM (SELECT DISTINCT tenant FROM ",
            $table,
            " WHERE tenant > $1 AND lower(tenant) LIKE $2 ESCAPE '!'",
            $condition,
            " ORDER BY tenant LIMIT $3) AS named"
        )
    };
}

impl Store {
    /// The tenants that have a user or store anything, by name from after `after`, whose names hold `search`.
    pub async fn tenants(
        &self,
        share: &Tenant,
        search: &str,
        after: &str,
        limit: i64,
        month: i64,
    ) -> Result<Vec<ListedTenant>> {
        let select = sqlx::query(concat!(
            "SELECT tenant,
                (SELECT COUNT(*) FROM users WHERE tenant = page.tenant),
                (SELECT CAST(COALESCE(SUM(total), 0) AS BIGINT) FROM session_counts WHERE tenant = page.tenant),
                (SELECT CAST(COALESCE(SUM(bytes), 0) AS BIGINT) FROM storage_use WHERE tenant = page.tenant), ",
            spent!("$4", tenant "page.tenant"),
            ", (SELECT MAX(last_seen_at) FROM users WHERE tenant = page.tenant),
                (SELECT MAX(updated_at) FROM sessions WHERE tenant = page.tenant AND updated_at > 0)
            FROM (",
            names_in!("users", ""),
            " UNION ",
            names_in!("session_counts", " AND total > 0"),
            " UNION ",
            names_in!("storage_use", " AND bytes > 0"),
            " ORDER BY tenant LIMIT $3) AS page ORDER BY tenant"
        ));
        let literal = search
            .to_lowercase()
            .replace('!', "!!")
            .replace('%', "!%")
            .replace('_', "!_");
        let select = select
            .bind(after)
            .bind(format!("%{literal}%"))
            .bind(limit)
            .bind(month);
        let rows = self.for_reading(share).rows_by_index(select).await?;
        let tenants = rows.iter().map(|row| {
            Ok(ListedTenant {
                tenant: row.try_get(0)?,
                users: row.try_get(1)?,
                sessions: row.try_get(2)?,
                stored_bytes: row.try_get(3)?,
                cost: Money(row.try_get(4)?),
                last_active_at: row.try_get::<Option<i64>, _>(5)?.max(row.try_get(6)?),
            })
        });
        tenants.collect()
    }
}
