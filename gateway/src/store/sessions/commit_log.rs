//! The log of recent commits, from which a pod catches up on what NATS did not bring it.

use sqlx::{AssertSqlSafe, Row};

use super::approvals;
use super::row::{key_from, read_session};
use crate::domain::{Changes, Commit, CommitHead, Fact, SessionKey};
use crate::store::database::{Argument, Connection, JsonColumns, Part, Write, to_json};
use crate::store::transcript::entries;
use crate::store::{Result, Store};

pub const COMMIT_RETENTION_MS: i64 = 10 * 60 * 1000;
/// Bounds the memory of one catch-up, since each commit may bring a large entry.
const COMMITS_PER_READ: i64 = 32;

/// Stable hashes.
#[derive(Default)]
pub struct Followed {
    /// Each tenant of which anything is followed.
    pub tenants: Vec<u64>,
    /// Those of them of which only `sessions` are followed.
    pub partly: Vec<u64>,
    pub sessions: Vec<u64>,
}

impl Store {
    /// The newest commit since `since` of each session that is followed.
    pub async fn heads(&self, followed: &Followed, since: i64) -> Result<Vec<CommitHead>> {
        // These are numbers, so they can be written into the SQL. NULL keeps an empty list valid.
        let list = |hashes: &[u64]| {
            String::from_iter(hashes.iter().map(|it| format!("{}, ", it.cast_signed())))
        };
        let sql = format!(
            "SELECT session, tenant, key, MAX(position) AS position, MAX(at) AS at FROM changes
             WHERE at >= {since} AND tenant_hash IN ({}NULL) AND ((tenant_hash IN ({}NULL)) IS NOT TRUE OR session_hash IN ({}NULL))
             GROUP BY session, tenant, key",
            list(&followed.tenants),
            list(&followed.partly),
            list(&followed.sessions),
        );
        let rows = self
            .for_pod()
            .read()
            .await?
            .script(AssertSqlSafe(sql))
            .await?;
        let heads = rows.iter().map(|row| {
            Ok(CommitHead {
                session_row: row.try_get("session")?,
                key: key_from(row)?,
                position: row.try_get("position")?,
                at: row.try_get("at")?,
            })
        });
        heads.collect()
    }

    /// The next few commits to a session after position `after`, leaving out those before `since`.
    pub async fn commits(
        &self,
        key: &SessionKey,
        session_row: i64,
        after: i64,
        since: i64,
    ) -> Result<Vec<Commit>> {
        let mut db = self.for_pod().read().await?;
        let select = sqlx::query(
            "SELECT position, at, facts FROM changes
             WHERE session = $1 AND tenant = $2 AND position > $3 AND at >= $4 ORDER BY position LIMIT $5",
        )
        .bind(session_row)
        .bind(key.tenant.as_str())
        .bind(after)
        .bind(since)
        .bind(COMMITS_PER_READ);
        let rows = db.rows(select).await?;
        let session = read_session(&mut db, key).await?;
        let session = session.filter(|session| session.row == session_row);
        let mut commits = Vec::new();
        for row in rows {
            let head = CommitHead {
                session_row,
                key: key.clone(),
                position: row.try_get("position")?,
                at: row.try_get("at")?,
            };
            let facts = row.json_or("facts", Vec::new).unwrap_or_default();
            let mut commit = Commit {
                head,
                previous_at: 0,
                facts,
                entries: Vec::new(),
                approvals: Vec::new(),
                session: session.clone(),
            };
            read_what_is_named(&mut db, &mut commit).await?;
            commits.push(commit);
        }
        Ok(commits)
    }
}

async fn read_what_is_named(db: &mut Connection, commit: &mut Commit) -> Result<()> {
    for fact in &commit.facts {
        if let Fact::Asked { approval_id } | Fact::Resolved { approval_id } = fact {
            commit
                .approvals
                .extend(approvals::find(db, &commit.head.key.tenant, approval_id).await?);
        }
        let named = match fact {
            Fact::Appended { entry_id } => std::slice::from_ref(entry_id),
            Fact::Ended { ending, .. } => &ending.answers,
            _ => &[],
        };
        for id in named {
            if commit.entry(id).is_none() {
                let stored = entries::find(db, commit.head.session_row, id).await?;
                commit.entries.extend(stored.map(|stored| stored.entry));
            }
        }
    }
    Ok(())
}

/// The facts name the new run as 0, which is replaced here. No user's text can match, because its
/// quotes are escaped.
pub fn insert(
    changes: &Changes,
    session: &Argument,
    at: &Argument,
    new_run: &Argument,
) -> Option<Write> {
    let key = &changes.state.session.key;
    let insert = Write::new(
        r#"INSERT INTO changes (session, position, tenant, key, tenant_hash, session_hash, at, facts)
        SELECT $1, $2, $3, $4, $5, $6, $7, replace($8, '"run":0,', '"run":' || CAST($9 AS TEXT) || ',') WHERE TRUE"#,
    )
    .bind(session)
    .bind(changes.state.session.position)
    .bind(key.tenant.as_str())
    .bind(key.as_str())
    .bind(key.tenant.stable_hash().cast_signed())
    .bind(key.stable_hash().cast_signed())
    .bind(at)
    .bind(to_json(&changes.facts))
    .bind(new_run)
    .grouped_as(Part::Log);
    (!changes.facts.is_empty()).then_some(insert)
}
