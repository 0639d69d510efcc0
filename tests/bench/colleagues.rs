//! The users that the headline figures are for. Each has write scope, a tenant of their own with a
//! run limit and a budget, and memory files.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    Bench,
    connection::call,
    gateway::{Gateway, WIDTH, pooled},
    scenarios::note,
};

pub const COLLEAGUES: usize = 200;
/// A second user in the first colleague's tenant, because `chat.inject` needs admin scope.
pub const ADMIN: &str = "admin";
const MEMORY_FILES: [(&str, usize); 3] = [
    ("USER.md", 300),
    ("MEMORY.md", 2000),
    ("memory/2026-01-05.md", 2000),
];

/// It is also the colleague's token and tenant.
pub fn name(index: usize) -> String {
    format!("colleague-{index}")
}

pub fn config(bench: &Bench) -> Value {
    let token = |name: &str, tenant: &str, scope: &str| json!({"name": name, "token": name, "tenant": tenant, "scopes": [scope]});
    let names = (0..bench.count(COLLEAGUES)).map(name);
    let tokens = names.map(|name| token(&name, &name, "operator.write"));
    let tokens = tokens.chain([token(ADMIN, &name(0), "operator.admin")]);
    let model =
        json!({"id": "scripted", "contextWindow": 200_000, "cost": {"input": 3, "output": 15}});
    json!({
        "gateway": {
            "auth": {"tokens": Vec::from_iter(tokens)},
            "http": {"endpoints": {"chatCompletions": {"enabled": true}}},
        },
        "models": {"providers": {"bench": {"baseUrl": "${MODEL_URL}", "models": [model]}}},
        "agents": {"defaults": {"model": "bench/scripted"}},
        "tenants": {"defaults": {"maxConcurrentRuns": 50, "monthlyBudget": 100_000}},
    })
}

pub async fn write_memory(gateway: &Gateway) -> Result<()> {
    let write = async |index: usize| {
        let client = gateway.user(index).client(index).await?;
        for (number, (path, bytes)) in MEMORY_FILES.into_iter().enumerate() {
            let content = note(index * MEMORY_FILES.len() + number, bytes);
            let params = json!({"path": path, "content": content, "expectedMissing": true});
            call(&client, "agents.workspace.set", params).await?;
        }
        Ok(())
    };
    pooled(gateway.colleagues, WIDTH, write).await.map(drop)
}
