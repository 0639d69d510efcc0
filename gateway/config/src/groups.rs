//! The keys under `gateway.auth.groups`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::unset::is_unset;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GroupConfig {
    /// The most that a member may be granted. Default: `operator.write`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub scopes: Option<Vec<String>>,
    /// The ids of the agents that a member may use. Default: all.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub agents: Option<Vec<String>>,
    /// The models that a member may use, such as `local/*`. Default: all.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub models: Option<Vec<String>>,
    /// The limits of each member.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub limits: MemberLimits,
    /// Lets a member read, abort and inject in other tenants. Default: false.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cross_tenant: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MemberLimits {
    /// What each member may spend in a month, in the currency of the models' `cost`. Default: no limit.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub monthly_budget: Option<f64>,
}
