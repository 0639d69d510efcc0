//! The transcript as a tree: reading a path, making it the active one, and listing the others.

use sqlx::Row;

use super::entries::{self, COMPACTION, RESET, ShownRow};
use crate::domain::{Branch, Session, StoredEntry};
use crate::store::database::Write;
use crate::store::{Result, Store};
use crate::transcript::Content;

/// How many branches or checkpoints are listed.
const LIST_LIMIT: i64 = 200;

/// Runs `$sql` with the way in which this database joins `path` to the entries that it names: one
/// lookup for each. Left to itself, Postgres may read all of the session's entries for every step.
macro_rules! with_join {
    ($is_postgres:expr, $sql:ident) => {
        match $is_postgres {
            true => $sql!(
                "path CROSS JOIN LATERAL (SELECT ctid AS place, * FROM entries WHERE session = $1 AND id = path.next LIMIT 1) AS entry",
                "ctid = ANY (ARRAY (SELECT entry.place"
            ),
            false => $sql!(
                "path CROSS JOIN entries AS entry ON entry.session = $1 AND entry.id = path.next",
                "rowid IN (SELECT * FROM (SELECT entry.rowid"
            ),
        }
    };
}
pub(crate) use with_join;

/// Defines `path`, whose column `next` has entry `$2` of session `$1` and its ancestors up to the first active one.
macro_rules! inactive_path {
    ($join:literal) => {
        concat!(
            "WITH RECURSIVE path (next) AS (SELECT CAST($2 AS TEXT) UNION ALL SELECT entry.parent_id FROM ",
            $join,
            " WHERE entry.active = 0) "
        )
    };
}

/// The writes that make `branch` the active path, in this order. The old leaf becomes a tip.
pub fn switch(session: &Session, branch: &Branch, is_postgres: bool) -> [Write; 2] {
    let leave = Write::new(
        "UPDATE entries SET active = 0, tip = CASE
            WHEN id = $2 AND NOT EXISTS (SELECT 1 FROM entries AS child WHERE child.session = $1 AND child.parent_id = $2) THEN 1 ELSE 0
        END WHERE TRUE AND session = $1 AND active = 1 AND depth > $3",
    );
    macro_rules! enter {
        ($join:literal, $is_among:literal) => {
            concat!(
                "UPDATE entries SET active = 1, tip = 0 WHERE TRUE AND ",
                $is_among,
                " AS place FROM (",
                inactive_path!($join),
                "SELECT next FROM path) AS ",
                $join,
                " WHERE entry.active = 0))"
            )
        };
    }
    let enter = Write::new(with_join!(is_postgres, enter));
    let leave = leave.bind(session.row).bind(session.leaf_id.clone());
    let enter = enter.bind(session.row).bind(branch.leaf_id.clone());
    [leave.bind(branch.shared_depth), enter]
}

impl Store {
    /// The path to an entry, or `None` if there is no such entry.
    pub(in crate::store) async fn branch(
        &self,
        session: &Session,
        leaf_id: String,
    ) -> Result<Option<Branch>> {
        macro_rules! select_depths {
            ($join:literal, $_:literal) => {
                concat!(
                    inactive_path!($join),
                    "SELECT MAX(depth) AS depth, MAX(depth * active) AS shared_depth FROM ",
                    $join
                )
            };
        }
        // `active + 0` keeps the planner on the index of dividers, off the much longer active path.
        macro_rules! select_divider {
            ($join:literal, $_:literal) => {
                concat!(
                    inactive_path!($join),
                    "SELECT id, depth, body FROM entries WHERE session = $1 AND divider = $4
                        AND ((active + 0 = 1 AND depth + 0 <= $3) OR id IN (SELECT next FROM path)) ORDER BY depth DESC LIMIT 1"
                )
            };
        }
        // Only the path to an entry off the active one has to be walked.
        let access = match self.depth_of(session, &leaf_id).await? {
            Some(_) => self.for_reading(&session.key.tenant),
            None => self.for_bulk(&session.key.tenant),
        };
        let mut db = access.snapshot().await?.for_bulk_work();
        let select = sqlx::query(with_join!(self.is_postgres(), select_depths));
        let select = select.bind(session.row).bind(&*leaf_id);
        let row = db.only_row(select).await?;
        let Some(depth) = row.try_get("depth")? else {
            return Ok(None);
        };
        let mut branch = Branch {
            depth,
            shared_depth: row.try_get("shared_depth")?,
            ..Branch::default()
        };
        for divider in [RESET, COMPACTION] {
            let select = sqlx::query(with_join!(self.is_postgres(), select_divider));
            let select = select.bind(session.row).bind(&*leaf_id);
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
        let rows = self
            .for_reading(&session.key.tenant)
            .rows(select.bind(LIST_LIMIT))
            .await?;
        rows.iter().map(entries::shown_row).collect()
    }

    /// The compactions on every branch, deepest first.
    pub async fn compactions(&self, session: &Session) -> Result<Vec<StoredEntry>> {
        let select = sqlx::query(
            "SELECT id, depth, parent_id, active, tip, body FROM entries
             WHERE session = $1 AND divider = $2 ORDER BY depth DESC LIMIT $3",
        );
        let select = select.bind(session.row).bind(COMPACTION).bind(LIST_LIMIT);
        let rows = self.for_reading(&session.key.tenant).rows(select).await?;
        rows.iter().map(entries::stored_from).collect()
    }
}
