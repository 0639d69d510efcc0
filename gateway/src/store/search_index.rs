//! Bringing the search index up to date. This is apart from a session's commits, so that a turn does
//! not wait for it, and so that sessions written by any release get in.

use std::collections::BTreeSet;

use sqlx::Row;

use super::connection::Connection;
use super::entries::shown_row;
use super::session::session_columns;
use super::{Result, Session, Store, Tenant};
use crate::transcript::terms;

const SESSIONS_PER_BATCH: i64 = 32;
/// A batch ends once it has read this many, which bounds its memory and how long it holds its locks.
const ENTRIES_PER_BATCH: usize = 256;
/// The `entry_id` of the row for a session's name.
pub(super) const NAME: &str = "";

/// Which of the sessions that have changed to index.
#[derive(Clone, Copy)]
pub enum Due<'a> {
    Of(&'a Tenant),
    /// Those of any tenant that have not changed since this time.
    IdleSince(i64),
}

/// What one batch adds for one session.
struct Addition {
    session: Session,
    /// Each row's `entry_id`, time and terms.
    rows: Vec<(String, i64, BTreeSet<String>)>,
    indexed_depth: i64,
}

impl Store {
    /// Indexes one batch. Returns false if nothing was due.
    pub async fn index_batch(&self, due: Due<'_>) -> Result<bool> {
        let mut additions = self.read_additions(due).await?;
        if additions.is_empty() {
            return Ok(false);
        }
        // Two pods that index at once take the sessions' locks in one order.
        additions.sort_by_key(|addition| addition.session.row);
        let mut db = self.write().await?;
        for addition in &additions {
            self.store_addition(&mut db, addition).await?;
        }
        db.commit().await.map(|()| true)
    }

    async fn read_additions(&self, due: Due<'_>) -> Result<Vec<Addition>> {
        macro_rules! select_due {
            ($condition:literal) => {
                sqlx::query(concat!(
                    "SELECT tenant, indexed_branch, indexed_depth, ",
                    session_columns!(),
                    " FROM sessions WHERE indexed_position < position AND ",
                    $condition,
                    " ORDER BY tenant DESC, id DESC LIMIT $2"
                ))
            };
        }
        let select = match due {
            Due::Of(tenant) => select_due!("tenant = $1").bind(tenant.as_str()),
            Due::IdleSince(time) => select_due!("updated_at + 0 < $1").bind(time),
        };
        let rows = self
            .read_by_index()
            .await?
            .rows(select.bind(SESSIONS_PER_BATCH))
            .await?;
        let (mut additions, mut room) = (Vec::new(), ENTRIES_PER_BATCH);
        for row in rows.iter() {
            let session = Session::from_row(&Tenant::new(row.try_get("tenant")?), row)?;
            let is_same_branch = row.try_get::<&str, _>("indexed_branch")? == session.session_id;
            let after = if is_same_branch {
                row.try_get("indexed_depth")?
            } else {
                0
            };
            additions.push(self.read_addition(session, after, &mut room).await?);
            if room == 0 {
                break;
            }
        }
        Ok(additions)
    }

    async fn read_addition(
        &self,
        session: Session,
        after: i64,
        room: &mut usize,
    ) -> Result<Addition> {
        let indexed_depth = session.depth.min(after + *room as i64);
        *room -= (indexed_depth - after).max(0) as usize;
        let select = sqlx::query(
            "SELECT id, depth, preview, CASE WHEN preview IS NULL THEN body END AS body FROM entries
             WHERE session = $1 AND active = 1 AND depth > $2 AND depth <= $3
                 AND NOT EXISTS (SELECT 1 FROM search_terms WHERE session = $1 AND entry_id = entries.id)",
        );
        let select = select.bind(session.row).bind(after).bind(indexed_depth);
        let entries = self.read().await?.rows(select).await?;
        let name = (
            NAME.to_owned(),
            session.updated_at,
            terms::of_text(session.name()),
        );
        let cutting = tokio::task::spawn_blocking(move || {
            let shown = entries.iter().filter_map(|row| shown_row(row).ok());
            let said = shown.filter_map(|row| {
                let shown = row.placed()?.shown;
                let at = shown
                    .timestamp()
                    .filter(|_| matches!(&*shown.role, "user" | "assistant"))?;
                Some((row.id.clone(), at, terms::of_text(&shown.text)))
            });
            said.chain([name]).collect()
        });
        Ok(Addition {
            rows: cutting.await.unwrap_or_default(),
            session,
            indexed_depth,
        })
    }

    async fn store_addition(&self, db: &mut Connection, addition: &Addition) -> Result<()> {
        let Addition {
            session,
            rows,
            indexed_depth,
        } = addition;
        let position = if *indexed_depth == session.depth {
            session.position
        } else {
            0
        };
        // This also locks the session, so that it is not deleted ahead of the rows below.
        let update = sqlx::query(
            "UPDATE sessions SET indexed_position = $2, indexed_depth = $3, indexed_branch = $4 WHERE id = $1 AND session_id = $4",
        );
        let update = update
            .bind(session.row)
            .bind(position)
            .bind(*indexed_depth)
            .bind(session.session_id.as_str());
        if db.execute(update).await? == 0 {
            return Ok(());
        }
        let old_name = sqlx::query("DELETE FROM search_terms WHERE session = $1 AND entry_id = $2");
        db.execute(old_name.bind(session.row).bind(NAME)).await?;
        for (entry_id, at, terms) in rows.iter().filter(|(_, _, terms)| !terms.is_empty()) {
            let insert = sqlx::query(match self.is_postgres() {
                true => "INSERT INTO search_terms (session, entry_id, at, terms, tenant)
                         VALUES ($1, $2, $3, array_to_tsvector(string_to_array($4, ' ')), $5) ON CONFLICT DO NOTHING",
                false => "INSERT INTO search_terms (session, entry_id, at, terms, tenant) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
            });
            let terms: Vec<_> = terms
                .iter()
                .map(|term| stored_term(&session.key.tenant, term))
                .collect();
            db.execute(
                insert
                    .bind(session.row)
                    .bind(entry_id.as_str())
                    .bind(*at)
                    .bind(terms.join(" "))
                    .bind(session.key.tenant.as_str()),
            )
            .await?;
        }
        Ok(())
    }
}

/// Tenants whose hashes begin alike share a part of the index, and the query tells them apart.
pub(super) fn stored_term(tenant: &Tenant, term: &str) -> String {
    format!("{:06x}{term}", tenant.stable_hash() >> 40)
}
