//! The keys under `gateway.auth.groups`.

use std::collections::BTreeMap;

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

/// The agents and models that the members of some groups may use.
#[derive(Clone, Copy)]
pub struct Allowed<'a> {
    configured: &'a BTreeMap<String, GroupConfig>,
    member_of: &'a [String],
}

impl<'a> Allowed<'a> {
    /// `member_of` is empty for a credential that groups do not apply to, which may use everything.
    pub fn new(configured: &'a BTreeMap<String, GroupConfig>, member_of: &'a [String]) -> Self {
        Self {
            configured,
            member_of,
        }
    }

    pub fn agent(self, id: &str) -> bool {
        self.any(
            |group| &group.agents,
            |it| it == "*" || it.eq_ignore_ascii_case(id),
        )
    }

    /// `reference` is `provider/id`.
    pub fn model(self, reference: &str) -> bool {
        self.any(|group| &group.models, |it| model_matches(it, reference))
    }

    fn any(
        self,
        list: fn(&GroupConfig) -> &Option<Vec<String>>,
        matches: impl Fn(&str) -> bool,
    ) -> bool {
        let mut groups = self
            .member_of
            .iter()
            .filter_map(|it| self.configured.get(it));
        self.member_of.is_empty()
            || self.configured.is_empty()
            || groups.any(|group| {
                list(group)
                    .as_ref()
                    .is_none_or(|it| it.iter().any(|entry| matches(entry.trim())))
            })
    }
}

/// A pattern is a model's `provider/id`, or the start of one and then `*`.
pub fn model_matches(pattern: &str, reference: &str) -> bool {
    match pattern.trim().strip_suffix('*') {
        Some(start) => {
            (reference.get(..start.len())).is_some_and(|it| it.eq_ignore_ascii_case(start))
        }
        None => reference.eq_ignore_ascii_case(pattern.trim()),
    }
}

/// The form in which groups' names are compared. Keycloak sends a group as its path, with a leading slash.
pub fn canonical_group(name: &str) -> &str {
    let name = name.trim();
    name.strip_prefix('/').unwrap_or(name)
}
