//! Lists of a tenant's sessions.

use sqlx::{AssertSqlSafe, Row};

use super::connection::{Connection, Statement};
use super::session::session_columns;
use super::write::Write;
use super::{Result, Session, SessionKey, Store, Tenant};

const COUNT_SHARDS: i64 = 16;

#[derive(Debug, Default)]
pub struct SessionFilter {
    /// The agent parts of the keys to list, where `global` has an empty one.
    pub agents: Option<[String; 2]>,
    pub archived: Option<bool>,
    pub label: Option<String>,
    pub search: Option<String>,
    pub updated_since: Option<i64>,
    /// A `LIKE` pattern for the whole key.
    pub key_pattern: Option<String>,
    pub pinned: Option<bool>,
    /// Only sessions with a run in progress or waiting.
    pub busy_only: bool,
}

/// A `WHERE` clause with only the conditions asked for, so that each gets a plan of its own.
#[derive(Clone, Default)]
struct Conditions {
    sql: Vec<String>,
    texts: Vec<String>,
}

impl Conditions {
    /// Each `?` in `sql` stands for one of `texts`.
    fn add(&mut self, sql: &str, texts: &[&str]) {
        let mut sql = sql.to_owned();
        for &text in texts {
            self.texts.push(text.to_owned());
            sql = sql.replacen('?', &format!("${}", self.texts.len()), 1);
        }
        self.sql.push(sql);
    }

    fn statement(&self, select: &str, tail: &str) -> Statement<'static> {
        let sql = format!("{select} WHERE {} {tail}", self.sql.join(" AND "));
        self.texts
            .iter()
            .fold(sqlx::query(AssertSqlSafe(sql)), |statement, text| {
                statement.bind(text.clone())
            })
    }
}

impl Store {
    /// Some of the sessions, in every tenant, that have not changed since `before`.
    pub async fn idle_sessions(
        &self,
        before: i64,
        limit: i64,
        offset: i64,
    ) -> Result<Vec<SessionKey>> {
        let select = sqlx::query(
            "SELECT tenant, key FROM sessions
             WHERE tenant IN (SELECT tenant FROM session_counts) AND updated_at > 0 AND updated_at < $1 LIMIT $2 OFFSET $3",
        );
        let rows = self
            .read()
            .await?
            .rows(select.bind(before).bind(limit).bind(offset))
            .await?;
        rows.iter()
            .map(|row| {
                Ok(SessionKey::new(
                    Tenant::new(row.try_get("tenant")?),
                    row.try_get("key")?,
                ))
            })
            .collect()
    }

    /// One page, most recently changed first, and how many sessions match in all.
    pub async fn list_sessions(
        &self,
        tenant: &Tenant,
        filter: &SessionFilter,
        limit: i64,
        offset: i64,
    ) -> Result<(Vec<Session>, i64)> {
        let mut conditions = Conditions::default();
        conditions.add("tenant = ?", &[tenant.as_str()]);
        if let Some([one, other]) = &filter.agents {
            conditions.add("agent IN (?, ?)", &[one, other]);
        }
        let counted_conditions = conditions.clone();
        let (counted, archived) = match filter.archived {
            None => ("total", "archived >= 0"),
            Some(true) => ("archived", "archived = 1"),
            Some(false) => ("total - archived", "archived = 0"),
        };
        conditions.add(archived, &[]);
        // Always true, and lets the index of recent sessions be used.
        conditions.add("updated_at > 0", &[]);
        let countable = conditions.sql.len();
        if let Some(pattern) = &filter.key_pattern {
            conditions.add("key LIKE ?", &[pattern]);
        }
        // No text within the JSON can match: its quotes would be escaped.
        match filter.pinned {
            Some(true) => conditions.add(r#"details LIKE '%"pinned":true%'"#, &[]),
            Some(false) => conditions.add(r#"details NOT LIKE '%"pinned":true%'"#, &[]),
            None => {}
        }
        if filter.busy_only {
            conditions.add(
                "id IN (SELECT session FROM runs WHERE state <> 'ended')",
                &[],
            );
        }
        if let Some(label) = &filter.label {
            conditions.add("label = ?", &[label]);
        }
        if let Some(search) = &filter.search {
            let literal = search
                .to_lowercase()
                .replace('!', "!!")
                .replace('%', "!%")
                .replace('_', "!_");
            conditions.add("search_text LIKE ? ESCAPE '!'", &[&format!("%{literal}%")]);
        }
        if let Some(since) = filter.updated_since {
            conditions.add("updated_at >= CAST(? AS BIGINT)", &[&since.to_string()]);
        }
        let is_plain = conditions.sql.len() == countable;
        let count = if is_plain {
            counted_conditions.statement(
                &format!("SELECT CAST(COALESCE(SUM({counted}), 0) AS BIGINT) FROM session_counts"),
                "",
            )
        } else {
            conditions.statement("SELECT COUNT(*) FROM sessions", "")
        };
        let bound = conditions.texts.len();
        let tail = format!(
            "ORDER BY updated_at DESC, id DESC LIMIT ${} OFFSET ${}",
            bound + 1,
            bound + 2
        );
        let page = conditions.statement(
            concat!("SELECT ", session_columns!(), " FROM sessions"),
            &tail,
        );

        let mut db = match is_plain {
            true => self.read_by_index().await?,
            false => self.read().await?,
        };
        let rows = db.rows(page.bind(limit).bind(offset)).await?;
        let total = db.only_row(count).await?.try_get(0)?;
        Ok((
            rows.iter()
                .map(|row| Session::from_row(tenant, row))
                .collect::<Result<_>>()?,
            total,
        ))
    }
}

/// What `search` looks through. It is lower-cased here because the databases disagree on case.
pub(super) fn search_text(session: &Session) -> String {
    let parts = [
        Some(session.key.as_str()),
        session.label.as_deref(),
        session.details.title.as_deref(),
    ];
    parts
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("\n")
        .to_lowercase()
}

pub(super) async fn adjust_counts(
    db: &mut Connection,
    session: &Session,
    total: i64,
    archived: i64,
) -> Result<()> {
    let upsert = Write::new(
        "INSERT INTO session_counts (tenant, agent, shard, total, archived) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (tenant, agent, shard)
         DO UPDATE SET total = session_counts.total + $4, archived = session_counts.archived + $5",
    )
    .bind(session.key.tenant.as_str())
    .bind(session.key.agent_id().unwrap_or_default())
    .bind(session.row % COUNT_SHARDS)
    .bind(total)
    .bind(archived);
    db.defer(upsert).await
}
