//! Writes sessions from any source to the store. Each is imported completely or not at all, and
//! never replaces another.

use anyhow::{Context, anyhow, bail, ensure};
use indicatif::ProgressBar;

use super::progress::{report, warn};
use crate::domain::{Session, SessionKey, Tenant};
use crate::store::{Record, Restore, RestoreError, SessionRecord, Store, StoreError};
use crate::transcript::Content;

/// For keys, ids and labels. Clients can make none that is longer, and Postgres can index this much.
const MAX_NAME_BYTES: usize = 2200;

#[derive(Default)]
pub struct Tally {
    pub imported: u64,
    pub entries: u64,
    pub already_there: u64,
    /// Sessions that were not imported, and bad lines outside any session.
    pub failures: u64,
}

pub struct Importer<'a> {
    pub store: &'a Store,
    pub tenant: Tenant,
    /// Goes before each session's name and label.
    pub prefix: String,
    pub progress: &'a ProgressBar,
    pub tally: Tally,
}

/// A session that is being imported. Dropping it imports nothing.
pub struct Incoming<'a> {
    store: &'a Store,
    head: SessionRecord,
    target: Target<'a>,
    entries: u64,
}

enum Target<'a> {
    Empty(Box<Restore<'a>>),
    /// The session already has content, so the records are only compared with it.
    Existing(Box<Session>),
}

/// Adds the position in the source, such as a file and line, to an error.
pub trait Locate: Fn(anyhow::Error) -> anyhow::Error {}
impl<F: Fn(anyhow::Error) -> anyhow::Error> Locate for F {}

const OTHER_CONTENT: &str = "a session of that key exists, with other content: \
    --prefix imports under other names, and --tenant into another tenant";

impl<'a> Importer<'a> {
    /// An unqualified key belongs to `agent`.
    pub async fn begin(
        &self,
        mut head: SessionRecord,
        agent: &str,
        locate: impl Locate,
    ) -> anyhow::Result<Incoming<'a>> {
        check_head(&head).map_err(locate)?;
        let key = self.key_of(&head.key, agent);
        head.label = head.label.map(|label| format!("{}{label}", self.prefix));
        let target = match self.store.restore(&key).await? {
            Some(restore) => Target::Empty(Box::new(restore)),
            None => {
                let session = self.store.session(&key).await?;
                Target::Existing(Box::new(session.context("it was deleted meanwhile")?))
            }
        };
        Ok(Incoming {
            store: self.store,
            head,
            target,
            entries: 0,
        })
    }

    /// Commits a session that was read to its end, or reports why it is left out. Only the loss of
    /// the database is an error, since every later session would fail too.
    pub async fn finish(
        &mut self,
        name: &str,
        read: anyhow::Result<Incoming<'_>>,
    ) -> anyhow::Result<()> {
        let committed = match read {
            Ok(incoming) => incoming.commit(self).await,
            Err(error) => Err(error),
        };
        match committed {
            Ok(Some(entries)) => {
                self.tally.imported += 1;
                self.tally.entries += entries;
            }
            Ok(None) => self.tally.already_there += 1,
            Err(error) if error.downcast_ref().is_some_and(StoreError::is_transient) => {
                bail!("{name} and the sessions after it were not imported: {error}")
            }
            Err(error) => self.fail(&error.context(format!("{name} was not imported"))),
        }
        Ok(())
    }

    pub fn fail(&mut self, error: &anyhow::Error) {
        self.tally.failures += 1;
        report(self.progress, &format!("error: {error:#}"));
    }

    pub fn warn(&self, warning: &str) {
        warn(self.progress, warning);
    }

    fn key_of(&self, spelling: &str, agent: &str) -> SessionKey {
        let key = SessionKey::spelled(self.tenant.clone(), spelling, agent);
        match (self.prefix.as_str(), key.agent_id()) {
            ("", _) => key,
            (prefix, own) => {
                let renamed = format!("agent:{}:{prefix}{}", own.unwrap_or(agent), key.name());
                SessionKey::spelled(self.tenant.clone(), &renamed, agent)
            }
        }
    }
}

impl Incoming<'_> {
    pub async fn add(&mut self, record: Record, locate: impl Locate) -> anyhow::Result<()> {
        check(&record).map_err(&locate)?;
        self.entries += u64::from(matches!(record, Record::Entry(_)));
        match &mut self.target {
            Target::Empty(restore) => restore.add(record).await.map_err(|error| match error {
                RestoreError::Misfit(problem) => locate(anyhow!(problem)),
                RestoreError::Store(error) => error.into(),
            }),
            Target::Existing(session) => {
                ensure!(has(self.store, session, record).await?, OTHER_CONTENT);
                Ok(())
            }
        }
    }

    /// How many entries it added, or `None` if the session was there already.
    async fn commit(self, importer: &Importer<'_>) -> anyhow::Result<Option<u64>> {
        match self.target {
            Target::Empty(restore) if restore.is_new() || self.entries > 0 => {
                let key = self.head.key.clone();
                if let Some(label) = restore.commit(self.head).await? {
                    importer.warn(&format!(
                        "another session has the label {label:?}, so {key} has it only as its title"
                    ));
                }
                Ok(Some(self.entries))
            }
            _ => Ok(None),
        }
    }
}

/// Whether the session has this record, on any branch. It may have grown since the export.
async fn has(store: &Store, session: &Session, record: Record) -> Result<bool, StoreError> {
    Ok(match record {
        Record::Entry(entry) => store.entry(session, &entry.id).await?.is_some_and(|found| {
            found.parent_id == entry.parent_id && found.entry.body == entry.body
        }),
        Record::Attachment(file) => match store.file(&session.key.tenant, &file.id).await? {
            Some(stored) => store.start_of_file(&stored, usize::MAX).await? == Some(file.content),
            None => false,
        },
        Record::Run(_) => true,
    })
}

fn check_head(head: &SessionRecord) -> anyhow::Result<()> {
    ensure!(!head.key.trim().is_empty(), "the session's key is blank");
    let names = [&head.key, &head.session_id].into_iter();
    check_names(names.chain(&head.label).chain(&head.details.title))
}

fn check(record: &Record) -> anyhow::Result<()> {
    match record {
        Record::Entry(entry) => {
            ensure!(
                entry.body.content != Content::Unknown,
                "this release does not know the entry's type"
            );
            ensure!(!entry.id.trim().is_empty(), "the entry's id is blank");
            check_names([&entry.id].into_iter().chain(&entry.parent_id))
        }
        Record::Attachment(file) => check_names([&file.id, &file.entry_id, &file.mime_type]),
        Record::Run(run) => check_names([
            &run.run_id,
            &run.kind,
            &run.owner,
            &run.request_hash,
            &run.entry_id,
        ]),
    }
}

fn check_names<'n>(names: impl IntoIterator<Item = &'n String>) -> anyhow::Result<()> {
    for name in names {
        ensure!(!name.contains('\0'), "a key, id or label holds NUL");
        ensure!(
            name.len() <= MAX_NAME_BYTES,
            "a key, id or label is longer than {MAX_NAME_BYTES} bytes"
        );
    }
    Ok(())
}
