//! A user's download of their sessions, attachments and workspace files.

use std::fmt::Write;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::Service;
use super::zip_stream::ZipStream;
use crate::domain::{Caller, Error, Owns, Permission, Result, Session};
use crate::store::{JobRunFilter, StoredFile};
use crate::transcript::{Attachment, Body, Content, ShownMessage};

const DOWNLOADS_PER_TENANT: usize = 2;
/// A ZIP file's directory is kept in memory until its end.
const MAX_ITEMS: i64 = 100_000;
const MAX_RECORDS: i64 = 10_000;
const MAX_DAYS: usize = 366;
const MAX_NAME_CHARS: usize = 50;
const README: &str = "Each folder in sessions/ is one conversation:

  conversation.md   its current branch, as the chat page shows it
  entries.jsonl     its settings, and then every stored entry of every branch, one on each line
  attachments/      the files of its messages

workspace/ has each agent's files. Its memory is MEMORY.md and memory/.
account.json has your scheduled jobs and their runs, your use of models, the calls that you
always allow, and the names of your personal tokens and Slack accounts. It has no secret.
Threads in Slack channels belong to those channels, and are left out.
In a tenant that several people share, the workspaces are left out, and so are
the conversations that you neither created nor wrote in.
";

impl Service {
    /// The pieces of a ZIP file. It ends with an error if the file is not whole.
    pub async fn download_all(
        self: &Arc<Self>,
        caller: &Caller,
    ) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        caller.require(Permission::Read)?;
        let counted = self
            .data_downloads
            .take(&caller.tenant, DOWNLOADS_PER_TENANT)?;
        if self.store.count_items(&caller.tenant).await? > MAX_ITEMS {
            return Err(Error::Invalid(format!(
                "a download holds at most {MAX_ITEMS} sessions and files: ask your administrator for an export"
            )));
        }
        let (sender, mut pieces) = mpsc::channel(1);
        let (service, user) = (self.clone(), caller.clone());
        let writing = AbortOnDropHandle::new(tokio::spawn(async move {
            let (_counted, zip) = (counted, ZipStream::new(sender));
            service.write_all(&zip, &user).await?;
            zip.finish().await
        }));
        let failure = stream::once(writing).filter_map(async |result| {
            let fault =
                || Error::Failed("the download failed on a fault in the gateway".to_owned());
            result.map_or_else(|_| Some(fault()), Result::err).map(Err)
        });
        let pieces = stream::poll_fn(move |context| pieces.poll_recv(context));
        Ok(self.until_revoked(caller, pieces.map(Ok).chain(failure)))
    }

    async fn write_all(&self, zip: &ZipStream, caller: &Caller) -> Result<()> {
        zip.start_file("README.txt").await?;
        zip.write(README.into()).await?;
        zip.start_file("account.json").await?;
        zip.write(format!("{:#}\n", self.account_data(caller).await?).into())
            .await?;
        let (tenant, is_shared) = (&caller.tenant, caller.owns == Owns::Created);
        let (mut after, mut number) = (String::new(), 0);
        loop {
            let sessions = self
                .store
                .sessions_after(tenant, &after, &caller.owner)
                .await?;
            let Some((last, _)) = sessions.last() else {
                break;
            };
            after = last.key.as_str().to_owned();
            for (session, has_written) in sessions {
                if !is_shared
                    || has_written
                    || session.details.created_by.as_ref() == Some(&caller.owner)
                {
                    number += 1;
                    let title = session.label.as_ref().or(session.details.title.as_ref());
                    let title = title.map_or(session.key.name(), String::as_str);
                    let folder = format!("sessions/{number} {}", file_name(title));
                    self.write_conversation(zip, &session, &folder, title)
                        .await?;
                    self.write_entries(zip, &session, &folder).await?;
                }
            }
        }
        if is_shared {
            return Ok(());
        }
        let mut after = (String::new(), String::new());
        loop {
            let files = self
                .store
                .workspace_files_after(tenant, &after.0, &after.1)
                .await?;
            if files.is_empty() {
                return Ok(());
            }
            for (agent, path, file) in files {
                self.write_file(zip, &format!("workspace/{agent}/{path}"), &file)
                    .await?;
                after = (agent, path.to_string());
            }
        }
    }

    async fn account_data(&self, caller: &Caller) -> Result<serde_json::Value> {
        let (store, tenant, user) = (&self.store, &caller.tenant, caller.user_id());
        let all_runs = JobRunFilter {
            job: None,
            status: None,
            oldest_first: false,
            offset: 0,
            limit: MAX_RECORDS,
        };
        let tokens = store
            .personal_tokens(tenant, user, self.membership.now_ms())
            .await?
            .into_iter();
        let tokens = tokens.map(
            |it| json!({"label": it.label, "createdAt": it.created_at, "expiresAt": it.expires_at}),
        );
        let allowed = store
            .standing_approvals(tenant, caller.person())
            .await?
            .into_iter();
        let slack = store.slack_accounts(tenant, user).await?.into_iter();
        let days = self
            .usage(caller, true, None, MAX_DAYS)
            .await?
            .0
            .into_iter();
        Ok(json!({
            "jobs": store.jobs(tenant, user).await?,
            "jobRuns": store.job_runs(tenant, user, &all_runs).await?.0,
            "usage": Vec::from_iter(days.map(|it| json!({"date": it.date.to_string(), "used": it.used}))),
            "alwaysAllowed": Vec::from_iter(allowed.map(|it| it.shown)),
            "personalTokens": Vec::from_iter(tokens),
            "slackAccounts": Vec::from_iter(slack.map(|it| it.name)),
        }))
    }

    async fn write_conversation(
        &self,
        zip: &ZipStream,
        session: &Session,
        folder: &str,
        title: &str,
    ) -> Result<()> {
        zip.start_file(&format!("{folder}/conversation.md")).await?;
        zip.write(format!("# {title}\n").into()).await?;
        let mut after = 0;
        while let Some(span) = self.store.span_of_path(session, after).await? {
            let reading = async {
                let entries = self.store.part_of_path(session, after, span.last).await?;
                Ok(
                    String::from_iter(entries.iter().filter_map(|it| markdown(&it.body)))
                        .into_bytes(),
                )
            };
            zip.write(
                self.blobs
                    .download_whole(&session.key.tenant, span.bytes, reading)
                    .await?,
            )
            .await?;
            after = span.last;
        }
        Ok(())
    }

    /// Also writes the files that the entries have.
    async fn write_entries(&self, zip: &ZipStream, session: &Session, folder: &str) -> Result<()> {
        zip.start_file(&format!("{folder}/entries.jsonl")).await?;
        let head = json!({"key": session.key.as_str(), "label": session.label, "archived": session.archived, "details": session.details});
        zip.write(format!("{head}\n").into()).await?;
        let (tenant, mut after, mut files) = (&session.key.tenant, String::new(), Vec::new());
        while let Some(span) = self.store.span_of_tree(session, &after).await? {
            let reading = async {
                let mut lines = String::new();
                for it in self.store.part_of_tree(session, &after, &span.last).await? {
                    files.extend(
                        files_of(&it.entry.body)
                            .iter()
                            .map(|file| (attachment_path(file), file.id.clone())),
                    );
                    let line = json!({"id": it.entry.id, "parentId": it.parent_id, "depth": it.entry.depth, "active": it.is_active, "body": it.entry.body});
                    let _ = writeln!(lines, "{line}");
                }
                Ok(lines.into_bytes())
            };
            zip.write(
                self.blobs
                    .download_whole(tenant, span.bytes, reading)
                    .await?,
            )
            .await?;
            after = span.last;
        }
        files.sort();
        files.dedup();
        for (path, id) in files {
            if let Some(file) = self.store.file(tenant, &id).await? {
                self.write_file(zip, &format!("{folder}/{path}"), &file)
                    .await?;
            }
        }
        Ok(())
    }

    async fn write_file(&self, zip: &ZipStream, name: &str, file: &StoredFile) -> Result<()> {
        zip.start_file(name).await?;
        let mut chunks = pin!(self.blobs.chunks(file));
        while let Some(chunk) = chunks.try_next().await? {
            zip.write(chunk).await?;
        }
        Ok(())
    }
}

fn markdown(body: &Body) -> Option<String> {
    let shown = ShownMessage::of(body)?;
    let who = body
        .author
        .as_ref()
        .map_or(&shown.role, |author| &author.name);
    let at = jiff::Timestamp::from_millisecond(body.timestamp / 1000 * 1000).unwrap_or_default();
    let links = files_of(body)
        .iter()
        .map(|file| format!("\nAttached: `{}`\n", attachment_path(file)));
    Some(format!(
        "\n## {who}, {at}\n\n{}\n{}",
        shown.text,
        String::from_iter(links)
    ))
}

fn files_of(body: &Body) -> &[Attachment] {
    match &body.content {
        Content::User(message) => &message.attachments,
        Content::Assistant(answer) => &answer.files,
        _ => &[],
    }
}

fn attachment_path(file: &Attachment) -> String {
    let name = file
        .file_name
        .clone()
        .unwrap_or_else(|| file.mime_type.replace('/', "."));
    let (stem, ending) = name.rsplit_once('.').unwrap_or((&name, "bin"));
    format!(
        "attachments/{}/{}.{}",
        file_name(&file.id),
        file_name(stem),
        file_name(ending)
    )
}

/// A name that every system takes, and that leads out of no folder.
fn file_name(text: &str) -> String {
    let plain = |c: char| {
        if c.is_alphanumeric() || " -".contains(c) {
            c
        } else {
            '_'
        }
    };
    let name = String::from_iter(text.chars().take(MAX_NAME_CHARS).map(plain));
    if name.trim().is_empty() {
        "_".to_owned()
    } else {
        name.trim().to_owned()
    }
}
