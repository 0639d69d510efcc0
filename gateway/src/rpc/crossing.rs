//! The `tenant` param, with which a `crossTenant` credential acts in another tenant.

use claw_protocol::{ErrorCode, ErrorShape};
use serde::Deserialize;
use serde_json::json;

use super::params::Text;
use super::{Call, parse};
use crate::run::{Caller, Owns};
use crate::store::Tenant;

pub const TENANT_PARAM: &str = "tenant";

/// Those that read, abort or inject. Subscriptions are left out, since an event names no tenant.
const CROSSING_METHODS: &[&str] = &[
    "audit.list",
    "chat.abort",
    "chat.attachment.get",
    "chat.history",
    "chat.inject",
    "chat.message.get",
    "chat.startup",
    "sessions.abort",
    "sessions.branches.list",
    "sessions.compaction.list",
    "sessions.describe",
    "sessions.list",
    "sessions.resolve",
    "usage.list",
];

impl Call<'_> {
    /// The caller as a visitor of another tenant, if the params name one. The visit is on record first.
    pub(super) async fn visitor(self) -> Result<Option<Caller>, ErrorShape> {
        let Some(tenant) = self.named_tenant()? else {
            return Ok(None);
        };
        if !self.peer.may_cross_tenants() {
            let message = "only a credential with crossTenant may name a tenant";
            return Err(ErrorShape::new(ErrorCode::Forbidden, message)
                .with_details(json!({"reason": "cross-tenant"})));
        }
        if !CROSSING_METHODS.contains(&self.method) {
            return Err(self.invalid("tenant: only methods that read, abort or inject take it"));
        }
        if tenant == self.caller.tenant {
            return Ok(None);
        }
        let key = self.api.session_named_in(&tenant, self.params);
        let visitor = Caller {
            tenant,
            home: Some(self.caller.tenant.clone()),
            owns: Owns::Created,
            ..self.caller.clone()
        };
        self.runner
            .audit_access(&visitor, self.method, key.as_ref())
            .await?;
        Ok(Some(visitor))
    }

    fn named_tenant(self) -> Result<Option<Tenant>, ErrorShape> {
        #[derive(Deserialize)]
        struct Named {
            /// Room for the longest user's name, and its prefix.
            tenant: Option<Text<1, 300>>,
        }
        // The method says whether it takes such params.
        if !self.params.starts_with('{') {
            return Ok(None);
        }
        let named: Named = parse(self.params, |_| true).map_err(|it| self.invalid(&it))?;
        Ok(named.tenant.map(|name| Tenant::new(&name)))
    }
}
