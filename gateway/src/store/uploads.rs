//! Files that were uploaded ahead of their message, and attaching a stored file without reading it.

use sqlx::Row;

use super::connection::Connection;
use super::{DAY_MS, Locked, Result, Store, Tenant};
use crate::transcript::{Attachment, new_id};

const KEPT_FOR_MS: i64 = 7 * DAY_MS;
/// For each user. The oldest uploads make room.
const MAX_UNSENT_BYTES: i64 = 256 << 20;
const MAX_UNSENT_FILES: i64 = 500;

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
        let insert = insert
            .bind(tenant.as_str())
            .bind(uploader)
            .bind(file.id.as_str());
        db.execute(
            insert
                .bind(file.mime_type.as_str())
                .bind(content.len() as i64)
                .bind(content),
        )
        .await?;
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
        let mut db = self.write().await?;
        let delete =
            sqlx::query("DELETE FROM uploads WHERE tenant = $1 AND uploader = $2 AND id = $3");
        db.execute(delete.bind(tenant.as_str()).bind(uploader).bind(id))
            .await?;
        db.commit().await
    }
}

/// Takes the columns. The file `$2` of the tenant `$1`, as an upload or as any message's attachment.
macro_rules! stored_file {
    ($columns:literal) => {
        concat!(
            "(SELECT ",
            $columns,
            " FROM uploads WHERE tenant = $1 AND id = $2 UNION ALL SELECT ",
            $columns,
            " FROM attachments WHERE tenant = $1 AND id = $2 LIMIT 1) AS file"
        )
    };
}
pub(super) use stored_file;

impl Locked {
    /// A file of the tenant's, under a new id, or `None` if there is none.
    pub async fn stored_file(&mut self, id: &str) -> Result<Option<Attachment>> {
        let select = sqlx::query(concat!(
            "SELECT mime_type, bytes FROM ",
            stored_file!("mime_type, CAST(LENGTH(content) AS BIGINT) AS bytes")
        ));
        let row = self
            .db
            .row(select.bind(self.session.key.tenant.as_str()).bind(id))
            .await?;
        let Some(row) = row else { return Ok(None) };
        Ok(Some(Attachment {
            id: new_id(),
            mime_type: row.try_get("mime_type")?,
            file_name: None,
            size_bytes: row.try_get::<i64, _>("bytes")? as usize,
        }))
    }

    /// Copies the file `source` to the attachment `id`. Returns false if it has gone meanwhile.
    pub async fn attach_stored(&mut self, entry_id: &str, id: &str, source: &str) -> Result<bool> {
        let tenant = self.session.key.tenant.as_str();
        let copy = sqlx::query(concat!(
            "INSERT INTO attachments (tenant, id, session, entry_id, mime_type, content) SELECT $1, $3, $4, $5, mime_type, content FROM ",
            stored_file!("mime_type, content")
        ));
        let copy = copy
            .bind(tenant)
            .bind(source)
            .bind(id)
            .bind(self.session.row)
            .bind(entry_id);
        Ok(self.db.execute(copy).await? == 1)
    }

    /// Does nothing if `id` is an attachment's.
    pub async fn remove_upload(&mut self, id: &str) -> Result<()> {
        let delete = sqlx::query("DELETE FROM uploads WHERE tenant = $1 AND id = $2");
        let tenant = self.session.key.tenant.as_str();
        self.db
            .execute(delete.bind(tenant).bind(id))
            .await
            .map(drop)
    }
}

pub(super) async fn prune(db: &mut Connection) -> Result<()> {
    let delete = sqlx::query("DELETE FROM uploads WHERE at < (SELECT now_ms FROM clock) - $1");
    db.execute(delete.bind(KEPT_FOR_MS)).await.map(drop)
}
