//! A tenant's audit records and token usage.

use jiff::SignedDuration;
use jiff::civil::{Date, date};
use serde_json::json;

use super::Service;
use crate::domain::{Caller, Permission, Result, SessionKey, Tenant};
use crate::store::{DailyUsage, StoredAuditRecord};

const EPOCH: Date = date(1970, 1, 1);

pub struct UsageDay {
    pub date: Date,
    pub tokens: i64,
    pub models: Vec<DailyUsage>,
}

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
        let mut records = reading.await?;
        let has_more = records.len() > limit;
        records.truncate(limit);
        Ok((records, has_more))
    }

    /// The newest days with any use before the date `before`, and whether there are more.
    pub async fn usage(
        &self,
        caller: &Caller,
        before: Option<Date>,
        limit: usize,
    ) -> Result<(Vec<UsageDay>, bool)> {
        caller.require(Permission::Admin)?;
        let before = before.unwrap_or(Date::MAX).duration_since(EPOCH).as_hours() / 24;
        let (tenant, one_more) = (&caller.tenant, limit as i64 + 1);
        let usage = self.store.usage(tenant, before, one_more).await?;
        let tokens =
            |it: &DailyUsage| it.input + it.output + it.cache_read + it.cache_write + it.estimated;
        let days = usage.chunk_by(|one, next| one.day == next.day);
        let mut days = days.map(|models| UsageDay {
            date: EPOCH.saturating_add(SignedDuration::from_hours(models[0].day * 24)),
            tokens: models.iter().map(tokens).sum(),
            models: models.to_vec(),
        });
        Ok((days.by_ref().take(limit).collect(), days.next().is_some()))
    }
}
