//! Uploading, downloading and discarding the files that messages carry.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::time::Instant;

use super::Service;
use super::blobs::Incoming;
use crate::domain::{Caller, Error, Permission, Result};
use crate::shares::Reserved;
use crate::store::{CHUNK_BYTES, Owner, StoredFile};
use crate::transcript::Attachment;

const DOWNLOAD_WAIT: Duration = Duration::from_secs(30);
/// A chunk, and what its socket has read ahead.
const BYTES_PER_UPLOAD: usize = CHUNK_BYTES + 64 * 1024;
/// The driver, the caller's encoding and the answer each hold a file that is read in one piece.
const COPIES_OF_A_WHOLE_FILE: usize = 4;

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

/// Bytes that count as downloading until they are dropped.
struct Downloaded {
    content: Vec<u8>,
    _reserved: Reserved,
}

impl AsRef<[u8]> for Downloaded {
    fn as_ref(&self) -> &[u8] {
        &self.content
    }
}

impl Service {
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
        let shared = (
            self.store.clone(),
            self.files.downloads.clone(),
            file.clone(),
        );
        let chunks = stream::iter(0..file.chunks()).then(move |number| {
            let (store, budget, file) = shared.clone();
            async move {
                let copies = file.blob.map_or(COPIES_OF_A_WHOLE_FILE, |_| 1);
                let _reserved = budget
                    .reserve(&file.tenant, copies * file.chunk_bytes())
                    .await;
                let content = store
                    .chunk(&file, number)
                    .await?
                    .ok_or_else(Error::file_missing)?;
                Ok(Bytes::from_owner(Downloaded { content, _reserved }))
            }
        });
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
        let (bytes, deadline) = (
            COPIES_OF_A_WHOLE_FILE * file.bytes,
            Instant::now() + DOWNLOAD_WAIT,
        );
        let _reserved = self
            .files
            .downloads
            .reserve_by(&file.tenant, bytes, deadline)
            .await?;
        let content = self.store.start_of_file(&file, file.bytes).await?;
        Ok(content.map(|content| {
            (
                file.mime_type,
                Bytes::from_owner(Downloaded { content, _reserved }),
            )
        }))
    }

    /// Stores a file for a message. For a text, it also returns the size once decoded.
    /// `label` names the file in a refusal.
    pub async fn upload(
        &self,
        caller: &Caller,
        route: UploadRoute,
        label: &str,
        declared_type: &str,
        body: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<(Attachment, Option<usize>)> {
        caller.require(Permission::Write)?;
        let _reserved = self
            .reserve_upload(&caller.tenant, BYTES_PER_UPLOAD)
            .await?;
        let without_params = declared_type.split(';').next().unwrap_or_default();
        let incoming = Incoming::Upload {
            label,
            declared_type: &without_params.trim().to_lowercase(),
        };
        self.store_file(&caller.tenant, incoming, route.owner(caller), body)
            .await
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
