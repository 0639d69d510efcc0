//! The membership table.

use sqlx::Row;

use super::handle::Backend;
use super::{Result, Store};
use crate::clock;

impl Store {
    /// Renews a pod's row. Returns the pods that take new runs, in order, and the database's time.
    pub async fn renew(
        &self,
        id: &str,
        draining: bool,
        lease_ms: i64,
    ) -> Result<(Vec<String>, i64)> {
        let Backend::Postgres { membership } = &self.backend else {
            // The file lock proves that no other pod lives, without a write to disk each second.
            let pods = Vec::from_iter((!draining).then(|| id.to_owned()));
            return Ok((pods, clock::now_ms()));
        };
        let mut db = self.write_on(membership).await?;
        let upsert = sqlx::query(
            "INSERT INTO pods (id, renewed_at, draining) VALUES ($1, (SELECT now_ms FROM clock), $2)
             ON CONFLICT (id) DO UPDATE SET renewed_at = excluded.renewed_at, draining = excluded.draining",
        );
        db.execute(upsert.bind(id).bind(i64::from(draining)))
            .await?;
        db.commit().await?;

        let select = sqlx::query(
            "SELECT id, renewed_at, draining, (SELECT now_ms FROM clock) AS now_ms FROM pods ORDER BY id",
        );
        let rows = self.read_on(membership).await?.rows(select).await?;
        let first = rows.first().ok_or(sqlx::Error::RowNotFound)?;
        let (mut pods, now): (_, i64) = (Vec::new(), first.try_get("now_ms")?);
        for row in &rows {
            let is_live = now - row.try_get::<i64, _>("renewed_at")? <= lease_ms;
            if is_live && row.try_get::<i64, _>("draining")? != 1 {
                pods.push(row.try_get("id")?);
            }
        }
        Ok((pods, now))
    }

    pub async fn leave(&self, id: &str) -> Result<()> {
        let delete = sqlx::query("DELETE FROM pods WHERE id = $1");
        self.execute(delete.bind(id)).await
    }
}
