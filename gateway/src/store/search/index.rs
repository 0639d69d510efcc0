//! Updates the search index. It runs separately from a session's commits, so that a turn does not
//! wait for it, and so that sessions written by any release are indexed.

use std::collections::BTreeSet;

use sqlx::Row;

use crate::domain::{Session, Tenant};
use crate::store::access::Access;
use crate::store::database::Connection;
use crate::store::sessions::{session_columns, session_from};
use crate::store::transcript::entries::shown_row;
use crate::store::{Result, Store};
use crate::transcript::terms;

const SESSIONS_PER_BATCH: i64 = 32;
/// A batch ends once it has read this many, which bounds its memory and how long it holds its locks.
const ENTRIES_PER_BATCH: usize = 256;
/// The `entry_id` of the row for a session's name.
pub(super) const NAME_ENTRY_ID: &str = "";

/// Selects among the sessions that have changed since they were last indexed.
#[derive(Clone, Copy)]
pub enum Due<'a> {
    Of(&'a Tenant),
    /// Those of any tenant that have not changed since this time.
    IdleSince(i64),
}

/// What one batch adds for one session.
struct IndexUpdate {
    session: Session,
    /// Each row's `entry_id`, time and terms.
    rows: Vec<(String, i64, BTreeSet<String>)>,
    indexed_depth: i64,
}

impl Store {
    /// Indexes one batch. Returns false if nothing was due.
    pub async fn index_batch(&self, due: Due<'_>) -> Result<bool> {
        let access = match due {
            Due::Of(tenant) => self.for_bulk(tenant),
            Due::IdleSince(_) => self.for_pod(),
        };
        let mut updates = read_updates(access, due).await?;
        if updates.is_empty() {
            return Ok(false);
        }
        // Locking the sessions in one order keeps two pods that index at once from deadlocking.
        updates.sort_by_key(|update| update.session.row);
        let mut db = access.write().await?;
        for update in &updates {
            self.store_update(&mut db, update).await?;
        }
        db.commit().await.map(|()| true)
    }

    async fn store_update(&self, db: &mut Connection, update: &IndexUpdate) -> Result<()> {
        let (session, rows, indexed_depth) = (&update.session, &update.rows, update.indexed_depth);
        // Position 0 leaves a partly indexed session due for the next batch.
        let is_whole = indexed_depth == session.depth;
        let position = if is_whole { session.position } else { 0 };
        // This also locks the session, so that it cannot be deleted before its rows are inserted.
        let mark_indexed = sqlx::query(
            "UPDATE sessions SET indexed_position = $2, indexed_depth = $3, indexed_branch = $4 WHERE id = $1 AND session_id = $4",
        )
            .bind(session.row)
            .bind(position)
            .bind(indexed_depth)
            .bind(session.session_id.as_str());
        if db.execute(mark_indexed).await? == 0 {
            return Ok(());
        }
        let delete_name =
            sqlx::query("DELETE FROM search_terms WHERE session = $1 AND entry_id = $2");
        db.execute(delete_name.bind(session.row).bind(NAME_ENTRY_ID))
            .await?;
        for (entry_id, at, terms) in rows.iter().filter(|(_, _, terms)| !terms.is_empty()) {
            let insert = sqlx::query(match self.is_postgres() {
                true => "INSERT INTO search_terms (session, entry_id, at, terms, tenant)
                         VALUES ($1, $2, $3, array_to_tsvector(string_to_array($4, ' ')), $5) ON CONFLICT DO NOTHING",
                false => "INSERT INTO search_terms (session, entry_id, at, terms, tenant) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
            });
            let tenant = &session.key.tenant;
            let terms = Vec::from_iter(terms.iter().map(|term| stored_term(tenant, term)));
            let insert = insert.bind(session.row).bind(entry_id.as_str()).bind(*at);
            let insert = insert.bind(terms.join(" ")).bind(tenant.as_str());
            db.execute(insert).await?;
        }
        Ok(())
    }
}

async fn read_updates(access: Access<'_>, due: Due<'_>) -> Result<Vec<IndexUpdate>> {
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
    let rows = access
        .rows_by_index(select.bind(SESSIONS_PER_BATCH))
        .await?;
    let (mut updates, mut entries_left) = (Vec::new(), ENTRIES_PER_BATCH);
    for row in rows.iter() {
        let session = session_from(&Tenant::new(row.try_get("tenant")?), row)?;
        let is_same_branch = row.try_get::<&str, _>("indexed_branch")? == session.session_id;
        let after_depth = match is_same_branch {
            true => row.try_get("indexed_depth")?,
            false => 0,
        };
        let reading = read_update(access, session, after_depth, &mut entries_left);
        updates.push(reading.await?);
        if entries_left == 0 {
            break;
        }
    }
    Ok(updates)
}

async fn read_update(
    access: Access<'_>,
    session: Session,
    after_depth: i64,
    entries_left: &mut usize,
) -> Result<IndexUpdate> {
    let indexed_depth = session.depth.min(after_depth + *entries_left as i64);
    *entries_left -= (indexed_depth - after_depth).max(0) as usize;
    let select = sqlx::query(
            "SELECT id, depth, preview, CASE WHEN preview IS NULL THEN body END AS body FROM entries
             WHERE session = $1 AND active = 1 AND depth > $2 AND depth <= $3
                 AND NOT EXISTS (SELECT 1 FROM search_terms WHERE session = $1 AND entry_id = entries.id)",
        );
    let select = select.bind(session.row).bind(after_depth);
    // The connection is held while the texts are split into words, so that a tenant does that once at a time.
    let mut db = access.read().await?;
    let entries = db.rows(select.bind(indexed_depth)).await?;
    let name_terms = terms::of_text(session.name());
    let name = (NAME_ENTRY_ID.to_owned(), session.updated_at, name_terms);
    let tokenizing = tokio::task::spawn_blocking(move || {
        let shown = entries.iter().filter_map(|row| shown_row(row).ok());
        let messages = shown.filter_map(|row| {
            let shown = row.placed()?.shown;
            let is_message = matches!(&*shown.role, "user" | "assistant");
            let at = shown.timestamp().filter(|_| is_message)?;
            Some((row.id.clone(), at, terms::of_text(&shown.text)))
        });
        messages.chain([name]).collect()
    });
    Ok(IndexUpdate {
        rows: tokenizing.await.unwrap_or_default(),
        session,
        indexed_depth,
    })
}

/// Starts with the tenant's hash, so that a search skips other tenants' terms. Hashes can collide,
/// so a search also checks each row's tenant.
pub(super) fn stored_term(tenant: &Tenant, term: &str) -> String {
    format!("{:06x}{term}", tenant.stable_hash() >> 40)
}
