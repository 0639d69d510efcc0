//! Named tenants, and ways to see how near a limit is.

use claw_tests::*;
use serde_json::{Value, json};

/// Ann and Bob each have write scope and a tenant of their own.
pub async fn start(plan: Plan, config: Value) -> Deployment {
    start_for(&["ann", "bob"], plan, config).await
}

pub async fn start_for(names: &[&str], plan: Plan, mut config: Value) -> Deployment {
    let tokens = names
        .iter()
        .map(|name| json!({"name": name, "token": name}));
    config["gateway"]["auth"]["tokens"] = tokens.collect();
    plan.config(config).start().await
}

/// A socket that gets only the events that it subscribes to.
pub async fn socket(pod: &Pod, token: &str) -> Socket {
    let (mut socket, mut params) = (Socket::open(&pod.url()).await, connect_params());
    params["auth"]["token"] = token.into();
    params["caps"] = json!(["session-scoped-events"]);
    assert_has!(socket.request("connect", params).await, {"ok": true});
    socket
}

pub fn refusal_by(limit: &str) -> Value {
    json!({"code": "UNAVAILABLE", "retryable": true, "details": {"reason": "limit", "limit": limit}})
}

pub async fn refusals(gateway: &Deployment, limit: &str) -> f64 {
    gateway
        .metric(&format!(r#"claw_limit_refusals_total{{limit="{limit}"}}"#))
        .await
}

pub async fn number(gateway: &Deployment, select: &'static str) -> i64 {
    let select = sqlx::query_scalar(select);
    select
        .fetch_one(&mut gateway.database().await)
        .await
        .unwrap()
}

pub async fn number_becomes(gateway: &Deployment, select: &'static str, expected: i64) {
    eventually(&format!("{select} to be {expected}"), async || {
        number(gateway, select).await == expected
    })
    .await;
}

pub async fn execute(gateway: &Deployment, statements: &'static str) {
    sqlx::raw_sql(statements)
        .execute(&mut gateway.database().await)
        .await
        .unwrap();
}

pub async fn waiting(gateway: &Deployment, limit: &str) -> f64 {
    gateway
        .metric(&format!(r#"claw_limit_waiting{{limit="{limit}"}}"#))
        .await
}

pub async fn something_waits_for(gateway: &Deployment, limit: &str) {
    eventually(&format!("work to wait for {limit}"), async || {
        waiting(gateway, limit).await > 0.0
    })
    .await;
}

/// `of` is `pod` or `tenant`.
pub async fn used(gateway: &Deployment, limit: &str, of: &str) -> f64 {
    gateway
        .metric(&format!(
            r#"claw_limit_used_ratio{{limit="{limit}",of="{of}"}}"#
        ))
        .await
}

/// Text that no other seed gives, and that does not compress to nothing.
pub fn text_file(seed: u64, bytes: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    Vec::from_iter((0..bytes).map(|_| random.alphanumeric() as u8))
}

/// Forks just before a new last turn, and returns the fork's key.
pub async fn fork(client: &Client, key: &str) -> String {
    let params = fork_params(client, key).await;
    let forked = client.call("sessions.fork", params).await;
    forked["sessionKey"].as_str().unwrap().to_owned()
}

pub async fn fork_params(client: &Client, key: &str) -> Value {
    client.turn(key, "left out").await;
    let page = client.idle(key).await;
    let asked = items(&page["messages"])
        .iter()
        .rfind(|it| it["role"] == "user");
    json!({"sessionKey": key, "entryId": id_of(asked.unwrap())})
}
