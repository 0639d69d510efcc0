//! The search index of memory files. A search first adds the files that were written since the last one.

use std::collections::BTreeSet;
use std::ops::Range;

use sqlx::Row;

use super::index::stored_term;
use crate::domain::{WorkspaceId, WorkspacePath};
use crate::store::workspaces::within;
use crate::store::{Result, Store};
use crate::transcript::terms::Wanted;

const FILES_PER_READ: i64 = 100;
/// A word in more passages than this says little about any of them.
const PASSAGES_PER_TERM: i64 = 2000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Passage {
    pub path: WorkspacePath,
    /// Within the file's decoded text.
    pub bytes: Range<usize>,
}

impl Store {
    pub async fn memory_to_index(&self, workspace: &WorkspaceId) -> Result<Vec<WorkspacePath>> {
        let select = within(
            workspace,
            "SELECT path FROM workspace_files WHERE tenant = $1 AND agent = $2 AND needs_index = 1 ORDER BY path DESC LIMIT $3",
        );
        let rows = self
            .for_reading(&workspace.tenant)
            .rows_by_index(select.bind(FILES_PER_READ))
            .await?;
        rows.iter()
            .map(|row| Ok(WorkspacePath::stored(row.try_get::<&str, _>(0)?)))
            .collect()
    }

    pub async fn count_passages(&self, workspace: &WorkspaceId) -> Result<usize> {
        let select = within(
            workspace,
            "SELECT COUNT(*) FROM workspace_files JOIN memory_passages ON file = workspace_files.id
            WHERE tenant = $1 AND agent = $2 AND path >= 'memory/' AND path < 'memory0'",
        );
        let rows = self
            .for_bulk(&workspace.tenant)
            .rows_by_index(select)
            .await?;
        Ok(rows.first().map_or(Ok(0), |row| row.try_get::<i64, _>(0))? as usize)
    }

    /// Does nothing if that version of the file is indexed already, or is gone.
    pub async fn index_memory(
        &self,
        workspace: &WorkspaceId,
        file: i64,
        passages: &[(Range<usize>, BTreeSet<String>)],
    ) -> Result<()> {
        let tenant = &workspace.tenant;
        let mut db = self.for_bulk(tenant).write().await?;
        let mark = sqlx::query(
            "UPDATE workspace_files SET needs_index = 0 WHERE id = $1 AND needs_index = 1",
        );
        if db.execute(mark.bind(file)).await? == 0 {
            return Ok(());
        }
        for (bytes, terms) in passages.iter().filter(|(_, terms)| !terms.is_empty()) {
            let insert = sqlx::query(match self.is_postgres() {
                true => {
                    "INSERT INTO memory_passages (file, start_byte, end_byte, terms) VALUES ($1, $2, $3, array_to_tsvector(string_to_array($4, ' ')))"
                }
                false => {
                    "INSERT INTO memory_passages (file, start_byte, end_byte, terms) VALUES ($1, $2, $3, $4)"
                }
            });
            let terms = Vec::from_iter(terms.iter().map(|term| stored_term(tenant, term)));
            let insert = insert
                .bind(file)
                .bind(bytes.start as i64)
                .bind(bytes.end as i64);
            db.execute(insert.bind(terms.join(" "))).await?;
        }
        db.commit().await
    }

    /// The most recently written passages that have the term.
    pub async fn memory_with(
        &self,
        workspace: &WorkspaceId,
        wanted: &Wanted,
    ) -> Result<Vec<Passage>> {
        let term = stored_term(&workspace.tenant, &wanted.term);
        let (select, query) = match self.is_postgres() {
            true => (
                "WITH found AS MATERIALIZED (SELECT file, start_byte, end_byte FROM memory_passages WHERE terms @@ (SELECT CAST(CAST($3 AS TEXT) AS tsquery)))
                SELECT path, start_byte, end_byte FROM found JOIN workspace_files ON id = file WHERE tenant = $1 AND agent = $2 ORDER BY updated_at DESC LIMIT $4",
                format!("'{term}'{}", if wanted.is_prefix { ":*" } else { "" }),
            ),
            false => (
                "SELECT path, start_byte, end_byte FROM memory_passages AS passage CROSS JOIN workspace_files ON workspace_files.id = file
                WHERE passage.id IN (SELECT rowid FROM memory_index WHERE memory_index MATCH $3) AND tenant = $1 AND agent = $2 ORDER BY updated_at DESC LIMIT $4",
                format!("\"{term}\"{}", if wanted.is_prefix { "*" } else { "" }),
            ),
        };
        let mut db = self.for_bulk(&workspace.tenant).reader().await?;
        if self.is_postgres() {
            db = db.begin("BEGIN READ ONLY; SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SET LOCAL statement_timeout = 3500").await?;
        }
        let rows = db
            .rows(
                within(workspace, select)
                    .bind(query)
                    .bind(PASSAGES_PER_TERM),
            )
            .await?;
        let passages = rows.iter().map(|row| {
            Ok(Passage {
                path: WorkspacePath::stored(row.try_get::<&str, _>(0)?),
                bytes: row.try_get::<i64, _>(1)? as usize..row.try_get::<i64, _>(2)? as usize,
            })
        });
        passages.collect()
    }
}
