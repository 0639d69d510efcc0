//! The operator process when idle, when restarted and when another takes over.

use std::time::Duration;

use claw_tests::{Port, Signal};
use serde_json::json;

use super::fixture::Fixture;
use crate::support::{require, until};

async fn has_metric(port: &Port, line: &str) {
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    until(async || {
        let response = http
            .get(format!("http://{}/metrics", port.address()))
            .send()
            .await;
        let text = response
            .map_err(|error| error.to_string())?
            .text()
            .await
            .unwrap();
        require(
            text.lines().any(|found| found == line),
            format!("{line} in {text}"),
        )
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn a_settled_gateway_is_not_written_to_even_after_a_restart() {
    let mut fixture = Fixture::start().await;
    let spec = json!({
        "ingress": {"host": "settled.test"},
        "networkPolicy": {},
        // The API server stores these in another spelling.
        "env": [{"name": "EMPTY", "value": ""}],
        "resources": {"requests": {"cpu": "0.05"}},
        "database": {"storage": {"size": "1024Mi", "className": "no-such-class"}},
    });
    fixture.applied("demo", spec).await;
    fixture
        .becomes(
            "clawgateway/demo",
            json!({"status": {"updatedReplicas": 2}}),
        )
        .await;
    fixture
        .becomes(
            "statefulset/demo-postgres",
            json!({"status": {"updatedReplicas": 1}}),
        )
        .await;
    // What other controllers write into a status does not count as a write by the operator.
    let versions = [
        "get clawgateways,secrets,services,networkpolicies -o jsonpath={.items[*].metadata.resourceVersion}",
        "get deployments,statefulsets,ingresses,pdb -o jsonpath={.items[*].metadata.generation}",
    ];
    let snapshot = async |fixture: &Fixture| {
        [
            fixture.kubectl(versions[0]).await,
            fixture.kubectl(versions[1]).await,
        ]
    };
    let before = snapshot(&fixture).await;
    let token = fixture.secret_value("demo-token", "token").await;

    fixture.process.signal(Signal::SIGTERM);
    assert!(fixture.process.exit_status().await.success());
    fixture.process = fixture.operator.start(&fixture.port);
    has_metric(
        &fixture.port,
        "claw_operator_gateways{condition=\"Progressing\"} 1",
    )
    .await;
    // The test checks that nothing happens, so there is no condition to wait for.
    tokio::time::sleep(Duration::from_secs(60)).await;

    assert_eq!(snapshot(&fixture).await, before);
    assert_eq!(fixture.secret_value("demo-token", "token").await, token);
    let log = fixture.process.stderr();
    assert!(!log.contains("applied "), "{log}");
    has_metric(
        &fixture.port,
        "claw_operator_reconciles_total{outcome=\"error\"} 0",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn a_second_operator_stands_by_and_takes_over_from_a_dead_one() {
    let fixture = Fixture::start().await;
    has_metric(&fixture.port, "claw_operator_leader 1").await;
    let port = Port::reserve();
    let second = fixture.operator.start(&port);
    fixture.applied("demo", json!({})).await;
    has_metric(&port, "claw_operator_leader 0").await;
    assert_eq!(second.stderr(), "");

    fixture.process.kill().await;
    fixture.kubectl("scale clawgateway/demo --replicas 5").await;
    fixture
        .becomes("deployment/demo", json!({"spec": {"replicas": 5}}))
        .await;
    has_metric(&port, "claw_operator_leader 1").await;

    fixture.kubectl("delete lease own-claw-operator").await;
    fixture
        .becomes(
            "lease/own-claw-operator",
            json!({"spec": {"leaseDurationSeconds": 15}}),
        )
        .await;
    fixture.applied("later", json!({})).await;
}
