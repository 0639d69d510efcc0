//! Files that pass between a workspace and a chat. Both refer to the same stored bytes.

use futures_util::{StreamExt, stream};

use super::{File, Workspace};
use crate::blobs::Incoming;
use crate::domain::{Error, Result, UPLOADS_FOLDER, WorkspacePath};
use crate::store::{Owner, StoreError, StoredFile, WorkspaceWrite};
use crate::transcript::{Attachment, new_id, type_by_name};

const MARK_CHARS: usize = 8;

impl Workspace {
    /// Puts a message's file into `uploads/`, beside any other file of that name. `None` if it has no place there.
    pub async fn add_attached(
        &self,
        file: &StoredFile,
        name: Option<&str>,
    ) -> Result<Option<WorkspacePath>> {
        let attachment = file.clone().into_attachment();
        let marks = [
            String::new(),
            format!("-{}", &file.hash[..MARK_CHARS.min(file.hash.len())]),
            format!("-{}", file.id),
        ];
        for mark in marks {
            let path = WorkspacePath::named(UPLOADS_FOLDER, name.unwrap_or_default(), &mark);
            if self.is_on_disk {
                match self.add_attached_on_disk(file, &path).await {
                    Ok(true) => return Ok(Some(path)),
                    Ok(false) => continue,
                    // A folder that cannot be written to must not keep a message from being sent.
                    Err(_) => return Ok(None),
                }
            }
            let is_it = |found: File| found.own().is_some_and(|own| own.stored.blob == file.blob);
            let mut is_there = self.find(&path).await?.map(is_it);
            if is_there.is_none() {
                let write = WorkspaceWrite {
                    is_attached: true,
                    ..self.new_file(&path)
                };
                is_there = match self
                    .store()
                    .refer_to_blob_of(file, &attachment, Owner::Workspace(&write))
                    .await
                {
                    Ok(is_added) => Some(is_added),
                    Err(StoreError::Declined(_)) => self.find(&path).await?.map(is_it),
                    // The message meets this limit too, unless it was accepted before.
                    Err(StoreError::Limit(_)) => return Ok(None),
                    Err(error) => return Err(error.into()),
                };
            }
            if is_there == Some(true) {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// Returns false if another file has the path.
    async fn add_attached_on_disk(&self, file: &StoredFile, path: &WorkspacePath) -> Result<bool> {
        if let Some(found) = self.find(path).await? {
            return Ok(found.bytes() == file.bytes && self.whole(&found).await?.hash == file.hash);
        }
        let content = self.pod.blobs.chunks(file).boxed();
        match self.put_on_disk(path, None, None, content).await {
            Err(Error::FileChanged) => Ok(false),
            put => put.map(|_| true),
        }
    }

    /// Makes an upload of the file as it is now, for a reply that is about to be committed.
    pub async fn attach(&self, path: &WorkspacePath) -> Result<Attachment> {
        let file = self.find(path).await?.ok_or(Error::PathNotFound)?;
        let attachment = match file.own() {
            Some(own) => {
                let attachment = Attachment {
                    id: new_id(),
                    ..own.stored.clone().into_attachment()
                };
                let is_stored = self
                    .store()
                    .refer_to_blob_of(&own.stored, &attachment, Owner::Message)
                    .await?;
                is_stored
                    .then_some(attachment)
                    .ok_or_else(Error::file_missing)?
            }
            None => {
                let _room = self.reserve(file.bytes()).await;
                let body = stream::iter([Ok(self.content(&file).await?.into())]);
                let declared_type = type_by_name(path.name());
                let incoming = Incoming::New {
                    label: "the file",
                    declared_type,
                    max_storage_bytes: self.max_storage_bytes,
                };
                self.pod
                    .blobs
                    .store_file(&self.id.tenant, incoming, Owner::Message, body)
                    .await?
            }
        };
        Ok(Attachment {
            file_name: Some(path.name().to_owned()),
            path: Some(path.to_string()),
            text_bytes: None,
            ..attachment
        })
    }
}
