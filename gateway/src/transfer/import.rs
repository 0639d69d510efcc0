//! Writes sessions and workspace files from any source to the store. Each is imported completely or not at all, and
//! never replaces another.

use anyhow::{Context, anyhow, bail, ensure};
use indicatif::ProgressBar;

use super::file_type::type_of;
use super::progress::{report, warn};
use crate::blobs::Blobs;
use crate::domain::{Session, SessionKey, Tenant, WorkspaceId, WorkspacePath};
use crate::store::{
    FileRecord, Placed, Record, Restore, RestoreError, SessionRecord, Store, StoreError,
};
use crate::transcript::{Attachment, Body, Content, FileKind, MAX_ATTACHMENT_BYTES, headline};

/// For keys, ids and labels. Clients can make none that is longer, and Postgres can index this much.
const MAX_NAME_BYTES: usize = 2200;
/// Postgres indexes it together with a path.
const MAX_AGENT_BYTES: usize = 255;

#[derive(Default)]
pub struct Tally {
    pub imported: u64,
    pub entries: u64,
    pub already_there: u64,
    pub files: u64,
    pub files_already_there: u64,
    /// Sessions and files that were not imported, and bad lines outside any session.
    pub failures: u64,
}

pub struct Importer<'a> {
    pub store: &'a Store,
    pub blobs: &'a Blobs,
    pub tenant: Tenant,
    /// Goes before each session's name and label, and before the name of a file whose path is taken.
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
    agent: String,
    /// The files of its user messages that may be documents, each with its message's time.
    documents: Vec<(Attachment, i64)>,
    /// Whether those go into the workspace too. An export has lines of its own for that.
    pub fills_uploads: bool,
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

const OTHER_FILE: &str = "the workspace has a file of that path, with other content: \
    --prefix imports it under another name, and --tenant into another tenant";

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
            agent: key.agent_id().unwrap_or(agent).to_owned(),
            documents: Vec::new(),
            fills_uploads: false,
        })
    }

    /// Commits a session that was read to its end, or reports why it is left out. Only the loss of
    /// the database is an error, since every later session would fail too.
    pub async fn finish(
        &mut self,
        name: &str,
        read: anyhow::Result<Incoming<'_>>,
    ) -> anyhow::Result<()> {
        let committing = async {
            let mut incoming = read?;
            let documents = std::mem::take(&mut incoming.documents);
            let agent = incoming.fills_uploads.then(|| incoming.agent.clone());
            anyhow::Ok((incoming.commit(self).await?, documents, agent))
        };
        let (entries, documents, agent) = match committing.await {
            Ok(committed) => committed,
            Err(error) => return self.fail_unless_lost(name, error),
        };
        match entries {
            Some(entries) => {
                self.tally.imported += 1;
                self.tally.entries += entries;
            }
            None => self.tally.already_there += 1,
        }
        // Also for a session that was there, since an earlier import may have stopped at this point.
        for (document, time) in documents {
            if let Err(error) = self
                .add_document(name, document, time, agent.as_deref())
                .await
            {
                self.fail_unless_lost(&format!("the text of a document in {name}"), error)?;
            }
        }
        Ok(())
    }

    /// Adds a file to its agent's workspace, or reports why not. `origin` says where it was read.
    pub async fn add_file(&mut self, origin: &str, file: FileRecord) -> anyhow::Result<()> {
        let name = format!("{origin}: the file {:?}", headline(&file.path, 200));
        match self.place(&name, file).await {
            Ok(Placed::Added) => self.tally.files += 1,
            Ok(Placed::AlreadyThere) => self.tally.files_already_there += 1,
            Ok(Placed::PathTaken) => self.fail_unless_lost(&name, anyhow!(OTHER_FILE))?,
            Ok(Placed::WithoutMessage) => self.warn(&format!(
                "{name} is left out, because the message that it came with is not here"
            )),
            Err(error) => self.fail_unless_lost(&name, error)?,
        }
        Ok(())
    }

    async fn place(&self, name: &str, mut file: FileRecord) -> anyhow::Result<Placed> {
        let (agent, path) = (
            file.agent.trim().to_lowercase(),
            WorkspacePath::parse(&file.path)?,
        );
        ensure!(
            (1..=MAX_AGENT_BYTES).contains(&agent.len()) && !agent.contains(char::is_control),
            "its agent's id must be printable, and have 1 to {MAX_AGENT_BYTES} bytes"
        );
        let folder = path.parent().context("it has no name")?;
        ensure!(
            file.content.len() <= MAX_ATTACHMENT_BYTES,
            "it is over the limit of {MAX_ATTACHMENT_BYTES} bytes"
        );
        file.mime_type = type_of(&file.content, &file.mime_type);
        let workspace = WorkspaceId {
            tenant: self.tenant.clone(),
            agent,
        };
        let placed = self
            .store
            .restore_workspace_file(&workspace, &path, &file)
            .await?;
        if placed != Placed::PathTaken || self.prefix.is_empty() {
            return Ok(placed);
        }
        let other = WorkspacePath::parse(&[&folder.prefix(), &*self.prefix, path.name()].concat())?;
        let placed = self
            .store
            .restore_workspace_file(&workspace, &other, &file)
            .await?;
        if placed == Placed::Added {
            self.warn(&format!(
                "{name} is imported as {other}, because another file has its path"
            ));
        }
        Ok(placed)
    }

    /// Stores the text that the model gets of a message's file. With `agent`, it also puts the file into that workspace.
    async fn add_document(
        &mut self,
        session: &str,
        document: Attachment,
        time: i64,
        agent: Option<&str>,
    ) -> anyhow::Result<()> {
        let Some(mut stored) = self.store.file(&self.tenant, &document.id).await? else {
            return Ok(());
        };
        self.blobs.find_text(&mut stored, None).await?;
        if let Some((agent, path)) = agent.zip(document.path)
            && let Some(content) = self.store.start_of_file(&stored, usize::MAX).await?
        {
            let file = FileRecord {
                agent: agent.to_owned(),
                path,
                mime_type: stored.mime_type,
                updated_at: time,
                attached: true,
                content,
            };
            self.add_file(session, file).await?;
        }
        Ok(())
    }

    fn fail_unless_lost(&mut self, name: &str, error: anyhow::Error) -> anyhow::Result<()> {
        if error.downcast_ref().is_some_and(StoreError::is_transient) {
            bail!("{name} and all after it were not imported: {error}");
        }
        self.fail(&error.context(format!("{name} was not imported")));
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
    /// False if the records are only compared with a session that is there.
    pub fn is_written(&self) -> bool {
        matches!(self.target, Target::Empty(_))
    }

    pub async fn add(&mut self, record: Record, locate: impl Locate) -> anyhow::Result<()> {
        check(&record).map_err(&locate)?;
        self.entries += u64::from(matches!(record, Record::Entry(_)));
        if let Record::Entry(entry) = &record
            && let Content::User(message) = &entry.body.content
        {
            let files = message.attachments.iter();
            let documents = files.filter(|it| FileKind::of(&it.mime_type) == FileKind::Other);
            self.documents
                .extend(documents.map(|it| (it.clone(), entry.body.timestamp)));
        }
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
            found.parent_id == entry.parent_id
                && without_text_sizes(found.entry.body) == without_text_sizes(entry.body)
        }),
        Record::Attachment(file) => match store.file(&session.key.tenant, &file.id).await? {
            Some(stored) => store.start_of_file(&stored, usize::MAX).await? == Some(file.content),
            None => false,
        },
        Record::Run(_) => true,
    })
}

/// The size of a document's text depends on the release that read it.
fn without_text_sizes(mut body: Body) -> Body {
    if let Content::User(message) = &mut body.content {
        for file in &mut message.attachments {
            file.text_bytes = None;
        }
    }
    body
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
