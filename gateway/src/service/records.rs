//! A tenant's audit records.

use serde_json::json;

use super::Service;
use super::paging::page;
use crate::domain::{Caller, Permission, Result, SessionKey, Tenant};
use crate::store::StoredAuditRecord;

impl Service {
    /// The caller acting in `tenant`. If that is not their own, the access is recorded first.
    pub async fn enter_tenant(
        &self,
        caller: &Caller,
        tenant: Tenant,
        method: &str,
        key: Option<&SessionKey>,
    ) -> Result<Caller> {
        let caller = caller.in_tenant(tenant)?;
        if caller.crossed_from.is_some() {
            let record = caller.audit_record("cross-tenant", key, json!({"method": method}));
            self.store.audit(&record).await?;
        }
        Ok(caller)
    }

    /// The newest records below the id `before`, and whether there are more.
    pub async fn audit(
        &self,
        caller: &Caller,
        before: Option<i64>,
        limit: usize,
    ) -> Result<(Vec<StoredAuditRecord>, bool)> {
        caller.require(Permission::Admin)?;
        let (before, one_more) = (before.unwrap_or(i64::MAX), limit as i64 + 1);
        let reading = self.store.audit_records(&caller.tenant, before, one_more);
        Ok(page(reading.await?, limit))
    }
}
