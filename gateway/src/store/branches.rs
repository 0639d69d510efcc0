//! The transcript as a tree: moving its leaf, copying a path, and listing its other ends.

use sqlx::Row;

use super::entries::{self, COMPACTION, Found, RESET};
use super::{Locked, Result, Session, ShownRow, Store};
use crate::transcript::{Content, new_id};

/// How many branches or checkpoints are listed.
const LIST_LIMIT: i64 = 200;

/// `path`: entry `$2` of session `$1` and its ancestors, for as long as the condition holds.
macro_rules! with_path {
    ($climb_while:literal, $statement:literal) => {
        concat!(
            "WITH RECURSIVE path (id, parent_id, depth, active) AS (
                 SELECT id, parent_id, depth, active FROM entries WHERE session = $1 AND id = $2
                 UNION ALL
                 SELECT parent.id, parent.parent_id, parent.depth, parent.active
                 FROM path JOIN entries AS parent ON parent.session = $1 AND parent.id = path.parent_id
                 WHERE ",
            $climb_while,
            ") ",
            $statement
        )
    };
}

impl Locked {
    /// Makes the path to `leaf_id` the active one; `None` empties it. No entry is lost.
    pub async fn move_leaf(&mut self, leaf_id: Option<&str>) -> Result<()> {
        self.db.allow_bulk_work();
        let session = self.session.row;
        let mark_old_tip = sqlx::query(
            "UPDATE entries SET tip = 1 WHERE session = $1 AND id = $2
             AND NOT EXISTS (SELECT 1 FROM entries WHERE session = $1 AND parent_id = $2)",
        );
        self.db
            .execute(
                mark_old_tip
                    .bind(session)
                    .bind(self.session.leaf_id.as_deref()),
            )
            .await?;

        let fork = sqlx::query(with_path!(
            "path.active = 0",
            "SELECT COALESCE(MAX(depth), 0) FROM path WHERE active = 1"
        ));
        let fork_depth: i64 = self
            .db
            .only_row(fork.bind(session).bind(leaf_id))
            .await?
            .try_get(0)?;
        let leave = sqlx::query(
            "UPDATE entries SET active = 0 WHERE session = $1 AND active = 1 AND depth > $2",
        );
        self.db
            .execute(leave.bind(session).bind(fork_depth))
            .await?;
        let enter = sqlx::query(with_path!(
            "path.active = 0",
            "UPDATE entries SET active = 1, tip = 0 WHERE session = $1 AND id IN (SELECT id FROM path)"
        ));
        self.db.execute(enter.bind(session).bind(leaf_id)).await?;

        self.session.session_id = new_id();
        self.adopt_active_path().await
    }

    /// Fills this new session with the path to `leaf_id` in `source`, attachments included.
    pub async fn copy_path(&mut self, source: &Session, leaf_id: Option<&str>) -> Result<()> {
        self.db.allow_bulk_work();
        let copy_entries = sqlx::query(with_path!(
            "1 = 1",
            "INSERT INTO entries (session, id, parent_id, depth, divider, bytes, preview, body)
             SELECT $3, id, parent_id, depth, divider, bytes, preview, body FROM entries
             WHERE session = $1 AND id IN (SELECT id FROM path)"
        ));
        self.db
            .execute(
                copy_entries
                    .bind(source.row)
                    .bind(leaf_id)
                    .bind(self.session.row),
            )
            .await?;
        let copy_attachments = sqlx::query(
            "INSERT INTO attachments (tenant, id, session, entry_id, mime_type, content)
             SELECT tenant, id, $2, entry_id, mime_type, content FROM attachments
             WHERE session = $1 AND entry_id IN (SELECT id FROM entries WHERE session = $2)",
        );
        self.db
            .execute(copy_attachments.bind(source.row).bind(self.session.row))
            .await?;
        self.adopt_active_path().await
    }

    /// Whether the entry is the end of a branch that is not the active one.
    pub async fn is_tip(&mut self, id: &str) -> Result<bool> {
        let select =
            sqlx::query("SELECT id FROM entries WHERE session = $1 AND id = $2 AND tip = 1");
        Ok(self
            .db
            .row(select.bind(self.session.row).bind(id))
            .await?
            .is_some())
    }

    async fn adopt_active_path(&mut self) -> Result<()> {
        let session = &mut self.session;
        let select = sqlx::query(
            "SELECT id, depth FROM entries WHERE session = $1 AND active = 1 ORDER BY depth DESC LIMIT 1",
        );
        (session.leaf_id, session.depth) = match self.db.row(select.bind(session.row)).await? {
            Some(leaf) => (leaf.try_get("id")?, leaf.try_get("depth")?),
            None => (None, 0),
        };
        let reset = entries::last_divider(&mut self.db, session.row, RESET).await?;
        session.history_start = reset.map_or(1, |reset| reset.depth);
        let compaction = entries::last_divider(&mut self.db, session.row, COMPACTION).await?;
        session.context_start = match compaction.map(|entry| entry.body.content) {
            Some(Content::Compaction(compaction)) => {
                compaction.first_kept_depth.max(session.history_start)
            }
            _ => session.history_start,
        };
        session.details.last_usage = None;
        if session.depth == 0 {
            session.details.title = None;
        }
        Ok(())
    }
}

impl Store {
    /// The last entry of the active branch, then those of the others.
    pub async fn branch_ends(&self, session: &Session) -> Result<Vec<ShownRow>> {
        let select = sqlx::query(
            "SELECT id, depth, preview, CASE WHEN preview IS NULL THEN body END AS body FROM entries
             WHERE session = $1 AND id IN (SELECT id FROM entries WHERE session = $1 AND tip = 1 UNION SELECT $2)
             ORDER BY active DESC, depth DESC, id LIMIT $3",
        );
        let select = select
            .bind(session.row)
            .bind(session.leaf_id.as_deref())
            .bind(LIST_LIMIT);
        self.read()
            .await?
            .rows(select)
            .await?
            .iter()
            .map(entries::shown_row)
            .collect()
    }

    /// The compactions on every branch, deepest first.
    pub async fn compactions(&self, session: &Session) -> Result<Vec<Found>> {
        let select = sqlx::query(
            "SELECT id, depth, parent_id, active, body FROM entries
             WHERE session = $1 AND divider = $2 ORDER BY depth DESC LIMIT $3",
        );
        let select = select.bind(session.row).bind(COMPACTION).bind(LIST_LIMIT);
        self.read()
            .await?
            .rows(select)
            .await?
            .iter()
            .map(entries::found)
            .collect()
    }
}
