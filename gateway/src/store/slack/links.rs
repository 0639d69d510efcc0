//! Which user a Slack account is.

use sqlx::Row;
use sqlx::any::AnyRow;

use crate::domain::{AuditRecord, SLACK_LINK_CODE_MS, SlackAccount, Tenant};
use crate::store::database::Connection;
use crate::store::tenants::audit;
use crate::store::{Result, Store};

const CODES_PER_ACCOUNT: i64 = 3;

impl Store {
    /// The tenant and id of the user who has linked the account, or else of the only one with this address.
    pub async fn user_of_slack_account(
        &self,
        account: &str,
        email: Option<&str>,
    ) -> Result<Option<(Tenant, String)>> {
        let linked = sqlx::query("SELECT tenant, user_id FROM slack_links WHERE account = $1");
        let mut rows = self.for_slack().rows(linked.bind(account)).await?;
        if let Some(email) = email.filter(|_| rows.is_empty()) {
            let select =
                sqlx::query("SELECT tenant, id FROM users WHERE verified_email = $1 LIMIT 2");
            rows = self.for_slack().rows(select.bind(email)).await?;
        }
        let [row] = &rows[..] else { return Ok(None) };
        Ok(Some((
            Tenant::new(&row.try_get::<String, _>(0)?),
            row.try_get(1)?,
        )))
    }

    /// Only the account's newest codes stay valid.
    pub async fn add_slack_link_code(&self, hash: &str, account: &SlackAccount) -> Result<()> {
        let delete = sqlx::query(
            "DELETE FROM slack_link_codes WHERE account = $1 AND hash NOT IN (
                SELECT hash FROM slack_link_codes WHERE account = $1 ORDER BY at DESC LIMIT $2)",
        );
        let insert = sqlx::query(
            "INSERT INTO slack_link_codes (hash, account, name, at) SELECT $1, $2, $3, now_ms FROM clock",
        );
        let mut db = self.for_slack().write().await?;
        db.execute(delete.bind(account.id.as_str()).bind(CODES_PER_ACCOUNT - 1))
            .await?;
        db.execute(
            insert
                .bind(hash)
                .bind(account.id.as_str())
                .bind(account.name.as_str()),
        )
        .await?;
        db.commit().await
    }

    /// The read counts against `share`.
    pub async fn slack_link_code(
        &self,
        share: &Tenant,
        hash: &str,
    ) -> Result<Option<SlackAccount>> {
        let select = sqlx::query(
            "SELECT account, name FROM slack_link_codes, clock WHERE hash = $1 AND at > now_ms - $2",
        );
        let row = self
            .for_reading(share)
            .row(select.bind(hash).bind(SLACK_LINK_CODE_MS))
            .await?;
        row.as_ref().map(account_from).transpose()
    }

    /// Uses up all of the account's codes. Returns false if they are gone already.
    pub async fn link_slack_account(
        &self,
        account: &SlackAccount,
        user_id: &str,
        record: &AuditRecord,
    ) -> Result<bool> {
        let delete = sqlx::query("DELETE FROM slack_link_codes WHERE account = $1");
        let upsert = sqlx::query(
            "INSERT INTO slack_links (account, name, tenant, user_id, at) SELECT $1, $2, $3, $4, now_ms FROM clock WHERE TRUE
             ON CONFLICT (account) DO UPDATE SET name = $2, tenant = $3, user_id = $4, at = excluded.at",
        );
        let upsert = upsert.bind(account.id.as_str()).bind(account.name.as_str());
        let mut db = self.for_commit(&record.tenant).write().await?;
        if db.execute(delete.bind(account.id.as_str())).await? == 0 {
            return Ok(false);
        }
        db.execute(upsert.bind(record.tenant.as_str()).bind(user_id))
            .await?;
        commit_with(db, record).await.map(|()| true)
    }

    pub async fn slack_accounts(&self, share: &Tenant, user_id: &str) -> Result<Vec<SlackAccount>> {
        let select =
            sqlx::query("SELECT account, name FROM slack_links WHERE user_id = $1 ORDER BY at");
        let rows = self.for_reading(share).rows(select.bind(user_id)).await?;
        rows.iter().map(account_from).collect()
    }

    /// Nothing more goes to the user's direct messages, until they write there again. Returns whether the user had the link.
    pub async fn unlink_slack_account(
        &self,
        account: &str,
        user_id: &str,
        record: &AuditRecord,
    ) -> Result<bool> {
        let delete = sqlx::query("DELETE FROM slack_links WHERE account = $1 AND user_id = $2");
        let mut db = self.for_commit(&record.tenant).write().await?;
        if db.execute(delete.bind(account).bind(user_id)).await? == 0 {
            return Ok(false);
        }
        for delete in [
            "DELETE FROM slack_conversations WHERE user_id = $1",
            "DELETE FROM slack_replies WHERE user_id = $1",
        ] {
            db.execute(sqlx::query(delete).bind(user_id)).await?;
        }
        commit_with(db, record).await.map(|()| true)
    }
}

async fn commit_with(mut db: Connection, record: &AuditRecord) -> Result<()> {
    for insert in Vec::from_iter(audit::inserts(record)) {
        db.execute(insert.into_statement(&[])).await?;
    }
    db.commit().await
}

fn account_from(row: &AnyRow) -> Result<SlackAccount> {
    Ok(SlackAccount {
        id: row.try_get("account")?,
        name: row.try_get("name")?,
    })
}
