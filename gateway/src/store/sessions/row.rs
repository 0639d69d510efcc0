//! A session's own row.

use sqlx::Row;
use sqlx::any::AnyRow;

use crate::domain::{Details, Session, SessionKey, Tenant};
use crate::store::database::Connection;
use crate::store::{Result, Store, StoreError};

/// Named one by one: a statement prepared with `*` fails once a newer release adds a column.
macro_rules! session_columns {
    () => {
        "id, key, rev, position, session_id, leaf_id, depth, history_start, context_start, label, archived, details, updated_at"
    };
}
pub(crate) use session_columns;

impl Store {
    pub async fn session(&self, key: &SessionKey) -> Result<Option<Session>> {
        read_session(&mut self.for_reading(&key.tenant).read().await?, key).await
    }

    pub async fn has_changed(&self, loaded: &Session) -> Result<bool> {
        let mut db = self.for_commit(&loaded.key.tenant).read().await?;
        let current = read_session(&mut db, &loaded.key).await?;
        Ok(current.map_or((0, 0), |it| (it.row, it.rev)) != (loaded.row, loaded.rev))
    }
}

pub async fn read_session(db: &mut Connection, key: &SessionKey) -> Result<Option<Session>> {
    let select = concat!(
        "SELECT ",
        session_columns!(),
        " FROM sessions WHERE tenant = $1 AND key = $2"
    );
    let select = sqlx::query(select).bind(key.tenant.as_str());
    let row = db.row(select.bind(key.as_str())).await?;
    row.map(|row| session_from(&key.tenant, &row)).transpose()
}

/// From the columns `tenant` and `key`.
pub fn key_from(row: &AnyRow) -> Result<SessionKey> {
    let tenant = Tenant::new(row.try_get("tenant")?);
    Ok(SessionKey::new(tenant, row.try_get("key")?))
}

pub fn session_from(tenant: &Tenant, row: &AnyRow) -> Result<Session> {
    Ok(Session {
        row: row.try_get("id")?,
        key: SessionKey::new(tenant.clone(), row.try_get("key")?),
        rev: row.try_get("rev")?,
        position: row.try_get("position")?,
        session_id: row.try_get("session_id")?,
        leaf_id: row.try_get("leaf_id")?,
        depth: row.try_get("depth")?,
        history_start: row.try_get("history_start")?,
        context_start: row.try_get("context_start")?,
        label: row.try_get("label")?,
        archived: row.try_get::<i64, _>("archived")? == 1,
        details: details_from(row.try_get("id")?, row.try_get("details")?),
        updated_at: row.try_get("updated_at")?,
    })
}

/// Unreadable details are replaced, so that the session can still be listed, read and deleted.
fn details_from(session_row: i64, json: &str) -> Details {
    let details = serde_json::from_str(json).unwrap_or_else(|error| {
        let error = StoreError::from(error);
        tracing::error!(session = session_row, "a session's row is damaged: {error}");
        Details {
            last_status: Some("failed".to_owned()),
            last_error: Some(error.summary().to_owned()),
            is_damaged: true,
            ..Details::default()
        }
    });
    Details {
        stored: Some(json.into()),
        ..details
    }
}
