//! Each tenant's own rules for commands, as JSON.

use sqlx::Row;

use super::audit;
use crate::domain::{AuditRecord, Tenant};
use crate::store::{Result, Store};

impl Store {
    pub async fn exec_rules(&self, tenant: &Tenant) -> Result<Option<String>> {
        let select = sqlx::query("SELECT file FROM exec_rules WHERE tenant = $1");
        let row = self
            .for_reading(tenant)
            .row(select.bind(tenant.as_str()))
            .await?;
        Ok(row.map(|row| row.try_get("file")).transpose()?)
    }

    /// Stores `file` and `record`, and returns true, if what is stored is still `before`.
    pub async fn replace_exec_rules(
        &self,
        before: Option<&str>,
        file: &str,
        record: &AuditRecord,
    ) -> Result<bool> {
        let upsert = sqlx::query(
            "INSERT INTO exec_rules (tenant, file) VALUES ($1, $2)
            ON CONFLICT (tenant) DO UPDATE SET file = excluded.file WHERE exec_rules.file = $3",
        );
        let mut db = self.for_commit(&record.tenant).write().await?;
        let is_stored = db
            .execute(upsert.bind(record.tenant.as_str()).bind(file).bind(before))
            .await?
            > 0;
        for insert in Vec::from_iter(audit::inserts(record).filter(|_| is_stored)) {
            db.execute(insert.into_statement(&[])).await?;
        }
        db.commit().await.map(|()| is_stored)
    }
}
