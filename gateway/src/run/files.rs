//! The files of a message on their way into a session.

use claw_protocol::ErrorShape;

use super::{Result, refusal};
use crate::store::Locked;
use crate::transcript::Attachment;

/// Files named by id are not bounded by the size of a frame.
const MAX_BYTES_PER_MESSAGE: usize = 64 << 20;

pub enum Upload {
    Inline {
        attachment: Attachment,
        content: Vec<u8>,
    },
    /// An upload, or an attachment of an earlier message.
    Stored {
        id: String,
        file_name: Option<String>,
    },
}

impl Upload {
    /// What tells it from another file, when a request is repeated.
    pub(super) fn identity(&self) -> &[u8] {
        match self {
            Self::Inline { content, .. } => content,
            Self::Stored { id, .. } => id.as_bytes(),
        }
    }
}

/// The attachment that each upload becomes.
pub(super) async fn describe(locked: &mut Locked, uploads: &[Upload]) -> Result<Vec<Attachment>> {
    let mut attachments = Vec::new();
    for upload in uploads {
        attachments.push(match upload {
            Upload::Inline { attachment, .. } => attachment.clone(),
            Upload::Stored { id, file_name } => Attachment {
                file_name: file_name.clone(),
                ..locked
                    .stored_file(id)
                    .await?
                    .ok_or_else(|| missing(file_name))?
            },
        });
    }
    if attachments
        .iter()
        .map(|file| file.size_bytes)
        .sum::<usize>()
        > MAX_BYTES_PER_MESSAGE
    {
        let message = format!(
            "a message's files may have {} MiB in all",
            MAX_BYTES_PER_MESSAGE >> 20
        );
        return Err(refusal(&message, "too-large-attachment"));
    }
    Ok(attachments)
}

pub(super) async fn attach(
    locked: &mut Locked,
    entry_id: &str,
    uploads: &[Upload],
    attachments: &[Attachment],
) -> Result<()> {
    for (upload, attachment) in uploads.iter().zip(attachments) {
        match upload {
            Upload::Inline { content, .. } => {
                locked
                    .attach(entry_id, &attachment.id, &attachment.mime_type, content)
                    .await?;
            }
            Upload::Stored { id, file_name } => {
                if !locked.attach_stored(entry_id, &attachment.id, id).await? {
                    return Err(missing(file_name));
                }
            }
        }
    }
    // Only now, since a message may name an upload twice.
    for upload in uploads {
        if let Upload::Stored { id, .. } = upload {
            locked.remove_upload(id).await?;
        }
    }
    Ok(())
}

fn missing(file_name: &Option<String>) -> ErrorShape {
    let name = file_name.as_deref().map_or_else(
        || "an attachment".to_owned(),
        |name| format!("the attachment {name:?}"),
    );
    refusal(
        &format!("{name} is no longer stored: attach it again"),
        "missing-attachment",
    )
}
