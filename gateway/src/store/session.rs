//! A session's own row.

use claw_config::ThinkingLevel;
use serde::{Deserialize, Serialize};
use sqlx::Row;
use sqlx::any::AnyRow;

use super::connection::{Connection, JsonColumns};
use super::{Result, SessionKey, Store, Tenant};
use crate::transcript::Usage;

/// Named one by one: a statement prepared with `*` fails once a newer release adds a column.
macro_rules! session_columns {
    () => {
        "id, key, rev, position, session_id, leaf_id, depth, history_start, context_start, label, archived, details, updated_at"
    };
}
pub(super) use session_columns;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    /// Never used again, not even for the same key after a delete.
    pub row: i64,
    pub key: SessionKey,
    /// How often its lock has been taken.
    #[serde(default)]
    pub rev: i64,
    /// How many changes it has had.
    pub position: i64,
    /// What clients call the current branch.
    pub session_id: String,
    pub leaf_id: Option<String>,
    pub depth: i64,
    /// The depth of the last reset, or 1.
    pub history_start: i64,
    /// The depth of the oldest entry that the model still sees.
    pub context_start: i64,
    pub label: Option<String>,
    pub archived: bool,
    pub details: Details,
    pub updated_at: i64,
}

/// What no query filters on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Details {
    pub title: Option<String>,
    pub model: Option<String>,
    pub thinking_level: Option<ThinkingLevel>,
    pub verbose_level: Option<String>,
    pub send_policy: Option<SendPolicy>,
    pub pinned: bool,
    /// The ids of the runs that have not ended, so that an idle session needs no second look.
    pub open_runs: Vec<String>,
    pub last_status: Option<String>,
    pub last_error: Option<String>,
    pub last_usage: Option<Usage>,
    /// A newer release's fields, which this one must not drop.
    #[serde(flatten)]
    other: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SendPolicy {
    Allow,
    Deny,
}

impl Session {
    pub fn is_busy(&self) -> bool {
        !self.details.open_runs.is_empty()
    }

    /// Entries since the last reset, hidden ones included.
    pub fn message_count(&self) -> i64 {
        self.depth + 1 - self.history_start
    }

    pub(super) fn from_row(tenant: &Tenant, row: &AnyRow) -> Result<Self> {
        Ok(Self {
            row: row.try_get("id")?,
            key: SessionKey::new(tenant.clone(), row.try_get("key")?),
            rev: row.try_get("rev")?,
            position: row.try_get("position")?,
            session_id: row.try_get("session_id")?,
            leaf_id: row.try_get("leaf_id")?,
            depth: row.try_get("depth")?,
            history_start: row.try_get("history_start")?,
            context_start: row.try_get("context_start")?,
            label: row.try_get("label")?,
            archived: row.try_get::<i64, _>("archived")? == 1,
            details: row.json("details")?,
            updated_at: row.try_get("updated_at")?,
        })
    }
}

impl Store {
    pub async fn session(&self, key: &SessionKey) -> Result<Option<Session>> {
        read(&mut self.read().await?, key).await
    }
}

pub(super) async fn read(db: &mut Connection, key: &SessionKey) -> Result<Option<Session>> {
    let select = sqlx::query(concat!(
        "SELECT ",
        session_columns!(),
        " FROM sessions WHERE tenant = $1 AND key = $2"
    ));
    let row = db
        .row(select.bind(key.tenant.as_str()).bind(key.as_str()))
        .await?;
    row.map(|row| Session::from_row(&key.tenant, &row))
        .transpose()
}
