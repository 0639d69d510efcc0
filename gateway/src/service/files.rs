//! Checking, storing and fetching the files that messages carry.

use super::Service;
use crate::domain::{Caller, Error, Permission, Result};
use crate::transcript::{
    Attachment, MAX_ATTACHMENT_BYTES, MAX_IMAGE_BYTES, decode_file, image_type, new_id, text_type,
};

impl Service {
    /// Returns the file's type and bytes, if the caller's tenant has it.
    pub async fn download(&self, caller: &Caller, id: &str) -> Result<Option<(String, Vec<u8>)>> {
        caller.require(Permission::Read)?;
        Ok(self.store.attachment(&caller.tenant, id).await?)
    }

    /// Stores a file for a later message. For a text, it also returns the size once decoded.
    pub async fn upload(
        &self,
        caller: &Caller,
        declared_type: String,
        content: Vec<u8>,
    ) -> Result<(Attachment, Option<usize>)> {
        caller.require(Permission::Write)?;
        let checking = tokio::task::spawn_blocking(move || {
            let file = check_file("the file", &declared_type, &content)?;
            let text_bytes = (!file.is_image()).then(|| decode_file(&content).len());
            Ok((file, text_bytes, content))
        });
        let unreadable = |_| Err(Error::Invalid("the file cannot be read".to_owned()));
        let (file, text_bytes, content) = checking.await.unwrap_or_else(unreadable)?;
        let Caller { tenant, name, .. } = caller;
        self.store.upload(tenant, name, &file, &content).await?;
        Ok((file, text_bytes))
    }

    /// Removes an upload of the caller's that no message has.
    pub async fn discard_upload(&self, caller: &Caller, id: &str) -> Result<()> {
        caller.require(Permission::Write)?;
        let Caller { tenant, name, .. } = caller;
        Ok(self.store.discard_upload(tenant, name, id).await?)
    }
}

/// Describes a file that a message may carry. `label` names it in a refusal.
pub fn check_file(label: &str, declared_type: &str, content: &[u8]) -> Result<Attachment> {
    let size_bytes = content.len();
    if size_bytes == 0 {
        return Err(Error::InvalidFile(format!("{label} is empty")));
    }
    let without_params = declared_type.split(';').next().unwrap_or_default();
    let declared = without_params.trim().to_lowercase();
    let unsupported = || {
        let named = match declared.as_str() {
            "" => "an unknown type",
            named => named,
        };
        Error::UnsupportedFile(format!(
            "{label} is not one of PNG, JPEG, GIF, WebP or text: it was sent as {named:.128}"
        ))
    };
    let (mime_type, limit) = match image_type(content) {
        Some(image) => (Some(image.to_owned()), MAX_IMAGE_BYTES),
        None => (text_type(&declared, content), MAX_ATTACHMENT_BYTES),
    };
    let mime_type = mime_type.ok_or_else(unsupported)?;
    if size_bytes > limit {
        let message = format!("{label} is {size_bytes} bytes, over the limit of {limit}");
        return Err(Error::FileTooLarge(message));
    }
    Ok(Attachment {
        id: new_id(),
        mime_type,
        file_name: None,
        size_bytes,
    })
}
