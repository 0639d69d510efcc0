//! Moves history to another tenant. Each session and each file moves in a transaction of its own,
//! so a move that is cut short can be repeated.

use serde::Serialize;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::tables::{OnMove, TENANT_TABLES};
use crate::domain::{Error, Move, SessionKey, Tenant, WorkspaceId, WorkspacePath};
use crate::store::database::{Connection, to_json};
use crate::store::files::WorkspaceWrite;
use crate::store::sessions::read_session;
use crate::store::{Result, Store, StoreError};
use crate::transcript::Attachment;

const FILES_PER_READ: i64 = 100;
/// How many other names are tried for one that is taken.
const MAX_RENAMES: usize = 100;

#[derive(Default, Serialize, schemars::JsonSchema)]
pub struct Moved {
    sessions: u64,
    files: u64,
    /// How many of them got another key or path, because theirs was taken.
    renamed: u64,
    /// The sessions that stayed, because they have a run or are damaged.
    skipped: u64,
}

impl Store {
    pub async fn move_history(&self, wanted: &Move) -> Result<Moved> {
        let mut moved = Moved::default();
        // Files go first, because an attached one is removed when its message leaves.
        if wanted.created_by.is_none() && wanted.from != wanted.to {
            self.move_workspaces(wanted, &mut moved).await?;
        }
        let mut keys = self.keys_after(&wanted.from, "").await?;
        while let Some(last) = keys.last() {
            for key in &keys {
                self.move_session(key, wanted, &mut moved).await?;
            }
            keys = self.keys_after(&wanted.from, last.as_str()).await?;
        }
        let mut db = self.for_bulk(&wanted.from).write().await?.for_bulk_work();
        move_other_rows(&mut db, wanted).await?;
        if moved.skipped == 0 {
            // Two users with one address would leave Slack unable to tell who writes.
            let earlier_self = sqlx::query(
                "UPDATE users SET verified_email = NULL WHERE tenant = $1 AND id <> $2
                    AND verified_email = (SELECT verified_email FROM users WHERE id = $2)",
            );
            let owner = wanted.owner.as_deref().unwrap_or_default();
            db.execute(earlier_self.bind(wanted.from.as_str()).bind(owner))
                .await?;
            let settled = sqlx::query(
                "UPDATE users SET former_tenant = NULL WHERE former_tenant = $1 AND tenant = $2 AND ($3 = '' OR id = $3)",
            );
            let user = wanted
                .created_by
                .as_ref()
                .map(|it| wanted.owner.as_ref().unwrap_or(it));
            let settled = settled.bind(wanted.from.as_str()).bind(wanted.to.as_str());
            db.execute(settled.bind(user.map_or("", String::as_str)))
                .await?;
        }
        db.commit().await?;
        Ok(moved)
    }

    async fn move_workspaces(&self, wanted: &Move, moved: &mut Moved) -> Result<()> {
        loop {
            let select = sqlx::query(
                "SELECT id, agent, path, blob, bytes, mime_type, updated_at, is_attached FROM workspace_files WHERE tenant = $1 LIMIT $2",
            );
            let select = select.bind(wanted.from.as_str()).bind(FILES_PER_READ);
            let rows = self.for_bulk(&wanted.from).rows(select).await?;
            if rows.is_empty() {
                return Ok(());
            }
            for row in &rows {
                let mut renames = 0;
                while let Err(error) = self.move_file(row, wanted, renames).await {
                    renames += 1;
                    if !matches!(error, StoreError::Declined(_)) || renames > MAX_RENAMES {
                        return Err(error);
                    }
                }
                moved.files += 1;
                moved.renamed += u64::from(renames > 0);
            }
        }
    }

    /// It is declined if the path is taken.
    async fn move_file(&self, row: &AnyRow, wanted: &Move, renames: usize) -> Result<()> {
        let path: String = row.try_get("path")?;
        let path = WorkspacePath::stored(&match renames {
            0 => path,
            _ => format!("{}/{path}", suffix(renames)),
        });
        let workspace = WorkspaceId {
            tenant: wanted.to.clone(),
            agent: row.try_get("agent")?,
        };
        let file = Attachment {
            mime_type: row.try_get("mime_type")?,
            size_bytes: row.try_get::<i64, _>("bytes")? as usize,
            ..Attachment::default()
        };
        let write = WorkspaceWrite {
            workspace: &workspace,
            path: &path,
            replaces: None,
            keep_as: None,
            known_to: None,
            is_attached: row.try_get::<i64, _>("is_attached")? == 1,
            updated_at: Some(row.try_get("updated_at")?),
            max_storage_bytes: None,
        };
        let mut db = self.for_bulk(&wanted.from).write().await?.for_bulk_work();
        let delete = sqlx::query("DELETE FROM workspace_files WHERE id = $1");
        if db
            .execute(delete.bind(row.try_get::<i64, _>("id")?))
            .await?
            == 1
        {
            let blob = copy_blob(&mut db, row.try_get("blob")?, &wanted.to).await?;
            write.apply(&mut db, &file, blob).await?;
        }
        db.commit().await
    }

    async fn move_session(&self, key: &SessionKey, wanted: &Move, moved: &mut Moved) -> Result<()> {
        let (from, to) = (wanted.from.as_str(), wanted.to.as_str());
        let mut db = self.for_bulk(&wanted.from).write().await?.for_bulk_work();
        // This locks the session, and makes a commit that was decided before it fail.
        let lock = sqlx::query(
            "UPDATE sessions SET rev = rev + 1 WHERE tenant = $1 AND key = $2 RETURNING stored_bytes",
        );
        let locked = db.row(lock.bind(from).bind(key.as_str())).await?;
        let Some((locked, mut session)) = locked.zip(read_session(&mut db, key).await?) else {
            return db.commit().await;
        };
        if wanted.created_by.is_some() && wanted.created_by != session.details.created_by {
            return db.commit().await;
        }
        if session.is_busy() || session.details.is_damaged {
            moved.skipped += 1;
            return db.commit().await;
        }
        let (row, mut new_key) = (session.row, key.clone());
        if from != to {
            let named = format!(
                "agent:{}:{}",
                key.agent_id().unwrap_or(claw_config::MAIN_AGENT),
                key.name()
            );
            let name = free_name(&mut db, "key", to, key.as_str(), &format!("{named}-")).await?;
            new_key = SessionKey::new(wanted.to.clone(), &name);
            if let Some(label) = &mut session.label {
                *label = free_name(&mut db, "label", to, label, &format!("{label} ")).await?;
            }
            move_rows_of_session(&mut db, row, &wanted.to).await?;
            if name != key.as_str() {
                // With the old key, a job would run in somebody else's session.
                let rename = sqlx::query(
                    "UPDATE jobs SET rev = rev + 1, body = REPLACE(body, $2, $3) WHERE tenant = $1 AND $4 IN ('', user_id)",
                );
                let [old, new] =
                    [key.as_str(), &name].map(|it| format!("\"session\":{}", to_json(&it)));
                let user = wanted.created_by.as_deref().unwrap_or_default();
                db.execute(rename.bind(from).bind(old).bind(new).bind(user))
                    .await?;
            }
        }
        session.details.created_by = wanted.owner.clone().or(session.details.created_by);

        // The triggers count a session's bytes for the tenant that it has when they change.
        db.execute(sqlx::query("UPDATE sessions SET stored_bytes = 0 WHERE id = $1").bind(row))
            .await?;
        let update = sqlx::query("UPDATE sessions SET tenant = $2, key = $3, label = NULLIF($4, ''), details = $5, stored_bytes = $6 WHERE id = $1")
            .bind(row)
            .bind(to)
            .bind(new_key.as_str())
            .bind(session.label.as_deref().unwrap_or_default())
            .bind(to_json(&session.details))
            .bind(locked.try_get::<i64, _>(0)?);
        db.execute(update).await?;
        let counts = [(key, -1), (&new_key, 1_i64)].into_iter();
        for (key, sign) in counts.filter(|_| !session.details.one_off) {
            let count = sqlx::query(
                "INSERT INTO session_counts (tenant, agent, shard, total, archived) VALUES ($1, $2, $3, $4, $5)
                ON CONFLICT (tenant, agent, shard) DO UPDATE SET total = session_counts.total + $4, archived = session_counts.archived + $5",
            );
            let count = count
                .bind(key.tenant.as_str())
                .bind(key.agent_id().unwrap_or_default())
                .bind(row % 16);
            db.execute(count.bind(sign).bind(sign * i64::from(session.archived)))
                .await?;
        }
        db.commit().await?;
        moved.sessions += 1;
        moved.renamed += u64::from(new_key.as_str() != key.as_str());
        Ok(())
    }
}

fn suffix(renames: usize) -> String {
    match renames {
        1 => "moved".to_owned(),
        _ => format!("moved-{renames}"),
    }
}

/// `name` if no session of the tenant has it in `column`, or else `stem` with a suffix.
async fn free_name(
    db: &mut Connection,
    column: &str,
    tenant: &str,
    name: &str,
    stem: &str,
) -> Result<String> {
    for renames in 0..=MAX_RENAMES {
        let name = if renames == 0 {
            name.to_owned()
        } else {
            format!("{stem}{}", suffix(renames))
        };
        let select = sqlx::query(AssertSqlSafe(format!(
            "SELECT id FROM sessions WHERE tenant = $1 AND {column} = $2"
        )));
        if db
            .row(select.bind(tenant).bind(name.clone()))
            .await?
            .is_none()
        {
            return Ok(name);
        }
    }
    Err(StoreError::Declined(Error::Invalid(format!(
        "the new tenant has too many sessions with the same {column}"
    ))))
}

async fn move_rows_of_session(db: &mut Connection, session: i64, to: &Tenant) -> Result<()> {
    let select = sqlx::query("SELECT DISTINCT blob FROM files WHERE session = $1");
    for row in db.rows(select.bind(session)).await? {
        let old: i64 = row.try_get(0)?;
        let new = copy_blob(db, old, to).await?;
        let update =
            sqlx::query("UPDATE files SET tenant = $2, blob = $3 WHERE session = $1 AND blob = $4");
        db.execute(update.bind(session).bind(to.as_str()).bind(new).bind(old))
            .await?;
        db.execute(sqlx::query("UPDATE blobs SET check_at = 0 WHERE id = $1").bind(old))
            .await?;
    }
    for (table, ..) in TENANT_TABLES
        .iter()
        .filter(|it| matches!(it.2, OnMove::WithSessionId))
    {
        let update = sqlx::query(AssertSqlSafe(format!(
            "UPDATE {table} SET tenant = $2 WHERE session = $1"
        )));
        db.execute(update.bind(session).bind(to.as_str())).await?;
    }
    // Each search term starts with its tenant's hash, so the session is indexed again.
    for write in [
        "DELETE FROM changes WHERE session = $1",
        "DELETE FROM search_terms WHERE session = $1",
        "UPDATE sessions SET indexed_position = 0, indexed_depth = 0 WHERE id = $1",
    ] {
        db.execute(sqlx::query(write).bind(session)).await?;
    }
    Ok(())
}

/// The tenant's blob with the content of `old`. It is made if there is none, and is locked.
async fn copy_blob(db: &mut Connection, old: i64, to: &Tenant) -> Result<i64> {
    let find = sqlx::query(
        "UPDATE blobs SET problem = NULL WHERE tenant = $2 AND hash = (SELECT hash FROM blobs WHERE id = $1) RETURNING id",
    );
    if let Some(row) = db.row(find.bind(old).bind(to.as_str())).await? {
        return Ok(row.try_get(0)?);
    }
    let insert = sqlx::query(
        "INSERT INTO blobs (tenant, head) SELECT $2, head FROM blobs WHERE id = $1 RETURNING id",
    );
    let new: i64 = db
        .only_row(insert.bind(old).bind(to.as_str()))
        .await?
        .try_get(0)?;
    // The triggers count an update, and not an insert.
    for write in [
        "INSERT INTO blob_chunks SELECT $2, number, content FROM blob_chunks WHERE blob = $1",
        "UPDATE blobs SET (hash, bytes, encoding, scaled_type, scaled, document_text) =
            (SELECT hash, bytes, encoding, scaled_type, scaled, document_text FROM blobs AS source WHERE source.id = $1) WHERE id = $2",
    ] {
        db.execute(sqlx::query(write).bind(old).bind(new)).await?;
    }
    Ok(new)
}

async fn move_other_rows(db: &mut Connection, wanted: &Move) -> Result<()> {
    for &(table, _, on_move) in TENANT_TABLES {
        if matches!(on_move, OnMove::Delete) && wanted.created_by.is_none() {
            let delete = sqlx::query(AssertSqlSafe(format!(
                "DELETE FROM {table} WHERE tenant = $1"
            )));
            db.execute(delete.bind(wanted.from.as_str())).await?;
        }
        let OnMove::Follow { user, unique } = on_move else {
            continue;
        };
        let mut same = String::from_iter(
            unique
                .iter()
                .map(|it| format!(" AND other.{it} = {table}.{it}")),
        );
        let (new_user, is_wanted) = match user {
            Some(user) => {
                let new_user = format!("COALESCE(NULLIF($4, ''), {table}.{user})");
                same += &format!(" AND other.{user} = {new_user}");
                (
                    format!(", {user} = {new_user}"),
                    // A link, a job or an "always" acts as its user, so it passes to nobody else.
                    format!(
                        "$3 IN ('', {user}) AND ($4 IN ('', {user}) OR {user} IN (
                            SELECT earlier.id FROM users AS earlier JOIN users AS later ON later.id = $4 WHERE earlier.folded_name = later.folded_name
                                OR earlier.verified_email = later.verified_email OR earlier.subject = later.subject))"
                    ),
                )
            }
            None => (String::new(), "$3 = '' AND $4 = $4".to_owned()),
        };
        let update = format!(
            "UPDATE {table} SET tenant = $2{new_user} WHERE tenant = $1 AND {is_wanted}
            AND NOT EXISTS (SELECT 1 FROM {table} AS other WHERE other.tenant = $2{same})"
        );
        let update = sqlx::query(AssertSqlSafe(update))
            .bind(wanted.from.as_str())
            .bind(wanted.to.as_str());
        let update = update.bind(wanted.created_by.as_deref().unwrap_or_default());
        db.execute(update.bind(wanted.owner.as_deref().unwrap_or_default()))
            .await?;
    }
    Ok(())
}
