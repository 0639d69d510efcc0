//! What is recorded about a tenant beside its sessions: who did what.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Tenant;

/// It names sessions, messages and runs, but holds none of their text, so it can outlive them.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditRecord {
    pub action: String,
    /// The credential's name.
    pub actor: String,
    pub actor_tenant: Tenant,
    /// The tenant acted in.
    pub tenant: Tenant,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_key: Option<String>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub details: Value,
}
