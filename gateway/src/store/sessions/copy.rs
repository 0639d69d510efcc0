//! Copies a branch into a new session, in batches.
//!
//! The new session's row is there from the start, but nobody sees it before its first commit: lists
//! leave it out, and its key is random. If that commit never comes, the copy is removed.

use sqlx::Row;

use crate::domain::{Session, SessionKey};
use crate::store::database::Connection;
use crate::store::tenants::storage;
use crate::store::transcript::branches::with_join;
use crate::store::{Result, Store, StoreError};

const ENTRIES_PER_BATCH: i64 = 500;
const BYTES_PER_BATCH: i64 = 1 << 20;
/// A copy that has made no progress for this long is given up.
const ABANDONED_AFTER_MS: i64 = 10 * 60 * 1000;

/// Defines `path`, whose column `next` has entry `$2` of session `$1` and one batch of its ancestors.
/// Parents never change, so a copy is right even if the source is rewound meanwhile.
macro_rules! batch {
    ($join:literal) => {
        concat!(
            "WITH RECURSIVE path (next, entries, bytes) AS (
                SELECT CAST($2 AS TEXT), 1, CAST(0 AS BIGINT)
                UNION ALL SELECT entry.parent_id, path.entries + 1, path.bytes + entry.bytes FROM ",
            $join,
            " WHERE path.entries < $4 AND path.bytes + entry.bytes < $5) "
        )
    };
}

pub struct SessionCopy<'a> {
    store: &'a Store,
    source: &'a Session,
    /// The new session's row.
    pub row: i64,
}

impl Store {
    pub async fn begin_copy<'a>(
        &'a self,
        source: &'a Session,
        key: &SessionKey,
    ) -> Result<SessionCopy<'a>> {
        let mut db = self.for_commit(&key.tenant).write().await?;
        let insert = sqlx::query(
            "INSERT INTO sessions (tenant, key, agent, session_id) VALUES ($1, $2, $3, '') RETURNING id",
        );
        let insert = insert.bind(key.tenant.as_str()).bind(key.as_str());
        let row = db
            .only_row(insert.bind(key.agent_id().unwrap_or_default()))
            .await?
            .try_get(0)?;
        let note = sqlx::query("INSERT INTO removals SELECT $1, now_ms + $2 FROM clock");
        db.execute(note.bind(row).bind(ABANDONED_AFTER_MS)).await?;
        db.commit().await?;
        Ok(SessionCopy {
            store: self,
            source,
            row,
        })
    }
}

impl SessionCopy<'_> {
    /// Copies `leaf_id` and its ancestors, with their files. Returns false if the source has been deleted.
    pub async fn add_path(&self, leaf_id: Option<&str>, max_bytes: Option<u64>) -> Result<bool> {
        let (tenant, mut next) = (&self.source.key.tenant, leaf_id.map(str::to_owned));
        while let Some(newest) = next {
            let mut db = self.store.for_bulk(tenant).write_by_index().await?;
            let bytes;
            (next, bytes) = self.copy_batch(&mut db, &newest).await?;
            // A deleted session loses its row before any entry or file, so if the row is there, all were.
            let source = sqlx::query("SELECT id FROM sessions WHERE id = $1");
            if db.row(source.bind(self.source.row)).await?.is_none() {
                return Ok(false);
            }
            if !storage::add_to_session(&mut db, self.row, bytes).await? {
                return Err(StoreError::Conflict);
            }
            let renew = sqlx::query(
                "UPDATE removals SET due_at = (SELECT now_ms FROM clock) + $2 WHERE session = $1",
            );
            db.execute(renew.bind(self.row).bind(ABANDONED_AFTER_MS))
                .await?;
            storage::check(&mut db, tenant, max_bytes).await?;
            db.commit().await?;
        }
        Ok(true)
    }

    /// Returns the newest entry that is left to copy, and the bytes copied.
    async fn copy_batch(&self, db: &mut Connection, newest: &str) -> Result<(Option<String>, i64)> {
        macro_rules! copy_entries {
            ($join:literal, $_:literal) => {
                concat!(
                    batch!($join),
                    "INSERT INTO entries (session, id, parent_id, depth, divider, bytes, preview, body)
                    SELECT $3, id, parent_id, depth, divider, entry.bytes, preview, body FROM ",
                    $join,
                    " RETURNING depth, parent_id, bytes"
                )
            };
        }
        macro_rules! copy_files {
            ($join:literal, $_:literal) => {
                concat!(
                    batch!($join),
                    "INSERT INTO files (tenant, id, session, entry_id, mime_type, blob)
                    SELECT tenant, id, $3, entry_id, mime_type, blob FROM files WHERE session = $1 AND entry_id IN (SELECT next FROM path)"
                )
            };
        }
        let statement = |sql| {
            let statement = sqlx::query(sql)
                .bind(self.source.row)
                .bind(newest)
                .bind(self.row);
            statement.bind(ENTRIES_PER_BATCH).bind(BYTES_PER_BATCH)
        };
        let is_postgres = self.store.is_postgres();
        let copied = db
            .rows(statement(with_join!(is_postgres, copy_entries)))
            .await?;
        db.execute(statement(with_join!(is_postgres, copy_files)))
            .await?;
        let oldest = copied.iter().min_by_key(|row| row.get::<i64, _>("depth"));
        let bytes = copied.iter().map(|row| row.get::<i64, _>("bytes")).sum();
        Ok((oldest.and_then(|row| row.get("parent_id")), bytes))
    }
}
