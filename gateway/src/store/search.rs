//! Finding messages and sessions' names in the database's own full-text index.

use sqlx::Row;
use sqlx::any::AnyRow;

use super::connection::{Connection, Statement};
use super::entries::shown_row;
use super::search_index::{NAME, stored_term};
use super::session::session_columns;
use super::{Result, Session, ShownRow, Store, Tenant, to_json};
use crate::transcript::terms::Wanted;

pub struct Hit {
    pub session: Session,
    /// `None` where the session's name matched.
    pub message: Option<ShownRow>,
}

/// Takes the rows that match, newest first. The conditions on them are scalar subqueries, which no
/// planner turns into joins, so that they are checked only until there are enough results.
macro_rules! search {
    ($matching:literal) => {
        concat!(
            "WITH newest AS MATERIALIZED (SELECT * FROM (",
            $matching,
            ") AS matching
                 WHERE (SELECT tenant = $2 AND ($3 = '' OR agent = $3) FROM sessions WHERE id = matching.session) AND (
                     entry_id = '' OR (SELECT active = 1 FROM entries WHERE session = matching.session AND id = matching.entry_id)
                 ) ORDER BY at DESC LIMIT $4
             ) SELECT entry_id, ",
            session_columns!(),
            " FROM newest CROSS JOIN sessions WHERE sessions.id = newest.session ORDER BY at DESC"
        )
    };
}

struct Search<'a> {
    tenant: &'a Tenant,
    agent: Option<&'a str>,
    wanted: &'a [Wanted],
    limit: i64,
}

impl Store {
    /// The newest matches on the active branches of the tenant's sessions, or of one agent's.
    pub async fn search(
        &self,
        tenant: &Tenant,
        agent: Option<&str>,
        wanted: &[Wanted],
        limit: i64,
    ) -> Result<Vec<Hit>> {
        let search = Search {
            tenant,
            agent,
            wanted,
            limit,
        };
        let mut rows = self.search_recent(&search).await?;
        if (rows.len() as i64) < limit {
            rows = self.search_by_term(&search).await?;
        }
        let mut db = self.read().await?;
        let mut hits = Vec::new();
        for row in rows {
            let session = Session::from_row(tenant, &row)?;
            let select = sqlx::query(
                "SELECT id, depth, preview, CASE WHEN preview IS NULL THEN body END AS body FROM entries WHERE session = $1 AND id = $2",
            );
            let message = match row.try_get::<&str, _>("entry_id")? {
                NAME => None,
                entry_id => db.row(select.bind(session.row).bind(entry_id)).await?,
            };
            let message = message.as_ref().map(shown_row).transpose()?;
            hits.push(Hit { session, message });
        }
        Ok(hits)
    }

    /// Looks through the tenant's newest rows. That fills a page for a common word, whose every
    /// occurrence the full-text index would have to read and sort.
    async fn search_recent(&self, search: &Search<'_>) -> Result<Vec<AnyRow>> {
        let (select, terms) = if self.is_postgres() {
            let select = search!(
                "SELECT session, entry_id, at FROM (
                     SELECT session, entry_id, at, terms FROM search_terms WHERE tenant = $2 ORDER BY at DESC LIMIT 1000
                 ) AS recent WHERE terms @@ (SELECT CAST(CAST($1 AS TEXT) AS tsquery))"
            );
            (select, search.tsquery())
        } else {
            let select = search!(
                "SELECT session, entry_id, at FROM (
                     SELECT session, entry_id, at, terms FROM search_terms WHERE tenant = $2 ORDER BY at DESC LIMIT 1000
                 ) AS recent WHERE NOT EXISTS (SELECT 1 FROM json_each($1) WHERE instr(' ' || terms || ' ', value) = 0)"
            );
            (select, to_json(&search.terms(" ", " ", "")))
        };
        self.read_by_index()
            .await?
            .rows(search.statement(select, terms))
            .await
    }

    /// The inner limit keeps the sort ahead of the conditions, and `+ 0` keeps Postgres off the index by time.
    async fn search_by_term(&self, search: &Search<'_>) -> Result<Vec<AnyRow>> {
        let mut db = Connection::acquire(&self.readers).await?;
        let (select, terms) = if self.is_postgres() {
            let begin = "BEGIN READ ONLY; SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off;
                         SET LOCAL enable_mergejoin = off; SET LOCAL jit = off; SET LOCAL statement_timeout = 3500";
            db = db.begin(begin).await?;
            let select = search!(
                "SELECT session, entry_id, at + 0 AS at FROM search_terms WHERE terms @@ (SELECT CAST(CAST($1 AS TEXT) AS tsquery))
                 ORDER BY 3 DESC LIMIT 1000000000"
            );
            (select, search.tsquery())
        } else {
            let select = search!(
                "SELECT session, entry_id, at FROM search_terms WHERE id IN (SELECT rowid FROM search_index WHERE search_index MATCH $1)
                 ORDER BY at DESC LIMIT 1000000000"
            );
            (select, search.terms("\"", "\"", "\"*").join(" AND "))
        };
        db.rows(search.statement(select, terms)).await
    }
}

impl Search<'_> {
    /// Each term between `opening` and the ending of its kind.
    fn terms(&self, opening: &str, word_ending: &str, prefix_ending: &str) -> Vec<String> {
        let terms = self.wanted.iter().map(|Wanted { term, is_prefix }| {
            let ending = if *is_prefix {
                prefix_ending
            } else {
                word_ending
            };
            format!("{opening}{}{ending}", stored_term(self.tenant, term))
        });
        terms.collect()
    }

    fn tsquery(&self) -> String {
        self.terms("'", "'", "':*").join(" & ")
    }

    fn statement(&self, select: &'static str, terms: String) -> Statement<'_> {
        sqlx::query(select)
            .bind(terms)
            .bind(self.tenant.as_str())
            .bind(self.agent.unwrap_or_default())
            .bind(self.limit)
    }
}
