//! A whole session, as it leaves the store and enters it. This JSON is the export format, so it may
//! only gain optional fields.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::domain::{Details, Ending, RunOptions, Session, SessionKey, Tenant};
use crate::store::database::{Connection, JsonColumns};
use crate::store::files::{read_whole, select_file};
use crate::store::runs::{run_columns, run_from};
use crate::store::sessions::{key_from, read_session};
use crate::store::{Result, Store, StoreError};
use crate::transcript::Body;

const KEYS_PER_READ: i64 = 1000;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionRecord {
    pub key: String,
    pub session_id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(default)]
    pub archived: bool,
    pub updated_at: i64,
    #[serde(default)]
    pub details: Details,
}

/// A part of a session. An entry comes after its parent, and an attachment after its entry.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Record {
    Entry(EntryRecord),
    Attachment(AttachmentRecord),
    Run(RunRecord),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EntryRecord {
    pub id: String,
    pub parent_id: Option<String>,
    /// Whether it is on the session's current branch.
    pub active: bool,
    pub body: Body,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentRecord {
    pub id: String,
    pub entry_id: String,
    pub mime_type: String,
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub content: Vec<u8>,
}

/// A run that has ended. It keeps its idempotency key used.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunRecord {
    pub run_id: String,
    pub kind: String,
    pub owner: String,
    pub request_hash: String,
    pub entry_id: String,
    pub options: RunOptions,
    pub ending: Option<Ending>,
    pub accepted_at: i64,
    pub started_at: Option<i64>,
    pub ended_at: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

/// One session as of one moment.
pub struct Dump {
    db: Connection,
    pub session: Session,
    /// How many records [`Dump::each_record`] gives.
    pub records: u64,
}

/// Selects the session's files. Those of messages that still wait have no entry, and are left out.
macro_rules! select_files {
    () => {
        "SELECT id, entry_id FROM (
            SELECT id, entry_id FROM files WHERE session = $1 UNION SELECT id, entry_id FROM attachments WHERE session = $1
        ) AS file WHERE (SELECT depth FROM entries WHERE session = $1 AND id = file.entry_id) IS NOT NULL"
    };
}

impl Store {
    /// The next of a tenant's session keys, in the database's order.
    pub async fn keys_after(&self, tenant: &Tenant, after: &str) -> Result<Vec<SessionKey>> {
        let select = sqlx::query(
            "SELECT tenant, key FROM sessions WHERE tenant = $1 AND key > $2 AND position > 0 ORDER BY key LIMIT $3",
        );
        let select = select.bind(tenant.as_str()).bind(after).bind(KEYS_PER_READ);
        let rows = self.for_pod().rows_by_index(select).await?;
        rows.iter().map(key_from).collect()
    }

    pub async fn dump(&self, key: &SessionKey) -> Result<Option<Dump>> {
        let mut db = self.for_pod().snapshot().await?.for_bulk_work();
        let Some(session) = read_session(&mut db, key).await? else {
            return Ok(None);
        };
        require_readable(&session)?;
        let count = sqlx::query(concat!(
            "SELECT (SELECT COUNT(*) FROM entries WHERE session = $1)
                 + (SELECT COUNT(*) FROM runs WHERE session = $1 AND state = 'ended')
                 + (SELECT COUNT(*) FROM (",
            select_files!(),
            ") AS listed)"
        ));
        let records: i64 = db.only_row(count.bind(session.row)).await?.try_get(0)?;
        let records = records.cast_unsigned();
        Ok(Some(Dump {
            db,
            session,
            records,
        }))
    }
}

impl Dump {
    pub fn head(&self) -> SessionRecord {
        let session = self.session.clone();
        let mut details = session.details;
        details.open_runs.clear();
        (details.has_files, details.has_new_runs) = (false, false);
        SessionRecord {
            key: session.key.as_str().to_owned(),
            session_id: session.session_id,
            label: session.label,
            archived: session.archived,
            updated_at: session.updated_at,
            details,
        }
    }

    /// The current branch, the other branches, the attachments, and the runs.
    pub async fn each_record<E: From<StoreError>>(
        mut self,
        mut take: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<(), E> {
        let session = self.session.row;
        for select in [
            "SELECT id, parent_id, active, body FROM entries WHERE session = $1 AND active = 1 ORDER BY depth",
            "SELECT id, parent_id, active, body FROM entries WHERE session = $1 AND active = 0 ORDER BY depth, id",
        ] {
            let select = sqlx::query(select).bind(session);
            let take_entry = |row: &AnyRow| take(entry_record(row)?);
            self.db.each_row(select, take_entry).await?;
        }
        // One at a time, since the driver reads ahead by rows, whatever their size.
        let select = sqlx::query(concat!(select_files!(), " ORDER BY id"));
        for row in self.db.rows(select.bind(session)).await? {
            take(self.attachment_record(&row).await?)?;
        }
        let select = sqlx::query(concat!(
            "SELECT ",
            run_columns!(),
            ", output FROM runs WHERE session = $1 AND state = 'ended' ORDER BY accepted_at, id"
        ));
        self.db
            .each_row(select.bind(session), |row| take(run_record(row)?))
            .await?;
        Ok(self.db.commit().await?)
    }

    async fn attachment_record(&mut self, listed: &AnyRow) -> Result<Record> {
        let file = select_file(
            &mut self.db,
            &self.session.key.tenant,
            listed.try_get("id")?,
        )
        .await?;
        let file = file.ok_or(sqlx::Error::RowNotFound)?;
        Ok(Record::Attachment(AttachmentRecord {
            content: read_whole(&mut self.db, &file).await?,
            id: file.id,
            entry_id: listed.try_get("entry_id")?,
            mime_type: file.mime_type,
        }))
    }
}

pub fn require_readable(session: &Session) -> Result<()> {
    let unreadable = || StoreError::Unreadable(format!("the details of {}", session.key.as_str()));
    (!session.details.is_damaged)
        .then_some(())
        .ok_or_else(unreadable)
}

fn entry_record(row: &AnyRow) -> Result<Record> {
    Ok(Record::Entry(EntryRecord {
        id: row.try_get("id")?,
        parent_id: row.try_get("parent_id")?,
        active: row.try_get::<i64, _>("active")? == 1,
        body: row.json("body")?,
    }))
}

fn run_record(row: &AnyRow) -> Result<Record> {
    let run = run_from(row)?;
    let ending = run.ending().cloned();
    Ok(Record::Run(RunRecord {
        run_id: run.run_id,
        kind: row.try_get("kind")?,
        owner: run.owner,
        request_hash: run.request_hash,
        entry_id: run.entry_id,
        options: run.options,
        ending,
        accepted_at: run.accepted_at,
        started_at: row.try_get("started_at")?,
        ended_at: row.try_get("ended_at")?,
        output: row.optional_json("output")?,
    }))
}

pub fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&STANDARD.encode(bytes))
}

pub fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    STANDARD
        .decode(String::deserialize(deserializer)?)
        .map_err(serde::de::Error::custom)
}
