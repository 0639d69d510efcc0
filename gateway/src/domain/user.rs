//! A person whom the gateway knows by name.

use serde::{Deserialize, Serialize};

use super::{Scope, Tenant};

/// What vouches for a user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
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
        }
    }

    /// The id that owns the user's runs and sessions. No configured tenant has a colon in its name.
    pub fn user_id(&self) -> String {
        format!("{}:{}", self.source, self.name)
    }
}

/// A user as of their last log-in.
#[derive(Clone, Debug)]
pub struct User {
    pub identity: Identity,
    pub tenant: Tenant,
    pub is_disabled: bool,
}
