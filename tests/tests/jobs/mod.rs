//! Scheduled jobs and hooks.

mod firing;
mod hooks;
mod methods;
mod tool;

use claw_tests::model::{Answer, Script};
use claw_tests::*;
use serde_json::{Value, json};

/// Ann has a tenant of her own, and Bob and Cat share one. All have write scope, and their name as their token.
fn config(mut config: Value) -> Value {
    let tokens = [("ann", "ann"), ("bob", "team"), ("cat", "team")];
    let tokens =
        tokens.map(|(name, tenant)| json!({"name": name, "token": name, "tenant": tenant}));
    config["gateway"]["auth"]["tokens"] = json!(tokens);
    config
}

fn job(message: &str, schedule: Value) -> Value {
    json!({"name": "Tickets", "schedule": schedule, "payload": {"kind": "agentTurn", "message": message}})
}

fn soon() -> Value {
    json!({"kind": "at", "at": "1s"})
}

fn yearly() -> Value {
    json!({"kind": "cron", "expr": "0 4 29 2 *"})
}

/// The job's records, newest first, once there are `count`.
async fn runs_of(client: &Client, job: &Value, count: usize) -> Vec<Value> {
    let read = async || client.call("cron.runs", json!({"id": job["id"]})).await["entries"].take();
    eventually("the job's runs", async || {
        items(&read().await).len() >= count
    })
    .await;
    items(&read().await).to_vec()
}

async fn row_of(client: &Client, key: &Value) -> Value {
    let listed = client.call("sessions.list", json!({})).await;
    let row = items(&listed["sessions"])
        .iter()
        .find(|it| it["key"] == *key);
    row.cloned().unwrap_or_default()
}
