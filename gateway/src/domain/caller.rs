//! Who makes a request.

use std::sync::Arc;

use serde_json::Value;

use super::{AuditRecord, Identity, Scope, SessionKey, Starter, Tenant};
use crate::transcript::Author;

/// Which of its tenant's sessions a caller owns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Owns {
    /// Many people use the shared secret, so it owns nothing and has only what its scope allows.
    #[default]
    None,
    /// Those that they created, in a tenant that they share.
    Created,
    /// Nobody else writes in the tenant.
    All,
}

#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// The tenant that the request acts in.
    pub tenant: Tenant,
    /// The caller's own tenant, while they act in another.
    pub crossed_from: Option<Tenant>,
    /// The caller's own tenant, while they write in a channel's. It pays for their runs.
    pub payer: Option<Tenant>,
    /// The credential's name.
    pub name: String,
    /// The id that is stored as the owner of the caller's runs and sessions.
    pub owner: String,
    pub owns: Owns,
    /// The id of the personal token that they logged in with.
    pub personal_token: Option<String>,
    /// The widest scope granted.
    pub scope: Option<Scope>,
    /// If the client asked for approvals as a scope of their own: its credential's widest scope, which then holds for those.
    pub approvals_scope: Option<Scope>,
    pub may_cross_tenants: bool,
    /// The keys of `gateway.auth.groups` that hold for the caller.
    pub groups: Vec<String>,
    /// The IANA name that their client gave.
    pub time_zone: Option<String>,
    /// The trace that their request belongs to, as a W3C `traceparent`.
    pub traceparent: Option<String>,
    pub log_in: Option<Arc<LogIn>>,
}

/// What a caller logged in with and was given, to be checked again when the settings change.
#[derive(Debug)]
pub struct LogIn {
    /// Set if they presented a secret from the settings.
    pub secret_hash: Option<[u8; 32]>,
    pub identity: Option<Identity>,
    /// A hash of the settings that say who vouches for identities.
    pub provider: u64,
    pub tenant: Tenant,
    pub owns: Owns,
    pub groups: Vec<String>,
}

impl Caller {
    /// Messages name their author only in a tenant that several users share.
    pub fn author(&self) -> Option<Author> {
        (self.owns == Owns::Created).then(|| Author {
            id: self.owner.clone(),
            name: self.name.clone(),
        })
    }

    /// The shared secret names nobody.
    pub fn as_starter(&self) -> Option<Starter> {
        (self.owns != Owns::None).then(|| Starter {
            name: self.name.clone(),
            shares_tenant: self.owns == Owns::Created,
            payer: self.payer.clone(),
            groups: self.groups.clone(),
        })
    }

    /// What `Service::caller_for` takes, to act for this caller later. All who use the shared secret are one user.
    pub fn user_id(&self) -> &str {
        match self.owns {
            Owns::None => claw_config::SHARED_SECRET_NAME,
            _ => &self.owner,
        }
    }

    pub fn audit_record(
        &self,
        action: &str,
        key: Option<&SessionKey>,
        details: Value,
    ) -> AuditRecord {
        AuditRecord {
            action: action.to_owned(),
            actor: self.name.clone(),
            actor_tenant: self.crossed_from.as_ref().unwrap_or(&self.tenant).clone(),
            tenant: self.tenant.clone(),
            session_key: key.map(|key| key.as_str().to_owned()),
            details,
        }
    }
}
