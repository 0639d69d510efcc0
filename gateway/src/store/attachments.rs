//! The bytes of attachments, kept out of the transcript.

use sqlx::Row;

use super::uploads::stored_file;
use super::{Locked, Result, Store, Tenant};

impl Locked {
    pub async fn attach(
        &mut self,
        entry_id: &str,
        id: &str,
        mime_type: &str,
        content: &[u8],
    ) -> Result<()> {
        let insert = sqlx::query(
            "INSERT INTO attachments (tenant, id, session, entry_id, mime_type, content) VALUES ($1, $2, $3, $4, $5, $6)",
        )
        .bind(self.session.key.tenant.as_str())
        .bind(id)
        .bind(self.session.row)
        .bind(entry_id)
        .bind(mime_type)
        .bind(content);
        self.db.execute(insert).await.map(drop)
    }
}

impl Store {
    /// An attachment's or an upload's type and bytes. A fork's copy has the same id, and either will do.
    pub async fn attachment(&self, tenant: &Tenant, id: &str) -> Result<Option<(String, Vec<u8>)>> {
        let select = sqlx::query(concat!(
            "SELECT mime_type, content FROM ",
            stored_file!("mime_type, content")
        ));
        let row = self
            .read()
            .await?
            .row(select.bind(tenant.as_str()).bind(id))
            .await?;
        row.map(|row| Ok((row.try_get("mime_type")?, row.try_get("content")?)))
            .transpose()
    }
}
