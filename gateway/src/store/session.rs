//! A session's own row.

use claw_config::ThinkingLevel;
use serde::{Deserialize, Serialize};
use sqlx::Row;
use sqlx::any::AnyRow;
use uuid::{Uuid, fmt::Hyphenated};

use super::connection::Connection;
use super::{Result, SessionKey, Store, StoreError, Tenant, to_json};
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
    /// The user who created it, spelt like a run's owner. The shared secret is no user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_by: Option<String>,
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
    /// What is stored, if it cannot be read. It is written back as it is, so that it can be mended.
    #[serde(skip)]
    unreadable: Option<String>,
    /// A newer release's fields, which this one must not drop.
    #[serde(flatten)]
    other: serde_json::Map<String, serde_json::Value>,
}

impl Details {
    /// Stands in for unreadable ones, so that the session can still be listed, read and deleted.
    fn read(session_row: i64, json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_else(|error| {
            let error = StoreError::from(error);
            tracing::error!(session = session_row, "a session's row is damaged: {error}");
            Self {
                last_status: Some("failed".to_owned()),
                last_error: Some(error.summary().to_owned()),
                unreadable: Some(json.to_owned()),
                ..Self::default()
            }
        })
    }

    pub(super) fn to_stored(&self) -> String {
        self.unreadable.clone().unwrap_or_else(|| to_json(self))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SendPolicy {
    Allow,
    Deny,
}

impl Session {
    /// A session as it would be if it were created now.
    pub fn unstored(key: SessionKey, model: Option<String>) -> Self {
        Self {
            row: 0,
            key,
            rev: 0,
            position: 0,
            session_id: String::new(),
            leaf_id: None,
            depth: 0,
            history_start: 1,
            context_start: 1,
            label: None,
            archived: false,
            details: Details {
                model,
                ..Details::default()
            },
            updated_at: 0,
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.details.open_runs.is_empty()
    }

    /// Its label, or the key that a user chose. A title is only the start of its first message.
    pub fn name(&self) -> &str {
        // Clients put a word of their own before the UUID, as in `tui-UUID`.
        let is_generated = |name: &&str| {
            let end = name.get(name.len().saturating_sub(Hyphenated::LENGTH)..);
            end.is_some_and(|end| Uuid::try_parse(end).is_ok())
        };
        let chosen = Some(self.key.name()).filter(|name| !is_generated(name));
        self.label.as_deref().or(chosen).unwrap_or_default()
    }

    pub fn is_damaged(&self) -> bool {
        self.details.unreadable.is_some()
    }

    /// A damaged session takes no new messages, since it may have had a `sendPolicy`.
    pub(super) fn require_readable(&self) -> Result<()> {
        match self.is_damaged() {
            true => Err(StoreError::Unreadable(format!(
                "the details of {}",
                self.key.as_str()
            ))),
            false => Ok(()),
        }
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
            details: Details::read(row.try_get("id")?, row.try_get("details")?),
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
