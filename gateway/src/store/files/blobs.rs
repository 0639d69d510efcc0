//! Writing a blob chunk by chunk, and removing those that nothing refers to.

use aws_lc_rs::digest::{Context, SHA256};
use sqlx::Row;
use sqlx::error::ErrorKind;

use super::{CHUNK_BYTES, StoredFile};
use crate::domain::{DAY_MS, Tenant};
use crate::store::database::Connection;
use crate::store::{Result, Store, StoreError};
use crate::transcript::Examined;

const BLOBS_PER_READ: i64 = 100;

/// The hash and the size of bytes that arrive in pieces.
#[derive(Clone)]
pub struct Content {
    digest: Context,
    pub bytes: usize,
}

impl Default for Content {
    fn default() -> Self {
        Self {
            digest: Context::new(&SHA256),
            bytes: 0,
        }
    }
}

impl Content {
    pub fn of(bytes: &[u8]) -> Self {
        let mut content = Self::default();
        content.add(bytes);
        content
    }

    fn add(&mut self, bytes: &[u8]) {
        self.digest.update(bytes);
        self.bytes += bytes.len();
    }

    pub fn hash(&self) -> String {
        hex::encode(self.digest.clone().finish())
    }
}

/// A blob that is being written. Unless it is finished, it is removed after a day.
pub struct NewBlob {
    pub id: i64,
    pub content: Content,
    /// A stored blob that starts with all the chunks so far. None is written while there is one, so a
    /// file that is sent again does not make the database grow.
    same_as: Option<i64>,
}

impl NewBlob {
    pub(in crate::store) async fn begin(
        db: &mut Connection,
        tenant: &Tenant,
        first_chunk: &[u8],
    ) -> Result<Self> {
        let insert = sqlx::query(
            "INSERT INTO blobs (tenant, head, check_at) SELECT $1, $2, now_ms + $3 FROM clock
            RETURNING id, (SELECT MAX(id + 0) FROM blobs WHERE tenant = $1 AND head = $2 AND hash IS NOT NULL)",
        );
        let insert = insert
            .bind(tenant.as_str())
            .bind(Content::of(first_chunk).hash());
        let row = db.only_row(insert.bind(DAY_MS)).await?;
        Ok(Self {
            id: row.try_get(0)?,
            content: Content::default(),
            same_as: row.try_get(1)?,
        })
    }

    pub(in crate::store) async fn add_chunk(
        &mut self,
        db: &mut Connection,
        chunk: &[u8],
    ) -> Result<()> {
        let number = (self.content.bytes / CHUNK_BYTES) as i64;
        let compare = || {
            sqlx::query(
                "SELECT number FROM blob_chunks WHERE blob = $1 AND number = $2 AND content = $3",
            )
        };
        if self.same_as.is_none()
            || db
                .row(compare().bind(self.same_as).bind(number).bind(chunk))
                .await?
                .is_none()
        {
            self.copy_equal_chunks(db).await?;
            self.same_as = None;
            let insert = sqlx::query("INSERT INTO blob_chunks VALUES ($1, $2, $3)");
            db.execute(insert.bind(self.id).bind(number).bind(chunk))
                .await?;
        }
        self.content.add(chunk);
        Ok(())
    }

    /// For reading back what has been added.
    pub fn as_file(&self, tenant: &Tenant) -> StoredFile {
        StoredFile {
            tenant: tenant.clone(),
            bytes: self.content.bytes,
            blob: self.same_as.or(Some(self.id)),
            ..StoredFile::default()
        }
    }

    /// Fails with a conflict if the blob that has them is gone.
    async fn copy_equal_chunks(&self, db: &mut Connection) -> Result<()> {
        let Some(source) = self.same_as else {
            return Ok(());
        };
        let chunks = self.content.bytes.div_ceil(CHUNK_BYTES) as u64;
        let copy = sqlx::query(
            "INSERT INTO blob_chunks SELECT $1, number, content FROM blob_chunks WHERE blob = $2 AND number < $3",
        );
        let copied = db
            .execute(copy.bind(self.id).bind(source).bind(chunks.cast_signed()))
            .await?;
        (copied == chunks).then_some(()).ok_or(StoreError::Conflict)
    }

    /// Fails with a duplicate if the tenant has a blob with this content.
    pub(in crate::store) async fn finish(
        &self,
        db: &mut Connection,
        examined: &Examined,
    ) -> Result<()> {
        self.copy_equal_chunks(db).await?;
        let update = sqlx::query(
            "UPDATE blobs SET hash = $2, bytes = $3, check_at = NULL, encoding = $4, scaled_type = $5, scaled = $6 WHERE id = $1",
        );
        let (scaled, update) = (
            examined.scaled.as_ref(),
            update.bind(self.id).bind(self.content.hash()),
        );
        let update = update
            .bind(self.content.bytes as i64)
            .bind(examined.encoding);
        let update = update
            .bind(scaled.map(|it| it.mime_type))
            .bind(scaled.map(|it| &*it.bytes));
        db.execute(update).await.map(drop)
    }
}

/// The tenant's blob with this content. It is locked, so that it stays until the transaction has referred to it.
/// A document that could not be read gets another try, because the pod may only have been busy.
pub async fn find(db: &mut Connection, tenant: &Tenant, content: &Content) -> Result<Option<i64>> {
    let lock =
        sqlx::query("UPDATE blobs SET problem = NULL WHERE tenant = $1 AND hash = $2 RETURNING id");
    let row = db
        .row(lock.bind(tenant.as_str()).bind(content.hash()))
        .await?;
    Ok(row.map(|row| row.try_get(0)).transpose()?)
}

/// Has the blob removed by the sweep, unless something refers to it by then.
pub async fn check_soon(db: &mut Connection, id: i64) -> Result<()> {
    let update = sqlx::query("UPDATE blobs SET check_at = 0 WHERE id = $1");
    db.execute(update.bind(id)).await.map(drop)
}

impl Store {
    pub async fn begin_blob(&self, tenant: &Tenant, first_chunk: &[u8]) -> Result<NewBlob> {
        let mut db = self.for_bulk(tenant).write_in_one_statement().await?;
        let blob = NewBlob::begin(&mut db, tenant, first_chunk).await?;
        db.commit().await.map(|()| blob)
    }

    pub async fn add_chunk(&self, tenant: &Tenant, blob: &mut NewBlob, chunk: &[u8]) -> Result<()> {
        let mut db = self
            .for_bulk(tenant)
            .write_in_one_statement()
            .await?
            .for_bulk_work();
        blob.add_chunk(&mut db, chunk).await?;
        db.commit().await
    }

    /// Has the blob removed, unless something refers to it.
    pub async fn release_blob(&self, tenant: &Tenant, id: i64) -> Result<()> {
        let mut db = self.for_commit(tenant).write_in_one_statement().await?;
        check_soon(&mut db, id).await?;
        db.commit().await?;
        self.remove_if_unused(Some(tenant), id).await
    }

    /// Removes the blobs that have lost their last reference: one tenant's, or everybody's.
    pub async fn remove_unused_blobs(&self, of: Option<&Tenant>) -> Result<()> {
        loop {
            let select = sqlx::query(
                "SELECT id FROM blobs WHERE check_at <= (SELECT now_ms FROM clock) AND ($1 = '' OR tenant || '' = $1) LIMIT $2",
            );
            let select = select
                .bind(of.map_or("", Tenant::as_str))
                .bind(BLOBS_PER_READ);
            let access = of.map_or(self.for_pod(), |tenant| self.for_reading(tenant));
            let rows = access.rows_by_index(select).await?;
            for row in &rows {
                self.remove_if_unused(of, row.try_get(0)?).await?;
            }
            if (rows.len() as i64) < BLOBS_PER_READ {
                return Ok(());
            }
        }
    }

    async fn remove_if_unused(&self, asker: Option<&Tenant>, id: i64) -> Result<()> {
        let mut db = self.for_removal(asker).write_by_index().await?;
        // This takes the row's lock, so a reference that is deleted from now on asks for another check.
        let checked = sqlx::query("UPDATE blobs SET check_at = NULL WHERE id = $1");
        db.execute(checked.bind(id)).await?;
        let detach = sqlx::query(
            "DELETE FROM workspace_files WHERE blob = $1 AND is_attached = 1
                AND NOT EXISTS (SELECT 1 FROM files WHERE blob = $1) AND NOT EXISTS (SELECT 1 FROM uploads WHERE blob = $1)",
        );
        db.execute(detach.bind(id)).await?;
        let delete = sqlx::query(
            "DELETE FROM blobs WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM workspace_files WHERE blob = $1)
                AND NOT EXISTS (SELECT 1 FROM files WHERE blob = $1) AND NOT EXISTS (SELECT 1 FROM uploads WHERE blob = $1)",
        );
        let deleted = match db.execute(delete.bind(id)).await {
            // A reference was being added at the same moment.
            Err(StoreError::Refused(sqlx::Error::Database(refusal)))
                if refusal.kind() == ErrorKind::ForeignKeyViolation =>
            {
                return Ok(());
            }
            deleted => deleted?,
        };
        db.commit().await?;
        if deleted > 0 {
            self.note_deleted();
        }
        Ok(())
    }
}
