//! Claw Gateway's settings. The keys are OpenClaw's, so that an `openclaw.json` loads.
//!
//! [`Config`] is also part of a Kubernetes resource, so its schema has to stay structural. The
//! file loader reads that schema too: a new field needs no other registration.

mod agents;
mod approvals;
mod auth;
mod automation;
mod budgets;
mod checks;
mod compat;
mod egress;
mod error;
mod file;
mod gateway;
mod groups;
mod http;
mod mcp;
mod mcp_oauth;
mod models;
mod policy;
mod providers;
mod root;
mod sandbox;
mod secret;
mod shared_files;
mod slack;
mod tenants;
#[cfg(test)]
mod tests;
mod tools;
mod unset;
mod validate;
mod web;

pub use agents::*;
pub use approvals::*;
pub use auth::*;
pub use automation::{CronConfig, HooksConfig};
pub use compat::*;
pub use egress::{EgressConfig, EgressCredential, EgressHosts, EgressRule};
pub use error::ConfigError;
pub use file::{Loaded, expand_variables, from_json, load, read_unchecked};
pub use gateway::*;
pub use groups::{Allowed, GroupConfig, MemberLimits, canonical_group, model_matches};
pub use http::*;
pub use mcp::*;
pub use mcp_oauth::*;
pub use models::*;
pub use policy::{CoreTool, ToolPolicy};
pub use providers::Api;
pub use root::*;
pub use sandbox::{SandboxConfig, SandboxMode};
pub use secret::Secret;
pub use shared_files::SharedFiles;
pub use slack::*;
pub use tenants::{DEFAULT_TENANT, TenantLimits, TenantsConfig, TotalLimits, names_tenant};
pub use tools::*;
pub use web::{WebConfig, WebFetchConfig};
