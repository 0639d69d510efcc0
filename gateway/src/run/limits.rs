//! A tenant's limits, which hold across all pods.

use claw_config::TenantLimits;
use claw_protocol::ErrorShape;
use serde_json::json;

use super::{Result, Runner};
use crate::store::{DAY_MS, Locked, Tenant};

/// For a tenant with no limit set, other than the shared secret's.
const DEFAULT_CONCURRENT_RUNS: u32 = 100;

impl Runner {
    pub fn limits_of(&self, tenant: &Tenant) -> TenantLimits {
        let mut limits = self.tenants.limits_of(tenant.as_str());
        if *tenant != Tenant::default() {
            limits
                .max_concurrent_runs
                .get_or_insert(DEFAULT_CONCURRENT_RUNS);
        }
        limits
    }

    /// Whether the tenant may have another run in this session. One that queues takes no place.
    pub(super) async fn check_limits(&self, locked: &mut Locked) -> Result<()> {
        let limits = self.limits_of(&locked.session.key.tenant);
        if let Some(budget) = limits.daily_token_budget {
            self.check_budget(budget, locked.tokens_today().await?)?;
        }
        if let Some(most) = limits.max_concurrent_runs
            && locked.turn().is_none()
            && locked.lock_and_count_tenant_turns().await? >= u64::from(most)
        {
            let refusal = ErrorShape::retry_later(format!(
                "the tenant already has {most} runs in progress, its maxConcurrentRuns"
            ));
            return Err(
                refusal.with_details(json!({"reason": "limit", "limit": "maxConcurrentRuns"}))
            );
        }
        Ok(())
    }

    pub(super) fn check_budget(&self, budget: u64, used: u64) -> Result<()> {
        if used < budget {
            return Ok(());
        }
        let mut refusal = ErrorShape::retry_later(format!(
            "the tenant has used its dailyTokenBudget of {budget} tokens, which is renewed at 00:00 UTC"
        ));
        refusal.retry_after_ms = Some((DAY_MS - self.membership.now_ms() % DAY_MS).cast_unsigned());
        Err(refusal.with_details(json!({"reason": "limit", "limit": "dailyTokenBudget"})))
    }
}
