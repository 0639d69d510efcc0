//! Turns a stream of bytes into a stored file: chunk by chunk, then checked and prepared for models.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use scopeguard::ScopeGuard;
use tokio::time::Instant;

use super::Service;
use crate::domain::{Error, Result, Tenant};
use crate::shares::{Reserved, compute};
use crate::store::{CHUNK_BYTES, NewBlob, Owner, StoredFile};
use crate::transcript::{
    Attachment, Examined, MAX_ATTACHMENT_BYTES, decode_file, examine, image_type, new_id, text_type,
};

/// A team's photos may all arrive at once, and each waits for those before it.
const UPLOAD_WAIT: Duration = Duration::from_secs(120);
/// Decoding can triple a text, and changing its line ends copies it.
const COPIES_TO_DECODE_TEXT: usize = 6;

#[derive(Clone, Copy)]
pub enum Incoming<'a> {
    /// `label` names it in a refusal.
    Upload {
        label: &'a str,
        declared_type: &'a str,
    },
    /// It was accepted before, so nothing about it is refused.
    Stored(&'a StoredFile),
}

impl Service {
    pub(super) async fn reserve_upload(&self, tenant: &Tenant, bytes: usize) -> Result<Reserved> {
        Ok(self
            .files
            .uploads
            .reserve_by(tenant, bytes, Instant::now() + UPLOAD_WAIT)
            .await?)
    }

    /// For an uploaded text, it also returns the size once decoded.
    pub(super) async fn store_file(
        &self,
        tenant: &Tenant,
        incoming: Incoming<'_>,
        owner: Owner<'_>,
        body: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<(Attachment, Option<usize>)> {
        let (mut body, mut unread) = (body.fuse(), Bytes::new());
        let mut chunk = next_chunk(&mut body, &mut unread).await?;
        let mut file = incoming.describe(&chunk)?;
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

        // An image that is stored already has been scaled already.
        let store = &self.store;
        if file.is_image()
            && store
                .refer_to_equal_blob(tenant, &file, &blob.content, owner)
                .await?
        {
            return Ok((file, None));
        }
        let (examined, text_bytes) = self.examine(tenant, incoming, &blob, &mut file).await?;
        let max_bytes = match incoming {
            Incoming::Upload { .. } => self.settings.current().limits_of(tenant).max_storage_bytes,
            Incoming::Stored(_) => None,
        };
        while !store
            .refer_to_equal_blob(tenant, &file, &blob.content, owner)
            .await?
        {
            let keeping =
                store.refer_to_new_blob(tenant, &file, (&blob, &examined), owner, max_bytes);
            if keeping.await.map_err(|error| self.refusal(tenant, error))? {
                ScopeGuard::into_inner(unless_kept);
                break;
            }
        }
        Ok((file, text_bytes))
    }

    /// Gives a file of version 0.1.0 a blob, so that forks and later messages can share its bytes.
    pub(super) async fn give_blob(&self, file: &StoredFile, session: Option<i64>) -> Result<()> {
        let _reserved = self.reserve_upload(&file.tenant, 2 * file.bytes).await?;
        if let Some(content) = self.store.start_of_file(file, file.bytes).await? {
            let (incoming, body) = (Incoming::Stored(file), stream::iter([Ok(content.into())]));
            self.store_file(&file.tenant, incoming, Owner::Attachment(session), body)
                .await?;
        }
        Ok(())
    }

    /// Reads the blob back whole, which only a few do at once. It settles the type of an uploaded text.
    async fn examine(
        &self,
        tenant: &Tenant,
        incoming: Incoming<'_>,
        blob: &NewBlob,
        file: &mut Attachment,
    ) -> Result<(Examined, Option<usize>)> {
        let turn = self.files.processing.reserve(tenant, 1).await;
        let content = self
            .store
            .start_of_file(&blob.as_file(tenant), usize::MAX)
            .await?;
        let content = content.ok_or_else(|| {
            Error::Unavailable("the file was removed while it arrived".to_owned())
        })?;
        let (memory, declared_type) = match incoming {
            _ if file.is_image() => (incoming.memory_to_scale(&content)?, None),
            Incoming::Upload { declared_type, .. } => (
                COPIES_TO_DECODE_TEXT * content.len(),
                Some(declared_type.to_owned()),
            ),
            Incoming::Stored(_) => (0, None),
        };
        let room = self.files.processing_bytes.reserve(tenant, memory).await;
        let examining = compute((turn, room), move || {
            let text = declared_type.map(|declared| {
                let text = decode_file(&content);
                (text_type(&declared, &text), text.len())
            });
            (examine(&content), text.unzip())
        });
        let (examined, (mime_type, text_bytes)) = examining.await?;
        if let (
            Some(mime_type),
            Incoming::Upload {
                label,
                declared_type,
            },
        ) = (mime_type, incoming)
        {
            file.mime_type = mime_type.ok_or_else(|| unsupported(label, declared_type))?;
        }
        Ok((examined, text_bytes))
    }
}

impl Incoming<'_> {
    /// What its first chunk tells.
    fn describe(self, start: &[u8]) -> Result<Attachment> {
        let (id, mime_type) = match self {
            Self::Stored(file) => (file.id.clone(), file.mime_type.clone()),
            Self::Upload { label, .. } if start.is_empty() => {
                return Err(Error::InvalidFile(format!("{label} is empty")));
            }
            Self::Upload {
                label,
                declared_type,
            } => {
                let mime_type = image_type(start)
                    .map(str::to_owned)
                    .or_else(|| text_type(declared_type, ""));
                (
                    new_id(),
                    mime_type.ok_or_else(|| unsupported(label, declared_type))?,
                )
            }
        };
        Ok(Attachment {
            id,
            mime_type,
            file_name: None,
            size_bytes: 0,
        })
    }

    fn check_size(self, bytes: usize) -> Result<()> {
        match self {
            Self::Upload { label, .. } => check_file_size(label, bytes),
            Self::Stored(_) => Ok(()),
        }
    }

    fn memory_to_scale(self, image: &[u8]) -> Result<usize> {
        match (claw_images::memory_to_scale(image), self) {
            (Err(error @ claw_images::Error::TooManyPixels { .. }), Self::Upload { label, .. }) => {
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

fn unsupported(label: &str, declared_type: &str) -> Error {
    let named = match declared_type {
        "" => "an unknown type",
        named => named,
    };
    Error::UnsupportedFile(format!(
        "{label} is not one of PNG, JPEG, GIF, WebP or text: it was sent as {named:.128}"
    ))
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
