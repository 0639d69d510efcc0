//! Metrics and logs.

use claw_tests::{model::Answer, *};
use serde_json::{Value, json};

on_both!(own: metrics_count_what_happened, json_logs_are_json_and_hold_no_secret);

async fn metrics_count_what_happened(plan: Plan) {
    let gateway = plan.start().await;
    let assert_reaches = async |series: &str, value: f64| {
        let reached = async || gateway.metric(series).await == value;
        eventually(&format!("{series} to be {value}"), reached).await;
    };
    let [client] = gateway.clients().await;
    client.turn("main", "counted").await;
    let failing = client
        .start(Run::new("main", [Answer::failure(400, "no")]))
        .await;
    client.ending(&failing.id).await;
    let running = client.hang("main").await;
    let queued = client.start(Run::answering("main", "counted")).await;
    assert_reaches("claw_runs_active", 1.0).await;
    assert_reaches("claw_runs_queued", 1.0).await;
    client.abort(&running).await;
    client.ending(&queued.id).await;
    client.refused("chat.send", json!({})).await;
    client.refused("made.up.method", json!({})).await;

    for (series, value) in [
        ("claw_connections", 1.0),
        (
            r#"claw_rpc_requests_total{method="chat.send",outcome="ok"}"#,
            4.0,
        ),
        (
            r#"claw_rpc_requests_total{method="chat.send",outcome="invalid_request"}"#,
            1.0,
        ),
        (
            r#"claw_rpc_duration_seconds_count{method="chat.abort"}"#,
            1.0,
        ),
        (r#"claw_runs_total{outcome="final"}"#, 2.0),
        (r#"claw_runs_total{outcome="aborted"}"#, 1.0),
        (r#"claw_runs_total{outcome="error"}"#, 1.0),
        (r#"claw_tokens_total{kind="input"}"#, 22.0),
        (r#"claw_tokens_total{kind="output"}"#, 6.0),
        ("claw_time_to_first_token_seconds_count", 3.0),
        ("claw_abort_latency_seconds_count", 1.0),
        ("claw_runs_active", 0.0),
        ("claw_runs_queued", 0.0),
        ("claw_database_up", gateway.pods.len() as f64),
    ] {
        assert_reaches(series, value).await;
    }
    for pod in &gateway.pods {
        let metrics = pod.metrics().await;
        assert!(
            !metrics.contains("made.up.method"),
            "a client chose a label"
        );
        assert_eq!(metrics.contains("claw_nats_up"), gateway.pods.len() > 1);
        assert_eq!(pod.probe("/metrics").await, 404);
    }
}

async fn json_logs_are_json_and_hold_no_secret(plan: Plan) {
    const API_KEY: &str = "sk-the-models-secret-key";
    let plan = plan
        .variable("CLAW_LOG_FORMAT", "json")
        .variable("CLAW_LOG", "debug");
    let gateway = plan.variable("CLAW_MODEL_API_KEY", API_KEY).start().await;
    let [client] = gateway.clients().await;
    let answer = Answer::failure(401, &format!("Incorrect API key\nprovided: {API_KEY}"));
    let run = client.start(Run::new("main", [answer])).await;
    let ending = client.ending(&run.id).await;
    assert_eq!(
        run.request(0).await.headers["authorization"],
        format!("Bearer {API_KEY}")
    );

    let mut seen = format!("{ending} {}", client.idle("main").await);
    for pod in &gateway.pods {
        seen += &pod.metrics().await;
        pod.kill().await;
        let log = pod.stderr();
        assert!(!log.is_empty());
        for line in log.lines() {
            let entry: Value = serde_json::from_str(line).expect(line);
            assert!(entry["level"].is_string(), "{line}");
        }
        seen += &(log + &pod.stdout());
    }
    assert!(!seen.contains(API_KEY) && !seen.contains(TOKEN));
}
