//! Writing a transcript's entries, and reading them by id or by depth.

use std::ops::RangeInclusive;

use sqlx::Row;
use sqlx::any::AnyRow;

use crate::domain::{Run, Session, StoredEntry};
use crate::store::database::{Argument, Connection, JsonColumns, Part, Write, to_json};
use crate::store::{Result, Store};
use crate::transcript::{Body, Content, Entry, MAX_MESSAGE_BYTES, PlacedMessage, ShownMessage};

/// The values of the column `divider`.
pub const RESET: &str = "reset";
pub const COMPACTION: &str = "compaction";
const STEP_ROWS_PER_READ: i64 = 16;
const LISTED_REPLIES: i64 = 200;

/// An entry as history needs it. Of a large one, only the start is read.
pub struct ShownRow {
    pub id: String,
    pub depth: i64,
    shown: Option<ShownMessage>,
}

impl ShownRow {
    /// `None` for a hidden entry.
    pub fn placed(&self) -> Option<PlacedMessage<'_>> {
        self.shown.as_ref().map(|shown| PlacedMessage {
            id: &self.id,
            depth: self.depth,
            shown,
        })
    }
}

/// Also returns the entry's stored size. An entry that is not active ends a branch of its own.
pub fn insert(
    session: &Argument,
    parent_id: Option<String>,
    entry: &Entry,
    is_active: bool,
) -> (Write, usize) {
    let json = to_json(&entry.body);
    let bytes = json.len();
    let preview =
        || to_json(&ShownMessage::of(&entry.body).map(|shown| shown.preview(MAX_MESSAGE_BYTES)));
    let divider = match entry.body.content {
        Content::Reset => Some(RESET),
        Content::Compaction(_) => Some(COMPACTION),
        _ => None,
    };
    let insert = Write::new(
        "INSERT INTO entries (session, id, parent_id, depth, active, tip, divider, bytes, preview, body)
        SELECT $1, $2, $3, $4, $5, 1 - $5, $6, $7, $8, $9 WHERE TRUE",
    )
    .bind(session).bind(entry.id.as_str()).bind(parent_id).bind(entry.depth).bind(is_active)
    .bind(divider.map(str::to_owned)).bind(bytes as i64).bind((bytes > MAX_MESSAGE_BYTES).then(preview)).bind(json);
    (insert.grouped_as(Part::Entry), bytes)
}

impl Store {
    pub async fn entry(&self, session: &Session, id: &str) -> Result<Option<StoredEntry>> {
        find(
            &mut self.for_reading(&session.key.tenant).read().await?,
            session.row,
            id,
        )
        .await
    }

    /// The depth of an entry on the active path.
    pub async fn depth_of(&self, session: &Session, id: &str) -> Result<Option<i64>> {
        let select =
            sqlx::query("SELECT depth, active FROM entries WHERE session = $1 AND id = $2");
        let Some(row) = self
            .for_reading(&session.key.tenant)
            .row(select.bind(session.row).bind(id))
            .await?
        else {
            return Ok(None);
        };
        Ok((row.try_get::<i64, _>("active")? == 1).then_some(row.try_get("depth")?))
    }

    /// The active path at these depths, newest first.
    pub async fn shown_rows(
        &self,
        session: &Session,
        depths: RangeInclusive<i64>,
    ) -> Result<Vec<ShownRow>> {
        let select = sqlx::query(
            "SELECT id, depth, preview, CASE WHEN preview IS NULL THEN body END AS body FROM entries
             WHERE session = $1 AND active = 1 AND depth BETWEEN $2 AND $3 ORDER BY depth DESC",
        );
        let (oldest, newest) = depths.into_inner();
        let select = select.bind(session.row).bind(oldest).bind(newest);
        self.for_reading(&session.key.tenant)
            .rows(select)
            .await?
            .iter()
            .map(shown_row)
            .collect()
    }

    /// The newest replies on the active path that have files, or that have the file `id`.
    pub async fn replies_with_files(
        &self,
        session: &Session,
        id: Option<&str>,
    ) -> Result<Vec<ShownRow>> {
        let select = sqlx::query(
            r#"SELECT id, depth, preview, CASE WHEN preview IS NULL THEN body END AS body FROM entries
             WHERE session = $1 AND id IN (SELECT entry_id FROM files WHERE session = $1 AND ($2 = '' OR id = $2))
                AND active + 0 = 1 AND COALESCE(preview, body) LIKE '%"files":[%' ORDER BY depth DESC LIMIT $3"#,
        );
        let select = select
            .bind(session.row)
            .bind(id.unwrap_or_default())
            .bind(LISTED_REPLIES);
        self.for_reading(&session.key.tenant)
            .rows(select)
            .await?
            .iter()
            .map(shown_row)
            .collect()
    }

    /// Oldest first: the run's replies after its input, and the entry `last_id` that it ended with.
    pub async fn replies_of_run(
        &self,
        session: &Session,
        run: &Run,
        last_id: &str,
    ) -> Result<Vec<Entry>> {
        let select = sqlx::query(
            r#"SELECT id, depth, body FROM entries WHERE session = $1 AND active = 1
                AND depth > (SELECT depth FROM entries WHERE session = $1 AND id = $2)
                AND depth < (SELECT depth FROM entries WHERE session = $1 AND id = $3) AND body LIKE '%"type":"assistant"%'
            UNION ALL SELECT id, depth, body FROM entries WHERE session = $1 AND id = $3"#,
        );
        let select = select
            .bind(session.row)
            .bind(run.entry_id.as_str())
            .bind(last_id);
        let rows = self.for_reading(&session.key.tenant).rows(select).await?;
        let mut entries = rows.iter().map(entry_from).collect::<Result<Vec<_>>>()?;
        entries.retain(|it| it.id == last_id || it.body.run_id.as_ref() == Some(&run.run_id));
        entries.sort_by_key(|it| it.depth);
        Ok(entries)
    }

    /// Newest first: the active path back to its last assistant entry, but not as far as `after_id`.
    pub(in crate::store) async fn last_step(
        &self,
        session: &Session,
        after_id: &str,
    ) -> Result<Vec<Entry>> {
        let mut step: Vec<Entry> = Vec::new();
        loop {
            let select = sqlx::query(
                "SELECT id, depth, body FROM entries WHERE session = $1 AND active = 1 AND depth < $2
                    AND depth > COALESCE((SELECT depth FROM entries WHERE session = $1 AND id = $3), 0) ORDER BY depth DESC LIMIT $4",
            );
            let below = step.last().map_or(session.depth + 1, |entry| entry.depth);
            let select = select.bind(session.row).bind(below).bind(after_id);
            let rows = self
                .for_commit(&session.key.tenant)
                .rows(select.bind(STEP_ROWS_PER_READ))
                .await?;
            for row in &rows {
                if let Content::Assistant(_) = step.push_mut(entry_from(row)?).body.content {
                    return Ok(step);
                }
            }
            if rows.len() < STEP_ROWS_PER_READ as usize {
                return Ok(step);
            }
        }
    }
}

pub async fn find(db: &mut Connection, session_row: i64, id: &str) -> Result<Option<StoredEntry>> {
    let select = "SELECT id, depth, parent_id, active, tip, body FROM entries WHERE session = $1 AND id = $2";
    let select = sqlx::query(select).bind(session_row).bind(id);
    db.row(select).await?.as_ref().map(stored_from).transpose()
}

pub fn stored_from(row: &AnyRow) -> Result<StoredEntry> {
    Ok(StoredEntry {
        entry: entry_from(row)?,
        parent_id: row.try_get("parent_id")?,
        is_active: row.try_get::<i64, _>("active")? == 1,
        is_tip: row.try_get::<i64, _>("tip")? == 1,
    })
}

pub fn entry_from(row: &AnyRow) -> Result<Entry> {
    Ok(Entry {
        id: row.try_get("id")?,
        depth: row.try_get("depth")?,
        body: body(row)?,
    })
}

fn body(row: &AnyRow) -> Result<Body> {
    let body = row.json_or("body", Body::unreadable);
    Ok(body.ok_or(sqlx::Error::RowNotFound)?)
}

pub fn shown_row(row: &AnyRow) -> Result<ShownRow> {
    let shown = match row.json_or("preview", || Some(ShownMessage::unreadable())) {
        Some(preview) => preview,
        None => ShownMessage::of(&body(row)?),
    };
    Ok(ShownRow {
        id: row.try_get("id")?,
        depth: row.try_get("depth")?,
        shown,
    })
}
