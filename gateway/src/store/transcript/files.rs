//! The bytes of files: attachments, and uploads that no message has yet.

use bytes::Bytes;
use sqlx::Row;

use crate::domain::{NewFile, Tenant, Upload};
use crate::store::database::{Argument, Write};
use crate::store::{Result, Store};
use crate::transcript::Attachment;

/// For each user. The oldest uploads are deleted to make room.
const MAX_UNSENT_BYTES: i64 = 256 << 20;
const MAX_UNSENT_FILES: i64 = 500;

/// Selects columns of the file `$2` of the tenant `$1`, be it an upload or any message's attachment.
/// A fork's copy has the same id as the original, and either will do.
macro_rules! select_file {
    ($columns:literal) => {
        concat!(
            "SELECT ",
            $columns,
            " FROM uploads WHERE tenant = $1 AND id = $2 UNION ALL SELECT ",
            $columns,
            " FROM attachments WHERE tenant = $1 AND id = $2 LIMIT 1"
        )
    };
}

/// Stored files are copied within the database, so their bytes never reach the pod.
pub fn attach(tenant: &Tenant, session: &Argument, files: &[NewFile]) -> Vec<Write> {
    let (mut writes, mut sent_uploads) = (Vec::new(), Vec::new());
    for file in files {
        let insert = match &file.source {
            Upload::Inline { content, .. } => insert_bytes(tenant, content.clone()),
            Upload::Stored { id, .. } => {
                sent_uploads.push(id.as_str());
                let copy = concat!(
                    "INSERT INTO attachments (tenant, content, session, entry_id, id, mime_type) SELECT $1, (",
                    select_file!("content"),
                    "), $3, $4, $5, $6 WHERE TRUE"
                );
                Write::new(copy).bind(tenant.as_str()).bind(id.as_str())
            }
        };
        let Attachment { id, mime_type, .. } = &file.attachment;
        let insert = insert.bind(session).bind(&*file.entry_id);
        writes.push(insert.bind(&**id).bind(&**mime_type));
    }
    // These come last, since a message may name an upload twice.
    let delete = "DELETE FROM uploads WHERE TRUE AND tenant = $1 AND id = $2";
    for id in sent_uploads {
        writes.push(Write::new(delete).bind(tenant.as_str()).bind(id));
    }
    writes
}

/// The caller binds the session, the entry's id, the attachment's id and its type.
pub fn insert_bytes(tenant: &Tenant, content: Bytes) -> Write {
    let insert = "INSERT INTO attachments (tenant, content, session, entry_id, id, mime_type) SELECT $1, $2, $3, $4, $5, $6 WHERE TRUE";
    Write::new(insert)
        .bind(tenant.as_str())
        .bind(Argument::Bytes(content))
}

impl Store {
    pub async fn upload(
        &self,
        tenant: &Tenant,
        uploader: &str,
        file: &Attachment,
        content: &[u8],
    ) -> Result<()> {
        let mut db = self.write().await?;
        let insert = sqlx::query(
            "INSERT INTO uploads (tenant, uploader, id, at, mime_type, bytes, content)
             VALUES ($1, $2, $3, (SELECT now_ms FROM clock), $4, $5, $6)",
        );
        let insert = insert.bind(tenant.as_str()).bind(uploader).bind(&*file.id);
        let insert = insert.bind(&*file.mime_type).bind(content.len() as i64);
        db.execute(insert.bind(content)).await?;
        let make_room = sqlx::query(
            "DELETE FROM uploads WHERE tenant = $1 AND id IN (
                 SELECT id FROM (
                     SELECT id, SUM(bytes) OVER newest AS bytes, COUNT(*) OVER newest AS files FROM uploads
                     WHERE tenant = $1 AND uploader = $2 WINDOW newest AS (ORDER BY at DESC, id)
                 ) AS totals WHERE bytes > $3 OR files > $4
             )",
        );
        let make_room = make_room.bind(tenant.as_str()).bind(uploader);
        db.execute(make_room.bind(MAX_UNSENT_BYTES).bind(MAX_UNSENT_FILES))
            .await?;
        db.commit().await
    }

    pub async fn discard_upload(&self, tenant: &Tenant, uploader: &str, id: &str) -> Result<()> {
        let delete = "DELETE FROM uploads WHERE tenant = $1 AND uploader = $2 AND id = $3";
        let delete = sqlx::query(delete).bind(tenant.as_str());
        self.execute(delete.bind(uploader).bind(id)).await
    }

    /// An attachment's or an upload's type and bytes.
    pub async fn attachment(&self, tenant: &Tenant, id: &str) -> Result<Option<(String, Vec<u8>)>> {
        let select = sqlx::query(select_file!("mime_type, content"));
        let row = self.row(select.bind(tenant.as_str()).bind(id)).await?;
        row.map(|row| Ok((row.try_get("mime_type")?, row.try_get("content")?)))
            .transpose()
    }

    pub(in crate::store) async fn describe_file(
        &self,
        tenant: &Tenant,
        id: &str,
    ) -> Result<Option<Attachment>> {
        let select = sqlx::query(select_file!(
            "mime_type, CAST(LENGTH(content) AS BIGINT) AS bytes"
        ));
        let Some(row) = self.row(select.bind(tenant.as_str()).bind(id)).await? else {
            return Ok(None);
        };
        Ok(Some(Attachment {
            id: id.to_owned(),
            mime_type: row.try_get("mime_type")?,
            file_name: None,
            size_bytes: row.try_get::<i64, _>("bytes")? as usize,
        }))
    }
}
