//! The log of recent commits, from which a pod catches up on what NATS did not bring it.

use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Row};

use super::connection::{Connection, JsonColumns};
use super::write::{Argument, Write};
use super::{Ending, Result, Session, SessionKey, Store, Tenant, entries, session, to_json};
use crate::transcript::Entry;

pub const CHANGE_RETENTION_MS: i64 = 10 * 60 * 1000;
/// Bounds the memory of one catch-up, since each change may bring a large entry.
const CHANGES_PER_READ: i64 = 32;

/// Names one commit to one session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    pub session_row: i64,
    pub key: SessionKey,
    pub position: i64,
    pub at: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub head: Head,
    /// When the commit before this one was, which tells a new follower whether it missed it.
    pub previous_at: i64,
    pub facts: Vec<Fact>,
    /// The entries that the facts name, unless they have been deleted since.
    pub entries: Vec<Entry>,
    /// The session as of this commit or later. `None` once it is deleted.
    pub session: Option<Session>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Fact {
    Appended {
        entry_id: String,
    },
    Started {
        run: i64,
        run_id: String,
    },
    Ended {
        run: i64,
        run_id: String,
        attempt: i64,
        ending: Ending,
    },
    /// A compaction began or, with `completed`, is over.
    Compacting {
        run_id: String,
        completed: Option<bool>,
    },
    Changed {
        reason: String,
    },
    #[serde(other)]
    Unknown,
}

impl Change {
    pub fn entry(&self, id: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.id == id)
    }
}

impl Store {
    /// The newest commit since `since` of each session that belongs to one of `tenants` or is one
    /// of `sessions`. Both are given by their stable hashes.
    pub async fn heads(&self, tenants: &[u64], sessions: &[u64], since: i64) -> Result<Vec<Head>> {
        // Numbers only, so they can stand in the text. NULL keeps an empty list valid.
        let list = |hashes: &[u64]| {
            hashes
                .iter()
                .map(|hash| format!("{}, ", hash.cast_signed()))
                .collect::<String>()
        };
        let sql = format!(
            "SELECT session, tenant, key, MAX(position) AS position, MAX(at) AS at FROM changes
             WHERE at >= {since} AND (tenant_hash IN ({}NULL) OR session_hash IN ({}NULL))
             GROUP BY session, tenant, key",
            list(tenants),
            list(sessions),
        );
        let rows = self.read().await?.script(AssertSqlSafe(sql)).await?;
        let heads = rows.iter().map(|row| {
            Ok(Head {
                session_row: row.try_get("session")?,
                key: SessionKey::new(Tenant::new(row.try_get("tenant")?), row.try_get("key")?),
                position: row.try_get("position")?,
                at: row.try_get("at")?,
            })
        });
        heads.collect()
    }

    /// The next few changes to a session after position `after`, leaving out those before `since`.
    pub async fn changes(
        &self,
        key: &SessionKey,
        session_row: i64,
        after: i64,
        since: i64,
    ) -> Result<Vec<Change>> {
        let mut db = self.read().await?;
        let select = sqlx::query(
            "SELECT position, at, facts FROM changes
             WHERE session = $1 AND tenant = $2 AND position > $3 AND at >= $4 ORDER BY position LIMIT $5",
        )
        .bind(session_row)
        .bind(key.tenant.as_str())
        .bind(after)
        .bind(since)
        .bind(CHANGES_PER_READ);
        let rows = db.rows(select).await?;
        let session = session::read(&mut db, key)
            .await?
            .filter(|session| session.row == session_row);
        let mut changes = Vec::new();
        for row in rows {
            let head = Head {
                session_row,
                key: key.clone(),
                position: row.try_get("position")?,
                at: row.try_get("at")?,
            };
            let facts = row.json_or("facts", Vec::new).unwrap_or_default();
            let mut change = Change {
                head,
                previous_at: 0,
                facts,
                entries: Vec::new(),
                session: session.clone(),
            };
            load_missing_entries(&mut db, &mut change).await?;
            changes.push(change);
        }
        Ok(changes)
    }
}

pub(super) async fn load_missing_entries(db: &mut Connection, change: &mut Change) -> Result<()> {
    for fact in &change.facts {
        let named = match fact {
            Fact::Appended { entry_id } => std::slice::from_ref(entry_id),
            Fact::Ended { ending, .. } => &ending.answers,
            _ => &[],
        };
        for id in named {
            if !change.entries.iter().any(|entry| entry.id == *id) {
                let found = entries::find(db, change.head.session_row, id).await?;
                change.entries.extend(found.map(|found| found.entry));
            }
        }
    }
    Ok(())
}

pub(super) async fn record(db: &mut Connection, change: &Change) -> Result<()> {
    let Head {
        session_row,
        key,
        position,
        at,
    } = &change.head;
    let insert = Write::new(
        "INSERT INTO changes (session, position, tenant, key, tenant_hash, session_hash, at, facts)
         SELECT $1, $2, $3, $4, $5, $6, $7, $8 WHERE TRUE",
    )
    .bind(*session_row)
    .bind(*position)
    .bind(key.tenant.as_str())
    .bind(key.as_str())
    .bind(key.tenant.stable_hash().cast_signed())
    .bind(key.stable_hash().cast_signed())
    .bind(Argument::Now(Some(*at)))
    .bind(to_json(&change.facts));
    db.defer(insert).await
}

pub(super) async fn prune(db: &mut Connection) -> Result<()> {
    let delete = sqlx::query("DELETE FROM changes WHERE at < (SELECT now_ms FROM clock) - $1");
    db.execute(delete.bind(CHANGE_RETENTION_MS)).await.map(drop)
}
