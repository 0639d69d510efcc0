//! The line that each run logs at its end.

use claw_tests::{model::Answer, *};
use serde_json::{Value, json};

use crate::tools::{exec, start_calls};

on_both!(own: each_run_logs_one_line_with_its_cause_and_no_text);

async fn each_run_logs_one_line_with_its_cause_and_no_text(plan: Plan) {
    let config = json!({
        "gateway": {"auth": {"tokens": [{"name": "ann", "token": "ann", "tenant": "sales"}]}},
        "tools": {"alsoAllow": ["exec"], "exec": {"tenants": ["*"], "ask": "always"}},
    });
    let gateway = plan
        .config(config)
        .variable("CLAW_LOG_FORMAT", "json")
        .start()
        .await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let lines = || Vec::from_iter(gateway.pods.iter().flat_map(Pod::json_log));
    let line_of = async |run: &Run| {
        let found = || Vec::from_iter(lines().into_iter().filter(|it| it["run"] == run.id));
        eventually("the run's line", async || !found().is_empty()).await;
        let [line] = <[Value; 1]>::try_from(found()).unwrap();
        line
    };

    let answered = ann.turn("main", "private words").await;
    let line = line_of(&answered).await;
    assert_has!(line, {
        "tenant": "sales", "user": "ann", "session": "agent:main:main", "model": "custom/scripted",
        "input_tokens": 11, "output_tokens": 3, "outcome": "final", "cause": null, "origin": "socket",
    });
    assert!(line["duration_ms"].is_u64());

    let failed = ann
        .start(Run::new(
            "other",
            [Answer::failure(400, "cannot take: private words")],
        ))
        .await;
    let (told, line) = (ann.ending(&failed.id).await, line_of(&failed).await);
    assert_has!(line, {"outcome": "error", "cause": "The model custom/scripted answered HTTP 400"});
    assert!(
        told["errorMessage"]
            .as_str()
            .unwrap()
            .contains(line["reference"].as_str().unwrap())
    );

    let running = ann.hang("main").await;
    let queued = ann.start(Run::answering("main", "")).await;
    ann.call("chat.abort", json!({"sessionKey": "main"})).await;
    assert_has!(line_of(&running).await, {"outcome": "aborted", "model": "custom/scripted"});
    assert_has!(line_of(&queued).await, {"outcome": "aborted", "input_tokens": 0});

    let waited = start_calls(&ann, "tools", &[exec("echo private words")]).await;
    let request = ann.event("exec.approval.requested", json!({})).await;
    ann.call(
        "exec.approval.resolve",
        json!({"id": request["id"], "decision": "allow-once"}),
    )
    .await;
    assert_has!(line_of(&waited).await, {"outcome": "final", "input_tokens": 22});
    for series in [
        r#"claw_approvals_total{event="asked"}"#,
        r#"claw_approvals_total{event="allowed"}"#,
        r#"claw_tool_calls_total{outcome="ok",tool="exec"}"#,
        r#"claw_sandbox_commands_total{outcome="exited"}"#,
    ] {
        assert_eq!(gateway.metric(series).await, 1.0, "{series}");
    }
    let log = json!(lines()).to_string();
    assert!(
        !log.contains("private words") && !log.contains(&answered.cue),
        "{log}"
    );
}

#[tokio::test]
async fn json_logs_are_json_to_a_fatal_error_and_hold_no_generated_token() {
    let home = scratch_dir();
    let serve = ["serve", "--port=0", "--log-format=json", "--data-dir=data"];
    let first = Pod::spawn("first", claw_gateway(home.path()).args(serve));
    first.ready().await;
    let second = Pod::spawn("second", claw_gateway(home.path()).args(serve));
    assert!(!second.exit_status().await.success());
    assert_has!(json!(second.json_log()), [{"level": "ERROR"}]);
    let token = std::fs::read_to_string(home.path().join("data/token")).unwrap();
    for pod in [first, second] {
        assert_eq!(
            (pod.stdout().as_str(), pod.stderr().lines().count()),
            ("", pod.json_log().len())
        );
        assert!(!pod.stderr().contains(token.trim()));
    }
}
