//! Prices, budgets in money, and what admins see of all tenants.

mod admin;
mod budgets;
mod prices;

use claw_tests::{model::Answer, *};
use serde_json::{Value, json};

/// A scripted reply has 11 tokens in and 3 out, so one of `lab/main` costs 0.2. `ann` and `bob` have
/// a tenant each, `tia` and `tom` share `team`, and `ops` is the gateway's admin.
fn config() -> Value {
    let writer = |name: &str, tenant: &str| json!({"name": name, "token": name, "tenant": tenant, "scopes": ["operator.write"]});
    let ops =
        json!({"name": "ops", "token": "ops", "scopes": ["operator.admin"], "crossTenant": true});
    let tokens = [
        writer("ann", "ann"),
        writer("bob", "bob"),
        writer("tia", "team"),
        writer("tom", "team"),
        ops,
    ];
    let main = json!({"id": "main", "cost": {"input": 10_000, "output": 30_000}});
    json!({
        "gateway": {"auth": {"tokens": tokens}},
        "models": {"providers": {"lab": {"baseUrl": "${MODEL_URL}", "models": [main]}}},
        "agents": {"defaults": {"model": "lab/main", "compaction": {"keepRecentTokens": 1}}},
    })
}

async fn today(client: &Client) -> Value {
    client.call("usage.list", json!({"own": true})).await["days"][0].take()
}

fn tool_call() -> Answer {
    Answer::stream()
        .call(&unique("call"), "session_status", json!({}))
        .finish()
}
