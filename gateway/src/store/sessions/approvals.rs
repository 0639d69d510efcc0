//! Reading approvals.

use sqlx::any::AnyRow;

use super::row::key_from;
use crate::domain::{Approval, SessionKey, Tenant};
use crate::store::database::{Connection, JsonColumns};
use crate::store::{Result, Store};

/// A list ends at whichever of these it reaches first.
const LISTED: i64 = 1000;
const LISTED_BYTES: i64 = 4 << 20;

impl Store {
    /// Up to two approvals whose ids start with `start`, which has only hexadecimal digits and hyphens.
    pub async fn approvals_by_id(
        &self,
        tenant: &Tenant,
        start: &str,
    ) -> Result<Vec<(SessionKey, Approval)>> {
        let select = sqlx::query(
            "SELECT approvals.tenant, key, record FROM approvals JOIN sessions ON sessions.id = approvals.session
            WHERE approvals.tenant = $1 AND approvals.id >= $2 AND approvals.id < $3 LIMIT 2",
        );
        let select = select
            .bind(tenant.as_str())
            .bind(start)
            .bind(format!("{start}g"));
        let rows = self.for_commit(tenant).rows_by_index(select).await?;
        rows.iter().filter_map(with_key).collect()
    }

    /// The undecided ones, oldest first. `owner` and `key` narrow the list.
    pub async fn pending_approvals(
        &self,
        tenant: &Tenant,
        owner: Option<&str>,
        key: Option<&SessionKey>,
    ) -> Result<Vec<(SessionKey, Approval)>> {
        // The run is checked because a pod of version 0.1.0 ends it without resolving its approvals.
        // `+ 0` keeps Postgres from reading every tenant's rows through the index on that column.
        let select = sqlx::query(
            "SELECT approvals.tenant, key, record FROM (
                SELECT approvals.id, key, SUM(bytes) OVER earlier AS total, ROW_NUMBER() OVER earlier AS number
                FROM approvals JOIN runs ON runs.id = approvals.run JOIN sessions ON sessions.id = approvals.session
                WHERE approvals.tenant = $1 AND is_pending = 1 AND approvals.owner = COALESCE($2, approvals.owner)
                    AND key = COALESCE($3, key) AND ended_at IS NULL AND abort_cause IS NULL
                WINDOW earlier AS (ORDER BY expires_at + 0, run, place)
            ) AS found JOIN approvals ON approvals.tenant = $1 AND approvals.id = found.id
            WHERE number <= $4 AND total <= $5 ORDER BY number",
        );
        let select = select
            .bind(tenant.as_str())
            .bind(owner)
            .bind(key.map(SessionKey::as_str));
        let rows = self
            .for_reading(tenant)
            .rows_by_index(select.bind(LISTED).bind(LISTED_BYTES))
            .await?;
        rows.iter().filter_map(with_key).collect()
    }

    pub(super) async fn approvals_of_wait(
        &self,
        tenant: &Tenant,
        run: i64,
        wait: i64,
    ) -> Result<Vec<Approval>> {
        let select =
            sqlx::query("SELECT record FROM approvals WHERE run = $1 AND wait = $2 ORDER BY place");
        let rows = self
            .for_commit(tenant)
            .rows_by_index(select.bind(run).bind(wait))
            .await?;
        // A damaged one is left out, so that its run can still end. Its call never starts.
        Ok(rows
            .iter()
            .filter_map(|row| row.json_or("record", || None).flatten())
            .collect())
    }
}

pub(super) async fn find(
    db: &mut Connection,
    tenant: &Tenant,
    id: &str,
) -> Result<Option<Approval>> {
    let select = sqlx::query("SELECT record FROM approvals WHERE tenant = $1 AND id = $2");
    let row = db.row(select.bind(tenant.as_str()).bind(id)).await?;
    Ok(row.and_then(|row| row.json_or("record", || None).flatten()))
}

/// A damaged one is left out, so that the others can still be listed and decided.
fn with_key(row: &AnyRow) -> Option<Result<(SessionKey, Approval)>> {
    let approval = row.json_or("record", || None).flatten()?;
    Some(key_from(row).map(|key| (key, approval)))
}
