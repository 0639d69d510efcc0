//! Runs an external suite of the protocol, written for Node.js, against both shapes.
//!
//! `CONFORMANCE_SUITE` is its folder, with its packages installed.

use std::{env, process::Command};

use claw_tests::*;
use serde_json::json;

#[tokio::test]
#[ignore = "needs the suite in CONFORMANCE_SUITE"]
async fn on_sqlite() {
    conforms(Shape::Single).await;
}

#[tokio::test]
#[ignore = "needs the suite in CONFORMANCE_SUITE"]
async fn on_three_pods() {
    conforms(Shape::Cluster).await;
}

fn node() -> Command {
    let mut node = Command::new("node");
    node.current_dir(env::var_os("CONFORMANCE_SUITE").expect("CONFORMANCE_SUITE is set"));
    node
}

async fn conforms(shape: Shape) {
    let model_port = Port::reserve();
    let provider = json!({
        "baseUrl": format!("http://{}/v1", model_port.address()),
        "models": [{"id": "scripted", "input": ["text", "image"], "contextWindow": 1_000_000}],
    });
    let config = json!({
        "models": {"providers": {"suite": provider}},
        "agents": {"defaults": {"model": "suite/scripted", "compaction": {"keepRecentTokens": 1}}},
    });
    let gateway = Plan::new(shape).config(config).start().await;

    let mut suite = node();
    suite.args([
        "run.mjs",
        "--token",
        TOKEN,
        "--model-port",
        &model_port.number(),
    ]);
    for pod in &gateway.pods {
        suite.args(["--url", &pod.url()]);
    }

    let suite = Process::spawn(&mut suite);
    let status = suite.exit_status_within(PATIENCE * 10).await;
    println!("{shape:?}:\n{}", suite.stdout());
    assert!(status.success());
}
