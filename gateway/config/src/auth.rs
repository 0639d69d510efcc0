//! The keys under `gateway.auth`.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::tenants::{DEFAULT_TENANT, EVERYBODY};
use crate::unset::is_unset;
use crate::{GroupConfig, Secret};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AuthConfig {
    /// The main way in. Default: `token`, or `password` if only that is set.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub mode: Option<AuthMode>,
    /// The shared token, which is an admin of the tenant `default`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub token: Option<Secret>,
    /// The shared password, which is an admin of the tenant `default`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub password: Option<Secret>,
    /// Named tokens. They work beside any mode.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tokens: Vec<NamedToken>,
    /// For the mode `trusted-proxy`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub trusted_proxy: Option<TrustedProxyConfig>,
    /// For the mode `oidc`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub oidc: Option<OidcConfig>,
    /// Lets in the users that Tailscale Serve names, once tailscaled confirms them. Default: false.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub allow_tailscale: bool,
    /// tailscaled's socket. Default: `/var/run/tailscale/tailscaled.sock`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tailscale_socket: Option<PathBuf>,
    /// The most that a proxy, Tailscale or OIDC user may be granted, by user. `*` stands for all
    /// others, who by default have `operator.write`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub identity_scopes: BTreeMap<String, Vec<String>>,
    /// The tenant of a proxy, Tailscale or OIDC user, by user. `*` stands for all others, who by
    /// default have a tenant each.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub identity_tenants: BTreeMap<String, String>,
    /// What the members of each of the proxy's or OIDC provider's groups get. A member of several
    /// gets the union. `*` stands for all others.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub groups: BTreeMap<String, GroupConfig>,
    /// The limit on failed log-ins from one address.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub rate_limit: RateLimitConfig,
}

/// How clients prove who they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum AuthMode {
    Token,
    Password,
    TrustedProxy,
    Oidc,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NamedToken {
    /// Who holds it, as audit records show. Tokens with one name are one user.
    pub name: String,
    /// What the client presents.
    pub token: Secret,
    /// Whose sessions it reaches. Default: the name.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tenant: Option<String>,
    /// The most that it may be granted. Default: `operator.write`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub scopes: Option<Vec<String>>,
    /// Lets it read, abort and inject in other tenants. Default: false.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cross_tenant: bool,
    /// The variable or file that `token` names has no secret, so nobody can present it.
    #[serde(skip)]
    pub is_missing: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TrustedProxyConfig {
    /// The header in which the proxy names the user.
    pub user_header: String,
    /// The header in which the proxy lists the user's groups, with commas between them.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub groups_header: Option<String>,
    /// Headers that must also be there.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub required_headers: Vec<String>,
    /// The only users to let in. Default: all.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub allow_users: Vec<String>,
    /// Believes a proxy on loopback, and so every process on the host. Default: false.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub allow_loopback: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct OidcConfig {
    /// The provider's `https://` URL, exactly as its tokens have it in `iss`.
    pub issuer: String,
    /// What a JWT that a client presents must have in `aud`. Without it, none is accepted.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub audience: Option<String>,
    /// The gateway's client at the provider. With it, the page and the terminal sign in there.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub client_id: Option<String>,
    /// The client's secret, unless it is a public client.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub client_secret: Option<Secret>,
    /// The scopes to ask for beside `openid`. Default: those of `profile`, `email`,
    /// `offline_access` and, with `groupsClaim`, `groups` that the provider lists.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub scopes: Option<Vec<String>>,
    /// Further parameters of the authorization request, such as `access_type: offline`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub authorization_params: BTreeMap<String, String>,
    /// The claim that names the user. Default: `sub`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub user_claim: Option<String>,
    /// A claim that every token must have. Users with the same value share a tenant.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tenant_claim: Option<String>,
    /// A claim that lists the user's groups.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub groups_claim: Option<String>,
    /// A claim that lists the most that the user may be granted, in place of `identityScopes`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub scopes_claim: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RateLimitConfig {
    /// How many log-ins may fail within the window. Default: 10.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub max_attempts: Option<u32>,
    /// Default: 60000.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub window_ms: Option<u32>,
    /// How long the address is then refused, unless it has a long random token or a JWT. Default: 300000.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub lockout_ms: Option<u32>,
    /// Leaves loopback addresses uncounted. Default: true, unless a password or a short token is set.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub exempt_loopback: Option<bool>,
}

impl AuthConfig {
    /// The mode, set or implied.
    pub fn mode(&self) -> AuthMode {
        self.mode.unwrap_or(match (&self.token, &self.password) {
            (None, Some(_)) => AuthMode::Password,
            _ => AuthMode::Token,
        })
    }

    /// The tenants named here in which only one user can write.
    pub fn personal_tenants(&self) -> HashSet<String> {
        let may_write = |scopes: &[String]| {
            let mut names = scopes.iter().map(|name| name.trim());
            names.any(|name| matches!(name, "operator.write" | "operator.admin"))
        };
        let tokens = self.tokens.iter();
        let tokens = tokens.filter(|token| token.scopes.as_deref().is_none_or(may_write));
        let mut writers: BTreeMap<&str, HashSet<String>> = BTreeMap::new();
        for token in tokens {
            writers
                .entry(token.tenant())
                .or_default()
                .insert(format!("token:{}", token.name));
        }
        for (user, tenant) in &self.identity_tenants {
            writers
                .entry(tenant)
                .or_default()
                .insert(canonical_user(user));
        }
        writers.remove(DEFAULT_TENANT);
        writers.retain(|_, users| users.len() == 1 && !users.contains(EVERYBODY));
        writers.into_keys().map(str::to_owned).collect()
    }
}

impl NamedToken {
    /// The tenant, set or implied.
    pub fn tenant(&self) -> &str {
        self.tenant.as_deref().unwrap_or(&self.name)
    }
}

/// The name by which audit records know the shared token or password.
pub const SHARED_SECRET_NAME: &str = "shared-secret";

/// Normalises a user's name. Email addresses are lower-cased, and other names keep their case.
pub fn canonical_user(name: &str) -> String {
    // Beyond ASCII, lower-casing would merge the addresses of different people.
    if name.contains('@') {
        name.trim().to_ascii_lowercase()
    } else {
        name.trim().to_owned()
    }
}

/// Whether a response from this URL cannot be altered in transit.
pub fn is_protected_url(url: &str) -> bool {
    url::Url::parse(url)
        .is_ok_and(|url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)))
}

/// Whether the URL leads to this machine.
pub fn is_loopback(url: &url::Url) -> bool {
    url.host().is_some_and(|host| match host {
        url::Host::Domain(name) => name == "localhost",
        url::Host::Ipv4(address) => address.is_loopback(),
        url::Host::Ipv6(address) => address.is_loopback(),
    })
}
