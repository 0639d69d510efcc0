//! A person whom the gateway knows by name.

use serde::{Deserialize, Serialize};

use super::{Scope, Tenant};

/// What vouches for a user.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum IdentitySource {
    /// A named token in the settings.
    Token,
    Proxy,
    Oidc,
    Tailscale,
}

/// What was said of a user at a log-in. The settings turn it into what they may do. This JSON is stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub source: IdentitySource,
    pub name: String,
    /// The value of `oidc.tenantClaim`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub organization: Option<String>,
    /// As the proxy or provider named them, whether or not the settings know them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// The value of `oidc.scopesClaim`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claimed_scopes: Option<Vec<Scope>>,
    /// The proxy's limit on the user's scopes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope_cap: Option<Vec<Scope>>,
    /// In lower case, and only if the source stands for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verified_email: Option<String>,
    /// A token's `sub`, which was the user's name if `oidc.userClaim` was once unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// A token's `iat`, so that an older token cannot bring back the groups that a newer one lacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stated_at: Option<i64>,
}

impl Identity {
    /// A `name` that is an email address counts as a verified one, except from an OIDC provider, which says so itself.
    pub fn new(source: IdentitySource, name: &str) -> Self {
        let name = claw_config::canonical_user(name);
        let is_email = source != IdentitySource::Oidc && name.contains('@');
        Self {
            source,
            verified_email: is_email.then(|| name.clone()),
            name,
            organization: None,
            groups: Vec::new(),
            claimed_scopes: None,
            scope_cap: None,
            subject: None,
            stated_at: None,
        }
    }

    /// The id that owns the user's runs and sessions. No configured tenant has a colon in its name.
    pub fn user_id(&self) -> String {
        format!("{}:{}", self.source, self.name)
    }

    /// The forms in which `users.disable` may have named the user.
    pub fn folded_names(&self) -> impl Iterator<Item = String> {
        [self.name.to_lowercase()]
            .into_iter()
            .chain(self.verified_email.as_ref().map(|it| it.to_lowercase()))
    }

    /// The tenants that were the user's own under other settings.
    pub fn possible_tenants(&self) -> Vec<String> {
        let names = [&self.name]
            .into_iter()
            .chain(&self.verified_email)
            .chain(&self.subject);
        let sources = [
            IdentitySource::Proxy,
            IdentitySource::Oidc,
            IdentitySource::Tailscale,
        ];
        names
            .flat_map(|name| sources.map(|source| format!("{source}:{name}")))
            .collect()
    }
}

/// A user as of their last log-in.
#[derive(Clone, Debug)]
pub struct User {
    pub identity: Identity,
    pub tenant: Tenant,
    pub is_disabled: bool,
}

/// The user's name, if `id` has the form of a user's id.
pub fn name_in_user_id(id: &str) -> Option<&str> {
    let (source, name) = id.split_once(':')?;
    source.parse::<IdentitySource>().is_ok().then_some(name)
}

/// What every pod must act on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum UserChange {
    /// The disabled users, or the tenants that are being erased, are no longer the same.
    Blocks,
    /// A log-in has shown other groups than the one before. `groups` are keys of `gateway.auth.groups`.
    Groups { user: String, groups: Vec<String> },
    /// The tenant's data has been erased.
    Erased { tenant: Tenant },
    /// A kind of a newer release.
    #[serde(other)]
    Unknown,
}

/// Which history goes to another tenant.
#[derive(Debug)]
pub struct Move {
    pub from: Tenant,
    pub to: Tenant,
    /// Only what this user created. The workspaces then stay.
    pub created_by: Option<String>,
    /// The id of the user who owns it afterwards. Without one, its owners stay.
    pub owner: Option<String>,
}
