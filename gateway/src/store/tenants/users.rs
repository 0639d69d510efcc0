//! Everybody who has logged in by name, and who is disabled.

use std::collections::BTreeSet;

use serde_json::json;
use sqlx::Row;

use super::sign_ins;
use crate::domain::{
    AuditRecord, Caller, Identity, IdentitySource, SessionKey, Tenant, User, UserChange,
};
use crate::store::database::{Connection, JsonColumns, to_json};
use crate::store::sessions::key_from;
use crate::store::{Result, Store};

impl Store {
    /// Records a log-in. `before` is the user as they were stored, and `change` is for the other pods.
    /// Returns the tenant in which the user has sessions that they no longer see, if that is news.
    pub async fn note_user(
        &self,
        identity: &Identity,
        caller: &Caller,
        before: Option<&User>,
        change: Option<UserChange>,
    ) -> Result<Option<String>> {
        let tenant = &caller.tenant;
        let mut db = self.for_commit(tenant).write().await?;
        let former = match before {
            Some(it) if it.tenant == *tenant => None,
            _ => former_tenant(&mut db, identity, tenant).await?,
        };
        let upsert = sqlx::query(
            "INSERT INTO users (id, name, folded_name, tenant, former_tenant, verified_email, identity, subject, first_seen_at, last_seen_at)
            SELECT $1, $2, $3, $4, NULLIF($5, ''), NULLIF($6, ''), $7, NULLIF($8, ''), now_ms, now_ms FROM clock WHERE TRUE
            ON CONFLICT (id) DO UPDATE SET tenant = excluded.tenant, verified_email = excluded.verified_email,
                former_tenant = NULLIF(COALESCE(excluded.former_tenant, users.former_tenant), excluded.tenant),
                identity = excluded.identity, subject = excluded.subject, last_seen_at = excluded.last_seen_at",
        )
        .bind(identity.user_id())
        .bind(identity.name.as_str())
        .bind(identity.name.to_lowercase())
        .bind(tenant.as_str())
        .bind(former.clone().unwrap_or_default())
        .bind(identity.verified_email.as_deref().unwrap_or_default())
        .bind(to_json(identity))
        .bind(identity.subject.as_deref().unwrap_or_default());
        db.execute(upsert).await?;
        let mut changes = Vec::from_iter(change.clone());
        if let Some(subject) = identity.subject.as_deref().filter(|_| before.is_none()) {
            // Tokens made under the user's earlier name would keep the rights of that time, and be in no list.
            let delete = sqlx::query(
                "DELETE FROM personal_tokens WHERE user_id IN (SELECT id FROM users WHERE subject = $1 AND id <> $2) RETURNING user_id",
            );
            for row in db
                .rows(delete.bind(subject).bind(identity.user_id()))
                .await?
            {
                changes.push(UserChange::Credentials {
                    user: row.try_get(0)?,
                });
            }
        }
        if before.is_some_and(|it| it.tenant != *tenant) {
            sign_ins::follow_user(&mut db, caller).await?;
        }
        if change.is_some() {
            sign_ins::make_due(&mut db, caller).await?;
        }
        let record = (former.as_ref())
            .map(|it| caller.audit_record("tenant-changed", None, json!({"formerTenant": it})));
        self.commit_user_changes(db, &changes, record.as_ref())
            .await?;
        Ok(former)
    }

    /// The read counts against `share`.
    pub async fn user(&self, share: &Tenant, id: &str) -> Result<Option<User>> {
        let select = sqlx::query(
            "SELECT tenant, identity, (SELECT COUNT(*) FROM disabled_users WHERE disabled_users.name IN (folded_name, verified_email)) AS blocks
            FROM users WHERE id = $1",
        );
        let Some(row) = self.for_reading(share).row(select.bind(id)).await? else {
            return Ok(None);
        };
        Ok(Some(User {
            identity: row.json("identity")?,
            tenant: Tenant::new(row.try_get("tenant")?),
            is_disabled: row.try_get::<i64, _>("blocks")? > 0,
        }))
    }

    /// `name`, which is in lower case, with the names and addresses of the users who go by it. Also returns whether there is such a user.
    pub async fn names_of_user(
        &self,
        share: &Tenant,
        name: &str,
    ) -> Result<(BTreeSet<String>, bool)> {
        let select = sqlx::query(
            "SELECT folded_name, COALESCE(verified_email, folded_name) FROM users WHERE folded_name = $1 OR verified_email = $1",
        );
        let rows = self.for_commit(share).rows(select.bind(name)).await?;
        let mut names = BTreeSet::from([name.to_owned()]);
        for row in &rows {
            names.insert(row.try_get(0)?);
            names.insert(row.try_get(1)?);
        }
        Ok((names, !rows.is_empty()))
    }

    /// Returns the number of the change.
    pub async fn set_disabled(
        &self,
        names: &BTreeSet<String>,
        is_disabled: bool,
        record: &AuditRecord,
    ) -> Result<i64> {
        let mut db = self.for_commit(&record.actor_tenant).write().await?;
        for name in names {
            let write = sqlx::query(match is_disabled {
                true => {
                    "INSERT INTO disabled_users (name, disabled_at) SELECT $1, now_ms FROM clock WHERE TRUE ON CONFLICT DO NOTHING"
                }
                false => "DELETE FROM disabled_users WHERE name = $1",
            });
            db.execute(write.bind(name.as_str())).await?;
        }
        self.commit_user_changes(db, &[UserChange::Blocks], Some(record))
            .await
    }

    /// For all tenants: each session with a run that has not ended and is not aborted, and that run's owner.
    pub async fn owners_of_open_runs(&self) -> Result<Vec<(SessionKey, String)>> {
        let select = sqlx::query(
            "SELECT DISTINCT runs.tenant, key, owner FROM runs JOIN sessions ON sessions.id = runs.session
            WHERE state <> 'ended' AND abort_cause IS NULL",
        );
        let rows = self.for_pod().rows(select).await?;
        rows.iter()
            .map(|row| Ok((key_from(row)?, row.try_get("owner")?)))
            .collect()
    }
}

/// Looks among the tenants of the stored users who seem to be this one, and among those that an older release would have given them.
async fn former_tenant(
    db: &mut Connection,
    identity: &Identity,
    now: &Tenant,
) -> Result<Option<String>> {
    let is_token = identity.source == IdentitySource::Token;
    let select = sqlx::query(
        "SELECT tenant FROM users WHERE id = $1 OR ((folded_name = $2 OR verified_email = $3 OR subject = $5) AND $4 = 0 AND id NOT LIKE 'token:%')
        ORDER BY last_seen_at DESC",
    )
    .bind(identity.user_id())
    .bind(identity.name.to_lowercase())
    .bind(identity.verified_email.as_deref().unwrap_or_default())
    .bind(i64::from(is_token))
    .bind(identity.subject.as_deref().unwrap_or_default());
    let mut tenants = Vec::<String>::new();
    for row in db.rows(select).await? {
        tenants.push(row.try_get(0)?);
    }
    if !is_token {
        tenants.extend(identity.possible_tenants());
    }
    for tenant in tenants.into_iter().filter(|it| it != now.as_str()) {
        let any = sqlx::query("SELECT id FROM sessions WHERE tenant = $1 LIMIT 1");
        if db.row(any.bind(tenant.clone())).await?.is_some() {
            return Ok(Some(tenant));
        }
    }
    Ok(None)
}
