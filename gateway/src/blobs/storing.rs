//! Turns a stream of bytes into a stored file: chunk by chunk, then checked and prepared for models.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use scopeguard::ScopeGuard;
use tokio::time::Instant;

use super::Blobs;
use crate::documents::may_be_document;
use crate::domain::{Error, Result, Tenant};
use crate::shares::{Reserved, compute, count_refusal};
use crate::store::{CHUNK_BYTES, NewBlob, Owner, StoreError, StoredFile};
use crate::transcript::{
    Attachment, Examined, FileKind, MAX_ATTACHMENT_BYTES, decode_file, examine, image_type, new_id,
    other_type, text_type,
};

/// A team's photos may all arrive at once, and each waits for those before it.
const UPLOAD_WAIT: Duration = Duration::from_secs(120);
/// Decoding can triple a text, and changing its line ends copies it.
const COPIES_TO_DECODE_TEXT: usize = 6;

/// A chunk, and what its socket has read ahead.
const BYTES_PER_UPLOAD: usize = CHUNK_BYTES + 64 * 1024;

#[derive(Clone, Copy)]
pub enum Incoming<'a> {
    /// `label` names it in a refusal.
    New {
        label: &'a str,
        declared_type: &'a str,
        max_storage_bytes: Option<u64>,
    },
    /// It was accepted before, so nothing about it is refused.
    Stored(&'a StoredFile),
}

impl Blobs {
    /// Room for one file that arrives from a client.
    pub async fn reserve_upload(&self, tenant: &Tenant) -> Result<Reserved> {
        self.reserve_bytes(tenant, BYTES_PER_UPLOAD).await
    }

    async fn reserve_bytes(&self, tenant: &Tenant, bytes: usize) -> Result<Reserved> {
        Ok(self
            .uploads
            .reserve_by(tenant, bytes, Instant::now() + UPLOAD_WAIT)
            .await?)
    }

    /// The result's `text_bytes` is set for a text.
    pub async fn store_file(
        &self,
        tenant: &Tenant,
        incoming: Incoming<'_>,
        owner: Owner<'_>,
        body: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<Attachment> {
        let (mut body, mut unread) = (body.fuse(), Bytes::new());
        let mut chunk = next_chunk(&mut body, &mut unread).await?;
        let mut file = incoming.describe(&chunk);
        let mut blob = self.store.begin_blob(tenant, &chunk).await?;
        let unless_kept = scopeguard::guard(
            (self.store.clone(), tenant.clone(), blob.id),
            |(store, tenant, id)| {
                // If this fails, the sweep removes the blob.
                tokio::spawn(async move { store.release_blob(&tenant, id).await });
            },
        );
        while !chunk.is_empty() {
            incoming.check_size(blob.content.bytes + chunk.len())?;
            self.store.add_chunk(tenant, &mut blob, &chunk).await?;
            drop(chunk);
            chunk = next_chunk(&mut body, &mut unread).await?;
        }
        file.size_bytes = blob.content.bytes;

        let max_bytes = match incoming {
            Incoming::New {
                max_storage_bytes, ..
            } => max_storage_bytes,
            Incoming::Stored(_) => None,
        };
        let (store, refusal) = (&self.store, |error| Self::refusal(error, max_bytes));
        // An image that is stored already has been scaled already.
        if file.is_image()
            && store
                .refer_to_equal_blob(tenant, &file, &blob.content, owner)
                .await
                .map_err(refusal)?
        {
            return Ok(file);
        }
        let examined = self.examine(tenant, incoming, &blob, &mut file).await?;
        while !store
            .refer_to_equal_blob(tenant, &file, &blob.content, owner)
            .await
            .map_err(refusal)?
        {
            let keeping =
                store.refer_to_new_blob(tenant, &file, (&blob, &examined), owner, max_bytes);
            if keeping.await.map_err(refusal)? {
                ScopeGuard::into_inner(unless_kept);
                break;
            }
        }
        Ok(file)
    }

    /// For a write that may have met the tenant's limit on storage.
    pub fn refusal(error: StoreError, max_storage_bytes: Option<u64>) -> Error {
        let StoreError::Limit(limit) = error else {
            return error.into();
        };
        count_refusal(limit);
        Error::StorageLimit(max_storage_bytes.unwrap_or_default())
    }

    /// Gives a file of version 0.1.0 a blob, so that forks and later messages can share its bytes.
    pub async fn give_blob(&self, file: &StoredFile, session: Option<i64>) -> Result<()> {
        let _reserved = self.reserve_bytes(&file.tenant, 2 * file.bytes).await?;
        if let Some(content) = self.store.start_of_file(file, file.bytes).await? {
            let (incoming, body) = (Incoming::Stored(file), stream::iter([Ok(content.into())]));
            self.store_file(&file.tenant, incoming, Owner::Attachment(session), body)
                .await?;
        }
        Ok(())
    }

    /// Reads the blob back whole, which only a few do at once. It settles the type of a new text.
    async fn examine(
        &self,
        tenant: &Tenant,
        incoming: Incoming<'_>,
        blob: &NewBlob,
        file: &mut Attachment,
    ) -> Result<Examined> {
        if FileKind::of(&file.mime_type) == FileKind::Other {
            return Ok(Examined::default());
        }
        let turn = self.processing.reserve(tenant, 1).await;
        let content = self
            .store
            .start_of_file(&blob.as_file(tenant), usize::MAX)
            .await?;
        let content = content.ok_or_else(|| {
            Error::Unavailable("the file was removed while it arrived".to_owned())
        })?;
        let (memory, declared_type) = match incoming {
            _ if file.is_image() => (incoming.memory_to_scale(&content)?, None),
            Incoming::New { declared_type, .. } => (
                COPIES_TO_DECODE_TEXT * content.len(),
                Some(declared_type.to_owned()),
            ),
            Incoming::Stored(_) => (0, None),
        };
        let room = self.processing_bytes.reserve(tenant, memory).await;
        let examining = compute((turn, room), move || {
            let settled = declared_type.map(|declared| {
                let text = decode_file(&content);
                match text_type(&declared, &text) {
                    Some(mime_type) => (mime_type, Some(text.len())),
                    None => (other_type(&declared), None),
                }
            });
            (examine(&content), settled)
        });
        let (examined, settled) = examining.await?;
        if let Some(settled) = settled {
            (file.mime_type, file.text_bytes) = settled;
        }
        Ok(examined)
    }
}

impl Incoming<'_> {
    /// What its first chunk tells. Only all of a file can tell whether it is text.
    fn describe(self, start: &[u8]) -> Attachment {
        let (id, mime_type) = match self {
            Self::Stored(file) => (file.id.clone(), file.mime_type.clone()),
            Self::New { declared_type, .. } if may_be_document(start) => {
                (new_id(), other_type(declared_type))
            }
            Self::New { .. } => (
                new_id(),
                image_type(start).unwrap_or("text/plain").to_owned(),
            ),
        };
        Attachment {
            id,
            mime_type,
            ..Attachment::default()
        }
    }

    fn check_size(self, bytes: usize) -> Result<()> {
        match self {
            Self::New { label, .. } => check_file_size(label, bytes),
            Self::Stored(_) => Ok(()),
        }
    }

    fn memory_to_scale(self, image: &[u8]) -> Result<usize> {
        match (claw_images::memory_to_scale(image), self) {
            (Err(error @ claw_images::Error::TooManyPixels { .. }), Self::New { label, .. }) => {
                Err(Error::FileTooLarge(format!("{label} {error}")))
            }
            (needed, _) => Ok(needed.ok().flatten().unwrap_or(0)),
        }
    }
}

/// `label` names the file in a refusal.
pub fn check_file_size(label: &str, bytes: usize) -> Result<()> {
    let too_large = || {
        Error::FileTooLarge(format!(
            "{label} is over the limit of {MAX_ATTACHMENT_BYTES} bytes"
        ))
    };
    (bytes <= MAX_ATTACHMENT_BYTES)
        .then_some(())
        .ok_or_else(too_large)
}

/// A full chunk, or else the rest of `body`. `unread` keeps what has arrived beyond it.
async fn next_chunk(
    body: &mut (impl Stream<Item = Result<Bytes>> + Unpin),
    unread: &mut Bytes,
) -> Result<Vec<u8>> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    loop {
        chunk.extend_from_slice(&unread.split_to(unread.len().min(CHUNK_BYTES - chunk.len())));
        if chunk.len() == CHUNK_BYTES {
            return Ok(chunk);
        }
        match body.try_next().await? {
            Some(more) => *unread = more,
            None => return Ok(chunk),
        }
    }
}
