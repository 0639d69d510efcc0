//! Everybody who has logged in by name.

use sqlx::Row;

use crate::domain::{Identity, Tenant, User};
use crate::store::database::{JsonColumns, to_json};
use crate::store::{Result, Store};

impl Store {
    pub async fn note_user(&self, identity: &Identity, tenant: &Tenant, now: i64) -> Result<()> {
        let upsert = sqlx::query(
            "INSERT INTO users (id, name, tenant, verified_email, identity, first_seen_at, last_seen_at)
            VALUES ($1, $2, $3, $4, $5, $6, $6)
            ON CONFLICT (id) DO UPDATE SET tenant = excluded.tenant, verified_email = excluded.verified_email,
                identity = excluded.identity, last_seen_at = excluded.last_seen_at",
        )
        .bind(identity.user_id())
        .bind(identity.name.as_str())
        .bind(tenant.as_str())
        .bind(identity.verified_email.as_deref())
        .bind(to_json(identity))
        .bind(now);
        self.for_commit(tenant).execute(upsert).await
    }

    /// The read counts against `share`.
    pub async fn user(&self, share: &Tenant, id: &str) -> Result<Option<User>> {
        let select = sqlx::query("SELECT tenant, identity, disabled_at FROM users WHERE id = $1");
        let Some(row) = self.for_reading(share).row(select.bind(id)).await? else {
            return Ok(None);
        };
        Ok(Some(User {
            identity: row.json("identity")?,
            tenant: Tenant::new(&row.try_get::<String, _>("tenant")?),
            is_disabled: row.try_get::<Option<i64>, _>("disabled_at")?.is_some(),
        }))
    }
}
