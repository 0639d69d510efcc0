//! Reads a user's data a little at a time, so that no connection is held while their download waits.

use sqlx::Row;
use sqlx::any::AnyRow;

use crate::domain::{Session, StoredEntry, Tenant, WorkspacePath};
use crate::store::files::file_columns;
use crate::store::sessions::{session_columns, session_from};
use crate::store::transcript::entries::{entry_from, stored_from};
use crate::store::{Result, Store, StoredFile};
use crate::transcript::Entry;

const ROWS_PER_READ: i64 = 100;
const BYTES_PER_READ: usize = 512 * 1024;

/// The entries after one place and up to `last`, and their stored size.
pub struct Span<K> {
    pub last: K,
    pub bytes: usize,
}

fn span<K>(rows: &[AnyRow], place: impl Fn(&AnyRow) -> sqlx::Result<K>) -> Result<Option<Span<K>>> {
    let (mut last, mut bytes) = (None, 0);
    for row in rows {
        if bytes < BYTES_PER_READ {
            (last, bytes) = (
                Some(place(row)?),
                bytes + row.try_get::<i64, _>("bytes")? as usize,
            );
        }
    }
    Ok(last.map(|last| Span { last, bytes }))
}

impl Store {
    /// How many sessions and files the tenant has.
    pub async fn count_items(&self, tenant: &Tenant) -> Result<i64> {
        let select = sqlx::query(
            "SELECT (SELECT COUNT(*) FROM sessions WHERE tenant = $1) + (SELECT COUNT(*) FROM files WHERE tenant = $1)
                + (SELECT COUNT(*) FROM workspace_files WHERE tenant = $1)",
        );
        let mut db = self.for_bulk(tenant).read().await?;
        Ok(db
            .only_row(select.bind(tenant.as_str()))
            .await?
            .try_get(0)?)
    }

    /// The next sessions by key, and whether `user` has started a run in each.
    pub async fn sessions_after(
        &self,
        tenant: &Tenant,
        after: &str,
        user: &str,
    ) -> Result<Vec<(Session, bool)>> {
        let select = sqlx::query(concat!(
            "SELECT ",
            session_columns!(),
            ", (SELECT COUNT(*) FROM runs WHERE session = sessions.id AND owner = $3) AS own_runs
            FROM sessions WHERE tenant = $1 AND key > $2 AND position > 0 ORDER BY key LIMIT $4"
        ));
        let select = select
            .bind(tenant.as_str())
            .bind(after)
            .bind(user)
            .bind(ROWS_PER_READ);
        let rows = self.for_bulk(tenant).rows_by_index(select).await?;
        let sessions = rows.iter().map(|row| {
            Ok((
                session_from(tenant, row)?,
                row.try_get::<i64, _>("own_runs")? > 0,
            ))
        });
        sessions.collect()
    }

    /// The next part of the active path.
    pub async fn span_of_path(&self, session: &Session, after: i64) -> Result<Option<Span<i64>>> {
        let select = sqlx::query(
            "SELECT depth, bytes FROM entries WHERE session = $1 AND active = 1 AND depth > $2 ORDER BY depth LIMIT $3",
        );
        let select = select.bind(session.row).bind(after).bind(ROWS_PER_READ);
        let rows = self
            .for_bulk(&session.key.tenant)
            .rows_by_index(select)
            .await?;
        span(&rows, |row| row.try_get("depth"))
    }

    pub async fn part_of_path(
        &self,
        session: &Session,
        after: i64,
        last: i64,
    ) -> Result<Vec<Entry>> {
        let select = sqlx::query(
            "SELECT id, depth, body FROM entries WHERE session = $1 AND active = 1 AND depth > $2 AND depth <= $3 ORDER BY depth",
        );
        let select = select.bind(session.row).bind(after).bind(last);
        self.for_bulk(&session.key.tenant)
            .rows_by_index(select)
            .await?
            .iter()
            .map(entry_from)
            .collect()
    }

    /// The next entries of all branches, by id.
    pub async fn span_of_tree(
        &self,
        session: &Session,
        after: &str,
    ) -> Result<Option<Span<String>>> {
        let select = sqlx::query(
            "SELECT id, bytes FROM entries WHERE session = $1 AND id > $2 ORDER BY id LIMIT $3",
        );
        let select = select.bind(session.row).bind(after).bind(ROWS_PER_READ);
        let rows = self
            .for_bulk(&session.key.tenant)
            .rows_by_index(select)
            .await?;
        span(&rows, |row| row.try_get("id"))
    }

    pub async fn part_of_tree(
        &self,
        session: &Session,
        after: &str,
        last: &str,
    ) -> Result<Vec<StoredEntry>> {
        let select = sqlx::query(
            "SELECT id, depth, parent_id, active, tip, body FROM entries WHERE session = $1 AND id > $2 AND id <= $3 ORDER BY id",
        );
        let select = select.bind(session.row).bind(after).bind(last);
        self.for_bulk(&session.key.tenant)
            .rows_by_index(select)
            .await?
            .iter()
            .map(stored_from)
            .collect()
    }

    /// The next workspace files of all agents, each with its agent and path.
    pub async fn workspace_files_after(
        &self,
        tenant: &Tenant,
        agent: &str,
        path: &str,
    ) -> Result<Vec<(String, WorkspacePath, StoredFile)>> {
        let select = sqlx::query(concat!(
            "SELECT agent, path, ",
            file_columns!(),
            " FROM workspace_files AS file JOIN blobs ON blobs.id = blob WHERE file.tenant = $1 AND (agent, path) > ($2, $3) ORDER BY agent, path LIMIT $4"
        ));
        let select = select
            .bind(tenant.as_str())
            .bind(agent)
            .bind(path)
            .bind(ROWS_PER_READ);
        let rows = self.for_bulk(tenant).rows_by_index(select).await?;
        let files = rows.iter().map(|row| {
            let path = WorkspacePath::stored(row.try_get::<&str, _>("path")?);
            Ok((
                row.try_get("agent")?,
                path,
                StoredFile::from_row(tenant, "", row)?,
            ))
        });
        files.collect()
    }
}
