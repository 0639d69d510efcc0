//! Who calls a tool, and what they are permitted.

use std::sync::Arc;

use claw_config::{Agent, ToolPolicy, ToolsConfig, names_tenant};

use crate::domain::{Session, Tenant};
use crate::model::Model;

/// The session, agent and model that tools are offered to.
#[derive(Clone)]
pub struct ToolContext<'a> {
    pub session: Session,
    /// The user whose connected accounts are used.
    pub account_user: Option<String>,
    pub agent: &'a Agent,
    pub model: Arc<Model>,
}

impl<'a> ToolContext<'a> {
    pub(super) fn policy(&self, config: &'a ToolsConfig) -> ToolPolicy<'a> {
        ToolPolicy::new(
            &config.selection,
            &self.agent.tools,
            &self.model.reference(),
        )
    }
}

/// Whether a `tenants` list admits `tenant`. Without a list only the tenant `default` is admitted,
/// because such servers and hosts hold the operator's credentials.
pub fn is_granted(tenant: &Tenant, granted: Option<&[String]>) -> bool {
    match granted {
        Some(names) => names.iter().any(|name| names_tenant(name, tenant.as_str())),
        None => tenant.is_default(),
    }
}
