//! Finds messages and session names by their terms.

use sqlx::Row;
use sqlx::any::AnyRow;

use super::index::{NAME_ENTRY_ID, stored_term};
use crate::domain::{Session, Tenant};
use crate::store::database::{Statement, to_json};
use crate::store::sessions::{session_columns, session_from};
use crate::store::transcript::entries::shown_row;
use crate::store::{Result, ShownRow, Store};
use crate::transcript::terms::Wanted;

const SHORT_SCAN_ROWS: i64 = 1000;
const LONG_SCAN_ROWS: i64 = 8000;

pub struct Hit {
    pub session: Session,
    /// `None` where the session's name matched.
    pub message: Option<ShownRow>,
}

/// Selects the newest `$4` of the matching rows that are on an active branch. The conditions are scalar
/// subqueries, which no planner turns into joins, so they are checked only until the page is full.
macro_rules! select_page {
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
    /// All terms: a `tsquery` for Postgres, and a JSON array of substrings for SQLite.
    row_filter: String,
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
            row_filter: match self.is_postgres() {
                true => tsquery(tenant, wanted),
                false => to_json(&patterns(tenant, wanted, [" ", " ", ""])),
            },
            limit,
        };
        let mut rows = self.scan_newest(&search, SHORT_SCAN_ROWS).await?;
        let found = rows.len() as i64;
        // The long scan is tried only if, at this rate of matches, half of it would fill the page.
        if found < limit && found * LONG_SCAN_ROWS >= 2 * limit * SHORT_SCAN_ROWS {
            rows = self.scan_newest(&search, LONG_SCAN_ROWS).await?;
        }
        if (rows.len() as i64) < limit {
            rows = self.look_up_in_index(&search).await?;
        }
        let mut db = self.for_bulk(tenant).read().await?;
        let mut hits = Vec::new();
        for row in rows {
            let session = session_from(tenant, &row)?;
            let select = sqlx::query(
                "SELECT id, depth, preview, CASE WHEN preview IS NULL THEN body END AS body FROM entries WHERE session = $1 AND id = $2",
            );
            let message = match row.try_get::<&str, _>("entry_id")? {
                NAME_ENTRY_ID => None,
                entry_id => db.row(select.bind(session.row).bind(entry_id)).await?,
            };
            let message = message.as_ref().map(shown_row).transpose()?;
            hits.push(Hit { session, message });
        }
        Ok(hits)
    }

    /// Checks the tenant's newest rows until the page is full. For a common word that is less work
    /// than the index, which reads and sorts every occurrence.
    async fn scan_newest(&self, search: &Search<'_>, max_rows: i64) -> Result<Vec<AnyRow>> {
        let select = match self.is_postgres() {
            true => select_page!(
                "SELECT session, entry_id, at FROM (
                     SELECT session, entry_id, at, terms FROM search_terms WHERE tenant = $2 ORDER BY at DESC LIMIT $5
                 ) AS recent WHERE terms @@ (SELECT CAST(CAST($1 AS TEXT) AS tsquery))"
            ),
            false => select_page!(
                "SELECT session, entry_id, at FROM (
                     SELECT session, entry_id, at, terms FROM search_terms WHERE tenant = $2 ORDER BY at DESC LIMIT $5
                 ) AS recent WHERE NOT EXISTS (SELECT 1 FROM json_each($1) WHERE instr(' ' || terms || ' ', value) = 0)"
            ),
        };
        let select = search.statement(select).bind(max_rows);
        self.for_bulk(search.tenant).rows_by_index(select).await
    }

    /// Asks the index for the rarest terms, and checks the others on the rows that it finds. Both
    /// indexes read every occurrence of a prefix before they intersect it with another term.
    async fn look_up_in_index(&self, search: &Search<'_>) -> Result<Vec<AnyRow>> {
        let rarest = self.rarest_terms(search).await?;
        let mut db = self.for_bulk(search.tenant).reader().await?;
        // The inner limit makes the sort come before the page's conditions.
        let (select, index_query) = if self.is_postgres() {
            let begin = "BEGIN READ ONLY; SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off;
                         SET LOCAL enable_mergejoin = off; SET LOCAL jit = off; SET LOCAL statement_timeout = 3500";
            db = db.begin(begin).await?;
            // `+ 0` rules out the index by time, and `ts_match_vq` is `@@` without the full-text index.
            let select = select_page!(
                "SELECT session, entry_id, at + 0 AS at FROM search_terms WHERE terms @@ (SELECT CAST(CAST($5 AS TEXT) AS tsquery))
                     AND ts_match_vq(terms, (SELECT CAST(CAST($1 AS TEXT) AS tsquery))) ORDER BY 3 DESC LIMIT 1000000000"
            );
            (select, tsquery(search.tenant, rarest))
        } else {
            let select = select_page!(
                "SELECT session, entry_id, at FROM search_terms WHERE id IN (SELECT rowid FROM search_index WHERE search_index MATCH $5)
                     AND NOT EXISTS (SELECT 1 FROM json_each($1) WHERE instr(' ' || terms || ' ', value) = 0)
                 ORDER BY at DESC LIMIT 1000000000"
            );
            let phrases = patterns(search.tenant, rarest, ["\"", "\"", "\"*"]);
            (select, phrases.join(" AND "))
        };
        db.rows(search.statement(select).bind(index_query)).await
    }

    /// Counts in a sample of the newest rows, because neither index counts a prefix without reading all of it.
    async fn rarest_terms<'a>(&self, search: &Search<'a>) -> Result<Vec<&'a Wanted>> {
        if let [only] = search.wanted {
            return Ok(vec![only]);
        }
        let select = sqlx::query(match self.is_postgres() {
            true => "WITH sample AS MATERIALIZED (SELECT terms FROM search_terms WHERE tenant = $2 ORDER BY at DESC LIMIT 250)
                     SELECT (SELECT COUNT(*) FROM sample WHERE terms @@ term)
                     FROM unnest(CAST(string_to_array($1, ' & ') AS tsquery[])) WITH ORDINALITY AS wanted (term, n) ORDER BY n",
            false => "WITH sample AS MATERIALIZED (SELECT terms FROM search_terms WHERE tenant = $2 ORDER BY at DESC LIMIT 250)
                      SELECT (SELECT COUNT(*) FROM sample WHERE instr(' ' || terms || ' ', value) > 0) FROM json_each($1) ORDER BY key",
        });
        let select = select.bind(&search.row_filter).bind(search.tenant.as_str());
        let rows = self.for_bulk(search.tenant).rows_by_index(select).await?;
        let counts = rows.iter().map(|row| row.try_get(0));
        let counts = counts.collect::<sqlx::Result<Vec<i64>>>()?;
        // Terms that are about as rare stay in, because intersecting in the index costs less than reading rows.
        let max_count = counts.iter().min().map_or(0, |least| 4 * least + 2);
        let counted = search.wanted.iter().zip(counts);
        let rarest = counted.filter_map(|(term, count)| (count <= max_count).then_some(term));
        Ok(rarest.collect())
    }
}

impl Search<'_> {
    fn statement(&self, select: &'static str) -> Statement<'_> {
        sqlx::query(select)
            .bind(&self.row_filter)
            .bind(self.tenant.as_str())
            .bind(self.agent.unwrap_or_default())
            .bind(self.limit)
    }
}

/// Each term as it is stored, between `start` and the end for a whole word or for a prefix.
fn patterns<'a>(
    tenant: &Tenant,
    wanted: impl IntoIterator<Item = &'a Wanted>,
    [start, word_end, prefix_end]: [&str; 3],
) -> Vec<String> {
    let patterns = wanted.into_iter().map(|Wanted { term, is_prefix }| {
        let end = if *is_prefix { prefix_end } else { word_end };
        format!("{start}{}{end}", stored_term(tenant, term))
    });
    patterns.collect()
}

fn tsquery<'a>(tenant: &Tenant, wanted: impl IntoIterator<Item = &'a Wanted>) -> String {
    patterns(tenant, wanted, ["'", "'", "':*"]).join(" & ")
}
