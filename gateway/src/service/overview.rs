//! What the gateway's admins see of all tenants: their names, spend, runs and audit records.

use jiff::civil::Date;
use serde_json::json;

use super::Service;
use super::paging::page;
use crate::domain::commands::AbortTarget;
use crate::domain::{AuditRecord, Caller, Result, UsagePlace, date_of, day_of, month_of};
use crate::store::{ListedTenant, ModelDay, OpenRun, StoredAuditRecord, TenantSpend, UsageRow};

const AUDIT_BATCH: usize = 500;
/// A search reads at most this many batches, and then says where to go on.
const AUDIT_BATCHES: usize = 20;

pub struct SpendReport {
    pub first_day: Date,
    pub days: Vec<ModelDay>,
    pub tenants: Vec<TenantSpend>,
    pub has_more_tenants: bool,
}

/// `actor` and `action` match any part, in any letter case.
pub struct AuditFilter {
    pub tenant: Option<String>,
    pub actor: String,
    pub action: String,
}

impl AuditFilter {
    fn admits(&self, record: &AuditRecord) -> bool {
        let holds = |text: &str, part: &str| text.to_lowercase().contains(&part.to_lowercase());
        holds(&record.actor, &self.actor) && holds(&record.action, &self.action)
    }
}

impl Service {
    pub async fn tenants(
        &self,
        caller: &Caller,
        search: &str,
        after: &str,
        limit: usize,
    ) -> Result<(Vec<ListedTenant>, bool)> {
        caller.require_gateway_admin()?;
        let month = month_of(self.today()).start;
        let reading = self
            .store
            .tenants(&caller.tenant, search, after, limit as i64 + 1, month);
        Ok(page(reading.await?, limit))
    }

    /// For the month that `date` is in, or for this one.
    pub async fn spend_report(
        &self,
        caller: &Caller,
        date: Option<Date>,
        tenants: usize,
    ) -> Result<SpendReport> {
        caller.require_gateway_admin()?;
        let (share, month) = (&caller.tenant, month_of(date.map_or(self.today(), day_of)));
        let spent = self
            .store
            .spend_by_tenant(share, month.start, tenants as i64 + 1)
            .await?;
        let (tenants, has_more_tenants) = page(spent, tenants);
        Ok(SpendReport {
            first_day: date_of(month.start),
            days: self.store.spend_by_day(share, month).await?,
            tenants,
            has_more_tenants,
        })
    }

    /// The same month by day, tenant, user and model.
    pub async fn usage_rows(
        &self,
        caller: &Caller,
        date: Option<Date>,
        after: Option<UsagePlace>,
        limit: usize,
    ) -> Result<(Vec<UsageRow>, bool)> {
        caller.require_gateway_admin()?;
        let month = month_of(date.map_or(self.today(), day_of));
        let after = after.unwrap_or(UsagePlace(
            month.start,
            String::new(),
            String::new(),
            String::new(),
        ));
        let reading = self
            .store
            .usage_rows(&caller.tenant, after, month.end, limit as i64 + 1);
        Ok(page(reading.await?, limit))
    }

    pub async fn open_runs(
        &self,
        caller: &Caller,
        tenant: Option<&str>,
        after: i64,
        limit: usize,
    ) -> Result<(Vec<OpenRun>, bool)> {
        caller.require_gateway_admin()?;
        let reading = self
            .store
            .open_runs(&caller.tenant, tenant, after, limit as i64 + 1);
        Ok(page(reading.await?, limit))
    }

    /// Aborts the run with this row id, in whichever tenant. Returns false if it has ended.
    pub async fn abort_open_run(&self, caller: &Caller, row: i64) -> Result<bool> {
        caller.require_gateway_admin()?;
        let Some(OpenRun { key, run }) = self.store.open_run(&caller.tenant, row).await? else {
            return Ok(false);
        };
        let caller = self
            .enter_tenant(caller, key.tenant.clone(), "runs.abort", Some(&key))
            .await?;
        let target = AbortTarget {
            run_id: Some(run.run_id),
            ..AbortTarget::default()
        };
        Ok(!self.abort(&caller, Some(&key), &target).await?.is_empty())
    }

    /// The newest matches below the id `before`, and the id to go on from. Records hold the keys of
    /// sessions, which users choose, so the search is itself put on record.
    pub async fn search_audit(
        &self,
        caller: &Caller,
        filter: &AuditFilter,
        before: Option<i64>,
        limit: usize,
    ) -> Result<(Vec<StoredAuditRecord>, Option<i64>)> {
        caller.require_gateway_admin()?;
        let (tenant, mut found) = (filter.tenant.as_deref(), Vec::new());
        let details = json!({"tenant": tenant.unwrap_or("*")});
        self.store
            .audit(&caller.audit_record("audit.search", None, details))
            .await?;
        let mut before = before.unwrap_or(i64::MAX);
        for _ in 0..AUDIT_BATCHES {
            let reading =
                self.store
                    .audit_records_of_all(&caller.tenant, tenant, before, AUDIT_BATCH as i64);
            let batch = reading.await?;
            let is_last = batch.len() < AUDIT_BATCH;
            for (holder, stored) in batch {
                let (id, is_copy) = (
                    stored.id,
                    tenant.is_none() && holder != stored.record.tenant,
                );
                if !is_copy && filter.admits(&stored.record) {
                    if found.len() == limit {
                        return Ok((found, Some(before)));
                    }
                    found.push(stored);
                }
                before = id;
            }
            if is_last {
                return Ok((found, None));
            }
        }
        Ok((found, Some(before)))
    }
}
