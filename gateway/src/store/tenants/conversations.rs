//! Where the requests of API clients belong. The ids are hashes, which `service/conversations.rs` makes.

use sqlx::Row;
use sqlx::any::AnyRow;

use crate::domain::{SessionKey, Tenant};
use crate::store::database::Statement;
use crate::store::sessions::key_from;
use crate::store::{Result, Store};

#[derive(Clone)]
pub struct Place {
    pub key: SessionKey,
    /// The entry that the next message follows, or `None` at the start.
    pub leaf_id: Option<String>,
    /// Whether the session holds nothing but what the client's history does.
    pub is_whole: bool,
}

macro_rules! insert {
    ($on_conflict:literal) => {
        sqlx::query(concat!(
            "INSERT INTO http_conversations (tenant, id, key, leaf_id, is_whole, fingerprint, expires_at)
            VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (tenant, id) DO UPDATE SET ",
            $on_conflict
        ))
    };
}

impl Store {
    pub async fn place(&self, tenant: &Tenant, id: &str) -> Result<Option<Place>> {
        let select = sqlx::query(
            "SELECT tenant, key, leaf_id, is_whole FROM http_conversations WHERE tenant = $1 AND id = $2",
        );
        let row = self
            .for_commit(tenant)
            .row(select.bind(tenant.as_str()).bind(id))
            .await?;
        row.as_ref().map(place_from).transpose()
    }

    pub async fn set_place(&self, id: &str, place: &Place, expires_at: i64) -> Result<()> {
        let upsert = insert!("key = $3, leaf_id = $4, is_whole = $5, expires_at = $7");
        let upsert = bind(upsert, id, place, "", expires_at);
        self.for_commit(&place.key.tenant).execute(upsert).await
    }

    /// Stores the place unless `id` has one. Returns the one that it has then, and that one's fingerprint.
    pub async fn claim_place(
        &self,
        id: &str,
        place: &Place,
        fingerprint: &str,
        expires_at: i64,
    ) -> Result<(Place, String)> {
        let upsert =
            insert!("expires_at = $7 RETURNING tenant, key, leaf_id, is_whole, fingerprint");
        let mut db = self.for_commit(&place.key.tenant).write().await?;
        let row = db
            .only_row(bind(upsert, id, place, fingerprint, expires_at))
            .await?;
        db.commit().await?;
        Ok((place_from(&row)?, row.try_get("fingerprint")?))
    }
}

fn bind<'a>(
    insert: Statement<'a>,
    id: &str,
    place: &Place,
    fingerprint: &str,
    expires_at: i64,
) -> Statement<'a> {
    insert
        .bind(place.key.tenant.as_str().to_owned())
        .bind(id.to_owned())
        .bind(place.key.as_str().to_owned())
        .bind(place.leaf_id.clone())
        .bind(i64::from(place.is_whole))
        .bind(fingerprint.to_owned())
        .bind(expires_at)
}

fn place_from(row: &AnyRow) -> Result<Place> {
    Ok(Place {
        key: key_from(row)?,
        leaf_id: row.try_get("leaf_id")?,
        is_whole: row.try_get::<i64, _>("is_whole")? == 1,
    })
}
