//! The sign-ins of browsers and terminals.

use sqlx::Row;

use crate::domain::{AuditRecord, Caller, Tenant, UserChange};
use crate::store::database::Connection;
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

impl SignIn {
    fn change(&self) -> UserChange {
        UserChange::Credentials {
            user: self.user_id.clone(),
        }
    }
}

/// Gives the user's credentials their new tenant, so that its erasure takes them.
pub(super) async fn follow_user(db: &mut Connection, user: &Caller) -> Result<()> {
    for update in [
        "UPDATE sign_ins SET tenant = $1 WHERE user_id = $2",
        "UPDATE personal_tokens SET tenant = $1 WHERE user_id = $2",
        "UPDATE slack_links SET tenant = $1 WHERE user_id = $2",
        // These are encrypted for the old tenant's name.
        "DELETE FROM connected_accounts WHERE tenant <> $1 AND user_id = $2",
        "DELETE FROM account_authorizations WHERE tenant <> $1 AND user_id = $2",
    ] {
        db.execute(
            sqlx::query(update)
                .bind(user.tenant.as_str())
                .bind(user.owner.as_str()),
        )
        .await?;
    }
    Ok(())
}

/// Has the user's other browsers ask the provider now, since they would be refused with the old groups.
pub(super) async fn make_due(db: &mut Connection, user: &Caller) -> Result<()> {
    let update = sqlx::query(
        "UPDATE sign_ins SET due_at = (SELECT now_ms FROM clock) - 1000
        WHERE user_id = $1 AND held_until = 0 AND due_at > (SELECT now_ms FROM clock) AND due_at < expires_at",
    );
    db.execute(update.bind(user.owner.as_str())).await.map(drop)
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
        let change = (trimmed > 0).then(|| sign_in.change());
        self.commit_user_changes(db, change.as_slice(), Some(record))
            .await
            .map(drop)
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
        let change = (is_replaced && is_news).then(|| old.change());
        self.commit_user_changes(db, change.as_slice(), None)
            .await?;
        Ok(is_replaced)
    }

    pub async fn end_sign_in(&self, sign_in: &SignIn) -> Result<()> {
        let delete = sqlx::query("DELETE FROM sign_ins WHERE id = $1").bind(sign_in.id.as_str());
        let mut db = self.for_commit(&sign_in.tenant).write().await?;
        db.execute(delete).await?;
        self.commit_user_changes(db, &[sign_in.change()], None)
            .await
            .map(drop)
    }
}
