//! Uploading, downloading and discarding the files that messages carry.

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::Service;
use crate::blobs::Incoming;
use crate::domain::{Caller, Error, Message, Permission, Result, SessionKey};
use crate::store::{Owner, ShownRow, StoredFile};
use crate::transcript::{Attachment, FileKind};

#[derive(Clone, Copy)]
pub enum UploadRoute {
    /// Ahead of its message, which may never be sent. A user can have only so many of these.
    Ahead,
    /// Within its message.
    Inline,
}

impl UploadRoute {
    fn owner(self, caller: &Caller) -> Owner<'_> {
        match self {
            Self::Ahead => Owner::Uploader(&caller.name),
            Self::Inline => Owner::Message,
        }
    }
}

/// A file that a reply has handed to the user.
pub struct HandedFile {
    pub file: Attachment,
    pub depth: i64,
    pub run_id: Option<String>,
}

impl Service {
    /// Those on the active branch, oldest first, or only the one with `id`.
    pub async fn handed_files(
        &self,
        caller: &Caller,
        key: &SessionKey,
        id: Option<&str>,
    ) -> Result<Vec<HandedFile>> {
        let Some(session) = self.session(caller, key).await? else {
            return Ok(Vec::new());
        };
        let rows = self.store.replies_with_files(&session, id).await?;
        let files = rows
            .iter()
            .rev()
            .filter_map(ShownRow::placed)
            .flat_map(|reply| {
                let files = reply
                    .shown
                    .files
                    .iter()
                    .filter(|file| id.is_none_or(|id| id == file.id));
                files.map(move |file| HandedFile {
                    file: file.clone(),
                    depth: reply.depth,
                    run_id: reply.shown.run_id().map(str::to_owned),
                })
            });
        Ok(files.collect())
    }

    /// The file, if the caller's tenant has it, and its chunks. Each is read when it is asked for.
    /// With `scaled`, a large image comes as models get it.
    pub async fn download(
        &self,
        caller: &Caller,
        id: &str,
        scaled: bool,
    ) -> Result<Option<(StoredFile, impl Stream<Item = Result<Bytes>> + use<>)>> {
        caller.require(Permission::Read)?;
        let Some(file) = self.store.file(&caller.tenant, id).await? else {
            return Ok(None);
        };
        let file = if scaled { file.for_models() } else { file };
        let chunks = self.blobs.chunks(&file);
        Ok(Some((file, chunks)))
    }

    /// The file's type and all of its bytes, for a way in that cannot stream.
    pub async fn download_whole(
        &self,
        caller: &Caller,
        id: &str,
    ) -> Result<Option<(String, Bytes)>> {
        caller.require(Permission::Read)?;
        let Some(file) = self.store.file(&caller.tenant, id).await? else {
            return Ok(None);
        };
        match self
            .blobs
            .download_whole(&file.tenant, file.bytes, self.blobs.whole(&file))
            .await
        {
            Err(Error::FileMissing(_)) => Ok(None),
            content => Ok(Some((file.mime_type, content?))),
        }
    }

    /// Stores a file for a message. `label` names it in a refusal.
    pub async fn upload(
        &self,
        caller: &Caller,
        route: UploadRoute,
        label: &str,
        declared_type: &str,
        body: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<Attachment> {
        caller.require(Permission::Write)?;
        let _reserved = self.blobs.reserve_upload(&caller.tenant).await?;
        let mut body = body.try_filter(|piece| std::future::ready(!piece.is_empty()));
        let first = body.try_next().await?;
        let first = first.ok_or_else(|| Error::InvalidFile(format!("{label} is empty")))?;
        let without_params = declared_type.split(';').next().unwrap_or_default();
        let incoming = Incoming::New {
            label,
            declared_type: &without_params.trim().to_lowercase(),
            max_storage_bytes: self
                .settings
                .current()
                .limits_of(&caller.tenant)
                .max_storage_bytes,
        };
        let body = stream::iter([Ok(first)]).chain(body);
        self.blobs
            .store_file(&caller.tenant, incoming, route.owner(caller), body)
            .await
    }

    /// The size of an upload's text, or why it has none. `None` for an image.
    pub async fn text_of_upload(
        &self,
        caller: &Caller,
        upload: &Attachment,
    ) -> Result<Option<Result<usize, String>>> {
        caller.require(Permission::Write)?;
        if FileKind::of(&upload.mime_type) != FileKind::Other {
            return Ok(upload.text_bytes.map(Ok));
        }
        let file = self.store.file(&caller.tenant, &upload.id).await?;
        let mut file = file.ok_or_else(Error::file_missing)?;
        let limits = self.settings.current().limits_of(&caller.tenant);
        self.blobs
            .find_text(&mut file, limits.max_storage_bytes)
            .await?;
        Ok(file.document)
    }

    /// Reads the message's documents, and puts its files into the workspace. They stay there only as
    /// long as an upload or a message has them, so a refused message leaves nothing.
    pub(super) async fn prepare_files(&self, message: &mut Message) -> Result<()> {
        let (settings, tenant) = (self.settings.current(), &message.key.tenant);
        for upload in &mut message.uploads {
            let mut found = self.store.file(tenant, &upload.id).await?;
            if let Some(file) = found.as_ref().filter(|file| file.blob.is_none()) {
                self.blobs.give_blob(file, None).await?;
                found = self.store.file(tenant, &upload.id).await?;
            }
            // The decision refuses a missing file, unless the message was accepted before.
            let Some(mut file) = found else { continue };
            self.blobs
                .find_text(&mut file, settings.limits_of(tenant).max_storage_bytes)
                .await?;
            let workspace =
                settings.workspace(&self.workspaces, tenant, settings.agents.of(&message.key));
            let path = workspace
                .add_attached(&file, upload.file_name.as_deref())
                .await?;
            upload.path = path.map(|path| path.to_string());
        }
        Ok(())
    }

    /// Removes an upload of the caller's that no message has.
    pub async fn discard_upload(
        &self,
        caller: &Caller,
        route: UploadRoute,
        id: &str,
    ) -> Result<()> {
        caller.require(Permission::Write)?;
        self.store
            .discard_upload(&caller.tenant, route.owner(caller), id)
            .await?;
        Ok(self.store.remove_unused_blobs(Some(&caller.tenant)).await?)
    }
}
