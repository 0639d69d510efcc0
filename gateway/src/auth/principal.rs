//! Who a client is, whichever way it came in.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use claw_config::{AuthConfig, GroupConfig, canonical_group, canonical_user};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::error::{Error, Result};
use super::{Grant, Method, Offer};
use crate::clock;
use crate::domain::{Caller, Identity, IdentitySource, LogIn, Owns, Scope, Tenant};
use crate::transcript::new_id;

pub const DEFAULT_CEILING: Option<Scope> = Some(Scope::Write);
const MAX_USER_BYTES: usize = 256;
const GROUPS_HEADER_TRUSTED_MS: i64 = 15 * 60 * 1000;
const ALL_OTHERS: &str = "*";

#[derive(Clone, Debug, Default)]
pub struct Principal {
    pub name: String,
    pub tenant: Tenant,
    /// The widest scope that it may be granted.
    pub ceiling: Option<Scope>,
    /// The shared secret stands for many people, so it has none.
    pub identity: Option<Identity>,
    pub groups: Vec<String>,
    pub owns: Owns,
    pub may_cross_tenants: bool,
    pub expires_at_ms: Option<i64>,
    /// These two are as in [`LogIn`].
    pub secret_hash: Option<[u8; 32]>,
    pub provider: u64,
}

impl Principal {
    pub fn grant(self, method: Method, offer: &Offer<'_>) -> Grant {
        // Each scope includes the narrower ones, so one above the ceiling is granted as the ceiling.
        let mut scopes = Vec::new();
        for &asked in &offer.scopes {
            let granted = self.ceiling.min(Some(asked));
            scopes.extend(granted.filter(|scope| !scopes.contains(scope)));
        }
        let connection_id = new_id();
        let owner = match (&self.identity, offer.device_id) {
            (Some(identity), _) => identity.user_id(),
            (None, Some(id)) => format!("device:{id}"),
            (None, None) => format!("connection:{connection_id}"),
        };
        // A proxy names the groups only when the socket opens.
        let is_from_header = matches!(method, Method::TrustedProxy) && !self.groups.is_empty();
        let header_expiry = is_from_header.then(|| clock::now_ms() + GROUPS_HEADER_TRUSTED_MS);
        let log_in = LogIn {
            secret_hash: self.secret_hash,
            identity: self.identity.clone().filter(|_| self.secret_hash.is_none()),
            provider: self.provider,
            tenant: self.tenant.clone(),
            owns: self.owns,
            groups: self.groups.clone(),
        };
        Grant {
            caller: Caller {
                tenant: self.tenant,
                crossed_from: None,
                payer: None,
                name: self.name,
                owner,
                owns: self.owns,
                personal_token: None,
                scope: scopes.iter().copied().max(),
                approvals_scope: self
                    .ceiling
                    .filter(|&it| offer.asks_for_approvals && it >= Scope::Write),
                may_cross_tenants: self.may_cross_tenants,
                groups: self.groups,
                time_zone: None,
                traceparent: None,
                log_in: Some(Arc::new(log_in)),
            },
            identity: self.identity,
            connection_id,
            scopes,
            method,
            device_token: None,
            expires_at_ms: self.expires_at_ms.or(header_expiry),
            stored: None,
        }
    }
}

pub fn widest(names: impl IntoIterator<Item = impl AsRef<str>>) -> Option<Scope> {
    let scopes = names.into_iter();
    scopes
        .filter_map(|name| Scope::from_name(name.as_ref().trim()))
        .max()
}

/// The scopes among `names`.
pub fn scopes<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<Scope> {
    let names = names.into_iter();
    Vec::from_iter(names.filter_map(|name| Scope::from_name(name.trim())))
}

/// What the config says of the users whom a proxy, Tailscale or an OIDC provider vouches for.
pub struct Directory {
    ceilings: HashMap<String, Option<Scope>>,
    tenants: HashMap<String, Tenant>,
    personal_tenants: HashSet<String>,
    groups: BTreeMap<String, GroupConfig>,
    provider: u64,
}

impl Directory {
    pub fn new(auth: &AuthConfig) -> Self {
        let (scopes, tenants) = (auth.identity_scopes.iter(), auth.identity_tenants.iter());
        let oidc = auth.oidc.as_ref().map(|it| {
            let claims = [
                &it.user_claim,
                &it.tenant_claim,
                &it.groups_claim,
                &it.scopes_claim,
            ];
            json!([it.issuer, it.audience, it.client_id, claims])
        });
        let proxy = auth.trusted_proxy.as_ref();
        let proxy = proxy.map(|it| json!([it.user_header, it.groups_header, it.required_headers]));
        Self {
            provider: xxh3_64(json!([oidc, proxy]).to_string().as_bytes()),
            ceilings: scopes
                .map(|(user, names)| (canonical_user(user), widest(names)))
                .collect(),
            tenants: tenants
                .map(|(user, tenant)| (canonical_user(user), Tenant::new(tenant)))
                .collect(),
            personal_tenants: auth.personal_tenants(),
            groups: auth.groups.clone(),
        }
    }

    pub fn principal(&self, identity: Identity) -> Result<Principal> {
        let is_unusable = |name: &str| {
            name.trim().is_empty() || name.len() > MAX_USER_BYTES || name.contains(char::is_control)
        };
        let (name, organization) = (&identity.name, identity.organization.as_deref());
        if is_unusable(name) || organization.is_some_and(is_unusable) {
            return Err(Error::NoValidUser(format!(
                "a user's or tenant's name must be 1 to {MAX_USER_BYTES} bytes of printable text"
            )));
        }
        let (owner, source) = (identity.user_id(), identity.source);
        let tenant = (self.tenants.get(name).cloned())
            .or_else(|| organization.map(|it| Tenant::new(&format!("{source}-tenant:{it}"))))
            .or_else(|| self.tenants.get(ALL_OTHERS).cloned())
            .unwrap_or_else(|| Tenant::new(&owner));
        let groups = self.groups_of(&identity);
        let is_personal =
            tenant.as_str() == owner || self.personal_tenants.contains(tenant.as_str());
        Ok(Principal {
            name: name.clone(),
            tenant,
            ceiling: self.ceiling_of(&identity, &groups),
            owns: if is_personal {
                Owns::All
            } else {
                Owns::Created
            },
            may_cross_tenants: groups.iter().any(|(_, group)| group.cross_tenant),
            groups: groups.iter().map(|(name, _)| (*name).clone()).collect(),
            identity: Some(identity),
            expires_at_ms: None,
            secret_hash: None,
            provider: self.provider,
        })
    }

    /// Once there are groups, a user whom none of them covers is not let in.
    pub fn leaves_out(&self, identity: &Identity) -> bool {
        identity.source != IdentitySource::Token
            && !self.groups.is_empty()
            && self.groups_of(identity).is_empty()
    }

    fn groups_of(&self, identity: &Identity) -> Vec<(&String, &GroupConfig)> {
        let named: HashSet<_> = identity
            .groups
            .iter()
            .map(|it| canonical_group(it))
            .collect();
        let is_member = |name: &String| name != ALL_OTHERS && named.contains(canonical_group(name));
        let mut groups = Vec::from_iter(self.groups.iter().filter(|(name, _)| is_member(name)));
        if groups.is_empty() {
            groups.extend(self.groups.get_key_value(ALL_OTHERS));
        }
        groups
    }

    fn ceiling_of(&self, identity: &Identity, groups: &[(&String, &GroupConfig)]) -> Option<Scope> {
        let most = |scopes: &Vec<Scope>| scopes.iter().copied().max();
        let of_group = |group: &GroupConfig| group.scopes.as_ref().map_or(DEFAULT_CEILING, widest);
        let ceiling = (identity.claimed_scopes.as_ref().map(most))
            .or_else(|| self.ceilings.get(&identity.name).copied())
            .or_else(|| groups.iter().map(|(_, group)| of_group(group)).max())
            .or_else(|| self.ceilings.get(ALL_OTHERS).copied())
            .unwrap_or(DEFAULT_CEILING);
        ceiling.min(identity.scope_cap.as_ref().map_or(ceiling, most))
    }
}
