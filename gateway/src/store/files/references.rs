//! What refers to a blob: an upload that no message has yet, a message, or a workspace.

use sqlx::Row;

use super::{Content, NewBlob, StoredFile, WorkspaceWrite, blobs};
use crate::domain::{NewFile, Tenant};
use crate::store::database::{Argument, Connection, Write};
use crate::store::tenants::storage;
use crate::store::{Result, Store, StoreError};
use crate::transcript::{Attachment, Examined};

/// For each user. The oldest uploads are deleted to make room.
const MAX_UNSENT_BYTES: i64 = 256 << 20;
const MAX_UNSENT_FILES: i64 = 500;

/// Whose reference to a blob it is.
#[derive(Clone, Copy)]
pub enum Owner<'a> {
    Uploader(&'a str),
    /// The message that brought the file inline, and is about to be committed.
    Message,
    /// A session's row, and an entry of it.
    Entry(i64, &'a str),
    /// The messages that have this file in `attachments`, in this session or else in any one.
    Attachment(Option<i64>),
    Workspace(&'a WorkspaceWrite<'a>),
}

impl<'a> Owner<'a> {
    /// The value of `uploads.uploader`. No user's name is empty.
    fn uploader(self) -> &'a str {
        match self {
            Self::Uploader(name) => name,
            _ => "",
        }
    }
}

/// The writes that give uploads, or the files of earlier messages, to a message.
pub fn attach(tenant: &Tenant, session: &Argument, files: &[NewFile]) -> Vec<Write> {
    let inserts = files.iter().map(|file| {
        let insert = Write::new(
            "INSERT INTO files (tenant, blob, session, entry_id, id, mime_type) SELECT $1, (
                SELECT blob FROM uploads WHERE tenant = $1 AND id = $2 UNION ALL SELECT blob FROM files WHERE tenant = $1 AND id = $2 LIMIT 1
            ), $3, $4, $5, $6 WHERE TRUE",
        );
        let insert = insert.bind(tenant.as_str()).bind(&*file.source_id).bind(session).bind(&*file.entry_id);
        insert.bind(&*file.attachment.id).bind(&*file.attachment.mime_type)
    });
    // These come last, since a message may name an upload twice.
    let deletes = files.iter().map(|file| {
        let delete = Write::new("DELETE FROM uploads WHERE TRUE AND tenant = $1 AND id = $2");
        delete.bind(tenant.as_str()).bind(&*file.source_id)
    });
    inserts.chain(deletes).collect()
}

pub async fn add_reference(
    db: &mut Connection,
    tenant: &Tenant,
    file: &Attachment,
    blob: i64,
    owner: Owner<'_>,
) -> Result<()> {
    let insert = |sql| {
        sqlx::query(sql)
            .bind(tenant.as_str())
            .bind(&*file.id)
            .bind(&*file.mime_type)
            .bind(blob)
    };
    let insert_upload = || {
        let insert = insert(
            "INSERT INTO uploads (tenant, id, mime_type, blob, uploader, bytes, at) SELECT $1, $2, $3, $4, $5, $6, now_ms FROM clock",
        );
        insert.bind(owner.uploader()).bind(file.size_bytes as i64)
    };
    match owner {
        Owner::Message => _ = db.execute(insert_upload()).await?,
        Owner::Uploader(uploader) => {
            db.execute(insert_upload()).await?;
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
        }
        Owner::Entry(session, entry_id) => {
            let insert = insert(
                "INSERT INTO files (tenant, id, mime_type, blob, session, entry_id) VALUES ($1, $2, $3, $4, $5, $6)",
            );
            db.execute(insert.bind(session).bind(entry_id)).await?;
        }
        Owner::Workspace(write) => write.apply(db, file, blob).await?,
        Owner::Attachment(session) => {
            let select = sqlx::query(
                "SELECT session FROM attachments WHERE tenant = $1 AND id = $2 AND session = COALESCE($3, session)
                    AND EXISTS (SELECT 1 FROM sessions WHERE id = session) LIMIT 1",
            );
            let row = db
                .row(select.bind(tenant.as_str()).bind(&*file.id).bind(session))
                .await?;
            let session = row.map_or(Ok(0), |row| row.try_get(0))?;
            // The lock keeps the session from being deleted, and its files removed, before this one is among them.
            if storage::add_to_session(db, session, 0).await? {
                let insert = insert(
                    "INSERT INTO files (tenant, id, mime_type, blob, session, entry_id)
                    SELECT $1, $2, $3, $4, session, entry_id FROM attachments WHERE tenant = $1 AND id = $2 AND session = $5 ON CONFLICT DO NOTHING",
                );
                // From now on the blob counts as the tenant's storage, in place of the attachment.
                let added = db.execute(insert.bind(session)).await?.cast_signed();
                storage::add_to_session(db, session, -added * file.size_bytes as i64).await?;
            }
            blobs::check_soon(db, blob).await?;
        }
    }
    Ok(())
}

impl Store {
    /// Makes `file` refer to the tenant's blob with this content. Returns false if there is none.
    pub async fn refer_to_equal_blob(
        &self,
        tenant: &Tenant,
        file: &Attachment,
        content: &Content,
        owner: Owner<'_>,
    ) -> Result<bool> {
        let mut db = self.for_bulk(tenant).write().await?;
        let Some(blob) = blobs::find(&mut db, tenant, content).await? else {
            return Ok(false);
        };
        add_reference(&mut db, tenant, file, blob, owner).await?;
        db.commit().await.map(|()| true)
    }

    /// Finishes `blob` and makes `file` refer to it. Returns false if the tenant has got an equal blob meanwhile.
    pub async fn refer_to_new_blob(
        &self,
        tenant: &Tenant,
        file: &Attachment,
        (blob, examined): (&NewBlob, &Examined),
        owner: Owner<'_>,
        max_bytes: Option<u64>,
    ) -> Result<bool> {
        let mut db = self.for_bulk(tenant).write().await?.for_bulk_work();
        match blob.finish(&mut db, examined).await {
            Err(StoreError::Duplicate(_)) => return Ok(false),
            finished => finished?,
        }
        add_reference(&mut db, tenant, file, blob.id, owner).await?;
        storage::check(&mut db, tenant, max_bytes).await?;
        db.commit().await.map(|()| true)
    }

    /// Makes `file` refer to the blob of `source`. Returns false if that has been removed.
    pub async fn refer_to_blob_of(
        &self,
        source: &StoredFile,
        file: &Attachment,
        owner: Owner<'_>,
    ) -> Result<bool> {
        let mut db = self.for_bulk(&source.tenant).write().await?;
        let lock = sqlx::query("UPDATE blobs SET check_at = check_at WHERE id = $1 RETURNING id");
        let Some(row) = db.row(lock.bind(source.blob)).await? else {
            return Ok(false);
        };
        add_reference(&mut db, &source.tenant, file, row.try_get(0)?, owner).await?;
        db.commit().await.map(|()| true)
    }

    pub async fn discard_upload(&self, tenant: &Tenant, owner: Owner<'_>, id: &str) -> Result<()> {
        let delete = "DELETE FROM uploads WHERE tenant = $1 AND uploader = $2 AND id = $3";
        let delete = sqlx::query(delete).bind(tenant.as_str());
        self.for_commit(tenant)
            .execute(delete.bind(owner.uploader()).bind(id))
            .await
    }

    /// The ids of the session's files that version 0.1.0 stored, and that have no blob yet.
    pub async fn files_without_blobs(&self, tenant: &Tenant, session: i64) -> Result<Vec<String>> {
        let select = sqlx::query(
            "SELECT id FROM attachments WHERE session = $1 EXCEPT SELECT id FROM files WHERE session = $1",
        );
        let rows = self.for_reading(tenant).rows(select.bind(session)).await?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }
}
