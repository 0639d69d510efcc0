//! Putting a blob at a path in a workspace.

use sqlx::Row;

use crate::domain::{Error, WorkspaceId, WorkspacePath};
use crate::store::database::Connection;
use crate::store::tenants::storage;
use crate::store::{Result, StoreError};
use crate::transcript::Attachment;

pub struct WorkspaceWrite<'a> {
    pub workspace: &'a WorkspaceId,
    pub path: &'a WorkspacePath,
    /// The row of the version that must be there, or `None` if the path must be free.
    pub replaces: Option<i64>,
    /// Where that version goes, unless it is to be deleted.
    pub keep_as: Option<&'a WorkspacePath>,
    /// The `context_id` of the session whose model knows all of the new version.
    pub known_to: Option<i64>,
    /// Whether it goes with the last message that has it.
    pub is_attached: bool,
    /// For an imported file, when it last changed.
    pub updated_at: Option<i64>,
    pub max_storage_bytes: Option<u64>,
}

impl WorkspaceWrite<'_> {
    /// `db` is in a transaction, which must not be committed after an error.
    pub(in crate::store) async fn apply(
        &self,
        db: &mut Connection,
        file: &Attachment,
        blob: i64,
    ) -> Result<()> {
        let changed = || Err(StoreError::Declined(Error::FileChanged));
        match self.replaces {
            Some(row) if !self.take_away(db, row).await? => return changed(),
            Some(_) => {}
            None => self.check_place(db).await?,
        }
        let insert = sqlx::query(
            "INSERT INTO workspace_files (tenant, agent, path, blob, bytes, mime_type, updated_at, known_to, is_attached, in_prompt, needs_index)
            SELECT $1, $2, $3, $4, $5, $6, COALESCE($7, now_ms), $8, $9, $10, $11 FROM clock WHERE TRUE ON CONFLICT DO NOTHING",
        );
        let WorkspaceId { tenant, agent } = self.workspace;
        let insert = insert
            .bind(tenant.as_str())
            .bind(&**agent)
            .bind(self.path.as_str());
        let insert = insert
            .bind(blob)
            .bind(file.size_bytes as i64)
            .bind(&*file.mime_type);
        let mut insert = insert.bind(self.updated_at).bind(self.known_to);
        for flag in [
            self.is_attached,
            self.path.is_in_prompt(),
            self.path.is_memory(),
        ] {
            insert = insert.bind(i64::from(flag));
        }
        if db.execute(insert).await? == 0 {
            return changed();
        }
        let adds_file = self.replaces.is_none() || self.keep_as.is_some();
        storage::check(db, tenant, self.max_storage_bytes.filter(|_| adds_file)).await
    }

    /// Returns false if another write has come first.
    async fn take_away(&self, db: &mut Connection, row: i64) -> Result<bool> {
        if let Some(path) = self.keep_as {
            let copy = sqlx::query(
                "INSERT INTO workspace_files (tenant, agent, path, blob, bytes, mime_type, updated_at, is_attached, in_prompt, needs_index)
                SELECT tenant, agent, $2, blob, bytes, mime_type, updated_at, is_attached, 0, 0 FROM workspace_files WHERE id = $1",
            );
            db.execute(copy.bind(row).bind(path.as_str())).await?;
        }
        let delete = sqlx::query("DELETE FROM workspace_files WHERE id = $1");
        Ok(db.execute(delete.bind(row)).await? == 1)
    }

    /// One name cannot be both a file and a folder.
    async fn check_place(&self, db: &mut Connection) -> Result<()> {
        let WorkspaceId { tenant, agent } = self.workspace;
        let path = self.path.as_str();
        let select = |sql| sqlx::query(sql).bind(tenant.as_str()).bind(&**agent);
        let refuse = |why| Err(StoreError::Declined(Error::Invalid(why)));
        let inside = select(
            "SELECT path FROM workspace_files WHERE tenant = $1 AND agent = $2 AND path > $3 || '/' AND path < $3 || '0' ORDER BY path LIMIT 1",
        );
        if db.row(inside.bind(path)).await?.is_some() {
            return refuse(format!("{path:?} is a folder"));
        }
        for (end, _) in path.match_indices('/') {
            let above = select(
                "SELECT path FROM workspace_files WHERE tenant = $1 AND agent = $2 AND path = $3",
            );
            if let Some(row) = db.row(above.bind(&path[..end])).await? {
                return refuse(format!(
                    "{:?} is a file, not a folder",
                    row.try_get::<&str, _>(0)?
                ));
            }
        }
        Ok(())
    }
}
