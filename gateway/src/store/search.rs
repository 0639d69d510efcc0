//! Finding messages and sessions' names in the database's own full-text index.

use sqlx::Row;

use super::connection::Connection;
use super::entries::shown_row;
use super::search_index::{NAME, stored_term};
use super::session::session_columns;
use super::{Result, Session, ShownRow, Store, Tenant};
use crate::transcript::terms::Wanted;

pub struct Hit {
    pub session: Session,
    /// `None` where the session's name matched.
    pub message: Option<ShownRow>,
}

/// Takes the rows that match. They are found first, so that no plan starts from the tenant's sessions.
macro_rules! search {
    ($matching:literal) => {
        concat!(
            "WITH matching AS MATERIALIZED (",
            $matching,
            "), newest AS MATERIALIZED (
                 SELECT matching.* FROM matching CROSS JOIN sessions
                 WHERE sessions.id = matching.session AND sessions.tenant || '' = $2 AND ($3 = '' OR agent = $3) AND (
                     entry_id = '' OR EXISTS (
                         SELECT 1 FROM entries WHERE session = matching.session AND id = entry_id AND active + 0 = 1
                     )
                 ) ORDER BY at DESC LIMIT $4
             ) SELECT entry_id, ",
            session_columns!(),
            " FROM newest CROSS JOIN sessions WHERE sessions.id = newest.session ORDER BY at DESC"
        )
    };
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
        let query = |quote: char, prefix_mark: &str, and: &str| {
            let terms = wanted.iter().map(|Wanted { term, is_prefix }| {
                let mark = if *is_prefix { prefix_mark } else { "" };
                format!("{quote}{}{quote}{mark}", stored_term(tenant, term))
            });
            terms.collect::<Vec<_>>().join(and)
        };
        let db = Connection::acquire(&self.readers).await?;
        let (mut db, select) = if self.is_postgres() {
            let begin = "BEGIN READ ONLY; SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off;
                         SET LOCAL enable_mergejoin = off; SET LOCAL jit = off; SET LOCAL statement_timeout = 3500";
            let select = search!(
                "SELECT session, entry_id, at FROM search_terms WHERE terms @@ CAST(CAST($1 AS TEXT) AS tsquery)"
            );
            (
                db.begin(begin).await?,
                sqlx::query(select).bind(query('\'', ":*", " & ")),
            )
        } else {
            let select = search!(
                "SELECT session, entry_id, at FROM search_terms WHERE id IN (SELECT rowid FROM search_index WHERE search_index MATCH $1)"
            );
            (db, sqlx::query(select).bind(query('"', "*", " AND ")))
        };
        let select = select
            .bind(tenant.as_str())
            .bind(agent.unwrap_or_default())
            .bind(limit);
        let mut hits = Vec::new();
        for row in db.rows(select).await? {
            let (session, entry_id) = (
                Session::from_row(tenant, &row)?,
                row.try_get::<&str, _>("entry_id")?,
            );
            let select = sqlx::query(
                "SELECT id, depth, preview, CASE WHEN preview IS NULL THEN body END AS body FROM entries WHERE session = $1 AND id = $2",
            );
            let message = match entry_id {
                NAME => None,
                _ => db.row(select.bind(session.row).bind(entry_id)).await?,
            };
            let message = message.as_ref().map(shown_row).transpose()?;
            hits.push(Hit { session, message });
        }
        Ok(hits)
    }
}
