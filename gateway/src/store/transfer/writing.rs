//! What the imports of sessions and of workspace files share.

use sqlx::Row;

use crate::domain::Tenant;
use crate::store::database::Connection;
use crate::store::files::{CHUNK_BYTES, Content, NewBlob};
use crate::store::{Result, Store};
use crate::transcript::{Examined, FileKind, examine};

pub async fn begin(store: &Store) -> Result<Connection> {
    let mut db = store.for_pod().write().await?.for_bulk_work();
    if store.is_postgres() {
        // Records may come from a slow pipe. And the planner's figures are from before the
        // import, so it might scan a table that was small then for each record.
        db.script("SET LOCAL idle_in_transaction_session_timeout = '5min'; SET LOCAL enable_seqscan = off").await?;
    }
    Ok(db)
}

/// The tenant's blob with this hash, locked so that it stays until the transaction has referred to it.
pub async fn lock_blob(db: &mut Connection, tenant: &Tenant, hash: &str) -> Result<Option<i64>> {
    let lock = sqlx::query(
        "UPDATE blobs SET check_at = check_at WHERE tenant = $1 AND hash = $2 RETURNING id",
    );
    let row = db.row(lock.bind(tenant.as_str()).bind(hash)).await?;
    Ok(row.map(|row| row.try_get(0)).transpose()?)
}

/// The tenant's blob with these bytes, which is made if there is none.
pub async fn blob_of(
    db: &mut Connection,
    tenant: &Tenant,
    mime_type: &str,
    bytes: &[u8],
) -> Result<i64> {
    if let Some(blob) = lock_blob(db, tenant, &Content::of(bytes).hash()).await? {
        return Ok(blob);
    }
    let mut blob = NewBlob::begin(db, tenant, &bytes[..bytes.len().min(CHUNK_BYTES)]).await?;
    for chunk in bytes.chunks(CHUNK_BYTES) {
        blob.add_chunk(db, chunk).await?;
    }
    let examined = match FileKind::of(mime_type) {
        FileKind::Other => Examined::default(),
        FileKind::Image | FileKind::Text => examine(bytes),
    };
    blob.finish(db, &examined).await.map(|()| blob.id)
}
