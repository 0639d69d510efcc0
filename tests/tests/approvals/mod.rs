//! Calls that wait for a user's approval.

mod allowlist;
mod deciding;
mod mcp;
mod surviving;
mod terminal;

use claw_tests::{model::Answer, *};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::tools::{calling, exec, results_in, start_calls};

const REQUESTED: &str = "exec.approval.requested";
const RESOLVED: &str = "exec.approval.resolved";

/// `solo` has a tenant of their own, and the others share `team`. Only `lead` is an admin.
/// Every command asks, unless `config` has other rules.
async fn start(plan: Plan, mut config: Value) -> (Deployment, TempDir) {
    let member = |name: &str, scope: &str| json!({"name": name, "token": name, "tenant": "team", "scopes": [format!("operator.{scope}")]});
    config["gateway"]["auth"]["tokens"] = json!([
        {"name": "solo", "token": "solo"}, member("ann", "write"), member("bob", "write"), member("lead", "admin"), member("guest", "read"),
    ]);
    let folder = scratch_dir();
    config["agents"]["defaults"]["workspace"] = json!(folder.path());
    let tools = &mut config["tools"];
    if tools["exec"].is_null() {
        tools["exec"] = json!({"ask": "always"});
    }
    (tools["alsoAllow"], tools["exec"]["tenants"]) = (json!(["exec"]), json!(["*"]));
    (plan.config(config).start().await, folder)
}

/// A command that prints how often it has run.
fn counting(name: &str) -> String {
    format!("echo >> {name}.count; echo {name} ran $(grep -c '' {name}.count)")
}

/// Starts a turn with one command, and returns once that waits.
async fn ask(client: &Client, session: &str, command: &str) -> (Run, Value) {
    let run = start_calls(client, session, &[exec(command)]).await;
    let request = requested(client, &run, "c0").await;
    (run, request)
}

async fn requested(client: &Client, run: &Run, call: &str) -> Value {
    client
        .event(
            REQUESTED,
            json!({"request": {"runId": run.id, "toolCallId": call}}),
        )
        .await
}

fn choice(request: &Value, decision: &str) -> Value {
    json!({"id": request["id"], "decision": decision})
}

async fn decide(client: &Client, request: &Value, decision: &str) {
    assert_eq!(
        client
            .call("exec.approval.resolve", choice(request, decision))
            .await,
        json!({"ok": true})
    );
}

async fn pending(client: &Client) -> Vec<Value> {
    items(&client.call("exec.approval.list", json!({})).await).to_vec()
}

/// What the model was told of its calls, once the turn is over.
async fn told(client: &Client, run: &Run) -> Vec<String> {
    client.ends(run, "final", "done").await;
    let results = results_in(&run.requests().pop().unwrap());
    results.iter().map(|it| it.trim().to_owned()).collect()
}

/// Allows a command in a new session, and returns its output.
async fn allowed(client: &Client, command: &str) -> String {
    let (run, request) = ask(client, &new_session(), command).await;
    decide(client, &request, "allow-once").await;
    told(client, &run).await.remove(0)
}

fn denial(request: &Value, reason: &str) -> String {
    let (id, command) = (
        request["id"].as_str().unwrap(),
        request["request"]["command"].as_str().unwrap(),
    );
    format!("Exec denied (gateway id={id}, {reason}): {command}")
}
