//! Each tenant's files, memory and skills, as a user with write scope has them.

mod access;
mod files_in;
mod files_out;
mod memory;
mod skills;
mod tools;
mod writes;

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use claw_tests::{model::Answer, *};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::tools::{assert_fails, calling, offered, results, results_in, start_calls};
use crate::uploads::{answer, http};

/// Ann and Bob have a tenant each. Cat, Dan and the reader share one. A name is also its token.
fn config() -> Value {
    let tokens = json!([
        {"name": "ann", "token": "ann"},
        {"name": "bob", "token": "bob"},
        {"name": "cat", "token": "cat", "tenant": "team"},
        {"name": "dan", "token": "dan", "tenant": "team"},
        {"name": "reader", "token": "reader", "tenant": "team", "scopes": ["operator.read"]},
    ]);
    let models = json!([{"id": "m", "contextWindow": 128_000}, {"id": "small", "contextWindow": 16_000}, {"id": "tiny", "contextWindow": 2048}]);
    json!({
        "gateway": {"auth": {"tokens": tokens}},
        "models": {"providers": {"gpt": {"api": "openai-completions", "baseUrl": "${MODEL_URL}", "models": models}}},
        "agents": {"defaults": {"model": "gpt/m"}, "entries": {"main": {}, "small": {"model": "gpt/small"}}},
    })
}

async fn start(plan: Plan) -> Deployment {
    plan.config(config()).start().await
}

/// With a configured folder that has these files.
async fn start_with(
    plan: Plan,
    mut config: Value,
    files: &[(&str, &str)],
) -> (Deployment, TempDir) {
    let folder = scratch_dir();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    config["agents"]["defaults"]["workspace"] = json!(folder.path());
    (plan.config(config).start().await, folder)
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("fixtures/documents")
            .join(name),
    )
    .unwrap()
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write", json!({"path": path, "content": content}))
}

fn append(path: &str, content: &str) -> (&'static str, Value) {
    (
        "write",
        json!({"path": path, "content": content, "append": true}),
    )
}

fn read(path: &str) -> (&'static str, Value) {
    ("read", json!({"path": path}))
}

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    (
        "edit",
        json!({"path": path, "edits": [{"oldText": old, "newText": new}]}),
    )
}

/// The result of one call, in a new chat.
pub async fn result(client: &Client, call: (&str, Value)) -> Result<String, String> {
    let [result] = results(client, &new_session(), [call]).await;
    result
}

pub async fn set(client: &Client, path: &str, content: &str) -> Value {
    client
        .call(
            "agents.workspace.set",
            json!({"path": path, "content": content}),
        )
        .await
}

pub async fn get(client: &Client, path: &str) -> Option<String> {
    let answer = client
        .request("agents.workspace.get", json!({"path": path}))
        .await;
    Some(answer.ok()?["file"]["content"].as_str()?.to_owned())
}

pub async fn names(client: &Client, path: &str) -> Vec<String> {
    let listing = client
        .call(
            "agents.workspace.list",
            json!({"path": path, "limit": 1000}),
        )
        .await;
    items(&listing["entries"])
        .iter()
        .map(|it| it["name"].as_str().unwrap().to_owned())
        .collect()
}

fn request(gateway: &Deployment, method: Method, token: &str, path: &str) -> RequestBuilder {
    http(
        method,
        &gateway.any_pod().url(),
        &format!("/workspace/main/{path}"),
    )
    .bearer_auth(token)
}

async fn put(gateway: &Deployment, token: &str, path: &str, content: &[u8]) -> Value {
    answer(
        request(gateway, Method::PUT, token, path).body(content.to_vec()),
        200,
    )
    .await
}

async fn bytes(gateway: &Deployment, token: &str, path: &str) -> Vec<u8> {
    let response = request(gateway, Method::GET, token, path)
        .send()
        .await
        .unwrap();
    response
        .error_for_status()
        .unwrap()
        .bytes()
        .await
        .unwrap()
        .into()
}

/// The system prompt of a new chat.
async fn system_prompt(client: &Client) -> String {
    let request = client.turn(&new_session(), "ok").await.request(0).await;
    text_of(&request.body["messages"][0])
}

#[track_caller]
pub fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
