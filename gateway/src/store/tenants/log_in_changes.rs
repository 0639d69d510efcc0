//! The users whose open connections must check their credentials again.

use std::collections::HashMap;

use sqlx::Row;

use crate::store::database::Write;
use crate::store::{Result, Store};

/// For each user's id, the time of the last change and the number of changes.
pub type LogInChanges = HashMap<String, (i64, i64)>;

/// It belongs in the transaction of the change.
pub fn insert(user_id: &str) -> Write {
    Write::new("INSERT INTO log_in_changes (subject, at) SELECT $1, now_ms FROM clock WHERE TRUE")
        .bind(user_id)
}

impl Store {
    pub async fn log_in_changes(&self, since: i64) -> Result<LogInChanges> {
        let select = sqlx::query(
            "SELECT subject, MAX(at) AS latest, COUNT(*) AS number FROM log_in_changes WHERE at > $1 GROUP BY subject",
        );
        let rows = self.for_pod().rows(select.bind(since)).await?;
        let changes = rows.iter().map(|row| {
            Ok((
                row.try_get("subject")?,
                (row.try_get("latest")?, row.try_get("number")?),
            ))
        });
        changes.collect()
    }
}
