//! The keys under `tenants`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::unset::is_unset;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TenantsConfig {
    /// The limits of every tenant that does not set its own.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub defaults: TenantLimits,
    /// Limits by the tenant's name, such as `ann` for a named token or `proxy:ann@example.com`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub entries: BTreeMap<String, TenantLimits>,
    /// The limits of all tenants together.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub total: TotalLimits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TotalLimits {
    /// What all tenants together may spend in a month, in the currency of the models' `cost`. Default: no limit.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub monthly_budget: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TenantLimits {
    /// How many of the tenant's sessions may take a turn at once, on all pods together.
    /// Default: 100, and no limit for the tenant `default`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub max_concurrent_runs: Option<u32>,
    /// How many tokens the tenant may use from one midnight UTC to the next. Default: no limit.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub daily_token_budget: Option<u64>,
    /// What the tenant may spend in a month, in the currency of the models' `cost`. Default: no limit.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub monthly_budget: Option<f64>,
    /// How many sockets the tenant may have open to one pod. A named tenant never gets more than
    /// half of `gateway.limits.maxConnections`. Default: 2000, and no limit for the tenant `default`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub max_connections: Option<u32>,
    /// How many bytes of messages and files the tenant may store.
    /// Default: 2147483648 (2 GiB), and no limit for the tenant `default`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub max_storage_bytes: Option<u64>,
}

impl TenantsConfig {
    /// What is set for this tenant, or else for all.
    pub fn limits_of(&self, tenant: &str) -> TenantLimits {
        let own = self.entries.get(tenant).copied().unwrap_or_default();
        TenantLimits {
            max_concurrent_runs: own
                .max_concurrent_runs
                .or(self.defaults.max_concurrent_runs),
            daily_token_budget: own.daily_token_budget.or(self.defaults.daily_token_budget),
            monthly_budget: own.monthly_budget.or(self.defaults.monthly_budget),
            max_connections: own.max_connections.or(self.defaults.max_connections),
            max_storage_bytes: own.max_storage_bytes.or(self.defaults.max_storage_bytes),
        }
    }
}

/// The tenant of the shared secret.
pub const DEFAULT_TENANT: &str = "default";
/// In a list of tenants or users, this names them all.
pub(crate) const EVERYBODY: &str = "*";

/// Whether an item of a `tenants` list stands for this tenant.
pub fn names_tenant(item: &str, tenant: &str) -> bool {
    item == EVERYBODY || item == tenant
}
