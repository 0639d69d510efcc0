//! The membership table.

use sqlx::Row;

use super::handle::Backend;
use super::{Result, Store};
use crate::clock;

/// The first version of the schema that has blobs.
const WITH_BLOBS: i64 = 5;

#[derive(Clone)]
pub struct LivePod {
    pub id: String,
    pub reads_blobs: bool,
}

impl Store {
    /// Renews a pod's row. Returns the pods that take new runs, in order, and the database's time.
    pub async fn renew(
        &self,
        id: &str,
        draining: bool,
        lease_ms: i64,
    ) -> Result<(Vec<LivePod>, i64)> {
        let Backend::Postgres {
            membership,
            renewed,
        } = &self.backend
        else {
            // The file lock proves that no other pod lives, without a write to disk each second.
            let pods = Vec::from_iter((!draining).then(|| LivePod {
                id: id.to_owned(),
                reads_blobs: true,
            }));
            return Ok((pods, clock::now_ms()));
        };
        let access = self.for_pod_on(membership);
        let upsert = sqlx::query(
            "INSERT INTO pods (id, renewed_at, draining, schema_version) VALUES ($1, (SELECT now_ms FROM clock), $2, $3)
             ON CONFLICT (id) DO UPDATE SET renewed_at = excluded.renewed_at, draining = excluded.draining",
        );
        let renewing = async {
            let mut db = access.write().await?;
            db.execute(upsert.bind(id).bind(i64::from(draining)).bind(WITH_BLOBS))
                .await?;
            db.commit().await
        };
        // This write is made each second, so it is the first to meet a fail-over.
        let servers = membership.servers();
        let renewal = tokio::select! {
            renewal = renewing => renewal,
            never = servers.search_while_waiting() => match never {},
        };
        renewal.inspect_err(|_| servers.distrust_connections())?;
        *renewed.lock() = std::time::Instant::now();

        let select = sqlx::query(
            "SELECT id, renewed_at, draining, schema_version, (SELECT now_ms FROM clock) AS now_ms,
                (SELECT total FROM user_change_count) AS user_changes FROM pods ORDER BY id",
        );
        let rows = access.rows(select).await?;
        let first = rows.first().ok_or(sqlx::Error::RowNotFound)?;
        self.note_user_change(first.try_get("user_changes")?);
        let (mut pods, now): (_, i64) = (Vec::new(), first.try_get("now_ms")?);
        for row in &rows {
            let is_live = now - row.try_get::<i64, _>("renewed_at")? <= lease_ms;
            if is_live && row.try_get::<i64, _>("draining")? != 1 {
                pods.push(LivePod {
                    id: row.try_get("id")?,
                    reads_blobs: row.try_get::<i64, _>("schema_version")? >= WITH_BLOBS,
                });
            }
        }
        Ok((pods, now))
    }

    pub async fn leave(&self, id: &str) -> Result<()> {
        let delete = sqlx::query("DELETE FROM pods WHERE id = $1");
        self.for_pod().execute(delete.bind(id)).await
    }
}
