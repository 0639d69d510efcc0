//! Tells every pod of disabled users, changed groups and erased tenants, without NATS.

use std::collections::{HashMap, HashSet};

use sqlx::Row;
use tokio::sync::watch;

use crate::domain::{AuditRecord, Tenant, UserChange};
use crate::store::database::{Connection, JsonColumns, to_json};
use crate::store::{Result, Store};

/// Who may not log in.
#[derive(Default)]
pub struct Blocks {
    /// Names and email addresses in lower case.
    pub disabled: HashSet<String>,
    /// The tenants that are being erased, and since when.
    pub erasing: HashMap<Tenant, i64>,
}

impl Store {
    /// Gives the number of the latest change that this pod has heard of.
    pub fn watch_user_changes(&self) -> watch::Receiver<i64> {
        self.user_changes.subscribe()
    }

    pub(in crate::store) fn note_user_change(&self, number: i64) {
        self.user_changes
            .send_if_modified(|known| std::mem::replace(known, number) != number);
    }

    /// Commits the transaction with the changes and the record. Returns the last change's number.
    pub(super) async fn commit_user_changes(
        &self,
        mut db: Connection,
        changes: &[UserChange],
        record: Option<&AuditRecord>,
    ) -> Result<i64> {
        for write in record.into_iter().flat_map(super::audit::inserts) {
            db.execute(write.into_statement(&[])).await?;
        }
        let mut number = 0;
        for change in changes {
            let count =
                sqlx::query("UPDATE user_change_count SET total = total + 1 RETURNING total");
            number = db.only_row(count).await?.try_get(0)?;
            let insert = sqlx::query(
                "INSERT INTO user_changes (number, at, change) SELECT $1, now_ms, $2 FROM clock",
            );
            db.execute(insert.bind(number).bind(to_json(change)))
                .await?;
        }
        db.commit().await?;
        if !changes.is_empty() {
            self.note_user_change(number);
        }
        Ok(number)
    }

    /// The latest change's number, the changes above `after`, and the blocks, all as of one moment.
    pub async fn user_changes(&self, after: i64) -> Result<(i64, Vec<(i64, UserChange)>, Blocks)> {
        let mut db = self.for_pod().snapshot().await?;
        let latest = db
            .only_row(sqlx::query("SELECT total FROM user_change_count"))
            .await?
            .try_get(0)?;
        let (mut changes, mut blocks) = (Vec::new(), Blocks::default());
        let select = sqlx::query(
            "SELECT number, change FROM user_changes WHERE number > $1 ORDER BY number",
        );
        for row in db.rows(select.bind(after)).await? {
            changes.push((row.try_get("number")?, row.json("change")?));
        }
        for row in db
            .rows(sqlx::query("SELECT name FROM disabled_users"))
            .await?
        {
            blocks.disabled.insert(row.try_get(0)?);
        }
        for row in db
            .rows(sqlx::query("SELECT name, started_at FROM erasures"))
            .await?
        {
            blocks
                .erasing
                .insert(Tenant::new(row.try_get(0)?), row.try_get(1)?);
        }
        db.commit().await.map(|()| (latest, changes, blocks))
    }
}
