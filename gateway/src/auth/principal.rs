//! Who a client is, whichever way it came in.

use std::collections::{HashMap, HashSet};

use claw_config::{AuthConfig, canonical_user};

use super::error::{Error, Result};
use super::{Grant, Method, Offer};
use crate::domain::{Caller, Owns, Scope, Tenant};
use crate::transcript::new_id;

pub const DEFAULT_CEILING: Option<Scope> = Some(Scope::Write);
const MAX_USER_BYTES: usize = 256;
const ALL_OTHERS: &str = "*";

#[derive(Clone, Debug, Default)]
pub struct Principal {
    pub name: String,
    pub tenant: Tenant,
    /// The widest scope that it may be granted.
    pub ceiling: Option<Scope>,
    /// The id that owns its runs. The shared secret stands for many people, so it has none.
    pub owner: Option<String>,
    pub owns: Owns,
    pub may_cross_tenants: bool,
    pub expires_at_ms: Option<i64>,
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
        let owner = self.owner.unwrap_or_else(|| match offer.device_id {
            Some(id) => format!("device:{id}"),
            None => format!("connection:{connection_id}"),
        });
        Grant {
            caller: Caller {
                tenant: self.tenant,
                crossed_from: None,
                name: self.name,
                owner,
                owns: self.owns,
                scope: scopes.iter().copied().max(),
                approvals_scope: self
                    .ceiling
                    .filter(|&it| offer.asks_for_approvals && it >= Scope::Write),
                may_cross_tenants: self.may_cross_tenants,
                time_zone: None,
            },
            connection_id,
            scopes,
            method,
            device_token: None,
            expires_at_ms: self.expires_at_ms,
        }
    }
}

pub fn widest(names: impl IntoIterator<Item = impl AsRef<str>>) -> Option<Scope> {
    let scopes = names.into_iter();
    scopes
        .filter_map(|name| Scope::from_name(name.as_ref().trim()))
        .max()
}

/// What the config says of the users whom a proxy, Tailscale or an OIDC provider vouches for.
pub struct Directory {
    ceilings: HashMap<String, Option<Scope>>,
    tenants: HashMap<String, Tenant>,
    personal_tenants: HashSet<String>,
}

impl Directory {
    pub fn new(auth: &AuthConfig) -> Self {
        let (scopes, tenants) = (auth.identity_scopes.iter(), auth.identity_tenants.iter());
        Self {
            ceilings: scopes
                .map(|(user, names)| (canonical_user(user), widest(names)))
                .collect(),
            tenants: tenants
                .map(|(user, tenant)| (canonical_user(user), Tenant::new(tenant)))
                .collect(),
            personal_tenants: auth.personal_tenants(),
        }
    }

    /// `source` vouched for the user, and may have put them in a `group`.
    pub fn principal(&self, source: &str, user: &str, group: Option<&str>) -> Result<Principal> {
        let is_unusable = |name: &str| {
            name.trim().is_empty() || name.len() > MAX_USER_BYTES || name.contains(char::is_control)
        };
        if is_unusable(user) || group.is_some_and(is_unusable) {
            return Err(Error::NoValidUser(format!(
                "a user's or tenant's name must be 1 to {MAX_USER_BYTES} bytes of printable text"
            )));
        }
        let name = canonical_user(user);
        // No configured tenant has a colon in its name.
        let owner = format!("{source}:{name}");
        let tenant = (self.tenants.get(&name).cloned())
            .or_else(|| group.map(|group| Tenant::new(&format!("{source}-tenant:{group}"))))
            .or_else(|| self.tenants.get(ALL_OTHERS).cloned())
            .unwrap_or_else(|| Tenant::new(&owner));
        let listed = self.ceilings.get(&name).or(self.ceilings.get(ALL_OTHERS));
        Ok(Principal {
            ceiling: listed.copied().unwrap_or(DEFAULT_CEILING),
            owns: match tenant.as_str() == owner || self.personal_tenants.contains(tenant.as_str())
            {
                true => Owns::All,
                false => Owns::Created,
            },
            name,
            tenant,
            owner: Some(owner),
            ..Principal::default()
        })
    }
}
