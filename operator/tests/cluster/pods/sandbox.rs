//! Commands in sandbox pods, with an image that has Python and not the gateway.

use base64::prelude::*;
use claw_tests::model::Answer;
use claw_tests::{Run, assert_has, items, new_session, texts};
use serde_json::{Value, json};

use super::fixture::namespace;
use super::talk;
use crate::support::network::{Route, connect, scripted_model};
use crate::support::repository;

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn a_write_user_attaches_a_spreadsheet_approves_python_and_gets_a_chart() {
    let namespace = namespace().await;
    let mut config = scripted_model().await;
    config["gateway"]["auth"]["tokens"] =
        json!([{"name": "ann", "token": "ann", "scopes": ["operator.write"]}]);
    config["tools"] = json!({"alsoAllow": ["exec"], "exec": {"tenants": ["*"], "ask": "always"}});
    let spec = json!({
        "config": config,
        "ingress": {"host": "sandbox.test"},
        "sandbox": {"image": "python:3-slim", "replicas": 1},
    });
    namespace.gateway("demo", spec).await;
    namespace.rolled("demo", 2, &[]).await;
    let ann = connect(&Route::plain("sandbox.test").url().await, "ann").await;

    let sheet = std::fs::read(repository("tests/fixtures/documents/budget.xlsx")).unwrap();
    let attachments = json!([{"fileName": "budget.xlsx", "mimeType": "application/zip", "content": BASE64_STANDARD.encode(sheet)}]);
    let command = format!(
        "python3 - <<'END' && uname -n\n{}END",
        include_str!("chart.py")
    );
    let call = Answer::stream().call("a", "exec", json!({"command": command}));
    let answers = [call.finish(), Answer::text("Here it is.\nMEDIA:chart.png")];
    let session = new_session();
    let run = Run::new(&session, answers).with("attachments", attachments);
    talk::call(&ann, "chat.send", run.params.clone()).await;
    let request = ann
        .event(
            "exec.approval.requested",
            json!({"request": {"runId": run.id}}),
        )
        .await;
    let decision = json!({"id": request["id"], "decision": "allow-once"});
    talk::call(&ann, "exec.approval.resolve", decision).await;

    let ending = ann.ending(&run.id).await;
    let told = texts(&run.request(1).await.body).pop().unwrap();
    assert!(told.starts_with("demo-sandbox-"), "{told}");
    let mut blocks = items(&ending["message"]["content"]).iter();
    let chart = &blocks
        .find(|it| it["type"] == "attachment")
        .expect("a file")["attachment"];
    assert_has(chart, json!({"label": "chart.png", "kind": "image"}));
    let params = json!({"sessionKey": session, "artifactId": chart["artifactId"]});
    let file = talk::call(&ann, "artifacts.download", params).await;
    let bytes = BASE64_STANDARD
        .decode(file["data"].as_str().unwrap())
        .unwrap();
    assert!(bytes.starts_with(b"\x89PNG") && bytes.ends_with(b"IEND\xae\x42\x60\x82"));

    namespace
        .patch("clawgateway/demo", json!({"spec": {"sandbox": null}}))
        .await;
    namespace
        .becomes("deployment/demo-sandbox", Value::Null)
        .await;
}
