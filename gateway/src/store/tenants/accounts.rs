//! Users' own accounts at MCP servers. Their secrets arrive here encrypted.

use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::audit;
use crate::domain::{AuditRecord, Tenant};
use crate::store::database::{JsonColumns, Statement};
use crate::store::{Result, Store};

/// How long a user may stay at the provider.
pub const AUTHORIZATION_MS: i64 = 15 * 60 * 1000;
const ROWS_PER_PAGE: i64 = 200;

macro_rules! select_accounts {
    ($rest:literal) => {
        concat!(
            "SELECT tenant, user_id, server, id, url_hash, sealed, generation, wanted_scopes, connected_at
             FROM connected_accounts ",
            $rest
        )
    };
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct AccountKey {
    pub tenant: Tenant,
    pub user_id: String,
    pub server: String,
}

/// The migration explains the fields.
#[derive(Clone)]
pub struct StoredAccount {
    pub key: AccountKey,
    pub id: String,
    pub url_hash: String,
    pub sealed: Option<String>,
    pub generation: i64,
    pub wanted_scopes: String,
    pub connected_at: i64,
}

impl AccountKey {
    fn of(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            tenant: Tenant::new(&row.try_get::<String, _>("tenant")?),
            user_id: row.try_get("user_id")?,
            server: row.try_get("server")?,
        })
    }

    /// A statement whose first three arguments are the key.
    fn statement(&self, sql: &'static str) -> Statement<'_> {
        let query = sqlx::query(sql).bind(self.tenant.as_str());
        query.bind(&*self.user_id).bind(&*self.server)
    }
}

impl StoredAccount {
    fn of(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            key: AccountKey::of(row)?,
            id: row.try_get("id")?,
            url_hash: row.try_get("url_hash")?,
            sealed: row.try_get("sealed")?,
            generation: row.try_get("generation")?,
            wanted_scopes: row.try_get("wanted_scopes")?,
            connected_at: row.try_get("connected_at")?,
        })
    }

    /// A statement whose first two arguments name these tokens, and no later ones.
    fn statement(&self, sql: &'static str) -> Statement<'_> {
        sqlx::query(sql).bind(&*self.id).bind(self.generation)
    }
}

impl Store {
    /// Replaces the user's earlier one for the server.
    pub async fn put_authorization(
        &self,
        key: &AccountKey,
        state_hash: &str,
        sealed: &str,
    ) -> Result<()> {
        let upsert = key.statement(
            "INSERT INTO account_authorizations (tenant, user_id, server, state_hash, sealed, at)
             SELECT $1, $2, $3, $4, $5, now_ms FROM clock WHERE TRUE
             ON CONFLICT (tenant, user_id, server) DO UPDATE SET state_hash = excluded.state_hash, sealed = excluded.sealed, at = excluded.at",
        );
        let upsert = upsert.bind(state_hash).bind(sealed);
        self.for_commit(&key.tenant).execute(upsert).await
    }

    /// Removes it, whoever's it is, so that it is used once. The write counts against `share`.
    pub async fn take_authorization(
        &self,
        share: &Tenant,
        state_hash: &str,
    ) -> Result<Option<(AccountKey, String)>> {
        let delete = sqlx::query(
            "DELETE FROM account_authorizations WHERE state_hash = $1 AND at > (SELECT now_ms FROM clock) - $2
             RETURNING tenant, user_id, server, sealed",
        );
        let mut db = self.for_commit(share).write().await?;
        let rows = db
            .rows(delete.bind(state_hash).bind(AUTHORIZATION_MS))
            .await?;
        db.commit().await?;
        let taken = rows
            .first()
            .map(|row| Ok((AccountKey::of(row)?, row.try_get("sealed")?)));
        taken.transpose()
    }

    pub async fn account(&self, key: &AccountKey) -> Result<Option<StoredAccount>> {
        let select = key.statement(select_accounts!(
            "WHERE tenant = $1 AND user_id = $2 AND server = $3"
        ));
        let row = self.for_reading(&key.tenant).row(select).await?;
        row.as_ref().map(StoredAccount::of).transpose()
    }

    pub async fn put_account(
        &self,
        key: &AccountKey,
        id: &str,
        url_hash: &str,
        sealed: &str,
        record: &AuditRecord,
    ) -> Result<()> {
        let upsert = key.statement(
            "INSERT INTO connected_accounts (tenant, user_id, server, id, url_hash, sealed, connected_at, used_at)
             SELECT $1, $2, $3, $4, $5, $6, now_ms, now_ms FROM clock WHERE TRUE
             ON CONFLICT (tenant, user_id, server) DO UPDATE SET id = excluded.id, url_hash = excluded.url_hash,
                 sealed = excluded.sealed, generation = 0, refreshing_until = 0, wanted_scopes = '', tools = NULL,
                 connected_at = excluded.connected_at, used_at = excluded.used_at",
        );
        let upsert = upsert.bind(id).bind(url_hash).bind(sealed);
        self.change_account(&key.tenant, upsert, Some(record))
            .await
            .map(drop)
    }

    /// Returns whether there was one.
    pub async fn delete_account(&self, key: &AccountKey, record: &AuditRecord) -> Result<bool> {
        let delete = key.statement(
            "DELETE FROM connected_accounts WHERE tenant = $1 AND user_id = $2 AND server = $3",
        );
        let was_there = self
            .change_account(&key.tenant, delete, Some(record))
            .await?;
        self.note_deleted();
        Ok(was_there)
    }

    /// Returns false if another task is refreshing these tokens, or has replaced them.
    pub async fn claim_refresh(&self, account: &StoredAccount, lease_ms: i64) -> Result<bool> {
        let update = account.statement(
            "UPDATE connected_accounts SET refreshing_until = (SELECT now_ms FROM clock) + $3
             WHERE id = $1 AND generation = $2 AND refreshing_until <= (SELECT now_ms FROM clock)",
        );
        self.change_account(&account.key.tenant, update.bind(lease_ms), None)
            .await
    }

    /// Makes the claim end `lease_ms` from now.
    pub async fn extend_refresh(&self, account: &StoredAccount, lease_ms: i64) -> Result<bool> {
        let update = account.statement(
            "UPDATE connected_accounts SET refreshing_until = (SELECT now_ms FROM clock) + $3 WHERE id = $1 AND generation = $2",
        );
        self.change_account(&account.key.tenant, update.bind(lease_ms), None)
            .await
    }

    /// Stores the next generation of tokens, or none, and ends the claim.
    pub async fn replace_tokens(
        &self,
        account: &StoredAccount,
        sealed: Option<String>,
        record: Option<&AuditRecord>,
    ) -> Result<bool> {
        let update = account.statement(
            "UPDATE connected_accounts SET sealed = $3, generation = generation + 1, refreshing_until = 0,
                 used_at = (SELECT now_ms FROM clock)
             WHERE id = $1 AND generation = $2",
        );
        self.change_account(&account.key.tenant, update.bind(sealed), record)
            .await
    }

    pub async fn want_scopes(&self, account: &StoredAccount, scopes: &str) -> Result<()> {
        let update = sqlx::query("UPDATE connected_accounts SET wanted_scopes = $2 WHERE id = $1");
        self.for_commit(&account.key.tenant)
            .execute(update.bind(&*account.id).bind(scopes))
            .await
    }

    pub async fn account_tools<T: DeserializeOwned>(
        &self,
        account: &StoredAccount,
    ) -> Result<Option<T>> {
        let select =
            sqlx::query("SELECT tools FROM connected_accounts WHERE id = $1 AND tools IS NOT NULL");
        let row = self
            .for_reading(&account.key.tenant)
            .row(select.bind(&*account.id))
            .await?;
        // The next run replaces a listing that cannot be read.
        Ok(row.and_then(|row| row.json("tools").ok()))
    }

    pub async fn put_account_tools(
        &self,
        account: &StoredAccount,
        json: Option<String>,
    ) -> Result<()> {
        let update = sqlx::query(
            "UPDATE connected_accounts SET tools = $2, used_at = (SELECT now_ms FROM clock) WHERE id = $1",
        );
        self.for_commit(&account.key.tenant)
            .execute(update.bind(&*account.id).bind(json))
            .await
    }

    /// A page of the accounts after the id `after` whose sealed text does not start with `prefix`.
    pub async fn accounts_sealed_otherwise(
        &self,
        prefix: &str,
        after: &str,
    ) -> Result<Vec<StoredAccount>> {
        let select = sqlx::query(select_accounts!(
            "WHERE sealed NOT LIKE $1 AND id > $2 ORDER BY id LIMIT $3"
        ));
        let select = select
            .bind(format!("{prefix}%"))
            .bind(after)
            .bind(ROWS_PER_PAGE);
        let rows = self.for_removal(None).rows(select).await?;
        rows.iter().map(StoredAccount::of).collect()
    }

    /// Stores the same tokens under another key, unless they have been replaced.
    pub async fn reseal_account(&self, account: &StoredAccount, sealed: String) -> Result<()> {
        let update = account.statement(
            "UPDATE connected_accounts SET sealed = $3 WHERE id = $1 AND generation = $2",
        );
        self.for_removal(None).execute(update.bind(sealed)).await
    }

    /// Returns whether a row was changed. Only then is `record` stored.
    async fn change_account(
        &self,
        tenant: &Tenant,
        write: Statement<'_>,
        record: Option<&AuditRecord>,
    ) -> Result<bool> {
        let records: Vec<Statement<'_>> = record
            .into_iter()
            .flat_map(audit::inserts)
            .map(|it| it.into_statement(&[]))
            .collect();
        let mut db = self.for_commit(tenant).write().await?;
        let is_changed = db.execute(write).await? > 0;
        if is_changed {
            for record in records {
                db.execute(record).await?;
            }
        }
        db.commit().await.map(|()| is_changed)
    }
}
