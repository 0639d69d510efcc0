//! Metrics and logs.

use claw_tests::{model::Answer, postgres::Postgres, *};
use futures_util::StreamExt;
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
        (
            r#"claw_time_to_first_token_seconds_count{model="custom/scripted"}"#,
            3.0,
        ),
        (
            r#"claw_model_calls_total{model="custom/scripted",outcome="ok"}"#,
            2.0,
        ),
        (
            r#"claw_model_calls_total{model="custom/scripted",outcome="unknown"}"#,
            1.0,
        ),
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
        assert_eq!(pod.stdout(), "");
        seen += &log;
    }
    assert!(!seen.contains(API_KEY) && !seen.contains(TOKEN));
}

fn internal_errors(kind: &str) -> String {
    format!(r#"claw_internal_errors_total{{kind="{kind}"}}"#)
}

async fn counts_some(pod: &Pod, kind: &str) {
    let is_counted = async || pod.metric(&internal_errors(kind)).await > 0.0;
    eventually(&format!("an error of kind {kind}"), is_counted).await;
}

/// Connects to NATS, and captures the announcement of a commit to `key`.
async fn captured_commit(
    gateway: &mut Deployment,
    writer: &Client,
    key: &str,
) -> (async_nats::Client, async_nats::Message) {
    let nats = async_nats::connect(gateway.nats().url()).await.unwrap();
    let mut commits = nats.subscribe("claw.*.session.*.*.commit").await.unwrap();
    // The server's refusal shows that it has the subscription.
    nats.request("nobody", "".into()).await.unwrap_err();
    writer.seed(key, &["a note"]).await;
    let commit = tokio::time::timeout(PATIENCE, commits.next()).await;
    (nats, commit.unwrap().unwrap())
}

#[tokio::test]
async fn unreadable_messages_on_the_bus_are_counted_and_logged_once_without_their_text() {
    let (mut gateway, key) = (Plan::new(Shape::Cluster).start().await, new_session());
    let follower = gateway.pods[0].connect().await;
    let writer = gateway.pods[1].connect().await;
    let (nats, commit) = captured_commit(&mut gateway, &writer, &key).await;
    let (pod, series) = (&gateway.pods[0], internal_errors("decode"));
    assert!(pod.metrics().await.contains(&format!("{series} 0\n")));

    let (prefix, _) = commit.subject.split_once(".session.").unwrap();
    for subject in [commit.subject.to_string(), format!("{prefix}.pods")] {
        for payload in ["private words", r#"{"private words": 1}"#] {
            nats.publish(subject.clone(), payload.into()).await.unwrap();
        }
    }
    pod.metric_becomes(&series, 4.0).await;
    let run = writer.hang(&key).await;
    follower.sees(&run, "partial").await;

    pod.kill().await;
    let log = pod.stderr();
    assert_eq!(log.matches("unreadable message").count(), 1, "{log}");
    assert!(!log.contains("private words"), "{log}");
}

#[tokio::test]
async fn without_postgres_a_followers_pod_reports_failed_polls_and_catch_ups() {
    let mut postgres = Postgres::running().await;
    let plan = Plan::new(Shape::Cluster).variable("CLAW_DATABASE_URL", &postgres.url());
    let (mut gateway, key) = (plan.start().await, new_session());
    let follower = gateway.pods[0].connect().await;
    let (nats, commit) = captured_commit(&mut gateway, &follower, &key).await;
    let pod = &gateway.pods[0];

    postgres.stop();
    counts_some(pod, "poll").await;
    // A later commit, announced without its content, has to be read from the database.
    let announced: Value = serde_json::from_slice(&commit.payload).unwrap();
    let mut head = announced["change"]["head"].clone();
    head["position"] = json!(100);
    let later = json!({"head": head}).to_string();
    nats.publish(commit.subject, later.into()).await.unwrap();
    counts_some(pod, "catch_up").await;

    pod.kill().await;
    let log = pod.stderr();
    assert!(
        log.contains("cannot poll for commits") && log.contains("cannot catch up"),
        "{log}"
    );
}

#[tokio::test]
async fn without_nats_dropped_messages_are_counted() {
    let mut gateway = Plan::new(Shape::Cluster).start().await;
    gateway.nats().stop();
    let pod = &gateway.pods[0];
    pod.metric_becomes("claw_nats_up", 0.0).await;
    let before = pod.metric(&internal_errors("publish")).await;
    pod.connect().await.seed(&new_session(), &["a note"]).await;
    assert!(pod.metric(&internal_errors("publish")).await > before);
}
