//! Fills an empty session from its records. They may not fit in memory, so they are written one by
//! one in a transaction that keeps the session's row locked, and an ordinary commit ends it.

use sqlx::Row;

use super::archive::{
    AttachmentRecord, EntryRecord, Record, RunRecord, SessionRecord, require_readable,
};
use super::writing;
use crate::domain::{Changes, Session, SessionKey, SessionState};
use crate::store::database::{Connection, to_json};
use crate::store::files::{self, Owner};
use crate::store::sessions::{commit_on, session_columns, session_from};
use crate::store::tenants::storage;
use crate::store::transcript::entries;
use crate::store::{Store, StoreError};
use crate::transcript::{Attachment, Content, Entry, new_id};

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    /// The record does not fit those before it.
    #[error("{0}")]
    Misfit(&'static str),
    #[error(transparent)]
    Store(#[from] StoreError),
}

fn misfit(problem: &'static str) -> Result<(), RestoreError> {
    Err(RestoreError::Misfit(problem))
}

/// Nothing is kept unless [`Restore::commit`] is called.
pub struct Restore<'a> {
    store: &'a Store,
    db: Connection,
    before: Session,
    session: Session,
    entry_bytes: usize,
}

impl Store {
    /// `None` if the session has entries or runs.
    pub async fn restore(&self, key: &SessionKey) -> Result<Option<Restore<'_>>, StoreError> {
        let mut db = writing::begin(self).await?;
        let lock = sqlx::query(concat!(
            "INSERT INTO sessions (tenant, key, agent, session_id) VALUES ($1, $2, $3, $4)
            ON CONFLICT (tenant, key) DO UPDATE SET rev = sessions.rev + 1 RETURNING ",
            session_columns!()
        ));
        let lock = lock.bind(key.tenant.as_str()).bind(key.as_str());
        let lock = lock.bind(key.agent_id().unwrap_or_default()).bind(new_id());
        let session = session_from(&key.tenant, &db.only_row(lock).await?)?;
        require_readable(&session)?;
        let any_entry = sqlx::query("SELECT id FROM entries WHERE session = $1 LIMIT 1");
        let is_empty = !session.is_busy() && db.row(any_entry.bind(session.row)).await?.is_none();
        Ok(is_empty.then(|| Restore {
            store: self,
            db,
            before: session.clone(),
            session,
            entry_bytes: 0,
        }))
    }
}

impl Restore<'_> {
    pub fn is_new(&self) -> bool {
        self.before.position == 0
    }

    pub async fn add(&mut self, record: Record) -> Result<(), RestoreError> {
        match record {
            Record::Entry(entry) => self.add_entry(entry).await,
            Record::Attachment(attachment) => self.add_attachment(attachment).await,
            Record::Run(run) => Ok(self.add_run(run).await?),
        }
    }

    /// A session that was there already keeps what was set on it. Returns the label if another session
    /// has it, in which case it becomes this one's title.
    pub async fn commit(self, head: SessionRecord) -> Result<Option<String>, StoreError> {
        let (mut db, mut session) = (self.db, self.session);
        let (mut label, mut taken) = (head.label, None);
        if let Some(wanted) = label.as_deref() {
            let owner = sqlx::query(
                "SELECT id FROM sessions WHERE tenant = $1 AND label = $2 AND id <> $3",
            );
            let owner = owner.bind(session.key.tenant.as_str()).bind(wanted);
            if db.row(owner.bind(session.row)).await?.is_some() {
                taken = label.take();
            }
        }

        let own = std::mem::replace(&mut session.details, head.details);
        let details = &mut session.details;
        details.title = taken.clone().or(details.title.take()).or(own.title);
        details.created_by = own.created_by.or(details.created_by.take());
        details.model = own.model.or(details.model.take());
        details.thinking_level = own.thinking_level.or(details.thinking_level);
        details.verbose_level = own.verbose_level.or(details.verbose_level.take());
        details.send_policy = own.send_policy.or(details.send_policy);
        details.pinned |= own.pinned;
        (details.has_files, details.one_off) = (own.has_files, own.one_off);
        session.archived |= head.archived;
        session.label = session.label.take().or(label);
        session.session_id = head.session_id;
        session.updated_at = head.updated_at;
        storage::add_to_session(&mut db, session.row, self.entry_bytes as i64).await?;
        let clock = db.only_row(sqlx::query("SELECT now_ms FROM clock")).await?;
        let (before, now) = (SessionState::idle(self.before), clock.try_get(0)?);
        let changes = Changes::of_import(session, now);
        commit_on(self.store, db, &before, changes, now).await?;
        Ok(taken)
    }

    async fn add_entry(&mut self, record: EntryRecord) -> Result<(), RestoreError> {
        let (parent_id, active) = (record.parent_id, record.active);
        let parent_depth = match &parent_id {
            parent if *parent == self.session.leaf_id => self.session.depth,
            _ if active => return misfit("an active entry must follow the active entry before it"),
            None => 0,
            Some(parent) => match self.depth_of(parent).await? {
                Some(depth) => depth,
                None => return misfit("its parent is not among the entries before it"),
            },
        };
        let entry = Entry {
            id: record.id,
            depth: parent_depth + 1,
            body: record.body,
        };
        if matches!(&entry.body.content, Content::Compaction(it) if !(1..=entry.depth).contains(&it.first_kept_depth))
        {
            return misfit("the compaction keeps an entry that is not before it");
        }
        let Self { db, session, .. } = self;
        let (insert, bytes) =
            entries::insert(&session.row.into(), parent_id.clone(), &entry, active);
        self.entry_bytes += bytes;
        match db.execute(insert.into_statement(&[])).await {
            Err(StoreError::Duplicate(_)) => return misfit("an earlier entry has the same id"),
            inserted => inserted?,
        };
        if active {
            session.advance_to(&entry);
        } else {
            let grow = sqlx::query("UPDATE entries SET tip = 0 WHERE session = $1 AND id = $2");
            db.execute(grow.bind(session.row).bind(parent_id)).await?;
        }
        Ok(())
    }

    async fn add_attachment(&mut self, record: AttachmentRecord) -> Result<(), RestoreError> {
        if self.depth_of(&record.entry_id).await?.is_none() {
            return misfit("its entry is not among those before it");
        }
        let tenant = &self.session.key.tenant;
        let blob =
            writing::blob_of(&mut self.db, tenant, &record.mime_type, &record.content).await?;
        let file = Attachment {
            id: record.id,
            mime_type: record.mime_type,
            size_bytes: record.content.len(),
            ..Attachment::default()
        };
        let Self { db, session, .. } = self;
        session.details.has_files = true;
        let owner = Owner::Entry(session.row, &record.entry_id);
        match files::add_reference(db, &session.key.tenant, &file, blob, owner).await {
            Err(StoreError::Duplicate(_)) => misfit("an earlier attachment has the same id"),
            attached => Ok(attached?),
        }
    }

    async fn add_run(&mut self, run: RunRecord) -> Result<(), StoreError> {
        let Self { db, session, .. } = self;
        let insert = sqlx::query(
            "INSERT INTO runs (tenant, session, run_id, kind, state, attempt, owner, request_hash, entry_id, options,
                 ending, accepted_at, started_at, ended_at, output)
             VALUES ($1, $2, $3, $4, 'ended', 1, $5, $6, $7, $8, $9, $10, $11, $12, $13) ON CONFLICT DO NOTHING",
        )
        .bind(session.key.tenant.as_str())
        .bind(session.row)
        .bind(run.run_id)
        .bind(run.kind)
        .bind(run.owner)
        .bind(run.request_hash)
        .bind(run.entry_id)
        .bind(to_json(&run.options))
        .bind(run.ending.as_ref().map(to_json))
        .bind(run.accepted_at)
        .bind(run.started_at)
        .bind(run.ended_at)
        .bind(run.output.as_ref().map(to_json));
        db.execute(insert).await.map(drop)
    }

    async fn depth_of(&mut self, id: &str) -> Result<Option<i64>, StoreError> {
        let select = sqlx::query("SELECT depth FROM entries WHERE session = $1 AND id = $2");
        let row = self.db.row(select.bind(self.session.row).bind(id)).await?;
        Ok(row.map(|row| row.try_get(0)).transpose()?)
    }
}
