//! Finding, listing and deleting the files of workspaces.

use std::collections::HashMap;

use sqlx::Row;

use super::database::{Statement, Write};
use super::files::file_columns;
use super::{Result, Store, StoredFile};
use crate::domain::{WorkspaceId, WorkspacePath};

const FILES_PER_PAGE: i64 = 500;
/// A prime whose square fits in 64 bits. `workspace_totals` has it too.
const MODULUS: i64 = 2_147_483_647;
const FILES_PER_DELETE: i64 = 500;
/// A file of up to this size is read together with its row.
const SMALL_FILE_BYTES: i64 = 16 << 10;

/// Start-up files and then skills, each with its hash.
pub type PromptListing = Vec<(WorkspacePath, String)>;

/// One text for [`prompt_listing_from`]. It takes the SQL of the tenant, the agent and the number of files.
macro_rules! prompt_listing {
    ($tenant:literal $agent:literal $limit:literal) => {
        concat!(
            "(SELECT string_agg((SELECT hash FROM blobs WHERE blobs.id = blob) || ' ' || path, '\n') FROM (
                SELECT path, blob FROM workspace_files WHERE tenant = ", $tenant, " AND agent = ", $agent,
            " AND in_prompt = 1 ORDER BY path LIMIT ", $limit, ") AS listed)"
        )
    };
}
pub(super) use prompt_listing;

/// No path has a line break.
pub(super) fn prompt_listing_from(text: Option<&str>) -> PromptListing {
    let files = text
        .unwrap_or_default()
        .lines()
        .filter_map(|line| line.split_once(' '));
    files
        .map(|(hash, path)| (WorkspacePath::stored(path), hash.to_owned()))
        .collect()
}

/// One version of a file.
#[derive(Clone)]
pub struct WorkspaceFile {
    pub row: i64,
    pub stored: StoredFile,
    pub updated_at: i64,
    pub known_to: Option<i64>,
    /// All of its bytes, if it is small.
    pub content: Option<Vec<u8>>,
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
        let select = Write::new(concat!(
            "SELECT file.id AS id, updated_at, known_to, ",
            file_columns!(),
            ", (SELECT content FROM blob_chunks WHERE blob_chunks.blob = file.blob AND number = 0 AND blobs.bytes <= $4) AS content
            FROM workspace_files AS file JOIN blobs ON blobs.id = blob WHERE TRUE AND file.tenant = $1 AND agent = $2 AND path = $3",
        ));
        let select = select
            .bind(workspace.tenant.as_str())
            .bind(&*workspace.agent)
            .bind(path.as_str())
            .bind(SMALL_FILE_BYTES);
        let Some(row) = self
            .for_reading(&workspace.tenant)
            .grouped_rows(select)
            .await?
            .pop()
        else {
            return Ok(None);
        };
        Ok(Some(WorkspaceFile {
            row: row.try_get("id")?,
            stored: StoredFile::from_row(&workspace.tenant, "", &row)?,
            updated_at: row.try_get("updated_at")?,
            known_to: row.try_get("known_to")?,
            content: row.try_get("content")?,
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

    pub async fn prompt_listing(
        &self,
        workspace: &WorkspaceId,
        limit: usize,
    ) -> Result<PromptListing> {
        let select = within(
            workspace,
            concat!("SELECT ", prompt_listing!("$1" "$2" "$3")),
        );
        // A turn may need this, so it must not wait behind its tenant's reads.
        let mut db = self.for_commit(&workspace.tenant).read().await?;
        let row = db.only_row(select.bind(limit as i64)).await?;
        Ok(prompt_listing_from(row.try_get(0)?))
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
