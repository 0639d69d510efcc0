//! What it costs the pods that many runs wait for approval.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use claw_protocol::client::Client;
use claw_tests::{PATIENCE, items, new_session};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::timed;
use crate::{
    Bench,
    connection::call,
    gateway::{Gateway, WIDTH, pooled},
    report::Recorder,
    script::Script,
    servers::Servers,
};

const APPROVALS: usize = 10_000;
const PER_TENANT: usize = 50;
const WARM_UP_TENANTS: usize = 20;
const TIMED_TENANTS: usize = 4;
const IDLE_SECONDS: f64 = 5.0;
const REREAD_SECONDS: f64 = 13.0;
const POLL_EVERY: Duration = Duration::from_millis(20);

pub async fn approvals(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let count = bench.count(APPROVALS);
    let tenants = count.div_ceil(PER_TENANT);
    let each = count / tenants;
    let names = Vec::from_iter((0..tenants).map(|index| format!("user-{index}")));
    let tokens = Vec::from_iter(
        names
            .iter()
            .map(|name| json!({"name": name, "token": name})),
    );
    let config = json!({
        "gateway": {"auth": {"tokens": tokens}},
        "tools": {"alsoAllow": ["exec"], "exec": {"tenants": ["*"], "ask": "always"}},
    });
    let gateway = Gateway::start_configured(bench, Servers::start().await, &config, None).await?;
    let users = pooled(tenants, WIDTH, async |index| {
        gateway.with_token(&names[index]).client(index).await
    })
    .await?;
    let (processes, pods) = (gateway.processes(), gateway.urls.len() as f64);

    // The pools and buffers that this many turns at once need belong to no approval.
    pooled(WARM_UP_TENANTS.min(tenants), WIDTH, async |index| {
        ask(&users[index], each).await?;
        for request in pending(&users[index]).await? {
            deny(&users[index], &request).await?;
        }
        Ok(())
    })
    .await?;
    until_no_pod_works(&gateway).await?;
    settle(bench, &users).await?;
    out.put(
        "cores-with-none",
        processes.cores_used(bench.seconds(IDLE_SECONDS)).await,
        "cores",
    );
    let before = processes.memory("Rss");

    pooled(tenants, WIDTH, async |index| ask(&users[index], each).await).await?;
    until_no_pod_works(&gateway).await?;
    out.put("waiting", (tenants * each) as f64, "");
    out.put(
        "cores-after-burst",
        processes.cores_used(bench.seconds(IDLE_SECONDS)).await,
        "cores",
    );
    let added = processes
        .memory("Rss")
        .zip(before)
        .map(|(after, before)| after - before);
    out.put("memory", added.map(|kb| kb / 1024.0 / pods), "MB/pod");
    settle(bench, &users).await?;
    out.put(
        "cores",
        processes.cores_used(bench.seconds(IDLE_SECONDS)).await,
        "cores",
    );

    let mut times = Vec::new();
    for user in users.iter().take(TIMED_TENANTS) {
        for request in pending(user).await? {
            times.push(timed(deny(user, &request)).await?.0);
        }
    }
    out.times("decision", times);
    Ok(())
}

/// Ends the work that follows any turn, waiting or not: its messages are indexed, and polls read its commits again.
async fn settle(bench: &Bench, users: &[Client]) -> Result<()> {
    for user in users {
        until("the messages to be indexed", async || {
            let found = call(user, "sessions.search", json!({"query": "unused"})).await?;
            Ok(found["indexing"] != true)
        })
        .await?;
    }
    sleep(bench.seconds(REREAD_SECONDS)).await;
    Ok(())
}

/// Starts `count` turns in new sessions, and returns once all of them wait.
async fn ask(user: &Client, count: usize) -> Result<()> {
    for _ in 0..count {
        let script = Script::new(1, Duration::ZERO);
        script
            .calls
            .lock()
            .push(("exec", json!({"command": format!("echo {}", script.id)})));
        call(user, "chat.send", script.send_params(&new_session())).await?;
        script.closed.wait().await;
    }
    until("every turn to wait", async || {
        Ok(pending(user).await?.len() == count)
    })
    .await
}

async fn pending(user: &Client) -> Result<Vec<Value>> {
    Ok(items(&call(user, "exec.approval.list", json!({})).await?).to_vec())
}

async fn deny(user: &Client, request: &Value) -> Result<Value> {
    call(
        user,
        "exec.approval.resolve",
        json!({"id": request["id"], "decision": "deny"}),
    )
    .await
}

async fn until_no_pod_works(gateway: &Gateway) -> Result<()> {
    for pod in &gateway.pods {
        until("the pods to be idle", async || {
            Ok(pod.metric("claw_runs_active").await == 0.0)
        })
        .await?;
    }
    Ok(())
}

async fn until(what: &str, holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !holds().await? {
        ensure!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(POLL_EVERY).await;
    }
    Ok(())
}
