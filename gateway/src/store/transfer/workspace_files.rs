//! The files of workspaces, as they leave the store and enter it.

use claw_config::MAIN_AGENT;
use serde::{Deserialize, Serialize};
use sqlx::Row;

use super::archive::{from_base64, to_base64};
use super::writing;
use crate::domain::{Error, Session, Tenant, WorkspaceId, WorkspacePath};
use crate::store::files::{Content, WorkspaceWrite, file_columns, read_whole};
use crate::store::workspaces::within;
use crate::store::{Result, Store, StoreError, StoredFile};
use crate::transcript::Attachment;

const FILES_PER_READ: i64 = 500;

/// This JSON is part of the export format, so it may only gain optional fields.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileRecord {
    pub agent: String,
    pub path: String,
    pub mime_type: String,
    pub updated_at: i64,
    /// Whether it stays only as long as a message has it.
    #[serde(default)]
    pub attached: bool,
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub content: Vec<u8>,
}

/// What became of an imported file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placed {
    Added,
    AlreadyThere,
    /// A file with other content has its path.
    PathTaken,
    /// It stays only with a message, and no message has it.
    WithoutMessage,
}

impl Store {
    /// The tenant's files as of one moment, or only those that came with the messages of one session.
    pub async fn each_workspace_file<E: From<StoreError>>(
        &self,
        tenant: &Tenant,
        only: Option<&Session>,
        mut take: impl FnMut(FileRecord) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut db = self.for_pod().snapshot().await?.for_bulk_work();
        let mut after = (String::new(), String::new());
        loop {
            let select = sqlx::query(concat!(
                "SELECT agent, path, updated_at, is_attached, ",
                file_columns!(),
                " FROM workspace_files AS file JOIN blobs ON blobs.id = blob WHERE file.tenant = $1 AND (agent, path) > ($2, $3)
                    AND ($4 = '' OR (agent = $4 AND is_attached = 1 AND blob IN (SELECT blob FROM files WHERE session = $5)))
                ORDER BY agent, path LIMIT $6",
            ));
            let select = select.bind(tenant.as_str()).bind(&*after.0).bind(&*after.1);
            let select = select
                .bind(only.map_or("", |it| it.key.agent_id().unwrap_or(MAIN_AGENT)))
                .bind(only.map_or(0, |it| it.row));
            let rows = db.rows(select.bind(FILES_PER_READ)).await?;
            if rows.is_empty() {
                return Ok(db.commit().await?);
            }
            for row in rows {
                let reading = async {
                    let stored = StoredFile::from_row(tenant, "", &row)?;
                    Ok::<_, StoreError>(FileRecord {
                        agent: row.try_get("agent")?,
                        path: row.try_get("path")?,
                        updated_at: row.try_get("updated_at")?,
                        attached: row.try_get::<i64, _>("is_attached")? == 1,
                        content: read_whole(&mut db, &stored).await?,
                        mime_type: stored.mime_type,
                    })
                };
                let file = reading.await?;
                after = (file.agent.clone(), file.path.clone());
                take(file)?;
            }
        }
    }

    /// Puts `file` at `path`, whatever place it names itself. It replaces nothing.
    pub async fn restore_workspace_file(
        &self,
        workspace: &WorkspaceId,
        path: &WorkspacePath,
        file: &FileRecord,
    ) -> Result<Placed> {
        let (tenant, hash) = (&workspace.tenant, Content::of(&file.content).hash());
        let mut db = writing::begin(self).await?;
        let there = within(
            workspace,
            "SELECT (SELECT hash FROM blobs WHERE id = blob) FROM workspace_files WHERE tenant = $1 AND agent = $2 AND path = $3",
        );
        if let Some(row) = db.row(there.bind(path.as_str())).await? {
            let is_same = row.try_get::<&str, _>(0)? == hash;
            db.commit().await?;
            return Ok(if is_same {
                Placed::AlreadyThere
            } else {
                Placed::PathTaken
            });
        }
        if file.attached {
            let blob = writing::lock_blob(&mut db, tenant, &hash).await?;
            let message = sqlx::query("SELECT id FROM files WHERE blob = $1 LIMIT 1");
            if db.row(message.bind(blob)).await?.is_none() {
                return db.commit().await.map(|()| Placed::WithoutMessage);
            }
        }
        let blob = writing::blob_of(&mut db, tenant, &file.mime_type, &file.content).await?;
        let write = WorkspaceWrite {
            workspace,
            path,
            replaces: None,
            keep_as: None,
            known_to: None,
            is_attached: file.attached,
            updated_at: Some(file.updated_at),
            max_storage_bytes: None,
        };
        let described = Attachment {
            mime_type: file.mime_type.clone(),
            size_bytes: file.content.len(),
            ..Attachment::default()
        };
        match write.apply(&mut db, &described, blob).await {
            Err(StoreError::Declined(Error::FileChanged)) => return Ok(Placed::PathTaken),
            written => written?,
        }
        db.commit().await.map(|()| Placed::Added)
    }
}
