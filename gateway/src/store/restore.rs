//! Fills an empty session from its records, in one transaction.

use sqlx::Row;

use super::archive::{AttachmentRecord, EntryRecord, Record, RunRecord, SessionRecord};
use super::entries::{advance, insertion};
use super::write::Write;
use super::{Backend, Locked, SessionKey, Store, StoreError, to_json};
use crate::transcript::{Content, Entry};

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    /// The record does not fit those before it.
    #[error("{0}")]
    Misfit(&'static str),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Nothing is kept unless [`Restore::commit`] is called.
pub struct Restore(Locked);

impl Store {
    /// `None` if the session has entries or runs.
    pub async fn restore(&self, key: &SessionKey) -> Result<Option<Restore>, StoreError> {
        let mut locked = self.lock_or_create(key).await?;
        locked.db.allow_bulk_work();
        if matches!(self.backend, Backend::Postgres { .. }) {
            // Records may come from a slow pipe. And the planner's figures are from before the
            // import, so it might scan a table that was small then for each record.
            let settings = "SET LOCAL idle_in_transaction_session_timeout = '5min'; SET LOCAL enable_seqscan = off";
            locked.db.script(settings).await?;
        }
        let any_entry = sqlx::query("SELECT id FROM entries WHERE session = $1 LIMIT 1")
            .bind(locked.session.row);
        let is_empty = locked.runs().is_empty() && locked.db.row(any_entry).await?.is_none();
        Ok(is_empty.then_some(Restore(locked)))
    }
}

impl Restore {
    pub fn is_new(&self) -> bool {
        self.0.is_new()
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
        let Self(mut locked) = self;
        let Locked { db, session, .. } = &mut locked;
        let (mut label, mut taken) = (head.label, None);
        if let Some(wanted) = label.as_deref() {
            let owner = sqlx::query(
                "SELECT id FROM sessions WHERE tenant = $1 AND label = $2 AND id <> $3",
            );
            let owner = owner
                .bind(session.key.tenant.as_str())
                .bind(wanted)
                .bind(session.row);
            if db.row(owner).await?.is_some() {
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
        session.archived |= head.archived;
        session.label = session.label.take().or(label);
        session.session_id = head.session_id;
        locked.backdated_to = Some(head.updated_at.clamp(1, locked.now));
        locked.changed("import");
        locked.commit().await.map(|_| taken)
    }

    async fn add_entry(&mut self, record: EntryRecord) -> Result<(), RestoreError> {
        let EntryRecord {
            id,
            parent_id,
            active,
            body,
        } = record;
        let parent_depth = match &parent_id {
            parent if *parent == self.0.session.leaf_id => self.0.session.depth,
            _ if active => {
                return Err(RestoreError::Misfit(
                    "an active entry must follow the active entry before it",
                ));
            }
            None => 0,
            Some(parent) => self.depth_of(parent).await?.ok_or(RestoreError::Misfit(
                "its parent is not among the entries before it",
            ))?,
        };
        let entry = Entry {
            id,
            depth: parent_depth + 1,
            body,
        };
        if matches!(&entry.body.content, Content::Compaction(it) if !(1..=entry.depth).contains(&it.first_kept_depth))
        {
            return Err(RestoreError::Misfit(
                "the compaction keeps an entry that is not before it",
            ));
        }
        let Locked { db, session, .. } = &mut self.0;
        let (insert, _) = insertion(session.row, parent_id.clone(), &entry, active);
        match db.execute(insert.into_statement()).await {
            Err(StoreError::Duplicate(_)) => {
                return Err(RestoreError::Misfit("an earlier entry has the same id"));
            }
            inserted => inserted?,
        };
        if active {
            advance(session, &entry);
        } else {
            let grow = Write::new("UPDATE entries SET tip = 0 WHERE session = $1 AND id = $2");
            db.defer(grow.bind(session.row).bind(parent_id)).await?;
        }
        Ok(())
    }

    async fn add_attachment(&mut self, record: AttachmentRecord) -> Result<(), RestoreError> {
        let AttachmentRecord {
            id,
            entry_id,
            mime_type,
            content,
        } = record;
        if self.depth_of(&entry_id).await?.is_none() {
            return Err(RestoreError::Misfit(
                "its entry is not among those before it",
            ));
        }
        match self.0.attach(&entry_id, &id, &mime_type, &content).await {
            Err(StoreError::Duplicate(_)) => Err(RestoreError::Misfit(
                "an earlier attachment has the same id",
            )),
            attached => Ok(attached?),
        }
    }

    async fn add_run(&mut self, run: RunRecord) -> Result<(), StoreError> {
        let Locked { db, session, .. } = &mut self.0;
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
        let row = self
            .0
            .db
            .row(select.bind(self.0.session.row).bind(id))
            .await?;
        Ok(row.map(|row| row.try_get(0)).transpose()?)
    }
}
