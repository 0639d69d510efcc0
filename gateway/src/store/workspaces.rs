//! Finding, listing and deleting the files of workspaces.

use std::collections::HashMap;

use sqlx::Row;

use super::database::Statement;
use super::files::file_columns;
use super::{Result, Store, StoredFile};
use crate::domain::{WorkspaceId, WorkspacePath};

const FILES_PER_PAGE: i64 = 500;
/// A prime whose square fits in 64 bits. `workspace_totals` has it too.
const MODULUS: i64 = 2_147_483_647;
const FILES_PER_DELETE: i64 = 500;

/// One version of a file.
#[derive(Clone)]
pub struct WorkspaceFile {
    pub row: i64,
    pub stored: StoredFile,
    pub updated_at: i64,
    pub known_to: Option<i64>,
}

pub struct ListedFile {
    pub path: WorkspacePath,
    pub bytes: usize,
    pub updated_at: i64,
}

/// Each version of a file has a row id of its own, so these change with any write.
#[derive(Debug, Default)]
pub struct WorkspaceTotals {
    pub files: i64,
    pub bytes: i64,
    id_sum: i64,
    /// Tells apart two sets of ids that have the same sum.
    square_sum: i64,
}

/// Binds the workspace as `$1` and `$2`.
pub(super) fn within<'a>(workspace: &'a WorkspaceId, sql: &'static str) -> Statement<'a> {
    sqlx::query(sql)
        .bind(workspace.tenant.as_str())
        .bind(&*workspace.agent)
}

/// Every path in the folder sorts before this. `0` follows `/`.
pub fn end_of_folder(folder: &WorkspacePath) -> String {
    match folder.is_root() {
        true => char::MAX.to_string().repeat(100),
        false => format!("{folder}0"),
    }
}

impl Store {
    pub async fn workspace_file(
        &self,
        workspace: &WorkspaceId,
        path: &WorkspacePath,
    ) -> Result<Option<WorkspaceFile>> {
        let select = within(
            workspace,
            concat!(
                "SELECT file.id AS id, updated_at, known_to, ",
                file_columns!(),
                " FROM workspace_files AS file JOIN blobs ON blobs.id = blob WHERE file.tenant = $1 AND agent = $2 AND path = $3",
            ),
        );
        let row = self
            .for_reading(&workspace.tenant)
            .row(select.bind(path.as_str()));
        let Some(row) = row.await? else {
            return Ok(None);
        };
        Ok(Some(WorkspaceFile {
            row: row.try_get("id")?,
            stored: StoredFile::from_row(&workspace.tenant, "", &row)?,
            updated_at: row.try_get("updated_at")?,
            known_to: row.try_get("known_to")?,
        }))
    }

    /// The next files in `folder` or below it, in order, from the path `start` on. Also returns whether more may follow.
    pub async fn workspace_page(
        &self,
        workspace: &WorkspaceId,
        folder: &WorkspacePath,
        start: &str,
    ) -> Result<(Vec<ListedFile>, bool)> {
        let select = within(
            workspace,
            "SELECT path, bytes, updated_at FROM workspace_files WHERE tenant = $1 AND agent = $2 AND path >= $3 AND path < $4 ORDER BY path LIMIT $5",
        );
        let select = select
            .bind(start)
            .bind(end_of_folder(folder))
            .bind(FILES_PER_PAGE);
        let rows = self
            .for_reading(&workspace.tenant)
            .rows_by_index(select)
            .await?;
        let files = rows.iter().map(|row| {
            Ok(ListedFile {
                path: WorkspacePath::stored(row.try_get::<&str, _>(0)?),
                bytes: row.try_get::<i64, _>(1)? as usize,
                updated_at: row.try_get(2)?,
            })
        });
        Ok((
            files.collect::<Result<_>>()?,
            rows.len() as i64 == FILES_PER_PAGE,
        ))
    }

    pub async fn workspace_totals(&self, workspace: &WorkspaceId) -> Result<WorkspaceTotals> {
        let select = within(
            workspace,
            "SELECT COUNT(*), CAST(COALESCE(SUM(bytes), 0) AS BIGINT), CAST(COALESCE(SUM(id), 0) AS BIGINT),
                CAST(COALESCE(SUM((id % 2147483647) * (id % 2147483647) % 2147483647), 0) AS BIGINT)
            FROM workspace_files WHERE tenant = $1 AND agent = $2",
        );
        let Some(row) = self.for_reading(&workspace.tenant).row(select).await? else {
            return Ok(WorkspaceTotals::default());
        };
        Ok(WorkspaceTotals {
            files: row.try_get(0)?,
            bytes: row.try_get(1)?,
            id_sum: row.try_get(2)?,
            square_sum: row.try_get(3)?,
        })
    }

    /// The hash of each path, and the totals of just these versions.
    pub async fn workspace_hashes(
        &self,
        workspace: &WorkspaceId,
    ) -> Result<(HashMap<String, String>, WorkspaceTotals)> {
        let (mut hashes, mut totals, mut last) =
            (HashMap::new(), WorkspaceTotals::default(), String::new());
        loop {
            let select = within(
                workspace,
                "SELECT path, id, bytes, (SELECT hash FROM blobs WHERE blobs.id = blob) FROM workspace_files
                WHERE tenant = $1 AND agent = $2 AND path > $3 ORDER BY path LIMIT $4",
            );
            let select = select.bind(last.clone()).bind(FILES_PER_PAGE);
            let rows = self
                .for_reading(&workspace.tenant)
                .rows_by_index(select)
                .await?;
            for row in &rows {
                let id: i64 = row.try_get(1)?;
                totals.files += 1;
                totals.bytes += row.try_get::<i64, _>(2)?;
                totals.id_sum += id;
                totals.square_sum += (id % MODULUS).pow(2) % MODULUS;
                last = row.try_get(0)?;
                hashes.insert(last.clone(), row.try_get(3)?);
            }
            if (rows.len() as i64) < FILES_PER_PAGE {
                return Ok((hashes, totals));
            }
        }
    }

    /// The start-up files, and then the skills, each with its hash.
    pub async fn prompt_files(
        &self,
        workspace: &WorkspaceId,
        limit: usize,
    ) -> Result<Vec<(WorkspacePath, String)>> {
        let select = within(
            workspace,
            "SELECT path, (SELECT hash FROM blobs WHERE id = blob) FROM workspace_files
            WHERE tenant = $1 AND agent = $2 AND in_prompt = 1 ORDER BY path LIMIT $3",
        );
        // Every turn needs this, so it must not wait behind its tenant's reads.
        let rows = self
            .for_commit(&workspace.tenant)
            .rows(select.bind(limit as i64))
            .await?;
        rows.iter()
            .map(|row| {
                Ok((
                    WorkspacePath::stored(row.try_get::<&str, _>(0)?),
                    row.try_get(1)?,
                ))
            })
            .collect()
    }

    /// Returns false if that version is no longer there.
    pub async fn delete_workspace_file(&self, workspace: &WorkspaceId, row: i64) -> Result<bool> {
        let delete = within(
            workspace,
            "DELETE FROM workspace_files WHERE tenant = $1 AND agent = $2 AND id = $3",
        );
        let mut db = self
            .for_bulk(&workspace.tenant)
            .write()
            .await?
            .for_bulk_work();
        let deleted = db.execute(delete.bind(row)).await?;
        db.commit().await.map(|()| deleted == 1)
    }

    /// Deletes in batches, and returns how many files there were.
    pub async fn delete_workspace_folder(
        &self,
        workspace: &WorkspaceId,
        folder: &WorkspacePath,
    ) -> Result<u64> {
        let mut total = 0;
        loop {
            let delete = within(
                workspace,
                "DELETE FROM workspace_files WHERE id IN (
                    SELECT id FROM workspace_files WHERE tenant = $1 AND agent = $2 AND path >= $3 AND path < $4 ORDER BY path LIMIT $5
                )",
            );
            let delete = delete.bind(folder.prefix()).bind(end_of_folder(folder));
            let mut db = self.for_bulk(&workspace.tenant).write_by_index().await?;
            let deleted = db.execute(delete.bind(FILES_PER_DELETE)).await?;
            db.commit().await?;
            total += deleted;
            if deleted == 0 {
                return Ok(total);
            }
        }
    }
}
