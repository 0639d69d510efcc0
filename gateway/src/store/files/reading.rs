//! Finding a file by its id, and reading its bytes.

use sqlx::Row;
use sqlx::any::AnyRow;

use crate::domain::Tenant;
use crate::store::database::{Connection, Statement};
use crate::store::tenants::storage;
use crate::store::{Result, Store};
use crate::transcript::{Attachment, FileKind};

/// Every chunk but a blob's last has this size. It is part of the stored format.
pub const CHUNK_BYTES: usize = 256 * 1024;

/// What [`StoredFile::from_row`] reads.
macro_rules! file_columns {
    () => {
        "mime_type, blob, blobs.bytes AS bytes, hash, encoding, scaled_type, CAST(LENGTH(scaled) AS BIGINT) AS scaled_bytes,
        CAST(LENGTH(document_text) AS BIGINT) AS text_bytes, problem"
    };
}
pub(in crate::store) use file_columns;

/// An upload, or a file of any message or workspace.
#[derive(Clone, Default)]
pub struct StoredFile {
    pub tenant: Tenant,
    pub id: String,
    pub mime_type: String,
    pub bytes: usize,
    /// `None` for a file that version 0.1.0 stored, in one piece.
    pub blob: Option<i64>,
    /// Its SHA-256, if it has a blob.
    pub hash: String,
    pub encoding: Option<String>,
    /// The size of a document's text, or why it has none, once that is known.
    pub document: Option<Result<usize, String>>,
    /// The type and size of the image that models get in its place.
    pub scaled: Option<(String, usize)>,
    /// Whether this stands for that image, which is stored in one piece.
    pub is_scaled: bool,
}

impl StoredFile {
    pub(in crate::store) fn from_row(tenant: &Tenant, id: &str, row: &AnyRow) -> Result<Self> {
        let size = |column| {
            Ok::<_, sqlx::Error>(row.try_get::<Option<i64>, _>(column)?.map(|it| it as usize))
        };
        let problem: Option<String> = row.try_get("problem")?;
        Ok(Self {
            tenant: tenant.clone(),
            id: id.to_owned(),
            mime_type: row.try_get("mime_type")?,
            bytes: size("bytes")?.unwrap_or(0),
            blob: row.try_get("blob")?,
            hash: row.try_get("hash")?,
            encoding: row.try_get("encoding")?,
            document: size("text_bytes")?.map(Ok).or(problem.map(Err)),
            scaled: row
                .try_get::<Option<String>, _>("scaled_type")?
                .zip(size("scaled_bytes")?),
            is_scaled: false,
        })
    }

    pub fn kind(&self) -> FileKind {
        FileKind::of(&self.mime_type)
    }

    /// Its scaled image, if it has one.
    pub fn for_models(mut self) -> Self {
        if let Some(scaled) = self.scaled.take() {
            ((self.mime_type, self.bytes), self.is_scaled) = (scaled, true);
        }
        self
    }

    /// The size of every chunk but the last.
    pub fn chunk_bytes(&self) -> usize {
        match self.blob.is_some() && !self.is_scaled {
            true => CHUNK_BYTES.min(self.bytes),
            false => self.bytes,
        }
    }

    pub fn chunks(&self) -> usize {
        self.bytes.div_ceil(self.chunk_bytes().max(1))
    }

    pub fn into_attachment(self) -> Attachment {
        Attachment {
            text_bytes: (self.kind() == FileKind::Other)
                .then(|| self.document.and_then(Result::ok).unwrap_or(0)),
            id: self.id,
            mime_type: self.mime_type,
            size_bytes: self.bytes,
            ..Attachment::default()
        }
    }

    fn select_chunk(&self, number: usize) -> Statement<'_> {
        match self.blob {
            Some(blob) if self.is_scaled => {
                sqlx::query("SELECT scaled FROM blobs WHERE id = $1").bind(blob)
            }
            Some(blob) => {
                sqlx::query("SELECT content FROM blob_chunks WHERE blob = $1 AND number = $2")
                    .bind(blob)
                    .bind(number as i64)
            }
            None => {
                sqlx::query("SELECT content FROM attachments WHERE tenant = $1 AND id = $2 LIMIT 1")
                    .bind(self.tenant.as_str())
                    .bind(&*self.id)
            }
        }
    }
}

/// A fork's file has the same id as the original, and either will do.
pub async fn select_file(
    db: &mut Connection,
    tenant: &Tenant,
    id: &str,
) -> Result<Option<StoredFile>> {
    let select = sqlx::query(concat!(
        "SELECT ",
        file_columns!(),
        " FROM (
            SELECT mime_type, blob FROM uploads WHERE tenant = $1 AND id = $2
            UNION ALL SELECT mime_type, blob FROM files WHERE tenant = $1 AND id = $2 LIMIT 1
        ) AS file JOIN blobs ON blobs.id = file.blob",
    ));
    if let Some(row) = db.row(select.bind(tenant.as_str()).bind(id)).await? {
        return StoredFile::from_row(tenant, id, &row).map(Some);
    }
    let select = sqlx::query(
        "SELECT mime_type, CAST(LENGTH(content) AS BIGINT) AS bytes FROM attachments WHERE tenant = $1 AND id = $2 LIMIT 1",
    );
    let Some(row) = db.row(select.bind(tenant.as_str()).bind(id)).await? else {
        return Ok(None);
    };
    Ok(Some(StoredFile {
        tenant: tenant.clone(),
        id: id.to_owned(),
        mime_type: row.try_get("mime_type")?,
        bytes: row.try_get::<i64, _>("bytes")? as usize,
        ..StoredFile::default()
    }))
}

/// For a connection that sees one moment, so that no chunk can be missing.
pub async fn read_whole(db: &mut Connection, file: &StoredFile) -> Result<Vec<u8>> {
    let mut content = Vec::with_capacity(file.bytes);
    for number in 0..file.chunks() {
        content.extend_from_slice(db.only_row(file.select_chunk(number)).await?.try_get(0)?);
    }
    Ok(content)
}

impl Store {
    pub async fn file(&self, tenant: &Tenant, id: &str) -> Result<Option<StoredFile>> {
        select_file(&mut self.for_reading(tenant).read().await?, tenant, id).await
    }

    /// `None` if the file has been removed since it was found, here and below.
    pub async fn chunk(&self, file: &StoredFile, number: usize) -> Result<Option<Vec<u8>>> {
        let mut db = self.for_bulk(&file.tenant).read().await?.for_bulk_work();
        let row = db.row(file.select_chunk(number)).await?;
        Ok(row.map(|row| row.try_get(0)).transpose()?)
    }

    /// The first `bytes` of a document's text.
    pub async fn document_text(&self, file: &StoredFile, bytes: usize) -> Result<Option<String>> {
        let select = sqlx::query(
            "SELECT SUBSTR(document_text, 1, CAST($2 AS INTEGER)) FROM blobs WHERE id = $1 AND document_text IS NOT NULL",
        );
        let select = select
            .bind(file.blob)
            .bind(bytes.min(i32::MAX as usize) as i64);
        let mut db = self.for_bulk(&file.tenant).read().await?.for_bulk_work();
        let Some(row) = db.row(select).await? else {
            return Ok(None);
        };
        Ok(Some(String::from_utf8_lossy(row.try_get(0)?).into_owned()))
    }

    /// Stores a document's text, or why it has none.
    pub async fn set_document_text(
        &self,
        file: &StoredFile,
        text: Result<&str, &str>,
        max_storage_bytes: Option<u64>,
    ) -> Result<()> {
        // Naming `bytes` makes the trigger count the text.
        let update = match text {
            Ok(text) => {
                sqlx::query("UPDATE blobs SET bytes = bytes, document_text = $2 WHERE id = $1")
                    .bind(file.blob)
                    .bind(text.as_bytes())
            }
            Err(problem) => sqlx::query("UPDATE blobs SET problem = $2 WHERE id = $1")
                .bind(file.blob)
                .bind(problem),
        };
        let mut db = self.for_bulk(&file.tenant).write().await?.for_bulk_work();
        db.execute(update).await?;
        storage::check(
            &mut db,
            &file.tenant,
            max_storage_bytes.filter(|_| text.is_ok()),
        )
        .await?;
        db.commit().await
    }

    /// The file's first chunks, until they have at least `bytes`.
    pub async fn start_of_file(&self, file: &StoredFile, bytes: usize) -> Result<Option<Vec<u8>>> {
        let (wanted, mut content) = (bytes.min(file.bytes), Vec::new());
        for number in 0..wanted.div_ceil(file.chunk_bytes().max(1)) {
            match self.chunk(file, number).await? {
                None => return Ok(None),
                Some(chunk) if number == 0 => {
                    content = chunk;
                    content.reserve_exact(
                        wanted
                            .next_multiple_of(CHUNK_BYTES)
                            .min(file.bytes)
                            .saturating_sub(content.len()),
                    );
                }
                Some(chunk) => content.extend(chunk),
            }
        }
        Ok(Some(content))
    }
}
