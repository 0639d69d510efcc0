//! The sign-ins of browsers and terminals.

use sqlx::Row;

use super::{audit, log_in_changes};
use crate::domain::{AuditRecord, Tenant};
use crate::store::{Result, Store};

/// A user's oldest end when there are more.
const MAX_SIGN_INS: i64 = 50;

/// The migration explains the fields.
#[derive(Clone)]
pub struct SignIn {
    pub id: String,
    pub tenant: Tenant,
    pub user_id: String,
    pub sealed: String,
    pub due_at: i64,
    pub held_until: i64,
    pub expires_at: i64,
}

impl Store {
    pub async fn add_sign_in(&self, sign_in: &SignIn, record: &AuditRecord) -> Result<()> {
        let trim = sqlx::query(
            "DELETE FROM sign_ins WHERE user_id = $1 AND id NOT IN
                (SELECT id FROM sign_ins WHERE user_id = $1 ORDER BY expires_at DESC LIMIT $2)",
        );
        let insert = sqlx::query(
            "INSERT INTO sign_ins (id, tenant, user_id, sealed, due_at, held_until, expires_at)
            VALUES ($1, $2, $3, $4, $5, $6, $7)",
        )
        .bind(sign_in.id.as_str())
        .bind(sign_in.tenant.as_str())
        .bind(sign_in.user_id.as_str())
        .bind(sign_in.sealed.as_str())
        .bind(sign_in.due_at)
        .bind(sign_in.held_until)
        .bind(sign_in.expires_at);
        let mut db = self.for_commit(&sign_in.tenant).write().await?;
        let trimmed = db
            .execute(trim.bind(sign_in.user_id.as_str()).bind(MAX_SIGN_INS - 1))
            .await?;
        db.execute(insert).await?;
        let change = (trimmed > 0).then(|| log_in_changes::insert(&sign_in.user_id));
        for write in Vec::from_iter(audit::inserts(record).chain(change)) {
            db.execute(write.into_statement(&[])).await?;
        }
        db.commit().await
    }

    /// The read counts against `share`.
    pub async fn sign_in(&self, share: &Tenant, id: &str) -> Result<Option<SignIn>> {
        let select = sqlx::query(
            "SELECT tenant, user_id, sealed, due_at, held_until, expires_at FROM sign_ins WHERE id = $1",
        );
        let Some(row) = self.for_reading(share).row(select.bind(id)).await? else {
            return Ok(None);
        };
        Ok(Some(SignIn {
            id: id.to_owned(),
            tenant: Tenant::new(&row.try_get::<String, _>("tenant")?),
            user_id: row.try_get("user_id")?,
            sealed: row.try_get("sealed")?,
            due_at: row.try_get("due_at")?,
            held_until: row.try_get("held_until")?,
            expires_at: row.try_get("expires_at")?,
        }))
    }

    /// Returns whether the row was still as in `old`. With `is_news`, the user's connections check it.
    pub async fn replace_sign_in(&self, old: &SignIn, new: &SignIn, is_news: bool) -> Result<bool> {
        let update = sqlx::query(
            "UPDATE sign_ins SET sealed = $1, due_at = $2, held_until = $3
            WHERE id = $4 AND due_at = $5 AND held_until = $6",
        )
        .bind(new.sealed.as_str())
        .bind(new.due_at)
        .bind(new.held_until)
        .bind(old.id.as_str())
        .bind(old.due_at)
        .bind(old.held_until);
        let mut db = self.for_commit(&old.tenant).write().await?;
        let is_replaced = db.execute(update).await? > 0;
        if is_replaced && is_news {
            db.execute(log_in_changes::insert(&old.user_id).into_statement(&[]))
                .await?;
        }
        db.commit().await.map(|()| is_replaced)
    }

    pub async fn end_sign_in(&self, sign_in: &SignIn) -> Result<()> {
        let delete = sqlx::query("DELETE FROM sign_ins WHERE id = $1").bind(sign_in.id.as_str());
        let mut db = self.for_commit(&sign_in.tenant).write().await?;
        db.execute(delete).await?;
        db.execute(log_in_changes::insert(&sign_in.user_id).into_statement(&[]))
            .await?;
        db.commit().await
    }
}
