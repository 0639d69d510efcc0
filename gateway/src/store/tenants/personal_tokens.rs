//! Personal tokens, each under the hash of its secret.

use sqlx::Row;
use sqlx::any::AnyRow;

use crate::domain::{
    AuditRecord, Error, MAX_PERSONAL_TOKENS, PersonalToken, Scope, Tenant, UserChange,
};
use crate::store::database::Connection;
use crate::store::{Result, Store, StoreError};

macro_rules! select_where {
    ($condition:literal) => {
        sqlx::query(concat!(
            "SELECT id, tenant, user_id, label, scope, cross_tenant, parent, created_at, expires_at, used_at
            FROM personal_tokens WHERE ",
            $condition
        ))
    };
}

impl Store {
    pub async fn add_personal_token(
        &self,
        token: &PersonalToken,
        hash: &str,
        record: &AuditRecord,
    ) -> Result<()> {
        let user_id = token.user_id.as_str();
        let mut db = self.change_tokens_of(&token.tenant, user_id).await?;
        let expired =
            sqlx::query("DELETE FROM personal_tokens WHERE user_id = $1 AND expires_at <= $2");
        db.execute(expired.bind(user_id).bind(token.created_at))
            .await?;
        let rows = db.rows(select_where!("user_id = $1").bind(user_id)).await?;
        let others = rows.iter().map(read).collect::<Result<Vec<_>>>()?;
        let refuse = |why: String| Err(StoreError::Declined(Error::Invalid(why)));
        if others.len() >= MAX_PERSONAL_TOKENS {
            return refuse(format!(
                "you already have {MAX_PERSONAL_TOKENS} personal tokens: revoke one first"
            ));
        }
        if token
            .parent
            .as_ref()
            .is_some_and(|id| others.iter().all(|it| it.id != *id))
        {
            return refuse("this connection's personal token has been revoked".to_owned());
        }
        let insert = sqlx::query(
            "INSERT INTO personal_tokens (id, hash, tenant, user_id, label, scope, cross_tenant, parent, created_at, expires_at)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
        )
        .bind(token.id.as_str())
        .bind(hash)
        .bind(token.tenant.as_str())
        .bind(user_id)
        .bind(token.label.as_str())
        .bind(token.scope.name())
        .bind(i64::from(token.may_cross_tenants))
        .bind(token.parent.as_deref())
        .bind(token.created_at)
        .bind(token.expires_at);
        db.execute(insert).await?;
        self.commit_user_changes(db, &[], Some(record))
            .await
            .map(drop)
    }

    /// The read counts against `share`.
    pub async fn personal_token(
        &self,
        share: &Tenant,
        hash: &str,
    ) -> Result<Option<PersonalToken>> {
        let row = self
            .for_reading(share)
            .row(select_where!("hash = $1").bind(hash))
            .await?;
        row.as_ref().map(read).transpose()
    }

    /// Those that have not expired, newest first.
    pub async fn personal_tokens(
        &self,
        share: &Tenant,
        user_id: &str,
        now: i64,
    ) -> Result<Vec<PersonalToken>> {
        let select = select_where!("user_id = $1 AND expires_at > $2 ORDER BY created_at DESC, id");
        let rows = self
            .for_reading(share)
            .rows(select.bind(user_id).bind(now))
            .await?;
        rows.iter().map(read).collect()
    }

    pub async fn note_token_use(&self, token: &PersonalToken, now: i64) -> Result<()> {
        let update = sqlx::query("UPDATE personal_tokens SET used_at = $1 WHERE id = $2");
        self.for_commit(&token.tenant)
            .execute(update.bind(now).bind(token.id.as_str()))
            .await
    }

    /// Also revokes the tokens that it made. Returns whether the user had it. Only then is `record` stored.
    pub async fn revoke_personal_token(
        &self,
        user_id: &str,
        id: &str,
        record: &AuditRecord,
    ) -> Result<bool> {
        let delete = sqlx::query(
            "WITH RECURSIVE revoked (id) AS (
                SELECT id FROM personal_tokens WHERE user_id = $1 AND id = $2
                UNION SELECT made.id FROM personal_tokens made JOIN revoked ON made.parent = revoked.id
                    WHERE made.user_id = $1
            ) DELETE FROM personal_tokens WHERE id IN (SELECT id FROM revoked)",
        );
        let mut db = self.change_tokens_of(&record.tenant, user_id).await?;
        let was_there = db.execute(delete.bind(user_id).bind(id)).await? > 0;
        let change = was_there.then(|| UserChange::Credentials {
            user: user_id.to_owned(),
        });
        self.commit_user_changes(db, change.as_slice(), was_there.then_some(record))
            .await?;
        Ok(was_there)
    }

    /// A user's changes take turns, so that the limit is exact and no token outlives the one that made it.
    async fn change_tokens_of(&self, tenant: &Tenant, user_id: &str) -> Result<Connection> {
        let mut db = self.for_commit(tenant).write().await?;
        if self.is_postgres() {
            let lock =
                "SELECT 1 FROM pg_advisory_xact_lock(hashtext('personal_tokens'), hashtext($1))";
            db.execute(sqlx::query(lock).bind(user_id)).await?;
        }
        Ok(db)
    }
}

fn read(row: &AnyRow) -> Result<PersonalToken> {
    let scope = Scope::from_name(&row.try_get::<String, _>("scope")?);
    Ok(PersonalToken {
        id: row.try_get("id")?,
        tenant: Tenant::new(&row.try_get::<String, _>("tenant")?),
        user_id: row.try_get("user_id")?,
        label: row.try_get("label")?,
        // A scope of a later release gives the least.
        scope: scope.unwrap_or(Scope::Read),
        may_cross_tenants: row.try_get::<i64, _>("cross_tenant")? != 0,
        parent: row.try_get("parent")?,
        created_at: row.try_get("created_at")?,
        expires_at: row.try_get("expires_at")?,
        used_at: row.try_get("used_at")?,
    })
}
