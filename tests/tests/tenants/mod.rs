//! Tenants: their isolation, their records and their limits.

mod authors;
mod cases;
mod isolation;
mod limits;
mod owners;
mod records;
mod usage;

use claw_tests::*;
use serde_json::{Value, json};

/// Each of these admins has a tenant of their own, and their name as their token. `ops` may cross.
async fn start(plan: Plan, mut config: Value) -> Deployment {
    let tokens = ["ann", "bob", "ops"].map(|name| {
        json!({"name": name, "token": name, "scopes": ["operator.admin"], "crossTenant": name == "ops"})
    });
    config["gateway"]["auth"]["tokens"] = json!(tokens);
    plan.config(config).start().await
}

fn with_commands() -> Value {
    json!({"tools": {"alsoAllow": ["exec"], "exec": {"tenants": ["*"]}}})
}

fn in_tenant(tenant: &str, params: &Value) -> Value {
    let mut params = params.clone();
    params["tenant"] = tenant.into();
    params
}
