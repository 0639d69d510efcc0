//! Appending to a transcript, and reading ranges of its active path.

use std::ops::RangeInclusive;

use sqlx::Row;
use sqlx::any::AnyRow;

use super::connection::{Connection, JsonColumns};
use super::remembered::Link;
use super::write::Write;
use super::{Fact, Locked, Result, Session, Store, StoreError, to_json};
use crate::transcript::{
    Body, Content, Entry, MAX_MESSAGE_BYTES, Placed, Shown, headline, prefix, show_user_text,
};

const TITLE_CHARS: usize = 60;

/// An entry as history needs it. Of a large one, only the start is read.
pub struct ShownRow {
    pub id: String,
    pub depth: i64,
    shown: Option<Shown>,
}

impl ShownRow {
    /// `None` for a hidden entry.
    pub fn placed(&self) -> Option<Placed<'_>> {
        self.shown.as_ref().map(|shown| Placed {
            id: &self.id,
            depth: self.depth,
            shown,
        })
    }
}

/// An entry and its place in the tree.
pub struct Found {
    pub entry: Entry,
    pub parent_id: Option<String>,
    pub active: bool,
}

pub(super) const RESET: &str = "reset";
pub(super) const COMPACTION: &str = "compaction";

impl Locked {
    /// For a writer that does not know whether its last commit went through. Returns whether the
    /// entry was missing.
    pub async fn append_if_missing(&mut self, id: &str, body: Body) -> Result<bool> {
        let select = sqlx::query("SELECT id FROM entries WHERE session = $1 AND id = $2");
        let is_missing = self
            .db
            .row(select.bind(self.session.row).bind(id))
            .await?
            .is_none();
        if is_missing {
            self.append(id, body).await?;
        }
        Ok(is_missing)
    }

    /// The way into a transcript that is in use.
    pub async fn append(&mut self, id: &str, body: Body) -> Result<()> {
        let (entry, insert, link) = self.next_entry(id, body);
        self.db.defer(insert).await?;
        self.note_appended(entry, link);
        Ok(())
    }

    /// The same, but it returns the database's refusal of this entry and changes nothing then.
    pub(super) async fn try_append(&mut self, id: &str, body: Body) -> Result<Option<StoreError>> {
        let (entry, insert, link) = self.next_entry(id, body);
        let refusal = self.db.try_write(insert).await?;
        if refusal.is_none() {
            self.note_appended(entry, link);
        }
        Ok(refusal)
    }

    fn next_entry(&self, id: &str, body: Body) -> (Entry, Write, Link) {
        let entry = Entry {
            id: id.to_owned(),
            depth: self.session.depth + 1,
            body,
        };
        let (insert, link) =
            insertion(self.session.row, self.session.leaf_id.clone(), &entry, true);
        (entry, insert, link)
    }

    fn note_appended(&mut self, entry: Entry, link: Link) {
        self.links.push(link);
        advance(&mut self.session, &entry);
        self.facts.push(Fact::Appended {
            entry_id: entry.id.clone(),
        });
        self.appended.push(entry);
    }

    pub async fn entry(&mut self, id: &str) -> Result<Option<Found>> {
        find(&mut self.db, self.session.row, id).await
    }
}

/// An entry that is not `active` ends a branch of its own.
pub(super) fn insertion(
    session_row: i64,
    parent_id: Option<String>,
    entry: &Entry,
    active: bool,
) -> (Write, Link) {
    let json = to_json(&entry.body);
    let is_large = json.len() > MAX_MESSAGE_BYTES;
    let preview = is_large
        .then(|| to_json(&Shown::of(&entry.body).map(|shown| shown.preview(MAX_MESSAGE_BYTES))));
    let divider = match entry.body.content {
        Content::Reset => Some(RESET),
        Content::Compaction(_) => Some(COMPACTION),
        _ => None,
    };
    let link = Link {
        parent_id: parent_id.clone(),
        bytes: json.len(),
    };
    let insert = Write::new(
        "INSERT INTO entries (session, id, parent_id, depth, active, tip, divider, bytes, preview, body)
         SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10 WHERE TRUE",
    )
    .bind(session_row)
    .bind(entry.id.as_str())
    .bind(parent_id)
    .bind(entry.depth)
    .bind(i64::from(active))
    .bind(i64::from(!active))
    .bind(divider.map(str::to_owned))
    .bind(json.len() as i64)
    .bind(preview)
    .bind(json);
    (insert, link)
}

/// Makes `entry` the session's leaf.
pub(super) fn advance(session: &mut Session, entry: &Entry) {
    session.leaf_id = Some(entry.id.clone());
    session.depth = entry.depth;
    let details = &mut session.details;
    match &entry.body.content {
        Content::User(message) if details.title.is_none() => {
            let title = headline(&show_user_text(prefix(&message.text, 4096)), TITLE_CHARS);
            details.title = Some(title).filter(|title| !title.is_empty());
        }
        Content::Assistant(answer) if answer.reply.usage.is_some() => {
            details.last_usage = answer.reply.usage
        }
        Content::Reset => {
            (details.title, details.last_usage, details.last_status) = (None, None, None);
            details.last_error = None;
            (session.history_start, session.context_start) = (entry.depth, entry.depth);
        }
        Content::Compaction(compaction) => session.context_start = compaction.first_kept_depth,
        _ => {}
    }
}

impl Store {
    pub async fn entry(&self, session: &Session, id: &str) -> Result<Option<Found>> {
        find(&mut self.read().await?, session.row, id).await
    }

    /// The depth of an entry on the active path.
    pub async fn depth_of(&self, session: &Session, id: &str) -> Result<Option<i64>> {
        let select =
            sqlx::query("SELECT depth, active FROM entries WHERE session = $1 AND id = $2");
        let Some(row) = self
            .read()
            .await?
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
        let rows = self
            .read()
            .await?
            .rows(
                select
                    .bind(session.row)
                    .bind(depths.start())
                    .bind(depths.end()),
            )
            .await?;
        rows.iter().map(shown_row).collect()
    }
}

pub(super) async fn find(db: &mut Connection, session_row: i64, id: &str) -> Result<Option<Found>> {
    let select = sqlx::query(
        "SELECT id, depth, parent_id, active, body FROM entries WHERE session = $1 AND id = $2",
    );
    db.row(select.bind(session_row).bind(id))
        .await?
        .as_ref()
        .map(found)
        .transpose()
}

pub(super) async fn last_divider(
    db: &mut Connection,
    session_row: i64,
    divider: &str,
) -> Result<Option<Entry>> {
    // `active + 0` keeps the planner on the index of dividers, off the much longer active path.
    let select = sqlx::query(
        "SELECT id, depth, body FROM entries
         WHERE session = $1 AND divider = $2 AND active + 0 = 1 ORDER BY depth DESC LIMIT 1",
    );
    db.row(select.bind(session_row).bind(divider))
        .await?
        .as_ref()
        .map(entry)
        .transpose()
}

pub(super) fn found(row: &AnyRow) -> Result<Found> {
    Ok(Found {
        entry: entry(row)?,
        parent_id: row.try_get("parent_id")?,
        active: row.try_get::<i64, _>("active")? == 1,
    })
}

pub(super) fn entry(row: &AnyRow) -> Result<Entry> {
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

pub(super) fn shown_row(row: &AnyRow) -> Result<ShownRow> {
    let shown = match row.json_or("preview", || Some(Shown::unreadable())) {
        Some(preview) => preview,
        None => Shown::of(&body(row)?),
    };
    Ok(ShownRow {
        id: row.try_get("id")?,
        depth: row.try_get("depth")?,
        shown,
    })
}
