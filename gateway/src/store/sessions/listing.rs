//! Lists of a tenant's sessions.

use sqlx::{AssertSqlSafe, Row};

use super::row::{key_from, session_columns, session_from};
use crate::domain::{Changes, Session, SessionKey, Tenant};
use crate::store::database::{Argument, Statement, Write};
use crate::store::{Result, Store};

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
        let texts = self.texts.iter().cloned();
        texts.fold(sqlx::query(AssertSqlSafe(sql)), Statement::bind)
    }
}

impl Store {
    /// Some of the sessions, in every tenant, that have not changed since `before`.
    pub async fn idle_sessions(
        &self,
        one_off_only: bool,
        before: i64,
        limit: i64,
        offset: i64,
    ) -> Result<Vec<SessionKey>> {
        let select = sqlx::query(match one_off_only {
            true => "SELECT tenant, key FROM sessions WHERE one_off = 1 AND updated_at < $1 LIMIT $2 OFFSET $3",
            false => "SELECT tenant, key FROM sessions
             WHERE tenant IN (SELECT tenant FROM session_counts) AND updated_at > 0 AND updated_at < $1 LIMIT $2 OFFSET $3",
        });
        let select = select.bind(before).bind(limit).bind(offset);
        self.for_pod()
            .rows(select)
            .await?
            .iter()
            .map(key_from)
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
        conditions.add("one_off = 0", &[]);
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
            let is_busy = "id IN (SELECT session FROM runs WHERE state <> 'ended')";
            conditions.add(is_busy, &[]);
        }
        if let Some(label) = &filter.label {
            conditions.add("label = ?", &[label]);
        }
        if let Some(search) = &filter.search {
            let literal = search.to_lowercase().replace('!', "!!");
            let literal = literal.replace('%', "!%").replace('_', "!_");
            conditions.add("search_text LIKE ? ESCAPE '!'", &[&format!("%{literal}%")]);
        }
        if let Some(since) = filter.updated_since {
            conditions.add("updated_at >= CAST(? AS BIGINT)", &[&since.to_string()]);
        }
        let is_plain = conditions.sql.len() == countable;
        let count = if is_plain {
            let sum = format!("CAST(COALESCE(SUM({counted}), 0) AS BIGINT)");
            counted_conditions.statement(&format!("SELECT {sum} FROM session_counts"), "")
        } else {
            conditions.statement("SELECT COUNT(*) FROM sessions", "")
        };
        let [first, second] = [1, 2].map(|number| conditions.texts.len() + number);
        let tail = format!("ORDER BY updated_at DESC, id DESC LIMIT ${first} OFFSET ${second}");
        let select = concat!("SELECT ", session_columns!(), " FROM sessions");
        let page = conditions.statement(select, &tail);

        let mut db = match is_plain {
            true => self.for_reading(tenant).read_by_index().await?,
            false => self.for_reading(tenant).read().await?,
        };
        let rows = db.rows(page.bind(limit).bind(offset)).await?;
        let total = db.only_row(count).await?.try_get(0)?;
        let sessions = rows.iter().map(|row| session_from(tenant, row));
        Ok((sessions.collect::<Result<_>>()?, total))
    }
}

/// What `search` looks through. It is lower-cased here because the databases disagree on case.
pub(super) fn search_text(session: &Session) -> String {
    let mut parts = vec![session.key.as_str()];
    parts.extend(session.label.as_deref());
    parts.extend(session.details.title.as_deref());
    parts.join("\n").to_lowercase()
}

/// Keeps `session_counts` right when a session is created, deleted, archived or brought back.
pub fn count_update(before: &Session, changes: &Changes, session: &Argument) -> Option<Write> {
    let (existed, exists) = (before.position > 0, !changes.deletes_session());
    let total = i64::from(exists) - i64::from(existed);
    let archived = i64::from(exists && changes.state.session.archived) - i64::from(before.archived);
    let upsert = "INSERT INTO session_counts (tenant, agent, shard, total, archived) SELECT $1, $2, $3 % 16, $4, $5 WHERE TRUE
        ON CONFLICT (tenant, agent, shard)
        DO UPDATE SET total = session_counts.total + $4, archived = session_counts.archived + $5";
    ((total, archived) != (0, 0)).then(|| {
        Write::new(upsert)
            .bind(before.key.tenant.as_str())
            .bind(before.key.agent_id().unwrap_or_default())
            .bind(session)
            .bind(total)
            .bind(archived)
    })
}
