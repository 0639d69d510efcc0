//! The membership table.

use sqlx::Row;

use super::connection::Connection;
use super::{Backend, Result, Store};
use crate::clock;

const FORGET_AFTER_MS: i64 = 60 * 60 * 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub id: String,
    pub renewed_at: i64,
    pub draining: bool,
}

impl Store {
    /// Renews a pod's row. Returns every pod's, and the database's time.
    pub async fn renew(&self, id: &str, draining: bool) -> Result<(Vec<Pod>, i64)> {
        let Backend::Postgres { membership, .. } = &self.backend else {
            // The file lock proves that no other pod lives, without a write to disk each second.
            let now = clock::now_ms();
            return Ok((
                vec![Pod {
                    id: id.to_owned(),
                    renewed_at: now,
                    draining,
                }],
                now,
            ));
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
        let now = rows
            .first()
            .ok_or(sqlx::Error::RowNotFound)?
            .try_get("now_ms")?;
        let pods = rows.iter().map(|row| {
            Ok(Pod {
                id: row.try_get("id")?,
                renewed_at: row.try_get("renewed_at")?,
                draining: row.try_get::<i64, _>("draining")? == 1,
            })
        });
        Ok((pods.collect::<Result<_>>()?, now))
    }

    pub async fn leave(&self, id: &str) -> Result<()> {
        let mut db = self.write().await?;
        db.execute(sqlx::query("DELETE FROM pods WHERE id = $1").bind(id))
            .await?;
        db.commit().await
    }
}

pub(super) async fn prune(db: &mut Connection) -> Result<()> {
    let delete = sqlx::query("DELETE FROM pods WHERE renewed_at < (SELECT now_ms FROM clock) - $1");
    db.execute(delete.bind(FORGET_AFTER_MS)).await.map(drop)
}
