//! The dashboard and the alerts, on what a real Prometheus scrapes from real pods.

use std::collections::BTreeSet;

use claw_tests::{Run, items, model::Answer, new_session};
use serde_json::{Value, json};

use super::fixture::{namespace, serve};
use super::talk;
use crate::support::network::{port_forward, scripted_model};
use crate::support::{Namespace, RELEASE, command, repository, require, succeed, until};

const PORT: u16 = 9090;

fn chart_file(name: &str) -> String {
    std::fs::read_to_string(repository(&format!("charts/claw-operator/files/{name}"))).unwrap()
}

/// The scrape job that a ServiceMonitor would produce for a Service.
async fn scrape_config(namespace: &str, service: &str) -> Value {
    let line = format!(
        "get endpointslices -o json -n {namespace} -l kubernetes.io/service-name={service}"
    );
    let slices: Value =
        serde_json::from_str(&succeed(&mut command("kubectl", &line)).await).unwrap();
    let slice = &slices["items"][0];
    let port = &items(&slice["ports"])
        .iter()
        .find(|port| port["name"] == "metrics")
        .unwrap()["port"];
    let targets = items(&slice["endpoints"]).iter().map(|endpoint| {
        let address = format!("{}:{port}", endpoint["addresses"][0].as_str().unwrap());
        json!({"targets": [address], "labels": {"namespace": namespace, "pod": endpoint["targetRef"]["name"]}})
    });
    json!({"job_name": service, "static_configs": Value::from_iter(targets)})
}

async fn api(namespace: &Namespace, path: &str) -> Result<Value, String> {
    let text = namespace
        .fetch("prometheus", PORT, &format!("/api/v1/{path}"))
        .await?;
    Ok(serde_json::from_str::<Value>(&text).unwrap()["data"].take())
}

async fn query(namespace: &Namespace, expression: &str) -> Result<Value, String> {
    let encoded: String = url::form_urlencoded::byte_serialize(expression.as_bytes()).collect();
    let answer = api(namespace, &format!("query?query={encoded}")).await;
    answer
        .map(|mut data| data["result"].take())
        .map_err(|error| format!("{expression}: {error}"))
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn every_query_parses_and_names_metrics_that_exist() {
    let namespace = namespace().await;
    namespace
        .gateway("demo", json!({"config": scripted_model().await}))
        .await;
    namespace.rolled("demo", 2, &[]).await;
    let (client, _forward) = port_forward(&namespace, "demo").await;
    let call = Answer::stream()
        .call("a", "session_status", json!({}))
        .finish();
    let run = Run::new(&new_session(), [call, Answer::text("counted")]);
    talk::call(&client, "chat.send", run.params.clone()).await;
    client.ends(&run, "final", "counted").await;
    talk::abort(&client, &talk::hang(&client, &new_session()).await).await;

    let config = json!({
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": ["alerts.yaml"],
        "scrape_configs": [scrape_config(&namespace.name, "demo").await, scrape_config(RELEASE, RELEASE).await],
    });
    let arguments = [
        "prometheus",
        "--config.file=/files/config.yaml",
        "--storage.tsdb.path=/tmp/data",
    ];
    let container = json!({"image": "prom/prometheus:v3.5.0", "command": arguments});
    let files =
        json!({"config.yaml": config.to_string(), "alerts.yaml": chart_file("alerts.yaml")});
    serve(&namespace, "prometheus", PORT, container, files).await;
    let values = [
        ("sum(up)", "4"),
        ("sum(claw_operator_leader)", "1"),
        ("min(claw_ring_pods)", "2"),
        ("sum(claw_runs_total{outcome=~'final|aborted'})", "2"),
    ];
    for (expression, value) in values {
        until(async || {
            let result = query(&namespace, expression).await?;
            require(
                result[0]["value"][1] == value,
                format!("{expression} to be {value}: {result}"),
            )
        })
        .await;
    }

    let dashboard = chart_file("dashboard.json").replace("$__rate_interval", "1m");
    let dashboard = dashboard
        .replace("$namespace", &namespace.name)
        .replace("$gateway", "demo");
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let targets = items(&dashboard["panels"])
        .iter()
        .flat_map(|panel| items(&panel["targets"]));
    let groups = api(&namespace, "rules").await.unwrap();
    let rules: Vec<_> = items(&groups["groups"])
        .iter()
        .flat_map(|group| items(&group["rules"]))
        .collect();
    let expressions = targets
        .map(|target| &target["expr"])
        .chain(rules.iter().map(|rule| &rule["query"]));
    let mut metrics = BTreeSet::new();
    for expression in expressions.map(|expression| expression.as_str().unwrap()) {
        query(&namespace, expression).await.unwrap();
        let words = expression.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let named: Vec<_> = words
            .filter(|word| word.starts_with("claw_") || word.starts_with("process_"))
            .collect();
        assert!(!named.is_empty(), "{expression} names no metric of ours");
        metrics.extend(named);
    }
    let scraped = api(&namespace, "label/__name__/values").await.unwrap();
    // Only a gateway with Slack has these, and tests/tests/slack checks their names.
    metrics.retain(|metric| {
        !items(&scraped).contains(&json!(metric)) && !metric.starts_with("claw_slack_")
    });
    assert!(metrics.is_empty(), "no pod has {metrics:?}");

    let manual = std::fs::read_to_string(repository("docs/operations.md")).unwrap();
    assert!(!rules.is_empty());
    for rule in rules {
        let heading = format!("### {}\n", rule["name"].as_str().unwrap());
        assert!(manual.contains(&heading), "the manual lacks {heading}");
    }
}
