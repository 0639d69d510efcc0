//! The transcript as a tree: reading a path, making it the active one, copying it, and listing the others.

use sqlx::Row;

use super::entries::{self, COMPACTION, RESET, ShownRow};
use crate::domain::{Branch, Session, StoredEntry};
use crate::store::database::{Argument, Write};
use crate::store::{Result, Store};
use crate::transcript::Content;

/// How many branches or checkpoints are listed.
const LIST_LIMIT: i64 = 200;

/// Selects from `path`: entry `$2` of session `$1`, and its ancestors up to the first active one.
macro_rules! from_path {
    ($select:literal) => {
        concat!(
            "WITH RECURSIVE path (id, parent_id, depth, active) AS (
                SELECT id, parent_id, depth, active FROM entries WHERE session = $1 AND id = $2
                UNION ALL
                SELECT parent.id, parent.parent_id, parent.depth, parent.active
                FROM path JOIN entries AS parent ON parent.session = $1 AND parent.id = path.parent_id WHERE path.active = 0
            ) ", $select
        )
    };
}

/// Selects columns of each entry of a branch that is the same as the active path down to depth `$3`.
macro_rules! select_branch {
    ($columns:literal) => {
        concat!(
            "SELECT ",
            $columns,
            " FROM entries WHERE session = $1 AND active = 1 AND depth <= $3
            UNION ALL SELECT ",
            $columns,
            " FROM entries WHERE session = $1 AND id IN (",
            from_path!("SELECT id FROM path WHERE active = 0)")
        )
    };
}

/// The writes that make `branch` the active path, in this order. The old leaf becomes a tip.
pub fn switch(session: &Session, branch: &Branch) -> [Write; 2] {
    let leave = Write::new(
        "UPDATE entries SET active = 0, tip = CASE
            WHEN id = $2 AND NOT EXISTS (SELECT 1 FROM entries AS child WHERE child.session = $1 AND child.parent_id = $2) THEN 1 ELSE 0
        END WHERE TRUE AND session = $1 AND active = 1 AND depth > $3",
    );
    let enter = Write::new(concat!(
        "UPDATE entries SET active = 1, tip = 0 WHERE TRUE AND session = $1 AND id IN (",
        from_path!("SELECT id FROM path WHERE active = 0)")
    ));
    let leave = leave.bind(session.row).bind(session.leaf_id.clone());
    let enter = enter.bind(session.row).bind(branch.leaf_id.clone());
    [leave.bind(branch.shared_depth), enter]
}

/// The writes that copy a branch of the session `source` into `target`, attachments included.
pub fn copy(source: i64, branch: &Branch, target: &Argument) -> [Write; 2] {
    let entries = concat!(
        "INSERT INTO entries (session, id, parent_id, depth, divider, bytes, preview, body) SELECT $4, branch.* FROM (",
        select_branch!("id, parent_id, depth, divider, bytes, preview, body"),
        ") AS branch WHERE TRUE"
    );
    let attachments = concat!(
        "INSERT INTO attachments (tenant, id, session, entry_id, mime_type, content)
        SELECT tenant, id, $4, entry_id, mime_type, content FROM attachments WHERE TRUE AND session = $1 AND entry_id IN (",
        select_branch!("id"),
        ")"
    );
    [entries, attachments].map(|sql| {
        Write::new(sql)
            .bind(source)
            .bind(branch.leaf_id.clone())
            .bind(branch.shared_depth)
            .bind(target)
    })
}

impl Store {
    /// The path to an entry, or `None` if there is no such entry.
    pub(in crate::store) async fn branch(
        &self,
        session_row: i64,
        leaf_id: String,
    ) -> Result<Option<Branch>> {
        let mut db = self.snapshot().await?.for_bulk_work();
        let select = sqlx::query(from_path!(
            "SELECT MAX(depth) AS depth, MAX(depth * active) AS shared_depth, (SELECT session_id FROM sessions WHERE id = $1) AS session_id FROM path"
        ));
        let select = select.bind(session_row).bind(&*leaf_id);
        let row = db.only_row(select).await?;
        let Some(depth) = row.try_get("depth")? else {
            return Ok(None);
        };
        let mut branch = Branch {
            depth,
            shared_depth: row.try_get("shared_depth")?,
            session_id: row.try_get("session_id")?,
            ..Branch::default()
        };
        for divider in [RESET, COMPACTION] {
            // `active + 0` keeps the planner on the index of dividers, off the much longer active path.
            let select = sqlx::query(from_path!(
                "SELECT id, depth, body FROM entries WHERE session = $1 AND divider = $4
                    AND ((active + 0 = 1 AND depth + 0 <= $3) OR id IN (SELECT id FROM path)) ORDER BY depth DESC LIMIT 1"
            ));
            let select = select.bind(session_row).bind(&*leaf_id);
            let select = select.bind(branch.shared_depth).bind(divider);
            let Some(row) = db.row(select).await? else {
                continue;
            };
            let entry = entries::entry_from(&row)?;
            match entry.body.content {
                Content::Compaction(compaction) => branch.kept_depth = compaction.first_kept_depth,
                _ if divider == RESET => branch.reset_depth = entry.depth,
                _ => {}
            }
        }
        branch.leaf_id = Some(leaf_id);
        Ok(Some(branch))
    }

    /// The last entry of the active branch, then those of the others.
    pub async fn branch_ends(&self, session: &Session) -> Result<Vec<ShownRow>> {
        let select = sqlx::query(
            "SELECT id, depth, preview, CASE WHEN preview IS NULL THEN body END AS body FROM entries
             WHERE session = $1 AND id IN (SELECT id FROM entries WHERE session = $1 AND tip = 1 UNION SELECT $2)
             ORDER BY active DESC, depth DESC, id LIMIT $3",
        );
        let select = select.bind(session.row).bind(session.leaf_id.as_deref());
        let rows = self.rows(select.bind(LIST_LIMIT)).await?;
        rows.iter().map(entries::shown_row).collect()
    }

    /// The compactions on every branch, deepest first.
    pub async fn compactions(&self, session: &Session) -> Result<Vec<StoredEntry>> {
        let select = sqlx::query(
            "SELECT id, depth, parent_id, active, tip, body FROM entries
             WHERE session = $1 AND divider = $2 ORDER BY depth DESC LIMIT $3",
        );
        let select = select.bind(session.row).bind(COMPACTION).bind(LIST_LIMIT);
        let rows = self.rows(select).await?;
        rows.iter().map(entries::stored_from).collect()
    }
}
