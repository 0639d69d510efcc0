//! Gets the text of a document, once, and stores it with its blob.

use super::Blobs;
use crate::documents;
use crate::domain::{Error, Result, Tenant};
use crate::store::StoredFile;
use crate::transcript::{FileKind, is_document_type};

const NOT_READABLE: &str = "It is neither text nor a PDF, Word, Excel or PowerPoint document, so its content cannot be read.";
const DAMAGED: &str = "It is damaged, or is not the kind of document that its name says. Save it again, and attach that.";

impl Blobs {
    /// Sets `file.document`, unless the file is text or an image.
    pub async fn find_text(
        &self,
        file: &mut StoredFile,
        max_storage_bytes: Option<u64>,
    ) -> Result<()> {
        if file.kind() != FileKind::Other || file.document.is_some() {
            return Ok(());
        }
        let text = self
            .text_of(&file.tenant, &file.mime_type, self.whole(file))
            .await?;
        let stored = text.as_deref().map_err(String::as_str);
        let storing = self
            .store
            .set_document_text(file, stored, max_storage_bytes);
        storing
            .await
            .map_err(|error| Self::refusal(error, max_storage_bytes))?;
        file.document = Some(text.map(|it| it.len()));
        Ok(())
    }

    /// The text of a file that is neither text nor an image, or why it has none. `reading` starts once there is room.
    pub async fn text_of(
        &self,
        tenant: &Tenant,
        mime_type: &str,
        reading: impl Future<Output = Result<Vec<u8>>>,
    ) -> Result<Result<String, String>> {
        let _turn = self.processing.reserve(tenant, 1).await;
        let content = reading.await?;
        if documents::may_be_document(&content) {
            let _room = self
                .processing_bytes
                .reserve(tenant, documents::MEMORY_BYTES)
                .await;
            let document = documents::read(content).await.map_err(|error| {
                tracing::warn!("cannot start the reader of documents: {error}");
                Error::Unavailable("the pod cannot read documents just now".to_owned())
            })?;
            if let Some(document) = document {
                return Ok(document.text);
            }
        }
        let is_named_so = is_document_type(mime_type);
        Ok(Err(
            if is_named_so { DAMAGED } else { NOT_READABLE }.to_owned()
        ))
    }
}
